"""A measurement's label and unit, and the values that it can take."""

from dataclasses import dataclass

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.errors import InputError
from autoscore.data.columns import HIGH_SENTINELS, LOW_SENTINELS, Declared, Glance
from autoscore.data.headers import Header, parse_header
from autoscore.data.vitals import candidates, declared_scale, plausible_scale, second_scale

Accepted = tuple[float | None, float | None]
_LARGEST = 1e15


@dataclass(frozen=True)
class NumberFacts:
    """How a column of numbers is printed and checked. `vital` is its key, if it is a vital sign."""

    label: str
    unit: str
    accepted: Accepted
    vital: str = ""
    second_unit: str = ""
    measurement: str = ""


def number_facts(name: str, values: Floats, glance: Glance, declared: Declared) -> NumberFacts:
    """Describe a column by what was declared, or else by its name and values."""
    header = parse_header(name)
    if declared.accepted and declared.accepted[0] > declared.accepted[1]:
        raise InputError(f"The accepted range of {name!r} must give its lower end first.")
    for candidate in candidates(name, declared.vital):
        sign = candidate.sign
        if not sign.scales:
            continue
        if declared.vital:
            scale = declared_scale(sign, glance.sample, declared.unit or "", name)
        elif (found := plausible_scale(sign, glance.sample, declared.unit or header.unit)) is None:
            continue
        else:
            scale = declared_scale(sign, glance.sample, declared.unit, name) if declared.unit else found
        second = second_scale(sign, scale, glance.sample)
        label = declared.label or header.measurement_label or candidate.label
        return NumberFacts(
            label,
            scale.unit,
            declared.accepted or scale.accepted,
            sign.key,
            second.unit if second else "",
            sign.key,
        )
    label = declared.label or header.measurement_label or header.label
    accepted = declared.accepted or _accepted(header, values, glance)
    return NumberFacts(label, declared.unit or header.unit, accepted, measurement=header.measurement)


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


def _accepted(header: Header, values: Floats, glance: Glance) -> Accepted:
    """Shut out codes for "not recorded" that lie far from the real values, and negative amounts."""
    code, low = _low_codes(header, values, glance)
    floor = None if code is None else code + 1
    # A logarithm or a z-score may keep a measurement's name.
    nearly_positive = bool(header.measurement) and glance.sample[len(glance.sample) // 200] >= 0
    if nearly_positive or (low >= 0 and (header.is_amount or code is not None or glance.whole)):
        floor = 0
    code, high = _high_codes(values, glance)
    if header.measurement == "pain" and 5 < high <= 10:
        return floor, 10
    return floor, None if code is None else float(np.ceil(code - 1))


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
