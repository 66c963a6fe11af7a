"""The card as an Excel workbook with live formulas: a sheet for one patient, and one for a pasted list."""

from collections.abc import Callable
from datetime import datetime
from io import BytesIO
from typing import Any

import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from autoscore.card import wording
from autoscore.card.errors import InputError
from autoscore.card.items import Item, NumericItem
from autoscore.card.scorecard import Scorecard
from autoscore.export.excel import formulas
from autoscore.export.excel.sheets import (
    GAPS,
    IN_USE,
    PROBLEM,
    SINGLE,
    TOTAL,
    Sheet,
    Workings,
    other_line,
    write_lines,
)

LIST_ROWS = 1000
# More would overrun Excel's limit of 8,192 characters in a formula.
MOST_ITEMS = 60

_DEEP, _RULE = "#0D4A6B", "#B4C0C8"
_LINE = {"bottom": 1, "bottom_color": _RULE, "valign": "vcenter"}
_ANSWER = {**_LINE, "bold": True, "font_color": _DEEP, "bg_color": "#ECF5FA", "align": "center"}
_INPUT = {
    **_LINE,
    "border": 1,
    "border_color": _DEEP,
    "locked": False,
    "bg_color": "#FFFDF0",
    "align": "center",
}
_PERCENT = '[<0.001]"<0.1%";[>0.99]">99%";0.0%'
_STYLES: dict[str, dict[str, Any]] = {
    "title": {"bold": True, "font_size": 16, "font_color": _DEEP},
    "note": {"font_color": "#4F606C"},
    "heading": {"bold": True, "font_color": "white", "bg_color": _DEEP},
    "centred heading": {"bold": True, "font_color": "white", "bg_color": _DEEP, "align": "center"},
    "pasted heading": {"bold": True, "bottom": 1, "bg_color": "#FFF6CC", "align": "center"},
    "name": {"bold": True, "valign": "vcenter", "text_wrap": True},
    "text": {**_LINE, "text_wrap": True},
    "points": {**_LINE, "align": "center"},
    "numeric": _INPUT,
    # As text, so that Excel does not make a date of "1-2" or a formula of "=1+1".
    "levels": {**_INPUT, "num_format": "@"},
    "pasted levels": {"num_format": "@", "align": "center"},
    "pasted numeric": {"align": "center"},
    "answer": _ANSWER,
    "risk": {**_ANSWER, "num_format": _PERCENT},
    "problem": {"font_color": "#A4231C", "bold": True, "valign": "vcenter"},
}

# A result's heading, its style, and its formula given that of the total.
_Result = tuple[str, str, Callable[[str], str]]


def workbook(card: Scorecard, *, list_rows: int = LIST_ROWS) -> bytes:
    """Return the .xlsx file. It has no macros."""
    if len(card.items) > MOST_ITEMS:
        raise InputError(
            f"A workbook takes up to {MOST_ITEMS} items, not {len(card.items)}. Export it as html."
        )
    content = BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        book.set_properties({"title": wording.one_line(card.title), "created": datetime(2000, 1, 1)})
        builder = _Builder(book, card)
        builder.write_patient()
        builder.write_list(list_rows)
    return content.getvalue()


