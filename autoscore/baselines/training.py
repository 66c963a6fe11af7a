"""The rows that a black box learns from, their folds, and their matrices. Names never reach a library."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.card.errors import InputError
from autoscore.data.columns import Column, LevelColumn, NumericColumn, Rows
from autoscore.data.dataset import Dataset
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
class Training(Dataset):
    """A dataset, with the seed for its folds and fits."""

    seed: int = 0

    @classmethod
    def of(
        cls, columns: Sequence[Column], observed: Observed, patients: Any, weights: Floats | None, seed: int
    ) -> Self:
        """Take identifiers of any type, and weights on any scale. Rows that weigh nothing are dropped."""
        numbers = None if patients is None else patient_codes(patients)
        return cls(tuple(columns), observed, patients=numbers, weights=weights, seed=seed).weighted()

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


def dense_features(columns: Sequence[Column]) -> Callable[[Sequence[Column]], NDArray[np.float32]]:
    """Return a function from rows like these to a matrix that has no gaps."""
    encoders = {at: _encoder(column) for at, column in enumerate(columns) if varies(column)}

    def matrix(given: Sequence[Column]) -> NDArray[np.float32]:
        features = [feature for at, encode in encoders.items() for feature in encode(given[at])]
        return np.stack(features or [np.zeros(n_rows(given))], axis=1, dtype=np.float32)

    return matrix


def _encoder(column: Column) -> Callable[[Any], list[NDArray[Any]]]:
    """Give each common level an indicator. Standardise a number, with gaps at its median and marked."""
    if isinstance(column, LevelColumn):
        codes = common_levels(column, MOST_INDICATORS)
        return lambda given: list(codes[given.codes] == np.arange(codes.max() + 1)[:, None])
    known = column.values[~np.isnan(column.values)]
    low, median, high = np.quantile(known, [0.001, 0.5, 0.999])
    if low == high:
        low, high = known.min(), known.max()
    spread, has_gaps = np.clip(known, low, high).std() or 1, len(known) < len(column.values)

    def encode(given: NumericColumn) -> list[NDArray[Any]]:
        standard = np.nan_to_num((np.clip(given.values, low, high) - median) / spread).astype(np.float32)
        return [standard, np.isnan(given.values)] if has_gaps else [standard]

    return encode


def n_rows(columns: Sequence[Column]) -> int:
    first = columns[0]
    return len(first.codes if isinstance(first, LevelColumn) else first.values)
