import warnings

import numpy as np
import pandas as pd
import pytest

from autoscore import AutoScore, OrdinalAutoScore, Scorecard, SurvivalAutoScore, build
from autoscore.card.risk import Outcome
from autoscore.fit.declared import DeclaredColumns
from autoscore.fit.derive import checked_inputs
from autoscore.fit.items import column_totals
from autoscore.fit.search.search import search_items
from autoscore.fit.settings import CardSettings
from autoscore.study.tune import tune

pytestmark = pytest.mark.filterwarnings("ignore::autoscore.card.errors.AutoScoreWarning")

FLAGS = ["diabetes", "copd", "cancer"]
ITEMS = {
    "shock_index": {"ratio": ["Heart Rate", "sbp"], "label": "Shock index"},
    "diseases": {"count": FLAGS},
    "hypoxic": {"any": ["on_oxygen", {"variable": "spo2", "at_most": 91}]},
}


def visits(n=4000):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": random.integers(18, 95, n),
            "heart_rate": random.normal(90, 20, n).round().clip(30),
            "sbp": random.normal(125, 25, n).round().clip(50),
            "spo2": random.integers(88, 101, n),
            **{name: (random.random(n) < 0.3).astype(int) for name in [*FLAGS, "on_oxygen", "walked"]},
        }
    )
    risk = 3 * X["heart_rate"] / X["sbp"] + 0.6 * X[FLAGS].sum(axis=1) + X["age"] / 40 - X["walked"]
    risk += (X["on_oxygen"] == 1) | (X["spo2"] <= 91)
    X = X.mask(random.random(X.shape) < 0.05)
    X.loc[:2, "sbp"] = X.loc[2:3, "heart_rate"] = 0
    return X, risk + random.logistic(size=n)


X, LATENT = visits()
DIED = LATENT > 6


@pytest.mark.parametrize("method", ["optimized", "classic"])
@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (AutoScore, DIED),
        (OrdinalAutoScore, np.digitize(LATENT, [4, 6])),
        (SurvivalAutoScore, pd.DataFrame({"days": np.exp(8 - LATENT).clip(upper=30), "died": LATENT > 4.6})),
    ],
)
def test_declared_items_are_on_the_card_for_every_outcome_and_method(estimator, y, method):
    card = estimator(items=ITEMS, method=method, n_variables=4).fit(X, y).card_
    shock, diseases, hypoxic = map(card.item, ITEMS)
    assert (shock.kind, diseases.kind, hypoxic.kind, shock.label) == (
        "ratio",
        "count",
        "highest",
        "Shock index",
    )
    assert all(item.max_points for item in card.items)
    assert method == "classic" or list(shock.points) == sorted(shock.points)
    assert Scorecard.model_validate_json(card.to_json()) == card


def test_the_card_scores_each_patient_as_the_search_did_with_gaps_and_zeros():
    dataset, settings = checked_inputs(X, DIED, CardSettings.of(items=ITEMS), Outcome())
    declared = DeclaredColumns(dataset, settings)
    fitted = column_totals(search_items(declared.dataset, declared.settings).items, declared.dataset.columns)
    with warnings.catch_warnings(action="ignore"):
        totals = AutoScore(items=ITEMS).fit(X, DIED).card_.total(X)
    assert totals.index[totals.isna()].tolist() == [2]  # 0 divided by 0.
    assert totals.drop(2).tolist() == np.delete(fitted, 2).tolist()


def test_the_settings_of_a_column_apply_to_a_declared_item():
    model = AutoScore(
        items=ITEMS,
        variables=["age", "shock_index", "hypoxic"],
        cuts={"shock_index": [0.7, 0.9]},
        points={"shock_index": [0, 1, 4], "hypoxic": [0, 2]},
    )
    card = model.fit(X, DIED).card_
    assert card.item_names == ["age", "shock_index", "hypoxic"]
    assert [item.points for item in card.items[1:]] == [(0, 1, 4), (2, 0)]
    assert card.items[1].cuts == (0.7, 0.9)


@pytest.mark.parametrize("method", ["optimized", "classic"])
def test_an_excluded_column_still_serves_an_item(method):
    model = AutoScore(items=ITEMS, exclude=["sbp", "heart_rate", "diseases"], method=method, n_variables=12)
    names = set(model.fit(X, DIED).card_.item_names)
    assert "shock_index" in names
    assert not names & {"sbp", "heart_rate", "diseases", "on_oxygen"}


def test_a_box_that_is_ticked_or_left_blank_counts_as_no_when_blank():
    ticked = X.assign(**{name: X[name].map({1: "yes"}) for name in FLAGS})
    card = AutoScore(items={"diseases": ITEMS["diseases"]}, n_variables=1).fit(ticked, DIED).card_
    assert card.total(dict.fromkeys(FLAGS)).item() == 0 < card.total(dict.fromkeys(FLAGS, "yes")).item()


def test_an_item_that_makes_no_sense_is_left_off_and_named(snapshot):
    items = {"mobile": {"any": ["walked"]}, "ancient": {"any": [{"variable": "age", "above": 110}]}}
    model = AutoScore(items=items).fit(X, DIED)
    assert not set(items) & set(model.card_.item_names)
    assert [each.message for each in model.findings_ if each.variable in items] == snapshot


@pytest.mark.parametrize(
    "settings",
    [
        {"items": {"age": {"any": FLAGS}}},
        {"items": {"both": {"any": FLAGS, "count": FLAGS}}},
        {"items": {"old": {"count": ["age", "copd"]}}},
        {"items": {"index": {"ratio": ["copd", "sbp"]}}},
        {"items": {"index": {"ratio": ["heart_rat", "sbp"]}}},
        {"items": ITEMS, "cuts": {"diseases": [1.5]}},
        {"items": ITEMS, "shapes": {"diseases": "falling"}},
        {"items": ITEMS, "n_variables": 2},
    ],
)
def test_a_faulty_declaration_is_refused(settings, refused):
    with refused():
        AutoScore(**settings).fit(X, DIED)


def test_a_study_with_items_is_built_again_from_its_file_and_tuned(tmp_path):
    X.assign(died=DIED).to_csv(tmp_path / "visits.csv", index=False)
    quick = {"bootstraps": 3, "parsimony": 5, "n_folds": 2, "models": []}
    first = build(tmp_path / "visits.csv", outcome="died", items=ITEMS, out=tmp_path / "first", **quick)
    assert set(ITEMS) <= set(first.tables["parsimony"]["variable"])
    assert build(tmp_path / "first/study.toml").card == first.card
    edits = tmp_path / "first/tune.toml"
    cuts = ", ".join(f"{cut:g}" for cut in first.card.item("shock_index").cuts)
    edits.write_text(edits.read_text().replace(f"cuts = [{cuts}]", "cuts = [0.3, 0.5, 0.9, 4]"))
    shock = tune(edits, out=tmp_path / "tuned").card.item("shock_index")
    assert shock.cuts == (0.3, 0.5, 0.9, 4)
    assert list(shock.points) == sorted(shock.points)
