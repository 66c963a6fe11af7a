"""Inner cross-validation: held-out scores, and the choice of settings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from autoscore.baselines.extras import need
from autoscore.baselines.features import varies
from autoscore.baselines.learners import Learner, Ranges
from autoscore.baselines.training import Fold, Model, Settings, TooFewPatients, Training
from autoscore.card.cells import Floats
from autoscore.regression.links import fit_link, fit_slope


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
