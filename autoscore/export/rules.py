"""A card's rules for the exports that apply them: as plain data for an engine, or written out as formulas."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from autoscore.card import wording
from autoscore.card.cells import AMBIGUOUS_NUMBER, NOT_RECORDED, NUMBER
from autoscore.card.errors import listing
from autoscore.card.expressions import CountItem, HighestItem, RatioItem
from autoscore.card.inputs import Input, LevelInput, NumberInput
from autoscore.card.items import ExpressionItem, Item, LevelItem, NumericItem
from autoscore.card.logic import AllOf, Among, AnyOf, Count, Quantity, Ratio, Recorded, Test, Value, Within
from autoscore.card.scorecard import Scorecard

# What `str.strip` removes. Other languages trim other characters.
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
READING = {"not_recorded": NOT_RECORDED, "number": NUMBER, "ambiguous": AMBIGUOUS_NUMBER, "spaces": SPACES}

_SIGMA, _FINAL_SIGMA = "\u03c3", "\u03c2"
# Above every cut-off that a card can hold, and short enough for a language without exponents.
_OVER_ZERO = 1e16

Rules = dict[str, Any]


def card_rules(card: Scorecard) -> Rules:
    """Return what the JavaScript and Python engines need to score a patient."""
    names = list(card.all_inputs)
    return {
        "version": card.version,
        "inputs": [_input_rules(each) for each in card.all_inputs.values()],
        "items": [_item_rules(item, names) for item in card.items],
        "danger_signs": [
            {"words": sign.words, "variables": list(sign.variables), "test": _test_rules(sign.test)}
            for sign in card.signs
        ],
        "danger_action": card.danger_action,
        "applies_to": card.scope and {"test": _test_rules(card.scope.test), "reason": card.out_of_scope},
        "risk_keys": card.outcome.risk_keys,
        "risk_table": [[row.total, *row.risks] for row in card.risk_table],
        "actions": [[band.lowest, band.name] for band in card.actions],
        "threshold": card.threshold.total if card.threshold else None,
        "reading": READING,
    }


def _input_rules(read: Input) -> Rules:
    rules = {"variable": read.variable, "optional": read.optional}
    if isinstance(read, NumberInput):
        return rules | {"limits": read.limits, "accepted": read.accepted_text}
    spellings: list[list[str]] = [[] for _ in read.levels]
    for spelling, position in read.spellings.items():
        if position < len(read.levels):
            spellings[position].append(spelling)
    return rules | {"spellings": spellings, "other": read.other, "accepted": listing(read.levels)}


def _item_rules(item: Item, names: Sequence[str]) -> Rules:
    rules = {
        "variable": item.variable,
        "kind": item.kind,
        "inputs": [names.index(name) for name in item.inputs],
        "points": item.band_points,
        "missing": item.missing,
    }
    match item:
        case NumericItem():
            return rules | {"edges": item.edges}
        case LevelItem():
            return rules | {"level_bands": [band for band, group in enumerate(item.groups) for _ in group]}
        case RatioItem():
            return rules | {"ratio": item.ratio, "edges": item.edges, "undefined": item.undefined}
        case CountItem():
            return rules | {"tests": [_test_rules(test) for test in item.tests], "edges": item.edges}
        case HighestItem():
            return rules | {"tests": [_test_rules(test) for test in item.tests]}


def _test_rules(test: Test) -> Rules:
    match test:
        case Within(quantity, low, high):
            bounds = {"at_least": low, "below": high}
            return _quantity_rules(quantity) | {name: at for name, at in bounds.items() if at is not None}
        case Among(variable, positions):
            return {"variable": variable, "among": sorted(positions)}
        case Recorded(variable, recorded):
            return {"variable": variable, "recorded": recorded}
        case AllOf(tests):
            return {"all": [_test_rules(each) for each in tests]}
        case AnyOf(tests):
            return {"any": [_test_rules(each) for each in tests]}


def _quantity_rules(quantity: Quantity) -> Rules:
    match quantity:
        case Value(variable):
            return {"variable": variable}
        case Ratio(numerator, denominator):
            return {"ratio": [numerator, denominator]}
        case Count(tests):
            return {"count": [_test_rules(each) for each in tests]}


class Formulas(ABC):
    """Writes a card's tests and points in a language of expressions, whose syntax a subclass supplies.

    A test is true, false or unknown, but not every language has a third value. So each test is written as two
    questions, `surely` and `possibly`. Nothing is ever negated, so a null may stand for no.
    """

    nothing: str

    @abstractmethod
    def value(self, variable: str) -> str:
        """An input's value, which is a gap if it is not recorded or is refused."""

    @abstractmethod
    def among(self, variable: str, positions: Collection[int]) -> str:
        """Whether an input has one of the levels at these positions."""

    @abstractmethod
    def is_gap(self, formula: str) -> str: ...

    @abstractmethod
    def is_known(self, formula: str) -> str: ...

    @abstractmethod
    def all_of(self, questions: Sequence[str]) -> str: ...

    @abstractmethod
    def any_of(self, questions: Sequence[str]) -> str: ...

    @abstractmethod
    def choose(self, cases: Sequence[tuple[str, str]], otherwise: str) -> str:
        """The result that goes with the first question whose answer is yes."""

    @abstractmethod
    def banded(self, formula: str, edges: Sequence[float], results: Sequence[str]) -> str:
        """The result that follows the last edge at or below a number; `nothing` for a gap."""

    @abstractmethod
    def number(self, value: float) -> str: ...

    def compare(self, formula: str, sign: str, bound: float) -> str:
        """Whether a number is <, >= or <> a bound. For a gap, the answer must not be yes."""
        return f"{formula} {sign} {self.number(bound)}"

    def add(self, terms: Sequence[str]) -> str:
        return f"({' + '.join(terms)})"

    def surely(self, test: Test) -> str:
        """Whether a test is true."""
        return self._holds(test, surely=True)

    def possibly(self, test: Test) -> str:
        """Whether a test is true or unknown."""
        return self._holds(test, surely=False)

    def unchecked(self, card: Scorecard) -> dict[str, str]:
        """For each input of the danger signs, whether the lack of it leaves a sign unknown."""
        questions = {}
        for name in card.all_inputs:
            if tests := [sign.test for sign in card.signs if name in sign.variables]:
                gap = self.is_gap(self.value(name))
                # The usual sign tests one value, and is unknown whenever that is a gap.
                if any(_tests_only(test, name) for test in tests):
                    questions[name] = gap
                else:
                    questions[name] = self.all_of([gap, self.any_of([*map(self._unknown, tests)])])
        return questions

    def expression_points(self, item: ExpressionItem) -> str:
        """An item's points, given that none of its inputs is refused; `nothing` if there can be no total."""
        missing = self.points(item.missing)
        if isinstance(item, RatioItem):
            gap = self.any_of([self.is_gap(self.value(name)) for name in item.ratio])
            banded = self.banded(self._ratio(item.quantity), item.edges, [*map(self.points, item.points)])
            return self.choose([(gap, missing)], banded)
        lowest, highest = self._reached(item, surely=True), self._reached(item, surely=False)
        if item.missing is None:
            return self.choose([(f"{lowest} = {highest}", lowest)], self.nothing)
        if item.missing <= min(item.band_points):
            return lowest
        return self.choose([(f"{lowest} > {missing}", lowest), (f"{highest} < {missing}", highest)], missing)

    def points(self, points: float | None) -> str:
        return self.nothing if points is None else self.number(points)

    def _holds(self, test: Test, *, surely: bool) -> str:
        match test:
            # These two say what a gap counts as, which the choice of question says more briefly.
            case AllOf((Recorded(variable, True), own)) if _tests_only(own, variable):
                return self.surely(own)
            case AnyOf((Recorded(variable, False), own)) if _tests_only(own, variable):
                return self.possibly(own)
            case AllOf(tests):
                return self.all_of([self._holds(each, surely=surely) for each in tests])
            case AnyOf(tests):
                return self.any_of([self._holds(each, surely=surely) for each in tests])
            case Recorded(variable, recorded):
                return (self.is_known if recorded else self.is_gap)(self.value(variable))
            case Within(Count(tests), low, high):
                reached, allowed = self._count(tests, surely=surely), self._count(tests, surely=not surely)
                return self._between(low, reached, allowed, high)
            case Within(Value() | Ratio() as quantity, low, high):
                value = (
                    self._ratio(quantity) if isinstance(quantity, Ratio) else self.value(quantity.variable)
                )
                question = self._between(low, value, value, high)
            case Among(variable, positions):
                value, question = self.value(variable), self.among(variable, positions)
        return question if surely else self.any_of([self.is_gap(value), question])

    def _unknown(self, test: Test) -> str:
        answer = self.choose([(self.surely(test), "0"), (self.possibly(test), "1")], "0")
        return f"{answer} = 1"

    def _between(self, low: float | None, lower: str, upper: str, high: float | None) -> str:
        """Whether `low <= lower` and `upper < high`, leaving out a bound that is None."""
        ends = ((lower, ">=", low), (upper, "<", high))
        return self.all_of([self.compare(formula, sign, at) for formula, sign, at in ends if at is not None])

    def _ratio(self, ratio: Ratio) -> str:
        top, bottom = self.value(ratio.numerator), self.value(ratio.denominator)
        cases = [
            (self.all_of([self.is_known(top), self.compare(bottom, "<>", 0)]), f"{top} / {bottom}"),
            (self.all_of([self.is_known(bottom), self.compare(top, "<>", 0)]), self.number(_OVER_ZERO)),
        ]
        return self.choose(cases, self.nothing)

    def _count(self, tests: Sequence[Test], *, surely: bool) -> str:
        return self.add([self.choose([(self._holds(test, surely=surely), "1")], "0") for test in tests])

    def _reached(self, item: CountItem | HighestItem, *, surely: bool) -> str:
        """The points that an item surely reaches, or that it possibly does."""
        if isinstance(item, CountItem):
            count = self._count(item.tests, surely=surely)
            return (
                count
                if item.is_checklist
                else self.banded(count, item.edges, [*map(self.points, item.points)])
            )
        lines = sorted(zip(item.tests, item.band_points, strict=False), key=lambda line: -line[1])
        return self.choose([(self._holds(test, surely=surely), self.points(at)) for test, at in lines], "0")


