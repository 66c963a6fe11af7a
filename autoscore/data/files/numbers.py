"""Reading typed cells as numbers, however their decimals and thousands are written.

Most numbers speak for themselves. Only those such as 1,234 and 1.234 need the file's decimal mark.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from autoscore.card.cells import GAPS, NOT_RECORDED, NUMBER, numbers_in
from autoscore.card.errors import InputError
from autoscore.data.files.rows import mostly_figures, plain_text

# Beyond this a float drops digits, and so a number is an identifier.
LONGEST_EXACT = 1e15

_LEAD = r"[+-]?[1-9][0-9]{0,2}"
_SPACED = re.compile(rf"{_LEAD}(?:[ '’][0-9]{{3}})+(?:[.,][0-9]+)?").fullmatch
# By decimal mark: numbers whose thousands are set off by the other mark. India's lakhs come in twos.
_GROUPED = {
    ".": re.compile(rf"{_LEAD}(?:,[0-9]{{2,3}})*,[0-9]{{3}}(?:\.[0-9]+)?").fullmatch,
    ",": re.compile(rf"{_LEAD}(?:\.[0-9]{{3}})+(?:,[0-9]+)?").fullmatch,
}
_EITHER = re.compile(rf"{_LEAD}([.,])[0-9]{{3}}").fullmatch
_DECIMAL = re.compile(r"[+-]?[0-9]*([.,])[0-9]+").fullmatch
# Ticked boxes are often exported as 1,2.
_LIST_OF_CODES = re.compile(r"1?[0-9],1?[0-9]").fullmatch
_CODE = re.compile(r"0[0-9]|[0-9]{16,}$").match
_NUMBER = re.compile(NUMBER, re.I).fullmatch
# How spreadsheets are told to keep digits as text: '007 and ="007".
_GUARDED = re.compile(r"""'([+-]?[0-9][0-9.,]*)|="([^"]*)\"""").fullmatch
# A limit, such as <1,000, is a number behind a sign.
_LIMIT_SIGNS = "<>=≤≥ "


def decimal_marks(cells: Iterable[str]) -> frozenset[str]:
    """Return the marks that some cell can only be using for decimals.

    >>> [sorted(decimal_marks(cells)) for cells in (["1,234", "12"], ["1,234", "1,5"], ["1,234,567"])]
    [[], [','], ['.']]
    """
    marks = set()
    for cell in map(_bare, cells):
        if ("," in cell or "." in cell) and not _EITHER(cell):
            if decimal := _DECIMAL(cell):
                marks.add(decimal[1])
            else:
                marks.update(mark for mark, grouped in _GROUPED.items() if grouped(cell))
    return frozenset(marks)


def proven_marks(column: Iterable[str]) -> frozenset[str]:
    """Return the decimal marks of a column that can be neither text nor lists of codes.

    >>> [sorted(proven_marks(cells)) for cells in (["37,5", "?"], ["1,2", "3"], ["250.1", "E11.9"])]
    [[','], [], []]
    """
    cells = {_bare(cell).lstrip(_LIMIT_SIGNS) for cell in column if _bare(cell).lower() not in GAPS}
    if not all(_NUMBER(cell) or _SPACED(cell) or decimal_marks([cell]) for cell in cells):
        return frozenset()
    return decimal_marks(cell for cell in cells if not _LIST_OF_CODES(cell))


@dataclass(frozen=True)
class NumberFormat:
    """A file's `delimiter`, the decimal marks that it has `shown`, and any `decimal` that the user gave.

    Any mark that is shown can raise a doubt, but only one that a column of numbers has `proven` can settle it.
    Numbers that a workbook has `stored` as such are always written with a point.
    """

    delimiter: str = ","
    decimal: str | None = None
    shown: frozenset[str] = frozenset()
    proven: frozenset[str] = frozenset()
    stored: bool = False

    def with_column(self, cells: Iterable[str]) -> Self:
        """Add what a column's own cells show."""
        own = decimal_marks(cells)
        # Another column's commas count only where semicolons suggest a file with decimal commas.
        others = self.proven if self.delimiter == ";" else self.proven - {","}
        return replace(self, shown=self.shown | own, proven=others | own)

    def is_decimal(self, mark: str) -> bool | None:
        """Say whether the mark in 1,234 or 1.234 sets off decimals; None if the file leaves it open."""
        if mark == "." and self.stored:
            return True
        if self.decimal:
            return mark == self.decimal
        if len(self.shown) == 1 and self.shown == self.proven and not self.stored:
            if mark in self.shown:
                return True
            # Analysers write 1.025 whatever the clerks write, so decimal commas do not make it 1025.
            return False if mark == "," else None
        return True if mark == "." and self.delimiter == "," and self.shown != {","} else None


