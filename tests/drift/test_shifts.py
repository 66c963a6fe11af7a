import numpy as np
import pandas as pd
import pytest
from scipy import stats

from autoscore.drift.alerts import WIDTHS, Reference, Windows, calendar_of, likelihood_ratio_z


def days(count, each):
    return calendar_of(np.datetime64("2024-01-01") + np.repeat(np.arange(count), each), "day")


@pytest.mark.parametrize(
    ("hits", "visits", "other_hits", "others"), [(30, 100, 200, 1000), (0, 400, 25, 900)]
)
def test_shares_are_compared_as_by_scipys_g_test(hits, visits, other_hits, others):
    table = [[hits, visits - hits], [other_hits, others - other_hits]]
    expected = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    z = likelihood_ratio_z(np.array([hits / visits]), np.array([visits]), other_hits / others, others)
    assert z[0] ** 2 == pytest.approx(expected)
    assert (z[0] > 0) == (hits / visits > other_hits / others)


def test_means_are_compared_as_by_welchs_test():
    values = np.random.default_rng(0).normal(1, 3, 400)
    shift = Windows(days(1, 400), None).mean(values, np.ones(400, bool), Reference(0.2, 900, 2.0))
    expected = stats.ttest_ind_from_stats(values.mean(), values.std(), 400, 0.2, 2.0, 900, equal_var=False)
    assert shift.z[0, 0] == pytest.approx(expected.statistic)


def test_the_design_effect_of_identical_repeats_is_the_mean_cluster_size_of_each_window():
    random = np.random.default_rng(0)
    calendar, patients = days(12, 200), random.integers(300, size=2400)
    effects, _ = Windows(calendar, patients).design_effects(np.zeros(2400), np.ones(2400, bool))
    for row, width in enumerate(WIDTHS):
        for period in range(12):
            sizes = pd.Series(
                patients[(calendar.period <= period) & (calendar.period > period - width)]
            ).value_counts()
            assert effects[row, period] == pytest.approx((sizes**2).sum() / sizes.sum())


def test_z_stays_standard_when_each_patient_is_seen_ten_times():
    random = np.random.default_rng(0)
    calendar, patients = days(300, 500), np.repeat(np.arange(15_000), 10)
    values = random.normal(size=15_000)[patients] * 0.8 + random.normal(size=150_000) * 0.6
    arguments = values, np.ones(150_000, bool), Reference(0, 1e12, 1)
    assert Windows(calendar, patients).mean(*arguments).z[0].std() == pytest.approx(1, abs=0.12)
    assert Windows(calendar, None).mean(*arguments).z[0].std() > 2


@pytest.mark.parametrize(
    ("dates", "unit", "first"),
    [
        (pd.date_range("2024-01-03", periods=20), "day", "2024-01-03"),
        (pd.date_range("2024-01-03", periods=365), "week", "2024-01-01"),
        (pd.date_range("2024-01-03", periods=1000), "month", "2024-01"),
        (pd.date_range("2010-01-03", periods=4000), "year", "2010"),
        (pd.to_datetime(["2019", "2020"]), "year", "2019"),
        (pd.to_datetime(["2019-03", "2019-04"]), "month", "2019-03"),
    ],
)
def test_the_period_follows_from_the_dates(dates, unit, first):
    calendar = calendar_of(dates.to_numpy())
    assert (calendar.unit, calendar.labels[0]) == (unit, first)


def test_a_stray_date_adds_one_period_and_the_ends_are_partial():
    dates = pd.date_range("2024-01-03", periods=65).repeat(10)
    assert calendar_of(dates.to_numpy()).covered.round(2).tolist() == [0.71, *[1] * 8, 0.57]
    strayed = calendar_of(np.append(dates.to_numpy(), np.datetime64("1900-01-01")))
    assert (strayed.unit, len(strayed)) == ("week", 11)
