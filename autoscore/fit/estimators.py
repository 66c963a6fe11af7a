"""The scikit-learn estimators: one for each kind of outcome, over one pipeline."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d

from autoscore.card import tables
from autoscore.card.cells import Floats
from autoscore.card.errors import Finding, InputError, RefusedValueWarning, warn_of_concerns
from autoscore.data.dataset import Dataset, Declarations, as_frame, stated_outcome
from autoscore.data.endpoints import MOST_GRADES
from autoscore.data.outcomes import Kind, Observed, read_outcome
from autoscore.evaluate.discrimination import discrimination
from autoscore.fit.derive import OUTCOME_SETTINGS, checked_inputs, derive
from autoscore.fit.settings import CardSettings, Method, Ranking, Shape


def _named_table(X: Any) -> pd.DataFrame | None:
    return None if issparse(X) else tables.as_frame(X)  # One kind of sparse matrix is a dict.


def _refuse_continuous(y: Any) -> None:
    some = np.asarray(y)[:1000]
    if some.dtype.kind == "f" and len(np.unique(some[np.isfinite(some)] % 1)) > MOST_GRADES:
        raise InputError("y is continuous, but a score predicts classes. Cut it into an event or grades.")


def _unstated_event(X: Any, y: Any) -> tuple[Any, tuple[Finding, ...]]:
    """Return the event to assume, or None to leave it to the outcome's reader, and a finding if one is assumed.

    In a clinical table 1 and 2 mean yes and no as often as alive and dead, so nothing is assumed where X or y
    has a name. Bare arrays give a card of x0, x1, ... that is no chart, and `predict_proba` is right either way.
    """
    values = np.asarray(y)
    if values.dtype.kind not in "iuf" or values.ndim != 1:
        return None, ()
    classes = np.unique(values[values >= 0])  # Negative numbers may stand for unknown outcomes.
    if len(classes) > 2 and values.dtype.kind != "f":
        raise InputError(
            "Only binary classification is supported. Name the values of y that are the `event`, "
            "or use OrdinalAutoScore for grades."
        )
    named = any(isinstance(name, str) for name in (getattr(y, "name", None), *getattr(X, "columns", ())))
    if named or len(classes) != 2 or classes[1] == 1 or (values < 0).any():
        return None, ()
    message = (
        f"Of the classes {classes[0]:g} and {classes[1]:g}, the higher is taken as the event. Set `event`."
    )
    return classes[1], (Finding("assumed_event", "", message, concern=True),)


@dataclass(kw_only=True, eq=False, repr=False)
class _CardEstimator(BaseEstimator):  # type: ignore[misc]
    n_variables: int = 6
    method: Method = "optimized"
    variables: Sequence[str] | None = None
    require: Sequence[str] | None = None
    exclude: Sequence[str] | None = None
    keep: Sequence[str] | None = None
    items: Mapping[str, Mapping[str, Any]] | None = None
    cuts: Mapping[str, Sequence[float]] | None = None
    groups: Mapping[str, Sequence[Sequence[Any]]] | None = None
    points: Mapping[str, Sequence[int]] | None = None
    missing_points: Mapping[str, int] | None = None
    shapes: Mapping[str, Shape] | None = None
    max_bands: int | None = None
    max_points: int | None = None
    max_score: int | None = None
    preset: Literal["ward"] | None = None
    bedside_rules: bool = True
    checklist: bool = False
    alternatives: int = 0
    ranking: Ranking = "forest"
    binning: Literal["quantiles", "kmeans"] = "quantiles"
    quantiles: Sequence[float] | None = None
    columns: Declarations | None = None
    random_state: int | np.random.RandomState | None = 0

    _kind: ClassVar[Kind]

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None, *, patients: Any = None) -> Self:
        """Check the data and derive the card, exactly as `build` does from its development rows.

        Rows without an outcome, unusable columns, triage scales and existing scores are left out.
        `findings_` names them, and each that is a concern is also a warning.

        Parameters
        ----------
        X
            A table with a row per visit, or an array.
        y
            What happened to each patient.
        sample_weight
            A weight per row.
        patients
            An identifier per row, or its column's name. A repeating `patient_id` or the like is found unasked.
        """
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        settings = self.get_params(deep=False)
        stated = {name: settings.pop(name) for name in OUTCOME_SETTINGS if name in settings}
        columns, keep, seed = map(settings.pop, ("columns", "keep", "random_state"))
        seed = seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31)
        named = _named_table(X)
        X, y = X if named is None else named, self._target(y)
        assumed: tuple[Finding, ...] = ()
        if self._kind != "survival":
            _refuse_continuous(y)
        if self._kind == "binary" and stated["event"] is None:
            stated["event"], assumed = _unstated_event(X, y)
        dataset, card_settings = checked_inputs(
            X,
            y,
            CardSettings.of(**settings, seed=seed),
            stated_outcome(**stated),
            kind=self._kind,
            columns=columns,
            keep=keep,
            sample_weight=sample_weight,
            patients=patients,
        )
        derived = derive(dataset, card_settings)
        self.card_, self.alternatives_ = derived.card, derived.alternatives
        self.findings_ = (*assumed, *dataset.findings, *derived.findings)
        self.n_features_in_ = dataset.table.shape[1]
        if named is not None:
            self.feature_names_in_ = np.array(list(map(str, dataset.table.columns)), object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        self._learn_classes(y, dataset)
        warn_of_concerns(self.findings_)
        return self

    def _target(self, y: Any) -> Any:
        return tables.as_series(y) if (frame := tables.as_frame(y)) is None else frame

    def _learn_classes(self, y: Any, dataset: Dataset) -> None:
        """Only classifiers have classes."""

    def _totals(self, X: Any) -> Floats:
        check_is_fitted(self)
        if (table := _named_table(X)) is None:
            table = as_frame(X)
            if hasattr(self, "feature_names_in_"):
                raise InputError(
                    "This card was fitted on named columns, and matches them by name: give a DataFrame."
                )
            if table.shape[1] != self.n_features_in_:
                raise InputError(
                    f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
        tally = self.card_.tally(table)
        if not (refusal := tally.first_refusal()):
            return tally.totals
        message = (
            f"{refusal}. {tally.refused.sum():,} row(s) were refused, and are given the highest total that they "
            "could have. `card_.explain` lists them."
        )
        warnings.warn(message, RefusedValueWarning, stacklevel=3)
        highest = np.where(tally.outside, self.card_.max_total, tally.possible_totals()[1])
        return np.where(tally.refused, highest, tally.totals)

    def _judged(
        self, y: Any, values: NDArray[Any], sample_weight: ArrayLike | None
    ) -> tuple[Observed, NDArray[Any], Floats | None]:
        """Return the known outcomes, and the values and weights of their rows."""
        observed, known = read_outcome(self._target(y), self.card_.outcome, strict=False)
        weights = None if sample_weight is None else np.asarray(sample_weight, float)[known]
        return observed, values[known], weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        return tags


class _CardClassifier(ClassifierMixin, _CardEstimator):  # type: ignore[misc]
    def predict_proba(self, X: Any) -> Floats:
        """Return each class's probability, in the order of `classes_`.

        A patient whom the card refuses gets the risk of the highest total that they could have, with a warning.
        """
        totals = self._totals(X)
        risks = self.card_.risk_of(totals)
        by_state = (
            np.hstack([1 - risks, risks]) if self._kind == "binary" else risks / risks.sum(axis=1)[:, None]
        )
        return by_state[:, self._states]

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest class. For alerts, compare `card_.total` with `card_.threshold`."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of `predict`. Pass `scoring="roc_auc"` to scikit-learn for the AUROC."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        observed, states, weights = self._judged(y, self._states[likeliest], sample_weight)
        return float(np.average(states == observed.strata, weights=weights))

    def _target(self, y: Any) -> Any:
        if isinstance(y := super()._target(y), pd.DataFrame):
            return y.iloc[:, 0] if y.shape[1] == 1 else y
        return y if isinstance(y, pd.Series | pd.Categorical | list) else column_or_1d(y, warn=True)

    def _learn_classes(self, y: Any, dataset: Dataset) -> None:
        """Sort the classes, as scikit-learn's metrics assume, and note which outcome each one is."""
        values, states = pd.Series(y).iloc[dataset.positions], dataset.observed.strata
        labels = values.iloc[[int((states == state).argmax()) for state in range(states.max() + 1)]].tolist()
        if self._kind == "binary" and len(pd.unique(values)) > 2:
            labels = [0, 1]
        classes = np.array(labels)
        self._states = np.argsort(classes)
        self.classes_ = classes[self._states]


