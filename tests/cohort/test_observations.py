"""Observation sets from real hourly ICU records, against a derivation in pandas."""

from pathlib import Path

import duckdb
import numpy as np

from autoscore import build_cohort

LAYOUT = Path(__file__).parents[2] / "benchmarks" / "sepsis_hourly.toml"


def test_hourly_sepsis_records(real_data):
    with build_cohort(real_data / "raw", LAYOUT) as cohort:
        sets = cohort.table("observations")
    raw = duckdb.read_parquet(str(real_data / "raw" / "sepsis2019_hourly.parquet")).df()
    patient = raw["patient_id"]
    flagged = raw["ICULOS"].where(raw["SepsisLabel"] == 1).groupby(patient).transform("min")
    observed = raw["ICULOS"].where(raw[["HR", "Resp", "SBP", "DBP", "Temp", "O2Sat"]].notna().any(axis=1))
    raw["to_onset"] = flagged + 6 - raw["ICULOS"]
    raw["followed"] = observed.groupby(patient).transform("max") - raw["ICULOS"]
    raw["carried"] = raw["HR"].groupby(patient).ffill(limit=4)
    usable = observed.notna() & (raw["Age"] >= 18) & ~(raw["to_onset"] <= 0)
    usable &= ~(flagged <= observed.groupby(patient).transform("min"))
    both = sets.merge(raw[usable], left_on=["patient_id", "hour"], right_on=["patient_id", "ICULOS"])
    # The few others lack more than two vital signs.
    assert len(sets) == len(both) > 0.99 * usable.sum()
    np.testing.assert_allclose(both["heart_rate"], both["carried"])
    for hours in (6, 12, 24, 36):
        expected = np.select([both["to_onset"] <= hours, both["followed"] >= hours], [1, 0], np.nan)
        np.testing.assert_array_equal(both[f"outcome_sepsis_{hours}h"], expected)
