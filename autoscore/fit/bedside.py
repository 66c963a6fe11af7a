"""The bedside rules outside the search: a card's danger signs, whom it is for, and where it breaks a rule."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from autoscore.card.cells import number_text
from autoscore.card.conditions import Condition
from autoscore.card.errors import Finding
from autoscore.card.inputs import Input
from autoscore.card.items import Item, LevelItem, NumericItem
from autoscore.card.logic import TRUE
from autoscore.card.origin import ItemSummary
from autoscore.card.scorecard import Scorecard
from autoscore.card.units import catalogue
from autoscore.data.columns import Column, LevelColumn, NumericColumn
from autoscore.data.headers import parse_header, qualifiers
from autoscore.data.norms import Norms, age_column, age_group, bedside_facts, level_scale, norms_of
from autoscore.data.privacy import can_show
from autoscore.evaluate.names import in_words
from autoscore.fit.items import column_input, column_values, per_level

_CONSCIOUSNESS = {"acvpu", "gcs"}
_GROWN = 19
_SUMMARIES = {"mean", "median", "worst", "lowest", "highest", "first", "at baseline"}


class Safeguards(NamedTuple):
    """What a card checks beside its items, and the inputs that those checks may read."""

    inputs: dict[str, Input]
    danger_signs: tuple[Condition, ...] = ()
    applies_to: Condition | None = None
    danger_action: str = Scorecard.model_fields["danger_action"].default

    @classmethod
    def of(cls, card: Scorecard) -> Self:
        declared = {each.variable: each for each in card.inputs}
        return cls(card.all_inputs | declared, card.danger_signs, card.applies_to, card.danger_action)


def with_whole_scale(column: Column) -> Column:
    """Add the grave levels of ACVPU that no development patient had, so that the card can score them."""
    if not isinstance(column, LevelColumn) or not level_scale(column):
        return column
    words = catalogue()[column.measurement].levels
    # Only where the levels are the scale's own letters or words: "drowsy" belongs to another scale.
    if any(words.get(level.lower(), "").lower() != level[0].lower() for level in column.levels):
        return column
    held, lettered = {level[0].upper() for level in column.levels}, max(map(len, column.levels)) == 1
    absent = [
        letter if lettered else next(word for word in words if words[word] == letter and len(word) > 1)
        for letter in bedside_facts().measurements[column.measurement].danger_levels
        if letter not in held
    ]
    return replace(column, levels=(*column.levels, *absent))


def safeguards(
    items: Sequence[Item], columns: Sequence[Column], excluded: Sequence[str] = ()
) -> tuple[Safeguards, list[Finding]]:
    """Choose a card's danger signs and whom it is for, and say what was left off."""
    facts, group, age = bedside_facts(), age_group(columns), age_column(columns)
    if group == "children":
        message = "Most patients are children, so the adult normal ranges and danger signs are not applied."
        return _for_children(age), [Finding("children", "", message, concern=True)]
    on_card = {name: each for item in items for name, each in item.inputs.items()}
    signed = _signed_columns([each for each in columns if each.name not in excluded], on_card)
    measurements = {"acvpu" if each.measurement in _CONSCIOUSNESS else each.measurement for each in signed}
    if len(measurements) < facts.fewest_for_strip:
        signed = []
    inputs = {
        each.name: on_card.get(each.name) or column_input(each) for each in (*signed, *filter(None, [age]))
    }

    signs, common, findings = [], [], []
    adults = ~(age.values < facts.adult_age) if age and group == "all ages" else slice(None)
    for column in signed:
        values = column_values([inputs[column.name]], [column])
        for sign in _signs_of(column, inputs[column.name]):
            share = np.mean(sign.test(inputs).truth(values)[adults] == TRUE)
            if share > facts.commonest_sign:
                common.append(f"{sign.words(inputs)} ({share:.0%})")
            else:
                signs.append(sign)
    if common:
        message = (
            f"Over a tenth of these patients have {in_words(common)}, so that is not on the strip of danger "
            "signs. It raises no alert of itself."
        )
        findings.append(Finding("common_sign", "", message, concern=True))

    applies_to = None
    if age is not None:
        adult = Condition(variable=age.name, at_least=facts.adult_age)
        if group == "all ages" and signs:
            signs = [Condition(all=(sign, adult)) for sign in signs]
            message = "The patients include children. The card's danger signs hold for adults only."
            findings.append(Finding("children", "", message, concern=True))
        elif group == "adults" and not can_show(int(np.count_nonzero(age.values < facts.adult_age))):
            applies_to = adult
    return Safeguards(inputs, tuple(signs), applies_to), findings


def _for_children(age: NumericColumn | None) -> Safeguards:
    """A card made on children refuses an adult's age, unless some of its patients were adults."""
    if age is None or can_show(int(np.count_nonzero(age.values >= _GROWN))):
        return Safeguards({})
    return Safeguards({age.name: column_input(age)}, applies_to=Condition(variable=age.name, below=_GROWN))


def _signed_columns(columns: Sequence[Column], on_card: dict[str, Input]) -> list[Column]:
    """Return one column for each measurement that has a danger sign: the present value, if there is one."""

    def preference(column: Column) -> tuple[bool, bool, bool]:
        said = {qualifiers().get(word) for word in parse_header(column.name).words}
        return not said & _SUMMARIES, "last" in said, column.name in on_card

    chosen = []
    for key, facts in bedside_facts().measurements.items():
        if facts.danger_low is not None or facts.danger_levels:
            chosen += sorted((each for each in columns if each.measurement == key), key=preference)[-1:]
    return chosen


