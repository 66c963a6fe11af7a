import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.metrics import average_precision_score, roc_auc_score

from autoscore import Scorecard
from autoscore.data.outcomes import Binary
from autoscore.evaluate.evidence import across_outcomes, assess
from autoscore.evaluate.prediction import card_prediction
from autoscore.evaluate.scored import read_grouping
from tests.evaluate.simulated import figure_of, kinds, scores, study

(CARD, NEWS2, BOOSTING), OBSERVED = study(3000)
EVENT = OBSERVED.event


@pytest.mark.parametrize("kind", ["binary", "ordinal", "survival"])
def test_every_measure_has_one_shape_and_one_line(kind):
    cohorts = {"test_2020": np.arange(800), "test_2021": np.arange(800, 1500)}
    metrics = assess(*study(1500, kind), cohorts=cohorts, threshold=6).metrics
    assert list(metrics) == ["model", "cohort", "metric", "estimate", "lower", "upper", "n", "events"]
    assert not metrics.duplicated(["model", "cohort", "metric"]).any()
    assert metrics["estimate"].between(metrics["lower"], metrics["upper"]).all()


def test_complete_cases_are_measured_for_the_rival_and_the_card():
    evidence, rows = assess([CARD, NEWS2], OBSERVED), NEWS2.complete
    for model in (CARD, NEWS2):
        found = figure_of(evidence, "auroc", model.name, "test_complete_news2")[0]
        assert found == approx(roc_auc_score(EVENT[rows], model.score[rows]))
    assert set(evidence.metrics.query("cohort != 'test'")["n"]) == {rows.sum()}


def test_comparisons_use_only_the_rows_that_both_score():
    card, rival = CARD.score.copy(), BOOSTING.score.copy()
    card[:500], rival[2000:] = np.nan, np.nan
    evidence, both = assess(scores(card=card, rival=rival), OBSERVED), slice(500, 2000)
    for metric, measure in (("auroc", roc_auc_score), ("average_precision", average_precision_score)):
        expected = measure(EVENT[both], card[both]) - measure(EVENT[both], rival[both])
        assert figure_of(evidence, f"{metric}_card_minus_model", "rival")[0] == approx(expected)
    assert figure_of(evidence, "auroc", "rival")[0] == approx(roc_auc_score(EVENT[:2000], rival[:2000]))
    assert "unscored" in kinds(evidence)


def test_a_subgroup_where_the_card_fails_is_a_concern_and_one_without_events_a_gap():
    site = np.array(["A", " a", "B", "C"])[np.arange(3000) % 4].astype(object)
    site[np.flatnonzero(~EVENT)[:15]] = None
    score = np.where(site == "C", np.random.default_rng(0).permutation(CARD.score), CARD.score)
    evidence = assess(scores(card=score), OBSERVED, subgroups=pd.DataFrame({"site": site}))
    areas = evidence.tables["subgroups"].query("metric == 'auroc'").set_index("group")["estimate"]
    assert areas["B"] == approx(roc_auc_score(EVENT[site == "B"], score[site == "B"]))
    assert len(areas) == 4
    assert np.isnan(areas["not recorded"])
    gap, worse = evidence.findings
    assert "site is 'not recorded'" in gap.message
    assert worse.concern
    assert "clearly worse where site is 'C'" in worse.message


def test_a_subgroup_with_three_events_gets_no_interval():
    rare = np.isin(np.arange(3000), [*np.flatnonzero(EVENT)[:3], *np.flatnonzero(~EVENT)[:40]])
    evidence = assess([CARD], OBSERVED, subgroups=pd.DataFrame({"rare": rare}))
    assert evidence.tables["subgroups"].query("metric == 'auroc'")["lower"].isna().tolist() == [False, True]
    assert "3 events in 43 rows" in evidence.findings[0].message


def test_a_subgroup_whose_risk_is_understated_is_a_concern():
    women = np.arange(3000) % 4 == 0
    card = replace(CARD, risk=np.where(women[:, None], CARD.risk / 2, CARD.risk))
    (finding,) = assess([card], OBSERVED, subgroups=pd.DataFrame({"female": women})).findings
    assert "understates the risk where female is 'yes'" in finding.message


