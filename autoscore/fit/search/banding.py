"""One item's best bands and points, given what the other items leave unexplained.

A bin with gradient g and information h gains g b - h b^2 / 2 from the effect b, so its best effect is g / h.
Isotonic regression first pools the bins into the item's shape. Joining neighbouring pools keeps that shape, as
does rounding, so dynamic programming over the pools can then choose bands and points together.

The bedside rules are constraints on both steps. Effects never fall away from a normal core, whose band scores
nothing; a band that holds a danger sign scores; and gaps score from the typical patient's band to the worst.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.regression.parallel import kernel

Integers = NDArray[np.int64]

ANY, RISING, FALLING, VALLEY, ONE_TURN, UNORDERED = range(6)
# What is held of each bin, or pool of bins. A band that starts at it costs PRICE times the usual penalty.
GRADIENT, INFORMATION, PATIENTS, PRICE = range(4)
# A pool also has a role.
_ROLE, _CORE, _DANGER = 4, 1, 2
# Where few patients had a danger sign, its effect is drawn up towards this many log odds above the core, with
# this precision. That is as much evidence as a handful of events.
_DANGER_EFFECT, _DANGER_PRECISION = 1.0, 2.0
# Where zero points may lie, in points from the item's lowest effect so far.
_ORIGINS = (0.0, -0.35, 0.35, 1.0, -0.7)

# What one column's item must obey.
RULE = np.dtype(
    [
        ("start", np.int64),  # The position of its first bin among all the columns' bins.
        ("size", np.int64),  # Its bins, without the one for gaps that follows them.
        ("shape", np.int64),
        ("max_bands", np.int64),
        ("cap", np.int64),  # Its most points,
        ("least_cap", np.int64),  # and how far that may fall to meet a highest total.
        ("gap_points", np.int64),  # -1 unless they are given.
        ("core", np.int64),  # The bin of normal values, which overrules `shape`; or -1.
        ("low_danger", np.int64),  # With a core: the bins before this one hold a danger sign,
        ("high_danger", np.int64),  # and so do those from this one on.
        ("typical", np.int64),  # The bin whose score is the least that a gap may have; or -1.
        ("band_penalty", np.float64),
        ("turn_penalty", np.float64),
        ("fewest_patients", np.float64),
        ("has_gaps", np.bool_),
        ("fixed", np.bool_),  # Its points are given.
        ("must_score", np.bool_),
    ],
    align=True,
)
# The rows of an isotonic regression's table, after GRADIENT and INFORMATION.
_N_BINS, _GAIN_SO_FAR, _GAIN = 2, 3, 4


@kernel
def _isotonic(bins: Floats, first: int, count: int, way: int, sign: int, pools: Floats) -> int:
    """Pool adjacent violators over `count` bins from `first`, stepping by `way`, so that `sign` x effect rises.

    Fills a column of `pools` for each pool, and returns their number. `_GAIN_SO_FAR` is by bins covered.
    """
    n_pools, gain = 0, 0.0
    pools[_GAIN_SO_FAR, 0] = 0
    for done in range(count):
        g, h, n_bins = bins[GRADIENT, first + way * done], bins[INFORMATION, first + way * done], 1.0
        while n_pools:
            last = n_pools - 1
            if sign * (pools[GRADIENT, last] * h - g * pools[INFORMATION, last]) < 0:
                break
            g, h = g + pools[GRADIENT, last], h + pools[INFORMATION, last]
            n_bins += pools[_N_BINS, last]
            gain -= pools[_GAIN, last]
            n_pools = last
        pools[GRADIENT, n_pools], pools[INFORMATION, n_pools] = g, h
        pools[_N_BINS, n_pools], pools[_GAIN, n_pools] = n_bins, g * g / (2 * h)
        gain += pools[_GAIN, n_pools]
        pools[_GAIN_SO_FAR, done + 1] = gain
        n_pools += 1
    return n_pools


@kernel
def _shaped_pools(rule: Any, bins: Floats, pool_of: Integers) -> int:
    """Number each bin's pool, so that the pools' effects have the rule's shape; return how many there are."""
    size, shape = rule.size, rule.shape
    if shape == ANY:
        for at in range(size):
            pool_of[at] = at
        return int(size)
    if shape == UNORDERED:  # Levels are ranked by their effects.
        gradient, information = bins[GRADIENT], bins[INFORMATION]
        for at in range(size):
            for other in range(size):
                pool_of[at] += gradient[at] * information[other] > gradient[other] * information[at]
        return int(size)

    # Each arm is fitted from its own end to the turn. Sign -1 gives a valley, and 1 a peak.
    left, right = np.empty((5, size + 1)), np.empty((5, size + 1))
    zero, one = np.int64(0), np.int64(1)  # As plain integers, so that `_isotonic` is compiled once.
    sign, turn, best = one if shape == RISING else -one, size, -np.inf
    kinds_of_turn = 2 if shape == ONE_TURN else 1 if shape == VALLEY else 0
    for peaked in range(kinds_of_turn):
        inwards = 2 * peaked - one
        _isotonic(bins, zero, size, one, inwards, left)
        _isotonic(bins, size - 1, size, -one, inwards, right)
        for at in range(size + 1):
            gain = left[_GAIN_SO_FAR, at] + right[_GAIN_SO_FAR, size - at]
            if 0 < at < size:
                gain -= rule.turn_penalty * (1 + peaked)
            if gain > best:
                sign, turn, best = inwards, at, gain
    n_left = _isotonic(bins, zero, turn, one, sign, left)
    n_pools = n_left + _isotonic(bins, size - 1, size - turn, -one, sign, right)
    at = 0
    for pool in range(n_pools):
        n_bins = left[_N_BINS, pool] if pool < n_left else right[_N_BINS, n_pools - 1 - pool]
        for _ in range(int(n_bins)):
            pool_of[at] = pool
            at += 1
    return n_pools


