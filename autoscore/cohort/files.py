"""Finding a table's file, and opening it for DuckDB."""

import glob
import gzip
import re
import shutil
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from typing import IO, cast

import duckdb
import numpy as np
import pandas as pd

from autoscore.card.cells import cell_text, distinct_cells
from autoscore.card.errors import InputError, listing
from autoscore.card.names import find_columns
from autoscore.cohort.database import Database, literal
from autoscore.data.files.delimited import TextStart
from autoscore.data.files.reading import inspect_text, read_table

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


@dataclass(frozen=True)
class Source:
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


def streamed(database: Database, path: Path, columns: list[str]) -> Source | None:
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


def in_memory(database: Database, path: Path, columns: list[str]) -> Source:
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
) -> Source:
    names = ", ".join(f"c{position}" for position in range(len(headers)))
    positions = zip(columns, find_columns(headers, columns, path.name), strict=True)
    found = {name: (f"c{at}", types[at]) for name, at in positions}
    in_utc = any("TIME ZONE" in kind for _, kind in found.values())
    if _is_text(path):
        with _opened(path) as file:
            in_utc = bool(_UTC_TIME.search(file.read(2**16)))
    return Source(f"{reader} AS file({names})", found, delimiter, in_utc)
