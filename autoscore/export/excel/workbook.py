"""The card as an Excel workbook with live formulas: a sheet for one patient, and one for a pasted list."""

from datetime import datetime
from io import BytesIO
from typing import Any

import xlsxwriter
from xlsxwriter.utility import xl_col_to_name, xl_rowcol_to_cell

from autoscore.card import wording
from autoscore.card.display import item_lines, risk_lines
from autoscore.card.inputs import Input, NumberInput
from autoscore.card.items import ColumnItem
from autoscore.card.scorecard import Scorecard
from autoscore.card.wording import WORDS
from autoscore.export.excel.workings import Result, Sheet, Workings

LIST_ROWS = 1000

_DEEP, _RULE, _RED = "#0D4A6B", "#B4C0C8", "#9C1C16"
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
    "part": {"valign": "vcenter", "text_wrap": True, "indent": 2},
    "hint": {**_LINE, "font_color": "#4F606C", "text_wrap": True},
    "signs": {"bold": True, "valign": "vcenter", "text_wrap": True},
    "danger": {"font_color": "white", "bg_color": _RED},
    "problem": {"font_color": _RED, "bold": True, "valign": "vcenter"},
}
_WIDE_STYLES = ("text", "signs", "hint")


def workbook(card: Scorecard, *, list_rows: int = LIST_ROWS) -> bytes:
    """Return the .xlsx file. It has no macros."""
    content = BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        book.set_properties({"title": wording.one_line(card.title), "created": datetime(2000, 1, 1)})
        builder = _Builder(book, card)
        builder.write_patient()
        builder.write_list(list_rows)
        builder.write_card()
    return content.getvalue()


