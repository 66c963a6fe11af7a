"""`autoscore score`."""

import sys
from pathlib import Path

from autoscore.cli.terminal import bullets

SHOWN_REFUSALS = 5
_WAY_OUT = "Row 1 is the first patient. Correct each value, or empty its cell if nothing was recorded."


def score(
    card: str,
    data: Path,
    /,
    *,
    out: Path | None = None,
    column: list[str] | None = None,
    unit: list[str] | None = None,
    sheet: str | None = None,
) -> int:
    """Give each patient in a table a total and a risk.

    Writes the table's rows as CSV, with the results in new columns. A row with a value that is unreadable,
    unknown or impossible gets no total and a reason, and the exit status is then 1.

    Parameters
    ----------
    card
        A card.json or its folder, or a published score such as news2.
    data
        The table of patients: CSV, Excel, Parquet, SPSS, Stata or SAS.
    out
        The CSV file to write, in place of standard output.
    column
        VARIABLE=COLUMN, where the table has another name for one of the card's variables.
    unit
        VARIABLE=UNIT, where the table has another unit, as in temperature=F.
    sheet
        The sheet of a workbook.
    """
    from autoscore.data.mapping import read_pairs
    from autoscore.study.score import score_table

    columns, units = read_pairs(column or (), "--column"), read_pairs(unit or (), "--unit")
    scored = score_table(card, data, columns=columns, units=units, sheet=sheet)
    if out:
        scored.save(out)
    else:
        sys.stdout.buffer.writelines(scored.csv())
        sys.stdout.buffer.flush()
    rows, unscored = len(scored.explained), scored.n_unscored
    first = f" The first {SHOWN_REFUSALS}:" if unscored > SHOWN_REFUSALS else ""
    messages = [
        bullets(f"{unscored:,} of {rows:,} row(s) got no total.{first}", scored.refusals(SHOWN_REFUSALS)),
        _WAY_OUT if unscored else "",
        *scored.notes,
        f"Wrote {rows:,} row(s) to {out}" if out else "",
    ]
    for message in filter(None, messages):
        print(message, file=sys.stderr)
    return 1 if unscored else 0
