"""The hidden sheets behind a workbook's answers: look-up lists, and a row of workings for each patient.

As in the library, a row reads the inputs, evaluates the tests, looks up the bands and adds the points.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, assert_never

from xlsxwriter.utility import xl_col_to_name, xl_range_abs, xl_rowcol_to_cell

from autoscore.card.cells import NOT_RECORDED
from autoscore.card.errors import InputError
from autoscore.card.expressions import CountItem, HighestItem, RatioItem
from autoscore.card.inputs import Input, LevelInput, NumberInput
from autoscore.card.items import Item, LevelItem, NumericItem
from autoscore.card.logic import (
    FALSE,
    TRUE,
    UNKNOWN,
    AllOf,
    Among,
    AnyOf,
    Count,
    Ratio,
    Recorded,
    Test,
    Value,
    Within,
)
from autoscore.card.names import name_key
from autoscore.card.scorecard import Scorecard
from autoscore.card.wording import WORDS
from autoscore.export.excel import formulas
from autoscore.export.excel.formulas import GAP, REFUSED, literal
from autoscore.export.rules import case_folds, folded_spellings

LIST_COLUMNS = 300
LONGEST_FORMULA = 8192
# The rows of the workings, from 1: headings, the place of each pasted column, one patient, then the list.
_PLACES, _SINGLE, _FIRST_LISTED = 2, 3, 4
# Stands for the row's number in the address of a step. No formula holds a user's text, so none has it.
_ROW = "§"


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
            self.raw.write_rich_string(row, column, "<", "r", value[2:32_000], *filter(None, [style]))
        else:
            self.raw.write_string(row, column, value[:32_000], style)
        return f"{self.name}!{xl_rowcol_to_cell(row, column, True, True)}"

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


@dataclass(frozen=True)
class ItemSteps:
    """The steps that score one item. Bands count from 1; "not recorded" follows the last, and 0 is refused."""

    band: str
    points: str
    lowest: str
    highest: str


class Workings:
    """The formulas that score a patient. Each step has a column, and an address that fits any row."""

    def __init__(self, book: Any, card: Scorecard, points: Sequence[str]) -> None:
        """`points` gives each item's range on the card's sheet: its bands, and then "not recorded"."""
        self._card = card
        self._sheet, self._lists = Sheet(book, "Workings"), Sheet(book, "Lists")
        for sheet in (self._sheet, self._lists):
            sheet.raw.protect()
            sheet.raw.hide()
        self._n_lists = 0
        self._texts: dict[str, str] = {}
        self._steps: dict[int, str] = {}
        self._n_columns = 0
        self._gaps = self.add_list("not recorded", [text for text in NOT_RECORDED if text])
        self._shapes = self.add_list("forms of a number", formulas.number_shapes())

        # These come first, as only their formulas differ between the one patient and the list.
        self._in_use, self._started = self._column("in use"), self._column("has an item")
        self._values = {name: self._column(f"{name}: value") for name in card.all_inputs}

        self.readings = {name: self._read(each) for name, each in card.all_inputs.items()}
        self.items = [self._score(item, cells) for item, cells in zip(card.items, points, strict=True)]
        outside = f"{self._truth(card.scope.test)}={FALSE}" if card.scope else "FALSE"
        self._scored = f"AND({self._started},NOT({outside}))"
        added = ",".join(item.points for item in self.items)
        self.total = self._step(
            "total", f'IF(AND({self._scored},COUNT({added})={len(points)}),SUM({added}),"")'
        )
        gaps = [
            (f"{scored.band}={item.n_bands + 1}", self.text(item.variable))
            for item, scored in zip(card.items, self.items, strict=True)
        ]
        self.not_recorded = self._step("not recorded", formulas.joined(gaps))
        self.danger_signs, self.unchecked_signs = self._check_signs()
        self.problem = self._step("problem", self._problems(outside))

    def add_list(self, heading: str, values: Sequence[str | float]) -> str:
        self._n_lists += 1
        self._lists.put(0, self._n_lists - 1, heading)
        return self._lists.put_down(1, self._n_lists - 1, values)

    def text(self, words: str) -> str:
        """Return the address of a cell that holds some words, which so stay out of the formulas."""
        if not words:
            return '""'
        if words not in self._texts:
            self._texts[words] = self.add_list("text", [words])
        return self._texts[words]

    def of_patient(self, step: str) -> str:
        """Return the address of a step for the one patient."""
        return f"{self._sheet.name}!{step.replace(_ROW, str(_SINGLE))}"

    def of_listed(self, step: str) -> str:
        """Return a step for the list's row, in a way that outlives sorting and deleting rows."""
        letter = step.removesuffix(_ROW)
        return f"INDEX({self._sheet.name}!${letter}:${letter},ROW()+{_FIRST_LISTED - 2})"

    def score_patient(self, cells: Mapping[str, str]) -> str:
        """Score the patient whose inputs are in `cells`. Return the address of their possible totals."""
        of_items = {name: cells[name] for item in self._card.items for name in item.inputs}
        in_use, started = (f"COUNTA({','.join(each.values())})>0" for each in (cells, of_items))
        self._write_row(_SINGLE, [cells[name] for name in self._values], in_use, started)
        lowest = "+".join(item.lowest for item in self.items)
        highest = "+".join(item.highest for item in self.items)
        to = self.text(f" {WORDS.to} ")
        # A refused item's points are text, so adding them fails.
        span = f'IF({self._scored},IFERROR(({lowest}+0)&{to}&({highest}+0),""),"")'
        possible = self._column("possible totals")
        formula = f'IF({self._in_use},{span},"")'
        self._sheet.calculate(_SINGLE - 1, self._n_columns - 1, formula.replace(_ROW, str(_SINGLE)))
        return self.of_patient(possible)

    def score_list(self, pasted: str, n_rows: int) -> str:
        """Score the rows under the headers of `pasted`. Return the cell that names any fault in those."""
        inputs = self._card.all_inputs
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
        for column, formula in (*enumerate(own), *self._steps.items()):
            stored = False if column < 2 else ""
            self._sheet.calculate(row - 1, column, formula.replace(_ROW, str(row)), value=stored)

    def _column(self, heading: str) -> str:
        self._sheet.put(0, self._n_columns, heading)
        self._n_columns += 1
        return f"{xl_col_to_name(self._n_columns - 1)}{_ROW}"

    def _step(self, heading: str, formula: str) -> str:
        """Give a formula a column, blank in the rows that are not in use, and return its address."""
        self._steps[self._n_columns] = f'IF({self._in_use},{formula},"")'
        return self._column(heading)

    def _add_calculated(self, heading: str, formulae: Sequence[str], values: Sequence[int]) -> str:
        """The stored `values` must be right: LibreOffice does not recalculate a file when it opens."""
        cells = self.add_list(heading, values)
        for row, (formula, value) in enumerate(zip(formulae, values, strict=True), 1):
            self._lists.calculate(row, self._n_lists - 1, formula, value=value)
        return cells

    def _say(self, condition: str, sentence: str) -> str:
        return f'IF({condition},{self.text(sentence + " ")},"")'

    def _read(self, wanted: Input) -> str:
        name, cell = wanted.variable, self._values[wanted.variable]
        text = self._step(f"{name}: text", formulas.spaced(cell))
        if isinstance(wanted, NumberInput):
            number = self._step(f"{name}: number", formulas.number(cell, text, self._shapes))
            low, high = map(literal, wanted.limits)
            return self._step(
                name, formulas.number_reading(cell, text, number, low=low, high=high, gaps=self._gaps)
            )
        key = self._step(f"{name}: level", formulas.level_key(cell, text, case_folds(self._card)))
        return self._step(name, formulas.level_reading(cell, key, **self._list_levels(wanted)))

    def _list_levels(self, wanted: LevelInput) -> dict[str, str]:
        places = {text: position + 1 for text, position in folded_spellings(wanted).items() if text}
        spellings = self.add_list(f"{wanted.variable}: spelling", list(places))
        lengths = [f"LEN(INDEX({spellings},{at + 1}))" for at in range(len(places))]
        meanings = [0 if wanted.other else REFUSED, *range(1, len(wanted.levels) + 1), GAP]
        return {
            "spellings": spellings,
            "lengths": self._add_calculated("length", lengths, [len(text) for text in places]),
            "places": self.add_list("place", list(places.values())),
            "meanings": self.add_list("read as", meanings),
        }

    def _truth(self, test: Test) -> str:
        """Return the step that says whether a test is false, unknown or true."""
        match test:
            case AllOf(tests) | AnyOf(tests):
                formula = (
                    f"{'MIN' if isinstance(test, AllOf) else 'MAX'}({','.join(map(self._truth, tests))})"
                )
            case Recorded(variable, recorded):
                present, absent = (TRUE, FALSE) if recorded else (FALSE, TRUE)
                formula = f"IF(ISNUMBER({self.readings[variable]}),{present},{absent})"
            case Among(variable, positions):
                listed = self.add_list(f"{variable}: levels", [at + 1 for at in positions] or [-1])
                formula = _known(self.readings[variable], f"COUNTIF({listed},{self.readings[variable]})>0")
            case Within(Count(tests), low, high):
                fewest, most = self._counts(tests)
                impossible = f"NOT({_between(most, low, fewest, high)})"
                formula = f"IF({_between(fewest, low, most, high)},{TRUE},IF({impossible},{FALSE},{UNKNOWN}))"
            case Within(quantity, low, high):
                assert not isinstance(quantity, Count)
                number = self._number(quantity)
                formula = _known(number, _between(number, low, number, high))
            case _:
                assert_never(test)
        return self._step("test", formula)

    def _number(self, quantity: Value | Ratio) -> str:
        if isinstance(quantity, Value):
            return self.readings[quantity.variable]
        above, below = self.readings[quantity.numerator], self.readings[quantity.denominator]
        return self._step("ratio", formulas.ratio(above, below))

    def _counts(self, tests: Iterable[Test]) -> list[str]:
        """Return the steps that count the tests which are true, and those which may be."""
        truths = [self._truth(test) for test in tests]
        return [
            self._step("count", "+".join(f"IF({truth}>={least},1,0)" for truth in truths))
            for least in (TRUE, UNKNOWN)
        ]

    def _score(self, item: Item, points: str) -> ItemSteps:
        gap = item.n_bands + 1
        refused = ",".join(f'{self.readings[name]}="{REFUSED}"' for name in item.inputs)
        if_gap = f"INDEX({points},{gap})"
        if isinstance(item, CountItem | HighestItem):
            least, most = self._possible_bands(item)
            lowest, highest = f"INDEX({points},{least})", f"INDEX({points},{most})"
            found = f"IF({lowest}={highest},{least},{gap})"
            if item.missing is not None:
                if_gap = f"MAX({lowest},MIN({highest},{if_gap}))"
        else:
            lowest, highest = literal(item.min_points), literal(item.max_points)
            number = self._number(item.quantity if isinstance(item, RatioItem) else Value(item.variable))
            found = f'IF(ISNUMBER({number}),{self._band(item, number)},IF({number}="{GAP}",{gap},0))'
        band = self._step(f"{item.variable}: band", f"IF(OR({refused}),0,{found})")
        given = f'IF({band}=0,"{REFUSED}",IF({band}={gap},{if_gap},INDEX({points},{band})))'
        given = self._step(f"{item.variable}: points", given)
        return ItemSteps(band, given, *(f"IF({band}={gap},{end},{given})" for end in (lowest, highest)))

    def _band(self, item: NumericItem | LevelItem | RatioItem, number: str) -> str:
        if isinstance(item, LevelItem):
            listed = [band for band, group in enumerate(item.groups, 1) for _ in group]
            return f"INDEX({self.add_list(f'{item.variable}: band', [item.n_bands, *listed])},{number}+1)"
        edges = self.add_list(f"{item.variable}: from", [-1e307, *item.edges])
        return f"SUMPRODUCT(--({edges}<={number}))"

    def _possible_bands(self, item: CountItem | HighestItem) -> list[str]:
        """Return the steps that hold an item's band if its unknown tests are all false, and all true."""
        if isinstance(item, CountItem):
            edges = self.add_list(f"{item.variable}: from", [0, *item.edges])
            return [self._step("band", f"SUMPRODUCT(--({edges}<={n}))") for n in self._counts(item.tests)]
        truths = [self._truth(test) for test in item.tests]
        by_points = sorted(range(len(truths)), key=lambda at: -item.band_points[at])
        bands = self.add_list(f"{item.variable}: by points", [*(at + 1 for at in by_points), item.n_bands])
        steps = []
        for least in (TRUE, UNKNOWN):
            ranks = (
                f"IF({truths[at]}>={least},{rank},{item.n_bands})" for rank, at in enumerate(by_points, 1)
            )
            steps.append(self._step("band", f"INDEX({bands},MIN({','.join(ranks)}))"))
        return steps

    def _check_signs(self) -> tuple[str, str]:
        """Return the steps that name the signs which are present, and the inputs that the unknown ones lack."""
        signs = [(sign, self._truth(sign.test)) for sign in self._card.signs]
        present = [(f"{truth}={TRUE}", self.text(sign.words)) for sign, truth in signs]
        lacking = []
        for name, wanted in self._card.all_inputs.items():
            if unknown := ",".join(f"{truth}={UNKNOWN}" for sign, truth in signs if name in sign.variables):
                lacking.append((f"AND(ISTEXT({self.readings[name]}),OR({unknown}))", self.text(wanted.title)))
        return self._step("danger signs", formulas.joined(present)), self._step(
            "unchecked", formulas.joined(lacking)
        )

    def _problems(self, outside: str) -> str:
        card = self._card
        said = [self._say(outside, WORDS.only_for.format(who=card.scope.words))] if card.scope else []
        for name, wanted in card.all_inputs.items():
            said.append(
                self._say(f'{self.readings[name]}="{REFUSED}"', WORDS.check.format(name=wanted.heading))
            )
        for item, scored in zip(card.items, self.items, strict=True):
            if isinstance(item, RatioItem):
                both_zero = ",".join(f"{self.readings[name]}=0" for name in item.ratio)
                said.append(self._say(f"AND({both_zero})", WORDS.undefined.format(name=item.title)))
            if item.missing is None:
                said.append(
                    self._say(f"{scored.band}={item.n_bands + 1}", WORDS.needs.format(name=item.heading))
                )
        return "&".join(said)


def _known(reading: str, condition: str) -> str:
    return f"IF(ISNUMBER({reading}),IF({condition},{TRUE},{FALSE}),{UNKNOWN})"


def _between(first: str, low: float | None, second: str, high: float | None) -> str:
    """Test that `first` reaches `low`, and that `second` is under `high`."""
    ends = [f"{first}>={literal(low)}" if low is not None else "TRUE"]
    ends += [f"{second}<{literal(high)}"] if high is not None else []
    return f"AND({','.join(ends)})"
