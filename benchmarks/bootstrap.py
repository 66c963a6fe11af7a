"""The bootstrap of a whole build: its time on `ktas`, and how often its intervals hold the truth.

    python -m benchmarks.bootstrap [--coverage]

For coverage a real table stands for the population. Small samples are drawn from it, and the truth is how
each sample's card does on the whole table.
"""

import sys

import numpy as np

from autoscore.data.check.check import check_columns
from autoscore.data.columns import Column
from autoscore.data.outcomes import Binary
from autoscore.evaluate.stability import performance
from autoscore.fit.items import column_totals
from autoscore.fit.settings import Recipe, fit_card
from autoscore.study.stability import bootstrap_build
from benchmarks.timing import best_of, real_table

SAMPLES, RESAMPLES = 50, 40


def checked(name: str) -> tuple[tuple[Column, ...], Binary]:
    table, entry = real_table(name)
    observed = Binary(table[entry["outcome"]].to_numpy(bool))
    return check_columns(table[entry["predictors"]], observed).columns, observed


def coverage(name: str, size: int) -> None:
    columns, observed = checked(name)
    random, results = np.random.default_rng(0), []
    for _ in range(SAMPLES):
        rows = random.integers(len(observed), size=size)
        sample = [column.take(rows) for column in columns], observed.take(rows), Recipe()
        card = fit_card(*sample).card
        truth = list(performance(card, column_totals(card.items, columns), observed).values())
        found = bootstrap_build(*sample, card=card, resamples=RESAMPLES).tables["optimism"]
        held = (found["lower"] <= truth) & (truth <= found["upper"])
        results.append([found["apparent"] - truth, found["estimate"] - truth, held])
    for metric, (apparent, corrected, held) in zip(found["metric"], np.mean(results, axis=0).T, strict=True):
        errors = f"too high by {apparent:+.3f}, or {corrected:+.3f} once corrected"
        print(f"{name}, {size} rows, {metric}: {errors}; the interval held it in {held:.0%}", flush=True)


def main() -> None:
    columns, observed = checked("ktas")
    print(f"200 bootstraps of ktas: {best_of(lambda: bootstrap_build(columns, observed, Recipe())):.2g} s")
    if "--coverage" in sys.argv:
        for name, size in (("nhamcs_2010", 300), ("nhamcs_2010", 1000), ("ist", 500), ("diabetes130", 1500)):
            coverage(name, size)


if __name__ == "__main__":
    main()
