"""Simulated predictions, and the reference cohort, for the tests of the measures."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from autoscore.card.risk import Outcome
from autoscore.data.outcomes import Binary, Ordinal, Survival
from autoscore.evaluate.prediction import Prediction

REFERENCE = Path(__file__).parents[1] / "reference"
RESULTS = json.loads((REFERENCE / "results.json").read_text())
COHORT = pd.read_csv(REFERENCE / "cohort.csv")
# Clusters whose outcomes are alike. In R: (order(order(d$days)) - 1) %/% 4
PATIENT = (COHORT["days"].rank(method="first").to_numpy(int) - 1) // 4

GRADES = Outcome(kind="ordinal", grades=("1", "2", "3"))
HORIZONS = Outcome(kind="survival", horizons=(30, 180), time_unit="days")
DIED = Binary(COHORT["died"].to_numpy() == 1)
SEVERITY = Ordinal(COHORT["severity"].to_numpy(np.int8) - 1, GRADES)
FOLLOWED = Survival(COHORT["days"].to_numpy(float), COHORT["event"].to_numpy() == 1, HORIZONS)


def study(size, kind="binary", seed=0):
    """Return a calibrated card, a weak NEWS2 and a calibrated booster, and the outcome."""
    random = np.random.default_rng(seed)
    total = random.binomial(12, 0.4, size).astype(float)
    log_odds = 0.6 * (total - 7)
    latent = log_odds + random.logistic(size=size)
    if kind == "binary":
        observed, risk = Binary(latent > 0), expit(log_odds)[:, None]
    elif kind == "ordinal":
        observed = Ordinal(np.digitize(latent, [-1.5, 0]).astype(np.int8), GRADES)
        risk = np.diff(expit(np.array([-np.inf, -1.5, 0, np.inf]) - log_odds[:, None]))
    else:
        time, lost = np.ceil(random.exponential(150 / np.exp(log_odds))), random.integers(5, 366, size)
        observed = Survival(np.minimum(time, lost), time <= lost, HORIZONS)
        risk = 1 - np.exp(-np.outer(np.exp(log_odds), HORIZONS.horizons) / 150)
    news2 = np.clip(np.round(total - 1 + random.normal(0, 2.5, size)), 0, None)
    return [
        Prediction("scorecard", "Scorecard", total, risk, "scorecard"),
        Prediction("news2", "NEWS2", news2, None, "published", complete=random.random(size) < 0.7),
        Prediction("boosting", "Boosting", log_odds + random.normal(0, 0.3, size), risk),
    ], observed


def scores(**named):
    """Return bare scores as predictions, in the order given."""
    return [Prediction(name, name, np.asarray(each, float), kind="column") for name, each in named.items()]


def figure_of(evidence, metric, model=None, cohort="test"):
    """Return the estimate, lower and upper end of one measure; by default the card's."""
    table = evidence.metrics.set_index(["model", "cohort", "metric"])
    line = table.loc[model or evidence.metrics["model"][0], cohort, metric]
    return tuple(line[["estimate", "lower", "upper"]])


def around(value, error):
    return value, value - 1.959964 * error, value + 1.959964 * error


def kinds(evidence):
    return {finding.kind for finding in evidence.findings}
