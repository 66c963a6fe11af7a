"""Reading files whose cells come with their types: Parquet, SPSS, Stata, SAS and workbooks."""

import glob
import io
import re
import warnings
import zlib
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd

from autoscore.card.errors import InputError, listing, suggestion
from autoscore.card.names import name_key
from autoscore.data.files.grid import CellGrid
from autoscore.data.files.rows import SAMPLE_ROWS, header_position, note_texts, notes_below

# Under this key of a table's `attrs`: per labelled column, the code behind each label.
CODES = "codes"

STATISTICS_READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_is_gap = re.compile(
    r"missing|unknown|refused|n/?a|don.t know|not (recorded|known|done|measured)", re.I
).fullmatch

_ERROR = re.compile(rb'(<c [^<>]*)t="e"')
_UNCALCULATED = re.compile(rb'(<c r="\w+"(?: s="\d+")?)(?: t="n")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def read_parquet(path: Path) -> pd.DataFrame:
    import duckdb

    offline: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        with duckdb.connect(config=offline) as connection:
            connection.execute("SET enable_progress_bar = false")
            table: pd.DataFrame = connection.read_parquet(
                glob.escape(str(path.absolute())), hive_partitioning=False
            ).df()
    except duckdb.Error:
        raise InputError(f"{path} cannot be read as Parquet. It may be cut short: save it again.") from None
    return table.drop(columns="__index_level_0__", errors="ignore")


def read_statistics_file(path: Path) -> pd.DataFrame:
    """Read user-missing values as gaps, and a column as its labels if every value has one."""
    import pyreadstat

    try:
        table, about = getattr(pyreadstat, STATISTICS_READERS[path.suffix.lower()])(str(path))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(f"{path} cannot be read ({error}). Save it again, or as CSV.") from None
    codes = {}
    for name, labels in about.variable_value_labels.items():
        column = table[name]
        used = {code: labels[code] for code in sorted(column.dropna().unique()) if code in labels}
        gaps = [code for code, label in used.items() if _is_gap(label)]
        if len(gaps) < len(set(used.values())) == column.nunique():
            codes[name] = {label: code for code, label in used.items()}
            table[name] = pd.Categorical(column.map(used), list(used.values()), ordered=True)
        else:
            table[name] = column.mask(column.isin(gaps))
    for name in table.columns:
        if pd.api.types.is_string_dtype(table[name]):
            table[name] = table[name].mask(table[name] == "")
    result: pd.DataFrame = table
    result.attrs = {CODES: codes} if codes else {}
    return result


def workbook_grid(raw: bytes, name: str, sheet: str | None) -> CellGrid:
    """Return the table on the named sheet, or else on the only one that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(_with_errors_as_text(raw)))
        visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        titles = visible if sheet is None else _sheets_named(sheet, book.sheet_names, name)
        # Newer versions warn of a change to merged ranges, which are not used here.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            sheets = {each: book.get_sheet_by_name(each).to_python() for each in titles}
    except (CalamineError, BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(
            f"{name} cannot be opened as a workbook ({error}). Save it again, unzipped and with no password."
        ) from None
    rows = [list(map(_as_typed, row)) for row in sheets[_with_data(sheets, name)]]
    at = header_position(rows[:SAMPLE_ROWS])
    header, body = rows[at], [row for row in rows[at + 1 :] if row != rows[at]]
    end = len(body) - notes_below(body[-SAMPLE_ROWS:], len(header))
    notes = note_texts(body[end:])
    return replace(CellGrid.of_rows(header, body[:end]), notes=notes)


def _with_errors_as_text(raw: bytes) -> bytes:
    """Calamine reads #DIV/0!, and a formula with no saved result, as empty: it would pass for "not recorded"."""
    if not raw.startswith(b"PK"):
        return raw
    with ZipFile(io.BytesIO(raw)) as book, ZipFile(copy := io.BytesIO(), "w") as mended:
        for name in dict.fromkeys(book.namelist()):
            part = book.read(name)
            if name.endswith(".xml") and (b' t="e"' in part or b"<f>" in part):
                part = _ERROR.sub(rb'\1t="str"', part)
                part = _UNCALCULATED.sub(rb'\1 t="str"><v>#NOT CALCULATED</v></c>', part)
            mended.writestr(name, part)
    return copy.getvalue()


def _sheets_named(sheet: str, titles: list[str], name: str) -> list[str]:
    if found := [each for each in titles if name_key(each) == name_key(sheet)]:
        return [sheet] if sheet in found else found
    raise InputError(f"{name} has no sheet {sheet!r}. {suggestion(sheet, titles)}")


def _with_data(sheets: dict[str, list[list[Any]]], name: str) -> str:
    """Pass over empty sheets, and over notes and keys that hold only words."""
    starts = {title: rows[:SAMPLE_ROWS] for title, rows in sheets.items()}
    used = [title for title, rows in starts.items() if any(str(cell).strip() for row in rows for cell in row)]
    wide = [title for title in used if sum(len(row) - row.count("") > 1 for row in starts[title]) > 1]
    numbered = [title for title in wide if any(any(map(_has_figure, row)) for row in starts[title][1:])]
    found = numbered or wide or used
    if len(found) > 1:
        raise InputError(
            f"{name} has a table on each of the sheets {listing(found)}. Choose one with `sheet`."
        )
    if not found:
        raise InputError(f"{name} is empty.")
    return found[0]


def _has_figure(cell: Any) -> bool:
    return not isinstance(cell, str) or cell[:1].isdigit()


def _as_typed(cell: Any) -> str:
    if isinstance(cell, float):
        # Excel shows and compares 15 digits: a formula's 37.99999999999999 is 38 to its user.
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
    return cell.isoformat(" ") if isinstance(cell, datetime) else str(cell)
