import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import brier_score_loss, roc_auc_score

from autoscore import AutoScore, OrdinalAutoScore, Scorecard, SurvivalAutoScore, fine_tune
from autoscore.fit.tuning.edits import Edits, edits_text
from tests.fit.reference import RESULTS, TRAIN

pytestmark = pytest.mark.filterwarnings("ignore::autoscore.card.errors.AutoScoreWarning")

X = TRAIN[["age", "lactate_gaps", "lactate", "systolic", "arrival", "pulse", "cancer"]]
DIED = TRAIN["died"]
ITEMS = ["age", "lactate_gaps", "systolic", "arrival"]


@pytest.fixture(scope="module")
def card():
    return AutoScore(variables=ITEMS).fit(X, DIED).card_


@pytest.fixture
def tune(tmp_path):
    """Tune through the file: each keyword is an item, with lines to replace; a bare key deletes."""

    def call(card, top="", end="", **items):
        text = edits_text(card)
        for variable, lines in {"": top, **items}.items():
            start = text.index(f'\nvariable = "{variable}"') if variable else 0
            for line in lines.splitlines():
                pattern = rf"(?m)^{line.split()[0]} =.*"
                if line.startswith("level_labels"):
                    pattern, line = "(?m)^keep_points", f"{line}\nkeep_points"
                text = text[:start] + re.sub(pattern, line if "=" in line else "", text[start:], count=1)
        (tmp_path / "tune.toml").write_text(text + end, encoding="utf-8-sig", newline="\r\n")
        return fine_tune(card, X, DIED, tmp_path / "tune.toml")

    return call


def test_an_unedited_file_gives_the_same_card(card, tune):
    tuned = tune(card)
    assert tuned.card.version == tuned.card.origin.parent == card.version
    assert tuned.table["change"].tolist() == [0, 0]
    assert "unchanged" in {finding.kind for finding in tuned.findings}


def test_an_added_item_has_no_cut_off_that_changes_nothing(card):
    tuned = fine_tune(card, X, DIED, add=["pulse", "lactate"])
    assert all(a != b for name in ("pulse", "lactate") for a, b in pairwise(tuned.card.item(name).points))
    assert "unchanged" not in {finding.kind for finding in tuned.findings}


def test_words_change_no_points(card, tune):
    tuned = tune(
        card,
        top='name = "Ward score"\npopulation = "Adults"\nalert_from = 3',
        age='label = "Âge"\nunit = "ans"',
        arrival='level_labels = { Walk_in = "On foot" }',
        end='[[action]]\nlowest = 5\nname = "High"\naction = "Call the registrar"',
    )
    new = tuned.card
    assert new.points(X).equals(card.points(X))
    assert (new.name, new.population, new.item("age").heading) == ("Ward score", "Adults", "Âge (ans)")
    assert new.item("arrival").level_labels == {"walk_in": "On foot"}
    assert (new.threshold.total, new.action_of(9).action) == (3, "Call the registrar")
    assert "unit_changed" in [finding.kind for finding in tuned.findings]
    assert tune(new).card.version == new.version


@given(st.text(max_size=20))
@settings(max_examples=25)
def test_any_text_survives_the_file(tmp_path_factory, text):
    level = text if text.strip() else "x"
    card = Scorecard(
        name=text, items=[{"variable": level, "label": text, "groups": [[level]], "points": [0]}]
    )
    path = tmp_path_factory.mktemp("edits") / "tune.toml"
    path.write_bytes(edits_text(card).encode())
    edits = Edits.load(path)
    assert (edits.name, edits.item[0].label, edits.item[0].groups) == (text, text, ((level,),))


def test_new_cut_offs_are_kept_and_get_points_on_the_same_scale(card, tune):
    tuned = tune(card, age="cuts = [50.5, 80]")
    age = tuned.card.item("age")
    assert age.cuts == (50.5, 80)
    assert 0 == age.points[0] < age.points[1] < age.points[2] <= 9
    earlier = card.points(X)["age"].groupby(np.digitize(X["age"], age.cuts)).mean()
    assert np.abs(earlier - earlier[0] - list(age.points)).max() < 1
    assert tuned.card.items[1:] == card.items[1:]
    assert tuned.table["edit"].tolist() == ["Before", "age: cut-offs 50.5, 80", "After all edits"]


def test_given_points_are_kept_now_and_in_the_next_tuning(card, tune):
    first = tune(card, age="cuts = [65]\npoints = [0, 15]", lactate_gaps="not_recorded = 0").card
    second = tune(first, systolic="cuts = [100]").card
    for each in (first, second):
        assert each.item("age").points == (0, 15)
        assert (each.item("lactate_gaps").missing, each.item("lactate_gaps").missing_rule) == (0, "given")


