"""Spreadsheet formulas that read a cell as the library does.

None holds a user's text, which stays in cells. None uses MATCH or COUNTIF on text, which would
read `*` and `?` as wildcards, and none needs more than Excel 2013.
"""

import re
from collections.abc import Iterable
from itertools import product

from autoscore.card.cells import NUMBER

# A cell that has been read holds a number, or one of these. A level is its position, from 1; 0 is any other.
GAP, REFUSED = "gap", "check"

_SPACES = ("CHAR(9)", "CHAR(10)", "CHAR(13)", *(f'"{space}"' for space in "\xa0\u2007\u2009\u202f\u3000"))


def value(cell: str, wanted: str) -> str:
    """Copy a cell, with text for a blank, #N/A or a boolean."""
    copied = f'IF(ISLOGICAL({cell}),IF({cell},"true","false"),IF(ISBLANK({cell}),"",{cell}))'
    return f'IF({wanted},IF(ISNA({cell}),"",{copied}),"")'


def spaced(cell: str) -> str:
    """Turn a text's tabs and non-breaking spaces into plain ones."""
    return f'IF(ISTEXT({cell}),{_replaced(cell, ((space, _quoted(" ")) for space in _SPACES))},"")'


def level_key(cell: str, text: str, folds: Iterable[tuple[str, str]]) -> str:
    """Trim and lower a level. TRIM alone would also close up the spaces inside it."""
    first = f"FIND(LEFT(TRIM({text}),1),{text})"
    final = f"RIGHT(TRIM({text}),1)"
    last = f'FIND(CHAR(1),SUBSTITUTE({text},{final},CHAR(1),LEN({text})-LEN(SUBSTITUTE({text},{final},""))))'
    pairs = [(_quoted(old), _quoted(new)) for old, new in folds if old in "IİẞΣς"]
    trimmed = _replaced(f"MID({cell},{first},{last}-{first}+1)", pairs)
    return f'IF(ISNUMBER({cell}),SUBSTITUTE({cell}&"",",","."),IF(TRIM({text})="","",LOWER({trimmed})))'


def number_shapes() -> list[str]:
    """Return each form of a plain number, between bars and with a space for each run of digits."""
    parts = (("", "+", "-"), ("", "0"), ("", ".", ","), ("", "0"), ("", "e0", "e+0", "e-0"))
    numbers = filter(re.compile(NUMBER).fullmatch, map("".join, product(*parts)))
    return sorted({f"|{re.sub('0+', ' ', number)}|" for number in numbers})


def number(cell: str, key: str, shapes: str) -> str:
    """Read a number, typed or held as text. VALUE would also take dates, percentages and thousands."""
    blanked = _replaced(key, [('" "', '"x"'), *((_quoted(digit), '" "') for digit in "0123456789")])
    plain = f'SUMPRODUCT(--({shapes}=TRIM("|"&{blanked}&"|")))>0'
    digits = _replaced(key, [('"+"', '""'), ('"-"', '""')])
    ambiguous = (
        f'AND(LEFT(RIGHT({key},4),1)=",",ISERROR(FIND("e",{key})),LEN({digits})>=5,LEN({digits})<=7,'
        f'LEFT({digits},1)<>"0")'
    )
    parsed = f'IFERROR(_xlfn.NUMBERVALUE(SUBSTITUTE({key},",","."),".",","),"")'
    return f'IF(ISNUMBER({cell}),{cell},IF({key}="","",IF(AND({plain},NOT({ambiguous})),{parsed},"")))'


def header_match(header: str, name: str, loose_name: str | None) -> str:
    """Give 2 for a column's exact name, 1 for one that differs in case or spaces, and 0 otherwise."""
    loose = f'IF(EXACT(LOWER(SUBSTITUTE(TRIM({header})," ","_")),{loose_name}),1,0)' if loose_name else "0"
    return f"IFERROR(IF(EXACT({header},{name}),2,{loose}),0)"


def position(matches: str) -> str:
    """Find the one best of a column's `header_match`es; 0 if there is none, and -1 for a tie."""
    best = f"MAX({matches})"
    return f"IF({best}=0,0,IF(COUNTIF({matches},{best})=1,MATCH({best},{matches},0),-1))"


def _replaced(text: str, pairs: Iterable[tuple[str, str]]) -> str:
    for old, new in pairs:
        text = f"SUBSTITUTE({text},{old},{new})"
    return text


def _quoted(text: str) -> str:
    return f'"{text}"'
