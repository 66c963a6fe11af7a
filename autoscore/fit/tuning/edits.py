"""The plain text file in which a clinician edits a card, and what her edits change in an item."""

import json
from collections.abc import Iterator
from os import PathLike
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from autoscore.card.cells import number_text
from autoscore.card.errors import InputError, listing, suggestion
from autoscore.card.items import Item, LevelItem, Measurement, NumericItem, Points
from autoscore.card.origin import ItemSummary
from autoscore.card.risk import ActionBand, check_actions
from autoscore.card.schema import Frozen, Name, Text, parse, read_toml
from autoscore.card.scorecard import Scorecard
from autoscore.data.columns import Column, NumericColumn
from autoscore.fit.classic.binning import given_groups, ungrouped_levels
from autoscore.fit.items import blank_cuts, column_bands, printed_lines
from autoscore.regression.design import Positions

_HEADER = """\
# Edit this file in any text editor, save it, and run
#
#     autoscore tune tune.toml --out NEW_FOLDER
#
# Whatever you change is kept exactly. If you change how patients are scored, the points that you left
# alone are refitted on the same scale. The risk of each total is always refitted.
# Lines that start with # are notes: changing them changes nothing.
"""
_ITEM_NOTES = """\
# ITEMS
#   cuts          The lowest value of each band but the first: [60, 100] is under 60, 60-99, 100 or more.
#   groups        The levels in each band.
#   points        One whole number per band, in the same order. One band must score 0.
#   keep_points   true keeps the points as written, even where you did not change them.
#   not_recorded  The points when there is no value. To keep them as they are, add keep_not_recorded = true.
#   level_labels  Words to print beside coded levels, as in { "1" = "Walked in", "2" = "Ambulance" }.
#   any_other     The points of levels that are in no group.
#   label, unit   Only printed. Cut-offs are always in the units of your data.
# To drop an item, delete its lines from [[item]] down. To add one, put these two lines before the
# action bands, without the #. Its bands and points are then fitted, unless you give them too.
#   [[item]]
#   variable = "name of a column in your data"
"""
_ACTION_NOTES = """\
# ACTION BANDS: what to do at each range of totals. Bands must follow on from each other, and the last
# needs no `highest`. To add one, copy these lines without the #, and use your own words.
#   [[action]]
#   lowest = 0
#   highest = 4
#   name = "Low"
#   action = "Routine observations"
"""


class ItemEdits(Frozen):
    """One item as the clinician wants it. Bands and points that are not given are fitted."""

    variable: Name
    label: Text | None = None
    unit: Text | None = None
    cuts: tuple[Measurement, ...] | None = None
    groups: tuple[tuple[Name | int, ...], ...] | None = None
    points: tuple[Points, ...] | None = None
    keep_points: bool = False
    any_other: Points | None = None
    not_recorded: Points | None = None
    keep_not_recorded: bool = False
    level_labels: dict[Name, Text] | None = None

    @classmethod
    def of(cls, item: Item, *, keep_points: bool = False) -> Self:
        """Return the edits that leave an item as it is."""
        fields = item.model_dump(
            include={"variable", "label", "unit", "cuts", "groups", "points", "level_labels"}
        )
        other = item.other if isinstance(item, LevelItem) else None
        return cls(**fields, keep_points=keep_points, any_other=other, not_recorded=item.missing)


