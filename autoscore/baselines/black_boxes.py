"""The models that a card is measured against: fitting one, choosing its settings, and its SHAP values."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from threadpoolctl import threadpool_limits

from autoscore.baselines.extras import need
from autoscore.baselines.learners import Learner, Ranges, find_learner
from autoscore.baselines.training import LARGE, Fold, Model, Settings, TooFewPatients, Training, n_rows
from autoscore.card.cells import Floats, number_text
from autoscore.card.errors import InputError
from autoscore.data.columns import Column, LevelColumn
from autoscore.data.outcomes import Observed
from autoscore.data.privacy import can_show, patients_by_group
from autoscore.evaluate.prediction import Prediction
from autoscore.evaluate.ranks import Codes
from autoscore.regression.solver import risk_curve

_ROWS_AT_ONCE = 200_000
_MOST_ROWS_EXPLAINED = 4000
_BAND_QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)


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

    def predict(self, columns: Sequence[Column]) -> Prediction:
        """Predict other rows, read as the development columns were (see `read_like`)."""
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
    training = Training.of(columns, observed, patients, weights, seed)
    if not training.learnable:
        raise TooFewPatients(f"{learner.label} needs an outcome and at least one predictor that vary.")
    rescaled = not learner.gives_predictor and not _gives_risks(learner, observed)
    candidates = learner.candidates(training)
    tuned = trials if learner.ranges else 0
    with _threads(len(training)):
        if learner.stops_early or rescaled or isotonic or tuned or len(candidates) > 1:
            validated = _choose_settings(learner, training, tuned)
            settings, held_out = validated.settings, validated.scores
        else:
            settings, held_out = candidates[0], None
        models = validated.models if learner.stops_early else [learner.fit(training, training, settings)]
        if held_out is not None and (isotonic or rescaled):
            risks = _calibrated(training, held_out, isotonic)
        elif learner.gives_predictor:
            risks = risk_curve(models[0].score(training.columns), training.likelihood, slope=1.0).risks
        else:
            risks = _logistic
    if held_out is not None and weights is not None:
        held_out, weighed = np.full(len(weights), np.nan), held_out
        held_out[weights > 0] = weighed
    note = _note(learner, training, len(models), tuned, isotonic)
    return BlackBox(learner.name, learner.label, note, settings, held_out, models, risks)


def _gives_risks(learner: Learner, observed: Observed) -> bool:
    return learner.gives_log_odds and observed.outcome.kind == "binary"


def _logistic(score: Floats) -> Floats:
    return np.asarray(expit(score)[:, None])


def _calibrated(training: Training, held_out: Floats, isotonic: bool) -> Callable[[Floats], Floats]:
    rows, scores = training.scored(held_out)
    if isotonic:
        from sklearn.isotonic import IsotonicRegression

        # No number of patients shows that a risk is exactly 0 or 1.
        least = 0.5 / len(scores)
        curve = IsotonicRegression(y_min=least, y_max=1 - least, out_of_bounds="clip")
        curve.fit(scores, rows.observed.event, rows.weights)
        return lambda score: curve.predict(score)[:, None]
    return risk_curve(scores, rows.likelihood).risks


def _note(learner: Learner, training: Training, n_fits: int, trials: int, isotonic: bool) -> str:
    held_out = "held-out rows" if training.patients is None else "held-out patients"
    steps = {
        f"Fitted on {len(training.columns):,} variable{'s' * (len(training.columns) > 1)}, gaps included": True,
        f"stopped early on {held_out}": learner.stops_early,
        f"the mean of {n_fits} such fits": n_fits > 1,
        f"tuned by {trials} Optuna trials": trials > 0,
        f"calibrated by isotonic regression on {held_out}": isotonic,
    }
    return "; ".join(step for step, taken in steps.items() if taken) + "."


@contextmanager
def _threads(rows: int) -> Iterator[None]:
    """Keep BLAS to one thread, as its sums depend on their number; small trees are quicker on one too."""
    import sklearn.ensemble  # noqa: F401  A library's threads can be limited only once it is loaded.

    with threadpool_limits({"blas": 1, "openmp": 1 if rows < LARGE else None}):
        yield


@dataclass(frozen=True, eq=False)
class _Validated:
    """One model per fold, and each row's score from the model that did not learn from it (else NaN)."""

    settings: Settings
    models: Sequence[Model]
    scores: Floats
    loss: float


