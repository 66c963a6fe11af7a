import json
import math
import shutil
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoscore.export.code import javascript, python, typescript_declarations
from tests.card import more_scores
from tests.card.strategies import cards, edge_patients, mixed_patients, patients, rich_cards
from tests.export import examples
from tests.export.agreement import answers, odd_patients, required_only, rounded, some_cards, some_rich_cards

WELL = {"age": 30, "pulse": 70, "sbp": 120, "temp": 37, "oxygen": False, "arrival": "Car"}

# Patients arrive as pairs, with [text] for the numbers that JSON lacks and [] for undefined.
RUNNER = """
import { readFileSync } from "node:fs";
const value = (cell) => (Array.isArray(cell) ? (cell.length ? Number(cell[0]) : undefined) : cell);
const results = [];
for (const [at, patients] of JSON.parse(readFileSync(0)).entries()) {
  const { score } = await import(`./${at}.mjs`);
  results.push(patients.map((pairs) => {
    try {
      return score(Object.fromEntries(pairs.map(([name, cell]) => [name, value(cell)])));
    } catch (error) {
      return error.message;
    }
  }));
}
console.log(JSON.stringify(results));
"""


@pytest.fixture
def in_node(needs, tmp_path):
    node = needs(shutil.which("node"), "node")

    def sent(cell):
        return [json.dumps(cell)] if isinstance(cell, float) and not math.isfinite(cell) else cell

    def run(jobs):
        for at, (card, _) in enumerate(jobs):
            (tmp_path / f"{at}.mjs").write_text(javascript(card), encoding="utf-8")
        (tmp_path / "run.mjs").write_text(RUNNER)
        rows = [[[(name, sent(cell)) for name, cell in row.items()] for row in rows] for _, rows in jobs]
        done = subprocess.run(
            [node, tmp_path / "run.mjs"], input=json.dumps(rows).encode(), capture_output=True
        )
        assert not done.stderr.decode()
        return json.loads(done.stdout)

    return run


def python_score(card):
    module = {}
    exec(python(card).encode(), module)
    return module["score"]


def in_python(jobs):
    def attempt(score, patient):
        try:
            return score(patient)
        except ValueError as error:
            return str(error)

    return [[attempt(score, row) for row in rows] for card, rows in jobs for score in [python_score(card)]]


@pytest.fixture(params=["javascript", "python"])
def run(request):
    return request.getfixturevalue("in_node") if request.param == "javascript" else in_python


def check_results(card, rows, results):
    def risks(risk):
        keys = card.outcome.risk_keys
        return [risk and risk[key] for key in keys] if keys else [risk]

    for row, expected, result in zip(rows, answers(card, rows), results, strict=True):
        assert result["total"] == expected["total"], row
        assert rounded(risks(result["risk"])) == rounded(map(expected.get, card.outcome.risk_columns)), row
        assert result["alert"] == expected["alert"], row
        assert "; ".join(result["danger_signs"]) == expected["danger_signs"], row
        assert "; ".join(result["unchecked_signs"]) == expected["unchecked_signs"], row
        assert result["lowest_total"] == expected["lowest_total"], row
        assert result["highest_total"] == expected["highest_total"], row
        assert "; ".join(result["not_recorded"]) == expected["not_recorded"], row
        assert result["action"] == (expected.get("action") or None), row
        assert bool(result["refused"]) == bool(expected["refused"]), row


def test_every_edge_of_every_card_equals_the_library(run):
    jobs = [(card, edge_patients(card) + odd_patients(card)) for card in some_cards(16)]
    for card in (*some_rich_cards(8), examples.deepest(), more_scores.WELLS_DVT, more_scores.SOFA):
        mixed = mixed_patients(card)
        jobs += [
            (card, edge_patients(card) + mixed + odd_patients(card, 300)),
            (card, required_only(card, mixed)),
        ]
    for (card, rows), results in zip(jobs, run(jobs), strict=True):
        check_results(card, rows, results)


@settings(max_examples=30)
@given(st.data())
def test_python_equals_the_library_with_several_odd_values_at_once(data):
    card = data.draw(cards() | rich_cards())
    rows = data.draw(st.lists(patients(card), min_size=3, max_size=6))
    check_results(card, rows, in_python([(card, rows)])[0])


