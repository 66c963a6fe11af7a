"""What measures and cohorts are called, in tables and in sentences."""

import re
from collections.abc import Sequence

import pandas as pd

MAIN_METRIC = {"binary": "auroc", "ordinal": "mean_auroc", "survival": "harrell_c"}
METRIC_LABELS = {
    "auroc": "AUROC",
    "mean_auroc": "Mean AUROC",
    "harrell_c": "Harrell's C",
    "average_precision": "Average precision",
}
MAIN_LABEL = {kind: METRIC_LABELS[metric] for kind, metric in MAIN_METRIC.items()}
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
