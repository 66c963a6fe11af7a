import csv
import math
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import psycopg
import pytest

from autoscore import Scorecard, export_card
from autoscore.card.cells import cell_text
from autoscore.export.rules import SPACES
from autoscore.export.sql import sql
from tests.card import more_scores
from tests.card.strategies import edge_cells, edge_patients, mixed_patients, plain_cells
from tests.export import examples
from tests.export.agreement import check_with_signs, odd_patients, required_only, some_cards, some_rich_cards

ERRORS = (sqlite3.Error, duckdb.Error, psycopg.Error)


@pytest.fixture(scope="module")
def postgresql(needs):
    """A throwaway server that listens only on a socket in a private folder."""
    installed = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    programs = (
        Path(needs(next(filter(None, installed), None), "PostgreSQL's server programs")).resolve().parent
    )
    # The server refuses to run as root.
    user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--auth=trust", "--username=tester", "--encoding=UTF8", "--locale=C")
        options = f"-k {folder} -p 5432 -c listen_addresses='' -c fsync=off"
        run("pg_ctl", "start", "--wait", "-l", f"{folder}/log", "-o", options)
        try:
            with psycopg.connect(
                host=folder, port=5432, user="tester", dbname="postgres", autocommit=True
            ) as server:
                yield server
        finally:
            run("pg_ctl", "stop", "--wait", "-m", "immediate")


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def database(request):
    if request.param == "postgresql":
        yield request.getfixturevalue("postgresql")
    else:
        with closing((sqlite3 if request.param == "sqlite" else duckdb).connect(":memory:")) as connection:
            yield connection


def load(database, types, rows):
    columns = ", ".join('"{}" {}'.format(name.replace('"', '""'), kind) for name, kind in types.items())
    database.execute("DROP TABLE IF EXISTS patients")
    database.execute(f"CREATE TABLE patients ({columns})")
    if isinstance(database, sqlite3.Connection):
        marks = ", ".join("?" * len(types))
        database.executemany(
            f"INSERT INTO patients VALUES ({marks})", [[*map(row.get, types)] for row in rows]
        )
        return

    def literal(cell, kind):
        return "NULL" if cell is None else "CAST('{}' AS {})".format(str(cell).replace("'", "''"), kind)

    values = (", ".join(literal(row[name], kind) for name, kind in types.items()) for row in rows)
    database.execute(f"INSERT INTO patients VALUES ({'), ('.join(values)})")


def scored(database, card, types, rows):
    load(database, types, rows)
    return [row[len(types) :] for row in database.execute(sql(card)).fetchall()]


def test_columns_of_text_equal_the_library(database):
    def texts(item):
        return [
            cell if cell is None or isinstance(cell, str) else cell_text(cell) for cell in edge_cells(item)
        ]

    for card in some_cards(6):
        # SQLite reads 17 digits of text inexactly, so the nearest doubles are left to the typed columns.
        rows = edge_patients(
            card, lambda item: [text for text in texts(item) if len(text or "") < 16 or item.kind == "levels"]
        )
        rows = [
            {
                name: cell and cell_text(cell) if isinstance(cell, float) else cell
                for name, cell in row.items()
            }
            for row in rows
        ]
        check_with_signs(card, rows, scored(database, card, dict.fromkeys(card.variables, "TEXT"), rows))


def test_columns_of_numbers_equal_the_library(database):
    def numbers(item):
        cells = [cell for cell in edge_cells(item) if type(cell) in (int, float)]
        return [*(cells if item.kind == "numeric" else plain_cells(item)), None]

    for card in some_cards(6):
        rows = edge_patients(card, numbers)
        types = {
            item.variable: "DOUBLE PRECISION" if item.kind == "numeric" else "TEXT" for item in card.items
        }
        check_with_signs(card, rows, scored(database, card, types, rows))


def column_types(card, names):
    kinds = {name: card.all_inputs[name].kind for name in names}
    return {name: "DOUBLE PRECISION" if kind == "numeric" else "TEXT" for name, kind in kinds.items()}