def test_subgroups_that_differ_by_chance_alone_raise_no_concern():
    groups = pd.DataFrame(np.random.default_rng(0).integers(6, size=(3000, 4)))
    assert not assess([CARD], OBSERVED, subgroups=groups).findings


def test_numbers_are_cut_at_quartiles_and_no_group_is_one_patient():
    ages = read_grouping("age", pd.Series([*range(20, 100), None])).pooled()
    assert ages.groups == ("39 or less", "40-59", "60-79", "80 or more", "all others")
    names = read_grouping("name", pd.Series([f"patient {number}" for number in range(50)])).pooled()
    assert names.groups == ("all others",)


def test_numbered_sites_are_not_cut_at_quartiles():
    assert read_grouping("hospital_id", pd.Series(np.arange(400) % 20)).groups[:3] == ("0", "1", "2")


def test_all_totals_tied_and_no_events_are_named():
    tied = assess(scores(card=np.full(3000, 3)), OBSERVED)
    assert figure_of(tied, "auroc") == approx((0.5, np.nan, np.nan), nan_ok=True)
    assert kinds(tied) == {"all_tied", "gap"}
    quiet = assess([CARD], Binary(np.zeros(3000, bool)))
    assert np.isnan([figure_of(quiet, metric) for metric in ("auroc", "average_precision")]).all()
    assert "one_class" in kinds(quiet)


def test_few_events_are_a_concern():
    findings = assess(*study(200)).findings
    assert any(each.kind == "few_events" and each.concern for each in findings)


@given(
    st.sampled_from(["binary", "ordinal", "survival"]),
    st.sampled_from([0, 1, 2, 3, 8, 30]),
    st.sampled_from([0, 0.5, 1]),
    st.sampled_from([1, 2, 30]),
    st.integers(0, 1000),
)
def test_tiny_cohorts_give_named_gaps_and_never_a_crash_or_a_warning(kind, size, unscored, visits, seed):
    predictions, observed = study(40, kind, seed)
    absent = np.random.default_rng(seed).random(40) < unscored
    predictions[seed % 3].score[absent] = np.nan
    groups = pd.DataFrame({"a": np.arange(40) % 2, "b": observed.event})
    with warnings.catch_warnings(action="error"):
        options = {"patients": np.arange(40) // visits, "subgroups": groups, "threshold": 5}
        evidence = assess(predictions, observed, cohorts={"test": np.arange(size)}, **options)
    figures = evidence.metrics[["estimate", "lower", "upper"]]
    assert not np.isinf(figures).any(axis=None)
    assert not figures.isna().any(axis=None) or kinds(evidence) & {"gap", "one_class"}
    assert not (figures["lower"] >= figures["upper"]).any()


def test_refused_values_count_as_not_recorded_and_their_number_is_reported():
    item = {"variable": "pulse", "cuts": [100], "points": [0, 2], "missing": 1, "accepted": [0, 350]}
    prediction = card_prediction(Scorecard(items=[item]), pd.DataFrame({"pulse": [70, 120, -999, None]}))
    assert prediction.score.tolist() == [0, 2, 1, 1]
    assert prediction.note == "1 refused value(s) counted as not recorded (pulse 1)."
    assert "refused" in kinds(assess([prediction], Binary(np.array([0, 1, 1, 0], bool))))


@pytest.mark.parametrize(
    "predictions",
    [[CARD, CARD], [CARD.take(np.arange(5))], [replace(CARD, risk=100 * CARD.risk)]],
    ids=["same name", "too few rows", "percentages"],
)
def test_predictions_that_do_not_fit_are_refused(predictions, refused):
    with refused():
        assess(predictions, OBSERVED)


def test_the_same_scores_are_set_against_several_outcomes():
    known, soon = np.arange(3000) % 5 > 0, EVENT & (BOOSTING.score > -1)
    outcomes = {"ever": (OBSERVED, np.ones(3000, bool)), "soon": (Binary(soon[known]), known)}
    table = across_outcomes([CARD, NEWS2], outcomes)
    found = table.set_index(["outcome", "model", "metric"])["estimate"]
    assert found["soon", "news2", "auroc"] == approx(roc_auc_score(soon[known], NEWS2.score[known]))
    assert found["ever", "scorecard", "auroc"] == approx(roc_auc_score(EVENT, CARD.score))
