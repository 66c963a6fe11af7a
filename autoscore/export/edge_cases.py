"""Invented patients at every edge of a card, with the library's answers, to check another build against."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from autoscore.card import wording
from autoscore.card.cells import number_text
from autoscore.card.conditions import Criterion
from autoscore.card.expressions import CountItem, HighestItem, RatioItem
from autoscore.card.inputs import Input, LevelInput, NumberInput, places_of
from autoscore.card.items import ColumnItem, ExpressionItem, NumericItem
from autoscore.card.logic import AllOf, AnyOf, Count, Ratio, Test, Value, Within
from autoscore.card.scorecard import Scorecard
from autoscore.data.files.writing import inert

Patient = dict[str, Any]
# For each input, the cells to try, by what is special about them.
Cells = dict[str, dict[str, Any]]

_DRAWN = 2000
_PLAIN_CASES = ("on ", "a step under ", "level ")


def edge_cases(card: Scorecard) -> pd.DataFrame:
    """Return a patient for each edge, level, gap and refusal of each input, and one for each possible total.

    Where several inputs decide an item or a danger sign, each edge is also tried on a patient for whom it
    matters. `expected_total` and the expected risks are empty where there must be no total.
    """
    cells = {name: dict(_cells_to_try(card, read)) for name, read in card.all_inputs.items()}
    drawn = _drawn_patients(card, cells)
    by_total = _patients_by_total(card, drawn)
    # The highest total, so that an item which is silently dropped shows.
    usual = by_total[max(by_total)] if by_total else {}
    cases = {
        f"{name}: {case}": usual | {name: cell}
        for name, tried in cells.items()
        for case, cell in (*tried.items(), *_other_writings(card, card.all_inputs[name]))
    }
    for rule in (*card.items, *card.signs, card.scope):
        if rule and not isinstance(rule, ColumnItem):
            cases |= _turning_points(card, rule, cells, drawn)
    cases |= {f"a total of {number_text(total)}": by_total[total] for total in sorted(by_total)}
    patients = pd.DataFrame(list(cases.values()), columns=list(cells))
    risks = card.outcome.risk_columns if card.risk_table else ()
    expected = card.explain(patients)[["total", *risks, "alert", "danger_signs", "unchecked_signs"]]
    names = pd.DataFrame({"test_case": list(cases)})
    return pd.concat([names, patients, expected.add_prefix("expected_")], axis=1)


def _cells_to_try(card: Scorecard, read: Input) -> Iterator[tuple[str, Any]]:
    yield from _levels(read) if isinstance(read, LevelInput) else _measurements(read, _marks(card, read))
    yield "not recorded", None


def _other_writings(card: Scorecard, read: Input) -> Iterator[tuple[str, str]]:
    """Yield marks for unknown, limits inside one band and across several, and levels with decomposed accents."""
    yield from ((f"marked {mark}", mark) for mark in ("?", "Unknown", *read.unknown) if inert(mark) == mark)
    if isinstance(read, NumberInput):
        for mark in map(number_text, _marks(card, read)):
            yield from (
                (f"the limit {limit}", limit)
                for limit in (f"<{mark}", f">{mark}", f"{mark}+")
                if inert(limit) == limit
            )
    else:
        decomposed = {level: normalize("NFD", level) for _, level in _levels(read)}
        yield from ((f"{level}, decomposed", text) for level, text in decomposed.items() if text != level)


def _marks(card: Scorecard, read: NumberInput) -> list[float]:
    """Return the numbers at which something on the card changes."""
    marks = [end for end in read.accepted if end is not None]
    tests = [rule.test for rule in (*card.signs, card.scope) if rule]
    for item in card.items:
        if isinstance(item, NumericItem) and item.variable == read.variable:
            marks += item.cuts
        elif isinstance(item, RatioItem):
            tests += [Within(item.quantity, cut, None) for cut in item.cuts]
        elif isinstance(item, CountItem | HighestItem):
            tests += item.tests
    for quantity, edge in _comparisons(tests):
        # An edge lies a hair from the printed bound, or half a step if values are rounded to the nearest.
        bound = round(edge, 8)
        if quantity == Value(read.variable):
            places = read.decimals if read.rounding == "nearest" else None
            marks.append(bound if places is None else round(edge + 0.5 * 10.0**-places, places))
        elif isinstance(quantity, Ratio) and read.variable in (quantity.numerator, quantity.denominator):
            bottom = _round_number(card.all_inputs[quantity.denominator])
            marks += [0, round(bound * bottom, 8) if read.variable == quantity.numerator else bottom]
    return sorted(set(marks)) or [0.0]


def _comparisons(tests: Sequence[Test]) -> Iterator[tuple[Value | Ratio, float]]:
    for test in tests:
        match test:
            case AllOf(inner) | AnyOf(inner) | Within(Count(inner)):
                yield from _comparisons(inner)
            case Within(Value() | Ratio() as quantity, low, high):
                yield from ((quantity, edge) for edge in (low, high) if edge is not None)


def _round_number(read: Input) -> float:
    """Return an accepted value that is easy to divide by."""
    assert isinstance(read, NumberInput)
    low, high = read.limits
    return next((number for number in (100, 10, 1) if low <= number <= high), high)


def _measurements(read: NumberInput, marks: Sequence[float]) -> Iterator[tuple[str, float]]:
    places = places_of(read.decimals, *marks)
    step = 10.0**-places
    offsets = {"a step under": -step}
    if read.rounding == "nearest":
        offsets |= {"over half a step under": -step * 0.51, "half a step under": -step / 2}
    offsets |= {"just under": -step / 100, "on": 0, "just over": step / 100}
    for mark in marks:
        for words, offset in offsets.items():
            yield f"{words} {number_text(mark)}", round(mark + offset, places + 2)


def _levels(read: LevelInput) -> Iterator[tuple[str, str]]:
    # A CSV file cannot hold a level that a spreadsheet would run as a formula.
    levels = [level for level in read.levels if inert(level) == level]
    for level in levels:
        yield f"level {level}", level
    for level in levels[-1:]:
        yield "in capitals, with outer spaces", f" {level.upper()} "
    yield "a level that is not listed", wording.unlisted_level([read])


def _drawn_patients(card: Scorecard, cells: Cells) -> pd.DataFrame:
    """Return patients to whom the card applies, with accepted cells mixed at random; the plainest first."""
    random = np.random.default_rng(0)
    size = max(_DRAWN, *map(len, cells.values()))
    columns, oddness = {}, np.zeros(size)
    for name, tried in cells.items():
        column = pd.Series(list(tried.values()), dtype=object)
        accepted = np.flatnonzero(~np.isinf(card.all_inputs[name].read(column)))
        picks = random.permutation(np.resize(accepted, size))
        columns[name] = column.to_numpy()[picks]
        # A gap counts as odder than any number of unusual values.
        odd = np.array([not case.startswith(_PLAIN_CASES) for case in tried]) + column.isna() * len(cells)
        oddness += odd.to_numpy()[picks]
    patients = pd.DataFrame(columns, dtype=object)
    order = np.argsort(oddness, kind="stable")
    return patients.iloc[order[~card.tally(patients).outside[order]]].reset_index(drop=True)


def _patients_by_total(card: Scorecard, drawn: pd.DataFrame) -> dict[float, Patient]:
    """Piece patients together item by item, as the highest and lowest totals are too rare to be drawn."""
    rows: list[Any] = drawn.to_dict("records")
    tally = card.tally(drawn)
    pieced: dict[float, Patient] = {0: rows[0] if rows else dict.fromkeys(card.all_inputs)}
    for position, item in enumerate(card.items):
        scored = np.flatnonzero(~tally.item_unscored(position))
        points, firsts = np.unique(tally.item_points(position)[scored], return_index=True)
        pieces = [{name: rows[row][name] for name in item.inputs} for row in scored[firsts]]
        pieced = {
            total + earned: patient | piece
            for total, patient in pieced.items()
            for earned, piece in zip(points.tolist(), pieces, strict=True)
        }
    # Items that share an input may undo each other's pieces, so each patient is scored afresh.
    patients = [*pieced.values(), *rows]
    totals = card.explain(pd.DataFrame(patients, columns=drawn.columns, dtype=object))["total"]
    distinct = totals.dropna().drop_duplicates()
    return {float(total): patients[row] for row, total in zip(distinct.index, distinct, strict=True)}


def _turning_points(
    card: Scorecard, rule: ExpressionItem | Criterion, cells: Cells, drawn: pd.DataFrame
) -> dict[str, Patient]:
    """For each two neighbouring cells of a rule's inputs, return two patients whom only those set apart."""
    title = rule.words if isinstance(rule, Criterion) else rule.variable
    values = {name: card.all_inputs[name].read(drawn[name]) for name in rule.variables}
    cases = {}
    for name in rule.variables:
        tried = list(cells[name].items())
        results = []
        for value in card.all_inputs[name].read(pd.Series([cell for _, cell in tried], dtype=object)):
            varied = values | {name: np.full(len(drawn), value)}
            results.append(
                rule.test.truth(varied) if isinstance(rule, Criterion) else rule.look_up(varied).bands
            )
        for pair, (before, after) in zip(pairwise(tried), pairwise(results), strict=True):
            for row in np.flatnonzero(before != after)[:1]:
                patient: Any = drawn.iloc[row].to_dict()
                for case, cell in pair:
                    cases[f"{title} (patient {row + 1}), {name}: {case}"] = patient | {name: cell}
    return cases
