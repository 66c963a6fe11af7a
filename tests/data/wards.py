"""A small simulated ward, and short ways to fit and check it."""

import warnings

import numpy as np
import pandas as pd

from autoscore import AutoScore
from autoscore.card.errors import AutoScoreWarning
from autoscore.data.check.check import check_columns
from autoscore.data.outcomes import read_outcome

ROWS = 1500


def ward(rows=ROWS):
    """Return the predictors, and who had the event: about three in ten."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": random.integers(18, 96, rows),
            "pulse": random.normal(88, 20, rows).round().clip(30),
            "temperature": random.normal(37.3, 0.9, rows).round(1),
            "frail": (random.random(rows) < 0.3).astype(int),
        }
    )
    risk = (X["age"] - 57) / 25 + (X["pulse"] - 88) / 20 + X["temperature"] - 37.3 + 1.5 * X["frail"] - 1.7
    return X, (random.logistic(size=rows) < risk).astype(int)


def fit(X, y, **settings):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AutoScoreWarning)
        return AutoScore(**settings).fit(X, y)


def check(X, y, **options):
    return check_columns(X, read_outcome(y)[0], **options)


def check_with(name, values):
    """Check the ward with one more column. Return that column, None if it is left out, and its findings."""
    X, y = ward()
    result = check(X.assign(**{name: values}), y)
    column = next((each for each in result.columns if each.name == name), None)
    return column, said(result.findings, name)


def said(findings, name):
    return {finding.kind: finding.message for finding in findings if finding.variable == name}


def draw(values, shares=None):
    return np.random.default_rng(1).choice(values, ROWS, p=shares)


def spread(middle, width, decimals=0):
    return np.random.default_rng(2).normal(middle, width, ROWS).round(decimals)
