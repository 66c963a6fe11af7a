"""One hospital's extract while it is being linked: a private DuckDB database, its variables, and its flow table."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

import duckdb
import pandas as pd

from autoscore.card.errors import Finding, InputError
from autoscore.cohort.layout import Layout
from autoscore.data.columns import meaning_among

MOST_MEMORY_GIB = 6

# Every time in the database is a whole number of seconds.
MINUTE, HOUR, DAY = 60, 3600, 86_400
# A date without a time is held as the last second of its day.
END_OF_DAY = DAY - 1
NEVER = 2**60
# A visit that was never closed is taken to be over after this long.
LONGEST_ED_STAY = 24 * HOUR

Moment = Literal["triage", "ed", "ward", "observation", "outcome"]
Role = Literal[
    "identifier", "patient", "date", "shifted date", "period", "timing", "predictor", "later", "outcome"
]
_ACRONYMS = ("aids", "cpr", "ct", "ecg", "hiv", "icu", "iv", "niv")

# Who is scored at each stage: the living, and on the ward those who are still there.
_PRESENT = {
    "triage": "(death <= triage) IS NOT true",
    "ed": "ed IS NOT NULL AND disposition != 'died' AND (death <= ed) IS NOT true",
    "ward": "ward < CASE WHEN ongoing THEN followed ELSE left_hospital END AND (death <= ward) IS NOT true",
    "all": "true",
}


def sentence(name: str) -> str:
    """Turn a name into the start of a label.

    >>> sentence("iv_fluid"), sentence("aids_hiv")
    ('IV fluid', 'AIDS HIV')
    """
    words = " ".join(word.upper() if word in _ACRONYMS else word for word in name.split("_"))
    return words[0].upper() + words[1:]


def literal(text: str) -> str:
    """Quote text for SQL. Users' names and values reach a query in no other way.

    >>> print(literal("O'Brien"))
    'O''Brien'
    """
    return "'" + text.replace("'", "''").replace("\0", " ") + "'"


def quoted(name: str) -> str:
    """Quote a column's name for SQL."""
    return '"' + name.replace('"', '""') + '"'


def listed(texts: Iterable[str]) -> str:
    """Write a list of texts for SQL, which may be empty."""
    return f"[{', '.join(map(literal, texts))}]::VARCHAR[]"


class Removal(NamedTuple):
    """A reason to leave rows out. It is a concern if it takes `concern_from` of them."""

    step: str
    condition: str
    concern_from: float = 0.5


def first_removal(removals: Iterable[Removal]) -> str:
    """Return SQL for the position of the first removal that applies, or NULL."""
    return f"CASE {' '.join(f'WHEN {each.condition} THEN {at}' for at, each in enumerate(removals))} END::TINYINT"


def timestamp(seconds: str) -> str:
    return f"make_timestamp({seconds} * 1000000)"


class Database:
    """A connection that stays offline, with its temporary folder."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="autoscore-")
        self.scratch = self._folder.name
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": self.scratch,
            }
        )
        self.run("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        # DuckDB takes any CSV for a few dozen rows, so our queries fix the order of joins: the smaller side last.
        self.run("SET disabled_optimizers = 'join_order,build_side_probe_side'")
        amount, unit = self.value("SELECT current_setting('memory_limit')").split()
        if unit == "TiB" or (unit == "GiB" and float(amount) > MOST_MEMORY_GIB):
            self.run(f"SET memory_limit = '{MOST_MEMORY_GIB}GiB'")

    def close(self) -> None:
        self._connection.close()
        self._folder.cleanup()

    def run(self, query: str) -> duckdb.DuckDBPyConnection:
        try:
            return self._connection.execute(query)
        except duckdb.OutOfMemoryException:
            raise InputError(
                f"Memory, or the disk under {self.scratch}, is full. Set TMPDIR to a larger disk, or give fewer years."
            ) from None
        except RuntimeError as error:
            cause = error.__cause__ or error.__context__
            if isinstance(cause, KeyboardInterrupt) or "interrupted" in str(error):
                raise KeyboardInterrupt from None
            raise

    def create(self, table: str, query: str) -> int:
        """Make or replace a table, and return its number of rows."""
        return int(self.value(f"CREATE OR REPLACE TABLE {table} AS {query}"))

    def drop(self, *tables: str) -> None:
        for table in tables:
            self.run(f"DROP TABLE IF EXISTS {table}")

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.run(query).fetchall()

    def column(self, query: str) -> list[Any]:
        return [row[0] for row in self.rows(query)]

    def value(self, query: str) -> Any:
        return self.rows(query)[0][0]

    def register(self, name: str, table: pd.DataFrame) -> None:
        """Let queries read a DataFrame, without a copy."""
        self._connection.register(name, table)

    def copy(self, query: str, path: object, kind: str) -> int:
        """Write a query's rows as CSV or Parquet, and return their number."""
        try:
            return int(self.value(f"COPY ({query}) TO {literal(str(path))} (FORMAT {kind})"))
        except duckdb.IOException as error:
            raise OSError(str(error).removeprefix("IO Error: ")) from None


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


class FlowStep(NamedTuple):
    """A line of the flow table."""

    table: str
    step: str
    removed: int
    remaining: int
    values_emptied: int = 0


