"""Conditions as a card file holds them: their printed words, and the tests that they come down to."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from autoscore.card.cells import NO, YES, level_key, match_levels, number_text
from autoscore.card.errors import listing
from autoscore.card.inputs import Input, Inputs, LevelInput, Measurement, NumberInput, places_of, rounded_edge
from autoscore.card.logic import AllOf, Among, AnyOf, Count, Ratio, Recorded, Test, Value, Within
from autoscore.card.schema import Frozen, Name, Text

MOST_CONDITIONS = 50
MOST_NESTING = 4

# Clinicians say "heart rate 131", but "temperature 35.0 °C".
_UNSPOKEN_UNITS = ("/min", "beats/min", "breaths/min", "bpm", "fraction")


class Condition(Frozen):
    """Something that is true of a patient, false, or unknown because an input was not recorded.

    It is a `variable`, `ratio` or `count` within bounds; a `variable` with `levels` or `recorded`; or `all`
    or `any` of other conditions.

    >>> pulse = NumberInput(variable="hr", label="Heart rate", decimals=0)
    >>> slow = Condition(variable="hr", at_most=40)
    >>> slow.words({"hr": pulse}), slow.test({"hr": pulse})
    ('Heart rate 40 or less', Within(quantity=Value(variable='hr'), low=None, high=41.0))
    """

    label: Text = Field(default="", description="Printed in place of the generated words.")
    variable: Name | None = None
    ratio: tuple[Name, Name] | None = Field(default=None, description="The numerator and the denominator.")
    count: "tuple[Condition, ...]" = Field(default=(), max_length=MOST_CONDITIONS)
    at_least: Measurement | None = None
    above: Measurement | None = None
    at_most: Measurement | None = None
    below: Measurement | None = None
    levels: tuple[Name, ...] = ()
    recorded: bool | None = None
    otherwise: "Condition | None" = Field(
        default=None,
        description="A test of another variable, which stands in where this one is not recorded.",
    )
    all: "tuple[Condition, ...]" = Field(default=(), max_length=MOST_CONDITIONS)
    any: "tuple[Condition, ...]" = Field(default=(), max_length=MOST_CONDITIONS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.variable, self.ratio, self.count, self.all, self.any))) != 1:
            raise ValueError("a condition has exactly one of `variable`, `ratio`, `count`, `all` and `any`")
        lower = [bound for bound in (self.at_least, self.above) if bound is not None]
        upper = [bound for bound in (self.at_most, self.below) if bound is not None]
        asked = [bool(lower or upper), bool(self.levels), self.recorded is not None]
        if self.variable and sum(asked) != 1:
            raise ValueError(f"a condition on {self.variable!r} has one of: bounds, `levels`, `recorded`")
        if (self.ratio or self.count) and asked != [True, False, False]:
            raise ValueError("a condition on a ratio or a count has bounds, and no `levels` or `recorded`")
        if (self.all or self.any) and any(asked):
            raise ValueError("bounds, `levels` and `recorded` go inside `all` or `any`, not beside it")
        if len(lower) > 1 or len(upper) > 1:
            raise ValueError("a condition has at most one lower bound and one upper bound")
        if lower and upper and lower[0] >= upper[0] and not self.at_least == self.at_most == lower[0]:
            raise ValueError("no value is within these bounds: for either end, use `any` of two conditions")
        if self.otherwise and not (self._tests_a_value and self.otherwise._tests_a_value):
            raise ValueError("`otherwise` joins two conditions, each on the bounds or levels of a `variable`")
        if self.otherwise and self.otherwise.otherwise:
            raise ValueError("a stand-in cannot have a stand-in of its own")
        if self._depth > MOST_NESTING:
            raise ValueError(f"conditions nest at most {MOST_NESTING} deep")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if value not in (None, "", (), [])}

    @property
    def _tests_a_value(self) -> bool:
        return bool(self.variable) and self.recorded is None

    @property
    def _members(self) -> "tuple[Condition, ...]":
        return self.count or self.all or self.any

    @property
    def _depth(self) -> int:
        return 1 + max((member._depth for member in self._members), default=0)

    @property
    def _own_variables(self) -> tuple[str, ...]:
        return (self.variable,) if self.variable else self.ratio or ()

    @property
    def variables(self) -> tuple[str, ...]:
        """The inputs that it reads, in order."""
        inner = (self.otherwise,) if self.otherwise else self._members
        return tuple(dict.fromkeys([*self._own_variables, *variables_of(inner)]))

    def test(self, inputs: Inputs, *, in_item: bool = False) -> Test:
        """Return the test to evaluate. In an item, a test of a blank optional input is false, not unknown."""
        members = tuple(member.test(inputs, in_item=in_item) for member in self._members)
        if self.all or self.any:
            return AllOf(members) if self.all else AnyOf(members)
        if self.count:
            return Within(Count(members), *self._edges(0))
        if self.variable and self.recorded is not None:
            return Recorded(self.variable, self.recorded)
        read = [inputs[name] for name in self._own_variables]
        test = self._own_test(read)
        has_values: list[Test] = [Recorded(each.variable, True) for each in read if each.optional]
        if isinstance(test, Among) and isinstance(own := read[0], LevelInput) and own.assumed is not None:
            if self.otherwise:
                raise ValueError(f"{own.variable!r} has an `assumed` level, so nothing stands in for it")
            if own.levels.index(own.assumed) in test.positions:
                return AnyOf((Recorded(own.variable, False), test))
            return AllOf((Recorded(own.variable, True), test))
        if self.otherwise:
            first, second = read[0].variable, self.otherwise.variables[0]
            # With both blank, the first branch is unknown, and so the whole is.
            own_counts = AnyOf((Recorded(first, True), Recorded(second, False)))
            stands_in = AllOf((Recorded(first, False), self.otherwise.test(inputs)))
            test = AnyOf((AllOf((own_counts, test)), stands_in))
            has_values = [AnyOf((each, Recorded(second, True))) for each in has_values]
        return AllOf((*has_values, test)) if in_item and has_values else test

    def _own_test(self, read: Sequence[Input]) -> Test:
        if self.levels:
            return Among(read[0].variable, self._positions(read[0]))
        numbers = number_inputs(read)
        if self.ratio:
            low, high = self._edges(None)
            # A quotient such as 84 / 0.28 can fall a hair short of its true value.
            low = low if self.at_least is None else just_under(self.at_least)
            high = high if self.below is None else just_under(self.below)
            return Within(Ratio(*self.ratio), low, high)
        own = numbers[0]
        return Within(Value(own.variable), *self._edges(own.decimals, nearest=own.rounding == "nearest"))

    def _positions(self, own: Input) -> tuple[int, ...]:
        if not isinstance(own, LevelInput):
            raise ValueError(f"{own.variable!r} holds numbers, so a condition on it has bounds, not `levels`")
        positions = match_levels(self.levels, own.levels, own.level_labels)
        if strays := [level for level, at in zip(self.levels, positions, strict=True) if not np.isfinite(at)]:
            raise ValueError(f"{own.variable!r} has no level {listing(strays)}, only {listing(own.levels)}")
        return tuple(dict.fromkeys(map(int, positions)))

    def _edges(self, decimals: int | None, *, nearest: bool = False) -> tuple[float | None, float | None]:
        """Return the lowest value that is within the bounds, and the lowest that is above them."""

        def edge(starts_at: float | None, starts_after: float | None) -> float | None:
            cut = starts_after if starts_at is None else starts_at
            if cut is None:
                return None
            if decimals is None:
                return cut if starts_after is None else -just_under(-cut)
            places = places_of(decimals, cut)
            if starts_after is not None:
                cut = round(cut + 10.0**-places, places)
            return rounded_edge(cut, places) if nearest else cut

        return edge(self.at_least, self.above), edge(self.below, self.at_most)

    @property
    def stand_ins(self) -> dict[str, str]:
        """For each input that has a stand-in, the stand-in's name."""
        if self.variable and self.otherwise:
            return {self.variable: self.otherwise.variables[0]}
        return {name: other for member in self._members for name, other in member.stand_ins.items()}

    def words(self, inputs: Inputs, *, named: bool = True) -> str:
        """Return the condition as a clinician would write it.

        Without `named`, a test of one input leaves out its name, to be printed under it.
        """
        if self.label:
            return self.label
        if self.all or self.any:
            return (" and " if self.all else " or ").join(each._as_part(inputs) for each in self._members)
        if self.count:
            return f"{self._range_words(0, '')} of: {', '.join(each._as_part(inputs) for each in self.count)}"
        if self.ratio:
            return f"{' / '.join(inputs[name].title for name in self.ratio)} {self._range_words(None, '')}"
        own = inputs[self._own_variables[0]]
        if self.recorded is not None:
            words = "recorded" if self.recorded else "not recorded"
            return f"{own.title} {words}" if named else words
        if isinstance(own, LevelInput):
            words = _level_words(own, [own.levels[position] for position in self._positions(own)], named)
        else:
            words = self._range_words(own.decimals, own.unit)
            words = f"{own.title} {words}" if named else words
        return f"{words} (if not recorded, {self.otherwise.words(inputs)})" if self.otherwise else words

    def criterion(self, inputs: Inputs) -> "Criterion":
        test = self.test(inputs)
        return Criterion(self.words(inputs), test, self.variables)

    def _as_part(self, inputs: Inputs) -> str:
        compound = not self.label and (len(self._members) > 1 or len(self.levels) > 1)
        return f"({self.words(inputs)})" if compound else self.words(inputs)

    def _range_words(self, decimals: int | None, unit: str) -> str:
        suffix = "" if not unit or unit in _UNSPOKEN_UNITS else unit if unit == "%" else f" {unit}"

        def show(bound: float) -> str:
            return f"{bound + 0:.{places_of(decimals, bound)}f}" if decimals else number_text(bound)

        if self.at_least is not None and self.at_most is not None:
            if self.at_least == self.at_most:
                return show(self.at_least) + suffix
            return f"{show(self.at_least)}{' to ' if self.at_least < 0 else '-'}{show(self.at_most)}{suffix}"
        phrases = [
            (self.at_least, "{} or more"),
            (self.above, "over {}"),
            (self.at_most, "{} or less"),
            (self.below, "under {}"),
        ]
        return " but ".join(text.format(show(bound) + suffix) for bound, text in phrases if bound is not None)


