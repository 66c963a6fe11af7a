"""The models that a card is measured against."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from threadpoolctl import threadpool_limits

from autoscore.baselines.features import Layout, n_rows
from autoscore.baselines.learners import Learner, find_learner
from autoscore.baselines.training import LARGE, Model, Settings, TooFewPatients, Training
from autoscore.baselines.validation import choose_settings, learnable
from autoscore.card.cells import Floats
from autoscore.card.errors import InputError
from autoscore.data.columns import Column
from autoscore.data.outcomes import Observed
from autoscore.evaluate.prediction import Prediction
from autoscore.regression.links import fit_link, fit_slope

_ROWS_AT_ONCE = 200_000


@dataclass(frozen=True, eq=False)
class BlackBox:
    """A fitted rival.

    `held_out` holds each development row's score from a fit that did not learn from its patient, with NaN
    for rows never held out. It is None if the model needed no cross-validation.
    """

    name: str
    label: str
    note: str
    settings: Settings
    held_out: Floats | None
    _models: Sequence[Model]
    _risks: Callable[[Floats], Floats]
    _layout: Layout

    def predict(self, columns: Sequence[Column]) -> Prediction:
        """Predict other rows, read as the development columns were (see `read_like`)."""
        columns = self._layout.arranged(columns)
        score = np.empty(n_rows(columns))
        with _threads(len(score)):
            for start in range(0, len(score), _ROWS_AT_ONCE):
                rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(score)))
                some = [column.take(rows) for column in columns]
                score[rows] = np.mean([model.score(some) for model in self._models], axis=0)
        return Prediction(self.name, self.label, score, self._risks(score), kind="model", note=self.note)

    def attributions(self, columns: Sequence[Column]) -> pd.DataFrame:
        """Return exact SHAP values: a column per variable, adding up to each row's score less a constant."""
        if self._models[0].parts is None:
            raise InputError(f"{self.label} gives no exact SHAP values. Use lightgbm or xgboost.")
        columns = self._layout.arranged(columns)
        values = {column.name: np.zeros(n_rows(columns)) for column in columns}
        with _threads(n_rows(columns)):
            for parts in filter(None, (model.parts for model in self._models)):
                for name, part in parts(columns).items():
                    values[name] += part / len(self._models)
        return pd.DataFrame(values)


def fit_black_box(
    model: Any,
    columns: Sequence[Column],
    observed: Observed,
    *,
    patients: ArrayLike | None = None,
    weights: Floats | None = None,
    seed: int = 0,
    trials: int = 0,
    isotonic: bool = False,
) -> BlackBox:
    """Fit a black box, given by name or as a scikit-learn classifier.

    `trials` of Optuna tune it, and `isotonic` calibrates it on held-out scores. Every inner split keeps a
    patient's rows together.
    """
    learner = find_learner(model, observed.outcome)
    binary = observed.outcome.kind == "binary"
    if isotonic and not binary:
        raise InputError("Isotonic calibration takes only a binary outcome. Leave it out.")
    training = Training.of(columns, observed, patients=patients, weights=weights, seed=seed)
    if not len(training) or not learnable(training):
        raise TooFewPatients(f"{learner.label} needs an outcome and at least one predictor that vary.")
    # Splines are fitted on the outcome's own scale. Any other score is mapped to risk on held-out rows.
    splines = learner.name.startswith("spline_")
    rescaled = not splines and not (binary and learner.gives_log_odds)
    candidates = learner.candidates(training)
    tuned = trials if learner.ranges else 0
    with _threads(len(training)):
        if learner.stops_early or rescaled or isotonic or tuned or len(candidates) > 1:
            validated = choose_settings(learner, training, tuned)
            settings, held_out = validated.settings, validated.scores
        else:
            settings, held_out = candidates[0], None
        models = validated.models if learner.stops_early else [learner.fit(training, training, settings)]
        if held_out is not None and (isotonic or rescaled):
            risks = _calibrated(training, held_out, isotonic)
        elif splines:
            risks = fit_link(training.observed, models[0].score(training.columns), training.weights)[0].risks
        else:
            risks = _logistic
    if held_out is not None and weights is not None:
        held_out, weighed = np.full(len(weights), np.nan), held_out
        held_out[weights > 0] = weighed
    note = _note(learner, training, len(models), tuned, isotonic)
    return BlackBox(learner.name, learner.label, note, settings, held_out, models, risks, Layout(columns))


def _logistic(score: Floats) -> Floats:
    return np.asarray(expit(score)[:, None])


def _calibrated(training: Training, held_out: Floats, isotonic: bool) -> Callable[[Floats], Floats]:
    rows, scores = training.scored(held_out)
    if isotonic:
        from sklearn.isotonic import IsotonicRegression

        # No number of patients shows that a risk is exactly 0 or 1.
        least = 0.5 / len(scores)
        curve = IsotonicRegression(y_min=least, y_max=1 - least).fit(
            scores, rows.observed.event, rows.weights
        )
        return lambda score: np.interp(score, curve.X_thresholds_, curve.y_thresholds_)[:, None]
    slope, centre = fit_slope(rows.observed, scores, rows.weights), scores.mean()
    link = fit_link(rows.observed, slope * (scores - centre), rows.weights)[0]
    return lambda score: link.risks(slope * (score - centre))


def _note(learner: Learner, training: Training, n_fits: int, trials: int, isotonic: bool) -> str:
    held_out = "held-out rows" if training.patients is None else "held-out patients"
    steps = [
        f"Fitted on {len(training.columns):,} variable{'s' * (len(training.columns) > 1)}, gaps included",
        learner.stops_early and f"stopped early on {held_out}",
        n_fits > 1 and f"the mean of {n_fits} such fits",
        trials and f"tuned by {trials} Optuna trials",
        isotonic and f"calibrated by isotonic regression on {held_out}",
    ]
    return "; ".join(step for step in steps if isinstance(step, str)) + "."


def _threads(rows: int) -> AbstractContextManager[object]:
    """Keep BLAS to one thread, as its sums depend on their number; small trees are quicker on one too."""
    import sklearn.ensemble  # noqa: F401  A library's threads can be limited only once it is loaded.

    limits: AbstractContextManager[object] = threadpool_limits(
        {"blas": 1, "openmp": 1 if rows < LARGE else None}
    )
    return limits
