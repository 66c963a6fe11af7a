"""What a column of numbers measures, the values that it can take, and the numbers that are no values."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from autoscore.card.cells import HUGE, Floats, Mask, number_text, read_number
from autoscore.card.errors import InputError
from autoscore.card.units import Range, Scale, known_unit, score_data
from autoscore.data.columns import CODES, FLAG_CODES, SENTINELS, Declared, NumericColumn, glance_at
from autoscore.data.headers import parse_header, vocabulary
from autoscore.data.privacy import can_show
from autoscore.data.vitals import (
    MASKED_AGES,
    count_within,
    is_flag,
    measurements_of,
    scales_of,
    second_unit,
    vital_signs,
)

_LARGEST = 1e15
# However few the development patients had, somebody attends every day of the year.
_LEAST_COUNT_LIMIT = 500
_OLDEST_UNMASKED = 90
_CODES = np.array(sorted(CODES))
# These are 0 in an arrest.
_CAN_STOP = ("heart_rate", "resp_rate", "sbp", "dbp", "map")
_CAN_BE_NONE = ("pain", "troponin", "ck_mb", "crp", "procalcitonin")


def cleaned(column: NumericColumn, values: Floats) -> Floats:
    """Return values as they are fitted: impossible ones and codes are gaps, and limits have stand-ins."""
    for end, sign in zip(column.accepted, (-1, 1), strict=True):
        if end is None:
            furthest = np.max(sign * values, where=np.abs(values) <= _LARGEST, initial=-HUGE)
            values = np.where(sign * values >= HUGE, sign * furthest, values)
    low, high = _ends(column)
    values = np.where((values < low) | (values > high) | np.isin(values, column.sentinels), np.nan, values)
    if column.measurement == "age" and high == MASKED_AGES[1]:
        values[values >= MASKED_AGES[0]] = _OLDEST_UNMASKED
    return values


def _ends(column: NumericColumn) -> Range:
    low, high = column.accepted
    return -_LARGEST if low is None else low, _LARGEST if high is None else high


class Numbers:
    """A `column` of numbers and a `glance` at it, as it is recognised and cleaned. `note` takes what is found."""

    def __init__(self, column: NumericColumn, declared: Declared, note: Callable[..., None]) -> None:
        marks = tuple(mark for mark in map(read_number, declared.unknown or ()) if math.isfinite(mark))
        if marks:
            values = np.where(np.isin(column.values, marks), np.nan, column.values)
            column = replace(column, values=values, sentinels=marks, unknown=tuple(map(number_text, marks)))
        self.column, self.declared, self.note = column, declared, note
        self.header, self.glance, self.dropped = parse_header(column.name), glance_at(column.values), 0
        self.scales: list[Scale] = []  # The units that a known measurement may be in.

    def measure(self, event: Mask | None) -> bool:
        """Fill in the column, and say whether any value is left. `event` tells an arrest from a pulse not taken."""
        if not len((seen := self.glance).sample):
            return False
        self._recognise()
        if seen.low < _ends(self.column)[0] or seen.high > _ends(self.column)[1]:
            self._drop_impossible()
        guessing = self.declared.unknown != () and (self.column.measurement or not self.declared.accepted)
        if guessing and len(self.glance.sample):
            self._drop_codes(event)
        if not len(self.glance.sample):
            return False
        low, high = self.column.accepted
        if low is None:
            low, high = self._generous_range()
            # A card scores an infinite ratio in its end band only if that end is open.
            low, high = None if seen.low <= -HUGE else low, None if seen.high >= HUGE else high
        if 0 in self.column.sentinels and self.glance.low > 0 and self.column.measurement not in _CAN_STOP:
            low = max(low or 0, float(f"1e{math.floor(math.log10(self.glance.low)) - 2}"))
        self.column = replace(self.column, accepted=(low, high), decimals=self._decimals())
        return True

    def _clean(self, **changes: Any) -> Floats:
        """Change the column's description, clean its values by that, and return those that became gaps."""
        column, before = replace(self.column, **changes), self.column.values
        self.column = replace(column, values=cleaned(column, before))
        self.glance = glance_at(self.column.values)
        dropped = np.compress(np.isnan(self.column.values) & ~np.isnan(before), before)
        self.dropped += len(dropped)
        return dropped

    def _recognise(self) -> None:
        """Name the measurement, by what was declared or else by the header and the values."""
        declared, sample, name, unit = self.declared, self.glance.sample, self.column.name, self.column.unit
        if declared.accepted and declared.accepted[0] > declared.accepted[1]:
            raise InputError(f"The accepted range of {name!r} must give its lower end first.")
        label, key, accepted = "Age" if self.header.age_unit else self.header.label, "", declared.accepted
        # A lone K could be anything, unless it has the decimals of a potassium as well as the size.
        called = "potassium" if self.header.words == ("k",) and not self.glance.whole else name
        named = [
            each
            for each in measurements_of(name if declared.holds else called, declared.holds)
            if not each.sign.levels
        ]
        for known in (each.sign for each in named):
            if scales := scales_of(known, sample, unit, name, declared=bool(declared.holds)):
                self.scales, unit = scales, scales[0].unit if len(scales) == 1 else ""
                lows, highs = zip(*(scale.accepted for scale in scales), strict=True)
                accepted = accepted or (min(lows), max(highs))
            # A flag, a logarithm or a z-score may keep a measurement's name.
            altered = sample[len(sample) // 200] < 0 or is_flag(sample, known)
            if scales or (not known.scales and (declared.holds or not altered)):
                label, key = named[-1].label, known.key  # SaO2 is read as a saturation, but keeps its name.
                break
        label, ends = declared.label or label, accepted or (None, None)
        self.column = replace(self.column, label=label, unit=unit, measurement=key, accepted=ends)

    def _drop_impossible(self) -> None:
        column, values = self.column, self.column.values
        masked = np.count_nonzero((values >= MASKED_AGES[0]) & (values <= MASKED_AGES[1]))
        if column.measurement == "age" and masked >= 3 and not self.declared.accepted:
            cut_range = column.cut_range[0], min(column.cut_range[1], _OLDEST_UNMASKED)
            self.column = replace(column, accepted=(0, MASKED_AGES[1]), cut_range=cut_range)
            self.note("limits", f'has {masked:,} ages near 300. They are read as "90 or more".')
        second = len(self.scales) == 1 and second_unit(column.measurement, self.scales[0], self.glance.sample)
        if not len(wrong := self._clean()):
            return
        repeated = [end for end in sorted({wrong.min(), wrong.max()}) if can_show(np.sum(wrong == end))]
        examples = f", such as {', '.join(f'{end:.6g}' for end in repeated)}" if repeated else ""
        low, high = map(number_text, _ends(self.column))
        message = f"has {len(wrong):,} impossible value(s){examples}; "
        message += f"those outside {low} to {high} count as not recorded."
        if second:
            message += f" It seems to mix {column.unit} and {second}: convert it to one unit."
        self.note("impossible", message, bool(second or len(wrong) > 0.05 * np.sum(~np.isnan(values))))

    def _drop_codes(self, event: Mask | None) -> None:
        codes = {
            code for code in self._piles() if not (self._is_real(code) if code else self._zero_is_real(event))
        }
        codes = codes.union(self._stray_codes()) - set(map(read_number, self.declared.level_labels))
        if codes:
            count = len(self._clean(sentinels=(*self.column.sentinels, *sorted(codes))))
            texts = " or ".join(map(number_text, sorted(codes)))
            message = (
                f"has {count:,} value(s) of {texts}, apart from all the others. They count as not recorded."
            )
            self.note("impossible", message, concern=True, guessed=True)

    def _piles(self) -> Iterator[float]:
        """Yield each usual code, or far end, that one row in 200 has while hardly any have a number near it."""
        values, sample, low, high = self.column.values, self.glance.sample, self.glance.low, self.glance.high
        coded = _CODES.take(_CODES.searchsorted(sample), mode="clip") == sample
        others = sample[~coded & (sample > min(low, 0)) & (sample < high)].tolist()
        if not others:
            return
        lower, middle, upper = (others[len(others) * quarter // 4] for quarter in (1, 2, 3))
        ends = [end for end in (low, high) if end in CODES or (end % 1 == 0 and not 0 < end < 3 * others[-1])]
        for code in {*ends, *sample[coded].tolist()}:
            reach = max(abs(code - middle), upper - lower) / 4
            if count_within(others, (code - reach, code + reach)) > len(others) / 50:
                continue
            # On a coarse scale the next values are further off.
            steps = np.diff(sorted(set(others)))
            reach = max(reach, 3 * float(np.median(steps))) if len(steps) > 1 else HUGE
            if (near := count_within(others, (code - reach, code + reach))) <= len(others) / 50:
                share = max(1 / 200, 2 * near / len(sample))
                if np.count_nonzero(values == code) >= max(5, share * np.count_nonzero(~np.isnan(values))):
                    yield code

    def _is_real(self, pile: float) -> bool:
        """Tell a code from the ceiling of an assay, or from a value that is often charted, as a saturation of 88."""
        typical = any(scale.typical[0] <= pile <= scale.typical[1] for scale in self.scales)
        if pile in CODES:
            middle = self.glance.sample[len(self.glance.sample) // 2]
            return bool(typical and pile not in SENTINELS and pile < 2 * middle)
        return pile > 0 and (typical or self.column.measurement not in vital_signs())

    def _zero_is_real(self, event: Mask | None) -> bool:
        header, key, zeros = self.header, self.column.measurement, self.column.values == 0
        if key in _CAN_STOP:
            # Patients in arrest are few, and fare quite unlike the others.
            return event is not None and zeros.mean() < 0.05 and abs(event[zeros].mean() - event.mean()) > 0.4
        if key:
            return key in _CAN_BE_NONE
        named = not vocabulary("may_be_none").isdisjoint((*header.words, self.column.unit))
        # A dose takes few values, or most patients have none.
        dose_like = self.glance.distinct < 15 or np.mean(self.glance.sample == 0) > 0.5
        # What the body holds within narrow bounds is never 0. What varies widely may well be.
        rest = self.glance.sample[self.glance.sample != 0]
        wide = not len(rest) or rest[len(rest) * 3 // 4] > 1.6 * rest[len(rest) // 4]
        return bool(named or header.is_count or header.is_coded or dose_like or wide)

    def _stray_codes(self) -> Iterator[float]:
        """Yield the usual codes, however rare, that lie clear of the real values or beside a flag."""
        header, values, glance = self.header, self.column.values, self.glance
        if self.scales or FLAG_CODES.isdisjoint((glance.low, glance.high)):
            return
        if glance.distinct < 8 and not (header.is_amount or header.has("unbounded")):
            numbers = set(np.unique(values[~np.isnan(values)]).tolist())
            # A common -1 is rather one side of -1/0/1.
            if numbers - FLAG_CODES in ({0, 1}, {1, 2}) and np.mean(glance.sample == -1) < 0.2:
                yield from numbers & FLAG_CODES
        coded = np.isin(values, SENTINELS)
        low, high = (each.reduce(values, where=~coded, initial=np.nan) for each in (np.fmin, np.fmax))
        for code, count in zip(*np.unique(values[coded], return_counts=True), strict=True):
            # A base excess runs through -9, -8 and -7 without a break, and a change in grade through -1.
            apart = low >= 0 and (code < -1 or low > 1 or (header.is_amount and high > 5))
            below = apart or (code <= -99 and low > code / 3)
            # A long-tailed measurement may reach 999 once; a code is used again and again.
            above = high < code * (0.25 if count < 3 else 0.8 if code > 99 else 0.4)
            if (code < 0 and below) or (code > 0 and above):
                yield float(code)

    def _generous_range(self) -> Range:
        """Return the unit's range, or else one far beyond the values. The codes at either end stay outside."""
        header, column, low, high = self.header, self.column, self.glance.low, self.glance.high
        bounded = not header.has("unbounded")
        lowest, highest = score_data("column_words")["unit_ranges"].get(known_unit(column.unit), (HUGE, HUGE))
        if not (bounded and lowest <= low and high <= highest):
            reach = _reach(low, high, self.glance.sample[len(self.glance.sample) // 2])
            highest = max(reach, _LEAST_COUNT_LIMIT) if header.is_count else reach
            never_negative = header.is_amount or column.unit or self.glance.whole or column.cut_range[0] > 0
            lowest = 0 if column.measurement or (bounded and low >= 0 and never_negative) else -reach
        floors = [0 if low >= 0 else code + 1 for code in column.sentinels if code < low]
        ceilings = [math.ceil(code - 1) for code in column.sentinels if code > high]
        return max([lowest, *floors]), min([highest, *ceilings])

    def _decimals(self) -> int | None:
        """Return the decimals that cut-offs are printed to: as it is charted, or as recorded if that is coarser."""
        recorded = self.glance.decimals
        if not self.scales:
            return recorded
        finest = 4 if recorded is None else recorded
        places = min(finest, max(scale.decimals for scale in self.scales))
        # Whole years would put every infant in one band.
        while places < finest and 0 < (self.glance.high - self.glance.low) * 10**places < 3:
            places += 1
        return places


def _reach(low: float, high: float, middle: float) -> float:
    """Return a round size far beyond these values. A long tail, as of an enzyme or a count, may go much further.

    >>> _reach(255, 340, 290), _reach(5, 140, 25)
    (2000.0, 20000.0)
    """
    size = max(abs(low), abs(high))
    far = 100 * size if size > 2 * abs(middle) else max(2 * size, size + 10 * (high - low))
    if not 1e-300 < far < _LARGEST:
        return _LARGEST
    power = math.floor(math.log10(far))
    return next(limit for digit in (1, 2, 5, 10) if (limit := float(f"{digit}e{power}")) >= far)
