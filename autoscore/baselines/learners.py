"""The black boxes on offer: how each is fitted, and which of its settings can be chosen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autoscore.baselines import boosters, estimators
from autoscore.baselines.extras import need
from autoscore.baselines.splines import fit_splines
from autoscore.baselines.training import Model, Settings, Training
from autoscore.card.errors import InputError, suggestion
from autoscore.card.risk import Outcome

# Takes the training rows, the held-out rows and the settings.
Fit = Callable[[Training, Training, Settings], Model]
Ranges = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class Learner:
    """A way to fit a model. One that `stops_early` is fitted once per fold, and the fits are averaged."""

    name: str
    label: str
    fit: Fit
    # The settings that cross-validation chooses among; Optuna searches `ranges`, on a log scale.
    candidates: Callable[[Training], Sequence[Settings]] = lambda training: [{}]
    ranges: Ranges = field(default_factory=dict)
    stops_early: bool = False
    gives_log_odds: bool = True
    binary_only: bool = False
    library: str = ""


def _booster(name: str, label: str, fit: Fit, library: str = "") -> Learner:
    ranges = {
        "learning_rate": (0.02, 0.2),
        "leaves": (4, 64),
        "leaf_rows": (2, 300),
        "ridge": (0.1, 300.0),
        "feature_share": (0.1, 1.0),
    }
    return Learner(
        name,
        label,
        fit,
        lambda rows: [boosters.tree_settings(rows)],
        ranges,
        stops_early=True,
        library=library,
    )


def _estimator(name: str, label: str, make: estimators.Maker, **options: Any) -> Learner:
    def fit(training: Training, held_out: Training, settings: Settings) -> Model:
        return estimators.fit_estimator(make(training, settings), training)

    return Learner(name, label, fit, **{"binary_only": True, **options})


_PENALISED: dict[str, Any] = {
    "candidates": lambda training: [{"C": strength} for strength in (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)],
    "ranges": {"C": (1e-4, 100.0)},
}

LEARNERS = {
    learner.name: learner
    for learner in (
        _booster("gradient_boosting", "Gradient boosting", boosters.fit_gradient_boosting),
        Learner("spline_logistic", "Spline logistic regression", lambda rows, *_: fit_splines(rows)),
        _estimator(
            "random_forest",
            "Random forest",
            estimators.random_forest,
            candidates=lambda training: [{"leaf_rows": int(np.clip(len(training) // 100, 1, 15))}],
            ranges={"leaf_rows": (1, 100)},
            binary_only=False,
            gives_log_odds=False,
        ),
        _estimator("lasso", "LASSO", estimators.lasso, **_PENALISED),
        _estimator("ridge", "Ridge regression", estimators.ridge, **_PENALISED),
        _estimator("linear_svm", "Linear SVM", estimators.linear_svm, gives_log_odds=False, **_PENALISED),
        Learner(
            "mlp",
            "Multilayer perceptron",
            estimators.fit_mlp,
            lambda training: [{"width": 64, "alpha": 0.1}],
            {"width": (16, 256), "alpha": (1e-4, 10.0)},
            stops_early=True,
            binary_only=True,
        ),
        _booster("lightgbm", "LightGBM", boosters.fit_lightgbm, "lightgbm"),
        _booster("xgboost", "XGBoost", boosters.fit_xgboost, "xgboost"),
        _estimator("taiwan_stack", "Stacked ensemble", estimators.taiwan_stack, library="xgboost"),
    )
}

_SPLINES = {
    "ordinal": ("spline_logistic", "Spline proportional-odds regression"),
    "survival": ("spline_cox", "Spline Cox regression"),
}


def find_learner(model: Any, outcome: Outcome) -> Learner:
    """Return the learner for a name or a scikit-learn classifier, or say why it cannot be used."""
    if not isinstance(model, str):
        learner = _users_own(model)
    elif model in ("spline_logistic", "spline_cox") and outcome.kind in _SPLINES:
        learner = Learner(*_SPLINES[outcome.kind], LEARNERS["spline_logistic"].fit)
    elif model in LEARNERS:
        learner = LEARNERS[model]
    else:
        raise InputError(f"There is no black box {model!r}. {suggestion(model, LEARNERS)}")
    if learner.binary_only and outcome.kind != "binary":
        others = ", ".join(name for name, each in LEARNERS.items() if not each.binary_only)
        raise InputError(f"{learner.label} takes only a binary outcome. For this one there are: {others}.")
    if learner.library:
        need(learner.library, "ml")
    return learner


def _users_own(estimator: Any) -> Learner:
    if isinstance(estimator, type) or not all(hasattr(estimator, each) for each in ("fit", "get_params")):
        raise InputError(
            f"A black box is a name or a scikit-learn estimator, such as SVC(), not {estimator!r}."
        )
    label = type(estimator).__name__
    probabilities = hasattr(estimator, "predict_proba")
    return _estimator(label.lower(), label, lambda *_: estimator, gives_log_odds=probabilities)
