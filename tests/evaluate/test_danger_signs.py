"""An alert is measured as it is raised at the bedside; discrimination is that of the total."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from autoscore import Scorecard, evaluate_card, published, validate
from tests.evaluate.simulated import figure_of

RANDOM, SIZE = np.random.default_rng(0), 1500
X = pd.DataFrame(
    {
        "age": RANDOM.integers(18, 95, SIZE),
        "heart_rate": RANDOM.integers(50, 140, SIZE),
        "sbp": RANDOM.integers(75, 180, SIZE),
        "spo2": RANDOM.integers(83, 101, SIZE),
        "sex": RANDOM.choice(["F", "M"], SIZE),
    }
)
X["died"] = (X["age"] / 30 + 2 * (X["spo2"] < 86) + RANDOM.logistic(size=SIZE) > 3.5).astype(int)
X["age"] = X["age"].mask(np.arange(SIZE) < 100)
CARD = Scorecard(
    outcome={"variable": "died"},
    items=[
        {"variable": "age", "cuts": [40, 70], "points": [-1.5, 0, 2.5], "missing": None},
        {"variable": "shock", "ratio": ["heart_rate", "sbp"], "cuts": [1], "points": [0, 1], "missing": 0},
    ],
    inputs=[{"variable": name} for name in ("heart_rate", "sbp", "spo2")],
    danger_signs=[{"variable": "spo2", "below": 86}],
    threshold={"total": 2.5},
)


def assert_alerts_as_at_the_bedside(sensitivity, ppv, card, rows):
    said = card.explain(rows)
    alert = said["alert"].where(said["alert"].notna() | said["total"].isna(), False).dropna().astype(bool)
    assert sensitivity == approx(recall_score(rows["died"][alert.index], alert))
    assert ppv == approx(precision_score(rows["died"][alert.index], alert))


@pytest.mark.parametrize("card", [CARD, CARD.replace(threshold=None)], ids=["threshold", "signs alone"])
def test_a_sign_is_an_alert_even_without_a_total(card):
    found = evaluate_card(card, X, subgroups="sex")
    assert_alerts_as_at_the_bedside(figure_of(found, "sensitivity")[0], figure_of(found, "ppv")[0], card, X)
    women = found.tables["subgroups"].query("group == 'F'").set_index("metric")["estimate"]
    assert_alerts_as_at_the_bedside(women["sensitivity"], women["ppv"], card, X[X["sex"] == "F"])
    assert figure_of(found, "auroc")[0] == approx(roc_auc_score(X["died"][100:], card.total(X[100:])))


def test_each_half_and_negative_total_counts_the_signs_too():
    totals = evaluate_card(CARD, X).tables["totals"]
    assert totals["total"].tolist() == [-1.5, -0.5, 0, 1, 2.5, 3.5]
    assert totals["n"].sum() == SIZE - 100
    for line in totals.itertuples():
        card = CARD.replace(threshold={"total": line.total})
        assert_alerts_as_at_the_bedside(line.sensitivity, line.ppv, card, X)


def test_the_report_shows_the_signs_and_every_kind_of_item(tmp_path, snapshot):
    results = validate(CARD, X, outcome="died", out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert page.index(CARD.signs[0].words) < page.index('<table class="card">')
    assert "heart_rate / sbp" in page and "−1.5" in page and "from -1.5 to 3.5" in page
    assert results.verdict[-2] == snapshot


def test_news2_under_test_alerts_on_a_red_score():
    table = X.assign(resp_rate=16, temp_c=37.0, acvpu="A", on_oxygen="no")
    found = validate("news2", table, outcome="died")
    alert = published("news2").explain(table)["alert"].astype(bool)
    assert figure_of(found, "sensitivity", "scorecard")[0] == approx(recall_score(table["died"], alert))
