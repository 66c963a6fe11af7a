import math
import shutil
import subprocess
from io import BytesIO

import formualizer
import openpyxl
import pytest

from autoscore import Scorecard, published
from autoscore.export.excel.workbook import workbook
from tests.card.strategies import edge_cells, edge_patients, mixed_patients
from tests.export import bedside, examples
from tests.export.agreement import answers, odd_patients, rounded, some_cards, some_rich_cards

WELL = {"age": 30, "pulse": 70, "sbp": 120, "temp": 37, "oxygen": False, "arrival": "Car"}


def held(cell):
    """A spreadsheet holds 15 digits and no infinity."""
    if not isinstance(cell, float):
        return True
    return math.isfinite(cell) and float(f"{cell:.14g}") == cell and not 0 < abs(cell) < 1e-300


def cells(item):
    return [*edge_cells(item), f"{edge_cells(item)[0]}\n"]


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
    form = {
        str(name.value).removesuffix(", optional"): cell for name, cell, *_ in book["Patient"].iter_rows()
    }
    for name, value in (one or {}).items():
        put(form[card.all_inputs[name].heading], value)
    content = BytesIO()
    book.save(content)
    return content.getvalue()


def calculated(content):
    book = formualizer.load_workbook_bytes(content)
    book.evaluate_all()
    return book.get_value


def check_list(card, rows, value_at):
    """Every result in the list is the library's, except that a danger sign withholds the risk."""
    headings = []
    while "Problem" not in headings:
        headings.append(value_at("List", 1, len(headings) + 1))
    for row, (patient, answer) in enumerate(zip(rows, answers(card, rows), strict=True), 2):
        found = {name: value_at("List", row, column) for column, name in enumerate(headings, 1)}
        found = {name: None if value == "" else value for name, value in found.items()}
        assert found["Total"] == answer["total"], patient
        if card.risk_table:
            risks = [found[heading] for heading in card.outcome.risk_headings]
            if answer["danger_signs"]:
                assert set(risks) == {"does not apply"}
            else:
                assert rounded(risks) == rounded(answer[name] for name in card.outcome.risk_columns), patient
        assert (found.get("Action") or "").partition(": ")[0] == (answer.get("action") or ""), patient
        assert found.get("Alert") == {True: "ALERT", False: "no", None: None}[answer["alert"]], patient
        assert (found.get("Danger signs") or "") == answer["danger_signs"], patient
        assert (found.get("Danger signs not checked") or "") == "; ".join(bedside.unchecked(card, answer)), (
            patient
        )
        assert (found["Not recorded"] or "") == answer["not_recorded"], patient
        assert found["Problem"] or not answer["refused"], patient


