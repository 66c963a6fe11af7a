"""A column of text, by its distinct cells: which are numbers, limits, marks for unknown or words."""

import re
from collections.abc import Sequence
from datetime import date, time
from functools import cached_property
from typing import Any, Literal
from unicodedata import normalize

import numpy as np
import pandas as pd

from autoscore.card.cells import (
    NUMBER_WORDS,
    UNKNOWN_MARKS,
    Floats,
    Mask,
    cell_text,
    distinct_cells,
    flag_words,
    level_keys,
    number_text,
    numbers_in,
    split_limit,
)
from autoscore.card.errors import listing
from autoscore.card.inputs import MOST_LEVELS
from autoscore.card.units import Range
from autoscore.data.columns import FLAG_CODES, Rows, meaning_among
from autoscore.data.dates import looks_like_date
from autoscore.data.headers import Header
from autoscore.data.privacy import can_show, patients_by_group
from autoscore.data.vitals import consciousness_step

FLAG = ("no", "yes")
# Beside yes and no, these too say that the answer is unknown.
_FLAG_MARKS = {"u", "uk", "dk", "nk", "nd", "nr", "don't know", "unsure", *map(number_text, FLAG_CODES)}
_NUMBER_WITH_TEXT = re.compile(
    r"[<>≤≥~$£€]?=?\s*-?\d[\d.,]*(\s*/\s*\d+|\s*[^\W\d][\w/ ]{0,11}|\s*[%°].?)?"
).fullmatch
_LEADING_ZERO = re.compile(r"0\d+(\.\d+)?").fullmatch
_LONGEST_LEVEL = 200
_FEW = 40