@kernel
def _effects_around_core(rule: Any, bins: Floats, effects: Floats) -> None:
    """Give each bin its effect under isotonic regression, rising on both sides of the core."""
    core, one = rule.core, np.int64(1)
    arms, n_pools, taken = np.empty((2, 5, rule.size + 1)), np.zeros(2, np.int64), np.zeros(2, np.int64)
    n_pools[0] = _isotonic(bins, core - 1, core, -one, one, arms[0])
    n_pools[1] = _isotonic(bins, core + 1, rule.size - core - 1, one, one, arms[1])
    # The core takes in the lower of its neighbouring pools until neither lies below it.
    g, h = bins[GRADIENT, core], bins[INFORMATION, core]
    while True:
        lower, lowest = -1, g / h
        for arm in range(2):
            if taken[arm] < n_pools[arm]:
                effect = arms[arm, GRADIENT, taken[arm]] / arms[arm, INFORMATION, taken[arm]]
                if effect <= lowest:
                    lower, lowest = arm, effect
        if lower < 0:
            break
        g, h = g + arms[lower, GRADIENT, taken[lower]], h + arms[lower, INFORMATION, taken[lower]]
        taken[lower] += 1
    effects[core] = g / h
    for arm in range(2):
        at = core
        for pool in range(n_pools[arm]):
            for _ in range(int(arms[arm, _N_BINS, pool])):
                at += 2 * arm - 1
                own = arms[arm, GRADIENT, pool] / arms[arm, INFORMATION, pool]
                effects[at] = g / h if pool < taken[arm] else own


@kernel
def _pool_around_core(rule: Any, bins: Floats, whole: bool, pools: Floats, pool_of: Integers) -> int:
    """Pool the bins of an item with a core; return the number of pools. Danger signs count once points do."""
    effects, prior = np.empty(rule.size), np.zeros(rule.size)
    _effects_around_core(rule, bins, effects)
    for side in range(2 if whole else 0):
        start, stop = (rule.high_danger, rule.size) if side else (0, rule.low_danger)
        g, h = _DANGER_PRECISION * (effects[rule.core] + _DANGER_EFFECT), _DANGER_PRECISION
        for at in range(start, stop):
            g, h = g + bins[INFORMATION, at] * effects[at], h + bins[INFORMATION, at]
        for at in range(start, stop):
            effects[at] = max(effects[at], g / h)
            prior[at] = _DANGER_PRECISION / (stop - start)
    pool, was_danger = -1, False
    for at in range(rule.size):
        danger = prior[at] > 0
        if not at or effects[at] != effects[at - 1] or danger != was_danger:
            pool += 1
            pools[pool, PRICE] = bins[PRICE, at]
        pool_of[at], was_danger = pool, danger
        pools[pool, GRADIENT] += (bins[INFORMATION, at] + prior[at]) * effects[at]
        pools[pool, INFORMATION] += bins[INFORMATION, at] + prior[at]
        pools[pool, PATIENTS] += bins[PATIENTS, at]
        if danger or at == rule.core:
            pools[pool, _ROLE] = _DANGER if danger else _CORE
    return pool + 1


