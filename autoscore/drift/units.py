"""Finding the values of a vital sign that came in another unit than its item's."""

from typing import NamedTuple

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.items import NumericItem
from autoscore.card.tally import Mask
from autoscore.card.units import convert, known_unit
from autoscore.data.vitals import Scale, candidates, vital_signs

_WORDS = {"°F": "Fahrenheit", "°C": "Celsius", "%": "per cent", "fraction": "fractions"}
# One or two distinct values, such as 99.9, are more likely a code for "not recorded".
_FEWEST_DISTINCT = 3


class OtherUnit(NamedTuple):
    """The `rows` that are in another `unit`, and every value as it would be in the `expected` one."""

    unit: str
    expected: str
    rows: Mask
    converted: Floats

    @property
    def words(self) -> str:
        return ", not ".join(_WORDS.get(unit, unit) for unit in (self.unit, self.expected))


def other_unit(item: NumericItem, values: Floats) -> OtherUnit | None:
    """Look for values that are impossible in the item's unit, but ordinary in another.

    >>> item = NumericItem(variable="temp", cuts=(38,), points=(0, 1))
    >>> other_unit(item, np.array([37.0, 98.6, 100.4, 101])).words
    'Fahrenheit, not Celsius'
    """
    signs = [candidate.sign for name in (item.variable, item.title) for candidate in candidates(name)]
    if known_unit(item.unit) in ("°C", "°F"):
        signs.append(vital_signs()["temp_c"])
    for sign in signs:
        own = next((scale for scale in sign.scales if _is_own(scale, item)), None)
        if own is None:
            continue
        for scale in sign.scales:
            rows = _within(values, scale.typical) & ~_within(values, own.accepted)
            if len(np.unique(values[rows])) >= _FEWEST_DISTINCT:
                converted = convert(values, scale.unit, own.unit)
                converted = converted if item.decimals is None else converted.round(item.decimals)
                return OtherUnit(scale.unit, own.unit, rows, converted)
    return None


def _is_own(scale: Scale, item: NumericItem) -> bool:
    if item.unit:
        return known_unit(item.unit) == scale.unit
    return bool(item.cuts) and bool(_within(np.array(item.cuts), scale.accepted).all())


def _within(values: Floats, ends: tuple[float, float]) -> Mask:
    return (values >= ends[0]) & (values <= ends[1])
