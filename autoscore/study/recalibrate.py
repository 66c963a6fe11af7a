"""Fitting a card to other patients, as a new card."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from autoscore import __version__
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.expressions import RatioItem
from autoscore.card.items import NumericItem
from autoscore.card.origin import Origin
from autoscore.card.risk import Threshold, percent
from autoscore.card.scorecard import Scorecard
from autoscore.data.dataset import Dataset
from autoscore.data.endpoints import check_horizons
from autoscore.data.mapping import card_columns
from autoscore.data.outcomes import Observed, Survival
from autoscore.data.splits import split_rows
from autoscore.drift.patients import population_findings, population_table
from autoscore.drift.recording import SPOILT, refusal_findings, unreadable_share
from autoscore.drift.stream import read_variables
from autoscore.evaluate.concerns import ENOUGH_EVENTS
from autoscore.evaluate.names import TableName
from autoscore.evaluate.prediction import card_prediction
from autoscore.evaluate.ranks import choose_threshold
from autoscore.evaluate.results import Job, Results
from autoscore.fit.bedside import breaches
from autoscore.fit.items import printed_lines
from autoscore.fit.tuning.refitting import (
    for_adults,
    lasting_settings,
    recalibrated_items,
    recalibrated_risks,
    refitted,
    scored_rows,
)
from autoscore.report.in_use import (
    change_panels,
    change_tables,
    observed_expected_line,
    population_panels,
)
from autoscore.report.methods import recalibration_methods
from autoscore.report.page import write_report
from autoscore.study.in_use import (
    CardSource,
    Day,
    TableSettings,
    for_card,
    load_card,
    select_visits,
    source_text,
    with_outcome,
)
from autoscore.study.outputs import StrPath, output_folder
from autoscore.study.progress import Progress, StudyStage, announcer, silent
from autoscore.study.validate import measured, require_scores

Depth = Literal["intercept", "slope", "points"]
CHANGES: dict[Depth, str] = {
    "intercept": "the intercept of its risks",
    "slope": "the intercept and slope of its risks",
    "points": "the points of its bands, drawn towards the old points, and then its risks",
}
_FEWEST_EVENTS = 10


def recalibrate(
    card: CardSource,
    data: pd.DataFrame | StrPath,
    *,
    outcome: str,
    depth: Depth | None = None,
    test_share: float = 0.3,
    seed: int = 0,
    date: str | None = None,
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
    decimal: Literal[".", ","] | None = None,
    out: StrPath | None = None,
    progress: Progress = silent,
) -> Results:
    """Fit a card to some of these patients, and compare the new card with the old on the others.

    The result's `card` is the new card. Its models are `scorecard` (new) and `before` (old).

    Parameters
    ----------
    card : Scorecard, path or str
        A card, its file or folder, or a published score or its name. It is not changed.
    data : DataFrame or path
        The table of visits.
    outcome : str
        The column that says what happened.
    depth : {"intercept", "slope", "points"}, optional
        What to refit: the level of the risks, their spread too, or the points and then the risks. The default
        is the intercept, or the slope for a card without risks.
    test_share : float, default 0.3
        The share of patients kept aside to compare the two cards on.
    seed : int, default 0
        Decides who is kept aside.
    date, start, end, day_first, patient, event, follow_up, columns, units, sheet, encoding, decimal
        How to read the table, as for `validate`.
    out : path, optional
        A folder for the new card.json and the report.
    progress : callable, optional
        Is told of each step as it starts.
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
    if depth not in (None, *get_args(Depth)):
        raise InputError(f"`depth` is {depth!r}. Give one of {listing(get_args(Depth))}.")
    if seed < 0:
        raise InputError("`seed` must be 0 or more.")
    _spare_the_parent(card, out)
    announcer(progress, StudyStage.READ)("Reading the table")
    loaded = load_card(card)
    parent, visits = for_card(loaded, select_visits(data, loaded, settings), settings)
    depth = depth or ("intercept" if parent.risk_table else "slope")
    if depth == "intercept" and not parent.risk_table:
        raise InputError("This card has no risks to shift. Set `depth` to slope, which fits them.")
    dataset = with_outcome(visits, parent.outcome, outcome, settings, has_risks=bool(parent.risk_table))
    variables = read_variables(parent, dataset.table, dataset.patients)
    refusals = list(refusal_findings(variables))
    before = card_prediction(parent, dataset.table, "before", label="Old card")
    require_scores(before, refusals)
    scoring = {name for item in parent.items for name in item.inputs}
    if spoilt := {each.name for each in variables if unreadable_share(each) >= SPOILT} & scoring:
        causes = " ".join(finding.message for finding in refusals if finding.variable in spoilt)
        raise InputError(f"A card fitted to misread values would be wrong. {causes}")

    announcer(progress, StudyStage.DERIVE)("Fitting")
    split = split_rows(dataset.observed, patients=dataset.patients, test_share=test_share, seed=seed)
    fitted, tested = dataset.take(split.development), split.tests["test"]
    columns_read = (
        replace(
            each, measurement=parent.all_inputs[each.name].measurement, unit=parent.all_inputs[each.name].unit
        )
        for each in card_columns(parent, fitted.table)
    )
    fitted = replace(fitted, columns=tuple(columns_read))
    noticed = list(_enough(scored_rows(parent, fitted)[0].observed))
    new = _updated(parent, fitted, depth, {"depth": depth, "test_share": test_share, "seed": seed})
    noticed += (
        _kept_findings(parent, new) if new.items == parent.items else _moved_findings(parent, new, fitted)
    )

    announcer(progress, StudyStage.COMPARE)("Comparing the two cards")
    # A random part of the rows says nothing of the alerts a day.
    held, source = replace(dataset.take(tested), dates=None), source_text(data, settings)
    predictions = [card_prediction(new, held.table, label="New card"), before.take(tested)]
    results = measured(new.title, new, predictions, held, source)
    population = population_table(parent, variables, dataset.observed)
    methods = recalibration_methods(
        parent, new, refitted=CHANGES[depth], source=source, split=split.description, fitted=fitted.observed
    )
    results = results.adding(
        tables={TableName.POPULATION: population, **change_tables(parent, new)}, methods=methods
    )
    foremost = (_headline(results, parent, depth), *noticed, *refusals, *population_findings(population))
    new = new.replace(origin=new.origin.replace(warning=results.warning))
    results = replace(results, card=new, job=Job.RECALIBRATION, findings=(*foremost, *results.findings))
    if out is not None:
        announcer(progress, StudyStage.REPORT)("Writing the card and the report")
        with output_folder(out, "recalibrate") as folder:
            (folder / "card.json").write_bytes(new.to_json().encode())
            write_report(folder, results, [*change_panels(results), *population_panels(results.tables)])
    return results


