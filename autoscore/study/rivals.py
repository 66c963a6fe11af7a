"""Everything that a card is compared with: published scores, columns of the table and black boxes."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Annotated, Any, NamedTuple

import pandas as pd

from autoscore.baselines.comparators import column_prediction
from autoscore.baselines.published import published, published_predictions
from autoscore.baselines.variants import Variant, growing_sets, news2_points
from autoscore.card.errors import Finding, InputError
from autoscore.card.risk import Outcome
from autoscore.card.schema import Name
from autoscore.data.check.check import read_like
from autoscore.data.columns import Column, Declared
from autoscore.data.dataset import Dataset
from autoscore.data.norms import age_group
from autoscore.evaluate.discrimination import discrimination
from autoscore.evaluate.names import TableName
from autoscore.evaluate.prediction import Prediction
from autoscore.evaluate.results import Results
from autoscore.fit.settings import NAMES_COLUMNS, Keyword, Settings, setting
from autoscore.study.progress import Progress, StudyStage, announcer, silent

_SHAP_MODELS = ("lightgbm", "xgboost")


class Rivals(Settings):
    """The `[rivals]` table of a study file."""

    published: tuple[Name, ...] | None = setting(
        None, "Published scores; if unset, all that the table allows."
    )
    columns: Annotated[dict[Name, Name | tuple[Name, ...]], NAMES_COLUMNS, Keyword("comparators")] = setting(
        {}, 'Per column, whether "higher" or "lower" is sicker, or its levels from the least sick.'
    )
    models: tuple[Name, ...] = setting(
        ("gradient_boosting", "spline_logistic"), "The black boxes to fit.", max_length=20
    )
    trials: int = setting(0, "Optuna trials for each model.", ge=0, le=1000)
    isotonic: bool = setting(False, "Recalibrate each model by isotonic regression.")
    shap: bool = setting(False, "Explain a boosted model by SHAP values.")
    news2_points: bool = setting(False, "Refit each model with vital signs as NEWS2 points.")
    feature_sets: dict[Name, tuple[Name, ...]] = setting(
        {}, "The first model is refitted as each set of columns joins those before it.", max_length=20
    )

    @property
    def all_models(self) -> tuple[str, ...]:
        """The models to fit: SHAP brings in LightGBM unless a model that gives it is listed."""
        added = _SHAP_MODELS[:1] if self.shap and not set(_SHAP_MODELS) & set(self.models) else ()
        return tuple(dict.fromkeys((*self.models, *added)))

    def check(self, outcome: Outcome) -> None:
        """Refuse an unknown name, an unsuitable model or a missing extra, before any work is done."""
        from autoscore.baselines.extras import need
        from autoscore.baselines.learners import find_learner

        for name in self.published or ():
            published(name)
        for name in self.all_models:
            find_learner(name, outcome)
        if self.trials:
            need("optuna", "ml")
        if self.isotonic and outcome.kind != "binary":
            raise InputError("Isotonic calibration takes only a binary outcome. Remove `isotonic`.")
        if (self.feature_sets or self.news2_points) and not self.models:
            raise InputError(
                "`feature_sets` and `news2_points` refit `models`, which is empty. List a model."
            )


class FittedRivals(NamedTuple):
    """Each rival's prediction of every row, and what fitting them found."""

    predictions: list[Prediction]
    results: Results


def run_rivals(
    rivals: Rivals,
    development: Dataset,
    table: pd.DataFrame,
    *,
    vitals: pd.DataFrame | None = None,
    declared: Mapping[str, Declared] = {},
    estimators: Sequence[Any] = (),
    seed: int = 0,
    progress: Progress = silent,
) -> FittedRivals:
    """Fit the rivals on the `development` rows, and predict `table`.

    Published scores read `vitals`, if given: the rows of `table` as `standard_vitals` names them.
    `estimators` are further models, as scikit-learn classifiers.
    """
    from autoscore.baselines.black_boxes import attribution_table, fit_black_box
    from autoscore.baselines.training import TooFewPatients

    columns, observed = development.columns, development.observed
    rivals.check(observed.outcome)
    charted = (table, declared) if vitals is None else (vitals, {})
    predictions, results, seconds = [], Results(observed.outcome), 0.0
    if age_group(columns) != "children":
        predictions = published_predictions(*charted, names=rivals.published)
    elif rivals.published != ():
        message = (
            "Most patients are children, so the published scores, which are for adults, are not compared."
        )
        results = results.adding(findings=[Finding("children", "", message, concern=True)])
    table_columns: Sequence[Column] = ()
    for name, sicker in rivals.columns.items():
        label = declared[name].label if name in declared else ""
        predictions.append(column_prediction(table, name, sicker, label=label or ""))
    plans = [(model, Variant()) for model in (*rivals.all_models, *estimators)]
    plans += [(rivals.models[0], variant) for variant in growing_sets(rivals.feature_sets, columns)]
    if rivals.news2_points:
        plans += product(rivals.models, [news2_points(columns, table, declared)])
    options: dict[str, Any] = {"trials": rivals.trials, "isotonic": rivals.isotonic, "seed": seed}
    options |= {"patients": development.patients, "weights": development.weights}
    announce = announcer(progress, StudyStage.COMPARE)
    for done, (model, variant) in enumerate(plans):
        title = (model.replace("_", " ") if isinstance(model, str) else type(model).__name__) + variant.label
        announce(f"Fitting {title}", done, len(plans))
        start = time.perf_counter()
        try:
            box = fit_black_box(model, variant.view(columns), observed, **options)
        except TooFewPatients as error:
            skipped = Finding("rival_skipped", "", f"The rival {title} was left out. {error}")
            results = results.adding(findings=[skipped])
            continue
        finally:
            seconds += time.perf_counter() - start
        box = replace(box, name=box.name + variant.name, label=box.label + variant.label)
        table_columns = table_columns or read_like(columns, table)
        predictions.append(box.predict(variant.view(table_columns)))
        if box.held_out is not None and not variant.name:
            results.cross_validated[box.label] = discrimination(observed, box.held_out, development.weights)
        if rivals.shap and box.name in _SHAP_MODELS and TableName.ATTRIBUTION not in results.tables:
            shap = attribution_table(box, columns, patients=development.patients, seed=seed)
            results = results.adding(tables={TableName.ATTRIBUTION: shap})
    return FittedRivals(_named_apart(predictions), replace(results, rival_seconds=seconds))


def _named_apart(predictions: Sequence[Prediction]) -> list[Prediction]:
    """Rename a rival whose name is taken, such as a charted `news2` column beside the computed score."""
    taken, renamed = {"scorecard"}, []
    for each in predictions:
        name, label = each.name, each.label
        if name in taken and each.kind == "column":
            name, label = f"{name}_column", f"{label} (as recorded)"
        if name in taken:
            number = next(number for number in range(2, len(taken) + 2) if f"{name}_{number}" not in taken)
            name, label = f"{name}_{number}", f"{label} ({number})"
        taken.add(name)
        renamed.append(replace(each, name=name, label=label))
    return renamed
