import re
from html import unescape
from io import BytesIO

import pytest
from markdown_it import MarkdownIt
from pypdf import PdfReader

from autoscore import Scorecard
from autoscore.card import wording
from autoscore.card.display import risk_lines
from autoscore.export.paper import markdown, paper_card
from tests.export import bedside, examples
from tests.export.agreement import some_cards, some_rich_cards


def pages(cards, **options):
    return PdfReader(BytesIO(paper_card(cards, **options))).pages


def squeezed(*parts):
    return "".join("".join(map(str, parts)).split())


def printed_bands(item):
    """A checklist has only its ticks."""
    if getattr(item, "is_checklist", False):
        return []
    return list(zip(wording.band_texts(item), map(wording.signed, item.band_points), strict=True))


def printed_gap(item):
    """None where a gap can add no points, so that it needs no line of its own."""
    conditional = item.kind in ("count", "highest")
    if conditional and item.missing is not None and item.missing <= item.min_points:
        return None
    return "Not recorded" + "*" * conditional, "no total" if item.missing is None else wording.signed(
        item.missing
    )


def check_read_back(card, page, layout):
    """The signs come first. Each item's name is followed by its ticks, its bands with their points, and its gap."""
    text = squeezed(page.extract_text())
    if card.signs:
        strip, _, text = text.partition(squeezed(wording.danger_rule(card)))
        assert all(squeezed(sign) in strip for group in wording.sign_groups(card) for sign in group.signs)
    for item in card.items:
        text = text[text.index(squeezed(item.title, item.unit)) :]
        bands, gap = printed_bands(item), printed_gap(item)
        mark = "" if layout == "card" else "✓" if bands else "+1"
        ticks = squeezed(*(words + mark for words in wording.ticks(item)))
        ending = squeezed(*gap) if gap else squeezed("Not recorded counts as no") * (layout == "card")
        beside = ticks + squeezed(*(words + points for words, points in bands)) + ending
        listed = ticks + squeezed(*(points + words for words, points in bands)) + ending
        row = listed if layout == "card" and listed in text else beside
        before, found, text = text.partition(row)
        assert found and "Notrecorded" not in before, item.variable


@pytest.mark.parametrize(("layout", "paper"), [("card", "a4"), ("chart", "letter")])
def test_each_card_has_one_page_whose_bands_and_points_read_back(layout, paper):
    cards = [*some_cards(3), *some_rich_cards(4), bedside.with_checklist(), bedside.typed_in()]
    cards += [examples.crowded(), examples.timed()]
    for card, page in zip(cards, pages(cards, layout=layout, paper=paper), strict=True):
        check_read_back(card, page, layout)
        assert round(page.mediabox.width) == {"a4": 595, "letter": 612}[paper]


@pytest.mark.parametrize("card", [examples.ward(), examples.graded()], ids=["binary", "ordinal"])
def test_the_page_gives_risks_actions_population_version_and_caution(card):
    [page] = pages(card)
    text = squeezed(page.extract_text()).replace("▲", "")
    for line in risk_lines(card, most=13):
        assert squeezed(line.totals, *line.risks) in text
    for words in (
        card.population,
        card.outcome.label,
        card.version,
        card.actions[2].action,
        "local validation",
    ):
        assert squeezed(words) in text


def smallest_type(page, *parts):
    sizes = []

    def note(text, page_matrix, text_matrix, font, size):
        if any(part in text for part in parts):
            sizes.append(size * abs(page_matrix[0] * text_matrix[0]))

    page.extract_text(visitor_text=note)
    return min(sizes)


@pytest.mark.parametrize(
    ("card", "layout", "least"),
    [
        (examples.crowded, "card", 6.5),
        (bedside.with_checklist, "card", 7.5),
        (bedside.with_checklist, "chart", 6),
    ],
)
def test_full_cards_stay_readable(card, layout, least):
    [page] = pages(card(), paper="letter", layout=layout)
    assert smallest_type(page, "Abdominal", "COPD", "120 or more", "131 or more") >= least


def test_the_strip_has_a_cell_for_each_measurement_and_says_what_a_sign_means(snapshot):
    [page] = pages(bedside.with_signs())
    text = " ".join(page.extract_text().split())
    assert text[text.index("Check for danger signs") : text.index("Tick one box")] == snapshot


@pytest.mark.parametrize("layout", ["card", "chart"])
def test_a_warning_heads_the_page(layout):
    [page] = pages(examples.ward(origin={"warning": "No better than *chance*."}), layout=layout)
    assert page.extract_text().startswith("No better than *chance*.")


@pytest.mark.parametrize("layout", ["card", "chart"])
def test_signs_for_adults_are_marked_once_unless_another_is_for_all_ages(layout):
    signs = [{"all": [sign, {"variable": "age", "at_least": 16}]} for sign in bedside.SIGNS]
    cards = [
        bedside.with_signs().replace(danger_signs=each) for each in (signs, [*signs[1:], bedside.SIGNS[0]])
    ]
    adults, mixed = (squeezed(page.extract_text()) for page in pages(cards, layout=layout))
    assert (adults.count("adultsonly"), adults.count("Age16yearsormore")) == (1, 1)
    assert (mixed.count("adultsonly"), mixed.count("Age16yearsormore")) == (0, 8)


def test_the_same_card_gives_the_same_bytes():
    assert paper_card(examples.ward()) == paper_card(Scorecard.model_validate_json(examples.ward().to_json()))


def test_greek_cyrillic_hebrew_and_arabic_need_no_installed_font():
    [page] = pages(examples.ward(name="Βαθμός Шкала", population="ציון درجة"))
    assert "Βαθμός Шкала" in page.extract_text()


def test_a_character_with_no_font_is_an_error_and_not_a_box(refused):
    with refused():
        paper_card(examples.ward(name="Score \U0004abcd"))


def test_a_card_too_large_for_a_page_says_so(refused):
    card = Scorecard(items=[{"variable": f"x{at}", "cuts": [1], "points": [0, 1]} for at in range(70)])
    with refused():
        paper_card(card)


def test_the_rendered_markdown_holds_each_band_as_text():
    for card in (*some_cards(6), *some_rich_cards(4)):
        html = MarkdownIt().enable("table").render(markdown(card))
        tags = set(re.findall(r"<(\w+)", html))
        assert tags <= {"h1", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
        tables = html.split("<table>")[1:]
        assert len(tables) == 1 + bool(card.signs) + bool(card.risk_table or card.actions)
        lines = tables[bool(card.signs)].split("<tr>")[2:]
        rows = [tuple(map(unescape, re.findall(r"<td.*?>(.*?)</td>", line))) for line in lines]
        expected = []
        for item in card.items:
            name = ". ".join(filter(None, [wording.one_line(item.heading), wording.how_scored(item)]))
            bands, (gap, points) = printed_bands(item), printed_gap(item) or ("not recorded", "counts as no")
            ticks = [(f"☐ {words}", "" if bands else "1") for words in wording.ticks(item)]
            for at, line in enumerate([*ticks, *bands, (gap.lower(), points)]):
                expected.append(("" if at else name, *line))
        assert rows == expected


def test_markdown_for_a_card_with_every_kind_of_item(snapshot):
    assert markdown(bedside.typed_in()) == snapshot
