"""A measurement's label and unit, and the values that it can take."""

from dataclasses import dataclass

import numpy as np

from autoscore.card.errors import InputError
from autoscore.card.values import Floats
from autoscore.data.columns import Declared
from autoscore.data.headers import Header, parse_header
from autoscore.data.sampling import HIGH_SENTINELS, LOW_SENTINELS, Glance
from autoscore.data.vitals import candidates, declared_scale, plausible_scale, second_scale

Accepted = tuple[float | None, float | None]
_LARGEST = 1e15


@dataclass(frozen=True)
class Measure:
    """How a column of numbers is printed and checked. `vital` is its key, if it is a vital sign."""

    label: str
    unit: str
    accepted: Accepted
    vital: str = ""
    second_unit: str = ""


def describe_measure(name: str, values: Floats, glance: Glance, declared: Declared) -> Measure:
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
        label = declared.label or header.measurement or candidate.label
        return Measure(
            label, scale.unit, declared.accepted or scale.accepted, sign.key, second.unit if second else ""
        )
    label = declared.label or header.measurement or header.label
    return Measure(
        label, declared.unit or header.unit, declared.accepted or _accepted(header, values, glance)
    )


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
    """Shut out codes for "not recorded" that lie far from the real values, and negative counts."""
    low, high = glance.low, glance.high
    floor = ceiling = None
    positive = bool(header.measurement) or header.has("amount")
    while low in LOW_SENTINELS and low < high:
        above = float(np.min(values, where=values > low, initial=high))
        coded = above >= 0 or (above in LOW_SENTINELS and above < -1)
        if not (coded and (low < -1 or (positive and high > 5))) and not (low <= -99 and above > low / 3):
            break
        floor, low = low + 1, above
    while high in HIGH_SENTINELS and low < high:
        below = float(np.max(values, where=values < high, initial=low))
        # A long-tailed measurement may reach 999 once; a code is used again and again.
        apart = below < high / 3 or (
            below < 0.8 * high and np.count_nonzero(values == high) >= 3 and high > 99
        )
        if not apart and not (below == high - 1 and below in HIGH_SENTINELS):
            break
        ceiling, high = float(np.ceil(high - 1)), below
    sample = glance.sample
    nearly_positive = bool(header.measurement) and sample[len(sample) // 10] >= 0
    if (low >= 0 and (positive or floor is not None or glance.whole)) or nearly_positive:
        floor = 0
    if header.measurement.startswith("Pain score") and high <= 10:
        ceiling = 10 if high > 5 else ceiling
    return floor, ceiling
