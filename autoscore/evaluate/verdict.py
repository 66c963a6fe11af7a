"""The results in a few plain sentences."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.risk import Outcome, percent
from autoscore.evaluate.concerns import ENOUGH_EVENTS
from autoscore.evaluate.measures import FEWEST_EVENTS
from autoscore.evaluate.names import (
    COMPLETE,
    MAIN_LABEL,
    MAIN_METRIC,
    TableName,
    cohort_phrase,
    counted,
    in_words,
    whole_cohorts,
)

WORTH_A_CHECKLIST = 0.005

_BEATS, _MATCHES, _TRAILS = "beats", "cannot be told apart from", "trails"
_UNTESTED = "has too little evidence to be compared with"


def verdict(
    tables: Mapping[str, pd.DataFrame], outcome: Outcome, *, signs: bool, few_events: bool
) -> list[str]:
    """Say how well the first model did in each cohort and, in the first, how it stood against its rivals.

    `signs` is whether its alerts count danger signs. With `few_events` held out, a corrected figure leads.
    """
    measures, metric = tables[TableName.MEASURES], MAIN_METRIC[outcome.kind]
    ours = measures[measures["model"] == measures["model"].iloc[0]]
    cohorts = whole_cohorts(measures)
    mains = list(ours[(ours["metric"] == metric) & ours["cohort"].isin(cohorts)].itertuples())
    sentences = [_discrimination(mains, tables.get(TableName.OPTIMISM), MAIN_LABEL[outcome.kind], few_events)]
    if (differences := tables.get(TableName.DIFFERENCES)) is not None:
        sentences += _standing(differences[differences["metric"] == metric], mains[0])
    first = ours[ours["cohort"] == cohorts[0]].set_index("metric")
    sentences += _in_use(first, cohort_phrase(cohorts[0]), outcome, signs)
    if TableName.STRESS_TEST in tables:
        sentences += _stressed(tables[TableName.STRESS_TEST])
    if TableName.TRADEOFFS in tables:
        sentences += _tradeoffs(tables[TableName.TRADEOFFS], MAIN_LABEL[outcome.kind])
    return sentences


def _stressed(table: pd.DataFrame) -> Iterator[str]:
    sick, well = (table[table["state"] == state] for state in ("sick", "well"))
    seen = sick[sick["reads"] != ""]
    if seen.empty:
        yield f"It reads nothing that is wrong with any of the {len(sick)} very sick patients of the stress test."
    elif table["alert"].notna().any():
        blind = f" It does not read what is wrong with {len(sick) - len(seen)} more." * (
            len(seen) < len(sick)
        )
        yield (
            f"In the stress test it alerts on {seen['alert'].sum()} of {counted(len(seen), 'very sick patient')}, "
            f"and on {well['alert'].sum()} of {len(well)} well ones.{blind}"
        )


def _tradeoffs(table: pd.DataFrame, measure: str) -> Iterator[str]:
    row: Any
    for row in table.itertuples():
        figures = f"in cross-validation ({measure} {row.with_it:.3f} with, {row.without_it:.3f} without)"
        size = f"{abs(row.estimate):.3f}"
        if row.setting == "bedside_rules":
            effect = f"cost {size}" if row.estimate <= -0.0005 else "cost nothing"
            yield f"The bedside rules {'' if row.used else 'are off. They would '}{effect} {figures}."
        elif not row.used and row.estimate >= WORTH_A_CHECKLIST:
            yield f"A checklist item would gain {size} {figures}. To try one, set `checklist`."


def _figure(row: Any, places: int = 3) -> str:
    if pd.isna(row.estimate):
        return "not measurable"
    bounds = f" (95% CI {row.lower:.{places}f} to {row.upper:.{places}f})" if pd.notna(row.lower) else ""
    return f"{row.estimate:.{places}f}{bounds}"


def _discrimination(
    mains: Sequence[Any], optimism: pd.DataFrame | None, measure: str, few_events: bool
) -> str:
    tested = in_words(
        [
            f"{_figure(row)} in {cohort_phrase(row.cohort)} ({row.n:,} rows, {counted(row.events, 'event')})"
            for row in mains
        ]
    )
    corrected: Any = None if optimism is None else next(optimism.itertuples())
    if corrected is None or pd.isna(corrected.estimate):
        return f"{measure} is {tested}."
    developed = (
        f"{_figure(corrected)} in the development rows, "
        f"corrected for optimism in {corrected.resamples} bootstraps"
    )
    if few_events:
        few = f"With under {ENOUGH_EVENTS} events or non-events held out, the test figure is rougher"
        return f"{measure} is {developed}. {few}: {tested}."
    return f"{measure} is {tested}. It is {developed}."


def _standing(differences: pd.DataFrame, ours: Any) -> Iterator[str]:
    """Say which rivals the card beat, matched and trailed, and which wins do not hold on complete cases."""
    # NEWS2, which most readers use, comes first, and then the strongest.
    rivals = differences.dropna(subset="rival").assign(
        usual=lambda rows: rows["model"].str.startswith("news2")
    )
    rivals = rivals.sort_values(["usual", "rival"], ascending=False)
    rarer = np.minimum(rivals["events"], rivals["n"] - rivals["events"])
    scant = (rarer < FEWEST_EVENTS) & (rivals["metric"] != MAIN_METRIC["ordinal"])
    sides = [rivals["lower"].isna() | scant, rivals["lower"] > 0, rivals["upper"] < 0]
    rivals = rivals.assign(side=np.select(sides, [_UNTESTED, _BEATS, _TRAILS], _MATCHES))
    whole = rivals[rivals["cohort"] == ours.cohort]
    subject = f"In {cohort_phrase(ours.cohort)}, its {ours.estimate:.3f}"
    for clause in _clauses(whole, ours.n):
        yield f"{subject} {clause}."
        subject = "It"
    beaten = ours.cohort + COMPLETE + whole.loc[whole["side"] == _BEATS, "model"].astype(str)
    doubted = rivals[rivals["cohort"].isin(beaten) & (rivals["side"] != _BEATS)]
    if clauses := _clauses(doubted, ours.n):
        yield (
            "Some wins are over scores that lacked inputs. "
            f"Where a score had them all, the card {'; and '.join(clauses)}."
        )


def _clauses(rivals: pd.DataFrame, all_rows: int) -> list[str]:
    def named(row: Any) -> str:
        fewer = f", against {row.card:.3f} on its {row.n:,} rows" if row.n < all_rows else ""
        return f"{row.label} ({row.rival:.3f}{fewer})"

    return [
        f"{side} {in_words([named(row) for row in rows.itertuples()])}"
        for side in (_BEATS, _MATCHES, _TRAILS, _UNTESTED)
        if len(rows := rivals[rivals["side"] == side])
    ]


def _in_use(ours: pd.DataFrame, place: str, outcome: Outcome, signs: bool) -> Iterator[str]:
    found = ours["estimate"].dropna()
    if {"sensitivity", "ppv", "alerts_per_100"} <= set(found.index):
        rule = "Counting its danger signs," if signs else "At its threshold"
        yield (
            f"{rule} it alerts on {percent(found['alerts_per_100'] / 100)} of {place} and catches "
            f"{percent(found['sensitivity'])} of the events; {percent(found['ppv'])} of alerts are true."
        )
    # Of several risks, the last is the gravest grade or the longest horizon.
    suffix = outcome.risk_columns[-1].removeprefix("risk")
    ratio, slope = f"observed_expected{suffix}", f"calibration_slope{suffix}"
    if {ratio, slope} <= set(found.index):
        about = f" ({outcome.risk_headings[-1]})" if suffix else ""
        yield (
            f"In {place}{about}, observed over expected events is {_figure(ours.loc[ratio], 2)} and the "
            f"calibration slope is {_figure(ours.loc[slope], 2)}; 1 is ideal for both."
        )
