"""The models that a card is measured against: fitting one, choosing its settings, and its SHAP values."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from threadpoolctl import threadpool_limits

from autoscore.baselines.extras import need
from autoscore.baselines.learners import Learner, Ranges, find_learner
from autoscore.baselines.training import (
    LARGE,
    Fold,
    Layout,
    Model,
    Settings,
    TooFewPatients,
    Training,
    n_rows,
    varies,
)
from autoscore.card.cells import Floats, number_text
from autoscore.card.errors import InputError
from autoscore.data.columns import Column, LevelColumn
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


@dataclass(frozen=True, eq=False)
class Validated:
    """One model per fold, and each row's score from the model that did not learn from it (else NaN)."""

    settings: Settings
    models: Sequence[Model]
    scores: Floats
    loss: float


def learnable(training: Training) -> bool:
    event, strata = training.observed.event, training.observed.strata
    differs = event.any() if training.observed.outcome.kind == "survival" else np.ptp(strata) > 0
    return bool(differs) and any(map(varies, training.columns))


def choose_settings(learner: Learner, training: Training, trials: int) -> Validated:
    """Return the best of the learner's usual settings and of `trials` more that Optuna proposes."""
    validate = partial(_cross_validate, learner, training, training.folds())
    usual = map(validate, learner.candidates(training))
    tuned = _tuned(validate, learner.ranges, trials, training.seed) if trials else ()
    return min(chain(usual, tuned), key=lambda validated: validated.loss)


def _cross_validate(
    learner: Learner, training: Training, pairs: Sequence[Fold], settings: Settings
) -> Validated:
    models, scores = [], np.full(len(training), np.nan)
    for train, held in pairs:
        rows, held_out = training.take(train), training.take(held)
        if learnable(rows) and len(held_out):
            models.append(learner.fit(rows, held_out, settings))
            scores[held] = models[-1].score(held_out.columns)
    if not models:
        raise TooFewPatients(f"Too few patients had the event to cross-validate {learner.label}.")
    return Validated(settings, models, scores, _held_out_loss(learner, training, scores))


def _tuned(
    validate: Callable[[Settings], Validated], ranges: Ranges, trials: int, seed: int
) -> Iterator[Validated]:
    optuna = need("optuna", "ml")
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        for _ in range(trials):
            trial, settings = study.ask(), {}
            for key, (low, high) in ranges.items():
                suggest = trial.suggest_int if isinstance(low, int) else trial.suggest_float
                settings[key] = suggest(key, low, high, log=True)
            validated = validate(settings)
            study.tell(trial, validated.loss)
            yield validated
    finally:
        optuna.logging.set_verbosity(verbosity)


def _held_out_loss(learner: Learner, training: Training, scores: Floats) -> float:
    rows, scores = training.scored(scores)
    as_is = learner.gives_log_odds and rows.observed.outcome.kind == "binary"
    slope = 1.0 if as_is else fit_slope(rows.observed, scores, rows.weights)
    return fit_link(rows.observed, slope * scores, rows.weights)[1].loss


MOST_ROWS = 4000
FEWEST_IN_BAND = 11
_QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)


def attribution_table(box: BlackBox, columns: Sequence[Column], *, seed: int = 0) -> pd.DataFrame:
    """Return the mean SHAP value, with its 10th and 90th percentiles, in each band of each variable.

    `importance` is the variable's mean absolute value. `place` runs from 0 at a number's lowest band to 1 at
    its highest, and is missing for levels and gaps. A large table is sampled, and thin bands are left out.
    """
    rows = np.sort(np.random.default_rng(seed).permutation(n_rows(columns))[:MOST_ROWS])
    sample = {column.name: column.take(rows) for column in columns}
    values = box.attributions(list(sample.values()))
    lines = []
    for name, importance in values.abs().mean().sort_values(ascending=False, kind="stable").items():
        column = sample[str(name)]
        for band, place, members in _bands(column):
            if len(shap := values[name].to_numpy()[members]) >= FEWEST_IN_BAND:
                summary = (len(shap), shap.mean(), *np.quantile(shap, [0.1, 0.9]))
                lines.append((box.name, name, column.label or name, importance, band, place, *summary))
    headings = ["model", "variable", "label", "importance", "band", "place", "n", "mean", "lower", "upper"]
    return pd.DataFrame(lines, columns=headings)


def _bands(column: Column) -> list[tuple[str, float, np.ndarray]]:
    if isinstance(column, LevelColumn):
        named = [*enumerate(column.levels), (-1, "not recorded")]
        return [
            (column.level_labels.get(level, level), np.nan, column.codes == code) for code, level in named
        ]
    gaps = np.isnan(column.values)
    bands = [("not recorded", np.nan, gaps)]
    if gaps.all():
        return bands
    known = column.values[~gaps]
    cuts = np.unique([float(f"{cut:.3g}") for cut in np.quantile(known, _QUANTILES, method="nearest")])
    cuts = cuts[cuts > known.min()]
    texts, codes = [number_text(cut) for cut in cuts], cuts.searchsorted(column.values, side="right")
    for code, (start, stop) in enumerate(zip(["", *texts], [*texts, ""], strict=True)):
        text = (
            f"{start} to under {stop}" if start and stop else f"{start} or more" if start else f"under {stop}"
        )
        bands.insert(code, (text if texts else "recorded", code / max(len(cuts), 1), (codes == code) & ~gaps))
    return bands
