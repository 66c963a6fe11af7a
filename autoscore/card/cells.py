"""How one cell is read as a number or a level. Fitting, scoring and the exports all follow these rules."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype, is_hashable

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# "None" is absent on purpose: it is a level of oxygen, pain and many other columns.
NOT_RECORDED = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "not recorded")
# These may be levels, which a file's reader must keep. They are gaps unless a card lists them.
UNKNOWN_MARKS = (
    *("?", "??", "???", "-", "--", "---", "–", "—", ".", "..", "n.a.", "n/k", "unk", "unknown", "missing"),
    *("not known", "not available", "not done", "not measured", "not taken", "not documented", "not stated"),
)
GAPS = NOT_RECORDED + UNKNOWN_MARKS
YES = ("yes", "y", "true", "1")
NO = ("no", "n", "false", "0")

# Both patterns mean the same in Python and JavaScript. They apply to trimmed, lower-case text.
NUMBER = r"[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:e[+-]?[0-9]+)?"
AMBIGUOUS_NUMBER = r"[+-]?[1-9][0-9]{0,2},[0-9]{3}"
_is_number = re.compile(NUMBER).fullmatch
_is_ambiguous = re.compile(AMBIGUOUS_NUMBER).fullmatch
_not_plain = re.compile(r"[^0-9.e+-]").search
_BOOLEAN = bool | np.bool_
_RUN = 512
_ZEROS = (".0", ".00", ",0", ",00")
_whole_number = re.compile(r"(-?[0-9]+)[.,]00?").fullmatch

# What each mark before a number means. A "+" after it means ">=".
LIMIT_MARKS = {"<=": "<=", "≤": "<=", "<": "<", ">=": ">=", "≥": ">=", ">": ">"}
SPANS_A_CUT = "a limit that spans a cut-off"

UNREADABLE = math.inf
# To a card, infinity is this number, and a boolean is what SQLite stores.
HUGE = 1e300
NUMBER_WORDS = {"true": 1.0, "false": 0.0} | {
    sign + word: -HUGE if sign == "-" else HUGE for sign in ("", "+", "-") for word in ("inf", "infinity")
}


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
    if isinstance(value, _BOOLEAN):
        return "yes" if value else "no"
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating | Decimal):
        return number_text(float(str(value)))
    return str(value).strip()


def level_key(value: Any) -> str:
    """Return the form in which levels are compared: case and outer spaces do not matter."""
    return (str(value) if isinstance(value, _BOOLEAN) else cell_text(value)).lower()


def read_number(value: Any) -> float:
    """Read a cell as a number: NaN if it is not recorded, `UNREADABLE` if it is anything else.

    A decimal comma is read, except where it could as well separate thousands.

    >>> [read_number(cell) for cell in ("37,5", "NA", "70 bpm", "<0.01", "1,234")]
    [37.5, nan, inf, inf, inf]
    """
    text = level_key(value)
    if text in GAPS:
        return math.nan
    if not _is_number(text) or _is_ambiguous(text):
        return UNREADABLE
    return float(text.replace(",", "."))


def split_limit(value: Any) -> tuple[str, float]:
    """Return a limit's side and its number; or "" and what `read_number` gives, for any other cell.

    >>> split_limit("< 0,01"), split_limit("90+"), split_limit("7"), split_limit("<LOD")
    (('<', 0.01), ('>=', 90.0), ('', 7.0), ('', inf))
    """
    text = level_key(value)
    mark = next((mark for mark in LIMIT_MARKS if text.startswith(mark)), "")
    if mark or text.endswith("+"):
        number = read_number(text.removeprefix(mark) if mark else text[:-1])
        if math.isfinite(number):
            return LIMIT_MARKS.get(mark, ">="), number
    return "", read_number(text)


def distinct_cells(column: "pd.Series[Any]") -> tuple[NDArray[np.intp], list[Any]]:
    """Return a code per row and the distinct cells it indexes. A gap has code -1."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.asarray(column.cat.codes, np.intp), list(column.cat.categories.to_numpy())
    # Text held as Python objects is hashed about twice as fast without its wrapper.
    cells: Any = np.asarray(column.array) if getattr(column.dtype, "storage", None) == "python" else column
    if column.dtype == object and infer_dtype(cells) in ("mixed", "mixed-integer"):
        # As they are, True would be taken for 1, and a list could not be hashed.
        kept = (str(cell) if isinstance(cell, _BOOLEAN) or not is_hashable(cell) else cell for cell in cells)
        cells = np.fromiter(kept, object)
    codes, distinct = pd.factorize(cells)
    return codes, list(np.asarray(distinct, dtype=object if distinct.dtype.kind in "mM" else None))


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


def match_levels(
    cells: Iterable[Any], levels: Sequence[Any], labels: Mapping[str, str] | None = None
) -> Floats:
    """Return the position of each cell among known levels: NaN if not recorded, `UNREADABLE` if none of them.

    >>> match_levels([True, " NO", "1.0", None, "mask"], ["no", "yes"]).tolist()
    [1.0, 0.0, 1.0, nan, inf]
    """
    return spelled_positions(cells, level_spellings(levels, labels), len(levels))


