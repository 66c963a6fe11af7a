"""What became of each patient, after the visit or after each set of observations.

Too little follow-up makes an outcome unknown, never negative.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from autoscore.card.errors import InputError, listing
from autoscore.cohort.extract import (
    DAY,
    END_OF_DAY,
    HOUR,
    NEVER,
    Extract,
    Removal,
    Variable,
    first_removal,
    literal,
    timestamp,
)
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
        """SQL for whether it came before `moment`. The dead are not scored, even at that very moment."""
        return f"{self.time} {'<=' if self.fatal else '<'} moment"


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
    for kind in sorted(extract.events):
        label = "ICU transfer" if kind == "icu" else kind.replace("_", " ")
        events[kind] = Event(label, f"first_{kind}", "watched", (f"first_{kind}",))
    return events


def any_of(names: Iterable[str], events: dict[str, Event], wanted_for: str) -> list[Event]:
    """Return the named events, or refuse those that the extract cannot show."""
    if absent := [name for name in names if name not in events]:
        way_out = (
            f"They show {listing(events)}."
            if events
            else "Add [moves], [deaths] or [[events]] to the layout."
        )
        raise InputError(
            f"{wanted_for} needs the event {listing(absent)}, which these tables do not show. {way_out}"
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


def add_outcomes(extract: Extract, more: Iterable[str]) -> None:
    """Add the usual outcomes that the extract can show, and those asked for."""
    events = known_events(extract)
    if "disposition" in extract.holds:
        decided = "CASE disposition WHEN 'admitted' THEN 1 WHEN 'discharged' THEN 0 END::TINYINT"
        _add(extract, "admitted", "Admission", decided, settled="ed < moment")
    for name, event in events.items():
        if name not in ("death", "surgery"):
            _add(
                extract,
                name,
                either([event]),
                happens_by([event], str(NEVER)),
                *event.parts,
                settled=event.before,
            )
    if "admissions" in extract.holds:
        stayed = "CASE WHEN ongoing THEN followed ELSE ended END - began"
        long = f"CASE WHEN {stayed} >= {LONG_STAY} THEN 1 WHEN watched = {NEVER} THEN 0 END::TINYINT"
        _add(extract, "long_stay", "Hospital stay of 21 days or more", long)
    asked = [name.removeprefix(PREFIX) for name in more]
    for name in dict.fromkeys([*USUAL, *extract.layout.outcomes, *asked]):
        if PREFIX + name in extract.variables:
            continue
        try:
            _add_within(extract, name, events)
        except InputError as error:
            if name in asked:
                raise
            if name not in USUAL:
                extract.note("absent", name, str(error), concern=True)


def _add(extract: Extract, name: str, label: str, sql: str, *parts: str, settled: str = "false") -> None:
    """Add an outcome, which is blank where it was already `settled` at the stage's `moment`."""
    sql = f"CASE WHEN ({settled}) IS NOT true THEN {sql} END"
    extract.add(PREFIX + name, label, "outcome", sql, *parts, role="outcome")


def _add_within(extract: Extract, name: str, known: dict[str, Event]) -> None:
    """Read a name such as icu_or_death_24h."""
    match = _WITHIN.fullmatch(name)
    if not match:
        raise InputError(
            f"The outcome {name!r} should name events and a time, such as icu_or_death_24h or death_90d."
        )
    kinds, count, unit = match[1], int(match[2]), "hour" if match[3] == "h" else "day"
    span, words = count * (HOUR if unit == "hour" else DAY), f"within {count} {unit}{'s' * (count > 1)}"
    if kinds in ("revisit", "readmission"):
        _add_return(extract, name, kinds, span, words)
        return
    events = any_of(kinds.split("_or_"), known, f"The outcome {name!r}")
    deadline = f"arrival + {span}"
    settled = " OR ".join([*(event.before for event in events), f"{deadline} <= moment"])
    parts = tuple(part for event in events for part in event.parts)
    value = happens_by(events, deadline, by_calendar=unit == "day")
    _add(extract, name, f"{either(events)} {words}", value, *parts, settled=settled)


