import re
from html import unescape

from markdown_it import MarkdownIt

from autoscore.card.wording import one_line
from autoscore.export.markdown import markdown
from tests.export.agreement import some_cards


def test_the_rendered_tables_hold_each_band_as_text():
    for card in some_cards(10):
        html = MarkdownIt().enable("table").render(markdown(card))
        tags = set(re.findall(r"<(\w+)", html))
        assert tags <= {"h1", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
        rows = [
            [unescape(cell) for cell in re.findall(r"<td.*?>(.*?)</td>", row)] for row in html.split("<tr>")
        ]
        expected = []
        for item in card.items:
            gap = ("not recorded", "no total" if item.missing is None else item.missing)
            lines = enumerate((*item.bands, gap))
            expected += [["" if at else one_line(item.heading), text, str(n)] for at, (text, n) in lines]
        assert [row for row in rows if row][: len(expected)] == expected
        assert html.count("<table>") == 1 + bool(card.risk_table or card.actions)
