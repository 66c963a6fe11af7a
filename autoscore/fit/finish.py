"""From items to a whole card, whatever method chose them, and what its maker should know before using it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from autoscore.card.bands import Bands
from autoscore.card.cells import NO, YES, Floats, level_key
from autoscore.card.conditions import variables_of
from autoscore.card.errors import Finding, listing
from autoscore.card.expressions import CountItem
from autoscore.card.items import ColumnItem, Item, LevelItem
from autoscore.card.origin import PERCENTILES, Development, ItemSummary, Origin
from autoscore.card.schema import parse
from autoscore.card.scorecard import Scorecard
from autoscore.data.columns import LevelColumn
from autoscore.data.dataset import Dataset
from autoscore.data.outcomes import Binary
from autoscore.data.privacy import can_show, patients_by_group
from autoscore.evaluate.names import counted
from autoscore.evaluate.ranks import Rule, choose_threshold
from autoscore.fit.bedside import Safeguards, breaches, danger_bands, with_whole_scale
from autoscore.fit.items import (
    column_named,
    item_bands,
    per_level,
    points_by_band,
    printed_lines,
    score_columns,
)
from autoscore.fit.risks import risk_table
from autoscore.regression.design import Positions

# Above this many rows, a column's mean, spread and percentiles come from a sample.
_MOST_DESCRIBED = 100_000
_THIN_PATIENTS = 20
_THIN_EVENTS = 5
_SHORT_LIST = 10
# From this `gap_weight`, an item is said to lean on its gaps.
_HEAVY_GAPS = 1 / 3


def finish_card(
    items: Sequence[Item],
    dataset: Dataset,
    origin: Origin,
    *,
    threshold: Rule = "corner",
    searched_terms: int = 0,
    safeguards: Safeguards | None = None,
) -> Scorecard:
    """Return the card of these items, with all else frozen from these rows. Only binary cards alert."""
    observed = dataset.observed
    scoring = _scoring(items, safeguards or Safeguards({}))
    bare = parse(Scorecard, {"outcome": observed.outcome, "origin": origin, **scoring})
    bands, totals = score_columns(bare.items, dataset.columns)
    possible = bare.possible_totals
    steps = totals if bare.is_plain else ((totals - bare.min_total) / bare.step).astype(np.intp)
    development = Development(
        patients=len(totals),
        events=int(np.count_nonzero(observed.event)),
        totals=np.bincount(steps, minlength=len(possible)).tolist(),
        items=summarise_items(bare.items, dataset, bands),
    )
    binary = isinstance(observed, Binary)
    return bare.replace(
        risk_table=risk_table(steps, possible, dataset, searched_terms),
        threshold=choose_threshold(observed.event, totals, threshold, dataset.weights) if binary else None,
        development=development,
    )


def _scoring(items: Sequence[Item], safeguards: Safeguards) -> dict[str, Any]:
    """Return a card's items and conditions, and the inputs that they read but no item declares."""
    read = {
        name: each for item in items if not isinstance(item, ColumnItem) for name, each in item.inputs.items()
    }
    checked = variables_of([*safeguards.danger_signs, *filter(None, [safeguards.applies_to])])
    read = {name: safeguards.inputs.get(name) or read[name] for name in (*checked, *read)}
    columns = {item.variable for item in items if isinstance(item, ColumnItem)}
    inputs = [each for name, each in read.items() if name not in columns]
    return safeguards._asdict() | {"items": tuple(items), "inputs": inputs}


def summarise_items(
    items: Sequence[Item], dataset: Dataset, bands: Sequence[Bands] = ()
) -> tuple[ItemSummary, ...]:
    """Count the patients and events in each band, and summarise each item's values."""
    events, sample = np.flatnonzero(dataset.observed.event), _described_rows(len(dataset))

    def summary(item: Item, codes: Bands) -> ItemSummary:
        patients, hits = (
            tuple(int(np.count_nonzero(rows == band)) for band in range(item.n_bands + 1))
            for rows in (codes, codes[events])
        )
        described = {}
        if isinstance(item, ColumnItem):
            column = column_named(dataset.columns, item.variable)
            described = (
                _levels(column, dataset)
                if isinstance(column, LevelColumn)
                else _spread(column.values[sample])
            )
        return ItemSummary(variable=item.variable, patients=patients, events=hits, **described)

    return tuple(map(summary, items, bands or item_bands(items, dataset.columns)))


def _described_rows(n_rows: int) -> Positions | slice:
    if n_rows <= _MOST_DESCRIBED:
        return slice(None)
    # One row from each equal stretch, so that neither a sorted nor a periodic table misleads.
    places = np.arange(_MOST_DESCRIBED) + np.random.default_rng(0).random(_MOST_DESCRIBED)
    return (places * (n_rows / _MOST_DESCRIBED)).astype(np.intp).clip(max=n_rows - 1)


def _levels(column: LevelColumn, dataset: Dataset) -> dict[str, Any]:
    counts = per_level(column).astype(int)
    shown = np.flatnonzero(column.showable(dataset.patients) & can_show(counts))
    return {"levels": {column.levels[at]: int(counts[at]) for at in shown}}


def _spread(values: Floats) -> dict[str, Any]:
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    if not can_show(len(ordered)):
        return {}
    below, part = np.divmod(np.array(PERCENTILES) / 100 * (len(ordered) - 1), 1)
    lower, upper = ordered[below.astype(int)], ordered[below.astype(int) + 1]
    figures = (ordered.mean(), ordered.std(ddof=1), *(lower + part * (upper - lower)))
    mean, sd, *percentiles = (float(f"{figure:.6g}") for figure in figures)
    return {"mean": mean, "sd": sd, "percentiles": percentiles}


