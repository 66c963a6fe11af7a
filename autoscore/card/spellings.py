"""The other ways in which a level reaches us: a flag in other words, or a code that a spreadsheet rewrote."""

import math

from autoscore.card.values import NO, YES, number_text, read_number

_ZEROS = (".0", ".00", ",0", ",00")


def other_spellings(bands: dict[str, int]) -> dict[str, int]:
    """Given the band of each level, in lower case, return the band of each spelling that means the same.

    >>> other_spellings({"no": 0, "yes": 1})["1.0"], other_spellings({"01": 0, "02": 1})["2"]
    (1, 1)
    """
    known = _flag_words(bands) | bands
    # Where all levels are numbers, a spreadsheet turns 01 into 1, and another system 1 into 01.
    numbered = all(map(_is_code, bands))
    bare = {
        number_text(read_number(key)): band
        for key, band in bands.items()
        if numbered or (key.endswith(_ZEROS) and _is_code(key))
    }
    whole = {key: band for key, band in (bare | known).items() if key.lstrip("-").isdigit()}
    padded = {key + zeros: band for key, band in whole.items() for zeros in _ZEROS}
    if numbered:
        padded |= {key.zfill(width): band for key, band in whole.items() for width in (2, 3)}
    return padded | bare | known


def _is_code(key: str) -> bool:
    return math.isfinite(read_number(key))


def _flag_words(bands: dict[str, int]) -> dict[str, int]:
    """Return the other ways to write yes and no, if the levels are those of a flag."""
    sides = [(words, [key for key in bands if key in words]) for words in (YES, NO)]
    rest = [key for key in bands if key not in YES + NO]
    counts = [len(keys) for _, keys in sides]
    if max(counts) > 1 or (rest and not all(counts)) or any(map(_is_code, rest)):
        return {}
    return {word: bands[key] for words, keys in sides for key in keys for word in words}