class Edits(Frozen):
    """A whole card as the clinician wants it. What differs from the card counts as an edit."""

    card: Text = Field(default="", description="The version of the card that the file was written for.")
    name: Text | None = None
    population: Text | None = None
    outcome_label: Text | None = None
    alert_from: Points | None = None
    item: tuple[ItemEdits, ...] = ()
    action: tuple[ActionBand, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        variables = [item.variable for item in self.item]
        if not variables:
            raise ValueError("a card needs at least one [[item]]")
        if repeated := sorted({name for name in variables if variables.count(name) > 1}):
            raise ValueError(f"{listing(repeated)} has two [[item]] sections; delete one")
        check_actions(self.action, 0)
        return self

    @classmethod
    def of(cls, card: Scorecard) -> Self:
        """Return the edits that leave a card as it is. Points that a clinician gave earlier stay kept."""
        given: Any = card.origin.settings.get("points") or ()
        return cls(
            card=card.version,
            name=card.name,
            population=card.population,
            outcome_label=card.outcome.label,
            alert_from=card.threshold.total if card.threshold else None,
            item=tuple(ItemEdits.of(item, keep_points=item.variable in given) for item in card.items),
            action=card.actions,
        )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read an edited file. A fault in an item is reported under the item's name."""
        fields = read_toml(path)
        sections = fields.get("item")
        for section in sections if isinstance(sections, list) else ():
            if isinstance(section, dict):
                _check_item(section, f"{path}, item {section.get('variable', 'without a variable')!r}")
        return parse(cls, fields, path)


def _check_item(section: dict[str, Any], place: str) -> None:
    for key in section:
        if key in ActionBand.model_fields:
            raise InputError(
                f"{place}: `{key}` is part of an action band. Put [[action]] above that band's lines."
            )
        if key not in ItemEdits.model_fields:
            raise InputError(f"{place}: there is no key `{key}`. {suggestion(key, ItemEdits.model_fields)}")
    parse(ItemEdits, section, place)


def edits_text(card: Scorecard) -> str:
    """Return the text of tune.toml for a card."""
    edits = Edits.of(card)
    summaries = card.development.items if card.development else [None] * len(card.items)
    alert = f"alert_from = {edits.alert_from}" if card.threshold else "# alert_from = 10"
    parts = [
        _HEADER,
        f"card = {_toml(edits.card)}  # The card that this file describes. Leave it as it is.\n",
        f"name = {_toml(edits.name)}\n"
        f"population = {_toml(edits.population)}  # Who the card is for.\n"
        f"outcome_label = {_toml(edits.outcome_label)}  # What it predicts, as printed.\n"
        f"{alert}  # The lowest total that raises an alert.\n",
        _ITEM_NOTES,
        *("".join(_item_lines(*each)) for each in zip(card.items, edits.item, summaries, strict=True)),
        _ACTION_NOTES,
        *("[[action]]\n" + _lines(band.model_dump(exclude_none=True)) for band in card.actions),
    ]
    return "\n".join(parts)


def _item_lines(item: Item, edits: ItemEdits, summary: ItemSummary | None) -> Iterator[str]:
    fields = edits.model_dump(exclude_none=True, exclude={"level_labels", "keep_not_recorded"})
    yield "[[item]]\n" + _lines(fields)
    if isinstance(item, LevelItem) and (item.level_labels or _is_coded(item)):
        labels = (f"{_toml(level)} = {_toml(item.level_labels.get(level, ''))}" for level in item.levels)
        yield f"level_labels = {{ {', '.join(labels)} }}\n"
    bands = printed_lines(item)
    texts = [_toml(text)[1:-1] if len(text) <= 40 else _toml(text[:37])[1:-1] + "..." for text, _ in bands]
    for at, (text, (_, points)) in enumerate(zip(texts, bands, strict=True)):
        scores = "no total" if points is None else f"{points:>3} point" + ("s" if points != 1 else " ")
        held = f" {summary.patients[at]:>9,} patients {summary.events[at]:>8,} events" if summary else ""
        yield f"#   {text:<{max(map(len, texts))}} {scores}{held}".rstrip() + "\n"


def _is_coded(item: LevelItem) -> bool:
    return len(item.levels) <= 20 and all(len(level) <= 2 and level != "no" for level in item.levels)


def _lines(fields: dict[str, Any]) -> str:
    return "".join(f"{key} = {_toml(value)}\n" for key, value in fields.items())


def _toml(value: Any) -> str:
    """Write a value on one line, as a person would: tomli_w gives each number of a list a line of its own."""
    if isinstance(value, tuple):
        line = ", ".join(map(_toml, value))
        if len(line) > 90 and isinstance(value[0], tuple):
            return "[\n" + "".join(f"    {_toml(group)},\n" for group in value) + "]"
        return f"[{line}]"
    if isinstance(value, float):
        return number_text(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def points_deleted(wanted: ItemEdits, earlier: Item) -> bool:
    return wanted.points is None or (wanted.not_recorded is None and earlier.missing is not None)


def band_limits(item: Item) -> object:
    return item.cuts if isinstance(item, NumericItem) else (item.groups, item.other is None)


def edited_bands(wanted: ItemEdits, earlier: Item | None, column: Column, chosen: Item | None) -> Item:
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


def kept_points(wanted: ItemEdits, earlier: Item | None, blank: Item) -> Positions:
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


def edits_in_words(blank: Item, earlier: Item | None, kept: Positions, rebanded: bool) -> list[str]:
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
