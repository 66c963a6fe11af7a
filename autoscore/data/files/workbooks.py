"""Reading a sheet of an Excel or OpenDocument workbook."""

import io
import re
import warnings
import zlib
from dataclasses import replace
from datetime import datetime
from typing import Any
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from autoscore.card.errors import InputError, listing, suggestion
from autoscore.card.names import name_key
from autoscore.data.files.grid import Grid
from autoscore.data.files.rows import SAMPLE_ROWS, header_position, note_texts, notes_below

_ERROR = re.compile(rb'(<c [^<>]*)t="e"')
_UNCALCULATED = re.compile(rb'(<c r="\w+"(?: s="\d+")?)(?: t="n")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def workbook_grid(raw: bytes, name: str, sheet: str | None) -> Grid:
    """Return the table on the named sheet, or else on the only one that holds a table."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(_with_errors_as_text(raw)))
        # Newer versions warn of a change to merged ranges, which are not used here.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            sheets = {each: book.get_sheet_by_name(each).to_python() for each in _wanted(book, name, sheet)}
    except (CalamineError, BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(
            f"{name} cannot be opened as a workbook ({error}). Save it again, unzipped and with no password."
        ) from None
    rows = [list(map(_as_typed, row)) for row in sheets[_with_data(sheets, name)]]
    at = header_position(rows[:SAMPLE_ROWS])
    header, body = rows[at], [row for row in rows[at + 1 :] if row != rows[at]]
    end = len(body) - notes_below(body[-SAMPLE_ROWS:], len(header))
    notes = note_texts(body[end:])
    return replace(Grid.of_rows(header, body[:end]), notes=notes)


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


def _wanted(book: CalamineWorkbook, name: str, sheet: str | None) -> list[str]:
    if sheet is None:
        return [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    if found := [each for each in book.sheet_names if name_key(each) == name_key(sheet)]:
        return [sheet] if sheet in found else found
    raise InputError(f"{name} has no sheet {sheet!r}. {suggestion(sheet, book.sheet_names)}")


def _with_data(sheets: dict[str, list[list[Any]]], name: str) -> str:
    """Pass over empty sheets, and over notes and keys that hold only words."""
    starts = {title: rows[:SAMPLE_ROWS] for title, rows in sheets.items()}
    used = [title for title, rows in starts.items() if any(str(cell).strip() for row in rows for cell in row)]
    wide = [title for title in used if sum(len(row) - row.count("") > 1 for row in starts[title]) > 1]
    numbered = [title for title in wide if any(any(map(_has_figure, row)) for row in starts[title][1:])]
    found = numbered or wide or used
    if len(found) > 1:
        raise InputError(
            f"{name} has a table on each of the sheets {listing(found)}. Choose one with --sheet."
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
