"""The classic method against R AutoScore 1.1.0, and on the inputs that break it.

We differ from R only where R fails: unsettled effects get a prior, long lists of levels are grouped, a few
gaps score as the typical patient, and given cut-offs are never rounded or merged.
"""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from autoscore import AutoScore, OrdinalAutoScore, SurvivalAutoScore
from autoscore.fit.classic.points import classic_points
from tests.fit.reference import RESULTS, TEST, TRAIN

pytestmark = pytest.mark.filterwarnings("ignore::autoscore.card.errors.AutoScoreWarning")

BASE = ["age", "lactate", "arrival"]
DIED = TRAIN["died"]
KINDS = {
    "binary": (AutoScore, "died"),
    "ordinal": (OrdinalAutoScore, "severity"),
    "survival": (SurvivalAutoScore, ["days", "event"]),
}
SETTINGS = {
    "quartiles": {"quantiles": [0, 0.25, 0.5, 0.75, 1]},
    "given_cuts": {"cuts": {"systolic": [90, 110], "age": [50, 65, 80], "lactate": [2, 4]}},
}


def classic(extra, y=DIED, **settings):
    X = TRAIN[BASE].assign(**extra)
    return AutoScore(method="classic", variables=list(X), **settings).fit(X, y)


def kinds_of(model, variable):
    return {finding.kind for finding in model.findings_ if finding.variable == variable}


@pytest.mark.parametrize("case", [case for case in RESULTS if case != "parsimony"])
def test_cut_offs_points_totals_and_discrimination_equal_r(case):
    expected = RESULTS[case]
    estimator, outcome = KINDS[expected["outcome"]]
    variables = list(expected["items"])
    model = estimator(
        method="classic", variables=variables, max_score=expected["max_score"], **SETTINGS.get(case, {})
    )
    card = model.fit(TRAIN[variables], TRAIN[outcome]).card_
    for item, theirs in zip(card.items, expected["items"].values(), strict=True):
        if "levels" in theirs:
            assert dict(zip(item.levels, item.points, strict=True)) == theirs["levels"]
        else:
            assert (list(item.cuts), list(item.points)) == (theirs["cuts"], theirs["points"])
        assert item.missing == theirs.get("missing", item.missing)
    totals = card.total(TEST)
    assert totals[:10].tolist() == expected["first_test_totals"]
    if case == "survival":
        assert model.score(TEST, TEST[outcome]) == pytest.approx(expected["test_harrell_c"])
    elif case == "ordinal":
        areas = [roc_auc_score(TEST[outcome] > grade, totals) for grade in (1, 2)]
        assert np.mean(areas) == pytest.approx(expected["test_mean_auroc"])
    else:
        assert roc_auc_score(TEST[outcome], totals) == pytest.approx(expected["test_auroc"])


@given(st.lists(st.lists(st.floats(-5, 5), min_size=1, max_size=6), min_size=1, max_size=6))
def test_points_keep_the_order_of_effects_and_have_a_zero_band(effects):
    points = classic_points([np.array(each) for each in effects], 100)
    for each, theirs in zip(points, effects, strict=True):
        assert each.min() == 0
        assert (np.diff(each[np.argsort(theirs)]) >= 0).all()
    highest = sum(each.max() for each in points)
    assert highest == 0 or abs(highest - 100) <= len(points) / 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("exceptions", [0, 1])
def test_two_columns_missing_together_give_a_sound_card(kind, exceptions):
    estimator, outcome = KINDS[kind]
    gaps = np.arange(len(TRAIN)) % 5 == 0
    X = TRAIN[BASE].assign(pulse=TRAIN["pulse"].mask(gaps), systolic=TRAIN["systolic"].mask(gaps))
    X.iloc[:exceptions, -1] = 120
    card = estimator(method="classic", variables=list(X)).fit(X, TRAIN[outcome]).card_
    assert list(card.item("age").points) == sorted(card.item("age").points)
    assert card.item("age").max_points > 20
    assert roc_auc_score(TEST["died"], card.total(TEST)) > 0.68


def test_a_flag_in_six_patients_who_all_died_is_bounded_and_named():
    model = classic({"flag": DIED.index.isin(DIED.index[DIED == 1][:6])})
    assert 10 < model.card_.points({**TRAIN.iloc[0], "flag": True})["flag"].item() < 40
    assert kinds_of(model, "flag") == {"thin_band", "restrained_points"}


def test_a_rare_strong_flag_is_chosen():
    random = np.random.default_rng(0)
    flag = random.random(len(TRAIN)) < 0.03
    noise = {f"noise_{at}": random.normal(size=len(TRAIN)).round(2) for at in range(10)}
    y = np.where(flag, random.random(len(TRAIN)) < 0.91, DIED)
    card = AutoScore(method="classic").fit(TRAIN[BASE].assign(flag=flag, **noise), y).card_
    assert card.item("flag").max_points > 20


