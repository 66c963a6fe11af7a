import shutil

import pytest
from playwright.sync_api import sync_playwright

from autoscore import InputError
from autoscore.card.cells import cell_text
from autoscore.card.risk import percent
from autoscore.card.wording import unlisted_level
from autoscore.export.calculator import Stage, calculator
from tests.card.strategies import edge_cells, edge_patients
from tests.export import examples
from tests.export.agreement import answers, some_cards

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

ENTER_EACH = """(patients) => patients.map((values) => {
  document.querySelectorAll("input, select").forEach((control, at) => { control.value = values[at]; });
  document.querySelector("input, select").dispatchEvent(new Event("input", { bubbles: true }));
  return [...document.querySelectorAll(".total, .risk")].map((cell) => cell.textContent);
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


def cells(item):
    if item.kind == "numeric":
        return list(map(typed, edge_cells(item)))
    return [*item.levels, "", *([] if item.other is None else [unlisted_level([item])])]


def test_what_is_shown_equals_the_library(show):
    for card in some_cards(10):
        rows = [row for row in edge_patients(card, cells) if any(map(cell_text, row.values()))]
        shown = show(card).evaluate(ENTER_EACH, [list(map(typed, row.values())) for row in rows])
        for row, expected, found in zip(rows, answers(card, rows), shown, strict=True):
            risks = [expected[column] for column in card.outcome.risk_columns if card.risk_table]
            wanted = (
                ["–"] * len(found)
                if expected["total"] is None
                else [str(expected["total"]), *map(percent, risks)]
            )
            assert found == wanted, row


def test_a_patient_entered_from_the_keyboard(show):
    page = show(examples.ward())
    status = page.get_by_role("status").first
    assert page.inner_text(".total") == "–"
    page.get_by_label("Age").focus()
    for keys in ("80", "130", "79"):
        page.keyboard.type(keys)
        page.keyboard.press("Enter")
    assert page.locator(".points").all_inner_texts() == ["5 pts", "3 pts", "6 pts", "0 pts", "0 pts", "1 pt"]
    assert "3 items not recorded: the total could be 14 to 24." in status.inner_text()
    for key in ("3", "7", "Tab", "y", "Tab", "C"):
        page.keyboard.press(key)
    assert page.inner_text(".total") == "17"
    for words in ("Every item is recorded", "High: Senior review", "Alert at a total of 10"):
        assert words in status.inner_text()
    page.get_by_role("button", name="New patient").click()
    assert page.inner_text(".total") == "–" and "Alert" not in status.inner_text()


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
    assert page.locator(".total, .state").all_inner_texts() == [
        "–",
        "No total without Heart rate. It could be 4 to 7.",
    ]


def test_text_stays_text_and_nothing_is_wider_than_a_phone(show):
    for card in (examples.crowded(), examples.graded(), examples.awkward()):
        page = show(card)
        assert page.text_content("h1") == card.title
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert set(page.locator("option").all_text_contents()) == {"Not recorded", *card.items[0].levels}


def test_stages_ask_for_each_input_once_and_score_every_card(show):
    age, pulse, sbp = examples.WARD_ITEMS[:3]
    first, second = examples.fitted([age, pulse]), examples.fitted([age | {"cuts": [20, 30, 90]}])
    page = show([Stage("Triage", [first, second]), Stage("Later", [examples.fitted([sbp, pulse])])])
    assert [section.locator("input").count() for section in page.locator("section").all()] == [2, 1]
    for label, value in (("Age", "85"), ("Heart rate", "125"), ("Systolic", "90")):
        page.get_by_label(label).fill(value)
    assert page.locator(".total").all_inner_texts() == ["8", "4", "6"]


def test_cards_in_different_units_cannot_share_an_input():
    celsius = examples.WARD_ITEMS[3]
    cards = [examples.fitted([celsius]), examples.fitted([celsius | {"unit": "°F"}])]
    with pytest.raises(InputError, match="'temp' in different units"):
        calculator([Stage("Triage", cards)])
