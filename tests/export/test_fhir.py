import json

import fhirpathpy
import pytest
from fhir.resources.R4B.questionnaire import Questionnaire
from fhirpathpy.models import models

from autoscore import Scorecard
from autoscore.export.fhir import questionnaire
from tests.card.strategies import edge_patients, mixed_patients, plain_cells
from tests.export import examples
from tests.export.agreement import answers, check, rounded, some_cards, some_rich_cards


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
            value = value if value is None or item["type"] in ("string", "boolean") else float(value)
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


def filled_in(card, rows):
    """Leave out the empty forms, which the library would score."""
    return [row for row in rows if any(row[name] is not None for name in card.variables or row)]


def cells(item):
    if item.kind == "levels":
        return [*item.levels, "any other" if "any other" not in item.levels else "any other level", None]
    return [
        *plain_cells(item)[::2],
        *(end + step for end in item.accepted if end is not None for step in (0, -0.01, 0.01)),
        None,
    ]


@pytest.mark.parametrize("at", range(8))
def test_totals_and_risks_equal_the_library(at):
    card = some_cards(5)[at]
    Questionnaire.model_validate_json(questionnaire(card))
    fill, rows = form(card), filled_in(card, edge_patients(card, cells))
    results = [fill({name: answer(cell) for name, cell in row.items()}) for row in rows]
    check(
        card,
        rows,
        [[result.get(name) for name in ("total", *card.outcome.risk_columns)] for result in results],
    )


@pytest.mark.parametrize("at", range(5))
def test_expressions_and_signs_equal_the_library(at):
    # The engine is slow to parse, so of the generated cards it gets the shortest.
    bedside, news2, *generated = some_rich_cards(8)
    card = [bedside, news2, *sorted(generated, key=lambda card: len(questionnaire(card)))][at]
    Questionnaire.model_validate_json(questionnaire(card))
    rows = mixed_patients(card, 12)
    refusable = [name for name, read in card.all_inputs.items() if not getattr(read, "other", False)]
    rows += [
        row | {name: "no such code" if card.all_inputs[name].kind == "levels" else -999}
        for row, name in zip(rows, refusable[:5], strict=False)
    ]
    fill, rows = form(card), filled_in(card, rows)
    for row, expected in zip(rows, answers(card, rows), strict=True):
        found = fill({name: answer(cell) for name, cell in row.items()})
        for name in ("total", "alert"):
            assert found.get(name) == expected[name], row
        for name in ("danger_signs", "unchecked_signs"):
            assert (found.get(name) or "") == expected[name], row
        assert (found.get("total_action") or "").partition(":")[0] == expected.get("action", ""), row
        for name in card.outcome.risk_columns:
            shown = None if expected["danger_signs"] else expected.get(name)
            assert rounded([found.get(name)]) == rounded([shown]), row


def test_a_danger_sign_comes_first_with_no_low_risk_or_routine_action_beside_it():
    fill = form(examples.bedside())
    well = {name: answer(cell) for name, cell in examples.WELL_AT_BEDSIDE.items()}
    assert fill(well)["total_action"] == "Low: Usual care."
    assert list(fill(well | {"gcs": answer(3)}).items()) == [
        ("danger_signs", "GCS 12 or less"),
        ("unchecked_signs", "acvpu"),
        ("total", 0),
        ("risk", None),
        ("total_action", "Urgent review"),
        ("alert", True),
    ]
    assert fill({"gcs": answer(15)})["total"] is None
    assert fill(well | {"pulse": answer(0), "sbp": answer(0)})["total"] is None
    assert fill(well | {"sbp": answer(0)})["total"] == 1.5
    assert fill(well | {"age": answer(15)})["total"] is None


def test_an_answer_that_is_not_an_option_gives_no_total():
    fill = form(Scorecard(items=[examples.ward().item("arrival")]))
    assert fill({"arrival": answer("Ambulance")}) == {"total": 4}
    assert fill({}) == {"total": None}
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
