from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import isotonic_regression

from autoscore.fit.search import banding
from autoscore.fit.search.cutoffs import bin_values, candidate_cuts


def fitted(wanted, information, shape, max_bands):
    rule = np.zeros(1, banding.RULE)[0]
    rule["size"], rule["shape"], rule["max_bands"], rule["gap_points"] = len(wanted), shape, max_bands, -1
    rule["core"] = rule["typical"] = -1
    effects, ones = np.zeros(len(wanted) + 1), np.ones(len(wanted) + 1)
    bins = np.array([np.append(wanted * information, 0), np.append(information, 1), ones, ones])
    banding.fit_item(rule, bins, 0.0, effects, ones.copy())
    return effects[:-1]


@pytest.mark.parametrize("seed", range(10))
def test_a_rising_item_of_many_bands_is_scikit_learns_isotonic_regression(seed):
    random = np.random.default_rng(seed)
    wanted, information = random.normal(np.arange(15) / 5), random.uniform(0.1, 3, 15)
    assert fitted(wanted, information, banding.RISING, 15) == pytest.approx(
        isotonic_regression(wanted, sample_weight=information)
    )


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("shape", [banding.ANY, banding.UNORDERED])
def test_three_bands_are_the_best_of_all_that_could_be_drawn(seed, shape):
    random = np.random.default_rng(seed)
    wanted, information = random.normal(size=6), random.uniform(0.1, 3, 6)
    losses = []
    for bands in map(np.array, product(range(3), repeat=6)):
        if shape == banding.UNORDERED or (np.diff(bands) >= 0).all():
            means = np.bincount(bands, wanted * information)[bands] / np.bincount(bands, information)[bands]
            losses.append(information @ (wanted - means) ** 2)
    assert information @ (wanted - fitted(wanted, information, shape, 3)) ** 2 == pytest.approx(min(losses))


@given(st.lists(st.integers(-5000, 5000) | st.just(np.nan), max_size=600), st.integers(0, 3))
def test_candidate_cuts_rise_at_the_recorded_precision_and_bin_as_the_card_does(numbers, decimals):
    values = np.array(numbers, float) / 10**decimals
    cuts = candidate_cuts(values, decimals)
    assert (np.diff(cuts) > 0).all()
    assert cuts.tolist() == [round(cut, decimals) for cut in cuts.tolist()]
    codes = np.empty(len(values), np.uint8)
    bin_values(values, cuts, codes)
    assert (
        codes.tolist()
        == np.where(np.isnan(values), len(cuts) + 1, cuts.searchsorted(values, "right")).tolist()
    )
