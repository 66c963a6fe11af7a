"""Candidate cut-offs for a measurement: round numbers near quantiles that reach into the tails."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.data.norms import Norms
from autoscore.regression.parallel import frozen, kernel

_TAIL = np.array([0.003, 0.008, 0.016, 0.028, 0.045, 0.07])
_QUANTILES = np.concatenate([_TAIL, np.linspace(0.1, 0.9, 19), 1 - _TAIL[::-1]])
_FEWEST_BEYOND = 5
_LARGEST_CUT = 1e15
_FEWEST_FOR_GRID = 5
# Where most values lie within this many of the finest steps, a band may be a single value.
_LONGEST_SCALE = 12
# The log-likelihood that a rounder cut-off may lose against a true step.
_AS_GOOD = 4.0


def candidate_cuts(values: Floats, decimals: int | None) -> Floats:
    """Return rising cut-offs, none finer than the values are recorded.

    >>> candidate_cuts(np.repeat([0.0, 1, 2, 33], [900, 50, 30, 20]), 0).tolist()
    [1.0, 2.0, 30.0]
    """
    ordered = np.sort(values)
    ordered = ordered[: ordered.searchsorted(np.inf)]
    cuts = np.empty(2 * len(_QUANTILES))
    count = _round_cuts(ordered, _QUANTILES, -300 if decimals is None else -decimals, cuts)
    return cuts[:count]


def cut_prices(cuts: Floats, decimals: int | None) -> Floats:
    """Return 1 for a cut-off as round as a clinician would expect, given the spread, and 4 for others.

    >>> cut_prices(np.array([20.0, 33, 45, 60, 72, 80]), 0).tolist()
    [1.0, 4.0, 1.0, 1.0, 4.0, 1.0]
    """
    if len(cuts) < _FEWEST_FOR_GRID:
        return np.ones(len(cuts))
    steps = cuts / _round_below(_spread(cuts) / 7, decimals)
    return np.where(np.abs(steps - steps.round()) > 1e-6, 4.0, 1.0)


def _spread(cuts: Floats) -> float:
    return float(cuts[-1 - len(cuts) // 6] - cuts[len(cuts) // 6])


def _round_below(most: Any, decimals: int | None) -> Any:
    """Return the largest step of one or five times a power of ten, but none finer than the values."""
    most = np.maximum(most, 1e-300 if decimals is None else 10.0**-decimals)
    power = 10.0 ** np.floor(np.log10(most) + 1e-9)
    return np.where(most >= 5 * power, 5 * power, power)


def bedside_cuts(cuts: Floats, decimals: int | None, norms: Norms, steps: Sequence[float] = ()) -> Floats:
    """Move candidates onto a grid and out of the core, and add those of danger signs and true `steps`.

    Beyond the core the grid is counted from the danger sign, which gives the cut-offs of familiar charts.

    >>> pulse = Norms("u", core=(60, 79), step=10, danger_low=40, danger_high=131)
    >>> bedside_cuts(np.array([58.0, 65, 72, 90, 112]), 0, pulse).tolist()
    [41.0, 51.0, 81.0, 91.0, 111.0, 131.0]
    """
    finest = 10.0 ** -(decimals or 0)
    width = norms.step or _usual_width(cuts, decimals) or finest
    signs = [cut for cut in (norms.low_cut, norms.scoring_high) if cut is not None]
    if norms.core:
        cuts = np.concatenate([signs, *_around_core(cuts, width, norms.core, norms)])
    elif norms.step:
        cuts = np.rint(cuts / width) * width
    elif len(cuts) >= _FEWEST_FOR_GRID:
        # A skewed amount is told apart more finely near zero: 1, 2, 5, 10, 20, 30.
        skewed = cuts[len(cuts) // 6] > 0
        widths = np.minimum(width, _round_below(np.abs(cuts) / 2, decimals)) if skewed else width
        cuts = np.rint(cuts / widths) * widths
    cuts = _distinct(cuts)
    for step in steps:
        crowded = np.abs(cuts - step) < (norms.step or max(2 * finest, min(width, abs(step) / 4))) * (
            1 - 1e-9
        )
        in_core = norms.is_normal_cut(step)
        if not in_core and not np.isin(signs, cuts[crowded]).any():
            cuts = np.union1d(cuts[~crowded], [step])
    return cuts


def _usual_width(cuts: Floats, decimals: int | None) -> float | None:
    """Return the narrowest band, by the spread. Only on a short scale may a band be a single value."""
    if len(cuts) < _FEWEST_FOR_GRID:
        return None
    width = float(_round_below(_spread(cuts) / 7, decimals))
    single = decimals is not None and width < 1.5 * 10.0**-decimals
    return 2 * width if single and _spread(cuts) > _LONGEST_SCALE * width else width


def _around_core(cuts: Floats, width: float, core: tuple[float, float], norms: Norms) -> Iterator[Floats]:
    low, high = core
    if norms.shape != "rising":
        anchor = norms.low_cut or 0
        nearest = math.floor((low - anchor) / width + 1e-9)
        yield anchor + width * np.minimum(np.rint((cuts[cuts <= high] - anchor) / width), nearest)
    if norms.shape != "falling":
        anchor = norms.danger_high or 0
        nearest = math.floor((high - anchor) / width + 1e-9) + 1
        yield anchor + width * np.maximum(np.rint((cuts[cuts > low] - anchor) / width), nearest)


def _distinct(cuts: Floats) -> Floats:
    """Sort the cut-offs, each as it would be typed."""
    largest = max(np.abs(cuts).max(initial=0), 1e-9)
    return np.unique(cuts.round(12 - math.ceil(math.log10(largest))) + 0)


def true_step(
    values: Floats,
    response: Floats,
    information: Floats,
    cuts: Floats,
    decimals: int | None,
    least_gain: float,
) -> float | None:
    """Find where risk jumps among these rows, if a jump gains `least_gain` more than a slope or any of `cuts`.

    `response` is each row's working log odds. Of the cut-offs that fit about as well, the roundest is returned.
    """
    order = np.argsort(values)
    values, information = values[order], information[order]
    gradient = information * centred(response[order], information)
    below, weight = (np.append(0, each.cumsum()) for each in (gradient, information))

    def gains(tried: Floats) -> Floats:
        at = values.searchsorted(tried)
        return np.asarray(below[at] ** 2 * (1 / (weight[at] + 1) + 1 / (weight[-1] - weight[at] + 1)) / 2)

    by_value = gains(values)
    best, aim = by_value.max(), values[by_value.argmax()]
    along = centred(values, information)
    slope = (gradient @ along) ** 2 / (2 * information @ along**2 + 1e-300)
    if best < max(slope, gains(cuts).max()) + least_gain:
        return None
    coarsest = math.floor(math.log10(values[-1] - values[0])) + 1
    for power in range(coarsest, (coarsest - 8 if decimals is None else -decimals) - 1, -1):
        for step in (5 * 10.0**power, 10.0**power):
            tried = _distinct(step * (np.floor(aim / step) + np.arange(2)))
            if gains(tried).max() > best - _AS_GOOD:
                return float(tried[gains(tried).argmax()])
    return None


def centred(values: Floats, weights: Floats) -> Floats:
    return np.asarray(values - (weights * values).sum() / (weights.sum() + 1e-300))


def bin_values(values: Floats, cuts: Floats, codes: NDArray[np.uint8]) -> None:
    """Write how many cut-offs lie at or below each value; a gap gets one more than any value can."""
    _count_cuts(frozen(values), cuts, codes)


@kernel
def _round_cuts(ordered: Floats, quantiles: Floats, finest: int, cuts: Floats) -> int:
    """Place a boundary by each quantile, then move it to the roundest number short of its neighbours."""
    n = len(ordered)
    places = np.zeros(len(cuts) + 2, np.int64)
    n_places = 1
    for quantile in quantiles:
        if n < 2:
            break
        spare = min(_FEWEST_BEYOND, n // 2)
        at = min(max(int(quantile * n), spare), n - spare)
        if at < places[n_places - 1]:
            continue
        first, last = at, at
        while first > 0 and ordered[first - 1] == ordered[at]:
            first -= 1
        while last < n and ordered[last] == ordered[at]:
            last += 1
        # A value that many patients share, such as a count of zero, gets a boundary on both sides.
        for place in (first, last if last - first > n * min(0.04, quantile, 1 - quantile) + 1 else n):
            if places[n_places - 1] < place < n:
                places[n_places] = place
                n_places += 1
    places[n_places] = n
    count = 0
    for at in range(1, n_places):
        low = ordered[(places[at - 1] + places[at] - 1) // 2]
        high = ordered[(places[at] + places[at + 1] - 1) // 2]
        cut = aim = ordered[places[at]]
        if not low < high or max(abs(low), abs(high)) > _LARGEST_CUT:
            continue
        power = math.floor(math.log10(max(abs(low), abs(high)))) + 1
        for attempt in range(32):
            digit, exponent = (5.0, power - 1 - attempt // 2) if attempt % 2 else (1.0, power - attempt // 2)
            if exponent < finest:
                break
            # Dividing by a whole power of ten gives the same number as typing the decimal.
            up, down = 10.0 ** float(max(exponent, 0)), 10.0 ** float(max(-exponent, 0))
            steps = np.floor(aim * down / (digit * up))
            below, above = steps * digit * up / down, (steps + 1) * digit * up / down
            if low < below <= high or low < above <= high:
                cut = below if low < below <= high and (above > high or aim - below <= above - aim) else above
                break
        cuts[count] = cut
        count += 1
    return count


@kernel
def _count_cuts(values: Floats, cuts: Floats, codes: NDArray[np.uint8]) -> None:
    """Compare a block of values with eight cut-offs at a time, which the compiler does side by side."""
    padded = np.full(len(cuts) + 8, np.nan)
    for at in range(len(cuts)):
        padded[at] = cuts[at]
    counts = np.empty(512, np.int64)
    for start in range(0, len(values), 512):
        block, written = values[start : start + 512], codes[start : start + 512]
        for row in range(len(block)):
            counts[row] = len(cuts) + 1 if block[row] != block[row] else 0
        for at in range(0, len(cuts), 8):
            a, b, c, d = padded[at], padded[at + 1], padded[at + 2], padded[at + 3]
            e, f, g, h = padded[at + 4], padded[at + 5], padded[at + 6], padded[at + 7]
            for row in range(len(block)):
                x = block[row]
                counts[row] += (x >= a) + (x >= b) + (x >= c) + (x >= d)
                counts[row] += (x >= e) + (x >= f) + (x >= g) + (x >= h)
        for row in range(len(block)):
            written[row] = counts[row]