def spelled_positions(cells: Iterable[Any], spellings: Mapping[str, int], gap: int) -> Floats:
    """Look cells up in what `level_spellings` returned, where `gap` is the number of levels."""
    keys = (key if key in spellings else normalize("NFC", key) for key in map(level_key, cells))
    positions = np.array([spellings.get(key, UNREADABLE) for key in keys], np.float64)
    positions[positions == gap] = math.nan
    return positions


def level_spellings(
    levels: Sequence[Any], labels: Mapping[str, str] | None = None, gaps: Iterable[str] = GAPS
) -> dict[str, int]:
    """Return the position of the level that each accepted `level_key` means; `len(levels)` is not recorded.

    This is the one rule for matching a level. Its own spelling comes first, then its label, then the other
    ways to write the same number, accent or side of a flag.

    >>> spellings = level_spellings(["01", "02"], {"02": "Urgent"})
    >>> spellings["2"], spellings["1.0"], spellings["urgent"], spellings["n/a"]
    (1, 0, 1, 2)
    """
    own = {cell_text(level).lower(): position for position, level in enumerate(levels)}
    labelled = {
        level_key(text): own[level_key(level)]
        for level, label in (labels or {}).items()
        if level_key(level) in own
        for text in (label, f"{label} ({level})")
    }
    unknown = dict.fromkeys(map(level_key, gaps), len(levels))
    codes = {key: position for key, position in unknown.items() if _is_code(key)}
    known = _number_spellings(codes) | unknown | _number_spellings(own, _flag_spellings(own)) | labelled | own
    # A boolean reaches the library as true or false, and SQLite as 1 or 0.
    for words in (("true", "yes", "1"), ("false", "no", "0")):
        if meant := [known[word] for word in words if word in known]:
            known = {words[0]: meant[0], words[2]: meant[0]} | known
    return {normalize(form, key): at for key, at in known.items() for form in ("NFC", "NFD")} | known


def level_keys(cells: Sequence[Any]) -> list[str]:
    """Return a key for each of a column's distinct cells, where its levels are not yet known.

    Cells with one key are one level, and `match_levels` finds each of them under it. "" is not recorded.

    >>> level_keys(["Y", "true", 0, "NA"]), level_keys(["1.0", 1, "2"])
    (['yes', 'yes', 'no', ''], ['1', '1', '2'])
    """
    keys = []
    for key in map(level_key, cells):
        whole = _whole_number(key)
        keys.append(whole[1] if whole else normalize("NFC", key))
    # Beside "+", as on a dipstick, "-" is a result.
    signed = any(key.endswith("+") for key in keys)
    keys = ["" if key in GAPS and not (signed and key == "-") else key for key in keys]
    flags = flag_words(set(keys) - {""})
    return [flags.get(key, key) for key in keys]


def flag_words(keys: Collection[str]) -> dict[str, str]:
    """Return "yes" or "no" for each of a column's keys that means one of them, if the column is a flag.

    Plain 0 and 1 stay as they are, so that text and numbers give one result.
    """
    words = {key: side[0] for side in (NO, YES) for key in side if key in keys}
    others = [key for key in keys if key not in words]
    if not others:
        return {} if set(keys) <= {"0", "1"} else words
    both_sides = len(set(words.values())) == 2
    return words if both_sides and len(others) <= 2 and not any(map(_is_code, others)) else {}


def _number_spellings(own: dict[str, int], flags: dict[str, int] | None = None) -> dict[str, int]:
    known = (flags or {}) | own
    # Where all levels are numbers, a spreadsheet turns 01 into 1, and another system 1 into 01.
    numbered = all(map(_is_code, own))
    bare = {
        number_text(read_number(key)): position
        for key, position in own.items()
        if numbered or (key.endswith(_ZEROS) and _is_code(key))
    }
    whole = {key: position for key, position in (bare | known).items() if key.lstrip("-").isdigit()}
    padded = {key + zeros: position for key, position in whole.items() for zeros in _ZEROS}
    if numbered:
        padded |= {key.zfill(width): position for key, position in whole.items() for width in (2, 3)}
    return padded | bare | known


def _flag_spellings(own: dict[str, int]) -> dict[str, int]:
    """Return the other ways to write yes and no, if the levels are those of a flag."""
    sides = [(words, [key for key in own if key in words]) for words in (YES, NO)]
    others = [key for key in own if key not in YES + NO]
    counts = [len(keys) for _, keys in sides]
    if max(counts) > 1 or (others and not all(counts)) or any(map(_is_code, others)):
        return {}
    return {word: own[key] for words, keys in sides for key in keys for word in words}


def _is_code(key: str) -> bool:
    return math.isfinite(read_number(key))
