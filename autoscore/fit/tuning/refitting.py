"""Fitting a finished card again: its risks, or all of its points."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autoscore.card.bands import Bands
from autoscore.card.cells import Floats
from autoscore.card.errors import InputError
from autoscore.card.items import Item
from autoscore.card.risk import RiskRow
from autoscore.card.schema import parse
from autoscore.card.scorecard import Scorecard
from autoscore.data.dataset import Dataset
from autoscore.data.norms import age_group
from autoscore.evaluate.ranks import Codes, Rule
from autoscore.fit.bedside import Safeguards
from autoscore.fit.finish import finish_card, summarise_items
from autoscore.fit.items import item_column, with_points
from autoscore.fit.risks import risk_rows
from autoscore.fit.rules import Order
from autoscore.fit.settings import LASTING, CardSettings
from autoscore.fit.tuning.edits import derived_by
from autoscore.regression.likelihood import likelihood_of
from autoscore.regression.solver import fit_bands, risk_curve

# How far, in log odds, a band is expected to stray from what its old points say.
_PRIOR_SD = 0.5
# "Not recorded" gets points of its own only from this many gaps.
_FEWEST_GAPS = 30


def lasting_settings(card: Scorecard) -> CardSettings:
    """Return what a card's origin says that still holds once it is refitted."""
    stored = card.origin.settings
    lasting = {key: stored[key] for key in (*CardSettings.having(LASTING), "shapes") if key in stored}
    if derived_by(card) == "classic":
        lasting |= {"method": "classic", "bedside_rules": False}
    return parse(CardSettings, lasting, "The card's origin")


def for_adults(card: Scorecard, dataset: Dataset) -> bool:
    return not card.origin.settings.get("children") and age_group(dataset.columns) != "children"


def scored_rows(card: Scorecard, dataset: Dataset) -> tuple[Dataset, Floats]:
    """Return the rows that get a total, and their totals."""
    totals = card.tally(dataset.table).totals
    scored = ~np.isnan(totals)
    if not scored.any():
        raise InputError("No row gets a total, so there is nothing to fit the card to.")
    return dataset.take(scored), totals[scored]


def refitted(card: Scorecard, dataset: Dataset, rule: Rule = "corner", searched_terms: int = 0) -> Scorecard:
    """Return the card with the risks, threshold and development summary that these rows give it."""
    rows, _ = scored_rows(card, dataset)
    finished = finish_card(
        card.items,
        rows,
        card.origin,
        threshold=rule,
        searched_terms=searched_terms,
        safeguards=Safeguards.of(card),
    )
    development = finished.development
    if development and len(rows) < len(dataset):
        # Rows without a total still say how often each item is not recorded.
        development = development.replace(items=summarise_items(card.items, dataset))
    return card.replace(risk_table=finished.risk_table, threshold=finished.threshold, development=development)


def recalibrated_risks(card: Scorecard, dataset: Dataset, *, new_slope: bool) -> tuple[RiskRow, ...]:
    """Keep the shape of the card's table, and its rows, on the scale of log odds or log hazard."""
    rows, totals = scored_rows(card, dataset)
    if card.risk_table:
        starts = [row.total for row in card.risk_table]
        by_row = rows.observed.predictor_of(np.array([row.risks for row in card.risk_table]))
        by_row = np.maximum.accumulate(by_row)
    else:
        starts = card.possible_totals
        by_row = np.array(starts, np.float64)
    predictor = by_row[np.searchsorted(starts, totals, side="right") - 1]
    curve = risk_curve(predictor, likelihood_of(rows.observed), slope=None if new_slope else 1.0)
    if new_slope and curve.slope * predictor.std() < 1e-3:
        raise InputError(
            "Risk does not rise with the card's total in these patients, so no slope fits. Check `event`, "
            "or set `depth` to points."
        )
    return risk_rows(starts, curve.risks(by_row), rows.observed)


