"""A private DuckDB database that stays offline: writing SQL for it, and opening a table's file in it."""

import glob
import gzip
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, Self, cast

import duckdb
import numpy as np
import pandas as pd

from autoscore.card.cells import cell_text, distinct_cells
from autoscore.card.errors import InputError, listing
from autoscore.card.names import find_columns
from autoscore.data.files.delimited import TextStart
from autoscore.data.files.reading import inspect_text, read_table

MOST_MEMORY_GIB = 6

# Every time in the database is a whole number of seconds.
MINUTE, HOUR, DAY = 60, 3600, 86_400
# A date without a time is held as the last second of its day.
END_OF_DAY = DAY - 1
NEVER = 2**60
# A visit that was never closed is taken to be over after this long.
LONGEST_ED_STAY = 24 * HOUR

_PUNCTUATION = r"[\s!-+\-/:<-@\[-`{-~]+"
_NEGATIONS = "no|not|nil|non|denies|denied|without"

UNPARSED = (
    duckdb.InvalidInputException,
    duckdb.IOException,
    UnicodeError,
    EOFError,
    gzip.BadGzipFile,
    zlib.error,
)
ENDINGS = (".csv", ".csv.gz", ".parquet", ".tsv", ".txt", ".xlsx")
_UTC_TIME = re.compile(rb":\d\d(\.\d+)? ?(Z|UTC|\+00(:?00)?)\b")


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


def spaced(text: str) -> str:
    """Return SQL for text in lower case, with a space on each side of every word and of every comma or stop."""
    clauses = f"regexp_replace(lower({text}), '[,;.]', ' , ', 'g')"
    return f"regexp_replace(' ' || {clauses} || ' ', {literal(_PUNCTUATION)}, ' ', 'g')"


def mentions(words: str, keywords: Iterable[str]) -> str:
    """Return SQL for whether `spaced` words hold a keyword that is not denied, as in "no fever or chest pain"."""
    wanted = "|".join(filter(None, map(_pattern, keywords))) or r"[^\s\S]"
    denied = literal(f" (?:{_NEGATIONS})(?: any| [a-z]+ n?or)?(?:{wanted})")
    return f"regexp_matches(regexp_replace({words}, {denied}, ' ', 'g'), {literal(wanted)})"


def _pattern(keyword: str) -> str:
    """Match whole words, or with a final * any ending. Scripts written without spaces have no word edges."""
    words = re.sub(_PUNCTUATION, " ", re.sub("[,;.]", " , ", keyword.lower())).strip()
    if not words:
        return ""
    before = " " if words[0] < "\u0e00" else ""
    after = " " if words[-1] < "\u0e00" and not keyword.endswith("*") else ""
    return before + words + after


@dataclass(frozen=True)
class OpenedFile:
    """A file as SQL, and for each wanted column its name and type there."""

    sql: str
    columns: dict[str, tuple[str, str]]
    delimiter: str
    # Clock times are taken as written, which misleads if only some tables are in UTC.
    in_utc: bool


def find_file(folder: Path, name: str) -> Path | None:
    """Return the file that a layout names, whatever its case and, if the name has none, its ending."""
    try:
        wanted = folder / name
        if wanted.is_file():
            return wanted
        spellings = {(wanted.name + ending).lower() for ending in ("", *ENDINGS)}
        found = sorted(
            path for path in wanted.parent.iterdir() if path.name.lower() in spellings and path.is_file()
        )
    except PermissionError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except (OSError, ValueError):
        return None
    if len(found) > 1:
        raise InputError(f"{name!r} could be {listing(path.name for path in found)}. Move all but one away.")
    return found[0] if found else None


def streamed(database: Database, path: Path, columns: list[str]) -> OpenedFile | None:
    """Open Parquet or text so that DuckDB streams it, however large; None for any other kind of file."""
    if path.suffix.lower() == ".parquet":
        reader = f"read_parquet({_place(path)})"
        headers, types, *_ = zip(*database.rows(f"DESCRIBE FROM {reader}"), strict=True)
        return _source(reader, headers, types, columns, path)
    if not _is_text(path):
        return None
    start = inspect_text(path)
    plain = start.encoding in ("ascii", "utf_8") and (start.skip, start.header_lines) == (0, 1)
    names = ", ".join(f"c{position}: 'VARCHAR'" for position in range(len(start.header)))
    # Were empty cells its nulls, DuckDB would overlook a surplus one, though the row's values have shifted.
    reader = f"""read_csv({_place(path if plain else _body(path, start, database.folder))}, auto_detect = false,
        header = {plain}, delim = {literal(start.delimiter)}, quote = '"', escape = '"', nullstr = 'NULL',
        columns = {{{names}}})"""
    return _source(reader, start.header, ["VARCHAR"] * len(start.header), columns, path, start.delimiter)


def _is_text(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt"))


def _opened(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def _place(path: Path) -> str:
    return f"{literal(glob.escape(str(path.absolute())))}, hive_partitioning = false"


def _body(path: Path, start: TextStart, folder: str) -> Path:
    """Copy the rows below the header to a temporary file in UTF-8, which is all that DuckDB reads."""
    copy = Path(folder, "body.csv")
    with TextIOWrapper(_opened(path), start.encoding) as source, copy.open("w", encoding="utf-8") as target:
        for _ in range(start.skip + start.header_lines):
            source.readline()
        shutil.copyfileobj(source, target)
    return copy


def in_memory(database: Database, path: Path, columns: list[str]) -> OpenedFile:
    """Open any file that autoscore reads: a workbook, or text with stray lines."""
    table = read_table(path, text_columns=columns)
    cells: dict[str, object] = {}
    for position in find_columns(table.columns, columns, path.name):
        codes, distinct = distinct_cells(table.iloc[:, position])
        cells[f"c{len(cells)}"] = np.array([*map(cell_text, distinct), None], object)[codes]
    database.register("whole_file", pd.DataFrame(cells, dtype=object))
    texts = ", ".join(f"{name}::VARCHAR" for name in cells)
    delimiter = inspect_text(path).delimiter if _is_text(path) else ","
    return _source(
        f"(SELECT {texts} FROM whole_file)", columns, ["VARCHAR"] * len(columns), columns, path, delimiter
    )


def _source(
    reader: str,
    headers: Sequence[str],
    types: Sequence[str],
    columns: list[str],
    path: Path,
    delimiter: str = ",",
) -> OpenedFile:
    names = ", ".join(f"c{position}" for position in range(len(headers)))
    positions = zip(columns, find_columns(headers, columns, path.name), strict=True)
    found = {name: (f"c{at}", types[at]) for name, at in positions}
    in_utc = any("TIME ZONE" in kind for _, kind in found.values())
    if _is_text(path):
        with _opened(path) as file:
            in_utc = bool(_UTC_TIME.search(file.read(2**16)))
    return OpenedFile(f"{reader} AS file({names})", found, delimiter, in_utc)
