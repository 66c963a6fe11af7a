"""Reading an outcome's columns: events, grades and follow-up times. None is ever guessed from the alphabet."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import (
    GAPS,
    Floats,
    Mask,
    cell_text,
    distinct_cells,
    level_keys,
    match_levels,
    number_text,
    read_number,
    read_numbers,
)
from autoscore.card.description import read_durations
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.risk import Outcome
from autoscore.data.headers import parse_header

MOST_GRADES = 50
UNKNOWN = (*GAPS, "pending", "awaited", "tbc", "-99", "-999")

States = NDArray[np.int8]


def read_events(
    column: "pd.Series[Any]", events: Sequence[str], *, strict: bool, censored: bool = False
) -> tuple[States, tuple[str, ...], tuple[str, ...]]:
    """Return 1 for an event, 0 for none and -1 if unknown; the values that are the event; and the others.

    Where follow-up is `censored`, every patient may have had the event.
    """
    codes, seen = _read(column, events)
    events = [part for event in events for part in _listed(event, seen)]
    if not events and len(seen) > MOST_GRADES:
        raise InputError(
            f"{column.name!r} holds {_values(seen)}. Give `outcome` a column that says what happened to each "
            "patient, such as yes or no, or name each value that counts with `event`."
        )
    if not events and not _is_flag(seen):
        raise InputError(
            f"Which value of {column.name!r} is the event? It holds {_values(seen)}. "
            "Name each value that counts with `event`."
        )
    wanted = _distinct(events) or [next(compress(seen, _match(seen, ["1"]) == 0), "1")]
    # One at a time, so that an event is known in all its spellings whichever others are named.
    matches = {event: _match(seen, [event]) == 0 for event in wanted}
    absent = [event for event, found in matches.items() if not found.any()]
    is_event: Mask = np.logical_or.reduce(list(matches.values()))
    # A finished card may meet a period without events, but not a column in other words.
    if events and absent and (strict or (len(absent) == len(wanted) and len(seen) > 1)):
        raise InputError(
            f"{column.name!r} never holds the event {listing(absent)}. It holds {_values(seen)}. "
            "Check `event`."
        )
    if strict and (absent or (is_event.all() and not censored)):
        raise InputError(
            f"{'No' if absent else 'Every'} patient had the event in {column.name!r}, so there is only one "
            "class. A score needs patients with the event and without it."
        )
    return np.array([*is_event, -1], np.int8)[codes], tuple(wanted), tuple(compress(seen, ~is_event))


def may_be_backwards(name: str) -> bool:
    """Say whether a column's name suggests that 1 or yes marks those without the event.

    >>> [may_be_backwards(name) for name in ("CNSR", "alive_at_30d", "event_free", "surv30", "died", "no_show")]
    [True, True, True, True, False, False]
    """
    header = parse_header(re.sub(r"\d+", " ", name))
    negated = not {"no", "not", "non", "without"}.isdisjoint(header.words)
    return header.has("no_event") != (
        negated and (header.has("no_event") or header.has("death") or "event" in header.words)
    )


def other_values(outcome: Outcome, others: Sequence[str], *, strict: bool) -> list[Finding]:
    """Account for the values that are not the event: "Deceased" may stand beside "Died", or death beside stroke.

    What would spoil a new card is asked about. A finished card, which is not `strict`, only warns.
    """
    name, events = repr(outcome.variable or "the outcome"), listing(outcome.events)
    if any(parse_header(event).says_only("dead") for event in outcome.events) and (
        alike := [value for value in others if parse_header(value).says_only("dead")]
    ):
        raise InputError(f"{listing(alike)} in {name} means the same as {events}. Name each with `event`.")
    if not outcome.horizons:
        message = (
            f"Only {events} counts as the event, and {_values(others)} count as no event. If one of those means "
            "the event too, add it with `event`."
        )
        worded = any(math.isinf(read_number(other)) for other in others)
        return (
            [Finding("non_events", outcome.variable, message, worded)] if strict and len(others) > 1 else []
        )
    if strict and (absent := list(compress(outcome.competing, _match(outcome.competing, others) < 0))):
        raise InputError(f"`competing` names {listing(absent)}, but the other values are {_values(others)}.")
    rest = list(compress(others, _match(others, outcome.competing) < 0))
    headers = {value: parse_header(value) for value in rest}
    doubtful = [
        value
        for value, each in headers.items()
        if each.has("dead") or (len(rest) > 1 and not each.has("censoring"))
    ]
    if doubtful and strict:
        raise InputError(
            f"What does {_values(doubtful)} mean in {name}? The event is {events}, and the other values are "
            f"{_values(others)}. Name a value with `event` if it is the event too. Name it with `competing` if it "
            "ends follow-up otherwise, as death does: it then counts as censoring, which overstates the risks."
        )
    competing = [value for value in others if value in doubtful or value not in rest]
    message = (
        f"{_values(competing)} in {name} counts as censoring. If it rules the event out, as death does, every risk "
        "is overstated: it is the risk if nobody could meet that end first. The excess is largest where that end "
        "is common, as in the old."
    )
    return [Finding("competing", outcome.variable, message, concern=True)] if competing else []


def _is_flag(seen: list[str]) -> bool:
    """Whether the values say which is the event: yes and no in any spelling, or 1 and -1."""
    return bool((_match(seen, ["0", "1"]) >= 0).all()) or sorted(map(read_number, seen)) == [-1, 1]


def _listed(event: str, seen: list[str]) -> list[str]:
    """Read "2,3" as two events, where the column holds each and never the whole."""
    parts = [part.strip() for part in event.split(",")]
    whole, *each = ((_match(seen, [text]) == 0).any() for text in (event, *parts))
    return parts if all(each) and not whole else [event]


def read_grades(
    column: "pd.Series[Any]", grades: Sequence[str], *, strict: bool
) -> tuple[States, tuple[str, ...]]:
    """Return each patient's position among the grades, -1 if unknown, and the grades from best to worst."""
    codes, seen = _read(column, grades)
    grades = tuple(grades or _natural_order(column, seen))
    if len(_distinct(grades)) < len(grades):
        raise InputError(f"The grades {listing(grades)} name one grade twice.")
    positions = _match(seen, grades)
    if strays := list(compress(seen, positions < 0)):
        raise InputError(
            f"{column.name!r} holds {_values(strays)}, which is not among the grades {listing(grades)}. "
            "List every grade, from the best to the worst, or empty those cells."
        )
    if strict and (empty := [grade for at, grade in enumerate(grades) if at not in positions]):
        raise InputError(
            f"No patient has grade {listing(empty)} of {column.name!r}, so its probability cannot be "
            "learned. Leave it out of the grades."
        )
    return np.array([*positions, -1], np.int8)[codes], grades


