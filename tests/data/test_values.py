"""Limits, marks for unknown and piles of codes are three different things, and none is a value."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from autoscore import read_table
from autoscore.card.description import Description, describe
from autoscore.card.errors import RefusedValueWarning
from autoscore.data.check.check import read_like
from autoscore.data.columns import Declared
from tests.data.wards import ROWS, check, check_with, draw, fit, said, spread, ward

X, y = ward()
TENTH = np.arange(ROWS) % 10 == 3
INF = np.inf


def fault(name):
    return read_table(Path(__file__).parents[1] / "faults" / f"{name}.csv")


def card_for(name, outcome, **settings):
    table = fault(name)
    return fit(table.drop(columns=outcome), table[outcome], **settings).card_, table


def points(card, table, name, cells):
    """Return what each cell scores more than the first, in a patient who is otherwise the same."""
    totals = card.total(table.iloc[[0] * len(cells)].assign(**{name: cells})).to_numpy(float, na_value=np.nan)
    return (totals - totals[0]).tolist()


def censored(values, low, high, below, above):
    return np.select([values < low, values > high], [below, above], values.astype(str))


@pytest.mark.parametrize(
    ("cells", "cut_range"),
    [
        (censored(spread(0.5, 0.3, 2), 0.1, 1, "<0.1", "> 1"), (0.1, 1)),
        (censored(spread(70, 15), 45, 89, "≤44", "90+"), (44, 90)),
        (censored(spread(70, 15), 0, 89, "", ">89"), (-INF, 90)),
        (censored(spread(0, 1, 1), 1, 9, "<1,0", ""), (1, INF)),
    ],
)
def test_a_limit_lies_beyond_every_cut_off_that_is_allowed(cells, cut_range):
    column, findings = check_with("marker", cells)
    assert column.cut_range == pytest.approx(cut_range)
    assert list(findings) == ["limits"]
    assert not np.isnan(column.values).any()
    limits = column.values[pd.to_numeric(cells, errors="coerce") != column.values]
    assert ((limits < column.cut_range[0]) | (limits >= column.cut_range[1])).all()


def test_one_stray_limit_does_not_cost_the_others_their_bands():
    column, findings = check_with("marker", ["<60", *spread(50, 15)[1:]])
    assert (column.cut_range, list(findings)) == ((-INF, INF), ["unreadable"])


@pytest.mark.parametrize("form", [float, str])
def test_an_infinite_ratio_scores_as_the_highest(form):
    table = X.assign(ratio=np.where(TENTH & (y == 1), INF, np.exp(spread(0, 0.5, 2) + y)).astype(form))
    lowest, highest, infinite = points(fit(table, y).card_, table, "ratio", [0.1, 30, INF])
    assert lowest < highest == infinite


def test_a_masked_age_scores_as_the_oldest():
    table = X.assign(age=X["age"].mask(X["age"] > 84, spread(305, 2)))
    model = fit(table, y)
    young, old, masked = points(model.card_, table, "age", [20, 90, 300])
    assert young < old == masked
    assert model.card_.item("age").measurement == "age"


@pytest.mark.parametrize(
    ("name", "values", "code"),
    [
        ("sbp", spread(125, 25), 0),
        ("Cholesterol", spread(240, 50), 0),
        ("lactate", np.exp(spread(0.6, 0.5, 2)).round(1), 0),
        ("weight_kg", spread(75, 15), 0),
        ("age", spread(60, 12), 0),
        ("resp_rate", np.append(spread(18, 4)[1:], 120), 99),
        ("glucose", spread(130, 30), 999),
        ("asa", draw([1, 2, 3, 4]), 9),
        ("marker", spread(5, 1, 1), 88),
        ("marker", spread(50, 10), -4),
    ],
)
def test_a_pile_far_from_the_values_is_a_gap(name, values, code):
    table = X.assign(**{name: np.where(TENTH, code, values)})
    for columns in (found := check(table, y).columns, read_like(found, table)):
        assert np.array_equal(np.isnan(next(each for each in columns if each.name == name).values), TENTH)
    assert not said(check(table, y, declared={name: Declared(unknown=())}).findings, name)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("pain_score", np.where(TENTH, 0, draw([6, 7, 8, 9, 10]))),
        ("n_tablets", np.where(TENTH, 0, spread(60, 8))),
        ("heparin_dose", np.where(TENTH, 0, spread(1000, 200))),
        ("heparin", np.where(TENTH, spread(1000, 200), 0)),
        ("furosemide", draw([0, 40, 60, 80])),
        ("troponin", np.exp(spread(-5, 1.5, 3)).round(2)),
        ("age", draw(np.arange(22, 100, 5))),
        ("spo2", draw([99, 98, 97, 100, 92], [0.5, 0.3, 0.1, 0.09, 0.01])),
        ("heart_rate", np.append([0] * 4, spread(85, 15)[4:])),
        ("heart_rate", np.where(TENTH & (y == 1), 0, spread(85, 15))),
        ("trend", draw([-1, 0, 1])),
        ("ethanol", np.where(TENTH, 0, spread(200, 40))),
        ("marker", np.where(TENTH, 0, np.exp(spread(5.5, 0.5, 2)).round())),
        ("ddimer", np.where(TENTH, 20000, np.exp(spread(6.3, 0.6, 2)).round())),
        ("spo2", np.where(TENTH, 88, spread(97, 1.3).clip(max=100))),
    ],
)
def test_a_true_pile_is_kept(name, values):
    assert np.array_equal(check_with(name, values)[0].values, values)


@pytest.mark.parametrize(
    "cells",
    [
        (0, 1, 9),
        (0, 1, -1),
        ("0", "1", "99"),
        ("No", "Yes", "9"),
        ("N", "Y", "U"),
        ("0", "1", "?"),
        ("no", "yes", "Unknown"),
    ],
)
def test_a_flag_with_a_mark_is_yes_no_and_a_gap(cells):
    column, findings = check_with("copd", np.where(TENTH, cells[2], draw(cells[:2])))
    assert column.levels == ("no", "yes")
    assert np.array_equal(column.codes < 0, TENTH)
    assert "`unknown = []`" in "".join(findings.values())


def test_the_user_says_which_cells_are_unknown():
    table = X.assign(smoker=draw(["never", "now", "refused", "unknown"]), stairs=draw([1, 2, 3, 4, 5]))

    def read(name, unknown):
        columns = check(table, y, declared={name: Declared(unknown=unknown)}).columns
        return next(each for each in columns if each.name == name)

    assert read("smoker", ["Refused"]).levels == ("never", "now")
    assert read("smoker", []).levels == ("never", "now", "refused", "unknown")
    assert np.nanmax(read("stairs", [5]).values) == 4


def test_each_guess_is_put_to_the_user(snapshot):
    table = X.assign(
        sbp=np.where(TENTH, 0, spread(125, 25)),
        copd=np.where(TENTH, "?", draw(["yes", "no"])),
        troponin=censored(spread(0.5, 0.3, 2), 0.1, 1, "<0.1", ">1"),
    )
    assert [(each.message, each.reversed_by) for each in check(table, y).findings] == snapshot


def test_what_the_file_says_of_a_column_is_used():
    table = X.assign(crp=spread(10, 2), wait=pd.to_timedelta(spread(40, 5), "min"))
    *_, crp, wait = check(describe(table, {"crp": Description(unit="mg/l")}), y).columns
    assert (crp.unit, wait.unit, wait.values[0]) == ("mg/L", "minutes", spread(40, 5)[0])


def test_a_level_is_shown_only_for_ten_patients_or_in_words_that_are_not_theirs():
    levels = np.array(["alert"] * ROWS, object)
    levels[:32] = ["unresponsive"] + ["named"] + ["one patient"] * 20 + ["ten patients"] * 10
    declared = {"state": Declared(level_labels={"named": "A name"})}
    column = check(X.assign(state=levels), y, declared=declared).columns[-1]
    shown = column.showable(np.where(levels == "one patient", -1, np.arange(ROWS)))
    assert [level for level, ok in zip(column.levels, shown, strict=True) if not ok] == ["one patient"]


def test_troponin_beyond_its_limits_scores_in_the_end_bands():
    card, table = card_for("troponin_limits", "died")
    under, least, most, over = points(card, table, "troponin", ["<0.01", "0", "50", ">1"])
    assert under == least < most == over
    assert card.total(fault("troponin_new")).notna().all()


def test_an_age_of_90_or_more_scores_as_the_oldest():
    card, table = card_for("age_90_plus", "died")
    young, old, limit = points(card, table, "age", ["30", "100", "90+"])
    assert young < old == limit


def test_pressures_not_taken_do_not_dilute_hypotension_and_no_pressure_never_reassures():
    card, table = card_for("sbp_zero", "admitted")
    blank = table.assign(sbp=table["sbp"].replace(0, np.nan))
    assert card.items == fit(blank.drop(columns="admitted"), blank["admitted"]).card_.items
    normal, low, none = points(card, table, "sbp", [125, 70, 0])
    assert normal < low == none


@pytest.mark.parametrize(("name", "mark"), [("flag_nine", 9), ("question_flag", "?")])
def test_a_mark_in_a_flag_scores_as_a_gap(name, mark):
    card, table = card_for(name, "died", require=["copd"])
    assert card.item("copd").levels == ("no", "yes")
    assert points(card, table, "copd", [None, mark]) == [0, 0]


@pytest.mark.parametrize(("name", "slip"), [("Tympanic temp (°C)", 98.6), ("Radial pulse", 1200)])
def test_a_card_from_ward_headers_refuses_a_slip(name, slip):
    card, table = card_for("ward_headers", "admitted", require=[name])
    with pytest.warns(RefusedValueWarning):
        assert card.total(table[:1].assign(**{name: slip})).isna().all()


@pytest.mark.parametrize("method", ["optimized", "classic"])
def test_one_patients_words_are_not_on_the_card(method):
    card, table = card_for("one_patients_words", "admitted", require=["complaint"], method=method)
    counts = table["complaint"].value_counts()
    assert not [words for words in counts.index[counts < 10] if words in card.model_dump_json()]


@pytest.mark.parametrize(
    "levels",
    [("A - Alert", "V - Responds to voice", "U - Unresponsive"), ("Awake", "2 = Pain", "U (no response)")],
)
def test_consciousness_is_read_where_a_levels_words_agree(levels):
    column, notes = check_with("ACVPU", np.append(draw(levels[:2])[2:], [levels[2]] * 2))
    assert (column.measurement, column.levels, notes) == ("acvpu", levels, {})
    assert column.showable().all()


@pytest.mark.parametrize(
    "levels", [("Alert", "Not alert"), ("Alert",) * 9 + ("Unresponsive to pain",), (1, 2, 3, 4)]
)
def test_consciousness_that_is_not_understood_is_a_concern(levels):
    assert any(each.concern for each in check(X.assign(ACVPU=draw(levels)), y).findings)


@pytest.mark.parametrize(
    ("name", "values", "measurement", "unit"),
    [
        ("Age at attendance", spread(60, 12), "age", "years"),
        ("AgeAtArrival", spread(60, 12), "age", "years"),
        ("SpO2OnArrival", spread(94, 2).clip(max=100), "spo2", "%"),
        ("K", spread(4.2, 0.5, 1), "potassium", "mmol/L"),
        ("K+", spread(4.2, 0.5, 1), "potassium", "mmol/L"),
        ("K", spread(42, 5, 1), "", ""),
        ("Age (months)", spread(30, 5), "", "months"),
        ("age_months", spread(30, 5), "", "months"),
    ],
)
def test_ward_headers_give_the_measurement_and_unit(name, values, measurement, unit):
    column = check_with(name, values)[0]
    assert (column.measurement, column.unit) == (measurement, unit)
