from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoscore.data.outcomes import Binary
from autoscore.data.splits import folds, split_rows

SEEDS = st.integers(0, 10**6)


def visits(rows, seed=0):
    random = np.random.default_rng(seed)
    event = random.permutation(rows) < rows // 4
    return Binary(event), random.integers(rows // 2, size=rows)


def covers(parts, rows):
    return sorted(np.concatenate(parts)) == list(range(rows))


@given(st.integers(60, 400), st.floats(0.15, 0.5), SEEDS)
def test_a_split_keeps_the_share_of_events(rows, share, seed):
    observed, _ = visits(rows, seed)
    split = split_rows(observed, test_share=share, seed=seed)
    test = split.tests["test"]
    assert covers([split.development, test], rows)
    assert abs(len(test) - share * rows) <= 1
    assert abs(observed.event[test].sum() - share * observed.event.sum()) <= 1


@given(st.integers(100, 400), SEEDS)
def test_no_patient_is_on_both_sides_however_the_identifier_is_typed(rows, seed):
    observed, patients = visits(rows, seed)
    typed = [f" P{each}" if row % 2 else f"p{each}" for row, each in enumerate(patients)]
    split = split_rows(observed, patients=typed, seed=seed)
    assert covers([split.development, split.tests["test"]], rows)
    assert not set(patients[split.development]) & set(patients[split.tests["test"]])


@given(st.integers(60, 400), st.integers(2, 10), st.booleans(), SEEDS)
def test_folds_hold_out_each_row_once(rows, count, grouped, seed):
    observed, patients = visits(rows, seed)
    pairs = folds(observed, patients=patients if grouped else None, n_folds=count, seed=seed)
    assert covers([held for _, held in pairs], rows)
    assert all(covers(pair, rows) for pair in pairs)
    if grouped:
        assert not any(set(patients[train]) & set(patients[held]) for train, held in pairs)
    else:
        assert np.ptp([observed.event[held].sum() for _, held in pairs]) <= 1


def test_the_seed_alone_decides():
    first, again, other = (split_rows(visits(200)[0], seed=seed).development.tolist() for seed in (1, 1, 2))
    assert first == again != other


@given(SEEDS)
def test_test_periods_come_after_development_and_hold_new_patients(seed):
    observed, patients = visits(730, seed)
    days = pd.Series(pd.date_range("2021-01-01", periods=730))
    starts = [date(2022, 7, 1), date(2022, 1, 1)]
    split = split_rows(observed, patients=patients * 3 + np.arange(730) % 3, dates=days, test_from=starts)
    first, second, returning = (split.tests[name] for name in ("test_1", "test_2", "test_returning"))
    assert split.development.tolist() == list(range(365))
    assert first.max() < 365 + 181 <= second.min()
    assert covers([split.development, first, second, returning], 730)
    who = patients * 3 + np.arange(730) % 3
    assert not set(who[:365]) & {*who[first], *who[second]}


def test_by_default_the_latest_fifth_is_tested_and_undated_rows_are_left_out():
    days = [None, *pd.date_range("2021-01-01", periods=200).strftime("%Y-%m-%d")]
    split = split_rows(visits(201)[0], dates=days)
    assert split.tests["test"].tolist() == list(range(161, 201))
    assert "1 row(s) without a date" in split.description


@pytest.mark.parametrize(
    "options",
    [
        {"test_share": 20},
        {"test_from": [date(2020, 1, 1)]},
        {"dates": ["2020-01-01"] * 100},
        {"dates": ["2020-01-01"] * 100, "test_from": [date(2030, 1, 1)]},
    ],
)
def test_mistakes_are_named(options, refused):
    with refused():
        split_rows(visits(100)[0], **options)