def test_expressions_and_signs_equal_the_library_with_or_without_optional_columns(database):
    for card in (*some_rich_cards(8), examples.deepest(), more_scores.SOFA):
        rows = edge_patients(card, plain_cells) + mixed_patients(card)
        types = column_types(card, card.all_inputs)
        rows += [
            rows[at] | {name: "?" if kind == "TEXT" else -999}
            for at, (name, kind) in enumerate(types.items())
        ]
        check_with_signs(card, rows, scored(database, card, types, rows))
        if card.variables and len(card.variables) < len(types):
            rows = required_only(card, rows[-40:])
            check_with_signs(card, rows, scored(database, card, column_types(card, card.variables), rows))


def test_limits_and_marks_for_unknown_equal_the_library(database):
    for card in (examples.by_hand(), examples.every_level(), *some_rich_cards(8)[:4]):
        rows = odd_patients(card)
        check_with_signs(card, rows, scored(database, card, dict.fromkeys(card.all_inputs, "TEXT"), rows))


def test_false_is_the_level_no_though_sqlite_holds_it_as_0(database):
    card = Scorecard(items=[{"variable": "x", "groups": [["no"], ["mild"]], "points": [5, 0], "other": 0}])
    assert (
        scored(database, card, {"x": "BOOLEAN"}, [{"x": False}])[0][0] == card.total({"x": False}).item() == 5
    )


def test_optional_columns_may_have_any_type_and_leave_the_rows_as_they_were(database):
    card = examples.bedside()
    types = {"visit": "INTEGER", "gcs": "SMALLINT", "oxygen": "BOOLEAN"} | column_types(card, card.variables)
    rows = [
        examples.WELL_AT_BEDSIDE | {"visit": at, "gcs": 3 + at % 13, "oxygen": at % 2 == 0, "spo2": 90}
        for at in range(300)
    ]
    load(database, types, rows)
    found = database.execute(sql(card)).fetchall()
    assert [row[0] for row in found] == list(range(300))
    check_with_signs(card, rows, [row[len(types) :] for row in found])


def test_optional_columns_may_share_names_with_the_steps_of_the_query(database):
    names = [
        "input",
        "cell",
        "state",
        "reading",
        "kept",
        "written",
        "low",
        "mark",
        "patient",
        "absent",
        "patients",
        "age_1",
    ]
    signs = [{"variable": name, "at_least": 5} for name in names]
    card = Scorecard(
        items=examples.WARD_ITEMS[:1], inputs=[{"variable": name} for name in names], danger_signs=signs
    )
    for row in ({"age": 70}, {"age": 70} | dict.fromkeys(names, 7), {"age": 70} | dict.fromkeys(names, 0)):
        check_with_signs(card, [row], scored(database, card, dict.fromkeys(row, "INTEGER"), [row]))


def test_the_test_patients_pass_once_they_are_loaded_from_their_file(database, tmp_path):
    _, file = export_card(examples.bedside(), tmp_path / "score.sql", test_patients=True)
    with file.open(encoding="utf-8-sig", newline="") as text:
        rows = list(csv.DictReader(text))
    load(database, dict.fromkeys(rows[0], "TEXT"), rows)
    query = f"SELECT * FROM ({(tmp_path / 'score.sql').read_bytes().decode()}) AS wrapped"
    for row, (*_, total, _, signs, unchecked, alert) in zip(
        rows, database.execute(query).fetchall(), strict=True
    ):
        assert total == (float(row["expected_total"]) if row["expected_total"] else None)
        assert (signs, unchecked) == (row["expected_danger_signs"], row["expected_unchecked_signs"])
        assert alert == {"True": True, "False": False, "": None}[row["expected_alert"]]


