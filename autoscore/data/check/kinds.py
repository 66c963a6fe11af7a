"""Deciding what one column holds (numbers, levels, dates, identifiers or prose), and reading it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, time
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import (
    NO,
    YES,
    Floats,
    Mask,
    cell_text,
    distinct_cells,
    flag_words,
    level_keys,
    number_text,
    numbers_in,
    read_numbers,
)
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.inputs import MOST_LEVELS
from autoscore.data.check.ranges import NumberFacts, number_facts, within
from autoscore.data.check.roles import Direction, Role, borne_out, comparator_direction, role_of_numbers
from autoscore.data.columns import Column, Declared, Glance, LevelColumn, NumericColumn, glance_at, stride
from autoscore.data.dates import looks_like_date
from autoscore.data.headers import Header, parse_header
from autoscore.data.privacy import can_show
from autoscore.data.vitals import candidates, level_measurement, vital_signs

# Text that stands for a gap: "??", "-", a spreadsheet's "#VALUE!", "not done".
_PLACEHOLDER = re.compile(r"[?.\-–—_*/]+|#.*|unk(nown)?|missing|nd|nr|n\.a\.?|not \w+", re.I).fullmatch
_NUMBER_WITH_TEXT = re.compile(
    r"[<>≤≥~$£€]?=?\s*-?\d[\d.,]*(\s*/\s*\d+|\s*[^\W\d][\w/ ]{0,11}|\s*[%°].?)?"
).fullmatch
_LEADING_ZERO = re.compile(r"0\d+(\.\d+)?").fullmatch
_LONGEST_LEVEL = 200

_FLAG = (NO[0], YES[0])
_MOST_CODES = 1000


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
        if not self.plain.any() or self._is_flag or self._is_coded(header):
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
        return bool(both and not self._is_flag and not self._is_coded(header))

    def examples(self) -> str:
        """Quote the commonest cells that are not numbers. Long runs of digits, which may identify, are masked."""
        unread = np.flatnonzero(np.isinf(self.numbers) & can_show(self.counts))
        commonest = unread[np.argsort(-self.counts[unread], kind="stable")[:3]]
        texts = [re.sub(r"\d{5,}", "…", cell_text(self.cells[at]))[:16] for at in commonest]
        return f", such as {listing(texts, 3)}" if texts else ""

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
        spelling: dict[str, str] = {}
        for at in sorted(np.flatnonzero(self.counts), key=lambda at: (-self.counts[at], self.texts[at])):
            if key := self._keys[at]:
                as_written = self.texts[at].lower() == key and not (self._is_flag and key in _FLAG)
                spelling.setdefault(key, self.texts[at][:500] if as_written else key)
        ordered = _in_order(list(spelling))
        positions = {key: at for at, key in enumerate(ordered)}
        codes = np.array([*(positions.get(key, -1) for key in self._keys), -1])
        return codes, tuple(spelling[key] for key in ordered)

    @cached_property
    def _keys(self) -> list[str]:
        return level_keys(
            [text if count else "" for text, count in zip(self.texts, self.counts, strict=True)]
        )

    @cached_property
    def _is_flag(self) -> bool:
        return bool(np.count_nonzero(self.counts) <= 40 and flag_words(set(self._keys) - {""}))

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


@dataclass(eq=False)
class ColumnReading:
    """One input column as it was understood. `column` is None if it cannot be a predictor at all."""

    name: str
    column: Column | None = None
    role: Role | None = None
    findings: list[Finding] = field(default_factory=list)
    comparator: Direction | None = None
    # Different values, in a sample at least.
    distinct: int = 0
    # None unless the cells were numbers.
    glance: Glance | None = None
    impossible: int = 0
    unreadable: int = 0

    def note(self, kind: str, message: str, concern: bool = False) -> None:
        self.findings.append(Finding(kind, self.name, f"{self.name!r} {message}", concern))


def read_column(name: str, cells: "pd.Series[Any]", declared: Declared, *, forced: bool) -> ColumnReading:
    """Read a column. One that is `forced` in is read even if it looks like free text or identifiers."""
    reading, header = ColumnReading(name), parse_header(name)
    kind = cells.dtype.kind
    if kind == "c":
        raise InputError(f"Complex data not supported: {name!r} holds complex numbers.")
    if kind in "mM":
        reading.role = "date"
    elif kind in "iuf":
        _read_numbers(reading, header, read_numbers(cells), declared)
    else:
        _read_text(reading, header, cells, declared, forced or declared.kind is not None)
    reading.role = borne_out(name, reading.column, reading.glance) or reading.role
    if isinstance(column := reading.column, LevelColumn):
        reading.distinct = len(column.levels)
        meanings = {level.lower(): label for level, label in declared.level_labels.items()}
        if column.levels == _FLAG:
            meanings = {side[0]: meanings[word] for side in (NO, YES) for word in side if word in meanings}
        column = replace(
            column,
            label=declared.label or level_label(name, header),
            unit=declared.unit or header.unit,
            level_labels={
                level: meanings[level.lower()] for level in column.levels if level.lower() in meanings
            },
        )
        reading.column = replace(column, measurement=level_measurement(column, declared))
    return reading


def _read_numbers(reading: ColumnReading, header: Header, values: Floats, declared: Declared) -> None:
    glance = glance_at(values)
    if not len(glance.sample):
        return
    facts = number_facts(reading.name, values, glance, declared)
    cleaned = within(values, facts.accepted, glance)
    if cleaned is not values:
        _note_impossible(reading, values, cleaned, facts)
        glance = glance_at(cleaned)
        if not len(glance.sample):
            return
    reading.distinct, reading.glance = glance.distinct, glance
    reading.comparator = comparator_direction(header, glance)
    if not (facts.measurement or declared.kind):
        reading.role = role_of_numbers(header, cleaned, glance)
    if declared.kind == "levels" or declared.level_labels:
        reading.column = _as_flag(reading.name, header, cleaned, glance) or _as_codes(reading.name, cleaned)
    elif not (declared.kind or facts.measurement or reading.comparator or header.is_count):
        reading.column = _found_levels(reading, header, cleaned, glance)
    if reading.column is None:
        reading.column = NumericColumn(
            reading.name,
            cleaned,
            facts.label,
            facts.unit,
            facts.decimals(glance),
            facts.accepted,
            facts.measurement,
        )


def _found_levels(
    reading: ColumnReading, header: Header, values: Floats, glance: Glance
) -> LevelColumn | None:
    """Return flags and codes as levels; None for anything else."""
    if flag := _as_flag(reading.name, header, values, glance):
        return flag
    pair = (glance.low, glance.high) == (1, 2) and not header.is_amount
    if not (pair or header.is_coded) or reading.role or not glance.whole:
        return None
    if len(pd.unique(values)) > min(_MOST_CODES, max(20, len(values) / 5)):
        return None
    reading.note("codes", "holds codes, so each number is a level. Give `level_labels` to print words.")
    return _as_codes(reading.name, values)


def _as_flag(name: str, header: Header, values: Floats, glance: Glance) -> LevelColumn | None:
    if glance.distinct > 2 or not {glance.low, glance.high} <= {0, 1}:
        return None
    high, gaps = values == glance.high, np.isnan(values)
    if not (high | gaps | (values == glance.low)).all():
        return None
    ends = sorted({int(glance.low), int(glance.high)})
    codes = (high & (len(ends) > 1)).astype(np.int16) - gaps
    # "Sex: yes" would tell a nurse nothing.
    return LevelColumn(
        name, codes, tuple(str(end) if header.says_only("sex") else _FLAG[end] for end in ends)
    )


def _as_codes(name: str, values: Floats) -> LevelColumn:
    positions, numbers = pd.factorize(values, sort=True)
    _check_level_count(name, len(numbers))
    return LevelColumn(name, positions.astype(np.int16), tuple(map(number_text, numbers)))


def _note_impossible(reading: ColumnReading, values: Floats, cleaned: Floats, facts: NumberFacts) -> None:
    recorded = ~np.isnan(values)
    wrong = values[np.isnan(cleaned) & recorded]
    reading.impossible = len(wrong)
    repeated = [end for end in dict.fromkeys([wrong.min(), wrong.max()]) if can_show(np.sum(wrong == end))]
    examples = f", such as {', '.join(f'{value:.6g}' for value in repeated)}" if repeated else ""
    low, high = map(number_text, facts.accepted)
    message = f"has {len(wrong):,} impossible value(s){examples}; those outside {low} to {high} count as not recorded."
    if facts.second_unit:
        message += f" It seems to mix {facts.unit} and {facts.second_unit}: convert it to one unit."
    reading.note("impossible", message, bool(facts.second_unit) or len(wrong) > 0.05 * recorded.sum())


def _read_text(
    reading: ColumnReading, header: Header, column: "pd.Series[Any]", declared: Declared, forced: bool
) -> None:
    if not forced and len(column) > 20_000:
        reading.role = role_of_sample(column.iloc[stride(len(column), 2000)])
        if reading.role:
            return
    codes, cells = distinct_cells(column)
    tally = TextTally(cells, np.bincount(codes + 1, minlength=len(cells) + 1)[1:], numbers_in(cells))
    if declared.kind == "numeric" or (not declared.kind and tally.is_numeric(header)):
        values = np.append(np.where(np.isinf(tally.numbers), np.nan, tally.numbers), np.nan)[codes]
        _note_unreadable(reading, tally)
        _read_numbers(reading, header, values, declared)
        # A card matches levels as text, so codes written as "01" or "1.000" stay as they were written.
        if not isinstance(reading.column, LevelColumn) or tally.is_written_briefly():
            return
        reading.findings.clear()
        reading.impossible = reading.unreadable = 0
    reading.role = None if forced else tally.role()
    if reading.role == "unreadable":
        reading.unreadable = int(tally.counts[tally.wordy].sum())
    if reading.role:
        return
    positions, levels = tally.levels()
    _check_level_count(reading.name, len(levels))
    if levels:
        reading.column = LevelColumn(reading.name, positions.astype(np.int16)[codes], levels)
    if not declared.kind and tally.is_mixed(header):
        reading.note(
            "mixed",
            f"mixes numbers with text{tally.examples()}, so each value is a level. "
            'If it is a measurement, correct the text or declare `kind = "numeric"`.',
            concern=True,
        )


def _note_unreadable(reading: ColumnReading, tally: TextTally) -> None:
    reading.unreadable = int(tally.counts[np.isinf(tally.numbers)].sum())
    if reading.unreadable:
        reading.note(
            "unreadable",
            f"has {reading.unreadable:,} cell(s) that are not plain numbers{tally.examples()}. "
            "They count as not recorded here, and scoring will refuse them.",
            concern=bool(tally.counts[tally.wordy].sum() > 0.02 * tally.recorded)
            or reading.unreadable > 0.2 * tally.recorded,
        )


def _check_level_count(name: str, count: int) -> None:
    if count > MOST_LEVELS:
        raise InputError(
            f"{name!r} has {count:,} levels; the limit is {MOST_LEVELS:,}. Group them, or ignore it."
        )