def _natural_order(column: "pd.Series[Any]", seen: list[str]) -> list[str]:
    if not 2 <= len(seen) <= MOST_GRADES:
        count = "only one class" if len(seen) == 1 else f"{len(seen):,} different values"
        raise InputError(f"{column.name!r} has {count}. A graded outcome needs 2 to {MOST_GRADES} grades.")
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        return [seen[at] for at in dict.fromkeys(_match(column.cat.categories, seen)) if at >= 0]
    if (flags := _match(seen, ["0", "1"])).min() >= 0:
        return [seen[at] for at in flags.argsort()]
    if not all(math.isfinite(read_number(text)) for text in seen):
        raise InputError(
            f"The order of the grades in {column.name!r} is not known: it holds {_values(seen)}. "
            "List them from the best to the worst with `grades`."
        )
    return sorted(seen, key=read_number)


def _read(column: "pd.Series[Any]", named: Sequence[str]) -> tuple[NDArray[np.intp], list[str]]:
    """Return each row's position among the known values that occur, -1 if unknown; and those values, sorted."""
    codes, cells = distinct_cells(column)
    known = (_match(cells, UNKNOWN) < 0) | (_match(cells, named) >= 0)
    if column.dtype == "category":
        known &= np.bincount(codes + 1, minlength=len(cells) + 1)[1:] > 0
    texts = [cell_text(cell) for cell in compress(cells, known)]
    if not texts:
        raise InputError(f"{column.name!r} is not recorded for any patient.")
    seen = _distinct(sorted(texts))
    positions = np.full(len(cells) + 1, -1)
    positions[:-1][known] = _match(texts, seen)
    return positions[codes], seen


