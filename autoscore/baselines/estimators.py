"""The papers' other models, and any scikit-learn classifier, on standardised features."""

import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from scipy.special import logit

from autoscore.baselines.extras import need
from autoscore.baselines.features import DenseFeatures
from autoscore.baselines.training import Model, Settings, TooFewPatients, Training
from autoscore.card.cells import Floats
from autoscore.card.errors import InputError
from autoscore.data.columns import Column
from autoscore.data.splits import folds
from autoscore.regression.links import as_target

MOST_ROWS_PER_TREE = 100_000
_STACKED = {"n_estimators": 200, "learning_rate": 0.05, "max_depth": 4}

Maker = Callable[[Training, Settings], Any]


def fit_estimator(estimator: Any, training: Training) -> Model:
    """Fit a copy of `estimator`. The score is in log-odds if it gives probabilities."""
    from sklearn.base import clone
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils.validation import has_fit_parameter

    features = DenseFeatures(training.columns)
    y, weights = as_target(training.observed, training.weights)
    fitted = clone(estimator)
    unseeded = [key for key, value in fitted.get_params().items() if "random_state" in key and value is None]
    fitted.set_params(**dict.fromkeys(unseeded, training.seed))
    if weights is not None and not has_fit_parameter(fitted, "sample_weight"):
        raise InputError(f"{type(fitted).__name__} takes no weights. Choose another model, or give none.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        labels = y.astype(int) if training.observed.outcome.kind == "binary" else y
        options = {} if weights is None else {"sample_weight": weights}
        fitted.fit(features.matrix(training.columns), labels, **options)
    if hasattr(fitted, "estimators_") and hasattr(fitted, "n_jobs"):
        fitted.n_jobs = None  # Threads would add up the trees in a varying order.

    def score(columns: Sequence[Column]) -> Floats:
        x = features.matrix(columns)
        if hasattr(fitted, "predict_proba"):
            return np.asarray(logit(np.clip(fitted.predict_proba(x)[:, -1].astype(float), 1e-6, 1 - 1e-6)))
        values = np.asarray(getattr(fitted, "decision_function", fitted.predict)(x), np.float64)
        return np.log(values.clip(1e-3)) if training.observed.outcome.kind == "survival" else values

    return Model(score)


def random_forest(training: Training, settings: Settings) -> Any:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    binary = training.observed.outcome.kind == "binary"
    return (RandomForestClassifier if binary else RandomForestRegressor)(
        n_estimators=200,
        criterion="entropy" if binary else "squared_error",
        min_samples_leaf=settings["leaf_rows"],
        max_features="sqrt",
        max_samples=MOST_ROWS_PER_TREE if len(training) > MOST_ROWS_PER_TREE else None,
        n_jobs=-1,
    )


def lasso(training: Training, settings: Settings) -> Any:
    from sklearn.linear_model import LogisticRegression

    # scikit-learn 1.8 replaced `penalty` by `l1_ratio`.
    l1 = {"penalty": "l1"} if LogisticRegression().get_params().get("penalty") == "l2" else {"l1_ratio": 1}
    return LogisticRegression(C=settings["C"], solver="liblinear", intercept_scaling=10, tol=1e-3, **l1)


def ridge(training: Training, settings: Settings) -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=settings["C"], max_iter=500)


def linear_svm(training: Training, settings: Settings) -> Any:
    from sklearn.svm import LinearSVC

    return LinearSVC(C=settings["C"] / 10, class_weight="balanced", dual=False)


def taiwan_stack(training: Training, settings: Settings) -> Any:
    """Two class-weighted XGBoost models, a balanced forest and AdaBoost, under logistic regression."""
    from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier, StackingClassifier
    from sklearn.linear_model import LogisticRegression

    xgboost = need("xgboost", "ml")
    events = training.observed.event.sum()
    members = [
        (name, xgboost.XGBClassifier(scale_pos_weight=share * (len(training) - events) / events, **_STACKED))
        for name, share in (("sensitive", 1.5), ("insensitive", 0.85))
    ]
    forest = RandomForestClassifier(150, criterion="entropy", class_weight="balanced", min_samples_leaf=5)
    members += [("forest", forest), ("adaboost", AdaBoostClassifier(n_estimators=150))]
    pairs = folds(training.observed, patients=training.patients, n_folds=3, seed=training.seed)
    if not all(np.ptp(training.observed.strata[train]) for train, _ in pairs):
        raise TooFewPatients("There are too few patients or events to cross-validate the stack.")
    return StackingClassifier(members, LogisticRegression(C=100, max_iter=500), cv=pairs)


def fit_mlp(training: Training, held_out: Training, settings: Settings) -> Model:
    """Train a two-layer perceptron, and keep the epoch that did best on the held-out patients."""
    from sklearn.metrics import log_loss
    from sklearn.neural_network import MLPClassifier

    features = DenseFeatures(training.columns)
    x, x_val = features.matrix(training.columns), features.matrix(held_out.columns)
    network = MLPClassifier(
        (settings["width"], settings["width"] // 2),
        alpha=settings["alpha"],
        batch_size=int(np.clip(len(x) // 50, min(32, len(x)), 1024)),
        random_state=np.random.RandomState(training.seed),
    )
    best, lowest, waited = network, np.inf, 0
    for _ in range(200):
        network.partial_fit(x, training.observed.event, training.weights, classes=[False, True])
        risk = network.predict_proba(x_val)[:, 1]
        loss = log_loss(held_out.observed.event, risk, sample_weight=held_out.weights, labels=[False, True])
        best, lowest, waited = (deepcopy(network), loss, 0) if loss < lowest else (best, lowest, waited + 1)
        if waited == 6:
            break

    def score(columns: Sequence[Column]) -> Floats:
        risk = best.predict_proba(features.matrix(columns))[:, 1].astype(np.float64)
        return np.asarray(logit(risk.clip(1e-7, 1 - 1e-7)))

    return Model(score)
