import math
import shutil
import subprocess
from io import BytesIO

import formualizer
import openpyxl
import pytest

from autoscore import InputError, Scorecard
from autoscore.export.excel.workbook import MOST_ITEMS, workbook
from tests.card.strategies import edge_cells, edge_patients
from tests.export import examples
from tests.export.agreement import check, some_cards

WELL = {"age": 30, "pulse": 70, "sbp": 120, "temp": 37, "oxygen": False, "arrival": "Car"}


def cells(item):
    """A spreadsheet holds 15 digits and no infinity, and LibreOffice garbles a tab beside a line break."""

    def held(number):
        return math.isfinite(number) and float(f"{number:.14g}") == number and not 0 < abs(number) < 1e-300

    kept = [cell for cell in edge_cells(item) if not isinstance(cell, float) or held(cell)]
    return [*(cell.replace("\r\n", "") if isinstance(cell, str) else cell for cell in kept), f"{kept[0]}\n"]


def put(cell, value):
    cell.value = value
    if isinstance(value, str) and not value.startswith("#N"):
        cell.data_type = "s"


def filled(card, rows=(), one=None):
    """Paste rows, with their headers, over the list; and enter one patient."""
    book = openpyxl.load_workbook(BytesIO(workbook(card, list_rows=max(len(rows), 1))))
    start = [cell.value for cell in book["List"][1]].index("Problem") + 2
    for row, values in enumerate([list(rows[0]), *(row.values() for row in rows)] if rows else [], 1):
        for column, value in enumerate(values, start):
            put(book["List"].cell(row, column), value)
    for row, value in enumerate((one or {}).values(), 6):
        put(book["Patient"].cell(row, 2), value)
    content = BytesIO()
    book.save(content)
    return content.getvalue()


def calculated(content):
    book = formualizer.load_workbook_bytes(content)
    book.evaluate_all()
    return book.get_value


def listed(value_at, card, n_rows):
    width = 1 + len(card.outcome.risk_columns) * bool(card.risk_table)
    blank = [None] * (1 + len(card.outcome.risk_columns) - width)
    rows = [[value_at("List", row + 2, column + 1) for column in range(width)] for row in range(n_rows)]
    return [[None if value == "" else value for value in row] + blank for row in rows]


def pasted(card):
    """Columns in another order than the card's, after one that it does not read."""
    return [{"visit": at} | dict(reversed(row.items())) for at, row in enumerate(edge_patients(card, cells))]


def test_a_pasted_list_equals_the_library():
    # Formualizer lowers only ASCII, so other alphabets are left to LibreOffice.
    cards = [card for card in some_cards(6)[1:] if all(str(item.bands).isascii() for item in card.items)]
    assert len(cards) >= 6
    for card in cards:
        rows = pasted(card)
        check(card, rows, listed(calculated(filled(card, rows)), card, len(rows)))


def test_libreoffice_agrees(needs, tmp_path):
    office = needs(shutil.which("soffice"), "LibreOffice")
    items = [*examples.every_level().items[7:9], examples.by_hand().item("temp"), examples.awkward().items[1]]
    card = examples.fitted(items)
    # LibreOffice holds TRUE as the number 1.
    rows = [row for row in pasted(card) if not any(isinstance(cell, bool) for cell in row.values())]
    (tmp_path / "list.xlsx").write_bytes(filled(card, rows))
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [office, profile, "--headless", "--convert-to", "xlsx", "--outdir", "done", "list.xlsx"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    book = openpyxl.load_workbook(tmp_path / "done" / "list.xlsx", data_only=True)
    check(card, rows, listed(lambda sheet, row, column: book[sheet].cell(row, column).value, card, len(rows)))


def test_the_stored_results_are_those_of_a_recalculation():
    content = workbook(examples.ward(), list_rows=2)
    value_at = calculated(content)
    for sheet in openpyxl.load_workbook(BytesIO(content), data_only=True):
        for cell in (cell for row in sheet.iter_rows() for cell in row):
            assert (cell.value or None) == (value_at(sheet.title, cell.row, cell.column) or None), cell


def test_the_largest_card_keeps_to_excels_limit_on_a_formula():
    items = [{"variable": f"x{at}", "cuts": [1], "points": [0, 100]} for at in range(MOST_ITEMS + 1)]
    book = openpyxl.load_workbook(BytesIO(workbook(Scorecard(items=items[1:]), list_rows=1)), read_only=True)
    assert (
        max(len(str(cell)) for name in ("Patient", "Workings") for row in book[name].values for cell in row)
        < 8192
    )
    with pytest.raises(InputError, match="up to 60 items"):
        workbook(Scorecard(items=items))


def test_one_patient():
    card = examples.ward()
    value_at = calculated(filled(card, one=WELL | {"age": None, "sbp": 79, "oxygen": "yes"}))
    assert [value_at("Patient", row, 3) for row in range(6, 12)] == [2, 0, 6, 0, 3, 0]
    assert [value_at("Patient", row, 4) for row in (6, 8)] == ["not recorded", "79 or less"]
    results = [value_at("Patient", row, 2) for row in range(13, 18)]
    assert results == [
        11,
        card.risk_of(11).item(),
        "High: Senior review within 15 minutes.",
        "ALERT",
        "9 to 14",
    ]


@pytest.mark.parametrize(
    ("one", "problem"),
    [
        (None, ""),
        (WELL | {"temp": 98.6}, "Check Temperature (°C). "),
        (WELL | {"age": None}, "Needs Age (years). "),
    ],
)
def test_an_empty_form_a_wrong_value_and_a_needed_one_give_no_total(one, problem):
    value_at = calculated(filled(examples.by_hand(), one=one))
    assert (value_at("Patient", 13, 2), value_at("Patient", 13, 3)) == ("", problem)


def test_the_list_names_gaps_and_leaves_empty_rows_and_error_cells_unscored():
    rows = [WELL | {"age": "#N/A", "sbp": None}, dict.fromkeys(WELL), WELL | {"arrival": "#NAME?"}]
    value_at = calculated(filled(examples.ward(), rows))
    found = [[value_at("List", row, column) for column in (1, 5, 6)] for row in (2, 3, 4)]
    assert found == [[2, "age; sbp", ""], ["", "", ""], ["", "", "Check Arrived by. "]]


@pytest.mark.parametrize(("header", "total"), [("PULSE ", 3), ("puls", ""), ("pul*", "")])
def test_columns_are_found_by_their_whole_name(header, total):
    row = {header if name == "pulse" else name: value for name, value in (WELL | {"pulse": 130}).items()}
    value_at = calculated(filled(examples.ward(), [row]))
    assert value_at("List", 2, 1) == total
    assert value_at("List", 2, 6) == ("" if total else "Needs one column named pulse. ")


def test_text_is_never_a_formula_and_levels_have_a_drop_down_list():
    card = examples.awkward().replace(name="<r><t>bold</t></r>")
    content = workbook(card, list_rows=2)
    book = openpyxl.load_workbook(BytesIO(content))
    every = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in every if "1+1" in str(cell.value)} == {"s"}
    assert book["Patient"]["A1"].value == card.name
    sheet, span = book["Patient"].data_validations.dataValidation[0].formula1.split("!")
    assert {cell.value for (cell,) in book[sheet][span]} == set(card.items[0].levels)
    assert content == workbook(card, list_rows=2)
