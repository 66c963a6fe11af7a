"""Columns that may have been recorded after the decision, by their names or by what they give away.

A column gives the outcome away if it all but determines it, or if one of its states (a level, or merely being
recorded) is never wrong, over far more rows than a strong predictor allows. A name that sounds like an outcome
lowers the bar for both.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats, Mask
from autoscore.data.check.roles import TIME_TO, Timing, timing_of
from autoscore.data.columns import Column, LevelColumn, NumericColumn
from autoscore.data.headers import parse_header, vocabulary
from autoscore.data.outcomes import Observed, Survival

_PAIRS = 96
_SETTLES = "tells almost without fail who had the outcome"
_DEFINES = "parts those with the outcome from the rest without one exception"

# The patients without the event and with it, in each of a column's states.
Counts = Sequence[tuple[int, int]]


class Suspicion(NamedTuple):
    """Why a column may come after the decision. It is `excused` if it is plainly known beforehand."""

    reason: str
    excused: bool = False


class _Bar(NamedTuple):
    """How much evidence holds a column out."""

    # Sensitivity plus specificity, less 1.
    separation: float
    # A state is never wrong if chance would give at least `expected` exceptions and it has this share of them.
    expected: float
    exceptions: float


_ANY_NAME = _Bar(separation=0.95, expected=40, exceptions=0.015)
_OUTCOME_NAME = _Bar(separation=0.8, expected=8, exceptions=0.06)


@dataclass(frozen=True, eq=False)
class _Division:
    """The patients, parted in two by their outcome. Unerring states count only where it is `one_sided`."""

    event: Mask
    one_sided: bool = False

    @cached_property
    def sizes(self) -> tuple[int, int]:
        events = int(np.count_nonzero(self.event))
        return len(self.event) - events, events

    @cached_property
    def pairs(self) -> NDArray[np.intp]:
        """Some rows without the event, and as many with it."""
        sides = (np.flatnonzero(~self.event), np.flatnonzero(self.event))
        return np.array([rows[np.linspace(0, len(rows) - 1, _PAIRS).astype(np.intp)] for rows in sides])

    def count(self, *states: Mask) -> Counts:
        """Count the patients in each of the states, and then those in none."""
        events = [int(np.count_nonzero(rows & self.event)) for rows in states]
        others = [int(np.count_nonzero(rows)) - count for rows, count in zip(states, events, strict=True)]
        return [*zip(others, events, strict=True), (self.sizes[0] - sum(others), self.sizes[1] - sum(events))]


def suspects(
    columns: Sequence[Column], observed: Observed, timely: Container[str] = ()
) -> dict[str, Suspicion]:
    """Return the columns that may have been recorded after the decision. Of the `timely`, only values tell."""
    *milder, gravest = observed.divisions
    # Of many grades, six or so cuts are enough.
    divisions = [_Division(gravest, one_sided=True), *map(_Division, milder[:: (len(milder) + 1) // 6 + 1])]
    if isinstance(observed, Survival):
        divisions.append(_Division(observed.time < np.median(observed.time)))
    divisions = [division for division in divisions if min(division.sizes) >= 5]
    outcome = _stems(" ".join([observed.outcome.variable, *observed.outcome.events]))
    after_discharge = _follows_discharge(outcome, columns)
    found = {}
    for column in columns:
        timing = _timing(column.name, outcome)
        if column.name in timely and timing != "beforehand":
            timing = "unknown"
        if timing == "later" or (timing == "stay" and not after_discharge):
            found[column.name] = Suspicion("its name says that it is known only afterwards")
        elif suspicion := next(filter(None, (_giveaway(column, timing, each) for each in divisions)), None):
            found[column.name] = suspicion
    # With nothing else to go on, clean separation is more likely an exercise than a leak.
    if len(found) == len(columns) and all(timing_of(name) not in ("later", "stay") for name in found):
        return {name: suspicion._replace(excused=True) for name, suspicion in found.items()}
    return found


def _stems(name: str) -> set[str]:
    """Return the beginnings of a name's telling words, so that "recurred" meets "recurrence"."""
    idle = vocabulary("outcome_filler") | {
        "outcome",
        "status",
        "event",
        "label",
        "target",
        "class",
        "yes",
        "true",
    }
    return {
        word[:5] for word in parse_header(name).words if len(word) > 1 and word.isalpha() and word not in idle
    }


def _timing(name: str, outcome: set[str]) -> Timing:
    """Judge a name beside the outcome's: one that repeats it is suspect, and a time to it is later."""
    timing, header = timing_of(name), parse_header(name)
    if timing not in ("unknown", "outcome_like") or header.has("earlier") or header.has("not_own"):
        return timing
    time_to = TIME_TO.search("".join(header.words))
    repeats = bool(outcome) and outcome <= _stems(name)
    if (repeats and header.has("duration")) or (time_to and time_to[1].startswith(tuple(outcome))):
        return "later"
    return "outcome_like" if repeats or time_to else timing


def _follows_discharge(outcome: set[str], columns: Sequence[Column]) -> bool:
    """Go by the outcome's name or, if that says nothing, by whether every patient was discharged alive."""
    if outcome:
        return any(stem.startswith(word[:5]) for stem in outcome for word in vocabulary("returning"))
    places = [
        each for each in columns if isinstance(each, LevelColumn) and parse_header(each.name).has("leaving")
    ]
    words = {word for each in places for level in each.levels[:50] for word in parse_header(level).words}
    return "home" in words and words.isdisjoint(vocabulary("dead"))


