import os

import pandas as pd
import pytest

from autoscore import Scorecard
from autoscore.cohort.dictionary import described
from tests.cohort.hospital import Hospital


@pytest.fixture
def folder(tmp_path):
    return Hospital(tmp_path / "hospital").write()[0]


def test_simulate_then_cohort_writes_only_what_is_known_at_triage(cli, tmp_path):
    assert cli("simulate", "--visits", 300, "--out", tmp_path / "raw")[0] == 0
    out = tmp_path / "visits.csv"
    status, said, _ = cli(
        "cohort", tmp_path / "raw", "--layout", tmp_path / "raw" / "layout.toml", "--out", out
    )
    assert status == 0
    assert "Wrote 300 visits" in said
    table, dictionary = pd.read_csv(out), pd.read_csv(tmp_path / "visits.variables.csv")
    assert dictionary["variable"].tolist() == list(table)
    assert set(dictionary["known_at"]) == {"triage", "outcome"}
    assert f"outcome_admitted: {table['outcome_admitted'].sum()} of 300" in said
    assert pd.read_csv(tmp_path / "visits.flow.csv").query("table == 'Cohort'")["remaining"].iloc[-1] == 300


def test_the_dictionary_withholds_later_variables_and_other_outcomes(cli, folder, tmp_path):
    for stage in ("all", "ed"):
        out = tmp_path / f"{stage}.parquet"
        assert cli("cohort", folder, "--layout", "simulated", "--stage", stage, "--out", out)[0] == 0
    everything, in_ed = (described(tmp_path / f"{stage}.parquet", "outcome_icu") for stage in ("all", "ed"))
    assert {"ed_sbp_last", "ward_icu", "outcome_admitted", "visit_id"} <= set(everything.withheld)
    assert not {"sbp", "outcome_icu", "patient_id"} & set(everything.withheld)
    assert "ed_sbp_last" not in in_ed.withheld
    assert in_ed.outcome_label == "ICU transfer"
    assert (in_ed.patient, in_ed.declared["ed_sbp_last"].unit) == ("patient_id", "mmHg")
    assert not described(tmp_path / "other.csv").declared


def test_text_does_not_become_a_formula(cli, tmp_path):
    hospital = Hospital(tmp_path / "hospital")
    hospital.edit("visits", "ambulance", "=1+1")
    cli("cohort", hospital.write()[0], "--layout", "simulated", "--out", tmp_path / "visits.csv")
    assert pd.read_csv(tmp_path / "visits.csv")["arrival_mode"].tolist() == ["'=1+1", "walk-in", "walk-in"]


@pytest.mark.parametrize(
    ("where", "out"),
    [
        (".", "visits.csv"),
        (".", "x.xlsx"),
        ("none", "x.csv"),
    ],
)
def test_mistakes_are_refused_and_the_raw_tables_are_safe(cli, folder, where, out, snapshot):
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    status, _, error = cli("cohort", folder / where, "--layout", "simulated", "--out", folder / out)
    assert status == 2
    assert error.splitlines()[-1].replace(str(folder) + os.sep, "") == snapshot
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


def test_build_on_the_master_table_uses_nothing_from_after_triage(cli, tmp_path):
    cli("simulate", "--visits", 600, "--out", tmp_path / "raw")
    cli("cohort", tmp_path / "raw", "--layout", "simulated", "--stage", "all", "--out", tmp_path / "all.csv")
    (tmp_path / "study.toml").write_text(
        'data = "all.csv"\noutcome.variable = "outcome_admitted"\ncard.method = "classic"\n'
        "rivals = {models = [], published = []}\nreport = {parsimony = 0, bootstraps = 0}\n"
    )
    assert cli("build", tmp_path / "study.toml", "--out", tmp_path / "out")[0] == 0
    known = pd.read_csv(tmp_path / "all.variables.csv").query("role == 'predictor' and known_at == 'triage'")
    assert set(Scorecard.load(tmp_path / "out" / "card.json").variables) <= set(known["variable"])
