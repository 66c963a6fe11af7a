"""Simulated patients whose true risk is known."""

import numpy as np
from scipy.special import expit

from autoscore.card.risk import Outcome
from autoscore.data.columns import LevelColumn, NumericColumn
from autoscore.data.outcomes import Binary, Ordinal, Survival

KINDS = ("binary", "ordinal", "survival")
GRADE_CUTS = np.array([-0.5, 1.0, 2.5])
HORIZONS = (5.0, 20.0)


def simulate(size, kind="binary", seed=0):
    """Return columns, the outcome, the true score and the true risks. Pressure is harmful at both ends."""
    random = np.random.default_rng(seed)
    age, pressure, noise = random.normal(size=(3, size))
    arrival = random.integers(3, size=size).astype(np.int16)
    score = 0.9 * age + 0.5 * np.minimum(pressure**2, 5) + np.array([0, 0.4, 1.2])[arrival] - 1
    columns = [
        NumericColumn("age", np.round(60 + 12 * age)),
        NumericColumn("SBP [mmHg], $1", np.round(125 + 20 * pressure)),
        LevelColumn("arrival", arrival, ("walked", "car", "ambulance")),
        NumericColumn("noise", np.where(noise > 1, np.nan, noise)),
    ]
    latent = score + random.logistic(size=size)
    if kind == "binary":
        return columns, Binary(latent > 1), score, expit(score - 1)[:, None]
    if kind == "ordinal":
        outcome = Outcome(kind="ordinal", grades=("well", "mild", "severe", "dead"))
        risks = -np.diff(expit(score[:, None] - GRADE_CUTS), prepend=1, append=0)
        return columns, Ordinal(GRADE_CUTS.searchsorted(latent).astype(np.int8), outcome), score, risks
    rate = 0.02 * np.exp(score)
    time, censored = random.exponential(1 / rate), random.uniform(0, 60, size)
    observed = Survival(
        np.minimum(time, censored), time <= censored, Outcome(kind="survival", horizons=HORIZONS)
    )
    return columns, observed, score, -np.expm1(-rate[:, None] * HORIZONS)


def take(columns, rows):
    return [column.take(rows) for column in columns]
