"""Riley's minimum sample size for developing a model (Riley et al., BMJ 2020;368:m441)."""

import math
from statistics import NormalDist

import numpy as np
import pandas as pd

from autoscore.card.cells import Floats
from autoscore.card.errors import Finding
from autoscore.data.outcomes import Binary
from autoscore.evaluate.discrimination import discrimination

COLUMNS = ["criterion", "rows_needed", "events_needed", "n", "events", "met"]


def rows_needed(rate: float, r_squared: float, parameters: int) -> dict[str, int]:
    """Return the rows that each criterion asks for, given the event rate and the Cox-Snell R-squared."""
    optimism = r_squared / (r_squared + 0.05 * (1 - math.exp(-2 * _entropy(rate))))

    def for_shrinkage(factor: float) -> int:
        return math.ceil(parameters / ((factor - 1) * math.log(1 - r_squared / factor)))

    return {
        "Effects shrink by 10% at most": for_shrinkage(max(0.9, r_squared + 1e-9)),
        "R-squared is overstated by 0.05 at most": for_shrinkage(optimism),
        "The overall risk is known to within 0.05": math.ceil((1.96 / 0.05) ** 2 * rate * (1 - rate)),
    }


def r_squared_of(auroc: float, rate: float) -> float:
    """Return the Cox-Snell R-squared of a score with this AUROC that is normal in both classes."""
    apart = math.sqrt(2) * NormalDist().inv_cdf(min(auroc, 0.999))
    points, weights = np.polynomial.hermite_e.hermegauss(60)
    prior = math.log(rate / (1 - rate))
    cost = rate * np.logaddexp(0, -prior - apart * (points + apart / 2))
    cost += (1 - rate) * np.logaddexp(0, prior + apart * (points - apart / 2))
    return 1 - math.exp(-2 * (_entropy(rate) - float(np.average(cost, weights=weights))))


def _entropy(rate: float) -> float:
    return -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)


def sample_size(
    observed: Binary, score: Floats, *, parameters: int
) -> tuple[pd.DataFrame, tuple[Finding, ...]]:
    """Set the development rows against the number needed to consider so many candidate `parameters`.

    The fit to expect is taken from the score's AUROC on those rows.
    """
    size, events = len(observed), int(observed.event.sum())
    area = discrimination(observed, score)
    if not area > 0.501:
        message = "No minimum sample size is given, as the score does not tell the development rows apart."
        return pd.DataFrame(columns=COLUMNS), (Finding("gap", "", message),)
    needed = rows_needed(events / size, r_squared_of(area, events / size), parameters)
    lines = [
        (name, rows, math.ceil(rows * events / size), size, events, size >= rows)
        for name, rows in needed.items()
    ]
    message = (
        f"Riley's criteria ask for {max(needed.values()):,} development rows to consider {parameters:,} "
        f"parameters, and there are {size:,}. Expect another sample to give a somewhat different card."
    )
    findings = () if size >= max(needed.values()) else (Finding("small_sample", "", message, True),)
    return pd.DataFrame(lines, columns=COLUMNS), findings
