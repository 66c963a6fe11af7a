"""The rows that a black box learns from, and how its inner validation splits them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.card.errors import InputError
from autoscore.data.columns import Column, Rows
from autoscore.data.outcomes import Observed
from autoscore.data.splits import folds, patient_codes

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
