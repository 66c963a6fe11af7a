"""Watching a card, or a boosted model, over time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Unpack, get_args

import numpy as np
import pandas as pd

from autoscore.card.cells import distinct_cells, level_key
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.names import find_columns
from autoscore.card.scorecard import Scorecard
from autoscore.data.endpoints import UNKNOWN
from autoscore.data.files.writing import write_csv
from autoscore.drift.events import events_of
from autoscore.drift.review import Drift, review
from autoscore.drift.stream import Stream, Watched, watch_card
from autoscore.evaluate.periods import Calendar, Unit, calendar_of
from autoscore.study.in_use import (
    CardSource,
    TableOptions,
    Visits,
    dated,
    for_card,
    load_card,
    read_observed,
    read_visits,
)
from autoscore.study.outputs import StrPath, output_folder

MOST_PERIODS = 4000


def monitor(
    card: "CardSource | Watched",
    data: pd.DataFrame | StrPath,
    *,
    date: str,
    outcome: str | None = None,
    by: Unit | None = None,
    baseline: int | None = None,
    out: StrPath | None = None,
    **options: Unpack[TableOptions],
) -> Drift:
    """Say whether the patients, their outcomes or the recording changed, and write the report to `out`.

    The reference is the card's development data. It is the first periods if the card has no summary of
    those, or if `baseline` gives their number. In place of a card, `boosted_model` gives a model to watch.
    """
    if by not in (None, *get_args(Unit)):
        raise InputError(f"--by is {by!r}. Give one of {listing(get_args(Unit))}.")
    watched, visits = _read(card, data, date, options)
    calendar = calendar_of(np.asarray(visits.days), by)
    if len(calendar) > MOST_PERIODS:
        raise InputError(
            f"That is {len(calendar):,} {calendar.unit}s; the limit is {MOST_PERIODS:,}. Change --by."
        )
    stream = Stream(watched, visits.table, calendar, visits.patients, _baseline(baseline, watched, calendar))
    events, findings = None, list(visits.findings)
    if outcome and _has_values(visits.table, outcome):
        has_risks = stream.prediction.risk is not None
        observed, known, notes = read_observed(
            visits.table, watched.outcome, outcome, options, has_risks=has_risks
        )
        events, findings = events_of(observed, known, calendar), findings + notes
    drift = review(stream, events)
    drift = replace(drift, findings=(*_unscored(stream), *drift.findings, *findings))
    if out is not None:
        with output_folder(out, "monitor") as folder:
            _write(folder, drift, watched, visits.description)
    return drift


def _read(
    card: "CardSource | Watched",
    data: pd.DataFrame | StrPath,
    date: str,
    options: TableOptions,
) -> tuple[Watched, Visits]:
    # A model's table is read as for a card of its variables.
    loaded = (
        Scorecard.model_construct(items=tuple(card.items)) if isinstance(card, Watched) else load_card(card)
    )
    scorecard, visits = for_card(loaded, dated(read_visits(data, date, loaded, options)), options)
    return card if isinstance(card, Watched) else watch_card(scorecard), visits


def _baseline(asked: int | None, watched: Watched, calendar: Calendar) -> int:
    """Return how many periods are the reference; 0 means the development data."""
    if asked is None and watched.development:
        return 0
    if len(calendar) < 2:
        why = "The card has no summary of its development data, so the" if asked is None else "The"
        raise InputError(
            f"{why} first periods are the reference, but all the visits are in {calendar.span(0, 0)}. "
            "Give more visits, or shorter periods (--by)."
        )
    if asked is not None and not 0 < asked < len(calendar):
        raise InputError(
            f"--baseline must be 1 to {len(calendar) - 1}, as there are {len(calendar)} {calendar.unit}s."
        )
    return asked or calendar.early()


def _has_values(table: pd.DataFrame, name: str) -> bool:
    cells = distinct_cells(table.iloc[:, find_columns(table.columns, [name])[0]])[1]
    return any(level_key(cell) not in UNKNOWN for cell in cells)


def _unscored(stream: Stream) -> Iterator[Finding]:
    prediction = stream.prediction
    if prediction.refused is not None:
        yield Finding("refused", "", f"{prediction.note} At the bedside, such visits get no total.")
    if (absent := np.isnan(prediction.score)).any():
        message = (
            f"{absent.sum():,} of {len(absent):,} visits have no total, as an item without points for "
            '"not recorded" has no value. The rates leave them out.'
        )
        yield Finding("unscored", "", message, bool(absent.mean() > 0.2))


def _write(folder: Path, drift: Drift, watched: Watched, source: str) -> None:
    from autoscore.report.monitor import monitor_report
    from autoscore.report.plots.drift import drift_figures
    from autoscore.report.plots.style import to_svg

    headings = {item.variable: item.heading for item in watched.items}
    figures = {name: to_svg(figure) for name, figure in drift_figures(drift, headings).items()}
    (folder / "report.html").write_bytes(monitor_report(drift, figures, headings, source).encode())
    write_csv(drift.alerts, folder / "alerts.csv")
    for name in ("tables", "figures"):
        (folder / name).mkdir()
    for name, table in drift.tables.items():
        write_csv(table, folder / "tables" / f"{name}.csv")
    for name, svg in figures.items():
        (folder / "figures" / f"{name}.svg").write_bytes(svg.encode())
