"""Recognising vital signs and tests, by a usual name together with plausible values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.cells import NOT_RECORDED, Floats, distinct_cells, level_key, read_numbers
from autoscore.card.errors import InputError, suggestion
from autoscore.card.names import find_columns, name_key
from autoscore.card.units import KnownMeasurement, Range, Scale, catalogue, convert
from autoscore.data.columns import HIGH_SENTINELS, Declared, LevelColumn, meaning_among, sorted_sample
from autoscore.data.headers import Candidate as Candidate
from autoscore.data.headers import parse_header

MIXED = "mixed"
# Some databases write every age over 89 as about 300.
MASKED_AGES = (290, 320)


@dataclass(frozen=True)
class FoundVital:
    """The column that holds a vital sign. Its unit is `MIXED` where many values are in a second one."""

    column: Any
    unit: str
    accepted: Range | None = None
    level_labels: dict[str, str] = field(default_factory=dict)


@cache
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
    said = declared_by_position(table, declared or {})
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
    headers = list(table.columns)
    columns = {
        key: _standard(table.iloc[:, headers.index(found.column)], vital_signs()[key], found)
        for key, found in find_vitals(table, declared).items()
    }
    return pd.DataFrame(columns, index=table.index, copy=False)


def declared_by_position(table: pd.DataFrame, declared: Mapping[str, Declared]) -> dict[int, Declared]:
    if not declared:
        return {}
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
    keys = set()
    for text in (name, label):
        signs = [each.sign.key for each in candidates(text) if each.sign.scales]
        keys.add(signs[0] if signs else parse_header(text).measurement)
    keys.discard("")
    return keys.pop() if len(keys) == 1 else ""


def standard_levels(column: LevelColumn) -> tuple[str | None, ...]:
    """Return each level as the catalogue has it: A, C, V, P or U, or for oxygen 0 or 1. None is no such level."""
    meaning = meaning_among(catalogue()[column.measurement].levels)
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
    if (unit and stated is None) or is_flag(sample, known):
        found = []
    elif known.vital:
        found = _charted_scale(known, sample) if stated in (None, *known.scales) else []
    else:
        found = _fitting_scales([stated] if stated else known.scales, sample, settled=bool(stated))
    return found if found or not declared else list(known.scales[: 1 if known.vital else None])


def _charted_scale(sign: KnownMeasurement, sample: Floats) -> list[Scale]:
    """Return the unit that most values are in. A vital sign's units do not overlap, and wards may mix them."""
    top = max(scale.accepted[1] for scale in sign.scales)
    sample = _without_codes(sample, top)
    if sign.key == "age":
        sample = sample[(sample < MASKED_AGES[0]) | (sample > MASKED_AGES[1])]
    counts = [count_within(sample, scale.usual) for scale in sign.scales]
    if not len(sample) or sum(counts) < 0.9 * len(sample):
        return []
    scale = sign.scales[counts.index(max(counts))]
    middle = sample[sample.searchsorted(scale.usual[0]) + max(counts) // 2]
    # One part of the Glasgow Coma Scale is not its total.
    partial = sign.key == "gcs" and len(sample) > 20 and sample[-1] <= 6
    # Ages that run on past the oldest are in months or days.
    beyond = sign.key == "age" and len(set(sample[sample > top])) > max(2, len(sample) / 300)
    return [scale] if scale.typical[0] <= middle <= scale.typical[1] and not (partial or beyond) else []


def _fitting_scales(scales: Sequence[Scale], sample: Floats, *, settled: bool) -> list[Scale]:
    sample = _without_codes(sample, max(scale.accepted[1] for scale in scales))
    ends = min(scale.usual[0] for scale in scales), max(scale.usual[1] for scale in scales)
    if not len(sample) or count_within(sample, ends) < 0.9 * len(sample):
        return []
    middle = sample[len(sample) // 2]
    return [scale for scale in scales if settled or scale.typical[0] <= middle <= scale.typical[1]]


def is_flag(sample: Floats, known: KnownMeasurement) -> bool:
    """Tell a flag, such as "oxygen" or "age" over 65. Nor is a lone 1 taken for a saturation of 100%."""
    if not len(sample) or sample[-1] != 1 or (sample % 1).any():
        return False
    return bool(sample[0] == 0 or known.key == "spo2" or not known.vital)


def _without_codes(sample: Floats, highest: float) -> Floats:
    """Take out what may stand for "not recorded", such as 0, -9 and 999."""
    if not len(sample) or (sample[0] > 0 and sample[-1] <= highest):
        return sample
    coded = (sample <= 0) & (sample % 1 == 0)
    kept: Floats = sample[~(coded | ((sample > highest) & np.isin(sample, HIGH_SENTINELS)))]
    return kept


def second_scale(sign: KnownMeasurement, scale: Scale, sample: Floats) -> Scale | None:
    """Return another unit that over one in fifty of the values are in, as where two wards chart differently."""
    if scale not in sign.scales:
        return None
    strays = sample[(sample < scale.accepted[0]) | (sample > scale.accepted[1])]
    many = max(2, len(sample) / 50)
    return next((other for other in sign.scales if count_within(strays, other.typical) > many), None)


def count_within(sample: Floats, ends: Range) -> int:
    return int(sample.searchsorted(ends[1], "right") - sample.searchsorted(ends[0]))


def _match(
    column: "pd.Series[Any]", sign: KnownMeasurement, own: Declared, doubted: bool
) -> FoundVital | None:
    if sign.levels:
        found = FoundVital(column.name, "", level_labels=own.level_labels)
        if not doubted:
            return found
        codes, cells = distinct_cells(column)
        recorded = np.array([*(level_key(cell) not in NOT_RECORDED for cell in cells), False])[codes]
        return found if pd.notna(_standard(column, sign, found)).sum() > 0.8 * recorded.sum() else None
    sample, named = sorted_sample(read_numbers(column)), parse_header(str(column.name)).unit
    scales = scales_of(sign, sample, own.unit or named, column.name, declared=bool(own.unit) or not doubted)
    if not scales:
        return None
    scale = scales[0]
    if not (own.unit or named) and second_scale(sign, scale, sample):
        return FoundVital(column.name, MIXED)
    return FoundVital(column.name, scale.unit, own.accepted or scale.accepted)


def _standard(column: "pd.Series[Any]", sign: KnownMeasurement, found: FoundVital) -> Any:
    if sign.levels:
        codes, cells = distinct_cells(column)
        label_of, meaning = meaning_among(found.level_labels), meaning_among(sign.levels)
        levels = [*(meaning(label_of(cell) or cell) or np.nan for cell in cells), np.nan]
        return np.array(levels, float if sign.key == "on_oxygen" else object)[codes]
    values, standard = read_numbers(column), np.full(len(column), np.nan)
    ranges = {found.unit: found.accepted} if found.accepted else {s.unit: s.accepted for s in sign.scales}
    for unit, (low, high) in ranges.items():
        np.copyto(standard, convert(values, unit, sign.unit), where=(values >= low) & (values <= high))
    return standard
