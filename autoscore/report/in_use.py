"""The tables that only validation and recalibration have."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from autoscore.card.display import risk_lines
from autoscore.card.risk import percent
from autoscore.card.scorecard import Scorecard
from autoscore.drift.alerts import share_text
from autoscore.evaluate.names import MAIN_METRIC, METRIC_LABELS, TableName
from autoscore.evaluate.results import Results, Topic
from autoscore.report.blocks import GAP, Cell, Panel, grid, interval

_CALIBRATION = {
    "observed_expected": "Observed / expected",
    "calibration_slope": "Calibration slope",
    "brier": "Brier score",
}


def population_panels(tables: Mapping[str, pd.DataFrame]) -> list[Panel]:
    if (table := tables.get(TableName.POPULATION)) is None:
        return []

    def cells(column: str) -> list[Cell]:
        pairs = zip(table[column], table["measure"] == "mean", strict=True)
        return [
            Cell(GAP if pd.isna(value) else f"{value:,.4g}" if mean else share_text(value))
            for value, mean in pairs
        ]

    shown = table[["label", "measure"]].set_axis(["Variable", ""], axis=1)
    title, note = "These patients", "The card holds no summary of its development data to compare with."
    columns: dict[str, Any] = {"Here": cells("here")}
    if table["development"].notna().any():
        title += " and the development data"
        note = (
            "Bands are shares of the recorded values. Notable differences are beyond chance, "
            "and 0.1 or more (for the event rate, a quarter)."
        )
        differences = [
            Cell(GAP) if pd.isna(value) else Cell(f"{value:+z.2f}", "notable" * notable)
            for value, notable in zip(table["difference"], table["notable"], strict=True)
        ]
        columns = {"Development": cells("development"), **columns, "Standardised difference": differences}
    return [Panel("population_table", title, note, grid(shown.assign(**columns)), wide=True)]


def change_tables(parent: Scorecard, card: Scorecard) -> dict[str, pd.DataFrame]:
    """Set the new points beside the old or, if they are the same, the new risks."""
    if parent.items != card.items:
        lines = [
            (new.variable, text, before, after)
            for old, new in zip(parent.items, card.items, strict=True)
            for text, before, after in zip(
                [*(band.text for band in new.bands), "not recorded"],
                [*old.band_points, old.missing],
                [*new.band_points, new.missing],
                strict=True,
            )
        ]
        return {TableName.POINTS_CHANGE: pd.DataFrame(lines, columns=["variable", "band", "before", "after"])}
    totals = card.possible_totals
    table = pd.DataFrame({"total": totals})
    for at, name in enumerate(card.outcome.risk_columns):
        table[f"{name}_before"] = parent.risk_of(totals)[:, at] if parent.risk_table else float("nan")
        table[f"{name}_after"] = card.risk_of(totals)[:, at]
    return {TableName.RISK_CHANGE: table}


class PairedMeasure(NamedTuple):
    """A measure of the new card, and of the old where it has that measure."""

    title: str
    before: Cell
    after: Cell

    def __str__(self) -> str:
        before = "" if self.before.text == GAP else f"{self.before.text} before, "
        return f"{self.title}: {before}{self.after.text} after {self.after.aside}".strip()


def before_and_after(results: Results) -> dict[str, PairedMeasure]:
    """Return a recalibration's main measures, by the metric's name."""
    outcome, metrics = results.outcome, results.metrics[results.metrics["cohort"] == "test"]
    cells = {
        (row["model"], row["metric"]): interval(row["estimate"], row["lower"], row["upper"], "{:.3f}".format)
        for row in metrics.to_dict("records")
    }
    titles = {MAIN_METRIC[outcome.kind]: METRIC_LABELS[MAIN_METRIC[outcome.kind]]}
    for metric, title in _CALIBRATION.items():
        parts = zip(outcome.risk_keys, outcome.risk_headings, strict=False)
        titles |= {f"{metric}_{key}": f"{title} ({heading})" for key, heading in parts} or {metric: title}
    return {
        metric: PairedMeasure(
            title, *(cells.get((model, metric), Cell(GAP)) for model in ("before", "scorecard"))
        )
        for metric, title in titles.items()
    }


def observed_expected_line(results: Results) -> str:
    """Compare the two cards' calibration, for the worst grade or the last horizon."""
    return str(before_and_after(results)["_".join(["observed_expected", *results.outcome.risk_keys[-1:]])])


def change_panels(results: Results) -> Iterator[Panel]:
    card, tables = results.card, results.tables
    assert card
    note = f"{results.methods[Topic.UPDATING]} Both are measured on rows that the new one was not fitted to."
    paired = pd.DataFrame(before_and_after(results).values(), columns=PairedMeasure._fields)
    paired = paired.set_axis(["Measure", "Before", "After"], axis=1)
    yield Panel("before_after_table", "Before and after", note, grid(paired))
    if (points := tables.get(TableName.POINTS_CHANGE)) is not None:
        shown = points.assign(variable=[card.item(name).heading for name in points["variable"]])
        shown = shown.rename(columns=str.capitalize)
        yield Panel("points_change_table", "Points, before and after", grid=grid(shown))
        return
    risks = tables[TableName.RISK_CHANGE]
    risks = risks[risks["total"].isin([line.lowest for line in risk_lines(card, most=12)])]
    names = [f"{heading} {when}" for heading in card.outcome.risk_headings for when in ("before", "after")]
    shown = risks.set_axis(["Total", *names], axis=1).dropna(axis=1)
    yield Panel(
        "risk_change_table", "Risks, before and after", grid=grid(shown, dict.fromkeys(names, percent))
    )
