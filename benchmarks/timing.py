"""What the benchmarks share: the clock, the real tables, and one way to print a ratio."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def real_data() -> Path:
    """Return the folder of real, public tables, which are not part of the repository."""
    folder = Path(os.environ.get("AUTOSCORE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "manifest.json").exists():
        sys.exit("Set AUTOSCORE_DATA to the folder of real tables; see docs/benchmarks.md.")
    return folder


def real_table(name: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return a real table and its entry in the manifest."""
    entry = json.loads((real_data() / "manifest.json").read_text(encoding="utf-8"))[name]
    return pd.read_csv(real_data() / entry["file"], keep_default_na=False, na_values=[""]), entry


def enlarged(rows: int, seed: int = 0) -> tuple[pd.DataFrame, "pd.Series[int]"]:
    """Resample `physionet2012` to `rows`, with noise of 5% of each continuous column's spread."""
    table, entry = real_table("physionet2012")
    random = np.random.default_rng(seed)
    sample = table.iloc[random.integers(len(table), size=rows)].reset_index(drop=True)
    predictors = {name: sample[name] for name in entry["predictors"]}
    for name, column in predictors.items():
        if column.dtype.kind in "if" and table[name].nunique() > 20:
            predictors[name] = column + random.normal(0, 0.05 * table[name].std(), rows)
    return pd.DataFrame(predictors), sample[entry["outcome"]]


def best_of(job: Callable[[], object], repeats: int = 3) -> float:
    """Return the fastest of several runs, in seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def python(*arguments: object) -> None:
    """Run Python in a new process, as a user's command does."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
    if done.returncode > 1 or "Traceback" in done.stderr:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")


def report(job: str, ours: float, baseline: float, *, faster: float = 0, within: float = 0) -> None:
    """Print a timing against its target: `faster` times the baseline's speed, or `within` times its time."""
    if faster:
        ratio, met = f"{baseline / ours:.1f}x faster (target {faster:g}x)", baseline / ours >= faster
    else:
        ratio, met = f"{ours / baseline:.2f}x its time (target {within:g}x)", ours / baseline <= within
    print(f"{job}: {ours:.3g} s against {baseline:.3g} s, {ratio}{'' if met else ' MISSED'}", flush=True)
