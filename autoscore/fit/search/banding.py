"""One item's best bands and points, given what the other items leave unexplained.

A bin with `pull` g and `mass` h gains g v - h v^2 / 2 from the value v, so it wants v = g / h. The bins are
first pooled until they have the item's shape. Any merging of neighbouring pools keeps that shape, as does
rounding, so dynamic programming over the pools can then choose bands and points together.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoscore.card.values import Floats
from autoscore.fit.search.machine import kernel

Integers = NDArray[np.int64]

ANY, RISING, FALLING, VALLEY, ONE_TURN, UNORDERED = range(6)

# What one column's item must obey. `cap` is its most points; `gap_points` is -1 unless they are given.
RULE = np.dtype(
    [(name, np.int64) for name in ("start", "size", "shape", "max_bands", "cap", "least_cap", "gap_points")]
    + [(name, np.float64) for name in ("band_cost", "turn_cost", "fewest_rows")]
    + [(name, np.bool_) for name in ("has_gaps", "fixed", "must_score")],
    align=True,
)


@kernel
def _monotone(pull: Floats, mass: Floats, first: int, count: int, way: int, sign: int, work: Floats) -> int:
    """Pool adjacent violators over `count` bins from `first`, stepping by `way`, so that `sign` x v rises.

    Returns the number of pools. Rows of `work`: each pool's pull, mass and bins; the gain of each prefix.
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
) -> int:
    """Join pools (rows of pull, mass, patients) into at most `most` bands; return how many.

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
            gain = value * (g - h * value / 2) - cost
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
    return count


@kernel
def fit_item(
    rule: Any, pull: Floats, mass: Floats, rows: Floats, step: float, values: Floats, points: Floats
) -> tuple[float, float]:
    """Update an item's `values`, and its `points` unless `step` is 0. Returns its gain and its bands' cost.

    The gain is over an item that scores everyone alike. The last bin holds the gaps.
    """
    size = rule.size
    pool_of = np.zeros(size, np.int64)
    n_pools = 1 if rule.fixed else shaped_pools(rule, pull, mass, pool_of)
    pools, chosen, trial = np.zeros((n_pools, 3)), np.zeros(n_pools), np.zeros(size + 1)
    total_pull, total_mass, lowest = 0.0, 0.0, np.inf
    n_bins = size + rule.has_gaps
    for at in range(n_bins):
        total_pull, total_mass, lowest = total_pull + pull[at], total_mass + mass[at], min(lowest, values[at])
        if at < size:
            pools[pool_of[at], 0] += pull[at]
            pools[pool_of[at], 1] += mass[at]
            pools[pool_of[at], 2] += rows[at]
    best, best_cost = -np.inf, 0.0
    # Whole points are tried from several origins; then, if the item must score, as two bands a point apart.
    for attempt in range(6 if step else 1):
        origin = lowest + step * (0.0, -0.35, 0.35, 1.0, -0.7, 0.0)[attempt]
        if attempt == 5 and (rule.fixed or not rule.must_score):
            break
        count = 1
        if not rule.fixed:
            most, cost = (2, 1e-9) if attempt == 5 else (rule.max_bands, rule.band_cost)
            count = best_bands(pools, rule, most, cost, 0.0 if attempt == 5 else step, origin, chosen)
        low, high = np.inf, -np.inf
        for at in range(size):
            trial[at] = points[at] if rule.fixed else chosen[pool_of[at]]
            low, high = min(low, trial[at]), max(high, trial[at])
        gap = pull[size] / mass[size]
        if attempt == 5:
            for at in range(size):
                trial[at] = trial[at] > low
            gap, low, high = gap > (low + high) / 2, 0.0, 1.0 if high > low else 0.0
        elif step:
            gap = min(max(np.floor((gap - origin) / step + 0.5), 0), rule.cap)
        if step:
            floor = min(low, gap) if rule.has_gaps and rule.gap_points < 0 else low
            floor = 0 if rule.fixed or (rule.has_gaps and rule.gap_points == 0) else floor
            for at in range(size):
                trial[at] -= floor
            gap = rule.gap_points if rule.gap_points >= 0 else gap - floor if rule.has_gaps else 0
            high = max(high - floor, gap)
        trial[size] = gap
        # Points are worth `step` each. Without a step, given points are worth whatever suits them best.
        fitted = size if rule.fixed and not step else n_bins
        weight, centre, linear, square, drift = 0.0, 0.0, 0.0, 0.0, 0.0
        for at in range(fitted):
            weight, centre, drift = weight + mass[at], centre + mass[at] * trial[at], drift + pull[at]
            linear, square = linear + pull[at] * trial[at], square + mass[at] * trial[at] ** 2
        worth = step or 1.0
        if rule.fixed and not step:
            worth = max((linear - drift * centre / weight) / (square - centre**2 / weight + 1e-9), 0)
        shift = (drift - worth * centre) / weight
        gain = -(total_pull**2) / (2 * total_mass)
        for at in range(n_bins):
            value = shift + worth * trial[at] if at < fitted else gap
            gain += value * (pull[at] - mass[at] * value / 2)
        cost = rule.band_cost * (count - 1) + (1e9 if step and rule.must_score and high == 0 else 0)
        if gain - cost > best - best_cost:
            best, best_cost = gain, cost
            for at in range(size + 1):
                values[at] = shift + worth * trial[at] if at < fitted else 0 if at >= n_bins else gap
                if step:
                    points[at] = trial[at]
    return best, best_cost % 1e9
