"""Invented patients at every edge of a card, with the library's answers, to check another build against."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from autoscore.card import wording
from autoscore.card.cells import number_text
from autoscore.card.items import Item, LevelItem, NumericItem
from autoscore.card.scorecard import Scorecard
from autoscore.data.files.writing import inert


def edge_cases(card: Scorecard) -> pd.DataFrame:
    """Return a patient for each edge, level, gap and refusal of each item, and one for each possible total.

    `expected_total` and the expected risks are empty where there must be no total.
    """
    values = {item.variable: dict(_cases(item)) for item in card.items}
    by_total = _patients_by_total(card, values)
    # The highest total, so that an item which is silently dropped shows.
    usual = by_total[max(by_total)] if by_total else {}
    cases = {
        f"{variable}: {case}": usual | {variable: value}
        for variable, listed in values.items()
        for case, value in listed.items()
    } | {f"a total of {total}": by_total[total] for total in sorted(by_total)}
    patients = pd.DataFrame(list(cases.values()), columns=card.variables)
    answers = card.explain(patients)
    expected = answers[["total", *(card.outcome.risk_columns if card.risk_table else ())]]
    names = pd.DataFrame({"test_case": list(cases)})
    return pd.concat([names, patients, expected.add_prefix("expected_")], axis=1)


def _cases(item: Item) -> Iterator[tuple[str, Any]]:
    yield from _measurements(item) if isinstance(item, NumericItem) else _levels(item)
    yield "not recorded", None


def _measurements(item: NumericItem) -> Iterator[tuple[str, float]]:
    marks = [*item.cuts, *(end for end in item.accepted if end is not None)]
    places = max([item.decimals or 0, *(len(number_text(mark).partition(".")[2]) for mark in marks)])
    step = 10.0**-places
    offsets = {"a step under": -step, "just under": -step / 100, "on": 0, "just over": step / 100}
    if item.rounding == "nearest":
        offsets |= {"half a step under": -step / 2, "over half a step under": -step * 0.51}
    for mark in marks or [0.0]:
        for words, offset in offsets.items():
            yield f"{words} {number_text(mark)}", round(mark + offset, places + 2)


def _levels(item: LevelItem) -> Iterator[tuple[str, str]]:
    # A CSV file cannot hold a level that a spreadsheet would run as a formula.
    levels = [level for level in item.levels if inert(level) == level]
    for level in levels:
        yield f"level {level}", level
    for level in levels[-1:]:
        yield "in capitals, with outer spaces", f" {level.upper()} "
    yield "a level that is not listed", wording.unlisted_level([item])


def _patients_by_total(card: Scorecard, values: dict[str, dict[str, Any]]) -> dict[int, dict[str, Any]]:
    patients: dict[int, dict[str, Any]] = {0: {}}
    for item in card.items:
        cells = list(values[item.variable].values())
        scores = [*item.band_points, item.missing, None]
        bands = item.locate(pd.Series(cells, dtype=object))
        # In reverse, so that a recorded value is preferred to a gap with the same points.
        giving = {scores[band]: cell for band, cell in zip(bands[::-1], cells[::-1], strict=True)}
        patients = {
            total + points: patient | {item.variable: cell}
            for total, patient in patients.items()
            for points, cell in giving.items()
            if points is not None
        }
    return patients
