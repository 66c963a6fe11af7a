import json

import fhirpathpy
import pytest
from fhir.resources.R4B.questionnaire import Questionnaire
from fhirpathpy.models import models

from autoscore import Scorecard
from autoscore.export.fhir import questionnaire
from tests.card.strategies import edge_patients, plain_cells
from tests.export import examples
from tests.export.agreement import check, some_cards


def form(card):
    """Return a function that fills in the calculated items, as a form filler does."""
    resource = json.loads(questionnaire(card))
    calculated = [
        (item, fhirpathpy.compile(item["extension"][0]["valueExpression"]["expression"], models["r4"]))
        for item in resource["item"]
        if item.get("readOnly")
    ]

    def fill(answers):
        items = [
            {"linkId": name} | ({"answer": [answer]} if answer else {}) for name, answer in answers.items()
        ]
        response, results = {"resourceType": "QuestionnaireResponse", "item": items}, {}
        for item, expression in calculated:
            [value] = expression(response, {"resource": response}) or [None]
            value = value if value is None or item["type"] == "string" else float(value)
            results[item["linkId"]] = value
            if value is not None:
                items.append({"linkId": item["linkId"], "answer": [{f"value{item['type'].title()}": value}]})
        return results

    return fill


def answer(cell):
    return (
        None
        if cell is None
        else {"valueCoding": {"code": cell}}
        if isinstance(cell, str)
        else {"valueDecimal": cell}
    )


def cells(item):
    if item.kind == "levels":
        return [*item.levels, "any other" if "any other" not in item.levels else "any other level", None]
    return [
        *plain_cells(item)[::2],
        *(end + step for end in item.accepted if end is not None for step in (0, -0.01, 0.01)),
        None,
    ]


@pytest.mark.parametrize("at", range(12))
def test_totals_and_risks_equal_the_library(at):
    card = some_cards(8)[at]
    Questionnaire.model_validate_json(questionnaire(card))
    fill, rows = form(card), edge_patients(card, cells)
    results = [fill({name: answer(cell) for name, cell in row.items()}) for row in rows]
    check(
        card,
        rows,
        [[result.get(name) for name in ("total", *card.outcome.risk_columns)] for result in results],
    )


def test_an_answer_that_is_not_an_option_gives_no_total():
    fill = form(Scorecard(items=[examples.ward().item("arrival")]))
    assert fill({"arrival": answer("Ambulance")}) == {"total": 4}
    assert fill({}) == {"total": 1}
    assert fill({"arrival": answer("ambulance")}) == {"total": None}
    assert fill({"arrival": {"valueString": "Ambulance"}}) == {"total": None}


def test_the_action_follows_the_total():
    card = examples.awkward()
    results = form(card)({"__proto__": answer(5)})
    assert results["total_action"] == f"=1+1: {card.actions[0].action}"


def test_levels_that_differ_only_in_inner_spaces_keep_codes_of_their_own():
    card = Scorecard(items=[{"variable": "x", "groups": [["a  b"], ["a b"]], "points": [0, 2]}])
    options = json.loads(questionnaire(card))["item"][0]["answerOption"]
    assert [form(card)({"x": {"valueCoding": option["valueCoding"]}})["total"] for option in options] == [
        0,
        2,
    ]


def test_a_question_states_its_unit_range_and_whether_it_is_needed():
    age = json.loads(questionnaire(examples.by_hand()))["item"][0]
    assert (age["text"], age["type"], age["required"]) == ("Age (years)", "decimal", True)
    assert [each.get("valueDecimal", each.get("valueCoding")) for each in age["extension"]] == [
        0,
        120,
        {"display": "years"},
    ]