def _choose_settings(learner: Learner, training: Training, trials: int) -> _Validated:
    """Return the best of the learner's usual settings and of `trials` more that Optuna proposes."""
    validate = partial(_cross_validate, learner, training, training.folds())
    usual = map(validate, learner.candidates(training))
    tuned = _tuned(validate, learner.ranges, trials, training.seed) if trials else ()
    return min(chain(usual, tuned), key=lambda validated: validated.loss)


def _cross_validate(
    learner: Learner, training: Training, pairs: Sequence[Fold], settings: Settings
) -> _Validated:
    models, scores = [], np.full(len(training), np.nan)
    for train, held in pairs:
        rows, held_out = training.take(train), training.take(held)
        if rows.learnable and len(held_out):
            models.append(learner.fit(rows, held_out, settings))
            scores[held] = models[-1].score(held_out.columns)
    rows, known = training.scored(scores)
    if not rows.observed.can_be_fitted:
        raise TooFewPatients(f"Too few patients had the event to cross-validate {learner.label}.")
    curve = risk_curve(known, rows.likelihood, slope=1.0 if _gives_risks(learner, rows.observed) else None)
    return _Validated(settings, models, scores, loss=-curve.fit.log_likelihood)


def _tuned(
    validate: Callable[[Settings], _Validated], ranges: Ranges, trials: int, seed: int
) -> Iterator[_Validated]:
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


def attribution_table(
    box: BlackBox, columns: Sequence[Column], *, patients: ArrayLike | None = None, seed: int = 0
) -> pd.DataFrame:
    """Return the mean SHAP value, with its 10th and 90th percentiles, in each band of each variable.

    `importance` is the variable's mean absolute value. `place` runs from 0 at a number's lowest band to 1 at
    its highest, and is missing for levels and gaps. A large table is sampled, and bands of too few
    patients to show are left out.
    """
    rows = np.sort(np.random.default_rng(seed).permutation(n_rows(columns))[:_MOST_ROWS_EXPLAINED])
    sample = {column.name: column.take(rows) for column in columns}
    values = box.attributions(list(sample.values()))
    people = None if patients is None else np.asarray(patients)[rows]
    lines = []
    for name, importance in values.abs().mean().sort_values(ascending=False, kind="stable").items():
        column = sample[str(name)]
        codes, bands = _bands(column)
        for code in np.flatnonzero(can_show(patients_by_group(codes, len(bands), people))):
            shap = values[name].to_numpy()[codes == code]
            summary = (len(shap), shap.mean(), *np.quantile(shap, [0.1, 0.9]))
            lines.append((box.name, name, column.label or name, importance, *bands[code], *summary))
    headings = ["model", "variable", "label", "importance", "band", "place", "n", "mean", "lower", "upper"]
    return pd.DataFrame(lines, columns=headings)


def _bands(column: Column) -> tuple[Codes, list[tuple[str, float]]]:
    """Return each row's band, and each band's text and place. The last band is for gaps."""
    gap = ("not recorded", np.nan)
    if isinstance(column, LevelColumn):
        bands = [(column.level_labels.get(level, level), np.nan) for level in column.levels]
        return np.where(column.codes < 0, len(bands), column.codes), [*bands, gap]
    gaps = np.isnan(column.values)
    if gaps.all():
        return np.zeros(len(gaps), np.intp), [gap]
    known = column.values[~gaps]
    cuts = np.unique([float(f"{cut:.3g}") for cut in np.quantile(known, _BAND_QUANTILES, method="nearest")])
    cuts = cuts[cuts > known.min()]
    names = ["recorded"]
    if texts := [number_text(cut) for cut in cuts]:
        middle = [f"{start} to under {stop}" for start, stop in pairwise(texts)]
        names = [f"under {texts[0]}", *middle, f"{texts[-1]} or more"]
    bands = [(name, code / max(len(cuts), 1)) for code, name in enumerate(names)]
    return np.where(gaps, len(bands), cuts.searchsorted(column.values, side="right")), [*bands, gap]
