"""One hospital's extract while it is being linked: its variables, what each step reports, and their query."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from autoscore.card.errors import Finding, InputError
from autoscore.cohort.database import Database, quoted
from autoscore.cohort.layout import Layout

Moment = Literal["triage", "ed", "ward", "observation", "outcome"]
Role = Literal[
    "identifier", "patient", "date", "shifted date", "period", "timing", "predictor", "later", "outcome"
]
_ACRONYMS = ("aids", "cpr", "ct", "ecg", "hiv", "icu", "iv", "niv")

# Who is scored at each stage: the living, and on the ward those who are still there.
PRESENT = {
    "triage": "(death <= triage) IS NOT true",
    "ed": "ed IS NOT NULL AND disposition != 'died' AND (death <= ed) IS NOT true",
    "ward": "ward < CASE WHEN ongoing THEN followed ELSE left_hospital END AND (death <= ward) IS NOT true",
    "all": "true",
}


@dataclass(frozen=True)
class Variable:
    """A column of the result. `sql` reads the table `visits`, and the `parts` that it names."""

    name: str
    label: str
    known: Moment
    sql: str
    parts: tuple[str, ...] = ()
    unit: str = ""
    role: Role = "predictor"
    vital: str = ""
    # A key of the catalogue, or "none" where the name could be taken for one.
    measurement: str = ""
    accepted: tuple[float, float] | None = None


@dataclass(frozen=True)
class FlowStep:
    """A line of the flow table."""

    table: str
    step: str
    removed: int
    remaining: int
    values_emptied: int = 0


@dataclass
class Extract:
    folder: Path
    layout: Layout
    database: Database
    # Whether to pass over the records that say nothing at triage, which are most of them.
    triage_only: bool = False
    flow: list[FlowStep] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    variables: dict[str, Variable] = field(default_factory=dict)
    # Queries with at most one row per `visit`. Each becomes a table when a variable first needs it.
    parts: dict[str, str] = field(default_factory=dict)
    # The kinds of table, and of event, that the extract turned out to hold.
    holds: set[str] = field(default_factory=set)
    # What is lost for want of tables that the layout does not name.
    unnamed: list[str] = field(default_factory=list)

    @property
    def stages(self) -> set[Moment]:
        """The moments at which these visits can be scored."""
        stages: set[Moment] = {"triage"}
        if self.triage_only:
            return stages
        # Without either time only the admitted would have a moment of decision.
        if "disposition" in self.holds and (self.layout.visits.decision or self.layout.visits.departure):
            stages.add("ed")
        if "admissions" in self.holds:
            stages.add("ward")
        return stages

    def add(self, variable: Variable) -> None:
        if variable.name in self.variables:
            raise InputError(f"The layout would make two columns called {variable.name!r}. Rename one.")
        if variable.known == "triage" and variable.name.startswith(("outcome_", "ed_", "ward_")):
            raise InputError(
                f"{variable.name!r} would pass for an outcome or a later variable. Rename it in the layout."
            )
        self.variables[variable.name] = variable

    def note(self, kind: str, subject: str, message: str, *, concern: bool = False) -> None:
        finding = Finding(kind, subject, message, concern)
        if finding not in self.findings:
            self.findings.append(finding)

    def begin(self, table: str, rows: int, step: str = "Rows read") -> None:
        self.flow.append(FlowStep(table, step, 0, rows))

    def remove(self, step: str, rows: int, *, concern_from: float | None = None) -> None:
        """Record what a step took from the table last begun. A share of `concern_from` or more is a concern."""
        last = self.flow[-1]
        self.flow.append(FlowStep(last.table, step, rows, last.remaining - rows))
        if rows and concern_from is not None and rows >= concern_from * last.remaining:
            message = f"{last.table}: {rows:,} of {last.remaining:,} rows were left out. {step}."
            self.note("removed", last.table, message, concern=True)

    def emptied(self, step: str, values: int) -> None:
        """Record values that were emptied in rows that stay."""
        last = self.flow[-1]
        self.flow.append(FlowStep(last.table, step, 0, last.remaining, values))


def sentence(name: str) -> str:
    """Turn a name into the start of a label.

    >>> sentence("iv_fluid"), sentence("aids_hiv")
    ('IV fluid', 'AIDS HIV')
    """
    words = " ".join(word.upper() if word in _ACRONYMS else word for word in name.split("_"))
    return words[0].upper() + words[1:]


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
