import numpy as np
import pytest
from sklearn.metrics import roc_curve

from autoscore.evaluate.ranks import choose_threshold
from tests.evaluate.simulated import COHORT, DIED


@pytest.mark.parametrize("weights", [None, COHORT["lactate"].to_numpy()])
def test_each_rule_picks_the_point_of_scikit_learns_roc_curve(weights):
    false, true, totals = roc_curve(DIED.event, COHORT["age"], sample_weight=weights, drop_intermediate=False)
    picks = {"corner": np.hypot(false, 1 - true).argmin(), "youden": (true - false).argmax()}
    for rule, at in (picks | {0.9: (true >= 0.9).argmax()}).items():
        assert choose_threshold(DIED.event, COHORT["age"], rule, weights).total == totals[at]


def test_of_equally_good_totals_the_more_sensitive_is_taken():
    assert choose_threshold(np.array([0, 1, 0, 1], bool), [0, 1, 2, 3], "youden").total == 1


def test_a_threshold_may_be_a_half_or_negative():
    assert choose_threshold(np.array([0, 0, 1, 1], bool), [-2, -1.5, -0.5, 3]).total == -0.5


@pytest.mark.parametrize("rule", [90, 0, "best"])
def test_an_unknown_rule_is_refused(rule, refused):
    with refused():
        choose_threshold(DIED.event, COHORT["age"], rule)


def test_one_class_is_refused(refused):
    with refused():
        choose_threshold(np.ones(3, bool), [1, 2, 3])
