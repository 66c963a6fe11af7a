"""A card's rules for the exports that apply them: as plain data for an engine, or written out as formulas."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import asdict
from itertools import accumulate, pairwise
from typing import Any

from autoscore.card import wording
from autoscore.card.cells import AMBIGUOUS_NUMBER, NUMBER, NUMBER_WORDS
from autoscore.card.errors import listing
from autoscore.card.expressions import CountItem, HighestItem, RatioItem
from autoscore.card.inputs import Input, LevelInput, NumberInput
from autoscore.card.items import ColumnItem, Item, LevelItem
from autoscore.card.logic import AllOf, Among, AnyOf, Count, Quantity, Ratio, Recorded, Test, Value, Within
from autoscore.card.scorecard import Scorecard

# What `str.strip` removes. Other languages trim other characters.
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))

_SIGMA, _FINAL_SIGMA = "\u03c3", "\u03c2"
# Above every cut-off that a card can hold, and short enough for a language without exponents.
OVER_ZERO = 1e16
_LISTS_OF_TESTS = {AllOf: "all", AnyOf: "any", Count: "count"}

Rules = dict[str, Any]
# Questions, each with what follows if its answer is yes.
Cases = Sequence[tuple[str, str]]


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
        "number_words": list(NUMBER_WORDS.items()),
        "reading": {"number": NUMBER, "ambiguous": AMBIGUOUS_NUMBER, "spaces": SPACES},
    }


def _input_rules(read: Input) -> Rules:
    rules: Rules = {"variable": read.variable, "optional": read.optional, "gaps": sorted(gaps_of(read))}
    if isinstance(read, NumberInput):
        rules |= {"limits": read.limits, "codes": read.unknown_codes, "marks": [*map(tuple, read.marks)]}
        return rules | {"accepted": read.accepted_text}
    spellings: list[list[str]] = [[] for _ in range(len(read.levels) + 1)]
    for spelling, position in read.spellings.items():
        spellings[position].append(spelling)
    return rules | {"spellings": spellings[:-1], "other": read.other, "accepted": listing(read.levels)}


def gaps_of(read: Input) -> frozenset[str]:
    """Return the texts that an input takes for "not recorded"."""
    if isinstance(read, NumberInput):
        return frozenset(read.gaps)
    return frozenset(text for text, position in read.spellings.items() if position == len(read.levels))


def _item_rules(item: Item, names: Sequence[str]) -> Rules:
    rules: Rules = {
        "variable": item.variable,
        "kind": item.kind,
        "inputs": [names.index(name) for name in item.inputs],
        "points": item.band_points,
        "missing": item.missing,
    }
    if isinstance(item, LevelItem):
        rules["level_bands"] = [band for band, group in enumerate(item.groups) for _ in group]
    if isinstance(item, CountItem | HighestItem):
        rules["tests"] = [*map(_test_rules, item.tests)]
    return rules | {key: getattr(item, key) for key in ("edges", "ratio", "undefined") if hasattr(item, key)}


def _test_rules(test: Test | Quantity) -> Rules:
    match test:
        case Within(quantity, low, high):
            bounds = {"at_least": low, "below": high}
            return _test_rules(quantity) | {name: at for name, at in bounds.items() if at is not None}
        case Among(variable, positions):
            return {"variable": variable, "among": sorted(positions)}
        case Recorded() | Value():
            return asdict(test)
        case Ratio(numerator, denominator):
            return {"ratio": [numerator, denominator]}
        case AllOf(tests) | AnyOf(tests) | Count(tests):
            return {_LISTS_OF_TESTS[type(test)]: [*map(_test_rules, tests)]}


class Formulas(ABC):
    """Writes a card's tests, points and alerts for SQL, FHIRPath or a spreadsheet: a subclass supplies the syntax.

    A test is true, false or unknown, but not every language has a third value. So each test is written as two
    questions, `surely` and `possibly`. Nothing is ever negated, so a null may stand for no.
    """

    nothing: str

    def __init__(self, card: Scorecard) -> None:
        self.card, self.inputs = card, card.all_inputs

    @abstractmethod
    def value(self, variable: str) -> str:
        """An input's value, or the least that a limit allows. It is a gap if not recorded or refused."""

    def most(self, variable: str) -> str:
        """The most that an input can be. Only where it can be a limit, such as "<5", is this another formula."""
        return self.value(variable)

    @abstractmethod
    def among(self, variable: str, positions: Collection[int]) -> str:
        """Whether an input has one of the levels at these positions."""

    @abstractmethod
    def is_gap(self, formula: str) -> str: ...

    @abstractmethod
    def is_known(self, formula: str) -> str: ...

    @abstractmethod
    def join(self, operator: str, terms: Sequence[str]) -> str:
        """Two or more terms, joined by "AND", "OR" or "+"."""

    @abstractmethod
    def choose(self, cases: Cases, otherwise: str) -> str:
        """The result that goes with the first question whose answer is yes."""

    @abstractmethod
    def listed(self, entries: Cases) -> str:
        """The words of each entry whose question is answered yes, joined by "; "."""

    @abstractmethod
    def number(self, value: float) -> str: ...

    @abstractmethod
    def text(self, words: str) -> str: ...

    def compare(self, formula: str, sign: str, bound: float) -> str:
        """Whether a number is <, >= or <> a bound. For a gap, the answer must not be yes."""
        return f"{formula} {sign} {self.number(bound)}"

    def divide(self, top: str, bottom: str) -> str:
        return f"{top} / {bottom}"

    def all_of(self, *questions: str) -> str:
        return self.join("AND", questions) if len(questions) > 1 else questions[0]

    def any_of(self, *questions: str) -> str:
        return self.join("OR", questions) if len(questions) > 1 else questions[0]

    def banded(self, formula: str, edges: Sequence[float], results: Sequence[str]) -> str:
        """The result that follows the last edge at or below a number; `nothing` for a gap."""
        questions = [*(self.compare(formula, "<", edge) for edge in edges), self.is_known(formula)]
        return self.choose(list(zip(questions, results, strict=False)), self.nothing)

    def points(self, points: float | None) -> str:
        return self.nothing if points is None else self.number(points)

    def item_points(self, item: Item) -> str:
        """An item's points, given that none of its inputs is refused; `nothing` if there can be no total."""
        missing = self.points(item.missing)
        if not isinstance(item, CountItem | HighestItem) or item.missing is None:
            return self.look_up(item, [*map(self.number, item.band_points)], missing)
        lowest, highest = self.points_range(item)
        cases = [
            (self.all_of(limit, f"{lowest} < {highest}"), self.nothing)
            for limit in self.any_limit(*item.inputs)
        ]
        if item.missing <= item.min_points:
            return self.choose(cases, lowest) if cases else lowest
        cases += [(f"{lowest} > {missing}", lowest), (f"{highest} < {missing}", highest)]
        return self.choose(cases, missing)

    def look_up(self, item: Item, results: Sequence[str], if_gap: str) -> str:
        """The result that goes with an item's band; `nothing` for 0/0, or a limit that spans a cut-off."""
        refusals = [(limit, self.nothing) for limit in self.any_limit(*item.inputs)]
        if isinstance(item, CountItem | HighestItem):
            settled = " = ".join(self.points_range(item)), self._reached(item, results, surely=True)
            return self.choose([settled, *refusals], if_gap)
        gap = self.any_of(*(self.is_gap(self.value(name)) for name in item.inputs))
        if isinstance(item, RatioItem):
            banded = self.banded(self._ratio(item.quantity), item.edges, results)
            return self.choose([*refusals, (gap, if_gap)], banded)
        bands = zip(self._in_each_band(item), results, strict=False)
        return self.choose([(gap, if_gap), *bands], self.nothing)

    def points_range(self, item: CountItem | HighestItem) -> tuple[str, str]:
        """The points that an item surely reaches, and those that it possibly does."""
        points = [*map(self.number, item.band_points)]
        return self._reached(item, points, surely=True), self._reached(item, points, surely=False)

    def danger_signs(self) -> str:
        return self.listed([(self.surely(sign.test), sign.words) for sign in self.card.signs])

    def unchecked_signs(self, *, titles: bool = False) -> str:
        """List the inputs for want of whose exact value a danger sign is unknown."""
        entries = []
        for name, read in self.inputs.items():
            if tests := [sign.test for sign in self.card.signs if name in sign.variables]:
                limit = self.any_limit(name)
                question = self.any_of(self.is_gap(self.value(name)), *limit)
                # The usual sign compares one value, and is unknown whenever that is a gap.
                if limit or not any(
                    isinstance(test, Within) and test.quantity == Value(name) for test in tests
                ):
                    question = self.all_of(question, self.any_of(*map(self._unknown, tests)))
                entries.append((question, read.title if titles else name))
        return self.listed(entries)

    def action(self, total: str, danger: str) -> str:
        """What to do. Where the answer to `danger` is yes, only an action from the threshold upward stands."""
        card, urgent = self.card, wording.urgent_total(self.card)
        texts = {band.lowest: self.text(wording.action(band)) for band in card.actions}
        usual = self.banded(total, list(texts), [self.nothing, *texts.values()])
        cases = [
            (self.all_of(danger, self.compare(total, ">=", start)), texts[start])
            for start in reversed(texts)
            if urgent is not None and start >= urgent
        ]
        return self.choose([*cases, (danger, self.text(card.danger_action))], usual) if card.signs else usual

    def alert(self, total: str, danger: str, yes: str, no: str) -> str:
        threshold = self.card.threshold
        cases = [(danger, yes)] if self.card.signs else []
        if threshold:
            cases += [(self.compare(total, ">=", threshold.total), yes), (self.is_known(total), no)]
        return self.choose(cases, self.nothing) if cases else self.nothing

    def surely(self, test: Test) -> str:
        """Whether a test is true."""
        return self._holds(test, surely=True)

    def possibly(self, test: Test) -> str:
        """Whether a test is true or unknown."""
        return self._holds(test, surely=False)

    def _holds(self, test: Test, *, surely: bool) -> str:
        match test:
            case AllOf(tests) | AnyOf(tests):
                joined = self.all_of if isinstance(test, AllOf) else self.any_of
                return joined(*(self._holds(each, surely=surely) for each in tests))
            case Recorded(variable, recorded):
                return (self.is_known if recorded else self.is_gap)(self.value(variable))
            case Among(variable, positions):
                least, question = self.value(variable), self.among(variable, positions)
            case Within(quantity, low, high):
                least, most = self._span(quantity)
                ends = zip((least, most) if surely else (most, least), (">=", "<"), (low, high), strict=True)
                question = self.all_of(
                    *(self.compare(end, sign, at) for end, sign, at in ends if at is not None)
                )
                if isinstance(quantity, Count):
                    return question
        return question if surely else self.any_of(self.is_gap(least), question)

    def _unknown(self, test: Test) -> str:
        return self.choose([(self.surely(test), "0"), (self.possibly(test), "1")], "0") + " = 1"

    def any_limit(self, *names: str) -> list[str]:
        """Whether any of some inputs is a limit: one question, or none if they never are."""
        spans = [self._span(Value(name)) for name in names]
        questions = [f"{least} < {most}" for least, most in spans if least != most]
        return [self.any_of(*questions)] if questions else []

    def _span(self, quantity: Quantity) -> tuple[str, str]:
        match quantity:
            case Value(variable):
                return self.value(variable), self.most(variable)
            case Ratio():
                return self._ratio(quantity), self._ratio(quantity)
            case Count(tests):
                return self._count(tests, surely=True), self._count(tests, surely=False)

    def _ratio(self, ratio: Ratio) -> str:
        top, bottom = self.value(ratio.numerator), self.value(ratio.denominator)
        cases = [
            *((limit, self.nothing) for limit in self.any_limit(ratio.numerator, ratio.denominator)),
            (self.all_of(self.is_known(top), self.compare(bottom, "<>", 0)), self.divide(top, bottom)),
            (self.all_of(self.is_known(bottom), self.compare(top, "<>", 0)), self.number(OVER_ZERO)),
        ]
        return self.choose(cases, self.nothing)

    def _count(self, tests: Sequence[Test], *, surely: bool) -> str:
        ones = [self.choose([(self._holds(test, surely=surely), "1")], "0") for test in tests]
        return self.join("+", ones) if len(ones) > 1 else ones[0]

    def _in_each_band(self, item: ColumnItem) -> list[str]:
        name = item.variable
        if isinstance(item, LevelItem):
            ends = pairwise([0, *accumulate(map(len, item.groups))])
            questions = [self.among(name, range(*each)) for each in ends]
        else:
            bounds = pairwise([None, *item.edges, None]) if item.edges else ()
            questions = [self.surely(Within(Value(name), *each)) for each in bounds]
        # "Any other" level, or the one band of an item with no cut-off.
        return [*questions, self.is_known(self.value(name))]

    def _reached(self, item: CountItem | HighestItem, results: Sequence[str], *, surely: bool) -> str:
        """The result of the best band that an item surely reaches, or that it possibly does."""
        if isinstance(item, CountItem):
            count = self._count(item.tests, surely=surely)
            is_the_count = results == [str(number) for number in range(len(item.count) + 1)]
            return count if is_the_count else self.banded(count, item.edges, results)
        lines = sorted(zip(item.band_points, item.tests, results, strict=False), key=lambda line: -line[0])
        return self.choose(
            [(self._holds(test, surely=surely), result) for _, test, result in lines], results[-1]
        )


def opening_comment(card: Scorecard) -> list[str]:
    """Return the lines of the comment that opens a file of code."""
    lines = ["Made with autoscore. Export it again; do not edit it.", "", f"Card: {card.title}"]
    lines += [card.origin.warning] if card.origin.warning else []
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


def alert_names(card: Scorecard) -> list[str]:
    """Name the danger signs, the unchecked signs and the alert, likewise."""
    return _giving_way(card, ["danger_signs", "unchecked_signs", "alert"])


def _giving_way(card: Scorecard, names: list[str]) -> list[str]:
    while {name.lower() for name in names} & {variable.lower() for variable in card.all_inputs}:
        names = [f"card_{name}" for name in names]
    return names
