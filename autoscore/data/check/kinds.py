"""Deciding what one column holds (numbers, levels, dates, identifiers or prose), and reading it."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.cells import (
    HUGE,
    NO,
    YES,
    Floats,
    Mask,
    distinct_cells,
    match_levels,
    number_text,
    read_number,
    read_numbers,
)
from autoscore.card.description import description_of, read_durations
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.inputs import MOST_LEVELS
from autoscore.card.units import Scale, catalogue, known_unit
from autoscore.data.check import ranges
from autoscore.data.check.roles import Direction, Role, borne_out, comparator_direction, role_of_numbers
from autoscore.data.columns import (
    Column,
    Declared,
    Glance,
    LevelColumn,
    NumericColumn,
    Rows,
    glance_at,
    stride,
)
from autoscore.data.headers import parse_header
from autoscore.data.privacy import can_show, patients_by_group
from autoscore.data.texts import FLAG, TextTally
from autoscore.data.vitals import candidates, level_measurement, second_scale

_MOST_CODES = 1000
_WAY_BACK = "If that is wrong, declare `unknown = []` for it in `columns`."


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


def read_column(
    name: str,
    cells: "pd.Series[Any]",
    declared: Declared,
    *,
    forced: bool,
    event: Mask | None = None,
    patients: Rows | None = None,
) -> ColumnReading:
    """Read a column. One that is `forced` in is read even if it looks like free text or identifiers."""
    reader, kind = _Reader(name, declared, event, patients), cells.dtype.kind
    if kind == "c":
        raise InputError(f"Complex data not supported: {name!r} holds complex numbers.")
    stated = description_of(cells).unit
    reader.unit = declared.unit or known_unit(stated) or stated or reader.header.unit
    if kind == "M":
        reader.reading.role = "date"
    elif kind == "m":
        values, reader.unit = read_durations(cells, reader.unit)
        reader.read_numbers(values)
    elif kind in "iuf":
        reader.read_numbers(read_numbers(cells))
    else:
        reader.read_text(cells, forced or declared.kind is not None)
    reading = reader.reading
    reading.role = borne_out(name, reading.column, reading.glance) or reading.role
    if isinstance(reading.column, LevelColumn):
        reading.column, reading.distinct = reader.described(reading.column), len(reading.column.levels)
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
    return replace(column, values=ranges.cleaned(column, values))


class _Reader:
    """Fills in one column's `reading`."""

    def __init__(self, name: str, declared: Declared, event: Mask | None, patients: Rows | None) -> None:
        self.reading, self.header, self.unit = ColumnReading(name), parse_header(name), ""
        self.name, self.declared, self.event, self.patients = name, declared, event, patients

    def note(self, kind: str, message: str, concern: bool = False, reversed_by: str = "") -> None:
        self.reading.findings.append(
            Finding(kind, self.name, f"{self.name!r} {message}", concern, reversed_by)
        )

    def read_numbers(self, values: Floats, cut_range: tuple[float, float] = NumericColumn.cut_range) -> None:
        reading, header, declared = self.reading, self.header, self.declared
        marks = [number for number in map(read_number, declared.unknown or ()) if np.isfinite(number)]
        values = np.where(np.isin(values, marks), np.nan, values) if marks else values
        column = NumericColumn(self.name, values, unit=self.unit, cut_range=cut_range)
        if not (measured := self._measure(replace(column, unknown=tuple(map(number_text, marks))))):
            return
        column, glance = measured
        reading.distinct, reading.glance = glance.distinct, glance
        reading.comparator = comparator_direction(header, glance)
        if not (column.measurement or declared.kind):
            reading.role = role_of_numbers(header, column.values, glance)
        levels = None
        if declared.kind == "levels" or declared.level_labels:
            levels = self._as_flag(column.values, glance) or self._as_codes(column.values)
        elif not (declared.kind or column.measurement or reading.comparator or header.is_count):
            levels = self._as_flag(column.values, glance) or self._found_codes(column.values, glance)
        unknown = (*column.unknown, *map(number_text, column.sentinels))
        reading.column = replace(levels, unknown=unknown) if levels else column

    def _measure(self, column: NumericColumn) -> tuple[NumericColumn, Glance] | None:
        """Find the measurement, its range and its codes, and clean the values. None if no value is left."""
        declared, whole = self.declared, glance_at(column.values)
        if not len(whole.sample):
            return None
        column, scales = ranges.recognised(column, whole, declared)
        glance, (low, high) = whole, ranges.ends(column)
        if glance.low < low or glance.high > high:
            column, glance = self._without_impossible(column, scales, glance)
        guessing = declared.unknown != () and bool(column.measurement or not declared.accepted)
        if guessing and len(glance.sample):
            column, glance = self._without_sentinels(column, glance)
        if not len(glance.sample):
            return None
        low, high = ranges.closed_range(column, glance)
        # A card scores an infinite ratio in its end band only if that end is open.
        is_open = column.accepted == (None, None)
        accepted = (
            None if is_open and whole.low <= -HUGE else low,
            None if is_open and whole.high >= HUGE else high,
        )
        return replace(column, accepted=accepted, decimals=ranges.printed_decimals(scales, glance)), glance

    def _without_impossible(
        self, column: NumericColumn, scales: list[Scale], glance: Glance
    ) -> tuple[NumericColumn, Glance]:
        if column.measurement == "age" and not self.declared.accepted:
            column = ranges.with_masked_ages(column)
            if column.accepted[1] != scales[0].accepted[1]:
                self.note(
                    "limits", 'has ages near 300, which are read as "90 or more", here and on the card.'
                )
        values, recorded = ranges.cleaned(column, column.values), ~np.isnan(column.values)
        if len(wrong := column.values[np.isnan(values) & recorded]):
            self.reading.impossible = len(wrong)
            repeated = [
                f"{end:.6g}" for end in sorted({wrong.min(), wrong.max()}) if can_show(np.sum(wrong == end))
            ]
            examples = f", such as {', '.join(repeated)}" if repeated else ""
            low, high = map(number_text, ranges.ends(column))
            message = f"has {len(wrong):,} impossible value(s){examples}; "
            message += f"those outside {low} to {high} count as not recorded."
            known = catalogue().get(column.measurement)
            if second := known and len(scales) == 1 and second_scale(known, scales[0], glance.sample):
                message += f" It seems to mix {column.unit} and {second.unit}: convert it to one unit."
            self.note("impossible", message, bool(second) or len(wrong) > 0.05 * recorded.sum())
        return replace(column, values=values), glance_at(values)

    def _without_sentinels(self, column: NumericColumn, glance: Glance) -> tuple[NumericColumn, Glance]:
        labelled = set(map(read_number, self.declared.level_labels))
        codes = tuple(
            code for code in ranges.find_sentinels(column, glance, self.event) if code not in labelled
        )
        if not codes:
            return column, glance
        coded = np.isin(column.values, codes)
        self.reading.impossible += int(coded.sum())
        texts = " or ".join(map(number_text, codes))
        message = (
            f"has {coded.sum():,} value(s) of {texts}, apart from all the others. They count as not recorded."
        )
        self.note("impossible", f"{message} {_WAY_BACK}", concern=True, reversed_by="columns")
        values = np.where(coded, np.nan, column.values)
        return replace(column, values=values, sentinels=codes), glance_at(values)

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
        if not (pair or self.header.is_coded) or self.reading.role or not glance.whole:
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

    def read_text(self, cells: "pd.Series[Any]", forced: bool) -> None:
        reading, declared = self.reading, self.declared
        # A long column whose sampled values nearly all differ need not be read whole.
        if (
            not forced
            and len(cells) > 20_000
            and (sample := TextTally(cells.iloc[stride(len(cells), 2000)])).is_varied
        ):
            reading.role = sample.role()
            if reading.role:
                return
        tally = TextTally(cells, declared.unknown)
        numeric = declared.kind == "numeric" or (not declared.kind and tally.is_numeric(self.header))
        if numeric:
            self._read_written_numbers(tally)
            # A card matches levels as text, so codes written as "01" or "1.000" stay as they were written.
            if not isinstance(reading.column, LevelColumn) or tally.is_written_briefly():
                return
            tally = TextTally(cells, declared.unknown if declared.unknown == () else reading.column.unknown)
            reading.findings = [finding for finding in reading.findings if finding.reversed_by]
            reading.unreadable = 0
        reading.role = None if forced else tally.role()
        if reading.role == "unreadable":
            reading.unreadable = int(tally.counts[tally.wordy].sum())
        if reading.role:
            return
        codes, levels = tally.levels()
        reading.column = replace(self._levels(codes, levels), unknown=tally.unknown) if levels else None
        if guessed := tally.guessed_gaps():
            message = (
                f"has cells that say {listing(guessed)}. They count as not recorded, here and on the card."
            )
            self.note("unknown_marks", f"{message} {_WAY_BACK}", concern=True, reversed_by="columns")
        if not declared.kind and tally.is_mixed(self.header):
            message = (
                f"mixes numbers with text{self._examples(tally, tally.wordy)}, so each value is a level."
            )
            way_out = 'If it is a measurement, correct the text or declare `kind = "numeric"`.'
            self.note("mixed", f"{message} {way_out}", concern=True)

    def _read_written_numbers(self, tally: TextTally) -> None:
        values, cut_range, limited = tally.values()
        if np.isfinite(cut_range).any():
            count = tally.counts[limited].sum()
            sides = zip(("below", "above"), cut_range, strict=True)
            barred = " or ".join(f"{side} {end:.6g}" for side, end in sides if np.isfinite(end))
            message = f"has {count:,} limit(s){self._examples(tally, limited)}."
            self.note("limits", f"{message} Each must lie within one band, so no cut-off is {barred}.")
        unread = np.isinf(tally.numbers) & ~limited
        if count := int(tally.counts[unread].sum()):
            self.reading.unreadable = count
            message = f"has {count:,} cell(s) that are not plain numbers{self._examples(tally, unread)}."
            message += " They count as not recorded here, and scoring will refuse them."
            words = tally.counts[unread & tally.wordy].sum()
            self.note("unreadable", message, bool(max(words, count / 10) > 0.02 * tally.recorded))
        self.read_numbers(values, cut_range)

    def _examples(self, tally: TextTally, among: Mask) -> str:
        """Quote the commonest of some cells. Long runs of digits, which may identify, are masked."""
        patients = patients_by_group(tally.codes, len(tally.cells), self.patients)
        shown = sorted(np.flatnonzero(among & can_show(patients)), key=lambda at: -patients[at])[:3]
        texts = [re.sub(r"\d{5,}", "…", tally.texts[at])[:16] for at in shown]
        return f", such as {listing(texts)}" if texts else ""

    def described(self, column: LevelColumn) -> LevelColumn:
        """Add what the header and the declaration say of a column of levels."""
        declared, header = self.declared, self.header
        meanings = {level.lower(): label for level, label in declared.level_labels.items()}
        if column.levels == FLAG:
            meanings = {side[0]: meanings[word] for side in (NO, YES) for word in side if word in meanings}
        scales = (
            each.label
            for each in candidates(self.name)
            if each.sign.key == "acvpu" and header.words != ("loc",)
        )
        column = replace(
            column,
            label=declared.label or next(scales, header.label),
            unit=declared.unit or header.unit,
            level_labels={
                level: meanings[level.lower()] for level in column.levels if level.lower() in meanings
            },
            unknown=tuple(dict.fromkeys([*(declared.unknown or ()), *column.unknown])),
            named=tuple(declared.level_labels),
        )
        return replace(column, measurement=level_measurement(column, declared))
