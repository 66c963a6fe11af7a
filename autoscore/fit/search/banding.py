"""One item's best bands and points, given what the other items leave unexplained.

A bin with `pull` g and `mass` h gains g v - h v^2 / 2 from the value v, so it wants v = g / h. The bins are
first pooled until they have the item's shape. Any merging of neighbouring pools keeps that shape, as does
rounding, so dynamic programming over the pools can then choose bands and points together.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.regression.parallel import kernel

Integers = NDArray[np.int64]

ANY, RISING, FALLING, VALLEY, ONE_TURN, UNORDERED = range(6)

# Where zero points may lie, in points from the item's lowest value so far.
_ORIGINS = (0.0, -0.35, 0.35, 1.0, -0.7)

# What one column's item must obey. `cap` is its most points, and may fall to `least_cap` to meet a highest total;
# `gap_points` is -1 unless they are given.
RULE = np.dtype(
    [(name, np.int64) for name in ("start", "size", "shape", "max_bands", "cap", "least_cap", "gap_points")]
    + [(name, np.float64) for name in ("band_cost", "turn_cost", "fewest_rows")]
    + [(name, np.bool_) for name in ("has_gaps", "fixed", "must_score")],
    align=True,
)


@kernel
def _monotone(pull: Floats, mass: Floats, first: int, count: int, way: int, sign: int, work: Floats) -> int:
    """Pool adjacent violators over `count` bins from `first`, stepping by `way`, so that `sign` x v rises.

    Returns how many pools. Rows of `work`: each pool's pull, mass and bins; each prefix's gain; each pool's.
    """
    pools, gain = 0, 0.0
    work[3, 0] = 0
    for done in range(count):
        g, h, width = pull[first + way * done], mass[first + way * done], 1.0
        while pools and sign * (work[0, pools - 1] * h - g * work[1, pools - 1]) >= 0:
            pools -= 1
            gain -= work[4, pools]
            g, h, width = g + work[0, pools], h + work[1, pools], width + work[2, pools]
        work[0, pools], work[1, pools], work[2, pools], work[4, pools] = g, h, width, g * g / (2 * h)
        gain += work[4, pools]
        work[3, done + 1] = gain
        pools += 1
    return pools


@kernel
def shaped_pools(rule: Any, pull: Floats, mass: Floats, pool_of: Integers) -> int:
    """Number each bin's pool, so that the pools' values have the rule's shape; return how many there are."""
    size, shape = rule.size, rule.shape
    if shape in (ANY, UNORDERED):
        for at in range(size):
            pool_of[at] = at if shape == ANY else 0
            for other in range(size if shape == UNORDERED else 0):
                lead = pull[at] * mass[other] - pull[other] * mass[at]
                pool_of[at] += lead > 0
        return int(size)
    left, right = np.empty((5, size + 1)), np.empty((5, size + 1))
    zero, one = np.int64(0), np.int64(1)  # As plain integers, so that `_monotone` is compiled once.
    sign, turn, best = one if shape == RISING else -one, size, -np.inf
    for way in range(0 if shape < VALLEY else 1 if shape == VALLEY else 2):
        outwards = 2 * way - one
        _monotone(pull, mass, zero, size, one, outwards, left)
        _monotone(pull, mass, size - 1, size, -one, outwards, right)
        for at in range(size + 1):
            gain = left[3, at] + right[3, size - at] - (rule.turn_cost * (1 + way) if 0 < at < size else 0)
            if gain > best:
                sign, turn, best = outwards, at, gain
    n_left = _monotone(pull, mass, zero, turn, one, sign, left)
    n_right = _monotone(pull, mass, size - 1, size - turn, -one, sign, right)
    at = 0
    for pool in range(n_left + n_right):
        for _ in range(int(left[2, pool] if pool < n_left else right[2, n_left + n_right - 1 - pool])):
            pool_of[at] = pool
            at += 1
    return n_left + n_right


@kernel
def best_bands(
    pools: Floats, rule: Any, most: int, cost: float, step: float, origin: float, chosen: Floats
) -> None:
    """Join pools (rows of pull, mass, patients, price of a cut below) into at most `most` bands.

    `chosen` gets each pool's points, which are worth `origin + step * points`, or its value if `step` is 0.
    """
    n = len(pools)
    best = np.full((n + 1, most + 1), -np.inf)
    came_from, level = np.zeros((n + 1, most + 1), np.int64), np.empty((n + 1, n))
    best[0, 0] = 0
    for stop in range(1, n + 1):
        g, h, patients = 0.0, 0.0, 0.0
        for start in range(stop - 1, -1, -1):
            g, h, patients = g + pools[start, 0], h + pools[start, 1], patients + pools[start, 2]
            if h == 0 or (patients < rule.fewest_rows and stop - start < n):
                continue
            value = level[stop, start] = g / h
            if step:
                level[stop, start] = min(max(np.floor((value - origin) / step + 0.5), 0), rule.cap)
                value = origin + step * level[stop, start]
            gain = value * (g - h * value / 2) - (cost * pools[start, 3] if start else 0)
            for bands in range(min(most, start + 1)):
                if best[start, bands] + gain > best[stop, bands + 1]:
                    best[stop, bands + 1], came_from[stop, bands + 1] = best[start, bands] + gain, start
    count = 1
    for bands in range(2, most + 1):
        if best[n, bands] > best[n, count]:
            count = bands
    stop = n
    for bands in range(count, 0, -1):
        start = came_from[stop, bands]
        for pool in range(start, stop):
            chosen[pool] = level[stop, start]
        stop = start


