"""Simulated patients whose true risks are known."""

import numpy as np

from autoscore.card.risk import Outcome
from autoscore.data.columns import LevelColumn, NumericColumn
from autoscore.data.dataset import Dataset
from autoscore.data.outcomes import Binary, Ordinal, Survival
from autoscore.fit.search.search import search_items
from autoscore.fit.settings import CardSettings

WARDS = ("medical", "surgical", "cardiac", "stroke")


def flag(name, present):
    return LevelColumn(name, np.asarray(present, np.int16), ("no", "yes"))


def patients(n=4000, seed=0):
    """Return columns and true log-odds: age rises, blood pressure is a U, and `noise` means nothing."""
    random = np.random.default_rng(seed)
    age, sbp = random.integers(18, 96, n).astype(float), random.normal(130, 28, n).round()
    lactate, oxygen, ward = (
        random.lognormal(0.4, 0.6, n).round(1),
        random.random(n) < 0.2,
        random.integers(4, size=n),
    )
    log_odds = (
        0.035 * (age - 60) + 0.03 * abs(sbp - 135) + 0.9 * np.log(lactate) + 1.2 * oxygen + 0.9 * (ward == 2)
    )
    lactate[random.random(n) < 0.2] = np.nan
    columns = [
        NumericColumn("age", age, decimals=0),
        NumericColumn("sbp", sbp, decimals=0),
        NumericColumn("lactate", lactate, decimals=1),
        flag("oxygen", oxygen),
        LevelColumn("ward", ward.astype(np.int16), WARDS),
        NumericColumn("noise", random.normal(size=n).round(2), decimals=2),
    ]
    return columns, log_odds - 2.6


def outcome(log_odds, kind="binary", seed=1):
    random = np.random.default_rng(seed)
    latent = log_odds + random.logistic(size=len(log_odds))
    if kind == "binary":
        return Binary(latent > 0)
    if kind == "ordinal":
        return Ordinal(
            np.digitize(latent, [-2, 0, 1]).astype(np.int8), Outcome(kind=kind, grades=tuple("abcd"))
        )
    days = np.ceil(random.exponential(30 / np.exp(log_odds)))
    return Survival(np.minimum(days, 30), days <= 30, Outcome(kind=kind, horizons=(30,)))


def search(columns, observed, weights=None, **settings):
    return search_items(Dataset(tuple(columns), observed, weights=weights), CardSettings.of(**settings))
