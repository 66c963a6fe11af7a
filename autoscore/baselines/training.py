"""The rows that a black box learns from, their folds, and their matrices. Names never reach a library."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.card.errors import InputError, listing
from autoscore.data.columns import Column, LevelColumn, NumericColumn, Rows
from autoscore.data.outcomes import Observed, Survival
from autoscore.data.splits import folds, patient_codes
from autoscore.evaluate.targets import FollowUp
from autoscore.regression.likelihood import Likelihood, likelihood_of

# scikit-learn's booster takes at most 255 levels, and an indicator per level must fit in memory.
MOST_LEVELS = 250
MOST_INDICATORS = 50
N_FOLDS = 5
# From this many rows one held-out tenth measures a model as well as five folds do.
LARGE = 150_000

Settings = Mapping[str, Any]
Fold = tuple[Rows, Rows]


class TooFewPatients(InputError):
    """The table is too small, or too uniform, for a model to learn from."""


@dataclass(frozen=True, eq=False)
class Training:
    """Predictors and outcome. `weights`, if any, average 1."""

    columns: Sequence[Column]
    observed: Observed
    weights: Floats | None = None
    patients: NDArray[Any] | None = None
    seed: int = 0

    @classmethod
    def of(
        cls,
        columns: Sequence[Column],
        observed: Observed,
        *,
        patients: Any = None,
        weights: Floats | None = None,
        seed: int = 0,
    ) -> Self:
        """Take identifiers of any type, and weights on any scale. Rows that weigh nothing are dropped."""
        training = cls(
            columns, observed, weights, None if patients is None else patient_codes(patients), seed
        )
        if weights is None:
            return training
        kept = weights > 0
        if not kept.any():
            raise InputError("Every weight is 0. Give weights above 0, or none.")
        training = replace(training, weights=weights / weights[kept].mean())
        return training if kept.all() else training.take(kept)

    def __len__(self) -> int:
        return len(self.observed)

    @property
    def likelihood(self) -> Likelihood:
        return likelihood_of(self.observed, self.weights)

    @property
    def learnable(self) -> bool:
        return self.observed.can_be_fitted and any(map(varies, self.columns))

    def target(self, of: "Training") -> tuple[Floats, Floats | None]:
        """Return what a library's model of these rows is to predict for the rows `of`, and their weights.

        Survival becomes events per expected event, whose Poisson likelihood is Cox's at a fixed baseline.
        """
        if not (isinstance(self.observed, Survival) and isinstance(of.observed, Survival)):
            return of.observed.strata.astype(np.float64), of.weights
        follow_up = FollowUp(self.observed)
        nelson_aalen = np.cumsum(follow_up.events / follow_up.at_risk)
        expected = np.maximum(np.interp(of.observed.time, follow_up.times, nelson_aalen), 1 / len(self))
        return of.observed.event / expected, expected if of.weights is None else expected * of.weights

    def take(self, rows: Rows) -> Self:
        return replace(
            self,
            columns=[column.take(rows) for column in self.columns],
            observed=self.observed.take(rows),
            weights=None if self.weights is None else self.weights[rows],
            patients=None if self.patients is None else self.patients[rows],
        )

    def scored(self, scores: Floats) -> tuple[Self, Floats]:
        """Return the rows that have a held-out score, without their columns, and those scores."""
        known = ~np.isnan(scores)
        return replace(self, columns=()).take(known), scores[known]

    def folds(self) -> Sequence[Fold]:
        """Return pairs of training and held-out rows that never share a patient."""
        large = len(self) >= LARGE
        n_patients = len(self) if self.patients is None else len(np.unique(self.patients))
        n_folds = min(10 if large else N_FOLDS, int(np.count_nonzero(self.observed.strata)), n_patients // 2)
        if n_folds < 2:
            raise TooFewPatients("There are too few patients or events to cross-validate a black box.")
        pairs = folds(self.observed, patients=self.patients, n_folds=n_folds, seed=self.seed)
        return pairs[:1] if large else pairs


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model: its score, and each variable's part in it where that is known exactly."""

    score: Callable[[Sequence[Column]], Floats]
    parts: Callable[[Sequence[Column]], dict[str, Floats]] | None = None


