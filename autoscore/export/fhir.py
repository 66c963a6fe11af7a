"""The card as a FHIR R4 Questionnaire whose total and risk are calculated in FHIRPath."""

import json
import uuid
from collections.abc import Sequence
from typing import Any

from autoscore.card import wording
from autoscore.card.cells import number_text
from autoscore.card.items import Item, LevelItem, NumericItem
from autoscore.card.scorecard import Scorecard
from autoscore.export.rules import result_names

_CORE = "http://hl7.org/fhir/StructureDefinition/"
_CALCULATED = "http://hl7.org/fhir/uv/sdc/StructureDefinition/sdc-questionnaire-calculatedExpression"
_NOTHING = "{}"
_ESCAPES = str.maketrans({"'": "\\u0027", "\n": "\\n", "\r": "\\r", "\t": "\\t"})
# Some engines misread a backslash that stands before a letter or a closing quote.
_BACKSLASH = r"'\\ '.substring(0, 1)"

Element = dict[str, Any]


def questionnaire(card: Scorecard) -> str:
    """Return the resource as JSON. Each item's `linkId` is its column name.

    The total has no answer where a value is out of range or not among the options.
    """
    total, *risks = result_names(card)
    results = [_calculated(total, "Total", "integer", " + ".join(map(_points, card.items)))]
    starts = [row.total for row in card.risk_table[1:]]
    for position, name in enumerate(risks if card.risk_table else ()):
        values = [_decimal(row.risks[position]) for row in card.risk_table]
        text = f"{card.outcome.risk_headings[position]} (probability)"
        results.append(_calculated(name, text, "decimal", _each(total, _steps(starts, values))))
    if card.actions:
        texts = [_string(wording.action(band)) for band in card.actions]
        steps = _steps([band.lowest for band in card.actions], [_NOTHING, *texts])
        results.append(_calculated(f"{total}_action", "Action", "string", _each(total, steps)))
    about = [f"{name}: {text}." for name, text in wording.facts(card)]
    resource = {
        "resourceType": "Questionnaire",
        "id": f"score-{card.version}",
        "url": uuid.uuid5(uuid.NAMESPACE_OID, card.version).urn,
        "version": card.version,
        "title": wording.one_line(card.title) or "Score",
        "status": "draft",
        "subjectType": ["Patient"],
        "description": wording.markdown_text(" ".join([*about, wording.alert(card), wording.CAUTION])),
        "item": [*map(_question, card.items), *results],
    }
    return json.dumps(resource, indent=2, ensure_ascii=False) + "\n"


def _question(item: Item) -> Element:
    question = {"linkId": item.variable, "text": item.heading, "required": item.missing is None}
    if isinstance(item, LevelItem):
        options = [
            {
                "extension": [{"url": f"{_CORE}ordinalValue", "valueDecimal": points}],
                "valueCoding": {"code": code, "display": text},
            }
            for code, (text, points) in _options(item).items()
        ]
        return question | {"type": "choice", "answerOption": options}
    extensions: list[Element] = [
        {"url": _CORE + name, "valueDecimal": end}
        for name, end in zip(("minValue", "maxValue"), item.accepted, strict=True)
        if end is not None
    ]
    if item.unit.strip():
        extensions.append({"url": f"{_CORE}questionnaire-unit", "valueCoding": {"display": item.unit}})
    return question | {"type": "decimal"} | ({"extension": extensions} if extensions else {})


def _options(item: LevelItem) -> dict[str, tuple[str, int]]:
    """Return the words and the points of each code. A code is its level, with single spaces only."""
    choices = wording.choices([item])
    bands = item.locate_levels([level for level, _ in choices])
    options: dict[str, tuple[str, int]] = {}
    for (level, text), band in zip(choices, bands, strict=False):
        code = wording.one_line(level)
        while not code or code in options or (code != level and code in item.levels):
            code += "_"
        options[code] = (text, item.band_points[band])
    return options


def _calculated(link: str, text: str, kind: str, expression: str) -> Element:
    value = {"language": "text/fhirpath", "expression": expression}
    extension = [{"url": _CALCULATED, "valueExpression": value}]
    return {"linkId": link, "text": text, "type": kind, "readOnly": True, "extension": extension}


def _points(item: Item) -> str:
    """An empty result empties the whole sum, where `sum()` would count it as zero."""
    banded = _ranges(item) if isinstance(item, NumericItem) else _levels(item)
    missing = _NOTHING if item.missing is None else item.missing
    return f"iif({_answer(item.variable)}.empty(), {missing}, {_each(item.variable, banded)})"


def _ranges(item: NumericItem) -> str:
    steps = _steps(item.edges, [str(points) for points in item.points])
    outside = [
        f"$this {sign} {number_text(end)}"
        for sign, end in zip("<>", item.accepted, strict=True)
        if end is not None
    ]
    return f"iif({' or '.join(outside)}, {_NOTHING}, {steps})" if outside else steps


def _levels(item: LevelItem) -> str:
    codes: dict[int, list[str]] = {}
    for code, (_, points) in _options(item).items():
        codes.setdefault(points, []).append(_string(code))
    branches = (f"iif($this.code in {_union(members)}, {points}, " for points, members in codes.items())
    return "".join(branches) + _NOTHING + ")" * len(codes)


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


def _each(link: str, expression: str) -> str:
    return f"{_answer(link)}.select({expression})"


def _answer(link: str) -> str:
    return f"%resource.item.where(linkId = {_string(link)}).answer.value"


def _decimal(value: float) -> str:
    text = number_text(value)
    return text if "." in text else f"{text}.0"


def _string(text: str) -> str:
    literals = [f"'{piece.translate(_ESCAPES)}'" for piece in text.split("\\")]
    return literals[0] if len(literals) == 1 else f"({f' + {_BACKSLASH} + '.join(literals)})"
