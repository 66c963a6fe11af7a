"""Units and their spellings, the catalogue of measurements, and the one rule for converting a value."""

import math
import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.errors import InputError

Range = tuple[float, float]

# Per quantity and printed unit: its size in the first unit, and its other spellings.
_UNITS: dict[str, dict[str, tuple[float, str]]] = {
    "temperature": {"°C": (1, "c degc celsius centigrade"), "°F": (5 / 9, "f degf fahrenheit")},
    "share": {"%": (1, "pct percent"), "fraction": (100, "frac proportion")},
    "pressure": {"mmHg": (1, "torr"), "kPa": (7.500617, ""), "cmH2O": (0.735559, "")},
    "rate": {
        "/min": (1, "bpm permin perminute /minute 1/min"),
        "beats/min": (1, "beats/minute beatspermin beatsperminute"),
        "breaths/min": (1, "breaths/minute breathspermin breathsperminute"),
    },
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


def unit_key(text: str) -> str:
    """Return the form in which units are compared, whether or not we know them.

    >>> unit_key("x10*9/L") == unit_key("10^9/l"), unit_key("K/uL") == unit_key("k/µl")
    (True, True)
    """
    plain = "".join((known_unit(text) or text).lower().split()).replace("µ", "u").replace("μ", "u")
    return re.sub(r"^[x×*]?10[*^e]?(?=[39]/)", "10^", plain.replace("³", "3").replace("⁹", "9"))


@dataclass(frozen=True)
class Scale:
    """A measurement in one unit. scores/measurements.toml explains the fields."""

    unit: str
    decimals: int
    accepted: Range
    typical: Range
    usual: Range
    loinc: str = ""


@dataclass(frozen=True, eq=False)
class KnownMeasurement:
    """An entry of the catalogue. Numbers have `scales`, the standard first; `levels` gives each word's level."""

    key: str
    label: str
    names: tuple[str, ...]
    words: frozenset[str]
    vital: bool
    keep_unit: bool
    scales: tuple[Scale, ...]
    factors: dict[str, float]
    levels: dict[str, str]

    @property
    def unit(self) -> str:
        """The standard unit."""
        return self.scales[0].unit if self.scales else ""

    def in_unit(self, values: Any, unit: str) -> Floats | None:
        """Convert values from the standard unit; None if `unit` is unstated or is not one of this measurement's.

        >>> catalogue()["temp_c"].in_unit([35, 38], "°F").tolist(), catalogue()["lactate"].in_unit(2, "")
        ([95.0, 100.4], None)
        """
        try:
            return convert(values, self.unit, unit, self.key)
        except InputError:
            return None

    def scale_in(self, unit: str) -> Scale | None:
        """Return the ranges and precision in any unit that this measurement can have."""
        for scale in self.scales:
            if _ratio(unit, scale.unit) == 1:
                return scale
        if not self.scales:
            return None
        standard = self.scales[0]
        ends = self.in_unit([standard.accepted, standard.typical, standard.usual], unit)
        if ends is None:
            return None
        accepted, typical, usual = ((float(f"{low:.4g}"), float(f"{high:.4g}")) for low, high in ends)
        shift = round(math.log10(standard.accepted[1] / accepted[1]))
        return Scale(
            known_unit(unit) or unit, min(max(standard.decimals + shift, 0), 6), accepted, typical, usual
        )

    def loinc(self, unit: str) -> str:
        """Return the LOINC code of a result in this unit, or "" if we have none."""
        return next((scale.loinc for scale in self.scales if _ratio(unit, scale.unit)), "")


@cache
def score_data(name: str) -> dict[str, Any]:
    """Return one of the package's TOML files of clinical facts."""
    return tomllib.loads(files("autoscore.scores").joinpath(f"{name}.toml").read_text(encoding="utf-8"))


@cache
def catalogue() -> dict[str, KnownMeasurement]:
    """Return the measurements that we know, by key."""
    return {key: _known_measurement(key, entry) for key, entry in score_data("measurements").items()}


def _known_measurement(key: str, entry: dict[str, Any]) -> KnownMeasurement:
    scales = tuple(
        Scale(
            each["unit"],
            each["decimals"],
            tuple(each["accepted"]),
            tuple(each["typical"]),
            tuple(each.get("usual", each["accepted"])),
            each.get("loinc", entry.get("loinc", "")),
        )
        for each in entry.get("units", ())
    )
    return KnownMeasurement(
        key,
        entry["label"],
        names=tuple(entry.get("names", "").split()),
        words=frozenset(entry.get("words", "").split()),
        vital=entry.get("vital", False),
        keep_unit=entry.get("keep_unit", False),
        scales=scales,
        factors=entry.get("factors", {}),
        levels={word: level for level, words in entry.get("levels", {}).items() for word in words},
    )


def convert(values: Any, from_unit: str, to_unit: str, measurement: str = "") -> Floats:
    """Convert numbers, rounding off the error of binary arithmetic so that none slips below a cut-off.

    `measurement` is a key of the catalogue, which is needed where the factor depends on the substance.

    >>> convert([100.4, 98.6], "F", "°C").tolist(), convert([2], "mg/dL", "umol/L", "creatinine").tolist()
    ([38.0, 37.0], [176.8])
    """
    numbers = np.asarray(values, np.float64)
    if unit_key(from_unit) == unit_key(to_unit):
        return numbers
    source, target = known_unit(from_unit) or from_unit, known_unit(to_unit) or to_unit
    ratio = _ratio(source, target)
    if ratio is None and (known := catalogue().get(measurement)):
        if measurement == "urea" and _ratio(source, "mg/dL"):
            raise InputError(
                f"Urea in {source} may be urea itself or its nitrogen (BUN), which differ by a factor of 2.14. "
                "Give the unit as 'mg/dL urea' or 'mg/dL BUN'."
            )
        source_size, target_size = _size(known, source), _size(known, target)
        ratio = source_size / target_size if source_size and target_size else None
    if ratio is None:
        raise InputError(f"Cannot convert {from_unit!r} to {to_unit!r}. Convert the column in the file.")
    scaled = (numbers - 32 * (source == "°F")) * ratio + 32 * (target == "°F")
    rounded: Floats = np.round(scaled, 9)
    return rounded


def _ratio(source: str, target: str) -> float | None:
    """Return how many of `target` make one of `source`, if that does not depend on the substance."""
    if unit_key(source) == unit_key(target):
        return 1
    source, target = known_unit(source), known_unit(target)
    for units in _UNITS.values():
        if source in units and target in units:
            return units[source][0] / units[target][0]
    return None


def _size(known: KnownMeasurement, unit: str) -> float | None:
    """Return how many of a measurement's standard unit make one of `unit`."""
    for listed, factor in {known.unit: 1, **known.factors}.items():
        if ratio := _ratio(unit, listed):
            return ratio * factor
    return None
