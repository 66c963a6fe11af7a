"""What became of each patient, after the visit or after each set of observations.

Too little follow-up makes an outcome unknown, never negative.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from autoscore.card.errors import InputError, listing
from autoscore.cohort.database import DAY, END_OF_DAY, HOUR, NEVER, first_true, literal, quoted, timestamp
from autoscore.cohort.extract import Extract, Variable, joined
from autoscore.cohort.measurements import ChartedMeasure
from autoscore.cohort.stage import packed, unpacked

PREFIX = "outcome_"
LONG_STAY = 21 * DAY
USUAL = ("death_2d", "death_7d", "death_30d", "revisit_72h", "readmission_30d")
_WITHIN = re.compile(r"(.+)_([1-9][0-9]{0,4})([hd])")

# Those of NEWS, by which a set is judged complete.
_ROUTINE = ("heart_rate", "resp_rate", "sbp", "temp_c", "spo2", "on_oxygen", "acvpu")
_FROM_THE_VISIT = ("visit_id", "patient_id", "period", "age", "sex", "ethnicity")


@dataclass(frozen=True)
class Event:
    """SQL for when something first happened, and for how long it would have been noticed."""

    label: str
    time: str
    watched: str
    parts: tuple[str, ...] = ()
    fatal: bool = False

    @property
    def before(self) -> str:
        """SQL for whether it came before `{moment}`. The dead are not scored, even at that very moment."""
        return f"{self.time} {'<=' if self.fatal else '<'} {{moment}}"


@dataclass(frozen=True)
class OutcomeColumn:
    """An outcome's column, and SQL for whether it was already settled at `{moment}`."""

    variable: Variable
    settled: str


def known_events(extract: Extract) -> dict[str, Event]:
    """Return the events that the extract can show."""
    holds, events = extract.holds, {}
    if "deaths" in holds:
        events["death"] = Event("death", "death", f"if(death = {NEVER}, departed, followed)", fatal=True)
    # With admitted patients but no admissions, only the discharged would have a known outcome.
    if "disposition" in holds and "admissions" not in holds:
        return events
    table = extract.layout.admissions
    if "deaths" in holds or ("admissions" in holds and table and table.status):
        time = "CASE WHEN died_in_hospital THEN death END"
        watched = f"if(death = {NEVER}, departed, watched)"
        events["inpatient_death"] = Event("death in hospital", time, watched, fatal=True)
    for kind in sorted(name.removeprefix("event:") for name in holds if name.startswith("event:")):
        label = "ICU transfer" if kind == "icu" else kind.replace("_", " ")
        events[kind] = Event(label, f"first_{kind}", "watched", (f"first_{kind}",))
    return events


def any_of(names: Iterable[str], events: dict[str, Event], wanted_for: str) -> list[Event]:
    """Return the named events, or refuse those that the extract cannot show."""
    if absent := [name for name in names if name not in events]:
        raise InputError(
            f"{wanted_for} needs the event {listing(absent)}, which these tables do not show. "
            + (
                f"They show {listing(events)}."
                if events
                else "Add [moves], [deaths] or [[events]] to the layout."
            )
        )
    return [events[name] for name in names]


def happens_by(events: list[Event], deadline: str, *, by_calendar: bool = False) -> str:
    """Return SQL for whether any event came by `deadline`: 1, 0, or NULL if follow-up ended too soon.

    An event known only to be on the deadline's day counts `by_calendar`, and otherwise leaves the answer unknown.
    """
    times = [event.time for event in events]
    that_day = " OR ".join(
        f"({time} % {DAY} = {END_OF_DAY} AND {time} - {DAY} < {deadline})" for time in times
    )
    watched = " AND ".join(f"{event.watched} >= {deadline}" for event in events)
    return f"""CASE WHEN least({", ".join(times)}) <= {deadline} THEN 1
                    WHEN {that_day} THEN {1 if by_calendar else "NULL"} WHEN {watched} THEN 0 END::TINYINT"""


def either(events: list[Event]) -> str:
    """Name a composite, as the start of a label."""
    words = " or ".join(event.label for event in events)
    return words[0].upper() + words[1:]


