"""The sheets behind a workbook's answers: the card, its look-up lists, and each patient's workings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xlsxwriter.utility import xl_col_to_name, xl_range_abs, xl_rowcol_to_cell

from autoscore.card import wording
from autoscore.card.cells import NOT_RECORDED
from autoscore.card.items import Item, LevelItem, NumericItem
from autoscore.card.names import name_key
from autoscore.card.scorecard import Scorecard
from autoscore.export.excel import formulas
from autoscore.export.rules import case_folds, folded_spellings

# The rows of the workings, from 0: headings, the place of each pasted column, one patient, then the list.
POSITIONS, SINGLE, FIRST_LISTED = 1, 2, 3
IN_USE, TOTAL, GAPS, PROBLEM = range(4)
LIST_COLUMNS = 300
_STEPS = ("points", "band", "value", "text", "read as")


class Sheet:
    """A worksheet on which text stays text, and a formula is blank until it is calculated."""

    def __init__(self, book: Any, name: str) -> None:
        self.name = name
        self.raw = book.add_worksheet(name)

    def put(self, row: int, column: int, value: str | float, style: Any = None) -> str:
        """Write a value, and return its address."""
        if not isinstance(value, str):
            self.raw.write_number(row, column, value, style)
        elif value.startswith("<r>"):  # XlsxWriter would take it for the XML of rich text.
            self.raw.write_rich_string(row, column, "<", "r", value[2:], *filter(None, [style]))
        else:
            self.raw.write_string(row, column, value, style)
        return f"{self.name}!{xl_rowcol_to_cell(row, column, True, True)}"

    def put_down(self, row: int, column: int, values: Sequence[str | float], style: Any = None) -> str:
        """Write values one under another, and return their range."""
        for offset, value in enumerate(values):
            self.put(row + offset, column, value, style)
        return f"{self.name}!{xl_range_abs(row, column, row + len(values) - 1, column)}"

    def calculate(self, row: int, column: int, formula: str, style: Any = None, value: object = "") -> None:
        self.raw.write_formula(row, column, f"={formula}", style, value)


@dataclass(frozen=True)
class Lines:
    """Where one item is written on the card's sheet."""

    title: str
    texts: str
    points: str


