import pandas as pd
import pytest

from autoscore import build_cohort, simulate_visits
from autoscore.study.cohort import simulate_hospital


@pytest.fixture(scope="module")
def visits():
    return simulate_visits(12_000)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    simulate_hospital(folder, 12_000, kind="parquet")
    with build_cohort(folder, "simulated") as cohort:
        yield cohort


def test_the_seed_decides_the_visits(visits):
    assert simulate_visits(12_000).equals(visits)
    assert not simulate_visits(12_000, seed=1).equals(visits)


@pytest.mark.parametrize("size", [1, 2, 7, 301])
def test_any_size(size):
    assert len(simulate_visits(size)) == size


def test_no_visits_is_refused(refused):
    with refused():
        simulate_visits(0)


@pytest.mark.parametrize(
    ("sign", "cuts"),
    [("heart_rate", [50, 110]), ("sbp", [95, 180]), ("temperature_c", [35.7, 38.2]), ("resp_rate", [10, 22])],
)
def test_risk_is_u_shaped(visits, sign, cuts):
    low, usual, high = visits.groupby(pd.cut(visits[sign], [0, *cuts, 400]), observed=True)["admitted"].mean()
    assert min(low, high) > 1.5 * usual


def test_patients_return_values_are_missing_and_the_last_year_differs(visits):
    assert visits["patient_id"].duplicated().mean() > 0.3
    assert 0.01 < visits["spo2"].isna().mean() < 0.1
    pandemic = visits["arrival"] >= "2020-03-01"
    assert set(visits.loc[pandemic, "complaint"]) - set(visits.loc[~pandemic, "complaint"]) == {
        "suspected covid"
    }
    assert visits.loc[pandemic, "spo2"].mean() < visits.loc[~pandemic, "spo2"].mean() - 0.5


def test_linking_the_raw_tables_gives_back_the_tidy_visits(visits, cohort):
    names = {
        "heart_failure": "congestive_heart_failure",
        "diabetes": "diabetes_uncomplicated",
        "cancer": "malignancy",
    }
    table = cohort.table().rename(columns={f"charlson_{long}": short for short, long in names.items()})
    table = table.assign(admitted=table["outcome_admitted"], triage_level=table["triage_level"].astype(int))
    # Each complaint is "other" until it has become common.
    assert (table["complaint"] == visits["complaint"]).mean() > 0.99
    shared = visits.columns.drop("complaint")
    pd.testing.assert_frame_equal(
        table[shared].fillna({"acvpu": ""}), visits[shared].fillna({"acvpu": ""}), check_dtype=False
    )


def test_every_stage_has_events_to_learn_from(cohort):
    for stage in cohort.stages:
        assert (
            cohort.counts(stage).set_index("outcome")["events"].drop("outcome_icu_or_death_24h").min() >= 30
        )


def test_a_stage_gives_aligned_tables_with_the_latest_vital_signs(cohort):
    stage = cohort.stage("ward")
    latest = stage.predictors["ward_sbp_last"].fillna(stage.predictors["ed_sbp_last"])
    assert stage.vitals["sbp"].equals(latest)
    assert list(stage.declared) == list(stage.predictors)
    assert (stage.declared["ed_creatinine_last"].unit, stage.declared["temperature_c"].vital) == (
        "µmol/L",
        "temp_c",
    )
    rows = stage.eligible("outcome_icu")
    assert 0 < len(rows) < len(stage.visits)
    assert not stage.predictors["ward_icu"].iloc[rows].any()


def test_sequences_end_with_the_latest_observations(cohort):
    stage, rows = cohort.stage("ed"), [40, 3, 2000, 77]
    found = cohort.sequences("ed", steps=2, rows=rows)
    oxygen = found.values[range(4), found.lengths - 1, found.names.index("on_oxygen")]
    assert oxygen.tolist() == stage.vitals["on_oxygen"].iloc[rows].tolist()
    assert found.lengths.tolist() == stage.predictors["ed_on_oxygen_count"].iloc[rows].clip(upper=2).tolist()
    hours = cohort.sequences("ed", steps=2).values[:, :, -1]
    assert not (hours[:, 0] < hours[:, 1]).any()
