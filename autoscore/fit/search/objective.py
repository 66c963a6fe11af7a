"""What the search maximises: a penalised, weighted least-squares fit to a smoothed outcome.

    G = sum_i w_i (z_i f_i - f_i^2 / 2) - penalties,    f_i = sum_j b_j(x_ij),    z_i = e_i + s g_i / h_i

For patient i, e is the guide's linear predictor, and g and h are the log-likelihood's gradient and curvature
there. So z, once centred, is the guide's prediction moved a share s of the way to the outcome. The weight w is
h times the density of patients at that risk. Item j has an effect b_j that is constant within each band, and in
a finished card is its points times one effect `per_point`. Each band and each turn has a penalty.

G depends on the rows only through sums over bins and pairs of bins. Once a column has been cross-tabulated with
the others, every card that holds it is tried without reading a patient's row again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.fit.search.banding import GRADIENT, INFORMATION, fit_item
from autoscore.fit.search.bins import BinnedTable, Codes
from autoscore.fit.search.cutoffs import centred
from autoscore.fit.search.guide import Guide
from autoscore.regression.design import Positions
from autoscore.regression.parallel import in_threads, kernel

# One `banding.RULE` for each column.
Rules = NDArray[Any]

# The share s where the total information is 300, and the power of the information by which it grows.
_SHARE, _SHARE_GROWTH = 0.28, 0.3
_LEAST_DENSITY = 0.02
_DENSITY_KERNEL = np.exp(-(np.arange(-8, 9) ** 2) / 8)


@dataclass(frozen=True, eq=False)
class Trial:
    """A card in the making, of the columns in `items`. `gain` is G, in units of log-likelihood."""

    items: tuple[int, ...]
    # Per bin. There are points only once `per_point` is set.
    effects: Floats
    points: Floats
    # Per column: what its item adds to the others, and the penalty for its bands.
    gains: Floats
    penalties: Floats
    gain: float = 0.0
    per_point: float = 0.0

    def worth(self, column: int) -> float:
        return float(self.gains[column] - self.penalties[column])


class Objective:
    """G for any card on a table. `weights` are the rows' sample weights."""

    def __init__(self, table: BinnedTable, guide: Guide, weights: Floats) -> None:
        self.table = table
        # The more the rows say, the more the outcomes count: they hold whatever the guide cannot express.
        share = min(1.0, _SHARE * (guide.curvature.sum() / 300) ** _SHARE_GROWTH)
        self._weights = guide.curvature * _density(guide.predictor, weights)
        self._weights *= guide.curvature.sum() / (self._weights.sum() + 1e-12)
        target = guide.predictor + share * guide.gradient / (guide.curvature + 1e-12)
        sums = table.sums(self._weights * centred(target, self._weights), self._weights)
        gradient, information = sums.T.copy()
        information += 1e-9
        _shrink_levels(table, guide, share, gradient, information)
        patients = np.concatenate([column.patients for column in table.columns])
        prices = np.concatenate([column.prices for column in table.columns])
        self._bins = np.array([gradient, information, patients, prices])
        # The weight in each pair of bins: a block of rows for each column that has been crossed.
        self._crossed = np.empty((0, len(patients)))
        self._n_crossed = 0
        self._first_row = np.full(len(table.columns), -1)

    def cross(self, columns: Sequence[int]) -> None:
        """Cross-tabulate these columns with the rest. A card may hold one column that is not yet crossed."""
        for column in columns:
            if self._first_row[column] >= 0:
                continue
            first, stop = self._n_crossed, self._n_crossed + self.table.columns[column].size + 1
            if stop > len(self._crossed):
                grown = np.empty((2 * stop + 256, self._crossed.shape[1]))
                grown[:first] = self._crossed[:first]
                self._crossed = grown
            self._cross_one(column, self._crossed[first:stop])
            self._first_row[column], self._n_crossed = first, stop

    def _cross_one(self, column: int, block: Floats) -> None:
        table = self.table
        block[:, table.span(column)] = 0
        others = np.array([at for at in np.flatnonzero(self._first_row < 0) if at != column], np.intp)

        def cross(some: Positions) -> None:
            _cross(table.codes, column, some, table.starts, self._weights, block)

        cells = len(others) * len(self._weights)
        in_threads(cross, [others[at : at + 8] for at in range(0, len(others), 8)], cells=cells)
        for other in np.flatnonzero(self._first_row >= 0).tolist():
            rows = self._crossed[self._first_row[other] :][: table.columns[other].size + 1]
            block[:, table.span(other)] = rows[:, table.span(column)].T

    @property
    def information(self) -> Floats:
        """The weight in each bin."""
        return np.asarray(self._bins[INFORMATION])

    def unexplained(self, trial: Trial) -> Floats:
        """Return the gradient that a card leaves in each bin of the columns that are not on it."""
        self.cross(trial.items)
        gradient = self._bins[GRADIENT].copy()
        for column in trial.items:
            effects = trial.effects[self.table.span(column)]
            gradient -= effects @ self._crossed[self._first_row[column] :][: len(effects)]
        return np.asarray(gradient)

    def refit(
        self,
        trial: Trial,
        rules: Rules,
        *,
        items: Sequence[int] | None = None,
        refitted: Sequence[int] | None = None,
        per_point: float = 0.0,
    ) -> Trial:
        """Backfit: fit each of `refitted` in turn against `items`. One that is no item is only tried out."""
        items = trial.items if items is None else tuple(items)
        fits = trial.effects.copy(), trial.points.copy(), trial.gains.copy(), trial.penalties.copy()
        gain = _backfit(
            np.array(items, np.intp),
            np.array(items if refitted is None else refitted, np.intp),
            rules,
            self._bins,
            self._crossed,
            self._first_row,
            per_point,
            *fits,
        )
        return Trial(items, *fits, gain, per_point)


