"""The odds or hazard ratio of each band of a card, alone and adjusted for the other items."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from autoscore.card.cells import Floats
from autoscore.card.errors import Finding, listing
from autoscore.card.items import Bands
from autoscore.card.scorecard import Scorecard
from autoscore.card.tally import Patients
from autoscore.data.outcomes import Observed, Ordinal, Survival
from autoscore.evaluate.intervals import Linear, Sample, Z
from autoscore.evaluate.ranks import at_or_above, rank
from autoscore.evaluate.scored import Record
from autoscore.fit.items import printed_lines
from autoscore.regression.likelihood import Likelihood, expit, likelihood_of
from autoscore.regression.solver import fit_bands

# A larger standard error of a log ratio means that only the fit's tiny ridge kept it finite.
_UNBOUNDED = 30
_ENDS = ("", "_lower", "_upper", "_p")

# Each row's slope of the log-likelihood, given a direction for the baseline and for each row's predictor.
Slopes = Callable[[Floats, Floats], Floats]


def band_ratios(
    card: Scorecard, table: Patients, observed: Observed, *, patients: ArrayLike | None = None
) -> tuple[pd.DataFrame, tuple[Finding, ...]]:
    """Return each band's ratio to its item's commonest lowest-scoring band, with Wald intervals.

    Where patients repeat, errors are the sandwich estimate by patient. A ratio that the rows cannot bound,
    as for a band without events, is a gap.
    """
    tally = card.tally(table)
    bands = [np.minimum(codes, item.n_bands) for item, codes in zip(card.items, tally.bands, strict=True)]
    lines = [list(_band_lines(card, at, codes, observed)) for at, codes in enumerate(bands)]
    references = [_reference(each, observed) for each in lines]
    if len(np.unique(observed.strata)) > 1 or (isinstance(observed, Survival) and observed.event.any()):
        likelihood, sample = likelihood_of(observed), Sample(len(observed), patients)
        sizes = [item.n_bands + 1 for item in card.items]
        singly = [("single", slice(at, at + 1)) for at in range(len(bands))]
        for name, items in [*singly, ("adjusted", slice(None))]:
            found = _contrasts(bands[items], sizes[items], references[items], observed, likelihood, sample)
            for at, band, figures in found:
                lines[items][at][band] |= {name + end: each for end, each in zip(_ENDS, figures, strict=True)}
    for each, reference in zip(lines, references, strict=True):
        each[reference] |= {"single": 1.0, "adjusted": 1.0, "note": "reference"}
    ratios = pd.DataFrame([line for each in lines for line in each if line["n"]], columns=list(lines[0][0]))
    gaps = ratios["single"].isna() | ratios["adjusted"].isna()
    ratios.loc[gaps, "note"] = "not estimable"
    message = (
        f"No ratio can be given for {listing(ratios['label'][gaps] + ' ' + ratios['band'][gaps])}: "
        "the band's patients all had the same outcome, or are those of another band."
    )
    return ratios, (Finding("gap", "", message),) if gaps.any() else ()


def _band_lines(card: Scorecard, position: int, codes: Bands, observed: Observed) -> Iterator[Record]:
    item = card.items[position]
    rows, events = (np.bincount(each, minlength=item.n_bands + 1) for each in (codes, codes[observed.event]))
    for band, (text, points) in enumerate(printed_lines(item)):
        yield {
            "variable": item.variable,
            "label": item.heading,
            "band": text,
            "points": points,
            "n": rows[band],
            "events": events[band],
            "measure": "hazard ratio" if isinstance(observed, Survival) else "odds ratio",
            **{name + end: math.nan for name in ("single", "adjusted") for end in _ENDS},
            "note": "",
        }


def _reference(lines: list[Record], observed: Observed) -> int:
    """Prefer a recorded band that others can be set against, then the fewest points, then the most rows."""

    def merit(band: int) -> tuple[bool, bool, int, int]:
        line = lines[band]
        usable = line["n"] > 0 if isinstance(observed, Ordinal) else 0 < line["events"] < line["n"]
        return usable, band < len(lines) - 1, -(line["points"] or 0), line["n"]

    return max((band for band, line in enumerate(lines) if line["n"]), key=merit, default=0)


def _contrasts(
    bands: Sequence[Bands],
    sizes: Sequence[int],
    references: Sequence[int],
    observed: Observed,
    likelihood: Likelihood,
    sample: Sample,
) -> Iterator[tuple[int, int, tuple[float, ...]]]:
    """Fit the items together; yield the item, the band, and the ratio with its interval and p."""
    fit = fit_bands(bands, sizes, likelihood)
    n_baseline, covariance = len(fit.baseline), np.linalg.inv(fit.information)
    # Slot -1, of a band with no coefficient, finds the row of zeros.
    picks = np.eye(len(covariance) + 1, len(covariance))[n_baseline:]

    def predictor(coefficients: Floats) -> Floats:
        effects = fit.design.effects(coefficients)
        return np.asarray(sum(row.take(codes) for row, codes in zip(effects, bands, strict=True)))

    slopes = None if sample.patients is None else _slopes(observed, predictor(fit.coefficients), fit.baseline)
    for at, (slots, reference) in enumerate(zip(fit.design.slots, references, strict=True)):
        for band in np.flatnonzero(np.bincount(bands[at])).tolist():
            contrast = picks[slots[band]] - picks[slots[reference]]
            direction, value = covariance @ contrast, fit.effects[at][band] - fit.effects[at][reference]
            if not 0 < (error := math.sqrt(abs(contrast @ direction))) < _UNBOUNDED:
                continue
            if slopes is not None:
                error = sample.error(
                    Linear(value, slopes(direction[:n_baseline], predictor(direction[n_baseline:])))
                )
            ends = np.exp(value + Z * error * np.array([-1, 1]))
            yield at, band, (math.exp(value), *ends, math.erfc(abs(value) / error / math.sqrt(2)))


def _slopes(observed: Observed, predictor: Floats, baseline: Floats) -> Slopes:
    if isinstance(observed, Survival):
        return _cox_slopes(observed, np.exp(predictor - predictor.max()))
    grade = rank(observed.strata).codes
    reach, exceed = (expit(predictor + np.r_[np.inf, baseline, -np.inf][grade + step]) for step in (0, 1))
    up, down = (each * (1 - each) / np.maximum(reach - exceed, 1e-300) for each in (reach, exceed))

    def slopes(own: Floats, along: Floats) -> Floats:
        own = np.r_[0, own, 0]
        return np.asarray(up * (own[grade] + along) - down * (own[grade + 1] + along))

    return slopes


def _cox_slopes(observed: Survival, hazard: Floats) -> Slopes:
    """Return the score residuals, with Efron's ties."""
    ranks, event = rank(observed.time), observed.event
    ties = ranks.counts(event)[1].astype(np.intp)
    tie = np.repeat(np.arange(len(ties)), ties)
    gone = (np.arange(len(tie)) - (ties.cumsum() - ties)[tie]) / ties[tie]

    def at_risk(values: Floats) -> Floats:
        sums = ranks.counts(event, values)
        return np.asarray(at_or_above(sums.sum(axis=0))[tie] - gone * sums[1][tie])

    def exposure(per_event: Floats) -> Floats:
        whole, spared = (np.bincount(tie, each, len(ties)) for each in (per_event, per_event * gone))
        return np.asarray(hazard * (whole.cumsum()[ranks.codes] - event * spared[ranks.codes]))

    share = 1 / at_risk(hazard)
    residual = event - exposure(share)

    def slopes(_: Floats, along: Floats) -> Floats:
        mean = at_risk(hazard * along) * share
        at_event = np.bincount(tie, mean / ties[tie], len(ties))[ranks.codes]
        return np.asarray(residual * along - event * at_event + exposure(mean * share))

    return slopes
