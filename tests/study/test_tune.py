import os
import re
import shutil

import pandas as pd
import pytest

from autoscore import Scorecard, build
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
