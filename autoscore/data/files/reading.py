"""Reading a table from a file as people save it."""

import gzip
import zlib
from collections.abc import Sequence
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from autoscore.card.errors import InputError
from autoscore.card.names import name_key
from autoscore.data.files.delimited import START_BYTES, TextStart, delimited_grid, text_start
from autoscore.data.files.grid import Grid
from autoscore.data.files.numerals import typed_columns
from autoscore.data.files.pressures import paired_columns, split_pressures
from autoscore.data.files.rows import column_names, mostly_figures
from autoscore.data.files.typed_files import STATISTICS_READERS, read_parquet, read_statistics_file

Source = str | PathLike[str] | pd.DataFrame

_OTHER_KINDS = (".json", ".toml", ".html", ".pdf", ".doc", ".docx", ".zip", ".rds", ".rdata", ".numbers")
_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(source: Source, *, sheet: str | None = None, text_columns: Sequence[str] = ()) -> pd.DataFrame:
    """Read CSV or TSV (gzipped too), Excel, Parquet, SPSS, Stata or SAS. A DataFrame is returned as it is.

    Codes such as 007, long identifiers and the `text_columns` of a text file or workbook stay text. A file's
    column `BP` of values such as 120/80 becomes `Systolic BP` and `Diastolic BP`.
    """
    if not isinstance(source, str | PathLike):
        return _as_frame(source)
    opened = open_table(source, sheet=sheet)
    table = _whole_table(opened, text_columns) if isinstance(opened, Grid) else opened
    return split_pressures(table, paired_columns(table))


def _whole_table(grid: Grid, text_columns: Sequence[str]) -> pd.DataFrame:
    table = grid_table(grid.without_blank_rows(), text_columns=text_columns)
    needed = [at for at, header in enumerate(grid.header) if not _is_needless(table, at, header)]
    return table.iloc[:, needed] if len(needed) < table.shape[1] else table


def open_table(source: Source, *, sheet: str | None = None) -> Grid | pd.DataFrame:
    """Return the cells of a text file or workbook as they were typed, and any other table as a DataFrame."""
    if not isinstance(source, str | PathLike):
        return _as_frame(source)
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if suffix in _OTHER_KINDS:
        raise InputError(
            f"{path} is not CSV, Excel, Parquet, SPSS, Stata or SAS. Save the table as one of those."
        )
    typed = suffix in (".parquet", *STATISTICS_READERS)
    raw = _read_bytes(path, len(_PARQUET) if typed else -1)
    if raw.startswith(_WORKBOOKS):
        from autoscore.data.files.workbooks import workbook_grid

        return _with_header(workbook_grid(raw, str(path), sheet), path)
    if sheet is not None:
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}. Leave out --sheet.")
    if suffix in STATISTICS_READERS:
        return read_statistics_file(path)
    if typed or (raw.startswith(_PARQUET) and raw.endswith(_PARQUET)):
        return read_parquet(path)
    return _with_header(delimited_grid(raw, str(path)), path)


def grid_table(
    grid: Grid, positions: Sequence[int] | None = None, *, text_columns: Sequence[str] = ()
) -> pd.DataFrame:
    """Read a grid's columns, or those at `positions`, as numbers or text."""
    names, wanted = column_names(grid.header), set(map(name_key, text_columns))
    positions = range(len(names)) if positions is None else sorted(set(positions))
    columns = typed_columns(grid, positions, {at for at in positions if name_key(names[at]) in wanted})
    table = pd.DataFrame(dict(enumerate(columns)), copy=False)
    table.columns = pd.Index([names[at] for at in positions])
    return table


def inspect_text(path: Path) -> TextStart:
    """Return a text file's encoding, delimiter and header, from its start alone."""
    return text_start(_read_bytes(path, START_BYTES), str(path))


def _as_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if not hasattr(source, "columns"):
        raise InputError(f"Give a file's path or a DataFrame, not a {type(source).__name__}.")
    names = getattr(source, "column_names", source.columns)  # Arrow's `columns` are the values.
    return pd.DataFrame({name: source[name].to_numpy() for name in names})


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


def _with_header(grid: Grid, path: Path) -> Grid:
    """Refuse a file that starts with a patient. Columns numbered 0, 1, 2 are a header."""
    names = [cell.strip() for cell in grid.header if cell.strip()]
    figures = [name for name in names if mostly_figures([name])]
    counted = all(name.isdecimal() and len(name) < 5 for name in figures) and (
        len(figures) > 1 and len({int(name) - at for at, name in enumerate(figures)}) == 1
    )
    if 2 * len(figures) > len(names) and not counted:
        raise InputError(f"{path} starts with values, not the columns' names. Add a header row.")
    return grid.without_units_row()


def _is_needless(table: pd.DataFrame, at: int, header: str) -> bool:
    """Say whether a column is empty and nameless, or repeats an earlier one in both name and values."""
    if not header.strip():
        return bool(table.iloc[:, at].isna().all())
    if table.columns.is_unique:
        return False
    first = list(table.columns).index(table.columns[at])
    return first < at and table.iloc[:, first].equals(table.iloc[:, at])
