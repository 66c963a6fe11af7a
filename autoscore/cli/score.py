"""The `score` command."""

import io
import sys
from pathlib import Path

_SHOWN = 5


def score(
    card: Path,
    data: Path,
    /,
    *,
    out: Path | None = None,
    sheet: str | None = None,
    column: list[str] | None = None,
    unit: list[str] | None = None,
) -> int:
    """Score patients with a card.

    Writes CSV: the input's rows as they were, with each one's total and risk. A row with an unreadable,
    unknown or impossible value gets no total and a reason; the others are scored, and the exit status is 1.

    Parameters
    ----------
    card
        The card.json that `build` wrote.
    data
        A row per patient: CSV, TSV, Excel, Parquet, SPSS, Stata or SAS.
    out
        A CSV file to write, in place of standard output.
    sheet
        The sheet to read, if a workbook has several tables.
    column
        The file's name for one of the card's variables, as in --column heart_rate=HR. Repeat for others.
    unit
        The file's unit for a variable, if not the card's, as in --unit temperature=F. Repeat for others.
    """
    from autoscore.data.mapping import read_pairs
    from autoscore.study.score import score_file

    columns, units = read_pairs(column or [], "--column"), read_pairs(unit or [], "--unit")
    scored = score_file(card, data, sheet=sheet, columns=columns, units=units)
    if out is None and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    scored.write(out or sys.stdout)
    sys.stdout.flush()
    refusals, rows = scored.refusals, len(scored.table)
    notes = [f"The input's column {old!r} is written as {new!r}." for old, new in scored.renamed.items()]
    notes += [f"Row {row}: {reason}." for row, reason in refusals.head(_SHOWN).items()]
    if len(refusals):
        notes.append(f"{len(refusals):,} of {rows:,} rows got no total; the column `refused` says why.")
    if out:
        notes.append(f"Wrote {rows:,} rows to {out}.")
    for note in notes:
        print(note, file=sys.stderr)
    return int(len(refusals) > 0)
