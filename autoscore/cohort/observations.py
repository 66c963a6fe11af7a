"""One row per set of observations, labelled by whether an event followed within each horizon."""

from dataclasses import replace

from autoscore.card.errors import InputError
from autoscore.cohort.database import HOUR, first_true, literal, quoted, timestamp
from autoscore.cohort.extract import Extract, Variable
from autoscore.cohort.measures import Quantity
from autoscore.cohort.outcomes import PREFIX, Event, any_of, either, happens_by, known_events
from autoscore.cohort.selection import joined
from autoscore.cohort.summaries import packed, unpacked

# Those of NEWS, by which a set is judged complete.
_ROUTINE = ("heart_rate", "resp_rate", "sbp", "temp_c", "spo2", "on_oxygen", "acvpu")
_FROM_THE_VISIT = ("visit_id", "patient_id", "period", "age", "sex", "ethnicity")


def observation_sets(extract: Extract, measured: list[Quantity]) -> tuple[list[Variable], str]:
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
        variables.append(
            Variable(each.name, each.label, "observation", value, unit=each.unit, vital=each.vital)
        )
    for hours in sorted(set(settings.hours)):
        name = f"{PREFIX}{'_or_'.join(settings.events)}_{hours}h"
        value = happens_by(events, f"taken + {hours * HOUR}")
        variables.append(
            Variable(name, f"{either(events)} within {hours} hours", "outcome", value, role="outcome")
        )
    _note_unknown(extract, variables, rows)
    columns = ", ".join(f"{each.sql} AS {quoted(each.name)}" for each in variables)
    return variables, f"SELECT {columns} {rows} ORDER BY arrival, visit_id, taken"


def _usable_sets(extract: Extract, vitals: list[Quantity], events: list[Event]) -> str:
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


def _sets(vitals: list[Quantity], carry: int) -> str:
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
