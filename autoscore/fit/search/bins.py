"""The table as the search reads it, one byte a cell naming a narrow bin, and the way back from bins to bands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from autoscore.card.cells import Floats, number_text
from autoscore.card.errors import InputError
from autoscore.card.items import Item
from autoscore.data.columns import Column, LevelColumn, NumericColumn
from autoscore.data.dataset import Dataset
from autoscore.fit.items import MissingRule, make_item
from autoscore.fit.search.cutoffs import bedside_cuts, bin_values, candidate_cuts, cut_prices
from autoscore.fit.search.requests import Request
from autoscore.regression.design import Positions
from autoscore.regression.parallel import in_threads, kernel

Codes = NDArray[np.uint8]

# Beyond this many rows of one outcome, more add almost nothing that a small card could use.
MOST_ALIKE = 40_000
# Fewer gaps than this teach nothing, so they score as the typical patient does.
FEWEST_GAPS = 30
# A list of up to this many levels is closed: each is printed, and any other is refused.
_LONGEST_CLOSED_LIST = 12
_FEWEST_IN_LEVEL = 20
_MOST_LEVELS = 200
_ROWS_FOR_QUANTILES = 4000


@dataclass(frozen=True, eq=False)
class Binned:
    """One column's bins. After the last comes one for gaps, which is empty unless `has_gaps`."""

    column: Column
    request: Request
    patients: Floats  # In each bin.
    cuts: Floats
    levels: tuple[tuple[str, ...], ...] = ()
    # Whether the last bin of `levels` holds the rare ones.
    pooled: bool = False
    typical: int = 0  # The bin of the median, or of the commonest level.

    @property
    def size(self) -> int:
        return len(self.patients) - 1

    @property
    def prices(self) -> Floats:
        """What a band that starts at each bin costs, as a multiple of the usual cost."""
        prices = np.ones(len(self.patients))
        request = self.request
        if isinstance(self.column, NumericColumn) and request.cuts is None and request.norms is None:
            prices[1:-1] = cut_prices(self.cuts, self.column.decimals)
            prices[self.cuts.searchsorted(request.steps, "right")] = 1
        return prices

    def bin_of(self, value: float) -> int:
        return int(value if self.levels else self.cuts.searchsorted(value, "right"))

    @cached_property
    def main_level(self) -> int:
        """The bin that holds most patients, in a list of three levels or more; otherwise -1."""
        majority = 2 * self.patients[self.typical] > self.patients[:-1].sum()
        return self.typical if len(self.levels) > 2 and majority else -1

    @property
    def has_gaps(self) -> bool:
        return bool(self.patients[-1])


@dataclass(frozen=True, eq=False)
class BinnedTable:
    """All columns' bins end to end: column `j` has those from `starts[j]` up to `starts[j + 1]`."""

    columns: Sequence[Binned]
    codes: Codes
    rows: Positions | None  # Those encoded, if not all.

    @cached_property
    def starts(self) -> Positions:
        return np.cumsum([0, *(len(column.patients) for column in self.columns)])

    def span(self, column: int) -> slice:
        return slice(self.starts[column], self.starts[column + 1])

    def sums(self, first: Floats, second: Floats) -> Floats:
        """Add up two numbers a row within each bin."""
        sums = np.zeros((self.starts[-1], 2))
        for column, codes in enumerate(self.codes):
            add_by_bin(codes, first, second, sums[self.span(column)])
        return sums


def sample_rows(dataset: Dataset, seed: int) -> tuple[Positions | None, Floats | None]:
    """Thin out any very common outcome, and weight its rows to stand for the rest. None means all rows.

    The weights are scaled so that the likelihood claims no more information than the patients hold.
    """
    strata, weights = dataset.observed.strata, dataset.weights
    counts = np.bincount(strata)
    most = 2 * MOST_ALIKE // max(int(np.count_nonzero(counts)), 2)
    rows = None
    if counts.max() > 1.25 * most:
        random = np.random.default_rng(seed)
        parts = [_spread(np.flatnonzero(strata == each), most, random) for each in range(len(counts))]
        rows = np.sort(np.concatenate(parts))
        stands_for = (counts / np.minimum(counts, most).clip(1))[strata[rows]]
        weights = stands_for if weights is None else stands_for * weights[rows]
        strata = strata[rows]
    repeats = dataset.design_effect
    if weights is None:
        return rows, None if repeats == 1 else np.full(len(strata), 1 / repeats)
    squared_residuals = (strata - np.average(strata, weights=weights)) ** 2 + 1e-12
    scale = (weights * squared_residuals).sum() / (weights**2 * squared_residuals).sum()
    return rows, weights * (scale / repeats)


