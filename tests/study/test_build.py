import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from autoscore import Scorecard, build, simulate_visits
from autoscore.study.settings import Study
from autoscore.study.stages import FILES, check_study, read_study

QUICK = {"models": [], "parsimony": 0, "bootstraps": 0}


def prepare(study, table=None):
    return check_study(study, read_study(study, table))


@pytest.fixture(scope="module")
def visits():
    return simulate_visits(3000, seed=1)


@pytest.fixture(scope="module")
def built(tmp_path_factory, visits):
    folder = tmp_path_factory.mktemp("build")
    visits.to_csv(folder / "visits.csv", index=False)
    results = build(folder / "visits.csv", outcome="admitted", out=folder / "out", name="<b>Ours</b>")
    return folder, results


def test_a_build_writes_every_file_and_the_metrics_in_their_shape(built):
    folder, results = built
    assert all((folder / "out" / name).stat().st_size for name in FILES)
    assert Scorecard.load(folder / "out/card.json") == results.card
    metrics = pd.read_csv(folder / "out/metrics.csv")
    assert list(metrics) == ["model", "cohort", "metric", "estimate", "lower", "upper", "n", "events"]
    assert not metrics.duplicated(["model", "cohort", "metric"]).any()
    compared = metrics.query("cohort == 'test' and metric == 'auroc'")["model"]
    assert {"scorecard", "news2", "mews", "gradient_boosting", "triage_level"} <= set(compared)
    assert "triage_level" not in results.card.variables


def test_the_reported_auroc_is_the_saved_cards_on_the_test_rows(built):
    folder, results = built
    prepared = prepare(Study.load(folder / "out/study.toml"))
    rows = prepared.dataset.table.iloc[prepared.split.tests["test"]]
    expected = roc_auc_score(rows["admitted"], results.card.tally(rows).totals)
    assert results.metrics["estimate"].iloc[0] == pytest.approx(expected)


def test_the_report_is_self_contained_and_keeps_users_text_as_text(built):
    page = (built[0] / "out/report.html").read_text(encoding="utf-8")
    assert not re.search(r'(src|href)="(?!#|data:)', page)
    assert "<b>Ours" not in page
    assert "&lt;b&gt;Ours" in page
    assert all(words in page for words in ("Verdict", "Table 1", "TRIPOD+AI", "To complete"))


def test_the_study_file_repeats_the_build_after_both_have_moved(built, tmp_path, cli):
    shutil.copytree(built[0], tmp_path / "moved")
    status, *_ = cli("build", tmp_path / "moved/out/study.toml", "--out", tmp_path / "moved/again")
    assert status == 0
    for name in sorted(set(FILES) - {"report.html"}):  # The first report says how the patient was found.
        assert (tmp_path / "moved/again" / name).read_bytes() == (built[0] / "out" / name).read_bytes(), name


def test_an_edited_study_file_in_the_output_folder_is_obeyed_and_kept(visits, tmp_path):
    visits.to_csv(tmp_path / "visits.csv", index=False)
    text = (
        'data = "visits.csv"  # mine\noutcome.variable = "admitted"\ncard.n_variables = 2\n'
        "rivals.models = []\nreport = {parsimony = 0, bootstraps = 0}\n"
    )
    (tmp_path / "study.toml").write_text(text)
    assert len(build(tmp_path / "study.toml", out=tmp_path).card.items) == 2
    assert (tmp_path / "study.toml").read_text() == text


def test_test_rows_influence_nothing(visits):
    settings = {"outcome": "admitted", "date": "arrival", **QUICK}
    split = prepare(Study.of(settings), visits).split
    tested = np.concatenate(list(split.tests.values()))
    spoiled = visits.copy()
    for name in ("age", "heart_rate", "sbp", "admitted"):
        spoiled.loc[tested, name] = np.random.default_rng(0).permutation(visits[name].iloc[tested])
    spoiled.loc[tested, "complaint"] = visits["complaint"].iloc[0]
    assert build(spoiled, **settings).card == build(visits, **settings).card


def test_returning_patients_are_never_both_fitted_and_tested_even_if_not_named(visits):
    prepared = prepare(Study.of({"outcome": "admitted"}), visits)
    patients = prepared.dataset.table["patient_id"]
    assert prepared.study.patient == "patient_id"
    assert not set(patients.iloc[prepared.split.development]) & set(
        patients.iloc[prepared.split.tests["test"]]
    )


