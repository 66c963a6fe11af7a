"""Inputs that break other score tools, met as a user meets them."""

import io

import numpy as np
import pandas as pd
import pytest

from autoscore import AutoScore
from autoscore.card.errors import AutoScoreWarning, RefusedValueWarning
from tests.data.wards import ROWS, check, draw, fit, said, ward

X, y = ward()


@pytest.fixture(scope="module")
def totals():
    return fit(X, y).card_.total(X)


@pytest.mark.parametrize(
    "names",
    [
        ["triage", "hr", "hr_max", "N"],
        ["HR (bpm)", "age", "hr", "triage"],
        ["x1", "x11", "x1.1", "days_in_bed"],
        ["score", "weight", "index", "grade"],
    ],
)
def test_without_the_bedside_rules_renaming_never_changes_a_score(names):
    renamed = X.set_axis(names, axis=1)
    before, after = (fit(table, y, bedside_rules=False).card_.total(table) for table in (X, renamed))
    assert after.equals(before)


FLAGS = [(False, True), (0, 1), (0.0, 1.0), ("No", "Yes"), (" n", "Y "), ("FALSE", "TRUE"), ("0", "1.0")]


@pytest.mark.parametrize("trained", FLAGS)
def test_a_flag_scores_the_same_in_any_spelling(trained, totals):
    def spelt(words):
        return X.assign(frail=[words[flag] for flag in X["frail"]])

    card = fit(spelt(trained), y).card_
    assert "frail" in card.variables
    assert all(card.total(spelt(words)).equals(totals) for words in FLAGS)


@pytest.mark.parametrize("words", [("0.000", "1.000"), ("00", "01"), ("1.000", "2.000")])
def test_a_card_scores_the_codes_that_it_was_fitted_on(words, totals):
    table = X.assign(frail=[words[flag] for flag in X["frail"]])
    assert fit(table, y).card_.total(table).equals(totals)


def test_case_and_spaces_make_no_new_level():
    sex = np.where(X["frail"], draw(["M", " m"], [0.8, 0.2]), draw(["F", "f "], [0.8, 0.2]))
    card = fit(X.drop(columns="frail").assign(sex=sex), y).card_
    assert sorted(card.item("sex").levels) == ["F", "M"]


def test_duplicated_and_constant_columns_are_left_out_and_named(totals):
    extra = {"copy": X["pulse"], "robust": np.where(X["frail"], "no", "yes"), "k": 7, "blank": np.nan}
    model = fit(X.assign(**extra), y)
    assert model.card_.total(X).equals(totals)
    kinds = [list(said(model.findings_, name)) for name in extra]
    assert kinds == [["duplicate"], ["duplicate"], ["constant"], ["empty"]]


@pytest.mark.parametrize(
    "numbers",
    [
        np.arange(ROWS),
        np.arange(ROWS)[::-1] + 0.0,
        np.cumsum(draw(np.arange(1, 900))),
        np.arange(ROWS) // 3,
        [f"R{row:05}" for row in range(ROWS)],
    ],
)
def test_an_unnamed_record_number_in_rows_sorted_by_outcome_is_left_out(numbers):
    order = y.sort_values(kind="stable").index
    model = fit(X.loc[order].assign(x9=numbers), y[order])
    assert "x9" not in model.card_.variables
    assert "identifier" in said(model.findings_, "x9")


