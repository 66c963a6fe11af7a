"""Rows that may be one patient's stay together, and nothing else does."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from autoscore import read_table
from autoscore.data.dataset import read_dataset, read_visits
from autoscore.data.splits import folds
from tests.data.wards import ROWS, draw, fit, spread, ward

FAULTS = Path(__file__).parents[1] / "faults"
X, y = ward()
BLOCKS = read_table(FAULTS / "id_first_row.csv")
FILLED = BLOCKS.ffill().sample(frac=1, random_state=0)


def count(table, **roles):
    patients = read_visits(table, **roles).patients
    return len(table) if patients is None else len(set(patients))


@pytest.mark.parametrize(
    ("file", "outcome", "patients"),
    [
        ("id_first_row.csv", "died", 200),
        ("duplicates_noise.csv", "admitted", 150),
        ("imputed_long.csv", "admitted", 300),
    ],
)
def test_rows_of_one_patient_stay_together_and_count_as_one(file, outcome, patients, snapshot):
    table = read_table(FAULTS / file)
    dataset = read_dataset(table, outcome)
    assert len(dataset) / dataset.design_effect == len(set(dataset.patients)) == patients
    for train, held in folds(dataset.observed, patients=dataset.patients):
        assert not set(dataset.patients[train]) & set(dataset.patients[held])
    model = fit(table.drop(columns=outcome), table[outcome])
    assert [each.message for each in model.findings_ if each.reversed_by == "patient"] == snapshot
    apart = read_dataset(table, outcome, patients="none")
    assert (apart.patients, apart.design_effect) == (None, 1)


@pytest.mark.parametrize(
    "table",
    [
        BLOCKS.rename(columns={"patient_id": "Kod"}),
        BLOCKS.drop(columns="patient_id"),
        FILLED.set_axis(list("abcdef"), axis=1),
        FILLED.assign(ref="K" + FILLED["patient_id"].astype(str))[["ref", "age", "pulse"]],
        FILLED.rename(columns={"patient_id": "study_id"})[["study_id", "pulse"]],
        FILLED.assign(subject_id=np.arange(len(FILLED))),
    ],
)
def test_patients_are_known_by_how_they_repeat(table):
    assert count(table) == 200


def test_a_named_column_may_be_on_first_rows_only():
    assert count(BLOCKS, patients="patient_id") == 200


def test_rows_without_a_number_are_not_the_patient_above():
    assert count(X.assign(patient_id=np.where(X.index % 2, np.nan, X.index))) == ROWS


def test_a_few_copies_are_found_under_new_numbers():
    table = X.assign(a=spread(60, 12)).iloc[[*range(ROWS - 40), *range(40)]]
    assert count(table.assign(visit_id=np.arange(ROWS))) == ROWS - 40


SITE = draw(np.arange(60))


@pytest.mark.parametrize(
    "table",
    [
        X.assign(k=SITE, beds=SITE * 7 % 31, teaching=SITE % 3),
        X.assign(ward=[f"W{each}" for each in SITE], doctor_id=SITE),
        X.assign(born=2020 - X["age"], months=12 * X["age"] + X.index % 12),
        X[["age", "frail"]],
        X.assign(ratio=np.where(X["frail"], np.inf, SITE)),
        X[["age", "pulse", "frail"]].assign(decade=X["age"] // 10),
        pd.get_dummies(pd.DataFrame({"a": SITE % 30, "b": X["age"] // 20}).astype(str)),
        X.mask(X["frail"] == 1).assign(age=X["age"]),
    ],
)
def test_wards_and_chance_repeats_are_not_patients(table):
    assert count(table) == ROWS


def test_forms_on_rows_of_their_own_are_joined_by_record(snapshot):
    table = read_table(FAULTS / "redcap_repeat.csv")
    dataset = read_dataset(table, "died").checked()
    assert [column.name for column in dataset.columns] == ["age", "pulse", "cm___1", "lactate"]
    assert dataset.columns[-1].values.tolist() == table["lactate"].dropna().tolist()
    assert [each.message for each in dataset.findings if each.concern] == snapshot


def test_a_value_from_the_follow_up_never_stands_in_for_the_first():
    first = X.assign(record_id=X.index, pulse=X["pulse"].mask(X.index < 5))
    later = pd.DataFrame({"record_id": X.index, "pulse": 70, "died": y})
    joined = read_dataset(pd.concat([first, later], ignore_index=True), "died").table
    assert np.array_equal(joined[["age", "pulse"]], first[["age", "pulse"]], equal_nan=True)


def test_there_is_one_identifier_for_each_row(refused):
    with refused():
        read_visits(X, patients=[1, 2])
