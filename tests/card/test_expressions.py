"""Conditions, the items made of them, and danger signs."""

import pandas as pd
import pytest

from autoscore import Scorecard
from autoscore.card.errors import RefusedValueWarning
from tests.card.more_scores import GLASGOW_BLATCHFORD, HEART, SOFA, WELLS_DVT, WELLS_PE

NORMAL = {"heart_rate": 70, "sbp": 120, "map": 85, "age": 30, "sex": "male", "gcs": 15, "urea": 4, "pao2": 95}
NORMAL |= {"fio2": 0.21, "haemoglobin": 14, "platelets": 250, "bilirubin": 0.5, "creatinine": 0.8}


def healthy(card, **changes):
    return {name: NORMAL.get(name, 0) for name in card.variables} | changes


@pytest.mark.parametrize(
    ("card", "lowest", "highest"),
    [(WELLS_PE, 0, 12.5), (WELLS_DVT, -2, 9), (HEART, 0, 10), (GLASGOW_BLATCHFORD, 0, 23), (SOFA, 0, 24)],
    ids=lambda value: getattr(value, "name", None),
)
def test_the_format_holds_scores_with_their_published_ranges(card, lowest, highest, tmp_path):
    card.save(tmp_path / "card.json")
    assert Scorecard.load(tmp_path / "card.json") == card
    assert (card.min_total, card.total(healthy(card)).item(), card.max_total) == (lowest, 0, highest)


