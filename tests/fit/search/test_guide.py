import numpy as np
import pytest

from autoscore.fit.search.bins import bin_table
from autoscore.fit.search.guide import fit_guide
from autoscore.fit.search.requests import Request
from autoscore.regression.likelihood import likelihood_of
from autoscore.regression.solver import fit_bands
from tests.fit.search.patients import outcome, patients


@pytest.mark.parametrize("kind", ["binary", "ordinal", "survival"])
def test_with_ample_rows_the_guide_is_the_exact_regression(kind):
    columns, log_odds = patients(30_000)
    levels, likelihood = columns[3:5], likelihood_of(outcome(log_odds, kind))
    exact = fit_bands([column.codes for column in levels], [2, 4], likelihood).effects
    guide = fit_guide(bin_table(levels, [Request()] * 2, None, 0), likelihood)
    expected = exact[0][levels[0].codes] + exact[1][levels[1].codes]
    assert np.ptp(guide.predictor - expected) < 0.05


def test_the_guide_follows_the_true_log_odds_and_flattens_noise():
    columns, log_odds = patients(10_000)
    table = bin_table(columns, [Request()] * len(columns), None, 0)
    guide = fit_guide(table, likelihood_of(outcome(log_odds)))
    assert np.corrcoef(guide.predictor, log_odds)[0, 1] > 0.96
    assert guide.effects[table.span(5)][table.codes[5]].std() < 0.06
