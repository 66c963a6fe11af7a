"""The data check, which runs inside every fit, and `card.total` against bare NumPy look-ups."""

from functools import partial

import numpy as np
import pandas as pd

from autoscore import AutoScore, Scorecard
from autoscore.card.items import NumericItem
from autoscore.data.check.check import check_columns
from autoscore.data.outcomes import read_outcome
from benchmarks.timing import best_of, enlarged, report


def time_check(table: pd.DataFrame, outcome: "pd.Series[int]") -> None:
    seconds = best_of(partial(check_columns, table, read_outcome(outcome)[0]), 5)
    print(f"Data check, {len(table):,} x {table.shape[1]}: {seconds * 1000:.1f} ms", flush=True)


def bare_total(card: Scorecard, table: pd.DataFrame) -> object:
    return sum(
        np.array(item.points)[np.searchsorted(item.cuts, table[item.variable].to_numpy(), "right")]
        for item in card.items
        if isinstance(item, NumericItem)
    )


def main() -> None:
    parts = [enlarged(10_000, seed)[0].add_suffix(f"_{seed}") for seed in range(10)]
    time_check(pd.concat(parts, axis=1), enlarged(10_000)[1])
    for rows in (10_000, 100_000, 1_000_000):
        table, outcome = enlarged(rows)
        time_check(table, outcome)
    variables = ["age", "heart_rate_last", "sbp_last", "gcs_last", "bun_last", "sodium_last"]
    table = table[variables].clip(3, 300)  # The noise makes a few values impossible.
    card = AutoScore(method="classic", variables=variables).fit(table[:20_000], outcome[:20_000]).card_
    ours, bare = best_of(partial(card.total, table)), best_of(partial(bare_total, card, table))
    report("card.total, 1,000,000 rows", ours, bare, within=2)


if __name__ == "__main__":
    main()