def _giveaway(column: Column, timing: Timing, division: _Division) -> Suspicion | None:
    bar = _ANY_NAME if timing in ("beforehand", "unknown") else _OUTCOME_NAME
    gaps = np.isnan(column.values) if isinstance(column, NumericColumn) else column.codes < 0
    if gaps.any() and (how := _judge(division.count(gaps), division, bar)):
        return Suspicion(f"just whether it is recorded {how}")
    if isinstance(column, NumericColumn):
        how = _judge_numbers(column.values, division, bar)
        plausible = how != _DEFINES
    else:
        counts = _level_counts(column, division)
        if deaths := _level_of_death(column, counts, division):
            return Suspicion(f"one of its levels says that the patient died, in {deaths:,} rows")
        how = _judge(counts, division, bar, flag=len(column.levels) <= 2 or timing == "outcome")
        plausible = how != _SETTLES
    return Suspicion(f"it {how}", plausible and timing == "beforehand") if how else None


def _level_counts(column: LevelColumn, division: _Division) -> Counts:
    """Return the counts at each level, and then in the gaps."""
    count = len(column.levels)
    if count <= 8:
        return division.count(*(column.codes == code for code in range(count)))
    counts = np.bincount((column.codes + 1) * 2 + division.event, minlength=2 * count + 2)
    return [(without, events) for without, events in np.roll(counts.reshape(-1, 2), -1, axis=0).tolist()]


def _level_of_death(column: LevelColumn, counts: Counts, division: _Division) -> int:
    """Count the patients at a level such as "Died", if nearly all had the event or hardly any did."""
    for level, state in zip(column.levels[:50], counts, strict=False):
        expected = (sum(state) * size / len(division.event) for size in division.sizes)
        lopsided = any(
            count <= by_chance / 4 and by_chance >= 2
            for count, by_chance in zip(state, expected, strict=True)
        )
        if lopsided and parse_header(level).has("dead") and not parse_header(column.name).has("not_own"):
            return sum(state)
    return 0


def _judge(states: Counts, division: _Division, bar: _Bar, *, flag: bool = True) -> str:
    """Judge a table of states by outcome. Unless it is a `flag`, the unerring states must hold many patients."""
    sizes, total = division.sizes, len(division.event)
    apart = sum(abs(state[1] / sizes[1] - state[0] / sizes[0]) for state in states if sum(state) >= 5) / 2
    if total >= 50 and min(sizes) >= 10 and apart >= bar.separation:
        return _SETTLES
    for rare in (0, 1) if division.one_sided else ():
        covered = 0
        for state in states:
            expected = sum(state) * sizes[rare] / total
            covered += sum(state) * (expected >= bar.expected and state[rare] <= bar.exceptions * expected)
        if covered and (flag or covered >= (0.25, 0.8)[rare] * sizes[1 - rare]):
            share = ("all or nearly all", "none or hardly any")[rare]
            return f"picks out {covered:,} patients, {share} of whom had the event"
    return ""


def _meet(lower: Floats, upper: Floats) -> bool:
    """Tell one heap of values that a definition cuts in two, from the two heaps of a strong marker."""
    scale = np.log if lower[0] > 0 else np.asarray
    low, high = (np.quantile(scale(side), [0.1, 0.25, 0.75, 0.9]) for side in (lower, upper))
    return bool(high[0] - low[3] < 0.7 * (low[2] - low[1] + high[2] - high[1]))


def _judge_numbers(values: Floats, division: _Division, bar: _Bar) -> str:
    """Judge a measurement. A few pairs of patients say whether the whole column is worth a look."""
    without, with_event = values[division.pairs]
    # Such as days in intensive care, which are 0 unless the patient was admitted.
    if np.count_nonzero(without) <= 1 and (how := _judge(division.count(values > 0), division, bar)):
        return how
    # Such as the code for death, which a fifth of the events share with nobody else.
    ordered = np.sort(with_event)
    for code in set(ordered[_PAIRS // 5 :][ordered[_PAIRS // 5 :] == ordered[: -(_PAIRS // 5)]].tolist()):
        alone = np.count_nonzero(without == code) <= 1
        if alone and (how := _judge(division.count(values == code), division, bar, flag=False)):
            return how
    above, below = np.count_nonzero(with_event > without), np.count_nonzero(with_event < without)
    if min(above, below) > (1.1 - bar.separation) * 0.6 * (above + below) or above + below < _PAIRS / 10:
        return ""
    sides = [np.sort(values[rows & ~np.isnan(values)]) for rows in (~division.event, division.event)]
    rarer, recorded = min(map(len, sides)), sum(map(len, sides))
    if rarer < 10 or recorded < 50:
        return ""
    if rarer >= 15 and (sides[0][-1] < sides[1][0] or sides[1][-1] < sides[0][0]):
        return _DEFINES if _meet(*sorted(sides, key=np.min)) else _SETTLES
    cuts = np.concatenate([side[:: len(side) // 500 + 1] for side in sides])
    under = [side.searchsorted(cuts, "right") / len(side) for side in sides]
    # A true measurement may part a few patients almost cleanly.
    enough = bar is _OUTCOME_NAME or recorded >= 400
    return _SETTLES if enough and np.abs(under[0] - under[1]).max() >= bar.separation else ""
