"""Bootstrap intervals for a card's AUROC and average precision, against a loop over scikit-learn's metrics.

`python -m benchmarks.intervals 50` times only 50 resamples of the loop, and scales that up to 1,000.
"""

import sys
from functools import partial

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from autoscore import AutoScore
from autoscore.evaluate import intervals
from autoscore.evaluate.discrimination import bootstrap
from autoscore.evaluate.intervals import RESAMPLES, Sample, percentile_interval
from autoscore.evaluate.ranks import rank
from benchmarks.timing import best_of, enlarged, report

ROWS = 100_000


def by_counts(event, score, patients=None):
    intervals._draws.cache_clear()
    found = bootstrap(rank(score), event, Sample(len(event), patients))
    return [percentile_interval(*each) for each in found.values()]


def by_loop(event, score, resamples):
    random, found = np.random.default_rng(0), []
    for _ in range(resamples):
        rows = random.integers(len(event), size=len(event))
        found.append(
            [metric(event[rows], score[rows]) for metric in (roc_auc_score, average_precision_score)]
        )
    return np.quantile(found, [0.025, 0.975], axis=0).T


def main(resamples=RESAMPLES):
    X, y = enlarged(ROWS)
    event, totals = y.to_numpy() == 1, AutoScore(random_state=0).fit(X, y).card_.tally(X).totals
    random = np.random.default_rng(0)
    loop = best_of(partial(by_loop, event, totals, resamples)) * RESAMPLES / resamples
    cases = {
        "a card": (totals, None),
        "a card, by patient": (totals, random.integers(ROWS // 2, size=ROWS)),
        "a continuous score": (totals + random.normal(size=ROWS), None),
    }
    for name, case in cases.items():
        report(
            f"Intervals, {ROWS:,} rows, {name}", best_of(partial(by_counts, event, *case)), loop, faster=20
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