def test_given_cut_offs_are_kept_exactly_and_an_empty_band_is_named():
    model = classic({}, cuts={"lactate": [1234, 2.125], "age": [1, 60.4]})
    lactate, age = model.card_.item("lactate"), model.card_.item("age")
    assert (lactate.cuts, age.cuts) == ((2.125, 1234), (1, 60.4))
    assert lactate.points[2] == lactate.points[1] > 0 == age.points[0] == age.points[1]
    assert "empty_band" in kinds_of(model, "lactate") & kinds_of(model, "age")


@pytest.mark.parametrize("n_levels", [12, 60, 300])
def test_levels_that_are_noise_get_no_points(n_levels):
    model = classic(
        {"code": [f"c{at}" for at in np.random.default_rng(0).integers(n_levels, size=len(TRAIN))]}
    )
    assert model.card_.item("code").max_points == 0
    assert "no_points" in kinds_of(model, "code")


def test_many_levels_are_grouped_by_risk_and_rare_ones_pooled():
    random = np.random.default_rng(0)
    codes = np.where(
        random.random(len(TRAIN)) < 0.8,
        random.integers(12, size=len(TRAIN)),
        random.integers(300, size=len(TRAIN)),
    )
    y = random.random(len(TRAIN)) < np.where(codes < 3, 0.5, 0.1)
    item = classic({"code": [f"c{code}" for code in codes]}, y).card_.item("code")
    assert set(item.groups[-1]) == {"c0", "c1", "c2"}
    assert item.points[-1] > 40 > item.other


def test_given_groups_are_kept_and_must_cover_the_common_levels(refused):
    model = classic({}, groups={"arrival": [["Walk_in", "referral"], ["ambulance", "helicopter"]]})
    assert model.card_.item("arrival").groups == (("Walk_in", "referral"), ("ambulance", "helicopter"))
    assert "unseen_level" in kinds_of(model, "arrival")
    with refused():
        classic({}, groups={"arrival": [["walk_in"], ["ambulance"]]})


def test_a_few_gaps_score_as_the_median_patient():
    item = classic({"age": TRAIN["age"].mask(np.arange(len(TRAIN)) < 5)}).card_.item("age")
    assert (item.missing_rule, item.missing) == ("typical", item.points[2])


def test_an_item_that_leans_on_its_gaps_is_named():
    gaps = np.random.default_rng(0).random(len(TRAIN)) < np.where(DIED, 0.1, 0.6)
    assert "not_recorded_weight" in kinds_of(classic({"sodium": TRAIN["sodium"].mask(gaps)}), "sodium")
    assert "not_recorded_weight" not in kinds_of(classic({"lactate": TRAIN["lactate_gaps"]}), "lactate")


def test_a_count_that_is_nearly_always_zero_keeps_a_cut_off():
    counts = np.where(np.arange(len(TRAIN)) % 40 == 0, np.arange(len(TRAIN)) % 7 + 1, 0)
    assert classic({"falls": counts}, columns={"falls": {"kind": "numeric"}}).card_.item("falls").cuts == (1,)


def test_k_means_cuts_between_clusters():
    random = np.random.default_rng(0)
    values = random.choice([10, 50, 200], len(TRAIN)) + random.integers(4, size=len(TRAIN))
    assert classic({"dose": values}, binning="kmeans", max_bands=3).card_.item("dose").cuts == (50, 200)


def test_whole_weights_equal_repeated_rows_at_any_scale():
    weights = np.arange(len(TRAIN)) % 3
    model = AutoScore(method="classic", variables=BASE)
    repeated = model.fit(TRAIN[BASE].loc[TRAIN.index.repeat(weights)], DIED.repeat(weights)).card_
    weighted = model.fit(TRAIN[BASE], DIED, sample_weight=weights * 1024).card_
    assert (weighted.items, weighted.threshold) == (repeated.items, repeated.threshold)
    pd.testing.assert_series_equal(weighted.risk(TEST), repeated.risk(TEST), atol=1e-4)


def test_thin_bands_count_patients_and_not_visits():
    flag = np.arange(len(TRAIN)) < 200
    X = TRAIN[BASE].assign(flag=flag)
    model = AutoScore(method="classic", variables=list(X))
    assert not kinds_of(model.fit(X, DIED), "flag") & {"thin_band"}
    assert "thin_band" in kinds_of(model.fit(X, DIED, patients=np.where(flag, -1, TRAIN.index)), "flag")


def test_a_rare_level_in_the_zero_band_is_named():
    arrival = TRAIN["arrival"].mask(np.arange(len(TRAIN)) < 4, "helicopter")
    for beside_walking, named in ((["helicopter"], True), ([], False)):
        groups = [["walk_in", "referral", *beside_walking], ["ambulance", *["helicopter"] * (not named)]]
        assert (
            "rare_level" in kinds_of(classic({"arrival": arrival}, groups={"arrival": groups}), "arrival")
        ) == named
