"""What a column's name says of when its value is known."""

import re
from functools import lru_cache
from typing import Literal

from autoscore.data.headers import parse_header, vocabulary
from autoscore.data.vitals import candidates

# An "outcome" is known only afterwards, a "later" one often is, and an "outcome_like" one sometimes.
Timing = Literal["outcome", "later", "outcome_like", "beforehand", "unknown"]

_PERIOD = re.compile(r"\d+[a-z]{0,6}")
_FOLLOW_UP = re.compile(
    r"followup(time|hours|days|weeks|months|years)|(time|days|months|years)(toevent|offollowup)"
)
_DEATH = frozenset(["died", "death", "dead", "mortality", "survival"])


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
