"""AUROC of the black boxes on the real tables, beside a tuned LightGBM.

    python -m benchmarks.boosting [MODEL...]

Each is fitted on three folds with the manifest's predictors and scored on the fourth.
"""

import sys
import time

import numpy as np
import pandas as pd

from autoscore.baselines.black_boxes import fit_black_box
from autoscore.data.check.check import check_columns, read_like
from autoscore.data.outcomes import Binary
from autoscore.evaluate.discrimination import discrimination
from benchmarks.timing import real_table

# LightGBM on every predictor: 10 leaves, learning rate 0.03, rounds by inner cross-validation.
LIGHTGBM = {
    ("nhamcs_2010", "admitted"): 0.8378,
    ("nhamcs_2010", "critical"): 0.8857,
    ("ktas", "admitted"): 0.7835,
    ("physionet2012", "hospital_death"): 0.8624,
    ("sepsis2019", "sepsis"): 0.7243,
    ("ist", "death_6m"): 0.8015,
    ("diabetes130", "readmitted_30d"): 0.6704,
}


def measure(model: str, name: str, outcome: str) -> tuple[float, float]:
    """Return the mean AUROC over the folds, and the mean seconds of a fit."""
    table, entry = real_table(name)
    results = []
    for fold in range(4):
        train, test = table[table["fold"] != fold], table[table["fold"] == fold]
        observed = Binary(train[outcome].to_numpy(bool))
        columns = check_columns(train[entry["predictors"]], observed, keep=entry["predictors"]).columns
        start = time.perf_counter()
        box = fit_black_box(model, columns, observed, patients=train.get("patient_id"))
        seconds = time.perf_counter() - start
        score = box.predict(read_like(columns, test)).score
        results.append((discrimination(Binary(test[outcome].to_numpy(bool)), score), seconds))
    auroc, seconds = np.mean(results, axis=0)
    return auroc, seconds


def main() -> None:
    table = pd.DataFrame({"reference": LIGHTGBM})
    for model in sys.argv[1:] or ["gradient_boosting", "spline_logistic"]:
        table[[model, f"{model} (s)"]] = [measure(model, *task) for task in LIGHTGBM]
    table.loc[("mean", ""), :] = table.mean()
    print(table.round(4).to_string())


if __name__ == "__main__":
    main()
