"""The steps of AutoScore one at a time, for a notebook.

Each takes X and y as the estimators do. A y of two columns is a survival outcome; `grades`, or an ordered
category, makes it a graded one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.items import Item
from autoscore.card.origin import ItemSummary
from autoscore.card.scorecard import Scorecard
from autoscore.data.dataset import weighted_rows
from autoscore.data.outcomes import Kind
from autoscore.data.splits import folds
from autoscore.evaluate.names import MAIN_LABEL
from autoscore.fit.classic.binning import band_column, null_derivatives
from autoscore.fit.classic.ranking import rank
from autoscore.fit.finish import describe_items
from autoscore.fit.inputs import (
    Declarations,
    Inputs,
    listed,
    outcome_from,
    read_inputs,
    recipe_from,
    warn_of_concerns,
)
from autoscore.fit.items import item_bands, printed_lines
from autoscore.fit.parsimony import parsimony_table
from autoscore.fit.settings import Method, Ranking, fit_card
from autoscore.regression.likelihood import likelihood_of
from autoscore.report.plots.selection import bands_figure, gaps_figure, parsimony_figure, ranking_figure


class DataOptions(TypedDict, total=False):
    """What every step may be told of the data; see `AutoScore`."""

    event: Any
    grades: Sequence[Any]
    horizons: Sequence[float]
    columns: Declarations
    keep: Sequence[str]
    sample_weight: Any
    patients: Any


@dataclass(frozen=True, eq=False, repr=False)
class StepResult:
    """What one step of a notebook found.

    Attributes
    ----------
    table : DataFrame
        The step's numbers.
    findings : tuple of Finding
        What was noticed on the way.
    cuts, groups : dict
        From `bin_variables`: each measurement's cut-offs, and each category's groups of levels. They can be
        edited, and passed to `assign_points` or an estimator.
    """

    table: pd.DataFrame
    findings: tuple[Finding, ...]
    draw: Callable[..., Figure]
    _: KW_ONLY
    made: Scorecard | None = None
    cuts: dict[str, list[float]] = field(default_factory=dict)
    groups: dict[str, list[list[str]]] = field(default_factory=dict)

    @property
    def card(self) -> Scorecard:
        """The card that `assign_points` or `fine_tune` made."""
        if self.made is None:
            raise AttributeError("This step makes no card; `assign_points` and `fine_tune` do.")
        return self.made

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the table.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Your own axes, in place of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return self.draw(self.table, ax=ax)

    def __repr__(self) -> str:
        return self.table.to_string(index=False)

    def _repr_html_(self) -> str:
        return self.table.to_html(index=False)


def check_data(X: Any, y: Any, **data: Unpack[DataOptions]) -> StepResult:
    """Say how each column is read, and which are left out and why. The plot shows the gaps."""
    inputs = _read(X, y, {}, data)
    return StepResult(inputs.check.table, inputs.findings, gaps_figure)


def rank_variables(
    X: Any, y: Any, *, method: Ranking = "forest", random_state: int = 0, **data: Unpack[DataOptions]
) -> StepResult:
    """Rank the usable columns by a random forest's impurity, by permutation, or by their own AUROC."""
    inputs = _read(X, y, {"ranking": method, "seed": random_state}, data)
    columns = inputs.recipe.candidates(inputs.check.columns)
    table = rank(columns, inputs.observed, method=method, seed=random_state, weights=inputs.weights)
    warn_of_concerns(inputs.findings)
    return StepResult(table, inputs.findings, partial(ranking_figure, method=method))


def bin_variables(
    X: Any,
    y: Any,
    *,
    variables: Sequence[str] | None = None,
    binning: Literal["quantiles", "kmeans"] = "quantiles",
    quantiles: Sequence[float] | None = None,
    max_bands: int | None = None,
    cuts: Mapping[str, Sequence[float]] | None = None,
    **data: Unpack[DataOptions],
) -> StepResult:
    """Band each column as the classic method does, and count the patients and events in each band."""
    settings = {
        "variables": variables,
        "binning": binning,
        "quantiles": quantiles,
        "max_bands": max_bands,
        "cuts": cuts,
    }
    inputs = _read(X, y, settings | {"method": "classic", "n_variables": 100}, data)
    columns, observed, weights, _ = weighted_rows(
        inputs.recipe.candidates(inputs.check.columns), inputs.observed, inputs.weights
    )
    null = null_derivatives(likelihood_of(observed, weights))
    items = [band_column(column, inputs.recipe, null, weights).blank for column in columns]
    table = band_table(items, describe_items(items, columns, item_bands(items, columns), observed))
    warn_of_concerns(inputs.findings)
    return StepResult(
        table.drop(columns="points"),
        inputs.findings,
        partial(bands_figure, value="event_rate"),
        cuts={item.variable: list(item.cuts) for item in items if item.kind == "numeric"},
        groups={item.variable: list(map(list, item.groups)) for item in items if item.kind == "levels"},
    )


