from datetime import date, datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoscore import InputError
from autoscore.data.dates import looks_like_date, read_dates


def read(*cells, **options):
    return read_dates(pd.Series(cells, name="arrival", dtype=object), **options).tolist()


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-25",
        "25/03/2024",
        "3/25/24",
        "25.3.2024",
        "25-Mar-24",
        "Monday, March 25th, 2024",
        "20240325",
        20240325,
        45376,
        "45376",
        date(2024, 3, 25),
        "25MAR2024",
        "2024/3/25",
    ],
)
def test_spellings_of_a_day(cell):
    assert read(cell, "NA", None) == [datetime(2024, 3, 25), pd.NaT, pd.NaT]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-25 18:00",
        "2024-03-25T18:00:00+01:00",
        "3/25/2024 6:00 PM",
        "25 March 2024 at 18:00",
        45376.75,
        "45376,75",
        "25MAR2024:18:00:00",
        "202403251800",
        "25.03.2024 18.00",
    ],
)
def test_spellings_of_a_moment(cell):
    assert read(cell) == [datetime(2024, 3, 25, 18)]


def test_a_bare_year_or_month_is_its_first_day():
    assert read(2019, "2019-05", "Oct 2019") == [datetime(2019, month, 1) for month in (1, 5, 10)]


def test_the_order_comes_from_other_dates_or_from_the_user():
    assert read("01/02/2024", "25/02/2024")[0] == datetime(2024, 2, 1)
    assert read("01/02/2024", "02/25/2024")[0] == datetime(2024, 1, 2)
    assert read("01/02/2024", day_first=False) == [datetime(2024, 1, 2)]


@pytest.mark.parametrize(
    "cells",
    [
        ["01/02/2024", "2024-02-25"],
        ["25/02/2024", "02/26/2024"],
        ["24-01-05", "24-01-17", "24-02-28"],
        ["2024-01-01", "2024-02-30"],
        ["9999-12-31"],
        ["08:15"],
    ],
)
def test_doubtful_dates_are_named(cells, refused):
    with refused():
        read(*cells)


@given(
    st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)),
    st.sampled_from(["%d/%m/%Y %H:%M:%S", "%b %d %Y %I:%M:%S %p"]),
)
def test_what_is_written_reads_back(moment, spelling):
    assert read(moment.strftime(spelling), day_first=True) == [moment.replace(microsecond=0)]


PIECES = [*"0123456789/-.: T²٣", "2024", "mar", "pm", "12", "9" * 30]
CELLS = (
    st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
    | st.text()
    | st.floats()
    | st.integers()
    | st.dates()
)


@settings(max_examples=400)
@given(st.lists(CELLS, max_size=3))
def test_any_cells_give_dates_or_our_own_error(cells):
    assert all(looks_like_date(str(cell)) in (True, False) for cell in cells)
    try:
        assert len(read(*cells)) == len(cells)
    except InputError as error:
        assert "arrival" in str(error)
