import numpy as np
import pandas as pd
import pytest

from autoscore import Scorecard
from autoscore.card.errors import RefusedValueWarning
from autoscore.card.items import LevelItem, NumericItem

CARD = Scorecard(
    name="Ward <score>",
    items=[
        {"variable": "hr", "unit": "/min", "cuts": [91, 111], "points": [0, 1, 3], "missing": 0, "decimals": 0,
         "accepted": [0, 350]},
        {"variable": "temp", "unit": "°C", "cuts": [37.3], "points": [0, 2], "missing": 1, "decimals": 1,
         "accepted": [25, 45]},
        {"variable": "oxygen", "groups": [["None"], ["Mask", "Nasal"]], "points": [0, 2], "missing": 0},
    ],
    risk_table=[{"total": 0, "risk": 0.01}, {"total": 3, "risk": 0.1}, {"total": 6, "risk": 0.5}],
    actions=[{"lowest": 0, "highest": 4, "name": "Low"}, {"lowest": 5, "name": "High", "action": "Call"}],
)  # fmt: skip
WELL = {"hr": 70, "temp": 36.5, "oxygen": "None"}


def total(**changes):
    return CARD.total({**WELL, **changes}).item()


@pytest.mark.parametrize(("pulse", "points"), [(90, 0), (91, 1), (110, 1), (110.5, 1), (111, 3), ("111", 3)])
def test_a_value_on_a_cut_off_goes_to_the_band_above(pulse, points):
    assert total(hr=pulse) == points


def test_a_float32_value_does_not_slip_below_its_cut_off():
    patients = pd.DataFrame([{**WELL, "temp": 37.3}]).astype({"temp": "float32"})
    assert CARD.total(patients).item() == 2


def test_a_float32_value_scores_the_same_beside_plain_floats():
    rows = [{**WELL, "temp": np.float32(37.3)}, {**WELL, "temp": 37.3}]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    assert CARD.total(rows).tolist() == CARD.total(columns).tolist() == [2, 2]


def test_columns_are_matched_by_whole_name_in_any_order(refused):
    patients = pd.DataFrame({"hr_max": [200], "OXYGEN ": ["None"], "chr": [200], "temp": [36.5], "hr": [70]})
    assert CARD.total(patients).item() == 0
    with refused():
        CARD.total(patients.drop(columns="hr"))


def test_two_columns_of_one_name_are_refused(refused):
    patients = pd.DataFrame([[70, 140, 36.5, "None"]], columns=["hr", "hr", "temp", "oxygen"])
    with refused():
        CARD.total(patients)


def test_an_array_is_refused_because_it_has_no_names(refused):
    with refused():
        CARD.total(np.array([[70, 36.5, 0]]))


@pytest.mark.parametrize("levels", [("no", "yes"), ("0", "1"), ("False", "True")])
@pytest.mark.parametrize("flags", [[False, True], [0, 1], [0.0, 1.0], ["No", " YES"], ["0", "1.0"]])
def test_a_flag_scores_the_same_however_it_is_written(levels, flags):
    card = Scorecard(items=[LevelItem(variable="flag", groups=[[level] for level in levels], points=[0, 4])])
    assert card.total(pd.DataFrame({"flag": flags})).tolist() == [0, 4]


def test_yes_is_not_taken_for_code_1_of_a_longer_list():
    item = LevelItem(variable="mode", groups=[["0"], ["1"], ["2"]], points=[0, 1, 2])
    assert "not one of" in Scorecard(items=[item]).explain({"mode": "yes"})["refused"].item()


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("hr", -999),
        ("hr", 999),
        ("hr", "70 bpm"),
        ("hr", np.inf),
        ("temp", 98.6),
        ("oxygen", "CPAP"),
    ],
)
def test_a_wrong_input_gets_no_total_and_the_other_rows_are_scored(column, value):
    patients = pd.DataFrame([{**WELL, "hr": 120}, {**WELL, column: value}], index=[7, 8])
    with pytest.warns(RefusedValueWarning, match=f"Row 8: {column} is"):
        assert CARD.total(patients).tolist() == [3, pd.NA]
    with pytest.warns(RefusedValueWarning):
        assert CARD.risk(patients).isna().tolist() == [False, True]
    refused = CARD.explain(patients).loc[8]
    assert refused["refused"].startswith(column)
    assert refused["action"] == ""
    assert pd.isna(refused["lowest_total"])


def test_evaluation_counts_a_refused_value_as_not_recorded():
    tally = CARD.tally({**WELL, "temp": 98.6})
    assert (tally.totals.tolist(), tally.refused_counts) == ([1], {"temp": 1})


def test_gaps_are_named_with_the_range_of_possible_totals():
    row = CARD.explain({"hr": None, "temp": "NA", "oxygen": " mask"}).iloc[0]
    assert row["not_recorded"] == "hr; temp"
    assert (row["lowest_total"], row["total"], row["highest_total"]) == (2, 3, 7)


