"""Finding the table among a file's rows: below any title, and above any notes."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from unicodedata import normalize

from autoscore.card.cells import NOT_RECORDED
from autoscore.card.units import apparent_unit
from autoscore.data.headers import parse_header

Row = Sequence[str]

SAMPLE_ROWS = 100

_LOOKALIKES = {0xFF00 + at: 0x20 + at for at in range(1, 95)} | str.maketrans(
    "\xa0\u202f\u2009\u3000−", "    -", "\ufeff\u200b"
)
_is_figure = re.compile(r"\s*[+-]?[.,]?\d[\d.,;:/ -]*").fullmatch
_is_summary = re.compile(
    r"\s*(grand |sub)?(totals?( patients| rows| records| visits)?|count|sum|mean|median|average):?\s*", re.I
).fullmatch
_is_phrase = re.compile(r"^#|^```|[^\W\d]:?\s+\S|\d\s+[^\W\d]").search


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def mostly_figures(row: Row) -> bool:
    return 2 * sum(bool(_is_figure(cell)) for cell in row) >= max(filled(row), 1)


def usual_length(rows: Sequence[Row]) -> int:
    """Return the commonest number of cells in a row; of two as common, the greater."""
    counts = Counter(len(row) for row in rows if filled(row))
    return max(counts, key=lambda length: (counts[length], length), default=0)


def find_header(rows: Sequence[Row]) -> tuple[int, int, Row]:
    """Return where the header starts among a file's first rows, where the table's body starts, and the names.

    Of a header in two rows, the lower gives the name. The group above it is added only to tell two apart.

    >>> find_header([["Age", "Triage", "", "Ward"], ["", "Pulse", "SBP", "Pulse"], ["71", "80", "120", "90"]])
    (0, 2, ['Age', 'Triage Pulse', 'SBP', 'Ward Pulse'])
    """
    at = _header_position(rows)
    for top in range(max(at - 1, 0), min(at + 1, len(rows) - 1)):
        upper, lower = rows[top : top + 2]
        if _is_two_rows(upper, lower, rows[top + 2 :]):
            groups = [next(filter(None, upper[end::-1]), "") for end in range(len(upper))]
            names = [name.strip() or above for above, name in zip(upper, lower, strict=True)]
            return (
                top,
                top + 2,
                [
                    f"{group} {name}".strip() if name and names.count(name) > 1 and group != name else name
                    for group, name in zip(groups, names, strict=True)
                ],
            )
    return at, at + 1, rows[at]


def _is_two_rows(upper: Row, lower: Row, below: Sequence[Row]) -> bool:
    """Say whether `upper` names groups of columns: it is blank or repeated over some name of numbers."""
    if len(upper) != len(lower) or filled(upper) < 2 or any(map(_is_figure, [*upper, *lower])):
        return False
    columns = zip(
        pairwise(upper), lower[1:], list(zip(*filter(filled, below), strict=False))[1:], strict=False
    )
    return not is_units_row(lower, below) and any(
        above.strip() in ("", before) and name.strip().lower() not in NOT_RECORDED and mostly_figures(column)
        for (before, above), name, column in columns
    )


def _header_position(rows: Sequence[Row]) -> int:
    """Return which of a file's first rows names the columns. One of them must hold something.

    >>> _header_position([["Ward 7", "", ""], [], ["age", "pulse", "died"], ["71", "", "0"]])
    2
    """
    used = [at for at, row in enumerate(rows) if filled(row)]
    most, length = max(filled(rows[at]) for at in used), usual_length(rows)
    for at, below in pairwise(used):
        count, following = filled(rows[at]), rows[below]
        only_index_unnamed = not rows[at][0] and count == length - 1
        sparse = (2 * count <= most and not only_index_unnamed) or rows[at][0].startswith("# ")
        # Only a row of names can follow the last line of a title.
        names_follow = not any(map(_is_figure, following)) and filled(following) >= count
        apart = below > at + 1 or len(rows[at]) < length or any(map(_is_figure, rows[at]))
        if sparse and (2 * filled(following) <= most or not mostly_figures(following)):
            continue
        if not (count < most and apart and names_follow):
            return at
    return used[-1] if len(used) == 1 or not mostly_figures(rows[used[-1]]) else used[0]


def notes_below(rows: Sequence[Row], width: int) -> int:
    """Count the last rows that are no patient's: a total, or a line such as "Exported on 3 May".

    >>> notes_below([["1", "71"], ["2", ""], ["Total", "71"], [], ["2 rows selected"]], 2)
    3
    """
    # Words stand out from a first column of identifiers, but may be a level in any other.
    patients = [row for row in rows if filled(row) > 1 and not _is_summary(_first_cell(row))]
    firsts = [row[0] for row in patients if row[0].strip()]
    keyed = all(any(map(str.isdigit, cell)) for cell in firsts)
    terse = keyed and not any(map(_is_phrase, firsts))
    end = len(rows)
    for at in range(len(rows) - 1, 0, -1):
        row = rows[at]
        if not filled(row):
            continue
        apart = len(row) < width or not filled(rows[at - 1])
        remark = filled(row) == 1 and (apart or terse) and _is_phrase(row[0])
        summary = ((apart or keyed) and _is_summary(row[0])) or _sums_up(row, rows[:at], patients)
        if width == 1 or not (remark or summary):
            break
        end = at
    # Rows that all look like notes are patients with little recorded.
    return len(rows) - end if any(filled(row) > 1 for row in rows[:end]) else 0


def _sums_up(row: Row, above: Sequence[Row], patients: Sequence[Row]) -> bool:
    """Tell a row that starts with "Total" from a patient whose hip replacement was total."""
    word = _first_cell(row)
    if not _is_summary(word) or len(patients) < 5:
        return False
    if any(_first_cell(other).lower() == word.lower() for other in above):
        return False
    columns = list(zip(*patients, strict=False))
    named = 2 * len(set(map(_first_cell, patients))) > len(patients)
    # A summary leaves empty what cannot be added up.
    return named or any(
        not cell.strip() and filled(column) == len(column) for cell, column in zip(row, columns, strict=False)
    )


def _first_cell(row: Row) -> str:
    return next(filter(None, map(str.strip, row)), "")


def is_units_row(row: Row, below: Sequence[Row]) -> bool:
    """Say whether a row gives the units of the numbers below it.

    >>> is_units_row(["", "years", "(°C)"], [["Ann", "71", "37.2"]]), is_units_row(["F", ""], [["M", "71"]])
    (True, False)
    """
    columns = zip(row, zip(*filter(filled, below), strict=False), strict=False)
    units = sum(bool(stated_unit(cell)) and mostly_figures(column) for cell, column in columns)
    return units >= 2 or (units == 1 and not any(map(_is_figure, row)))


def stated_unit(cell: str) -> str:
    """Return the unit in a cell of a row of units. A lone letter, such as Y or F, is more likely a value."""
    text = plain_text(cell).strip(" ()[]")
    if len(text) == 1 and text.isalpha():
        return ""
    if "/" not in text or apparent_unit(text):
        return apparent_unit(text)
    # A unit whose µ was garbled must still stop the column from being taken as it stands.
    return parse_header(f"x {text}").unit if text.isascii() else text


def note_texts(rows: Sequence[Row]) -> tuple[str, ...]:
    return tuple(_first_cell(row) for row in rows if filled(row))


def plain_text(text: str) -> str:
    """Give one spelling to text that looks the same: accents, odd spaces, minus signs and wide letters."""
    return text if text.isascii() else normalize("NFC", text).translate(_LOOKALIKES)


def column_names(header: Row) -> list[str]:
    """Return headers without stray spaces or line breaks. A blank one is named as pandas names it."""
    names = (" ".join(plain_text(cell).split()) for cell in header)
    return [name or f"Unnamed: {at}" for at, name in enumerate(names)]
