"""A card from real hourly ICU observations, split by patient, against the partial NEWS2 at each horizon.

Run: python -m benchmarks.observation_sets
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.timing import python, real_data

LAYOUT = Path(__file__).with_name("sepsis_hourly.toml")


METRICS = ("auroc", "auroc_card_minus_model")


def main() -> None:
    with TemporaryDirectory() as scratch:
        sets = Path(scratch, "sets.parquet")
        python(
            "-m",
            "autoscore",
            "cohort",
            real_data() / "raw",
            "--layout",
            LAYOUT,
            "--stage",
            "observations",
            "--out",
            sets,
        )
        for hours in (6, 12, 24, 36):
            out = Path(scratch, f"{hours}h")
            python(
                "-m",
                "autoscore",
                "build",
                sets,
                "--outcome",
                f"outcome_sepsis_{hours}h",
                "--patient",
                "patient_id",
                "--out",
                out,
            )
            metrics = pd.read_csv(out / "metrics.csv").query("cohort == 'test' and metric in @METRICS")
            ours = metrics[metrics["model"].isin(["scorecard", "news2_partial", "gradient_boosting"])]
            print(f"Sepsis within {hours} hours\n{ours.round(3).to_string(index=False)}\n", flush=True)


if __name__ == "__main__":
    main()
