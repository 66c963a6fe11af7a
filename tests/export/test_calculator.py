import shutil
from itertools import compress

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from autoscore.card.cells import cell_text
from autoscore.card.risk import percent
from autoscore.card.wording import unlisted_level
from autoscore.export.calculator import StageCards, calculator
from tests.card.strategies import as_frame, input_cells
from tests.export import bedside, examples
from tests.export.agreement import answers, odd_texts, some_cards, some_rich_cards

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

ENTER_EACH = """(patients) => patients.map((values) => {
  const controls = [...document.querySelectorAll("input, select")];
  const required = (at) => document.getElementById(`input-${at}`).required;
  values.forEach((value, at) => { document.getElementById(`input-${at}`).value = value || (required(at) ? " " : ""); });
  controls[0].dispatchEvent(new Event("input", { bubbles: true }));
  const texts = (selector) => [...document.querySelectorAll(selector)].map((cell) => cell.textContent);
  return {
    figures: texts(".total, .risk"),
    action: texts(".action b")[0],
    alert: texts(".alert:not([hidden]), .danger:not([hidden])").length > 0,
    signs: texts(".found")[0],
    unchecked: texts(".unchecked")[0],
  };
})"""


@pytest.fixture(scope="module")
def browser(needs):
    chromium = needs(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Open a calculator from a file, on a phone's screen. It must request nothing else, and log no error."""
    page = browser.new_page(viewport={"width": 360, "height": 700})
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def open_page(cards):
        (tmp_path / "page.html").write_text(calculator(cards), encoding="utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    page.close()
    assert faults == []


def typed(cell):
    return cell if isinstance(cell, str) else cell_text(cell)


def entries(card, name, edge):
    """What can be typed or chosen for an input."""
    wanted = card.all_inputs[name]
    if wanted.kind == "numeric":
        return [*map(typed, input_cells(card, name, edge)), *(odd_texts(card, name)[::5] if edge else ())]
    return [*wanted.levels, *([unlisted_level([wanted])] if wanted.other else []), *[""] * edge]


def patients(card):
    """A patient for each entry of each input. In every other one, some other values are left blank."""
    random = np.random.default_rng(0)
    usual = {name: entries(card, name, edge=False) for name in card.all_inputs}
    rows = [
        {
            name: "" if at % 2 and random.random() < 0.3 else cells[random.integers(len(cells))]
            for name, cells in usual.items()
        }
        | {varied: cell}
        for varied in usual
        for at, cell in enumerate(entries(card, varied, edge=True))
    ]
    scored = [name for item in card.items for name in item.inputs]
    has_value = ~np.isnan([card.all_inputs[name].read(as_frame(rows)[name]) for name in scored]).all(axis=0)
    return list(compress(rows, has_value))


def test_what_is_shown_equals_the_library(show):
    for card in (*some_cards(4), *some_rich_cards(4), bedside.typed_in()):
        rows = patients(card)
        shown = show(card).evaluate(ENTER_EACH, [list(row.values()) for row in rows])
        for row, answer, found in zip(rows, answers(card, rows), shown, strict=True):
            total, signs = answer["total"], answer["danger_signs"]
            risks = [
                "does not apply" if signs else "–" if total is None else percent(answer[column])
                for column in card.outcome.risk_columns
                if card.risk_table
            ]
            assert found["figures"] == ["–" if total is None else f"{total:g}", *risks], row
            assert (found["action"], found["alert"]) == (answer.get("action", ""), bool(answer["alert"])), row
            assert found["signs"] == signs, row
            assert found["unchecked"].partition(": ")[2][:-1] == ", ".join(bedside.unchecked(card, answer)), (
                row
            )


def test_a_danger_sign_shows_at_once_and_displaces_a_low_risk(show, snapshot):
    page = show(bedside.with_signs())
    status = page.get_by_role("status").first
    optional = page.get_by_role("group", name="Safety checks, not scored (optional)")
    assert optional.locator("input, select").count() == 3
    optional.get_by_label("SpO2").fill("85")
    assert status.inner_text() == snapshot(name="alone")
    page.get_by_label("Age").fill("30")
    assert status.inner_text() == snapshot(name="with a low total")
    page.get_by_label("Systolic").fill("70")
    page.get_by_label("Age").fill("90")
    assert status.inner_text() == snapshot(name="with a high total")
    page.get_by_role("button", name="New patient").click()
    assert status.inner_text() == snapshot(name="cleared")


def test_items_that_share_an_input_ask_for_it_once_and_a_child_is_refused(show, snapshot):
    card = bedside.with_checklist()
    page = show(card)
    assert page.locator("input, select").count() == len(card.all_inputs)
    page.get_by_label("SpO2").fill("93")
    page.get_by_label("COPD").select_option("yes")
    assert page.locator(".ticks [aria-current=true]").all_inner_texts() == ["COPD", "SpO2 94% or less"]
    assert page.inner_text("#points-5") == "2 pts"
    page.get_by_label("Age").fill("9")
    assert page.locator(".total, .risk, .state").all_inner_texts() == snapshot


def test_a_patient_entered_from_the_keyboard(show):
    page = show(examples.ward())
    status = page.get_by_role("status").first
    assert page.inner_text(".total") == "–"
    page.get_by_label("Age").focus()
    for keys in ("80", "130", "79"):
        page.keyboard.type(keys)
        page.keyboard.press("Enter")
    assert page.locator(".points").all_inner_texts() == ["5 pts", "3 pts", "6 pts", "–", "–", "–"]
    assert page.locator(".needed, .total").all_inner_texts() == [
        "Still needed: Temperature, On oxygen, Arrived by.",
        "14 to 24",
    ]
    for key in ("3", "7", "Tab", "y", "Tab", "C"):
        page.keyboard.press(key)
    assert page.inner_text(".total") == "17"
    for words in ("Every item is recorded", "High: Senior review", "Alert at a total of 10"):
        assert words in status.inner_text()
    page.get_by_role("button", name="New patient").click()
    assert page.inner_text(".total") == "–" and "Alert" not in status.inner_text()


def test_a_part_filled_form_names_what_it_needs_and_gives_no_action_or_single_risk(show, snapshot):
    page = show(examples.ward())
    status = page.get_by_role("status").first
    for label, value in (("Age", "30"), ("Heart rate", "70"), ("Systolic", "120")):
        page.get_by_label(label).fill(value)
    assert status.inner_text() == snapshot(name="could reach the threshold")
    page.get_by_label("On oxygen").select_option("no")
    page.get_by_label("Arrived by").select_option("Car")
    assert status.inner_text() == snapshot(name="could only be low")
    page.get_by_role("button", name="Not recorded").click()
    assert status.inner_text() == snapshot(name="answered as not recorded")


def test_an_impossible_value_is_refused_where_it_was_typed(show):
    page = show(examples.ward())
    page.get_by_label("Temperature").fill("98.6")
    assert page.get_by_label("Temperature").get_attribute("aria-invalid") == "true"
    assert page.inner_text("#problem-3") == "Temperature is 98.6, outside the accepted range (25 to 45 °C)."
    assert page.locator(".total, .risk, .state").all_inner_texts() == [
        "–",
        "–",
        "No total: check Temperature.",
    ]


def test_an_item_with_no_rule_for_a_gap_is_asked_for(show):
    page = show(examples.by_hand().replace(items=examples.by_hand().items[:2], actions=[]))
    page.get_by_label("Age").fill("70")
    assert page.locator(".needed, .total").all_inner_texts() == ["Still needed: Heart rate.", "4 to 7"]
    page.get_by_label("Heart rate").fill("NA")
    assert page.locator(".total, .state").all_inner_texts() == [
        "–",
        "No total without Heart rate. It could be 4 to 7.",
    ]


def test_a_warning_heads_the_result(show):
    page = show(examples.ward(origin={"warning": "No better than <chance>."}))
    assert page.inner_text(".result").startswith("No better than <chance>.")


def test_text_stays_text_and_nothing_is_wider_than_a_phone(show):
    for card in (bedside.with_checklist(), examples.crowded(), examples.graded(), examples.awkward()):
        page = show(card)
        assert page.text_content("h1") == card.title
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert set(page.locator("option").all_text_contents()) == {
        "Choose…",
        "Not recorded",
        *card.items[0].levels,
    }


def test_stages_ask_for_each_input_once_and_score_every_card(show):
    age, pulse, sbp = examples.WARD_ITEMS[:3]
    first, second = examples.fitted([age, pulse]), examples.fitted([age | {"cuts": [20, 30, 90]}])
    page = show([StageCards("Triage", [first, second]), StageCards("Later", [examples.fitted([sbp, pulse])])])
    assert [section.locator("input").count() for section in page.locator("section").all()] == [2, 1]
    for label, value in (("Age", "85"), ("Heart rate", "125"), ("Systolic", "90")):
        page.get_by_label(label).fill(value)
    assert page.locator(".total").all_inner_texts() == ["8", "4", "6"]


def test_a_sign_is_asked_for_once_and_withholds_the_risk_of_each_card_beside_it(show):
    spo2 = examples.measurement("spo2", "SpO2", "%", [92], [2, 0])
    later = examples.fitted([spo2], danger_signs=[{"variable": "spo2", "at_most": 91}])
    page = show([StageCards("Triage", [bedside.with_signs(), examples.ward()]), StageCards("Later", [later])])
    page.get_by_label("SpO2").fill("85")
    assert page.locator(".found").all_inner_texts() == ["SpO2 91% or less"] * 3
    assert page.locator(".risk").all_inner_texts() == ["does not apply"] * 3
    assert page.locator(".total").all_inner_texts() == ["–", "–", "2"]


def test_cards_in_different_units_cannot_share_an_input(refused):
    celsius = examples.WARD_ITEMS[3]
    cards = [examples.fitted([celsius]), examples.fitted([celsius | {"unit": "°F"}])]
    with refused():
        calculator([StageCards("Triage", cards)])
