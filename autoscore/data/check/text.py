"""Telling what a column of text holds: numbers, levels, dates, identifiers or prose."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, time
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import (
    NO,
    NOT_RECORDED,
    YES,
    Floats,
    cell_text,
    distinct_cells,
    number_text,
    numbers_in,
)
from autoscore.card.items import MOST_LEVELS
from autoscore.card.tally import Mask
from autoscore.data.check.roles import Role
from autoscore.data.dates import looks_like_date
from autoscore.data.headers import Header
from autoscore.data.vitals import candidates, vital_signs

# Text that stands for a gap: "??", "-", a spreadsheet's "#VALUE!", "not done".
_PLACEHOLDER = re.compile(r"[?.\-–—_*/]+|#.*|unk(nown)?|missing|nd|nr|n\.a\.?|not \w+", re.I).fullmatch
_NUMBER_WITH_TEXT = re.compile(
    r"[<>≤≥~$£€]?=?\s*-?\d[\d.,]*(\s*/\s*\d+|\s*[^\W\d][\w/ ]{0,11}|\s*[%°].?)?"
).fullmatch
_LEADING_ZERO = re.compile(r"0\d+(\.\d+)?").fullmatch
_LONGEST_LEVEL = 200


@dataclass(frozen=True, eq=False)
class TextTally:
    """A column's distinct cells, how often each occurs, and each as a number (NaN a gap, inf not a number)."""

    cells: Sequence[Any]
    counts: NDArray[np.intp]
    numbers: Floats

    @cached_property
    def texts(self) -> list[str]:
        return [cell_text(cell) for cell in self.cells]

    @cached_property
    def recorded(self) -> int:
        return int(self.counts[~np.isnan(self.numbers)].sum())

    @cached_property
    def plain(self) -> Mask:
        """The cells that are numbers."""
        return np.isfinite(self.numbers) & (self.counts > 0)

    @cached_property
    def wordy(self) -> Mask:
        """The cells that say something other than a number or a gap."""
        wordy = np.isinf(self.numbers) & (self.counts > 0)
        wordy[wordy] = [not _PLACEHOLDER(cell_text(self.cells[at])) for at in np.flatnonzero(wordy).tolist()]
        return wordy

    def is_numeric(self, header: Header) -> bool:
        """Say whether this is a column of numbers, perhaps with some text among them."""
        if not self.plain.any() or self._flag_words() or self._is_coded(header):
            return False
        numbers, words = self.counts[self.plain].sum(), self.counts[self.wordy].sum()
        varied = len(np.unique(self.numbers[self.plain][:1000]))
        # Among a few numbers, text that recurs is a level like them: None, 1, 2, "3+".
        slips = words <= 0.05 * numbers and (words < 5 or varied > 6)
        return bool(slips or (varied > 6 and (numbers >= words / 2 or varied > self.wordy.sum())))

    def is_written_briefly(self) -> bool:
        """Say whether every number is written as a level made from it would be."""
        return all(
            self._keys[at] == number_text(self.numbers[at]) for at in np.flatnonzero(self.plain).tolist()
        )

    def is_mixed(self, header: Header) -> bool:
        """Say whether numbers and words share a column that is neither a flag nor codes."""
        both = self.plain.sum() > 1 and self.wordy.any()
        return bool(both and not self._flag_words() and not self._is_coded(header))

    def examples(self) -> list[str]:
        """The commonest cells that are not numbers. Long runs of digits, which may identify, are masked."""
        unread = np.flatnonzero(np.isinf(self.numbers) & (self.counts > 0))
        commonest = unread[np.argsort(-self.counts[unread], kind="stable")[:3]]
        return [re.sub(r"\d{5,}", "…", cell_text(self.cells[at]))[:16] for at in commonest]

    def role(self) -> Role | None:
        """Return what the column is, if its values are not levels."""
        used = np.flatnonzero(~np.isnan(self.numbers) & (self.counts > 0))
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

    def levels(self) -> tuple[NDArray[np.intp], tuple[str, ...]]:
        """Return each cell's level, then -1 for a gap, and the levels in order, each as most often spelt."""
        flags = self._flag_words()
        texts = [flags.get(key, text) for key, text in zip(self._keys, self.texts, strict=True)]
        keys = [flags.get(key, key) for key in self._keys]
        spelling: dict[str, str] = {}
        for at in sorted(np.flatnonzero(self.counts), key=lambda at: (-self.counts[at], texts[at])):
            if keys[at] not in NOT_RECORDED:
                spelling.setdefault(keys[at], texts[at][:500] if texts[at].lower() == keys[at] else keys[at])
        ordered = _in_order(list(spelling))
        positions = {key: at for at, key in enumerate(ordered)}
        codes = np.array([*(positions.get(key, -1) for key in keys), -1])
        return codes, tuple(spelling[key] for key in ordered)

    @cached_property
    def _keys(self) -> list[str]:
        return [re.sub(r"^(-?\d+)[.,]00?$", r"\1", text.lower()) for text in self.texts]

    def _flag_words(self) -> dict[str, str]:
        """Return "yes" or "no" for each spelling of them, if the column is a flag."""
        if np.count_nonzero(self.counts) > 40:
            return {}
        keys = {
            key
            for key, count in zip(self._keys, self.counts, strict=True)
            if count and key not in NOT_RECORDED
        }
        words = {key: side[0] for side in (NO, YES) for key in keys if key in side}
        rest = list(keys - set(words))
        if rest and (len(set(words.values())) < 2 or len(rest) > 2 or np.isfinite(numbers_in(rest)).any()):
            return {}
        # Plain 0 and 1 are read as numbers are, so that text and numbers give one result.
        return {} if not rest and keys <= {"0", "1"} else words

    def _is_coded(self, header: Header) -> bool:
        """Say whether the numbers are codes, such as 0389 and V45."""
        if header.is_amount or candidates(header.text) or "hour" in header.words:
            return False
        some = (self.cells[at] for at in np.flatnonzero(self.plain)[:5000])
        padded = any(isinstance(cell, str) and _LEADING_ZERO(cell.strip()) for cell in some)
        return padded or (header.is_coded and bool(self.wordy.any()))


def role_of_sample(sample: "pd.Series[Any]") -> Role | None:
    """Return the role of a long column whose sampled values nearly all differ, sparing a pass over it."""
    codes, cells = distinct_cells(sample)
    if len(cells) < max(500, 0.95 * np.count_nonzero(codes >= 0)):
        return None
    tally = TextTally(cells, np.bincount(codes[codes >= 0], minlength=len(cells)), numbers_in(cells))
    return None if tally.plain.mean() > 0.3 else tally.role()


def level_label(name: str, header: Header) -> str:
    """Return the printed name of a column of levels."""
    named = (each.label for each in candidates(name) if each.sign.key == "acvpu" and header.words != ("loc",))
    return next(named, header.label)


def _in_order(keys: list[str]) -> list[str]:
    """Order levels of consciousness as a chart does, from alert to unresponsive, and others naturally."""
    chart = list(vital_signs()["acvpu"].levels)
    return sorted(keys, key=chart.index) if set(keys) <= set(chart) else sorted(keys, key=_natural)


def _natural(key: str) -> list[Any]:
    """Order levels so that "2" comes before "10"."""
    return [(int(part), part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]{1,18})", key))]
