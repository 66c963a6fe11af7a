"""Limits, marks for unknown, accents and booleans; and the kinds of table that hold them."""

import sqlite3
from contextlib import closing
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest

from autoscore import Scorecard

TROPONIN = {"variable": "x", "cuts": [0.01, 0.05, 1], "points": [0, 1, 2, 3], "decimals": 2, "missing": 1}
AGE = {"variable": "x", "cuts": [65, 90], "points": [0, 1, 2], "decimals": 0, "accepted": [18, 120]}
PULSE = {"variable": "x", "cuts": [41, 131], "points": [3, 0, 2], "decimals": 0, "rounding": "nearest"}


def result(item, cell, **card):
    return Scorecard(items=[item], **card).explain({"x": cell}).iloc[0]


@pytest.mark.parametrize(
    ("item", "cell", "points"),
    [
        *((TROPONIN, cell, 0) for cell in ("<0.01", "< 0,01", "≤0.005", -np.inf)),
        *((TROPONIN, cell, 3) for cell in (">1", ">=1", "≥ 50", "1+", np.inf, "Inf")),
        *((AGE, cell, 2) for cell in (">89", "90+", "≥90")),
        (AGE, "<65", 0),
        (PULSE, "<41", 3),
        (PULSE, ">130", 2),
    ],
)
def test_a_limit_goes_to_the_band_that_holds_all_of_it(item, cell, points):
    assert result(item, cell)["total"] == points


def test_any_other_limit_is_refused(snapshot):
    cells = [(TROPONIN, "<=0.01"), (TROPONIN, ">0.5"), (AGE, "≥89"), (PULSE, "<42")]
    cells += [(AGE, "<18"), (AGE, np.inf), (AGE, "<old"), (AGE, ">90+")]
    assert [result(item, cell)["refused"] for item, cell in cells] == snapshot


@pytest.mark.parametrize(
    ("cell", "present", "unchecked"), [("<60", True, ""), (">100", False, ""), ("<100", False, "sbp")]
)
def test_a_limit_makes_a_sign_true_false_or_unknown(cell, present, unchecked):
    signs = [{"variable": "sbp", "at_most": 90}]
    card = Scorecard(items=[AGE], inputs=[{"variable": "sbp"}], danger_signs=signs, threshold={"total": 1})
    row = card.explain({"x": 50, "sbp": cell}).iloc[0]
    assert (row["total"], row["alert"], row["unchecked_signs"]) == (0, present, unchecked)


def test_a_limit_refuses_an_expression_whose_points_it_leaves_open():
    inputs = [{"variable": "x"}, {"variable": "y"}]
    low = {"variable": "low", "highest": [{"variable": name, "below": 5, "points": 2} for name in "xy"]}
    ratio = {"variable": "ratio", "ratio": ["x", "y"], "cuts": [1], "points": [0, 1]}
    patients = {"x": ["<5", "<9", "<9"], "y": [8, 8, 1]}
    scored = Scorecard(items=[low | {"missing": 0}], inputs=inputs).explain(patients)
    assert scored["total"].tolist() == [2, pd.NA, 2]
    assert scored["refused"].tolist() == ["", "x is '<9', a limit that spans a cut-off", ""]
    assert Scorecard(items=[ratio | {"missing": 0}], inputs=inputs).explain(patients)["total"].isna().all()


FLAG = {"variable": "x", "groups": [["0"], ["1"]], "points": [0, 2], "missing": 1}


@pytest.mark.parametrize("item", [TROPONIN, FLAG])
@pytest.mark.parametrize("cell", ["?", " Unknown", "-", "not done", 9, 9.0, "09", "Not asked"])
def test_marks_and_listed_codes_are_not_recorded(item, cell):
    row = result(item | {"unknown": ["9", "not asked"]}, cell)
    assert (row["total"], row["not_recorded"]) == (1, "x")


def test_a_mark_that_a_card_already_scored_keeps_its_points():
    assert result(FLAG | {"groups": [["+"], ["-"]]}, "-")["total"] == 2
    assert result(FLAG | {"other": 5}, "unknown")["total"] == 5
    assert result(FLAG | {"other": 5, "unknown": ["unknown"]}, "unknown")["total"] == 1


@pytest.mark.parametrize("on_card", ["NFC", "NFD"])
@pytest.mark.parametrize("in_cell", ["NFC", "NFD"])
def test_composed_and_decomposed_accents_are_one_level(on_card, in_cell):
    item = FLAG | {"groups": [["leve"], [normalize(on_card, "Sévère")]], "other": 0}
    assert result(item, normalize(in_cell, "SÉVÈRE"))["total"] == 2


@pytest.mark.parametrize(
    "item",
    [
        FLAG | {"groups": [["no"], ["mask"]], "other": 5},
        FLAG | {"groups": [["0"], ["1", "2"]]},
        FLAG | {"groups": [["2"], ["3"]], "level_labels": {"2": "No"}},
        TROPONIN,
    ],
)
def test_false_scores_as_what_sqlite_stores_for_it(item):
    with closing(sqlite3.connect(":memory:")) as database:
        (stored,) = database.execute("SELECT ?", [False]).fetchone()
    assert result(item, False)["total"] == result(item, stored)["total"] == 0


@pytest.mark.parametrize("library", ["list", "polars", "lazy", "pyarrow"])
def test_every_kind_of_table_gives_the_same_result(library):
    card = Scorecard(items=[TROPONIN, FLAG | {"variable": "flag"}, AGE | {"variable": "age"}])
    rows = [{"x": 0.05, "flag": True, "age": "90+"}, {"x": None, "flag": None, "age": "70"}]
    table = {
        "list": lambda: rows,
        "polars": lambda: pytest.importorskip("polars").DataFrame(rows),
        "lazy": lambda: pytest.importorskip("polars").LazyFrame(rows),
        "pyarrow": lambda: pytest.importorskip("pyarrow").Table.from_pylist(rows),
    }[library]()
    assert card.total(table).tolist() == [6, 3]