def assign_points(
    X: Any,
    y: Any,
    *,
    variables: Sequence[str] | None = None,
    cuts: Mapping[str, Sequence[float]] | None = None,
    groups: Mapping[str, Sequence[Sequence[Any]]] | None = None,
    max_score: int = 100,
    **data: Unpack[DataOptions],
) -> StepResult:
    """Give classic points to `variables`, or to every usable column. Quantiles band those without `cuts`."""
    settings = {"variables": variables, "cuts": cuts, "groups": groups, "max_score": max_score}
    inputs = _read(X, y, settings | {"method": "classic", "n_variables": 100}, data)
    recipe = inputs.recipe.replace(
        variables=[column.name for column in inputs.recipe.candidates(inputs.check.columns)]
    )
    card, findings, _ = fit_card(
        inputs.check.columns, inputs.observed, recipe, weights=inputs.weights, patients=inputs.patients
    )
    assert card.development
    warn_of_concerns(findings := (*inputs.findings, *findings))
    return StepResult(
        band_table(card.items, card.development.items),
        findings,
        partial(bands_figure, value="points"),
        made=card,
    )


def parsimony(
    X: Any,
    y: Any,
    *,
    methods: Sequence[Method] = ("optimized", "classic"),
    max_variables: int = 20,
    variables: Sequence[str] | None = None,
    validation: Any = None,
    n_folds: int = 5,
    references: Mapping[str, float] | None = None,
    random_state: int = 0,
    **data: Unpack[DataOptions],
) -> StepResult:
    """Cross-validate cards of 1 to `max_variables` variables, choosing them anew in each fold.

    `variables` limits the choice, and fixes the classic method's order. `validation` marks the rows of one
    held-out set, in place of folds. `references` are levels to draw, such as a boosted model's AUROC.
    """
    if not (methods := listed(methods)) or max_variables < 1:
        raise InputError("Give one or more `methods`, and `max_variables` of 1 or more.")
    inputs = _read(X, y, {"variables": variables, "seed": random_state}, data)
    if validation is None:
        parts = folds(inputs.observed, patients=inputs.patients, n_folds=n_folds, seed=random_state)
    else:
        held = np.asarray(validation)
        if held.dtype != bool or held.shape != inputs.known.shape or held.all() or not held.any():
            raise InputError(
                "`validation` must be true for each held-out row of X, and false for the others."
            )
        parts = [(np.flatnonzero(~held[inputs.known]), np.flatnonzero(held[inputs.known]))]
    table = parsimony_table(
        inputs.check.columns,
        inputs.observed,
        inputs.recipe,
        parts,
        methods=methods,
        max_variables=max_variables,
        weights=inputs.weights,
    )
    warn_of_concerns(inputs.findings)
    measure = MAIN_LABEL[inputs.observed.outcome.kind]
    return StepResult(
        table, inputs.findings, partial(parsimony_figure, references=references or {}, measure=measure)
    )


def band_table(items: Sequence[Item], summaries: Sequence[ItemSummary]) -> pd.DataFrame:
    """Return each band's points, patients and events. Of grades, the worst is the event."""
    rows = [
        (item.variable, *band, patients, events)
        for item, summary in zip(items, summaries, strict=True)
        for band, patients, events in zip(printed_lines(item), summary.patients, summary.events, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["variable", "band", "points", "patients", "events"])
    return table.assign(event_rate=table["events"] / table["patients"])


def _read(X: Any, y: Any, settings: Mapping[str, Any], data: DataOptions) -> Inputs:
    if unknown := sorted(set(data) - set(DataOptions.__annotations__)):
        raise InputError(f"This step has no option {listing(unknown)}.")
    outcome = outcome_from(event=data.get("event"), grades=data.get("grades"), horizons=data.get("horizons"))
    ordered = getattr(getattr(y, "dtype", None), "ordered", False) and "event" not in data
    kind: Kind = "survival" if np.shape(y)[1:] == (2,) else "ordinal" if ordered else outcome.kind
    return read_inputs(
        X,
        y,
        recipe_from(settings),
        outcome,
        kind=kind,
        columns=data.get("columns"),
        keep=data.get("keep"),
        sample_weight=data.get("sample_weight"),
        patients=data.get("patients"),
    )


@dataclass(frozen=True, eq=False, repr=False)
class Result:  # BRIDGE
    table: pd.DataFrame
    findings: tuple[Finding, ...]
    _figure: str
    _options: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    def plot(self, ax: Axes | None = None) -> Figure:
        from autoscore.report.plots.selection import costs_figure

        return costs_figure(self.table, ax=ax, **self._options)
