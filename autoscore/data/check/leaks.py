"""Finding columns that give the outcome away.

There are two signs. A column may all but determine the outcome. Or one of its states (a flag, or merely being
recorded) may never be wrong, over far more rows than chance or a strong predictor allows. A name that sounds
like an outcome lowers the bar for both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.card.tally import Mask
from autoscore.data.check.roles import timing_of
from autoscore.data.columns import Column, LevelColumn
from autoscore.data.outcomes import Observed, Ordinal, Survival

_PAIRS = 96
_SETTLES = "tells almost without fail who had the outcome"

# Patients without the event, and with it.
Counts = tuple[int, int]


@dataclass(frozen=True)
class Bar:
    """How much evidence holds a column out."""

    # Sensitivity plus specificity, less 1.
    separation: float
    # A state is never wrong if chance would give at least `expected` exceptions and it has this share of them.
    expected: float
    exceptions: float


_ANY_NAME = Bar(separation=0.95, expected=40, exceptions=0.015)
_OUTCOME_NAME = Bar(separation=0.8, expected=8, exceptions=0.06)


@dataclass(frozen=True, eq=False)
class Target:
    """A division of the patients in two by their outcome."""

    event: Mask
    # Whether states that are never wrong count against a column, as well as separation.
    one_sided: bool = True

    @cached_property
    def sizes(self) -> Counts:
        events = int(np.count_nonzero(self.event))
        return len(self.event) - events, events

    @cached_property
    def pairs(self) -> NDArray[np.intp]:
        """Some rows without the event, and as many with it."""
        sides = (np.flatnonzero(~self.event), np.flatnonzero(self.event))
        return np.array([rows[np.linspace(0, len(rows) - 1, _PAIRS).astype(np.intp)] for rows in sides])


def targets_of(observed: Observed) -> list[Target]:
    """Return the divisions that a column might give away."""
    if isinstance(observed, Ordinal):
        last = len(observed.outcome.grades) - 1
        cuts = sorted({*range(1, last, last // 6 + 1), last})
        targets = [Target(observed.grade >= cut, one_sided=cut == last) for cut in cuts]
    else:
        targets = [Target(observed.event)]
    if isinstance(observed, Survival):
        targets.append(Target(observed.time < np.median(observed.time), one_sided=False))
    return [target for target in targets if min(target.sizes) >= 5]


class Giveaway(NamedTuple):
    """How a column gives the outcome away. It is `excused` if it is plainly known beforehand."""

    how: str
    excused: bool = False


def giveaway(column: Column, gaps: Mask | None, targets: list[Target]) -> Giveaway | None:
    """Say how a column gives the outcome away, if it does. `gaps` is None if it has none."""
    timing = timing_of(column.name)
    bar = _ANY_NAME if timing in ("beforehand", "unknown") else _OUTCOME_NAME
    for target in targets:
        if gaps is not None and (how := _judge_flag(gaps, target, bar)):
            return Giveaway(f"just whether it is recorded {how}")
        if isinstance(column, LevelColumn):
            flag = len(column.levels) <= 2 or timing in ("outcome", "later")
            how = _judge(_level_counts(column, target), target, bar, flag=flag)
            plausible = how != _SETTLES
        else:
            how, plausible = _judge_numbers(column.values, target, bar), True
        if how:
            return Giveaway(f"it {how}", plausible and timing == "beforehand")
    return None


def _judge_flag(rows: Mask, target: Target, bar: Bar) -> str:
    marked = _split(rows, target)
    return _judge(
        [marked, (target.sizes[0] - marked[0], target.sizes[1] - marked[1])], target, bar, flag=True
    )


def _split(rows: Mask, target: Target) -> Counts:
    events = int(np.count_nonzero(rows & target.event))
    return int(np.count_nonzero(rows)) - events, events


def _level_counts(column: LevelColumn, target: Target) -> Sequence[Counts]:
    """Return the patients without and with the event at each level, the gaps first."""
    count = len(column.levels)
    if count <= 8:
        return [_split(column.codes == code, target) for code in range(-1, count)]
    counts = np.bincount((column.codes + 1) * 2 + target.event, minlength=2 * count + 2).tolist()
    return list(zip(counts[::2], counts[1::2], strict=True))


def _judge(states: Sequence[Counts], target: Target, bar: Bar, *, flag: bool) -> str:
    """Judge a table of states by outcome. Only in a `flag` is one unerring state enough."""
    sizes, total = target.sizes, len(target.event)
    apart = sum(abs(state[1] / sizes[1] - state[0] / sizes[0]) for state in states if sum(state) >= 5) / 2
    if total >= 50 and min(sizes) >= 10 and apart >= bar.separation:
        return _SETTLES
    for rare in (0, 1) if target.one_sided else ():
        covered = 0
        for state in states:
            expected = sum(state) * sizes[rare] / total
            covered += sum(state) * (expected >= bar.expected and state[rare] <= bar.exceptions * expected)
        if covered and (flag or covered >= (0.5, 0.8)[rare] * sizes[1 - rare]):
            share = ("all or nearly all", "none or hardly any")[rare]
            return f"picks out {covered:,} patients, {share} of whom had the event"
    return ""


def _judge_numbers(values: Floats, target: Target, bar: Bar) -> str:
    without, with_event = values[target.pairs]
    # Such as days in intensive care, which are 0 unless the patient was admitted.
    if np.count_nonzero(without) <= 1 and (how := _judge_flag(values > 0, target, bar)):
        return how
    above, below = np.count_nonzero(with_event > without), np.count_nonzero(with_event < without)
    if min(above, below) > (1.1 - bar.separation) * 0.6 * (above + below) or above + below < _PAIRS / 10:
        return ""
    sides = [np.sort(values[rows & ~np.isnan(values)]) for rows in (~target.event, target.event)]
    rarer, recorded = min(map(len, sides)), sum(map(len, sides))
    if rarer < 10 or recorded < 50:
        return ""
    # A true measurement may part a few patients almost cleanly, so among few only a clean break counts.
    if bar is _ANY_NAME and recorded < 400:
        parted = sides[0][-1] < sides[1][0] or sides[1][-1] < sides[0][0]
        return _SETTLES if parted and rarer >= 30 and recorded >= 100 else ""
    cuts = np.concatenate([side[:: len(side) // 500 + 1] for side in sides])
    under = [side.searchsorted(cuts, "right") / len(side) for side in sides]
    return _SETTLES if np.abs(under[0] - under[1]).max() >= bar.separation else ""
