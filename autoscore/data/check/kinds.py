"""Deciding what one column holds (numbers, levels, dates, identifiers or prose), and reading it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.cells import Floats, Mask, distinct_cells, match_levels, number_text, read_numbers
from autoscore.card.description import description_of, read_durations
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.inputs import MOST_LEVELS
from autoscore.card.units import Range, known_unit
from autoscore.data.check.ranges import Numbers, cleaned
from autoscore.data.check.roles import Direction, Role, borne_out, comparator_direction, role_of_numbers
from autoscore.data.columns import (
    Column,
    Declared,
    Glance,
    LevelColumn,
    NumericColumn,
    Rows,
    meaning_among,
    stride,
)
from autoscore.data.headers import Header, parse_header
from autoscore.data.texts import FLAG, TextTally
from autoscore.data.vitals import candidates, level_measurement, standard_levels

_MOST_CODES = 1000


def read_column(
    name: str,
    cells: "pd.Series[Any]",
    declared: Declared,
    *,
    forced: bool,
    event: Mask | None = None,
    patients: Rows | None = None,
) -> "ColumnReading":
    """Read a column. One that is `forced` in is read even if it looks like free text or identifiers."""
    header, kind, stated = parse_header(name), cells.dtype.kind, description_of(cells).unit
    unit = declared.unit or known_unit(stated) or stated or header.unit or header.age_unit
    reading = ColumnReading(name, header, declared, unit, role="date" if kind == "M" else None)
    if kind == "c":
        raise InputError(f"Complex data not supported: {name!r} holds complex numbers.")
    if kind == "m":
        values, reading.unit = read_durations(cells, unit)
        reading.read_numbers(values, event)
    elif kind in "iuf":
        reading.read_numbers(read_numbers(cells), event)
    elif kind != "M":
        reading.read_text(cells, forced or declared.kind is not None, event, patients)
    reading.role = borne_out(name, reading.column, reading.glance) or reading.role
    if isinstance(reading.column, LevelColumn):
        reading.column, reading.distinct = reading.described(reading.column), len(reading.column.levels)
    if any(each.sign.key == "acvpu" for each in candidates(name, declared.holds)):
        reading.check_consciousness()
    return reading


def read_like(column: Column, cells: "pd.Series[Any]") -> Column:
    """Read other rows as a column was read. Unknown levels and impossible values become gaps."""
    if isinstance(column, LevelColumn):
        codes, distinct = distinct_cells(cells)
        positions = np.append(match_levels(distinct, column.levels, column.level_labels), np.nan)
        return replace(column, codes=np.where(np.isfinite(positions), positions, -1).astype(np.int16)[codes])
    if cells.dtype.kind == "m":
        values = read_durations(cells, column.unit)[0]
    else:
        values = read_numbers(cells) if cells.dtype.kind in "iuf" else TextTally(cells).values()[0]
    return replace(column, values=cleaned(column, values))


@dataclass(eq=False)
class ColumnReading:
    """One input column as it was understood. `column` is None if it cannot be a predictor at all."""

    name: str
    header: Header
    declared: Declared
    unit: str
    column: Column | None = None
    role: Role | None = None
    findings: list[Finding] = field(default_factory=list)
    comparator: Direction | None = None
    distinct: int = 0  # Different values, in a sample at least.
    glance: Glance | None = None  # None unless the cells were numbers.
    impossible: int = 0
    unreadable: int = 0

    def note(self, kind: str, message: str, concern: bool = False, *, guessed: bool = False) -> None:
        way_back = " If that is wrong, declare `unknown = []` for it in `columns`." if guessed else ""
        message, setting = f"{self.name!r} {message}{way_back}", "columns" if guessed else ""
        self.findings.append(Finding(kind, self.name, message, concern, setting))

    def read_numbers(self, values: Floats, event: Mask | None, cuts: Range = NumericColumn.cut_range) -> None:
        header, declared = self.header, self.declared
        column = NumericColumn(self.name, values, unit=self.unit, cut_range=cuts)
        numbers = Numbers(column, declared, self.note)
        any_left = numbers.measure(event)
        column, glance, self.impossible = numbers.column, numbers.glance, numbers.dropped
        if not any_left:
            return
        self.column, self.distinct, self.glance = column, glance.distinct, glance
        self.comparator = comparator_direction(header, glance)
        if not (column.measurement or declared.kind):
            self.role = role_of_numbers(header, column.values, glance)
        levels = None
        if declared.kind == "levels" or declared.level_labels:
            levels = self._as_flag(column.values, glance) or self._as_codes(column.values)
        elif not (declared.kind or column.measurement or self.comparator or header.is_count):
            levels = self._as_flag(column.values, glance) or self._found_codes(column.values, glance)
        if levels:
            self.column = replace(levels, unknown=tuple(map(number_text, column.sentinels)))

    def _as_flag(self, values: Floats, glance: Glance) -> LevelColumn | None:
        if glance.distinct > 2 or not {glance.low, glance.high} <= {0, 1}:
            return None
        high, gaps = values == glance.high, np.isnan(values)
        if not (high | gaps | (values == glance.low)).all():
            return None
        ends = sorted({int(glance.low), int(glance.high)})
        # "Sex: yes" would tell a nurse nothing.
        levels = tuple(str(end) if self.header.says_only("sex") else FLAG[end] for end in ends)
        return LevelColumn(self.name, (high & (len(ends) > 1)).astype(np.int16) - gaps, levels)

    def _found_codes(self, values: Floats, glance: Glance) -> LevelColumn | None:
        pair = (glance.low, glance.high) == (1, 2) and not self.header.is_amount
        if not (pair or self.header.is_coded) or self.role or not glance.whole:
            return None
        if len(pd.unique(values)) > min(_MOST_CODES, max(20, len(values) / 5)):
            return None
        self.note("codes", "holds codes, so each number is a level. Give `level_labels` to print words.")
        return self._as_codes(values)

    def _as_codes(self, values: Floats) -> LevelColumn:
        positions, numbers = pd.factorize(values, sort=True)
        return self._levels(positions, tuple(map(number_text, numbers)))

    def _levels(self, codes: Rows, levels: tuple[str, ...]) -> LevelColumn:
        if len(levels) > MOST_LEVELS:
            raise InputError(
                f"{self.name!r} has {len(levels):,} levels; the limit is {MOST_LEVELS:,}. Group them, or ignore it."
            )
        return LevelColumn(self.name, codes.astype(np.int16), levels)

    def read_text(
        self, cells: "pd.Series[Any]", forced: bool, event: Mask | None, patients: Rows | None
    ) -> None:
        kind, unknown = self.declared.kind, self.declared.unknown
        if (
            not forced and len(cells) > 20_000
        ):  # If nearly all sampled values differ, the rest need no reading.
            sample = TextTally(cells.iloc[stride(len(cells), 2000)])
            varied = len(sample.cells) >= max(500, 0.95 * sample.counts.sum()) and sample.plain.mean() <= 0.3
            self.role = sample.role() if varied else None
            if self.role:
                return
        tally = TextTally(cells, unknown, patients)
        if kind == "numeric" or (not kind and tally.is_numeric(self.header)):
            self._read_written_numbers(tally, event)
            # A card matches levels as text, so codes written as "01" or "1.000" stay as they were written.
            if isinstance(self.column, LevelColumn) and not tally.is_written_briefly():
                self.findings, self.unreadable = [each for each in self.findings if each.reversed_by], 0
                self._read_levels(TextTally(cells, self.column.unknown or unknown, patients), forced)
        else:
            self._read_levels(tally, forced)
        if isinstance(self.column, LevelColumn) and (marks := tally.guessed_gaps()):
            self.note(
                "unknown", f"has cells that say {listing(marks)}. They count as not recorded.", guessed=True
            )

    def _read_levels(self, tally: TextTally, forced: bool) -> None:
        self.role = None if forced else tally.role()
        if self.role == "unreadable":
            self.unreadable = int(tally.counts[tally.wordy].sum())
        if self.role:
            return
        codes, levels = tally.levels()
        self.column = replace(self._levels(codes, levels), unknown=tally.unknown) if levels else None
        if not self.declared.kind and tally.is_mixed(self.header):
            message = f"mixes numbers with text{tally.examples(tally.wordy)}, so each value is a level."
            way_out = 'If it is a measurement, correct the text or declare `kind = "numeric"`.'
            self.note("mixed", f"{message} {way_out}", concern=True)

    def _read_written_numbers(self, tally: TextTally, event: Mask | None) -> None:
        values, cut_range, limited = tally.values()
        sides = zip(("below", "above"), cut_range, strict=True)
        if barred := " or ".join(f"{side} {end:.6g}" for side, end in sides if np.isfinite(end)):
            message = f"has {tally.counts[limited].sum():,} limit(s){tally.examples(limited)}."
            self.note("limits", f"{message} Each must lie within one band, so no cut-off is {barred}.")
        unread = np.isinf(tally.numbers) & ~limited
        self.unreadable, words = int(tally.counts[unread].sum()), tally.counts[unread & tally.wordy].sum()
        if self.unreadable:
            message = f"has {self.unreadable:,} cell(s) that are not plain numbers{tally.examples(unread)}."
            message += " They count as not recorded here, and scoring will refuse them."
            self.note("unreadable", message, bool(max(words, self.unreadable / 10) > 0.02 * tally.recorded))
        self.read_numbers(values, event, cut_range)

    def described(self, column: LevelColumn) -> LevelColumn:
        """Add what the header and the declaration say of a column of levels."""
        declared, header = self.declared, self.header
        label_of = meaning_among(declared.level_labels)
        scale = [each.label for each in header.candidates if each.sign.key == "acvpu"]
        column = replace(
            column,
            label=declared.label or (scale[0] if scale and header.words != ("loc",) else header.label),
            unit=declared.unit or header.unit,
            level_labels={level: label for level in column.levels if (label := label_of(level))},
            unknown=tuple(dict.fromkeys([*(declared.unknown or ()), *column.unknown])),
            named=tuple(declared.level_labels),
        )
        return replace(column, measurement=level_measurement(column, declared))

    def check_consciousness(self) -> None:
        """Keep each step of the scale, however rare, and say if some values are no step that we know."""
        column = self.column
        if isinstance(column, LevelColumn) and column.measurement:
            steps = list(zip(column.levels, standard_levels(column), strict=True))
            self.column = replace(column, named=(*column.named, *(level for level, step in steps if step)))
            if all(step for _, step in steps):
                return
        # "LOC" may be a place or a loss of consciousness, and numbers may be another scale.
        elif self.header.words == ("loc",) or (
            self.glance and (self.distinct > 5 or "mental" in self.header.words)
        ):
            return
        message = (
            "seems to hold consciousness, but not all its values are understood, so an unresponsive patient may "
            "get no points and no danger sign. In `columns`, give it `level_labels` that call each value alert, "
            'confused, voice, pain or unresponsive; or declare `measurement = "none"`.'
        )
        self.note("codes", message, concern=True)
