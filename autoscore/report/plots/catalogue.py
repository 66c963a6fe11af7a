"""Each figure of a report: the table that it shows, and the function that draws it."""

from collections.abc import Callable
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from autoscore.card.errors import InputError, suggestion
from autoscore.evaluate.names import MAIN_LABEL, TableName, whole_cohorts
from autoscore.evaluate.results import Results
from autoscore.report.plots import curves, forests, selection

# Draws on the axes given as `ax`, or on a new figure if that is None.
Draw = Callable[..., Figure]

# These show every row of their table.
_WHOLE: dict[str, tuple[TableName, Draw]] = {
    "ratios": (TableName.RATIOS, forests.draw_ratios),
    "outcomes": (TableName.OUTCOMES, forests.draw_discrimination),
    "selection": (TableName.SELECTION, selection.selection_figure),
    "attribution": (TableName.ATTRIBUTION, selection.attribution_figure),
}
# These show the first cohort.
_FIRST_COHORT: dict[str, tuple[TableName, Draw]] = {
    "differences": (TableName.DIFFERENCES, forests.draw_differences),
    "roc": (TableName.CURVES, curves.draw_roc),
    "precision_recall": (TableName.CURVES, curves.draw_precision_recall),
    "calibration": (TableName.CALIBRATION, curves.draw_calibration),
    "totals": (TableName.TOTALS, curves.draw_totals),
    "decision": (TableName.DECISION, curves.draw_decision),
    "alerts": (TableName.CURVES, curves.draw_alerts),
    "subgroups": (TableName.SUBGROUPS, forests.draw_subgroups),
    "fairness": (TableName.CURVES, curves.draw_entropy),
    "auc_by_time": (TableName.AUC_BY_TIME, curves.draw_auc_by_time),
    "kaplan_meier": (TableName.KAPLAN_MEIER, curves.draw_kaplan_meier),
}


def draw_figures(results: Results) -> dict[str, Figure]:
    """Draw every figure that the results allow."""
    return {name: draw(rows, ax=None) for name, (rows, draw) in _drawable(results).items()}


def draw_figure(results: Results, name: str, ax: Axes | None = None) -> Figure:
    """Draw one figure, on your axes or on a new figure."""
    drawable = _drawable(results)
    if name not in drawable:
        raise InputError(f"These results give no figure {name!r}. {suggestion(name, drawable)}")
    rows, draw = drawable[name]
    return draw(rows, ax=ax)


def _drawable(results: Results) -> dict[str, tuple[pd.DataFrame, Draw]]:
    """Return the rows and the function of each figure that has something to show."""
    tables = results.tables
    measures = tables[TableName.MEASURES]
    cohorts = whole_cohorts(measures)
    series = {model: position for position, model in enumerate(tables[TableName.MODELS]["model"])}
    figures: dict[str, tuple[pd.DataFrame, Draw]] = {
        "discrimination": (measures[measures["cohort"].isin(cohorts)], forests.draw_discrimination)
    }
    for name, (source, draw) in _FIRST_COHORT.items():
        if source in tables:
            rows = tables[source][tables[source]["cohort"] == cohorts[0]]
            figures[name] = rows.assign(series=[series.get(model, 0) for model in rows["model"]]), draw
    figures |= {name: (tables[source], draw) for name, (source, draw) in _WHOLE.items() if source in tables}
    return {
        name: (rows, draw)
        for name, (rows, draw) in (figures | _of_development(results)).items()
        if len(rows) and ("estimate" not in rows or rows["estimate"].notna().any())
    }


def _of_development(results: Results) -> dict[str, tuple[pd.DataFrame, Draw]]:
    """Return the figures that need more than their table."""
    tables, card = results.tables, results.card
    figures: dict[str, tuple[pd.DataFrame, Draw]] = {}
    if len(tables.get(TableName.INSTABILITY, ())) > 1:
        draw = partial(selection.instability_figure, outcome=results.outcome)
        figures["instability"] = tables[TableName.INSTABILITY], draw
    if card and len(tables.get(TableName.PARSIMONY, ())):
        draw = partial(
            selection.parsimony_figure,
            references=results.cross_validated,
            chosen=len(card.items),
            measure=MAIN_LABEL[results.outcome.kind],
        )
        figures["parsimony"] = _labelled(tables[TableName.PARSIMONY], results), draw
    if card and TableName.RANKING in tables:
        draw = partial(selection.ranking_figure, method=str(card.origin.settings.get("ranking", "forest")))
        figures["ranking"] = _labelled(tables[TableName.RANKING], results), draw
    return figures


def _labelled(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    """Call variables by their labels."""
    labels = dict(results.tables[TableName.DATA_CHECK][["variable", "label"]].to_numpy())
    return table.assign(variable=[labels.get(name) or name for name in table["variable"]])
