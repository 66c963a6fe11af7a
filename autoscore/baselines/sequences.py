"""A long table of observations as one sequence per visit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import Floats, read_numbers
from autoscore.card.errors import InputError
from autoscore.card.names import find_columns
from autoscore.data.columns import Rows

MOST_STEPS = 48


@dataclass(frozen=True, eq=False)
class Sequences:
    """Every visit's steps in time order, end to end; visit `i` ends before `ends[i]`."""

    steps: NDArray[np.float32]
    ends: NDArray[np.intp]
    lengths: NDArray[np.intp]

    def padded(self, rows: Rows) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
        """Return these visits' latest steps, padded at the end, and the number that are real."""
        lengths = self.lengths[rows].clip(max=MOST_STEPS)
        at = (self.ends[rows] - lengths)[:, None] + np.arange(max(lengths.max(), 1))
        return self.steps.take(at, axis=0, mode="clip"), lengths


class SequenceFeatures:
    """Each step: the latest value of each measurement, whether it is new, the hour and the wait for it."""

    def __init__(self, observations: pd.DataFrame) -> None:
        keys = find_columns(observations.columns, ["row", "hours"], "The table of observations")
        self._scales: dict[str, tuple[float, float]] = {}
        for at, name in enumerate(observations.columns):
            values = _numbers(observations.iloc[:, at])
            if at not in keys and len(known := values[~np.isnan(values)]):
                self._scales[str(name)] = known.mean(), known.std() or 1.0
        if not self._scales:
            raise InputError("The table of observations holds no measurement beside `row` and `hours`.")

    def sequences(self, observations: pd.DataFrame, n_visits: int) -> Sequences:
        names = ["row", "hours", *self._scales]
        positions = find_columns(observations.columns, names, "The table of observations")
        row, hours = (_numbers(observations.iloc[:, at]) for at in positions[:2])
        if not ((row >= 0) & (row < n_visits) & (row % 1 == 0) & ~np.isnan(hours)).all():
            raise InputError(f"Every observation needs its `hours`, and a `row` from 0 to {n_visits - 1:,}.")
        order = np.lexsort((hours, row))
        visit, hours = row[order].astype(np.intp), hours[order]
        lengths = np.bincount(visit, minlength=n_visits)
        ends = lengths.cumsum()
        first, step = (ends - lengths)[visit], np.arange(len(visit))
        # One spare step, so that there is something to pad with when nothing was observed.
        steps = np.zeros((len(visit) + 1, 2 * len(self._scales) + 2), np.float32)
        steps[:-1, -1] = np.arcsinh(hours) / 2
        steps[:-1, -2] = np.where(step > first, np.arcsinh(np.diff(hours, prepend=0)), 0)
        for at, (position, (mean, spread)) in enumerate(
            zip(positions[2:], self._scales.values(), strict=True)
        ):
            values = ((_numbers(observations.iloc[:, position])[order] - mean) / spread).clip(-6, 6)
            latest = np.maximum.accumulate(np.where(np.isnan(values), -1, step))
            steps[:-1, 2 * at] = np.where(latest >= first, values[latest], 0)
            steps[:-1, 2 * at + 1] = latest == step
        return Sequences(steps, ends, lengths)


def _numbers(column: "pd.Series[float]") -> Floats:
    values = read_numbers(column)
    if np.isinf(values).any():
        cell = column.iloc[int(np.isinf(values).argmax())]
        raise InputError(f"The observation {column.name!r} holds {str(cell)[:60]!r}, which is not a number.")
    return values
