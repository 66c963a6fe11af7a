"""Columns that are no predictors: identifiers, dates, bookkeeping, subgroups, scores and outcomes.

A column gives the outcome away in one of two ways. It may all but determine the outcome. Or one of its states
(a flag, or merely being recorded) may never be wrong, over far more rows than chance or a strong predictor
allows. A name that sounds like an outcome lowers the bar for both.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats, Mask
from autoscore.data.columns import Column, Glance, LevelColumn
from autoscore.data.headers import Header, parse_header, qualifiers, vocabulary
from autoscore.data.outcomes import Observed, Survival
from autoscore.data.vitals import candidates

# An "outcome" is known only afterwards, a "later" one often is, and an "outcome_like" one sometimes.
Timing = Literal["outcome", "later", "outcome_like", "beforehand", "unknown"]

_PERIOD = re.compile(r"\d+[a-z]{0,6}")
_FOLLOW_UP = re.compile(
    r"followup(time|hours|days|weeks|months|years)|(time|days|months|years)(toevent|offollowup)"
)
_DEATH = frozenset(["died", "death", "dead", "mortality", "survival"])

_PAIRS = 96
_SETTLES = "tells almost without fail who had the outcome"

# Patients without the event, and with it.
Counts = tuple[int, int]


@lru_cache(maxsize=8192)
def timing_of(name: str) -> Timing:
    """Judge a whole name, never one word of it.

    >>> [timing_of(name) for name in ("death_30d", "icu_los", "status", "lactate", "dead_space", "smoking_status")]
    ['outcome', 'later', 'outcome_like', 'beforehand', 'unknown', 'unknown']
    """
    header = parse_header(name)
    if header.has("earlier"):
        return "unknown"
    if header.words[:1] == ("outcome",) or _FOLLOW_UP.search("".join(header.words)):
        return "outcome"
    words = {_PERIOD.sub("", word) for word in header.words} - vocabulary("outcome_filler") - {""}
    if words and words <= vocabulary("outcome") | vocabulary("later") | vocabulary("outcome_like"):
        if words & vocabulary("outcome"):
            return "outcome"
        # "time" alone is usually the follow-up, but "admission_time" is not.
        later = words & vocabulary("later") - {"time"} or header.words == ("time",)
        return "later" if later else "outcome_like"
    if not (_DEATH.isdisjoint(header.words) or header.has("not_own")):
        return "later"
    known = header.measurement or candidates(name) or header.says_only("background")
    return "beforehand" if known else "unknown"


Role = Literal["identifier", "date", "free_text", "bookkeeping", "subgroup", "outcome", "unreadable"]
Direction = Literal["higher", "lower"]

_CALENDAR = {"month": 12, "quarter": 4, "week": 53}
_OF_THE_VISIT = frozenset(["visit", "arrival", "admission", "admit", "calendar", "study", "of", "year"])
# Dates as Excel's days, as 20240331, and as Unix seconds and milliseconds.
_DATE_NUMBERS = ((10_000, 80_000), (19_000_101, 22_001_231), (5e8, 4e9), (5e11, 4e12))


@lru_cache(maxsize=8192)
def role_by_name(name: str) -> Role | None:
    """Return what a column's name says it is. `borne_out` has the last word.

    >>> [role_by_name(name) for name in ("Record No", "hospital_id", "days_in_hospital", "died", "prior_death")]
    ['identifier', 'subgroup', None, 'outcome', None]
    """
    header = parse_header(name)
    if timing_of(name) == "outcome":
        return "outcome"
    protected = header.has("protected") and not header.is_amount  # RACE is also a stroke scale.
    if protected or header.says_only("subgroup", vocabulary("subgroup_filler")):
        return "subgroup"
    if _is_surely_an_identifier(header) or _may_be_an_identifier(header):
        return "identifier"
    return "bookkeeping" if "".join(header.words) in vocabulary("bookkeeping") else None


def borne_out(name: str, column: Column | None, glance: Glance | None) -> Role | None:
    """Return the role that a column's name and values agree on. `glance` is None for text."""
    role, header = role_by_name(name), parse_header(name)
    levels = column.levels if isinstance(column, LevelColumn) else ()
    if role is None:
        names_sets = len(levels) > 1 and vocabulary("study_sets").issuperset(map(str.lower, levels))
        return "bookkeeping" if names_sets else None
    if role in ("outcome", "bookkeeping"):
        return role
    if column is None or (glance and not glance.whole):
        return None
    if isinstance(column, LevelColumn):
        distinct, rows = len(levels), len(column.codes)
    else:
        distinct, rows = (glance.distinct, len(glance.sample)) if glance else (0, 0)
    if role == "identifier":
        many = distinct > min(100, rows / 2)
        return role if many or (distinct > 2 and _is_surely_an_identifier(header)) else None
    bodily = sum(parse_header(level).has("anatomy") for level in levels[:40])
    if bodily > max(1, len(levels[:40]) / 4):
        return None
    return "identifier" if distinct > 0.9 * rows else role  # A hospital number may be the patient's.


