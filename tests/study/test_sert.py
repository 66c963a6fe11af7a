import os
import re
import shutil
from dataclasses import replace
from importlib.util import find_spec

import pandas as pd
import pytest
from pypdf import PdfReader
from sklearn.metrics import roc_auc_score

from autoscore import Scorecard, build, build_cohort, published, sert
from autoscore.card.errors import Finding
from autoscore.evaluate.concerns import NO_BETTER_THAN_CHANCE
from autoscore.study.cohort import simulate_hospital
from autoscore.study.sert import cards as sert_cards
from autoscore.study.sert.run import write_set
from autoscore.study.stages import FILES
from autoscore.study.tune import tune
from tests.study.sert_plans import only_admission


@pytest.fixture(scope="module", autouse=True)
def one_process():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sert_cards, "n_threads", lambda: 1)
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A hospital so small that only admission has enough events."""
    folder = tmp_path_factory.mktemp("sert")
    simulate_hospital(folder / "hospital", 1200, seed=2)
    layout = folder / "hospital/layout.toml"
    layout.write_text(layout.read_text("utf-8").replace("Simulated hospital", "St <b>Elsewhere"), "utf-8")
    return folder


@pytest.fixture(scope="module")
def results(folder):
    return sert(folder / "hospital", layout=folder / "hospital/layout.toml", out=folder / "out", models=[])


def edited(folder, tmp_path, change):
    """Copy the hospital, with a change to its visits."""
    shutil.copytree(folder / "hospital", tmp_path / "hospital")
    visits = pd.read_csv(tmp_path / "hospital/visits.csv", dtype=str)
    change(visits).to_csv(tmp_path / "hospital/visits.csv", index=False)
    return tmp_path / "hospital"


def aurocs(results, cohort="test_1"):
    found = results.metrics.query("cohort == @cohort and metric == 'auroc'")
    return found.set_index("model")["estimate"]


def test_each_card_has_a_build_and_the_rest_are_skipped_with_the_reason(folder, results):
    assert list(results.built) == [("triage", "admitted"), ("ed", "admitted")]
    assert all(
        (folder / "out" / stage / "admitted" / name).exists() for stage in ("triage", "ed") for name in FILES
    )
    page = (folder / "out/index.html").read_text("utf-8")
    skipped = [each.skipped for each in results.cards if not each.card]
    assert len(skipped) == 9
    assert all("events" in reason and reason in page for reason in skipped)
    assert not (folder / "out/ward").exists()


def test_the_set_is_printed_and_every_link_leads_somewhere(folder, results):
    pages = PdfReader(folder / "out/cards.pdf").pages
    assert [page.extract_text()[:6] for page in pages] == ["SERT-1", "SERT-2"]
    page = (folder / "out/index.html").read_text("utf-8")
    links = set(re.findall(r'(?:href|src)="([^"]*)"', page))
    assert {"calculator.html", "cards.pdf", "ed/admitted/report.html"} <= links
    assert all(
        f'id="{link[1:]}"' in page if link[0] == "#" else (folder / "out" / link).is_file() for link in links
    )
    assert "<b>Elsewhere" not in page
    assert "&lt;b&gt;Elsewhere" in page


def test_figures_are_those_of_new_patients_in_each_year_with_the_latest_vital_signs(folder, results):
    with build_cohort(folder / "hospital", "simulated") as cohort:
        stage = cohort.stage("ed")
    year, patient = stage.visits["arrival"].dt.year, stage.visits["patient_id"]
    card = Scorecard.load(folder / "out/ed/admitted/card.json")
    assert card.development.patients == (year < 2019).sum()
    scores = {
        "scorecard": pd.Series(card.tally(stage.predictors).totals),
        "news2": pd.Series(published("news2").prediction(stage.vitals).score),
        "triage_level": -stage.visits["triage_level"].astype(float),
    }
    for name, tested in (("test_1", 2019), ("test_2", 2020)):
        found = aurocs(results.built["ed", "admitted"], name)
        assert {"mews", "news", "cart", "raps_partial", "rems_partial"} <= set(found.index)
        for model, score in scores.items():
            rows = (year == tested) & ~patient.isin(patient[year < 2019]) & score.notna()
            expected = roc_auc_score(stage.outcomes["outcome_admitted"][rows], score[rows])
            assert found[model] == pytest.approx(expected), model
    assert (
        aurocs(results.built["triage", "admitted"])["news2"]
        != aurocs(results.built["ed", "admitted"])["news2"]
    )


def test_cards_hold_only_what_can_be_read_off_at_their_stage(results):
    candidates = {key[0]: set(each.tables["ranking"]["variable"]) for key, each in results.built.items()}
    assert not any(name.startswith(("ed_", "ward_", "outcome_")) for name in candidates["triage"])
    assert not any(name.startswith(("ward_", "outcome_")) for name in candidates["ed"])
    assert not {"triage_level", "ethnicity", "patient_id", "arrival"} & candidates["ed"]
    assert "ed_heart_rate_mean" in candidates["ed"]
    items = [item for each in results.built.values() for item in each.card.items]
    assert not any(item.variable.endswith(("_mean", "_count", "_first", "_wait")) for item in items)
    assert not any("_" in item.title for item in items)
    labels = results.built["ed", "admitted"].tables["data_check"].set_index("variable")["label"]
    assert labels["heart_rate"] == "Heart rate, at triage"


def test_no_file_holds_an_identifier(folder, results):
    for path in (folder / "out").rglob("*.*"):
        if path.suffix != ".pdf":
            assert not re.search(r"[PVA]\d{7}", re.sub(r'base64,[^"]*', "", path.read_text("utf-8"))), path


def test_a_cards_study_file_repeats_it_after_a_move_and_it_can_be_tuned(folder, results, tmp_path):
    shutil.copytree(folder, tmp_path / "moved")
    first, again = tmp_path / "moved/out/ed/admitted", tmp_path / "moved/out/ed/again"
    build(first / "study.toml", out=again)
    for name in FILES:
        assert (again / name).read_bytes() == (first / name).read_bytes(), name
    assert (
        tune(first, out=tmp_path / "tuned").card.variables == results.built["ed", "admitted"].card.variables
    )


def test_a_card_no_better_than_chance_is_not_offered(folder, results, tmp_path):
    first, second = (each for each in results.cards if each.card)
    chance = Finding(NO_BETTER_THAN_CHANCE, "", "Not for use.", concern=True)
    marked = replace(first, results=first.results.adding(findings=[chance]))
    written = write_set(tmp_path, replace(results, cards=(marked, second)))
    assert [page.extract_text()[:6] for page in PdfReader(tmp_path / "cards.pdf").pages] == ["SERT-2"]
    assert "SERT-1" not in (tmp_path / "calculator.html").read_text("utf-8")
    page = (tmp_path / "index.html").read_text("utf-8")
    assert "Not offered" in page and written.concerns[0] in page and 'id="triage-admitted"' not in page


def test_the_measurements_are_recognised_so_that_signs_and_ranges_apply(results):
    card = results.built["ed", "admitted"].card
    assert card.explain(dict.fromkeys(card.variables) | {"ed_sbp_last": 60})["alert"].item()


def test_several_processes_give_the_same_results(folder, results, monkeypatch, tmp_path):
    monkeypatch.setattr(sert_cards, "n_threads", lambda: 2)
    monkeypatch.chdir(folder)
    again = sert("hospital", layout="hospital/layout.toml", out="again", models=[])
    pd.testing.assert_frame_equal(again.metrics, results.metrics)
    for name in ("index.html", "ed/admitted/card.json", "ed/admitted/study.toml"):
        assert (folder / "again" / name).read_bytes() == (folder / "out" / name).read_bytes(), name


def test_the_lstm_is_trained_as_a_further_rival(folder, needs, monkeypatch):
    only_admission(monkeypatch, "ed")
    needs(find_spec("torch"), "PyTorch")
    found = sert(folder / "hospital", layout="simulated", models=["lasso"], lstm=True, test_from="2019-01-01")
    assert aurocs(found.built["ed", "admitted"], "test")[["lstm", "lasso"]].min() > 0.62


def test_named_triage_classes_are_compared_only_once_their_order_is_given(
    folder, results, tmp_path, monkeypatch
):
    only_admission(monkeypatch)
    colours = dict(zip("12345", ["Red", "Orange", "Yellow", "Green", "Blue"], strict=True))
    hospital = edited(
        folder, tmp_path, lambda rows: rows.assign(triage_level=rows["triage_level"].map(colours))
    )
    unordered = sert(hospital, layout="simulated", models=[])
    assert "`triage_levels`" in unordered.concerns[0]
    assert "triage_level" not in {
        *unordered.metrics["model"],
        *unordered.cards[0].results.tables["ranking"]["variable"],
    }
    ordered = sert(hospital, layout="simulated", models=[], triage_levels=list(colours.values()))
    assert (
        aurocs(ordered.cards[0].results)["triage_level"] == aurocs(results.cards[0].results)["triage_level"]
    )


@pytest.mark.parametrize("period", [True, False])
def test_shifted_dates_split_by_period_or_by_patient_and_never_by_arrival(
    folder, tmp_path, monkeypatch, period
):
    only_admission(monkeypatch)

    def with_periods(visits):
        groups = {0: "2008 - 2010", 1: "2008 - 2010", 2: "2008 - 2010", 3: "2011 - 2013", 4: "2014 - 2016"}
        return visits.assign(era=(visits["patient_id"].str[1:].astype(float) % 5).map(groups))

    hospital = edited(folder, tmp_path, with_periods)
    text = (hospital / "layout.toml").read_text("utf-8")
    text = text.replace("follow_up_ends = 2020-12-31", 'times = "shifted dates"\nfollow_up_days = 365')
    if period:
        patients = with_periods(pd.read_csv(hospital / "patients.csv", dtype=str))
        patients.to_csv(hospital / "patients.csv", index=False)
        text = text.replace("[patients]", '[patients]\nperiod = "era"')
    (hospital / "layout.toml").write_text(text, "utf-8")
    found = sert(hospital, layout=hospital / "layout.toml", models=[])
    cohorts = {name for name in found.metrics["cohort"] if "complete" not in name}
    assert cohorts == ({"test_1", "test_2"} if period else {"test"})
    assert ("before 2011" if period else "at random") in found.split
    assert "alerts_per_day" not in set(found.metrics["metric"])


@pytest.mark.parametrize(
    "options",
    [
        "--test-from 2031-01-01",
        "--test-from never",
        "--model magic",
        "--n-variables 0",
        "--triage-level 1 --triage-level 2",
    ],
)
def test_a_mistake_gives_status_2_and_a_message_and_writes_nothing(folder, tmp_path, cli, options, snapshot):
    status, _, error = cli(
        "sert", folder / "hospital", "--layout", "simulated", "--out", tmp_path / "out", *options.split()
    )
    assert status == 2
    assert error.splitlines()[-1].replace(str(folder) + os.sep, "") == snapshot
    assert not (tmp_path / "out").exists()


def test_absent_tables_skip_what_needs_them(folder, tmp_path):
    hospital = edited(folder, tmp_path, lambda visits: visits.head(60))
    for name in ("admissions", "ward_moves", "treatments"):
        (hospital / f"{name}.csv").unlink()
    found = sert(hospital, layout="simulated", out=tmp_path / "out")
    reasons = {(each.stage, each.outcome): each.skipped for each in found.cards}
    assert "do not show this outcome" in reasons["triage", "icu"]
    assert "do not reach this stage" in reasons["ward", "death_7d"]
    assert "Too few" in reasons["triage", "admitted"]
    assert list(pd.read_csv(tmp_path / "out/metrics.csv"))[:3] == ["stage", "outcome", "model"]


def test_the_lstm_is_refused_for_a_plain_table(refused):
    with refused():
        build(pd.DataFrame({"died": [0, 1]}), outcome="died", lstm=True)


def test_the_mimic_demo_is_too_small_for_any_card_and_the_page_says_why(real_data, tmp_path, cli):
    tables = real_data / "raw/mimic_iv_ed_demo"
    status, printed, _ = cli("sert", tables, "--layout", "mimic-iv-ed", "--out", tmp_path)
    assert (status, "No card could be made" in printed) == (0, True)
    page = (tmp_path / "index.html").read_text("utf-8")
    assert page.count("Skipped. Too few") == 11
    assert "cards.pdf" not in page
