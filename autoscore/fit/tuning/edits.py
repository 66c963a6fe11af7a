"""The plain text file in which a clinician edits a card, and what her edits change in an item."""

import json
from collections.abc import Iterator
from os import PathLike
from typing import Any, Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from autoscore.card.bands import AnyPoints
from autoscore.card.cells import Floats, number_text
from autoscore.card.conditions import Condition
from autoscore.card.errors import InputError, listing, suggestion
from autoscore.card.expressions import NONE_OF_THESE, CountItem, HighestItem, RatioItem
from autoscore.card.inputs import Input, LevelInput, Measurement
from autoscore.card.items import ExpressionItem, Item, LevelItem
from autoscore.card.origin import ItemSummary
from autoscore.card.risk import ActionBand, check_actions
from autoscore.card.schema import Frozen, Name, Text, parse, read_toml
from autoscore.card.scorecard import Scorecard
from autoscore.data.columns import Column, NumericColumn
from autoscore.fit.classic.binning import given_groups, ungrouped_levels
from autoscore.fit.items import blank_cuts, printed_lines, with_points
from autoscore.fit.settings import Method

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
#   points        One number per band, in the same order. One band must score 0.
#   keep_points   true keeps the points as written, even where you did not change them.
#   not_recorded  The points when there is no value. To keep them as they are, add keep_not_recorded = true.
#   level_labels  Words to print beside coded levels, as in { "1" = "Walked in", "2" = "Ambulance" }.
#   any_other     The points of levels that are in no group.
#   conditions    Of an item that counts conditions, or takes the highest: each is written as a danger sign is.
#   label, unit   Only printed. Cut-offs are always in the units of your data.
# To drop an item, delete its lines from [[item]] down. To add one, put these two lines after the
# last item, without the #. Its bands and points are then fitted, unless you give them too.
#   [[item]]
#   variable = "name of a column in your data"
"""
_SIGN_NOTES = """\
# DANGER SIGNS: each raises the alert by itself, whatever the total. They change no points and no risk.
#   variable           Any column of your data, whether or not it is an item.
#   at_least, above    The sign is a value this high ...
#   at_most, below     ... or this low. For both ends of one measurement, write two signs.
#   levels             Or the sign is one of these levels, as in ["P", "U"].
#   label              Optional: your own words for the sign. If you move the sign, change them too.
# To move a sign, change its number. To remove one, delete its lines from [[danger_sign]] down. To add one,
# copy these lines without the #.
#   [[danger_sign]]
#   variable = "name of a column in your data"
#   at_most = 90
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


def derived_by(card: Scorecard) -> str:
    """Return the method that derived a card, even if it was then tuned; "" for any other card."""
    return next((name for name in get_args(Method) if card.origin.method.startswith(name)), "")


class ItemEdits(Frozen):
    """One item as the clinician wants it. Bands and points that are not given are fitted."""

    variable: Name
    label: Text | None = None
    unit: Text | None = None
    cuts: tuple[Measurement, ...] | None = None
    groups: tuple[tuple[Name | int, ...], ...] | None = None
    conditions: tuple[Condition, ...] | None = None
    points: tuple[AnyPoints, ...] | None = None
    keep_points: bool = False
    any_other: AnyPoints | None = None
    not_recorded: AnyPoints | None = None
    keep_not_recorded: bool = False
    level_labels: dict[Name, Text] | None = None

    @classmethod
    def of(cls, item: Item, *, keep_points: bool = False) -> Self:
        """Return the edits that leave an item as it is."""
        fields = item.model_dump(include={"variable", "label", "unit", "cuts", "groups", "level_labels"})
        if isinstance(item, LevelItem):
            fields["any_other"] = item.other
        elif isinstance(item, CountItem | HighestItem):
            fields["conditions"] = [each.model_dump(exclude={"points"}) for each in item.conditions]
        # No fit gives such points.
        by_hand = isinstance(item, HighestItem) or (isinstance(item, CountItem) and item.is_checklist)
        keep_points = keep_points or by_hand or item.min_points < 0
        return cls(**fields, points=item.points, keep_points=keep_points, not_recorded=item.missing)