def _tests_only(test: Test, variable: str) -> bool:
    """Whether a test does nothing but compare one input's value."""
    match test:
        case Within(Value(name)) | Among(name):
            return name == variable
        case AllOf(tests) | AnyOf(tests):
            return all(_tests_only(each, variable) for each in tests)
    return False


def opening_comment(card: Scorecard) -> list[str]:
    """Return the lines of the comment that opens a file of code."""
    lines = ["Made with autoscore. Export it again; do not edit it.", "", f"Card: {card.title}"]
    lines += [f"{name}: {text}" for name, text in wording.facts(card)]
    lines += [wording.provenance(card), wording.WORDS.caution, ""]
    for name, read in card.all_inputs.items():
        accepted = listing(read.levels) if isinstance(read, LevelInput) else read.accepted_text
        if isinstance(read, LevelInput) and read.other:
            accepted += ", or any other"
        notes = [read.heading if read.heading != name else "", accepted and f"Accepts {accepted}"]
        notes += ["Optional"] if read.optional else []
        lines.append(f"- {name}: {'. '.join(filter(None, notes))}".removesuffix(": "))
    if card.signs:
        lines += ["", "Danger signs:", *(f"- {sign.words}" for sign in card.signs)]
    # A comment must not end early or, on Python's first two lines, name an encoding.
    return [wording.one_line(line) for line in lines]


