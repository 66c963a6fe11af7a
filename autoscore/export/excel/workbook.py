"""The card as an Excel workbook with live formulas: a sheet for one patient, and one for a pasted list."""

from collections.abc import Callable
from datetime import datetime
from io import BytesIO
from typing import Any, NamedTuple

import xlsxwriter
from xlsxwriter.utility import xl_col_to_name, xl_rowcol_to_cell

from autoscore.card import wording
from autoscore.card.inputs import Input, NumberInput
from autoscore.card.items import ColumnItem
from autoscore.card.scorecard import Scorecard
from autoscore.card.wording import WORDS
from autoscore.export.excel.formulas import REFUSED, literal
from autoscore.export.excel.workings import Sheet, Workings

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
_CARD_WIDTHS = [32, 48, 10]
_WIDE_STYLES = ("text", "signs", "hint")


class _Answer(NamedTuple):
    heading: str
    style: str
    formula: str


class _LookUp(NamedTuple):
    """A range of totals, and the range of what holds from each of them upwards."""

    totals: str
    values: str

    def of(self, total: str) -> str:
        found = f'IF({total}<MIN({self.totals}),"",INDEX({self.values},MATCH({total},{self.totals},1)))'
        return f'IF(ISNUMBER({total}),{found},"")'


def workbook(card: Scorecard, *, list_rows: int = LIST_ROWS) -> bytes:
    """Return the .xlsx file. It has no macros."""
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
        self.row = 0  # The next free row of the sheet that is being written.
        self.signs = {group.variable: group.signs for group in wording.sign_groups(card)}
        self._write_signs()
        self.band_texts, points = self._write_items()
        self.risks, self.actions = self._write_meanings()
        self.workings = Workings(book, card, points)
        self.validations = {name: self._validation(wanted) for name, wanted in card.all_inputs.items()}
        for sheet in (self.patient, self.rules):
            sheet.raw.hide_gridlines(2)
            sheet.raw.fit_to_pages(1, 0)
            sheet.raw.protect("", {"format_columns": True, "format_rows": True})

    def _headings(self, sheet: Sheet, row: int, headings: list[str], widths: list[int]) -> None:
        for column, (heading, width) in enumerate(zip(headings, widths, strict=True)):
            sheet.put(row, column, heading, self.styles["heading" if width > 30 else "centred heading"])
            sheet.raw.set_column(column, column, width)

    def _write_signs(self) -> None:
        card, sheet, styles = self.card, self.rules, self.styles
        if not card.signs:
            return
        self._headings(sheet, 0, [WORDS.danger_signs, "", ""], _CARD_WIDTHS)
        sheet.put_down(1, 1, [sign.words for sign in card.signs], styles["text"])
        self.row = len(card.signs) + 1
        for sentence in filter(None, (wording.danger_rule(card), wording.instead_of_risk(card))):
            sheet.put(self.row, 0, sentence, styles["problem"])
            self.row += 1
        self.row += 1

    def _write_items(self) -> tuple[list[str], list[str]]:
        """Return the range of each item's bands on the card's sheet, and that of their points."""
        sheet, styles = self.rules, self.styles
        self._headings(sheet, self.row, [WORDS.item, WORDS.band, WORDS.points], _CARD_WIDTHS)
        row = self.row + 1
        texts, points = [], []
        for item in self.card.items:
            sheet.put(row, 0, item.heading, styles["name"])
            for hint in filter(None, (wording.how_scored(item), *wording.ticks(item))):
                sheet.put(row, 1, hint, styles["hint"])
                row += 1
            gap = WORDS.not_recorded.lower() if isinstance(item, ColumnItem) else WORDS.partly_recorded
            missing = WORDS.no_total if item.missing is None else item.missing
            texts.append(sheet.put_down(row, 1, [*wording.band_texts(item), gap], styles["text"]))
            points.append(sheet.put_down(row, 2, [*item.band_points, missing], styles["points"]))
            row += item.n_bands + 1
        self.row = row + 1
        return texts, points

    def _write_meanings(self) -> tuple[list[_LookUp], list[_LookUp]]:
        """Write the risk table and the actions, and return where each risk and the action are looked up."""
        card, risks, actions = self.card, [], []
        if card.risk_table:
            by_column = zip(*(line.risks for line in card.risk_table), strict=True)
            columns = dict(zip(card.outcome.risk_headings, by_column, strict=True))
            risks = self._write_look_up([line.total for line in card.risk_table], columns, "risk")
        if card.actions:
            columns = {WORDS.action: tuple(map(wording.action, card.actions))}
            actions = self._write_look_up([band.lowest for band in card.actions], columns, "text")
        return risks, actions

    def _write_look_up(
        self, starts: list[float], columns: dict[str, tuple[Any, ...]], style: str
    ) -> list[_LookUp]:
        sheet, styles, row = self.rules, self.styles, self.row
        for column, heading in enumerate([WORDS.from_total, *columns]):
            sheet.put(row, column, heading, styles["centred heading"])
        totals = sheet.put_down(row + 1, 0, starts, styles["points"])
        self.row += len(starts) + 2
        return [
            _LookUp(totals, sheet.put_down(row + 1, column, values, styles[style]))
            for column, values in enumerate(columns.values(), 1)
        ]

    def _results(self, at: Callable[[str], str]) -> list[_Answer]:
        """Return what the card says of the patient whose steps `at` finds."""
        card, text = self.card, self.workings.text
        total, signs = at(self.workings.total), at(self.workings.danger_signs)

        def unless_danger(usual: str, instead: str) -> str:
            return f'IF({signs}="",{usual},{instead})' if card.signs else usual

        results = [_Answer(WORDS.danger_signs, "signs", signs)] if card.signs else []
        results.append(_Answer(WORDS.total, "answer", total))
        for heading, risks in zip(card.outcome.risk_headings, self.risks, strict=False):
            results.append(_Answer(heading, "risk", unless_danger(risks.of(total), text(WORDS.no_risk))))
        if card.actions or card.signs:
            usual = self.actions[0].of(total) if card.actions else '""'
            urgent = text(card.danger_action)
            if (start := wording.urgent_total(card)) is not None:
                urgent = f"IF(AND(ISNUMBER({total}),{total}>={literal(start)}),{usual},{urgent})"
            results.append(_Answer(WORDS.action, "text", unless_danger(usual, urgent)))
        if card.threshold or card.signs:
            reached = f"{total}>={literal(card.threshold.total)}" if card.threshold else "FALSE"
            usual = f'IF(ISNUMBER({total}),IF({reached},{text(WORDS.alerted)},{text(WORDS.not_alerted)}),"")'
            results.append(_Answer(WORDS.alert, "answer", unless_danger(usual, text(WORDS.alerted))))
        if card.signs:
            results.append(_Answer(WORDS.unchecked_signs, "hint", at(self.workings.unchecked_signs)))
        return results

    def _mark_danger(self, sheet: Sheet, first: int, last: int, column: int) -> None:
        """Turn the cells of a column red when they name a sign."""
        named = f'={xl_rowcol_to_cell(first, column)}<>""'
        rule = {"type": "formula", "criteria": named, "format": self.styles["danger"]}
        sheet.raw.conditional_format(first, column, last, column, rule)

    def _validation(self, wanted: Input) -> dict[str, Any]:
        if isinstance(wanted, NumberInput):
            low, high = wanted.limits
            return {
                "validate": "decimal",
                "criteria": "between",
                "minimum": low,
                "maximum": high,
                "error_message": f"{WORDS.plain_number} {wording.accepted(wanted)}"[:255],
            }
        choices = [text for _, text in wording.choices([wanted])]
        listed = self.workings.add_list(f"{wanted.variable}: choices", choices)
        return {"validate": "list", "source": f"={listed}", "show_error": not wanted.other}

    def write_patient(self) -> None:
        card, sheet, styles, workings = self.card, self.patient, self.styles, self.workings
        sheet.put(0, 0, card.title, styles["title"])
        sheet.put_down(1, 0, [f"{name}: {text}" for name, text in wording.facts(card)], styles["note"])
        self.row = 5 if card.signs else 4
        if card.signs:
            self._write_banner(4)
        possible = workings.score_patient(self._write_questions())
        row = self.row + 1
        results = [*self._results(workings.of_patient), _Answer(WORDS.possible_total, "points", possible)]
        for heading, style, formula in results:
            sheet.put(row, 0, heading, styles["name"])
            if style in _WIDE_STYLES:
                sheet.raw.merge_range(row, 1, row, 3, "", styles[style])
            sheet.calculate(row, 1, formula, styles[style])
            sheet.raw.set_row(row, 34 if style in _WIDE_STYLES else 22)
            if style == "signs":
                self._mark_danger(sheet, row, row, 1)
            if heading == WORDS.total:
                sheet.calculate(row, 2, workings.of_patient(workings.problem), styles["problem"])
            row += 1
        notes = [
            f"{WORDS.leave_blank} {wording.between_bands(card)}",
            WORDS.paste,
            WORDS.caution,
            f"{wording.alert(card)} {wording.provenance(card)}".strip(),
        ]
        sheet.put_down(row + 1, 0, notes, styles["note"])

    def _write_banner(self, row: int) -> None:
        """Name any danger sign above the form, where it stays in view."""
        sheet, signs = self.patient, self.workings.of_patient(self.workings.danger_signs)
        sheet.raw.merge_range(row, 0, row, 3, "", self.styles["signs"])
        named = f"{self.workings.text(f'▲ {WORDS.danger_sign}: ')}&{signs}"
        sheet.calculate(row, 0, f'IF({signs}="","",{named})', self.styles["signs"])
        sheet.raw.set_row(row, 32)
        sheet.raw.freeze_panes(row + 1, 0)
        self._mark_danger(sheet, row, row, 0)

    def _write_questions(self) -> dict[str, str]:
        """Write a line for each item and each input, and return the cell in which each input is entered."""
        card, sheet, styles, workings = self.card, self.patient, self.styles, self.workings
        widths = [36, 28, 10, 48]
        self._headings(sheet, self.row, [WORDS.item, WORDS.value, WORDS.points, WORDS.band], widths)
        self.row += 1
        sheet.raw.set_selection(self.row, 1, self.row, 1)
        asked_with = wording.asked_with(card)
        cells: dict[str, str] = {}
        for item, scored, texts in zip(card.items, workings.items, self.band_texts, strict=True):
            band = workings.of_patient(scored.band)
            found = f"IF({band}=0,{workings.text(WORDS.not_accepted)},INDEX({texts},{band}))"
            sheet.calculate(self.row, 2, workings.of_patient(scored.points), styles["points"])
            sheet.calculate(self.row, 3, f'IF({band}="","",{found})', styles["text"])
            if isinstance(item, ColumnItem):
                cells[item.variable] = self._ask(card.all_inputs[item.variable], "name")
                continue
            sheet.put(self.row, 1, wording.how_scored(item), styles["hint"])
            self._name(item.heading, "name")
            for name in asked_with[item.variable]:
                cells[name] = self._ask(card.all_inputs[name], "part")
        others = [wanted for name, wanted in card.all_inputs.items() if name not in cells]
        if others:
            self._headings(sheet, self.row, [wording.optional_heading(card), WORDS.value, "", ""], widths)
            self.row += 1
        for wanted in others:
            signs = "; ".join(self.signs.get(wanted.variable, ()))
            hint = WORDS.danger_if.format(signs=signs) if signs else ""
            refused = f'{workings.of_patient(workings.readings[wanted.variable])}="{REFUSED}"'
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
        sheet.raw.write_blank(row, 1, None, self.styles[_kind(wanted)])
        sheet.raw.data_validation(row, 1, row, 1, self.validations[wanted.variable])
        optional = wanted.optional and style == "part"
        self._name(f"{wanted.heading}, {WORDS.optional}" if optional else wanted.heading, style)
        return f"{sheet.name}!$B${row + 1}"

    def write_list(self, n_rows: int) -> None:
        sheet, styles, workings = self.list, self.styles, self.workings
        results = self._results(workings.of_listed)
        start = len(results) + 2
        self.book.define_name("pasted", f"={sheet.name}!${xl_col_to_name(start)}:$ZZ")
        fault = workings.score_list("pasted", n_rows)
        results += [
            _Answer(WORDS.not_recorded, "note", workings.of_listed(workings.not_recorded)),
            _Answer(WORDS.problem, "problem", f"{fault}&{workings.of_listed(workings.problem)}"),
        ]
        headings = [result.heading for result in results]
        fixed = {"text": 31, "signs": 31, "note": 18, "problem": 31, "risk": 14}
        widths = [max(fixed.get(style, 9), min(len(heading) + 2, 30)) for heading, style, _ in results]
        self._headings(sheet, 0, headings, widths)
        for column, (name, wanted) in enumerate(self.card.all_inputs.items(), start):
            style = styles[f"pasted {_kind(wanted)}"]
            sheet.raw.set_column(column, column, min(max(14, len(name) + 2), 40), style)
            sheet.put(0, column, name, styles["pasted heading"])
            sheet.raw.data_validation(1, column, n_rows, column, self.validations[name])
        for column, (_, style, formula) in enumerate(results):
            for row in range(1, n_rows + 1):
                sheet.calculate(row, column, formula, None if style in _WIDE_STYLES else styles[style])
        if self.card.signs:
            self._mark_danger(sheet, 1, n_rows, 0)
        sheet.put(n_rows + 1, 0, WORDS.last_row.format(rows=f"{n_rows:,}"), styles["problem"])
        sheet.raw.freeze_panes(1, 0)
        sheet.raw.set_selection(0, start, 0, start)


def _kind(wanted: Input) -> str:
    return "numeric" if isinstance(wanted, NumberInput) else "levels"
