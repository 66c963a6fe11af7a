"""Reading a table from a file as people save it, with blood pressure charted as 120/80 in two columns."""

import gzip
import re
import zlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.cells import cell_text, distinct_cells, read_number
from autoscore.card.description import Description, describe
from autoscore.card.errors import InputError
from autoscore.card.names import name_key
from autoscore.card.tables import as_frame
from autoscore.data.columns import stride
from autoscore.data.files.delimited import START_BYTES, TextStart, delimited_grid, text_start
from autoscore.data.files.grid import CellGrid, typed_columns
from autoscore.data.files.numbers import NumberFormat, read_written
from autoscore.data.files.rows import column_names, mostly_figures, stated_unit
from autoscore.data.files.typed_files import STATISTICS_READERS, read_parquet, read_statistics_file
from autoscore.data.files.workbooks import workbook_grid

Source = str | PathLike[str] | pd.DataFrame

_OTHER_KINDS = (".json", ".toml", ".html", ".pdf", ".doc", ".docx", ".zip", ".rds", ".rdata", ".numbers")
_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_NAME = re.compile(r"(?<![a-z])(?:(?:ni|a)?bp|blood[ _]?pressure)(?![a-z])", re.I)
_ONE_PRESSURE = re.compile("sys|dia|mean", re.I).search
_PAIR = re.compile(r"(\d{1,3})\s*/\s*(\d{1,3}|p|palp)(?:\s*mm ?hg)?", re.I).fullmatch


def read_table(
    source: Source,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    text_columns: Sequence[str] = (),
) -> pd.DataFrame:
    """Read CSV or TSV (gzipped too), Excel, Parquet, SPSS, Stata or SAS. A DataFrame is returned as it is.

    Codes such as 007 and long identifiers stay text. A file's column `BP` of values such as 120/80 becomes
    `Systolic BP` and `Diastolic BP`.

    Parameters
    ----------
    source : path or DataFrame
        The file, or a table that is already in memory.
    sheet : str, optional
        The sheet of a workbook, if several hold a table.
    encoding : str, optional
        The encoding of the file's text, such as cp1250, if it is misjudged.
    decimal : {".", ","}, optional
        The decimal mark, where the file leaves 1,234 or 1.234 open.
    text_columns : sequence of str
        Other columns of a text file or workbook that stay text.
    """
    opened = open_table(source, sheet=sheet, encoding=encoding, decimal=decimal)
    if isinstance(opened, CellGrid):
        table = grid_table(opened.without_blank_rows(), text_columns=text_columns)
        needed = [at for at, header in enumerate(opened.header) if not _is_needless(table, at, header)]
        table = table.iloc[:, needed] if len(needed) < table.shape[1] else table
    elif not isinstance(source, str | PathLike):
        return opened
    else:
        table = opened.drop(columns="__index_level_0__", errors="ignore")
    return split_pressures(table, paired_columns(table))


def open_table(
    source: Source, *, sheet: str | None, encoding: str | None, decimal: str | None
) -> CellGrid | pd.DataFrame:
    """Return the cells of a text file or workbook as they were typed, and any other table as a DataFrame."""
    if not isinstance(source, str | PathLike):
        if (table := as_frame(source)) is None:
            raise InputError(f"Give a file's path or a DataFrame, not a {type(source).__name__}.")
        return table
    if decimal not in (None, ".", ","):
        raise InputError(f"`decimal` is {decimal!r}. Give '.' or ','.")
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if suffix in _OTHER_KINDS:
        raise InputError(
            f"{path} is not CSV, Excel, Parquet, SPSS, Stata or SAS. Save the table as one of those."
        )
    typed = suffix in (".parquet", *STATISTICS_READERS)
    raw = _read_bytes(path, len(_PARQUET) if typed else -1)
    if raw.startswith(_WORKBOOKS):
        grid = workbook_grid(raw, str(path), sheet)
    elif sheet is not None:
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}. Leave out `sheet`.")
    elif suffix in STATISTICS_READERS:
        return read_statistics_file(path, encoding)
    elif typed or (raw.startswith(_PARQUET) and raw.endswith(_PARQUET)):
        return read_parquet(path)
    else:
        grid = delimited_grid(raw, str(path), encoding)
    if _is_patient(grid.header):
        raise InputError(f"{path} starts with values, not the columns' names. Add a header row.")
    return replace(grid, decimal=decimal).without_units_row()


def grid_table(
    grid: CellGrid, positions: Sequence[int] | None = None, *, text_columns: Sequence[str] = ()
) -> pd.DataFrame:
    """Read a grid's columns, or those at `positions`, as numbers or text."""
    names, wanted = column_names(grid.header), set(map(name_key, text_columns))
    positions = range(len(names)) if positions is None else sorted(set(positions))
    columns = typed_columns(grid, positions, {at for at in positions if name_key(names[at]) in wanted})
    table = pd.DataFrame(dict(enumerate(columns)), copy=False)
    table.columns = pd.Index([names[at] for at in positions])
    units = zip(names, map(stated_unit, grid.units), strict=False)
    return describe(table, {name: Description(unit) for name, unit in units if unit})


