"""Deciding what one column holds, and reading it as a measurement or as levels."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.cells import NO, YES, Floats, distinct_cells, number_text, numbers_in, read_numbers
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.items import MOST_LEVELS
from autoscore.data.check import text
from autoscore.data.check.ranges import Measure, describe_measure, within
from autoscore.data.check.roles import Direction, Role, borne_out, comparator_direction, role_of_numbers
from autoscore.data.columns import Column, Declared, LevelColumn, NumericColumn
from autoscore.data.headers import Header, parse_header
from autoscore.data.sampling import Glance, glance_at, stride
from autoscore.data.vitals import level_measurement

_FLAG = (NO[0], YES[0])
_MOST_CODES = 1000


@dataclass(eq=False)
class Reading:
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


def read_column(name: str, cells: "pd.Series[Any]", declared: Declared, *, forced: bool) -> Reading:
    """Read a column. One that is `forced` in is read even if it looks like free text or identifiers."""
    reading, header = Reading(name), parse_header(name)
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
            label=declared.label or text.level_label(name, header),
            unit=declared.unit or header.unit,
            level_labels={
                level: meanings[level.lower()] for level in column.levels if level.lower() in meanings
            },
        )
        reading.column = replace(column, measurement=level_measurement(column, declared))
    return reading


def _read_numbers(reading: Reading, header: Header, values: Floats, declared: Declared) -> None:
    glance = glance_at(values)
    if not len(glance.sample):
        return
    measure = describe_measure(reading.name, values, glance, declared)
    cleaned = within(values, measure.accepted, glance)
    if cleaned is not values:
        _note_impossible(reading, values, cleaned, measure)
        glance = glance_at(cleaned)
        if not len(glance.sample):
            return
    reading.distinct, reading.glance = glance.distinct, glance
    reading.comparator = comparator_direction(header, glance)
    if not (measure.vital or declared.kind):
        reading.role = role_of_numbers(header, cleaned, glance)
    if declared.kind == "levels" or declared.level_labels:
        reading.column = _as_flag(reading.name, header, cleaned, glance) or _as_codes(reading.name, cleaned)
    elif not (declared.kind or measure.vital or reading.comparator or header.is_count):
        reading.column = _found_levels(reading, header, cleaned, glance)
    if reading.column is None:
        reading.column = NumericColumn(
            reading.name,
            cleaned,
            measure.label,
            measure.unit,
            glance.decimals,
            measure.accepted,
            measure.measurement,
        )


def _found_levels(reading: Reading, header: Header, values: Floats, glance: Glance) -> LevelColumn | None:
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


def _note_impossible(reading: Reading, values: Floats, cleaned: Floats, measure: Measure) -> None:
    recorded = ~np.isnan(values)
    wrong = values[np.isnan(cleaned) & recorded]
    reading.impossible = len(wrong)
    examples = ", ".join(f"{value:.6g}" for value in dict.fromkeys([wrong.min(), wrong.max()]))
    message = f"has {len(wrong):,} impossible value(s), such as {examples}; they count as not recorded."
    if measure.second_unit:
        message += f" It seems to mix {measure.unit} and {measure.second_unit}: convert it to one unit."
    reading.note("impossible", message, bool(measure.second_unit) or len(wrong) > 0.05 * recorded.sum())


def _read_text(
    reading: Reading, header: Header, column: "pd.Series[Any]", declared: Declared, forced: bool
) -> None:
    if not forced and len(column) > 20_000:
        reading.role = text.role_of_sample(column.iloc[stride(len(column), 2000)])
        if reading.role:
            return
    codes, cells = distinct_cells(column)
    tally = text.TextTally(cells, np.bincount(codes + 1, minlength=len(cells) + 1)[1:], numbers_in(cells))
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
            f"mixes numbers with text such as {listing(tally.examples(), 3)}, so each value is a level. "
            'If it is a measurement, correct the text or declare `kind = "numeric"`.',
            concern=True,
        )


def _note_unreadable(reading: Reading, tally: text.TextTally) -> None:
    reading.unreadable = int(tally.counts[np.isinf(tally.numbers)].sum())
    if reading.unreadable:
        reading.note(
            "unreadable",
            f"has {reading.unreadable:,} cell(s) that are not plain numbers, such as "
            f"{listing(tally.examples(), 3)}. They count as not recorded here, and scoring will refuse them.",
            concern=bool(tally.counts[tally.wordy].sum() > 0.02 * tally.recorded)
            or reading.unreadable > 0.2 * tally.recorded,
        )


def _check_level_count(name: str, count: int) -> None:
    if count > MOST_LEVELS:
        raise InputError(
            f"{name!r} has {count:,} levels; the limit is {MOST_LEVELS:,}. Group them, or ignore it."
        )
