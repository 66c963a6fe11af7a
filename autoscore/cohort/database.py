"""A private DuckDB database that stays offline, and spills to a temporary folder."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any, Self

import duckdb
import pandas as pd

from autoscore.card.errors import InputError

MOST_MEMORY_GIB = 6

# Every time in the database is a whole number of seconds.
MINUTE, HOUR, DAY = 60, 3600, 86_400
# A date without a time is held as the last second of its day.
END_OF_DAY = DAY - 1
NEVER = 2**60
# A visit that was never closed is taken to be over after this long.
LONGEST_ED_STAY = 24 * HOUR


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


def first_true(conditions: Iterable[str]) -> str:
    """Return SQL for the position of the first condition that holds, or NULL."""
    return f"CASE {' '.join(f'WHEN {each} THEN {n}' for n, each in enumerate(conditions))} END::TINYINT"


def timestamp(seconds: str) -> str:
    return f"make_timestamp({seconds} * 1000000)"


class Database:
    """The connection, with its temporary folder."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="autoscore-")
        self.folder = self._folder.name
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": self.folder,
            }
        )
        self.run("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        # DuckDB takes any CSV for a few dozen rows, so our queries fix the order of joins: the smaller side last.
        self.run("SET disabled_optimizers = 'join_order,build_side_probe_side'")
        amount, unit = self.value("SELECT current_setting('memory_limit')").split()
        if unit == "TiB" or (unit == "GiB" and float(amount) > MOST_MEMORY_GIB):
            self.run(f"SET memory_limit = '{MOST_MEMORY_GIB}GiB'")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()
        self._folder.cleanup()

    def run(self, query: str) -> duckdb.DuckDBPyConnection:
        try:
            return self._connection.execute(query)
        except duckdb.OutOfMemoryException:
            raise InputError(
                f"Memory, or the disk under {self.folder}, is full. Set TMPDIR to a larger disk, or give fewer years."
            ) from None
        except RuntimeError as error:
            cause = error.__cause__ or error.__context__
            if isinstance(cause, KeyboardInterrupt) or "interrupted" in str(error):
                raise KeyboardInterrupt from None
            raise

    @contextmanager
    def in_any_order(self) -> Iterator[None]:
        """Let tables be made in whatever order of rows is quickest."""
        self.run("SET preserve_insertion_order = false")
        yield
        self.run("RESET preserve_insertion_order")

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

    def frame(self, query: str) -> pd.DataFrame:
        return self.run(query).df()

    def register(self, name: str, table: pd.DataFrame) -> None:
        """Let queries read a DataFrame, without a copy."""
        self._connection.register(name, table)

    def copy(self, query: str, path: object, kind: str) -> int:
        """Write a query's rows as CSV or Parquet, and return their number."""
        try:
            return int(self.value(f"COPY ({query}) TO {literal(str(path))} (FORMAT {kind})"))
        except duckdb.IOException as error:
            raise OSError(str(error).removeprefix("IO Error: ")) from None