def _updated(parent: Scorecard, dataset: Dataset, depth: Depth, settings: Mapping[str, Any]) -> Scorecard:
    """Return the card fitted to these rows, which become its development data. All else is the parent's."""
    keys = ("patient", "source", "children", "points", "shapes")
    lasting = {key: value for key, value in parent.origin.settings.items() if key in keys}
    if not lasting_settings(parent).bedside_rules:
        lasting["bedside_rules"] = False
    origin = Origin(
        method="recalibrated",
        software=f"autoscore {__version__}",
        settings={**lasting, **settings},
        parent=parent.version,
    )
    card = parent.replace(outcome=dataset.observed.outcome, origin=origin, risk_table=(), development=None)
    items = recalibrated_items(parent, dataset) if depth == "points" else parent.items
    points = [[printed_lines(item) for item in each] for each in (items, parent.items)]
    if points[0] == points[1]:
        risks = recalibrated_risks(parent, dataset, new_slope=depth != "intercept")
        return refitted(card, dataset).replace(risk_table=risks, threshold=parent.threshold)
    # A familiar name on other points would be taken for the old chart.
    name = parent.name and f"{parent.name.removesuffix(' (new points)')[:1900]} (new points)"
    card = refitted(card.replace(name=name, items=items, actions=(), threshold=None), dataset)
    return card.replace(threshold=_as_sensitive(parent, card, dataset))


def _as_sensitive(parent: Scorecard, card: Scorecard, dataset: Dataset) -> Threshold | None:
    """Return the threshold that catches at least the share of events that the old one did."""
    if parent.threshold is None:
        return None
    rows, totals = scored_rows(parent, dataset)
    if not (caught := float(np.mean(totals[rows.observed.event] >= parent.threshold.total))):
        return None
    found = choose_threshold(rows.observed.event, card.tally(rows.table).sums, caught)
    return found.replace(rule=f"as sensitive as the threshold of card {parent.version}")


