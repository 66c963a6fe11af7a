"""Every setting that decides a card, each declared once."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args, get_origin

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from autoscore.card.bands import Points
from autoscore.card.cells import cell_text
from autoscore.card.conditions import MOST_CONDITIONS, Condition, variables_of
from autoscore.card.errors import InputError, invalid_fields, listing
from autoscore.card.inputs import Measurement
from autoscore.card.items import Item
from autoscore.card.names import find_columns, name_key
from autoscore.card.schema import Frozen, Name, Record, Text, parse
from autoscore.data.columns import Column, LevelColumn, NumericColumn
from autoscore.data.dataset import listed

Shape = Literal["rising", "falling", "u", "any"]
Method = Literal["optimized", "classic"]
Ranking = Literal["forest", "permutation", "auroc"]

QUANTILES = (0.05, 0.2, 0.8, 0.95)
USUAL_BANDS, USUAL_POINTS, WARD_POINTS = 6, 9, 3


@dataclass(frozen=True)
class Trait:
    """Something true of a setting, which is written beside its type."""

    meaning: str


NAMES_COLUMNS = Trait("Its value, its members or its keys are columns of the table.")
LASTING = Trait("It still holds once the card has been tuned.")
METHODS_DIFFER = Trait("Each method reads it in its own way, so a comparison of methods leaves it unset.")
ONLY: dict[Method, Trait] = {name: Trait(f"Only the {name} method obeys it.") for name in get_args(Method)}


@dataclass(frozen=True)
class Keyword:
    """A setting's keyword in `build`, where its key would be unclear outside its table of the study file."""

    name: str


def setting(default: Any, meaning: str, **limits: Any) -> Any:
    """Declare a setting's default, its meaning in one line, and pydantic's limits on it."""
    return Field(default=default, description=meaning, **limits)


class Settings(Frozen):
    """A group of settings: one table of a study file."""

    @classmethod
    def having(cls, trait: Trait) -> tuple[str, ...]:
        """Return the names of the settings with a trait."""
        return tuple(name for name, each in cls.model_fields.items() if trait in each.metadata)

    @classmethod
    def from_python(cls, name: str, value: Any) -> Any:
        """Return a keyword's value as a file would hold it: one value is a list of one, and levels are text."""
        if name not in cls.model_fields:
            return value
        return _as_declared(_plain(value), cls.model_fields[name].annotation)

    def matched(self, headers: Iterable[Hashable], source: str = "The table") -> Self:
        """Spell every column as a table does, in the groups within too. One that the table lacks is refused."""
        texts = [str(header) for header in headers]
        declared: dict[str, DeclaredItem] = getattr(self, "items", {})
        if taken := [name for name in declared if name_key(name) in map(name_key, texts)]:
            raise InputError(f"{source} already has a column {listing(taken)}. Rename it in `items`.")

        def spell(name: str) -> str:
            known = [*texts, *declared]
            return known[find_columns(known, [name], source)[0]]

        changes: dict[str, Any] = {}
        for key, value in self:
            if isinstance(value, Settings):
                changes[key] = value.matched(texts, source)
            elif key == "items":
                changes[key] = {name: respelled_variables(item, spell) for name, item in declared.items()}
            elif not value or key not in self.having(NAMES_COLUMNS):
                continue
            elif isinstance(value, dict):
                changes[key] = {spell(name): each for name, each in value.items()}
                if len(changes[key]) < len(value):
                    raise InputError(f"`{key}` names one column twice, in different spellings.")
            else:
                changes[key] = spell(value) if isinstance(value, str) else tuple(map(spell, value))
        return self.replace(**changes) if changes else self


def _flag(entry: Any) -> Any:
    return {"variable": entry, "levels": ["yes"]} if isinstance(entry, str) else entry


Conditions = Annotated[
    tuple[Annotated[Condition, BeforeValidator(_flag)], ...], Field(max_length=MOST_CONDITIONS)
]


class DeclaredItem(Frozen):
    """An item of several columns. Among its conditions, a bare column's name means that the column is yes."""

    label: Text = ""
    ratio: tuple[Name, Name] | None = None
    any: Conditions = ()
    count: Conditions = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.ratio, self.any, self.count))) != 1:
            raise ValueError("an item has exactly one of `ratio`, `any` and `count`")
        if len(set(listed := self.ratio or self.any or self.count)) < len(listed):
            raise ValueError("an item lists each column or condition once")
        return self

    @property
    def variables(self) -> tuple[str, ...]:
        return self.ratio or variables_of(self.any or self.count)


def respelled_variables(record: Record, spell: Callable[[str], str]) -> Record:
    """Return a record with `spell` applied to each `variable` and `ratio` in it, however deep."""

    def respell(value: Any, key: str = "") -> Any:
        if isinstance(value, dict) and key != "level_labels":
            return {name: respell(each, name) for name, each in value.items()}
        if isinstance(value, tuple | list):
            return [respell(each, key) for each in value]
        return spell(value) if value and key in ("variable", "ratio") else value

    return parse(type(record), respell(record.model_dump()))


