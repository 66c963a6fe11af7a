"""Turning variables into a query, running each part that they need only once."""

from collections.abc import Iterable, Sequence

from autoscore.cohort.database import quoted
from autoscore.cohort.extract import Extract, Variable

# Who is scored at each stage: the living, and on the ward those who are still there.
PRESENT = {
    "triage": "(death <= triage) IS NOT true",
    "ed": "ed IS NOT NULL AND disposition != 'died' AND (death <= ed) IS NOT true",
    "ward": "ward < CASE WHEN ongoing THEN followed ELSE left_hospital END AND (death <= ward) IS NOT true",
    "all": "true",
}


def joined(extract: Extract, parts: Iterable[str], stage: str = "") -> str:
    """Return SQL for the visits, or those of one stage, with the columns of `parts` beside them."""
    names = list(dict.fromkeys(parts))
    for name in names:
        if query := extract.parts.pop(name, ""):
            extract.database.create(f"part_{name}", query)
    visits = f"(FROM visits WHERE removed IS NULL AND {PRESENT[stage]})" if stage else "visits"
    return " ".join([visits, *(f"LEFT JOIN part_{name} USING (visit)" for name in names)])


def select(extract: Extract, variables: Sequence[Variable], stage: str) -> str:
    """Return a query for a stage's rows, in order of arrival."""
    rows = joined(extract, (part for each in variables for part in each.parts), stage)
    columns = ", ".join(f"{each.sql} AS {quoted(each.name)}" for each in variables)
    return f"SELECT {columns} FROM (FROM {rows} ORDER BY arrival, visit_id)"