class Extract(Database):
    """With `triage_only`, the records that say nothing at triage, which are most of them, are passed over."""

    def __init__(self, folder: Path, layout: Layout, triage_only: bool) -> None:
        super().__init__()
        self.folder, self.layout, self.triage_only = folder, layout, triage_only
        self.flow: list[FlowStep] = []
        self.findings: list[Finding] = []
        self.variables: dict[str, Variable] = {}
        # Queries with at most one row per `visit`. Each becomes a table when a variable first needs it.
        self.parts: dict[str, str] = {}
        # What the tables turned out to hold.
        self.holds: set[Literal["admissions", "deaths", "disposition"]] = set()
        self.details: set[str] = set()  # Of the patient, such as age.
        self.events: set[str] = set()  # Their kinds, such as icu.
        self.dates_only: set[str] = set()  # Fields that never give a time of day.
        # What is lost for want of tables that the layout does not name.
        self.unnamed: list[str] = []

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

    def add(self, name: str, label: str, known: Moment, sql: str, *parts: str, **more: Any) -> None:
        """Add a `Variable`."""
        if name in self.variables:
            raise InputError(f"The layout would make two columns called {name!r}. Rename one.")
        if known == "triage" and name.startswith(("outcome_", "ed_", "ward_")):
            raise InputError(
                f"{name!r} would pass for an outcome or a later variable. Rename it in the layout."
            )
        self.variables[name] = Variable(name, label, known, sql, parts, **more)

    def joined(self, parts: Iterable[str], stage: str = "") -> str:
        """Return SQL for every visit, or for those of a stage with its `moment`, and `parts` beside them."""
        names = list(dict.fromkeys(parts))
        for name in names:
            if query := self.parts.pop(name, ""):
                self.create(f"part_{name}", query)
        visits, moment = "visits", "triage" if stage == "all" else stage
        if stage:
            visits = f"(SELECT *, {moment} AS moment FROM visits WHERE removed IS NULL AND {_PRESENT[stage]})"
        return " ".join([visits, *(f"LEFT JOIN part_{name} USING (visit)" for name in names)])

    def translated(self, rows: str, column: str, meaning: Callable[[str], object], kind: str) -> str:
        """Return SQL that gives each distinct text in a column its `meaning`, of which there are few."""
        spellings: dict[object, list[str]] = {}
        for text in self.column(
            f"SELECT DISTINCT {column} FROM {rows} WHERE {column} IS NOT NULL ORDER BY 1"
        ):
            spellings.setdefault(meaning(text), []).append(literal(text))
        cases = "".join(
            f" WHEN {column} IN ({', '.join(texts)}) THEN {literal(str(value))}::{kind}"
            for value, texts in spellings.items()
            if value is not None
        )
        return f"CASE{cases} END" if cases else f"NULL::{kind}"

    def is_one_of(self, rows: str, column: str, values: Iterable[str]) -> str:
        """Return SQL for whether a cell is among the values that a layout lists."""
        listed_as = meaning_among(dict.fromkeys(values, "listed"))
        return self.translated(rows, column, lambda text: bool(listed_as(text)), "BOOLEAN")

    def note(self, kind: str, subject: str, message: str, *, concern: bool = False) -> None:
        finding = Finding(kind, subject, message, concern)
        if finding not in self.findings:
            self.findings.append(finding)

    @property
    def file(self) -> str:
        """The table that the flow has reached."""
        return self.flow[-1].table

    @property
    def remaining(self) -> int:
        return self.flow[-1].remaining

    def removed(self, step: str, rows: int, concern_from: float | None = None) -> None:
        """Record what a step took from the current `file`. A share of `concern_from` or more is a concern."""
        if rows and concern_from is not None and rows >= concern_from * self.remaining:
            message = f"{self.file}: {rows:,} of {self.remaining:,} rows were left out. {step}."
            self.note("removed", self.file, message, concern=True)
        self.flow.append(FlowStep(self.file, step, rows, self.remaining - rows))

    def delete(self, step: str, table: str, condition: str, concern_from: float | None = None) -> None:
        self.removed(step, self.value(f"DELETE FROM {table} WHERE {condition}"), concern_from)

    def delete_orphans(self, table: str, condition: str, *, by_visit: bool) -> None:
        """Tables of patients and admissions often cover the whole hospital, so their orphans surprise less."""
        self.delete("No such visit, patient or admission", table, condition, 0.05 if by_visit else 0.9)
        if not self.remaining and self.flow[-1].removed > 10:
            raise InputError(
                f"No row of {self.file} belongs to a known visit, patient or admission. Check the layout, and that "
                "identifiers are spelt the same in each file: a spreadsheet drops leading zeros."
            )

    def count_removals(self, table: str, step: str, marks: str, removals: Iterable[Removal]) -> None:
        """Record rows that are marked, not deleted. The query `marks` gives each row's `first_removal`."""
        counts = dict(self.rows(f"SELECT mark, count(*) FROM ({marks}) AS marks(mark) GROUP BY 1"))
        self.flow.append(FlowStep(table, step, 0, sum(counts.values())))
        for position, each in enumerate(removals):
            self.removed(each.step, counts.get(position, 0), each.concern_from)
