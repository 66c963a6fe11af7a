import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoscore import Scorecard
from autoscore.data.outcomes import Binary
from autoscore.evaluate.stability import Applied, Rebuilt, instability_table, resample, selection_table


def card(variable, low, high):
    return Scorecard(
        items=[{"variable": variable, "cuts": [1], "points": [0, 1]}],
        risk_table=[{"total": 0, "risk": low}, {"total": 1, "risk": high}],
        threshold={"total": 1},
    )


@given(st.lists(st.integers(1, 4), min_size=2, max_size=20), st.integers(0, 200))
def test_a_resample_draws_whole_patients(visits, number):
    patients = np.random.default_rng(0).permutation(np.repeat(np.arange(len(visits)), visits))
    times = np.bincount(resample(len(patients), patients, 0, number), minlength=len(patients))
    per_patient = [set(times[patients == each]) for each in range(len(visits))]
    assert all(len(each) == 1 for each in per_patient)
    assert sum(each.pop() for each in per_patient) == len(visits)


def test_instability_and_selection_in_a_worked_example():
    """Of ten patients at total 0, the second card moves four up; three patients at total 1 are too few to show."""
    totals = np.array([0] * 10 + [1] * 3, np.int16)
    moved = np.array([1] * 4 + [0] * 6 + [1] * 3, np.int16)
    observed, rows = Binary(np.arange(13) % 3 == 0), np.arange(13)
    original = card("age", 0.1, 0.5)
    signed = np.arange(13) == 0  # One of the four alerts on every card, by a danger sign.
    first = Applied(original, totals, (totals > 0) | signed)
    rebuilt = [
        Rebuilt.of(first._replace(card=card("age", 0.1, 0.6)), rows, first, observed),
        Rebuilt.of(Applied(card("pulse", 0.2, 0.7), moved, (moved > 0) | signed), rows, first, observed),
    ]
    (line,) = instability_table(original, totals, rebuilt).to_dict("records")
    assert (line["total"], line["n"], line["risk"]) == (0, 10, 0.1)
    assert [line[band] for band in ("p2.5", "p25", "p75", "p97.5")] == [0.1, 0.1, 0.2, 0.7]
    assert line["mean_change"] == pytest.approx((6 * 0.1 + 4 * 0.6) / 20)
    assert line["reclassified"] == 3 / 20
    chosen = selection_table(original, {"sex": "Sex", "age": "Age", "pulse": "Pulse"}, rebuilt)
    assert chosen[["variable", "on_card", "share"]].to_numpy().tolist() == [
        ["age", True, 0.5],
        ["pulse", False, 0.5],
        ["sex", False, 0.0],
    ]
