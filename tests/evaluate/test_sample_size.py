import numpy as np
import statsmodels.api as sm
from pytest import approx

from autoscore.data.outcomes import Binary
from autoscore.evaluate.calibration import r_squared_of, rows_needed, sample_size
from autoscore.evaluate.discrimination import discrimination
from tests.evaluate.simulated import study


def test_the_three_criteria_on_a_worked_example():
    # With 17.4% events R-squared is at most 0.6032, so the second shrinkage is 0.288 / 0.3182 = 0.9052.
    # 24 / (0.1 x -ln(1 - 0.288 / 0.9)) = 622.3; 24 / (0.0948 x -ln(1 - 0.3182)) = 661.1;
    # (1.96 / 0.05)^2 x 0.174 x 0.826 = 220.9.
    assert list(rows_needed(0.174, 0.288, 24).values()) == [623, 662, 221]


def test_r_squared_from_the_auroc_equals_that_of_a_fit():
    random = np.random.default_rng(0)
    event = random.random(50_000) < 0.15
    score = 1.2 * event + random.normal(size=50_000)
    fit = sm.Logit(event * 1.0, sm.add_constant(score)).fit(disp=0)
    expected = 1 - np.exp(-fit.llr / 50_000)
    assert r_squared_of(discrimination(Binary(event), score), event.mean()) == approx(expected, abs=0.003)


def test_too_few_rows_are_a_concern(snapshot):
    (card, *_), observed = study(1000)
    table, findings = sample_size(observed, card.score, parameters=5)
    assert table["met"].all()
    assert not findings
    table, (finding,) = sample_size(observed, card.score, parameters=100)
    assert finding.concern
    assert finding.message.replace(f"{table['rows_needed'].max():,}", "<most needed>") == snapshot


def test_a_useless_score_gives_a_named_gap():
    table, (finding,) = sample_size(Binary(np.arange(10) < 5), np.zeros(10), parameters=5)
    assert table.empty
    assert finding.kind == "gap"
