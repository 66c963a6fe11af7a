"""Inner cross-validation: held-out scores, and the choice of settings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoscore.baselines.extras import need
from autoscore.baselines.features import varies
from autoscore.baselines.learners import Learner
from autoscore.baselines.links import fit_link, fit_slope
from autoscore.baselines.training import Fold, Model, Settings, TooFewPatients, Training
from autoscore.card.values import Floats


@dataclass(frozen=True, eq=False)
class Validated:
    """One model per fold, and each row's score from the model that did not learn from it (else NaN)."""

    settings: Settings
    models: Sequence[Model]
    scores: Floats


def learnable(training: Training) -> bool:
    event, strata = training.observed.event, training.observed.strata
    differs = event.any() if training.observed.outcome.kind == "survival" else np.ptp(strata) > 0
    return bool(differs) and any(map(varies, training.columns))


def cross_validate(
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
    return Validated(settings, models, scores)


def choose_settings(learner: Learner, training: Training, trials: int) -> Validated:
    """Return the best of the learner's usual settings and of `trials` more that Optuna proposes."""
    pairs = training.folds()
    best: list[tuple[float, Validated]] = []

    def loss_of(settings: Settings) -> float:
        validated = cross_validate(learner, training, pairs, settings)
        loss = _held_out_loss(learner, training, validated.scores)
        if not best or loss < best[0][0]:
            best[:] = [(loss, validated)]
        return loss

    for settings in learner.candidates(training):
        loss_of(settings)
    if trials and learner.ranges:
        optuna = need("optuna", "ml")
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=training.seed))
            for _ in range(trials):
                trial = study.ask()
                proposed = {
                    key: (trial.suggest_int if isinstance(low, int) else trial.suggest_float)(
                        key, low, high, log=True
                    )
                    for key, (low, high) in learner.ranges.items()
                }
                study.tell(trial, loss_of(proposed))
        finally:
            optuna.logging.set_verbosity(verbosity)
    return best[0][1]


def _held_out_loss(learner: Learner, training: Training, scores: Floats) -> float:
    rows = ~np.isnan(scores)
    observed, weights = (
        training.observed.take(rows),
        None if training.weights is None else training.weights[rows],
    )
    as_is = learner.gives_log_odds and observed.outcome.kind == "binary"
    slope = 1.0 if as_is else fit_slope(observed, scores[rows], weights)
    return fit_link(observed, slope * scores[rows], weights)[1].loss
