"""Scoring against its speed targets: `card.total`, `autoscore score` and `autoscore --help`."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from autoscore import Scorecard
from benchmarks.timing import best_of, enlarged, python, report

COPY = "import sys, pandas; pandas.read_csv(sys.argv[1]).to_csv(sys.stdout, index=False)"


def quintile_card(table: pd.DataFrame) -> Scorecard:
    """Return a card on the first six continuous columns, cut at their quintiles."""
    names = [name for name in table.select_dtypes("float") if table[name].nunique() > 20][:6]
    cuts = {name: np.unique(table[name].quantile([0.2, 0.4, 0.6, 0.8]).round(1)).tolist() for name in names}
    items = [
        {"variable": name, "cuts": at, "points": list(range(len(at) + 1)), "missing": 0}
        for name, at in cuts.items()
    ]
    totals = range(sum(map(len, cuts.values())) + 1)
    risks = [{"total": total, "risk": (total + 1) / (len(totals) + 1)} for total in totals]
    return Scorecard.model_validate({"items": items, "risk_table": risks})


def bare_totals(card: Scorecard, table: pd.DataFrame) -> object:
    return sum(
        np.array(item.points)[np.searchsorted(item.cuts, table[item.variable].to_numpy(), "right")]
        for item in card.items
    )


def time_command(card: Path, table: pd.DataFrame) -> None:
    path = card.with_name("patients.csv")
    table.round(2).to_csv(path, index=False)
    ours = best_of(partial(python, "-m", "autoscore", "score", card, path))
    job = f"autoscore score, {len(table):,} rows by {table.shape[1]} columns"
    report(job, ours, best_of(partial(python, "-c", COPY, path)), within=2)


def main(rows: int = 1_000_000) -> None:
    table, _ = enlarged(rows)
    card = quintile_card(table)
    ours, bare = best_of(partial(card.total, table)), best_of(partial(bare_totals, card, table))
    report(f"card.total, {rows:,} rows", ours, bare, within=2)
    ours = best_of(partial(python, "-m", "autoscore", "--help"))
    report("autoscore --help", ours, best_of(partial(python, "-c", "import pandas")), faster=1)
    with TemporaryDirectory() as folder:
        card.save(path := Path(folder, "card.json"))
        time_command(path, table.head(100))
        # The narrowest table is the hardest case: the baseline has least to copy.
        time_command(path, table[card.variables])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