@pytest.mark.parametrize(
    ("card", "changes", "total"),
    [
        (WELLS_PE, {"heart_rate": 100.4}, 0),
        (WELLS_PE, {"heart_rate": 101, "dvt_signs": 1}, 4.5),
        (WELLS_PE, {"immobilised_3d": 1, "surgery_4w": 1}, 1.5),
        (WELLS_PE, {"previous_dvt": None, "previous_pe": 1}, 1.5),
        (WELLS_DVT, {"alternative_diagnosis": 1}, -2),
        (WELLS_DVT, {"alternative_diagnosis": 1, "bedridden_3d": 1, "major_surgery_12w": 1}, -1),
        (WELLS_DVT, {"active_cancer": 1, "pitting_oedema": 1, "previous_dvt": 1}, 3),
        (HEART, {"smoking": 1, "diabetes": 1, "age": 44.9}, 1),
        (HEART, {"smoking": 1, "diabetes": 1, "obesity": 1, "age": 45}, 3),
        (HEART, {"smoking": 1, "diabetes": None}, 1),
        (HEART, {"atherosclerotic_disease": 1, "smoking": None, "troponin_grade": 2}, 4),
        (GLASGOW_BLATCHFORD, {"urea": 25}, 4),
        (GLASGOW_BLATCHFORD, {"urea": 25.01}, 6),
        (GLASGOW_BLATCHFORD, {"haemoglobin": 13}, 0),
        (GLASGOW_BLATCHFORD, {"haemoglobin": 11.9}, 3),
        (GLASGOW_BLATCHFORD, {"haemoglobin": 12, "sex": "female"}, 0),
        (GLASGOW_BLATCHFORD, {"haemoglobin": 11.9, "sex": "female"}, 1),
        (GLASGOW_BLATCHFORD, {"haemoglobin": 9, "sex": None}, 6),
        (SOFA, {"pao2": 84, "fio2": 0.28}, 1),
        (SOFA, {"pao2": 60, "fio2": 0.8}, 2),
        (SOFA, {"pao2": 60, "fio2": 0.8, "resp_support": 1}, 4),
        (SOFA, {"map": 69.5}, 0),
        (SOFA, {"dopamine": 5, "map": None}, 2),
        (SOFA, {"norepinephrine": 0.1}, 3),
        (SOFA, {"norepinephrine": 0.11}, 4),
        (SOFA, {"creatinine": 2, "urine_24h": None}, 2),
        (SOFA, {"creatinine": 2, "urine_24h": 499}, 3),
        (SOFA, {"creatinine": None, "urine_24h": 199}, 4),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_those_scores_at_the_edges_of_their_tables(card, changes, total):
    assert card.total(healthy(card, **changes)).item() == total


def test_halves_and_negatives_reach_the_actions_and_the_risks():
    likely = WELLS_PE.explain(healthy(WELLS_PE, heart_rate=101, dvt_signs=1))
    assert likely[["action", "alert"]].iloc[0].tolist() == ["Likely", True]
    assert (likely["total"].dtype, WELLS_DVT.total(healthy(WELLS_DVT)).dtype) == ("Float64", "Int64")
    assert WELLS_DVT.risk_of([-2, 0, 1, 9])[:, 0].tolist() == [0.05, 0.05, 0.17, 0.53]


@pytest.mark.parametrize(("missing", "total"), [(None, -1), (0, 2), (3, 3), (9, 4)])
def test_an_unknown_tick_never_wipes_out_the_known_ones(missing, total):
    card = WELLS_DVT.replace(items=[WELLS_DVT.items[0].replace(missing=missing), WELLS_DVT.items[1]])
    patient = healthy(card, active_cancer=1, previous_dvt=1, pitting_oedema=None, collateral_veins=None)
    row = card.explain(patient).fillna({"total": -1}).iloc[0]
    assert row[["lowest_total", "total", "highest_total", "not_recorded"]].tolist() == [
        2,
        total,
        4,
        "findings",
    ]


TRIAGE = Scorecard(
    name="Triage",
    applies_to={"variable": "age", "at_least": 16},
    inputs=[
        {"variable": "sbp", "label": "Systolic pressure", "unit": "mmHg", "decimals": 0, "accepted": [0, 375]},
        {"variable": "acvpu", "label": "Consciousness", "levels": ["A", "C", "V", "P", "U"]},
        {"variable": "age", "label": "Age", "unit": "years", "decimals": 0, "accepted": [0, 125]},
    ],
    items=[
        {"variable": "hr", "label": "Heart rate", "unit": "/min", "cuts": [91, 111], "points": [0, 1, 3],
         "decimals": 0, "accepted": [0, 350]},
        {"variable": "shock", "label": "Shock index", "ratio": ["hr", "sbp"], "cuts": [0.9], "points": [0, 2],
         "decimals": 1, "missing": 0},
    ],
    danger_signs=[
        {"variable": "hr", "at_most": 40},
        {"variable": "hr", "at_least": 131},
        {"variable": "acvpu", "levels": ["V", "P", "U"]},
    ],
    threshold={"total": 3},
    actions=[{"lowest": 0, "highest": 2, "name": "Routine"}, {"lowest": 3, "name": "Resuscitation room"}],
)  # fmt: skip
WELL = {"hr": 70, "sbp": 120, "acvpu": "A", "age": 50}


def result(*columns, **changes):
    return TRIAGE.explain(WELL | changes)[list(columns)].iloc[0].tolist()


@pytest.mark.parametrize(("hr", "sbp", "points"), [(89, 100, 0), (90, 100, 2), (70, 0, 2), (70, None, 0)])
def test_a_ratio_is_banded_and_over_zero_is_above_every_cut_off(hr, sbp, points):
    assert TRIAGE.points(WELL | {"hr": hr, "sbp": sbp})["shock"].item() == points


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [0, "Routine", False, ""]),
        ({"hr": 40.9}, [0, "Urgent review", True, "Heart rate 40 or less"]),
        ({"hr": 41}, [0, "Routine", False, ""]),
        ({"hr": 120}, [5, "Resuscitation room", True, ""]),
        (
            {"hr": 131, "acvpu": "p"},
            [5, "Resuscitation room", True, "Heart rate 131 or more; Consciousness: V, P or U"],
        ),
        ({"hr": None, "acvpu": "U"}, [pd.NA, "Urgent review", True, "Consciousness: V, P or U"]),
        ({"hr": 0, "sbp": 0}, [pd.NA, "Urgent review", True, "Heart rate 40 or less"]),
        ({"hr": 999}, [pd.NA, "", pd.NA, ""]),
    ],
)
def test_a_danger_sign_alerts_whatever_the_total(changes, expected):
    assert list(map(str, result("total", "action", "alert", "danger_signs", **changes))) == list(
        map(str, expected)
    )


