import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from autoscore.baselines import black_boxes, boosters, training
from autoscore.baselines.black_boxes import attribution_table, fit_black_box
from autoscore.baselines.learners import LEARNERS
from autoscore.data.columns import LevelColumn, NumericColumn
from autoscore.data.outcomes import Binary
from autoscore.evaluate.discrimination import discrimination
from autoscore.study.rivals import Rivals
from tests.baselines.patients import KINDS, simulate, take

DEFAULTS = ("gradient_boosting", "spline_logistic")
LINEAR = ("lasso", "ridge", "linear_svm")


@pytest.fixture(autouse=True)
def two_folds(monkeypatch):
    monkeypatch.setattr(training, "N_FOLDS", 2)


@pytest.fixture
def fit(needs):
    from importlib.util import find_spec

    def call(model, *arguments, **options):
        for library in filter(None, [LEARNERS[model].library, "optuna" * ("trials" in options)]):
            needs(find_spec(library), library)
        return fit_black_box(model, *arguments, **options)

    return call


@pytest.mark.parametrize(
    ("model", "kind"),
    [(name, kind) for name, each in LEARNERS.items() for kind in (KINDS[:1] if each.binary_only else KINDS)],
)
def test_each_model_comes_near_the_true_risks(fit, model, kind):
    columns, observed, _, _ = simulate(1500, kind)
    new_columns, new_observed, score, risks = simulate(3000, kind, seed=1)
    prediction = fit(model, columns, observed).predict(new_columns)
    shortfall = discrimination(new_observed, score) - discrimination(new_observed, prediction.score)
    assert shortfall < (0.08 if model in LINEAR else 0.04)
    assert prediction.risk.shape == risks.shape
    np.testing.assert_allclose(prediction.risk.mean(axis=0), risks.mean(axis=0), atol=0.035)
    assert np.abs(prediction.risk - risks).mean() < (0.1 if model in LINEAR else 0.07)


@pytest.mark.parametrize("model", [*DEFAULTS, "lightgbm", "xgboost", "ridge", "mlp"])
def test_awkward_columns(fit, model):
    columns, observed, _, _ = simulate(900)
    random = np.random.default_rng(0)
    columns += [
        LevelColumn(
            "300 levels", random.integers(-1, 300, 900).astype(np.int16), tuple(map(str, range(320)))
        ),
        NumericColumn("empty", np.full(900, np.nan)),
        NumericColumn("constant", np.ones(900)),
        NumericColumn("recorded once", np.where(np.arange(900) == 3, 5.0, np.nan)),
        NumericColumn("rare flag", (np.arange(900) == 7) * 1.0),
        NumericColumn("huge", random.normal(size=900) * 1e15),
        replace(columns[0], name="age again"),
    ]
    first, rest = np.arange(700), np.arange(700, 900)
    prediction = fit(model, take(columns, first), observed.take(first)).predict(take(columns, rest))
    assert np.isfinite(prediction.risk).all()
    assert discrimination(observed.take(rest), prediction.score) > 0.62


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("model", DEFAULTS)
def test_a_tiny_table_gives_risks(model, kind):
    columns, observed, _, _ = simulate(12, kind, seed=3)
    risk = fit_black_box(model, columns, observed).predict(columns).risk
    assert ((risk >= 0) & (risk <= 1)).all()


def test_a_single_event_or_no_varying_column_is_refused(refused):
    columns, observed, _, _ = simulate(40)
    with refused() as single:
        fit_black_box("gradient_boosting", columns, Binary(np.arange(40) == 0))
    with refused() as constant:
        fit_black_box("spline_logistic", [NumericColumn("x", np.ones(40))], observed)
    assert single.type is constant.type is training.TooFewPatients