def _density(predictor: Floats, weights: Floats) -> Floats:
    """Weight each patient by how many others have a like risk, as an error there misorders more pairs."""
    offsets = centred(predictor, weights)
    spread = np.sqrt((weights * offsets**2).sum() / weights.sum()) + 1e-9
    places = (offsets * (4 / spread) + 32).clip(0, 63).astype(np.intp)
    density = np.convolve(np.bincount(places, weights, 64), _DENSITY_KERNEL, "same")
    return np.asarray((_LEAST_DENSITY + density / density.max()).take(places))


def _shrink_levels(
    table: BinnedTable, guide: Guide, share: float, gradient: Floats, information: Floats
) -> None:
    """The outcomes bring back noise that the guide's prior took from levels and gaps, so apply that share again.

    The prior is scaled so that a few extreme patients are not shrunk for their rarity.
    """
    usual = guide.curvature.mean()
    for at, column in enumerate(table.columns):
        if not (column.levels or column.has_gaps):
            continue
        span = table.span(at)
        expected = np.maximum(guide.information[span], column.patients * usual) + 1e-9
        ridge = share * guide.precision[span] * information[span] / expected
        held = np.flatnonzero(column.patients[: len(column.levels)])
        if len(peers := held[held != column.main_level]):
            gradient[span][:-1] += ridge[:-1] * centred(guide.effects[span], information[span])[peers].mean()
        information[span] += ridge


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
def _backfit(
    items: Positions,
    refitted: Positions,
    rules: Rules,
    bins: Floats,
    crossed: Floats,
    first_row: Positions,
    per_point: float,
    effects: Floats,
    points: Floats,
    gains: Floats,
    penalties: Floats,
) -> float:
    """Fit each of `refitted` to what the other items leave, then go over the items once more to add up G."""
    total = 0.0
    left = np.empty((len(bins), 256))  # One column's bins, with the gradient that the other items leave.
    for turn in range(len(refitted) + len(items)):
        fitting = turn < len(refitted)
        column = refitted[turn] if fitting else items[turn - len(refitted)]
        rule = rules[column]
        start, stop = rule.start, rule.start + rule.size + 1
        for row in range(len(bins)):
            for at in range(stop - start):
                left[row, at] = bins[row, start + at]
        gradient, own = left[GRADIENT][: stop - start], effects[start:stop]
        for other in items:
            if other == column:
                if fitting:
                    continue
                break  # Each pair counts once in the total.
            theirs = effects[rules[other].start : rules[other].start + rules[other].size + 1]
            if first_row[other] >= 0:
                for code in range(len(theirs)):
                    shared, effect = crossed[first_row[other] + code][start:stop], theirs[code]
                    for at in range(len(gradient)):
                        gradient[at] -= effect * shared[at]
            else:
                for at in range(len(gradient)):
                    shared, explained = crossed[first_row[column] + at][rules[other].start :], 0.0
                    for code in range(len(theirs)):
                        explained += theirs[code] * shared[code]
                    gradient[at] -= explained
        if fitting:
            gains[column], penalties[column] = fit_item(rule, left, per_point, own, points[start:stop])
        else:
            total -= penalties[column]
            for at in range(len(gradient)):
                total += own[at] * (gradient[at] - left[INFORMATION, at] * own[at] / 2)
    return total
