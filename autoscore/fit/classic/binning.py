"""The classic method's bands: cut-offs for measurements, and groups for long lists of levels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoscore.card.bands import Bands
from autoscore.card.cells import Floats
from autoscore.card.errors import InputError, listing
from autoscore.card.items import ColumnItem, Item, LevelItem
from autoscore.data.columns import Column, LevelColumn, NumericColumn
from autoscore.data.dataset import Dataset
from autoscore.fit.items import blank_cuts, column_bands, make_item, per_level, typical_band, with_points
from autoscore.fit.settings import CardSettings
from autoscore.regression.design import Positions
from autoscore.regression.likelihood import Derivatives, likelihood_of

# With fewer gaps than this, "not recorded" scores as the typical patient. A level with fewer is rare.
ENOUGH = 20
_CLUSTERS = 5
# Up to this many levels each keep a band, as in R. Longer lists are grouped into at most `_GROUPS`.
_MOST_SINGLE_LEVELS = 10
_GROUPS = 6
_MOST_LISTED = 200


@dataclass(frozen=True, eq=False)
class Banding:
    """An item that has no points yet, and its patients.

    `ties[band]` is the band whose points it takes: its own, unless it has too few patients to learn from.
    """

    blank: Item
    ties: Positions
    codes: Bands  # With the ties applied.

    @property
    def size(self) -> int:
        return len(self.ties)

    def scored(self, points: Sequence[int] | Positions) -> Item:
        """Return the item, given the points of each band and then those of "not recorded"."""
        item = with_points(self.blank, np.asarray(points, np.float64)[self.ties])
        return item.replace(missing_rule="learned" if self.ties[-1] == item.n_bands else "typical")


def null_derivatives(dataset: Dataset) -> Derivatives:
    """Return each row's score and information before anything is known of the patient."""
    likelihood = likelihood_of(dataset.observed, dataset.weights)
    return likelihood.by_row(np.zeros(len(dataset)), likelihood.start())


def band_column(column: Column, settings: CardSettings, dataset: Dataset) -> Banding:
    """Band a column as the settings say."""
    pooled_with, weights = None, dataset.weights
    if isinstance(column, NumericColumn):
        given = settings.cuts.get(column.name)
        blank = blank_cuts(
            column, choose_cuts(column, settings, weights) if given is None else sorted(set(given))
        )
    elif column.name in settings.groups:
        blank = given_groups(column, settings.groups[column.name])
    else:
        groups, pooled_with = _group_levels(column, dataset, settings.max_bands)
        blank = _grouped(column, groups, pooled=pooled_with is not None)
    if settings.max_bands and len(blank.points) > settings.max_bands:
        raise InputError(
            f"{column.name!r} gets {len(blank.points)} bands, but `max_bands` is {settings.max_bands}. "
            "Give fewer quantiles, cut-offs or groups."
        )
    return tie_bands(blank, column, weights, pooled_with=pooled_with)


def tie_bands(
    blank: Item,
    column: Column,
    weights: Floats | None,
    *,
    pooled_with: int | None = None,
    learn_gaps: bool | None = None,
) -> Banding:
    """Tie an empty band to a neighbour with patients, and rare gaps to the typical patient's band."""
    codes = column_bands(blank, column)
    ties = np.arange(blank.n_bands + 1)
    counts = np.bincount(codes, minlength=len(ties))
    if len(held := np.flatnonzero(counts[:-1])):
        empty = np.flatnonzero(counts[:-1] == 0)
        typical = typical_band(blank, column, weights)
        # Between two neighbours, the one on the side of the median.
        nearest = held[(np.searchsorted(held, empty) - (empty > typical)).clip(0, len(held) - 1)]
        ties[empty] = typical if isinstance(blank, LevelItem) else nearest
        if pooled_with is not None:
            ties[-2] = pooled_with
        if learn_gaps is None:
            learn_gaps = counts[-1] >= ENOUGH
        if not (learn_gaps and counts[-1]):
            ties[-1] = ties[typical]
    return Banding(blank, ties, ties.astype(np.uint8).take(codes))


def choose_cuts(column: NumericColumn, settings: CardSettings, weights: Floats | None = None) -> list[float]:
    """Return cut-offs at quantiles or between k-means clusters, to three significant digits."""
    known = ~np.isnan(column.values)
    values = column.values[known]
    if weights is None:
        values, counts = np.unique(values, return_counts=True)
    else:
        values, positions = np.unique(values, return_inverse=True)
        counts = np.bincount(positions, weights[known] / weights.min())
    if len(values) < 2:
        return []
    if settings.binning == "kmeans":
        exact, end = _cluster_starts(values, counts, settings.max_bands or _CLUSTERS), np.inf
    else:
        exact, end = _quantiles(values, counts, np.array(settings.quantiles)), values[-1]
    # R leaves one band where no cut-off survives, as with years, or with a count that is nearly always 0.
    for digits in (3, 4, 6):
        # No cut-off lies inside a limit that was recorded, such as <0.01 or 90+.
        cuts = np.unique(np.clip([_significant(cut, digits) for cut in exact], *column.cut_range))
        if len(cuts := cuts[(cuts > values[0]) & (cuts < end) & (cuts <= values[-1])]):
            return list(cuts.tolist())
    return [float(np.clip(values[-1] if counts[-1] > counts[0] else values[1], *column.cut_range))]


