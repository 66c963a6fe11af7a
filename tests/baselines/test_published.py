from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoscore import InputError, Scorecard, published
from autoscore.baselines.published import NAMES, published_predictions
from autoscore.card.errors import RefusedValueWarning
from autoscore.card.units import catalogue
from autoscore.data.columns import Declared
from autoscore.data.outcomes import Binary
from autoscore.evaluate.discrimination import discrimination

CASES = pd.read_csv(Path(__file__).with_name("clinical-score-cases.csv"))
WELL = {
    "age": 40,
    "heart_rate": 75,
    "resp_rate": 14,
    "sbp": 120,
    "dbp": 75,
    "temp_c": 37.0,
    "spo2": 98,
    "on_oxygen": 0,
    "acvpu": "A",
    "gcs": 15,
}


def without(*names, **changes):
    return {name: value for name, value in WELL.items() if name not in names} | changes


@pytest.mark.parametrize("precision", [np.float64, np.float32])
@pytest.mark.parametrize("name", [*NAMES, "news2_band"])
def test_every_band_edge_of_the_published_tables(name, precision):
    cases = CASES[CASES["score"] == name]
    table = cases.astype(dict.fromkeys(cases.select_dtypes("float").columns, precision))
    assert len(cases) >= 9
    np.testing.assert_allclose(published(name).total(table).astype(float), cases["expected"], atol=5e-5)


def test_one_patient_alone_scores_as_in_a_batch_under_other_names():
    cases = CASES[CASES["score"] == "news2"].iloc[::4]
    renamed = cases.rename(
        columns={"heart_rate": "Pulse", "temp_c": "Temp", "sbp": "Systolic BP", "spo2": "Sats"}
    )
    alone = [published("news2").total(row).item() for row in renamed.to_dict("records")]
    assert alone == cases["expected"].tolist()
    assert published("news2").total(without("heart_rate", pulse=35)).item() == 3


@pytest.mark.parametrize(
    ("replaced", "usual", "sick", "total"),
    [
        ("heart_rate", {"pulse": 75, "pulse_max": 90}, {"pulse": 35}, 3),
        ("temp_c", {"temp_max": 37, "temp": 37}, {"temp": 32}, 3),
        ("spo2 on_oxygen", {"oxygen": 0, "sats": 97}, {"oxygen": 1, "sats": 60}, 5),
        ("spo2", {"o2": 97}, {"o2": 60}, 3),
        ("on_oxygen", {"oxygen": "no", "fio2": 0.21}, {"oxygen": "2L"}, -1),
    ],
)
def test_a_sick_patient_alone_is_read_from_the_same_columns_as_in_a_batch(replaced, usual, sick, total):
    well = without(*replaced.split(), **usual)
    for rows in ([well | sick], [well | sick, *[well] * 50]):
        assert published("news2").explain(pd.DataFrame(rows))["total"].fillna(-1)[0] == total


def test_a_long_run_of_slow_pulses_is_not_passed_over_for_the_highest():
    table = pd.DataFrame([without("heart_rate", pulse=35, pulse_max=90)] * 50)
    assert set(published("news2").total(table)) == {3}


def test_a_flag_is_never_a_saturation_of_100_percent(refused):
    assert published("news2").explain(WELL | {"spo2": 1})["total"].isna().item()
    with refused():
        published("news2").total(without("spo2", "on_oxygen", oxygen=1))


def test_one_patient_cannot_show_which_of_two_names_is_the_pulse(refused):
    with refused():
        published("news2").total(without("heart_rate", hr=14, pulse=75))
    assert published("news2").total(WELL | {"hr": 14, "heart_rate": 35}).item() == 3


@pytest.mark.parametrize(
    ("name", "highest"),
    {"news": 20, "news2": 20, "mews": 14, "raps": 16, "rems": 26, "cart": 57, "qsofa": 3}.items(),
)
def test_the_card_has_the_published_range_and_the_same_totals(name, highest, tmp_path):
    published(name).card.save(tmp_path / "card.json")
    card = Scorecard.load(tmp_path / "card.json")
    cases = CASES[CASES["score"] == name]
    assert card.max_total == highest
    totals = card.total(cases.assign(map=(cases["sbp"] + 2 * cases["dbp"]) / 3))
    assert totals.tolist() == cases["expected"].tolist()


