"""`autoscore cohort` against DuckDB just loading the same files. Run: python -m benchmarks.cohort [VISITS]."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import python, report

LOAD = """
import duckdb, pathlib, sys
database = duckdb.connect()
for path in pathlib.Path(sys.argv[1]).glob("*.csv"):
    database.read_csv(str(path)).create(path.stem)
"""
OUTPUTS = [("triage", "csv"), ("ed", "parquet"), ("ward", "csv"), ("all", "parquet"), ("all", "csv")]


def measured(*arguments: object, repeats: int) -> tuple[float, float]:
    """Run Python in new processes; return the fastest time in seconds, and the peak memory in GB."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{arguments} failed.")
        runs.append(
            (time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)
        )
    return min(seconds for seconds, _ in runs), max(memory for _, memory in runs)


def main(visits: int = 1_800_000, repeats: int = 3) -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "hospital")
        python("-m", "autoscore", "simulate", "--visits", visits, "--out", folder)
        print(
            f"{visits:,} simulated visits, {sum(p.stat().st_size for p in folder.iterdir()) / 1e9:.2f} GB of CSV"
        )
        baseline, _ = measured("-c", LOAD, folder, repeats=repeats)
        for stage, kind in OUTPUTS:
            with TemporaryDirectory() as out:
                options = ("--layout", "simulated", "--stage", stage, "--out", Path(out, f"visits.{kind}"))
                seconds, memory = measured("-m", "autoscore", "cohort", folder, *options, repeats=repeats)
            report(f"cohort --stage {stage}, to {kind}", seconds, baseline, within=5)
            print(f"  peak memory {memory:.1f} GB (target 8){'' if memory < 8 else ' MISSED'}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
