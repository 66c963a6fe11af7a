from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy.special import expit, logit
from sklearn.metrics import brier_score_loss

from autoscore.data.outcomes import Binary
from autoscore.evaluate.evidence import assess
from autoscore.evaluate.prediction import Prediction
from tests.evaluate.simulated import around, figure_of, kinds, study


@pytest.mark.parametrize("patients", [None, np.arange(1500) // 3])
@pytest.mark.parametrize(("shift", "stretch"), [(0, 1), (-6, 0.3), (3, -4)])
def test_slope_and_intercept_equal_statsmodels(patients, shift, stretch):
    (_, _, model), observed = study(1500)
    log_odds = np.clip(shift + stretch * model.score, -13, 13)
    evidence = assess([replace(model, risk=expit(log_odds))], observed, patients=patients)
    robust = {"groups": np.arange(1500) if patients is None else patients, "use_correction": False}
    for metric, terms, offset in (
        ("slope", sm.add_constant(log_odds), None),
        ("intercept", np.ones(1500), log_odds),
    ):
        glm = sm.GLM(observed.event * 1.0, terms, sm.families.Binomial(), offset=offset)
        fit = glm.fit(
            cov_type="cluster", cov_kwds=robust, method="newton", start_params=glm.fit(method="bfgs").params
        )
        assert figure_of(evidence, f"calibration_{metric}") == approx(
            around(fit.params[-1], fit.bse[-1]), abs=1e-4
        )


def test_brier_observed_expected_and_the_curve_add_up():
    (card, *_), observed = study(2000)
    evidence, risk = assess([card], observed), card.risk[:, 0]
    assert figure_of(evidence, "brier")[0] == approx(brier_score_loss(observed.event, risk))
    assert figure_of(evidence, "observed_expected")[0] == approx(observed.event.sum() / risk.sum())
    curve = evidence.tables["calibration"]
    assert curve["n"].min() >= 20
    assert curve["n"] @ curve[["predicted", "observed"]].to_numpy() == approx(
        [risk.sum(), observed.event.sum()]
    )


@pytest.mark.parametrize("kind", ["binary", "ordinal", "survival"])
def test_true_risks_are_found_calibrated(kind):
    (card, *_), observed = study(30_000, kind)
    evidence = assess([card], observed)
    ratios = evidence.metrics.query("metric.str.match('observed_expected|calibration_slope')")
    assert len(ratios) == 2 * len(observed.outcome.risk_columns)
    assert ratios["estimate"].to_numpy() == approx(1, abs=0.12)
    assert not evidence.findings


def test_another_event_rate_shows_as_miscalibration(snapshot):
    (card, *_), observed = study(4000)
    rows = np.flatnonzero(observed.event | (np.arange(4000) % 3 == 0))
    evidence = assess([card.take(rows)], observed.take(rows))
    assert figure_of(evidence, "calibration_intercept")[0] == approx(np.log(3), abs=0.15)
    (finding,) = evidence.findings
    assert finding.concern
    assert finding.message == snapshot


def test_risks_that_are_too_extreme_are_named(snapshot):
    (card, *_), observed = study(4000)
    evidence = assess([replace(card, risk=expit(2 * logit(card.risk) + 1))], observed)
    assert [finding.message for finding in evidence.findings] == snapshot


@pytest.mark.parametrize("risks", [[0.2, 0.2, 0.2, 0.2], [0.1, 0.2, 0.6, 0.7], [0, 0.5, 0.5, 1]])
def test_tied_or_separating_risks_have_no_slope(risks):
    risk = np.repeat(risks, 10)
    evidence = assess([Prediction("m", "m", risk, risk)], Binary(np.arange(40) >= 20))
    assert np.isnan(figure_of(evidence, "calibration_slope")).all()
    assert "gap" in kinds(evidence)
