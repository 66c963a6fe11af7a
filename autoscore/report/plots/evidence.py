"""The figures of a report, from the tables of evidence."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from autoscore.card.errors import InputError, suggestion
from autoscore.evaluate.names import whole_cohorts
from autoscore.report.plots import curves, forests, risks


class _Plot(NamedTuple):
    table: str
    draw: Callable[[pd.DataFrame, Axes | None], Figure]
    title: str
    caption: str


_PLOTS = {
    "discrimination": _Plot(
        "measures",
        forests.draw_discrimination,
        "Discrimination",
        "The chance that the patient who does worse has the higher score. A coin gives 0.5.",
    ),
    "differences": _Plot(
        "differences",
        forests.draw_differences,
        "The card against each rival",
        "Paired differences on the same rows. To the right of the line, the card does better.",
    ),
    "roc": _Plot("curves", curves.draw_roc, "ROC curves", "The diagonal is a score that tells nobody apart."),
    "precision_recall": _Plot(
        "curves",
        curves.draw_precision_recall,
        "Precision and recall",
        "The share of alerts that are true, as more events are caught. The level line is the event rate.",
    ),
    "calibration": _Plot(
        "calibration",
        risks.draw_calibration,
        "Calibration",
        "Predicted and observed risk in up to ten groups, with the card's 95% intervals. "
        "Above the diagonal, risk is understated.",
    ),
    "totals": _Plot(
        "totals",
        risks.draw_totals,
        "Risk at each total",
        f"Lines are the card's risks. Points are those seen, at totals with {risks.FEWEST_SHOWN}+ rows.",
    ),
    "decision": _Plot(
        "decision",
        curves.draw_decision,
        "Decision curves",
        "True alerts per patient, less false alerts weighed by the odds of the risk at which one would act. "
        "A model helps where it lies above alerting on all and on none.",
    ),
    "alerts": _Plot(
        "curves",
        curves.draw_alerts,
        "Alerts against sensitivity",
        "The work needed to catch each share of the events. Lower is better.",
    ),
    "subgroups": _Plot(
        "subgroups",
        forests.draw_subgroups,
        "The card in subgroups",
        "Events and rows are in brackets; groups too small for an interval are in the table. "
        "Figures are lower within groups of anything that the card scores.",
    ),
    "fairness": _Plot(
        "curves",
        curves.draw_entropy,
        "Generalised entropy",
        "How unevenly false alerts and misses fall on patients. Lower is more even.",
    ),
    "auc_by_time": _Plot(
        "auc_by_time",
        curves.draw_auc_by_time,
        "Discrimination through follow-up",
        "Time-dependent AUC, weighted for censoring, with the card's 95% interval.",
    ),
    "kaplan_meier": _Plot(
        "kaplan_meier",
        risks.draw_kaplan_meier,
        "Kaplan-Meier curves by score band",
        "With 95% intervals, read at evenly spaced times.",
    ),
    "ratios": _Plot(
        "ratios",
        forests.draw_ratios,
        "The weight of each band",
        "Each band against its item's reference band, adjusted for the other items, on the development rows.",
    ),
    "outcomes": _Plot(
        "outcomes",
        forests.draw_discrimination,
        "Other outcomes and horizons",
        "The same scores, unchanged, against each outcome, on all the test rows.",
    ),
}
CAPTIONS = {name: (plot.title, plot.caption) for name, plot in _PLOTS.items()}


def evidence_figures(tables: Mapping[str, pd.DataFrame]) -> dict[str, Figure]:
    """Draw each figure that the tables allow. `discrimination` shows every cohort, and the rest the first."""
    return {name: _PLOTS[name].draw(rows, None) for name, rows in _drawable(tables).items()}


def evidence_figure(tables: Mapping[str, pd.DataFrame], name: str, ax: Axes | None = None) -> Figure:
    """Draw one of `evidence_figures`, on your axes or on a new figure."""
    drawable = _drawable(tables)
    if name not in drawable:
        raise InputError(f"These tables give no figure {name!r}. {suggestion(name, drawable)}")
    return _PLOTS[name].draw(drawable[name], ax)


def _drawable(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Return the rows behind each figure that has something to show."""
    cohorts = whole_cohorts(tables["measures"])
    series = {model: position for position, model in enumerate(tables["models"]["model"])}
    drawable = {}
    for name, plot in _PLOTS.items():
        if (rows := tables.get(plot.table)) is None:
            continue
        if name == "discrimination":
            rows = rows[rows["cohort"].isin(cohorts)]
        elif name not in ("ratios", "outcomes"):
            rows = rows[rows["cohort"] == cohorts[0]]
            rows = rows.assign(series=[series.get(model, 0) for model in rows["model"]])
        if len(rows) and ("estimate" not in rows or rows["estimate"].notna().any()):
            drawable[name] = rows
    return drawable
