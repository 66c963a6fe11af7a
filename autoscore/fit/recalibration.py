"""New points on a card's own bands."""

from collections.abc import Sequence

import numpy as np

from autoscore.card.items import Bands, Item, LevelItem
from autoscore.card.values import Floats
from autoscore.data.outcomes import Observed
from autoscore.evaluate.ranks import Codes
from autoscore.fit.items import points_by_band
from autoscore.fit.likelihood import likelihood_of
from autoscore.fit.newton import fit_bands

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