class Workings:
    """Writes the formulas that score each patient, and knows where their results are."""

    def __init__(self, book: Any, card: Scorecard, lines: Sequence[Lines]) -> None:
        self.card, self.lines = card, lines
        self.sheet, self._lists = Sheet(book, "Workings"), Sheet(book, "Lists")
        self._n_lists = 0
        self._folds = case_folds(card)
        self._gaps = self.add_list("not recorded", [text for text in NOT_RECORDED if text])
        self._shapes = self.add_list("forms of a number", formulas.number_shapes())
        self._rules = [self._add_rules(item) for item in card.items]
        self._names = [self.add_list("column", [name]) for name in card.variables]
        steps = [f"{item.variable}: {step}" for step in _STEPS for item in card.items]
        for column, heading in enumerate(["in use", "total", "not recorded", "problem", *steps]):
            self.sheet.put(0, column, heading)
        for sheet in (self.sheet, self._lists):
            sheet.raw.protect()
            sheet.raw.hide()

    def add_list(self, heading: str, values: Sequence[str | float]) -> str:
        self._n_lists += 1
        self._lists.put(0, self._n_lists - 1, heading)
        return self._lists.put_down(1, self._n_lists - 1, values)

    def _add_calculated(self, heading: str, formulae: Sequence[str], values: Sequence[int]) -> str:
        """The stored `values` must be right: LibreOffice does not recalculate a file when it opens."""
        cells = self.add_list(heading, values)
        for row, (formula, value) in enumerate(zip(formulae, values, strict=True), 1):
            self._lists.calculate(row, self._n_lists - 1, formula, value=value)
        return cells

    def column(self, step: str, position: int) -> int:
        return PROBLEM + 1 + _STEPS.index(step) * len(self.card.items) + position

    def address(self, row: int, column: int) -> str:
        return f"{self.sheet.name}!{xl_rowcol_to_cell(row, column)}"

    def of_this_row(self, column: int) -> str:
        """Return a result for the list's row, in a way that outlives sorting and deleting rows."""
        letter = xl_col_to_name(column)
        return f"INDEX({self.sheet.name}!${letter}:${letter},ROW()+{FIRST_LISTED - 1})"

    def score_one(self, cells: Sequence[str]) -> None:
        self._score(SINGLE, cells, f"COUNTA({','.join(cells)})>0")

    def score_list(self, pasted: str, n_rows: int) -> str:
        """Score the rows under the headers of `pasted`. Return the cell that names any absent column."""
        keys = [name_key(variable) for variable in self.card.variables]
        places = []
        for position, key in enumerate(keys):
            loose = self.add_list("column, loosely", [key]) if keys.count(key) == 1 else None
            headers = (f"INDEX({pasted},1,{at + 1})" for at in range(LIST_COLUMNS))
            matches = [formulas.header_match(header, self._names[position], loose) for header in headers]
            unpasted = [2 * (at == position) for at in range(LIST_COLUMNS)]
            found = formulas.position(self._add_calculated("header matches", matches, unpasted))
            self.sheet.calculate(POSITIONS, self.column("value", position), found, value=position + 1)
            places.append(xl_rowcol_to_cell(POSITIONS, self.column("value", position), True, True))
        absent = (
            f'IF({place}=0,"Needs one column named "&{name}&". ","")'
            for place, name in zip(places, self._names, strict=True)
        )
        self.sheet.calculate(POSITIONS, PROBLEM, "&".join(absent))
        problem = xl_rowcol_to_cell(POSITIONS, PROBLEM, True, True)
        for row in range(n_rows):
            cells = [f"INDEX({pasted},{row + 2},{place})" for place in places]
            self._score(FIRST_LISTED + row, cells, f'AND({problem}="",COUNTA(INDEX({pasted},{row + 2},0))>0)')
        return f"{self.sheet.name}!{problem}"

    def _add_rules(self, item: Item) -> dict[str, str]:
        """Write the lists that an item's band is found from, and return their ranges by name."""
        if isinstance(item, NumericItem):
            low, high = (self.add_list(f"{item.variable}: limit", [end]) for end in item.limits)
            edges = self.add_list(f"{item.variable}: from", [item.limits[0], *item.edges])
            return {"edges": edges, "low": low, "high": high}
        spellings = {text: band + 1 for text, band in folded_spellings(item).items() if text}
        listed = self.add_list(f"{item.variable}: spelling", list(spellings))
        lengths = self._add_calculated(
            "length",
            [f"LEN(INDEX({listed},{at + 1}))" for at in range(len(spellings))],
            [len(text) for text in spellings],
        )
        bands = self.add_list("band", list(spellings.values()))
        return {"spellings": listed, "lengths": lengths, "bands": bands}

    def _score(self, row: int, cells: Sequence[str], in_use: str) -> None:
        wanted = xl_rowcol_to_cell(row, IN_USE)
        self.sheet.calculate(row, IN_USE, in_use, value=False)
        for position, cell in enumerate(cells):
            for step, formula in zip(_STEPS, self._steps(row, position, cell, wanted), strict=True):
                self.sheet.calculate(row, self.column(step, position), formula)
        points = [xl_rowcol_to_cell(row, self.column("points", at)) for at in range(len(cells))]
        span = f"{points[0]}:{points[-1]}"
        self.sheet.calculate(row, TOTAL, f'IF(COUNT({span})={len(points)},SUM({span}),"")')
        bands = [xl_rowcol_to_cell(row, self.column("band", at)) for at in range(len(cells))]
        gaps = (
            f'IF({band}={item.n_bands + 1},"; "&{name},"")'
            for band, item, name in zip(bands, self.card.items, self._names, strict=True)
        )
        self.sheet.calculate(row, GAPS, f"MID({'&'.join(gaps)},3,32000)")
        problems = (
            f'IF(ISNUMBER({cell}),"",IF({cell}="{formulas.CHECK}","Check ","Needs ")&{lines.title}&". ")'
            for cell, lines in zip(points, self.lines, strict=True)
        )
        self.sheet.calculate(row, PROBLEM, f'IF({wanted},{"&".join(problems)},"")')

    def _steps(self, row: int, position: int, cell: str, wanted: str) -> tuple[str, ...]:
        """Return one item's formulas, in the order of `_STEPS`."""
        item, rules = self.card.items[position], self._rules[position]
        _, band, value, text, read = (xl_rowcol_to_cell(row, self.column(step, position)) for step in _STEPS)
        gap = item.n_bands + 1
        if isinstance(item, NumericItem):
            reading = formulas.reading(value, text, self._shapes)
            banding = formulas.number_band(value, text, read, gaps=self._gaps, gap=gap, **rules)
        else:
            reading = formulas.level_key(value, text, self._folds)
            banding = formulas.level_band(value, read, gap=gap, **rules)
        points = formulas.by_band(
            band, self.lines[position].points, other=other_line(item), refused=f'"{formulas.CHECK}"'
        )
        return (
            f'IF({wanted},{points},"")',
            f'IF({wanted},{banding},"")',
            formulas.value(cell, wanted),
            formulas.spaced(value),
            reading,
        )


def other_line(item: Item) -> int | None:
    return item.n_bands if isinstance(item, LevelItem) and item.other is not None else None


def write_lines(sheet: Sheet, row: int, item: Item, styles: dict[str, Any]) -> Lines:
    """Write an item's bands and their points, from `row` down."""
    missing = wording.NO_TOTAL if item.missing is None else item.missing
    texts = [band.text[:32_000] for band in item.bands]
    return Lines(
        title=sheet.put(row, 0, item.heading, styles["name"]),
        texts=sheet.put_down(row, 1, [*texts, "not recorded"], styles["text"]),
        points=sheet.put_down(row, 2, [*item.band_points, missing], styles["points"]),
    )
