"""Finding the row of column names in a sheet or a text file, below any title."""

import math
from collections.abc import Sequence

from autoscore.card.errors import InputError
from autoscore.card.values import read_number

MOST_COLUMNS = 5000
# The rows in which the header is looked for.
TOP_ROWS = 60


def header_row(rows: Sequence[Sequence[str]], source: object) -> int:
    """Return the position of the row that names the columns.

    >>> header_row([["Ward 4", "", ""], [], ["age", "pulse", "died"], ["71", "", "no"]], "ward.csv")
    2
    """
    filled = [{at for at, cell in enumerate(row) if cell.strip()} for row in rows]
    widest = max(map(len, filled), default=0)
    if not widest:
        raise InputError(f"{source} is empty. It needs a row of column names, then a row per patient.")
    if widest > MOST_COLUMNS:
        raise InputError(f"{source} has {widest:,} columns; the limit is {MOST_COLUMNS:,}.")
    # A header names every column, except perhaps the first, which may hold row numbers.
    first = min(min(cells) for cells in filled if len(cells) == widest)
    wide = [at for at, cells in enumerate(filled) if 2 * len(cells | {first}) > widest and cells]
    whole = (at for at in wide[:5] if len(filled[at] | {first}) >= widest and not _numbers_in(rows[at]))
    chosen = next((at for at in whole if at == wide[0] or _numbers_follow(rows, at)), wide[0])
    counting = [cell.strip() for cell in rows[chosen] if cell.strip()][:2] == ["0", "1"]
    if 2 * _numbers_in(rows[chosen]) > len(filled[chosen]) and not (counting and len(set(rows[chosen])) > 2):
        raise InputError(
            f"{source} has numbers in row {chosen + 1}, where the column names should be. Add a row of names."
        )
    return chosen


def _numbers_in(row: Sequence[str]) -> int:
    return sum(math.isfinite(read_number(cell)) for cell in row)


def _numbers_follow(rows: Sequence[Sequence[str]], at: int) -> bool:
    """Say whether numbers come below a row of text, so that it is not itself a patient's."""
    return any(map(_numbers_in, rows[at + 1 : at + 6]))
