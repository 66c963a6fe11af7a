"""Recognising vital signs and tests, by a usual name together with plausible values."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autoscore.card.cells import GAPS, Floats, distinct_cells, level_key, read_numbers
from autoscore.card.errors import InputError, suggestion
from autoscore.card.names import find_columns, name_key
from autoscore.card.units import KnownMeasurement, Range, Scale, catalogue, convert
from autoscore.data.columns import SENTINELS, Declared, LevelColumn, glance_at, meaning_among
from autoscore.data.headers import Candidate, parse_header, vocabulary

MIXED = "mixed"
# Some databases write every age over 89 as about 300.
MASKED_AGES = (290, 320)


class FoundVital(NamedTuple):
    """The column that holds a vital sign."""

    column: Any
    unit: str  # `MIXED` where many values are in a second one.
    values: Any  # In the standard unit.


def vital_signs() -> dict[str, KnownMeasurement]:
    """Return the vital signs by key."""
    return {key: known for key, known in catalogue().items() if known.vital}


def find_vitals(table: pd.DataFrame, declared: Mapping[str, Declared] | None = None) -> dict[str, FoundVital]:
    """Return the column for each vital sign that the table has.

    A column that is declared, or is named exactly as a key, is taken whatever it holds.

    >>> found = find_vitals(pd.DataFrame({"BT": [98.6, 101.2], "hr": [3, 14]}))
    >>> [(key, vital.column, vital.unit) for key, vital in found.items()]
    [('temp_c', 'BT', '°F')]
    """
    said = declared_by_position(table, declared) if declared else {}
    options = []
    for at, name in enumerate(table.columns):
        own = said.get(at, Declared())
        for candidate in candidates(str(name), own.holds):
            exact = name_key(name) == candidate.sign.key
            precedence = (not own.holds, not exact, candidate.rank, at)
            options.append((precedence, at, candidate.sign, own, not (own.holds or exact)))
    found: dict[str, FoundVital] = {}
    for _, at, sign, own, doubted in sorted(options, key=lambda option: option[0]):
        if sign.key not in found and (vital := _match(table.iloc[:, at], sign, own, doubted)):
            found[sign.key] = vital
    return {key: found[key] for key in vital_signs() if key in found}


def standard_vitals(table: pd.DataFrame, declared: Mapping[str, Declared] | None = None) -> pd.DataFrame:
    """Return the table's vital signs under their keys, in standard units. Impossible values are NaN."""
    found = find_vitals(table, declared)
    return pd.DataFrame({key: vital.values for key, vital in found.items()}, index=table.index, copy=False)


def declared_by_position(table: pd.DataFrame, declared: Mapping[str, Declared]) -> dict[int, Declared]:
    return dict(zip(find_columns(table.columns, list(declared)), declared.values(), strict=True))


def measurements_of(name: str, declared: str | None = None) -> tuple[Candidate, ...]:
    """Return the measurements that a column could hold, going by its name or by what is declared."""
    named = parse_header(name).candidates
    if not declared or declared == "none":
        return () if declared else named
    spelt = [each.sign for each in parse_header(declared).candidates]
    known = catalogue().get(declared) or (spelt[0] if len(spelt) == 1 else None)
    if known is None:
        raise InputError(
            f"{name!r} is declared as the measurement {declared!r}. {suggestion(declared, catalogue())}"
        )
    return (Candidate(known, next((each.label for each in named if each.sign is known), known.label), ()),)


def candidates(name: str, declared: str | None = None) -> tuple[Candidate, ...]:
    """Return those of `measurements_of` that are vital signs."""
    return tuple(each for each in measurements_of(name, declared) if each.sign.vital)


def measurement_named(name: str, label: str = "") -> str:
    """Return the key of the measurement that a card's variable holds, or "" if its name and label leave doubt.

    >>> measurement_named("lab_7", "Lactate, highest in ED"), measurement_named("urea", "BUN")
    ('lactate', '')
    """
    named = ([each.sign for each in measurements_of(text) if not each.sign.levels] for text in (name, label))
    keys = {signs[0].key for signs in named if signs}
    return keys.pop() if len(keys) == 1 else ""


def step_among(known: KnownMeasurement) -> Callable[[Any], str | None]:
    """Return a function that gives a cell's step on a scale. Consciousness may take many words, if they agree.

    >>> [*map(step_among(catalogue()["acvpu"]), ["U - Unresponsive", "Not alert", "Unresponsive to pain"])]
    ['U', None, None]
    """
    listed = meaning_among(known.levels)

    def step(cell: Any) -> str | None:
        if (whole := listed(cell)) or known.key != "acvpu":
            return whole
        steps: set[str | None] = set()
        for part in re.split(r"[^\w\s?]+", level_key(cell)):
            words = [part] if listed(part) else set(part.split()) - vocabulary("responding")
            steps.update(map(listed, words))
        return steps.pop() if len(steps) == 1 else None

    return step


@cache
def consciousness_step() -> Callable[[Any], str | None]:
    return step_among(catalogue()["acvpu"])


def standard_levels(column: LevelColumn) -> tuple[str | None, ...]:
    """Return each level as the catalogue has it: A, C, V, P or U, or for oxygen 0 or 1. None is no such level."""
    meaning = step_among(catalogue()[column.measurement])
    return tuple(meaning(column.level_labels.get(level, level)) for level in column.levels)


