"""The bedside rules, on generated tables whose outcomes often run against them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoscore import AutoScore, OrdinalAutoScore, SurvivalAutoScore, read_table

pytestmark = pytest.mark.filterwarnings("ignore::autoscore.card.errors.AutoScoreWarning")

FAULTS = Path(__file__).parents[1] / "faults"
# Normal core, narrowest band, and the danger signs that must score.
VITALS = {
    "heart_rate": ((60, 79), 10, (40, 131)),
    "resp_rate": ((12, 18), 2, (8, 25)),
    "sbp": ((120, 139), 10, (90,)),
    "temperature_c": ((36.3, 37.2), 0.5, (35.0,)),
    "spo2": ((96, 100), 2, (91,)),
    "gcs": ((15, 15), 1, (12,)),
}
WELL = {
    "age": 40,
    "heart_rate": 70,
    "resp_rate": 14,
    "sbp": 125,
    "temperature_c": 36.8,
    "spo2": 98,
    "gcs": 15,
}
WELL |= {"avpu": "A", "lactate": 1.0, "albumin": 42}


def ward(n=1500, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": random.integers(18, 95, n),
            "heart_rate": random.normal(85, 17, n).round(),
            "resp_rate": random.normal(18, 3, n).round(),
            "sbp": random.normal(135, 22, n).round(),
            "temperature_c": random.normal(36.9, 0.6, n).round(1),
            "spo2": 100 - random.poisson(2.5, n),
            "gcs": 15 - random.integers(1, 12, n) * (random.random(n) < 0.07),
            "avpu": random.choice(list("AVP"), n, p=[0.93, 0.05, 0.02]),
            "lactate": random.lognormal(0.4, 0.5, n).round(1),
            "albumin": random.normal(38, 5, n).round(),
        }
    )


def happened(log_odds, seed=1):
    return np.random.default_rng(seed).logistic(size=len(log_odds)) < np.asarray(log_odds)


def points_of(card, name, values):
    return card.points(pd.DataFrame([WELL | {name: value} for value in values]))[name].to_numpy(int)


@st.composite
def fitted_wards(draw):
    """Risk waves up and down each measurement, and gaps make patients look well or ill."""
    seed = draw(st.integers(0, 10_000))
    table, random = ward(draw(st.sampled_from([150, 600, 4000])), seed), np.random.default_rng(seed + 1)
    latent = random.logistic(size=len(table)) + random.normal() * (table["avpu"] != "A")
    for name in table.columns.drop("avpu"):
        standard = (table[name] - table[name].mean()) / table[name].std()
        latent += random.normal(0, 0.8) * np.sin(random.uniform(0.5, 3) * standard + random.uniform(0, 6))
        gaps = random.random(len(table)) < random.choice([0, 0.01, 0.3])
        table[name], latent = table[name].mask(gaps), latent + random.normal(0, 1.5) * gaps
    estimator, y = draw(
        st.sampled_from(
            [
                (AutoScore, latent > latent.quantile(0.75)),
                (OrdinalAutoScore, pd.qcut(latent, 3, labels=False)),
                (
                    SurvivalAutoScore,
                    pd.DataFrame({"days": (-latent).rank(), "event": latent > latent.median()}),
                ),
            ]
        )
    )
    limits = draw(st.sampled_from([{}, {"preset": "ward"}, {"max_bands": 3}, {"max_score": 12}]))
    required = draw(st.lists(st.sampled_from(list(table)), unique=True, max_size=3))
    return table, estimator(require=required, keep=list(table), **limits).fit(table, y)


@settings(max_examples=50)
@given(fitted_wards())
def test_every_card_obeys_the_rules(fitted):
    table, model = fitted
    card = model.card_
    assert [each.message for each in model.findings_ if each.kind == "bedside_breach"] == []
    for item in card.items:
        name = item.variable
        typical = "A" if name == "avpu" else table[name].quantile(0.5, interpolation="lower")
        assert points_of(card, name, [typical])[0] <= item.missing <= max(item.points)
        if name == "avpu":
            alert, *grave = points_of(card, name, "AVPU")
            assert alert == 0 < grave[0] and grave == sorted(grave)
        elif name in VITALS:
            (low, high), narrowest, signs = VITALS[name]
            assert not points_of(card, name, [low, high]).any()
            assert points_of(card, name, signs).all()
            assert not any(low < cut <= high for cut in item.cuts)
            assert (np.diff(item.cuts) > narrowest - 1e-9).all()
            core = item.points.index(0)
            assert list(item.points[core:]) == sorted(item.points[core:])
            assert list(item.points[:core]) == sorted(item.points[:core], reverse=True)
        elif name == "age":
            assert all(cut % 5 == 0 for cut in item.cuts)
        else:
            assert list(item.points) == sorted(item.points, reverse=name == "albumin")


def test_the_free_search_follows_the_data_and_its_breaches_are_named(snapshot):
    table = ward(4000)
    model = AutoScore(variables=["temperature_c"], bedside_rules=False)
    model.fit(table, happened(2 * (table["temperature_c"] - 37)))
    assert list(model.card_.items[0].points) == sorted(model.card_.items[0].points)
    assert not model.card_.danger_signs
    assert [each.message for each in model.findings_ if each.kind == "bedside_breach"] == snapshot


def test_the_clinicians_points_are_kept_and_the_breach_is_named(snapshot):
    table = ward()
    model = AutoScore(cuts={"heart_rate": [70, 75]}, points={"heart_rate": [0, 3, 1]})
    item = model.fit(table, happened(table["age"] / 30 - 3)).card_.item("heart_rate")
    assert (item.cuts, item.points) == ((70, 75), (0, 3, 1))
    assert [each.message for each in model.findings_ if each.kind == "bedside_breach"] == snapshot


@pytest.mark.parametrize("way", [2.5, -2.5])
def test_a_test_never_earns_a_place_by_having_been_done(way):
    table = ward(6000)[["age", "sbp"]]
    done = happened(np.zeros(len(table)), seed=5)
    table["assay"] = np.where(done, np.random.default_rng(6).normal(50, 10, len(table)).round(), np.nan)
    assert AutoScore().fit(table, happened(table["age"] / 30 - 3 + way * done)).card_.variables == ["age"]


@pytest.mark.parametrize("method", ["optimized", "classic"])
def test_danger_signs_alert_whatever_is_on_the_card(method, snapshot):
    table = ward()
    card = AutoScore(variables=["age"], method=method).fit(table, happened(table["age"] / 15 - 5)).card_
    assert [sign.words for sign in card.signs] == snapshot
    said = card.explain(pd.DataFrame([WELL, WELL | {"resp_rate": 4}, WELL | {"avpu": "U"}]).assign(age=20))
    assert said["alert"].tolist() == [False, True, True]
    assert said["total"].nunique() == 1
    assert card.explain({"age": 20})["unchecked_signs"].item().startswith("heart_rate; resp_rate")


def test_a_common_sign_is_left_off_and_named(snapshot):
    table = ward()
    table["resp_rate"] += 5
    model = AutoScore().fit(table, happened(table["age"] / 30 - 3))
    assert "Respiratory rate 25 or more" not in [sign.words for sign in model.card_.signs]
    assert [each.message for each in model.findings_ if each.kind == "common_sign"] == snapshot


def test_two_vital_signs_make_no_strip():
    table = ward()[["age", "sbp", "gcs", "avpu"]]
    assert not AutoScore().fit(table, happened(table["age"] / 30 - 3)).card_.danger_signs


def test_the_rules_hold_in_fahrenheit():
    table = ward(4000)
    table["Temp (F)"] = (table.pop("temperature_c") * 1.8 + 32).round(1)
    card = AutoScore(variables=["Temp (F)"]).fit(table, happened(table["Temp (F)"] - 100)).card_
    said = card.explain(pd.DataFrame({"Temp (F)": [95.0, 95.1, 97.3, 99.0, 102]}))
    assert (said["total"] > 0).tolist() == [True, said["total"][1] > 0, False, False, True]
    assert (said["danger_signs"] != "").tolist() == [True, False, False, False, False]


@pytest.mark.parametrize(
    ("youngest", "oldest", "total", "signs"), [(18, 95, False, True), (0, 15, True, False)]
)
def test_a_card_knows_whether_it_is_for_adults(youngest, oldest, total, signs):
    table = ward().assign(age=np.random.default_rng(2).integers(youngest, oldest, 1500))
    card = AutoScore(variables=["lactate"]).fit(table, happened(table["lactate"] - 3)).card_
    assert card.explain({"lactate": 1, "age": 2})["total"].notna().item() == total
    assert bool(card.danger_signs) == signs


@pytest.mark.parametrize("name", ["Age (months)", "age_months"])
def test_children_are_known_by_an_age_in_months(name):
    table = ward().drop(columns="age").assign(**{name: np.random.default_rng(2).integers(0, 170, 1500)})
    assert not AutoScore().fit(table, happened(table["lactate"] - 3)).card_.danger_signs


def test_a_childrens_card_refuses_an_adult():
    table = ward().assign(age=np.random.default_rng(2).integers(0, 15, 1500))
    card = AutoScore(variables=["lactate"]).fit(table, happened(table["lactate"] - 3)).card_
    assert card.explain({"lactate": 1, "age": 70})["total"].isna().item()


def test_among_patients_of_all_ages_only_adults_have_danger_signs():
    table = ward().assign(age=np.random.default_rng(2).integers(0, 90, 1500))
    table.loc[table["age"] < 16, "heart_rate"] = (
        140  # Normal in them, and no reason to drop the adults' sign.
    )
    card = AutoScore(variables=["lactate"]).fit(table, happened(table["lactate"] - 3)).card_
    said = card.explain(pd.DataFrame({"lactate": 1, "heart_rate": 140, "age": [1, 40]}))
    assert said["alert"].tolist() == [False, True]


@pytest.mark.parametrize("rules", [True, False])
@pytest.mark.parametrize(("decimals", "step"), [(0, 437), (1, 421.3), (6, 463)])
def test_a_cut_off_sits_on_a_true_step(decimals, step, rules):
    assay = np.random.default_rng(0).normal(450, 60, 30_000).round(decimals)
    model = AutoScore(bedside_rules=rules).fit(
        pd.DataFrame({"assay": assay}), happened(3 * (assay >= step) - 3)
    )
    item = model.card_.items[0]
    assert item.cuts[np.diff(item.points).argmax()] == pytest.approx(step, abs=0.31)
    assert ".99" not in str(model.card_)


def flags(n, n_real, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.random((n, 14)) < 0.2).add_prefix("disease_").join(ward(n)[["age", "sbp"]])
    return table, happened(table["age"] / 25 - 4 + 0.6 * table.iloc[:, :n_real].sum(axis=1), seed + 1)


def test_a_checklist_counts_what_matters_and_beats_one_more_item():
    from sklearn.metrics import roc_auc_score

    table, y = flags(8000, 6)
    plain, listed = (AutoScore(n_variables=2, checklist=each).fit(table, y).card_ for each in (False, True))
    checklist = listed.item("checklist")
    assert checklist.is_checklist and set(checklist.variables) == {f"disease_{at}" for at in range(6)}
    table, y = flags(8000, 6, seed=5)
    assert roc_auc_score(y, listed.total(table)) > roc_auc_score(y, plain.total(table)) + 0.02


@pytest.mark.parametrize("seed", range(3))
def test_noise_makes_no_checklist(seed):
    assert "checklist" not in AutoScore(checklist=True).fit(*flags(3000, 0, seed)).card_.item_names


@pytest.mark.parametrize("limits", [{"preset": "ward"}, {"max_score": 8}, {"max_bands": 4}])
def test_a_checklist_keeps_to_the_limits(limits):
    card = AutoScore(n_variables=2, checklist=True, **limits).fit(*flags(8000, 10)).card_
    item = card.item("checklist")
    assert item.max_points <= (3 if "preset" in limits else 8) and item.n_bands <= limits.get("max_bands", 9)
    assert card.max_total <= limits.get("max_score", 99)


@pytest.mark.parametrize("outcome", ["critical", "died", "admitted"])
def test_on_real_visits_the_dying_alert_and_normal_vital_signs_score_nothing(outcome, real_data):
    visits = read_table(real_data / "nhamcs_2010.csv.gz")
    sick, well = (read_table(FAULTS / f"{name}_patients.csv") for name in ("sick", "well"))
    card = AutoScore().fit(visits[sick.columns.drop("who")], visits[outcome]).card_
    assert card.explain(sick)["alert"].all()
    assert not card.points(well).filter([*VITALS]).any(axis=None)
