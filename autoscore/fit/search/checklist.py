"""A checklist: one item of several ticks, a point each, chosen one by one for what the other items leave."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autoscore.card.cells import Floats, Mask
from autoscore.card.conditions import Condition
from autoscore.card.expressions import CountItem
from autoscore.data.columns import Rows
from autoscore.data.norms import Norms
from autoscore.fit.items import column_input
from autoscore.fit.search.bins import Binned, BinnedTable
from autoscore.fit.search.objective import Objective, Rules, Trial

MOST_TICKS = 8
# The effects of a point that are tried, in log odds or log hazard.
_TICK_EFFECTS = (0.15, 0.22, 0.32, 0.45, 0.65)
_LEAST_SHARE_TICKED = 0.01
# A tick's input lists all of its column's levels.
_MOST_LEVELS = 12


@dataclass(frozen=True, eq=False)
class Tick:
    """The bins of one column that score a point. A gap never does, and nor does the typical patient."""

    column: int
    bins: Mask


def possible_ticks(table: BinnedTable) -> list[Tick]:
    """Return every level, and every tail of a measurement or a scale, that the rules allow to be a tick."""
    fewest = _LEAST_SHARE_TICKED * table.codes.shape[1]
    return [
        Tick(at, np.append(bins, False))
        for at, binned in enumerate(table.columns)
        for bins in _ticks_of(binned)
        if not bins[binned.typical] and binned.patients[:-1][bins].sum() >= fewest
    ]


def _ticks_of(binned: Binned) -> Iterator[Mask]:
    places, norms = np.arange(binned.size), binned.request.norms or Norms()
    if binned.levels and binned.request.members is None:
        if binned.size <= _MOST_LEVELS:
            yield from np.eye(binned.size, dtype=bool)[: binned.size - binned.pooled]
        return
    shape = binned.request.shape or norms.shape
    core = binned.bin_of(sum(norms.core) / 2) if norms.core else None
    for start in places[1:]:
        if shape != "falling" and (core is None or core < start):
            yield places >= start
        if shape != "rising" and (core is None or core >= start):
            yield places < start


def best_ticks(
    objective: Objective, base: Trial, rules: Rules, ticks: Sequence[Tick], most: int, penalty: float
) -> tuple[Trial, Rules]:
    """Add ticks to a card, as items of given points. Each must gain `penalty`, which is the guard against luck."""
    table = objective.table
    ticked, recorded = np.zeros((2, len(ticks), table.starts[-1]))
    for row, tick in enumerate(ticks):
        ticked[row, table.span(tick.column)] = tick.bins
        recorded[row, table.span(tick.column)][:-1] = 1
    columns, information = np.array([tick.column for tick in ticks]), objective.information
    gap_bins = table.starts[1:][columns] - 1
    ticked_weight, recorded_weight = ticked @ information, recorded @ information

    def gains(gradient: Floats, effect: float) -> Floats:
        """The lesser of each tick's gains among all patients, and among those with a value."""
        own, among = ticked @ gradient, recorded @ gradient
        everyone = among + gradient[gap_bins], recorded_weight + information[gap_bins]
        both = [
            effect * (own - total * ticked_weight / weight)
            - effect**2 / 2 * ticked_weight * (1 - ticked_weight / weight)
            for total, weight in ((among, recorded_weight), everyone)
        ]
        return np.asarray(np.minimum(*both))

    found = []
    for effect in _TICK_EFFECTS:
        trial, own_rules = objective.refit(base, rules, per_point=effect), rules.copy()
        for _ in range(most):
            gain = np.where(
                np.isin(columns, trial.items), -np.inf, gains(objective.unexplained(trial), effect)
            )
            if gain.max() <= penalty:
                break
            tick = ticks[int(gain.argmax())]
            rule, points = own_rules[tick.column], trial.points.copy()
            rule["fixed"], rule["least_cap"], rule["gap_points"] = True, 1, 0
            rule["core"] = rule["typical"] = -1
            points[table.span(tick.column)] = tick.bins
            items = (*trial.items, tick.column)
            trial = objective.refit(
                replace(trial, points=points), own_rules, items=items, refitted=items[::-1], per_point=effect
            )
        found.append((trial, own_rules))
    return max(found, key=lambda each: each[0].gain - penalty * len(each[0].items))


def write_checklist(
    table: BinnedTable, points: Floats, columns: Sequence[int], patients: Rows | None
) -> CountItem:
    """Return the item that counts the ticks of these columns."""
    conditions = [_condition(table.columns[at], points[table.span(at)][:-1] > 0) for at in sorted(columns)]
    ticked = [table.columns[at].column for at in columns]
    inputs = {each.name: column_input(each, conditions, patients, scored=True) for each in ticked}
    name = "checklist"
    while any(binned.column.name == name for binned in table.columns):
        name += "_"
    counts = tuple(range(len(columns) + 1))
    item = CountItem(
        variable=name, label="Checklist", count=tuple(conditions), cuts=counts[1:], points=counts, missing=0
    )
    return item.reading(inputs)


def _condition(binned: Binned, ticked: Mask) -> Condition:
    name = binned.column.name
    if binned.levels:
        levels = [level for at in np.flatnonzero(ticked) for level in binned.levels[at]]
        return Condition(variable=name, levels=tuple(levels))
    cut = float(binned.cuts[np.flatnonzero(np.diff(ticked))[0]])
    if not ticked[0]:
        return Condition(variable=name, at_least=cut)
    norms = binned.request.norms
    if norms and norms.danger_low is not None:  # Its cut-offs lie just above round numbers: "100 or less".
        return Condition(variable=name, at_most=round(cut - 10.0**-norms.decimals, norms.decimals))
    return Condition(variable=name, below=cut)