def recalibrated_items(card: Scorecard, dataset: Dataset) -> tuple[Item, ...]:
    """Refit each band's points, drawn towards the old ones, so that a thin or empty band keeps its place.

    No item gets a wider range of points than the widest had, so a 0-3 chart stays one. Points that a clinician
    gave stay as they are.
    """
    items, (rows, _) = card.items, scored_rows(card, dataset)
    tally = card.tally(rows.table)
    found = [_scored_bands(item, tally.bands[at], tally.item_points(at)) for at, item in enumerate(items)]
    gap_bands = list(map(_band_of_gaps, items, found))
    bands = [
        np.where(codes == item.n_bands, np.uint8(band), codes)
        for item, codes, band in zip(items, found, gap_bands, strict=True)
    ]
    old = [np.array([*item.band_points, item.missing or 0], np.float64) for item in items]
    sizes = list(map(len, old))
    widest = max(max(item.max_points - item.min_points for item in items), 1)
    # Each item enters twice: by its old points, on one slope for all, and by its bands' departures from that.
    fit = fit_bands(
        [*bands, *bands],
        sizes * 2,
        likelihood_of(rows.observed),
        scores=[*(points / widest for points in old), *[None] * len(items)],
        ridge=[np.full(size, precision) for precision in (0.01, _PRIOR_SD**-2) for size in sizes],
    )
    settings, adults = lasting_settings(card), for_adults(card, dataset)
    orders = [Order.of(item, item_column(item, rows.columns), settings, adults=adults) for item in items]
    rises = []
    for at, (item, band) in enumerate(zip(items, gap_bands, strict=True)):
        effects = fit.effects[at] + fit.effects[at + len(items)]
        effects[-1] = effects[:-1].min() if item.missing is None else effects[band]
        effects = orders[at].obeyed(effects, point=0)
        rises.append(effects - effects.min())
    counts = [np.bincount(codes, minlength=size) for codes, size in zip(bands, sizes, strict=True)]
    given: Any = card.origin.settings.get("points") or ()
    given_gaps = [item.variable for item in items if derived_by(card) and item.missing_rule == "given"]
    new_items = []
    for at, (item, steps) in enumerate(zip(items, _rounded(rises, counts, widest / card.step), strict=True)):
        steps = orders[at].obeyed(steps)
        if item.min_points < 0:  # It keeps its band of 0, and so goes on taking points away.
            steps = steps - steps[np.flatnonzero(old[at] == 0)[0]]
        new = with_points(item, steps * card.step)
        if item.missing is None or (settings.bedside_rules and item.variable in given_gaps):
            new = new.replace(missing=item.missing)
        elif gap_bands[at] == item.n_bands and counts[at][-1] >= _FEWEST_GAPS:
            new = new.replace(missing_rule="learned")
        new_items.append(item if item.variable in given else new)
    return tuple(new_items)


def _scored_bands(item: Item, bands: Bands, points: Floats) -> Bands:
    """Count a refused value as a gap, and an expression that is partly known as the band that it scores."""
    bands = np.minimum(bands, item.n_bands)
    for band, own in enumerate(item.band_points):
        if own != item.missing:
            bands[(bands == item.n_bands) & (points == own)] = band
    return bands


def _band_of_gaps(item: Item, bands: Bands) -> int:
    """Return the band whose points a gap gets: its own, or else the commonest that it has scored as so far."""
    counts = np.bincount(bands, minlength=item.n_bands + 1)
    alike = np.flatnonzero([points == item.missing for points in item.band_points])
    if not len(alike) or (item.missing_rule != "given" and counts[-1] >= _FEWEST_GAPS):
        return item.n_bands
    return int(alike[counts[alike].argmax()])


def _rounded(rises: Sequence[Floats], counts: Sequence[Codes], highest: float) -> list[Floats]:
    """Round on the scale that distorts the patients' sums of effects least."""
    largest = max(rise.max() for rise in rises) or 1.0

    def distortion(scale: float) -> float:
        errors = (np.rint(rise * scale) / scale - rise for rise in rises)
        return sum(
            float(np.cov(error, aweights=count, ddof=0)) for error, count in zip(errors, counts, strict=True)
        )

    scale = min(np.linspace(highest + 0.49, 0.7 * highest, 25) / largest, key=distortion)
    return [np.rint(rise * scale) for rise in rises]
