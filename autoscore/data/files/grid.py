"""A table's cells as they were typed, and their reading as numbers however the decimals are written.

The cells are held as CSV, so that a million rows need no million objects.
"""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import NOT_RECORDED, NUMBER, Mask, numbers_in
from autoscore.data.files.rows import SAMPLE_ROWS, Row, is_units_row, plain_text

_BLOCK = 1 << 20
# Before 3.1, pandas may miss a number's last digit unless asked not to.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}
_QUOTE, _NEWLINE, _SPACE, _ZERO = b'"\n 0'

# Beyond this a float drops digits, and so a number is an identifier.
_LONGEST_EXACT = 1e15
_GAPS = sorted(
    {spelling for gap in NOT_RECORDED for spelling in (gap, gap.upper(), gap.capitalize())} | {"NaN"}
)

_LEAD = r"[+-]?[1-9][0-9]{0,2}"
_SPACED = re.compile(rf"{_LEAD}(?:[ '’][0-9]{{3}})+(?:[.,][0-9]+)?").fullmatch
# By decimal mark: numbers whose thousands are set off by the other mark. India's lakhs come in twos.
_GROUPED = {
    ".": re.compile(rf"{_LEAD}(?:,[0-9]{{2,3}})*,[0-9]{{3}}(?:\.[0-9]+)?").fullmatch,
    ",": re.compile(rf"{_LEAD}(?:\.[0-9]{{3}})+(?:,[0-9]+)?").fullmatch,
}
_EITHER = re.compile(rf"{_LEAD}([.,])[0-9]{{3}}").fullmatch
_DECIMAL = re.compile(r"[+-]?[0-9]*([.,])[0-9]+").fullmatch
_HUNDREDS = re.compile(r"[1-9][0-9]{2}").fullmatch
_CODE = re.compile(r"0[0-9]|[0-9]{16,}$").match
_NUMBER = re.compile(NUMBER, re.I).fullmatch
# How spreadsheets are told to keep digits as text: '007 and ="007".
_GUARDED = re.compile(r"""'([+-]?[0-9][0-9.,]*)|="([^"]*)\"""").fullmatch


class Survey(NamedTuple):
    """Per row, where it `ends` and whether it is `blank`; per column, whether a cell is `padded` as 007 is."""

    ends: NDArray[np.intp]
    blank: Mask
    padded: Mask


class IrregularError(Exception):
    """The rows differ in length, or a quotation mark is out of place."""


@dataclass(frozen=True, eq=False)
class CellGrid:
    """A header, and a UTF-8 `body` in which each row ends with a newline. `notes` were no patient's rows."""

    header: Row
    body: bytes
    delimiter: str = ","
    notes: tuple[str, ...] = ()

    @classmethod
    def of_rows(cls, header: Row, rows: Iterable[Row], delimiter: str = ",") -> Self:
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
        return cls(header, text.getvalue().replace("\r", " ").encode(errors="replace"), delimiter)

    @cached_property
    def survey(self) -> Survey:
        """Look at how every cell starts."""
        width, none = len(self.header), np.zeros(0, bool)
        parts = [Survey(np.zeros(0, np.intp), none, np.zeros(width, bool))]
        parts += [_survey(block, start, ord(self.delimiter), width) for start, block in self._blocks()]
        ends, blank, padded = zip(*parts, strict=True)
        return Survey(np.concatenate(ends), np.concatenate(blank), np.any(padded, 0))

    def __len__(self) -> int:
        return len(self.survey.ends)

    def check(self) -> None:
        """Raise `IrregularError` unless each row has the header's length."""
        len(self)

    def lines(self, start: int = 0, stop: int | None = None) -> list[bytes]:
        """Return rows as they are written, without their newlines."""
        ends = self.survey.ends[start:stop].tolist()
        first = int(self.survey.ends[start - 1]) + 1 if start else 0
        return [self.body[a:b] for a, b in zip([first, *(end + 1 for end in ends)], ends, strict=False)]

    def rows(self, start: int = 0, stop: int | None = None) -> Iterator[list[str]]:
        lines = map(bytes.decode, self.lines(start, stop))
        return (row or [""] for row in csv.reader(lines, delimiter=self.delimiter))

    def without_blank_rows(self) -> Self:
        """Drop empty rows, unless they are all there is, or the gaps of a table with one column."""
        blank = self.survey.blank
        if not blank.any() or blank.all() or len(self.header) == 1:
            return self
        kept = [line for line, empty in zip(self.lines(), blank.tolist(), strict=True) if not empty]
        return replace(self, body=b"\n".join([*kept, b""]))

    def without_units_row(self) -> Self:
        """Drop a row of units from beneath the header."""
        first, *below = list(self.rows(0, SAMPLE_ROWS)) or [[]]
        if not is_units_row(first, below):
            return self
        units = " ".join(" ".join(first).split())
        return replace(self, body=self.body[self.survey.ends[0] + 1 :], notes=(units, *self.notes))

    def parse(self, positions: Sequence[int], *, text: Iterable[int], gaps: Sequence[str]) -> pd.DataFrame:
        """Return some columns under their positions: numbers, read exactly, or else text."""
        if not len(self):
            return pd.DataFrame(columns=list(positions), dtype=object)
        options: dict[str, Any] = {"names": range(len(self.header)), "usecols": positions, **_EXACT}
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            table: pd.DataFrame = pd.read_csv(
                io.BytesIO(self.body),
                sep=self.delimiter,
                header=None,
                dtype=dict.fromkeys(text, object),
                keep_default_na=False,
                na_values=gaps,
                skip_blank_lines=False,
                index_col=False,
                **options,
            )
        return table

    def _blocks(self) -> Iterator[tuple[int, bytes]]:
        """Yield whole rows, a megabyte at a time."""
        start = 0
        while start < len(self.body):
            stop = self.body.find(b"\n", start + _BLOCK) + 1 or len(self.body)
            quotes = self.body.count(b'"', start, stop)
            while quotes % 2:
                if not (further := self.body.find(b"\n", stop) + 1):
                    raise IrregularError
                quotes, stop = quotes + self.body.count(b'"', stop, further), further
            yield start, self.body[start:stop]
            start = stop


