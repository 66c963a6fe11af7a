"""The bootstrap of a whole build: its time on `ktas`, and how often its intervals hold the truth.

    python -m benchmarks.bootstrap [--coverage]

For coverage a real table stands for the population. Small samples are drawn from it, and the truth is how
each sample's card does on the whole table.
"""

import sys

import numpy as np

from autoscore.card.risk import Outcome
from autoscore.data.dataset import Dataset
from autoscore.evaluate.names import TableName
from autoscore.evaluate.stability import performance
from autoscore.fit.derive import checked_inputs, derive
from autoscore.fit.items import column_totals
from autoscore.fit.settings import CardSettings
from autoscore.study.stability import bootstrap_derivation
from benchmarks.timing import best_of, real_table

SAMPLES, RESAMPLES = 50, 40
SETTINGS = CardSettings()


def checked(name: str) -> Dataset:
    table, entry = real_table(name)
    return checked_inputs(table[entry["predictors"]], table[entry["outcome"]], SETTINGS, Outcome())[0]


def coverage(name: str, size: int) -> None:
    population = checked(name)
    random, results = np.random.default_rng(0), []
    for _ in range(SAMPLES):
        sample = population.take(random.integers(len(population), size=size))
        card = derive(sample, SETTINGS).card
        totals = column_totals(card.items, population.columns)
        truth = list(performance(card, totals, population.observed).values())
        found = bootstrap_derivation(sample, SETTINGS, card, resamples=RESAMPLES).tables[TableName.OPTIMISM]
        held = (found["lower"] <= truth) & (truth <= found["upper"])
        results.append([found["apparent"] - truth, found["estimate"] - truth, held])
    for metric, (apparent, corrected, held) in zip(found["metric"], np.mean(results, axis=0).T, strict=True):
        errors = f"too high by {apparent:+.3f}, or {corrected:+.3f} once corrected"
        print(f"{name}, {size} rows, {metric}: {errors}; the interval held it in {held:.0%}", flush=True)


def main() -> None:
    dataset = checked("ktas")
    card = derive(dataset, SETTINGS).card
    print(f"200 bootstraps of ktas: {best_of(lambda: bootstrap_derivation(dataset, SETTINGS, card)):.2g} s")
    if "--coverage" in sys.argv:
        for name, size in (("nhamcs_2010", 300), ("nhamcs_2010", 1000), ("ist", 500), ("diabetes130", 1500)):
            coverage(name, size)


if __name__ == "__main__":
    main()
