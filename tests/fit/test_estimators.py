import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from autoscore import AutoScore, OrdinalAutoScore, SurvivalAutoScore
from autoscore.card.errors import AutoScoreWarning, RefusedValueWarning
from tests.fit.reference import RESULTS, TEST, TRAIN

X = TRAIN[RESULTS["parsimony"]["order"]]
DIED = TRAIN["died"]

INAPPLICABLE = {
    "check_classifiers_classes": "The event, or the order of grades, is never guessed from 'one' and 'two'.",
    "check_sample_weight_equivalence_on_dense_data": "Weights are relative, and add no patients.",
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", [AutoScore(), AutoScore(method="classic", ranking="auroc"), OrdinalAutoScore()]
)
def test_scikit_learns_estimator_checks(model):
    results = check_estimator(model, expected_failed_checks=INAPPLICABLE)
    assert sum(each["status"] == "passed" for each in results) > 50


def test_classes_1_and_2_follow_scikit_learn_only_in_bare_arrays(refused):
    ages, coded = X[["age"]].to_numpy(), DIED + 1
    with pytest.warns(AutoScoreWarning, match="the higher is taken as the event"):
        model = AutoScore().fit(ages, coded.to_numpy())
    assert model.card_.outcome.events == ("2",)
    assert_allclose(model.predict_proba(ages), AutoScore().fit(ages, DIED).predict_proba(ages))
    for table, y in [(X, coded.to_numpy()), (ages, coded), (ages, np.where(DIED, "Died", "Survived"))]:
        with refused():
            AutoScore().fit(table, y)


def test_more_than_two_classes_need_the_event_named(refused):
    with refused():
        AutoScore().fit(X, TRAIN["severity"])


@pytest.mark.parametrize("method", ["optimized", "classic"])
@pytest.mark.parametrize(
    ("estimator", "outcome", "scoring"),
    [
        (AutoScore, "died", "roc_auc"),
        (OrdinalAutoScore, "severity", "roc_auc_ovr"),
        (SurvivalAutoScore, ["days", "event"], None),
    ],
)
def test_clone_pipeline_cross_validation_and_pickle(estimator, outcome, scoring, method):
    model = estimator(n_variables=3, method=method, cuts={"age": np.array([50, 80])})
    pipeline = make_pipeline(FunctionTransformer(), model)
    assert (
        cross_val_score(pipeline, X, TRAIN[outcome], cv=2, scoring=scoring, error_score="raise").min() > 0.6
    )
    model.fit(X, TRAIN[outcome])
    assert clone(model).fit(X, TRAIN[outcome]).card_ == model.card_
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(TEST), model.predict_proba(TEST))


def test_the_event_is_never_guessed_and_its_column_follows_the_classes(refused):
    words = DIED.map({1: "Died", 0: "Survived"})
    with refused():
        AutoScore().fit(X, words)
    model = AutoScore(event="Died").fit(X, words)
    assert model.classes_.tolist() == ["Died", "Survived"]
    assert_allclose(model.predict_proba(TEST)[:, 0], model.card_.risk(TEST))
    assert model.score(X, words) == (model.predict(X) == words).mean() > 0.8
    assert cross_val_score(model, X, words, cv=2, scoring="roc_auc").min() > 0.65


def test_several_values_may_be_the_event():
    model = AutoScore(event=[2, 3]).fit(X, TRAIN["severity"])
    assert model.classes_.tolist() == [0, 1]
    assert model.score(X, TRAIN["severity"]) == (model.predict(X) == (TRAIN["severity"] > 1)).mean()


def test_grades_in_words_follow_the_classes(refused):
    words = TRAIN["severity"].map({1: "well", 2: "ill", 3: "dead"})
    with refused():
        OrdinalAutoScore().fit(X, words)
    model = OrdinalAutoScore(grades=["well", "ill", "dead"]).fit(X, words)
    risks = model.card_.risk(TEST)[[f"risk_{grade}" for grade in model.classes_]]
    assert model.classes_.tolist() == ["dead", "ill", "well"]
    assert_allclose(model.predict_proba(TEST), risks, atol=1e-5)


def test_survival_risks_are_given_at_the_horizons():
    model = SurvivalAutoScore(horizons=[30, 180]).fit(X, TRAIN[["days", "event"]])
    assert_allclose(model.predict_proba(TEST), model.card_.risk(TEST)[["risk_30", "risk_180"]])


