"""The card as a FHIR R4 Questionnaire whose results are calculated in FHIRPath."""

import json
import uuid
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from autoscore.card import wording
from autoscore.card.cells import number_text
from autoscore.card.expressions import RatioItem
from autoscore.card.inputs import Input, LevelInput
from autoscore.card.items import ColumnItem, Item, LevelItem, NumericItem
from autoscore.card.scorecard import Scorecard
from autoscore.card.wording import WORDS
from autoscore.export.rules import Cases, Formulas, alert_names, result_names

_CORE = "http://hl7.org/fhir/StructureDefinition/"
_CALCULATED = "http://hl7.org/fhir/uv/sdc/StructureDefinition/sdc-questionnaire-calculatedExpression"
_NOTHING = "{}"
_ESCAPES = str.maketrans({"'": "\\u0027", "\n": "\\n", "\r": "\\r", "\t": "\\t"})
# Some engines misread a backslash that stands before a letter or a closing quote.
_BACKSLASH = r"'\\ '.substring(0, 1)"

Element = dict[str, Any]


def questionnaire(card: Scorecard) -> str:
    """Return the resource as JSON. Each question's `linkId` is its column name.

    The total has no answer on an empty form, or where a value is out of range or not among the options.
    """
    write = _FhirPath(card)
    about = [f"{name}: {text}." for name, text in wording.facts(card)]
    questions = [_question(card, read) for read in card.all_inputs.values()]
    resource = {
        "resourceType": "Questionnaire",
        "id": f"score-{card.version}",
        "url": uuid.uuid5(uuid.NAMESPACE_OID, card.version).urn,
        "version": card.version,
        "title": wording.one_line(card.title) or "Score",
        "status": "draft",
        "subjectType": ["Patient"],
        "description": wording.markdown_text(
            wording.sentences(card.origin.warning, *about, wording.alert(card), WORDS.caution)
        ),
        "item": [*questions, *_results(card, write)],
    }
    return json.dumps(resource, indent=2, ensure_ascii=False) + "\n"


def _question(card: Scorecard, read: Input) -> Element:
    needed = any(
        isinstance(item, ColumnItem | RatioItem) and item.missing is None and read.variable in item.inputs
        for item in card.items
    )
    question: Element = {"linkId": read.variable, "text": read.heading, "required": needed}
    if read.loinc.strip():
        question["code"] = [{"system": "http://loinc.org", "code": wording.one_line(read.loinc)}]
    if isinstance(read, LevelInput):
        return question | {"type": "choice", "answerOption": list(_answer_options(card, read))}
    extensions: list[Element] = [
        {"url": _CORE + name, "valueDecimal": end}
        for name, end in zip(("minValue", "maxValue"), read.accepted, strict=True)
        if end is not None
    ]
    if read.unit.strip():
        extensions.append({"url": f"{_CORE}questionnaire-unit", "valueCoding": {"display": read.unit}})
    return question | {"type": "decimal"} | ({"extension": extensions} if extensions else {})


def _answer_options(card: Scorecard, read: LevelInput) -> Iterator[Element]:
    """An option carries its points where the question is an item by itself."""
    items = [item for item in card.items if isinstance(item, LevelItem) and item.variable == read.variable]
    for code, (text, position) in _options(read).items():
        option: Element = {"valueCoding": {"code": code, "display": text}}
        for item in items:
            points = item.look_up({read.variable: np.array([position], float)}).points.item()
            option["extension"] = [{"url": f"{_CORE}ordinalValue", "valueDecimal": points}]
        yield option


def _options(read: LevelInput) -> dict[str, tuple[str, int]]:
    """Return the words and the level's position for each code. A code is its level, with single spaces only."""
    choices = wording.choices([read])
    positions = read.read_levels([level for level, _ in choices])
    options: dict[str, tuple[str, int]] = {}
    for (level, text), position in zip(choices, positions, strict=False):
        code = wording.one_line(level)
        while not code or code in options or (code != level and code in read.levels):
            code += "_"
        options[code] = (text, int(position))
    return options


def _results(card: Scorecard, write: "_FhirPath") -> Iterator[Element]:
    """Yield the calculated items, danger signs first. Each may read those before it."""
    name, *risks = result_names(card)
    signs, unchecked, alert = alert_names(card)
    total, danger = _answer(name), write.is_known(_answer(signs))
    if card.signs:
        yield _calculated(signs, WORDS.danger_signs, "string", write.danger_signs())
        yield _calculated(unchecked, WORDS.unchecked_signs, "string", write.unchecked_signs())
    yield _calculated(name, WORDS.total, "integer" if card.step == 1 else "decimal", write.total())
    starts = [row.total for row in card.risk_table[1:]]
    for at, column in enumerate(risks if card.risk_table else ()):
        risk = write.banded(total, starts, [_decimal(row.risks[at]) for row in card.risk_table])
        risk = write.choose([(danger, _NOTHING)], risk) if card.signs else risk
        yield _calculated(column, f"{card.outcome.risk_headings[at]} (probability)", "decimal", risk)
    if card.actions or card.signs:
        yield _calculated(f"{name}_action", WORDS.action, "string", write.action(total, danger))
    if card.signs or card.threshold:
        yield _calculated(alert, WORDS.alert, "boolean", write.alert(total, danger, "true", "false"))