def role_of_numbers(header: Header, values: Floats, glance: Glance) -> Role | None:
    """Return what a column of numbers is, if it is not a measurement."""
    if header.measurement or header.unit:
        return None
    if _is_calendar(header, glance):
        return "date"
    return "identifier" if _is_numbering(values, glance) else None


def comparator_direction(header: Header, glance: Glance) -> Direction | None:
    """Return which way is sicker, if a column is a triage scale or a published score."""
    if not (header.has("triage") or header.has("score")) or glance.low < 0:
        return None
    filler = vocabulary("score_filler") | qualifiers().keys()
    if header.says_only("score", filler):
        return "higher"
    on_scale = glance.low >= 1 and glance.high <= 6 and glance.whole
    return "lower" if on_scale and header.says_only("triage", filler - {"triage"}) else None


def _is_surely_an_identifier(header: Header) -> bool:
    """`admission_type_id` is not: it holds codes."""
    return bool(header.words) and header.words[-1] in vocabulary("identifier") and not header.is_coded


def _may_be_an_identifier(header: Header) -> bool:
    *first, last = header.words or ("",)
    if last in vocabulary("contact") or "id" in (last, *first[:1]):
        return True
    return last in vocabulary("numbering") and vocabulary("identified").issuperset(first)


def _is_calendar(header: Header, glance: Glance) -> bool:
    low, high = glance.low, glance.high
    if header.has("date") and any(first <= low and high <= last for first, last in _DATE_NUMBERS):
        return True
    if low >= 1900 and high <= 2260:
        # A year of birth is an age.
        named = not {"year", "yr"}.isdisjoint(header.words)
        return not header.has("birth") and (named or (low >= 1985 and high <= 2040 and glance.whole))
    # A week that starts from 24 is one of pregnancy.
    return 1 <= low <= 3 and any(
        high <= _CALENDAR[word] and _OF_THE_VISIT.issuperset(set(header.words) - {word})
        for word in _CALENDAR.keys() & header.words
    )


def _is_numbering(values: Floats, glance: Glance) -> bool:
    """Tell record numbers from measurements: whole, and in order, never repeated or evenly spread."""
    if glance.distinct < max(40, len(glance.sample) / 5) or glance.low < 0 or not glance.whole:
        return False
    recorded = values[~np.isnan(values)]
    ordered = np.sort(recorded)
    steps = np.diff(ordered)
    repeats = np.count_nonzero(steps == 0)
    different = len(ordered) - repeats
    in_order = np.array_equal(recorded, ordered) or np.array_equal(recorded[::-1], ordered)
    # A measurement thins out towards its ends; numbers that were handed out do not.
    quarters = np.diff(ordered[np.linspace(0, len(ordered) - 1, 5).astype(int)])
    even = quarters.max() < 2 * quarters.min()
    if not repeats:
        by_chance = np.minimum(5 / np.maximum(ordered[10:] - ordered[:-10], 1), 0.5).sum()
        if in_order or by_chance >= 12:
            return True
    long = glance.low >= 1e5 and glance.high < 10 * glance.low
    consecutive = np.count_nonzero(steps == 1) > 0.95 * different
    # Where patients come back, their numbers repeat.
    return bool(even and (long or (consecutive and different > 150 and (in_order or repeats < different))))


@dataclass(frozen=True)
class Bar:
    """How much evidence holds a column out."""

    # Sensitivity plus specificity, less 1.
    separation: float
    # A state is never wrong if chance would give at least `expected` exceptions and it has this share of them.
    expected: float
    exceptions: float


_ANY_NAME = Bar(separation=0.95, expected=40, exceptions=0.015)
_OUTCOME_NAME = Bar(separation=0.8, expected=8, exceptions=0.06)


@dataclass(frozen=True, eq=False)
class Division:
    """A division of the patients in two by their outcome."""

    event: Mask
    # Whether states that are never wrong count against a column, as well as separation.
    one_sided: bool = True

    @cached_property
    def sizes(self) -> Counts:
        events = int(np.count_nonzero(self.event))
        return len(self.event) - events, events

    @cached_property
    def pairs(self) -> NDArray[np.intp]:
        """Some rows without the event, and as many with it."""
        sides = (np.flatnonzero(~self.event), np.flatnonzero(self.event))
        return np.array([rows[np.linspace(0, len(rows) - 1, _PAIRS).astype(np.intp)] for rows in sides])