@pytest.mark.parametrize("name", ["news", "news2"])
def test_the_cards_danger_signs_are_its_red_scores_and_never_get_a_routine_action(name):
    card, cases = published(name).card, CASES[CASES["score"] == name]
    red, result = card.points(cases).max(axis=1) == 3, card.explain(cases)
    assert (result["danger_signs"] != "").tolist() == red.tolist()
    assert result["alert"].tolist() == (red | (result["total"] >= 5)).tolist()
    assert set(result["action"][red]) <= {card.danger_action, "Medium", "High"}


def test_the_news2_card_needs_only_its_seven_standard_columns(snapshot):
    card = published("news2").card
    assert card.variables == ["resp_rate", "spo2", "on_oxygen", "sbp", "heart_rate", "acvpu", "temp_c"]
    result = card.explain(without("age", "dbp", "gcs", spo2=97, on_oxygen=1)).iloc[0]
    assert result[["total", "alert", "unchecked_signs"]].tolist() == [2, False, ""]
    assert str(card) == snapshot


def test_consciousness_that_is_recorded_neither_way_is_never_taken_for_alert():
    result = published("news2").card.explain(WELL | {"acvpu": None, "gcs": None}).iloc[0]
    assert pd.isna(result["total"]) and pd.isna(result["alert"])
    assert result[["not_recorded", "unchecked_signs"]].tolist() == ["acvpu", "acvpu; gcs"]


@pytest.mark.parametrize("name", [name for name in NAMES if name != "shock_index"])
def test_a_card_accepts_what_the_catalogue_of_measurements_does(name):
    for key, each in published(name).card.all_inputs.items():
        assert each.measurement == key
        assert each.kind == "levels" or each.accepted == catalogue()[key].scales[0].accepted


def test_a_stand_in_that_is_not_needed_is_not_read():
    patient = WELL | {"gcs": "3T", "fio2": 4}
    assert published("news2").total(patient).item() == 0
    assert published("news2").card.total(published("news2").standard_table(patient)).item() == 0


def test_a_red_score_calls_for_review_even_without_a_total():
    result = published("news2").explain(WELL | {"resp_rate": 25, "sbp": None}).iloc[0]
    assert result[["alert", "danger_signs"]].tolist() == [True, "Respiratory rate 25 or more"]
    assert result["action"] == published("news2").card.danger_action


def test_a_card_takes_consciousness_in_words():
    assert published("mews").card.total(WELL | {"acvpu": "unresponsive"}).item() == 3


@given(
    st.sampled_from(["heart_rate", "resp_rate", "sbp", "temp_c", "spo2", "on_oxygen"]),
    st.sampled_from([None, "", "NA"]),
)
def test_a_missing_input_gives_no_total(name, gap):
    result = published("news2").explain(WELL | {name: gap}).iloc[0]
    assert pd.isna(result["total"]) and pd.isna(result["band"]) and pd.isna(result["red_score"])
    assert (result["not_recorded"], result["refused"], result["action"]) == (name, "", "")


@pytest.mark.parametrize(
    ("score", "name", "value"),
    [
        ("news2", "heart_rate", -999),
        ("news2", "heart_rate", "70 bpm"),
        ("news2", "temp_c", 98.6),
        ("news2", "acvpu", "asleep"),
        ("news2", "on_oxygen", "maybe"),
        ("news2", "spo2_scale", 3),
        ("news2", "spo2_scale", 1.5),
        ("rems", "gcs", 14.5),
        ("raps", "dbp", 999),
        ("shock_index", "sbp", 999),
    ],
)
def test_an_impossible_value_is_refused_and_the_other_rows_are_scored(score, name, value):
    table = pd.DataFrame([WELL, WELL | {name: value}], index=["first", "second"])
    with pytest.warns(RefusedValueWarning, match=f"Row second: {name} is '{value}'"):
        assert published(score).total(table).isna().tolist() == [False, True]
    assert str(value) in published(score).explain(table)["refused"]["second"]


def test_an_absent_column_is_an_error_unless_a_partial_score_is_asked_for(refused):
    patient = without("on_oxygen", "acvpu", "gcs", heart_rate=135)
    with refused():
        published("news2").total(patient)
    total = published("news2").total(patient, partial=True)
    assert (total.name, total.item()) == ("NEWS2 without oxygen and consciousness (partial)", 3)
    with refused():
        published("news2").total({"heart_rate": 80}, partial=True)


