"""Turning a file's text into numbers: decimal commas, separators of thousands, and codes that stay text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.errors import InputError
from autoscore.card.values import NOT_RECORDED, cell_text, distinct_cells, numbers_in


def _line(pattern: str) -> re.Pattern[str]:
    """Compile a pattern for whole cells, in a column whose cells are joined by line breaks."""
    return re.compile(rf"^[+-]?(?:{pattern})$", re.M | re.A)


_EITHER = {mark: _line(rf"[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ",."}
_DECIMAL = {mark: _line(rf"\d*[{mark}](?:\d\d?|\d{{4,}})|(?:0|\d{{4,}})[{mark}]\d+") for mark in ",."}
_GROUPED = {
    ",": _line(r"[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?:\.\d+)?"),
    ".": _line(r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?"),
}
_SPACED = _line(r"[1-9]\d{0,2}(?:[ '\u2019\u00a0\u202f\u2009]\d{3})+(?:[.,]\d+)?")
_HUNDREDS = _line(r"[1-9]\d\d")
_CODE = re.compile(r"^(?:0\d+(?:\.\d+)?|\d{16,})$", re.M)
# How spreadsheets are told that digits are text.
_AS_TEXT = re.compile(r"""^(?:'([+-]?[\d.,]+)|="([^"\n]*)")$""", re.M)


@dataclass(frozen=True, eq=False)
class Conventions:
    """What the rest of a file says about its decimal mark, for a column that does not say itself."""

    cells: pd.DataFrame
    delimiter: str = ""

    @cached_property
    def marks(self) -> set[str]:
        top = self.cells.iloc[:2000]
        text = "\n".join(cell.strip() for cell in top.to_numpy(object).ravel() if isinstance(cell, str))
        parsed = {"."} if any(kind.kind == "f" for kind in top.dtypes) else set()
        return parsed | {mark for mark, pattern in _DECIMAL.items() if pattern.search(text)}


def typed_column(column: "pd.Series[Any]", conventions: Conventions, *, as_text: bool = False) -> Any:
    """Return a column of text as numbers if all of it is numbers, and otherwise as trimmed text with gaps."""
    codes, cells = distinct_cells(column)
    texts = [cell.strip() if isinstance(cell, str) else cell_text(cell) for cell in cells]
    if not as_text and _has_numbers(texts):
        joined = "\n".join(text.replace("\n", " ") for text in texts)
        plain = _plain_numbers(joined, conventions, column.name)
        texts = texts if plain == joined else plain.split("\n")
        numbers = np.append(numbers_in(texts), np.nan)
        if not np.isinf(numbers).any() and not _CODE.search(plain):
            values = numbers[codes]
            whole = "." not in plain and "," not in plain and "e" not in plain.lower()
            return values.astype(np.int64) if whole and not np.isnan(values).any() else values
    kept = [np.nan if len(text) < 13 and text.lower() in NOT_RECORDED else text for text in texts]
    values = np.array([*kept, np.nan], object)[codes]
    return values if any(isinstance(text, str) for text in kept) else values.astype(np.float64)


def _has_numbers(texts: Sequence[str]) -> bool:
    """Say whether a column is worth reading as numbers, sparing a pass over identifiers and dates."""
    some = texts[:: len(texts) // 200 + 1]
    return any(re.fullmatch(r"""['="\s]*[+−-]?[\d.,'’\s]*\d(?:[eE][+-]?\d+)?"?""", text) for text in some)


def _plain_numbers(text: str, conventions: Conventions, name: object) -> str:
    """Rewrite a column's numbers without separators of thousands, where the column or the file settles them."""
    if re.search(r"[^\d.,\n-]", text):
        text = _AS_TEXT.sub(lambda match: match[1] or match[2], re.sub(r"(?m)^−(?=\d)", "-", text))
        text = _SPACED.sub(lambda match: re.sub(r"[^\d.,+-]", "", match[0]).replace(",", "."), text)
    if "," not in text and conventions.delimiter == ",":
        return text
    meanings = {mark: _groups_thousands(mark, text, conventions, name) for mark in ",." if mark in text}
    for mark in (mark for mark, groups in meanings.items() if groups):
        text = _GROUPED[mark].sub(lambda match, mark=mark: match[0].replace(mark, ""), text)  # type: ignore[misc]
    if meanings.get(",") is False:
        text = _EITHER[","].sub(lambda match: match[0].replace(",", "."), text)
    return text


def _groups_thousands(mark: str, text: str, conventions: Conventions, name: object) -> bool | None:
    """Say whether the mark in 1,234 or 1.234 separates thousands; None if nothing settles it."""
    other = "." if mark == "," else ","
    if _DECIMAL[mark].search(text) or not (grouped := _GROUPED[mark].findall(text)):
        return False
    if not all(map(_EITHER[mark].match, grouped)):
        return True
    beside_hundreds = bool(_HUNDREDS.search(text))
    if mark == "." and conventions.delimiter != ";" and "," not in conventions.marks:
        return False
    if beside_hundreds and (_DECIMAL[other].search(text) or mark not in conventions.marks):
        return True
    if conventions.marks == {mark} or (mark == "." and mark in conventions.marks and not beside_hundreds):
        return False
    if mark == ",":  # Left as text, which the data check names and scoring refuses.
        return True if conventions.marks == {"."} and conventions.delimiter == "," else None
    if not conventions.marks:
        return False
    raise InputError(
        f"In {name!r}, {grouped[0]} could have a decimal point or a separator of thousands, as the file also "
        "has decimal commas. Save the column without separators, or with a decimal comma."
    )
