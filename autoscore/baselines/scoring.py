"""One published score applied to one table. NaN stands for a gap, and `REFUSED` for an impossible value."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from autoscore.baselines.bedside import REFUSED, WORDS, Bedside
from autoscore.baselines.charts import Chart
from autoscore.card.cells import Floats
from autoscore.card.tally import Mask


def words(keys: Sequence[str]) -> str:
    """Name inputs as a clinician would.

    >>> words(["spo2", "on_oxygen", "acvpu"])
    'SpO2, oxygen and consciousness'
    """
    *others, last = (WORDS[key] for key in keys)
    return f"{', '.join(others)} and {last}" if others else last


def _sources(chart: Chart, bedside: Bedside, key: str) -> list[str]:
    stand_in = bedside.sources(chart.stand_ins[key].variable) if key in chart.stand_ins else []
    return bedside.sources(key) + stand_in


def lacking(chart: Chart, bedside: Bedside) -> list[str]:
    """Return the inputs that the table has no column for."""
    return [key for key in chart.inputs if not _sources(chart, bedside, key)]


class Scoring:
    """`parts` holds the points of each item that the table has, or a ratio's two measurements."""

    def __init__(self, chart: Chart, bedside: Bedside) -> None:
        self.chart, self.bedside = chart, bedside
        self.lacks = lacking(chart, bedside)
        self.label = f"{chart.title} without {words(self.lacks)} (partial)" if self.lacks else chart.title
        self.parts = {key: bedside.numbers(key) for key in chart.ratio}
        for item in chart.items:
            if item.variable not in self.lacks:
                points = bedside.points(item)
                if stand_in := chart.stand_ins.get(item.variable):
                    points = np.where(np.isnan(points), bedside.points(stand_in), points)
                self.parts[item.variable] = points
        if chart.spo2_scale_2 and "spo2" in self.parts and bedside.sources("spo2_scale"):
            scale, on_oxygen = bedside.numbers("spo2_scale"), self.parts.get("on_oxygen", 0) == 2
            air, oxygen = bedside.points(chart.spo2_scale_2.air), bedside.points(chart.spo2_scale_2.oxygen)
            conditions = [scale == REFUSED, (scale == 2) & on_oxygen, scale == 2]
            self.parts["spo2"] = np.select(conditions, [REFUSED, oxygen, air], self.parts["spo2"])

    @cached_property
    def total(self) -> Floats:
        if not self.chart.ratio:
            return np.asarray(sum(self.parts.values()))
        above, below = self.parts.values()
        return np.where(self.refused | ~(below > 0), np.nan, above) / np.where(below > 0, below, 1)

    @cached_property
    def refused(self) -> Mask:
        return np.asarray(np.any([part == REFUSED for part in self.parts.values()], axis=0))

    @property
    def highest_item(self) -> Floats:
        return np.asarray(np.max([np.nan_to_num(part, posinf=0) for part in self.parts.values()], axis=0))

    @cached_property
    def responses(self) -> NDArray[np.intp]:
        """Each row's position in the chart's responses; -1 where there is no total."""
        positions, highest = np.full(len(self.total), -1), self.highest_item
        for position, response in enumerate(self.chart.responses):
            if response.lowest is not None:
                positions[self.total >= response.lowest] = position
            if response.single_item is not None:
                positions[highest >= response.single_item] = position
        return np.where(np.isfinite(self.total), positions, -1)

    def sources(self, key: str) -> list[str]:
        """Return the vital signs behind one of `parts`."""
        scale = self.bedside.sources("spo2_scale") if key == "spo2" and self.chart.spo2_scale_2 else []
        return _sources(self.chart, self.bedside, key) + scale

    def refusal(self, row: int) -> str:
        keys = [
            key for part, values in self.parts.items() if values[row] == REFUSED for key in self.sources(part)
        ]
        return "; ".join(self.bedside.refusal(key, row) for key in keys if self.bedside.refused(key)[row])

    def refusals(self) -> NDArray[np.object_]:
        reasons = np.full(len(self.total), "", object)
        reasons[self.refused] = [self.refusal(int(row)) for row in np.flatnonzero(self.refused)]
        return reasons

    def not_recorded(self) -> NDArray[np.object_]:
        patterns = np.asarray(sum(np.isnan(part) * 2**at for at, part in enumerate(self.parts.values())))
        names = [
            "; ".join(key for at, key in enumerate(self.parts) if pattern >> at & 1)
            for pattern in range(2 ** len(self.parts))
        ]
        return np.array(names, object).take(patterns)
