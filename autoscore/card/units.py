"""Units of measurement: their usual spellings, and conversions that need no knowledge of the substance."""

from typing import Any

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.errors import InputError

# Per quantity and printed unit: its size in the first unit, and its other spellings.
_UNITS: dict[str, dict[str, tuple[float, str]]] = {
    "temperature": {"°C": (1, "c degc celsius centigrade"), "°F": (5 / 9, "f degf fahrenheit")},
    "share": {"%": (1, "pct percent"), "fraction": (100, "frac proportion")},
    "pressure": {"mmHg": (1, "torr"), "kPa": (7.500617, ""), "cmH2O": (0.735559, "")},
    "rate": {"/min": (1, "bpm permin perminute"), "beats/min": (1, ""), "breaths/min": (1, "")},
    "mass": {"kg": (1, "kgs"), "g": (0.001, "grams"), "lb": (0.45359237, "lbs pounds")},
    "length": {"cm": (1, ""), "m": (100, "metres meters"), "mm": (0.1, ""), "in": (2.54, "inches")},
    "time": {
        "days": (1, "d day"),
        "minutes": (1 / 1440, "min mins"),
        "hours": (1 / 24, "h hrs hour"),
        "weeks": (7, "wk wks week"),
        "months": (365.25 / 12, "mo month"),
        "years": (365.25, "y yr yrs year"),
    },
    "mass concentration": {
        "g/L": (1, "gl"),
        "g/dL": (10, "gdl"),
        "mg/dL": (0.01, "mgdl"),
        "mg/L": (0.001, "mgl"),
        "ng/mL": (1e-6, "ngml µg/l ug/l"),
        "ng/L": (1e-9, "ngl pg/ml pgml"),
    },
    "molar concentration": {"mmol/L": (1, "mmoll mmol"), "µmol/L": (0.001, "umol/l umoll umol μmol/l")},
    "flow": {"L/min": (1, "lpm lmin")},
}
_SPELLINGS = {
    spelling: unit
    for units in _UNITS.values()
    for unit, (_, others) in units.items()
    for spelling in (unit.lower().lstrip("°"), *others.split())
}


def known_unit(text: str) -> str:
    """Return a unit as it is printed, or "" if it is not one that we know.

    >>> known_unit("deg F"), known_unit("MMHG"), known_unit("left")
    ('°F', 'mmHg', '')
    """
    return _SPELLINGS.get("".join(text.lower().replace("degrees", "deg").split()).lstrip("°º"), "")


def convert(values: Any, from_unit: str, to_unit: str) -> Floats:
    """Convert numbers, rounding off the error of binary arithmetic so that none slips below a cut-off.

    >>> convert([100.4, 98.6], "F", "°C").tolist()
    [38.0, 37.0]
    """
    numbers = np.asarray(values, np.float64)
    source, target = known_unit(from_unit) or from_unit, known_unit(to_unit) or to_unit
    if source.lower() == target.lower():
        return numbers
    units = next((units for units in _UNITS.values() if source in units and target in units), None)
    if units is None:
        raise InputError(f"Cannot convert {from_unit!r} to {to_unit!r}. Convert the column in the file.")
    scaled = (numbers - 32 * (source == "°F")) * units[source][0] / units[target][0]
    rounded: Floats = np.round(scaled + 32 * (target == "°F"), 9)
    return rounded
