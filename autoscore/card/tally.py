"""The scoring engine: read each input, evaluate the expressions, look up the bands, and add."""

from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from operator import iadd, ior
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.bands import Lookup, Scores
from autoscore.card.cells import Floats, Mask, distinct_cells
from autoscore.card.conditions import Criterion
from autoscore.card.definition import Definition
from autoscore.card.expressions import RatioItem
from autoscore.card.items import ColumnItem
from autoscore.card.logic import FALSE, TRUE, UNKNOWN, Span, Truth, Values
from autoscore.card.names import find_columns, present_names
from autoscore.card.tables import Patients, as_table

Texts = NDArray[np.object_]


def nullable(points: Scores, absent: Mask) -> Any:
    """Return points as Int64, or as Float64 where they may be halves, with gaps where they are `absent`."""
    if points.dtype.kind == "f":
        return pd.arrays.FloatingArray(points, absent, copy=True)
    return pd.arrays.IntegerArray(points.astype(np.int64), absent.copy())


class Tally:
    """Patients looked up on a card.

    `totals` and `item_points` count a refused value as not recorded, as evaluation does. `unscored`
    marks the rows that get no total when patients are scored for real.
    """

    def __init__(self, card: Definition, patients: Patients) -> None:
        table, items, inputs = as_table(patients), card.items, card.all_inputs
        optional = [name for name, each in inputs.items() if each.optional]
        absent = set(optional) - set(present_names(table.columns, optional, inputs))
        names = [name for name in inputs if name not in absent]
        positions = find_columns(table.columns, names)
        self.card, self.items, self.inputs, self.index = card, items, inputs, table.index
        self.columns = {
            name: inputs[name].presented(table.iloc[:, at]) for name, at in zip(names, positions, strict=True)
        }
        self._spans: dict[str, Span] = {}
        # A column's bands say all there is to say, so its points are found only when they are asked for.
        self._lookups: dict[int, Lookup] = {}
        self.bands = []
        for position, item in enumerate(items):
            if isinstance(item, ColumnItem):
                self.bands.append(item.locate(self.columns[item.variable]))
            else:
                self._lookups[position] = item.look_up(self._values_of(item.variables))
                self.bands.append(self._lookups[position].bands)

    def span(self, name: str) -> Span:
        """Return what an input reads: NaN where it is absent or not recorded, and inf where it is refused."""
        if name not in self.columns:
            return Span.of(np.full(len(self.index), np.nan))
        if name not in self._spans:
            self._spans[name] = self.inputs[name].span(self.columns[name])
        return self._spans[name]

    def values(self, name: str) -> Floats:
        return self.span(name).least

    def _values_of(self, names: Iterable[str]) -> Values:
        return {name: self.span(name) for name in names}

    def item_points(self, position: int) -> Scores:
        """Return one item's points; a gap that has no rule adds nothing."""
        if position in self._lookups:
            return self._lookups[position].points
        return self.items[position].points_of(self.bands[position])

    def points(self) -> pd.DataFrame:
        """Return a column of points for each item, blank where it has none."""
        columns = {
            item.variable: nullable(self.item_points(at), self.item_unscored(at) | self.outside)
            for at, item in enumerate(self.items)
        }
        return pd.DataFrame(columns, self.index)

    def item_missing(self, position: int) -> Mask:
        return np.asarray(self.bands[position] == self.items[position].n_bands)

    def item_refused(self, position: int) -> Mask:
        return self.bands[position] > self.items[position].n_bands

    def item_unscored(self, position: int) -> Mask:
        item = self.items[position]
        return self.bands[position] >= item.n_bands + (item.missing is not None)

    @cached_property
    def sums(self) -> Scores:
        """The points added up, whether or not the row can be scored."""
        return self._added(map(self.item_points, range(len(self.items))))

    def _added(self, points: Iterable[Scores]) -> Scores:
        return reduce(iadd, points, np.zeros(len(self.index), np.int16 if self.card.step == 1 else float))

    def _any(self, masks: Iterable[Mask]) -> Mask:
        return reduce(ior, masks, np.zeros(len(self.index), bool))

    @property
    def totals(self) -> Floats:
        """The totals for evaluation: NaN where a gap has no rule, or the card is not for the patient."""
        unruled = (self.item_unscored(at) for at, item in enumerate(self.items) if item.missing is None)
        return np.where(self.outside | self._any(unruled), np.nan, self.sums)

    def possible_totals(self) -> tuple[Scores, Scores]:
        """Return the lowest and highest total that each patient could have once the gaps are filled."""
        pairs = enumerate(zip(self.items, self.bands, strict=True))
        found = [self._lookups.get(at) or item.with_points(bands) for at, (item, bands) in pairs]
        return self._added(each.lowest for each in found), self._added(each.highest for each in found)

    @cached_property
    def outside(self) -> Mask:
        """The patients whom the card is known not to apply to."""
        return self._truth(self.card.scope) == FALSE if self.card.scope else np.zeros(len(self.index), bool)

    @cached_property
    def refused(self) -> Mask:
        """The rows with a value that an item refuses, or that the card does not apply to."""
        return self.outside | self._any(map(self.item_refused, range(len(self.items))))

    @cached_property
    def unscored(self) -> Mask:
        return self.outside | self._any(map(self.item_unscored, range(len(self.items))))

    @cached_property
    def signs(self) -> list[Truth]:
        """Whether each danger sign is present."""
        return [self._truth(sign) for sign in self.card.signs]

    def _truth(self, criterion: Criterion) -> Truth:
        return criterion.test.truth(self._values_of(criterion.variables))

    @cached_property
    def danger(self) -> Mask:
        """The patients who have a danger sign."""
        return self._any(truth == TRUE for truth in self.signs)

    def sign_words(self) -> Texts:
        """Give the words of each row's danger signs."""
        signs = zip(self.card.signs, self.signs, strict=True)
        return self.listed((sign.words, truth == TRUE) for sign, truth in signs)

    def unchecked_names(self) -> Texts:
        """Name each row's inputs for want of which a danger sign could not be checked."""
        wanted = {
            name: np.zeros(len(self.index), bool) for sign in self.card.signs for name in sign.variables
        }
        for sign, truth in zip(self.card.signs, self.signs, strict=True):
            for name in sign.variables:
                span = self.span(name)
                wanted[name] |= (truth == UNKNOWN) & (~np.isfinite(span.least) | span.is_limit)
        return self.listed((name, wanted[name]) for name in self.inputs if name in wanted)

    def missing_names(self) -> Texts:
        """Name each row's items that were not recorded."""
        return self.listed((item.variable, self.item_missing(at)) for at, item in enumerate(self.items))

    def listed(self, named_rows: Iterable[tuple[str, Mask]]) -> Texts:
        """Join the names that hold for each row, making each distinct text only once."""
        codes, texts = np.zeros(len(self.index), np.intp), [""]
        for name, rows in named_rows:
            if rows.any():
                extended, earlier = pd.factorize(codes[rows])
                codes[rows] = extended + len(texts)
                texts += [f"{texts[code]}; {name}" if code else name for code in earlier]
        return np.array(texts, object)[codes]

    @property
    def refused_counts(self) -> dict[str, int]:
        """The number of refused rows of each item that has any."""
        counts = {item.variable: int(self.item_refused(at).sum()) for at, item in enumerate(self.items)}
        return {variable: count for variable, count in counts.items() if count}

    def refusals(self) -> Iterator[tuple[str, Mask]]:
        """Yield each input that is to blame for refused rows, with those rows."""
        refused: dict[str, Mask] = {}
        for position, item in enumerate(self.items):
            if (rows := self.item_refused(position)).any():
                for name in item.inputs:
                    span = self.span(name)
                    refused[name] = refused.get(name, False) | (rows & (np.isinf(span.least) | span.is_limit))
        return ((name, rows) for name, rows in refused.items() if rows.any())

    def reasons(self) -> Texts:
        """Say for each row why it gets no total; "" if it gets one."""
        reasons = np.full(len(self.index), "", object)
        _append(reasons, self.outside, self.card.out_of_scope)
        unexplained = dict(self.refusals())
        for position, item in enumerate(self.items):
            for name in item.inputs:
                if (rows := unexplained.pop(name, None)) is not None:
                    codes, cells = distinct_cells(self.columns[name][rows])
                    _append(reasons, rows, np.array([*map(self.inputs[name].refusal, cells)], object)[codes])
            if isinstance(item, RatioItem):
                _append(reasons, item.is_undefined(self._values_of(item.ratio)), item.undefined)
            if item.missing is None:
                _append(reasons, self.item_missing(position), f"{item.variable} is not recorded")
        return reasons

    def first_refusal(self) -> str:
        """Name the first refused row, and say why; "" if there is none."""
        if not (refused := self.refused).any():
            return ""
        row = int(refused.argmax())
        cells = pd.DataFrame({name: column.iloc[[row]].array for name, column in self.columns.items()})
        return f"Row {self.index[row]}: {Tally(self.card, cells).reasons()[0]}"


def _append(reasons: Texts, rows: Mask, text: Texts | str) -> None:
    earlier = reasons[rows]
    reasons[rows] = np.where(earlier == "", earlier, earlier + "; ") + text
