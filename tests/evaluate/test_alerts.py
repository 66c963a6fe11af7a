import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import confusion_matrix

from autoscore.data.outcomes import Binary
from autoscore.evaluate.evidence import assess
from tests.evaluate.simulated import figure_of, scores, study

(CARD, NEWS2, BOOSTING), OBSERVED = study(3000)
EVENT = OBSERVED.event
SEX = np.where(np.random.default_rng(0).random(3000) < 0.2 + CARD.score / 20, "F", "M")


@pytest.fixture(scope="module")
def tables():
    return assess([CARD, NEWS2, BOOSTING], OBSERVED, threshold=6, subgroups=pd.DataFrame({"sex": SEX})).tables


def test_the_table_of_totals_equals_the_confusion_matrices(tables):
    assert tables["totals"]["total"].tolist() == sorted(set(CARD.score))
    for line in tables["totals"][1:].itertuples():
        (tn, fp), (fn, tp) = confusion_matrix(EVENT, CARD.score >= line.total)
        expected = tp / (tp + fn), tn / (tn + fp), tp / (tp + fp), tn / (tn + fn)
        assert (line.sensitivity, line.specificity, line.ppv, line.npv) == approx(expected)
        at = CARD.score == line.total
        assert (line.share, line.risk, line.observed) == approx(
            (at.mean(), CARD.risk[at][0, 0], EVENT[at].mean())
        )


def test_thinned_curves_keep_the_area_and_hold_no_patients_prediction(tables):
    curve = tables["curves"].query("model == 'boosting'")
    area = np.trapezoid(np.r_[curve["sensitivity"], 0], np.r_[curve["specificity"], 1])
    assert area == approx(tables["measures"].query("model == 'boosting'")["estimate"].iloc[0], abs=0.002)
    assert len(curve) <= 128
    assert curve["threshold"].isna().all()


@pytest.mark.parametrize("trigger", [3, 5, 7])
def test_each_model_is_held_to_the_sensitivity_of_news2(tables, trigger):
    lines = tables["matched_sensitivity"].query("news2 == @trigger").set_index("model")
    caught = (NEWS2.score[EVENT] >= trigger).sum()
    for model in (CARD, NEWS2, BOOSTING):
        alert = model.score >= (trigger if model is NEWS2 else np.sort(model.score[EVENT])[-caught])
        expected = alert[EVENT].mean(), EVENT[alert].mean(), 1 / EVENT[alert].mean(), 100 * alert.mean()
        assert tuple(lines.loc[model.name, ["sensitivity", "ppv", "nne", "alerts_per_100"]]) == approx(
            expected
        )


def test_net_benefit_equals_its_definition(tables):
    for line in tables["decision"][::7].itertuples():
        fixed = {"news2": NEWS2.score >= 5, "alert_all": EVENT | True, "alert_none": EVENT & False}
        alert = fixed.get(line.model, CARD.risk[:, 0] >= line.risk_threshold)
        odds = line.risk_threshold / (1 - line.risk_threshold)
        assert line.net_benefit == approx((alert & EVENT).mean() - odds * (alert & ~EVENT).mean())


def test_alerts_per_day_are_for_all_visits_and_not_just_the_tested_fifth():
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(3000) // 30, "D")
    rows = np.arange(0, 3000, 5)
    evidence = assess([CARD], OBSERVED, cohorts={"test": rows}, dates=dates, threshold=6)
    assert figure_of(evidence, "alerts_per_day")[0] == approx(30 * (CARD.score[rows] >= 6).mean())


def test_bare_years_give_no_alerts_per_day():
    years = np.array(["2019", "2020"], "datetime64[Y]")[np.arange(3000) % 2]
    assert "alerts_per_day" not in set(assess([CARD], OBSERVED, dates=years, threshold=6).metrics["metric"])


def test_without_dates_there_are_no_alerts_per_day(tables):
    assert "alerts_per_day" not in {*tables["curves"], *tables["measures"]["metric"]}


def test_fairness_equals_the_formulas_row_by_row(tables):
    alert = CARD.score >= 6
    benefit, groups = alert * 1.0 - EVENT + 1, [SEX == "F", SEX == "M"]

    def epsilon(yes):
        return np.ptp(np.log([(yes[group].sum() + 1) / (group.sum() + 2) for group in groups]))

    expected = [
        np.mean((benefit / benefit.mean()) ** 2 - 1) / 2,
        sum(group.mean() * ((benefit[group].mean() / benefit.mean()) ** 2 - 1) / 2 for group in groups),
        epsilon(alert) - epsilon(EVENT),
    ]
    assert tables["fairness"].query("model == 'scorecard'")["estimate"].tolist() == approx(expected)
    assert tables["curves"].query("model == 'scorecard' and threshold == 6")["entropy"].item() == approx(
        expected[0]
    )


def test_a_news2_that_never_triggers_is_a_named_gap():
    evidence = assess(
        scores(card=np.arange(40), news2_partial=np.arange(40) % 5), Binary(np.arange(40) % 3 == 0)
    )
    assert set(evidence.tables["matched_sensitivity"]["news2"]) == {3}
    assert any("5 or more on news2_partial catches no event" in each.message for each in evidence.findings)
