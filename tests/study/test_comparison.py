import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pytest import approx
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import brier_score_loss, roc_auc_score

from autoscore import AutoScore, compare, evaluate_card, published
from tests.evaluate.simulated import COHORT, figure_of, kinds

X = COHORT.rename(columns={"breaths": "resp_rate", "systolic": "sbp"}).assign(temp_c=37.0, spo2=97)
X.index += 100
INPUTS = ["age", "lactate"]


@pytest.fixture(scope="module")
def model():
    return AutoScore(method="classic", variables=INPUTS).fit(X[INPUTS], X["died"])


def test_a_card_is_judged_on_its_own_outcome_at_its_own_threshold(model):
    found, totals = evaluate_card(model, X), model.card_.total(X).to_numpy(int)
    assert figure_of(found, "auroc", "scorecard")[0] == approx(roc_auc_score(X["died"], totals))
    alert = totals >= model.card_.threshold.total
    assert figure_of(found, "ppv")[0] == approx(X["died"][alert].mean())
    assert found.metrics.equals(evaluate_card(model.card_, X, X["died"].map({0: "No", 1: "Yes"})).metrics)


def test_cards_published_scores_estimators_and_columns_are_compared(model):
    fitted = LogisticRegression().fit(X[INPUTS], X["died"])
    models = {"ours": model, "NEWS2": published("news2"), "lr": fitted, "young": -X["age"], "pulse": "pulse"}
    found = compare(models, X, "died", subgroups="arrival")
    assert found.tables["models"]["model"].tolist() == ["ours", "NEWS2_partial", "lr", "young", "pulse"]
    assert figure_of(found, "brier", "lr")[0] == approx(
        brier_score_loss(X["died"], fitted.predict_proba(X[INPUTS])[:, 1])
    )
    assert figure_of(found, "auroc", "young")[2] < 0.5
    assert "matched_sensitivity" in found.tables
    assert "Not the published NEWS2" in repr(found)
    ax = Figure().add_subplot()
    assert found.plot("calibration", ax) is ax.figure


@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
def test_an_estimators_event_is_not_taken_from_the_alphabet(estimator, refused):
    status = X["died"].map({1: "Died", 0: "Survived"})
    models = {"rival": estimator.fit(X[INPUTS], status)}
    assert figure_of(compare(models, X, status, event="Died"), "auroc")[0] > 0.65
    with refused():
        compare(models, X, status)


def test_grades_and_survival_go_the_same_way():
    status = X["severity"].map({1: "well", 2: "ill", 3: "dead"})
    fitted = LogisticRegression(max_iter=500).fit(X[INPUTS], status)
    graded = compare({"lr": fitted}, X, status, grades=["well", "ill", "dead"])
    assert figure_of(graded, "observed_expected_dead")[0] == approx(1, abs=0.01)
    timed = compare({"lactate": "lactate"}, X, X[["days", "event"]], horizons=[90])
    assert figure_of(timed, "harrell_c")[0] == approx(0.595303388243)


def test_rows_without_an_outcome_are_left_out_and_counted(model):
    died = X["died"].mask(np.arange(4000) < 40)
    dates = pd.Series(pd.date_range("2024-01-01", periods=4000, freq="h"), X.index).astype(str)
    found = evaluate_card(model, X, died, patients=np.arange(4000) // 2, dates=dates, subgroups=["cancer"])
    assert set(found.metrics["n"]) == {3960}
    assert "unknown_outcome" in kinds(found)
    assert "alerts_per_day" in set(found.metrics["metric"])


@pytest.mark.parametrize(
    "rival",
    [X["age"].sort_values(), X["age"][:10], "arrival", "agee", LogisticRegression()],
    ids=["another order", "too few rows", "words", "no such column", "not fitted"],
)
def test_mistakes_are_named(model, rival, refused):
    with refused():
        compare({"ours": model, "rival": rival}, X)
