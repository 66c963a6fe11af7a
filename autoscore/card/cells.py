"""How one cell is read as a number or a level. Fitting, scoring and the exports all follow these rules."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype, is_hashable

Floats = NDArray[np.float64]

# "None" is absent on purpose: it is a level of oxygen, pain and many other columns.
NOT_RECORDED = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "not recorded")
YES = ("yes", "y", "true", "1")
NO = ("no", "n", "false", "0")

# Both patterns mean the same in Python and JavaScript. They apply to trimmed, lower-case text.
NUMBER = r"[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:e[+-]?[0-9]+)?"
AMBIGUOUS_NUMBER = r"[+-]?[1-9][0-9]{0,2},[0-9]{3}"
_is_number = re.compile(NUMBER).fullmatch
_is_ambiguous = re.compile(AMBIGUOUS_NUMBER).fullmatch
_not_plain = re.compile(r"[^0-9.e+-]").search
_RUN = 512

UNREADABLE = math.inf


def number_text(value: float) -> str:
    """Write a number as briefly as reads back the same, without an exponent.

    >>> number_text(3.0), number_text(0.00001)
    ('3', '0.00001')
    """
    return np.format_float_positional(value + 0, trim="-")


def cell_text(value: Any) -> str:
    """Return a cell as trimmed text, so that 1, 1.0 and " 1" are one level.

    >>> cell_text(1.0), cell_text(True), cell_text(" Mask "), cell_text(None)
    ('1', 'yes', 'Mask', '')
    """
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating | Decimal):
        return number_text(float(str(value)))
    return str(value).strip()


def level_key(value: Any) -> str:
    """Return the form in which levels are compared: case and outer spaces do not matter."""
    return cell_text(value).lower()


def read_number(value: Any) -> float:
    """Read a cell as a number: NaN if it is not recorded, `UNREADABLE` if it is anything else.

    A decimal comma is read, except where it could as well separate thousands.

    >>> [read_number(cell) for cell in ("37,5", "NA", "70 bpm", "<0.01", "1,234")]
    [37.5, nan, inf, inf, inf]
    """
    text = level_key(value)
    if text in NOT_RECORDED:
        return math.nan
    if not _is_number(text) or _is_ambiguous(text):
        return UNREADABLE
    return float(text.replace(",", "."))


def distinct_cells(column: "pd.Series[Any]") -> tuple[NDArray[np.intp], list[Any]]:
    """Return a code per row and the distinct cells it indexes. A gap has code -1."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.asarray(column.cat.codes, np.intp), list(column.cat.categories.to_numpy())
    # Text held as Python objects is hashed about twice as fast without its wrapper.
    cells: Any = np.asarray(column.array) if getattr(column.dtype, "storage", None) == "python" else column
    if column.dtype == object and infer_dtype(cells) in ("mixed", "mixed-integer"):
        # As they are, True would be taken for 1, and a list could not be hashed.
        cells = np.fromiter((cell if _is_plain(cell) else cell_text(cell) for cell in cells), object)
    codes, distinct = pd.factorize(cells)
    return codes, list(np.asarray(distinct, dtype=object if distinct.dtype.kind in "mM" else None))


def _is_plain(cell: Any) -> bool:
    return not isinstance(cell, bool | np.bool_) and is_hashable(cell)


def read_numbers(column: "pd.Series[Any]") -> Floats:
    """Read a column as `read_number` reads a cell. The result may be a view of the column."""
    kind = column.dtype.kind
    if kind == "f" and getattr(column.dtype, "itemsize", 8) == 4:
        return _widen(column.to_numpy(np.float32, na_value=np.nan))
    if kind in "iuf":
        if isinstance(column.dtype, np.dtype):
            return np.asarray(column, np.float64)
        return column.to_numpy(np.float64, na_value=np.nan)
    codes, cells = distinct_cells(column)
    return np.append(numbers_in(cells), math.nan)[codes]


def numbers_in(cells: Sequence[Any]) -> Floats:
    """Apply `read_number` to many cells. Runs of plain digits, as in most files, are read at once."""
    numbers = np.empty(len(cells))
    for start in range(0, len(cells), _RUN):
        run = cells[start : start + _RUN]
        try:
            read = read_number if _not_plain("".join(run)) else float
            numbers[start : start + _RUN] = list(map(read, run))
        except (TypeError, ValueError):
            numbers[start : start + _RUN] = list(map(read_number, run))
    return numbers


def _widen(values: NDArray[np.float32]) -> Floats:
    """Recover the decimal behind each float32, so that 37.3 does not slip below a cut-off at 37.3."""
    wide = values.astype(np.float64)
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(6 - np.floor(np.log10(np.abs(wide))), 0, 22)
        decimal = np.rint(wide * scale) / scale
        return np.where(decimal.astype(np.float32) == values, decimal, wide)


_ZEROS = (".0", ".00", ",0", ",00")


def other_spellings(bands: dict[str, int]) -> dict[str, int]:
    """Given the band of each level, in lower case, return the band of each spelling that means the same.

    >>> other_spellings({"no": 0, "yes": 1})["1.0"], other_spellings({"01": 0, "02": 1})["2"]
    (1, 1)
    """
    known = _flag_words(bands) | bands
    # Where all levels are numbers, a spreadsheet turns 01 into 1, and another system 1 into 01.
    numbered = all(map(_is_code, bands))
    bare = {
        number_text(read_number(key)): band
        for key, band in bands.items()
        if numbered or (key.endswith(_ZEROS) and _is_code(key))
    }
    whole = {key: band for key, band in (bare | known).items() if key.lstrip("-").isdigit()}
    padded = {key + zeros: band for key, band in whole.items() for zeros in _ZEROS}
    if numbered:
        padded |= {key.zfill(width): band for key, band in whole.items() for width in (2, 3)}
    return padded | bare | known


def _is_code(key: str) -> bool:
    return math.isfinite(read_number(key))


def _flag_words(bands: dict[str, int]) -> dict[str, int]:
    """Return the other ways to write yes and no, if the levels are those of a flag."""
    sides = [(words, [key for key in bands if key in words]) for words in (YES, NO)]
    rest = [key for key in bands if key not in YES + NO]
    counts = [len(keys) for _, keys in sides]
    if max(counts) > 1 or (rest and not all(counts)) or any(map(_is_code, rest)):
        return {}
    return {word: bands[key] for words, keys in sides for key in keys for word in words}