def level_measurement(column: LevelColumn, declared: Declared) -> str:
    """Return the key of the vital sign that a column of levels holds, or ""."""
    for candidate in candidates(column.name, declared.holds):
        if candidate.sign.levels:
            counts = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:]
            read = [bool(level) for level in standard_levels(replace(column, measurement=candidate.sign.key))]
            if declared.holds or counts[read].sum() > 0.8 * counts.sum():
                return candidate.sign.key
    return ""


def scales_of(
    known: KnownMeasurement, sample: Floats, unit: str, name: object, *, declared: bool
) -> list[Scale]:
    """Return the units in which a sorted sample looks like a measurement, or is `declared` to be it.

    `unit` is the stated one, if any: an age in months is not the age that scores read.
    """
    if not known.scales:
        return []
    stated = known.scale_in(unit if known.unit else "") if unit else None
    if declared and unit:
        if stated is None:
            raise InputError(f"{name!r} holds {known.label.lower()}, which cannot be in {unit!r}.")
        return [stated]
    # Wards mix the units of a vital sign, so its values count for more than its header does.
    scales = [stated] if stated and not known.vital else list(known.scales)
    possible = (stated in scales or not unit) and not is_flag(sample, known)
    found = _fitting_scales(known, scales, sample, settled=bool(unit) and not known.vital) if possible else []
    return found if found or not declared else scales[: 1 if known.vital else None]


def _fitting_scales(
    known: KnownMeasurement, scales: list[Scale], sample: Floats, *, settled: bool
) -> list[Scale]:
    top = max(scale.accepted[1] for scale in scales)
    if len(sample) and (sample[0] <= 0 or sample[-1] > top):  # Codes, such as 0, -9 and 999, say nothing.
        masked = (known.key == "age") & (sample >= MASKED_AGES[0]) & (sample <= MASKED_AGES[1])
        coded = ((sample <= 0) & (sample % 1 == 0)) | ((sample > top) & np.isin(sample, SENTINELS))
        sample = sample[~(coded | masked)]
    usual = min(scale.usual[0] for scale in scales), max(scale.usual[1] for scale in scales)
    if not len(sample) or count_within(sample, usual) < 0.9 * len(sample):
        return []
    # One part of the Glasgow Coma Scale is not its total, and ages that run on past the oldest are not in years.
    partial = known.key == "gcs" and len(sample) > 20 and sample[-1] <= 6
    if partial or (known.key == "age" and len(set(sample[sample > top])) > max(2, len(sample) / 300)):
        return []
    middle = sample[len(sample) // 2]
    fitting = [scale for scale in scales if settled or scale.typical[0] <= middle <= scale.typical[1]]
    # Many results with never a decimal are in the unit that is charted so.
    whole = len(sample) >= 30 and np.mean(sample % 1 > 0) < 0.02
    return [scale for scale in fitting if whole and not scale.decimals] or fitting


def is_flag(sample: Floats, known: KnownMeasurement) -> bool:
    """Tell a flag, such as "oxygen" or "age" over 65. Nor is a lone 1 taken for a saturation of 100%."""
    if not len(sample) or sample[-1] != 1 or (sample % 1).any():
        return False
    return bool(sample[0] == 0 or known.key == "spo2" or not known.vital)


def second_unit(measurement: str, scale: Scale, sample: Floats) -> str:
    """Return another unit that over one in fifty of the values are in, as where two wards chart differently."""
    strays = sample[(sample < scale.accepted[0]) | (sample > scale.accepted[1])]
    others = catalogue()[measurement].scales
    return next(
        (each.unit for each in others if count_within(strays, each.typical) > max(2, len(sample) / 50)), ""
    )


def count_within(ordered: Any, ends: Range) -> int:
    return bisect_right(ordered, ends[1]) - bisect_left(ordered, ends[0])


def _match(
    column: "pd.Series[Any]", sign: KnownMeasurement, own: Declared, doubted: bool
) -> FoundVital | None:
    if sign.levels:
        codes, cells = distinct_cells(column)
        label_of, meaning = meaning_among(own.level_labels), step_among(sign)
        standard = [*(meaning(label_of(cell) or cell) or np.nan for cell in cells), np.nan]
        levels = np.array(standard, float if sign.key == "on_oxygen" else object)[codes]
        recorded = np.array([*(level_key(cell) not in GAPS for cell in cells), False])[codes]
        plausible = not doubted or pd.notna(levels).sum() > 0.8 * recorded.sum()
        return FoundVital(column.name, "", levels) if plausible else None
    written, unit = read_numbers(column), own.unit or parse_header(str(column.name)).unit
    sample, values = glance_at(written).sample, np.full(len(column), np.nan)
    if not (scales := scales_of(sign, sample, unit, column.name, declared=bool(own.unit) or not doubted)):
        return None
    mixed = not unit and second_unit(sign.key, scales[0], sample)
    for scale in sign.scales if mixed else scales[:1]:
        low, high = scale.accepted if mixed else own.accepted or scale.accepted
        np.copyto(values, convert(written, scale.unit, sign.unit), where=(written >= low) & (written <= high))
    return FoundVital(column.name, MIXED if mixed else scales[0].unit, values)
