"""The bedside rules for points that are fitted outside the search, as an order among an item's bands."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from autoscore.card.cells import Floats, Mask
from autoscore.card.expressions import CountItem, HighestItem, RatioItem
from autoscore.card.items import Item, LevelItem, NumericItem
from autoscore.data.columns import Column, LevelColumn
from autoscore.data.norms import Norms, level_scale, norms_of
from autoscore.fit.items import typical_band
from autoscore.fit.settings import CardSettings, Shape

# Ratios that are worse the higher they are: the shock indices, and the inverses of the oxygenation indices.
_RISING_RATIOS = {("heart_rate", "sbp"), ("heart_rate", "map"), ("fio2", "pao2"), ("fio2", "spo2")}

# A band, a worse one, and how many more points the worse must have.
Step = tuple[int, int, int]


def ratio_shape(item: RatioItem) -> Shape | None:
    """Return the way that a well-known ratio's points must run."""
    pair = tuple(item.inputs[name].measurement for name in item.ratio)
    return "rising" if pair in _RISING_RATIOS else "falling" if pair[::-1] in _RISING_RATIOS else None


@dataclass(frozen=True)
class Order:
    """What an item's points must obey. "Not recorded" scores from the `typical` band's points to the worst's."""

    steps: tuple[Step, ...] = ()
    typical: int | None = None

    @classmethod
    def of(cls, item: Item, column: Column, settings: CardSettings, *, adults: bool) -> Self:
        """An expression's own order holds even without the rules. A clinician's shape overrules theirs."""
        bands, shape = range(item.n_bands), settings.shapes.get(item.variable)
        steps: Iterable[Step] = ()
        if isinstance(item, HighestItem):
            steps = ((bands[-1], band, 0) for band in bands)
        elif isinstance(item, CountItem):
            steps = _along(bands, "rising")
        elif not settings.bedside_rules:
            return cls()
        elif isinstance(item, RatioItem):
            steps = _along(bands, shape or ratio_shape(item))
        elif isinstance(item, NumericItem):
            known = column if column.measurement else item
            norms = norms_of(known.measurement, known.unit, item.decimals, adults=adults)
            has_core = norms.core and shape in (None, norms.shape)
            steps = _core_steps(item, norms) if has_core else _along(bands, shape or norms.shape)
        elif len(item.levels) == 1 and item.other is None:  # A box that is ticked or left blank has no gaps.
            return cls()
        elif shape is None:
            steps = _scale_steps(item, column.measurement or item.measurement)
        return cls(tuple(steps), typical_band(item, column))

    def obeyed(self, points: Floats, free: Mask | None = None, point: float = 1) -> Floats:
        """Move the `free` points as little as the order needs. Each row is the bands and then "not recorded"."""
        points = points.copy()
        for better, worse, more in self.steps:
            if free is None or free[worse]:
                points[..., worse] = np.maximum(points[..., worse], points[..., better] + more * point)
        if self.typical is not None and (free is None or free[-1]):
            points[..., -1] = points[..., -1].clip(points[..., self.typical], points[..., :-1].max(axis=-1))
        return points


def _along(bands: range, shape: Shape | None) -> Iterator[Step]:
    path = bands if shape == "rising" else bands[::-1] if shape == "falling" else ()
    return ((better, worse, 0) for better, worse in pairwise(path))


def _core_steps(item: NumericItem, norms: Norms) -> Iterator[Step]:
    """From the core outwards points never fall, and a danger sign's band, or else the last, scores more."""
    assert norms.core
    core = int(np.searchsorted(item.edges, sum(norms.core) / 2, "right"))
    upwards = range(core, core + 1 if norms.high_may_protect else item.n_bands)
    for path, danger in ((range(core, -1, -1), norms.danger_low), (upwards, norms.scoring_high)):
        if danger is not None and len(path) > 1:
            band = int(np.searchsorted(item.edges, danger, "right"))
            yield core, path[1] if band == core else band, 1
        yield from _along(path, "rising")


def _scale_steps(item: LevelItem, measurement: str) -> Iterator[Step]:
    """Along a scale such as ACVPU points never fall, and a grave level scores more than the best."""
    nobody = np.empty(0, np.int16)
    column = LevelColumn(
        item.variable, nobody, item.levels, level_labels=item.level_labels, measurement=measurement
    )
    bands = item.locate_levels(item.levels).tolist()
    scale = [(bands[step.levels[0]], step.dangerous) for step in level_scale(column)]
    for (better, _), (worse, dangerous) in pairwise(scale):
        yield better, worse, 0
        if dangerous and worse != scale[0][0]:
            yield scale[0][0], worse, 1