def test_costs_equal_scikit_learn_and_each_edit_is_judged_alone(card):
    tuned = fine_tune(card, X, DIED, drop=["age"], add=["Cancer"])
    table = tuned.table.set_index("edit")
    assert tuned.card.variables == [*card.variables[1:], "cancer"]
    assert table.loc["age: dropped", "change"] < -0.02 < 0 < table.loc["cancer: added", "change"]
    for row, each in {"Before": card, "After all edits": tuned.card}.items():
        assert table.loc[row, "estimate"] == pytest.approx(roc_auc_score(DIED, each.total(X)))
        assert table.loc[row, "brier"] == pytest.approx(brier_score_loss(DIED, each.risk(X)))
    assert tuned.card.risk(X).mean() == pytest.approx(DIED.mean(), abs=1e-4)
    assert len(tuned.plot().axes[0].patches) == 3


def test_new_cut_offs_on_a_classic_card_equal_rs_fine_tuning():
    expected = RESULTS["given_cuts"]
    card = AutoScore(method="classic", variables=list(expected["items"])).fit(X, DIED).card_
    cuts = {name: item["cuts"] for name, item in expected["items"].items() if "cuts" in item}
    tuned = fine_tune(card, X, DIED, cuts=cuts).card
    assert [list(tuned.item(name).points) for name in cuts] == [
        expected["items"][name]["points"] for name in cuts
    ]


def test_a_classic_card_keeps_its_scale_beside_given_points():
    card = AutoScore(method="classic", variables=ITEMS).fit(X, DIED).card_
    tuned = fine_tune(card, X, DIED, points={"arrival": [10, 0, 0]}, add=["cancer"]).card
    assert tuned.item("arrival").points == (10, 0, 0)
    assert abs(tuned.item("age").max_points - card.item("age").max_points) <= 3
    assert 8 < tuned.item("cancer").max_points < 20


@given(st.lists(st.integers(50, 140), min_size=1, max_size=7, unique=True).map(sorted))
@settings(max_examples=10)
def test_refitted_points_obey_the_cards_constraints(cuts):
    model = AutoScore(variables=ITEMS, preset="ward", max_score=8, shapes={"systolic": "falling"})
    tuned = fine_tune(
        model.fit(X, DIED).card_, X, DIED, cuts={"systolic": cuts, "pulse": cuts}, add=["cancer"]
    ).card
    assert max(item.max_points for item in tuned.items) <= 3
    assert tuned.max_total <= 8
    assert (np.diff(tuned.item("systolic").points) <= 0).all()
    rises = [step > 0 for step in np.diff(tuned.item("pulse").points) if step]
    assert sum(first != second for first, second in pairwise(rises)) <= 1


@pytest.mark.parametrize(
    ("estimator", "outcome"), [(OrdinalAutoScore, "severity"), (SurvivalAutoScore, ["days", "event"])]
)
def test_graded_and_survival_cards_are_tuned_alike(estimator, outcome):
    card = estimator(variables=ITEMS).fit(X, TRAIN[outcome]).card_
    groups = (("walk_in", "referral"), ("ambulance",))
    tuned = fine_tune(card, X, TRAIN[outcome], cuts={"age": [65]}, groups={"arrival": groups})
    assert (tuned.card.outcome, tuned.card.item("arrival").groups) == (card.outcome, groups)
    assert tuned.card.item("age").points[1] > 1
    assert -0.04 < tuned.table["change"].iloc[-1] < 0
    assert tuned.table["calibration_error"].max() < 0.04


MISTAKES = {
    "too few points": {"age": "points = [0, 1]"},
    "no zero": {"age": "cuts = [65]\npoints = [2, 3]\nnot_recorded = 2"},
    "falling cuts": {"age": "cuts = [80, 50]"},
    "half a point": {"age": "cuts = [65]\npoints = [0, 1.5]"},
    "not toml": {"age": "label = Age"},
    "level left out": {"arrival": 'groups = [["walk_in"], ["ambulanse", "referral"]]'},
    "another card": {"top": 'card = "0ther"'},
    "stray action": {"end": "lowest = 0"},
    "misspelt key": {"end": "Points = [0, 1]"},
    "overlapping actions": {"end": '[[action]]\nlowest = 0\nname = "a"\n' * 2},
    "alert too high": {"top": "alert_from = 99"},
    "unknown column": {"end": '[[item]]\nvariable = "puls"'},
    "item twice": {"end": '[[item]]\nvariable = "age"'},
    "cuts of levels": {"end": '[[item]]\nvariable = "cancer"\ncuts = [1]'},
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistakes_in_the_file_are_named(card, tune, mistake, refused):
    with refused():
        tune(card, **MISTAKES[mistake])


def test_deleting_given_points_has_them_fitted_again(card, tune):
    given = fine_tune(card, X, DIED, points={"arrival": [0] * len(card.item("arrival").points)}).card
    assert given.item("arrival").max_points == 0
    assert tune(given, arrival="points").card.item("arrival").max_points > 0


def test_a_card_written_by_hand_gets_its_risks_from_the_rows_that_it_scores():
    card = Scorecard(items=[{"variable": "lactate_gaps", "cuts": [2], "points": [0, 2]}])
    tuned = fine_tune(card, X, DIED).card
    assert tuned.items == card.items
    assert tuned.risk_of(0).item() == pytest.approx(DIED[X["lactate_gaps"] < 2].mean(), abs=1e-4)