def test_no_output_holds_an_identifier(visits, tmp_path):
    named = visits.assign(
        patient_id="MRN" + visits["patient_id"].astype(str), note=[f"Zed{at} called" for at in visits.index]
    )
    build(named, outcome="admitted", out=tmp_path, **QUICK)
    for path in filter(lambda path: path.is_file() and path.suffix != ".pdf", tmp_path.rglob("*")):
        text = re.sub(r'base64,[^"]*', "", path.read_text(encoding="utf-8"))
        assert not re.search(r"MRN\w|Zed\d", text), path


def test_on_a_small_table_the_bootstrap_gives_the_headline(visits):
    results = build(visits.head(500), outcome="admitted", n_variables=3, models=[], parsimony=0)
    assert "corrected for optimism in 200 bootstraps" in results.verdict[0]
    assert "bootstrap" in set(results.metrics["cohort"])


def test_each_test_period_and_other_outcome_is_reported(visits, tmp_path):
    years = sorted(visits["arrival"].dt.year.unique())
    table = visits.drop(columns="patient_id").assign(urgent=visits["triage_level"] <= 2)
    periods = [f"{year}-01-01" for year in years[-2:]]
    results = build(
        table,
        outcome="admitted",
        date="arrival",
        test_from=periods,
        other_outcomes=["urgent"],
        out=tmp_path,
        **QUICK,
    )
    assert {"test_1", "test_2"} <= set(results.metrics["cohort"])
    assert set(results.tables["outcomes"]["outcome"]) >= {"urgent"}
    assert "urgent" not in set(results.tables["ranking"]["variable"])
    assert "test period 2" in results.verdict[0]


@pytest.mark.parametrize(
    ("settings", "metric", "risks"),
    [
        ({"outcome": "severity", "grades": [1, 2, 3]}, "mean_auroc", ["risk_1", "risk_2", "risk_3"]),
        (
            {"outcome": "event", "follow_up": "days", "horizons": [30, 180]},
            "harrell_c",
            ["risk_30", "risk_180"],
        ),
    ],
)
def test_graded_and_survival_outcomes_are_built_the_same_way(request, tmp_path, settings, metric, risks):
    cohort = pd.read_csv(request.config.rootpath / "tests/reference/cohort.csv")
    others = [name for name in ("died", "severity", "days", "event") if name not in settings.values()]
    results = build(cohort, out=tmp_path, ignore=others, parsimony=3, bootstraps=10, **settings)
    assert list(Scorecard.load(tmp_path / "card.json").risk(cohort)) == risks
    found = results.metrics.query("cohort == 'test' and metric == @metric").set_index("model")["estimate"]
    assert found["scorecard"] > 0.62
    assert found["gradient_boosting"] > 0.62


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--outcome admited",
        "--outcome sex",
        "--outcome admitted --ignore nothing",
        "--outcome admitted --ignore age --require age",
        "--outcome admitted --n-variables 0",
        "--outcome admitted --n-variables six",
        "--outcome admitted --test-from 2020-01-01",
        "--outcome admitted --model magic",
    ],
)
def test_a_mistake_gives_status_2_and_a_message_and_writes_nothing(built, tmp_path, cli, options, snapshot):
    status, _, error = cli("build", built[0] / "visits.csv", "--out", tmp_path / "out", *options.split())
    assert status == 2
    assert error.splitlines()[-1].replace(str(built[0]) + os.sep, "") == snapshot
    assert not (tmp_path / "out").exists()


def test_an_unknown_keyword_is_refused(visits, refused):
    with refused():
        build(visits, outcome="admitted", n_variable=3)


def test_nhamcs_gives_a_card_of_triage_facts_with_identifiers_and_outcomes_left_in(real_data):
    results = build(real_data / "nhamcs_2010.csv.gz", outcome="admitted", **QUICK)
    barred = {
        "visit_id",
        "hospital_id",
        "critical",
        "died",
        "fold",
        "survey_weight",
        "race",
        "payer",
        "triage_level",
    }
    assert not barred & set(results.tables["ranking"]["variable"])
    assert results.metrics["estimate"].iloc[0] > 0.79


def test_the_published_ktas_file_builds_as_it_is(real_data):
    later = [
        "Diagnosis in ED",
        "Length of stay_min",
        "KTAS duration_min",
        "KTAS_expert",
        "Error_group",
        "mistriage",
    ]
    path = real_data / "raw/ktas_as_published.csv"
    results = build(path, outcome="Disposition", event=[2, 3, 5, 6, 7], ignore=later, **QUICK)
    assert "Age" in results.card.variables
    assert "Saturation" not in results.card.variables  # It is recorded at one of the two hospitals.
    assert results.metrics["estimate"].iloc[0] > 0.7


def test_a_tuned_card_is_not_tested_on_another_split(built, refused):
    folder, _ = built
    with refused():
        build(folder / "visits.csv", outcome="admitted", tuned_card=str(folder / "out/card.json"), seed=1)