@kernel
def _pool(rule: Any, bins: Floats, whole: bool, pool_of: Integers) -> Floats:
    """Return a row for each pool of bins, and number each bin's pool."""
    pools = np.zeros((rule.size, 5))
    if rule.core >= 0:
        return pools[: _pool_around_core(rule, bins, whole, pools, pool_of)]
    n_pools = 1 if rule.fixed else _shaped_pools(rule, bins, pool_of)
    for at in range(rule.size):
        pool = pools[pool_of[at]]
        for summed in (GRADIENT, INFORMATION, PATIENTS):
            pool[summed] += bins[summed, at]
        pool[PRICE] = pool[PRICE] or bins[PRICE, at]
    return pools[:n_pools]


@kernel
def _best_bands(
    pools: Floats, rule: Any, most: int, penalty: float, per_point: float, origin: float, chosen: Floats
) -> None:
    """Join pools into at most `most` bands, by dynamic programming.

    `chosen` gets each pool's points, whose effect is `origin + per_point * points`. While `per_point` is 0 it
    gets the effect itself.
    """
    n = len(pools)
    best = np.full((n + 1, most + 1), -np.inf)  # By the pools covered, and the bands used.
    came_from, level = np.zeros((n + 1, most + 1), np.int64), np.empty((n + 1, n))
    best[0, 0] = 0
    for stop in range(1, n + 1):
        g, h, patients, roles = 0.0, 0.0, 0.0, 0
        for start in range(stop - 1, -1, -1):
            g += pools[start, GRADIENT]
            h += pools[start, INFORMATION]
            patients += pools[start, PATIENTS]
            roles |= int(pools[start, _ROLE])
            if roles == _CORE | _DANGER and rule.cap:
                break
            # The band of the core, or of a whole danger sign, is there however few patients it holds.
            low_sign = start == 0 and stop < n and pools[stop, _ROLE] != _DANGER
            high_sign = stop == n and start > 0 and pools[start - 1, _ROLE] != _DANGER
            needed = stop - start == n or roles == _CORE or (roles == _DANGER and (low_sign or high_sign))
            if h == 0 or (patients < rule.fewest_patients and not needed):
                continue
            effect = level[stop, start] = g / h
            if per_point:
                points = max(np.floor((effect - origin) / per_point + 0.5), 1 if roles == _DANGER else 0)
                level[stop, start] = 0 if roles == _CORE else min(points, rule.cap)
                effect = origin + per_point * level[stop, start]
            gain = effect * (g - h * effect / 2) - (penalty * pools[start, PRICE] if start else 0)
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
    _best_bands(pools, rule, np.int64(2), 1e-9, 0.0, 0.0, chosen)
    lower = min(chosen[0], chosen[-1])
    for pool in range(len(chosen)):
        chosen[pool] = chosen[pool] > lower


@kernel
def _score_gaps(rule: Any, wanted: float, whole: bool, scores: Floats) -> float:
    """Score the gaps, the last of `scores`, near `wanted`. Start whole points at zero; return the highest."""
    low, high = np.inf, -np.inf
    for at in range(rule.size):
        low, high = min(low, scores[at]), max(high, scores[at])
    gap = min(max(np.floor(wanted + 0.5), 0), rule.cap) if whole else wanted
    if rule.typical >= 0:
        gap = max(min(gap, high), scores[rule.typical])
    if not rule.has_gaps or (low == high and not rule.must_score):
        gap = low  # An item never earns its place just by having been recorded.
    if whole:
        floor = min(low, gap) if rule.gap_points < 0 else low
        if rule.fixed or (rule.has_gaps and rule.gap_points == 0):
            floor = 0
        for at in range(rule.size):
            scores[at] -= floor
        gap = rule.gap_points if rule.gap_points >= 0 else gap - floor
        high -= floor
    scores[rule.size] = gap
    return float(max(high, gap))


