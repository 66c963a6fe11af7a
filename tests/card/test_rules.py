"""The rules of a card, on generated cards and patients."""

import re
from decimal import Decimal

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from autoscore import Scorecard
from autoscore.card.display import risk_lines
from autoscore.card.risk import percent
from tests.card.strategies import (
    as_frame,
    cards,
    input_cells,
    mixed_patients,
    numeric_items,
    patients,
    rich_cards,
)

ANY_CARD = cards() | rich_cards()


@given(st.data())
def test_a_patient_scores_the_same_alone_and_in_a_batch(data):
    card = data.draw(ANY_CARD)
    rows = data.draw(st.lists(patients(card), min_size=2, max_size=5))
    batch = card.explain(as_frame(rows).iloc[:, ::-1])
    for position, row in enumerate(rows):
        in_batch = batch.iloc[[position]].reset_index(drop=True)
        pd.testing.assert_frame_equal(card.explain(as_frame([row])), in_batch)
        assert card.explain(row)["total"].tolist() == in_batch["total"].tolist()


@given(card=ANY_CARD)
def test_a_card_is_identical_after_saving_and_loading(tmp_path_factory, card):
    path = tmp_path_factory.mktemp("card") / "card.json"
    card.save(path)
    assert Scorecard.load(path) == card
    assert Scorecard.load(path).version == card.version


def printed_band_holds(text, value):
    """Read a band as a nurse would, from its words alone."""
    numbers = [Decimal(number) for number in re.findall(r"(?<![\d.])-?[\d.]+", text)]
    if text.endswith("or less"):
        return value <= numbers[0]
    if text.endswith("or more"):
        return value >= numbers[0]
    if "under" in text:
        return value < numbers[-1] and (len(numbers) == 1 or value >= numbers[0])
    return numbers[0] <= value <= numbers[-1]


@given(numeric_items())
def test_each_recorded_value_is_in_exactly_one_printed_band_which_is_the_one_applied(item):
    step = Decimal(1).scaleb(-(item.decimals or 0))
    values = [Decimal(str(cut)).quantize(step) + offset * step for cut in item.cuts for offset in (-1, 0, 1)]
    for value in values:
        if item.limits[0] <= float(value) <= item.limits[1]:
            holding = [at for at, band in enumerate(item.bands) if printed_band_holds(band.text, value)]
            assert holding == item.locate(pd.Series([float(value)])).tolist()


@given(st.data())
def test_filling_a_gap_gives_a_total_within_the_stated_range(data):
    card = data.draw(ANY_CARD)
    whole = {name: data.draw(st.sampled_from(input_cells(card, name))) for name in card.all_inputs}
    gaps = data.draw(st.sets(st.sampled_from(list(whole)))) - blanks_that_mean_something(card)
    result = card.explain(as_frame([whole, whole | dict.fromkeys(gaps)]))
    if pd.notna(total := result["total"][0]):
        assert result["lowest_total"][1] <= total <= result["highest_total"][1]


def blanks_that_mean_something(card):
    """Return the inputs whose blank is itself an answer, and not a gap."""

    def walk(condition):
        if condition.recorded is not None or condition.otherwise:
            yield from condition.variables
        for member in (*condition.all, *condition.any, *condition.count):
            yield from walk(member)

    asked = {name for item in card.items for each in getattr(item, "conditions", ()) for name in walk(each)}
    return asked | {
        name for name, each in card.all_inputs.items() if each.optional or getattr(each, "assumed", None)
    }


@given(rich_cards())
def test_a_total_lies_between_its_lowest_and_highest_and_within_the_cards_range(card):
    result = card.explain(as_frame(mixed_patients(card))).dropna(subset="total")
    assert result["total"].between(result["lowest_total"], result["highest_total"]).all()
    assert set(result["lowest_total"]) | set(result["highest_total"]) <= set(card.possible_totals)
    complete = result[result["not_recorded"] == ""]
    assert (complete["lowest_total"] == complete["highest_total"]).all()


@given(rich_cards())
def test_danger_signs_change_no_total_or_risk_and_always_alert(card):
    read = {name for item in card.items for name in item.inputs} | set(
        card.scope.variables if card.scope else ()
    )
    without = card.replace(danger_signs=(), inputs=[each for each in card.inputs if each.variable in read])
    table = as_frame(mixed_patients(card))
    result, plain = card.explain(table), without.explain(table)
    same = plain.columns.difference(["action", "alert", "danger_signs", "unchecked_signs"])
    pd.testing.assert_frame_equal(result[same], plain[same])
    danger = result[result["danger_signs"] != ""]
    assert danger["alert"].tolist() == [True] * len(danger)
    assert not {"", "Watch"} & set(danger.get("action", ()))


@given(st.data())
def test_values_that_are_already_read_are_banded_as_their_cells_are(data):
    card = data.draw(ANY_CARD)
    tally = card.tally(as_frame(data.draw(st.lists(patients(card), min_size=3, max_size=6))))
    for position, item in enumerate(card.items):
        found = item.look_up({name: tally.span(name) for name in item.inputs})
        assert found.bands.tolist() == tally.bands[position].tolist()
        assert found.points.tolist() == tally.item_points(position).tolist()


@given(ANY_CARD, st.integers(2, 30))
def test_the_printed_risk_table_covers_every_total_once_with_its_own_risk_and_action(card, most):
    lines = risk_lines(card, most)
    covered = [
        total for line in lines for total in card.reachable_totals if line.lowest <= total <= line.highest
    ]
    assert covered == (card.reachable_totals if card.risk_table or card.actions else [])
    for line in lines:
        assert card.action_of(line.lowest) == card.action_of(line.highest) == line.action
        if card.risk_table:
            assert line.risks[-1].startswith(percent(card.risk_of(line.lowest)[0, -1]))
            assert line.risks[-1].endswith(percent(card.risk_of(line.highest)[0, -1]))
