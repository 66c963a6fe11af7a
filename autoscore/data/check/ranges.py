"""What a column of numbers measures, the values that it can take, and the numbers that are no values."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from autoscore.card.cells import HUGE, Floats, Mask
from autoscore.card.errors import InputError
from autoscore.card.units import Range, Scale, known_unit, score_data
from autoscore.data.columns import (
    CODES,
    FLAG_CODES,
    HIGH_SENTINELS,
    LOW_SENTINELS,
    Declared,
    Glance,
    NumericColumn,
)
from autoscore.data.headers import Header, parse_header, vocabulary
from autoscore.data.vitals import MASKED_AGES, count_within, is_flag, measurements_of, scales_of

_LARGEST = 1e15
# However few the development patients had, somebody attends every day of the year.
_LEAST_COUNT_LIMIT = 500
_OLDEST_UNMASKED = 90
_CODES = np.array(sorted(CODES))
# These are 0 in an arrest.
_CAN_STOP = ("heart_rate", "resp_rate", "sbp", "dbp", "map")


def recognised(
    column: NumericColumn, glance: Glance, declared: Declared
) -> tuple[NumericColumn, list[Scale]]:
    """Name a column's measurement, by what was declared or else by its header and values.

    Also return the units that it may be in. With none, and no declared range, its range is still open.
    """
    header = parse_header(column.name)
    if declared.accepted and declared.accepted[0] > declared.accepted[1]:
        raise InputError(f"The accepted range of {column.name!r} must give its lower end first.")
    unit, label, accepted = column.unit, declared.label, declared.accepted
    column = replace(column, label=label or header.label, accepted=accepted or (None, None))
    named = [each for each in measurements_of(column.name, declared.holds) if not each.sign.levels]
    for known in (each.sign for each in named):
        scales = scales_of(known, glance.sample, unit, column.name, declared=bool(declared.holds))
        if scales:
            widest = min(each.accepted[0] for each in scales), max(each.accepted[1] for each in scales)
            column = replace(
                column, unit=scales[0].unit if len(scales) == 1 else "", accepted=accepted or widest
            )
        # A flag, a logarithm or a z-score may keep a measurement's name.
        altered = glance.sample[len(glance.sample) // 200] < 0 or is_flag(glance.sample, known)
        if scales or (not known.scales and (declared.holds or not altered)):
            # SaO2 is read as a saturation, but keeps its own name.
            return replace(column, label=label or named[-1].label, measurement=known.key), scales
    return column, []


def with_masked_ages(column: NumericColumn) -> NumericColumn:
    """Let ages near 300, as a privacy office writes those over 89, be the limit "90+"."""
    if np.count_nonzero((column.values >= MASKED_AGES[0]) & (column.values <= MASKED_AGES[1])) < 3:
        return column
    cut_range = column.cut_range[0], min(column.cut_range[1], _OLDEST_UNMASKED)
    return replace(column, accepted=(column.accepted[0], MASKED_AGES[1]), cut_range=cut_range)


def ends(column: NumericColumn) -> Range:
    low, high = column.accepted
    return -_LARGEST if low is None else low, _LARGEST if high is None else high


def cleaned(column: NumericColumn, values: Floats) -> Floats:
    """Return values as they are fitted: impossible ones and codes are gaps, and limits have stand-ins."""
    low, high = column.accepted
    for end, sign in ((low, -1), (high, 1)):
        if end is None and (infinite := sign * values >= HUGE).any():
            furthest = np.max(sign * values, where=np.abs(values) <= _LARGEST, initial=-HUGE)
            values = np.where(infinite, sign * furthest, values)
    wrong = (values < ends(column)[0]) | (values > ends(column)[1])
    values = np.where(
        wrong | np.isin(values, [*column.sentinels, *map(float, column.unknown)]), np.nan, values
    )
    if column.measurement == "age" and high == MASKED_AGES[1]:
        values[values >= MASKED_AGES[0]] = _OLDEST_UNMASKED
    return values


def find_sentinels(column: NumericColumn, glance: Glance, event: Mask | None) -> list[float]:
    """Return the numbers that stand for "not recorded". `event` tells a true arrest from a pulse not taken."""
    header, values = parse_header(column.name), column.values
    found = {code for code in _piles(values, glance) if code or not _zero_is_real(column, glance, event)}
    if column.accepted == (None, None):
        found.update(_end_codes(header, values, glance))
    if glance.distinct < 8 and glance.low <= 1 and not (header.is_amount or column.measurement):
        found.update(_codes_beside_a_flag(header, values, glance))
    return sorted(found)


def _piles(values: Floats, glance: Glance) -> Iterator[float]:
    """Yield each usual code that one row in 200 has, while hardly any have a number near it."""
    sample = glance.sample
    coded = _CODES.take(_CODES.searchsorted(sample), mode="clip") == sample
    codes, others = {*sample[coded].tolist(), *CODES & {glance.low, glance.high}}, sample[~coded]
    if not codes or np.count_nonzero(steps := np.diff(others)) < 2:
        return
    steps = np.sort(steps[steps > 0])
    for code in codes:
        reach = max(abs(code - others[len(others) // 2]) / 4, 3 * steps[len(steps) // 2])
        near = count_within(others, (code - reach, code + reach))
        if near <= len(others) / 50:
            share = max(1 / 200, 2 * near / len(sample))
            if np.count_nonzero(values == code) >= max(5, share * np.count_nonzero(~np.isnan(values))):
                yield code


def _zero_is_real(column: NumericColumn, glance: Glance, event: Mask | None) -> bool:
    header, zeros = parse_header(column.name), column.values == 0
    if column.measurement in _CAN_STOP:
        # Patients in arrest are few, and fare quite unlike the others.
        return event is not None and zeros.mean() < 0.05 and abs(event[zeros].mean() - event.mean()) > 0.4
    if column.measurement:
        return column.measurement == "pain"
    timed = column.unit in vocabulary("may_be_none")
    # A dose takes few values, and most patients have none.
    dose_like = glance.distinct < 15 or np.mean(glance.sample == 0) > 0.5
    return bool(header.is_count or header.is_coded or header.has("may_be_none") or timed or dose_like)


def _codes_beside_a_flag(header: Header, values: Floats, glance: Glance) -> list[float]:
    """Return the 9 of 0/1/9 or 1/2/9, however rare. A common -1 is rather one side of -1/0/1."""
    if FLAG_CODES.isdisjoint((glance.low, glance.high)) or header.has("unbounded"):
        return []
    numbers = set(np.unique(values[~np.isnan(values)]).tolist())
    two_sided = numbers - FLAG_CODES in ({0, 1}, {1, 2}) and np.mean(glance.sample == -1) < 0.2
    return list(numbers & FLAG_CODES) if two_sided else []


def _end_codes(header: Header, values: Floats, glance: Glance) -> Iterator[float]:
    """Yield the usual codes, however rare, that lie clear of either end of the real values."""
    low, high, passed = glance.low, glance.high, []
    while low in LOW_SENTINELS and low < glance.high:
        passed.append(code := low)
        low = float(np.min(values, where=values > low, initial=glance.high))
        # A base excess runs through -9, -8 and -7 without a break, and a change in grade through -1.
        apart = low >= 0 and (code < -1 or low > 1 or (header.is_amount and glance.high > 5))
        if apart or (code <= -99 and low > code / 3):
            yield from passed
    passed = []
    while high in HIGH_SENTINELS and glance.low < high:
        passed.append(code := high)
        high = float(np.max(values, where=values < high, initial=glance.low))
        # A long-tailed measurement may reach 999 once; a code is used again and again.
        recurs = np.count_nonzero(values == code) >= 3
        if high < code * ((0.8 if code > 99 else 0.4) if recurs else 0.25):
            yield from passed


def closed_range(column: NumericColumn, glance: Glance) -> Range:
    """Return the column's range if it has one, else its unit's, else a generous one; without its codes."""
    header, (lowest, highest) = parse_header(column.name), column.accepted
    low, high = glance.low, glance.high
    if lowest is None or highest is None:
        bounded = not header.has("unbounded")
        by_unit = score_data("column_words")["unit_ranges"].get(known_unit(column.unit))
        if bounded and by_unit and by_unit[0] <= low and high <= by_unit[1]:
            lowest, highest = by_unit
        else:
            reach = _reach(low, high, glance.sample[len(glance.sample) // 2])
            highest = max(reach, _LEAST_COUNT_LIMIT) if header.is_count else reach
            limited = math.isfinite(column.cut_range[0])
            never_negative = header.is_amount or column.unit or glance.whole or limited
            lowest = 0 if column.measurement or (bounded and low >= 0 and never_negative) else -reach
        for code in column.sentinels:
            if code > high:
                highest = min(highest, math.ceil(code - 1))
            elif code < low:
                lowest = max(lowest, 0 if low >= 0 else code + 1)
    if 0 in column.sentinels and low > 0 and column.measurement not in _CAN_STOP:
        lowest = max(lowest, float(f"1e{math.floor(math.log10(low)) - 2}"))
    return lowest, highest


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


def printed_decimals(scales: Sequence[Scale], glance: Glance) -> int | None:
    """Return the decimals that cut-offs are printed to: as it is charted, or as recorded if that is coarser."""
    recorded = glance.decimals
    if not scales:
        return recorded
    finest = 4 if recorded is None else recorded
    places = min(finest, max(scale.decimals for scale in scales))
    # Whole years would put every infant in one band.
    while places < finest and 0 < (glance.high - glance.low) * 10**places < 3:
        places += 1
    return places


def within(
    values: Floats, accepted: tuple[float | None, float | None]
) -> Floats:  # BRIDGE: use kinds.read_like
    return cleaned(NumericColumn("", values, accepted=accepted), values)
