"""Candidate cut-offs for a measurement: round numbers near quantiles that reach into the tails."""

import math

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.regression.parallel import frozen, kernel

_TAIL = np.array([0.003, 0.008, 0.016, 0.028, 0.045, 0.07])
_QUANTILES = np.concatenate([_TAIL, np.linspace(0.1, 0.9, 19), 1 - _TAIL[::-1]])
_FEWEST_BEYOND = 5
_LARGEST_CUT = 1e15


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
    if len(cuts) < 5:
        return np.ones(len(cuts))
    spread = float(cuts[-1 - len(cuts) // 6] - cuts[len(cuts) // 6])
    most = max(spread / 7, 1e-300 if decimals is None else 10.0**-decimals)
    power = 10.0 ** math.floor(math.log10(most))
    steps = cuts / (5 * power if most >= 5 * power else power)
    return np.where(np.abs(steps - steps.round()) > 1e-6, 4.0, 1.0)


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
