"""95% intervals that treat the patient, not the row, as what was sampled."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from autoscore.card.cells import Floats
from autoscore.data.columns import Rows
from autoscore.data.splits import patient_codes
from autoscore.evaluate.ranks import Codes, ratio

Z = 1.959963984540054
RESAMPLES = 1000
MOST_BLOCKS = 1000


class Estimate(NamedTuple):
    """A figure with its 95% interval. NaN is a gap."""

    estimate: float = math.nan
    lower: float = math.nan
    upper: float = math.nan


class Linear(NamedTuple):
    """A statistic with each row's influence on it, from which its standard error follows."""

    value: float
    influence: Floats

    @staticmethod
    def gap(size: int) -> "Linear":
        return Linear(math.nan, np.full(size, np.nan))

    def minus(self, other: "Linear") -> "Linear":
        return Linear(self.value - other.value, self.influence - other.influence)


def weighted_mean(parts: Sequence[Linear], weights: ArrayLike) -> Linear:
    """Average several statistics of the same rows."""
    shares = ratio(weights, np.sum(np.asarray(weights)))
    value = sum(share * part.value for share, part in zip(shares, parts, strict=True))
    influence = sum(share * part.influence for share, part in zip(shares, parts, strict=True))
    return Linear(float(value), np.asarray(influence))


class Sample:
    """Which rows belong to one patient, and the intervals that follow.

    For resampling, patients are dealt at random into at most 1,000 blocks, and blocks are drawn. Blocks are
    independent and alike just as patients are, so the spread is the same, but a resample costs no more for
    a million rows than for a thousand. Samples of the same rows and seed draw the same resamples.
    """

    def __init__(self, size: int, patients: ArrayLike | None = None, seed: int = 0) -> None:
        codes = None if patients is None else patient_codes(patients)
        self.size, self.seed = size, seed
        self.n_patients = size if codes is None else int(codes.max(initial=-1)) + 1
        self.patients = codes if self.n_patients < size else None
        self.n_blocks = max(1, min(self.n_patients, MOST_BLOCKS))

    def take(self, rows: Rows) -> "Sample":
        size = int(rows.sum()) if rows.dtype == bool else len(rows)
        return Sample(size, None if self.patients is None else self.patients[rows], self.seed)

    def error(self, statistic: Linear) -> float:
        """Return the standard error; NaN if the rows show no spread, as an interval would then be false."""
        influence = statistic.influence
        if self.patients is not None:
            influence = np.bincount(self.patients, influence).astype(float, copy=False)
        error = math.sqrt(np.square(influence).sum())
        return error if error > 1e-12 and self.n_patients > 1 else math.nan

    def interval(
        self, statistic: Linear, scale: Literal["plain", "share", "log", "logit"] = "plain"
    ) -> Estimate:
        """Return the normal interval, formed on `scale`. That of a share is plain, and cut at 0 and 1."""
        value = statistic.value
        reach = Z * self.error(statistic) * np.array([-1, 1])
        with np.errstate(all="ignore"):
            if scale == "log":
                ends = value * np.exp(ratio(reach, value))
            elif scale == "logit":
                ends = value / (value + (1 - value) * np.exp(-ratio(reach, value * (1 - value))))
            else:
                ends = np.clip(value + reach, 0, 1) if scale == "share" else value + reach
        return Estimate(value, *ends.tolist())

    def p_value(self, difference: Linear) -> float:
        """Return the two-sided p of a difference from 0."""
        return two_sided_p(difference.value / self.error(difference))

    @cached_property
    def _blocks(self) -> Codes:
        blocks = np.random.default_rng([self.seed, 0]).permutation(self.n_patients) % self.n_blocks
        return blocks if self.patients is None else blocks[self.patients]

    def counts(self, cells: Codes, n_cells: int, weights: Floats | None = None) -> Floats:
        """Count the rows of each block (first axis) in each cell."""
        counts = np.bincount(self._blocks * n_cells + cells, weights, self.n_blocks * n_cells)
        return counts.reshape(self.n_blocks, n_cells).astype(np.float64)

    def resampled(self, counts: Floats) -> Floats:
        """Turn whole `counts` by block into the counts of each bootstrap resample."""
        return _add_up(_draws(self.n_blocks, self.seed), counts)

    def halved(self, counts: Floats) -> Floats:
        """Turn whole `counts` by block into the counts of random halves of the patients."""
        return _add_up(_coins(self.n_blocks, self.seed), counts)

    def share(self, part: Floats, whole: Floats) -> tuple[Floats, Floats, Floats]:
        """Return shares, with Wilson's interval, from counts by block.

        Where patients repeat or rows are weighted, the count is cut to that of equally informative
        independent rows.
        """
        from statsmodels.stats.proportion import proportion_confint

        size = whole.sum(axis=0)
        share = np.clip(ratio(part.sum(axis=0), size), 0, 1)
        if self.patients is not None or (size % 1).any():
            variance = ratio(np.square(part - share * whole).sum(axis=0), size**2)
            blocks = np.count_nonzero(whole, axis=0)
            size = np.minimum(size, np.where(variance > 1e-20, ratio(share * (1 - share), variance), blocks))
        with np.errstate(divide="ignore", invalid="ignore"):
            lower, upper = proportion_confint(share * size, size, method="wilson")
        return share, np.minimum(lower, share), np.maximum(upper, share)


def two_sided_p(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def percentile_interval(value: float, resamples: Floats) -> Estimate:
    """Return the bootstrap interval; a gap if the resamples do not vary, or over a tenth are undefined."""
    defined = resamples[~np.isnan(resamples)]
    if math.isnan(value) or len(defined) < 0.9 * len(resamples) or np.ptp(defined) < 1e-12:
        return Estimate(value)
    return Estimate(value, *np.quantile(defined, [0.025, 0.975]).tolist())


def _add_up(times: NDArray[np.float32], counts: Floats) -> Floats:
    # Whole numbers below 2**24 add up exactly in single precision, in any order and so on any threads.
    kind = np.float32 if np.abs(counts).sum() < 2**23 else np.float64
    sums = times.astype(kind, copy=False) @ counts.reshape(len(counts), -1).astype(kind)
    return np.asarray(sums, np.float64).reshape(len(times), *counts.shape[1:])


@lru_cache(maxsize=4)
def _draws(n_blocks: int, seed: int) -> NDArray[np.float32]:
    picks = np.random.default_rng([seed, 1]).integers(n_blocks, size=(RESAMPLES, n_blocks))
    picks += n_blocks * np.arange(RESAMPLES)[:, None]
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(np.float32)


@lru_cache(maxsize=4)
def _coins(n_blocks: int, seed: int) -> NDArray[np.float32]:
    return np.random.default_rng([seed, 2]).integers(2, size=(RESAMPLES, n_blocks)).astype(np.float32)
