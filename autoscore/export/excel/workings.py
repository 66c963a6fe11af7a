"""The hidden sheets behind a workbook's answers: look-up lists, and a row of workings for each patient.

As in the library, a row reads the inputs, evaluates the tests, looks up the bands and adds the points.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from xlsxwriter.utility import xl_col_to_name, xl_range_abs, xl_rowcol_to_cell

from autoscore.card.cells import NUMBER_WORDS
from autoscore.card.errors import InputError
from autoscore.card.expressions import CountItem, HighestItem, RatioItem
from autoscore.card.inputs import Input, NumberInput
from autoscore.card.items import Item
from autoscore.card.names import name_key
from autoscore.card.scorecard import Scorecard
from autoscore.card.wording import WORDS
from autoscore.export.excel import formulas
from autoscore.export.excel.formulas import GAP, REFUSED
from autoscore.export.rules import OVER_ZERO, Cases, Formulas, case_folds, folded_spellings

LIST_COLUMNS = 300
LONGEST_FORMULA = 8192
# A part of a formula that is any longer becomes a step of its own.
_LONGEST_PART = 150
# The rows of the workings, from 1: headings, the place of each pasted column, one patient, then the list.
_PLACES, _SINGLE, _FIRST_LISTED = 2, 3, 4
# Stands for the row's number in the address of a step. No formula holds a user's text, so none has it.
_ROW = "§"


class Sheet:
    """A worksheet on which text stays text, and a formula is blank until it is calculated."""

    def __init__(self, book: Any, name: str) -> None:
        self.name = name
        self.raw = book.add_worksheet(name)

    def put(self, row: int, column: int, value: str | float, style: Any = None) -> None:
        if not isinstance(value, str):
            self.raw.write_number(row, column, value, style)
        elif value.startswith("<r>"):  # XlsxWriter would take it for the XML of rich text.
            self.raw.write_rich_string(row, column, "<", "r", value[2:32_000], *filter(None, [style]))
        else:
            self.raw.write_string(row, column, value[:32_000], style)

    def put_down(self, row: int, column: int, values: Sequence[str | float], style: Any = None) -> str:
        """Write values one under another, and return their range."""
        for offset, value in enumerate(values):
            self.put(row + offset, column, value, style)
        return f"{self.name}!{xl_range_abs(row, column, row + len(values) - 1, column)}"

    def calculate(self, row: int, column: int, formula: str, style: Any = None, value: object = "") -> None:
        if len(formula) >= LONGEST_FORMULA:
            raise InputError(
                "The card has too many items or conditions for Excel's formulas. Export it as html."
            )
        self.raw.write_formula(row, column, f"={formula}", style, value)


class Result(NamedTuple):
    """One thing that the card says of a patient, and the name of the style in which it is shown."""

    heading: str
    style: str
    step: str


class ItemSteps(NamedTuple):
    """What one item scores. Bands count from 1; "not recorded" follows the last, and 0 is refused."""

    band: str
    points: str
    lowest: str
    highest: str


class Workings(Formulas):
    """The formulas that score a patient. Each step has a column, and an address that fits any row."""

    nothing = '""'

    def __init__(self, book: Any, card: Scorecard) -> None:
        super().__init__(card)
        self._sheet, self._lists = Sheet(book, "Workings"), Sheet(book, "Lists")
        for sheet in (self._sheet, self._lists):
            sheet.raw.protect()
            sheet.raw.hide()
        self._n_lists = 0
        self._ranges: dict[tuple[str | float, ...], str] = {}
        self._steps: dict[str, int] = {}
        self._n_columns = 0

        # These come first, as only their formulas differ between the one patient and the list.
        self._in_use, self._started = self._column("in use"), self._column("has an item")
        self._values = {name: self._column(f"{name}: value") for name in card.all_inputs}

        self._spans = {name: self._read(each) for name, each in self.inputs.items()}
        self.items = [*map(self._score, card.items)]
        self._applies = self.possibly(card.scope.test) if card.scope else "TRUE"
        _, points, lowest, highest = ("+".join(steps) for steps in zip(*self.items, strict=True))
        self.total = self._unless_refused("total", f"{points}+0")
        span = f"({lowest}+0)&{self.text(f' {WORDS.to} ')}&({highest}+0)"
        self.possible_totals = self._unless_refused("possible totals", span)

    def _unless_refused(self, heading: str, sums: str) -> str:
        """An item without points has text in their place, so adding them fails."""
        return self._step(heading, f'IF(AND({self._started},{self._applies}),IFERROR({sums},""),"")')

    def add_list(self, heading: str, values: Sequence[str | float]) -> str:
        """Return the range that holds some values, which are written once."""
        if tuple(values) not in self._ranges:
            self._ranges[tuple(values)] = self._new_list(heading, values)
        return self._ranges[tuple(values)]

    def _new_list(self, heading: str, values: Sequence[str | float]) -> str:
        self._n_lists += 1
        self._lists.put(0, self._n_lists - 1, heading)
        return self._lists.put_down(1, self._n_lists - 1, values)

    def value(self, variable: str) -> str:
        return self._spans[variable][0]

    def most(self, variable: str) -> str:
        return self._spans[variable][-1]

    def among(self, variable: str, positions: Collection[int]) -> str:
        listed = self.add_list(f"{variable}: levels", [at + 1 for at in positions] or [-1])
        return f"COUNTIF({listed},{self.value(variable)})>0"

    def is_gap(self, formula: str) -> str:
        return f"ISTEXT({formula})"

    def is_known(self, formula: str) -> str:
        return f"ISNUMBER({formula})"

    def is_refused(self, variable: str) -> str:
        return f'{self.value(variable)}="{REFUSED}"'

    def compare(self, formula: str, sign: str, bound: float) -> str:
        return f"AND(ISNUMBER({formula}),{formula}{sign}{self.number(bound)})"

    def divide(self, top: str, bottom: str) -> str:
        return f"IFERROR({top}/{bottom},SIGN({top})*SIGN({bottom})*{self.number(OVER_ZERO)})"

    def join(self, operator: str, terms: Sequence[str]) -> str:
        return self._short(f"{'SUM' if operator == '+' else operator}({','.join(terms)})")

    def choose(self, cases: Cases, otherwise: str) -> str:
        for question, result in reversed(cases):
            otherwise = self._short(f"IF({question},{result},{otherwise})")
        return otherwise

    def listed(self, entries: Cases) -> str:
        pieces = [self.choose([(question, f'"; "&{self.text(words)}')], '""') for question, words in entries]
        return f"MID({'&'.join(pieces)},3,32000)"

    def number(self, value: float) -> str:
        return repr(float(value)).removesuffix(".0").upper()

    def text(self, words: str) -> str:
        """Return the address of a cell that holds some words, which so stay out of the formulas."""
        return self.add_list("text", [words]) if words else '""'

    def results(self) -> list[Result]:
        """Return what the card says of a patient, danger signs first."""
        card, total = self.card, self.total
        signs = self._step("danger signs", self.danger_signs()) if card.signs else '""'
        danger = f'{signs}<>""'
        results = [Result(WORDS.danger_signs, "signs", signs)] if card.signs else []
        results.append(Result(WORDS.total, "answer", total))
        for at, heading in enumerate(card.outcome.risk_headings if card.risk_table else ()):
            totals = self.add_list("from a total of", [row.total for row in card.risk_table])
            risks = self.add_list(heading, [row.risks[at] for row in card.risk_table])
            found = self.is_known(total), f"INDEX({risks},MATCH({total},{totals},1))"
            results.append(
                Result(heading, "risk", self.choose([(danger, self.text(WORDS.no_risk)), found], '""'))
            )
        if card.actions or card.signs:
            results.append(Result(WORDS.action, "text", self.action(total, danger)))
        if card.threshold or card.signs:
            alert = self.alert(total, danger, self.text(WORDS.alerted), self.text(WORDS.not_alerted))
            results.append(Result(WORDS.alert, "answer", alert))
        if card.signs:
            results.append(Result(WORDS.unchecked_signs, "hint", self.unchecked_signs(titles=True)))
        gaps = [
            (f"{own.band}={item.n_bands + 1}", item.variable)
            for item, own in zip(card.items, self.items, strict=True)
        ]
        results.append(Result(WORDS.not_recorded, "note", self.listed(gaps)))
        results.append(Result(WORDS.problem, "problem", self._problems()))
        return [each._replace(step=self._step(each.heading, each.step)) for each in results]

    def of_patient(self, step: str) -> str:
        """Return the address of a step for the one patient."""
        return f"{self._sheet.name}!{step.replace(_ROW, str(_SINGLE))}"

    def of_listed(self, step: str) -> str:
        """Return a step for the list's row, in a way that outlives sorting and deleting rows."""
        letter = step.removesuffix(_ROW)
        return f"INDEX({self._sheet.name}!${letter}:${letter},ROW()+{_FIRST_LISTED - 2})"

    def score_patient(self, cells: Mapping[str, str]) -> None:
        """Score the patient whose inputs are in `cells`."""
        of_items = {name: cells[name] for item in self.card.items for name in item.inputs}
        in_use, started = (f"COUNTA({','.join(each.values())})>0" for each in (cells, of_items))
        self._write_row(_SINGLE, [cells[name] for name in self._values], in_use, started)

    def score_list(self, pasted: str, n_rows: int) -> str:
        """Score the rows under the headers of `pasted`. Return the cell that names any fault in those."""
        inputs = self.inputs
        keys = [name_key(name) for name in inputs]
        headers = [f"INDEX({pasted},1,{at + 1})" for at in range(LIST_COLUMNS)]
        places, faults = [], []
        for position, (name, key) in enumerate(zip(inputs, keys, strict=True)):
            loose = self.text(key) if keys.count(key) == 1 else None
            matches = [formulas.header_match(header, self.text(name), loose) for header in headers]
            unpasted = [2 * (at == position) for at in range(LIST_COLUMNS)]
            found = formulas.position(self._add_calculated("header matches", matches, unpasted))
            self._sheet.calculate(_PLACES - 1, 2 + position, found, value=position + 1)
            place = xl_rowcol_to_cell(_PLACES - 1, 2 + position, True, True)
            places.append(place)
            faults.append(self._say(f"{place}<0", WORDS.two_columns.format(name=name)))
            if not inputs[name].optional:
                faults.append(self._say(f"{place}=0", WORDS.no_column.format(name=name)))
        self._sheet.calculate(_PLACES - 1, 0, "&".join(faults))
        fault = f"$A${_PLACES}"
        for row in range(n_rows):
            cells = [f"INDEX({pasted},{row + 2},{place})" for place in places]
            in_use = f'AND({fault}="",COUNTA(INDEX({pasted},{row + 2},0))>0)'
            self._write_row(_FIRST_LISTED + row, cells, in_use, self._in_use, places)
        return f"{self._sheet.name}!{fault}"

    def _write_row(
        self, row: int, cells: Sequence[str], in_use: str, started: str, places: Sequence[str] = ()
    ) -> None:
        wanted = [f"AND({self._in_use},{place}>0)" for place in places] or [self._in_use] * len(cells)
        own = [in_use, started, *map(formulas.value, cells, wanted)]
        steps = [(column, f'IF({self._in_use},{formula},"")') for formula, column in self._steps.items()]
        for column, formula in (*enumerate(own), *steps):
            stored = False if column < 2 else ""
            self._sheet.calculate(row - 1, column, formula.replace(_ROW, str(row)), value=stored)

    def _column(self, heading: str) -> str:
        self._sheet.put(0, self._n_columns, heading)
        self._n_columns += 1
        return f"{xl_col_to_name(self._n_columns - 1)}{_ROW}"

    def _step(self, heading: str, formula: str) -> str:
        """Give a formula a column, blank in the rows that are not in use, and return its address."""
        if formula not in self._steps:
            self._steps[formula] = self._n_columns
            self._column(heading)
        return f"{xl_col_to_name(self._steps[formula])}{_ROW}"

    def _short(self, formula: str) -> str:
        return formula if len(formula) <= _LONGEST_PART else self._step("part", formula)

    def _add_calculated(self, heading: str, formulae: Sequence[str], values: Sequence[int]) -> str:
        """The stored `values` must be right: LibreOffice does not recalculate a file when it opens."""
        cells = self._new_list(heading, values)
        for row, (formula, value) in enumerate(zip(formulae, values, strict=True), 1):
            self._lists.calculate(row, self._n_lists - 1, formula, value=value)
        return cells

    def _say(self, condition: str, sentence: str) -> str:
        return self.choose([(condition, self.text(f"{sentence} "))], '""')

    def _read(self, wanted: Input) -> list[str]:
        """Return the step that holds a level's position, or those for the least and the most of a number."""
        name, cell = wanted.variable, self._values[wanted.variable]
        text = self._step(f"{name}: text", formulas.spaced(cell))
        if isinstance(wanted, NumberInput):
            return self._read_number(wanted, cell, self._step(f"{name}: key", f"LOWER(TRIM({text}))"))
        key = self._step(f"{name}: level", formulas.level_key(cell, text, case_folds(self.card)))
        places = {text: position + 1 for text, position in folded_spellings(wanted).items() if text}
        spellings = self.add_list(f"{name}: spelling", list(places))
        # Lengths count, as `=` may take "ß" for "ss".
        formulae = [f"LEN(INDEX({spellings},{at + 1}))" for at in range(len(places))]
        lengths = self._add_calculated("length", formulae, [len(text) for text in places])
        found = f"({spellings}={key})*({lengths}=LEN({key}))*{self.add_list('place', list(places.values()))}"
        meanings = self.add_list(
            "read as", [0 if wanted.other else REFUSED, *range(1, len(wanted.levels) + 1), GAP]
        )
        cases = [(f"ISERROR({cell})", f'"{REFUSED}"'), (f'{key}=""', f'"{GAP}"')]
        return [self._step(name, self.choose(cases, f"INDEX({meanings},SUMPRODUCT(MAX({found}))+1)"))]

    def _read_number(self, wanted: NumberInput, cell: str, key: str) -> list[str]:
        name, marks = wanted.variable, wanted.marks
        fits = [
            (f'LEFT({key},{len(prefix)})="{prefix}"' if prefix else f'RIGHT({key},1)="{suffix}"', str(at))
            for at, (prefix, suffix, _, _) in enumerate(marks, 2)
        ]
        mark = self._step(f"{name}: mark of a limit", self.choose(fits, "1"))

        def of_mark(heading: str, values: Sequence[float]) -> str:
            return f"INDEX({self.add_list(heading, [0, *values])},{mark})"

        before = of_mark("before", [len(m.prefix) for m in marks])
        after = of_mark("after", [len(m.suffix) for m in marks])
        bare = self._step(f"{name}: bare", f"TRIM(MID({key},{before}+1,LEN({key})-{before}-{after}))")
        is_word = f"({self.add_list('word', list(NUMBER_WORDS))}={key})"
        word = f"SUMPRODUCT({is_word}*{self.add_list('its number', list(NUMBER_WORDS.values()))})"
        written = formulas.number(cell, bare, self.add_list("forms of a number", formulas.number_shapes()))
        number = self._step(f"{name}: number", f"IF(SUMPRODUCT(--{is_word})>0,{word},{written})")
        bound = f"{number}+{of_mark('shift', [m.shift for m in marks])}"
        low, high = map(self.number, wanted.limits)
        least = f"IF({of_mark('below', [int(m.below) for m in marks])}=1,{low},MAX({bound},{low}))"
        most = f"IF({of_mark('above', [int(not m.below) for m in marks])}=1,{high},MIN({bound},{high}))"
        gaps = [f"SUMPRODUCT(--({self.add_list('not recorded', [*filter(None, wanted.gaps)])}={key}))>0"]
        gaps.append(f'AND(ISTEXT({cell}),{key}="")')
        gaps += [f"AND({mark}=1,{number}={self.number(code)})" for code in wanted.unknown_codes]
        checked = f'IF(IFERROR({least}<={most},FALSE),{least},"{REFUSED}")'
        cases = [(f"ISERROR({cell})", f'"{REFUSED}"'), (self.any_of(*gaps), f'"{GAP}"')]
        read = self._step(name, self.choose(cases, checked))
        return [read, self._step(f"{name}: most", f"IF(ISNUMBER({read}),{most},{read})")]

    def _score(self, item: Item) -> ItemSteps:
        name, gap = item.variable, item.n_bands + 1
        found = self._step(f"{name}: look-up", self.look_up(item, [*map(str, range(1, gap))], str(gap)))
        refused = self.any_of(self.is_gap(found), *map(self.is_refused, item.inputs))
        band = self._step(f"{name}: band", f"IF({refused},0,{found})")
        if_gap = self.text(WORDS.no_total) if item.missing is None else self.number(item.missing)
        lowest, highest = self.number(item.min_points), self.number(item.max_points)
        if isinstance(item, CountItem | HighestItem):
            lowest, highest = self.points_range(item)
            if_gap = if_gap if item.missing is None else f"MAX({lowest},MIN({highest},{if_gap}))"
        by_band = self.add_list(f"{name}: points", [REFUSED, *item.band_points])
        points = self._step(f"{name}: points", f"IF({band}={gap},{if_gap},INDEX({by_band},{band}+1))")
        ends = (self.choose([(f"{band}={gap}", end)], points) for end in (lowest, highest))
        return ItemSteps(band, points, *ends)

    def _problems(self) -> str:
        said = [
            (self.is_refused(name), WORDS.check.format(name=each.heading))
            for name, each in self.inputs.items()
        ]
        if scope := self.card.scope:
            said.insert(0, (f"NOT({self._applies})", WORDS.only_for.format(who=scope.words)))
        for item, scored in zip(self.card.items, self.items, strict=True):
            if isinstance(item, RatioItem):
                both_zero = self.all_of(*(f"{self.value(name)}=0" for name in item.ratio))
                said.append((both_zero, WORDS.undefined.format(name=item.title)))
            for limit in self.any_limit(*item.inputs):
                said.append((f"AND({scored.band}=0,{limit})", WORDS.spans.format(name=item.title)))
            if item.missing is None:
                said.append((f"{scored.band}={item.n_bands + 1}", WORDS.needs.format(name=item.heading)))
        return "&".join(self._say(*each) for each in said)