def _survey(block: bytes, offset: int, delimiter: int, width: int) -> Survey:
    text = np.frombuffer(block + b"\n\n", np.uint8)
    breaks = (text == delimiter) | (text == _NEWLINE)
    if b'"' in block:
        quote = text == _QUOTE
        marks, beside = np.flatnonzero(quote), breaks | quote
        if not (beside[marks[::2] - 1].all() and beside[marks[1::2] + 1].all()):
            raise IrregularError
        breaks &= ~np.logical_xor.accumulate(quote)
    stops = np.flatnonzero(breaks[:-2])
    ends = stops[text[stops] == _NEWLINE]
    if len(stops) != width * len(ends) or not np.array_equal(ends, stops[width - 1 :: width]):
        raise IrregularError
    starts = np.append(0, stops[:-1] + 1)
    quoted = text[starts] == _QUOTE
    starts += quoted
    first, second = text[starts], text[starts + 1]
    empty = stops - starts == quoted
    for at in np.flatnonzero((first == _SPACE) & (text[stops - 1 - quoted] == _SPACE)):
        empty[at] = not block[starts[at] : stops[at] - quoted[at]].strip()
    digit = second - np.uint8(_ZERO) < 10
    padded = ((first == _ZERO) & digit) | ((first == _SPACE) & (second == _ZERO))
    return Survey(
        ends + offset,
        empty.reshape(-1, width).all(axis=1),
        padded.reshape(-1, width).any(axis=0),
    )


class _FileMarks(NamedTuple):
    """The `decimal` marks in a file's first rows. It is `pointed` if 1.234 can be taken for a decimal."""

    decimal: set[str]
    pointed: bool


class _ColumnMarks(NamedTuple):
    """A column's `decimal` marks, and whether it has values such as 987 (`hundreds`) or 1,234.5 (`grouped`)."""

    decimal: set[str]
    hundreds: bool
    grouped: bool