def derive_outcomes(extract: Extract, more: Iterable[str] = ()) -> dict[str, OutcomeColumn]:
    """Return the usual outcomes that the extract can show, and those asked for, by their columns' names."""
    events = known_events(extract)
    outcomes = []
    if "disposition" in extract.holds:
        decided = "CASE disposition WHEN 'admitted' THEN 1 WHEN 'discharged' THEN 0 END::TINYINT"
        outcomes.append(_outcome("admitted", "Admission", decided, "ed < {moment}"))
    for name, event in events.items():
        if name not in ("death", "surgery"):
            outcomes.append(
                _outcome(name, either([event]), happens_by([event], str(NEVER)), event.before, event.parts)
            )
    if "admissions" in extract.holds:
        stayed = "CASE WHEN ongoing THEN followed ELSE ended END - began"
        long = f"CASE WHEN {stayed} >= {LONG_STAY} THEN 1 WHEN watched = {NEVER} THEN 0 END::TINYINT"
        outcomes.append(_outcome("long_stay", "Hospital stay of 21 days or more", long, "false"))
    asked = [name.removeprefix(PREFIX) for name in more]
    made = {outcome.variable.name.removeprefix(PREFIX) for outcome in outcomes}
    for name in dict.fromkeys([*USUAL, *extract.layout.outcomes, *asked]):
        if name in made:
            continue
        try:
            outcomes.append(_within(extract, name, events))
        except InputError as error:
            if name in asked:
                raise
            if name not in USUAL:
                extract.note("absent", name, str(error), concern=True)
    return {outcome.variable.name: outcome for outcome in outcomes}


def _outcome(name: str, label: str, sql: str, settled: str, parts: tuple[str, ...] = ()) -> OutcomeColumn:
    return OutcomeColumn(Variable(PREFIX + name, label, "outcome", sql, parts, role="outcome"), settled)


def _within(extract: Extract, name: str, known: dict[str, Event]) -> OutcomeColumn:
    """Read a name such as icu_or_death_24h."""
    match = _WITHIN.fullmatch(name)
    if not match:
        raise InputError(
            f"The outcome {name!r} should name events and a time, such as icu_or_death_24h or death_90d."
        )
    kinds, count, unit = match[1], int(match[2]), "hour" if match[3] == "h" else "day"
    span, words = count * (HOUR if unit == "hour" else DAY), f"within {count} {unit}{'s' * (count > 1)}"
    if kinds in ("revisit", "readmission"):
        return _return_within(extract, name, kinds, span, words)
    events = any_of(kinds.split("_or_"), known, f"The outcome {name!r}")
    deadline = f"arrival + {span}"
    settled = " OR ".join([*(event.before for event in events), f"{deadline} <= {{moment}}"])
    parts = tuple(part for event in events for part in event.parts)
    value = happens_by(events, deadline, by_calendar=unit == "day")
    return _outcome(name, f"{either(events)} {words}", value, settled, parts)


def _return_within(extract: Extract, name: str, kind: str, span: int, words: str) -> OutcomeColumn:
    """Count from leaving hospital alive. Patients who did not, and for readmission the unadmitted, have no value."""
    if kind == "readmission":
        label, among, table, began = "Readmission", "admitted", "stays", "began"
        possible, needs = "admissions" in extract.holds, "[admissions]"
    else:
        label, among, table, began = "Return to the ED", "disposition != 'transferred'", "visits", "arrival"
        possible = "disposition" in extract.holds and extract.layout.visits.departure is not None
        needs = "the visits' `disposition` and `departure`"
    if not possible or extract.layout.times == "hours":
        raise InputError(f"The outcome {name!r} needs dates, and {needs}.")
    # Where only dates are given, a return on the day of leaving counts.
    slack = DAY if f"undated:{began}" in extract.holds else 0
    extract.parts[kind] = f"""
        SELECT v.visit, min(r.{began}) AS next_{kind} FROM visits v JOIN {table} r
        ON r.patient = v.patient AND r.{began} > v.{began} AND r.{began} + {slack} > v.left_hospital
        GROUP BY v.visit"""
    value = happens_by([Event(label, f"next_{kind}", "followed")], f"left_hospital + {span}")
    sql = f"CASE WHEN {among} AND NOT died_in_hospital THEN {value} END"
    return _outcome(name, f"{label} {words} of leaving", sql, "false", (kind,))


