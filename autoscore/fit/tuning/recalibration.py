"""A card's successor: new risks or new points, and what becomes of its threshold and actions."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd

from autoscore import __version__
from autoscore.card.cells import Floats
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.items import Bands, Item, LevelItem, NumericItem
from autoscore.card.origin import Origin
from autoscore.card.risk import RiskRow, Threshold, percent
from autoscore.card.scorecard import Scorecard
from autoscore.data.columns import Column, LevelColumn, NumericColumn
from autoscore.data.endpoints import check_horizons
from autoscore.data.outcomes import Binary, Observed, Survival
from autoscore.drift.stream import ItemValues, read_variables
from autoscore.evaluate.concerns import ENOUGH_EVENTS
from autoscore.evaluate.ranks import Codes
from autoscore.evaluate.thresholds import choose_threshold
from autoscore.fit.finish import finish_card
from autoscore.fit.items import item_bands, points_by_band
from autoscore.regression.likelihood import likelihood_of
from autoscore.regression.links import fit_link, fit_slope
from autoscore.regression.solver import fit_bands

# How far, in log odds, a band is expected to stray from what its old points say.
_PRIOR_SD = 0.5
# "Not recorded" gets points of its own only from this many gaps.
_FEWEST_GAPS = 30


def new_points(items: Sequence[Item], bands: Sequence[Bands], observed: Observed) -> tuple[Item, ...]:
    """Refit each band's points, drawn towards the old ones, so that a thin or empty band keeps its place.

    No item gets more points than the highest item had, so a 0-3 chart stays one.
    """
    follows = [_band_of_gaps(item, codes) for item, codes in zip(items, bands, strict=True)]
    bands = [
        np.where(codes == item.n_bands, np.uint8(band), codes)
        for item, codes, band in zip(items, bands, follows, strict=True)
    ]
    old = [points_by_band(item).astype(np.float64) for item in items]
    sizes = [item.n_bands + 1 for item in items]
    highest = max(max(item.max_points for item in items), 1)
    # Each item enters twice: by its old points, on one slope for all, and by its bands' departures from that.
    fit = fit_bands(
        [*bands, *bands],
        sizes * 2,
        likelihood_of(observed),
        scores=[*(points / highest for points in old), *[None] * len(items)],
        ridge=[np.full(size, precision) for precision in (0.01, _PRIOR_SD**-2) for size in sizes],
    )
    rises = []
    for at, (item, band) in enumerate(zip(items, follows, strict=True)):
        effects = fit.effects[at] + fit.effects[at + len(items)]
        effects[-1] = effects[:-1].min() if item.missing is None else effects[band]
        rises.append(effects - effects.min())
    counts = [np.bincount(codes, minlength=size) for codes, size in zip(bands, sizes, strict=True)]
    rounded = _whole_points(rises, counts, highest)
    return tuple(map(_with_points, items, rounded, follows, counts))


def _band_of_gaps(item: Item, bands: Bands) -> int:
    """Return the band whose points a gap gets: its own, or else the commonest that it has scored as so far."""
    counts = np.bincount(bands, minlength=item.n_bands + 1)
    alike = np.flatnonzero(np.equal(item.band_points, -1 if item.missing is None else item.missing))
    if not len(alike) or (item.missing_rule != "given" and counts[-1] >= _FEWEST_GAPS):
        return item.n_bands
    return int(alike[counts[alike].argmax()])


def _whole_points(rises: Sequence[Floats], counts: Sequence[Codes], highest: int) -> list[list[int]]:
    """Round on the scale that distorts the patients' sums of effects least."""
    largest = max(rise.max() for rise in rises) or 1.0

    def distortion(scale: float) -> float:
        errors = (np.rint(rise * scale) / scale - rise for rise in rises)
        return sum(
            float(np.cov(error, aweights=count, ddof=0)) for error, count in zip(errors, counts, strict=True)
        )

    scale = min(np.linspace(highest + 0.49, 0.7 * highest, 25) / largest, key=distortion)
    return [np.rint(rise * scale).astype(int).tolist() for rise in rises]


