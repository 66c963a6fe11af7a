"""Reading CSV and its relatives, whatever the encoding, the delimiter and the lines around the table."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from autoscore.card.errors import InputError
from autoscore.data.files.grid import CellGrid, IrregularError
from autoscore.data.files.rows import (
    SAMPLE_ROWS,
    Row,
    filled,
    find_header,
    note_texts,
    notes_below,
    usual_length,
)

START_BYTES = 1 << 20

# Of two that fit equally, the earlier wins: commas also turn up inside numbers and names.
_DELIMITERS = "\t;|,"
_NO_DELIMITER = "\x1f"


@dataclass(frozen=True)
class TextStart:
    """How a text file is laid out. `skip` lines come before the header, which takes `header_lines`."""

    encoding: str
    delimiter: str
    skip: int
    header: Row
    header_lines: int


def text_start(raw: bytes, name: str, encoding: str | None) -> TextStart:
    """Find the layout from a file's first `START_BYTES`, which may stop in the middle of a row."""
    whole = raw if len(raw) < START_BYTES else raw[: raw.rfind(b"\n") + 1] or raw
    return _start_of(*_decoded(whole, name, encoding), name)


def delimited_grid(raw: bytes, name: str, encoding: str | None) -> CellGrid:
    """Return the table in a text file. Rows of unequal length are refused, as their cells may have shifted."""
    text, encoding = _decoded(raw, name, encoding)
    start = _start_of(text, encoding, name)
    above = start.skip + start.header_lines
    head = sum(map(len, islice(io.StringIO(text[:START_BYTES]), above)))
    body = text[head:].rstrip("\n").encode(errors="replace")
    text_of_header = text[:head].rstrip("\n").rpartition("\n")[2]
    del text
    grid = CellGrid(start.header, body + b"\n" if body else b"", start.delimiter)
    with suppress(IrregularError, csv.Error):
        if text_of_header.encode() not in body and not _may_swallow(whole := _without_notes(grid)):
            return whole
    return _mended(grid, above, name)


