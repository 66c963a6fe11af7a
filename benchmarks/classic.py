"""The classic method's speed, and whether capping the rows of each tree costs accuracy."""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from autoscore.fit.estimators import AutoScore
from autoscore.study.steps import parsimony, rank_variables
from benchmarks.accuracy import TASKS
from benchmarks.timing import best_of, enlarged, real_table, report

ROWS = 100_000


def as_numbers(X: pd.DataFrame) -> pd.DataFrame:
    """Code the levels and fill the gaps with medians, as a plain forest needs."""
    coded = X.apply(lambda column: column if column.dtype.kind in "if" else pd.factorize(column)[0])
    return coded.fillna(coded.median())


def plain_forest(numbers: pd.DataFrame, y: Any, n_jobs: int) -> list[str]:
    forest = RandomForestClassifier(100, n_jobs=n_jobs, random_state=0).fit(numbers, y)
    return list(numbers.columns[forest.feature_importances_.argsort()[::-1]])


def speed(repeats: int) -> None:
    X, y = enlarged(ROWS)

    def classic() -> None:
        ranking = rank_variables(X, y).table["variable"]
        parsimony(X, y, methods=["classic"], max_variables=20)
        AutoScore(method="classic", variables=ranking[:6]).fit(X, y)

    ours, numbers = best_of(classic), as_numbers(X)
    job = f"Ranking, five-fold parsimony for 1-20 variables and card, {ROWS:,} rows"
    for n_jobs, words in ((1, "one core, its default"), (-1, "every core")):
        baseline = best_of(lambda n_jobs=n_jobs: plain_forest(numbers, y, n_jobs), repeats)
        report(f"{job} (forest on {words})", ours, baseline, faster=4)


def top_six() -> Iterator[dict[str, Any]]:
    """Yield the test AUROC of the classic card of each forest's top six, fold by fold."""
    for name, outcome in TASKS:
        table, entry = real_table(name)
        for fold in range(4):
            train, test = table[table["fold"] != fold], table[table["fold"] == fold]
            X, y = train[entry["predictors"]], train[outcome]
            ours = list(rank_variables(X, y).table["variable"])
            row: dict[str, Any] = {"task": f"{name} {outcome}"}
            for forest, order in {"capped": ours, "plain": plain_forest(as_numbers(X[ours]), y, -1)}.items():
                card = AutoScore(method="classic", variables=order[:6]).fit(X, y).card_
                row[forest] = roc_auc_score(test[outcome], card.tally(test).totals)
            yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "accuracy"])
    parser.add_argument("--repeats", type=int, default=3, help="runs of the plain forest")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.only != "accuracy":
        speed(arguments.repeats)
    if arguments.only != "speed":
        means = pd.DataFrame(top_six()).groupby("task", sort=False).mean()
        means.loc["mean"] = means.mean()
        print(means.round(4).to_string())


if __name__ == "__main__":
    main()