def test_a_result_in_full(run):
    card = examples.ward()
    [[result]] = run([(card, [WELL | {"age": None, "sbp": "79,5", "oxygen": " YES", "bed": 4}])])
    assert result == {
        "total": 11,
        "risk": card.risk_of(11).item(),
        "action": "High",
        "alert": True,
        "danger_signs": [],
        "unchecked_signs": [],
        "points": {"age": 2, "pulse": 0, "sbp": 6, "temp": 0, "oxygen": 3, "arrival": 0},
        "not_recorded": ["age"],
        "lowest_total": 9,
        "highest_total": 14,
        "refused": [],
    }


def test_refusals_are_worded_as_in_the_library(run):
    card = examples.by_hand()
    rows = [WELL | {"age": None, "pulse": "70 bpm", "temp": 98.6, "oxygen": "mask"}]
    [[result]] = run([(card, rows)])
    assert "; ".join(result["refused"]) == answers(card, rows)[0]["refused"]


def test_a_danger_sign_alerts_whatever_the_total_and_an_absent_one_is_named(run):
    well = examples.WELL_AT_BEDSIDE
    rows = [
        well,
        well | {"acvpu": "u", "gcs": 99},
        well | {"pulse": 30, "sbp": "low", "acvpu": "A", "gcs": 3},
    ]
    [results] = run([(examples.bedside(), rows)])
    keys = ("total", "alert", "action", "danger_signs", "unchecked_signs")
    assert [[result[key] for key in keys] for result in results] == [
        [0, False, "Low", [], ["acvpu", "gcs"]],
        [0, True, "Urgent review", ["Consciousness: V, P or U"], ["gcs"]],
        [None, True, "Urgent review", ["Heart rate 40 or less", "GCS 12 or less"], []],
    ]


def test_without_a_threshold_alert_is_never_false(run):
    well = examples.WELL_AT_BEDSIDE
    [results] = run([(examples.bedside(threshold=None), [well, well | {"acvpu": "u"}])])
    assert [result["alert"] for result in results] == [None, True]


def test_refusals_of_expressions_are_worded_as_in_the_library(run):
    card, well = examples.bedside(), examples.WELL_AT_BEDSIDE
    rows = [
        well | {"age": 15, "pulse": 999},
        well | {"pulse": 0, "sbp": 0},
        well | {"pulse": "<60", "age": "60+"},
    ]
    [results] = run([(card, rows)])
    assert ["; ".join(result["refused"]) for result in results] == [
        row["refused"] for row in answers(card, rows)
    ]


def test_the_declarations_mark_optional_inputs_and_name_the_items(snapshot):
    assert typescript_declarations(examples.bedside()) == snapshot


def test_keys_are_found_as_columns_are_and_an_absent_one_is_an_error(run, snapshot):
    rest = {name: value for name, value in WELL.items() if name != "pulse"}
    rows = [rest | {" Pulse": 130}, rest | {"puls": 130}, rest, rest | {"Pulse": 130, "PULSE": 70}]
    [[loose, misspelt, absent, unclear]] = run([(examples.ward(), rows)])
    assert loose["total"] == 3
    assert misspelt == absent
    assert [absent, unclear] == snapshot


def test_javascript_takes_neither_undefined_nor_an_object_nor_an_inherited_key_for_a_gap(in_node, snapshot):
    awkward = examples.awkward()
    jobs = [
        (examples.ward(), [WELL | {"pulse": []}, WELL | {"arrival": {}}]),
        (awkward, [{awkward.variables[0]: "a*"}]),
    ]
    [[undefined, not_a_value], [inherited]] = in_node(jobs)
    assert not_a_value["total"] is None
    assert [undefined, inherited] == snapshot


def test_python_reads_numpy_pandas_and_decimal_values():
    score = python_score(examples.ward())
    row = {"age": pd.NA, "pulse": np.int64(120), "sbp": Decimal("79.50"), "temp": np.float32(37.3)}
    row |= {"oxygen": np.True_, "arrival": pd.NaT}
    assert list(score(row)["points"].values()) == [2, 3, 6, 1, 3, 1]
    assert score(pd.Series(WELL))["total"] == 0


def test_python_needs_only_the_standard_library(tmp_path):
    (tmp_path / "ward.py").write_text(python(examples.ward(name="coding: rot13")), encoding="utf-8")
    program = f"import ward; print(ward.score({WELL | {'age': 80}})['total'])"
    assert subprocess.check_output([sys.executable, "-S", "-c", program], cwd=tmp_path).strip() == b"5"
