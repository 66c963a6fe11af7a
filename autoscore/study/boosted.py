"""A boosted model, ready to be monitored through its SHAP values."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Unpack

import numpy as np
import pandas as pd

from autoscore.card.errors import InputError
from autoscore.card.items import Item
from autoscore.card.names import find_columns
from autoscore.card.origin import Development
from autoscore.card.risk import Outcome
from autoscore.data.check.check import check_columns, read_like
from autoscore.data.columns import Column, NumericColumn
from autoscore.data.outcomes import Observed
from autoscore.drift.recording import MOST_LEVELS
from autoscore.drift.stream import Watched
from autoscore.drift.variables import read_variables
from autoscore.fit.items import make_item
from autoscore.study.in_use import TableOptions, read_visits, with_outcome
from autoscore.study.outputs import StrPath

if TYPE_CHECKING:
    from autoscore.baselines.black_boxes import BlackBox

_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def boosted_model(
    data: pd.DataFrame | StrPath,
    *,
    outcome: str,
    variables: Sequence[str],
    model: Literal["lightgbm", "xgboost"] = "lightgbm",
    date: str | None = None,
    seed: int = 0,
    **options: Unpack[TableOptions],
) -> Watched:
    """Fit a model to development visits, and return it for `monitor`, with those visits as its reference."""
    from autoscore.baselines.black_boxes import fit_black_box

    if options.get("columns") or options.get("units"):
        raise InputError(
            "A model learns the table's own names and units. Give `columns` and `units` to `monitor`."
        )
    visits = read_visits(data, date, None, options)
    visits, observed = with_outcome(visits, Outcome(), outcome, options, has_risks=False)
    table = visits.table.iloc[:, find_columns(visits.table.columns, variables)]
    columns = check_columns(table, observed, keep=variables).columns
    box = fit_black_box(model, columns, observed, patients=visits.patients, seed=seed)
    return _watch(box, columns, table, observed)


def _watch(box: "BlackBox", columns: Sequence[Column], table: pd.DataFrame, observed: Observed) -> Watched:
    items, everyone = [_reader(column) for column in columns], np.ones(len(table), bool)
    summaries = tuple(variable.summary(everyone) for variable in read_variables(items, table))
    return Watched(
        f"{box.label} for {observed.outcome.title}",
        items,
        lambda table: box.predict(read_like(columns, table)),
        lambda table: box.attributions(read_like(columns, table)).to_numpy(),
        observed.outcome,
        development=Development(
            patients=len(table), events=int(observed.event.sum()), totals=(), items=summaries
        ),
    )


def _reader(column: Column) -> Item:
    """Return an item without points, whose bands are quantiles or the commonest levels."""
    if isinstance(column, NumericColumn):
        values = column.values[~np.isnan(column.values)]
        cuts = np.unique(np.quantile(values, _QUANTILES, method="higher"))
        cuts = cuts[cuts > values.min()]
        return make_item(column, cuts=cuts, points=[0] * (len(cuts) + 1), missing=0, missing_rule="given")
    counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.levels))
    groups = [[column.levels[code]] for code in np.argsort(-counts, kind="stable")[:MOST_LEVELS]]
    other = 0 if len(column.levels) > MOST_LEVELS else None
    return make_item(
        column, groups=groups, points=[0] * len(groups), missing=0, missing_rule="given", other=other
    )
