"""The simulated cohort that R was run on, and its results."""

import json
from pathlib import Path

import pandas as pd

FOLDER = Path(__file__).parents[1] / "reference"
COHORT = pd.read_csv(FOLDER / "cohort.csv")
RESULTS = json.loads((FOLDER / "results.json").read_text())
TRAIN, TEST = (COHORT[COHORT["split"] == part] for part in ("train", "test"))