def _spread(rows: Positions, most: int, random: np.random.Generator) -> Positions:
    """Draw one row from each of `most` equal stretches, so that a sorted or periodic table does not mislead."""
    if len(rows) <= most:
        return rows
    edges = np.arange(most + 1) * len(rows) // most
    return rows[edges[:-1] + (random.random(most) * np.diff(edges)).astype(np.intp)]


def bin_table(
    columns: Sequence[Column], requests: Sequence[Request], rows: Positions | None, seed: int
) -> BinnedTable:
    """Encode some rows, or all of them."""
    first = columns[0]
    cells = first.values if isinstance(first, NumericColumn) else first.codes
    n_rows = len(cells if rows is None else rows)
    codes = np.empty((len(columns), n_rows), np.uint8)
    few = None
    if n_rows > _ROWS_FOR_QUANTILES:
        jitter = np.random.default_rng(seed).random(_ROWS_FOR_QUANTILES)
        few = ((np.arange(_ROWS_FOR_QUANTILES) + jitter) * (n_rows / _ROWS_FOR_QUANTILES)).astype(np.intp)

    def encode(at: int) -> Binned:
        column = columns[at]
        if isinstance(column, LevelColumn):
            return _bin_levels(column, requests[at], rows, codes[at])
        values = column.values if rows is None else column.values.take(rows)
        return _bin_numbers(column, requests[at], values, few, codes[at])

    return BinnedTable(in_threads(encode, range(len(columns)), cells=codes.size), codes, rows)


def _bin_numbers(
    column: NumericColumn, request: Request, values: Floats, few: Positions | None, codes: Codes
) -> Binned:
    if request.cuts is not None:
        cuts = np.array(request.cuts, np.float64)
    else:
        cuts = candidate_cuts(values if few is None else values.take(few, mode="clip"), column.decimals)
        if few is not None and len(cuts) < 4:  # So nearly constant, or so often missing, that all rows count.
            cuts = candidate_cuts(values, column.decimals)
        if request.norms:
            cuts = bedside_cuts(cuts, column.decimals, request.norms, request.steps)
        elif request.steps:
            cuts = np.union1d(cuts, request.steps)
        cuts = _within(cuts, column.cut_range)
    bin_values(values, cuts, codes)
    counts = _counts(codes, len(cuts) + 2)
    median = int(counts[:-1].cumsum().searchsorted(counts[:-1].sum() / 2))
    _fill_few_gaps(codes, counts, median, request)
    return Binned(column, request, counts, cuts, typical=median)


def _within(cuts: Floats, cut_range: tuple[float, float]) -> Floats:
    """Move any cut-off that a limit such as "<0.01" would span to the limit itself."""
    return cuts if np.isinf(cut_range).all() else np.unique(cuts.clip(*cut_range))


def _bin_levels(column: LevelColumn, request: Request, rows: Positions | None, codes: Codes) -> Binned:
    patients = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:]
    members, pooled = (
        (request.members, False) if request.members is not None else _own_bins(patients, request.hidden)
    )
    bin_of = np.full(len(column.levels) + 1, len(members), np.uint8)
    for at, levels in enumerate(members):
        bin_of[list(levels)] = at
    bin_of.take(column.codes if rows is None else column.codes.take(rows), out=codes, mode="wrap")
    counts = _counts(codes, len(members) + 1)
    commonest = min(int(bin_of[patients.argmax()]), len(members) - 1) if len(patients) else 0
    _fill_few_gaps(codes, counts, commonest, request)
    names = request.groups or tuple(tuple(column.levels[level] for level in levels) for levels in members)
    return Binned(column, request, counts, np.empty(0), names, pooled, commonest)


