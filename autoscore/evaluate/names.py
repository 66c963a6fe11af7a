"""What tables, measures and cohorts are called, in files and in sentences."""

import re
from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray


class TableName(StrEnum):
    """The tables that results may hold. Each equals its name in lower case, which is also its CSV file's."""

    # Of every measured card and its rivals.
    MEASURES = auto()  # The metrics, with each model's label.
    MODELS = auto()  # Each model's label and kind, and how it was applied.
    DIFFERENCES = auto()  # The card minus each rival, with p-values.
    TOTALS = auto()  # Risk and accuracy at each of the card's totals.
    CURVES = auto()  # Points of the ROC, precision-recall, alert and entropy curves.
    CALIBRATION = auto()  # Predicted and observed risk, in groups.
    DECISION = auto()  # Net benefit.
    MATCHED_SENSITIVITY = auto()  # Each model where it catches as many events as NEWS2.
    SUBGROUPS = auto()
    FAIRNESS = auto()
    AUC_BY_TIME = auto()
    KAPLAN_MEIER = auto()
    OUTCOMES = auto()  # Discrimination against other outcomes.
    CHARACTERISTICS = auto()  # Table 1.
    # Of a card for adults, on all the test rows together.
    STRESS_TEST = auto()  # What it says of invented patients.
    DANGER_SIGNS = auto()  # Observed and predicted risk with each sign.
    STRIP = auto()  # What the signs add to the alerts.
    # Of a build's development rows.
    TRADEOFFS = auto()  # Cross-validated cards with and without the bedside rules, and a checklist.
    DATA_CHECK = auto()  # How each column was read.
    COHORTS = auto()  # The card's variables in development and test rows.
    RANKING = auto()
    PARSIMONY = auto()  # Cross-validated cards of each size.
    RATIOS = auto()  # Each band's odds or hazard ratio.
    SAMPLE_SIZE = auto()
    OPTIMISM = auto()
    SELECTION = auto()  # How often the bootstrap cards chose each variable.
    INSTABILITY = auto()  # The bootstrap cards' risks at each total.
    ATTRIBUTION = auto()  # A boosted model's SHAP values.
    TUNING = auto()  # What each edit cost.
    # Of a card in use.
    POPULATION = auto()  # These patients beside the development data.
    POINTS_CHANGE = auto()
    RISK_CHANGE = auto()

    __repr__ = str.__repr__  # A user who lists `results.tables` sees the keys to type.


MAIN_METRIC = {"binary": "auroc", "ordinal": "mean_auroc", "survival": "harrell_c"}
METRIC_LABELS = {
    "auroc": "AUROC",
    "mean_auroc": "Mean AUROC",
    "harrell_c": "Harrell's C",
    "average_precision": "Average precision",
}
MAIN_LABEL = {kind: METRIC_LABELS[metric] for kind, metric in MAIN_METRIC.items()}
SWITCHES = {"bedside_rules": "The bedside rules", "checklist": "A checklist item"}
# The rows of a cohort that have all of a model's inputs are the cohort `<cohort>_complete_<model>`.
COMPLETE = "_complete_"


def cohort_title(name: str) -> str:
    """Return a cohort's name as a heading has it.

    >>> cohort_title("test"), cohort_title("test_2")
    ('test rows', 'test period 2')
    """
    known = {"test": "test rows", "test_returning": "returning patients"}
    return known.get(name) or re.sub(r"^test_(\d+)$", r"test period \1", name)


def cohort_phrase(name: str) -> str:
    """Return a cohort's name as a sentence has it."""
    return "the test rows" if name == "test" else cohort_title(name)


def whole_cohorts(measures: pd.DataFrame) -> list[str]:
    """Return the cohorts that were asked for, without their complete-case parts."""
    return [name for name in measures["cohort"].unique() if COMPLETE not in name]


def counted(number: int, noun: str) -> str:
    """Return a number with its noun.

    >>> counted(1, "event"), counted(1200, "row")
    ('1 event', '1,200 rows')
    """
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def in_words(names: Sequence[str]) -> str:
    """Join names as a sentence does.

    >>> in_words(["a", "b", "c"])
    'a, b and c'
    """
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def date_precision(days: NDArray[np.datetime64]) -> Literal["Y", "M", "D"]:
    """Say whether dates, which have no gaps, give only a year, only a month, or the day."""
    if (days == days.astype("M8[Y]")).all():
        return "Y"
    return "M" if (days == days.astype("M8[M]")).all() else "D"
