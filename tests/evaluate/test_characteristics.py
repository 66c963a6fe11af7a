import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from autoscore.data.columns import LevelColumn, NumericColumn
from autoscore.data.outcomes import Binary
from autoscore.evaluate.characteristics import characteristics
from tests.evaluate.simulated import COHORT, DIED, SEVERITY


def columns_of(table, *names):
    for name in names:
        codes, levels = pd.factorize(table[name], sort=True)
        if table[name].dtype.kind in "if":
            yield NumericColumn(name, table[name].to_numpy(float))
        else:
            yield LevelColumn(name, codes.astype(np.int16), tuple(levels))


def first_lines(names, observed, rows, **options):
    table = characteristics(list(columns_of(COHORT.iloc[rows], *names)), observed.take(rows), **options)
    return table.drop_duplicates("variable").set_index("variable")


def test_numbers_get_welchs_test_and_a_standardised_difference():
    line = first_lines(["lactate_gaps"], DIED, np.arange(600)).loc["lactate_gaps"]
    values = COHORT["lactate_gaps"][:600]
    dead, alive = values[DIED.event[:600]].dropna(), values[~DIED.event[:600]].dropna()
    assert line["p_value"] == approx(stats.ttest_ind(dead, alive, equal_var=False).pvalue)
    assert line["smd"] == approx(abs(dead.mean() - alive.mean()) / np.sqrt((dead.var() + alive.var()) / 2))
    assert line["with the event"] == f"{dead.mean():.1f} ({dead.std():.1f})"
    assert line["not_recorded"] == values.isna().sum()


def test_several_grades_get_welchs_analysis_of_variance():
    # oneway.test(age ~ severity, d[1:120, ])
    assert first_lines(["age"], SEVERITY, np.arange(120))["p_value"]["age"] == approx(0.02477492612)


def test_levels_get_the_chi_square_test_or_fishers_if_sparse():
    lines = first_lines(["arrival", "cancer"], DIED, np.arange(4000))
    counts = pd.crosstab(COHORT["arrival"], COHORT["died"])
    assert lines["p_value"]["arrival"] == approx(stats.chi2_contingency(counts).pvalue)
    shares = (COHORT["cancer"] == "yes").groupby(COHORT["died"]).mean()
    assert lines["smd"]["cancer"] == approx(np.ptp(shares) / np.sqrt((shares * (1 - shares)).mean()))
    few = first_lines(["arrival", "cancer"], DIED, np.arange(60))
    counts = pd.crosstab(COHORT["cancer"][:60], COHORT["died"][:60])
    assert few["p_value"]["cancer"] == approx(stats.fisher_exact(counts).pvalue)
    assert few["p_method"].tolist() == ["", "chi-square, by simulation", "Fisher exact"]


def test_copies_of_a_patient_add_no_significance():
    names, rows = ["pulse", "sodium", "arrival", "cancer"], np.repeat(np.arange(900), 5)
    once, copied = first_lines(names, DIED, np.arange(900)), first_lines(names, DIED, rows, patients=rows)
    assert np.log(copied["p_value"][names]).tolist() == approx(
        np.log(once["p_value"][names]).tolist(), rel=0.05
    )


@pytest.mark.parametrize("patients", [None, np.arange(12) // 2])
@pytest.mark.parametrize("events", [0, 1, 6])
def test_constant_and_empty_columns_and_lone_patients_get_no_figures(patients, events):
    table = pd.DataFrame({"same": 1.0, "none": np.nan, "one": "a", "blank": None, "age": np.arange(71.0, 83)})
    with warnings.catch_warnings(action="error"):
        found = characteristics(
            list(columns_of(table, *table)), Binary(np.arange(12) < events), patients=patients
        )
    assert found.query("variable != 'age'")["p_value"].isna().all()
    assert (
        found.query("variable == 'age'")["with the event"] == ("<10 patients" if events else "none")
    ).all()


def test_named_cohorts_can_be_set_side_by_side():
    cohorts = {"development": np.arange(3000), "test": np.arange(3000, 3500)}
    table = characteristics(list(columns_of(COHORT, "age")), cohorts)
    assert table.loc[0, ["all", "development", "test"]].tolist() == ["3,500", "3,000", "500"]
    low, median, high = COHORT["age"][3000:3500].quantile([0.25, 0.5, 0.75])
    assert table["test"][2] == f"{median:.1f} ({low:.1f} to {high:.1f})"


def test_no_level_or_cell_is_shown_that_under_ten_patients_stand_behind():
    illness = np.repeat(["common", "frequent attender", "rare"], [80, 15, 5])
    table = pd.DataFrame({"illness": illness, "flag": np.where(np.arange(100) < 3, "yes", "no")})
    patients = np.where(illness == "frequent attender", -1, np.arange(100))
    found = characteristics(list(columns_of(table, *table)), Binary(np.arange(100) < 12), patients=patients)
    assert found[["level", "all", "with the event"]].to_numpy().tolist() == [
        ["n", "100", "12"],
        ["common", "withheld", "withheld"],
        ["all others", "<10 patients", "withheld"],
        ["no", "withheld", "<10 patients"],
        ["yes", "<10 patients", "<10 patients"],
    ]


@given(st.lists(st.lists(st.integers(0, 40), min_size=2, max_size=2), min_size=2, max_size=5))
def test_subtraction_gives_away_no_hidden_cell(cells):
    counts = np.array(cells)
    level, event = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), 2)
    column = LevelColumn("flag", level.astype(np.int16), tuple("abcde"[: len(counts)]), named=tuple("abcde"))
    texts = characteristics([column], Binary(event == 1)).iloc[1:, 2:5].to_numpy()
    hidden, counts = np.isin(texts, ["<10 patients", "withheld"]), np.c_[counts.sum(axis=1), counts]
    assert hidden[(counts > 0) & (counts < 10)].all()
    assert not (hidden.sum(axis=1) == 1).any()
    for hides, column_counts in zip(hidden.T, counts.T, strict=True):
        if hides.any() and column_counts[~hides].any():
            assert hides.sum() > 1 and not 0 < column_counts[hides].sum() < 10


def test_the_mean_of_a_small_group_cannot_be_worked_out_from_the_others():
    found = characteristics([NumericColumn("age", np.arange(100.0))], Binary(np.arange(100) < 3))
    assert found.iloc[1, 2:5].tolist() == ["49.5 (29.0)", "withheld", "<10 patients"]