def review_card(card: Scorecard, dataset: Dataset) -> tuple[Finding, ...]:
    """Name a fitted card's breaches of the bedside rules, its thin bands, and items that lean on their gaps."""
    assert card.development
    columns, patients = dataset.columns, dataset.patients
    counts: list[Sequence[int]] = [summary.patients for summary in card.development.items]
    if patients is not None:
        counts = [
            patients_by_group(bands, item.n_bands + 1, patients).tolist()
            for item, bands in zip(card.items, item_bands(card.items, columns), strict=True)
        ]
    findings = list(breaches(card, columns))
    for item, summary, held in zip(card.items, card.development.items, counts, strict=True):
        findings += [*_weak_bands(item, summary, held, card.outcome.kind), *_heavy_gaps(item, summary)]
        if isinstance(item, LevelItem):
            column = with_whole_scale(column_named(columns, item.variable))
            assert isinstance(column, LevelColumn)
            findings += [*_rare_levels(item, column), *_unseen_levels(item, column)]
        if item.max_points == item.min_points:
            message = f"{item.variable!r} scores 0 in every band, so the card is the same without it."
            findings.append(Finding("no_points", item.variable, message))
    if card.risk_table[0].risk == card.risk_table[-1].risk:
        message = (
            "Risk does not rise with the total in the development data, so every total has the same risk."
        )
        findings.append(Finding("flat_risk", "", message, concern=True))
    return tuple(findings)


def _weak_bands(item: Item, summary: ItemSummary, patients: Sequence[int], kind: str) -> Iterator[Finding]:
    if isinstance(item, CountItem) and item.is_checklist:  # Its points were not fitted band by band.
        return
    texts = [text for text, _ in (printed_lines(item) if item.missing_rule == "learned" else item.bands)]
    grave = danger_bands(item)
    regrouped = item.kind in ("levels", "highest")
    advice = "Consider regrouping" if regrouped else "Consider moving or removing a cut-off"
    for text, count, rows, events in zip(texts, patients, summary.patients, summary.events, strict=False):
        band = f"The band {text[:80]!r} of {item.variable!r}"
        # Of grades, only the worst is counted, and a band can be well known without it.
        few_events = (
            kind != "ordinal" and min(events, rows - events if kind == "binary" else rows) < _THIN_EVENTS
        )
        if count < _THIN_PATIENTS and text in grave:
            message = f"{band} holds few patients or none, so its points rest mainly on the bedside rules."
            yield Finding("thin_band", item.variable, message)
        elif not count:
            message = (
                f"{band} is empty in the development data. It is kept, but no patient supports its points."
            )
            yield Finding("empty_band", item.variable, message, concern=True)
        elif count < _THIN_PATIENTS or few_events:
            held = counted(count, "patient") + (
                "" if kind == "ordinal" else f" and {counted(events, 'event')}"
            )
            message = f"{band} is thin: it holds {held}, so its points are uncertain. {advice}."
            yield Finding("thin_band", item.variable, message, concern=count < _THIN_PATIENTS)


def _rare_levels(item: LevelItem, column: LevelColumn) -> Iterator[Finding]:
    """A rare level can hide in the zero band, as "unresponsive" beside "alert". Long lists always have some."""
    if len(column.levels) > _SHORT_LIST:
        return
    counts = per_level(column)
    points = points_by_band(item)[item.locate_levels(column.levels)[:-1].clip(max=item.n_bands)]
    rare = np.flatnonzero((counts > 0) & (counts < _THIN_PATIENTS) & (points == 0))
    if len(rare) and item.max_points:
        names = listing(column.levels[at] for at in rare if column.levels[at] in item.levels)
        message = (
            f"{names or 'A rare level'} of {item.variable!r} scores 0, on the evidence of under "
            f"{_THIN_PATIENTS} patients. Check that it means low risk, and regroup it if not."
        )
        yield Finding("rare_level", item.variable, message, concern=True)


def _unseen_levels(item: LevelItem, column: LevelColumn) -> Iterator[Finding]:
    known = {*map(level_key, column.levels), *YES, *NO}
    if unseen := [level for level in item.levels if level_key(level) not in known]:
        message = f"{item.variable!r} lists {listing(unseen)}, which no patient has. Check the spelling."
        yield Finding("unseen_level", item.variable, message)


def gap_weight(item: Item, patients: ArrayLike) -> float:
    """Return the share of the variance of an item's points that comes from whether it was recorded.

    `patients` counts those in each band, and then those with no value.
    """
    shares, points = np.asarray(patients) / np.sum(patients), points_by_band(item)
    apart = points - shares @ points
    if item.missing_rule == "typical" or not 0 < shares[-1] < 1 or not (variance := shares @ apart**2):
        return 0.0
    return float(shares[-1] / (1 - shares[-1]) * apart[-1] ** 2 / variance)


def _heavy_gaps(item: Item, summary: ItemSummary) -> Iterator[Finding]:
    if (weight := gap_weight(item, summary.patients)) >= _HEAVY_GAPS:
        message = (
            f"{weight:.0%} of the spread in the points of {item.variable!r} comes from whether it was recorded "
            f"({summary.patients[-1] / sum(summary.patients):.0%} were not, scoring {item.missing}). "
            "That may reflect local habits more than the patient, and may not hold elsewhere."
        )
        yield Finding("not_recorded_weight", item.variable, message, concern=True)