SOME = y * draw([0, 1], [0.8, 0.2])
LEAKS = {
    "died": SOME,
    "unnamed flag": SOME,
    "copy in words": np.where(y, "ward", "home"),
    "noisy copy": y + draw(np.linspace(-0.3, 0.3, 500)),
    "nights": SOME * draw(np.arange(1, 20)),
    "bed": np.where(SOME, draw(["north", "south"]), None),
    "status_6m": np.where(y, 4, draw([1, 2, 3, 4], [0.3, 0.3, 0.3, 0.1])),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_column_that_gives_the_outcome_away_is_held_out_and_named(name):
    with pytest.warns(AutoScoreWarning, match=f"'{name}' is left out: [^:]*`keep`"):
        model = AutoScore().fit(X.assign(**{name: LEAKS[name]}), y)
    assert name not in model.card_.variables


def test_several_such_columns_raise_one_concern():
    with pytest.warns(AutoScoreWarning) as caught:
        AutoScore().fit(X.assign(died=SOME, nights=LEAKS["nights"]), y)
    assert [str(each.message)[:29] for each in caught] == ["'died', 'nights' are left out"]


def test_an_excluded_column_raises_no_concern_and_does_not_hide_its_copy():
    model = fit(X.assign(time=X["age"] % 7, copy=X["pulse"]), y, exclude=["time", "pulse"])
    assert "copy" in model.card_.variables
    assert not said(model.findings_, "time")


def test_a_held_out_column_can_be_forced_in():
    model = fit(X.assign(died=SOME), y, keep=["died"])
    assert "died" in model.card_.variables
    assert "may give the outcome away" in said(model.findings_, "died")["leak"]


def test_a_rare_flag_that_is_seldom_wrong_is_on_the_card():
    rare = draw([0, 1], [0.97, 0.03]) == 1
    event = y.mask(rare, (np.cumsum(rare) % 11 > 0).astype(int))
    assert "arrest" in fit(X.assign(arrest=rare), event).card_.variables


@pytest.mark.parametrize("name", ["race", "Ethnicity", "payer", "site", "insurance_type", "hospital_id"])
def test_race_payer_and_site_are_subgroups_and_on_the_card_only_if_asked_for(name):
    table = X.drop(columns="frail").assign(**{name: np.where(X["frail"], "A", draw(["B", "C"]))})
    assert name not in fit(table, y).card_.variables
    assert check(table, y).subgroups == (name,)
    assert name in fit(table, y, keep=[name]).card_.variables


def test_died_or_survived_is_never_guessed(totals, refused):
    words = np.where(y, "Died", "Survived")
    with refused():
        fit(X, words)
    assert fit(X, words, event="died").card_.total(X).equals(totals)


@pytest.mark.parametrize(
    ("cell", "kind"),
    [(-999, "impossible"), (999, "impossible"), ("70 bpm", "unreadable")],
)
def test_a_wrong_pulse_is_missing_in_training_and_refused_in_scoring(cell, kind):
    spoilt = X.assign(pulse=[cell] * 20 + X["pulse"].tolist()[20:])
    model = fit(spoilt, y)
    assert "has 20 " in said(model.findings_, "pulse")[kind]
    assert model.card_.items == fit(X.assign(pulse=X["pulse"].mask(X.index < 20)), y).card_.items
    with pytest.warns(RefusedValueWarning):
        assert model.card_.total(spoilt).isna().tolist() == [True] * 20 + [False] * (ROWS - 20)


def test_none_is_a_level():
    card = fit(X.drop(columns="frail").assign(oxygen=np.where(X["frail"], "Mask", "None")), y).card_
    assert card.item("oxygen").groups == (("None",), ("Mask",))


@pytest.mark.parametrize("count", [12, 300])
def test_many_levels_are_grouped_by_risk(count):
    table, event = ward(9000)
    code = np.random.default_rng(3).integers(count // 2, size=9000) * 2 + table.pop("frail")
    item = fit(table.assign(complaint="c" + code.astype(str)), event).card_.item("complaint")
    points = np.array([*item.band_points, 0])[item.locate("c" + code.astype(str))]
    assert item.n_bands <= 7
    assert points[code % 2 == 1].mean() > points[code % 2 == 0].mean()


def test_fahrenheit_is_recognised_and_celsius_then_refused():
    card = fit(X.assign(temperature=(X["temperature"] * 1.8 + 32).round(1)), y).card_
    assert card.item("temperature").unit == "°F"
    with pytest.warns(RefusedValueWarning, match="temperature is 3"):
        assert card.total(X).isna().all()


def test_mixed_units_are_named():
    mixed = X["temperature"].mask(X.index % 4 == 0, X["temperature"] * 1.8 + 32)
    with pytest.warns(AutoScoreWarning, match="375 impossible.*mix °C and °F"):
        AutoScore().fit(X.assign(temperature=mixed), y)


@pytest.mark.parametrize("form", ["csv", "text", "xlsx"])
def test_codes_score_the_same_after_a_round_trip(form):
    sex = (X["frail"] + 1).mask(X.index % 50 == 0)
    table = X.drop(columns="frail").assign(
        sex=sex, arrival_mode=np.where(y, draw([1, 2, 3, 3]), draw([1, 3, 1, 1, 2]))
    )
    card = fit(table, y, require=["sex", "arrival_mode"]).card_
    file = io.BytesIO()
    table.to_excel(file, index=False, engine="xlsxwriter") if form == "xlsx" else table.to_csv(
        file, index=False
    )
    file.seek(0)
    back = (
        pd.read_excel(file, engine="calamine")
        if form == "xlsx"
        else pd.read_csv(file, dtype={"text": str}.get(form))
    )
    assert card.total(back).equals(card.total(table))
    assert fit(back, y, require=["sex", "arrival_mode"]).card_.items == card.items


def test_zero_padded_codes_score_the_same_once_a_spreadsheet_has_stripped_them():
    codes = np.where(draw([0, 1], [0.98, 0.02]), np.arange(ROWS) % 20 + 20, X["frail"] + 1)
    bare = X.drop(columns="frail").assign(complaint=codes)
    padded = bare.assign(complaint=[f"{code:02}" for code in codes])
    for table in (bare, padded):
        card = fit(table, y, require=["complaint"]).card_
        assert card.total(bare).equals(card.total(padded))
