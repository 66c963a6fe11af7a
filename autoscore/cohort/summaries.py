"""Each measure at triage, and its first, last, mean and count in the ED and in the first day on the ward.

A value belongs to the period in which it became known. First and last go by when it was taken.
"""

from autoscore.cohort.extract import Extract, Moment, Variable
from autoscore.cohort.measures import LARGEST, SCALE, Quantity

_PERIODS: dict[Moment, str] = {
    "triage": "known <= triage",
    "ed": "known <= ed",
    "ward": "known > coalesce(ed, triage) AND known <= ward",
}
PLACES = {"ed": "in the ED", "ward": "on the ward"}

# Time and value are packed in one integer, so that a plain min or max finds the first or last value.
_HALF = LARGEST * SCALE + 1
_LATEST = 2**62 // _HALF - 1


def packed(seconds: str, value: str) -> str:
    """Return SQL for an integer that sorts by time, then by value."""
    return f"least({seconds}, {_LATEST}) * {2 * _HALF} + {_HALF} + {value}"


def unpacked(number: str) -> str:
    return f"({number} % {2 * _HALF} - {_HALF})"


def add_summaries(extract: Extract, measured: list[Quantity], stage: Moment) -> None:
    """Add the variables of one stage. At triage there are only vital signs and what else was taken there."""
    at_triage = {name for table in extract.layout.measurements if table.at_triage for name in table.measures}
    for family in ("vitals", "results"):
        members = [each for each in measured if each.family == family]
        if stage == "triage":
            members = [each for each in members if family == "vitals" or each.name in at_triage]
        if members and stage in extract.stages:
            part = f"{stage}_{family}"
            extract.parts[part] = _summary(family, members, stage)
            for each in members:
                _add_variables(extract, each, stage, (part,))


def _summary(family: str, members: list[Quantity], stage: Moment) -> str:
    columns = []
    for each in members:
        key, name = packed("taken - arrival", each.column), f"{stage}_{each.column}"
        columns.append(f"{unpacked(f'max({key})')} AS {name}_last")
        if stage != "triage":
            columns.append(f"{unpacked(f'min({key})')} AS {name}_first")
            columns.append(f"count({each.column})::INTEGER AS {name}_count")
            columns.append(f"sum({each.column}::DOUBLE) AS {name}_sum")
    return f"""SELECT visit, {", ".join(columns)} FROM {family} JOIN visits USING (visit)
               WHERE {_PERIODS[stage]} GROUP BY visit"""


def _add_variables(extract: Extract, each: Quantity, stage: Moment, parts: tuple[str, ...]) -> None:
    held = f"{stage}_{each.column}"
    if stage == "triage":
        extract.add(
            Variable(
                each.name, each.label, stage, each.shown(f"{held}_last"), parts, each.unit, vital=each.vital
            )
        )
        return
    summaries = {end: (each.shown(f"{held}_{end}"), each.unit, each.vital) for end in ("first", "last")}
    if not each.levels:
        summaries["mean"] = (
            f"round({held}_sum / {held}_count / {SCALE}, {min(each.decimals + 1, 4)})",
            each.unit,
            each.vital,
        )
    summaries["count"] = (f"CASE WHEN {stage} IS NOT NULL THEN coalesce({held}_count, 0) END", "", "")
    for summary, (sql, unit, vital) in summaries.items():
        label = f"{each.label}, {'times measured' if summary == 'count' else summary} {PLACES[stage]}"
        extract.add(Variable(f"{stage}_{each.name}_{summary}", label, stage, sql, parts, unit, vital=vital))