@pytest.mark.parametrize(
    ("estimator", "y"),
    [(AutoScore, DIED), (OrdinalAutoScore, TRAIN["severity"]), (SurvivalAutoScore, TRAIN[["days", "died"]])],
)
def test_a_refused_patient_gets_the_highest_risk_that_they_could_have(estimator, y, snapshot):
    model = estimator(variables=["age", "pulse"], cuts={"pulse": [60, 110]}).fit(X, y)
    wrong = pd.DataFrame({"age": [50, 50, 4, 50], "pulse": ["130 bpm", -999, 80, 80]})
    with pytest.warns(RefusedValueWarning) as caught:
        risks = model.predict_proba(wrong)[:, -1]
    assert str(caught[0].message) == snapshot
    card = model.card_
    worst = card.total(pd.DataFrame({"age": 50, "pulse": [40, 80, 130]})).max()
    totals = [worst, worst, card.max_total, card.total(wrong.iloc[3]).item()]
    assert_allclose(risks, card.risk_of(totals)[:, -1], atol=1e-5)


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_other_libraries_tables_work_as_pandas_does(library):
    module = pytest.importorskip(library)
    convert = module.from_pandas if library == "polars" else module.Table.from_pandas
    table = convert(TRAIN.reset_index(drop=True))
    model, usual = AutoScore().fit(table.select(list(X)), table["died"]), AutoScore().fit(X, DIED)
    assert model.card_.items == usual.card_.items
    assert list(model.feature_names_in_) == list(X)
    assert_allclose(model.predict_proba(table), usual.predict_proba(X.to_dict("records")))
    assert model.score(table, table["died"]) == usual.score(X, DIED)
    survival = SurvivalAutoScore().fit(table.select(list(X)), table.select(["days", "died"]))
    assert survival.score(table, table.select(["days", "died"])) > 0.6


def test_what_is_left_out_is_named_and_can_be_forced_in():
    table = X.assign(record_id=range(len(X)), marker=DIED, same=1, years=X["age"])
    with pytest.warns(AutoScoreWarning, match="'marker' is left out"):
        model = AutoScore().fit(table, DIED.mask(DIED.index < 7))
    assert {"record_id", "marker", "same", "years", ""} <= {finding.variable for finding in model.findings_}
    assert set(model.card_.variables) <= set(X)
    for setting in ("require", "keep"):
        with pytest.warns(AutoScoreWarning):
            assert "marker" in AutoScore(**{setting: "marker"}).fit(table, DIED).card_.variables


def test_arrays_are_read_by_position_only_if_the_card_was_fitted_on_one(refused):
    cells = X.to_numpy()
    model = AutoScore(variables=["x0", "x3"]).fit(cells, DIED.to_numpy())
    named = AutoScore(variables=["age", "arrival"]).fit(X, DIED)
    assert_allclose(model.predict_proba(cells.tolist()), named.predict_proba(X[X.columns[::-1]]))
    with refused():
        named.predict_proba(cells)


def test_the_clinicians_settings_reach_the_search():
    model = AutoScore(
        n_variables=4,
        preset="ward",
        exclude=["Age"],
        groups={"cancer": [[False], [True]]},
        points={"cancer": [0, 3]},
        shapes={"systolic": "falling"},
        alternatives=1,
        columns={"lactate": {"label": "Venous lactate", "unit": "mmol/L"}},
        threshold=0.9,
    ).fit(X, DIED)
    card = model.card_
    assert "age" not in card.variables
    assert max(item.max_points for item in card.items) == card.item("cancer").points[1] == 3
    assert card.item("lactate").heading == "Venous lactate (mmol/L)"
    assert (card.total(X)[DIED == 1] >= card.threshold.total).mean() >= 0.9
    assert [set(other.variables) != set(card.variables) for other in model.alternatives_] == [True]


@pytest.mark.parametrize(
    "weights",
    [
        -DIED,
        DIED,
        DIED[:5],
    ],
)
def test_wrong_weights_are_refused(weights, refused):
    with refused():
        AutoScore().fit(X, DIED, sample_weight=weights)


def test_outcomes_in_another_order_than_the_rows_are_refused(refused):
    with refused():
        AutoScore().fit(X.sort_values("age"), DIED)