def _own_bins(patients: Positions, hidden: Sequence[int]) -> tuple[tuple[tuple[int, ...], ...], bool]:
    """Give each level that these patients have a bin. Hidden ones, and a long list's rare ones, share the last."""
    seen = np.flatnonzero(patients)
    by_size = seen[np.argsort(-patients[seen], kind="stable")].tolist()
    n_common = min(max(int((patients >= _FEWEST_IN_LEVEL).sum()), 1), _MOST_LEVELS)
    short = len(seen) <= max(_LONGEST_CLOSED_LIST, n_common + 1)
    common = set(by_size if short else by_size[:n_common]).difference(hidden)
    own = tuple((level,) for level in sorted(common))
    if rare := tuple(level for level in by_size if level not in common):
        return (*own, rare), True
    return own or (tuple(range(len(patients))[:1]),), False  # These rows may all be gaps.


def _fill_few_gaps(codes: Codes, counts: Floats, typical: int, request: Request) -> None:
    if 0 < counts[-1] < FEWEST_GAPS and request.missing is None:
        codes[codes == len(counts) - 1] = typical
        counts[typical] += counts[-1]
        counts[-1] = 0


def _counts(codes: Codes, n_bins: int) -> Floats:
    counts = np.zeros((4, n_bins), np.int64)
    _count(codes, counts)
    return np.asarray(counts.sum(axis=0, dtype=np.float64))


@kernel
def _count(codes: Codes, counts: NDArray[np.int64]) -> None:
    """Count in four lanes, so that a run of one code does not wait on itself."""
    for row in range(len(codes)):
        counts[row & 3, codes[row]] += 1


@kernel
def add_by_bin(codes: Codes, first: Floats, second: Floats, sums: Floats) -> None:
    lanes = np.zeros(2048)
    for row in range(len(codes)):
        at = np.uint64(codes[row] * 8 + (row & 3) * 2)
        lanes[at] += first[row]
        lanes[at + np.uint64(1)] += second[row]
    for code in range(len(sums)):
        for lane in range(8):
            sums[code, lane & 1] += lanes[code * 8 + lane]


def write_item(binned: Binned, bin_points: Floats, max_bands: int) -> Item:
    """Join bins of equal points into bands, except where the bands were given."""
    *points, gap = bin_points.astype(int).tolist()
    column, request = binned.column, binned.request
    rule: MissingRule = (
        "given" if request.missing is not None else "learned" if binned.has_gaps else "typical"
    )
    if isinstance(column, NumericColumn):
        edges = [at for at in range(1, len(points)) if request.cuts or points[at] != points[at - 1]]
        cuts, points = [binned.cuts[at - 1] for at in edges], [points[at] for at in (0, *edges)]
        missing = gap
        if rule == "typical" or (rule == "learned" and request.norms):
            # The bins may have held only a sample of the rows.
            usual = points[_median_band(column.values, cuts)]
            missing = usual if rule == "typical" else max(gap, usual)
        if column.decimals is not None and column.decimals > 1 + max(map(_places, cuts), default=0):
            column = replace(column, decimals=None)  # "Under 55", and not "54.999 or less".
        return make_item(column, cuts=cuts, points=points, missing=missing, missing_rule=rule)
    missing = points[binned.typical] if rule == "typical" else gap
    if request.groups:
        return make_item(column, groups=request.groups, points=points, missing=missing, missing_rule=rule)
    other = points[-1] if binned.pooled else None
    # In a long list, levels that score as the rare ones do are left to "any other", which keeps the card short.
    n_scores = len(set(points))
    shortened = n_scores > 1 and (binned.size > _LONGEST_CLOSED_LIST or n_scores >= max_bands)
    hidden = {column.levels[at] for at in request.hidden}
    bands: dict[int, list[str]] = {}
    for levels, score in zip(binned.levels[: binned.size - binned.pooled], points, strict=False):
        if (listed := [each for each in levels if each not in hidden]) and not (shortened and score == other):
            bands.setdefault(score, []).extend(listed)
    if not bands:
        raise InputError(f"Each level of {column.name!r} is too rare to print. Put its levels in `groups`.")
    scores = list(bands) if request.members else sorted(bands)
    groups = [bands[score] for score in scores]
    return make_item(column, groups=groups, points=scores, missing=missing, missing_rule=rule, other=other)


def _places(cut: float) -> int:
    return len(number_text(cut).partition(".")[2])


def _median_band(values: Floats, cuts: list[float]) -> int:
    recorded = int(np.count_nonzero(values == values))
    return sum(2 * int(np.count_nonzero(values >= cut)) > recorded for cut in cuts)