def _calculated(link: str, text: str, kind: str, expression: str) -> Element:
    value = {"language": "text/fhirpath", "expression": expression}
    extension = [{"url": _CALCULATED, "valueExpression": value}]
    return {"linkId": link, "text": text, "type": kind, "readOnly": True, "extension": extension}


class _FhirPath(Formulas):
    """A card's formulas over the answers of a QuestionnaireResponse. A gap is an empty collection."""

    nothing = _NOTHING

    def value(self, variable: str) -> str:
        read = self.inputs[variable]
        if isinstance(read, LevelInput):
            return f"{_answer(variable)}.code.where($this in {_union([*map(_string, _options(read))])})"
        ends = zip((">=", "<="), read.accepted, strict=True)
        inside = [f"$this {sign} {self.number(end)}" for sign, end in ends if end is not None]
        return f"{_answer(variable)}.where({' and '.join(inside)})" if inside else _answer(variable)

    def among(self, variable: str, positions: Collection[int]) -> str:
        read = self.inputs[variable]
        assert isinstance(read, LevelInput)
        codes = [_string(code) for code, (_, at) in _options(read).items() if at in positions]
        return f"({_answer(variable)}.code in {_union(codes)})"

    def is_gap(self, formula: str) -> str:
        return f"{formula}.empty()"

    def is_known(self, formula: str) -> str:
        return f"{formula}.exists()"

    def join(self, operator: str, terms: Sequence[str]) -> str:
        return "(" + f" {operator.lower()} ".join(terms) + ")"

    def choose(self, cases: Cases, otherwise: str) -> str:
        opened = "".join(f"iif({question}, {result}, " for question, result in cases)
        return opened + otherwise + ")" * len(cases)

    def listed(self, entries: Cases) -> str:
        pieces = [self.choose([(question, _string(f"; {words}"))], "''") for question, words in entries]
        return f"{self.join('+', pieces)}.substring(2)"

    def text(self, words: str) -> str:
        return _string(words)

    def banded(self, formula: str, edges: Sequence[float], results: Sequence[str]) -> str:
        return f"{formula}.select({_steps(edges, results)})"

    def number(self, value: float) -> str:
        """An integer has only 32 bits."""
        return number_text(value) if abs(value) < 2**31 else _decimal(value)

    def compare(self, formula: str, sign: str, bound: float) -> str:
        return super().compare(formula, sign.replace("<>", "!="), bound)

    def total(self) -> str:
        """An item with no points empties the whole sum, where `sum()` would count it as zero."""
        asked = self.card.variables or list(self.inputs)
        # An empty form would look like a patient at low risk.
        answered = f"%resource.item.where(linkId in {_union([*map(_string, asked)])}).answer.value"
        needs = [self.is_known(answered)]
        if self.card.scope:
            needs.append(self.possibly(self.card.scope.test))
        return self.choose([(self.all_of(*needs), " + ".join(map(self._points, self.card.items)))], _NOTHING)

    def _points(self, item: Item) -> str:
        if isinstance(item, NumericItem):  # The same as `item_points`, in a fraction of the length.
            points = self.banded(self.value(item.variable), item.edges, [*map(self.number, item.points)])
            return self.choose([(self.is_gap(_answer(item.variable)), self.points(item.missing))], points)
        refusals = [
            self.all_of(self.is_known(_answer(name)), self.is_gap(self.value(name))) for name in item.inputs
        ]
        return self.choose([(self.any_of(*refusals), _NOTHING)], self.item_points(item))


def _union(members: Sequence[str]) -> str:
    """Nest a long list in halves, as parsers recurse once for each `|`."""
    half = len(members) // 2
    return "(" + " | ".join(members if half < 10 else map(_union, (members[:half], members[half:]))) + ")"


def _steps(edges: Sequence[float], values: Sequence[str]) -> str:
    """Choose the value that follows the last edge at or below `$this`, by halving."""
    if not edges:
        return values[0]
    half = len(edges) // 2
    below, above = _steps(edges[:half], values[: half + 1]), _steps(edges[half + 1 :], values[half + 1 :])
    return f"iif($this < {number_text(edges[half])}, {below}, {above})"


def _answer(link: str) -> str:
    return f"%resource.item.where(linkId = {_string(link)}).answer.value"


def _decimal(value: float) -> str:
    text = number_text(value)
    return text if "." in text else f"{text}.0"


def _string(text: str) -> str:
    literals = [f"'{piece.translate(_ESCAPES)}'" for piece in text.split("\\")]
    return literals[0] if len(literals) == 1 else f"({f' + {_BACKSLASH} + '.join(literals)})"
