from io import BytesIO

import pytest
from pypdf import PdfReader

from autoscore import InputError, Scorecard
from autoscore.card.display import risk_lines
from autoscore.export.paper import paper_card
from tests.export import examples
from tests.export.agreement import some_cards


def pages(cards, **options):
    return PdfReader(BytesIO(paper_card(cards, **options))).pages


def squeezed(*parts):
    return "".join("".join(map(str, parts)).split())


def check_read_back(card, page, layout):
    """Each item's name is followed by its bands with their points, in order, and then by its gap's."""
    text = squeezed(page.extract_text())
    for item in card.items:
        text = text[text.index(squeezed(item.title, item.unit)) :]
        gap = squeezed("Not recorded", "no total" if item.missing is None else item.missing)
        beside = squeezed(*(f"{band.text}{band.points}" for band in item.bands), gap)
        listed = squeezed(*(f"{band.points}{band.text}" for band in item.bands), gap)
        row = text[: text.index("Notrecorded") + len(gap)]
        assert row.endswith((beside, listed) if layout == "card" else beside), item.variable
        text = text[len(row) :]


@pytest.mark.parametrize(("layout", "paper"), [("card", "a4"), ("chart", "letter")])
def test_each_card_has_one_page_whose_bands_and_points_read_back(layout, paper):
    cards = [*some_cards(8), examples.crowded(), examples.graded(), examples.timed()]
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


def test_twelve_items_with_forty_complaints_stay_readable():
    sizes = {}

    def note(text, page_matrix, text_matrix, font, size):
        sizes[text.strip()] = size * abs(page_matrix[0] * text_matrix[0])

    pages(examples.crowded(), paper="letter")[0].extract_text(visitor_text=note)
    bands = [size for text, size in sizes.items() if "Abdominal" in text or "or more" in text]
    assert bands and min(bands) >= 6.5


def test_the_same_card_gives_the_same_bytes():
    assert paper_card(examples.ward()) == paper_card(Scorecard.model_validate_json(examples.ward().to_json()))


def test_greek_cyrillic_hebrew_and_arabic_need_no_installed_font():
    [page] = pages(examples.ward(name="Βαθμός Шкала", population="ציון درجة"))
    assert "Βαθμός Шкала" in page.extract_text()


def test_a_character_with_no_font_is_an_error_and_not_a_box():
    with pytest.raises(InputError, match="No font on this computer"):
        paper_card(examples.ward(name="Score \U000e0fff\U0004abcd"))


def test_a_card_too_large_for_a_page_says_so():
    card = Scorecard(items=[{"variable": f"x{at}", "cuts": [1], "points": [0, 1]} for at in range(70)])
    with pytest.raises(InputError, match="too many items or levels"):
        paper_card(card)