def observation_sets(extract: Extract, measured: list[ChartedMeasure]) -> tuple[list[Variable], str]:
    """Make the table `sets`; return its variables, and the query for them."""
    settings = extract.layout.observations
    vitals = [each for each in measured if each.family == "vitals"]
    if not vitals:
        raise InputError("Observation sets need vital signs. Add [[measurements]] to the layout.")
    events = any_of(settings.events, known_events(extract), "[observations]")
    # Where nothing says that the stay ended, follow-up stops at its last observation.
    events = [replace(event, watched=f"coalesce({event.watched}, latest)") for event in events]
    extract.database.create("sets", _sets(vitals, round(settings.carry_hours * HOUR)))
    rows = _usable_sets(extract, vitals, events)
    variables = [extract.variables[name] for name in _FROM_THE_VISIT if name in extract.variables]
    variables.insert(2, _timing(extract))
    for each in vitals:
        value = each.shown(each.column)
        variables.append(each.variable(each.name, each.label, "observation", value))
    for hours in sorted(set(settings.hours)):
        name = f"{PREFIX}{'_or_'.join(settings.events)}_{hours}h"
        value = happens_by(events, f"taken + {hours * HOUR}")
        variables.append(
            Variable(name, f"{either(events)} within {hours} hours", "outcome", value, role="outcome")
        )
    _note_unknown(extract, variables, rows)
    columns = ", ".join(f"{each.sql} AS {quoted(each.name)}" for each in variables)
    return variables, f"SELECT {columns} {rows} ORDER BY arrival, visit_id, taken"


def _usable_sets(extract: Extract, vitals: list[ChartedMeasure], events: list[Event]) -> str:
    """Count the sets that each rule drops, and return a FROM clause for the rest."""
    settings = extract.layout.observations
    kinds = ", ".join(map(literal, settings.events))
    stays = f"""SELECT * FROM {joined(extract, [part for event in events for part in event.parts])}
        JOIN (SELECT visit, min(taken) AS opening, max(taken) AS latest FROM sets GROUP BY visit) USING (visit)
        LEFT JOIN (SELECT visit, min(flagged) AS flagged FROM visit_events WHERE kind IN ({kinds}) GROUP BY visit)
        USING (visit)"""
    routine = [each.column for each in vitals if each.vital in _ROUTINE]
    gaps = " + ".join(f"({column} IS NULL)::INTEGER" for column in routine) or "0"
    rules = {
        "Visit not in the cohort": "removed IS NOT NULL",
        "Flagged from the first observation, so the event's time is unknown": "flagged <= opening",
        "At or after the event": f"taken >= least({', '.join(event.time for event in events)})",
        "After leaving hospital": "taken > left_hospital",
        f"More than {settings.most_missing} routine vital signs missing": f"{gaps} > {settings.most_missing}",
    }
    reason, rows = first_true(rules.values()), f"FROM sets JOIN ({stays}) USING (visit)"
    counts = dict(extract.database.rows(f"SELECT {reason}, count(*) {rows} GROUP BY 1"))
    extract.begin("Observation sets", sum(counts.values()), "Sets")
    for position, step in enumerate(rules):
        extract.remove(step, counts.get(position, 0), concern_from=0.5)
    return f"{rows} WHERE {reason} IS NULL"


def _note_unknown(extract: Extract, variables: list[Variable], rows: str) -> None:
    outcomes = [each for each in variables if each.role == "outcome"]
    shares = ", ".join(f"avg(({each.sql} IS NULL)::INTEGER)" for each in outcomes)
    found = zip(outcomes, extract.database.rows(f"SELECT {shares} {rows}")[0], strict=True)
    if short := [f"{each.name} in {share:.0%}" for each, share in found if share and share > 0.1]:
        message = (
            f"Follow-up is too short to know {', '.join(short)} of the sets. Those with an event are still known, "
            "so the rates, and any risks fitted to them, are overstated."
        )
        extract.note("follow_up", "", message, concern=True)


def _timing(extract: Extract) -> Variable:
    if extract.layout.times == "hours":
        return Variable("hour", "Hour of the observations", "observation", f"taken / {HOUR}", role="timing")
    role = extract.variables["arrival"].role
    return Variable("time", "Time of the observations", "observation", timestamp("taken"), role=role)


def _sets(vitals: list[ChartedMeasure], carry: int) -> str:
    """Group the values that became known together, filling gaps from the last `carry` seconds."""
    together = ", ".join(f"max({each.column}) AS {each.column}" for each in vitals)
    sets = f"SELECT visit, known AS taken, {together} FROM vitals GROUP BY visit, known"
    if not carry:
        return sets
    recent = ", ".join(
        f"{unpacked('max(' + packed('taken - arrival', each.column) + ') OVER recent')} AS {each.column}"
        for each in vitals
    )
    return f"""SELECT visit, taken, {recent} FROM ({sets}) JOIN visits USING (visit)
               WINDOW recent AS (PARTITION BY visit ORDER BY taken RANGE {carry} PRECEDING)"""