def _with_points(item: Item, points: list[int], band_of_gaps: int, counts: Codes) -> Item:
    *printed, missing = points
    changes: dict[str, object] = {"points": printed}
    if isinstance(item, LevelItem) and item.other is not None:
        changes = {"points": printed[:-1], "other": printed[-1]}
    if item.missing is not None:
        learned = band_of_gaps == item.n_bands and counts[-1] >= _FEWEST_GAPS
        changes |= {"missing": missing, "missing_rule": "learned" if learned else item.missing_rule}
    return item.replace(**changes)


Depth = Literal["intercept", "slope", "points"]
CHANGES: dict[Depth, str] = {
    "intercept": "the intercept of its risks",
    "slope": "the intercept and slope of its risks",
    "points": "the points of its bands, drawn towards the old points, and then its risks",
}
_FEWEST_EVENTS = 10
_LEAST_RISK = 1e-6


def update(
    parent: Scorecard, table: pd.DataFrame, observed: Observed, depth: Depth, settings: Mapping[str, Any]
) -> tuple[Scorecard, list[Finding]]:
    """Return the card fitted to these rows, which become its development data, and what its users must know."""
    if depth == "intercept" and not parent.risk_table:
        raise InputError("This card has no risks to shift. Set `depth` to slope, which fits them.")
    every_column = [_column(variable) for variable in read_variables(parent.items, table)]
    scored, everyone = ~np.isnan(parent.tally(table).totals), observed
    table, observed = table[scored], observed.take(scored)
    columns, findings = [column.take(scored) for column in every_column], list(_enough(observed))
    items = parent.items
    if depth == "points":
        refitted = new_points(items, item_bands(items, columns), observed)
        if not all(map(np.array_equal, map(points_by_band, items), map(points_by_band, refitted))):
            items = refitted
    kept = {key: value for key, value in parent.origin.settings.items() if key in ("patient", "source")}
    origin = Origin(
        method="recalibrated",
        software=f"autoscore {__version__}",
        settings={**kept, **settings},
        parent=parent.version,
    )
    card = finish_card(items, columns, observed, origin=origin)
    if card.development and not scored.all():
        # Rows without a total still say how often each item is not recorded.
        whole = finish_card(items, every_column, everyone, origin=origin).development
        card = card.replace(development=card.development.replace(items=whole and whole.items))
    card = card.replace(name=parent.name, population=parent.population, threshold=parent.threshold)
    old = parent.tally(table).totals
    if items == parent.items:
        card = card.replace(actions=parent.actions, risk_table=_new_risks(parent, old, observed, depth))
        return card, [*findings, *_kept_findings(parent, card)]
    new = card.tally(table).totals
    # A familiar name on other points would be taken for the old chart.
    name = parent.name and f"{parent.name.removesuffix(' (new points)')[:1900]} (new points)"
    card = card.replace(name=name, threshold=_new_threshold(parent, old, new, observed))
    return card, [*findings, *_points_findings(parent, card), *_decision_findings(parent, card, old, new)]


def _enough(observed: Observed) -> Iterator[Finding]:
    counts = np.bincount(observed.strata, minlength=max(len(observed.outcome.grades), 2))
    events = int(counts[1] if isinstance(observed, Survival) else counts.sum() - counts.max())
    if isinstance(observed, Survival):
        check_horizons(observed.outcome.horizons, observed.time)
    elif events and not counts.all():
        grade = observed.outcome.grades[int(counts.argmin())]
        raise InputError(
            f"No patient to fit on has grade {grade!r}, so its risk cannot be learned. Use more data."
        )
    held = f"The rows to fit on hold {events:,} events" + (
        "" if events == counts[-1] else " or other rarer outcomes"
    )
    if events < _FEWEST_EVENTS:
        raise InputError(f"{held}; at least {_FEWEST_EVENTS} are needed. Use more data.")
    if events < ENOUGH_EVENTS:
        yield Finding(
            "few_events", "", f"{held}. With under {ENOUGH_EVENTS}, the new card is uncertain.", True
        )


def _column(variable: ItemValues) -> Column:
    """Return a variable as the card read it, where a refused value is a gap."""
    if variable.values is not None:
        return NumericColumn(
            variable.name, np.where(variable.refused, np.nan, variable.values.clip(-1e15, 1e15))
        )
    codes = np.where(variable.refused, -1, np.asarray(variable.codes))
    used, codes = np.unique(np.append(-1, codes), return_inverse=True)
    if len(used) > np.iinfo(np.int16).max:
        raise InputError(f"{variable.name!r} has {len(used):,} different values. Is it the right column?")
    return LevelColumn(
        variable.name, (codes[1:] - 1).astype(np.int16), tuple(variable.levels[at] for at in used[1:])
    )


