import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.metrics import average_precision_score, roc_auc_score

from autoscore.data.outcomes import Binary, Ordinal, Survival
from autoscore.evaluate.discrimination import average_precision_of, discrimination
from autoscore.evaluate.evidence import assess
from autoscore.evaluate.ranks import rank
from tests.evaluate.simulated import (
    COHORT,
    DIED,
    FOLLOWED,
    GRADES,
    HORIZONS,
    PATIENT,
    RESULTS,
    SEVERITY,
    around,
    figure_of,
    kinds,
    scores,
)

TEST = (COHORT["split"] == "test").to_numpy()


def totals_from_r(case):
    """Add up R's own points for the test rows."""
    total = 0
    for name, item in RESULTS[case]["items"].items():
        values = COHORT.loc[TEST, name]
        if "levels" in item:
            total += values.map(item["levels"]).to_numpy()
        else:
            points = np.array(item["points"])[np.searchsorted(item["cuts"], values, side="right")]
            total += np.where(values.isna(), item.get("missing", 0), points)
    return total


@pytest.mark.parametrize("case", ["default", "max_score_20", "quartiles", "given_cuts", "with_missing"])
def test_auroc_and_delong_equal_r(case):
    evidence = assess(scores(card=totals_from_r(case), age=COHORT["age"][TEST]), DIED.take(TEST))
    expected = RESULTS[case]
    assert figure_of(evidence, "auroc") == approx([expected["test_auroc"], *expected["delong_95"]], abs=1e-9)
    assert evidence.tables["differences"]["p_value"][0] == approx(expected["delong_p_against_age"], rel=1e-7)


@pytest.mark.parametrize(
    ("case", "observed", "metric"), [("ordinal", SEVERITY, "mean_auroc"), ("survival", FOLLOWED, "harrell_c")]
)
def test_mean_auroc_and_harrells_c_equal_r(case, observed, metric):
    totals, expected = totals_from_r(case), RESULTS[case][f"test_{metric}"]
    assert discrimination(observed.take(TEST), totals) == approx(expected, abs=1e-9)
    assert figure_of(assess(scores(card=totals), observed.take(TEST)), metric)[0] == approx(
        expected, abs=1e-9
    )


@pytest.mark.parametrize(
    ("observed", "patients", "metric", "expected"),
    [
        # survival::concordance(Surv(days, event) ~ lactate, d, reverse = TRUE), and with cluster = patient
        (FOLLOWED, None, "harrell_c", around(0.595303388243, 0.006859228484)),
        (FOLLOWED, PATIENT, "harrell_c", around(0.595303388243, 0.006942784409)),
        # survival::concordance(severity ~ lactate, d)
        (SEVERITY, None, "c_index", around(0.625718332456, 0.007710996051)),
    ],
)
def test_concordance_and_its_error_equal_r(observed, patients, metric, expected):
    evidence = assess(scores(card=COHORT["lactate"]), observed, patients=patients)
    assert figure_of(evidence, metric) == approx(expected, abs=1e-8)


@given(
    st.integers(0, 10_000), st.integers(2, 90), st.sampled_from([2, 7, 1000]), st.sampled_from([2, 9, 1000])
)
def test_harrells_c_equals_a_count_of_all_pairs(seed, size, times, levels):
    random = np.random.default_rng(seed)
    time, score = random.integers(times, size=size) * 1.0, random.integers(levels, size=size) / 3
    event, weights = random.random(size) < 0.6, random.random(size)
    outlived = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    pairs = event[:, None] * outlived * np.outer(weights, weights)
    expected = np.average(np.sign(score[:, None] - score) / 2 + 0.5, weights=pairs) if pairs.any() else np.nan
    assert discrimination(Survival(time, event, HORIZONS), score, weights) == approx(expected, nan_ok=True)


@pytest.mark.parametrize("column", ["age", "lactate"])
def test_weighted_auroc_and_average_precision_equal_scikit_learn(column):
    score, weights = COHORT[column].to_numpy(), COHORT["pulse"].to_numpy(float)
    assert discrimination(DIED, score, weights) == approx(
        roc_auc_score(DIED.event, score, sample_weight=weights)
    )
    assert average_precision_of(rank(score).counts(DIED.event)) == approx(
        average_precision_score(DIED.event, score)
    )


def test_a_score_that_runs_backwards_stays_below_a_half_and_is_named():
    evidence = assess(scores(card=-COHORT["age"]), DIED)
    assert figure_of(evidence, "auroc")[0] == approx(1 - roc_auc_score(DIED.event, COHORT["age"]))
    assert figure_of(evidence, "auroc")[2] < 0.5
    assert "backwards" in kinds(evidence)


def test_rows_without_a_score_are_left_out_and_one_class_is_a_gap():
    assert discrimination(Binary(np.array([False, True, False])), [1, 2, np.nan]) == 1
    assert np.isnan(discrimination(Binary(np.ones(3, bool)), [1, 2, 3]))
    assert np.isnan(discrimination(Binary(np.ones(1, bool)), [np.nan]))


def test_mean_auroc_leaves_out_a_split_that_nobody_is_beyond():
    assert discrimination(Ordinal(np.array([0, 0, 1, 1], np.int8), GRADES), [1, 3, 2, 4]) == 3 / 4
