"""What repeating a build in bootstrap resamples shows: optimism, and how much the card would change."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import Floats, Mask
from autoscore.card.scorecard import Scorecard
from autoscore.data.outcomes import Observed
from autoscore.data.privacy import can_show
from autoscore.data.splits import Positions
from autoscore.evaluate.calibration import calibration_line
from autoscore.evaluate.discrimination import discrimination
from autoscore.evaluate.intervals import Sample, Z
from autoscore.evaluate.ranks import rank
from autoscore.evaluate.scored import MeasuredCohort

Totals = NDArray[np.int16]

COHORT = "bootstrap"
_BANDS = {"p2.5": 0.025, "p25": 0.25, "median": 0.5, "p75": 0.75, "p97.5": 0.975}


def resample(size: int, patients: Positions | None, seed: int, number: int) -> Positions:
    """Draw whole patients with replacement. A resample depends on its seed and number alone."""
    random = np.random.default_rng([seed, number])
    drawn = size if patients is None else int(patients.max()) + 1
    times = np.bincount(random.integers(drawn, size=drawn), minlength=drawn)
    return np.repeat(np.arange(size), times if patients is None else times[patients])


class Applied(NamedTuple):
    """A card, with each original row's total and whether it alerts, by that total or by a danger sign."""

    card: Scorecard
    totals: Totals
    alerts: Mask


def _cohort(observed: Observed) -> MeasuredCohort:
    return MeasuredCohort(COHORT, observed, Sample(len(observed)))


def performance(card: Scorecard, totals: Totals, observed: Observed) -> dict[str, float]:
    """Return the discrimination, and the calibration slope of each risk that the card prints."""
    found = {observed.main_metric: discrimination(observed, totals)}
    risks = card.risk_of(totals)
    for target in _cohort(observed).risk_targets:
        _, slope = calibration_line(rank(target.risk(risks)), target)
        found[f"calibration_slope{target.suffix}"] = slope.value
    return found


@dataclass(frozen=True, eq=False)
class Rebuilt:
    """One resample's card, as figures only.

    `optimism` is its performance on the resample less that on the original rows, and `left_out` that on the
    rows not drawn. `moves` counts the original rows by their total on the original card and on this one,
    whose totals have `risks`. `changed` counts, by the original total, those that alert on only one of the two.
    """

    variables: tuple[str, ...]
    optimism: dict[str, float]
    left_out: dict[str, float]
    moves: NDArray[np.int32]
    risks: Floats
    changed: Positions

    @staticmethod
    def of(applied: Applied, rows: Positions, original: Applied, observed: Observed) -> "Rebuilt":
        """Summarise a card that was made on `rows`."""
        card, totals, alerts = applied
        others = np.bincount(rows, minlength=len(totals)) == 0
        own = performance(card, totals[rows], observed.take(rows))
        everyone = performance(card, totals, observed)
        left_out = performance(card, totals[others], observed.take(others)) if others.any() else {}
        before = np.unique(original.totals, return_inverse=True)[1]
        held, after = np.unique(totals, return_inverse=True)
        moves = np.bincount(before * len(held) + after, minlength=(before.max() + 1) * len(held))
        return Rebuilt(
            tuple(card.variables),
            {metric: own[metric] - everyone[metric] for metric in own},
            left_out,
            moves.reshape(-1, len(held)).astype(np.int32),
            card.risk_of(held)[:, -1],
            np.bincount(before[alerts != original.alerts], minlength=before.max() + 1),
        )


def optimism_table(
    card: Scorecard, totals: Totals, observed: Observed, rebuilt: Sequence[Rebuilt]
) -> pd.DataFrame:
    """Return each measure as it appears, and corrected by its mean optimism.

    The standard error is the spread of the resamples' cards on the rows that they left out. That errs on the
    wide side, whereas the spread of the optimism gives intervals that are too narrow on small tables.
    """
    lines, cohort = [], _cohort(observed)
    events = [cohort.counts["events"], *(int(target.event.sum()) for target in cohort.risk_targets)]
    for at, (metric, apparent) in enumerate(performance(card, totals, observed).items()):
        optimisms = _defined([each.optimism[metric] for each in rebuilt])
        left_out = _defined([each.left_out.get(metric, np.nan) for each in rebuilt])
        optimism = optimisms.mean() if len(optimisms) else np.nan
        reach = Z * left_out.std(ddof=1) if len(set(left_out)) > 1 else np.nan
        ends = apparent - optimism + np.array([0, -reach, reach])
        estimate, lower, upper = ends if "slope" in metric else ends.clip(0, 1)
        lines.append(
            {"model": "scorecard", "cohort": COHORT, "metric": metric}
            | {"estimate": estimate, "lower": lower, "upper": upper, "n": len(observed), "events": events[at]}
            | {"apparent": apparent, "optimism": optimism, "resamples": len(optimisms)}
        )
    return pd.DataFrame(lines)


def _defined(values: Sequence[float]) -> Floats:
    """Return the values that are defined; none if most are not, as the rest are then no fair sample."""
    defined = np.array([value for value in values if np.isfinite(value)])
    return defined if 2 * len(defined) >= len(values) else defined[:0]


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
    scorings whose alert differed, counting danger signs.
    """
    moves = np.hstack([each.moves for each in rebuilt])
    risks = np.concatenate([each.risks for each in rebuilt])
    changes = np.mean([each.changed for each in rebuilt], axis=0)
    order, lines = np.argsort(risks, kind="stable"), []
    held, sizes = np.unique(totals, return_counts=True)
    for total, size, moved, risk, changed in zip(
        held, sizes, moves, card.risk_of(held)[:, -1], changes, strict=True
    ):
        if can_show(size):
            passed = moved[order].cumsum() / moved.sum()
            bands = {name: risks[order][passed.searchsorted(share)] for name, share in _BANDS.items()}
            change = np.average(np.abs(risks - risk), weights=moved)
            lines.append((total.item(), size, risk, *bands.values(), change, changed / size))
    return pd.DataFrame(lines, columns=["total", "n", "risk", *_BANDS, "mean_change", "reclassified"])