def _match(cells: Iterable[Any], levels: Sequence[str]) -> NDArray[np.intp]:
    """Return the position of each cell's level, or -1."""
    positions = match_levels(_plain(cells), _plain(levels))
    return np.where(np.isfinite(positions), positions, -1).astype(np.intp)


def _distinct(texts: Sequence[str]) -> list[str]:
    """Return the first spelling of each level."""
    first: dict[str, str] = {}
    for key, text in zip(level_keys(_plain(texts)), texts, strict=True):
        first.setdefault(key or text.lower(), text)
    return list(first.values())


def _plain(cells: Iterable[Any]) -> list[str]:
    """Write each number in one way. An event of 1 that came as 1.000 must not be taken for no event."""
    numbers = ((cell, read_number(cell)) for cell in cells)
    return [number_text(number) if math.isfinite(number) else cell_text(cell) for cell, number in numbers]


def _values(seen: Sequence[str]) -> str:
    """List a few values; many would be identifiers or measurements, named by mistake."""
    return listing(seen, 12) if len(seen) <= MOST_GRADES else f"{len(seen):,} different values"


# The times at which clinicians are used to quoting a risk.
_CUSTOMARY = {
    "minutes": (5, 10, 15, 30, 60, 120, 240),
    "hours": (1, 2, 4, 6, 12, 24, 48, 72, 168, 336, 720),
    "days": (1, 2, 3, 7, 14, 30, 60, 90, 180, 365, 730, 1095, 1825, 3650),
    "weeks": (1, 2, 4, 8, 12, 26, 52, 104, 260),
    "months": (1, 3, 6, 12, 24, 36, 60, 120),
    "years": (0.25, 0.5, 1, 2, 3, 5, 10, 15, 20),
}


def read_times(column: "pd.Series[Any]", unit: str) -> tuple[Floats, str]:
    """Return follow-up times, NaN if unknown, and their unit. A time of 0, an event on the first day, is kept.

    Durations are counted in `unit`, or else in days, unless most are too short for that.
    """
    if column.dtype.kind == "M":
        raise InputError(f"{column.name!r} must hold numbers, such as days from the start, and not dates.")
    times, unit = read_durations(column, unit) if column.dtype.kind == "m" else (read_numbers(column), unit)
    if (wrong := np.isinf(times) | (times < 0)).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{column.name!r} is {cell_text(column.iloc[row])[:40]!r} in row {row + 1}, but a follow-up time "
            f"is a number, never negative. Correct or empty the {wrong.sum():,} such cell(s)."
        )
    return times, unit


def time_unit(name: str) -> str:
    """Return the unit that a column's name states, or "".

    >>> time_unit("follow_up_days"), time_unit("time")
    ('days', '')
    """
    words = re.findall("[a-z]+", name.lower())
    return next((unit for unit in _CUSTOMARY if unit in words or unit[:-1] in words), "")


def default_horizons(time: Floats, event: Mask, unit: str) -> tuple[float, ...]:
    """Return up to three round times, by which about a quarter, a half and most of the events have happened.

    A tenth of the patients are still followed at the last.
    """
    followed = time[time > 0]
    last = float(np.quantile(followed, 0.9, method="lower"))
    plain = [float(f"{step}e{power}") for power in range(-6, 13) for step in (1, 2, 3, 5)]
    customary = [each for each in _CUSTOMARY.get(unit, ()) if each <= last]
    rounds = np.array(customary or [each for each in plain if each <= last] or [last], float)
    happened = time[event & (time > 0)]
    aims = np.quantile(happened if len(happened) else followed, [0.25, 0.5, 0.95])
    return tuple(sorted({float(rounds[np.abs(np.log(rounds / aim)).argmin()]) for aim in aims}))


def check_horizons(horizons: Sequence[float], time: Floats) -> None:
    """Refuse a horizon about which the data say nothing."""
    if horizons[-1] > time.max():
        raise InputError(
            f"The horizon {number_text(horizons[-1])} is past the last follow-up, at "
            f"{number_text(time.max())}. Choose an earlier one, in the unit of the follow-up time."
        )