def _enough(observed: Observed) -> Iterator[Finding]:
    events = observed.n_informative
    if isinstance(observed, Survival):
        check_horizons(observed.outcome.horizons, observed.time)
    if events and observed.absent_grades:
        grade = observed.absent_grades[0]
        raise InputError(
            f"No patient to fit on has grade {grade!r}, so its risk cannot be learned. Use more data."
        )
    counted = "events" if events == observed.event.sum() else "events or other rarer outcomes"
    held = f"The rows to fit on hold {events:,} {counted}"
    if events < _FEWEST_EVENTS:
        raise InputError(f"{held}; at least {_FEWEST_EVENTS} are needed. Use more data.")
    if events < ENOUGH_EVENTS:
        message = f"{held}. With under {ENOUGH_EVENTS}, the new card is uncertain."
        yield Finding("few_events", "", message, concern=True)


def _kept_findings(parent: Scorecard, card: Scorecard) -> Iterator[Finding]:
    totals = sorted(
        {*(band.lowest for band in card.actions[1:]), *([card.threshold.total] if card.threshold else [])}
    )
    if totals and parent.risk_table:
        risks = zip(totals, parent.risk_of(totals)[:, -1], card.risk_of(totals)[:, -1], strict=True)
        moves = "; ".join(
            f"at {total} it was {percent(old)} and is now {percent(new)}" for total, old, new in risks
        )
        message = (
            f"The points, threshold and actions are unchanged, but not the risk at which they act: {moves}."
        )
        yield Finding("threshold_kept", "", message)


def _moved_findings(parent: Scorecard, card: Scorecard, dataset: Dataset) -> Iterator[Finding]:
    for old, new in zip(parent.items, card.items, strict=True):
        steps = zip(pairwise(old.band_points), pairwise(new.band_points), strict=True)
        if old.max_points > old.min_points and new.max_points == new.min_points:
            yield Finding("no_points", new.variable, f"{new.title} now scores no points in any band.", True)
        elif isinstance(new, NumericItem | RatioItem) and any(
            (a - b) * (c - d) < 0 for (a, b), (c, d) in steps
        ):
            message = f"The points of {new.title} now rise where they fell, or the reverse. Check that they make sense."
            yield Finding("reversed_points", new.variable, message, True)
    if for_adults(parent, dataset):
        yield from breaches(card, dataset.columns)
    if parent.threshold:
        fate = (
            f"is now {card.threshold.total}, to catch as many events"
            if card.threshold
            else "caught no event, and is gone"
        )
        message = f"The totals have changed: the threshold of {parent.threshold.total} {fate}. Replace every old chart."
        yield Finding("threshold_moved", "", message, True)
    if parent.actions:
        table = scored_rows(parent, dataset)[0].table
        was, now = (each.tally(table).sums for each in (parent, card))
        starts = [
            f"{band.name} from {np.quantile(now, (was < band.lowest).mean(), method='higher'):g}"
            for band in parent.actions
            if band.lowest > parent.min_total
        ]
        message = (
            f"The action bands {listing(band.name for band in parent.actions)} were written for the old totals, so the "
            "new card has none. A clinician must set them again."
        )
        alike = f" About as many patients would be in each with {', '.join(starts)}." if starts else ""
        yield Finding("actions_removed", "", message + alike, True)


def _headline(results: Results, parent: Scorecard, depth: Depth) -> Finding:
    message = (
        f"This card comes from card {parent.version}, by refitting {CHANGES[depth]}. "
        f"{observed_expected_line(results)}. Charts and exports of the old card do not change by themselves."
    )
    return Finding("recalibrated", "", message, concern=True)


def _spare_the_parent(card: CardSource, out: StrPath | None) -> None:
    if out is None or not isinstance(card, str | PathLike):
        return
    if Path(out, "card.json").resolve() in (Path(card).resolve(), Path(card, "card.json").resolve()):
        raise InputError(f"The new card would replace {card}, which it comes from. Choose another `out`.")
