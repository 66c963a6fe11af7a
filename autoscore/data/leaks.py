"""Finding columns that give the outcome away.

There are two signs. A column may all but determine the outcome. Or one of its states (a flag, or merely being
recorded) may never be wrong, over far more rows than chance or a strong predictor allows. A name that sounds
like an outcome lowers the bar for both.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from autoscore.card.tally import Mask
from autoscore.card.values import Floats
from autoscore.data.columns import Column, LevelColumn
from autoscore.data.headers import parse_header, vocabulary
from autoscore.data.outcomes import Observed, Ordinal, Survival

_PAIRS = 96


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
    def sizes(self) -> NDArray[np.intp]:
        events = np.count_nonzero(self.event)
        return np.array([len(self.event) - events, events])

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
    return [target for target in targets if target.sizes.min() >= 5]


@lru_cache(maxsize=4096)
def sounds_later(name: str) -> bool:
    """Say whether a name is usually that of something known only afterwards."""
    header = parse_header(name)
    spelt_out = "lengthofstay" in "".join(header.words)
    return (header.has("later") or spelt_out) and not header.has("earlier")


def giveaway(column: Column, gaps: Mask | None, targets: list[Target]) -> str:
    """Say how a column gives the outcome away; "" if it does not. `gaps` is None if it has none."""
    header = parse_header(column.name)
    named = sounds_later(column.name) or not (
        vocabulary("outcome_like").isdisjoint(header.words) or header.has("earlier")
    )
    bar = _OUTCOME_NAME if named else _ANY_NAME
    for target in targets:
        if gaps is not None:
            absent = _split(gaps, target)
            if how := _judge(np.array([absent, target.sizes - absent]), target, bar, flag=True):
                return f"whether it is recorded {how}"
        if isinstance(column, LevelColumn):
            how = _judge(_level_counts(column, target), target, bar, flag=named or len(column.levels) <= 2)
        else:
            how = _judge_numbers(column.values, target, bar)
        if how:
            return f"its value {how}"
    return ""


def _split(rows: Mask, target: Target) -> NDArray[np.intp]:
    events = np.count_nonzero(rows & target.event)
    return np.array([np.count_nonzero(rows) - events, events])


def _level_counts(column: LevelColumn, target: Target) -> NDArray[np.intp]:
    """Return the patients without and with the event at each level, the gaps first."""
    count = len(column.levels)
    if count <= 8:
        return np.array([_split(column.codes == code, target) for code in range(-1, count)])
    return np.bincount((column.codes + 1) * 2 + target.event, minlength=2 * count + 2).reshape(-1, 2)


def _judge(counts: NDArray[np.intp], target: Target, bar: Bar, *, flag: bool) -> str:
    """Judge a table of states by outcome. Only in a `flag` is one unerring state enough."""
    sizes, rows = target.sizes, counts.sum(axis=1)
    enough = sizes.sum() >= 50 and sizes.min() >= 10
    shares = counts[rows >= 5] / sizes
    if enough and np.abs(shares[:, 1] - shares[:, 0]).sum() / 2 >= bar.separation:
        return "all but settles the outcome"
    if not target.one_sided:
        return ""
    expected = rows[:, None] * sizes / sizes.sum()
    unerring = (expected >= bar.expected) & (counts <= bar.exceptions * expected)
    for side in np.flatnonzero(unerring.any(axis=0)):
        covered = counts[unerring[:, side]].sum(axis=0)
        if flag or covered[1 - side] >= (0.5, 0.8)[side] * sizes[1 - side]:
            return f"marks {covered.sum():,} patients of whom {covered[1]:,} had the event"
    return ""


def _judge_numbers(values: Floats, target: Target, bar: Bar) -> str:
    without, with_event = values[target.pairs]
    above, below = np.count_nonzero(with_event > without), np.count_nonzero(with_event < without)
    if min(above, below) > (1.1 - bar.separation) * 0.6 * (above + below) or above + below < _PAIRS / 10:
        return ""
    sides = [np.sort(values[rows & ~np.isnan(values)]) for rows in (~target.event, target.event)]
    if min(map(len, sides)) < 10:
        return ""
    cuts = np.concatenate([side[:: len(side) // 500 + 1] for side in sides])
    under = [side.searchsorted(cuts, "right") / len(side) for side in sides]
    # Clean separation by a measurement happens in small tables, and among the few who had a test.
    enough = sum(map(len, sides)) >= (50 if bar is _OUTCOME_NAME else 400)
    return (
        "all but settles the outcome"
        if enough and np.abs(under[0] - under[1]).max() >= bar.separation
        else ""
    )
