"""Units and their spellings, the catalogue of measurements, and the one rule for converting a value."""

import math
import re
import tomllib
from functools import cache, lru_cache
from importlib.resources import files
from typing import Annotated, Any
from unicodedata import normalize

import numpy as np
from pydantic import AliasChoices, BeforeValidator, Field

from autoscore.card.cells import Floats
from autoscore.card.errors import InputError
from autoscore.card.schema import Frozen, parse

Range = tuple[float, float]
_Words = Annotated[tuple[str, ...], BeforeValidator(str.split)]

# Per quantity and printed unit: its size in the first unit, and the spellings that `_plain` does not find.
_UNITS: dict[str, dict[str, tuple[float, str]]] = {
    "temperature": {"°C": (1, "oc cel celsius centigrade"), "°F": (5 / 9, "of fahrenheit")},
    "share": {"%": (1, "pct percent"), "fraction": (100, "frac proportion")},
    "pressure": {"mmHg": (1, "torr"), "kPa": (7.500617, ""), "cmH2O": (0.735559, "")},
    "rate": {"/min": (1, "bpm"), "beats/min": (1, ""), "breaths/min": (1, "br/min brpm rpm")},
    "mass": {"kg": (1, "kgs"), "g": (0.001, "grams"), "lb": (0.45359237, "lbs pounds")},
    "length": {"cm": (1, ""), "m": (100, "metres meters"), "mm": (0.1, ""), "in": (2.54, "inches")},
    "time": {
        "days": (1, "d day"),
        "minutes": (1 / 1440, "min"),
        "hours": (1 / 24, "h hrs hour"),
        "weeks": (7, "wk wks week"),
        "months": (365.25 / 12, "mo month"),
        "years": (365.25, "y yr yrs year"),
    },
    "mass concentration": {
        "g/L": (1, ""),
        "g/dL": (10, ""),
        "mg/dL": (0.01, ""),
        "mg/L": (0.001, ""),
        "ng/mL": (1e-6, "µg/l"),
        "ng/L": (1e-9, "pg/ml"),
    },
    "molar concentration": {"mmol/L": (1, "mmol millimolar"), "µmol/L": (0.001, "µmol micromolar")},
    "cell count": {"10^9/L": (1, "/nl"), "10^3/µL": (1, "k/µl thou/µl"), "/µL": (0.001, "")},
    "body mass index": {"kg/m²": (1, "kg/m^2")},
    "flow": {"L/min": (1, "lpm")},
}
# What writers of units vary, and the one form of each.
_VARIANTS = {
    r"per(?!cent)|^[1b]/": "/",
    r"deg(rees?)?|cells|[\s_°\[\]]": "",
    r"μ|micro|mc(?=[glm])": "u",
    r"minute": "min",
    r"mm3": "ul",
    r"^[x×*]?10[*^e]?(?=[39]/)": "10^",
    r"(?<=.)/": "",
}
# Only their case tells these from lengths.
_MOLAR = {"mM": "mmol/L", "uM": "µmol/L", "μM": "µmol/L"}
# How a unit starts, whether or not we know the rest. Mg is magnesium.
_UNIT_START = re.compile(
    r"(?!(?-i:Mg)|.*yy)(?:[°%]|[x×*]? ?10 ?[\^*e]|/ ?\w|(?:g|u|l)\s*[/%]"
    r"|(?:[munpμ]|mc|micro|milli|nano|pico)(?:g|grams?|mol|moles?|molar|eq|iu|kat|osm)(?![a-z])"
    r"|(?:[unμ]m|(?-i:pM)|[mdfuμ]l|mol|iu|gm|ms|secs?|seconds|oz|ft|mbar|kelvin|lakhs?)(?![a-z]))",
    re.I,
).match


@lru_cache(maxsize=4096)
def _plain(text: str) -> str:
    plain = normalize("NFKC", text).lower()
    for pattern, form in _VARIANTS.items():
        plain = re.sub(pattern, form, plain)
    return plain


_SPELLINGS = {
    _plain(spelling): unit
    for units in _UNITS.values()
    for unit, (_, others) in units.items()
    for spelling in (unit, *others.split())
}


def known_unit(text: str) -> str:
    """Return a unit as it is printed, or "" if it is not one that we know.

    >>> [known_unit(text) for text in ("deg F", "mm[Hg]", "micromol per l", "x10*9/L", "mM", "left")]
    ['°F', 'mmHg', 'µmol/L', '10^9/L', 'mmol/L', '']
    """
    return _MOLAR.get(normalize("NFKC", text).strip()) or _SPELLINGS.get(_plain(text), "")


def apparent_unit(text: str) -> str:
    """Return a known unit as it is printed, any other text that looks like a unit as it is, and else "".

    >>> [apparent_unit(text) for text in ("µM", "mg%", "mg/100 ml", "nM", "serum", "Mg", "day 1")]
    ['µmol/L', 'mg%', 'mg/100 ml', 'nM', '', '', '']
    """
    return known_unit(text) or (text if _UNIT_START(normalize("NFKC", text)) else "")


def unit_key(text: str) -> str:
    """Return the form in which units are compared, whether or not we know them."""
    return _plain(known_unit(text) or text)


class Scale(Frozen):
    """A measurement in one unit. scores/measurements.toml explains the fields."""

    unit: str
    decimals: int
    accepted: Range
    typical: Range
    usual: Range = Field(validation_alias=AliasChoices("usual", "accepted"))
    loinc: str = ""


def _by_unit(units: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"unit": unit, **facts} for unit, facts in units.items()]


def _by_word(levels: dict[str, list[str]]) -> dict[str, str]:
    return {word: level for level, words in levels.items() for word in words}


class KnownMeasurement(Frozen):
    """An entry of the catalogue. Numbers have `scales`, the standard first; `levels` gives each word's level."""

    key: str
    label: str
    names: _Words
    words: _Words = ()
    vital: bool = False
    keep_unit: bool
    scales: Annotated[tuple[Scale, ...], BeforeValidator(_by_unit)] = Field(default=(), alias="units")
    factors: dict[str, float] = {}
    levels: Annotated[dict[str, str], BeforeValidator(_by_word)] = {}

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
        if not self.scales or self.in_unit(0, unit) is None:
            return None
        standard = self.scales[0]
        ranges = {
            name: tuple(float(f"{end:.4g}") for end in convert(ends, self.unit, unit, self.key))
            for name, ends in standard.model_dump(include={"accepted", "typical", "usual"}).items()
        }
        decimals = standard.decimals + round(math.log10(standard.accepted[1] / ranges["accepted"][1]))
        return standard.replace(unit=known_unit(unit) or unit, decimals=min(max(decimals, 0), 6), **ranges)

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
    filled = (
        {"key": key, "names": key.replace("_", ""), "keep_unit": "units" not in entry} | entry
        for key, entry in score_data("measurements").items()
    )
    return {entry["key"]: parse(KnownMeasurement, entry) for entry in filled}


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
    return np.asarray(scaled.round(9))


def _ratio(source: str, target: str) -> float | None:
    """Return how many of `target` make one of `source`, if that does not depend on the substance."""
    if unit_key(source) == unit_key(target):
        return 1
    source, target = known_unit(source), known_unit(target)
    units = next((units for units in _UNITS.values() if source in units and target in units), None)
    return units[source][0] / units[target][0] if units else None


def _size(known: KnownMeasurement, unit: str) -> float | None:
    """Return how many of a measurement's standard unit make one of `unit`."""
    factors = {known.unit: 1, **known.factors}
    return next((ratio * factors[each] for each in factors if (ratio := _ratio(unit, each))), None)
