"""Time every command and public function as the table grows: `python -m benchmarks.sweep [JOB]...`.

Each job runs once per size, on simulated visits. "Growth" is the time at the largest size over that at the
one before, per row: 1 is linear.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import autoscore
from autoscore.card.errors import AutoScoreWarning
from benchmarks.timing import python

WIDE_ROWS, WIDE_COLUMNS = 10_000, 500


class Case:
    """Visits of one size, as a table and as files, with a card fitted to them."""

    def __init__(self, folder: Path, rows: int, columns: int = 0) -> None:
        random = np.random.default_rng(1)
        visits = autoscore.simulate_visits(rows, seed=1)
        noise = random.normal(50, 10, (len(visits), max(columns - visits.shape[1], 0))).round(1)
        self.table = visits.join(pd.DataFrame(noise).add_prefix("lab_"))
        self.X, self.y = self.table.drop(columns=["admitted", "triage_level"]), visits["admitted"]
        days = random.exponential(np.where(self.y, 60, 400)).round() + 1
        self.survival = pd.DataFrame({"days": days.clip(max=365), "event": days < 365})
        self.folder, self.rows, self.wide = folder, rows, bool(columns)
        self.card = autoscore.AutoScore().fit(self.X, self.y).card_
        self.card.save(folder / "card.json")
        self.table.to_csv(folder / "visits.csv", index=False)
        self.files = (folder / "card.json", folder / "visits.csv")

    def run(self, command: str, *arguments: object) -> None:
        python("-m", "autoscore", command, *arguments, "--out", self.folder / f"{command}.csv")

    def run_into(self, command: str, *arguments: object) -> None:
        python("-m", "autoscore", command, *arguments, "--out", self.folder / command)


OUTCOME, LAYOUT = ("--outcome", "admitted"), ("--layout", "simulated")
JOBS: dict[str, Callable[[Case], object]] = {
    "simulate_visits": lambda case: autoscore.simulate_visits(case.rows),
    "read_table": lambda case: autoscore.read_table(case.files[1]),
    "check_data": lambda case: autoscore.check_data(case.X, case.y),
    "rank_variables": lambda case: autoscore.rank_variables(case.X, case.y),
    "bin_variables": lambda case: autoscore.bin_variables(case.X, case.y),
    "assign_points": lambda case: autoscore.assign_points(case.X, case.y, variables=case.card.variables),
    "parsimony": lambda case: autoscore.parsimony(case.X, case.y),
    "AutoScore": lambda case: autoscore.AutoScore().fit(case.X, case.y),
    "AutoScore, classic": lambda case: autoscore.AutoScore(method="classic").fit(case.X, case.y),
    "OrdinalAutoScore": lambda case: autoscore.OrdinalAutoScore().fit(case.X, 6 - case.table["triage_level"]),
    "SurvivalAutoScore": lambda case: autoscore.SurvivalAutoScore().fit(case.X, case.survival),
    "fine_tune": lambda case: autoscore.fine_tune(case.card, case.X, case.y, cuts={"age": [40, 60, 80]}),
    "card.total": lambda case: case.card.total(case.X),
    "card.explain": lambda case: case.card.explain(case.X),
    "published": lambda case: autoscore.published("news2").total(case.X),
    "evaluate_card": lambda case: autoscore.evaluate_card(case.card, case.X, case.y),
    "compare": lambda case: autoscore.compare(
        {"ours": case.card, "news2": autoscore.published("news2")}, case.X, case.y, patients="patient_id"
    ),
    # Each of these commands is a thin shell around the function of the same name.
    "autoscore score": lambda case: case.run("score", *case.files),
    "autoscore export": lambda case: case.run("export", case.files[0], "--to", "pdf"),
    "autoscore build": lambda case: case.run_into("build", case.files[1], *OUTCOME),
    "autoscore tune": lambda case: case.run_into("tune", case.folder / "build/tune.toml"),
    "autoscore validate": lambda case: case.run_into("validate", *case.files, *OUTCOME),
    "autoscore recalibrate": lambda case: case.run_into("recalibrate", *case.files, *OUTCOME),
    "autoscore monitor": lambda case: case.run_into("monitor", *case.files, *OUTCOME, "--date", "arrival"),
    "autoscore simulate": lambda case: case.run_into("simulate", "--visits", case.rows),
    "autoscore cohort": lambda case: case.run("cohort", case.folder / "simulate", *LAYOUT),
    "autoscore sert": lambda case: case.run_into("sert", case.folder / "simulate", *LAYOUT),
}
NEEDS = {"autoscore tune": "autoscore build"} | {
    f"autoscore {job}": "autoscore simulate" for job in ("cohort", "sert")
}
NO_COLUMNS = ("simulate_visits", "autoscore simulate", "autoscore cohort", "autoscore sert")


def timings(jobs: list[str], rows: int, columns: int = 0) -> dict[str, float]:
    seconds = {}
    with TemporaryDirectory() as folder:
        case = Case(Path(folder), rows, columns)
        for job in (job for job in jobs if not (case.wide and job in NO_COLUMNS)):
            start = time.perf_counter()
            JOBS[job](case)
            seconds[job] = time.perf_counter() - start
            print(f"{job}, {rows:,} rows by {case.table.shape[1]}: {seconds[job]:.3g} s", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"Any of: {'; '.join(JOBS)}.")
    parser.add_argument("--skip", nargs="+", default=[], metavar="JOB")
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 100_000, 1_000_000])
    asked = parser.parse_args()
    wanted = set(asked.jobs or JOBS) - set(asked.skip)
    jobs = [job for job in JOBS if job in wanted or job in map(NEEDS.get, wanted)]
    warnings.simplefilter("ignore", AutoScoreWarning)
    timings([job for job in jobs if not job.startswith("autoscore")], 1000)  # Imports and compiles.
    table = pd.DataFrame({f"{rows:,} rows": timings(jobs, rows) for rows in asked.rows})
    if len(asked.rows) > 1:
        table["growth"] = table.iloc[:, -1] / table.iloc[:, -2] * asked.rows[-2] / asked.rows[-1]
    table[f"{WIDE_ROWS:,} by {WIDE_COLUMNS}"] = pd.Series(timings(jobs, WIDE_ROWS, WIDE_COLUMNS))
    print("", table.to_string(float_format="{:.3g}".format, na_rep=""), sep="\n")


if __name__ == "__main__":
    main()
