"""Watching a card, or a boosted model, over time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from autoscore.card.cells import distinct_cells, level_key
from autoscore.card.errors import FindingKind, InputError, listing
from autoscore.card.items import Item
from autoscore.card.names import find_columns
from autoscore.card.origin import Development
from autoscore.card.risk import Outcome
from autoscore.card.schema import parse
from autoscore.card.scorecard import Scorecard
from autoscore.data.check.check import read_like
from autoscore.data.columns import Column, NumericColumn
from autoscore.data.dataset import column_in
from autoscore.data.endpoints import UNKNOWN
from autoscore.data.files.writing import write_csv
from autoscore.drift.alerts import Calendar, Unit, calendar_of
from autoscore.drift.outcomes import events_of
from autoscore.drift.recording import MOST_LEVELS
from autoscore.drift.review import Drift, review
from autoscore.drift.stream import Stream, Watched, read_variables, watch_card
from autoscore.fit.items import make_item
from autoscore.study.in_use import (
    CardSource,
    Day,
    TableSettings,
    dated,
    days_of,
    for_card,
    load_card,
    select_visits,
    source_text,
    with_outcome,
)
from autoscore.study.outputs import StrPath, output_folder

# A model's measurements are described in bands between these.
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def monitor(
    card: "CardSource | Watched",
    data: pd.DataFrame | StrPath,
    *,
    date: str,
    outcome: str | None = None,
    by: Unit | None = None,
    baseline: int | None = None,
    start: Day | None = None,
    end: Day | None = None,
    day_first: bool | None = None,
    patient: str | None = None,
    event: Any = None,
    follow_up: str | None = None,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    out: StrPath | None = None,
) -> Drift:
    """Say whether the patients, their outcomes or the recording have changed, and when.

    Parameters
    ----------
    card : Scorecard, path or str
        A card, its file or folder, a published score or its name, or what `boosted_model` returns.
    data : DataFrame or path
        The table of visits.
    date : str
        The column of dates, or of years.
    outcome : str, optional
        The column that says what happened. Cells may be empty where that is not known yet.
    by : {"day", "week", "month", "year"}, optional
        The length of a period. The default follows from the span of the dates.
    baseline : int, optional
        Compare with this many first periods. The default is the card's development data or, if it has no
        summary of those, the first sixth of the periods.
    start, end, day_first, patient, event, follow_up, columns, units, sheet, encoding, decimal
        How to read the table, as for `validate`.
    out : path, optional
        A folder for the report, alerts.csv, and each table and figure.

    Returns
    -------
    Drift
        The verdict, the alerts and the tables by period.
    """
    settings = TableSettings(
        date=date,
        start=start,
        end=end,
        day_first=day_first,
        patient=patient,
        event=event,
        follow_up=follow_up,
        columns=columns or {},
        units=units or {},
        sheet=sheet,
        encoding=encoding,
        decimal=decimal,
    )
    if by not in (None, *get_args(Unit)):
        raise InputError(f"`by` is {by!r}. Give one of {listing(get_args(Unit))}.")
    loaded = card.card if isinstance(card, Watched) else load_card(card)
    everyone = dated(select_visits(data, loaded, settings))
    scorecard, visits = for_card(loaded, everyone, settings)
    watched = card if isinstance(card, Watched) else watch_card(scorecard)
    calendar, in_scope = calendar_of(days_of(everyone), by), np.isin(everyone.positions, visits.positions)
    calendar, outside = replace(calendar, period=calendar.period[in_scope]), calendar.period[~in_scope]
    n_reference = _baseline(baseline, watched, calendar)
    stream = Stream(watched, visits.table, calendar, visits.patients, n_reference, outside)
    if not stream.early.any():
        raise InputError(
            f"The card applies to none of the visits in {calendar.span(0, stream.n_early - 1)}, with which later "
            "ones are compared. Give a later `start`."
        )
    events, findings = None, visits.findings
    if outcome and _has_values(column_in(visits.table, outcome, "outcome")):
        has_risks = stream.prediction.risk is not None
        known = with_outcome(visits, scorecard.outcome, outcome, settings, has_risks=has_risks)
        events = events_of(known.observed, np.isin(visits.positions, known.positions), calendar)
        # Here a visit without an outcome is still watched.
        findings = tuple(finding for finding in known.findings if finding.kind != FindingKind.UNKNOWN_OUTCOME)
    drift = review(stream, events, findings)
    if out is not None:
        with output_folder(out, "monitor") as folder:
            _write(folder, drift, watched, source_text(data, settings))
    return drift


def _baseline(asked: int | None, watched: Watched, calendar: Calendar) -> int:
    """Return how many periods are the reference; 0 means the development data."""
    if asked is None and watched.card.development:
        return 0
    if len(calendar) < 2:
        why = "The card has no summary of its development data, so the" if asked is None else "The"
        raise InputError(
            f"{why} first periods are the reference, but all the visits are in {calendar.span(0, 0)}. "
            "Give more visits, or choose shorter periods with `by`."
        )
    if asked is not None and not 0 < asked < len(calendar):
        raise InputError(
            f"`baseline` must be 1 to {len(calendar) - 1}, as there are {len(calendar)} {calendar.unit}s."
        )
    return asked or calendar.early()


def _has_values(column: "pd.Series[Any]") -> bool:
    return any(level_key(cell) not in UNKNOWN for cell in distinct_cells(column)[1])


def _write(folder: Path, drift: Drift, watched: Watched, source: str) -> None:
    from autoscore.report.monitor import monitor_report
    from autoscore.report.plots.drift import drift_figures
    from autoscore.report.plots.style import to_svg

    headings = {
        each.variable: each.heading for each in (*watched.card.all_inputs.values(), *watched.card.items)
    }
    figures = {name: to_svg(figure) for name, figure in drift_figures(drift, headings).items()}
    (folder / "report.html").write_bytes(monitor_report(drift, figures, headings, source).encode())
    write_csv(drift.alerts, folder / "alerts.csv")
    for name in ("tables", "figures"):
        (folder / name).mkdir()
    for name, table in drift.tables.items():
        write_csv(table, folder / "tables" / f"{name}.csv")
    for name, svg in figures.items():
        (folder / "figures" / f"{name}.svg").write_bytes(svg.encode())


def boosted_model(
    data: pd.DataFrame | StrPath,
    *,
    outcome: str,
    variables: Sequence[str],
    model: Literal["lightgbm", "xgboost"] = "lightgbm",
    seed: int = 0,
    date: str | None = None,
    start: Day | None = None,
    end: Day | None = None,
    day_first: bool | None = None,
    patient: str | None = None,
    event: Any = None,
    follow_up: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Watched:
    """Fit a boosted model to development visits, for `monitor` to watch through its SHAP values.

    The model learns the table's own names and units. Those of a later table are mapped in `monitor`.

    Parameters
    ----------
    data : DataFrame or path
        The development visits, which become the reference for monitoring.
    outcome : str
        The column that says what happened.
    variables : list of str
        The columns to predict from.
    model : {"lightgbm", "xgboost"}, default "lightgbm"
        The library. Both come with the extra `ml`.
    seed : int, default 0
        Decides what is random in the fit.
    date, start, end, day_first, patient, event, follow_up, sheet, encoding, decimal
        How to read the table, as for `validate`.

    Returns
    -------
    Watched
        What `monitor` takes in place of a card.
    """
    from autoscore.baselines.black_boxes import fit_black_box

    settings = TableSettings(
        date=date,
        start=start,
        end=end,
        day_first=day_first,
        patient=patient,
        event=event,
        follow_up=follow_up,
        columns={},
        units={},
        sheet=sheet,
        encoding=encoding,
        decimal=decimal,
    )
    dataset = with_outcome(select_visits(data, None, settings), Outcome(), outcome, settings, has_risks=False)
    table = dataset.table.iloc[:, find_columns(dataset.table.columns, variables)].rename(columns=str)
    observed = dataset.observed
    columns = replace(dataset, table=table).checked(keep=variables).columns
    box = fit_black_box(model, columns, observed, patients=dataset.patients, seed=seed)
    reader = parse(Scorecard, {"items": list(map(_reader, columns)), "outcome": observed.outcome})
    everyone = np.ones(len(table), bool)
    summaries = tuple(
        variable.summary(everyone) for variable in read_variables(reader, table, dataset.patients)
    )
    development = Development(
        patients=len(table), events=int(observed.event.sum()), totals=(), items=summaries
    )
    return Watched(
        f"{box.label} for {observed.outcome.title}",
        reader.replace(development=development),
        lambda table: box.predict(read_like(columns, table)),
        lambda table: box.attributions(read_like(columns, table)).to_numpy(),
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