def _add_return(extract: Extract, name: str, kind: str, span: int, words: str) -> None:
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
    slack = DAY if began in extract.dates_only else 0
    extract.parts[kind] = f"""
        SELECT v.visit, min(r.{began}) AS next_{kind} FROM visits v JOIN {table} r
        ON r.patient = v.patient AND r.{began} > v.{began} AND r.{began} + {slack} > v.left_hospital
        GROUP BY v.visit"""
    value = happens_by([Event(label, f"next_{kind}", "followed")], f"left_hospital + {span}")
    sql = f"CASE WHEN {among} AND NOT died_in_hospital THEN {value} END"
    _add(extract, name, f"{label} {words} of leaving", sql, kind)


def observation_sets(extract: Extract, measured: list[ChartedMeasure]) -> tuple[list[Variable], str]:
    """Make the table `sets`; return its variables, and SQL for the rows that they read."""
    settings = extract.layout.observations
    vitals = [each for each in measured if each.family == "vitals"]
    if not vitals:
        raise InputError("Observation sets need vital signs. Add [[measurements]] to the layout.")
    events = any_of(settings.events, known_events(extract), "[observations]")
    # Where nothing says that the stay ended, follow-up stops at its last observation.
    events = [replace(event, watched=f"coalesce({event.watched}, latest)") for event in events]
    extract.create("sets", _sets(vitals, round(settings.carry_hours * HOUR)))
    rows = _usable_sets(extract, vitals, events)
    variables = [extract.variables[name] for name in _FROM_THE_VISIT if name in extract.variables]
    variables.insert(2, _timing(extract))
    for each in vitals:
        variables.append(
            Variable(each.name, each.label, "observation", each.shown(each.column), **each.description)
        )
    for hours in sorted(set(settings.hours)):
        name = f"{PREFIX}{'_or_'.join(settings.events)}_{hours}h"
        value = happens_by(events, f"taken + {hours * HOUR}")
        variables.append(
            Variable(name, f"{either(events)} within {hours} hours", "outcome", value, role="outcome")
        )
    _note_unknown(extract, variables, rows)
    return variables, rows


def _usable_sets(extract: Extract, vitals: list[ChartedMeasure], events: list[Event]) -> str:
    """Count the sets that each rule drops, and return SQL for the rest."""
    most = extract.layout.observations.most_missing
    kinds = ", ".join(map(literal, extract.layout.observations.events))
    stays = f"""SELECT * FROM {extract.joined([part for event in events for part in event.parts])}
        JOIN (SELECT visit, min(taken) AS opening, max(taken) AS latest FROM sets GROUP BY visit) USING (visit)
        LEFT JOIN (SELECT visit, min(flagged) AS flagged FROM visit_events WHERE kind IN ({kinds}) GROUP BY visit)
        USING (visit)"""
    routine = [each.column for each in vitals if each.vital in _ROUTINE]
    gaps = " + ".join(f"({column} IS NULL)::INTEGER" for column in routine) or "0"
    removals = [
        Removal("Visit not in the cohort", "removed IS NOT NULL"),
        Removal("Flagged from the first observation, so the event's time is unknown", "flagged <= opening"),
        Removal("At or after the event", f"taken >= least({', '.join(event.time for event in events)})"),
        Removal("After leaving hospital", "taken > left_hospital"),
        Removal(f"More than {most} routine vital signs missing", f"{gaps} > {most}"),
    ]
    mark, rows = first_removal(removals), f"FROM sets JOIN ({stays}) USING (visit)"
    extract.count_removals("Observation sets", "Sets", f"SELECT {mark} {rows}", removals)
    return f"({rows} WHERE {mark} IS NULL)"


def _note_unknown(extract: Extract, variables: list[Variable], rows: str) -> None:
    outcomes = [each for each in variables if each.role == "outcome"]
    shares = ", ".join(f"avg(({each.sql} IS NULL)::INTEGER)" for each in outcomes)
    found = zip(outcomes, extract.rows(f"SELECT {shares} FROM {rows}")[0], strict=True)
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