def _signs_of(column: Column, read: Input) -> Iterator[Condition]:
    if isinstance(column, NumericColumn):
        norms = norms_of(column.measurement, column.unit, column.decimals)
        if norms.danger_low is not None:
            yield Condition(variable=column.name, at_most=norms.danger_low)
        if norms.danger_high is not None:
            yield Condition(variable=column.name, at_least=norms.danger_high)
        return
    grave = [column.levels[at] for step in level_scale(column) if step.dangerous for at in step.levels]
    if listed := [level for level in grave if level in getattr(read, "levels", ())]:
        yield Condition(variable=column.name, levels=tuple(listed))


def breaches(card: Scorecard, columns: Sequence[Column]) -> Iterator[Finding]:
    """Name each item of a card just fitted that breaks a rule. One that could reassure is a concern."""
    assert card.development
    adults, by_name = age_group(columns) != "children", {column.name: column for column in columns}
    for item, summary in zip(card.items, card.development.items, strict=True):
        column, unsafe, untidy = by_name.get(item.variable), [], []
        if isinstance(item, NumericItem) and isinstance(column, NumericColumn):
            norms = norms_of(column.measurement, column.unit, item.decimals, adults=adults)
            unsafe = [*_falls(item, norms), *_gap_breaches(item, _median_points(item, summary))]
            untidy = list(_band_breaches(item, norms))
        elif isinstance(item, LevelItem) and isinstance(column, LevelColumn) and len(column.levels) > 1:
            points = item.points_of(np.minimum(item.locate_levels(column.levels), item.n_bands))
            unsafe = [*_level_falls(column, points), *_gap_breaches(item, points[per_level(column).argmax()])]
        if unsafe or untidy:
            message = f"{item.title} breaks the bedside rules: {'; '.join([*unsafe, *untidy])}."
            yield Finding("bedside_breach", item.variable, message, concern=bool(unsafe))


def danger_bands(item: Item) -> set[str]:
    """Return the texts of the bands that score for a danger sign, however few patients had it."""
    places: list[int] = []
    if isinstance(item, NumericItem):
        norms = norms_of(item.measurement, item.unit, item.decimals)
        places = [_band_of(item, each) for each in (norms.danger_low, norms.scoring_high) if each is not None]
    elif isinstance(item, LevelItem) and item.measurement == "acvpu":
        places = list(range(item.n_bands))
    return {item.bands[at].text for at in places if item.bands[at].points}


def _band_of(item: NumericItem, value: float) -> int:
    return int(np.searchsorted(item.edges, value, "right"))


def _falls(item: NumericItem, norms: Norms) -> Iterator[str]:
    """Rule 1: worse never scores less."""
    bands, last = item.bands, item.n_bands - 1
    if norms.core:
        core = _band_of(item, sum(norms.core) / 2)
    elif norms.shape in ("rising", "falling"):
        core = 0 if norms.shape == "rising" else last
    else:
        return
    upwards = range(core, core if norms.high_may_protect or norms.shape == "falling" else last + 1)
    downwards = range(core, core if norms.shape == "rising" else -1, -1)
    for path, danger in ((downwards, norms.danger_low), (upwards, norms.scoring_high)):
        fall = next(((a, b) for a, b in pairwise(path) if bands[b].points < bands[a].points), None)
        if fall:
            yield f"{bands[fall[1]].text} scores less than {bands[fall[0]].text}"
        elif danger is not None and bands[path[-1]].points <= bands[core].points:
            yield f"{number_text(danger)} {item.unit}".strip() + " scores no more than a normal value"


def _level_falls(column: LevelColumn, points: Any) -> Iterator[str]:
    ordered = [(at, step.dangerous) for step in level_scale(column) for at in step.levels[:1]]
    for position, (worse, dangerous) in reversed(list(enumerate(ordered))):
        for better, _ in ordered[:position]:
            if points[worse] < points[better] + (dangerous and better == ordered[0][0]):
                yield f"{column.levels[worse]!r} scores no more than {column.levels[better]!r}"
                return


def _band_breaches(item: NumericItem, norms: Norms) -> Iterator[str]:
    """Rule 2: bands mean something."""
    if norms.core and _band_of(item, norms.core[0]) != _band_of(item, norms.core[1]):
        yield f"the normal range, {' to '.join(map(number_text, norms.core))}, is split"
    for at, width in enumerate(np.diff(item.cuts), 1):
        if width < (norms.step or 0) * (1 - 1e-9):
            yield f"the band {item.bands[at].text} is narrower than can be measured"
            return


def _median_points(item: NumericItem, summary: ItemSummary) -> float:
    recorded = np.cumsum(summary.patients[:-1])
    return item.points[int(recorded.searchsorted(recorded[-1] / 2))]


def _gap_breaches(item: Item, typical: float) -> Iterator[str]:
    """Rule 3: a gap never reassures."""
    if item.missing is None or item.missing_rule == "typical":
        return
    if item.missing < typical:
        yield '"not recorded" scores less than the typical patient, so leaving it out would reassure'
    elif item.missing > max(item.band_points):
        yield '"not recorded" scores more than any value'