@kernel
def _line(bins: Floats, scores: Floats, n_bins: int, slope: float) -> tuple[float, float]:
    """Regress the first bins on `scores`: return the intercept, and the slope, which is fitted if given as 0."""
    h, hx, hxx, g, gx = 0.0, 0.0, 0.0, 0.0, 0.0
    for at in range(n_bins):
        h += bins[INFORMATION, at]
        hx += bins[INFORMATION, at] * scores[at]
        hxx += bins[INFORMATION, at] * scores[at] * scores[at]
        g += bins[GRADIENT, at]
        gx += bins[GRADIENT, at] * scores[at]
    slope = slope or max((gx - g * hx / h) / (hxx - hx * hx / h + 1e-9), 0)
    return (g - slope * hx) / h, slope


@kernel
def _gain(bins: Floats, effects: Floats, n_bins: int) -> float:
    """Return what the first bins gain from their effects, over the best effect that they could all share."""
    gain, g, h = 0.0, 0.0, 0.0
    for at in range(n_bins):
        gain += effects[at] * (bins[GRADIENT, at] - bins[INFORMATION, at] * effects[at] / 2)
        g, h = g + bins[GRADIENT, at], h + bins[INFORMATION, at]
    return gain - g * g / (2 * h)


@kernel
def fit_item(
    rule: Any, bins: Floats, per_point: float, effects: Floats, points: Floats
) -> tuple[float, float]:
    """Update an item's `effects`, and its `points` unless `per_point` is 0. The last bin holds the gaps.

    Returns its gain over an item that scores everyone alike, and the penalty for its bands.
    """
    size, n_bins, whole = rule.size, rule.size + rule.has_gaps, per_point > 0
    pool_of = np.zeros(size, np.int64)
    pools = _pool(rule, bins, whole, pool_of)
    chosen, scores, tried = np.zeros(len(pools)), np.zeros(size + 1), np.zeros(size + 1)
    gap_effect = bins[GRADIENT, size] / bins[INFORMATION, size]
    # Given points have no effect of their own until a point has one, so their gaps are left free until then.
    n_scored = size if rule.fixed and not whole else n_bins
    lowest = np.inf
    for at in range(size if rule.typical >= 0 else n_bins):
        lowest = min(lowest, effects[at])
    if rule.typical >= 0:  # Gaps that are tied to a band have moved the effects from the recorded values'.
        lowest += _line(bins, effects, size, 1.0)[0]

    best, best_gain, best_penalty = -np.inf, 0.0, 0.0
    plainly = rule.must_score and not rule.fixed and rule.core < 0
    for attempt in range(len(_ORIGINS) + plainly if whole else 1):
        origin = lowest + per_point * _ORIGINS[attempt % len(_ORIGINS)]
        wanted = (gap_effect - origin) / per_point if whole else gap_effect
        if attempt == len(_ORIGINS):
            _two_bands(pools, rule, chosen)
            wanted = 1.0 if gap_effect > _line(bins, np.zeros(n_bins), n_bins, 1.0)[0] else 0.0
        elif not rule.fixed:
            _best_bands(pools, rule, rule.max_bands, rule.band_penalty, per_point, origin, chosen)
        for at in range(size):
            scores[at] = points[at] if rule.fixed else chosen[pool_of[at]]
        top = _score_gaps(rule, wanted, whole, scores)
        intercept, slope = _line(bins, scores, n_scored, per_point or (0.0 if rule.fixed else 1.0))
        for at in range(size + 1):
            tried[at] = intercept + slope * scores[at] if at < n_scored else gap_effect

        gain, penalty = _gain(bins, tried, n_bins), 0.0
        for at in range(1, len(pools)):
            if chosen[at] != chosen[at - 1]:
                penalty += rule.band_penalty * pools[at, PRICE]
        if rule.typical >= 0 and rule.has_gaps and not (whole or rule.fixed):
            # An item is chosen for its recorded values: what it gains beyond them is taken back.
            penalty += max(gain - _gain(bins, scores, size), 0)
        merit = gain - penalty - (1e9 if whole and rule.must_score and top == 0 else 0)
        if merit > best:
            best, best_gain, best_penalty = merit, gain, penalty
            for at in range(size + 1):
                effects[at] = tried[at]
                if whole:
                    points[at] = scores[at]
    return best_gain, best_penalty
