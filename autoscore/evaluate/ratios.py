"""The odds or hazard ratio of each band of a card, alone and adjusted for the other items."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from autoscore.card.bands import Bands
from autoscore.card.errors import Finding, listing
from autoscore.card.expressions import CountItem, HighestItem
from autoscore.card.items import Item
from autoscore.card.scorecard import Scorecard
from autoscore.card.tables import Patients
from autoscore.data.outcomes import Observed
from autoscore.evaluate.intervals import Linear, Sample, Z, two_sided_p
from autoscore.regression.likelihood import Likelihood, likelihood_of
from autoscore.regression.solver import fit_bands

# A larger standard error of a log ratio means that only the fit's tiny ridge kept it finite.
_UNBOUNDED = 30
_ENDS = ("", "_lower", "_upper", "_p")


class _Tabulated(NamedTuple):
    """An item's band in each row, its line of the table for each band, and its reference band."""

    bands: Bands
    lines: list[dict[str, Any]]
    reference: int


def band_ratios(
    card: Scorecard, table: Patients, observed: Observed, *, patients: ArrayLike | None = None
) -> tuple[pd.DataFrame, tuple[Finding, ...]]:
    """Return each band's ratio to its item's commonest lowest-scoring band, with Wald intervals.

    Where patients repeat, errors are the sandwich estimate by patient. A ratio that the rows cannot bound,
    as for a band without events, is a gap. Patients whom the card does not apply to are left out.
    """
    tally = card.tally(table)
    rows = ~tally.outside
    observed, sample = observed.take(rows), Sample(len(rows), patients).take(rows)
    items = [
        _tabulate(item, bands[rows], observed) for item, bands in zip(card.items, tally.bands, strict=True)
    ]
    if observed.can_be_fitted:
        likelihood = likelihood_of(observed)
        models = [("single", [item]) for item in items] + [("adjusted", items)]
        for name, together in models:
            for line, figures in _ratios(together, likelihood, sample):
                line |= {name + end: figure for end, figure in zip(_ENDS, figures, strict=True)}
    for item in items:
        item.lines[item.reference] |= {"single": 1.0, "adjusted": 1.0, "note": "reference"}
    lines = [line for item in items for line in item.lines]
    ratios = pd.DataFrame([line for line in lines if line["n"]], columns=list(lines[0]))
    gaps = ratios["single"].isna() | ratios["adjusted"].isna()
    ratios.loc[gaps, "note"] = "not estimable"
    message = (
        f"No ratio can be given for {listing(ratios['label'][gaps] + ' ' + ratios['band'][gaps])}: "
        "the band's patients all had the same outcome, or are those of another band."
    )
    return ratios, (Finding("gap", "", message),) if gaps.any() else ()


def _tabulate(item: Item, bands: Bands, observed: Observed) -> _Tabulated:
    bands = np.minimum(bands, item.n_bands)  # A refused value counts as not recorded.
    rows, events = (np.bincount(each, minlength=item.n_bands + 1) for each in (bands, bands[observed.event]))
    # With a gap in some of several conditions, the points depend on the others.
    gap_points = None if isinstance(item, CountItem | HighestItem) else item.missing
    lines: list[dict[str, Any]] = [
        {
            "variable": item.variable,
            "label": item.heading,
            "band": text,
            "points": points,
            "n": rows[band],
            "events": events[band],
            "measure": observed.ratio_name,
            **{name + end: math.nan for name in ("single", "adjusted") for end in _ENDS},
            "note": "",
        }
        for band, (text, points) in enumerate([*item.bands, ("not recorded", gap_points)])
    ]
    # The reference is a band that others can be set against: recorded, of fewest points, then of most rows.
    preferred = sorted(
        np.flatnonzero(rows).tolist() or [0],
        key=lambda band: (band == item.n_bands, lines[band]["points"] or 0, -rows[band]),
    )
    usable = (band for band in preferred if observed.take(bands == band).can_be_fitted)
    return _Tabulated(bands, lines, next(usable, preferred[0]))


def _ratios(
    items: Sequence[_Tabulated], likelihood: Likelihood, sample: Sample
) -> Iterator[tuple[dict[str, Any], tuple[float, ...]]]:
    """Fit the items together; yield each line that has a ratio, and the ratio with its interval and p."""
    bands = [item.bands for item in items]
    fit = fit_bands(bands, [len(item.lines) for item in items], likelihood)
    influence = None if sample.patients is None else fit.influence(bands, likelihood)
    # Row k picks coefficient k out of the parameters. Slot -1, of a band with none, finds a row of zeros.
    picks = np.eye(len(fit.covariance) + 1, len(fit.covariance))[len(fit.baseline) :]
    for item, slots, effects in zip(items, fit.design.slots, fit.effects, strict=True):
        for band, line in enumerate(item.lines):
            contrast = picks[slots[band]] - picks[slots[item.reference]]
            value = effects[band] - effects[item.reference]
            error = math.sqrt(abs(contrast @ (fit.covariance @ contrast)))
            if not line["n"] or not 0 < error < _UNBOUNDED:
                continue
            if influence:
                error = sample.error(Linear(value, influence(contrast)))
            yield line, (*np.exp([value, value - Z * error, value + Z * error]), two_sided_p(value / error))
