"""The cards that every engine is run on, and the library's answers."""

from functools import cache
from unicodedata import normalize

import numpy as np
import pandas as pd

from autoscore import published
from tests.card.strategies import as_frame, cards, input_cells, mixed_patients, rich_cards, sample
from tests.export import examples


@cache
def some_cards(count):
    """Each kind of card, the awkward one, and `count` generated ones."""
    fixed = [examples.ward(), examples.by_hand(), examples.awkward(), examples.every_level()]
    return fixed + sample(cards(), count)


@cache
def some_rich_cards(count):
    """Cards with expression items, danger signs and optional inputs: two fixed, and `count` generated."""
    return [examples.bedside(), published("news2").card, *sample(rich_cards(), count)]


def odd_texts(card, name):
    """An input's cells as limits or with decomposed accents, and marks for unknown."""
    read, usual = card.all_inputs[name], input_cells(card, name)
    marks = ["?", "-", "Unknown", "not done", "true", "False", "0", *read.unknown]
    if read.kind == "levels":
        return [*marks, *(normalize("NFD", level) for level in usual)]
    numbers = sorted({f"{round(cell, 2):g}" for cell in usual})
    limits = [
        form.format(n) for n in numbers for form in ("<{}", "<= {}", "≤{}", "> {}", ">={}", "≥{}", "{}+")
    ]
    return [*marks, "-Inf", "<", "+", "<5+", "<<5", "<1,234", ">9999", "<-9999", *limits]


def odd_patients(card, count=120):
    """Patients written as text. In each, one or two cells are among `odd_texts`."""
    random, names = np.random.default_rng(0), list(card.all_inputs)
    odd = {name: odd_texts(card, name) for name in names}
    return [
        {name: f"{round(cell, 2):g}" if isinstance(cell, int | float) else cell for name, cell in row.items()}
        | {name: str(random.choice(odd[name])) for name in random.choice(names, 2).tolist()}
        for row in mixed_patients(card, count)
    ]


def answers(card, patients):
    """Return each patient's row of `card.explain`, with None in the gaps."""
    table = card.explain(as_frame(patients)).astype(object)
    return table.where(pd.notna(table), None).to_dict("records")


def rounded(numbers):
    return [None if number is None else round(number, 12) for number in numbers]


def check(card, patients, found):
    """Compare a (total, *risks) for each patient with the library's."""
    assert len(found) == len(patients)
    for patient, expected, got in zip(patients, answers(card, patients), found, strict=True):
        risks = [expected.get(column) for column in card.outcome.risk_columns]
        assert rounded(got) == rounded([expected["total"], *risks]), patient


def check_with_signs(card, patients, found):
    """Compare a (total, *risks, danger_signs, unchecked_signs, alert) for each patient with the library's."""
    assert len(found) == len(patients)
    for patient, expected, got in zip(patients, answers(card, patients), found, strict=True):
        numbers = [expected.get(column) for column in ("total", *card.outcome.risk_columns)]
        assert rounded(got[:-3]) == rounded(numbers), patient
        assert list(got[-3:]) == [expected[name] for name in ("danger_signs", "unchecked_signs", "alert")], (
            patient
        )


def required_only(card, patients):
    return [{name: patient[name] for name in card.variables} for patient in patients]
