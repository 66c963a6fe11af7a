"""What the maker of a card should know before using it, whatever method made it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from autoscore.card.cells import NO, YES, level_key
from autoscore.card.errors import Finding, listing
from autoscore.card.items import Item, LevelItem, NumericItem
from autoscore.card.origin import ItemSummary
from autoscore.card.scorecard import Scorecard
from autoscore.data.columns import Column, LevelColumn, Rows
from autoscore.evaluate.names import counted
from autoscore.fit.items import column_named, item_bands, per_level, points_by_band, printed_lines

_THIN_PATIENTS = 20
_THIN_EVENTS = 5
_SHORT_LIST = 10
# The share of the variance of an item's points that lies between the patients with a value and those without.
_HEAVY_GAPS, _MAINLY_GAPS = 1 / 3, 0.8


def review_card(
    card: Scorecard, columns: Sequence[Column], *, patients: Rows | None = None
) -> tuple[Finding, ...]:
    """Name the empty and thin bands of a card just fitted, and the items that lean on their gaps."""
    assert card.development
    counts: list[Sequence[int]] = [summary.patients for summary in card.development.items]
    if patients is not None:
        people = pd.factorize(patients, use_na_sentinel=False)[0]
        counts = [
            np.bincount(pd.unique(people * 256 + bands) % 256, minlength=item.n_bands + 1).tolist()
            for item, bands in zip(card.items, item_bands(card.items, columns), strict=True)
        ]
    findings: list[Finding] = []
    for item, summary, held in zip(card.items, card.development.items, counts, strict=True):
        findings += [*_weak_bands(item, summary, held, card.outcome.kind), *_heavy_gaps(item, summary)]
        column = column_named(columns, item.variable)
        if isinstance(item, LevelItem) and isinstance(column, LevelColumn):
            findings += [*_rare_levels(item, column), *_unseen_levels(item, column)]
        if not item.max_points:
            message = f"{item.variable!r} scores 0 in every band, so the card is the same without it."
            findings.append(Finding("no_points", item.variable, message))
    if card.risk_table[0].risk == card.risk_table[-1].risk:
        message = (
            "Risk does not rise with the total in the development data, so every total has the same risk."
        )
        findings.append(Finding("flat_risk", "", message, concern=True))
    return tuple(findings)


def _weak_bands(item: Item, summary: ItemSummary, patients: Sequence[int], kind: str) -> Iterator[Finding]:
    texts = [text for text, _ in (printed_lines(item) if item.missing_rule == "learned" else item.bands)]
    advice = (
        "Consider moving or removing a cut-off" if isinstance(item, NumericItem) else "Consider regrouping"
    )
    for text, count, rows, events in zip(texts, patients, summary.patients, summary.events, strict=False):
        band = f"The band {text[:80]!r} of {item.variable!r}"
        # Of grades, only the worst is counted, and a band can be well known without it.
        few_events = (
            kind != "ordinal" and min(events, rows - events if kind == "binary" else rows) < _THIN_EVENTS
        )
        if not count:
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
        message = (
            f"{listing(column.levels[at] for at in rare)} of {item.variable!r} scores 0, on the evidence of under "
            f"{_THIN_PATIENTS} patients. Check that it means low risk, and regroup it if not."
        )
        yield Finding("rare_level", item.variable, message, concern=True)


def _unseen_levels(item: LevelItem, column: LevelColumn) -> Iterator[Finding]:
    known = {*map(level_key, column.levels), *YES, *NO}
    if unseen := [level for level in item.levels if level_key(level) not in known]:
        message = f"{item.variable!r} lists {listing(unseen)}, which no patient has. Check the spelling."
        yield Finding("unseen_level", item.variable, message)


def _gap_weight(item: Item, summary: ItemSummary) -> float:
    """Return the share of the variance of an item's points that comes from whether it was recorded."""
    shares, points = np.array(summary.patients) / sum(summary.patients), points_by_band(item)
    apart = points - shares @ points
    if item.missing_rule == "typical" or not 0 < shares[-1] < 1 or not (variance := shares @ apart**2):
        return 0.0
    return float(shares[-1] / (1 - shares[-1]) * apart[-1] ** 2 / variance)


def _heavy_gaps(item: Item, summary: ItemSummary) -> Iterator[Finding]:
    if (weight := _gap_weight(item, summary)) >= _HEAVY_GAPS:
        message = (
            f"{weight:.0%} of the spread in the points of {item.variable!r} comes from whether it was recorded "
            f"({summary.patients[-1] / sum(summary.patients):.0%} were not, scoring {item.missing}). "
            "That may reflect local habits more than the patient, and may not hold elsewhere."
        )
        yield Finding("not_recorded_weight", item.variable, message, concern=True)


def reassuring_gaps(card: Scorecard) -> list[Finding]:
    """Name the measurements that score mainly for being taken, so that omitting one makes a patient look well."""
    assert card.development
    return [
        Finding(
            "reassuring_gap",
            item.variable,
            f"{item.variable!r} was kept off the card. {weight:.0%} of its weight came from whether it was "
            'recorded, and "not recorded" would have scored below a normal value. That reflects local habits '
            "more than the patient. To allow it, name it with --keep.",
            concern=True,
        )
        for item, summary in zip(card.items, card.development.items, strict=True)
        if isinstance(item, NumericItem)
        and min(item.points) > 0
        and (weight := _gap_weight(item, summary)) >= _MAINLY_GAPS
    ]
