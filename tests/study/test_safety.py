"""What a report says of the very sick, of chance, of children and of the rules."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import proportion_confint

from autoscore import Scorecard, build, validate

FAULTS = Path(__file__).parents[1] / "faults"
QUICK = {"models": [], "parsimony": 0, "bootstraps": 0, "n_folds": 3}

random = np.random.default_rng(0)
VISITS = pd.DataFrame(
    {
        "age": random.integers(18, 95, 1500),
        "heart_rate": random.normal(88, 22, 1500).round().clip(45),
        "temperature": random.normal(98.6, 1, 1500).round(1),
        "lactate": random.gamma(4, 4, 1500).round(),
    }
)
VISITS["died"] = random.random(1500) < 1 / (1 + np.exp(2 - (VISITS["heart_rate"] - 88) / 15))
CARD = Scorecard(
    items=[
        {"variable": "heart_rate", "cuts": [100, 140], "points": [0, 1, 2], "missing": 0, "decimals": 0},
        {"variable": "lactate", "unit": "mg/dL", "cuts": [36], "points": [0, 2], "missing": 0, "decimals": 0},
    ],
    inputs=[{"variable": "temperature", "unit": "°F", "decimals": 1}],
    danger_signs=[{"variable": "heart_rate", "at_least": 131}, {"variable": "temperature", "at_most": 95}],
    risk_table=[{"total": total, "risk": risk} for total, risk in enumerate([0.08, 0.4, 0.5, 0.6, 0.8])],
    threshold={"total": 2},
)


@pytest.fixture(scope="module")
def validated():
    return validate(CARD, VISITS, outcome="died")


def test_invented_patients_are_put_in_the_cards_units_and_a_sign_has_no_risk_beside_it(validated, snapshot):
    said = validated.tables["stress_test"].set_index("patient")
    assert said.loc["Hypothermia", ["reads", "alert", "total"]].tolist() == ["temperature 86.9 °F", True, 0]
    assert said.loc["Lactic acidosis", ["reads", "alert"]].tolist() == ["lactate 99 mg/dL", True]
    assert said["risk"].isna().tolist() == (said["danger_signs"] != "").tolist()
    assert said.loc["Hypoxia", "reads"] == "" and not said.query("state == 'well'")["alert"].any()
    assert [each for each in (*validated.verdict, *validated.concerns) if "stress" in each] == snapshot


def test_real_patients_with_a_sign_are_set_against_their_predicted_risk(validated):
    signs, fast = validated.tables["danger_signs"], VISITS[VISITS["heart_rate"] >= 131]
    line = signs.iloc[0]
    assert (line["n"], line["events"]) == (len(fast), fast["died"].sum())
    assert line["predicted"] == pytest.approx(CARD.risk(fast).mean())
    assert line[["observed_lower", "observed_upper"]].tolist() == pytest.approx(
        proportion_confint(fast["died"].sum(), len(fast), method="wilson")
    )
    assert signs.iloc[1].drop(["sign", "target"]).isna().all()


def test_the_strip_adds_the_patients_who_alert_by_a_sign_alone(validated):
    strip = validated.tables["strip"].query("metric == 'sensitivity'")["estimate"].tolist()
    said = CARD.explain(VISITS[VISITS["died"]])
    alone, both = (said["total"] >= 2).mean(), said["alert"].mean()
    assert both > alone and strip == pytest.approx([alone, both - alone, both])


def test_a_card_no_better_than_chance_is_marked_at_the_top(validated, tmp_path, snapshot):
    noise = VISITS.assign(died=np.random.default_rng(1).permutation(VISITS["died"]))
    results = build(noise, outcome="died", require=["heart_rate"], out=tmp_path, **QUICK)
    page = (tmp_path / "report.html").read_text()
    assert results.warning == snapshot and not validated.warning
    assert Scorecard.load(tmp_path / "card.json").origin.warning == results.warning
    assert page.index(results.warning) < page.index("<h2>Verdict")
    assert "not shown to do better than chance" in (tmp_path / "calculator.html").read_text()


def test_the_cost_of_the_rules_is_the_same_whichever_way_the_build_was_set():
    on, off = (build(VISITS, outcome="died", bedside_rules=each, **QUICK) for each in (True, False))
    first, second = (each.tables["tradeoffs"].iloc[0] for each in (on, off))
    assert first["used"] and not second["used"] and first.drop("used").equals(second.drop("used"))
    assert first["estimate"] == pytest.approx(first["with_it"] - first["without_it"])
    assert "obeyed bedside rules" in on.methods["rules"] and "switched off" in off.methods["rules"]


def test_children_get_no_adult_rivals_and_no_stress_test(snapshot):
    results = build(FAULTS / "children.csv", outcome="picu", **QUICK)
    assert results.metrics["model"].unique().tolist() == ["scorecard"] and "stress_test" not in results.tables
    assert [each for each in results.concerns if "children" in each] == snapshot


def test_copies_of_patients_do_not_pass_for_enough_events():
    copies = VISITS[:300].assign(person=range(300)).sample(frac=1, random_state=0).loc[[*range(300)] * 5]
    results = validate(CARD, copies, outcome="died", patient="person")
    assert copies["died"].sum() > 100
    assert any(f"(worth {VISITS['died'][:300].sum()}," in each for each in results.concerns)


def test_one_patients_words_are_in_no_file(tmp_path):
    build(
        FAULTS / "one_patients_words.csv", outcome="admitted", subgroups=["complaint"], out=tmp_path, **QUICK
    )
    assert not [path.name for path in tmp_path.rglob("*.*") if b"neighbour" in path.read_bytes()]


def test_a_few_children_leave_the_comparison_with_an_adult_score_paired():
    mixed = VISITS.assign(
        age=VISITS["age"].mask(VISITS.index < 60, 5), sbp=90 + VISITS.index % 70, resp_rate=16
    )
    found = validate(CARD, mixed, outcome="died").tables["differences"]
    line = found[found["model"].str.startswith("mews")].iloc[0]
    assert line["n"] == 1440
    assert line["card"] == pytest.approx(roc_auc_score(mixed["died"][60:], CARD.total(mixed[60:])))


def test_a_card_that_fails_in_one_test_period_is_marked_however_well_it_does_in_the_other():
    year = np.repeat(["2020-06-01", "2021-06-01", "2022-06-01"], [700, 650, 150])
    visits = VISITS.assign(day=year, died=VISITS["died"] ^ (year == "2022-06-01"))
    results = build(visits, outcome="died", date="day", test_from=["2021-01-01", "2022-01-01"], **QUICK)
    assert "in test period 2" in results.warning