@pytest.mark.parametrize(
    ("variable", "kind", "cells", "totals"),
    [
        ("temp", "REAL", [37.3, 37.2, math.nan, None, 98.6], [1, 0, 0, 0, None]),
        ("temp", "DECIMAL(9, 4)", [37.3, 37.2999], [1, 0]),
        ("pulse", "INTEGER", [119, 120, -999], [1, 3, None]),
        ("oxygen", "BOOLEAN", [True, False, None], [3, 0, 0]),
        ("oxygen", "INTEGER", [1, 0, 2], [3, 0, None]),
        ("oxygen", "DOUBLE PRECISION", [1.0, 0.0, math.nan], [3, 0, 0]),
        ("arrival", "CHAR(12)", ["Ambulance", "Car", "Boat"], [4, 0, 1]),
    ],
)
def test_each_type_of_column(database, variable, kind, cells, totals):
    card = Scorecard(items=[examples.ward().item(variable)])
    found = scored(database, card, {variable: kind}, [{variable: cell} for cell in cells])
    assert [row[0] for row in found] == totals


def test_a_code_in_a_decimal_column_is_never_taken_for_another_level(database):
    card = Scorecard(items=[{"variable": "triage", "groups": [["1"], ["2"]], "points": [9, 5], "other": 0}])
    [(total, *_)] = scored(database, card, {"triage": "DECIMAL(9, 3)"}, [{"triage": 1}])
    assert total in (9, None)


@pytest.mark.parametrize(("levels", "total"), [(["no", "mild"], 5), (["F", "M"], None)])
def test_a_column_that_duckdb_reads_as_boolean_is_never_taken_for_another_level(levels, total, tmp_path):
    card = Scorecard(items=[{"variable": "x", "groups": [levels], "points": [5], "other": 0}])
    (tmp_path / "patients.csv").write_text(f"x\n{levels[0]}\n")
    with duckdb.connect() as database:
        database.read_csv(tmp_path / "patients.csv").create("patients")
        assert database.execute(sql(card)).fetchall() == [(False, total, None, "", "", None)]


def test_the_query_adds_only_its_results_and_keeps_the_order_of_rows(database):
    card = examples.timed().replace(items=examples.WARD_ITEMS[:1], threshold=None)
    load(
        database,
        {"visit": "INTEGER", "age": "INTEGER"},
        [{"visit": at, "age": at * 7 % 131} for at in range(3000)],
    )
    cursor = database.execute(f"SELECT * FROM ({sql(card)}) AS wrapped")
    assert [column[0] for column in cursor.description] == [
        "visit",
        "age",
        "total",
        "risk_7",
        "risk_30",
        "risk_182.5",
        "danger_signs",
        "unchecked_signs",
        "alert",
    ]
    assert [row[0] for row in cursor.fetchall()] == list(range(3000))


@pytest.mark.parametrize("columns", [["years"], ["age", "total"], ["age", "risk"], ["age", "alert"]])
def test_an_absent_column_or_an_old_result_stops_the_query(database, columns):
    card = Scorecard(items=examples.WARD_ITEMS[:1])
    with pytest.raises(ERRORS, match="age" if columns == ["years"] else columns[-1]):
        scored(database, card, dict.fromkeys(columns, "INTEGER"), [dict.fromkeys(columns, 1)])


def test_a_card_may_read_a_column_named_total(database):
    card = Scorecard(items=[{"variable": "total", "cuts": [5], "points": [0, 2]}])
    assert scored(database, card, {"total": "INTEGER"}, [{"total": 7}]) == [(2, None, "", "", None)]


def test_sql_server_has_its_own_quoting_and_the_same_bands(snapshot):
    card = Scorecard(
        items=[{"variable": "a]b", "groups": [["O'Neil; --"], ["é"]], "points": [0, 2]}],
        inputs=[{"variable": "gcs"}],
        danger_signs=[{"variable": "gcs", "below": 13}],
    )
    assert sql(card, dialect="sqlserver").replace(SPACES, " ") == snapshot


def test_an_unknown_dialect_is_named(refused):
    with refused():
        sql(examples.ward(), dialect="postgres")


def test_a_level_that_sql_cannot_hold_is_refused(refused):
    with refused():
        sql(Scorecard(items=[{"variable": "x", "groups": [["a\0b"], ["c"]], "points": [2, 0]}]))
