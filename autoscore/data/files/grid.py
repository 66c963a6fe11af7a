"""A table's cells as they were typed.

The cells are held as CSV, so that a million rows need no million objects.
"""

import csv
import io
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import NOT_RECORDED, Mask
from autoscore.data.files.numbers import (
    LONGEST_EXACT,
    NumberFormat,
    decimal_marks,
    proven_marks,
    read_written,
)
from autoscore.data.files.rows import SAMPLE_ROWS, Row, column_names, is_units_row

_BLOCK = 1 << 20
# Before 3.1, pandas may miss a number's last digit unless asked not to.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}
_QUOTE, _NEWLINE, _SPACE, _ZERO = b'"\n 0'
_GAPS = sorted(
    {spelling for gap in NOT_RECORDED for spelling in (gap, gap.upper(), gap.capitalize())} | {"NaN"}
)


class Survey(NamedTuple):
    """Per row, where it `ends` and whether it is `blank`; per column, whether a cell is `padded` as 007 is."""

    ends: NDArray[np.intp]
    blank: Mask
    padded: Mask


class IrregularError(Exception):
    """The rows differ in length, or a quotation mark is out of place."""


@dataclass(frozen=True, eq=False)
class CellGrid:
    """A header, and a UTF-8 `body` in which each row ends with a newline.

    `notes` were no patient's rows, and `units` is one of those. A workbook `stored` some columns as numbers,
    and some as `durations`.
    """

    header: Row
    body: bytes
    delimiter: str = ","
    notes: tuple[str, ...] = ()
    units: Row = ()
    stored: frozenset[int] = frozenset()
    durations: frozenset[int] = frozenset()
    decimal: str | None = None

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
        blank = self.survey.blank.copy()
        blank[:1] |= not "".join(next(self.rows(0, 1), [])).strip(" -–—=")  # A rule under the header.
        if not blank.any() or blank.all() or len(self.header) == 1:
            return self
        kept = [line for line, empty in zip(self.lines(), blank.tolist(), strict=True) if not empty]
        return replace(self, body=b"\n".join([*kept, b""]))

    def without_units_row(self) -> Self:
        """Set a row of units apart from the patients."""
        first, *below = list(self.rows(0, SAMPLE_ROWS)) or [[]]
        if not is_units_row(first, below):
            return self
        notes = (" ".join(" ".join(first).split()), *self.notes)
        return replace(self, body=self.body[self.survey.ends[0] + 1 :], notes=notes, units=first)

    def parse(self, positions: Sequence[int], *, text: Iterable[int]) -> pd.DataFrame:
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
                na_values=_GAPS,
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


def typed_columns(
    grid: CellGrid, positions: Sequence[int], text: Collection[int] = ()
) -> list["pd.Series[Any]"]:
    """Return each column as numbers if it holds nothing else. Codes, and the columns in `text`, stay text."""
    first_rows = enumerate(zip(*grid.rows(0, SAMPLE_ROWS), strict=False))
    sample = {at: cells for at, cells in first_rows if at not in grid.stored}
    shown = decimal_marks(cell for cells in sample.values() for cell in cells)
    proven = frozenset(mark for at, cells in sample.items() if at not in text for mark in proven_marks(cells))
    form = NumberFormat(grid.delimiter, grid.decimal, shown, proven)
    forms = {at: replace(form, stored=at in grid.stored) for at in positions}
    as_text = {at for at in positions if at in text or grid.survey.padded[at]}
    table = grid.parse(positions, text=as_text)
    columns = {at: table[at] for at in positions}
    if again := [at for at in positions if at not in as_text and _doubted(columns[at], forms[at])]:
        table = grid.parse(again, text=again)
        columns |= {at: table[at] for at in again}
    columns |= {at: pd.to_timedelta(columns[at]) for at in grid.durations & {*positions}}
    names = column_names(grid.header)
    return [
        column
        if column.dtype.kind in "biufm"
        else read_written(column.rename(names[at]), forms[at], as_text=at in text)
        for at, column in columns.items()
    ]


def _doubted(column: "pd.Series[Any]", form: NumberFormat) -> bool:
    """Say whether pandas' reading of a column may have lost something, or taken 1.234 for a decimal too soon."""
    if column.dtype.kind in "iuf":
        pointed = column.dtype.kind != "f" or form.with_column(()).is_decimal(".")
        return bool(column.max() >= LONGEST_EXACT) or not pointed
    return column.dtype == object and pd.api.types.infer_dtype(column) != "string"
