"""What the settings ask of each column, once any conflict between them has been refused."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from autoscore.card.bands import MOST_BANDS
from autoscore.card.cells import NO, YES, level_key, read_number
from autoscore.card.errors import InputError, listing
from autoscore.card.items import LevelItem
from autoscore.card.schema import parse
from autoscore.data.columns import Column, LevelColumn
from autoscore.data.dataset import Dataset
from autoscore.data.norms import Norms, age_group, level_scale, norms_of
from autoscore.fit.settings import CardSettings, Shape


@dataclass(frozen=True)
class Request:
    """What is fixed about one item. None leaves it to the search."""

    required: bool = False
    cuts: tuple[float, ...] | None = None
    groups: tuple[tuple[str, ...], ...] | None = None
    # The positions in the column's levels of each group, or of each level in order if only a shape is given.
    members: tuple[tuple[int, ...], ...] | None = None
    points: tuple[int, ...] | None = None
    missing: int | None = None
    shape: Shape | None = None
    # Under the bedside rules, what is known of the measurement. For levels in order, a value is a position.
    norms: Norms | None = None
    # The positions of the levels that too few patients have for a card to print them.
    hidden: tuple[int, ...] = ()
    # Values at which the data show a jump in risk.
    steps: tuple[float, ...] = ()

    @property
    def n_bands(self) -> int | None:
        """How many bands were given."""
        return len(self.groups) if self.groups else None if self.cuts is None else len(self.cuts) + 1

    @property
    def least_top(self) -> int:
        """The least that the item adds to the card's highest total."""
        return max(*(self.points or [int(self.required)]), self.missing or 0)


def read_requests(columns: Sequence[Column], settings: CardSettings, dataset: Dataset) -> list[Request]:
    """Return what is asked of each candidate column."""
    required = settings.required
    requests = [_request(column, settings, column.name in required) for column in columns]
    least = sum(request.least_top for request in requests)
    if settings.max_score is not None and least > settings.max_score:
        raise InputError(
            f"`max_score` is {settings.max_score}, but {listing(required)} need at least {least} points "
            "between them. Raise it, or ask for fewer items or points."
        )
    adults = age_group(dataset.columns) != "children"
    for at, column in enumerate(columns):
        if settings.bedside_rules:
            requests[at] = _with_norms(column, requests[at], adults)
        if isinstance(column, LevelColumn):
            hidden = np.flatnonzero(~column.showable(dataset.patients))
            requests[at] = replace(requests[at], hidden=tuple(hidden.tolist()))
    return requests


def _with_norms(column: Column, request: Request, adults: bool) -> Request:
    if not isinstance(column, LevelColumn):
        return replace(
            request, norms=norms_of(column.measurement, column.unit, column.decimals, adults=adults)
        )
    if request.members is not None or request.shape or not (scale := level_scale(column)):
        return replace(request, norms=Norms())
    grave = next((at for at, step in enumerate(scale) if step.dangerous), None)
    norms = Norms("rising", core=(0, 0), danger_high=grave)
    return replace(request, members=tuple(step.levels for step in scale), norms=norms)


def _request(column: Column, settings: CardSettings, required: bool) -> Request:
    name = column.name
    if not required and name not in settings.shapes:
        return Request()
    request = Request(
        required,
        cuts=settings.cuts.get(name),
        groups=settings.groups.get(name),
        points=settings.points.get(name),
        missing=settings.missing_points.get(name),
        shape=settings.shapes.get(name),
    )
    request = _with_levels(column, request) if isinstance(column, LevelColumn) else _with_cuts(name, request)
    # A clinician's own bands outrank the default limit, but not one that they also set.
    if (request.n_bands or 0) > (limit := settings.max_bands or MOST_BANDS):
        raise InputError(
            f"{name!r} is given {request.n_bands} bands, but `max_bands` is {limit}. Give fewer, or raise it."
        )
    if request.least_top > settings.point_limit:
        raise InputError(
            f"{name!r} is given {request.least_top} points, but `max_points` is {settings.point_limit}. "
            "Give fewer, or raise it."
        )
    if request.points is not None:
        _check_points(name, request, request.points)
    return request


def _with_cuts(name: str, request: Request) -> Request:
    if request.cuts is None:
        return request
    cuts = tuple(sorted(set(request.cuts)))
    if request.points is not None and cuts != request.cuts:
        raise InputError(f"The cut-offs of {name!r} must rise, with no repeats, to match its points.")
    return replace(request, cuts=cuts)


def _with_levels(column: LevelColumn, request: Request) -> Request:
    name = column.name
    if request.groups is None:
        if request.shape in (None, "any"):
            return request
        return replace(request, members=tuple((level,) for level in _natural_order(column, request)))
    fields = {"variable": name, "groups": request.groups, "points": [0] * len(request.groups)}
    labels = {key: text for key, text in column.level_labels.items() if any(key in g for g in request.groups)}
    bands = parse(LevelItem, {**fields, "level_labels": labels}).locate_levels(column.levels)[:-1]
    if strays := [level for level in _seen(column) if bands[level] >= len(request.groups)]:
        raise InputError(
            f"The groups of {name!r} leave out {listing(column.levels[level] for level in strays)}. "
            "Put every level in a group."
        )
    members = tuple(tuple(np.flatnonzero(bands == band).tolist()) for band in range(len(request.groups)))
    return replace(request, members=members)


def _seen(column: LevelColumn) -> list[int]:
    return [int(level) for level in np.unique(column.codes) if level >= 0]


def _natural_order(column: LevelColumn, request: Request) -> list[int]:
    """Order no before yes, or coded levels by their numbers. The order of words is never guessed."""
    keys = {level: level_key(column.levels[level]) for level in _seen(column)}
    places = {level: 0 if key in NO else 1 if key in YES else read_number(key) for level, key in keys.items()}
    if not 0 < len(places) <= MOST_BANDS or not np.isfinite(list(places.values())).all():
        raise InputError(
            f"{column.name!r} is to be {request.shape}, but its levels have no order. List them in `groups`."
        )
    return sorted(places, key=places.__getitem__)


def _check_points(name: str, request: Request, points: tuple[int, ...]) -> None:
    if request.n_bands is None:
        raise InputError(f"{name!r} is given points, so it also needs its `cuts` or `groups`.")
    if len(points) != request.n_bands:
        raise InputError(f"{name!r} has {request.n_bands} bands, but is given {len(points)} points.")
    if min(points) and request.missing != 0:
        raise InputError(f"{name!r} needs a band of 0 points: take {min(points)} from each.")
    if request.shape and not has_shape(points, request.shape):
        raise InputError(
            f"The points of {name!r}, {list(points)}, are not {request.shape!r} as its shape asks."
        )


def has_shape(points: Sequence[int], shape: Shape) -> bool:
    """Say whether points keep to a shape. A U may lack either arm.

    >>> has_shape([3, 0, 0, 2], "u"), has_shape([0, 2, 1], "u"), has_shape([0, 0, 1], "rising")
    (True, False, True)
    """
    rises = [after > before for before, after in pairwise(points) if after != before]
    return {"rising": all(rises), "falling": not any(rises), "u": rises == sorted(rises), "any": True}[shape]