def typed_columns(
    grid: CellGrid, positions: Sequence[int], text: Collection[int] = ()
) -> list["pd.Series[Any]"]:
    """Return each column as numbers if it holds nothing else. Codes, and the columns in `text`, stay text."""
    sample = list(zip(*grid.rows(0, SAMPLE_ROWS), strict=True)) or [()] * len(grid.header)
    marks = [decimal_marks(cells) for cells in sample]
    as_text = {at for at in positions if at in text or grid.survey.padded[at]}
    table = grid.parse(positions, text=as_text, gaps=_GAPS)
    columns = {at: table[at] for at in positions}
    # Where commas do not part the cells, or are decimal marks, 1.234 may be over a thousand.
    in_file = set().union(*marks)
    file = _FileMarks(in_file, pointed=grid.delimiter == "," and in_file != {","})
    again = [
        at
        for at in positions
        if at not in as_text and _doubted(columns[at], file.pointed or "." in marks[at])
    ]
    if again:
        table = grid.parse(again, text=again, gaps=_GAPS)
        columns |= {at: table[at] for at in again}
    return [
        column if column.dtype.kind in "biuf" else _from_text(column, file, keep=at in text)
        for at, column in columns.items()
    ]


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the marks that some cell can only be using for decimals.

    >>> decimal_marks(["1,234", "12"]), decimal_marks(["1,234", "1,5"]), decimal_marks(["1,234,567"])
    (set(), {','}, {'.'})
    """
    marks = set()
    for cell in map(_bare, cells):
        if ("," in cell or "." in cell) and not _EITHER(cell):
            if decimal := _DECIMAL(cell):
                marks.add(decimal[1])
            else:
                marks.update(mark for mark, grouped in _GROUPED.items() if grouped(cell))
    return marks


def _doubted(column: "pd.Series[Any]", pointed: bool) -> bool:
    """Say whether pandas' reading of a column may have lost something."""
    if column.dtype.kind in "iuf":
        long = column.max() >= _LONGEST_EXACT
        return bool(long or (column.dtype.kind == "f" and not pointed))
    return column.dtype == object and pd.api.types.infer_dtype(column) != "string"


def _from_text(column: "pd.Series[Any]", file: _FileMarks, *, keep: bool) -> "pd.Series[Any]":
    values = column.to_numpy(object)
    typed = {cell for cell in values[:: len(values) // 1000 + 1] if isinstance(cell, str)}
    some = set(map(_bare, typed))
    wordy = bool(some) and not any(_NUMBER(cell) or _SPACED(cell) or decimal_marks([cell]) for cell in some)
    if wordy and some == typed and "".join(cell for cell in values if isinstance(cell, str)).isascii():
        return column.infer_objects()
    codes, distinct = pd.factorize(values)
    cells = [_bare(cell) for cell in distinct]
    if not (keep or wordy) and not any(map(_CODE, filter(_NUMBER, cells))):
        cells = _plainly_written(cells, file)
        numbers = numbers_in([cell if _EITHER(cell) else cell.replace(",", ".") for cell in cells])
        if not np.isinf(numbers).any():
            whole = len(codes) and codes.min() >= 0 and all(cell.lstrip("+-").isdigit() for cell in cells)
            whole = whole and abs(numbers).max() < _LONGEST_EXACT
            return pd.Series(np.append(numbers, np.nan)[codes], dtype=np.int64 if whole else None)
    texts = [np.nan if cell.lower() in NOT_RECORDED else cell for cell in cells]
    return pd.Series(np.array([*texts, np.nan], object)[codes]).infer_objects()


def _bare(cell: str) -> str:
    cell = plain_text(cell).strip()
    guarded = cell.startswith(("'", "=")) and _GUARDED(cell)
    return guarded[1] or guarded[2] if guarded else cell


def _plainly_written(cells: list[str], file: _FileMarks) -> list[str]:
    """Take out thousands separators, and settle each 1,234 and 1.234 by the cells around it."""
    column = _ColumnMarks(
        decimal=decimal_marks(cells),
        hundreds=any(map(_HUNDREDS, cells)),
        grouped=any(grouped(cell) and not _EITHER(cell) for grouped in _GROUPED.values() for cell in cells),
    )

    def plain(cell: str) -> str:
        if either := _EITHER(cell):
            return _settled(cell, either[1], column, file)
        if _SPACED(cell):
            return re.sub(r"[^0-9.,+-]", "", cell).replace(",", ".")
        mark = next((mark for mark, grouped in _GROUPED.items() if grouped(cell)), None)
        return re.sub(rf"[^0-9{mark}+-]", "", cell).replace(",", ".") if mark else cell

    return [cell if cell.isdigit() else plain(cell) for cell in cells]


def _settled(cell: str, mark: str, column: _ColumnMarks, file: _FileMarks) -> str:
    """Decide whether the `mark` in 1,234 or 1.234 sets off decimals or thousands."""
    decimal, thousands = cell.replace(",", "."), cell.replace(mark, "")
    known = column.decimal or file.decimal
    if mark == "." and ("." in column.decimal or (file.pointed and not column.decimal)):
        return decimal
    if known == {mark} and (column.decimal or not column.hundreds):
        return decimal
    may_be_large = column.hundreds or column.grouped or (column.decimal and mark == ",")
    never_decimal = mark not in known and (column.grouped or mark not in file.decimal)
    if may_be_large and never_decimal and (known or file.pointed):
        return thousands
    if mark == "." and "," not in known and not column.hundreds:
        return decimal
    # As text it is refused or counted wherever the column is used, and harms nothing where it is not.
    return f"{decimal} or {thousands}"