class CardSettings(Settings):
    """The method, and the clinician's constraints. Each is obeyed exactly, or refused with the conflict named."""

    n_variables: int = setting(6, "The most items on the card.", ge=1, le=100)
    max_bands: Annotated[int | None, METHODS_DIFFER, LASTING] = setting(
        None, f"The most bands of an item; {USUAL_BANDS} if unset, for the search.", ge=2, le=20
    )
    max_points: Annotated[int | None, ONLY["optimized"], LASTING] = setting(
        None, f"The most points of an item; {USUAL_POINTS} if unset.", ge=1, le=100
    )
    max_score: Annotated[int | None, METHODS_DIFFER, LASTING] = setting(
        None, "The highest total. The classic method scales to about this, or to 100.", ge=1, le=10_000
    )
    variables: Annotated[tuple[Name, ...] | None, NAMES_COLUMNS] = setting(None, "Exactly these items.")
    require: Annotated[tuple[Name, ...], NAMES_COLUMNS] = setting((), "Items that must be on the card.")
    items: dict[Name, DeclaredItem] = setting(
        {}, "By name, each a `ratio`, or `any` or a `count` of conditions."
    )
    cuts: Annotated[dict[Name, tuple[Measurement, ...]], NAMES_COLUMNS] = setting(
        {}, "Per measurement, its cut-offs."
    )
    groups: Annotated[dict[Name, tuple[tuple[Name, ...], ...]], NAMES_COLUMNS] = setting(
        {}, "Per category, its groups of levels."
    )
    points: Annotated[dict[Name, tuple[Points, ...]], NAMES_COLUMNS, ONLY["optimized"]] = setting(
        {}, "Per variable, the points of each band of its `cuts` or `groups`."
    )
    missing_points: Annotated[dict[Name, Points], NAMES_COLUMNS, ONLY["optimized"]] = setting(
        {}, "Per variable, the points if it is not recorded."
    )
    shapes: Annotated[dict[Name, Shape], NAMES_COLUMNS, ONLY["optimized"]] = setting(
        {}, "Per measurement, how its points may run. By default they turn at most once."
    )
    method: Method = setting("optimized", "Choose variables, cut-offs and points together, or in R's steps.")
    preset: Annotated[Literal["ward"] | None, ONLY["optimized"], LASTING] = setting(
        None, f"The ward preset gives 0-{WARD_POINTS} points an item."
    )
    exclude: Annotated[tuple[Name, ...], NAMES_COLUMNS] = setting((), "Columns to keep off the card.")
    alternatives: Annotated[int, ONLY["optimized"]] = setting(
        0, "How many near-equal cards with other variables to look for.", ge=0, le=10
    )
    ranking: Annotated[Ranking, LASTING] = setting(
        "forest", "How variables are ranked, by the classic method and in reports."
    )
    binning: Annotated[Literal["quantiles", "kmeans"], ONLY["classic"], LASTING] = setting(
        "quantiles", "How the classic method finds cut-offs."
    )
    quantiles: Annotated[tuple[Annotated[float, Field(ge=0, le=1)], ...], ONLY["classic"], LASTING] = setting(
        QUANTILES, "Where the classic method cuts each measurement.", min_length=1, max_length=100
    )
    threshold: Annotated[Literal["corner", "youden"] | Annotated[float, Field(gt=0, le=1)], LASTING] = (
        setting("corner", "How the alerting total is chosen: by a rule, or for a sensitivity such as 0.9.")
    )
    bedside_rules: Annotated[bool, LASTING] = setting(
        True, "Obey the bedside rules, and add the danger signs. Without them the search is free."
    )
    checklist: Annotated[bool, ONLY["optimized"]] = setting(
        False, "Let one item be a list of up to eight ticks, a point each."
    )
    seed: Annotated[int, LASTING] = setting(0, "The seed of every random choice.", ge=0, lt=2**32)

    @classmethod
    def of(cls, **keywords: Any) -> Self:
        """Make the settings from Python keywords, where None leaves one unset."""
        given = {name: cls.from_python(name, value) for name, value in keywords.items() if value is not None}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise invalid_fields(error, keyword_at=lambda place: place[0] if place else None) from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        other: Method = "classic" if self.method == "optimized" else "optimized"
        defaults = type(self).model_fields
        if asked := [
            name for name in self.having(ONLY[other]) if getattr(self, name) != defaults[name].default
        ]:
            names = ", ".join(f"`{name}`" for name in asked)
            raise ValueError(f"the {self.method} method cannot obey {names}; set `method` to {other}")
        if self.preset and self.max_points not in (None, WARD_POINTS):
            raise ValueError(
                f"the ward preset gives 0-{WARD_POINTS} points an item; drop `preset` or `max_points`"
            )
        if self.variables is not None and (
            not self.variables or len(set(self.variables)) < len(self.variables)
        ):
            raise ValueError("`variables` must list each item of the card once")
        for name, item in self.items.items():
            self._check_declared(name, item)
        named = dict.fromkeys((*self.insisted, *self.shapes))
        if both := [name for name in named if name in self.exclude]:
            raise ValueError(f"{listing(both)} is both asked for and in `exclude`")
        if self.variables and (absent := [name for name in named if name not in self.variables]):
            raise ValueError(f"{listing(absent)} has settings or is required, but is not in `variables`")
        if len(self.required) > self.size:
            raise ValueError(
                f"{listing(self.required)} are required or have given bands, but `n_variables` is {self.size}"
            )
        return self

    def _check_declared(self, name: str, item: DeclaredItem) -> None:
        if name in self.groups or set(item.variables) & set(self.items):
            raise ValueError(f"the item {name!r} reads only columns of the table, and has no `groups`")
        highest = len(item.count) or 1
        if not item.ratio and not set(self.cuts.get(name, ())) <= set(range(1, highest + 1)):
            raise ValueError(f"the `cuts` of {name!r} are counts: whole numbers from 1 to {highest}")
        if not item.ratio and self.shapes.get(name, "rising") != "rising":
            raise ValueError(f"the points of {name!r} can only rise, so take it out of `shapes`")

    @property
    def size(self) -> int:
        """The most items on the card."""
        return len(self.variables) if self.variables else self.n_variables

    @property
    def insisted(self) -> tuple[str, ...]:
        """The items that are listed, or have given bands or points."""
        fixed = (*self.cuts, *self.groups, *self.points, *self.missing_points)
        return tuple(dict.fromkeys((*(self.variables or ()), *self.require, *fixed)))

    @property
    def wanted_items(self) -> dict[str, DeclaredItem]:
        """The declared items, but for those that `variables` or `exclude` keep off the card."""
        names = [name for name in self.variables or self.items if name not in self.exclude]
        return {name: self.items[name] for name in names if name in self.items}

    @property
    def required(self) -> tuple[str, ...]:
        """The items that are to be on the card."""
        return tuple(dict.fromkeys((*self.insisted, *self.wanted_items)))

    @property
    def named(self) -> tuple[str, ...]:
        """The columns that the user asked for, which the data check must not hold out."""
        names = (name for name in (*self.insisted, *self.shapes) if name not in self.items)
        return tuple(dict.fromkeys((*names, *self._read)))

    @property
    def _read(self) -> list[str]:
        return [name for item in self.wanted_items.values() for name in item.variables]

    @property
    def band_limit(self) -> int:
        """The most bands that the search may give an item."""
        return self.max_bands or USUAL_BANDS

    @property
    def point_limit(self) -> int:
        """The most points that the search may give an item."""
        return WARD_POINTS if self.preset else self.max_points or USUAL_POINTS

    def searched_terms(self, items: Iterable[Item]) -> int:
        """Count what the search chose, for which the risk table is shrunk: where each step is, and its size."""
        searched = [item for item in items if self.method == "optimized" and item.variable not in self.points]
        return sum(
            2 * (len(set(item.band_points)) - 1) + (item.missing_rule == "learned") for item in searched
        )

    def by_method(self, method: Method) -> Self:
        """Return the nearest settings that another method can follow, to compare the two."""
        if method == self.method:
            return self
        unset = (*self.having(ONLY[self.method]), *self.having(METHODS_DIFFER))
        return self.replace(method=method, **{name: type(self).model_fields[name].default for name in unset})

    def candidates(self, columns: Sequence[Column]) -> list[Column]:
        """Return the columns that may go on the card or into a declared item, if the settings suit them."""
        by_name = {column.name: column for column in columns}
        if unusable := [name for name in self.named if name not in by_name]:
            raise InputError(
                f"{listing(unusable)} cannot go on the card: it is not among the usable columns. "
                "The data check says why."
            )
        if wrong := [name for name in self.cuts if isinstance(by_name.get(name), LevelColumn)]:
            raise InputError(f"{listing(wrong)} holds levels, not numbers: give `groups` in place of `cuts`.")
        if wrong := [name for name in self.groups if isinstance(by_name[name], NumericColumn)]:
            raise InputError(f"{listing(wrong)} holds numbers: give `cuts`, or declare its kind as levels.")
        offered = (name for name in self.variables or by_name if name not in (*self.exclude, *self.items))
        kept = [by_name[name] for name in dict.fromkeys((*offered, *self._read))]
        if not kept:
            raise InputError("No usable column is left to make a card from.")
        return kept


def _plain(value: Any) -> Any:
    """Turn arrays, Series, paths and NumPy's numbers into Python's lists, text and numbers."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | BaseModel):
        return [_plain(each) for each in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def _as_declared(value: Any, declared: Any) -> Any:
    """Make a list wherever the type has one, and text of the numbers in a list of names or levels."""
    members = get_args(declared)
    if type(None) in members and len(members) == 2:
        return _as_declared(value, members[0])
    if get_origin(declared) is dict and isinstance(value, dict):
        return {key: _as_declared(each, members[1]) for key, each in value.items()}
    if get_origin(declared) is not tuple:
        return value
    if members[0] == Name:
        return [each if isinstance(each, str) else cell_text(each) for each in listed(value)]
    return [_as_declared(each, members[0]) for each in listed(value)]
