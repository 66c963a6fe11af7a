"""In R, `d` is the reference cohort, with

d$old <- relevel(cut(d$age, c(-Inf, 50, 80, Inf), right = FALSE), 2); d$w <- 1 + seq_len(nrow(d)) %% 3 / 2
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from autoscore.card.risk import Outcome
from autoscore.data.outcomes import Binary, Ordinal, Survival
from autoscore.regression.likelihood import Cox, likelihood_of
from autoscore.regression.solver import fit_bands, regress, risk_curve
from tests.fit.reference import COHORT

BANDS = [np.digitize(COHORT["age"], [50, 80]), (COHORT["cancer"] == "yes").to_numpy(np.uint8)]
WEIGHTS = 1 + np.arange(1, len(COHORT) + 1) % 3 / 2
DIED = Binary(COHORT["died"].to_numpy(bool))
SEVERITY = Ordinal(COHORT["severity"].to_numpy(np.int8) - 1, Outcome(kind="ordinal", grades=("1", "2", "3")))
DAYS = Survival(
    COHORT["days"].to_numpy(float),
    COHORT["event"].to_numpy(bool),
    Outcome(kind="survival", horizons=(30, 180)),
)


def fitted(observed):
    return fit_bands(BANDS, [3, 2], likelihood_of(observed, WEIGHTS))


@pytest.mark.parametrize(
    ("observed", "effects", "errors"),
    [
        # glm(died ~ old + cancer, quasibinomial, d, weights = w), with dispersion 1
        (DIED, [-0.6512684728, 0.7638372581, 0.9161304669], [0.109285412, 0.089371478, 0.09807268]),
        # ordinal::clm(factor(severity) ~ old + cancer, data = d, weights = w)
        (SEVERITY, [-0.6753224968, 0.7740947712, 1.0377383483], [0.064019983, 0.067834684, 0.075797253]),
        # survival::coxph(Surv(days, event) ~ old + cancer, d, weights = w, robust = FALSE)
        (DAYS, [-0.6958532647, 0.6403690322, 0.6855174257], [0.051742506, 0.045047988, 0.050296132]),
    ],
)
def test_effects_and_their_errors_equal_r(observed, effects, errors):
    fit = fitted(observed)
    assert_allclose(np.concatenate(fit.effects)[[0, 2, 4]], effects, atol=1e-7)
    assert_allclose(np.concatenate(fit.errors)[[0, 2, 4]], errors, rtol=1e-3)


def test_baselines_and_likelihoods_equal_r():
    assert_allclose(fitted(SEVERITY).baseline, [-0.2328802317, -2.0246406794], atol=1e-7)
    assert fitted(SEVERITY).log_likelihood == pytest.approx(-5583.030694)
    cox = fitted(DAYS)
    assert cox.log_likelihood == pytest.approx(-23371.87033)
    # 1 - summary(survfit(fit, data.frame(old = "[50,80)", cancer = "yes")), times = c(30, 180))$surv
    assert_allclose(cox.risks(cox.effects[1][1:]), [[0.2190930613, 0.7243386122]], atol=1e-7)


def test_cox_gives_the_same_in_small_blocks(monkeypatch):
    whole = fitted(DAYS)
    monkeypatch.setattr(Cox, "_BLOCK", 50)
    assert_allclose(fitted(DAYS).information, whole.information)


@pytest.mark.parametrize("observed", [DIED, SEVERITY, DAYS])
def test_row_scores_are_those_of_the_likelihood(observed):
    likelihood = likelihood_of(observed, WEIGHTS)
    predictor, direction = np.random.default_rng(0).normal(size=(2, len(observed)))
    below, here, above = (
        likelihood.by_row(predictor + step * direction, likelihood.start()) for step in (-1e-5, 0, 1e-5)
    )
    slope = (above.log_likelihood - below.log_likelihood) / 2e-5
    assert here.score @ direction == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize("observed", [DIED, SEVERITY, DAYS])
def test_dense_terms_and_an_offset_give_the_fit_on_bands(observed):
    likelihood, banded = likelihood_of(observed, WEIGHTS), fitted(observed)
    terms = [BANDS[0] == 0, BANDS[0] == 2, BANDS[1]]
    dense = regress(terms, likelihood)
    assert dense.converged
    assert_allclose(dense.coefficients, banded.coefficients, atol=1e-7)
    assert_allclose(dense.covariance, banded.covariance, rtol=1e-3)
    rest = regress(terms[:2], likelihood, offset=dense.coefficients[2] * terms[2])
    assert_allclose(rest.coefficients, dense.coefficients[:2], atol=1e-6)
    assert_allclose(rest.risks(np.arange(2.0)), banded.risks(np.arange(2.0)), atol=1e-6)


def test_the_baseline_hazard_follows_efron_at_ties():
    event, outcome = np.array([1, 1, 0, 1, 1], bool), Outcome(kind="survival", horizons=(5, 20))
    likelihood = likelihood_of(Survival(np.array([2.0, 2, 5, 9, 30]), event, outcome))
    risks = risk_curve(np.zeros(5), likelihood).risks(np.zeros(1))
    assert_allclose(-np.log1p(-risks[0]), [1 / 5 + 1 / 4, 1 / 5 + 1 / 4 + 1 / 2])


@pytest.mark.parametrize("observed", [DIED, SEVERITY, DAYS])
def test_a_risk_curve_is_flat_for_a_backward_score_and_finite_under_separation(observed):
    likelihood, score = likelihood_of(observed), observed.strata.astype(float)
    assert risk_curve(-score, likelihood).slope == 0
    curve = risk_curve(score, likelihood)
    assert curve.slope * score.std() <= 10 + 1e-9
    assert (np.diff(curve.risks(np.unique(score))[:, -1]) > 0).all()


def test_a_grade_that_nobody_has_gets_no_risk():
    spaced = Ordinal(SEVERITY.grade * 2, Outcome(kind="ordinal", grades=tuple("abcde")))
    risks = fitted(spaced).risks(np.zeros(1))
    assert_allclose(risks[:, ::2], fitted(SEVERITY).risks(np.zeros(1)))
    assert not risks[:, 1::2].any()


@pytest.mark.parametrize("observed", [DIED, SEVERITY, DAYS])
def test_separation_and_duplicates_stay_finite(observed):
    flag = observed.event.astype(np.uint8)
    fit = fit_bands([flag, flag], [3, 2], likelihood_of(observed))
    rises = [effects[1] - effects[0] for effects in fit.effects]
    assert 0 < rises[0] < 30
    assert rises[0] == pytest.approx(rises[1], rel=0.01)
    assert fit.effects[0][2] == 0
