"""What repeating a build in bootstrap resamples shows: optimism, and how much the card would change."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.scorecard import Scorecard
from autoscore.card.values import Floats
from autoscore.data.outcomes import Observed
from autoscore.evaluate.calibration import calibration_line
from autoscore.evaluate.discrimination import discrimination
from autoscore.evaluate.intervals import Sample
from autoscore.evaluate.ranks import rank
from autoscore.evaluate.scored import MAIN_METRIC, Cohort

Totals = NDArray[np.int16]
Positions = NDArray[np.intp]

COHORT = "bootstrap"
# A total held by fewer patients than this is left off the instability plot.
FEWEST_AT_TOTAL = 5
_BANDS = {"p2.5": 0.025, "p25": 0.25, "median": 0.5, "p75": 0.75, "p97.5": 0.975}


def resample(size: int, patients: Positions | None, seed: int, number: int) -> Positions:
    """Draw whole patients with replacement. A resample depends on its seed and number alone."""
    random = np.random.default_rng([seed, number])
    drawn = size if patients is None else int(patients.max()) + 1
    times = np.bincount(random.integers(drawn, size=drawn), minlength=drawn)
    return np.repeat(np.arange(size), times if patients is None else times[patients])


def _cohort(observed: Observed) -> Cohort:
    return Cohort(COHORT, observed, Sample(len(observed)))


def performance(card: Scorecard, totals: Totals, observed: Observed) -> dict[str, float]:
    """Return the discrimination, and the calibration slope of each risk that the card prints."""
    found = {MAIN_METRIC[observed.outcome.kind]: discrimination(observed, totals)}
    risks = card.risk_of(totals)
    for target in _cohort(observed).risk_targets:
        found[f"calibration_slope{target.suffix}"] = calibration_line(rank(target.risk(risks)), target)[
            1
        ].value
    return found


@dataclass(frozen=True, eq=False)
class Rebuilt:
    """One resample's card, as figures only.

    `optimism` is its performance on the resample less that on the original rows. `moves` counts the original
    rows by their total on the original card and on this one, whose totals have `risks` and `alerts`.
    """

    variables: tuple[str, ...]
    optimism: dict[str, float]
    moves: NDArray[np.int32]
    risks: Floats
    alerts: NDArray[np.bool_]

    @staticmethod
    def of(
        card: Scorecard, totals: Totals, rows: Positions, original: Totals, observed: Observed
    ) -> "Rebuilt":
        """Summarise a card that was made on `rows`, given every original row's total on both cards."""
        own, everyone = (
            performance(card, totals[rows], observed.take(rows)),
            performance(card, totals, observed),
        )
        seen, (held, codes) = (
            np.unique(original, return_inverse=True)[1],
            np.unique(totals, return_inverse=True),
        )
        moves = np.bincount(seen * len(held) + codes, minlength=(seen.max() + 1) * len(held))
        optimism = {metric: own[metric] - everyone[metric] for metric in own}
        moved = moves.reshape(-1, len(held)).astype(np.int32)
        return Rebuilt(tuple(card.variables), optimism, moved, card.risk_of(held)[:, -1], _alerts(card, held))


def _alerts(card: Scorecard, totals: Totals) -> NDArray[np.bool_]:
    return totals >= (card.threshold.total if card.threshold else np.inf)


def optimism_table(
    card: Scorecard, totals: Totals, observed: Observed, rebuilt: Sequence[Rebuilt]
) -> pd.DataFrame:
    """Return each measure as it appears, and corrected by its mean optimism.

    A resample's optimism stands to its card as the unknown optimism stands to this one, so the interval takes
    off the 97.5th and 2.5th percentiles instead. A measure undefined in over half the resamples is a gap.
    """
    lines, counts = [], _cohort(observed).counts
    events = [counts["events"], *(int(target.event.sum()) for target in _cohort(observed).risk_targets)]
    for at, (metric, apparent) in enumerate(performance(card, totals, observed).items()):
        values = np.array([each.optimism[metric] for each in rebuilt])
        values = values[np.isfinite(values)]
        optimism = np.full(3, np.nan)
        if 2 * len(values) >= len(rebuilt) > 0:
            optimism[:] = (
                values.mean(),
                *(np.quantile(values, [0.975, 0.025]) if np.ptp(values) else optimism[1:]),
            )
        estimate, lower, upper = np.clip(apparent - optimism, *((-np.inf, np.inf) if at else (0, 1)))
        lines.append(
            {"model": "scorecard", "cohort": COHORT, "metric": metric}
            | {"estimate": estimate, "lower": lower, "upper": upper, "n": counts["n"], "events": events[at]}
            | {"apparent": apparent, "optimism": optimism[0], "resamples": len(values)}
        )
    return pd.DataFrame(lines)


def selection_table(card: Scorecard, labels: dict[str, str], rebuilt: Sequence[Rebuilt]) -> pd.DataFrame:
    """Return the share of resamples that chose each candidate variable, the commonest first."""
    times = Counter(variable for each in rebuilt for variable in each.variables)
    lines = [
        (name, labels[name], name in card.variables, times[name], times[name] / len(rebuilt))
        for name in sorted(labels, key=lambda name: -times[name])
    ]
    return pd.DataFrame(lines, columns=["variable", "label", "on_card", "times", "share"])


def instability_table(card: Scorecard, totals: Totals, rebuilt: Sequence[Rebuilt]) -> pd.DataFrame:
    """Return, for the patients at each of the card's totals, the spread of the risks that other cards gave.

    The risk is that of the event, the worst grade or the last horizon. `reclassified` is the share of those
    scorings that fell on the other side of the alert threshold.
    """
    moves = np.hstack([each.moves for each in rebuilt])
    risks, alerts = (
        np.concatenate([each.risks for each in rebuilt]),
        np.concatenate([each.alerts for each in rebuilt]),
    )
    order, lines = np.argsort(risks, kind="stable"), []
    held, sizes = np.unique(totals, return_counts=True)
    for total, size, moved, risk, alert in zip(
        held, sizes, moves, card.risk_of(held)[:, -1], _alerts(card, held), strict=True
    ):
        if size >= FEWEST_AT_TOTAL:
            passed = moved[order].cumsum() / moved.sum()
            bands = {name: risks[order][passed.searchsorted(share)] for name, share in _BANDS.items()}
            changed = np.average(alerts != alert, weights=moved) if card.threshold else np.nan
            change = np.average(np.abs(risks - risk), weights=moved)
            lines.append((int(total), size, risk, *bands.values(), change, changed))
    return pd.DataFrame(lines, columns=["total", "n", "risk", *_BANDS, "mean_change", "reclassified"])