def pasted(card, most=None):
    """Columns in another order than the card's, after one that it does not read."""
    rows = [row for row in edge_patients(card, cells) if all(map(held, row.values()))]
    if most:
        mixed = [row for row in mixed_patients(card, most // 4) if all(map(held, row.values()))]
        rows = rows[:: -(-4 * len(rows) // most)] + mixed + odd_patients(card, most // 2)
    # LibreOffice garbles a tab beside a line break.
    rows = [
        {name: cell.replace("\r\n", "") if isinstance(cell, str) else cell for name, cell in row.items()}
        for row in rows
    ]
    return [{"visit": at} | dict(reversed(row.items())) for at, row in enumerate(rows)]


def in_ascii(card):
    """Formualizer lowers only ASCII, so other alphabets are left to LibreOffice."""
    return all(str(getattr(each, "levels", "")).isascii() for each in card.all_inputs.values())


def test_a_pasted_list_equals_the_library():
    cards = [card for card in some_cards(6)[1:] if in_ascii(card)]
    assert len(cards) >= 4
    for card in cards[:4]:
        rows = pasted(card)
        check_list(card, rows, calculated(filled(card, rows)))


def test_a_pasted_list_equals_the_library_for_every_kind_of_item_and_sign():
    generated = list(filter(in_ascii, some_rich_cards(8)[2:]))[:2]
    assert generated
    for card in (bedside.typed_in(), examples.bedside(), *generated):
        rows = pasted(card, most=40)
        check_list(card, rows, calculated(filled(card, rows)))


def test_libreoffice_agrees(needs, tmp_path):
    office = needs(shutil.which("soffice"), "LibreOffice")
    items = [*examples.every_level().items[7:9], examples.by_hand().item("temp"), examples.awkward().items[1]]
    lists = {}
    for name, card, most in (
        ("levels.xlsx", examples.fitted(items), None),
        ("checklist.xlsx", bedside.with_checklist(), 40),
        ("news2.xlsx", published("news2").card, 40),
    ):
        # LibreOffice holds TRUE as the number 1.
        rows = [row for row in pasted(card, most) if not any(isinstance(cell, bool) for cell in row.values())]
        (tmp_path / name).write_bytes(filled(card, rows))
        lists[name] = card, rows
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [office, profile, "--headless", "--convert-to", "xlsx", "--outdir", "done", *lists]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    for name, (card, rows) in lists.items():
        book = openpyxl.load_workbook(tmp_path / "done" / name, data_only=True, read_only=True)
        values = list(book["List"].values)
        book.close()
        check_list(card, rows, lambda _, row, column, values=values: values[row - 1][column - 1])


def test_the_stored_results_are_those_of_a_recalculation():
    content = workbook(bedside.with_signs(), list_rows=1)
    value_at = calculated(content)
    for sheet in openpyxl.load_workbook(BytesIO(content), data_only=True):
        for cell in (cell for row in sheet.iter_rows() for cell in row):
            assert (cell.value or None) == (value_at(sheet.title, cell.row, cell.column) or None), cell


def test_a_card_that_would_overrun_excels_limit_on_a_formula_is_refused(refused):
    items = [{"variable": f"x{at}", "cuts": [1], "points": [0, 1]} for at in range(100)]
    assert workbook(Scorecard(items=items[:60]), list_rows=1)
    signs = [{"any": [{"variable": f"y{at + more}", "above": 1} for more in (0, 50)]} for at in range(50)]
    card = Scorecard(items=items, inputs=[{"variable": f"y{at}"} for at in range(100)], danger_signs=signs)
    with refused():
        workbook(card, list_rows=1)


def results(card, one):
    """Return what the sheet for one patient says beside each heading, and its banner."""
    value_at = calculated(filled(card, one=one))
    return {value_at("Patient", row, 1): value_at("Patient", row, 2) for row in range(6, 40)}, value_at(
        "Patient", 5, 1
    )


def test_a_danger_sign_shows_on_an_otherwise_empty_form_with_no_total_or_risk(snapshot):
    said, banner = results(bedside.with_signs(), {"spo2": 85})
    assert (banner, {name: value for name, value in said.items() if value is not None}) == snapshot


def test_one_patients_possible_totals_equal_the_librarys():
    card = bedside.typed_in()
    patients = mixed_patients(card, 4)
    for patient, answer in zip(patients, answers(card, patients), strict=True):
        said, _ = results(card, patient)
        span = f"{answer['lowest_total']:g} to {answer['highest_total']:g}"
        assert said["Possible total, once gaps are filled"] == span


def test_optional_columns_may_be_absent_from_the_list_but_not_there_twice():
    card = bedside.with_signs()
    content = filled(card, [WELL | {"a": 1, "b": 2, "c": 3}])
    check_list(card, [WELL], calculated(content))
    # A narrow table leaves the sheet's own header for spo2 standing.
    value_at = calculated(filled(card, [WELL | {"spo2": 99}]))
    assert (value_at("List", 2, 2), value_at("List", 2, 8)) == (
        "",
        "Two columns are named spo2: delete one. ",
    )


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
    sign = {"variable": "__proto__", "above": 7, "label": '=1+1"'}
    card = examples.awkward().replace(name="<r><t>bold</t></r>", danger_signs=[sign], danger_action="=1+1")
    content = workbook(card, list_rows=2)
    book = openpyxl.load_workbook(BytesIO(content))
    every = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in every if "1+1" in str(cell.value)} == {"s"}
    assert book["Patient"]["A1"].value == card.name
    sheet, span = book["Patient"].data_validations.dataValidation[0].formula1.split("!")
    assert {cell.value for (cell,) in book[sheet][span]} == set(card.items[0].levels)
    assert content == workbook(card, list_rows=2)