class _Builder:
    def __init__(self, book: Any, card: Scorecard) -> None:
        self.book, self.card = book, card
        self.styles = {name: book.add_format(style) for name, style in _STYLES.items()}
        self.patient, self.list, self.rules = (Sheet(book, name) for name in ("Patient", "List", "Card"))
        self.row = 0  # The next free row of the sheet that is being written.
        self.workings = Workings(book, card)
        self.results = self.workings.results()
        for sheet in (self.patient, self.rules):
            sheet.raw.hide_gridlines(2)
            sheet.raw.fit_to_pages(1, 0)
            sheet.raw.protect("", {"format_columns": True, "format_rows": True})

    def _headings(self, sheet: Sheet, row: int, headings: list[str], widths: list[int]) -> None:
        for column, (heading, width) in enumerate(zip(headings, widths, strict=True)):
            sheet.put(row, column, heading, self.styles["heading" if width > 30 else "centred heading"])
            sheet.raw.set_column(column, column, width)

    def write_card(self) -> None:
        """Write the card for reading. The formulas do not look here."""
        card, sheet, styles = self.card, self.rules, self.styles
        rows: list[tuple[str, list[str]]] = []
        if card.signs:
            rows.append(("heading", [wording.signs_heading(card, WORDS.danger_signs), "", ""]))
            rows += [("text", [each.heading, "; ".join(each.signs)]) for each in wording.sign_groups(card)]
            rows += [("problem", [wording.danger_rule(card)]), ("problem", [wording.instead_of_risk(card)])]
        rows.append(("heading", [WORDS.item, WORDS.band, WORDS.points]))
        for item in card.items:
            for at, line in enumerate(item_lines(item)):
                rows.append(("text", ["" if at else item.heading, *line]))
        if lines := risk_lines(card, most=len(card.possible_totals)):
            headings = card.outcome.risk_headings if card.risk_table else ()
            rows += [
                ("note", []),
                ("heading", [WORDS.total, *[WORDS.action] * bool(card.actions), *headings]),
            ]
        for each in lines:
            action = [wording.action(each.action) if each.action else ""] if card.actions else []
            rows.append(("text", [each.totals, *action, *each.risks]))
        for row, (style, cells) in enumerate(rows):
            for column, cell in enumerate(cells):
                sheet.put(row, column, cell, styles[style])
            if style == "text":  # Not every program makes room for wrapped text.
                sheet.raw.set_row(row, min(400, 15 * (1 + max(len(cells[0]) // 34, len(cells[1]) // 44))))
        for column, width in enumerate([32, 48, *[16] * len(card.outcome.risk_headings)]):
            sheet.raw.set_column(column, column, width)

    def _mark_danger(self, sheet: Sheet, first: int, last: int, column: int) -> None:
        """Turn the cells of a column red when they name a sign."""
        named = f'={xl_rowcol_to_cell(first, column)}<>""'
        rule = {"type": "formula", "criteria": named, "format": self.styles["danger"]}
        sheet.raw.conditional_format(first, column, last, column, rule)

    def _validate(self, sheet: Sheet, first: int, last: int, column: int, wanted: Input) -> None:
        if isinstance(wanted, NumberInput):
            # Text may be a limit, such as <0.01. The formulas judge it.
            cell, (low, high) = xl_rowcol_to_cell(first, column), map(self.workings.number, wanted.limits)
            codes = "".join(f",{cell}={self.workings.number(code)}" for code in wanted.unknown_codes)
            allowed = f"=OR(ISTEXT({cell}),AND({cell}>={low},{cell}<={high}){codes})"
            rule = {"validate": "custom", "value": allowed, "error_message": wording.accepted(wanted)[:255]}
        else:
            listed = self.workings.add_list("choices", [text for _, text in wording.choices([wanted])])
            rule = {"validate": "list", "source": f"={listed}"}
        lenient = not isinstance(wanted, NumberInput) and wanted.other
        sheet.raw.data_validation(first, column, last, column, rule | {"show_error": not lenient})

    def write_patient(self) -> None:
        card, sheet, styles, workings = self.card, self.patient, self.styles, self.workings
        sheet.put(0, 0, card.title, styles["title"])
        sheet.put_down(1, 0, [f"{name}: {text}" for name, text in wording.facts(card)], styles["note"])
        self.row = 4
        if card.origin.warning:
            self._write_banner(workings.text(card.origin.warning), card.origin.warning)
        if card.signs:
            signs, title = (
                workings.of_patient(self.results[0].step),
                workings.text(f"▲ {WORDS.danger_sign}: "),
            )
            self._write_banner(f'IF({signs}="","",{title}&{signs})')
        workings.score_patient(self._write_questions())
        row = self.row + 1
        *results, _, problem = self.results
        for heading, style, step in (
            *results,
            Result(WORDS.possible_total, "points", workings.possible_totals),
        ):
            sheet.put(row, 0, heading, styles["name"])
            if style in _WIDE_STYLES:
                sheet.raw.merge_range(row, 1, row, 3, "", styles[style])
            sheet.calculate(row, 1, workings.of_patient(step), styles[style])
            sheet.raw.set_row(row, 34 if style in _WIDE_STYLES else 22)
            if style == "signs":
                self._mark_danger(sheet, row, row, 1)
            if heading == WORDS.total:
                sheet.calculate(row, 2, workings.of_patient(problem.step), styles["problem"])
            row += 1
        notes = [
            f"{WORDS.leave_blank} {wording.between_bands(card)}",
            WORDS.paste,
            WORDS.caution,
            f"{wording.alert(card)} {wording.provenance(card)}".strip(),
        ]
        sheet.put_down(row + 1, 0, notes, styles["note"])

    def _write_banner(self, formula: str, stored: str = "") -> None:
        """Add a line above the form that stays in view, and is red unless it is blank."""
        sheet, row = self.patient, self.row
        sheet.raw.merge_range(row, 0, row, 3, "", self.styles["signs"])
        sheet.calculate(row, 0, formula, self.styles["signs"], stored)
        sheet.raw.set_row(row, 32)
        sheet.raw.freeze_panes(row + 1, 0)
        self._mark_danger(sheet, row, row, 0)
        self.row += 1

    def _write_questions(self) -> dict[str, str]:
        """Write a line for each item and each input, and return the cell in which each input is entered."""
        card, sheet, styles, workings = self.card, self.patient, self.styles, self.workings
        widths = [36, 28, 10, 48]
        self._headings(sheet, self.row, [WORDS.item, WORDS.value, WORDS.points, WORDS.band], widths)
        self.row += 1
        sheet.raw.set_selection(self.row, 1, self.row, 1)
        asked_with = wording.asked_with(card)
        cells: dict[str, str] = {}
        for item, scored in zip(card.items, workings.items, strict=True):
            gap = WORDS.not_recorded.lower() if isinstance(item, ColumnItem) else WORDS.partly_recorded
            texts = workings.add_list(
                f"{item.variable}: bands", [WORDS.not_accepted, *wording.band_texts(item), gap]
            )
            band = workings.of_patient(scored.band)
            sheet.calculate(self.row, 2, workings.of_patient(scored.points), styles["points"])
            sheet.calculate(self.row, 3, f'IF({band}="","",INDEX({texts},{band}+1))', styles["text"])
            if isinstance(item, ColumnItem):
                cells[item.variable] = self._ask(card.all_inputs[item.variable], "name")
                continue
            sheet.put(self.row, 1, wording.how_scored(item), styles["hint"])
            self._name(item.heading, "name")
            for name in asked_with[item.variable]:
                cells[name] = self._ask(card.all_inputs[name], "part")
        others = [wanted for name, wanted in card.all_inputs.items() if name not in cells]
        if others:
            self._headings(sheet, self.row, [WORDS.not_scored, WORDS.value, "", ""], widths)
            self.row += 1
        for wanted in others:
            hint = wording.sign_hints(card).get(wanted.variable, "")
            refused = workings.of_patient(workings.is_refused(wanted.variable))
            formula = f"IF({refused},{workings.text(WORDS.not_accepted)},{workings.text(hint)})"
            sheet.calculate(self.row, 3, formula, styles["hint"], hint)
            sheet.raw.write_blank(self.row, 2, None, styles["hint"])
            cells[wanted.variable] = self._ask(wanted, "name")
        return cells

    def _name(self, heading: str, style: str) -> None:
        self.patient.raw.set_row(self.row, 32 if len(heading) > 34 else 22)
        self.patient.put(self.row, 0, heading, self.styles[style])
        self.row += 1

    def _ask(self, wanted: Input, style: str) -> str:
        sheet, row = self.patient, self.row
        sheet.raw.write_blank(row, 1, None, self.styles[wanted.kind])
        self._validate(sheet, row, row, 1, wanted)
        optional = wanted.optional and style == "part"
        self._name(f"{wanted.heading}, {WORDS.optional}" if optional else wanted.heading, style)
        return f"{sheet.name}!$B${row + 1}"

    def write_list(self, n_rows: int) -> None:
        sheet, styles, workings = self.list, self.styles, self.workings
        results = self.results
        start = len(results)
        self.book.define_name("pasted", f"={sheet.name}!${xl_col_to_name(start)}:$ZZ")
        fault = workings.score_list("pasted", n_rows)
        headings = [result.heading for result in results]
        fixed = {"text": 31, "signs": 31, "note": 18, "problem": 31, "risk": 14}
        widths = [max(fixed.get(style, 9), min(len(heading) + 2, 30)) for heading, style, _ in results]
        self._headings(sheet, 0, headings, widths)
        for column, (name, wanted) in enumerate(self.card.all_inputs.items(), start):
            style = styles[f"pasted {wanted.kind}"]
            sheet.raw.set_column(column, column, min(max(14, len(name) + 2), 40), style)
            sheet.put(0, column, name, styles["pasted heading"])
            self._validate(sheet, 1, n_rows, column, wanted)
        for column, (_, style, step) in enumerate(results):
            formula = f"{fault}&" * (style == "problem") + workings.of_listed(step)
            for row in range(1, n_rows + 1):
                sheet.calculate(row, column, formula, None if style in _WIDE_STYLES else styles[style])
        if self.card.signs:
            self._mark_danger(sheet, 1, n_rows, 0)
        sheet.put(n_rows + 1, 0, WORDS.last_row.format(rows=f"{n_rows:,}"), styles["problem"])
        sheet.raw.freeze_panes(1, 0)
        sheet.raw.set_selection(0, start, 0, start)
