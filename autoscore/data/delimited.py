"""Reading CSV and its relatives, whatever the separator and the encoding."""

import csv
import gzip
import io
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from charset_normalizer import from_bytes

from autoscore.card.errors import InputError
from autoscore.data.header_row import TOP_ROWS, header_row

# Where two fit equally well the earlier wins: commas also turn up in numbers and in text.
_DELIMITERS = "\t;|,"
_START_BYTES = 1_000_000
_SAMPLE_ROWS = 2000
_LARGE_BYTES = 2_000_000


@dataclass(frozen=True)
class TextLayout:
    """How a text file is laid out. `skip` counts the lines above the header."""

    encoding: str
    delimiter: str
    skip: int
    headers: tuple[str, ...]


def inspect_text(path: str | PathLike[str]) -> TextLayout:
    """Work out a file's layout from its start alone."""
    content = _read_bytes(path, _START_BYTES)
    if len(content) == _START_BYTES and b"\0" not in content:  # Do not stop in the middle of a character.
        content = content[: content.rfind(b"\n") + 1] or content
    return _layout(*_decode(content, path), path)[0]


def read_delimited(
    path: str | PathLike[str], *, may_parse: Callable[[str], bool] | None = None
) -> tuple[pd.DataFrame, TextLayout]:
    """Return the cells as text, under the file's own headers.

    In a large file, a column of plain decimals is parsed at once if `may_parse` its header.
    """
    text, encoding = _decode(_read_bytes(path), path)
    layout, start = _layout(text, encoding, path)
    content = text[start:].encode()
    del text
    types: Any = object
    if len(content) > _LARGE_BYTES:
        sample = _parse(content, layout, path, dtype=object, nrows=_SAMPLE_ROWS)
        types = {
            at: "category" if cells.nunique() < _SAMPLE_ROWS / 4 else object for at, cells in sample.items()
        }
        for at, header in enumerate(layout.headers):
            if may_parse and types[at] is object and may_parse(header) and _is_decimal(sample[at]):
                del types[at]
    table = _parse(content, layout, path, dtype=types)
    if (extra := table.pop(len(layout.headers)).to_numpy(object) != "").any():
        raise _too_wide(path, f"row {extra.argmax() + 1}", layout)
    table.columns = pd.Index(layout.headers)
    return table, layout


def _read_bytes(path: str | PathLike[str], size: int = -1) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return (
                gzip.GzipFile(fileobj=file).read(size) if file.peek(2)[:2] == b"\x1f\x8b" else file.read(size)
            )
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is a damaged or incomplete gzip file. Copy or export it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _decode(content: bytes, path: object) -> tuple[str, str]:
    match = from_bytes(content, preemptive_behaviour=False).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{path} is not a table that can be read. Save it as CSV in UTF-8, or as Excel.")
    return text.removeprefix("\ufeff"), match.encoding


def _layout(text: str, encoding: str, path: object) -> tuple[TextLayout, int]:
    """Return the layout, and where in `text` the patients start."""
    lines = list(islice(io.StringIO(text[:_START_BYTES], newline=""), 20 * TOP_ROWS))
    tried = {delimiter: _records(lines, delimiter, path) for delimiter in _DELIMITERS}
    delimiter = max(
        tried, key=lambda each: (*_fit(tried[each][0]), each == "," and not _fit(tried[each][0])[0])
    )
    rows, ends = tried[delimiter]
    at = header_row(rows, path)
    layout = TextLayout(encoding, delimiter, ends[at - 1] if at else 0, tuple(rows[at]))
    return layout, sum(map(len, lines[: ends[at]]))


def _records(lines: list[str], delimiter: str, path: object) -> tuple[list[list[str]], list[int]]:
    """Return the first rows, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        found = [(row, reader.line_num) for row in islice(reader, TOP_ROWS)]
    except csv.Error:
        raise InputError(
            f'{path} has a very long cell by line {reader.line_num}. Is a " left open?'
        ) from None
    return [row for row, _ in found], [end for _, end in found]


def _fit(rows: list[list[str]]) -> tuple[int, int]:
    """Say how many rows a delimiter divides, and how many of them alike."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return widths.total(), max(widths.values(), default=0)


def _is_decimal(cells: "pd.Series[str]") -> bool:
    """Say whether cells are plain decimals, whose points cannot be separators of thousands."""
    joined = "\n".join(["", *cells, ""])
    return not re.search(r"[^\d.eE\n-]|\n0\d", joined) and bool(re.search(r"\.(\d\d?\n|\d{4})", joined))


def _parse(content: bytes, layout: TextLayout, path: object, **options: Any) -> pd.DataFrame:
    """Parse the rows with one spare column, to catch those that are longer than the header."""
    width = len(layout.headers) + 1
    parsed = [at for at in range(width) if isinstance(options["dtype"], dict) and at not in options["dtype"]]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            warnings.simplefilter("error", pd.errors.ParserWarning)
            table: pd.DataFrame = pd.read_csv(
                io.BytesIO(content),
                sep=layout.delimiter,
                names=range(width),
                index_col=False,
                keep_default_na=False,
                na_values={at: [""] for at in parsed},
                skipinitialspace=(layout.delimiter + ' "').encode() in content[:_START_BYTES],
                float_precision="round_trip",
                **options,
            )
    except pd.errors.ParserWarning:
        raise _too_wide(path, "row 1", layout) from None
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise _too_wide(path, f"row {line[1]}", layout) from None
        start = re.search(r"starting at row (\d+)", str(error))
        place = f" in row {int(start[1]) + 1}" if start else ""
        raise InputError(f'{path} has a quotation mark (") that is never closed{place}.') from None
    return table


def _too_wide(path: object, row: str, layout: TextLayout) -> InputError:
    return InputError(
        f"{path}: {row} has more cells than the {len(layout.headers)} column names. If a value holds "
        f"{layout.delimiter!r}, put it in double quotes; if a column has no name, give it one."
    )