@kernel
def _two_bands(pools: Floats, rule: Any, chosen: Floats) -> None:
    """Give one point to the riskier side of the best single cut."""
    best_bands(pools, rule, np.int64(2), 1e-9, 0.0, 0.0, chosen)
    lower = min(chosen[0], chosen[-1])
    for pool in range(len(chosen)):
        chosen[pool] = chosen[pool] > lower


@kernel
def _add_gaps(rule: Any, wanted: float, whole: bool, trial: Floats) -> float:
    """Score the gaps, the last of `trial`, near `wanted`; give whole points a zero; return the highest."""
    low, high = np.inf, -np.inf
    for at in range(rule.size):
        low, high = min(low, trial[at]), max(high, trial[at])
    gap = min(max(np.floor(wanted + 0.5), 0), rule.cap) if whole else wanted
    if not rule.has_gaps or (low == high and not rule.must_score):
        gap = low  # An item earns its place by its values, and never just by having been recorded.
    if whole:
        floor = min(low, gap) if rule.gap_points < 0 else low
        if rule.fixed or (rule.has_gaps and rule.gap_points == 0):
            floor = 0
        for at in range(rule.size):
            trial[at] -= floor
        gap, high = rule.gap_points if rule.gap_points >= 0 else gap - floor, high - floor
    trial[rule.size] = gap
    return float(max(high, gap))


@kernel
def _line(pull: Floats, mass: Floats, trial: Floats, n_bins: int, slope: float) -> tuple[float, float]:
    """Return the best intercept for values of `slope` x `trial`, and the slope: the best one, if given 0."""
    weight, centre, linear, square, drift = 0.0, 0.0, 0.0, 0.0, 0.0
    for at in range(n_bins):
        weight, centre, drift = weight + mass[at], centre + mass[at] * trial[at], drift + pull[at]
        linear, square = linear + pull[at] * trial[at], square + mass[at] * trial[at] * trial[at]
    slope = slope or max((linear - drift * centre / weight) / (square - centre * centre / weight + 1e-9), 0)
    return (drift - slope * centre) / weight, slope


@kernel
def fit_item(
    rule: Any,
    pull: Floats,
    mass: Floats,
    rows: Floats,
    prices: Floats,
    step: float,
    values: Floats,
    points: Floats,
) -> tuple[float, float]:
    """Update an item's `values`, and its `points` unless `step` is 0. Returns its gain and its bands' cost.

    The gain is over an item that scores everyone alike. The last bin holds the gaps.
    """
    size, n_bins = rule.size, rule.size + rule.has_gaps
    pool_of = np.zeros(size, np.int64)
    n_pools = 1 if rule.fixed else shaped_pools(rule, pull, mass, pool_of)
    pools, chosen, trial = np.zeros((n_pools, 4)), np.zeros(n_pools), np.zeros(size + 1)
    total_pull, total_mass, lowest = 0.0, 0.0, np.inf
    for at in range(n_bins):
        total_pull, total_mass, lowest = total_pull + pull[at], total_mass + mass[at], min(lowest, values[at])
    for at in range(size):
        pool = pools[pool_of[at]]
        pool[0], pool[1], pool[2] = pool[0] + pull[at], pool[1] + mass[at], pool[2] + rows[at]
        pool[3] = pool[3] or prices[at]
    best, best_gain, best_cost, gap = -np.inf, 0.0, 0.0, pull[size] / mass[size]
    # Given points have no worth until there is a step, so their gaps are left free until then.
    n_scaled = size if rule.fixed and not step else n_bins
    for attempt in range(len(_ORIGINS) + (rule.must_score and not rule.fixed) if step else 1):
        origin = lowest + step * _ORIGINS[attempt % len(_ORIGINS)]
        wanted = (gap - origin) / step if step else gap
        if attempt == len(_ORIGINS):
            _two_bands(pools, rule, chosen)
            wanted = 1.0 if gap > total_pull / total_mass else 0.0
        elif not rule.fixed:
            best_bands(pools, rule, rule.max_bands, rule.band_cost, step, origin, chosen)
        for at in range(size):
            trial[at] = points[at] if rule.fixed else chosen[pool_of[at]]
        top = _add_gaps(rule, wanted, step > 0, trial)
        shift, slope = _line(pull, mass, trial, n_scaled, step or (0.0 if rule.fixed else 1.0))
        gain, cost = -total_pull * total_pull / (2 * total_mass), 0.0
        for at in range(n_bins):
            value = shift + slope * trial[at] if at < n_scaled else gap
            gain += value * (pull[at] - mass[at] * value / 2)
        for at in range(1, n_pools):
            cost += rule.band_cost * pools[at, 3] if chosen[at] != chosen[at - 1] else 0
        merit = gain - cost - (1e9 if step and rule.must_score and top == 0 else 0)
        if merit > best:
            best, best_gain, best_cost = merit, gain, cost
            for at in range(size + 1):
                values[at] = shift + slope * trial[at] if at < n_scaled else gap
                if step:
                    points[at] = trial[at]
    return best_gain, best_cost