def _new_risks(parent: Scorecard, totals: Floats, observed: Observed, depth: Depth) -> tuple[RiskRow, ...]:
    """Keep the shape of the old table, and its rows, on the scale of log odds or log hazard."""
    starts = [row.total for row in parent.risk_table] or list(range(parent.max_total + 1))
    by_row = _predictor(parent) if parent.risk_table else np.array(starts, np.float64)
    predictor = by_row[np.searchsorted(starts, totals, side="right") - 1]
    centre, slope = predictor.mean(), 1.0
    if depth != "intercept":
        slope = fit_slope(observed, predictor)
        if slope * predictor.std() < 1e-3:
            raise InputError(
                "Risk does not rise with the card's total in these patients, so no slope fits. Check `event`, "
                "or set `depth` to points."
            )
    link = fit_link(observed, slope * (predictor - centre))[0]
    risks = link.risks(slope * (by_row - centre)).clip(_LEAST_RISK, 1 - _LEAST_RISK).round(6)
    rows = (risks[:, 0] if isinstance(observed, Binary) else risks).tolist()
    return tuple(RiskRow(total=total, risk=risk) for total, risk in zip(starts, rows, strict=True))


def _predictor(card: Scorecard) -> Floats:
    """Return the log odds or log hazard of each row of the risk table, averaged over grades or horizons."""
    risks = np.array([row.risks for row in card.risk_table])
    if card.outcome.kind == "ordinal":
        risks = risks[:, :0:-1].cumsum(axis=1)
    # A table written by hand may say 0% or 100%, which no shift would move.
    risks = np.where(
        risks <= 0, min(1e-3, risks[risks > 0].min(initial=1) / 2), np.where(risks >= 1, 1 - 1e-3, risks)
    )
    scale = np.log(-np.log1p(-risks)) if card.outcome.kind == "survival" else np.log(risks / (1 - risks))
    rising: Floats = np.maximum.accumulate(scale.mean(axis=1))
    return rising


def _new_threshold(parent: Scorecard, old: Floats, new: Floats, observed: Observed) -> Threshold | None:
    """Catch at least the share of events that the old threshold did."""
    caught = float((old[observed.event] >= parent.threshold.total).mean()) if parent.threshold else 0
    if not caught:
        return None
    found = choose_threshold(observed.event, new, caught)
    return found.replace(rule=f"as sensitive as the threshold of card {parent.version}")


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


def _points_findings(parent: Scorecard, card: Scorecard) -> Iterator[Finding]:
    for old, new in zip(parent.items, card.items, strict=True):
        steps = zip(pairwise(old.band_points), pairwise(new.band_points), strict=True)
        if old.max_points and not new.max_points:
            yield Finding("no_points", new.variable, f"{new.title} now scores no points in any band.", True)
        elif isinstance(new, NumericItem) and any((a - b) * (c - d) < 0 for (a, b), (c, d) in steps):
            message = f"The points of {new.title} now rise where they fell, or the reverse. Check that they make sense."
            yield Finding("reversed_points", new.variable, message, True)


def _decision_findings(parent: Scorecard, card: Scorecard, old: Floats, new: Floats) -> Iterator[Finding]:
    if parent.threshold:
        fate = (
            f"is now {card.threshold.total}, to catch as many events"
            if card.threshold
            else "caught no event, and is gone"
        )
        message = f"The totals have changed: the threshold of {parent.threshold.total} {fate}. Replace every old chart."
        yield Finding("threshold_moved", "", message, True)
    if parent.actions:
        starts = [
            f"{band.name} from {np.quantile(new, (old < band.lowest).mean(), method='higher'):.0f}"
            for band in parent.actions
            if band.lowest
        ]
        message = (
            f"The action bands {listing(band.name for band in parent.actions)} were written for the old totals, so the "
            "new card has none. A clinician must set them again."
        )
        alike = f" About as many patients would be in each with {', '.join(starts)}." if starts else ""
        yield Finding("actions_removed", "", message + alike, True)