def divisions_of(observed: Observed) -> list[Division]:
    """Return the divisions that a column might give away."""
    *milder, gravest = observed.divisions
    # Of many grades, six or so cuts are enough.
    divisions = [Division(worse, one_sided=False) for worse in milder[:: (len(milder) + 1) // 6 + 1]]
    divisions.append(Division(gravest))
    if isinstance(observed, Survival):
        divisions.append(Division(observed.time < np.median(observed.time), one_sided=False))
    return [division for division in divisions if min(division.sizes) >= 5]


class Giveaway(NamedTuple):
    """How a column gives the outcome away. It is `excused` if it is plainly known beforehand."""

    how: str
    excused: bool = False


def giveaway(column: Column, gaps: Mask | None, divisions: list[Division]) -> Giveaway | None:
    """Say how a column gives the outcome away, if it does. `gaps` is None if it has none."""
    timing = timing_of(column.name)
    bar = _ANY_NAME if timing in ("beforehand", "unknown") else _OUTCOME_NAME
    for division in divisions:
        if gaps is not None and (how := _judge_flag(gaps, division, bar)):
            return Giveaway(f"just whether it is recorded {how}")
        if isinstance(column, LevelColumn):
            flag = len(column.levels) <= 2 or timing in ("outcome", "later")
            how = _judge(_level_counts(column, division), division, bar, flag=flag)
            plausible = how != _SETTLES
        else:
            how, plausible = _judge_numbers(column.values, division, bar), True
        if how:
            return Giveaway(f"it {how}", plausible and timing == "beforehand")
    return None


def _judge_flag(rows: Mask, division: Division, bar: Bar) -> str:
    marked = _split(rows, division)
    return _judge(
        [marked, (division.sizes[0] - marked[0], division.sizes[1] - marked[1])], division, bar, flag=True
    )


def _split(rows: Mask, division: Division) -> Counts:
    events = int(np.count_nonzero(rows & division.event))
    return int(np.count_nonzero(rows)) - events, events


def _level_counts(column: LevelColumn, division: Division) -> Sequence[Counts]:
    """Return the patients without and with the event at each level, the gaps first."""
    count = len(column.levels)
    if count <= 8:
        return [_split(column.codes == code, division) for code in range(-1, count)]
    counts = np.bincount((column.codes + 1) * 2 + division.event, minlength=2 * count + 2).tolist()
    return list(zip(counts[::2], counts[1::2], strict=True))


def _judge(states: Sequence[Counts], division: Division, bar: Bar, *, flag: bool) -> str:
    """Judge a table of states by outcome. Only in a `flag` is one unerring state enough."""
    sizes, total = division.sizes, len(division.event)
    apart = sum(abs(state[1] / sizes[1] - state[0] / sizes[0]) for state in states if sum(state) >= 5) / 2
    if total >= 50 and min(sizes) >= 10 and apart >= bar.separation:
        return _SETTLES
    for rare in (0, 1) if division.one_sided else ():
        covered = 0
        for state in states:
            expected = sum(state) * sizes[rare] / total
            covered += sum(state) * (expected >= bar.expected and state[rare] <= bar.exceptions * expected)
        if covered and (flag or covered >= (0.5, 0.8)[rare] * sizes[1 - rare]):
            share = ("all or nearly all", "none or hardly any")[rare]
            return f"picks out {covered:,} patients, {share} of whom had the event"
    return ""


def _judge_numbers(values: Floats, division: Division, bar: Bar) -> str:
    without, with_event = values[division.pairs]
    # Such as days in intensive care, which are 0 unless the patient was admitted.
    if np.count_nonzero(without) <= 1 and (how := _judge_flag(values > 0, division, bar)):
        return how
    above, below = np.count_nonzero(with_event > without), np.count_nonzero(with_event < without)
    if min(above, below) > (1.1 - bar.separation) * 0.6 * (above + below) or above + below < _PAIRS / 10:
        return ""
    sides = [np.sort(values[rows & ~np.isnan(values)]) for rows in (~division.event, division.event)]
    rarer, recorded = min(map(len, sides)), sum(map(len, sides))
    if rarer < 10 or recorded < 50:
        return ""
    # A true measurement may part a few patients almost cleanly, so among few only a clean break counts.
    if bar is _ANY_NAME and recorded < 400:
        parted = sides[0][-1] < sides[1][0] or sides[1][-1] < sides[0][0]
        return _SETTLES if parted and rarer >= 30 and recorded >= 100 else ""
    cuts = np.concatenate([side[:: len(side) // 500 + 1] for side in sides])
    under = [side.searchsorted(cuts, "right") / len(side) for side in sides]
    return _SETTLES if np.abs(under[0] - under[1]).max() >= bar.separation else ""
