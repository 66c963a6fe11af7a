"""Columns that are no predictors by their names or their form: identifiers, dates, bookkeeping and outcomes."""

import re
from functools import lru_cache
from typing import Literal

import numpy as np

from autoscore.card.cells import Floats
from autoscore.data.columns import Column, Glance, LevelColumn
from autoscore.data.headers import Header, parse_header, qualifiers, vocabulary
from autoscore.data.vitals import candidates

Role = Literal["identifier", "date", "free_text", "bookkeeping", "subgroup", "outcome", "unreadable"]
Direction = Literal["higher", "lower"]
# An "outcome" is known only afterwards, a "later" one often is, and an "outcome_like" one sometimes.
# What is of the "stay" is known when the patient leaves.
Timing = Literal["outcome", "later", "stay", "outcome_like", "beforehand", "unknown"]

_PERIOD = re.compile(r"\d+[a-z]{0,6}")
_SPAN = "(?:time|hours|days|weeks|months|years)"
TIME_TO = re.compile(f"{_SPAN}(?:to|until|till)(?!tal)(.+)")
_FOLLOW_UP = re.compile(f"followup{_SPAN}|{_SPAN}(offollowup|(to|until)(event|death|recur|relapse|progress))")
_LATER = re.compile(r"\b(follow up|post op|post discharge|(at|after) \d+ ?(d|days?|w|weeks?|m|months?))\b")
# Overall, progression-free and other survival.
_SURVIVAL_TIME = re.compile("(os|pfs|dfs|rfs|efs|dss)time").fullmatch
_STAY_TOTALS = (("bed", "days"), ("total", "charges"), ("total", "cost"))
_CALENDAR = {"month": 12, "quarter": 4, "week": 53}
_OF_THE_VISIT = frozenset(["visit", "arrival", "admission", "admit", "calendar", "study", "of", "year"])
# Dates as Excel's days, as 20240331, and as Unix seconds and milliseconds.
_DATE_NUMBERS = ((10_000, 80_000), (19_000_101, 22_001_231), (5e8, 4e9), (5e11, 4e12))


@lru_cache(maxsize=8192)
def timing_of(name: str) -> Timing:
    """Say when a column was probably known, from the whole of its name.

    >>> [timing_of(name) for name in ("death_30d", "icu_los", "status", "lactate", "dead_space", "smoking_status")]
    ['outcome', 'stay', 'outcome_like', 'beforehand', 'unknown', 'unknown']
    """
    header = parse_header(name)
    if header.has("earlier"):
        return "unknown"
    if header.words[:1] == ("outcome",) or _FOLLOW_UP.search("".join(header.words)):
        return "outcome"
    words = {_PERIOD.sub("", word) for word in header.words} - vocabulary("outcome_filler") - {""}
    plain = bool(words) and words <= vocabulary("outcome") | vocabulary("later") | vocabulary("outcome_like")
    if plain and words & vocabulary("outcome"):
        return "outcome"
    if header.measurement or candidates(name) or header.says_only("background"):
        return "beforehand"
    if not header.has("not_own"):
        # "time" alone is usually the follow-up, but "admission_time" is not.
        later = (plain and words & vocabulary("later") - {"time"}) or header.words == ("time",)
        if later or header.has("death") or header.has("afterwards") or _LATER.search(" ".join(header.words)):
            return "later"
        if _SURVIVAL_TIME("".join(header.words)):
            return "later"
        if _is_of_the_stay(header):
            return "stay"
    return "outcome_like" if plain else "unknown"


def _is_of_the_stay(header: Header) -> bool:
    leaving = header.has("leaving") and not header.has("secretion") and header.words != ("discharge",)
    # "Time in ED" is a time spent, but "ED time" may be the hour.
    rest = set(header.words) - vocabulary("setting") - {"in", "on", "of", "total", "spent", "number", "free"}
    spent = (
        header.has("setting")
        and rest <= vocabulary("duration")
        and (rest > {"time"} or "time" not in rest or "in" in header.words)
    )
    return leaving or header.has("stay") or header.words[-2:] in _STAY_TOTALS or (spent and bool(rest))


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
    clerical = "".join(header.words) in vocabulary("bookkeeping") or header.words[:1] == ("redcap",)
    return "bookkeeping" if clerical else None


def borne_out(name: str, column: Column | None, glance: Glance | None) -> Role | None:
    """Return the role that a column's name and values agree on. `glance` is None for text."""
    role, header = role_by_name(name), parse_header(name)
    levels = column.levels if isinstance(column, LevelColumn) else ()
    if role is None:
        names_sets = len(levels) > 1 and vocabulary("study_sets").issuperset(map(str.lower, levels))
        # REDCap gives each form a status: 0 for incomplete, 1 for unverified and 2 for complete.
        of_a_form = header.words[-1:] == ("complete",) and (
            glance.high == 2 if glance else "Complete" in levels
        )
        return "bookkeeping" if names_sets or of_a_form else None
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