def test_an_item_without_a_rule_for_gaps_gives_no_total():
    card = Scorecard(items=[{"variable": "hr", "cuts": [91], "points": [0, 1]}])
    row = card.explain({"hr": None}).iloc[0]
    assert pd.isna(row["total"])
    assert row["refused"] == "hr is not recorded"


def test_a_risk_row_holds_until_the_next():
    assert CARD.risk_of([0, 2, 3, 5, 6, 7])[:, 0].tolist() == [0.01, 0.01, 0.1, 0.1, 0.5, 0.5]


@pytest.mark.parametrize(
    ("fields", "texts"),
    [
        ({"cuts": [38.1, 39.1], "decimals": 1}, ["38.0 or less", "38.1-39.0", "39.1 or more"]),
        ({"cuts": [14, 15], "decimals": 0, "accepted": [3, 15]}, ["13 or less", "14", "15"]),
        ({"cuts": [1, 3], "decimals": 0, "accepted": [0, None]}, ["0", "1-2", "3 or more"]),
        ({"cuts": [100.4, 1234], "decimals": 0}, ["100.3 or less", "100.4-1233.9", "1234.0 or more"]),
        ({"cuts": [-5, 1], "decimals": 0}, ["-6 or less", "-5 to 0", "1 or more"]),
        ({"cuts": [0.5, 2]}, ["under 0.5", "0.5 to under 2", "2 or more"]),
    ],
)
def test_bands_print_as_clinicians_write_them(fields, texts):
    assert [band.text for band in NumericItem(variable="x", points=[0, 1, 2], **fields).bands] == texts


@pytest.mark.parametrize(
    "changes",
    [
        {"items": [{"variable": "x", "cuts": [1], "points": [0, 0.1]}]},
        {"items": [{"variable": "x", "cuts": [1], "points": [1, 2]}]},
        {"items": [{"variable": "x", "cuts": [2, 1], "points": [0, 1, 2]}]},
        {"items": [{"variable": "x", "cuts": [1], "points": [0]}]},
        {"items": [{"variable": "x", "groups": [["M"], [" m"]], "points": [0, 1]}]},
        {"items": [CARD.items[0]] * 2},
        {"risk_table": [{"total": 0, "risk": 0.2}, {"total": 1, "risk": 0.1}]},
        {"risk_table": [{"total": 1, "risk": 0.2}]},
        {"actions": [{"lowest": 0, "highest": 2, "name": "a"}, {"lowest": 4, "name": "b"}]},
        {"actions": [{"lowest": 0, "highest": 2, "name": "a"}]},
        {"items": [{"variable": "x", "cuts": [1], "points": [0, -1]}]},
    ],
)
def test_a_card_that_breaks_a_rule_is_refused(changes, refused):
    with refused():
        CARD.replace(**changes)


def test_a_card_cannot_be_changed():
    with pytest.raises(ValueError, match="frozen"):
        CARD.items[0].points = (0, 0, 0)


def test_the_version_follows_what_is_printed():
    assert CARD.replace(origin={"method": "classic"}).version == CARD.version
    assert CARD.replace(items=[item.replace(measurement="x") for item in CARD.items]).version == CARD.version
    assert (
        CARD.replace(items=[CARD.items[0].replace(cuts=[92, 111]), *CARD.items[1:]]).version != CARD.version
    )


def test_a_card_shows_as_a_table_in_a_terminal_and_a_notebook():
    lines = [line.split() for line in str(CARD).splitlines()]
    assert ["91-110", "1"] in lines
    assert ["5", "10%", "High:", "Call"] in lines
    assert "Ward &lt;score&gt;" in CARD._repr_html_()


@pytest.mark.parametrize(
    ("events", "title"), [(["Died"], "Died"), (["Yes"], "icu stay"), (["2", "3"], "icu stay")]
)
def test_a_card_without_a_name_is_titled_by_its_outcome(events, title):
    card = CARD.replace(name="", outcome={"variable": "icu_stay", "events": events})
    assert card.title == f"Risk score: {title}"


def test_the_printed_risk_table_lists_only_totals_that_a_patient_can_have(snapshot):
    flags = [{"variable": name, "groups": [["no"], ["yes"]], "points": [0, 3]} for name in "ab"]
    risks = [{"total": total, "risk": total / 10} for total in range(7)]
    card = Scorecard(items=flags, risk_table=risks, origin={"warning": "Not for use."})
    assert card.reachable_totals == [0, 3, 6]
    assert str(card) == snapshot


def test_a_changed_copy_does_not_keep_what_the_original_worked_out():
    assert CARD.max_total == 7
    assert CARD.model_copy(update={"items": CARD.items[:1]}).max_total == 3
    assert CARD.replace(items=CARD.items[:1]).variables == ["hr"]