@pytest.mark.parametrize("cell", [None, "asleep"])
def test_a_sign_that_cannot_be_checked_is_named_and_costs_no_total(cell):
    assert result("total", "unchecked_signs", "refused", acvpu=cell) == [0, "acvpu", ""]


def test_columns_that_no_item_reads_may_be_absent():
    assert TRIAGE.variables == ["hr", "sbp"]
    assert TRIAGE.explain({"hr": 70, "sbp": 120})[["total", "unchecked_signs"]].iloc[0].tolist() == [
        0,
        "acvpu",
    ]
    assert TRIAGE.explain({"hr": 70, "sbp": 120, " ACVPU": "V"})["alert"].item()


def test_why_a_row_is_refused(snapshot):
    cases = [{"age": 15.9}, {"hr": 0, "sbp": 0}, {"hr": 999, "sbp": "low"}, {"hr": None}]
    assert [result("refused", **changes)[0] for changes in cases] == snapshot
    with pytest.warns(RefusedValueWarning, match="Age 16"):
        assert TRIAGE.total(WELL | {"age": 15}).isna().item()


def test_the_views_put_the_danger_signs_first(snapshot):
    html = TRIAGE._repr_html_()
    assert html.index("Heart rate 40 or less; 131 or more") < html.index("Points")
    assert "\n\n\n".join(map(str, [TRIAGE, WELLS_DVT, HEART])) == snapshot


def test_conditions_print_in_a_clinicians_words(snapshot):
    low, drowsy = {"variable": "sbp", "below": 90}, {"variable": "acvpu", "levels": ["v", "P"]}
    signs = [
        {"variable": "sbp", "at_least": 91, "at_most": 100},
        {"variable": "sbp", "above": 90, "below": 100},
        {"variable": "acvpu", "recorded": False},
        {"ratio": ["hr", "sbp"], "above": 1},
        {"all": [low, {"any": [drowsy, {"variable": "age", "at_least": 80}]}]},
        {"count": [low, drowsy], "at_least": 2},
        drowsy | {"otherwise": low},
        drowsy | {"label": "Drowsy"},
    ]
    assert [sign.words for sign in TRIAGE.replace(danger_signs=signs).signs] == snapshot


def nested(depth):
    return {"all": [nested(depth - 1)]} if depth > 1 else {"variable": "hr", "above": 1}


@pytest.mark.parametrize(
    "sign",
    [
        {"variable": "hr"},
        {"variable": "hr", "ratio": ["hr", "sbp"], "above": 1},
        {"variable": "hr", "at_least": 131, "at_most": 40},
        {"variable": "hr", "levels": ["high"]},
        {"variable": "acvpu", "at_least": 2},
        {"variable": "acvpu", "levels": ["X"]},
        {"variable": "lactate", "above": 4},
        {"variable": "hr", "recorded": False, "otherwise": {"variable": "sbp", "below": 90}},
        nested(5),
    ],
)
def test_a_faulty_condition_is_refused(sign, refused):
    with refused():
        TRIAGE.replace(danger_signs=[*TRIAGE.danger_signs, sign])


@pytest.mark.parametrize(
    "changes",
    [
        {"danger_signs": []},
        {"inputs": [*TRIAGE.inputs, {"variable": "hr"}]},
        {"items": [{"variable": "x", "highest": [nested(1) | {"points": -1}]}]},
        {"items": [{"variable": "x", "count": [nested(1)], "cuts": [1], "points": [1, 0]}]},
        {"items": [{"variable": "x", "count": [nested(1)], "cuts": [2], "points": [0, 1]}]},
        {"items": [TRIAGE.items[0], {"variable": "x", "ratio": ["sbp", "acvpu"], "cuts": [], "points": [0]}]},
    ],
)
def test_faulty_inputs_and_items_are_refused(changes, refused):
    with refused():
        TRIAGE.replace(**changes)