def case_folds(card: Scorecard) -> list[tuple[str, str]]:
    """Return the replacements that finish lowering the case of a card's levels, in any engine and locale.

    SQLite lowers only ASCII, a Turkish locale lowers I to a dotless i, and only some engines know that
    sigma has a form of its own at the end of a word.
    """
    levelled = [each for each in card.all_inputs.values() if isinstance(each, LevelInput)]
    letters = {letter for each in levelled for spelling in each.spellings for letter in spelling}
    capitals = {capital for letter in letters for capital in (letter.upper(), letter.title())}
    capitals |= {"İ"} if "\u0307" in letters else set()
    capitals |= {"ẞ"} if "ß" in letters else set()
    folds = {
        c: c.lower() for c in capitals if len(c) == 1 and c != c.lower() and (c == "I" or not c.isascii())
    }
    return sorted((folds | ({_FINAL_SIGMA: _SIGMA} if "Σ" in folds else {})).items())


def folded_spellings(read: LevelInput) -> dict[str, int]:
    """Return an input's `spellings` as `case_folds` leaves them."""
    return {spelling.replace(_FINAL_SIGMA, _SIGMA): at for spelling, at in read.spellings.items()}


def result_names(card: Scorecard) -> list[str]:
    """Name the total and the risks, giving way to any of the card's own columns."""
    return _giving_way(card, ["total", *card.outcome.risk_columns])


class AlertNames(NamedTuple):
    """What the results about alerts are called."""

    danger_signs: str
    unchecked_signs: str
    alert: str


def alert_names(card: Scorecard) -> AlertNames:
    """Name the results about alerts, giving way to any of the card's own columns."""
    return AlertNames(*_giving_way(card, list(AlertNames._fields)))


def _giving_way(card: Scorecard, names: list[str]) -> list[str]:
    while {name.lower() for name in names} & {variable.lower() for variable in card.all_inputs}:
        names = [f"card_{name}" for name in names]
    return names