class _Builder:
    def __init__(self, book: Any, card: Scorecard) -> None:
        self.book, self.card = book, card
        self.styles = {name: book.add_format(style) for name, style in _STYLES.items()}
        self.patient, self.list, self.rules = (Sheet(book, name) for name in ("Patient", "List", "Card"))
        self._headings(self.rules, 0, ["Item", "Band", "Points"], [32, 48, 10])
        self.lines, row = [], 1
        for item in card.items:
            self.lines.append(write_lines(self.rules, row, item, self.styles))
            row += item.n_bands + 1
        self.results = self._write_meanings(row + 1)
        self.workings = Workings(book, card, self.lines)
        self.validations = [self._validation(item) for item in card.items]
        for sheet in (self.patient, self.rules):
            sheet.raw.hide_gridlines(2)
            sheet.raw.fit_to_pages(1, 0)
            sheet.raw.protect("", {"format_columns": True, "format_rows": True})

    def _headings(self, sheet: Sheet, row: int, headings: list[str], widths: list[int]) -> None:
        for column, (heading, width) in enumerate(zip(headings, widths, strict=True)):
            sheet.put(row, column, heading, self.styles["heading" if width > 30 else "centred heading"])
            sheet.raw.set_column(column, column, width)

    def _write_meanings(self, row: int) -> list[_Result]:
        """Write the risk table and the actions under the items, and return the results that read them."""
        card, sheet, styles = self.card, self.rules, self.styles
        tables: list[tuple[list[int], list[tuple[str, str, list[Any]]]]] = []
        if card.risk_table:
            risks = zip(*(line.risks for line in card.risk_table), strict=True)
            columns = [
                (name, "risk", list(each))
                for name, each in zip(card.outcome.risk_headings, risks, strict=True)
            ]
            tables.append(([line.total for line in card.risk_table], columns))
        if card.actions:
            texts = [wording.action(band) for band in card.actions]
            tables.append(([band.lowest for band in card.actions], [("Action", "text", texts)]))
        results: list[_Result] = [("Total", "answer", lambda total: total)]
        for starts, columns in tables:
            sheet.put(row, 0, "From a total of", styles["centred heading"])
            totals = sheet.put_down(row + 1, 0, starts, styles["points"])
            for column, (heading, style, values) in enumerate(columns, 1):
                sheet.put(row, column, heading, styles["centred heading"])
                cells = sheet.put_down(row + 1, column, values, styles[style])
                results.append((heading, style, _look_up(totals, cells)))
            row += len(starts) + 2
        if threshold := card.threshold:
            results.append(("Alert", "answer", lambda total: f'IF({total}>={threshold.total},"ALERT","no")'))
        return results

    def _validation(self, item: Item) -> dict[str, Any]:
        if isinstance(item, NumericItem):
            low, high = item.limits
            message = f"Enter a plain number. {wording.accepted(item)}"[:255]
            return {
                "validate": "decimal",
                "criteria": "between",
                "minimum": low,
                "maximum": high,
                "error_message": message,
            }
        choices = self.workings.add_list(
            f"{item.variable}: choices", [text for _, text in wording.choices([item])]
        )
        return {"validate": "list", "source": f"={choices}", "show_error": item.other is None}

    def write_patient(self) -> None:
        card, sheet, styles, workings = self.card, self.patient, self.styles, self.workings
        sheet.put(0, 0, card.title, styles["title"])
        sheet.put_down(
            1, 0, [f"{name}: {text}" for name, text in wording.facts(card)] or [""], styles["note"]
        )
        self._headings(sheet, 4, ["Item", "Value", "Points", "Band"], [36, 28, 10, 48])
        rows = range(5, 5 + len(card.items))
        workings.score_one([f"{sheet.name}!$B${row + 1}" for row in rows])
        for position, row in enumerate(rows):
            self._write_question(row, position)
        row = rows.stop + 1
        sheet.calculate(row, 2, workings.address(SINGLE, PROBLEM), styles["problem"])
        for heading, style, formula in self.results:
            sheet.put(row, 0, heading, styles["name"])
            sheet.calculate(row, 1, _if_scored(workings.address(SINGLE, TOTAL), formula), styles[style])
            sheet.raw.set_row(row, 48 if style == "text" else 22)
            row += 1
        sheet.put(row, 0, "Possible total, once gaps are filled", styles["name"])
        sheet.calculate(row, 1, self._possible_totals(), styles["points"])
        notes = [
            f"Leave a value blank if it was not recorded. {wording.between_bands(card)}",
            "For many patients, paste a table with its headers over the yellow headers of the List sheet.",
            wording.CAUTION,
            f"{wording.alert(card)} {wording.provenance(card)}".strip(),
        ]
        sheet.put_down(row + 2, 0, notes, styles["note"])
        sheet.raw.set_selection(rows.start, 1, rows.start, 1)

    def _write_question(self, row: int, position: int) -> None:
        sheet, styles, item = self.patient, self.styles, self.card.items[position]
        points, band = self._points_and_band(position)
        sheet.raw.set_row(row, 32 if len(item.heading) > 34 else 22)
        sheet.put(row, 0, item.heading, styles["name"])
        sheet.raw.write_blank(row, 1, None, styles[item.kind])
        sheet.raw.data_validation(row, 1, row, 1, self.validations[position])
        sheet.calculate(row, 2, points, styles["points"])
        refused = '"not an accepted value"'
        text = formulas.by_band(band, self.lines[position].texts, other=other_line(item), refused=refused)
        sheet.calculate(row, 3, f'IF({band}="","",{text})', styles["text"])

    def _points_and_band(self, position: int) -> list[str]:
        return [
            self.workings.address(SINGLE, self.workings.column(step, position)) for step in ("points", "band")
        ]

    def _possible_totals(self) -> str:
        lowest, highest = [], []
        for position, item in enumerate(self.card.items):
            points, band = self._points_and_band(position)
            lowest.append(f"IF({band}={item.n_bands + 1},0,{points})")
            highest.append(f"IF({band}={item.n_bands + 1},{item.max_points},{points})")
        # A refused value's points are text, so adding them fails.
        span = f'({"+".join(lowest)}+0)&" to "&({"+".join(highest)}+0)'
        return f'IF({self.workings.address(SINGLE, IN_USE)},IFERROR({span},""),"")'

    def write_list(self, n_rows: int) -> None:
        sheet, styles, workings = self.list, self.styles, self.workings
        headings = [heading for heading, _, _ in self.results]
        widths = [
            32 if style == "text" else min(max(9, len(name) + 2), 30) for name, style, _ in self.results
        ]
        self._headings(sheet, 0, [*headings, "Not recorded", "Problem"], [*widths, 18, 31])
        start = len(headings) + 2
        self.book.define_name("pasted", f"={sheet.name}!${xl_col_to_name(start)}:$ZZ")
        absent = workings.score_list("pasted", n_rows)
        for position, item in enumerate(self.card.items):
            column = start + position
            style = styles[f"pasted {item.kind}"]
            sheet.raw.set_column(column, column, min(max(14, len(item.variable) + 2), 40), style)
            sheet.put(0, column, item.variable, styles["pasted heading"])
            sheet.raw.data_validation(1, column, n_rows, column, self.validations[position])
        for row in range(1, n_rows + 1):
            for column, (_, name, formula) in enumerate(self.results):
                style = None if name == "text" else styles[name]
                sheet.calculate(row, column, _if_scored(workings.of_this_row(TOTAL), formula), style)
            sheet.calculate(row, start - 2, workings.of_this_row(GAPS), styles["note"])
            sheet.calculate(row, start - 1, f"{absent}&{workings.of_this_row(PROBLEM)}", styles["problem"])
        ending = f"Only {n_rows:,} rows are scored. For more, use: autoscore score"
        sheet.put(n_rows + 1, 0, ending, styles["problem"])
        sheet.raw.freeze_panes(1, 0)


def _look_up(totals: str, values: str) -> Callable[[str], str]:
    return lambda total: f'IF({total}<MIN({totals}),"",INDEX({values},MATCH({total},{totals},1)))'


def _if_scored(total: str, formula: Callable[[str], str]) -> str:
    return f'IF(ISNUMBER({total}),{formula(total)},"")'