def test_a_red_score_is_one_item_and_its_band_differs_between_the_versions():
    table = pd.DataFrame([WELL | {"resp_rate": 25}, WELL | {"spo2": 95, "on_oxygen": 1}, WELL])
    result = published("news2").explain(table)
    assert result["red_score"].tolist() == [True, False, False]
    assert result["band"].tolist() == ["Low-medium", "Low", "Low"]
    assert result["monitoring"].tolist() == ["Hourly", "Every 4-6 hours", "Every 12 hours"]
    assert published("news").band(table).tolist() == ["Medium", "Low", "Low"]
    assert published("news2").explain(WELL | {"resp_rate": 25, "sbp": None})["red_score"].item()


@pytest.mark.parametrize(("fio2", "points"), [(0.209, 0), (np.float32(0.21), 0), (0.24, 2), (21, 0), (40, 2)])
def test_fio2_stands_in_for_oxygen(fio2, points):
    assert published("news2").total(without("on_oxygen", fio2=fio2)).item() == points


def test_recorded_inputs_come_before_derived_ones(refused):
    assert published("news2").total(WELL | {"gcs": 3}).item() == 0
    assert published("raps").total(WELL | {"map": 45}).item() == 4
    assert published("raps").total(WELL | {"map": None}).item() == 0
    assert published("qsofa").total(without("gcs", acvpu="C")).item() == 1
    with refused():
        published("rems").total(without("gcs"))


def test_other_units_and_declared_columns():
    assert published("news2").total(without("temp_c", temp_f=102.4)).item() == 2
    declared = {"obs_7": Declared(vital="heart_rate")}
    assert (
        published("news2").explain(without("heart_rate", obs_7=135), declared=declared)["total"].item() == 3
    )


def test_two_columns_of_one_name_are_refused(refused):
    table = pd.concat([pd.DataFrame([WELL]), pd.DataFrame({"sbp": [70]})], axis=1)
    with refused():
        published("mews").total(table)


def test_the_shock_index_of_no_pressure_is_missing():
    assert published("Shock index").total(WELL | {"sbp": 0}).isna().item()


def test_unknown_scores_are_named(refused):
    with refused():
        published("mewz")
    with refused():
        published("serp_2d")


def test_predictions_say_what_they_lack_and_how_gaps_were_treated(refused):
    rows = [WELL | {"heart_rate": 135}, WELL | {"sbp": None, "resp_rate": 25}, WELL | {"heart_rate": 999}]
    table = pd.DataFrame(rows).drop(columns=["gcs", "dbp"]).assign(on_oxygen=np.nan)
    found = {each.name: each for each in published_predictions(table)}
    assert list(found) == [
        "news2_partial",
        "news_partial",
        "mews",
        "qsofa",
        "rems_partial",
        "cart_partial",
        "shock_index",
    ]
    news2 = found["news2_partial"]
    assert news2.label == "NEWS2 without oxygen (partial)"
    assert "lacks oxygen" in news2.note and "2 of 3 rows" in news2.note and "0 points" in news2.note
    assert (news2.score.tolist(), news2.complete.tolist()) == ([3, 3, 0], [True, False, False])
    assert news2.refused.tolist() == [False, False, True]
    assert published_predictions(table[["age", "sbp"]]) == published_predictions(table, names=()) == []
    with refused():
        published_predictions(table, names=["raps"])


def test_news2_and_mews_on_real_visits(real_data):
    table = pd.read_csv(real_data / "nhamcs_2010.csv.gz")
    found = {each.name: each for each in published_predictions(table)}
    rows = found["news2"].complete
    areas = [
        discrimination(Binary(table[outcome].to_numpy(bool)[rows]), found[name].score[rows])
        for name in ("news2", "mews")
        for outcome in ("admitted", "critical")
    ]
    assert rows.sum() == pytest.approx(7031, abs=15)
    assert areas == pytest.approx([0.671, 0.812, 0.599, 0.712], abs=0.003)


@pytest.mark.parametrize("method", ["total", "points", "band", "explain"])
def test_a_partial_score_is_offered_only_where_it_can_be_asked_for(method):
    patient = {name: value for name, value in WELL.items() if name != "sbp"}
    with pytest.raises(InputError) as caught:
        getattr(published("news2"), method)(patient)
    assert ("partial=True" in str(caught.value)) == (method in ("total", "points"))