def _significant(value: float, digits: int) -> float:
    """Round, with halves to even.

    >>> _significant(100.5, 3), _significant(0.012345, 3)
    (100.0, 0.0123)
    """
    return float(f"{np.round(value, digits - 1 - int(f'{value:e}'.partition('e')[2])):.{digits}g}")


def _quantiles(values: Floats, counts: Floats | Positions, shares: Floats) -> Floats:
    """Interpolate linearly, as if each value were listed `counts` times."""
    ends = counts.cumsum()
    places = np.stack([ends - counts, ends - 1], axis=1).ravel()
    return np.asarray(np.interp(shares * (ends[-1] - 1), places, values.repeat(2)))


def _cluster_starts(values: Floats, counts: Floats | Positions, n_clusters: int) -> Floats:
    """Run k-means on sorted values, where clusters are stretches; return where all but the first start."""
    weight, moment = (np.append(0, each.cumsum()) for each in (counts, counts * values))
    ends = np.unique(np.linspace(0, len(values), n_clusters + 1).round().astype(np.intp))
    for _ in range(500):
        centres = np.diff(moment[ends]) / np.diff(weight[ends])
        moved = np.unique([0, *np.searchsorted(values, (centres[1:] + centres[:-1]) / 2), len(values)])
        if np.array_equal(moved, ends):
            break
        ends = moved
    return np.asarray(values[ends[1:-1]])


def given_groups(column: LevelColumn, groups: Sequence[Sequence[str]], *, pooled: bool = False) -> ColumnItem:
    """Return the blank item of a user's groups. Unless `pooled`, only rare levels may be left out."""
    left = ungrouped_levels(column, groups)
    if not pooled and (common := [level for level, count in left.items() if count >= _rare_below(column)]):
        raise InputError(f"The groups of {column.name!r} leave out {listing(common)}. Put each in a group.")
    return _grouped(column, groups, pooled=pooled or bool(left))


def ungrouped_levels(column: LevelColumn, groups: Sequence[Sequence[str]]) -> dict[str, int]:
    """Return the number of patients with each level that no group holds."""
    closed = _grouped(column, groups, pooled=False)
    assert isinstance(closed, LevelItem)
    counts = per_level(column) * (closed.locate_levels(column.levels)[:-1] > closed.n_bands)
    return {level: int(count) for level, count in zip(column.levels, counts, strict=True) if count}


def _group_levels(
    column: LevelColumn, dataset: Dataset, most: int | None
) -> tuple[list[list[str]], int | None]:
    """Return groups of levels, and the band that rare levels are pooled with if there are any."""
    counts = per_level(column)
    held, shown = np.flatnonzero(counts), column.showable(dataset.patients)
    if len(held) <= (most or _MOST_SINGLE_LEVELS):
        groups = [[column.levels[level]] for level in held if shown[level]] or [
            [column.levels[counts.argmax()]]
        ]
        return groups, None if len(groups) >= len(held) else len(groups)
    frequent = np.argsort(-counts, kind="stable")[:_MOST_LISTED]
    members = [[int(level)] for level in frequent if counts[level] >= _rare_below(column) and shown[level]]
    rare = np.setdiff1d(held, members).tolist()
    null = null_derivatives(dataset)
    level_scores, level_information = (per_level(column, each) for each in (null.score, null.information))
    merged = _merge_by_risk(
        [*members, rare] if rare else members, level_scores, level_information, most or _GROUPS
    )
    listed = [sorted(set(group) - set(rare)) for group in merged]
    groups = [[column.levels[level] for level in group] for group in listed if group]
    if not groups:
        return [[column.levels[frequent[0]]]], 0
    holder = next((at for at, group in enumerate(merged) if rare and rare[0] in group), None)
    return groups, len(groups) if holder is not None and not listed[holder] else holder


def _merge_by_risk(
    groups: list[list[int]], level_scores: Floats, level_information: Floats, most: int
) -> list[list[int]]:
    """Sort groups by risk, and join neighbours until at most `most` remain, each clearly unlike the next."""
    score = np.array([level_scores[group].sum() for group in groups])
    information = np.array([level_information[group].sum() for group in groups]) + 1e-9
    score -= information * score.sum() / information.sum()
    freedom = len(groups) - 1
    # Sorting by risk finds a pattern in any noise, so the levels must first differ by more than chance.
    excess = (score**2 / information).sum() - freedom
    if excess <= 3 * np.sqrt(2 * freedom):
        return [[level for group in groups for level in group]]
    order = np.argsort(score / (information + information.sum() / excess), kind="stable")
    groups, score, information = [groups[at] for at in order], score[order], information[order]
    while len(groups) > 1:
        costs = np.diff(score / information) ** 2 / (1 / information[1:] + 1 / information[:-1])
        at = int(costs.argmin())
        if len(groups) <= most and costs[at] > 4 + 2 * np.log(freedom):
            break
        groups[at : at + 2] = [groups[at] + groups[at + 1]]
        starts = np.delete(np.arange(len(score)), at + 1)
        score, information = np.add.reduceat(score, starts), np.add.reduceat(information, starts)
    return groups


def _grouped(column: LevelColumn, groups: Sequence[Sequence[str]], *, pooled: bool) -> ColumnItem:
    zeros, other = [0] * len(groups), 0 if pooled else None
    return make_item(column, groups=groups, points=zeros, missing=0, missing_rule="given", other=other)


def _rare_below(column: LevelColumn) -> float:
    return max(ENOUGH, len(column.codes) / 500)
