"""`autoscore monitor` on a simulated year of 120,000 visits, by week, against `autoscore score`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.drift_alerts import FIRST_MONDAY, fitted_card, hospital
from benchmarks.timing import best_of, python, report

VISITS = 120_000


def main() -> None:
    seconds = np.sort(np.random.default_rng(0).integers(364 * 86_400, size=VISITS))
    visits = hospital(VISITS, seed=0).assign(arrival=FIRST_MONDAY + pd.to_timedelta(seconds, "s"))
    with TemporaryDirectory() as folder:
        card, data, out = (Path(folder, name) for name in ("card.json", "visits.csv", "out"))
        fitted_card(0).save(card)
        visits.to_csv(data, index=False)
        options = ["--date", "arrival", "--outcome", "admitted", "--patient", "patient_id", "--by", "week"]
        scoring = best_of(lambda: python("-m", "autoscore", "score", card, data))
        watching = best_of(lambda: python("-m", "autoscore", "monitor", card, data, *options, "--out", out))
    report(f"monitor, {VISITS:,} visits by week", watching, scoring, within=5)


if __name__ == "__main__":
    main()