def test_risks_are_never_fitted_to_held_out_rows_without_an_event(refused):
    """One patient has every event, so the only fit that can learn holds none of them out."""
    columns, _, _, _ = simulate(40)
    with refused() as caught:
        fit_black_box("random_forest", columns, Binary(np.arange(40) < 4), patients=np.arange(40) // 4)
    assert caught.type is training.TooFewPatients


def test_inner_validation_keeps_a_patients_rows_together():
    """Each patient has five identical rows and a random outcome, which only a leak could predict."""
    random = np.random.default_rng(0)
    patients = np.repeat(np.arange(300), 5)
    columns = [NumericColumn(f"x{at}", random.normal(size=300)[patients]) for at in range(3)]
    observed = Binary((random.random(300) < 0.5)[patients])
    model = KNeighborsClassifier(3)
    apart = fit_black_box(model, columns, observed, patients=patients.astype(str), isotonic=True)
    mixed = fit_black_box(model, columns, observed, isotonic=True)
    assert discrimination(observed, apart.held_out) < 0.6 < 0.8 < discrimination(observed, mixed.held_out)


@pytest.mark.parametrize("model", DEFAULTS)
def test_weights_restore_the_population_risk(model):
    columns, observed, _, risks = simulate(5000)
    kept = observed.event | (np.arange(5000) % 3 == 0)
    weights = np.where(observed.event, 100.0, 300.0)[kept]
    box = fit_black_box(model, take(columns, kept), observed.take(kept), weights=weights)
    assert box.predict(columns).risk.mean() == pytest.approx(risks.mean(), abs=0.02)


@pytest.mark.parametrize("model", DEFAULTS)
def test_a_score_depends_on_neither_threads_nor_the_batch(model, monkeypatch):
    columns, observed, _, _ = simulate(600)
    monkeypatch.setattr(black_boxes, "LARGE", 0)
    monkeypatch.setattr(boosters, "MOST_ROUNDS", 3)
    monkeypatch.setattr(black_boxes, "_ROWS_AT_ONCE", 250)
    boxes = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            boxes.append(fit_black_box(model, columns, observed))
    scores = boxes[0].predict(columns).score
    np.testing.assert_array_equal(boxes[1].predict(columns).score, scores)
    assert boxes[0].predict(take(columns, [411])).score == scores[411]


def test_rows_that_weigh_nothing_change_nothing():
    columns, observed, _, _ = simulate(300)
    kept = np.arange(300) % 3 > 0
    weighted = fit_black_box("gradient_boosting", columns, observed, weights=kept * 2.0)
    dropped = fit_black_box(
        "gradient_boosting", take(columns, kept), observed.take(kept), weights=np.ones(200)
    )
    np.testing.assert_array_equal(weighted.held_out[kept], dropped.held_out)
    assert np.isnan(weighted.held_out[~kept]).all()


def test_a_large_table_holds_out_one_tenth(monkeypatch):
    monkeypatch.setattr(training, "LARGE", 1000)
    columns, observed, _, _ = simulate(1000)
    assert np.isfinite(fit_black_box("gradient_boosting", columns, observed).held_out).sum() == 100


class Overconfident(ClassifierMixin, BaseEstimator):
    def fit(self, x, y):
        self.model_ = GaussianNB().fit(x, y)
        return self

    def predict_proba(self, x):
        cubed = self.model_.predict_proba(x) ** 3
        return cubed / cubed.sum(axis=1, keepdims=True)


def test_isotonic_calibration_mends_the_risks_and_keeps_the_ranking():
    columns, observed, _, risks = simulate(4000)
    raw, mended = (
        fit_black_box(Overconfident(), columns, observed, isotonic=each).predict(columns)
        for each in (False, True)
    )
    np.testing.assert_array_equal(raw.score, mended.score)
    assert np.abs(mended.risk - risks).mean() < 0.6 * np.abs(raw.risk - risks).mean()
    assert 0 < mended.risk.min() < mended.risk.max() < 1


def test_an_estimator_without_probabilities_gets_risks_and_is_left_unfitted():
    columns, observed, _, _ = simulate(800)
    estimator = LinearSVC()
    prediction = fit_black_box(estimator, columns, observed).predict(columns)
    assert prediction.label == "LinearSVC" and not hasattr(estimator, "coef_")
    assert prediction.risk.mean() == pytest.approx(observed.event.mean(), abs=0.02)


def test_tuning_is_seeded_silent_and_escapes_poor_settings(fit, monkeypatch, capfd):
    columns, observed, _, _ = simulate(500)
    monkeypatch.setitem(LEARNERS, "ridge", replace(LEARNERS["ridge"], candidates=lambda rows: [{"C": 1e-5}]))
    first, second = (fit("ridge", columns, observed, trials=6) for _ in range(2))
    assert first.settings == second.settings and first.settings["C"] > 0.01
    assert "6 Optuna trials" in first.note and capfd.readouterr() == ("", "")
    assert fit("lightgbm", columns, observed, trials=2).settings.keys() == LEARNERS["lightgbm"].ranges.keys()


@pytest.mark.parametrize("model", ["lightgbm", "xgboost", "spline_logistic"])
def test_shap_values_add_up_to_the_score(fit, model):
    columns, observed, _, _ = simulate(800)
    box = fit(model, columns, observed)
    values = box.attributions(columns)
    assert np.ptp(box.predict(columns).score - values.sum(axis=1)) < 1e-4
    assert (values.abs().mean().idxmax(), values.abs().mean().idxmin()) == ("age", "noise")


def test_shap_summaries_leave_out_a_level_of_few_patients():
    columns, observed, _, _ = simulate(300)
    box = fit_black_box("spline_logistic", columns, observed)
    nine_came_by_car = np.where(columns[2].codes == 1, np.arange(300) % 9, 9 + np.arange(300))
    by_row, by_patient = (attribution_table(box, columns, patients=each) for each in (None, nine_came_by_car))
    assert by_row.query("variable == 'arrival'")["band"].tolist() == ["walked", "car", "ambulance"]
    assert by_patient.query("variable == 'arrival'")["band"].tolist() == ["walked", "ambulance"]
    assert by_row.query("variable == 'noise'")["band"].iloc[-1] == "not recorded"


@pytest.mark.parametrize(
    ("model", "kind", "options"),
    [
        ("light_gbm", "binary", {}),
        ("lasso", "ordinal", {}),
        (GaussianNB, "binary", {}),
        (KNeighborsClassifier(), "binary", {"weights": np.arange(1.0, 51)}),
    ],
)
def test_mistakes_are_named(model, kind, options, refused):
    with refused():
        fit_black_box(model, *simulate(50, kind)[:2], **options)


def test_a_missing_extra_gives_its_command(monkeypatch, refused):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with refused():
        fit_black_box("lightgbm", *simulate(50)[:2])


def test_isotonic_calibration_takes_only_a_binary_outcome(refused):
    with refused():
        Rivals(isotonic=True).check(simulate(50, "survival")[1].outcome)
