"""Boosted trees from three libraries, each stopped early on held-out patients."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoscore.baselines.extras import need
from autoscore.baselines.training import LARGE, MOST_LEVELS, Model, Settings, Training, common_levels, varies
from autoscore.card.cells import Floats
from autoscore.data.columns import Column, LevelColumn

MOST_ROUNDS = 2000
RANGES = {
    "learning_rate": (0.02, 0.2),
    "leaves": (4, 64),
    "leaf_rows": (2, 300),
    "ridge": (0.1, 300.0),
    "feature_share": (0.1, 1.0),
}

Matrix = NDArray[Any]


class _Features:
    """One feature per column that varies, with NaN for a gap in a number and for a level never seen."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.names = [column.name for column in columns if varies(column)]
        self._codes = {each.name: _level_codes(each) for each in columns if isinstance(each, LevelColumn)}
        self.categorical = [
            name in self._codes and bool(np.nanmax(self._codes[name]) > 1) for name in self.names
        ]

    def matrix(self, columns: Sequence[Column]) -> Matrix:
        features = [
            self._codes[each.name][each.codes] if isinstance(each, LevelColumn) else each.values
            for each in columns
            if each.name in self.names
        ]
        return np.stack([each.clip(-1e30, 1e30).astype(np.float32) for each in features]).T

    def labelled(self, training: Training, rows: Training) -> tuple[Matrix, Floats, Floats | None]:
        """Return the matrix, targets and weights of `rows`, for a model of `training`."""
        return self.matrix(rows.columns), *training.target(of=rows)

    def model(self, margin: Callable[[Matrix], Matrix], shap: Callable[[Matrix], Matrix]) -> Model:
        def parts(columns: Sequence[Column]) -> dict[str, Floats]:
            values = shap(self.matrix(columns))[:, :-1].astype(np.float64)
            return dict(zip(self.names, values.T, strict=True))

        return Model(lambda columns: margin(self.matrix(columns)).astype(np.float64), parts)


def _level_codes(column: LevelColumn) -> Floats:
    codes = common_levels(column, MOST_LEVELS)
    seen = np.zeros(len(codes), bool)
    seen[column.codes] = True
    return np.where(seen, codes, np.nan)


def usual_settings(training: Training) -> list[Settings]:
    """Small trees and slow learning, both growing with the table."""
    large = len(training) >= LARGE
    settings = {
        "learning_rate": 0.1 if large else 0.05,
        "leaves": 31 if large else 10 if len(training) >= 2000 else 6,
        "leaf_rows": int(np.clip(len(training) // 50, 2, 100 if large else 40)),
        "ridge": 10.0,
        "feature_share": 0.3,
    }
    return [settings]


def _patience(settings: Settings) -> int:
    return int(np.clip(1.5 / settings["learning_rate"], 10, 50))


def fit_gradient_boosting(training: Training, held_out: Training, settings: Settings) -> Model:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind, features = training.observed.outcome.kind, _Features(training.columns)
    x_val, y_val, weights_val = features.labelled(training, held_out)
    booster = (HistGradientBoostingClassifier if kind == "binary" else HistGradientBoostingRegressor)(
        loss={"binary": "log_loss", "ordinal": "squared_error", "survival": "poisson"}[kind],
        learning_rate=settings["learning_rate"],
        max_leaf_nodes=settings["leaves"],
        min_samples_leaf=settings["leaf_rows"],
        l2_regularization=settings["ridge"],
        max_features=settings["feature_share"],
        categorical_features=features.categorical if any(features.categorical) else None,
        max_iter=MOST_ROUNDS,
        early_stopping=True,
        n_iter_no_change=_patience(settings),
        random_state=training.seed,
    ).fit(*features.labelled(training, training), X_val=x_val, y_val=y_val, sample_weight_val=weights_val)

    def score(columns: Sequence[Column]) -> Floats:
        predict = booster.decision_function if kind == "binary" else booster.predict
        predicted: Floats = predict(features.matrix(columns))
        return np.log(predicted) if training.observed.censored else predicted

    return Model(score)


def fit_lightgbm(training: Training, held_out: Training, settings: Settings) -> Model:
    lightgbm = need("lightgbm", "ml")
    features = _Features(training.columns)
    categorical = np.flatnonzero(features.categorical).tolist()
    sets = (features.labelled(training, rows) for rows in (training, held_out))
    train, valid = (lightgbm.Dataset(x, y, weight=w, categorical_feature=categorical) for x, y, w in sets)
    objectives = {"binary": "binary", "ordinal": "regression", "survival": "poisson"}
    parameters = {
        "objective": objectives[training.observed.outcome.kind],
        "learning_rate": settings["learning_rate"],
        "num_leaves": settings["leaves"],
        "min_data_in_leaf": settings["leaf_rows"],
        "lambda_l2": settings["ridge"],
        "feature_fraction_bynode": settings["feature_share"],
        "early_stopping_round": _patience(settings),
        "seed": training.seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    booster = lightgbm.train(parameters, train, MOST_ROUNDS, valid_sets=[valid])
    return features.model(
        lambda x: booster.predict(x, raw_score=True), lambda x: booster.predict(x, pred_contrib=True)
    )


def fit_xgboost(training: Training, held_out: Training, settings: Settings) -> Model:
    xgboost = need("xgboost", "ml")
    features = _Features(training.columns)
    types = ["c" if categorical else "q" for categorical in features.categorical]

    def data(x: Matrix, y: Floats | None = None, weights: Floats | None = None) -> Any:
        return xgboost.DMatrix(x, y, weight=weights, feature_types=types, enable_categorical=True)

    objectives = {"binary": "binary:logistic", "ordinal": "reg:squarederror", "survival": "count:poisson"}
    parameters = {
        "objective": objectives[training.observed.outcome.kind],
        "learning_rate": settings["learning_rate"],
        "grow_policy": "lossguide",
        "max_depth": 0,
        "max_leaves": settings["leaves"],
        "min_child_weight": settings["leaf_rows"] / 20,
        "reg_lambda": settings["ridge"],
        "colsample_bynode": settings["feature_share"],
        "seed": training.seed,
    }
    train, valid = (data(*features.labelled(training, rows)) for rows in (training, held_out))
    stop = xgboost.callback.EarlyStopping(rounds=_patience(settings), save_best=True)
    booster = xgboost.train(
        parameters, train, MOST_ROUNDS, evals=[(valid, "held_out")], callbacks=[stop], verbose_eval=False
    )
    return features.model(
        lambda x: booster.predict(data(x), output_margin=True),
        lambda x: booster.predict(data(x), pred_contribs=True),
    )
