"""A quick look at a column of numbers, on a fixed sample of its rows."""

from dataclasses import dataclass

import numpy as np

from autoscore.card.cells import Floats

SAMPLE = 600
# What files hold in place of a value that was not recorded.
LOW_SENTINELS = (-99999, -9999, -999, -99, -88, -77, -9, -8, -7, -1)
HIGH_SENTINELS = (999999, 99999, 9999, 9998, 999.9, 999, 998, 888, 777, 99)
_SCALES = 10.0 ** np.arange(5)[:, None]


def stride(rows: int, size: int = SAMPLE) -> slice:
    """Return evenly spread rows. The step is odd, so as not to fall in with pairs of rows."""
    return slice(None, None, rows // size | 1)


def sorted_sample(values: Floats) -> Floats:
    """Return some of the recorded values, in order."""
    sample = values[stride(len(values))]
    sample = sample[np.isfinite(sample)]
    if len(sample) < min(SAMPLE // 6, len(values) // 2):
        sample = values[np.isfinite(values)]
        sample = sample[stride(len(sample))]
    return np.sort(sample)


@dataclass(frozen=True, eq=False)
class Glance:
    """A column's exact ends, with a sorted sample and the number of different values in it."""

    low: float
    high: float
    sample: Floats
    distinct: int

    @property
    def decimals(self) -> int | None:
        """The decimals to which nearly all values are recorded; None if they are not rounded."""
        scaled = self.sample * _SCALES
        inexact = (np.abs(scaled - np.rint(scaled)) > 1e-7).sum(axis=1).tolist()
        tiny = max(-self.low, self.high) < 1e-4
        fitting = (places for places, count in enumerate(inexact) if count <= len(self.sample) // 50)
        return None if tiny else next(fitting, None)

    @property
    def whole(self) -> bool:
        return self.low % 1 == self.high % 1 == 0 and bool((self.sample == np.rint(self.sample)).all())


def glance_at(values: Floats) -> Glance:
    sample = sorted_sample(values)
    distinct = int(np.count_nonzero(sample[1:] != sample[:-1])) + bool(len(sample))
    return Glance(float(np.fmin.reduce(values)), float(np.fmax.reduce(values)), sample, distinct)
