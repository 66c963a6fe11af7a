"""Files as a release saved them. They are never regenerated: a new format brings a migration instead."""

from pathlib import Path

import pandas as pd
import pytest

from autoscore import Scorecard, build

HERE = Path(__file__).parent
PATIENTS = pd.read_csv(HERE.parent / "reference/cohort.csv", nrows=6)


@pytest.mark.parametrize(
    ("name", "version", "totals", "first_risks"),
    [
        ("binary", "f91f37f6", [6, 9, 14, 15, 8, 6], [0.038898]),
        ("ordinal", "b8164c30", [4, 5, 8, 10, 6, 4], [0.761285, 0.193715, 0.045]),
        ("survival", "f3665fdd", [4, 6, 10, 11, 5, 7], [0.068497, 0.322546]),
    ],
)
def test_a_card_of_format_1_gives_the_same_scores(name, version, totals, first_risks):
    card = Scorecard.load(HERE / f"format-1/{name}.json")
    assert card.version == version
    assert card.total(PATIENTS).tolist() == totals
    assert pd.DataFrame(card.risk(PATIENTS)).iloc[0].tolist() == first_risks


def test_a_study_of_format_1_is_still_obeyed():
    results = build(HERE / "format-1/study.toml", models=[], parsimony=0, bootstraps=0)
    assert len(results.card.items) == 3
    assert results.card.item("age").cuts == (50, 65, 80)
    assert results.card.actions[0].name == "Any"
    assert "sodium" in set(results.metrics["model"])


def test_cards_of_format_2_give_the_same_scores():
    news2, wells = (Scorecard.load(HERE / f"format-2/{name}.json") for name in ("news2", "wells_pe"))
    assert (news2.version, wells.version) == ("f5d2d075", "c00b4292")
    patient = {"resp_rate": 22, "spo2": 95, "spo2_scale": 2, "on_oxygen": None, "fio2": 0.28, "sbp": 90.5}
    patient |= {"heart_rate": 101, "acvpu": None, "gcs": 14, "temp_c": 37}
    assert news2.points(patient).iloc[0].tolist() == [2, 2, 2, 2, 1, 3, 0]
    assert news2.explain(patient)["danger_signs"].item().startswith("Consciousness")
    assert wells.total(dict.fromkeys(wells.variables, "yes") | {"heart_rate": 101}).item() == 12.5