class Criterion(NamedTuple):
    """A danger sign, or whom a card applies to, ready to print and to evaluate."""

    words: str
    test: Test
    variables: tuple[str, ...]


def variables_of(conditions: Sequence[Condition]) -> tuple[str, ...]:
    """Return the inputs that any of the conditions read, in order."""
    return tuple(dict.fromkeys(name for condition in conditions for name in condition.variables))


def number_inputs(inputs: Sequence[Input]) -> list[NumberInput]:
    """Return inputs that are compared or divided, refusing one that holds levels."""
    if levels := [each.variable for each in inputs if isinstance(each, LevelInput)]:
        raise ValueError(f"{levels[0]!r} holds levels, so it has no bounds and is in no ratio")
    return [each for each in inputs if isinstance(each, NumberInput)]


def just_under(cut: float) -> float:
    """Return a number below `cut` by more than the error of arithmetic, and less than any instrument tells.

    >>> 84 / 0.28 >= 300, 84 / 0.28 >= just_under(300)
    (False, True)
    """
    return float(f"{cut - 1e-10 * max(1.0, abs(cut)):.14g}")


def _level_words(own: LevelInput, levels: Sequence[str], named: bool) -> str:
    keys = [level_key(level) for level in own.levels]
    is_flag = len(keys) == 2 and not own.level_labels and all(key in YES + NO for key in keys)
    if named and is_flag and len(levels) == 1:
        return own.title if level_key(levels[0]) in YES else f"{own.title}: no"
    # The letters of a chart, such as V, P and U, speak for themselves. Other codes need their labels.
    *others, last = (
        level if len(level) == 1 and level.isalpha() else own.level_text(level) for level in levels
    )
    listed = f"{', '.join(others)} or {last}" if others else last
    return f"{own.title}: {listed}" if named else listed
