"""A score depends on the cell, its header, the file's format and the card, and never on other patients."""

import io
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from autoscore import Scorecard, published, read_table
from autoscore.baselines.published import NAMES, published_predictions
from autoscore.card.description import Description, describe

FAULTS = Path(__file__).parents[1] / "faults"
CELLS = {
    "Resp rate": [16, 8, 25.0, "<8", "?", None, 999],
    "Sats": [97, 0.9, 1, 60, "<90", "<94", "97%", ""],
    "oxygen": ["no", "yes", 0, 1, True, False, "2L", None],
    "FiO2": [0.21, 21, 40, 0.4, 4, None],
    "Systolic BP": [120, 0, 85, "<60", "-"],
    "Pulse": [70, 35, 140, "130 bpm", -999, "70,5"],
    "Temperature": [37.0, 103, 98.6, 32, "<34", "38,5", 48, "unknown"],
    "consciousness": ["A", "V", "alert", "Alert and oriented", 3, None],
    "GCS": [15, 3, 14.5, "3T", None],
    "Age": [40, 2, 0.5, "90+", "<1", None],
}
ROWS = st.fixed_dictionaries({name: st.sampled_from(cells) for name, cells in CELLS.items()})
CARD = Scorecard(
    items=[
        {"variable": "Pulse", "cuts": [41, 70.5], "points": [3, 0, 1], "missing": 0, "accepted": [0, 350]},
        {"variable": "Temperature", "cuts": [35, 38.5], "points": [2, 0, 1], "missing": 1, "accepted": [10, 47]},
        {"variable": "oxygen", "groups": [["no"], ["2L"]], "points": [0, 2], "other": 1, "missing": 0},
    ],
    inputs=[{"variable": "Systolic BP", "accepted": [0, 375]}, {"variable": "Age", "accepted": [0, 125]}],
    danger_signs=[{"variable": "Systolic BP", "at_most": 90}],
    applies_to={"variable": "Age", "at_least": 16},
)  # fmt: skip


def first_result(explained):
    return ["" if pd.isna(cell) else cell for cell in explained[["total", "alert", "danger_signs"]].iloc[0]]


@pytest.mark.parametrize("score", [published("news2"), CARD], ids=["published", "card"])
@settings(max_examples=25, deadline=None)
@given(row=ROWS, others=st.lists(ROWS, min_size=1, max_size=3), copies=st.sampled_from([1, 40]))
def test_a_row_scores_the_same_alone_and_among_others(score, row, others, copies):
    assert first_result(score.explain([row, *others * copies])) == first_result(score.explain(row))


@pytest.mark.parametrize("name", ["news2", "card.json"])
@settings(max_examples=8, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(row=ROWS, others=st.lists(ROWS, min_size=1, max_size=3))
def test_the_command_agrees_with_the_library(cli, tmp_path, monkeypatch, name, row, others):
    monkeypatch.chdir(tmp_path)
    CARD.save("card.json")
    expected = first_result((CARD if name == "card.json" else published(name)).explain(row))
    for rows in ([row], [row, *others * 40]):
        pd.DataFrame(rows, dtype=object).to_csv("rows.csv", index=False, sep=";")
        scored = pd.read_csv(io.StringIO(cli("score", name, "rows.csv")[1]), sep=None, engine="python")
        assert first_result(scored) == expected


def test_words_in_other_rows_do_not_hide_a_patient_who_responds_only_to_voice():
    assert published("news2").explain(pd.read_csv(FAULTS / "news2_batch.csv"))["total"][0] == 3


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "age", [{"age": 2}, {"Age (months)": 24}, {"age_months": 24}, {"age": "<1"}, {"age": "18 months"}]
)
def test_an_adult_score_refuses_a_child(name, age):
    child = pd.read_csv(FAULTS / "child.csv").drop(columns="age").assign(dbp=50, gcs=15, **age)
    result = published(name).explain(child).iloc[0]
    assert pd.isna(result["total"])
    assert result["refused"] == "the card applies only to: Age 16 years or more"


def test_comparisons_leave_out_children():
    table = pd.DataFrame({"age": [3, 9, 40, 70, 80], "heart_rate": 120, "sbp": 100})
    (shock,) = published_predictions(table, names=["shock_index"])
    assert pd.isna(shock.score).tolist() == [True, True, False, False, False]
    assert published_predictions(table[:3]) == []


def test_a_unit_in_a_mapped_header_is_converted(cli):
    mapping = "Creatinine (mg/dL)=Creatinine (µmol/L)"
    _, scored, _ = cli("score", FAULTS / "creat.card.json", FAULTS / "creat_umol.csv", "--column", mapping)
    assert pd.read_csv(io.StringIO(scored))["total"].tolist() == [0, 0]


def test_a_unit_that_the_file_states_is_converted_or_asked_about(refused):
    item = {"variable": "creat", "unit": "mg/dL", "cuts": [1.2], "points": [0, 2], "decimals": 1}
    card = Scorecard(items=[item | {"measurement": "creatinine", "missing": 1, "unknown": ["999"]}])
    table = describe(pd.DataFrame({"creat": [60, "<20", ">500", 999]}), {"creat": Description("µmol/L")})
    assert card.total(table).tolist() == [0, 0, 2, 1]
    with refused():
        Scorecard(items=[item]).total(table)


def test_durations_are_read_in_the_cards_unit():
    card = Scorecard(items=[{"variable": "wait", "unit": "hours", "cuts": [4], "points": [0, 1]}])
    assert card.total({"wait": pd.to_timedelta(["239min", "1D"])}).tolist() == [0, 1]


@pytest.mark.parametrize("groups", [[["1"], ["2"]], [["Injury"], ["Chest pain"]]])
@pytest.mark.parametrize("cells", [["Injury", "Chest pain", "Unknown"], [1, 2, 9]])
def test_a_labelled_column_is_read_as_labels_or_codes_to_suit_the_card(groups, cells):
    card = Scorecard(items=[{"variable": "x", "groups": groups, "points": [0, 5], "missing": 1}])
    labelled = Description(codes={"Injury": 1, "Chest pain": 2, "Unknown": 9})
    assert card.total(describe(pd.DataFrame({"x": cells}), {"x": labelled})).tolist() == [0, 5, 1]


def test_labelled_codes_score_the_same_in_the_library_and_the_command(cli):
    card, table = FAULTS / "codes.card.json", FAULTS / "labels.sav"
    assert Scorecard.load(card).total(read_table(table)).tolist() == [0, 5, 5]
    assert pd.read_csv(io.StringIO(cli("score", card, table)[1]))["total"].tolist() == [0, 5, 5]
