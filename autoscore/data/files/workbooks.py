"""Reading a workbook's table as its user sees it."""

import io
import re
import zlib
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile, ZipFile

from autoscore.card.errors import InputError, listing, suggestion
from autoscore.card.names import name_key
from autoscore.data.files.grid import CellGrid
from autoscore.data.files.rows import SAMPLE_ROWS, find_header, note_texts, notes_below

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_UNCALCULATED = re.compile(rb'(<c r="\w+"(?: s="\d+")?)(?: t="n")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_STYLED_NUMBER = rb'(<c r="\w+" s="(%b)")(?: t="n")?>(?:<f[^>]*>(?:[^<]*</f>)?)?<v>([-+.\dEe]+)</v>'
_PLACE = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]*>(?!</c>)')
# A sheet is loaded as a full rectangle. Beyond this many cells, it must be 1% filled.
_MOST_EMPTY = 2_000_000


def workbook_grid(raw: bytes, name: str, sheet: str | None) -> CellGrid:
    """Return the table on the named sheet, or else on the only one that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(_as_shown(raw, name) if raw[:2] == b"PK" else raw))
        visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        titles = visible if sheet is None else _sheets_named(sheet, book.sheet_names, name)
        sheets = {each: book.get_sheet_by_name(each, load_merged_cells=True) for each in titles}
    except (CalamineError, BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(
            f"{name} cannot be opened as a workbook ({error}). Save it again, unzipped and with no password."
        ) from None
    starts = {title: each.to_python(nrows=SAMPLE_ROWS) for title, each in sheets.items()}
    return _grid(sheets[_with_data(starts, name)])


def _grid(sheet: "CalamineSheet") -> CellGrid:
    from python_calamine import MergedCellsNotSupported

    cells = sheet.to_python(preserve_errors=True)
    rows = [list(map(_as_typed, row)) for row in cells]
    first, start, header = find_header(rows[:SAMPLE_ROWS])
    try:
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        merged = []
    above, beside = sheet.start or (0, 0)
    for (top, left), (bottom, _) in merged:
        if start <= top - above < len(rows) and 0 <= left - beside < len(header):
            for row in rows[top - above + 1 : bottom - above + 1]:
                row[left - beside] = rows[top - above][left - beside]
    body = [row for row in rows[start:] if row not in rows[first:start]]
    end = len(body) - notes_below(body[-SAMPLE_ROWS:], len(header))
    columns = list(enumerate(zip(*cells[start:], strict=True)))
    return replace(
        CellGrid.of_rows(header, body[:end]),
        notes=note_texts(body[end:]),
        stored=frozenset(at for at, column in columns if any(map(_is_stored, column))),
        durations=frozenset(
            at for at, column in columns if set(map(type, filter(str, column))) == {timedelta}
        ),
    )


def _is_stored(cell: Any) -> bool:
    return isinstance(cell, float) or str(cell).endswith("%")


def _as_shown(raw: bytes, name: str) -> bytes:
    """Write as text what Calamine would lose: zeros before a number, per cent, and a formula with no result."""
    with ZipFile(io.BytesIO(raw)) as book, ZipFile(copy := io.BytesIO(), "w") as mended:
        formats = _telling_formats(book.read("xl/styles.xml")) if "xl/styles.xml" in book.namelist() else {}

        def shown(cell: re.Match[bytes]) -> bytes:
            number, form = float(cell[3]), formats[cell[2]]
            text = f"{number * 100:.13g}%" if b"%" in form else _as_typed(number).zfill(len(form))
            return b'%b t="str"><v>%b</v>' % (cell[1], text.encode())

        for member in dict.fromkeys(book.namelist()):
            part = book.read(member)
            if member.startswith("xl/worksheets/") and member.endswith(".xml"):
                _refuse_strays(part, name)
                if b"<f>" in part:
                    part = _UNCALCULATED.sub(rb'\1 t="str"><v>#NOT CALCULATED</v></c>', part)
                if formats:
                    part = re.sub(_STYLED_NUMBER % b"|".join(formats), shown, part)
            mended.writestr(member, part)
    return copy.getvalue()


def _telling_formats(styles: bytes) -> dict[bytes, bytes]:
    """Return the format of each style that shows a number padded with zeros, or as a percentage."""
    codes = {b"9": b"0%", b"10": b"0.00%"}
    codes |= dict(re.findall(rb'<numFmt numFmtId="(\d+)" formatCode="(00+|0[.0]*%)"', styles))
    used = re.findall(rb'<xf [^>]*?numFmtId="(\d+)"', styles.partition(b"<cellXfs")[2])
    return {b"%d" % style: codes[number] for style, number in enumerate(used) if number in codes}


def _refuse_strays(sheet: bytes, name: str) -> None:
    places = _PLACE.findall(sheet)
    if not places:
        return
    right = max({letters for letters, _ in places}, key=lambda letters: (len(letters), letters)).decode()
    width = sum((ord(letter) - ord("@")) * 26**power for power, letter in enumerate(reversed(right)))
    bottom = int(places[-1][1])
    if width * bottom > max(_MOST_EMPTY, 100 * len(places)):
        raise InputError(
            f"{name} has a stray cell far from its table, so that a sheet reaches {right}{bottom}. Delete the "
            "rows below the table and the columns beside it, or copy the table to a new workbook."
        )


def _sheets_named(sheet: str, titles: list[str], name: str) -> list[str]:
    if found := [each for each in titles if name_key(each) == name_key(sheet)]:
        return [sheet] if sheet in found else found
    raise InputError(f"{name} has no sheet {sheet!r}. {suggestion(sheet, titles)}")


def _with_data(starts: Mapping[str, list[list[Any]]], name: str) -> str:
    """Pass over empty sheets, and over notes and keys that hold only words."""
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
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(abs(cell).total_seconds()), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return cell.isoformat(" ") if isinstance(cell, datetime) else str(getattr(cell, "value", cell))
