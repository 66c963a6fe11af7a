"""Simulated visits whose true risk is a card's own, so that each change has a known answer."""

from functools import cache

import numpy as np
import pandas as pd

from autoscore import Scorecard
from autoscore.card.origin import Origin
from autoscore.card.risk import Outcome
from autoscore.data.check.check import check_columns
from autoscore.data.dataset import Dataset
from autoscore.data.outcomes import outcome_in
from autoscore.fit.finish import finish_card

MONDAY = pd.Timestamp("2024-01-01")
BY_HAND = Scorecard(
    name="Paper score",
    items=[
        {"variable": "age", "cuts": [50, 75], "points": [0, 1, 3]},
        {"variable": "sbp", "unit": "mmHg", "cuts": [100, 120], "points": [3, 1, 0], "accepted": [0, 375]},
        {"variable": "temperature", "cuts": [38], "points": [0, 2]},
        {"variable": "mode", "groups": [["walk-in", "police"], ["ambulance"]], "points": [0, 2]},
    ],
    threshold={"total": 4},
    actions=[{"lowest": 0, "highest": 3, "name": "Low"}, {"lowest": 4, "name": "High", "action": "See now"}],
)
ITEMS = tuple(item.replace(missing=0) for item in BY_HAND.items)
ITEMS = (*ITEMS[:2], ITEMS[2].replace(unit="°C", accepted=(10, 47), decimals=1), ITEMS[3])
OUTCOMES = {
    "binary": Outcome(variable="admitted"),
    "ordinal": Outcome(kind="ordinal", variable="grade", grades=("0", "1", "2")),
    "survival": Outcome(kind="survival", variable="died", follow_up="days", horizons=(10, 20)),
}


def patients(n, seed=0, per_week=500):
    random = np.random.default_rng(seed)
    day = np.arange(n) * 7 // per_week
    columns = {
        "arrival": MONDAY + pd.to_timedelta(day, "D"),
        "week": day // 7 + 1,
        "age": random.integers(18, 95, n),
        "sbp": random.normal(130, 22, n).round(),
        "temperature": np.where(random.random(n) < 0.05, np.nan, random.normal(37.2, 0.8, n).round(1)),
        "mode": random.choice(["walk-in", "ambulance", "police"], n, p=[0.65, 0.25, 0.1]),
    }
    return pd.DataFrame(columns)


def with_outcomes(visits, shift=0.0, seed=0, slope=0.5):
    """Draw each kind of outcome. `shift` is added to the log odds and to the log hazard."""
    random = np.random.default_rng([seed, 1])
    predictor = slope * (Scorecard(items=ITEMS).tally(visits).totals - 2.5) + np.asarray(shift)
    latent = predictor + random.logistic(size=len(visits))
    death, loss = random.exponential(60 / np.exp(predictor)), random.uniform(0, 50, len(visits))
    return visits.assign(
        admitted=(latent > 1.2).astype(int),
        grade=np.digitize(latent, [0.5, 2]),
        days=np.minimum(death, loss).round(2),
        died=(death <= loss).astype(int),
    )


def stream(weeks=12, seed=1, per_week=500):
    return with_outcomes(patients(weeks * per_week, seed, per_week), seed=seed)


@cache
def fitted(kind="binary", n=8000, seed=1000):
    visits = with_outcomes(patients(n, seed), seed=seed)
    observed, _ = outcome_in(visits, OUTCOMES[kind])
    columns = check_columns(visits[BY_HAND.variables], observed).columns
    return finish_card(ITEMS, Dataset(columns, observed), Origin())


def in_fahrenheit(visits, rows=True):
    return visits.assign(
        temperature=np.where(rows, (visits["temperature"] * 1.8 + 32).round(1), visits["temperature"])
    )
