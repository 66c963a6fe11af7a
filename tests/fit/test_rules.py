"""Whatever tuning or recalibration refits obeys the bedside rules, however the data run."""

import numpy as np
import pandas as pd
import pytest

from autoscore import AutoScore, fine_tune, recalibrate

pytestmark = pytest.mark.filterwarnings("ignore::autoscore.card.errors.AutoScoreWarning")

# A normal value, and then worse and worse ones as far as a danger sign.
PATHS = [
    ("heart_rate", [70, 59, 50, 40]),
    ("heart_rate", [70, 90, 100, 115, 131]),
    ("resp_rate", [15, 11, 8]),
    ("resp_rate", [15, 20, 23, 25]),
    ("sbp", [130, 110, 100, 90]),
    ("spo2", [98, 95, 93, 91]),
    ("acvpu", list("AVPU")),
]
NORMAL = {"age": 50} | {name: values[0] for name, values in PATHS}


def table(seed, *, perverse, ages=(18, 95), n=1500):
    """In a perverse table abnormal values, and gaps, go with lower risk."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": random.integers(*ages, n),
            "heart_rate": random.normal(88, 14, n).round().clip(52),
            "resp_rate": random.normal(18, 3.5, n).round().clip(11),
            "sbp": random.normal(130, 20, n).round(),
            "spo2": (100 - random.exponential(3, n)).round().clip(75),
            "acvpu": random.choice(list("AVP"), n, p=[0.9, 0.07, 0.03]),
        }
    )
    worse = [
        (X["heart_rate"] - 88) / 14,
        (X["resp_rate"] - 18) / 3.5,
        (130 - X["sbp"]) / 20,
        (97 - X["spo2"]) / 3,
    ]
    effects = random.uniform(*((-0.8, 0.3) if perverse else (0.4, 0.8)), 5)
    gaps = random.random(X.shape) < [0, 0.1, 0.1, 0.01, 0.1, 0.1]
    risk = effects @ np.array([*worse, 2 * (X["acvpu"] != "A")]) + X["age"] / 30 - perverse * gaps.sum(axis=1)
    return X.mask(gaps), (risk + random.logistic(size=n) > 2.5).rename("died")


def broken(card, X):
    """Name the items that break rule 1 or 3."""

    def points(name, values):
        return card.points(pd.DataFrame([NORMAL | {name: value} for value in values]))[name].tolist()

    names = set()
    for name, values in (path for path in PATHS if path[0] in card.item_names):
        along = points(name, values)
        typical, gap = points(name, ["A" if name == "acvpu" else X[name].median(), None])
        if (
            along != sorted(along)
            or along[-1] <= along[0]
            or not typical <= gap <= max(card.item(name).points)
        ):
            names.add(name)
    return names


@pytest.fixture(scope="module")
def card():
    return (
        AutoScore(variables=["age", "heart_rate", "resp_rate", "spo2"]).fit(*table(0, perverse=False)).card_
    )


@pytest.mark.parametrize("seed", range(6))
def test_refitted_and_added_items_obey_the_rules_and_given_cut_offs_are_kept(card, seed):
    X, y = table(seed, perverse=seed % 3 > 0)
    cuts = {"heart_rate": [41, 51, 91, 111 + seed, 131], "spo2": [88 + seed % 3, 92, 96]}
    tuned = fine_tune(card, X, y, cuts=cuts, add=["sbp", "acvpu"]).card
    assert not broken(tuned, X)
    assert all(list(tuned.item(name).cuts) == given for name, given in cuts.items())
    assert not any(120 < cut <= 139 for cut in tuned.item("sbp").cuts)
    assert min(np.diff(tuned.item("sbp").cuts), default=10) >= 10


@pytest.mark.parametrize("seed", range(3))
def test_new_points_obey_the_rules(card, seed):
    X, y = table(seed, perverse=True)
    assert not broken(recalibrate(card, X.assign(died=y), outcome="died", depth="points").card, X)


def test_a_clinicians_breach_is_kept_and_named_in_tuning_and_in_recalibration(card):
    X, y = table(0, perverse=False)
    tuned = fine_tune(card, X, y, cuts={"spo2": [92, 96]}, points={"spo2": [1, 3, 0]})
    again = recalibrate(tuned.card, X.assign(died=y), outcome="died", depth="points")
    for result in (tuned, again):
        assert result.card.item("spo2").points == (1, 3, 0)
        assert "spo2" in [each.variable for each in result.findings if each.kind == "bedside_breach"]


@pytest.mark.parametrize("settings", [{"bedside_rules": False}, {"method": "classic"}])
def test_a_card_made_without_the_rules_stays_free(settings):
    X, y = table(2, perverse=True)
    card = AutoScore(variables=["age", "heart_rate", "spo2"], **settings).fit(X, y).card_
    moved = recalibrate(card, X.assign(died=y), outcome="died", depth="points").card
    for parent in (card, moved):
        assert "heart_rate" in broken(fine_tune(parent, X, y, cuts={"heart_rate": [41, 91, 131]}).card, X)


def test_adult_norms_stay_off_a_childrens_card_that_does_not_read_age():
    X, y = table(1, perverse=False, ages=(1, 15))
    card = AutoScore(variables=["heart_rate", "spo2"]).fit(X, y).card_
    tuned = fine_tune(card, X.drop(columns="age"), y, cuts={"heart_rate": [41, 91]}).card
    assert tuned.item("heart_rate").points[:2] == (0, 0)
