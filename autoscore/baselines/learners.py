"""The black boxes on offer: how each is fitted, and which of its settings can be chosen."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import logit

from autoscore.baselines import boosters
from autoscore.baselines.extras import need
from autoscore.baselines.splines import fit_splines
from autoscore.baselines.training import Model, Settings, TooFewPatients, Training, dense_features
from autoscore.card.cells import Floats
from autoscore.card.errors import InputError, suggestion
from autoscore.card.risk import Outcome
from autoscore.data.columns import Column
from autoscore.data.splits import folds

MOST_ROWS_PER_TREE = 100_000
_STACKED = {"n_estimators": 200, "learning_rate": 0.05, "max_depth": 4}

Maker = Callable[[Training, Settings], Any]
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
    # What its score is: log odds of a binary outcome, or the linear predictor of any outcome's likelihood.
    # Any other score is mapped to risk on held-out rows.
    gives_log_odds: bool = True
    gives_predictor: bool = False
    binary_only: bool = False
    library: str = ""


def fit_estimator(estimator: Any, training: Training) -> Model:
    """Fit a copy of `estimator`. The score is in log-odds if it gives probabilities."""
    from sklearn.base import clone
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils.validation import has_fit_parameter

    matrix = dense_features(training.columns)
    y, weights = training.target(of=training)
    fitted = clone(estimator)
    unseeded = [key for key, value in fitted.get_params().items() if "random_state" in key and value is None]
    fitted.set_params(**dict.fromkeys(unseeded, training.seed))
    if weights is not None and not has_fit_parameter(fitted, "sample_weight"):
        raise InputError(f"{type(fitted).__name__} takes no weights. Choose another model, or give none.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        labels = y.astype(int) if training.observed.outcome.kind == "binary" else y
        options = {} if weights is None else {"sample_weight": weights}
        fitted.fit(matrix(training.columns), labels, **options)
    if hasattr(fitted, "estimators_") and hasattr(fitted, "n_jobs"):
        fitted.n_jobs = None  # Threads would add up the trees in a varying order.

    def score(columns: Sequence[Column]) -> Floats:
        x = matrix(columns)
        if hasattr(fitted, "predict_proba"):
            return np.asarray(logit(np.clip(fitted.predict_proba(x)[:, -1].astype(float), 1e-6, 1 - 1e-6)))
        values = np.asarray(getattr(fitted, "decision_function", fitted.predict)(x), np.float64)
        return np.log(values.clip(1e-3)) if training.observed.censored else values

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

    matrix = dense_features(training.columns)
    x, x_val = matrix(training.columns), matrix(held_out.columns)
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
        risk = best.predict_proba(matrix(columns))[:, 1].astype(np.float64)
        return np.asarray(logit(risk.clip(1e-7, 1 - 1e-7)))

    return Model(score)


def _booster(name: str, label: str, fit: Fit, library: str = "") -> Learner:
    return Learner(
        name, label, fit, boosters.usual_settings, boosters.RANGES, stops_early=True, library=library
    )


def _estimator(name: str, label: str, make: Maker, **options: Any) -> Learner:
    def fit(training: Training, held_out: Training, settings: Settings) -> Model:
        return fit_estimator(make(training, settings), training)

    return Learner(name, label, fit, **{"binary_only": True, **options})


_PENALISED: dict[str, Any] = {
    "candidates": lambda training: [{"C": strength} for strength in (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)],
    "ranges": {"C": (1e-4, 100.0)},
}

LEARNERS = {
    learner.name: learner
    for learner in (
        _booster("gradient_boosting", "Gradient boosting", boosters.fit_gradient_boosting),
        Learner("spline_logistic", "Spline logistic regression", fit_splines, gives_predictor=True),
        _estimator(
            "random_forest",
            "Random forest",
            random_forest,
            candidates=lambda training: [{"leaf_rows": int(np.clip(len(training) // 100, 1, 15))}],
            ranges={"leaf_rows": (1, 100)},
            binary_only=False,
            gives_log_odds=False,
        ),
        _estimator("lasso", "LASSO", lasso, **_PENALISED),
        _estimator("ridge", "Ridge regression", ridge, **_PENALISED),
        _estimator("linear_svm", "Linear SVM", linear_svm, gives_log_odds=False, **_PENALISED),
        Learner(
            "mlp",
            "Multilayer perceptron",
            fit_mlp,
            lambda training: [{"width": 64, "alpha": 0.1}],
            {"width": (16, 256), "alpha": (1e-4, 10.0)},
            stops_early=True,
            binary_only=True,
        ),
        _booster("lightgbm", "LightGBM", boosters.fit_lightgbm, "lightgbm"),
        _booster("xgboost", "XGBoost", boosters.fit_xgboost, "xgboost"),
        _estimator("taiwan_stack", "Stacked ensemble", taiwan_stack, library="xgboost"),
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
        name, label = _SPLINES[outcome.kind]
        learner = replace(LEARNERS["spline_logistic"], name=name, label=label)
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
        given = f"the class {estimator.__name__}" if isinstance(estimator, type) else repr(estimator)
        raise InputError(f"A black box is a name or a scikit-learn estimator, such as SVC(), not {given}.")
    label = type(estimator).__name__
    probabilities = hasattr(estimator, "predict_proba")
    return _estimator(label.lower(), label, lambda *_: estimator, gives_log_odds=probabilities)
