"""Finding keywords in free text."""

import re
from collections.abc import Iterable

_EDGE = r"[^\pL\pN]"
_ACRONYMS = ("aids", "cpr", "ct", "ecg", "hiv", "icu", "iv", "niv")
_NEGATIONS = "no|not|nil|non|denies|denied|without"


def sentence(name: str) -> str:
    """Turn a name into the start of a label.

    >>> sentence("iv_fluid"), sentence("aids_hiv")
    ('IV fluid', 'AIDS HIV')
    """
    words = " ".join(word.upper() if word in _ACRONYMS else word for word in name.split("_"))
    return words[0].upper() + words[1:]


def keyword_pattern(keywords: Iterable[str]) -> str:
    r"""Return an RE2 pattern for whole words in lower-case text. A final * stands for any ending.

    >>> print(keyword_pattern(["Fever*"]))
    (?:^|[^\pL\pN])fever
    """
    return "|".join(map(_word, keywords)) or r"[^\s\S]"


def denial_pattern(keywords: Iterable[str]) -> str:
    """Return a pattern for keywords that are denied, as in "no fever" or "denies any chest pain"."""
    words = "|".join(_escaped(keyword) for keyword in keywords)
    return rf"(?:^|{_EDGE})(?:{_NEGATIONS})[ -]+(?:any |\pL+ n?or )?(?:{words})"


def _escaped(keyword: str) -> str:
    plain = keyword.lower().removesuffix("*").replace("\0", " ")
    return r"\s+".join(map(re.escape, plain.split()))


def _word(keyword: str) -> str:
    # Scripts written without spaces have no word edges to look for.
    before = f"(?:^|{_EDGE})" if keyword[0] < "\u0e00" else ""
    after = f"(?:$|{_EDGE})" if keyword[-1] < "\u0e00" and not keyword.endswith("*") else ""
    return before + _escaped(keyword) + after
