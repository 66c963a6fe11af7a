"""Everything that a card is compared with: published scores, columns of the table and black boxes."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import Field

from autoscore.baselines.comparators import column_prediction
from autoscore.baselines.published import published, published_predictions
from autoscore.card.errors import InputError, listing
from autoscore.card.names import find_columns, name_key
from autoscore.card.risk import Outcome
from autoscore.card.schema import Frozen, Name
from autoscore.card.values import Floats
from autoscore.data.columns import Column, Declared
from autoscore.data.findings import Finding
from autoscore.data.outcomes import Observed
from autoscore.evaluate.discrimination import discrimination
from autoscore.evaluate.prediction import Prediction
from autoscore.study.progress import Progress, silent

if TYPE_CHECKING:
    from autoscore.baselines.black_boxes import BlackBox

_SHAP_MODELS = ("lightgbm", "xgboost")


class Rivals(Frozen):
    """The `[rivals]` table of a study file."""

    published: tuple[Name, ...] | None = Field(
        default=None, description="Null finds all that the table allows."
    )
    columns: dict[Name, Name | tuple[Name, ...]] = Field(
        default={}, description='Comparators: "higher" or "lower" is sicker, or levels from the least sick.'
    )
    models: tuple[Name, ...] = Field(default=("gradient_boosting", "spline_logistic"), max_length=20)
    trials: int = Field(default=0, ge=0, le=1000, description="Optuna trials for each model.")
    isotonic: bool = False
    shap: bool = False
    feature_sets: dict[Name, tuple[Name, ...]] = Field(
        default={},
        max_length=20,
        description="The first model is refitted as each set joins those before it.",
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
        if self.feature_sets and not self.models:
            raise InputError("`feature_sets` refits the first of `models`, which is empty. List a model.")


@dataclass
class RivalResults:
    """Each rival's prediction of every row. `seconds` is the time spent fitting black boxes.

    `cross_validated` gives, by label, the discrimination of black boxes on held-out development rows.
    """

    predictions: list[Prediction] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    seconds: float = 0.0
    cross_validated: dict[str, float] = field(default_factory=dict)


def run_rivals(
    rivals: Rivals,
    columns: Sequence[Column],
    observed: Observed,
    table: pd.DataFrame,
    *,
    table_columns: Sequence[Column] | None = None,
    declared: Mapping[str, Declared] = {},
    patients: Any = None,
    weights: Floats | None = None,
    estimators: Sequence[Any] = (),
    seed: int = 0,
    progress: Progress = silent,
) -> RivalResults:
    """Fit the rivals on development rows (`columns`, `observed`, `patients`, `weights`) and predict `table`.

    `table_columns` is `read_like(columns, table)`, if that is at hand. `estimators` are further models, as
    scikit-learn classifiers.
    """
    from autoscore.baselines.black_boxes import fit_black_box
    from autoscore.baselines.training import TooFewPatients
    from autoscore.data.check import read_like

    rivals.check(observed.outcome)
    results = RivalResults(published_predictions(table, declared, names=rivals.published))
    for name, sicker in rivals.columns.items():
        label = declared[name].label if name in declared else ""
        results.predictions.append(column_prediction(table, name, sicker, label=label or ""))
    options: dict[str, Any] = {"trials": rivals.trials, "isotonic": rivals.isotonic, "seed": seed}
    for model, feature_set, used in list(_plans(rivals, columns, estimators)):
        title = model.replace("_", " ") if isinstance(model, str) else type(model).__name__
        progress(f"Fitting {title}" + (f" up to {feature_set}" if feature_set else ""))
        start = time.perf_counter()
        try:
            box = fit_black_box(model, used, observed, patients=patients, weights=weights, **options)
        except TooFewPatients as error:
            results.findings.append(
                Finding("rival_skipped", "", f"{title.capitalize()} was left out. {error}")
            )
            continue
        finally:
            results.seconds += time.perf_counter() - start
        table_columns = table_columns or read_like(columns, table)
        if feature_set:
            box = replace(
                box, name=f"{box.name}_{name_key(feature_set)}", label=f"{box.label}, up to {feature_set}"
            )
        elif box.held_out is not None:
            results.cross_validated[box.label] = discrimination(observed, box.held_out, weights)
        results.predictions.append(box.predict(table_columns))
        if rivals.shap and box.name in _SHAP_MODELS and "attribution" not in results.tables:
            results.tables["attribution"] = _attribution(box, columns, seed)
    results.predictions = _named_apart(results.predictions)
    return results


def _plans(
    rivals: Rivals, columns: Sequence[Column], estimators: Sequence[Any]
) -> Iterator[tuple[Any, str, Sequence[Column]]]:
    """Yield each model to fit, with the name of its last feature set, if any, and its columns."""
    for model in (*rivals.all_models, *estimators):
        yield model, "", columns
    positions: set[int] = set()
    for name, members in rivals.feature_sets.items():
        if not members:
            raise InputError(f"The feature set {listing([name])} is empty. List its columns.")
        source = f"For the feature set {name!r}, the list of usable predictors"
        positions |= set(find_columns([column.name for column in columns], members, source))
        yield rivals.models[0], name, [columns[at] for at in sorted(positions)]


def _attribution(box: "BlackBox", columns: Sequence[Column], seed: int) -> pd.DataFrame:
    from autoscore.baselines.attribution import attribution_table

    return attribution_table(box, columns, seed=seed)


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
