"""Items that a user declares. Each is fitted as one more column, and then becomes an expression again."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from autoscore.card.cells import Floats
from autoscore.card.errors import Finding, InputError
from autoscore.card.expressions import CountItem, HighestItem, RatioItem
from autoscore.card.items import ExpressionItem, Item, NumericItem
from autoscore.card.logic import Count
from autoscore.card.schema import parse
from autoscore.data.columns import LevelColumn, NumericColumn
from autoscore.data.dataset import Dataset
from autoscore.fit.classic.binning import null_derivatives
from autoscore.fit.items import column_input, column_named, column_values
from autoscore.fit.rules import ratio_shape
from autoscore.fit.settings import CardSettings, DeclaredItem, Shape

# An item that may only add points is left off where it goes with lower risk by this many standard errors.
_CLEARLY_PROTECTIVE = 2.0


class DeclaredColumns:
    """A derivation's `dataset` and `settings`, with each declared item as a column that the card must have."""

    def __init__(self, dataset: Dataset, settings: CardSettings) -> None:
        self.dataset, self.settings = dataset, settings
        self._asked = settings
        self._blanks: dict[str, ExpressionItem] = {}
        self._left_off: list[Finding] = []
        if not settings.items:
            return
        settings.candidates(dataset.columns)  # Refuses an input that is unusable.
        columns, cuts, shapes = [], dict(settings.cuts), dict(settings.shapes)
        for name, declared in settings.wanted_items.items():
            blank = _blank(name, declared, dataset)
            values = _values(blank, dataset, max(cuts.get(name, ()), default=0))
            shape = shapes.get(name) or _own_shape(blank, settings)
            if name not in settings.insisted and (why := _unfit(values, shape, dataset)):
                self._left_off.append(Finding("item_left_off", name, f"{name!r} is left off: {why}.", True))
                shapes.pop(name, None)
                continue
            self._blanks[name] = blank
            columns.append(NumericColumn(name, values, blank.label, decimals=None if declared.ratio else 0))
            if declared.any:
                cuts[name] = (1,)
            if shape and settings.method == "optimized":
                shapes[name] = shape
        # A flag that an item counts is not scored a second time, unless the user asks for that.
        read = {name for blank in self._blanks.values() for name in blank.variables} - {*settings.insisted}
        offered = [
            each for each in dataset.columns if not (isinstance(each, LevelColumn) and each.name in read)
        ]
        self.dataset = dataset.with_columns([*columns, *offered])
        self.settings = settings.replace(
            items={},
            require=tuple(dict.fromkeys([*settings.require, *self._blanks])),
            cuts=cuts,
            shapes=shapes,
        )

    def items(self, fitted: Iterable[Item]) -> tuple[Item, ...]:
        """Return the fitted items, with each declared one as an expression that scores as its column did."""
        return tuple(
            _expression(self._blanks[item.variable], item)
            if isinstance(item, NumericItem) and item.variable in self._blanks
            else item
            for item in fitted
        )

    def findings(self, found: Iterable[Finding]) -> Iterator[Finding]:
        """Say which items were left off. A shape that the user did not give is no constraint to put a cost on."""
        yield from self._left_off
        yield from (
            each for each in found if each.kind != "shape_cost" or each.variable in self._asked.shapes
        )


def _blank(name: str, declared: DeclaredItem, dataset: Dataset) -> ExpressionItem:
    """Return the item with its inputs, and no points yet."""
    label = declared.label or name[0].upper() + name[1:].replace("_", " ")
    conditions = declared.any or declared.count
    read = (column_named(dataset.columns, each) for each in declared.variables)
    inputs = {each.name: column_input(each, conditions, dataset.patients, scored=True) for each in read}
    item: ExpressionItem
    if declared.ratio:
        item = RatioItem(variable=name, label=label, ratio=declared.ratio, cuts=(), points=(0,))
    elif declared.count:
        item = CountItem(variable=name, label=label, count=conditions, cuts=(), points=(0,))
    else:
        item = parse(
            HighestItem, {"variable": name, "label": label, "highest": [{"any": conditions, "points": 1}]}
        )
    try:
        return item.reading(inputs)
    except ValueError as error:
        raise InputError(f"In the item {name!r} of `items`: {error}.") from None


def _own_shape(item: ExpressionItem, settings: CardSettings) -> Shape | None:
    if not isinstance(item, RatioItem):
        return "rising"
    return ratio_shape(item) if settings.bedside_rules and settings.method == "optimized" else None


def _values(item: ExpressionItem, dataset: Dataset, highest_cut: float) -> Floats:
    """Return the ratio or the count, as the card will band it."""
    read = column_values(item.inputs.values(), dataset.columns)
    if isinstance(item, RatioItem):
        ratio = item.quantity.span(read)[0]
        # Over zero it is in the last band. Rounding keeps 84 / 0.28 from falling short of a cut-off at 300.
        highest = ratio[ratio < 1e15].max(initial=highest_cut)
        return np.asarray(ratio.clip(-1e15, highest).round(10))
    fewest, most = Count(item.tests).span(read)
    # Where conditions are unknown the card scores the typical count, so far as the known ones allow.
    known = fewest[fewest == most]
    typical = np.quantile(known if len(known) else fewest, 0.5, method="lower")
    return np.asarray(np.clip(typical, fewest, most))


def _unfit(values: Floats, shape: Shape | None, dataset: Dataset) -> str:
    """Say why an item makes no sense on this card, if it does not."""
    known = ~np.isnan(values)
    if not known.any() or not np.ptp(values[known]):
        return "it does not vary among these patients"
    if shape not in ("rising", "falling"):
        return ""
    residuals = null_derivatives(dataset).score[known]
    trend = np.corrcoef(values[known], residuals)[0, 1] * math.sqrt(known.sum()) if np.ptp(residuals) else 0
    if (trend if shape == "falling" else -trend) < _CLEARLY_PROTECTIVE:
        return ""
    return f"its points must be {shape}, but risk runs the other way. Declare its opposite, or `require` it"


def _expression(blank: ExpressionItem, fitted: NumericItem) -> ExpressionItem:
    gaps = {"missing": fitted.missing, "missing_rule": fitted.missing_rule}
    if isinstance(blank, RatioItem):
        return blank.replace(cuts=fitted.cuts, points=fitted.points, **gaps)
    # The classic method may cut between two counts, and let points fall.
    cuts = sorted({math.ceil(cut) for cut in fitted.cuts})
    points = np.maximum.accumulate(fitted.points_of(fitted.locate_numbers(np.array([0.0, *cuts]))))
    if fitted.missing_rule != "given":
        gaps["missing"] = int(points[points >= (fitted.missing or 0)][0] - points[0])
    points = (points - points[0]).tolist()
    if isinstance(blank, CountItem):
        return blank.replace(cuts=cuts, points=points, **gaps)
    return blank.replace(highest=[blank.highest[0].replace(points=points[-1])], **gaps)
