"""Finding keywords in free text."""

import re
from collections.abc import Iterable

from autoscore.cohort.database import literal

_PUNCTUATION = r"[\s!-+\-/:<-@\[-`{-~]+"
_NEGATIONS = "no|not|nil|non|denies|denied|without"
_ACRONYMS = ("aids", "cpr", "ct", "ecg", "hiv", "icu", "iv", "niv")


def sentence(name: str) -> str:
    """Turn a name into the start of a label.

    >>> sentence("iv_fluid"), sentence("aids_hiv")
    ('IV fluid', 'AIDS HIV')
    """
    words = " ".join(word.upper() if word in _ACRONYMS else word for word in name.split("_"))
    return words[0].upper() + words[1:]


def spaced(text: str) -> str:
    """Return SQL for text in lower case, with a space on each side of every word and of every comma or stop."""
    clauses = f"regexp_replace(lower({text}), '[,;.]', ' , ', 'g')"
    return f"regexp_replace(' ' || {clauses} || ' ', {literal(_PUNCTUATION)}, ' ', 'g')"


def mentions(words: str, keywords: Iterable[str]) -> str:
    """Return SQL for whether `spaced` words hold a keyword that is not denied, as in "no fever or chest pain"."""
    wanted = "|".join(filter(None, map(_pattern, keywords))) or r"[^\s\S]"
    denied = literal(f" (?:{_NEGATIONS})(?: any| [a-z]+ n?or)?(?:{wanted})")
    return f"regexp_matches(regexp_replace({words}, {denied}, ' ', 'g'), {literal(wanted)})"


def _pattern(keyword: str) -> str:
    """Match whole words, or with a final * any ending. Scripts written without spaces have no word edges."""
    words = re.sub(_PUNCTUATION, " ", re.sub("[,;.]", " , ", keyword.lower())).strip()
    if not words:
        return ""
    before = " " if words[0] < "\u0e00" else ""
    after = " " if words[-1] < "\u0e00" and not keyword.endswith("*") else ""
    return before + words + after
