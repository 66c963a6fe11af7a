import os
import re
import shutil

import pandas as pd
import pytest

from autoscore import Scorecard, build, simulate_visits
from autoscore.study.settings import Study
from autoscore.study.stages import FILES, check_study, read_study
from tests.fit.reference import COHORT


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    COHORT[["age", "lactate", "systolic", "cancer", "died"]][:2000].to_csv(folder / "visits.csv", index=False)
    quick = {"bootstraps": 0, "parsimony": 0, "models": [], "variables": ["age", "lactate", "systolic"]}
    build(folder / "visits.csv", out=folder / "first", outcome="died", **quick)
    return folder


@pytest.fixture
def folder(built, tmp_path):
    """A copy of the build, in whose tune.toml the cut-offs of age are edited and an item is added."""
    shutil.copytree(built, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "first" / "tune.toml"
    text = re.sub(r'(?s)(\nvariable = "age".*?cuts = )\[.*?\]', r"\1[65]", path.read_text(encoding="utf-8"))
    path.write_text(text + '[[item]]\nvariable = "Cancer"\n', encoding="utf-8")
    return tmp_path


def test_tune_writes_a_build_that_can_be_repeated_and_tuned_again(folder, cli):
    status, out, _ = cli("tune", folder / "first" / "tune.toml", "--out", folder / "second")
    assert status == 0
    assert all(words in out for words in ("Before", "age: cut-offs 65", "cancer: added", "Calibration error"))
    assert all((folder / "second" / name).exists() for name in (*FILES, "tables/tuning.csv"))
    first, second = (Scorecard.load(folder / name / "card.json") for name in ("first", "second"))
    assert (second.item("age").cuts, second.origin.parent) == ((65,), first.version)
    assert second.development.patients == first.development.patients == 1600

    assert build(folder / "second" / "study.toml").card == second
    assert cli("tune", folder / "second", "--out", folder / "third")[0] == 0
    assert Scorecard.load(folder / "third" / "card.json").version == second.version


def test_a_danger_sign_on_another_column_is_added_and_outlasts_the_next_tuning(folder, cli):
    path = folder / "first" / "tune.toml"
    text = path.read_text(encoding="utf-8").removesuffix('[[item]]\nvariable = "Cancer"\n')
    path.write_text(text + '[[danger_sign]]\nvariable = "cancer"\nlevels = ["yes"]\n', encoding="utf-8")
    assert cli("tune", path, "--out", folder / "second")[0] == 0
    assert cli("tune", folder / "second", "--out", folder / "third")[0] == 0
    second, third = (Scorecard.load(folder / name / "card.json") for name in ("second", "third"))
    assert second.version == third.version
    patient = {"age": 20, "lactate": 1, "systolic": 130}
    assert [third.explain(patient | {"cancer": flag})["alert"].item() for flag in (1, 0)] == [True, False]


def test_test_rows_do_not_shape_the_tuned_card(folder, cli):
    cli("tune", folder / "first", "--out", folder / "plain")
    visits = pd.read_csv(folder / "visits.csv")
    study = Study.load(folder / "first" / "study.toml")
    visits.loc[check_study(study, read_study(study)).split.tests["test"], "age"] = 30
    visits.to_csv(folder / "other.csv", index=False)
    cli("tune", folder / "first", "--out", folder / "other", "--data", folder / "other.csv")
    assert Scorecard.load(folder / "other" / "card.json") == Scorecard.load(folder / "plain" / "card.json")


def test_mistakes_give_a_message_and_write_nothing(folder, cli, monkeypatch, snapshot):
    def refusal(arguments):
        status, _, error = cli("tune", *arguments.split())
        assert status == 2
        assert not (folder / "second").exists()
        return error.splitlines()[-1].replace(str(folder) + os.sep, "").replace(os.sep, "/")

    monkeypatch.chdir(folder)
    assert refusal("first --out first") == snapshot(name="the same folder")
    assert refusal("first/card.json --out second") == snapshot(name="the card")
    shutil.copy("first/tune.toml", folder)
    assert refusal("tune.toml --out second") == snapshot(name="a file alone")
    pd.read_csv("visits.csv")[::-1].to_csv("visits.csv", index=False)
    assert refusal("first --out second") == snapshot(name="other rows")


def test_a_default_card_with_signs_a_checklist_and_stray_children_is_tuned_twice(tmp_path, cli):
    visits = simulate_visits(2500, seed=1)
    visits.loc[:5, "age"] = 9
    visits.to_csv(tmp_path / "visits.csv", index=False)
    quick = {"bootstraps": 0, "parsimony": 0, "models": [], "published": [], "checklist": True}
    first = build(
        tmp_path / "visits.csv", out=tmp_path / "first", outcome="admitted", n_variables=3, **quick
    ).card
    assert first.applies_to and first.danger_signs and "checklist" in first.item_names
    unread = next(name for name in ("dbp", "visits_365d", "admissions_365d") if name not in first.all_inputs)
    with (tmp_path / "first/tune.toml").open("a", encoding="utf-8") as edits:
        edits.write(
            f'[[danger_sign]]\nvariable = "{unread}"\nat_most = 1\n[[item]]\nvariable = "temperature_c"\n'
        )
    for source, out in (("first", "second"), ("second", "third")):
        status, _, error = cli("tune", tmp_path / source, "--out", tmp_path / out)
        assert status == 0, error
    second, third = (Scorecard.load(tmp_path / name / "card.json") for name in ("second", "third"))
    assert (third.version, third.applies_to) == (second.version, first.applies_to)
    assert third.danger_signs[:-1] == first.danger_signs
    assert third.item("checklist").points == first.item("checklist").points
    assert third.explain({**visits.iloc[9], unread: 1})["alert"].item()
