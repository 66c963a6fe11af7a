from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from autoscore.data.columns import LevelColumn, NumericColumn
from autoscore.data.dataset import Dataset
from autoscore.data.outcomes import Binary
from autoscore.evaluate.discrimination import discrimination
from autoscore.fit.derive import derive
from autoscore.fit.items import column_totals
from autoscore.fit.search.search import search_each_size
from autoscore.fit.settings import CardSettings
from autoscore.regression import parallel
from tests.fit.search.patients import flag, outcome, patients, search

COLUMNS, LOG_ODDS = patients()
DIED = outcome(LOG_ODDS)
REAL = {"age", "sbp", "lactate", "oxygen", "ward"}


def card(columns=COLUMNS, observed=DIED, weights=None, **limits):
    return {item.variable: item for item in search(columns, observed, weights, **limits).items}


@pytest.mark.parametrize("kind", ["binary", "ordinal", "survival"])
def test_the_card_ranks_new_patients_almost_as_well_as_the_truth(kind):
    items = card(observed=outcome(LOG_ODDS, kind), n_variables=5)
    columns, log_odds = patients(20_000, seed=5)
    later = outcome(log_odds, kind, seed=6)
    assert set(items) == REAL
    found = discrimination(later, column_totals(list(items.values()), columns))
    assert found > discrimination(later, log_odds) - 0.02


def test_a_sampled_search_of_a_large_table_finds_the_true_step():
    random = np.random.default_rng(0)
    pulse = np.sort(random.normal(90, 20, 300_000).round())
    item = card([NumericColumn("pulse", pulse, decimals=0)], outcome(2.0 * (pulse >= 110) - 4))["pulse"]
    assert item.cuts == (110,)


def test_cut_offs_are_round_and_no_finer_than_the_values():
    items = card()
    assert all(cut % 5 == 0 for name in ("age", "sbp") for cut in items[name].cuts)
    assert all(cut == round(cut, 1) for cut in items["lactate"].cuts)


@pytest.mark.parametrize("n_rows", [3000, 120_000])
def test_threads_change_nothing(monkeypatch, n_rows):
    columns, log_odds = patients(n_rows)
    observed = outcome(log_odds)
    monkeypatch.setattr(parallel, "n_threads", lambda: 1)
    alone = card(columns, observed)
    monkeypatch.setattr(parallel, "n_threads", lambda: 3)
    monkeypatch.setattr(parallel, "_FEWEST_CELLS_SHARED", 0)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: card(columns, observed), range(3))) == [alone] * 3


def test_the_order_of_the_columns_changes_nothing():
    assert card(COLUMNS[::-1]) == card()


def test_the_path_holds_the_card_of_each_size():
    path = search_each_size(Dataset(COLUMNS, DIED), CardSettings(n_variables=4))
    assert path == [search(COLUMNS, DIED, n_variables=size).items for size in (1, 2, 3, 4)]


def test_a_card_stops_short_of_noise_and_says_so():
    found = search(COLUMNS, DIED)
    assert {item.variable for item in found.items} == REAL
    assert [finding.kind for finding in found.findings] == ["fewer_variables"]


def test_a_table_of_noise_gives_one_item_and_a_concern():
    found = search(COLUMNS[3:5], Binary(np.arange(len(DIED)) % 2 == 0))
    assert len(found.items) == 1
    assert [(finding.kind, finding.concern) for finding in found.findings] == [("no_signal", True)]


def test_alternatives_differ_in_variables_and_keep_the_required_ones():
    found = search(COLUMNS, DIED, n_variables=3, require=["ward"], alternatives=3)
    sets = [frozenset(item.variable for item in items) for items in (found.items, *found.alternatives)]
    assert len(set(sets)) == 4
    assert all("ward" in names and len(names) <= 3 for names in sets)


def test_weights_decide_whose_pattern_counts_and_their_scale_does_not():
    first = np.arange(len(DIED)) % 2 == 0
    observed = outcome(np.where(first, 0.06 * (COLUMNS[0].values - 55), 3.0 * COLUMNS[3].codes - 1))
    weights = np.where(first, 1, 0.01)
    assert list(card(observed=observed, weights=weights, n_variables=1)) == ["age"]
    assert list(card(observed=observed, weights=1.01 - weights, n_variables=1)) == ["oxygen"]
    assert card(observed=observed, weights=weights * 1024) == card(observed=observed, weights=weights)


def test_many_gaps_teach_their_points_and_few_take_the_medians():
    values = COLUMNS[0].values.copy()
    values[np.flatnonzero(DIED.event)[:10]] = np.nan
    few = card([replace(COLUMNS[0], values=values)])["age"]
    assert few.missing_rule == "typical"
    assert few.missing == few.points[few.locate_numbers(np.array([np.nanmedian(values)]))[0]]
    values[np.flatnonzero(DIED.event)[:200]] = np.nan
    many = card([replace(COLUMNS[0], values=values)])["age"]
    assert (many.missing_rule, many.missing) == ("learned", many.max_points)


