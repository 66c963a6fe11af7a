import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel

from autoscore.baselines import splines
from autoscore.baselines.black_boxes import fit_black_box
from autoscore.data.columns import NumericColumn
from autoscore.data.outcomes import Binary, Survival
from autoscore.regression.likelihood import likelihood_of
from autoscore.regression.solver import risk_curve
from tests.baselines.patients import KINDS, simulate


def statsmodels_slopes(observed, x):
    if isinstance(observed, Binary):
        return sm.Logit(observed.event, sm.add_constant(x)).fit(disp=False).params[1:]
    if isinstance(observed, Survival):
        return sm.PHReg(observed.time, x, observed.event, ties="efron").fit().params
    return OrderedModel(observed.grade, x, distr="logit").fit(method="bfgs", disp=False).params[: x.shape[1]]


@pytest.mark.parametrize("kind", KINDS)
def test_level_effects_match_statsmodels_but_for_slight_shrinkage(kind):
    columns, observed, _, _ = simulate(3000, kind)
    arrival = columns[2]
    score = fit_black_box("spline_logistic", [arrival], observed).predict([arrival]).score
    effects = np.array([score[arrival.codes == code][0] for code in range(3)])
    expected = statsmodels_slopes(observed, np.eye(3)[arrival.codes][:, 1:])
    np.testing.assert_allclose(effects[1:] - effects[0], expected, atol=0.04)


@pytest.mark.parametrize("kind", KINDS)
def test_the_slope_of_one_score_matches_statsmodels(kind):
    _, observed, score, _ = simulate(1000, kind)
    expected = statsmodels_slopes(observed, score[:, None])[0]
    assert risk_curve(score, likelihood_of(observed)).slope == pytest.approx(expected, abs=1e-4)


def test_the_curve_follows_a_u_and_noise_is_flattened():
    columns, observed, _, _ = simulate(8000)
    values = fit_black_box("spline_logistic", columns, observed).attributions(columns)
    truth = 0.5 * np.minimum(((columns[1].values - 125) / 20) ** 2, 5)
    assert np.std(values.iloc[:, 1] - truth) < 0.12
    assert values["noise"].std() < 0.15 * values["age"].std()


@pytest.mark.parametrize("limits", [{"HESSIAN_ROWS": 600}, {"MOST_INVERTED": 1, "BLOCK_VARIABLES": 1}])
def test_the_shortcuts_for_long_and_wide_tables_give_the_same_risks(limits, monkeypatch):
    columns, observed, _, _ = simulate(6000)
    exact = fit_black_box("spline_logistic", columns, observed).predict(columns).risk
    for name, limit in limits.items():
        monkeypatch.setattr(splines, name, limit)
    drawn = fit_black_box("spline_logistic", columns, observed).predict(columns).risk
    assert np.abs(exact - drawn).mean() < 0.003


def test_separation_gives_finite_risks_in_the_right_order():
    column = NumericColumn("x", np.arange(200.0))
    risk = (
        fit_black_box("spline_logistic", [column], Binary(column.values >= 150)).predict([column]).risk[:, 0]
    )
    assert np.isfinite(risk).all() and risk[:140].max() < 0.5 < risk[160:].min()
