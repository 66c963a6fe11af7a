import pandas as pd
import pytest

from autoscore import Scorecard, read_table
from autoscore.card.names import find_columns
from autoscore.data.vitals import find_vitals
from autoscore.study.score import score_table

CARD = Scorecard(
    items=[{"variable": "Systolic BP", "cuts": [100], "points": [3, 0], "missing": 1}],
    risk_table=[{"total": 0, "risk": 0.1}, {"total": 3, "risk": 0.5}],
)
TOTALS = {"120/80": 0, "99 / 60 mmHg": 3, "90/P": 3, "": 1, "80/120": None, "120": None, "unrecordable": None}


@pytest.fixture
def saved(tmp_path):
    def save(name, cells):
        pd.DataFrame({"bed": range(len(cells)), name: cells}).to_csv(tmp_path / "obs.csv", index=False)
        return tmp_path / "obs.csv"

    return save


@pytest.mark.parametrize("name", ["BP", "bp (mmHg)", "Blood pressure", "triage_bp", "NIBP", "BP on arrival"])
def test_a_charted_pressure_is_read_as_two_vital_signs(saved, name):
    table = read_table(saved(name, ["120/80", "95/60"]))
    found = find_vitals(table)
    assert [table[found[key].column].tolist() for key in ("sbp", "dbp")] == [[120, 95], [80, 60]]


@pytest.mark.parametrize(
    ("name", "cells"), [("BP", ["High", "Low"]), ("BP", [120, 95]), ("Vision", ["20/20"])]
)
def test_other_columns_stay_whole(saved, name, cells):
    assert read_table(saved(name, cells))[name].tolist() == cells


@pytest.mark.parametrize("cells", [list(TOTALS), *([cell] for cell in TOTALS)])
def test_a_pressure_scores_the_same_alone_and_in_a_batch(saved, cells):
    totals = score_table(CARD, saved("BP", cells)).explained["total"]
    assert [None if pd.isna(total) else total for total in totals] == [TOTALS[cell] for cell in cells]


def test_the_old_name_leads_to_the_new_ones(saved, refused):
    with refused():
        find_columns(read_table(saved("BP", ["120/80"])).columns, ["BP"])
