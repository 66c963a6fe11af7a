"""From items to a whole card: its risk table, its threshold and a summary of its development data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.items import Bands, Item
from autoscore.card.origin import PERCENTILES, Development, ItemSummary, Origin
from autoscore.card.risk import RiskRow
from autoscore.card.schema import parse
from autoscore.card.scorecard import Scorecard
from autoscore.data.columns import Column, LevelColumn
from autoscore.data.outcomes import Binary, Observed
from autoscore.evaluate.thresholds import Rule, choose_threshold
from autoscore.fit.items import add_points, column_named, item_bands, per_level
from autoscore.regression.design import Codes, Positions
from autoscore.regression.likelihood import likelihood_of
from autoscore.regression.solver import fit_bands

# A level or a measurement held by fewer patients is not described, as that could point to one of them.
_FEWEST_DESCRIBED = 10
# Above this many rows, a column's mean, spread and percentiles come from a sample.
_MOST_DESCRIBED = 100_000
_LEAST_RISK = 1e-6
_LEAST_SLOPE_KEPT = 0.6


def finish_card(
    items: Sequence[Item],
    columns: Sequence[Column],
    observed: Observed,
    *,
    weights: Floats | None = None,
    threshold: Rule = "corner",
    origin: Origin,
    searched_terms: int = 0,
) -> Scorecard:
    """Return the card of these items, with all else frozen from these rows. Only binary cards alert."""
    bands = item_bands(items, columns)
    totals = add_points(items, bands)
    max_total = sum(item.max_points for item in items)
    development = Development(
        patients=len(totals),
        events=int(np.count_nonzero(observed.event)),
        totals=np.bincount(totals, minlength=max_total + 1).tolist(),
        items=describe_items(items, columns, bands, observed),
    )
    binary = isinstance(observed, Binary)
    fields = {
        "outcome": observed.outcome,
        "items": tuple(items),
        "risk_table": fit_risk_table(
            totals, max_total, observed, weights=weights, searched_terms=searched_terms
        ),
        "threshold": choose_threshold(observed.event, totals, threshold, weights) if binary else None,
        "origin": origin,
        "development": development,
    }
    return parse(Scorecard, fields)


def fit_risk_table(
    totals: Codes,
    max_total: int,
    observed: Observed,
    *,
    weights: Floats | None = None,
    searched_terms: int = 0,
) -> tuple[RiskRow, ...]:
    """Regress the outcome on the total. One that runs backwards gets a flat table, and is never flipped.

    Points that were searched for on these same rows look better here than they will elsewhere, so the slope is
    shrunk by the share of the likelihood-ratio statistic that so many terms would gain by chance.
    """
    likelihood = likelihood_of(observed, None if weights is None else weights / weights.mean())
    counts = np.bincount(totals, weights, max_total + 1)
    scale = np.arange(max_total + 1.0)
    scale -= np.average(scale, weights=counts)
    scale /= np.sqrt(np.average(scale**2, weights=counts)) or 1
    # The prior, of standard deviation 10 per standard deviation of the total, matters only under separation.
    fit = fit_bands([totals], [max_total + 1], likelihood, scores=[scale], ridge=0.01, tolerance=1e-5)
    if fit.coefficients[0] < 0:
        fit = fit_bands([totals], [max_total + 1], likelihood, scores=[scale * 0])
    elif searched_terms:
        flat = fit.likelihood.by_row(np.zeros(len(fit.likelihood.weights)), fit.likelihood.start())
        statistic = max(2 * (fit.log_likelihood - flat.log_likelihood), 1e-9)
        kept = max(1 - searched_terms / statistic, _LEAST_SLOPE_KEPT)
        ridge = 0.01 + float((1 / kept - 1) / np.linalg.inv(fit.information)[-1, -1])
        fit = fit_bands([totals], [max_total + 1], likelihood, scores=[scale], ridge=ridge, tolerance=1e-5)
    risks = fit.risks(fit.effects[0]).clip(_LEAST_RISK, 1 - _LEAST_RISK).round(6)
    rows = (risks[:, 0] if isinstance(observed, Binary) else risks).tolist()
    return tuple(RiskRow(total=total, risk=risk) for total, risk in enumerate(rows))


def describe_items(
    items: Sequence[Item], columns: Sequence[Column], bands: Sequence[Bands], observed: Observed
) -> tuple[ItemSummary, ...]:
    """Count the patients and events in each band, and summarise each item's values."""
    events, sample = np.flatnonzero(observed.event), _described_rows(len(observed))
    return tuple(
        _summary(item, column_named(columns, item.variable), codes, events, sample)
        for item, codes in zip(items, bands, strict=True)
    )


def _described_rows(n_rows: int) -> Positions | slice:
    if n_rows <= _MOST_DESCRIBED:
        return slice(None)
    # One row from each equal stretch, so that neither a sorted nor a periodic table misleads.
    places = np.arange(_MOST_DESCRIBED) + np.random.default_rng(0).random(_MOST_DESCRIBED)
    return (places * (n_rows / _MOST_DESCRIBED)).astype(np.intp).clip(max=n_rows - 1)


def _summary(
    item: Item, column: Column, bands: Bands, events: Positions, sample: Positions | slice
) -> ItemSummary:
    def per_band(codes: Bands) -> tuple[int, ...]:
        return tuple(int(np.count_nonzero(codes == band)) for band in range(item.n_bands + 1))

    described = _levels(column) if isinstance(column, LevelColumn) else _spread(column.values[sample])
    return ItemSummary(
        variable=item.variable, patients=per_band(bands), events=per_band(bands[events]), **described
    )


def _levels(column: LevelColumn) -> dict[str, Any]:
    counts = per_level(column).astype(int).tolist()
    pairs = zip(column.levels, counts, strict=True)
    return {"levels": {level: count for level, count in pairs if count >= _FEWEST_DESCRIBED}}


def _spread(values: Floats) -> dict[str, Any]:
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    if len(ordered) < _FEWEST_DESCRIBED:
        return {}
    below, part = np.divmod(np.array(PERCENTILES) / 100 * (len(ordered) - 1), 1)
    lower, upper = ordered[below.astype(int)], ordered[below.astype(int) + 1]
    figures = (ordered.mean(), ordered.std(ddof=1), *(lower + part * (upper - lower)))
    mean, sd, *percentiles = (float(f"{figure:.6g}") for figure in figures)
    return {"mean": mean, "sd": sd, "percentiles": percentiles}