def test_a_measurement_never_scores_just_for_having_been_taken():
    taken = np.where(DIED.event | (np.arange(len(DIED)) % 2 == 0), 97.0, np.nan)
    assert "spo2" not in card([*COLUMNS, NumericColumn("spo2", taken)])


def test_a_flag_in_six_patients_who_all_died_has_bounded_points():
    thin = flag("arrest", np.isin(np.arange(len(DIED)), np.flatnonzero(DIED.event)[:6]))
    items = card([*COLUMNS, thin], require=["arrest"])
    assert items["arrest"].groups == (("no",), ("yes",))
    assert 0 < items["arrest"].max_points <= 1.25 * items["age"].max_points


def test_a_rare_flag_of_high_risk_is_on_the_card():
    rare = np.arange(len(DIED)) % 33 == 0
    items = card([*COLUMNS, flag("shock", rare)], outcome(np.where(rare, 2.3, LOG_ODDS)))
    assert items["shock"].points[1] >= 7


@pytest.mark.parametrize("seed", range(4))
def test_rare_grave_levels_never_score_as_alert(seed):
    codes = np.random.default_rng(seed).permutation(
        np.repeat(np.arange(5), [3900, 60, 26, 8, 6]).astype(np.int16)
    )
    columns = [*COLUMNS, LevelColumn("acvpu", codes, tuple("ACVPU"))]
    item = card(columns, outcome(LOG_ODDS + np.array([0, 1.5, 2, 2.5, 3])[codes]), require=["acvpu"])["acvpu"]
    assert (item.groups[0], item.other) == (("A",), None)


def test_three_hundred_levels_are_grouped_by_risk_and_noise_earns_nothing():
    columns, log_odds = patients(10_000)
    random = np.random.default_rng(3)
    codes = np.where(random.random(10_000) < 0.1, 7, random.integers(300, size=10_000)).astype(np.int16)
    many = LevelColumn("complaint", codes, tuple(f"c{level}" for level in range(300)))
    assert "complaint" not in card([*columns, many], outcome(log_odds))
    item = card([*columns, many], outcome(log_odds + 2 * (codes == 7)))["complaint"]
    assert (item.groups[-1], item.other is not None) == (("c7",), True)
    assert max(item.other, *item.points[:-1]) <= 1


def test_columns_always_missing_together_give_a_card_of_the_right_sign():
    random = np.random.default_rng(2)
    last = random.integers(3, 16, 4000).astype(float)
    observed = outcome(2 - 0.35 * last)
    last[:800] = np.nan
    columns = [
        NumericColumn("last", last),
        NumericColumn("highest", np.minimum(last + random.integers(3, size=4000), 15)),
    ]
    items = card(columns, observed, variables=["last", "highest"])
    assert items["last"].points[0] > items["last"].points[-1]
    assert discrimination(observed, column_totals(list(items.values()), columns)) > 0.75


def test_a_rising_shape_on_a_u_is_obeyed_with_its_cost_shown():
    observed = outcome(0.06 * abs(COLUMNS[1].values - 135) - 2)
    found = search(COLUMNS[:2], observed, variables=["sbp"], shapes={"sbp": "rising"})
    assert list(found.items[0].points) == sorted(found.items[0].points)
    assert [(each.kind, each.variable, each.concern) for each in found.findings] == [
        ("shape_cost", "sbp", True)
    ]


def test_a_shape_that_keeps_a_variable_off_the_card_is_named():
    found = search(COLUMNS, DIED, shapes={"age": "falling"})
    assert "age" not in [item.variable for item in found.items]
    assert any("'age' to a falling shape leaves it no points" in each.message for each in found.findings)


def test_given_cut_offs_are_kept_even_around_an_empty_band():
    item = card(cuts={"sbp": [1234, 100.4, 160]})["sbp"]
    assert item.cuts == (100.4, 160, 1234)
    assert item.points[3] == item.points[2] > item.points[1]


def test_a_small_tables_risks_hold_up_in_new_patients():
    later_columns, later_log_odds = patients(20_000, seed=99)
    later, slopes = outcome(later_log_odds, seed=98), []
    for seed in range(12):
        columns, log_odds = patients(400, seed=seed)
        made = derive(Dataset(columns, outcome(log_odds, seed=seed + 50)), CardSettings()).card
        risks = made.risk_of(column_totals(made.items, later_columns))
        slopes.append(LogisticRegression(C=1e6).fit(np.log(risks / (1 - risks)), later.event).coef_.item())
    assert 0.9 < np.mean(slopes) < 1.1


@pytest.mark.parametrize("seed", range(6))
def test_a_required_measurement_of_noise_never_scores_on_a_handful_of_patients(seed):
    columns, log_odds = patients(500, seed=seed)
    item = card(columns, outcome(log_odds, seed=seed + 9), require=["noise"])["noise"]
    assert np.bincount(item.locate_numbers(columns[5].values)).min() >= 30