class Edits(Frozen):
    """A whole card as the clinician wants it. What differs from the card counts as an edit."""

    format: Literal[1, 2] = Field(default=1, description="Format 1 files do not list the danger signs.")
    card: Text = Field(default="", description="The version of the card that the file was written for.")
    name: Text | None = None
    population: Text | None = None
    outcome_label: Text | None = None
    alert_from: AnyPoints | None = None
    danger_action: Name | None = None
    item: tuple[ItemEdits, ...] = ()
    danger_sign: tuple[Condition, ...] = ()
    action: tuple[ActionBand, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        variables = [item.variable for item in self.item]
        if not variables:
            raise ValueError("a card needs at least one [[item]]")
        if repeated := sorted({name for name in variables if variables.count(name) > 1}):
            raise ValueError(f"{listing(repeated)} has two [[item]] sections; delete one")
        check_actions(self.action, -np.inf)
        return self

    def signs_for(self, card: Scorecard) -> tuple[Condition, ...]:
        """Return the danger signs that the card is to have. An older file that names none leaves them alone."""
        return self.danger_sign if self.danger_sign or self.format > 1 else card.danger_signs

    @classmethod
    def of(cls, card: Scorecard) -> Self:
        """Return the edits that leave a card as it is. Points that a clinician gave earlier stay kept."""
        given: Any = card.origin.settings.get("points") or ()
        if not derived_by(card):
            given = [*given, *(item.variable for item in card.items if isinstance(item, ExpressionItem))]
        return cls(
            format=2,
            card=card.version,
            name=card.name,
            population=card.population,
            outcome_label=card.outcome.label,
            alert_from=card.threshold.total if card.threshold else None,
            item=tuple(ItemEdits.of(item, keep_points=item.variable in given) for item in card.items),
            danger_action=card.danger_action,
            danger_sign=card.danger_signs,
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
        signs = fields.get("danger_sign")
        for number, section in enumerate(signs if isinstance(signs, list) else (), 1):
            parse(Condition, section, f"{path}, danger sign {number}")
        return parse(cls, fields, path)


def _check_item(section: dict[str, Any], place: str) -> None:
    for key in section:
        if key in ActionBand.model_fields:
            raise InputError(
                f"{place}: `{key}` is part of an action band. Put [[action]] above that band's lines."
            )
        if key in ("at_least", "above", "at_most", "below", "levels"):
            raise InputError(
                f"{place}: `{key}` is part of a danger sign. Put [[danger_sign]] above its lines."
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
        f"card = {_toml(edits.card)}  # The card that this file describes. Leave it as it is.\n"
        f"format = {edits.format}  # Leave this too.\n",
        f"name = {_toml(edits.name)}\n"
        f"population = {_toml(edits.population)}  # Who the card is for.\n"
        f"outcome_label = {_toml(edits.outcome_label)}  # What it predicts, as printed.\n"
        f"{alert}  # The lowest total that raises an alert.\n"
        f"danger_action = {_toml(edits.danger_action)}  # What to do about a danger sign.\n",
        _ITEM_NOTES,
        *("".join(_item_lines(*each)) for each in zip(card.items, edits.item, summaries, strict=True)),
        _SIGN_NOTES,
        *("[[danger_sign]]\n" + _lines(sign.model_dump()) for sign in card.danger_signs),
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
    if isinstance(item, RatioItem):
        yield f"# The cut-offs are of {_toml(item.ratio[0])} divided by {_toml(item.ratio[1])}.\n"
    elif isinstance(item, CountItem):
        yield "# The cut-offs are of how many conditions hold.\n"
    bands = printed_lines(item)
    texts = [_toml(text)[1:-1] if len(text) <= 40 else _toml(text[:37])[1:-1] + "..." for text, _ in bands]
    for at, (text, (_, points)) in enumerate(zip(texts, bands, strict=True)):
        scores = "no total" if points is None else f"{points:>3} point" + ("s" if points != 1 else " ")
        held = f" {summary.patients[at]:>9,} patients {summary.events[at]:>8,} events" if summary else ""
        yield f"#   {text:<{max(map(len, texts))}} {scores}{held}".rstrip() + "\n"


def _is_coded(item: LevelItem) -> bool:
    return len(item.levels) <= 20 and all(len(level) <= 2 and level != "no" for level in item.levels)


def _lines(fields: dict[str, Any]) -> str:
    return "".join(f"{key} = {_toml(value, wrap=True)}\n" for key, value in fields.items())


def _toml(value: Any, *, wrap: bool = False) -> str:
    """Write a value on one line, as a person would: tomli_w gives each number of a list a line of its own."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + " }"
    if isinstance(value, tuple | list):
        line = ", ".join(map(_toml, value))
        if wrap and len(line) > 90 and isinstance(value[0], tuple | dict):
            return "[\n" + "".join(f"    {_toml(group)},\n" for group in value) + "]"
        return f"[{line}]"
    if isinstance(value, float):
        return number_text(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def band_limits(item: Item) -> object:
    """Return what decides which band a patient is in."""
    edits = ItemEdits.of(item)
    return edits.cuts, edits.groups, edits.any_other is None, edits.conditions


def edited_bands(wanted: ItemEdits, earlier: Input | None, column: Column, chosen: Item | None) -> Item:
    """Return a column's item without points. `earlier` is how the card has read the column so far."""
    if wanted.conditions is not None:
        raise InputError(f"{column.name!r} is a plain column, so it has no `conditions`.")
    numeric = isinstance(column, NumericColumn)
    held, key = ("numbers", "cuts") if numeric else ("levels", "groups")
    if (wanted.groups is not None or wanted.any_other is not None) if numeric else wanted.cuts is not None:
        raise InputError(f"{column.name!r} holds {held}, so its bands are given as `{key}`.")
    if chosen:
        blank = with_points(chosen, np.zeros(chosen.n_bands + 1))
    elif isinstance(column, NumericColumn):
        blank = blank_cuts(column, wanted.cuts or ())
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
    if earlier.kind != blank.kind:
        raise InputError(f"The card does not read {column.name!r} as {held}. Declare the column's kind.")
    lasting = earlier.model_dump(exclude={"optional", "levels", "other", "assumed"})
    if isinstance(earlier, LevelInput) and isinstance(blank, LevelItem):
        lasting["level_labels"] = {
            level: text for level, text in earlier.level_labels.items() if level in blank.levels
        }
    return blank.replace(**lasting)


def edited_expression(wanted: ItemEdits, earlier: ExpressionItem) -> ExpressionItem:
    """Return an expression item with its edited cut-offs and conditions. Only a `highest` has its points yet."""
    name, was = earlier.variable, ItemEdits.of(earlier)
    for key in ("cuts", "groups", "conditions", "any_other", "level_labels"):
        if getattr(wanted, key) is not None and getattr(was, key) is None:
            raise InputError(f"{name!r} is a {earlier.kind} item, so it has no `{key}`.")
    conditions = wanted.conditions or was.conditions or ()
    if isinstance(earlier, HighestItem):
        points = wanted.points or ()
        if len(points) != len(conditions) + 1 or points[-1]:
            raise InputError(f'{name!r} needs `points` for each condition, and then 0 for "{NONE_OF_THESE}".')
        scored = [{**each.model_dump(), "points": own} for each, own in zip(conditions, points, strict=False)]
        return earlier.replace(highest=scored)
    cuts = earlier.cuts if wanted.cuts is None else wanted.cuts
    changes = {"count": conditions} if isinstance(earlier, CountItem) else {}
    return earlier.replace(cuts=cuts, points=[0] * (len(cuts) + 1), **changes)


def kept_points(wanted: ItemEdits, earlier: Item | None, blank: Item) -> Floats:
    """Return the points to keep, for each band and then "not recorded". NaN is left free."""
    was = ItemEdits.of(earlier) if earlier else ItemEdits(variable=blank.variable)
    kept = np.full(blank.n_bands + 1, np.nan)
    points = wanted.points if wanted.keep_points or wanted.points != was.points else None
    if points is not None:
        if len(points) != len(blank.points):
            raise InputError(
                f"{blank.variable!r} has {len(blank.points)} bands but {len(points)} `points`. "
                "Give one per band, or delete the line to have them fitted."
            )
        kept[: len(points)] = points
    # Where no band that was given scores 0, the item's zero has to be on one of its other lines.
    as_written = bool(points) and 0 not in (points or ())
    if wanted.any_other is not None and (points or wanted.any_other != was.any_other):
        kept[-2] = wanted.any_other
    by_hand = wanted.keep_not_recorded or (earlier is not None and earlier.missing_rule == "given")
    if wanted.not_recorded is not None and (as_written or by_hand or wanted.not_recorded != was.not_recorded):
        kept[-1] = wanted.not_recorded
    if as_written and 0 not in kept:
        lowest = number_text(np.nanmin(kept))
        raise InputError(f"{blank.variable!r} needs a band of 0 points: take {lowest} from each.")
    return kept


def edits_in_words(wanted: ItemEdits, earlier: Item | None, blank: Item, kept: Floats) -> tuple[str, ...]:
    """Say what differs from the `earlier` item: nothing, if it scores as it did."""
    if not earlier:
        return ("added",)
    words, was, now = [], ItemEdits.of(earlier), ItemEdits.of(blank)
    if now.cuts != was.cuts:
        words.append(f"cut-offs {', '.join(map(number_text, now.cuts or ())) or 'removed'}")
    if now.conditions != was.conditions:
        words.append("conditions changed")
    if not words and band_limits(blank) != band_limits(earlier):
        words.append("levels regrouped")
    given = ~np.isnan(kept[:-1])
    if given.any() and (words or (kept[:-1] != earlier.band_points)[given].any()):
        words.append(f"points {', '.join(map(number_text, kept[:-1][given]))}")
    if not np.isnan(kept[-1]) and kept[-1] != earlier.missing:
        words.append(f"{number_text(kept[-1])} if not recorded")
    deleted = wanted.points is None or (wanted.not_recorded is None and earlier.missing is not None)
    return tuple(words) or (("points refitted",) if deleted else ())
