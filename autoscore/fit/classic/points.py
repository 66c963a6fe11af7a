"""The classic method's points: a regression on the bands of the top variables, scaled and rounded."""

from collections.abc import Iterator, Sequence

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.errors import Finding, listing
from autoscore.card.items import Item
from autoscore.data.dataset import Dataset
from autoscore.fit.classic.binning import Banding, band_column
from autoscore.fit.classic.ranking import rank
from autoscore.fit.items import column_named, printed_lines
from autoscore.fit.settings import CardSettings
from autoscore.regression.design import Positions
from autoscore.regression.likelihood import Likelihood, likelihood_of
from autoscore.regression.solver import BandFit, fit_bands

MAX_SCORE = 100
# An effect known no better than this, in log odds, comes of separation or of bands that go together.
# It alone gets a standard normal prior, so every fit that R can make soundly stays as R makes it.
_UNSTABLE_ERROR = 2.0


def classic_items(dataset: Dataset, settings: CardSettings) -> tuple[tuple[Item, ...], tuple[Finding, ...]]:
    """Return the items of the classic card, and a finding for each whose points had to be restrained."""
    bandings = _top_bandings(dataset, settings)
    fit, ridge = steady_fit(bandings, likelihood_of(dataset.observed, dataset.weights))
    items = _scored(bandings, fit, settings)
    return items, tuple(
        _restrained(item, held) for item, held in zip(items, ridge, strict=True) if held.any()
    )


def classic_path(dataset: Dataset, settings: CardSettings) -> Iterator[tuple[Item, ...]]:
    """Yield the classic cards of 1, 2, ... variables. Each fit starts from the one before."""
    likelihood = likelihood_of(dataset.observed, dataset.weights)
    bandings = _top_bandings(dataset, settings)
    earlier = None
    for size in range(1, len(bandings) + 1):
        earlier = steady_fit(bandings[:size], likelihood, earlier=earlier, tolerance=0.05)
        yield _scored(bandings[:size], earlier[0], settings)


def _top_bandings(dataset: Dataset, settings: CardSettings) -> list[Banding]:
    rows, names = dataset.with_columns(settings.candidates(dataset.columns)), list(settings.required)
    if len(names) < settings.size:
        names += [name for name in rank(rows, settings)["variable"] if name not in names]
    return [band_column(column_named(rows.columns, name), settings, rows) for name in names[: settings.size]]


def steady_fit(
    bandings: Sequence[Banding],
    likelihood: Likelihood,
    *,
    earlier: tuple[BandFit, list[Floats]] | None = None,
    tolerance: float = 1e-9,
) -> tuple[BandFit, list[Floats]]:
    """Fit without a penalty, but for the bands that the data cannot settle. Return the penalties too."""
    codes, sizes = [banding.codes for banding in bandings], [banding.size for banding in bandings]
    fit, ridge = earlier or (None, [])
    ridge = [*ridge, *map(np.zeros, sizes[len(ridge) :])]
    while True:
        start, baseline = (fit.effects, fit.baseline) if fit else ([], None)
        fit = fit_bands(
            codes, sizes, likelihood, ridge=ridge, start=start, baseline=baseline, tolerance=tolerance
        )
        wider = [
            np.maximum(old, errors > _UNSTABLE_ERROR) for old, errors in zip(ridge, fit.errors, strict=True)
        ]
        if all(map(np.array_equal, ridge, wider)):
            return fit, ridge
        ridge = wider


def classic_points(effects: Sequence[Floats], max_score: int) -> list[Positions]:
    """Divide by the smallest rise and round; scale to `max_score` and round again. Halves go to even.

    >>> classic_points([np.array([0.0, 0.2, 0.9]), np.array([0.0, -0.4])], 12)
    [array([0, 2, 8]), array([4, 0])]
    """
    rises = [each - each.min() for each in effects]
    smallest = min((rise for each in rises for rise in each if rise > 1e-7), default=1.0)
    steps = [np.rint(each / smallest) for each in rises]
    per_point = sum(each.max() for each in steps) / max_score or 1.0
    return [np.rint(each / per_point).astype(np.intp) for each in steps]


def _scored(bandings: Sequence[Banding], fit: BandFit, settings: CardSettings) -> tuple[Item, ...]:
    points = classic_points(fit.effects, settings.max_score or MAX_SCORE)
    return tuple(banding.scored(each) for banding, each in zip(bandings, points, strict=True))


def _restrained(item: Item, ridge: Floats) -> Finding:
    texts = [text for text, _ in printed_lines(item)]
    message = (
        f"The data cannot settle the points of {item.variable!r} for {listing(np.array(texts)[ridge > 0])}: "
        "those patients all had one outcome, or also share a band of another item. The points were drawn "
        "towards those of the commonest band."
    )
    return Finding("restrained_points", item.variable, message)
