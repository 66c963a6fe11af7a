import csv
import io
import subprocess
import sys

import pandas as pd
import pyreadstat
import pytest

from autoscore import Scorecard

CARD = Scorecard(
    items=[
        {
            "variable": "temp",
            "unit": "°C",
            "cuts": [38],
            "points": [0, 2],
            "missing": 0,
            "accepted": [25, 45],
        },
        {"variable": "oxygen", "groups": [["None", "1"], ["Mask", "2.10"]], "points": [0, 3], "missing": 1},
    ],
    risk_table=[{"total": 0, "risk": 0.1}, {"total": 3, "risk": 0.5}],
)
TABLE = 'id,temp,oxygen,note\n007,38.00,None,"a, b"\n008,37.9,mask,NA\n009,,2.10,-1e3\n'


@pytest.fixture
def score(cli, tmp_path):
    """Score a file's text; returns the exit status, the output's columns and standard error."""
    CARD.save(tmp_path / "card.json")

    def call(text, *options, card=tmp_path / "card.json", name="patients.csv"):
        if text is not None:
            (tmp_path / name).write_text(text, encoding="utf-8")
        status, out, err = cli("score", card, tmp_path / name, *options)
        return status, {name: cells for name, *cells in zip(*csv.reader(io.StringIO(out)), strict=True)}, err

    return call


def test_rows_come_back_as_they_were_with_total_and_risk(score):
    status, out, err = score(TABLE)
    assert (status, err) == (0, "")
    assert [*zip(*list(out.values())[:4], strict=True)] == list(
        map(tuple, csv.reader(TABLE.splitlines()[1:]))
    )
    assert (out["total"], out["risk"]) == (["2", "3", "3"], ["0.1", "0.5", "0.5"])
    assert out["not_recorded"] == ["", "", "temp"]


def test_one_patient_alone_scores_as_in_a_batch(score):
    header, *rows = TABLE.splitlines()
    assert [score(f"{header}\n{row}")[1]["total"][0] for row in rows] == score(TABLE)[1]["total"]


def test_a_continental_file_keeps_its_spelling(score):
    _, out, _ = score("Ward 7\n\nTemp ;OXYGEN\n38,0;None\n")
    assert (out["Temp "], out["total"]) == (["38,0"], ["2"])


def test_an_empty_row_is_a_patient_only_where_nothing_else_could_say_so(score):
    assert score("temp,oxygen\n,\n")[1]["total"] == ["1"]
    assert score("temp,oxygen\n,\n39,None\n")[1]["total"] == ["1", "2"]
    assert score("id,temp,oxygen\n,,\n1,39,None\n")[1]["total"] == ["2"]
    assert score("temp,oxygen\n")[1]["total"] == []


def test_a_card_with_one_item(score, tmp_path):
    Scorecard(items=CARD.items[:1]).save(tmp_path / "one.json")
    assert score("temp\n38,5\n\n37\n", card=tmp_path / "one.json")[1]["total"] == ["2", "0", "0"]


def test_refused_rows_get_a_reason_and_the_others_a_total(score, snapshot):
    status, out, err = score("temp,oxygen\n39,None\n98.6,None\n37,tent\n")
    assert (status, out["total"], out["risk"]) == (1, ["2", "", ""], ["0.1", "", ""])
    assert (out["refused"], err) == snapshot


def test_other_names_and_units(score, snapshot):
    table = "T,oxygen\n100.4,None\n100.3,None\n98.6,None\n"
    assert score(table)[2] == snapshot
    assert score(table, "--column", "temp=T")[2] == snapshot
    status, out, _ = score(table, "--column", "temp=T", "--unit", "temp=F")
    assert (status, out["T"], out["total"]) == (0, ["100.4", "100.3", "98.6"], ["2", "0", "0"])


def test_the_tables_own_total_stays(score, snapshot):
    _, out, err = score("temp,oxygen,total,new_total\n39,None,77,88\n")
    assert (out["total"], out["new_total"], out["new_new_total"]) == (["77"], ["88"], ["2"])
    assert err == snapshot


def test_text_does_not_become_a_formula(score):
    _, out, _ = score("temp,oxygen,=a\n39,None,=1+1\n39,None,-2+A1\n39,None,-2\n")
    assert out["'=a"] == ["'=1+1", "'-2+A1", "-2"]


def test_out_never_replaces_the_input(score, tmp_path):
    assert score(TABLE, "--out", tmp_path / "patients.csv")[0] == 2
    assert score(TABLE, "--out", tmp_path / "scored.xlsx")[0] == 2
    assert score(TABLE, "--out", tmp_path / "scored.csv")[:2] == (0, {})
    assert pd.read_csv(tmp_path / "scored.csv")["total"].tolist() == [2, 3, 3]


def test_a_published_score(score):
    status, out, _ = score("id,RR,sys,gcs\n1,24,96,15\n2,12,120,15\n", "--column", "sbp=sys", card="qsofa")
    assert (status, out["total"]) == (0, ["2", "0"])


@pytest.mark.parametrize(("labels", "total"), [({1: "Mask"}, "5"), ({1: "Room air"}, "2")])
def test_a_labelled_column_is_read_as_the_card_knows_it(score, tmp_path, labels, total):
    table = pd.DataFrame({"temp": [39], "oxygen": [1]})
    pyreadstat.write_sav(table, tmp_path / "t.sav", variable_value_labels={"oxygen": labels})
    _, out, _ = score(None, name="t.sav")
    assert (out["temp"], out["total"]) == (["39"], [total])


def test_help_and_scoring_import_nothing_heavy(score, tmp_path):
    score(TABLE)

    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "autoscore", *arguments]
        log = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path).stderr
        return {line.split("|")[-1].strip() for line in log.splitlines()}

    assert not imported("--help") & {"numpy", "pandas", "pydantic"}
    assert not imported("score", "card.json", "patients.csv") & {"scipy", "duckdb", "matplotlib", "numba"}


def test_a_folder_of_results_stands_for_its_card(score, tmp_path):
    assert score(TABLE, card=tmp_path) == score(TABLE)


def test_rows_of_units_and_totals_are_left_out_and_named(score, snapshot):
    rows = "".join(f"{name},38,None\n" for name in ("Ann", "Bob", "Cy", "Di", "Ed"))
    status, out, err = score(f"name,temp,oxygen\n,°C,\n{rows}Average,38,\n")
    assert (status, out["total"]) == (0, ["2"] * 5)
    assert err == snapshot


@pytest.fixture
def with_signs(tmp_path):
    """The file of a card that has danger signs and no threshold."""
    signs = [{"variable": "sbp", "at_most": 90}, {"variable": "gcs", "at_most": 12}]
    inputs = [{"variable": "sbp"}, {"variable": "gcs", "accepted": [3, 15]}]
    CARD.replace(inputs=inputs, danger_signs=signs).save(tmp_path / "signs.json")
    return tmp_path / "signs.json"


def test_without_a_threshold_alert_is_true_or_blank(score, with_signs, snapshot):
    status, out, err = score("temp,oxygen,sbp,gcs\n39,Mask,120,15\n37,None,80,15\n", card=with_signs)
    assert (status, out["alert"]) == (0, ["", "True"])
    assert err == snapshot


def test_bad_values_that_only_a_sign_reads_are_counted_and_blanks_are_not(score, with_signs, snapshot):
    rows = "37,None,,15\n37,None,unrecordable,15\n37,None,120,99\n"
    status, out, err = score(f"temp,oxygen,sbp,gcs\n{rows}", card=with_signs)
    assert (status, out["unchecked_signs"]) == (0, ["sbp", "sbp", "gcs"])
    assert err == snapshot
