"""The steps of AutoScore one at a time, for a notebook."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from autoscore.card.errors import Finding, InputError, warn_of_concerns
from autoscore.card.items import Item
from autoscore.card.origin import ItemSummary
from autoscore.card.scorecard import Scorecard
from autoscore.data.dataset import Dataset, Declarations, listed, stated_outcome
from autoscore.data.outcomes import Kind
from autoscore.data.splits import folds
from autoscore.evaluate.names import MAIN_LABEL
from autoscore.fit.classic.binning import band_column
from autoscore.fit.classic.ranking import rank
from autoscore.fit.derive import OUTCOME_SETTINGS, checked_inputs, derive
from autoscore.fit.finish import summarise_items
from autoscore.fit.items import printed_lines
from autoscore.fit.parsimony import parsimony_table
from autoscore.fit.settings import CardSettings, Method, Ranking
from autoscore.report.plots.selection import bands_figure, gaps_figure, parsimony_figure, ranking_figure

# Banding and points are for every variable that is given, however many.
_CLASSIC: dict[str, Any] = {"method": "classic", "n_variables": 100}


class Reading(TypedDict, total=False):
    """How every step reads its rows. `check_data` explains each keyword."""

    event: Any
    competing: Any
    grades: Sequence[Any] | None
    horizons: Sequence[float] | None
    columns: Declarations | None
    keep: Sequence[str] | None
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
        """Draw the table, on your own axes `ax` or in a new figure."""
        return self.draw(self.table, ax=ax)

    def __repr__(self) -> str:
        return self.table.to_string(index=False)

    def _repr_html_(self) -> str:
        return self.table.to_html(index=False)


def check_data(X: Any, y: Any, **reading: Unpack[Reading]) -> StepResult:
    """Say how each column is read, and which are left out and why.

    The result's `table` has a row per column, and its plot shows the gaps.

    Parameters
    ----------
    X : DataFrame or array-like
        A row per visit, as it comes.
    y : array-like
        The outcome. Two columns are follow-up and event, and an ordered category is a graded outcome.
    **reading
        The keywords below, which every step takes.
    event, competing : optional
        The value of `y`, or a list of them, that counts as the event; and in survival those that rule it out.
    grades : list, optional
        The grades of a graded outcome, from the best to the worst.
    horizons : list of float, optional
        The times at which a survival card gives a risk.
    columns : dict, optional
        What is known of a column, such as its kind, label or unit, by its name.
    keep : list of str, optional
        Columns to use although the check would leave them out.
    sample_weight, patients : array-like, optional
        Each row's weight and patient.
    """
    dataset, _ = _read(X, y, CardSettings(), **reading)
    return StepResult(dataset.check.table, dataset.findings, gaps_figure)


def rank_variables(
    X: Any,
    y: Any,
    *,
    method: Ranking = "forest",
    random_state: int = 0,
    **reading: Unpack[Reading],
) -> StepResult:
    """Rank the usable columns by their importance.

    The result's `table` has a row per variable, the most important first.

    Parameters
    ----------
    X, y, **reading
        As for `check_data`.
    method : {"forest", "permutation", "auroc"}, default "forest"
        A random forest's impurity, its loss when a column is shuffled, or each column's own discrimination.
    random_state : int, default 0
        Fixes the forest.
    """
    settings = CardSettings.of(ranking=method, seed=random_state)
    dataset, settings = _read(X, y, settings, **reading)
    table = rank(dataset, settings)
    warn_of_concerns(dataset.findings)
    return StepResult(table, dataset.findings, partial(ranking_figure, method=method))


def bin_variables(
    X: Any,
    y: Any,
    *,
    variables: Sequence[str] | None = None,
    binning: Literal["quantiles", "kmeans"] = "quantiles",
    quantiles: Sequence[float] | None = None,
    max_bands: int | None = None,
    cuts: Mapping[str, Sequence[float]] | None = None,
    **reading: Unpack[Reading],
) -> StepResult:
    """Band each column as the classic method does, and count the patients and events in each band.

    The result's `table` has a row per band. `cuts` and `groups` can be edited, and given to `assign_points`.

    Parameters
    ----------
    X, y, **reading
        As for `check_data`.
    variables : list of str, optional
        The columns to band. By default, every usable one.
    binning : {"quantiles", "kmeans"}, default "quantiles"
        How cut-offs are placed.
    quantiles : list of float, optional
        By default 0.05, 0.2, 0.8 and 0.95.
    max_bands : int, optional
        The most bands of one variable.
    cuts : dict, optional
        Your own cut-offs, by variable.
    """
    settings = CardSettings.of(
        **_CLASSIC, variables=variables, binning=binning, quantiles=quantiles, max_bands=max_bands, cuts=cuts
    )
    dataset, settings = _read(X, y, settings, **reading)
    rows = dataset.with_columns(settings.candidates(dataset.columns)).weighted()
    items = [band_column(column, settings, rows).blank for column in rows.columns]
    summaries = summarise_items(items, rows)
    warn_of_concerns(dataset.findings)
    return StepResult(
        _band_table(items, summaries).drop(columns="points"),
        dataset.findings,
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
    **reading: Unpack[Reading],
) -> StepResult:
    """Give the classic method's points to each band, and finish the card.

    The result has the `card`, and a row of `table` for each of its bands.

    Parameters
    ----------
    X, y, **reading
        As for `check_data`.
    variables : list of str, optional
        The card's items. By default, every usable column.
    cuts, groups : dict, optional
        Cut-offs, or groups of levels, by variable. The others are banded at their quantiles.
    max_score : int, default 100
        The highest total that the points are scaled to.
    """
    settings = CardSettings.of(**_CLASSIC, variables=variables, cuts=cuts, groups=groups, max_score=max_score)
    dataset, settings = _read(X, y, settings, **reading)
    names = [column.name for column in settings.candidates(dataset.columns)]
    derived = derive(dataset, settings.replace(variables=names))
    card, findings = derived.card, (*dataset.findings, *derived.findings)
    assert card.development
    warn_of_concerns(findings)
    table = _band_table(card.items, card.development.items)
    return StepResult(table, findings, partial(bands_figure, value="points"), made=card)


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
    **reading: Unpack[Reading],
) -> StepResult:
    """Cross-validate cards of each size, choosing their variables anew in each fold.

    The result's `table` has a row per method and size.

    Parameters
    ----------
    X, y, **reading
        As for `check_data`.
    methods : list of {"optimized", "classic"}
        The methods to compare; by default both.
    max_variables : int, default 20
        The largest card to try.
    variables : list of str, optional
        Limits the choice, and fixes the classic method's order.
    validation : array-like of bool, optional
        Marks the rows of one held-out set, in place of folds.
    n_folds : int, default 5
        Each patient stays within one fold.
    references : dict, optional
        Levels to draw, by name, such as a boosted model's AUROC.
    random_state : int, default 0
        Fixes the folds and the fits.
    """
    if not (methods := listed(methods)) or max_variables < 1:
        raise InputError("Give one or more `methods`, and `max_variables` of 1 or more.")
    settings = CardSettings.of(variables=variables, seed=random_state)
    dataset, settings = _read(X, y, settings, **reading)
    if validation is None:
        parts = folds(dataset.observed, patients=dataset.patients, n_folds=n_folds, seed=random_state)
    else:
        held = np.asarray(validation)
        if held.dtype != bool or held.shape != (len(X),) or held.all() or not held.any():
            raise InputError(
                "`validation` must be true for each held-out row of X, and false for the others."
            )
        held = held[dataset.positions]
        parts = [(np.flatnonzero(~held), np.flatnonzero(held))]
    table = parsimony_table(dataset, settings, parts, methods=methods, max_variables=max_variables)
    warn_of_concerns(dataset.findings)
    measure = MAIN_LABEL[dataset.observed.outcome.kind]
    return StepResult(
        table, dataset.findings, partial(parsimony_figure, references=references or {}, measure=measure)
    )


def _band_table(items: Sequence[Item], summaries: Sequence[ItemSummary]) -> pd.DataFrame:
    """Return each band's points, patients and events. Of grades, the worst is the event."""
    rows = [
        (item.variable, *band, patients, events)
        for item, summary in zip(items, summaries, strict=True)
        for band, patients, events in zip(printed_lines(item), summary.patients, summary.events, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["variable", "band", "points", "patients", "events"])
    return table.assign(event_rate=table["events"] / table["patients"])


def _read(X: Any, y: Any, settings: CardSettings, **reading: Any) -> tuple[Dataset, CardSettings]:
    """Check the rows as an estimator does. With no estimator to say the kind of outcome, `y` says it."""
    outcome = stated_outcome(**{name: reading.pop(name) for name in OUTCOME_SETTINGS if name in reading})
    ordered = getattr(getattr(y, "dtype", None), "ordered", False) and not outcome.events
    kind: Kind = "survival" if np.shape(y)[1:] == (2,) else "ordinal" if ordered else outcome.kind
    return checked_inputs(X, y, settings, outcome, kind=kind, **reading)
