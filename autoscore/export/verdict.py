"""The results in a few plain sentences."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from autoscore.card.risk import Outcome, percent
from autoscore.evaluate.concerns import ENOUGH_EVENTS, METRIC_LABELS
from autoscore.evaluate.scored import MAIN_METRIC

Tables = Mapping[str, pd.DataFrame]


def cohort_title(name: str) -> str:
    """Return a cohort's name in words.

    >>> cohort_title("test"), cohort_title("test_2_unseen")
    ('test rows', 'test period 2, patients not in development')
    """
    title = re.sub(r"^test_(\d+)", r"test period \1", name).replace("test_returning", "returning patients")
    return re.sub(r"^test(?=_|$)", "test rows", title).replace("_unseen", ", patients not in development")


def whole_cohorts(measures: pd.DataFrame) -> list[str]:
    """Return the cohorts that were asked for, without their complete-case parts."""
    return [name for name in measures["cohort"].unique() if "_complete_" not in name]


def in_words(names: Sequence[str]) -> str:
    """Join names as a sentence does.

    >>> in_words(["a", "b", "c"])
    'a, b and c'
    """
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def verdict(tables: Tables, outcome: Outcome) -> list[str]:
    """Say how well the first model did, and which rivals it beat, matched and trailed."""
    measures, metric = tables["measures"], MAIN_METRIC[outcome.kind]
    ours = measures[measures["model"] == measures["model"].iloc[0]]
    cohorts = whole_cohorts(measures)
    mains = list(ours[(ours["metric"] == metric) & ours["cohort"].isin(cohorts)].itertuples())
    first = ours[ours["cohort"] == cohorts[0]].set_index("metric")
    return [
        " ".join(_discrimination(mains, tables.get("optimism"), METRIC_LABELS[metric])),
        *_standing(tables, cohorts[0], metric),
        *_in_use(first),
    ]


def _figure(row: Any, places: int = 3) -> str:
    if pd.isna(row.estimate):
        return "not measurable"
    bounds = f" (95% CI {row.lower:.{places}f} to {row.upper:.{places}f})" if pd.notna(row.lower) else ""
    return f"{row.estimate:.{places}f}{bounds}"


def _discrimination(mains: Sequence[Any], optimism: pd.DataFrame | None, measure: str) -> Iterator[str]:
    def on(row: Any) -> str:
        return f"{_figure(row)} on {cohort_title(row.cohort)} ({row.n:,} rows, {row.events:,} events)"

    corrected: Any = None if optimism is None else next(optimism.itertuples())
    known = corrected is not None and pd.notna(corrected.estimate)
    if known and min(mains[0].events, mains[0].n - mains[0].events) < ENOUGH_EVENTS:
        yield f"{measure} is {_figure(corrected)}, corrected for optimism in {corrected.resamples} bootstraps."
        yield f"The test rows are too few to say as much: it is {in_words([*map(on, mains)])}."
        return
    yield f"{measure} is {in_words([*map(on, mains)])}."
    if known:
        yield f"Corrected for optimism in {corrected.resamples} bootstraps, it is {_figure(corrected)}."


def _standing(tables: Tables, cohort: str, metric: str) -> Iterator[str]:
    if "differences" not in tables:
        return
    rivals = tables["differences"]
    rivals = rivals[(rivals["cohort"] == cohort) & (rivals["metric"] == metric) & rivals["rival"].notna()]
    rivals = rivals.sort_values("rival", ascending=False, kind="stable")
    ahead, behind = rivals["lower"] > 0, rivals["upper"] < 0
    sides = {"It beats": ahead, "It cannot be told apart from": ~ahead & ~behind, "It trails": behind}
    for opening, side in sides.items():
        if named := [_rival(row, int(rivals["n"].max())) for row in rivals[side].itertuples()]:
            yield f"{opening} {in_words(named)}."


def _rival(row: Any, most_rows: int) -> str:
    fewer = f", against {row.card:.3f} on its {row.n:,} rows" if row.n < most_rows else ""
    return f"{row.label} ({row.rival:.3f}{fewer})"


def _in_use(ours: pd.DataFrame) -> Iterator[str]:
    found = ours["estimate"].dropna()
    if {"sensitivity", "ppv", "alerts_per_100"} <= set(found.index):
        yield (
            f"At its threshold it alerts on {percent(found['alerts_per_100'] / 100)} of rows and catches "
            f"{percent(found['sensitivity'])} of events; {percent(found['ppv'])} of alerts are true."
        )
    if {"observed_expected", "calibration_slope"} <= set(found.index):
        yield (
            f"Observed over expected events is {_figure(ours.loc['observed_expected'], 2)} and the calibration "
            f"slope is {_figure(ours.loc['calibration_slope'], 2)}; 1 is ideal for both."
        )
