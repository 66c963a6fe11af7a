"""What a column of numbers measures, how it is printed, and the values that it can take."""

import math
from dataclasses import dataclass

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.errors import InputError
from autoscore.card.units import KnownMeasurement, Range, Scale, known_unit, score_data
from autoscore.data.columns import HIGH_SENTINELS, LOW_SENTINELS, Declared, Glance
from autoscore.data.headers import Header, parse_header
from autoscore.data.vitals import (
    declared_scale,
    fitting_scales,
    is_flag,
    measurements_of,
    plausible_scale,
    second_scale,
)

Accepted = tuple[float | None, float | None]
_LARGEST = 1e15
# However few the development patients had, somebody attends every day of the year.
_LEAST_COUNT_LIMIT = 500


@dataclass(frozen=True)
class NumberFacts:
    """How a column of numbers is printed and checked. `scales` are the units that its measurement may be in."""

    label: str
    unit: str
    accepted: Range
    measurement: str = ""
    scales: tuple[Scale, ...] = ()
    second_unit: str = ""

    def decimals(self, glance: Glance) -> int | None:
        """Return the decimals that cut-offs are printed to: as it is charted, or as recorded if that is coarser."""
        recorded = glance.decimals
        if not self.scales:
            return recorded
        finest = 4 if recorded is None else recorded
        places = min(finest, max(scale.decimals for scale in self.scales))
        # Whole years would put every infant in one band.
        while places < finest and 0 < (glance.high - glance.low) * 10**places < 3:
            places += 1
        return places


def number_facts(name: str, values: Floats, glance: Glance, declared: Declared) -> NumberFacts:
    """Describe a column by what was declared, or else by its name, unit and values."""
    header = parse_header(name)
    if declared.accepted and declared.accepted[0] > declared.accepted[1]:
        raise InputError(f"The accepted range of {name!r} must give its lower end first.")
    unit = declared.unit or header.unit
    candidates = measurements_of(name, declared.holds)
    for known in (each.sign for each in candidates if each.sign.scales):
        if not (scales := _scales(known, name, glance.sample, unit, declared=bool(declared.holds))):
            continue
        settled = len(scales) == 1
        second = second_scale(known, scales[0], glance.sample) if settled else None
        widest = min(each.accepted[0] for each in scales), max(each.accepted[1] for each in scales)
        return NumberFacts(
            # SaO2 is read as a saturation, but keeps its own name.
            declared.label or [each.label for each in candidates if not each.sign.levels][-1],
            scales[0].unit if settled else "",
            declared.accepted or widest,
            known.key,
            tuple(scales),
            second.unit if second else "",
        )
    # A flag, a logarithm or a z-score may keep a measurement's name.
    positive = glance.sample[len(glance.sample) // 200] >= 0
    for each in candidates:
        unranged = not (each.sign.scales or each.sign.levels)
        if unranged and (declared.holds or (positive and not is_flag(glance.sample, each.sign))):
            accepted = declared.accepted or _accepted(header, unit, values, glance, amount=True)
            return NumberFacts(declared.label or each.label, unit, accepted, each.sign.key)
    accepted = declared.accepted or _accepted(header, unit, values, glance)
    return NumberFacts(declared.label or header.label, unit, accepted)


def _scales(known: KnownMeasurement, name: str, sample: Floats, unit: str, *, declared: bool) -> list[Scale]:
    """Return the units that a column may be in, if it holds this measurement; none if it does not."""
    if declared and (unit or known.vital):
        return [declared_scale(known, sample, unit, name)]
    if known.vital:
        scale = plausible_scale(known, sample, unit)
        return [scale] if scale else []
    if declared:
        return fitting_scales(known, sample) or list(known.scales)
    return [] if is_flag(sample, known) else fitting_scales(known, sample, unit)


def within(values: Floats, accepted: Accepted, glance: Glance | None = None) -> Floats:
    """Return the values with the impossible ones as gaps; the same array if there are none."""
    low = -_LARGEST if accepted[0] is None else accepted[0]
    high = _LARGEST if accepted[1] is None else accepted[1]
    if glance and low <= glance.low and glance.high <= high:
        return values
    wrong = (values < low) | (values > high)
    if not wrong.any():
        return values
    cleaned = values.copy()
    cleaned[wrong] = np.nan
    return cleaned


def _accepted(header: Header, unit: str, values: Floats, glance: Glance, *, amount: bool = False) -> Range:
    """Return the unit's range, or else a generous one. Codes for "not recorded" are left outside it."""
    low_code, low = _low_codes(header, values, glance)
    high_code, high = _high_codes(values, glance)
    bounded = not header.has("unbounded")
    by_unit = score_data("column_words")["unit_ranges"].get(known_unit(unit))
    if bounded and by_unit and by_unit[0] <= low and high <= by_unit[1]:
        lowest, highest = by_unit
    else:
        reach = _reach(low, high, glance.sample[len(glance.sample) // 2])
        highest = max(reach, _LEAST_COUNT_LIMIT) if header.is_count else reach
        never_negative = header.is_amount or unit or low_code is not None or glance.whole
        lowest = 0 if amount or (bounded and low >= 0 and never_negative) else -reach
    if low_code is not None:
        lowest = max(lowest, 0 if low >= 0 else low_code + 1)
    if high_code is not None:
        highest = min(highest, math.ceil(high_code - 1))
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


def _low_codes(header: Header, values: Floats, glance: Glance) -> tuple[float | None, float]:
    """Return the highest of the codes below the real values, if there are any, and the lowest real value."""
    found: tuple[float | None, float] = (None, glance.low)
    low = glance.low
    while low in LOW_SENTINELS and low < glance.high:
        code, low = low, float(np.min(values, where=values > low, initial=glance.high))
        # A base excess runs through -9, -8 and -7 without a break, and a change in grade through -1.
        apart = low >= 0 and (code < -1 or low > 1 or (header.is_amount and glance.high > 5))
        if apart or (code <= -99 and low > code / 3):
            found = code, low
    return found


def _high_codes(values: Floats, glance: Glance) -> tuple[float | None, float]:
    """Return the lowest of the codes above the real values, if there are any, and the highest real value."""
    found: tuple[float | None, float] = (None, glance.high)
    high = glance.high
    while high in HIGH_SENTINELS and glance.low < high:
        code, high = high, float(np.max(values, where=values < high, initial=glance.low))
        # A long-tailed measurement may reach 999 once; a code is used again and again.
        recurs = np.count_nonzero(values == code) >= 3
        if high < code * ((0.8 if code > 99 else 0.4) if recurs else 0.25):
            found = code, high
    return found
