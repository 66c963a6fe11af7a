import re

import pandas as pd

from autoscore import Scorecard
from autoscore.export.edge_cases import edge_cases
from tests.export import examples
from tests.export.agreement import some_cards, some_rich_cards


def test_every_band_gap_and_refusal_is_covered():
    card = examples.ward()
    cases = edge_cases(card)
    for item in card.items:
        refusable = item.kind == "numeric" or item.other is None
        assert set(item.locate(cases[item.variable])) == set(range(item.n_bands + 1 + refusable))
    assert {37.2, 37.299, 37.3, 37.301, 24.999, 25, 45, 45.001, "<37.3", "39+", "?"} <= set(cases["temp"])
    assert set(cases["expected_total"].dropna()) == set(range(25))


def test_a_patient_named_for_a_total_has_it():
    for card in some_cards(5) + some_rich_cards(5):
        cases = edge_cases(card).set_index("test_case")["expected_total"].filter(regex="^a total of")
        assert [f"a total of {total:g}" for total in cases] == list(cases.index) != []


def test_moving_any_bound_of_a_condition_changes_an_expected_answer():
    card = examples.bedside()
    cases = edge_cases(card)
    text = card.to_json()
    bounds = list(re.finditer(r'"(?:at_most|at_least)": (\d+)', text))
    assert len(bounds) == 6
    for bound in bounds:
        moved = Scorecard.model_validate_json(
            f"{text[: bound.start(1)]}{int(bound[1]) + 1}{text[bound.end(1) :]}"
        )
        found = moved.explain(cases)
        signs = [
            table.str.count(r"[^;]+") for table in (found["danger_signs"], cases["expected_danger_signs"])
        ]
        assert not (found["total"].equals(cases["expected_total"]) and signs[0].equals(signs[1])), bound


def test_a_ratio_is_tried_on_its_cut_off_and_over_zero():
    cases = edge_cases(examples.bedside())
    pairs = set(zip(*(pd.to_numeric(cases[name], errors="coerce") for name in ("pulse", "sbp")), strict=True))
    assert {(90, 100), (0, 0)} <= pairs
    assert any(sbp > 0 and 0.8998 < pulse / sbp < 0.9 for pulse, sbp in pairs)
