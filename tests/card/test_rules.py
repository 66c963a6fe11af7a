"""The rules of a card, on generated cards and patients."""

import re
from decimal import Decimal

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from autoscore import Scorecard
from autoscore.card.display import risk_lines
from autoscore.card.risk import percent
from tests.card.strategies import as_frame, cards, numeric_items, patients, plain_cells


@given(st.data())
def test_a_patient_scores_the_same_alone_and_in_a_batch(data):
    card = data.draw(cards())
    rows = data.draw(st.lists(patients(card), min_size=2, max_size=5))
    batch = card.explain(as_frame(rows).iloc[:, ::-1])
    for position, row in enumerate(rows):
        alone = card.explain(row)
        assert alone["total"].tolist() == batch["total"].iloc[[position]].tolist()


@given(card=cards())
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
    card = data.draw(cards())
    whole = {item.variable: data.draw(st.sampled_from(plain_cells(item))) for item in card.items}
    gaps = data.draw(st.sets(st.sampled_from(card.variables)))
    partial = card.explain(whole | dict.fromkeys(gaps)).iloc[0]
    assert partial["lowest_total"] <= card.total(whole).item() <= partial["highest_total"]


@given(cards(), st.integers(2, 30))
def test_the_printed_risk_table_covers_every_total_once_with_its_own_risk_and_action(card, most):
    lines = risk_lines(card, most)
    covered = [total for line in lines for total in range(line.lowest, line.highest + 1)]
    assert covered == (list(range(card.max_total + 1)) if card.risk_table or card.actions else [])
    for line in lines:
        assert card.action_of(line.lowest) == card.action_of(line.highest) == line.action
        if card.risk_table:
            assert line.risks[-1].startswith(percent(card.risk_of(line.lowest)[0, -1]))
            assert line.risks[-1].endswith(percent(card.risk_of(line.highest)[0, -1]))
