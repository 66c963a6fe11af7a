"""The monitoring report."""

from collections.abc import Iterator, Mapping

import pandas as pd

from autoscore.drift.alerts import LEAST_SHIFT, WIDTHS, share_text
from autoscore.drift.outcomes import LEAST_ODDS_RATIO
from autoscore.drift.review import Drift
from autoscore.evaluate.names import MAIN_METRIC, METRIC_LABELS
from autoscore.export.templates import render
from autoscore.report.blocks import Format, Panel, TextTable, grid, interval

_MOST_ROWS = 60
_CAPTIONS = {
    "alerts": ("When each change showed", "A mark for each period and variable in alerts.csv."),
    "performance": (
        "Volume and performance",
        "Of the scores as they were given. Bars are 95% intervals, and shading marks a change in the odds.",
    ),
    "variables": (
        "Each variable",
        "The mean, or the share of the bands that moved most, among recorded values. Dashes are the reference, "
        "and shading marks alerts. Values in another known unit are converted back here.",
    ),
    "recording": ("Gaps and refusals", "Shares of all visits, for the variables that have most."),
    "attribution": (
        "What drives the score",
        "Each variable's share of a visit's absolute attribution, averaged over the period.",
    ),
}
_SHARES = {
    "alert_rate": "Alerts",
    "danger_sign_rate": "Danger signs",
    "event_rate": "Event rate",
    "expected_rate": "Expected",
}


def monitor_report(drift: Drift, figures: Mapping[str, str], headings: Mapping[str, str], source: str) -> str:
    """Return the page. `figures` are SVG, and `headings` the printed names of the variables."""
    periods = drift.tables["periods"]
    panels = {name: Panel(name, *_CAPTIONS[name], svg=svg) for name, svg in figures.items()}
    return render(
        "monitor/report.html.j2",
        drift=drift,
        source=source,
        labels=periods["period"].tolist(),
        visits=int(periods["visits"].sum()),
        panels=panels | {each.name: each for each in _tables(drift, headings)},
        least_shift=LEAST_SHIFT,
        least_odds_ratio=LEAST_ODDS_RATIO,
        widest=WIDTHS[-1],
    )


def _tables(drift: Drift, headings: Mapping[str, str]) -> Iterator[Panel]:
    periods = drift.tables["periods"]
    note = f"The last {_MOST_ROWS}; tables/periods.csv has them all." if len(periods) > _MOST_ROWS else ""
    yield Panel("periods", f"By {drift.unit}", note, _periods(periods.tail(_MOST_ROWS), drift.unit))
    if (changes := drift.tables.get("attribution_change")) is not None:
        shown = pd.DataFrame(
            {
                "Variable": changes["variable"].map(headings),
                "At the start": changes["at_start"],
                "At the end": changes["at_end"],
                "Change (percentage points)": changes["change"] * 100,
            }
        )
        formats: dict[str, Format] = dict.fromkeys(shown.columns[1:3], "{:.1%}".format)
        formats[shown.columns[3]] = lambda change: f"{round(change, 1) + 0:+.1f}"
        yield Panel("attribution_change", "Which shares rose and fell", grid=grid(shown, formats))


def _periods(periods: pd.DataFrame, unit: str) -> TextTable:
    labels = periods["period"] + periods["partial"].map({True: " (partial)", False: ""})
    shown = pd.DataFrame(
        {unit.capitalize(): labels, "Visits": periods["visits"], "Mean score": periods["mean_score"]}
    )
    if "outcomes_known" in periods and (periods["outcomes_known"] < periods["visits"]).any():
        shown["Outcomes known"] = periods["outcomes_known"]
    for name in (name for name in _SHARES if name in periods):
        shown[_SHARES[name]] = periods[name]
    measures = {"observed_expected": "Observed / expected"} | {
        name: METRIC_LABELS[name] for name in MAIN_METRIC.values()
    }
    for name in (name for name in measures if name in periods):
        ends = zip(*(periods[name + end] for end in ("", "_lower", "_upper")), strict=True)
        shown[measures[name]] = pd.Series(
            [interval(value, low, high, "{:.2f}".format) for value, low, high in ends], periods.index
        )
    return grid(shown, dict.fromkeys(_SHARES.values(), share_text))
