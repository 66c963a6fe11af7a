"""The search's objective: a weighted least-squares fit to a target, held as sums over bins.

Once a column has been cross-tabulated with the others, every card that holds it is tried without reading a
patient's row again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.fit.search.banding import fit_item
from autoscore.fit.search.bins import BinnedTable, Codes
from autoscore.regression.design import Positions
from autoscore.regression.parallel import in_threads, kernel

Rules = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Draft:
    """A card in the making. `gain` is in units of log-likelihood, after the cost of its bands."""

    members: tuple[int, ...]
    # Per bin: its effect, and its points once there is a `step`, the effect of one point.
    values: Floats
    points: Floats
    # Per column: what its item adds to the others, and the cost of its bands.
    ledger: Floats
    gain: float = 0.0
    step: float = 0.0

    def worth(self, column: int) -> float:
        return float(self.ledger[column, 0] - self.ledger[column, 1])


class Surface:
    """How well any card fits a target, given the rows' `weights` and each bin's `pull` and `mass`."""

    def __init__(self, table: BinnedTable, weights: Floats, pull: Floats, mass: Floats) -> None:
        self.table, self._weights = table, weights
        rows = np.concatenate([column.rows for column in table.columns])
        self._bins = np.array([pull, mass, rows, np.concatenate([column.prices for column in table.columns])])
        self._crossed = np.empty((0, len(rows)))
        self._n_crossed = 0
        self._first_row = np.full(len(table.columns), -1)

    def cross(self, columns: Sequence[int]) -> None:
        """Cross-tabulate these columns with the rest. A card may hold one column that is not yet crossed."""
        table = self.table
        for column in columns:
            if self._first_row[column] >= 0:
                continue
            first, stop = self._n_crossed, self._n_crossed + len(table.columns[column].rows)
            if stop > len(self._crossed):
                grown = np.empty((2 * stop + 256, self._crossed.shape[1]))
                grown[:first] = self._crossed[:first]
                self._crossed = grown
            self._cross_one(column, self._crossed[first:stop])
            self._first_row[column], self._n_crossed = first, stop

    def _cross_one(self, column: int, block: Floats) -> None:
        table = self.table
        others = np.array([at for at in np.flatnonzero(self._first_row < 0) if at != column], np.intp)

        def cross(some: Positions) -> None:
            _cross(table.codes, column, some, table.starts, self._weights, block)

        cells = len(others) * len(self._weights)
        in_threads(cross, [others[at : at + 8] for at in range(0, len(others), 8)], cells=cells)
        for other in np.flatnonzero(self._first_row >= 0).tolist():
            rows = self._crossed[self._first_row[other] :][: len(table.columns[other].rows)]
            block[:, table.span(other)] = rows[:, table.span(column)].T

    def refit(
        self,
        draft: Draft,
        rules: Rules,
        *,
        members: Sequence[int] | None = None,
        movers: Sequence[int] | None = None,
        step: float = 0.0,
    ) -> Draft:
        """Refit each of `movers` in turn against `members`. A mover that is no member is only tried out."""
        members = draft.members if members is None else tuple(members)
        values, points, ledger = draft.values.copy(), draft.points.copy(), draft.ledger.copy()
        gain = _refit(
            np.array(members, np.intp),
            np.array(members if movers is None else movers, np.intp),
            rules,
            self._bins,
            self._crossed,
            self._first_row,
            step,
            values,
            points,
            ledger,
        )
        return Draft(members, values, points, ledger, gain, step)


@kernel
def _cross(
    codes: Codes, column: int, others: Positions, starts: Positions, weights: Floats, block: Floats
) -> None:
    """Sum the weights by pair of bins, for four other columns at a time."""
    own, last = codes[column], len(others) - 1
    for at in range(0, len(others), 4):
        a, b = codes[others[at]], codes[others[min(at + 1, last)]]
        c, d = codes[others[min(at + 2, last)]], codes[others[min(at + 3, last)]]
        widest = 0
        for other in others[at : at + 4]:
            widest = max(widest, starts[other + 1] - starts[other])
        sums = np.zeros((len(block), widest, 4))
        for row in range(len(own)):
            code, weight = own[row], weights[row]
            sums[code, a[row], 0] += weight
            sums[code, b[row], 1] += weight
            sums[code, c[row], 2] += weight
            sums[code, d[row], 3] += weight
        for lane, other in enumerate(others[at : at + 4]):
            for code in range(len(block)):
                for bin_ in range(starts[other + 1] - starts[other]):
                    block[code, starts[other] + bin_] = sums[code, bin_, lane]


@kernel
def _refit(
    members: Positions,
    movers: Positions,
    rules: Rules,
    bins: Floats,
    crossed: Floats,
    first_row: Positions,
    step: float,
    values: Floats,
    points: Floats,
    ledger: Floats,
) -> float:
    """Refit the movers, then go over the members once more to add up the card's gain."""
    total = 0.0
    scratch = np.empty(256)
    for turn in range(len(movers) + len(members)):
        moving = turn < len(movers)
        column = movers[turn] if moving else members[turn - len(movers)]
        rule = rules[column]
        start, stop = rule.start, rule.start + rule.size + 1
        pull, mass, own = scratch[: stop - start], bins[1][start:stop], values[start:stop]
        for at in range(len(pull)):
            pull[at] = bins[0, start + at]
        for other in members:
            if other == column:
                if moving:
                    continue
                break  # Each pair counts once in the total.
            theirs = values[rules[other].start : rules[other].start + rules[other].size + 1]
            if first_row[other] >= 0:
                for code in range(len(theirs)):
                    shared, value = crossed[first_row[other] + code][start:stop], theirs[code]
                    for at in range(len(pull)):
                        pull[at] -= value * shared[at]
            else:
                for at in range(len(pull)):
                    shared, value = crossed[first_row[column] + at][rules[other].start :], 0.0
                    for code in range(len(theirs)):
                        value += theirs[code] * shared[code]
                    pull[at] -= value
        if moving:
            rows, prices = bins[2][start:stop], bins[3][start:stop]
            fit = fit_item(rule, pull, mass, rows, prices, step, own, points[start:stop])
            ledger[column, 0], ledger[column, 1] = fit
        else:
            total -= ledger[column, 1]
            for at in range(len(pull)):
                total += own[at] * (pull[at] - mass[at] * own[at] / 2)
    return total