@dataclass(kw_only=True, eq=False, repr=False)
class AutoScore(_CardClassifier):
    """Derive a point score for an event, from a table as it comes: text, gaps and all.

    Parameters
    ----------
    n_variables, variables, require, exclude
        The most items; exactly these items; items that must be on the card; and ones that must not.
    keep
        Columns that may be chosen although they would be held out, as a suspected leak or an existing score.
    method
        "optimized" chooses variables, cut-offs and points together. "classic" is R AutoScore's method.
    items
        Items of several columns, by name: ``{"shock_index": {"ratio": ["heart_rate", "sbp"]}}``, or `any` or a
        `count` of conditions and flag columns, with an optional `label`. Each goes on the card, and the
        settings below take its name as they take a column's.
    cuts, groups, points, missing_points
        Per variable: cut-offs, groups of levels, a number of points per band, and the points if not
        recorded. They are kept exactly, and put the variable on the card.
    shapes
        Per variable: "rising", "falling", "u" or "any". By default no measurement turns more than once.
    max_bands, max_points, max_score, preset
        Bands per item (6), points per item (9) and the highest total. The classic method scales its points
        to about `max_score` (100). The preset "ward" gives 0-3 points an item.
    bedside_rules
        Obey the rules for a card at the bedside, and add the danger signs. False gives the free search.
    checklist
        Let one item be a list of up to eight ticks, a point each.
    alternatives
        How many near-equal cards with other variables to look for.
    ranking, binning, quantiles
        The classic method's steps: "forest", "permutation" or "auroc"; "quantiles" or "kmeans".
    columns
        Per column: its `kind`, `label`, `unit`, `vital`, `accepted` range or `level_labels`.
    event
        The value or values of y that are the event. Only 1, true and yes need no naming. For bare arrays
        with two other numbers as classes, the higher is the event, as in scikit-learn, with a warning.
    random_state
        The seed of every random choice.
    threshold
        How the alerting total is chosen: "corner", "youden" or a sensitivity such as 0.9.

    Attributes
    ----------
    card_, alternatives_
        The `Scorecard`, and the alternatives to it.
    findings_
        What was left out or is uncertain, each with a `message`.
    classes_
        The two values of y, sorted, so the event need not come last. If y has more values, 0 and 1.
    """

    event: Any = None
    threshold: Literal["corner", "youden"] | float = "corner"

    _kind = "binary"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = self.method == "classic"  # Its middle band holds 60% of rows.
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class OrdinalAutoScore(_CardClassifier):
    """Derive a point score for a graded outcome, by proportional odds.

    Parameters
    ----------
    grades
        The grades from the best to the worst. Numbers and ordered categories need no list: the higher is
        then the worse.
    n_variables, variables, require, exclude, keep, items, columns, cuts, groups, points, missing_points
    shapes, max_bands, max_points, max_score, preset, method, bedside_rules, checklist, alternatives
    ranking, binning, quantiles, random_state
        As for `AutoScore`.
    """

    grades: Sequence[Any] | None = None

    _kind = "ordinal"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # One total cannot tell unordered classes apart.
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class SurvivalAutoScore(_CardEstimator):
    """Derive a point score for the time to an event, by Cox regression.

    y has two columns: the follow-up time, then the event.

    Parameters
    ----------
    event
        The value or values that are the event. Only 1, true and yes need no naming.
    competing
        The values that rule the event out, such as death. They count as censoring, which overstates risks.
    horizons
        The times at which risk is given.
    n_variables, variables, require, exclude, keep, items, columns, cuts, groups, points, missing_points
    shapes, max_bands, max_points, max_score, preset, method, bedside_rules, checklist, alternatives
    ranking, binning, quantiles, random_state
        As for `AutoScore`.
    """

    event: Any = None
    competing: Any = None
    horizons: Sequence[float] | None = None

    _kind = "survival"

    def predict(self, X: Any) -> Floats:
        """Return each patient's total: the higher, the sooner the event."""
        return self._totals(X)

    def predict_proba(self, X: Any) -> Floats:
        """Return the risk of the event by each of `card_.outcome.horizons`."""
        totals = self._totals(X)
        return self.card_.risk_of(totals)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return Harrell's C."""
        return discrimination(*self._judged(y, self._totals(X), sample_weight))
