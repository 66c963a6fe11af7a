"""What a clinician changed in one item, and so which of its points are kept and which are free."""

from dataclasses import dataclass, replace

import numpy as np

from autoscore.card.cells import Floats, number_text
from autoscore.card.errors import InputError, listing
from autoscore.card.items import Item, LevelItem, NumericItem
from autoscore.data.columns import Column, NumericColumn
from autoscore.fit.classic.binning import Banding, given_groups, tie_bands, ungrouped_levels
from autoscore.fit.items import blank_cuts, column_bands
from autoscore.fit.tuning.edits import ItemEdits
from autoscore.fit.tuning.repoint import Draft
from autoscore.regression.design import Positions


@dataclass(frozen=True, eq=False)
class Change:
    """An item being edited. `kept` has one number per band and then "not recorded"; -1 is free."""

    draft: Draft
    kept: Positions
    earlier: Item | None
    edits: tuple[str, ...]  # In words; none if the item scores as it did.

    @property
    def keeps_points(self) -> bool:
        return bool(self.kept[0] >= 0)

    def item(self, fitted: Positions) -> Item:
        """Return the item with the kept points, and the fitted ones for the rest."""
        banding, earlier = self.draft.banding, self.earlier
        points = np.where(self.kept >= 0, self.kept, fitted[banding.ties])
        item = replace(banding, ties=np.arange(banding.size)).scored(points)
        if self.kept[-1] >= 0:
            rule = earlier.missing_rule if earlier and earlier.missing == item.missing else "given"
            return item.replace(missing_rule=rule)
        if earlier and earlier.missing is None:
            return item.replace(missing=None, missing_rule="given")
        return item.replace(missing_rule="learned" if banding.ties[-1] == item.n_bands else "typical")


def read_change(
    wanted: ItemEdits, earlier: Item | None, column: Column, weights: Floats | None, *, chosen: Item | None
) -> Change:
    """Compare an item's edits with the `earlier` item, if any. `chosen` has bands if the edits lack them."""
    blank = _blank(wanted, earlier, column, chosen)
    rebanded = earlier is None or _bands(blank) != _bands(earlier)
    kept = _kept_points(wanted, earlier, blank)
    # Gaps that took the typical patient's points go on doing so.
    learn_gaps = (
        {"typical": False, "learned": True}.get(earlier.missing_rule) if earlier and kept[-1] < 0 else None
    )
    banding = tie_bands(blank, column, weights, learn_gaps=learn_gaps)
    edits = tuple(_in_words(blank, earlier, kept, rebanded))
    if earlier and not edits and _points_deleted(wanted, earlier):
        edits = ("points refitted",)
    return Change(_draft(banding, kept, None if rebanded else earlier, bool(edits)), kept, earlier, edits)


def _points_deleted(wanted: ItemEdits, earlier: Item) -> bool:
    return wanted.points is None or (wanted.not_recorded is None and earlier.missing is not None)


def _bands(item: Item) -> object:
    return item.cuts if isinstance(item, NumericItem) else (item.groups, item.other is None)


def _blank(wanted: ItemEdits, earlier: Item | None, column: Column, chosen: Item | None) -> Item:
    numeric = isinstance(column, NumericColumn)
    if (wanted.groups is not None or wanted.any_other is not None) if numeric else wanted.cuts is not None:
        held, key = ("numbers", "cuts") if numeric else ("levels", "groups")
        raise InputError(f"{column.name!r} holds {held}, so its bands are given as `{key}`.")
    if isinstance(column, NumericColumn):
        blank = blank_cuts(column, chosen.cuts if isinstance(chosen, NumericItem) else wanted.cuts or ())
    elif chosen:
        assert isinstance(chosen, LevelItem)
        blank = chosen.replace(
            points=[0] * len(chosen.points), missing=0, other=None if chosen.other is None else 0
        )
    else:
        groups = [[str(level) for level in group] for group in wanted.groups or ()]
        pooled = wanted.any_other is not None
        if not pooled and earlier and (left := ungrouped_levels(column, groups)):
            raise InputError(
                f"The groups of {column.name!r} leave out {listing(left)}. Put each in a group, "
                "or give `any_other` its points."
            )
        blank = given_groups(column, groups, pooled=pooled)
    if not earlier:
        return blank
    lasting = earlier.model_dump(include={"label", "unit", "decimals", "rounding", "accepted"})
    if isinstance(earlier, LevelItem) and isinstance(blank, LevelItem):
        lasting["level_labels"] = {
            level: text for level, text in earlier.level_labels.items() if level in blank.levels
        }
    column_bands(earlier, column)  # Refuses a column of another kind than the card's.
    return blank.replace(**lasting)


def _kept_points(wanted: ItemEdits, earlier: Item | None, blank: Item) -> Positions:
    was = ItemEdits.of(earlier) if earlier else ItemEdits(variable=blank.variable)
    kept = np.full(blank.n_bands + 1, -1)
    points = wanted.points if wanted.keep_points or wanted.points != was.points else None
    if points is not None:
        if len(points) != len(blank.points):
            raise InputError(
                f"{blank.variable!r} has {len(blank.points)} bands but {len(points)} `points`. "
                "Give one per band, or delete the line to have them fitted."
            )
        kept[: len(points)] = points
    # Where no band that was given scores 0, the item's zero has to be on one of its other lines.
    as_written = bool(points) and min(points or ()) > 0
    if wanted.any_other is not None and (points or wanted.any_other != was.any_other):
        kept[-2] = wanted.any_other
    by_hand = wanted.keep_not_recorded or (earlier is not None and earlier.missing_rule == "given")
    if wanted.not_recorded is not None and (as_written or by_hand or wanted.not_recorded != was.not_recorded):
        kept[-1] = wanted.not_recorded
    if as_written and 0 not in kept:
        raise InputError(
            f"{blank.variable!r} needs a band of 0 points: take {kept[kept >= 0].min()} from each."
        )
    return kept


def _draft(banding: Banding, kept: Positions, earlier: Item | None, edited: bool) -> Draft:
    """Start from the `earlier` points where the bands are the same, and otherwise from nothing."""
    ties = banding.ties
    start = (
        np.array([*earlier.band_points, earlier.missing or 0]) if earlier else np.zeros(len(ties), np.intp)
    )
    free = (kept < 0)[ties]
    points = np.where(kept >= 0, kept, start)[ties]
    if points.min() > 0 and free.any():
        points = np.where(free, points - points[free].min(), points)
    return Draft(banding, points, free, edited, None)


def _in_words(blank: Item, earlier: Item | None, kept: Positions, rebanded: bool) -> list[str]:
    if not earlier:
        return ["added"]
    words = []
    if rebanded:
        words.append(
            f"cut-offs {', '.join(map(number_text, blank.cuts)) or 'removed'}"
            if isinstance(blank, NumericItem)
            else "levels regrouped"
        )
    given = kept[:-1] >= 0
    if given.any() and (rebanded or (kept[:-1] != earlier.band_points)[given].any()):
        words.append(f"points {', '.join(map(str, kept[:-1][given]))}")
    if kept[-1] >= 0 and kept[-1] != earlier.missing:
        words.append(f"{kept[-1]} if not recorded")
    return words
