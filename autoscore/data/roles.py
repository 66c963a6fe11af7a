"""Columns that are not about the patient's condition: identifiers, dates, bookkeeping, subgroups, scores."""

import re
from functools import lru_cache
from typing import Literal

import numpy as np

from autoscore.card.values import Floats
from autoscore.data.headers import Header, parse_header, qualifiers, vocabulary
from autoscore.data.sampling import Glance

Role = Literal["identifier", "date", "free_text", "bookkeeping", "subgroup", "outcome", "unreadable"]
Direction = Literal["higher", "lower"]

_CALENDAR = {"year": (1900, 2260), "yr": (1900, 2260), "month": (1, 12), "quarter": (1, 4), "week": (1, 53)}
_OF_THE_VISIT = frozenset(["visit", "arrival", "admission", "admit", "calendar", "study", "of", "year"])
_PERIODS = frozenset(["time", "hours", "days", "weeks", "months", "years"])


@lru_cache(maxsize=4096)
def role_by_name(name: str) -> Role | None:
    """Return what a column is, where its name leaves no doubt.

    >>> [role_by_name(name) for name in ("Record No", "hospital_id", "days_in_hospital", "died", "prior_death")]
    ['identifier', 'subgroup', None, 'outcome', None]
    """
    header = parse_header(name)
    words = header.words
    if header.has("ancestry") or header.says_only("subgroup", vocabulary("subgroup_filler")):
        return "identifier" if words[0] == "hospital" and words[-1] in ("no", "number") else "subgroup"
    if words[1:] and words[0] == "outcome":
        return "outcome"
    followed = re.search(r"followup|futime|^(time|days)toevent", "".join(words))
    timed = followed and (not _PERIODS.isdisjoint(words) or "time" in followed[0])
    if (timed or header.has("death")) and not header.has("earlier"):
        return "outcome"
    if _names_an_identifier(header):
        return "identifier"
    return "bookkeeping" if "".join(words) in vocabulary("bookkeeping") else None


def role_of_numbers(header: Header, values: Floats, glance: Glance) -> Role | None:
    """Return what a column of numbers is, if it is not a measurement."""
    if _is_calendar(header, glance):
        return "date"
    return "identifier" if _is_numbering(header, values, glance) else None


def comparator_direction(header: Header, glance: Glance) -> Direction | None:
    """Return which way is sicker, if a column is a triage scale or a published score."""
    if not (header.has("triage") or header.has("score")) or glance.low < 0:
        return None
    filler = vocabulary("score_filler") | qualifiers().keys()
    if header.says_only("score", filler):
        return "higher"
    on_scale = glance.low >= 1 and glance.high <= 6 and glance.whole
    return "lower" if on_scale and header.says_only("triage", filler - {"triage"}) else None


def _names_an_identifier(header: Header) -> bool:
    *first, last = header.words or ("",)
    if last in vocabulary("identifier") or first[:1] == ["id"] or header.words in (("name",), ("index",)):
        return True
    return bool(first) and last in vocabulary("numbering") and vocabulary("identified").issuperset(first)


def _is_calendar(header: Header, glance: Glance) -> bool:
    low, high = glance.low, glance.high
    for word in _CALENDAR.keys() & header.words:
        first, last = _CALENDAR[word]
        if (
            first <= low
            and high <= last
            and (first > 1 or _OF_THE_VISIT.issuperset(set(header.words) - {word}))
        ):
            return True
    spellings = (
        (10_000, 80_000),
        (19_000_101, 22_001_231),
        (5e8, 4e9),
        (5e11, 4e12),
    )  # Excel, 20240331, Unix
    if header.has("date") and any(first <= low and high <= last for first, last in spellings):
        return True
    return low >= 1985 and high <= 2040 and glance.whole


def _is_numbering(header: Header, values: Floats, glance: Glance) -> bool:
    """Tell record numbers from measurements: whole, never repeated, and in order or evenly spread."""
    sample = glance.sample
    if len(sample) < 40 or glance.distinct < 0.85 * len(sample) or glance.low < 0 or not glance.whole:
        return False
    if header.measurement or header.unit:
        return False
    ordered = np.sort(values[~np.isnan(values)])
    steps = np.diff(ordered)
    repeats = np.count_nonzero(steps == 0)
    # Repeats that chance would bring to a measurement with this spread.
    near = ordered[10:] - ordered[:-10]
    expected = np.minimum(5 / np.maximum(near, 1), 0.5).sum()
    if not repeats and expected >= 12:
        return True
    # Long numbers of one length and even spread are labels, even where a patient comes back.
    quartiles = np.diff(ordered[np.linspace(0, len(ordered) - 1, 5).astype(int)])
    if glance.low >= 1e5 and glance.high < 10 * glance.low and quartiles.max() < 2 * quartiles.min():
        return True
    return bool(np.count_nonzero(steps == 1) > 0.95 * (len(steps) - repeats) and repeats < 0.5 * len(steps))
