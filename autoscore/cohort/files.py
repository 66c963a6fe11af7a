"""Finding a table's file, and opening it for DuckDB."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from autoscore.card.errors import InputError, listing
from autoscore.card.names import find_columns, name_key
from autoscore.card.values import cell_text, distinct_cells
from autoscore.cohort.database import Database, literal
from autoscore.data.reading import read_table

ENDINGS = (".csv", ".csv.gz", ".parquet", ".tsv", ".txt", ".xlsx")
_PLAIN_TEXT = (
    """header = true, all_varchar = true, quote = '"', escape = '"', comment = '', sample_size = 1"""
)


@dataclass(frozen=True)
class Source:
    """A file as SQL, and for each wanted column its name and type there."""

    sql: str
    columns: dict[str, tuple[str, str]]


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
    """Open a file so that DuckDB streams it, however large; None if DuckDB cannot find the columns in it."""
    place = f"{literal(glob.escape(str(path.absolute())))}, hive_partitioning = false"
    if path.suffix.lower() == ".parquet":
        reader = f"read_parquet({place})"
    elif path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt")):
        reader = f"read_csv({place}, {_PLAIN_TEXT})"
    else:
        return None
    headers, types, *_ = zip(*database.rows(f"DESCRIBE FROM {reader}"), strict=True)
    if path.suffix.lower() != ".parquet" and not _holds_once(headers, columns):
        return None
    return _source(reader, headers, types, columns, path)


def in_memory(database: Database, path: Path, columns: list[str]) -> Source:
    """Open any file that autoscore reads: a workbook, or text in another encoding or with stray lines."""
    table = read_table(path, text_columns=columns)
    cells: dict[str, object] = {}
    for position in find_columns(table.columns, columns, path.name):
        codes, distinct = distinct_cells(table.iloc[:, position])
        cells[f"c{len(cells)}"] = np.array([*map(cell_text, distinct), None], object)[codes]
    database.register("whole_file", pd.DataFrame(cells, dtype=object))
    texts = ", ".join(f"{name}::VARCHAR" for name in cells)
    return _source(f"(SELECT {texts} FROM whole_file)", columns, ["VARCHAR"] * len(columns), columns, path)


def _holds_once(headers: Sequence[str], columns: list[str]) -> bool:
    """DuckDB calls the second of two columns with one name x_1; such a file is left to `read_table`."""
    keys = set(map(name_key, headers))
    return all(key in keys and f"{key}_1" not in keys for key in map(name_key, columns))


def _source(
    reader: str, headers: Sequence[str], types: Sequence[str], columns: list[str], path: Path
) -> Source:
    names = ", ".join(f"c{position}" for position in range(len(headers)))
    positions = zip(columns, find_columns(headers, columns, path.name), strict=True)
    return Source(f"{reader} AS file({names})", {column: (f"c{at}", types[at]) for column, at in positions})