def _decoded(raw: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    import chardet

    if not encoding:
        eras = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_MAC
        found = chardet.detect(
            _telling(raw), encoding_era=eras, prefer_superset=not raw.isascii(), compat_names=False
        )
        encoding = found["encoding"]
    if encoding is None:
        raise InputError(f"{name} is not a table that can be read. Save it as an Excel workbook or as CSV.")
    try:
        text = raw.decode(encoding).lstrip("\ufeff").rstrip("\x1a")
    except LookupError:
        raise InputError(f"`encoding` is {encoding!r}. Give a name such as utf-8, cp1252 or gbk.") from None
    except UnicodeError:
        raise InputError(
            f"{name} is not all in {encoding}. Name its encoding with `encoding`, or save it as 'CSV UTF-8'."
        ) from None
    if "\0" * 256 in text:
        raise InputError(f"{name} is damaged: part of it is blank. Copy or save it again.")
    text = text.replace("\0", " ")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text, encoding


def _telling(raw: bytes) -> bytes:
    """Return the first line and the cells beyond ASCII. Among a table's digits, a lone °C would pass for Thai."""
    if raw.isascii() or b"\0" in raw[:1000]:  # UTF-16 cannot be parted into cells yet.
        return raw[:10_000]
    first, _, rest = raw.partition(b"\n")
    lines = islice((line for line in io.BytesIO(rest) if not line.isascii()), 2000)
    cells = dict.fromkeys(re.split(rb"[\t;,\r\n]", b"".join(lines)))
    return b" ".join([first + b"\n", *(cell for cell in cells if not cell.isascii())])


def _start_of(text: str, encoding: str, name: str) -> TextStart:
    sample = text[:START_BYTES]
    declared = re.match(r'"?sep=([\t -/:-@|])"?[,;\t]*\n', sample, re.I)
    lines = list(islice(io.StringIO(sample), bool(declared), 10 * SAMPLE_ROWS))
    options = []
    for delimiter in declared[1] if declared else _DELIMITERS + _NO_DELIMITER:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows, ends = [], [0]
        with suppress(csv.Error):
            for row in islice(reader, SAMPLE_ROWS):
                rows.append(row)
                ends.append(reader.line_num)
        if not any(map(filled, rows)):
            continue
        at, body, header = find_header(rows)
        below = [row for row in rows[body:] if filled(row)]
        start = TextStart(encoding, delimiter, ends[at] + bool(declared), header, ends[body] - ends[at])
        fitting = sum(len(row) == len(header) for row in below)
        if len(header) > 1 and (not at or 2 * fitting > len(below) or usual_length(rows) > 1):
            options.append((1 + fitting, start))
        elif delimiter == _NO_DELIMITER or declared:
            options.append((0, start))
    if not options:
        raise InputError(f"{name} is empty.")
    return max(options, key=lambda option: option[0])[1]


def _without_notes(grid: CellGrid) -> CellGrid:
    """Take any notes off the end."""
    lines = grid.body[-START_BYTES:].split(b"\n")[-SAMPLE_ROWS:-1]
    rows = [next(csv.reader([line.decode(errors="ignore")], delimiter=grid.delimiter)) for line in lines]
    if count := notes_below(rows, len(grid.header)):
        end = -sum(len(line) + 1 for line in lines[-count:])
        grid = replace(grid, body=grid.body[:end], notes=note_texts(rows[-count:]))
    return grid


def _may_swallow(grid: CellGrid) -> bool:
    """Say whether a quoted cell runs over lines that are each a whole row, as between two ditto marks (")."""
    if len(grid) == grid.body.count(b"\n"):
        return False
    delimiter, least = grid.delimiter.encode(), len(grid.header) - 1
    spread = (row.split(b"\n") for row in grid.lines() if b"\n" in row)
    return any(all(line.count(delimiter) >= least for line in lines if line) for lines in spread)


def _mended(grid: CellGrid, above: int, name: str) -> CellGrid:
    """Go through a file row by row, to drop what is not part of the table or to say where it is broken."""
    header, width = list(grid.header), len(grid.header)
    numbered = [each for each in _numbered_rows(grid, above, name) if not _repeats(each[1], header)]
    end = len(numbered) - notes_below([row for _, row in numbered[-SAMPLE_ROWS:]], width)
    notes = note_texts([row for _, row in numbered[end:]])
    table = [(line, row) for line, row in numbered[:end] if len(row) == width or width == 1 or filled(row)]
    rows = [row or [""] for _, row in table]
    # A delimiter at the end of every row, or of the header alone, shifts nothing.
    length = usual_length(rows[:SAMPLE_ROWS]) or width
    if length > width and len(rows) > 1 and not any(filled(row[width:]) for row in rows):
        header += [""] * (length - width)
    elif length < width and not filled(header[length:]):
        del header[length:]
    for (line, _), row in zip(table, rows, strict=True):
        if len(row) != len(header):
            raise InputError(_ragged(name, line, len(row), len(header), last=line == table[-1][0]))
    return replace(CellGrid.of_rows(header, rows, grid.delimiter), notes=notes)


def _repeats(row: Row, header: Row) -> bool:
    """Say whether a row is the header again, as where files were joined, perhaps after a byte-order mark."""
    return len(row) == len(header) > 1 and row[1:] == header[1:] and header[0] in row[0]


def _numbered_rows(grid: CellGrid, above: int, name: str) -> Iterator[tuple[int, list[str]]]:
    # The mark shows whether a quotation was left open, and swallowed the rest of the file.
    lines = io.StringIO(grid.body.decode() + "\1")
    reader = csv.reader(lines, delimiter=grid.delimiter, skipinitialspace=True)
    line = above + 1
    with suppress(csv.Error):
        for row in reader:
            if row == ["\1"]:
                return
            swallowed = reader.line_num + above > line and any(
                cell.count(grid.delimiter) >= max(len(grid.header) - 1, 2 - cell.startswith("\n"))
                for cell in row
                if "\n" in cell
            )
            if swallowed or (row and row[-1].endswith("\1")):
                break
            yield line, row
            line = above + reader.line_num + 1
    raise InputError(f'{name}, line {line}: a quotation mark (") is opened and not closed. Mend that line.')


def _ragged(name: str, line: int, found: int, expected: int, *, last: bool) -> str:
    if found > expected:
        advice = "Put quotation marks around any value that holds the separator, such as a decimal comma."
    elif last:
        advice = "The file may have been cut short: save it again, or complete that line."
    else:
        advice = "Give every column a cell, empty if need be, so that no value lands in the wrong column."
    return f"{name}, line {line} has {found} cell(s), but the header has {expected}. {advice}"