def varies(column: Column) -> bool:
    """Whether a column tells any two rows apart, by its value or by a gap."""
    cells = column.codes if isinstance(column, LevelColumn) else np.nan_to_num(column.values, nan=np.inf)
    return bool(len(cells)) and bool((cells != cells[0]).any())


def common_levels(column: LevelColumn, most: int) -> NDArray[np.intp]:
    """Return a new code per level, with the gap's last. Rare and unseen levels share the highest."""
    counts = np.bincount(column.codes % (len(column.levels) + 1), minlength=len(column.levels) + 1)
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))])
    codes = np.full(len(counts), len(kept))
    codes[kept] = np.arange(len(kept))
    return codes


class ColumnLevels:
    """The names and levels of the development columns, which other rows must share."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._levels = {column.name: getattr(column, "levels", None) for column in columns}

    def arranged(self, columns: Sequence[Column]) -> list[Column]:
        given = ColumnLevels(columns)._levels
        if odd := [name for name, levels in self._levels.items() if given.get(name, ()) != levels]:
            raise InputError(f"The model needs {listing(odd)}, read as they were in development.")
        by_name = {column.name: column for column in columns}
        return [by_name[name] for name in self._levels]


class TreeFeatures:
    """One feature per column, with NaN in numeric gaps, for boosters."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.positions = [at for at, column in enumerate(columns) if varies(column)]
        used = [columns[at] for at in self.positions]
        self.names = [column.name for column in used]
        self._codes = [_tree_codes(column) if isinstance(column, LevelColumn) else None for column in used]
        self.categorical = [bool(codes is not None and np.nanmax(codes) > 1) for codes in self._codes]

    def matrix(self, columns: Sequence[Column]) -> NDArray[np.float32]:
        matrix = np.empty((n_rows(columns), len(self.positions)), np.float32, order="F")
        for at, (position, codes) in enumerate(zip(self.positions, self._codes, strict=True)):
            column = columns[position]
            values = column.values if isinstance(column, NumericColumn) else np.asarray(codes)[column.codes]
            matrix[:, at] = np.clip(values, -1e30, 1e30)
        return matrix


def _tree_codes(column: LevelColumn) -> Floats:
    codes = common_levels(column, MOST_LEVELS)
    pooled = codes == codes.max()
    seen = np.zeros(len(codes), bool)
    seen[column.codes] = True
    return np.where(pooled & ~seen, np.nan, codes)


class DenseFeatures:
    """Standardised numbers with gaps at the median, and an indicator for each gap and common level."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._rules = {at: _dense_rule(column) for at, column in enumerate(columns) if varies(column)}

    def matrix(self, columns: Sequence[Column]) -> NDArray[np.float32]:
        features: list[NDArray[Any]] = [] if self._rules else [np.zeros(n_rows(columns))]
        for at, rule in self._rules.items():
            column = columns[at]
            if isinstance(column, LevelColumn):
                codes = rule[column.codes]
                features += [codes == code for code in range(rule.max() + 1)]
                continue
            low, high, median, spread, has_gaps = rule
            standard = (np.clip(column.values, low, high) - median) / spread
            features.append(np.nan_to_num(standard).astype(np.float32))
            features += [np.isnan(standard)] if has_gaps else []
        return np.stack(features, axis=1, dtype=np.float32)


def _dense_rule(column: Column) -> NDArray[Any]:
    if isinstance(column, LevelColumn):
        return common_levels(column, MOST_INDICATORS)
    known = column.values[~np.isnan(column.values)]
    low, median, high = np.quantile(known, [0.001, 0.5, 0.999])
    low, high = (low, high) if low < high else (known.min(), known.max())
    return np.array(
        [low, high, median, np.clip(known, low, high).std() or 1, len(known) < len(column.values)]
    )


def n_rows(columns: Sequence[Column]) -> int:
    first = columns[0]
    return len(first.codes if isinstance(first, LevelColumn) else first.values)