def inspect_text(path: Path, encoding: str | None = None) -> TextStart:
    """Return a text file's encoding, delimiter and header, from its start alone."""
    return text_start(_read_bytes(path, START_BYTES), str(path), encoding)


def _read_bytes(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            raw = (gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file).read(most)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. {_way_to(path)}") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Give a file, such as a CSV or a workbook.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path} is cut short or damaged. Copy or compress it again.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    if not raw:
        raise InputError(f"{path} is empty.")
    return raw


def _way_to(absent: Path) -> str:
    """Offer a file of nearly that name: Windows hides the endings of names."""
    try:
        names = sorted(each.name for each in absent.parent.iterdir() if each.is_file())
    except OSError:
        names = []
    alike = [name for name in names if Path(name).stem.lower() in (absent.stem.lower(), absent.name.lower())]
    alike = alike or get_close_matches(absent.name, names, n=1, cutoff=0.8)
    return f"Did you mean {' or '.join(map(repr, alike[:3]))}?" if alike else "Check its name and folder."


def _is_patient(header: Sequence[str]) -> bool:
    """Say whether a first row holds values. Columns numbered 0, 1, 2 are a header."""
    names = [cell.strip() for cell in header if cell.strip()]
    figures = [name for name in names if mostly_figures([name])]
    counted = all(name.isdecimal() and len(name) < 5 for name in figures) and (
        len(figures) > 1 and len({int(name) - at for at, name in enumerate(figures)}) == 1
    )
    return 2 * len(figures) > len(names) and not counted


def _is_needless(table: pd.DataFrame, at: int, header: str) -> bool:
    """Say whether a column is empty and nameless, or repeats an earlier one in both name and values."""
    if not header.strip():
        return bool(table.iloc[:, at].isna().all())
    if table.columns.is_unique:
        return False
    first = list(table.columns).index(table.columns[at])
    return first < at and table.iloc[:, first].equals(table.iloc[:, at])


def part_names(name: str) -> list[str]:
    """Return the names of the two pressures, if this is a name for blood pressure.

    >>> part_names("Triage BP (mmHg)"), part_names("sys_bp")
    (['Triage Systolic BP (mmHg)', 'Triage Diastolic BP (mmHg)'], [])
    """
    found = _NAME.search(name)
    if not found or _ONE_PRESSURE(name):
        return []
    return [f"{name[: found.start()]}{part} {name[found.start() :]}" for part in ("Systolic", "Diastolic")]


def paired_columns(table: pd.DataFrame) -> list[str]:
    """Name the columns of blood pressure in which most values are pairs."""

    def mostly_pairs(column: "pd.Series[Any]") -> bool:
        recorded = column.dropna()
        texts = [cell_text(cell) for cell in recorded.iloc[stride(len(recorded))]]
        figures = [text for text in texts if text[:1].isdigit()]
        return 2 * sum(bool(_PAIR(text)) for text in figures) > len(figures)

    named = ((at, str(name)) for at, name in enumerate(table.columns) if part_names(str(name)))
    return [name for at, name in named if mostly_pairs(table.iloc[:, at])]


def split_pressures(table: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """Put a systolic and a diastolic column in the place of each named one, unless their names are taken."""
    if not names:
        return table
    taken = set(map(name_key, table.columns))
    columns = []
    for name, column in table.items():
        parts = part_names(str(name)) if name in names else []
        if parts and taken.isdisjoint(map(name_key, parts)):
            columns += [_part(column, side).rename(part) for side, part in enumerate(parts)]
        else:
            columns.append(column)
    split = pd.concat(columns, axis=1)
    split.attrs = table.attrs
    return split


def _part(column: "pd.Series[Any]", side: int) -> "pd.Series[Any]":
    codes, cells = distinct_cells(column)
    texts = pd.Series([*(_pressures(cell_text(cell))[side] for cell in cells), ""], dtype=object)
    return pd.Series(read_written(texts, NumberFormat(decimal=".")).array[codes], column.index)


def _pressures(text: str) -> tuple[str, str]:
    """Part one cell. Whatever is in doubt is left as text, to be refused in its own words.

    >>> [_pressures(text) for text in ("120/80", "90/P", "80/120", "120")]
    [('120', '80'), ('90', ''), ('80/120', '80/120'), ('120/?', '120/?')]
    """
    pair = _PAIR(text)
    if not pair:
        doubtful = f"{text}/?" if np.isfinite(read_number(text)) else text
        return doubtful, doubtful
    if not pair[2].isdigit():  # Taken by palpation, which gives no diastolic pressure.
        return pair[1], ""
    return (pair[1], pair[2]) if int(pair[1]) >= int(pair[2]) else (text, text)
