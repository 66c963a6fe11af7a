"""What SERT asks for: its stages, its test periods, enough events, and an order of triage classes."""

import datetime
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Literal, Self

import numpy as np
import pandas as pd

from autoscore.card.cells import Mask
from autoscore.card.errors import InputError
from autoscore.card.schema import Frozen, parse
from autoscore.card.units import score_data
from autoscore.data.outcomes import Binary
from autoscore.data.splits import Positions, split_rows
from autoscore.evaluate.names import cohort_title
from autoscore.study.cohort import ARRIVAL, PATIENT
from autoscore.study.settings import Study

# The least shares of the visits with which calendar years serve as development and as a test period.
_LEAST_DEVELOPED, _LEAST_TESTED = 0.5, 0.05


class StagePlan(Frozen):
    stage: Literal["triage", "ed", "ward"]
    name: str
    moment: str
    population: str
    outcomes: tuple[str, ...]

    @property
    def title(self) -> str:
        return f"{self.name}, {self.moment}"


class Plan(Frozen):
    """The contents of scores/sert.toml."""

    fewest_in_development: int
    fewest_in_each_test: int
    not_on_cards: tuple[str, ...]
    stages: tuple[StagePlan, ...]
    outcomes: dict[str, str]

    @classmethod
    def load(cls) -> Self:
        return parse(cls, score_data("sert"))

    def kept_off_cards(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if any(fnmatchcase(name, each) for each in self.not_on_cards)]


def later_periods(dates: "pd.Series[pd.Timestamp]") -> tuple[datetime.date, ...]:
    """Return the first day of each test period: the last two calendar years, or else the last two fifths.

    Too few different dates give one period, or none.

    >>> [str(day) for day in later_periods(pd.Series(pd.date_range("2016-01-01", "2020-12-31")))]
    ['2019-01-01', '2020-01-01']
    """
    days = np.sort(dates.dropna().to_numpy().astype("datetime64[D]"))
    if not len(days):
        return ()
    years = (days[-1].astype("datetime64[Y]") - np.array([1, 0])).astype("datetime64[D]")
    developed, *tested = np.diff([0, *np.searchsorted(days, years), len(days)]) / len(days)
    if developed >= _LEAST_DEVELOPED and min(tested) >= _LEAST_TESTED:
        return tuple(years.tolist())
    distinct, before = np.unique(days, return_index=True)
    nearest = {int(np.abs(before / len(days) - share).argmin()) for share in (0.6, 0.8)}
    starts = [at for at in sorted(nearest) if before[at] >= _LEAST_DEVELOPED * len(days)]
    return tuple(distinct[starts].tolist())


def check_periods(starts: Sequence[datetime.date], dates: "pd.Series[pd.Timestamp]") -> None:
    """Refuse test periods that leave one of them, or development, with no visits."""
    days = dates.dropna().to_numpy().astype("datetime64[D]")
    edges = np.unique(np.array(starts, "datetime64[D]"))
    if len(days) and not np.bincount(np.searchsorted(edges, days, "right"), minlength=len(edges) + 1).all():
        raise InputError(
            f"Testing from {' and '.join(map(str, edges))} leaves a period with no visits: they date from "
            f"{days.min()} to {days.max()}. Give other days to `test_from`."
        )


def split_in_words(study: Study) -> str:
    """Say how every card's visits are divided."""
    if not (starts := study.split.test_from):
        share = study.split.test_share
        return f"No dates allow later test periods, so {share:.0%} of patients are held out at random."
    if study.date == ARRIVAL:
        days = [f"{day.day} {day:%B %Y}" for day in starts]
        return (
            f"Cards are developed on the visits before {days[0]}, and tested on those from "
            f"{' and from '.join(days)}. Later visits by development patients are tested apart."
        )
    years = [str(day.year + (day.timetuple().tm_yday > 1)) for day in starts]
    return (
        f"Dates are shifted, so cards are developed on the recorded periods that begin before {years[0]}, "
        f"and tested on those that begin from {' and from '.join(years)}."
    )


def development_rows(plan: Plan, study: Study, table: pd.DataFrame) -> Positions | str:
    """Return the rows that a study's card will be developed on, or why its events allow no card."""
    outcomes = table[study.outcome.variable]
    known = outcomes.notna().to_numpy()
    event, patients = outcomes.to_numpy()[known] == 1, table[PATIENT].to_numpy()[known]
    if reason := _shortage("in all", event, patients, plan.fewest_in_development):
        return reason
    dates = table[study.date][known] if study.date else None
    try:
        split = split_rows(
            Binary(event),
            patients=patients,
            dates=dates,
            test_from=study.split.test_from,
            seed=study.card.seed,
        )
    except InputError as error:
        return str(error)
    parts = [("in development", split.development, plan.fewest_in_development)]
    parts += [
        (f"in {cohort_title(name)}", rows, plan.fewest_in_each_test)
        for name, rows in split.tests.items()
        if name != "test_returning"
    ]
    reasons = (_shortage(where, event[rows], patients[rows], fewest) for where, rows, fewest in parts)
    return next(filter(None, reasons), "") or np.flatnonzero(known)[split.development]


def superseded(table: pd.DataFrame, held: Mapping[str, str], rows: Positions) -> list[str]:
    """Of each measurement's columns, given in order of time, return all but the latest that most `rows` have.

    Two readings of one thing let a card score their difference, and so give points for a normal value.
    """
    recorded = {name: table[name].notna().to_numpy()[rows].mean() for name in held}
    kept: dict[str, str] = {}
    for name, key in held.items():
        if key not in kept or recorded[name] >= min(0.5, recorded[kept[key]]):
            kept[key] = name
    return [name for name in held if name not in kept.values()]


def _shortage(where: str, event: Mask, patients: Positions, fewest: int) -> str:
    """Count patients, as one who keeps returning is little evidence."""
    for kind, rows in (("events", event), ("visits without the event", ~event)):
        if (count := np.count_nonzero(np.bincount(patients[rows]))) < fewest:
            return f"Too few {kind}: {count} patient(s) {where}, where a card needs {fewest}."
    return ""


def triage_order(levels: "pd.Series[str]") -> Literal["lower"] | tuple[str, ...] | None:
    """Say which triage class is the sicker, if the classes are numbered: 1 is the most urgent.

    >>> triage_order(pd.Series(["P2", "P1", "P3"])), triage_order(pd.Series(["Red", "Green"]))
    (('P3', 'P2', 'P1'), None)
    """
    texts = sorted(set(levels.dropna().unique().astype(str)))
    if texts and all(re.fullmatch(r"\d+(\.\d*)?", text) for text in texts):
        return "lower"
    numbers = [re.findall(r"\d+", text) for text in texts]
    if not texts or any(len(each) != 1 for each in numbers):
        return None
    by_number = {int(number): text for (number,), text in zip(numbers, texts, strict=True)}
    return (
        tuple(by_number[each] for each in sorted(by_number)[::-1]) if len(by_number) == len(texts) else None
    )
