"""The optimized search: `python -m benchmarks.search [PART]...`. With no part named, all are run.

The first run of `peers` or `speed` installs the other tools into benchmarks/.peers.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd

from autoscore import AutoScore, OrdinalAutoScore, SurvivalAutoScore
from autoscore.card.errors import AutoScoreWarning
from benchmarks import peers
from benchmarks.accuracy import accuracy, against_peers, other_outcomes
from benchmarks.exhaustive import exhaustive
from benchmarks.timing import best_of, enlarged, report

FIRST_FIT = """
import time, warnings
from autoscore import AutoScore
from benchmarks.timing import enlarged
warnings.simplefilter("ignore")
table = enlarged(2000)
start = time.perf_counter()
AutoScore().fit(*table)
print(time.perf_counter() - start)
"""


def speed() -> None:
    for rows, faster in ((10_000, 4), (100_000, 10), (1_000_000, 40)):
        table = enlarged(rows)
        ours = best_of(partial(AutoScore().fit, *table))
        report(f"Fit on {rows:,} rows against imodels", ours, peers.ask("seconds", *table), faster=faster)


def outcome_speed() -> None:
    """Time simulated grades and follow-up times, which lean on death, against death itself."""
    for rows in (100_000, 1_000_000):
        predictors, died = enlarged(rows)
        random = np.random.default_rng(0)
        days = pd.DataFrame({"days": random.exponential(np.where(died, 30, 200)) + 1, "event": died})
        grades = 2 * died + random.integers(3, size=rows)
        binary = best_of(partial(AutoScore().fit, predictors, died))
        for model, y in ((OrdinalAutoScore(), grades), (SurvivalAutoScore(), days)):
            seconds = best_of(partial(model.fit, predictors, y))
            report(f"{type(model).__name__} on {rows:,} rows against binary", seconds, binary, within=5)


def memory() -> None:
    predictors, died = enlarged(1_800_000)
    AutoScore().fit(predictors[:2000], died[:2000])
    tracemalloc.start()
    AutoScore().fit(predictors, died)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"Fit on {predictors.shape}: {peak / 1e6:.0f} MB allocated at the peak, beyond the input (target 1,000)"
    )


def compilation() -> None:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        first, later = (
            float(subprocess.check_output([sys.executable, "-c", FIRST_FIT], env=environment)) for _ in "12"
        )
    print(
        f"First fit after installing: {first:.1f} s (target 10); first in each later process: {later:.2f} s"
    )


PARTS = {
    "accuracy": accuracy,
    "peers": against_peers,
    "outcomes": other_outcomes,
    "exhaustive": exhaustive,
    "speed": speed,
    "outcome-speed": outcome_speed,
    "memory": memory,
    "compile": compilation,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()!r}; there are {', '.join(PARTS)}")
    warnings.simplefilter("ignore", AutoScoreWarning)
    for part in parts:
        PARTS[part]()
