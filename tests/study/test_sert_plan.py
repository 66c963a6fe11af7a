from datetime import date

import numpy as np
import pandas as pd
import pytest

from autoscore.study.sert.plan import Plan, check_periods, later_periods, superseded, triage_order


def days(first, last):
    return pd.Series(pd.date_range(first, last))


def test_the_stages_are_the_protocols():
    assert {stage.name: set(stage.outcomes) for stage in Plan.load().stages} == {
        "SERT-1": {"admitted", "icu", "death_2d"},
        "SERT-2": {"admitted", "icu", "death_2d", "death_7d"},
        "SERT-3": {"death_7d", "death_30d", "icu", "long_stay"},
    }


def test_the_protocols_years_give_the_protocols_test_periods():
    assert later_periods(days("2008-01-01", "2020-12-31")) == (date(2019, 1, 1), date(2020, 1, 1))


@pytest.mark.parametrize(
    "dates",
    [
        days("2020-01-01", "2020-12-31"),
        days("2018-01-01", "2020-12-31"),
        days("2015-01-01", "2020-01-10"),
        pd.concat([days("2015-01-01", "2020-12-31"), days("2099-01-01", "2099-01-01")]),
    ],
    ids=["one year", "three years", "a stub of a year", "a stray date"],
)
def test_where_calendar_years_do_not_serve_the_last_two_fifths_are_tested(dates):
    shares = [(dates < pd.Timestamp(start)).mean() for start in later_periods(dates)]
    assert shares == pytest.approx([0.6, 0.8], abs=0.01)


def test_a_card_is_offered_the_latest_reading_that_most_development_rows_have():
    table = pd.DataFrame(
        {"hr": [1, 1, 1, 1], "ed_hr": [1, 1, None, 1], "ward_hr": [None, None, 1, 1], "age": 1}
    )
    vitals = {"age": "age", "hr": "heart_rate", "ed_hr": "heart_rate", "ward_hr": "heart_rate"}
    assert superseded(table, vitals, np.arange(3)) == ["hr", "ward_hr"]
    assert superseded(table, vitals, np.arange(4)) == ["hr", "ed_hr"]


def test_too_few_different_dates_give_fewer_periods():
    periods = pd.Series(pd.to_datetime(["2011-01-01"] * 7 + ["2014-01-01"] * 3))
    assert later_periods(periods) == (date(2014, 1, 1),)
    assert later_periods(periods[:7]) == later_periods(periods[:0]) == ()


@pytest.mark.parametrize("starts", [[date(2010, 1, 1)], [date(2019, 1, 1), date(2021, 1, 1)]])
def test_a_period_without_visits_is_refused(starts, refused):
    with refused():
        check_periods(starts, days("2016-01-01", "2020-12-31"))


@pytest.mark.parametrize(
    ("levels", "order"),
    [
        (["3", "1", None, "2.0"], "lower"),
        (["P10", "P2", "P1"], ("P10", "P2", "P1")),
        (["1 - Immediate", "2 - Urgent"], ("2 - Urgent", "1 - Immediate")),
        (["2a", "2b", "1"], None),
        (["Red", "Amber"], None),
        ([None], None),
    ],
)
def test_triage_classes_are_ordered_only_by_their_numbers(levels, order):
    assert triage_order(pd.Series(levels)) == order
