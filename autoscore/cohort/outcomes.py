"""What became of each patient. Too little follow-up makes an outcome unknown, never negative."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from autoscore.card.errors import InputError, listing
from autoscore.cohort.database import DAY, END_OF_DAY, HOUR, NEVER
from autoscore.cohort.extract import Extract, Variable

PREFIX = "outcome_"
LONG_STAY = 21 * DAY
USUAL = ("death_2d", "death_7d", "death_30d", "revisit_72h", "readmission_30d")
_WITHIN = re.compile(r"(.+)_([1-9][0-9]{0,4})([hd])")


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
class Outcome:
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


def derive_outcomes(extract: Extract, more: Iterable[str] = ()) -> dict[str, Outcome]:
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


def _outcome(name: str, label: str, sql: str, settled: str, parts: tuple[str, ...] = ()) -> Outcome:
    return Outcome(Variable(PREFIX + name, label, "outcome", sql, parts, role="outcome"), settled)


def _within(extract: Extract, name: str, known: dict[str, Event]) -> Outcome:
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


def _return_within(extract: Extract, name: str, kind: str, span: int, words: str) -> Outcome:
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