def read_written(column: "pd.Series[Any]", form: NumberFormat, *, as_text: bool = False) -> "pd.Series[Any]":
    """Return a column of text as numbers if it holds nothing else. Codes such as 007 stay text.

    >>> read_written(pd.Series(["7,500", "1 234.5"]), NumberFormat(decimal=".")).tolist()
    [7500.0, 1234.5]
    """
    values = column.to_numpy(object)
    typed = {cell for cell in values[:: len(values) // 1000 + 1] if isinstance(cell, str)}
    some = set(map(_bare, typed))
    wordy = bool(some) and not any(_NUMBER(cell) or _SPACED(cell) or decimal_marks([cell]) for cell in some)
    if wordy and some == typed and "".join(cell for cell in values if isinstance(cell, str)).isascii():
        return column.infer_objects()
    codes, distinct = pd.factorize(values)
    cells = [_bare(cell) for cell in distinct]
    if not (as_text or wordy):
        cells = _plainly_written(cells, form.with_column(cells), column.name)
        numbers = numbers_in(cells)
        # A mark such as "unknown" stays, as it may be one of a card's levels.
        gaps = all(cells[at].lower() in NOT_RECORDED for at in np.flatnonzero(~np.isfinite(numbers)))
        if gaps and not any(map(_CODE, cells)):
            whole = len(codes) and codes.min() >= 0 and all(cell.lstrip("+-").isdigit() for cell in cells)
            whole = whole and abs(numbers).max() < LONGEST_EXACT
            return pd.Series(np.append(numbers, np.nan)[codes], dtype=np.int64 if whole else None)
    texts = [np.nan if cell.lower() in NOT_RECORDED else cell for cell in cells]
    return pd.Series(np.array([*texts, np.nan], object)[codes]).infer_objects()


def _bare(cell: str) -> str:
    cell = plain_text(cell).strip()
    guarded = cell.startswith(("'", "=")) and _GUARDED(cell)
    return guarded[1] or guarded[2] if guarded else cell


def _plainly_written(cells: Sequence[str], form: NumberFormat, name: object) -> list[str]:
    """Take out thousands separators, and refuse a 1,234 or 1.234 that the file leaves open."""

    def plain(cell: str) -> str:
        number = cell.lstrip(_LIMIT_SIGNS)
        sign = cell.removesuffix(number)
        if either := _EITHER(number):
            decimal, thousands = cell.replace(",", "."), cell.replace(either[1], "")
            is_decimal = form.is_decimal(either[1])
            if is_decimal is None and mostly_figures([each.lstrip(_LIMIT_SIGNS) for each in cells]):
                raise InputError(
                    f"In {name!r}, {cell!r} could be {decimal} or {thousands}, and the file does not show "
                    "which. Give the file's decimal mark, '.' or ',', with `decimal`."
                )
            return cell if is_decimal is None else decimal if is_decimal else thousands
        if _SPACED(number):
            return sign + re.sub(r"[^0-9.,+-]", "", number).replace(",", ".")
        if form.stored and number.endswith("%") and _NUMBER(number[:-1]) and not sign:
            return f"{numbers_in([number[:-1]])[0] / 100:.15g}"
        mark = next((mark for mark, grouped in _GROUPED.items() if grouped(number)), None)
        return sign + re.sub(rf"[^0-9{mark}+-]", "", number).replace(",", ".") if mark else cell

    return [cell if cell.isdigit() else plain(cell) for cell in cells]
