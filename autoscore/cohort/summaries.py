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
            _summarise(extract, family, members, stage)


def _summarise(extract: Extract, family: str, members: list[Quantity], stage: Moment) -> None:
    part, columns = f"{stage}_{family}", []
    for each in members:
        for summary, sql in _summaries(each, stage).items():
            column = f"{stage}_{each.column}_{summary}"
            columns.append(f"{sql} AS {column}")
            name, label = f"{stage}_{each.name}_{summary}", f"{each.label}, {summary} {PLACES.get(stage)}"
            if stage == "triage":
                name, label = each.name, each.label
            if summary == "count":
                count = f"CASE WHEN {stage} IS NOT NULL THEN coalesce({column}, 0) END"
                extract.add(
                    Variable(name, f"{each.label}, times measured {PLACES[stage]}", stage, count, (part,))
                )
            else:
                extract.add(Variable(name, label, stage, column, (part,), each.unit, vital=each.vital))
    # A view, since these are the widest parts and each result reads them only once.
    extract.database.run(
        f"""CREATE VIEW part_{part} AS SELECT visit, {", ".join(columns)}
            FROM {family} JOIN visits USING (visit) WHERE {_PERIODS[stage]} GROUP BY visit"""
    )


def _summaries(each: Quantity, stage: Moment) -> dict[str, str]:
    key = packed("taken - arrival", each.column)
    first, last = (each.shown(unpacked(f"{end}({key})")) for end in ("min", "max"))
    if stage == "triage":
        return {"last": last}
    count = f"count({each.column})::INTEGER"
    mean = f"round(sum({each.column}::DOUBLE) / {count} / {SCALE}, {min(each.decimals + 1, 4)})"
    return {"first": first, "last": last} | ({} if each.levels else {"mean": mean}) | {"count": count}