class TextTally:
    """A column's distinct cells, each row's code among them, and each cell as a number (NaN a gap, inf none).

    The cells in `unknown` are gaps. If it is empty rather than None, the usual marks for unknown are levels.
    """

    def __init__(self, column: "pd.Series[Any]", unknown: Sequence[str] | None = None, patients: Any = None):
        self.codes, self.cells = distinct_cells(column)
        self.counts = np.bincount(self.codes + 1, minlength=len(self.cells) + 1)[1:]
        self._patients, self._kept_marks = patients, UNKNOWN_MARKS if unknown == () else ()
        self._flag_marks = [] if unknown == () else self._marks_beside_a_flag()
        self.unknown = (*(unknown or ()), *self._flag_marks)
        if self.unknown:
            is_mark = meaning_among(dict.fromkeys(self.unknown, "mark"))
            self.cells = ["" if is_mark(cell) else cell for cell in self.cells]
        self.numbers = np.where(self.counts > 0, numbers_in(self.cells), np.nan)
        if self._kept_marks and len(self.cells) <= _FEW:
            self.numbers[[text.lower() in UNKNOWN_MARKS for text in self.texts]] = np.inf
        self.plain = np.isfinite(self.numbers)
        self.recorded = int(self.counts[~np.isnan(self.numbers)].sum())

    def _marks_beside_a_flag(self) -> list[str]:
        used = np.flatnonzero(self.counts)[:_FEW]
        keys = set(level_keys([self.cells[at] for at in used])) - {""}
        sides = flag_words(answers := keys - _FLAG_MARKS)
        is_flag = len(used) < _FEW and set(sides) == answers and len(set(sides.values())) == 2
        return sorted(keys - answers) if is_flag else []

    def examples(self, among: Mask) -> str:
        """Quote the commonest of some cells. Long runs of digits, which may identify, are masked."""
        patients = patients_by_group(self.codes, len(self.cells), self._patients)
        shown = sorted(np.flatnonzero(among & can_show(patients)), key=lambda at: -patients[at])[:3]
        texts = [re.sub(r"\d{5,}", "…", cell_text(self.cells[at]))[:16] for at in shown]
        return f", such as {listing(texts)}" if texts else ""

    @cached_property
    def texts(self) -> list[str]:
        return [cell_text(cell) for cell in self.cells]

    @cached_property
    def wordy(self) -> Mask:
        """The cells that say something other than a number, a gap or a spreadsheet's "#VALUE!"."""
        wordy = np.isinf(self.numbers)
        wordy[wordy] = [not str(self.cells[at]).startswith("#") for at in np.flatnonzero(wordy).tolist()]
        return wordy

    def values(self) -> tuple[Floats, Range, Mask]:
        """Return each row's number, the cut-offs that no limit spans, and the cells that were read as limits.

        A limit's number is just inside it. One that contradicts commoner ones is a gap, like other text, and
        so is a rare one that covers over a tenth of the numbers.
        """
        numbers = np.append(np.where(self.plain, self.numbers, np.nan), np.nan)
        exact, counts = self.numbers[self.plain], self.counts[self.plain]
        lowest, highest = -np.inf, np.inf
        for at in sorted(np.flatnonzero(self.wordy), key=lambda at: -self.counts[at]):
            side, number = split_limit(self.cells[at])
            if not side:
                word = NUMBER_WORDS.get(str(self.cells[at]).strip().lower(), 0)
                numbers[at] = word if abs(word) > 1 else np.nan  # An infinite ratio.
                continue
            if side == ">" and not (exact % 1).any() and number % 1 == 0:
                side, number = ">=", number + 1
            below = side.startswith("<")
            covered = counts[exact < number if below else exact > number].sum()
            edge = float(np.nextafter(number, np.inf)) if side == "<=" else number
            low, high = (max(lowest, edge), highest) if below else (lowest, min(highest, edge))
            if low <= high and (can_show(self.counts[at]) or covered <= self.recorded / 10):
                lowest, highest = low, high
                numbers[at] = np.nextafter(number, -np.inf if below else np.inf)
        return numbers[self.codes], (lowest, highest), ~np.isnan(numbers[:-1]) & ~self.plain

    def is_numeric(self, header: Header) -> bool:
        """Say whether this is a column of numbers, perhaps with some text among them."""
        if not self.plain.any() or self._is_flag or self._is_coded(header):
            return False
        numbers, words = self.counts[self.plain].sum(), self.counts[self.wordy].sum()
        varied = len(np.unique(self.numbers[self.plain][:1000]))
        # Among a few numbers, text that recurs is a level like them: None, 1, 2, "3+".
        slips = words <= 0.05 * numbers and (words < 5 or varied > 6)
        return bool(slips or (varied > 6 and (numbers >= words / 2 or varied > self.wordy.sum())))

    def is_written_briefly(self) -> bool:
        """Say whether every number is written as a level made from it would be."""
        return all(self._keys[at] == number_text(self.numbers[at]) for at in np.flatnonzero(self.plain))

    def is_mixed(self, header: Header) -> bool:
        """Say whether numbers and words share a column that is neither a flag nor codes."""
        both = self.plain.sum() > 1 and self.wordy.any()
        return bool(both and not self._is_flag and not self._is_coded(header))

    def guessed_gaps(self) -> list[str]:
        """Return the marks for unknown that occur, and that are no levels."""
        marks = {self.texts[at].lower() for at in np.flatnonzero(self.counts) if not self._keys[at]}
        return sorted(marks.intersection(UNKNOWN_MARKS)) + self._flag_marks

    def role(self) -> Literal["date", "free_text", "unreadable", "identifier"] | None:
        """Return what the column is, if its values are not levels."""
        used = np.flatnonzero(~np.isnan(self.numbers))
        some = [self.cells[at] for at in used[:: len(used) // 40 + 1]]
        texts = [cell_text(cell) for cell in some]
        dated = sum(isinstance(cell, date | time) for cell in some) or sum(
            looks_like_date(text) for text in texts if any(map(str.isdigit, text))
        )
        if dated > 0.6 * len(texts):
            return "date"
        if len(used) <= 20 and (len(used) < self.recorded or self.recorded < 10):
            return "free_text" if any(len(text) > _LONGEST_LEVEL for text in texts) else None
        if sum(bool(_NUMBER_WITH_TEXT(text)) for text in texts) > 0.8 * len(texts) > 2 * self.plain.sum():
            return "unreadable"
        counts = self.counts[used]
        prose = sum(" " in text for text in texts) > len(texts) / 2
        scattered = 4 * len(used) > self.recorded and counts[counts >= 10].sum() < self.recorded / 4
        one_off = prose and np.count_nonzero(counts == 1) > max(20, self.recorded / 10)
        if scattered or one_off or len(used) > MOST_LEVELS or max(map(len, self.texts)) > _LONGEST_LEVEL:
            return "free_text" if prose else "identifier"
        return None

    def levels(self) -> tuple[Rows, tuple[str, ...]]:
        """Return each row's level, -1 for a gap, and the levels in order, each as most often spelt."""
        spelling: dict[str, str] = {}
        for at in sorted(np.flatnonzero(self.counts), key=lambda at: (-self.counts[at], self.texts[at])):
            if key := self._keys[at]:
                text = normalize("NFC", self.texts[at])
                as_written = text.lower() == key and not (self._is_flag and key in FLAG)
                spelling.setdefault(key, text[:500] if as_written else key)
        # Consciousness runs as a chart does, from alert to unresponsive.
        ordered, step = sorted(spelling, key=_natural), consciousness_step()
        if all(map(step, ordered)):
            ordered.sort(key=lambda key: "ACVPU".index(step(key) or ""))
        positions = {key: at for at, key in enumerate(ordered)}
        codes = np.array([*(positions.get(key, -1) for key in self._keys), -1])
        return codes[self.codes], tuple(spelling[key] for key in ordered)

    @cached_property
    def _keys(self) -> list[str]:
        texts = [text if count else "" for text, count in zip(self.texts, self.counts, strict=True)]
        keys = zip(level_keys(texts), map(str.lower, texts), strict=True)
        return [text if text in self._kept_marks else key for key, text in keys]

    @cached_property
    def _is_flag(self) -> bool:
        return bool(np.count_nonzero(self.counts) <= _FEW and flag_words(set(self._keys) - {""}))

    def _is_coded(self, header: Header) -> bool:
        """Say whether the numbers are codes, such as 0389 and V45."""
        if header.is_amount or header.candidates or "hour" in header.words:
            return False
        some = (self.cells[at] for at in np.flatnonzero(self.plain)[:5000])
        padded = any(isinstance(cell, str) and _LEADING_ZERO(cell.strip()) for cell in some)
        return padded or (header.is_coded and bool(self.wordy.any()))


def _natural(key: str) -> list[Any]:
    """Order levels so that "2" comes before "10"."""
    return [(int(part), part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]{1,18})", key))]
