"""What is normal and what is dangerous in an adult, in the unit and precision of a column or an item."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.schema import Frozen, parse
from autoscore.card.units import catalogue, convert, score_data
from autoscore.data.columns import Column, LevelColumn, NumericColumn
from autoscore.data.headers import parse_header
from autoscore.data.vitals import standard_levels


class _Facts(Frozen):
    core: tuple[float, float] | None = None
    step: float | None = None
    danger_low: float | None = None
    danger_high: float | None = None
    high_may_protect: bool = False
    abnormal: Literal["high", "low"] | None = None
    order: tuple[str, ...] = ()
    danger_levels: tuple[str, ...] = ()


class BedsideFacts(Frozen):
    """The contents of scores/bedside.toml, which explains the fields."""

    adult_age: int
    fewest_for_strip: int
    commonest_sign: float
    measurements: dict[str, _Facts]


@cache
def bedside_facts() -> BedsideFacts:
    return parse(BedsideFacts, score_data("bedside"))


@dataclass(frozen=True)
class Norms:
    """One measurement's facts. `shape` is what its points must do where no `core` says more."""

    shape: Literal["rising", "falling", "u"] | None = None
    core: tuple[float, float] | None = None
    step: float | None = None
    danger_low: float | None = None
    danger_high: float | None = None
    high_may_protect: bool = False
    decimals: int = 0

    @property
    def low_cut(self) -> float | None:
        """The cut-off below which lies the low danger sign."""
        if self.danger_low is None:
            return None
        return round(self.danger_low + 10.0**-self.decimals, self.decimals)

    def is_normal_cut(self, cut: float) -> bool:
        """Say whether a cut-off splits the core, or lies on a side of it that is never abnormal."""
        if self.core is None:
            return False
        low, high = self.core
        return (low < cut or self.shape == "rising") and (cut <= high or self.shape == "falling")

    @property
    def scoring_high(self) -> float | None:
        """The high danger sign, if it must score."""
        return None if self.high_may_protect else self.danger_high


@cache
def norms_of(measurement: str, unit: str, decimals: int | None, *, adults: bool = True) -> Norms:
    """Return a measurement's norms. Only its shape is known for children, or in a unit that we cannot convert.

    >>> norms = norms_of("temp_c", "°F", 1)
    >>> norms.core, norms.step, norms.low_cut
    ((97.3, 99.0), 1.0, 95.1)
    """
    facts = bedside_facts().measurements.get(measurement)
    if facts is None:
        return Norms()
    known = catalogue()[measurement]
    shape: Literal["rising", "falling", "u"] | None = None
    if facts.abnormal:
        shape = "rising" if facts.abnormal == "high" else "falling"
    elif facts.core:
        shape = "falling" if facts.core[1] == known.scales[0].accepted[1] else "u"
    ends = known.in_unit([0, facts.step or 1], unit)
    if ends is None or not adults:
        return Norms(shape)
    if decimals is None:
        decimals = max(0, known.scales[0].decimals - round(np.log10((ends[1] - ends[0]) / (facts.step or 1))))

    def converted(value: float) -> float:
        return round(float(np.asarray(known.in_unit(value, unit))), decimals)

    return Norms(
        shape,
        core=facts.core and (converted(facts.core[0]), converted(facts.core[1])),
        step=facts.step and max(_nearest_round(float(ends[1] - ends[0])), 10.0**-decimals),
        danger_low=facts.danger_low and converted(facts.danger_low),
        danger_high=facts.danger_high and converted(facts.danger_high),
        high_may_protect=facts.high_may_protect,
        decimals=decimals,
    )


class ScaleStep(NamedTuple):
    """One step of a scale such as ACVPU: the positions of the column's levels that stand for it."""

    levels: tuple[int, ...]
    dangerous: bool


def level_scale(column: LevelColumn) -> list[ScaleStep]:
    """Return the steps from the best to the worst, if the column is a scale. Other levels follow the best."""
    facts = bedside_facts().measurements.get(column.measurement)
    if facts is None or not facts.order:
        return []
    standard = standard_levels(column)
    if facts.order[0] not in standard:
        return []
    steps = (
        ScaleStep(tuple(at for at, each in enumerate(standard) if each == name), name in facts.danger_levels)
        for name in (facts.order[0], None, *facts.order[1:])
    )
    return [step for step in steps if step.levels]


def age_column(columns: Iterable[Column]) -> NumericColumn | None:
    ages = (each for each in columns if isinstance(each, NumericColumn) and each.measurement == "age")
    return next(ages, None)


def _years(columns: Sequence[Column]) -> Floats | None:
    """Return the patients' ages, which a children's table may hold in months, weeks or days."""
    if age := age_column(columns):
        return age.values
    for column in columns:
        words = {*parse_header(column.name).words, column.unit} - {"patient", "in", ""}
        for unit in ("months", "weeks", "days"):
            if words == {"age", unit} and isinstance(column, NumericColumn):
                return convert(column.values, unit, "years")
    return None


def age_group(columns: Iterable[Column]) -> Literal["adults", "all ages", "children"]:
    """Say who the patients are. With no age they are taken for adults, and a few children for strays."""
    if (years := _years(list(columns))) is None:
        return "adults"
    children = np.count_nonzero(years < bedside_facts().adult_age)
    adults = np.count_nonzero(years >= bedside_facts().adult_age)
    return "children" if children > adults else "all ages" if children > adults / 100 else "adults"


def _nearest_round(step: float) -> float:
    """Return the least of 1, 2 or 5 times a power of ten that is no smaller: 0.9 °F becomes 1."""
    power = int(np.floor(np.log10(step) + 1e-9))
    return next(each for digit in (1, 2, 5, 10) if (each := float(f"{digit}e{power}")) >= step * (1 - 1e-9))
