"""The words that go with a card, the same in every format. None of them affects a score."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from autoscore.card.cells import YES, level_key
from autoscore.card.conditions import Condition
from autoscore.card.expressions import CountItem, HighestItem, RatioItem
from autoscore.card.inputs import Input, Inputs, LevelInput, NumberInput
from autoscore.card.items import ColumnItem, Item, NumericItem
from autoscore.card.risk import ActionBand
from autoscore.card.scorecard import Scorecard


@dataclass(frozen=True)
class Words:
    """Every fixed word of the paper card, chart, tables, calculator and workbook. Braces mark a blank."""

    language: str = "en"

    # Everywhere
    outcome: str = "Outcome"
    population: str = "Population"
    applies_to: str = "Only for"
    item: str = "Item"
    band: str = "Band"
    points: str = "Points"
    total: str = "Total"
    action: str = "Action"
    to: str = "to"
    not_recorded: str = "Not recorded"
    no_total: str = "no total"
    any_other: str = "any other"
    optional: str = "optional"
    accepts: str = "Accepts {range}"
    accepted_values: str = "Accepted values: {ranges}."
    alert_at: str = "Alert at a total of {total} or more."
    round_down: str = "A value between two bands goes in the lower one."
    round_nearest: str = "Round a value between two bands to the nearer one; halves go up."
    round_some: str = (
        "A value between two bands goes in the lower one, but round {names} to the nearer one (halves go up)."
    )
    version: str = "Version {version}."
    developed: str = "Developed on {rows} records."
    recalibrated: str = "Recalibrated on {rows} records."
    made_with: str = "Made with autoscore {version}."
    caution: str = (
        "This score needs local validation before clinical use. It does not replace clinical judgement."
    )

    # Items that read several columns
    divided: str = "{numerator} ÷ {denominator}"
    point_each: str = "1 point for each"
    count_them: str = "Count those that apply"
    counted: str = "{count} ticked"
    highest_counts: str = "The highest that applies"
    if_it_matters: str = "* Only if the missing value could change the row’s points."
    kept_within: str = "Never score less than the recorded values earn, nor more than the row could reach."
    may_be_blank: str = "A test of {names} counts as no if it is not recorded."
    assumed: str = "If {name} is not recorded, take it as {level}."
    over_zero: str = "Dividing by 0 gives a ratio’s top band, but 0 ÷ 0 gives no total."

    # Danger signs
    measurement: str = "Measurement"
    danger_sign: str = "Danger sign"
    danger_signs: str = "Danger signs"
    adults_only: str = "adults only"
    danger_if: str = "Danger sign if {signs}"
    any_sign: str = "Any one sign is an alert, whatever the total"
    no_risk_table: str = "The risk table then does not apply."
    no_action_table: str = "The action for a lower total then does not apply."
    urgent_total: str = "With a total of {total} or more as well, take that total’s action."
    no_risk: str = "does not apply"
    unchecked_signs: str = "Danger signs not checked"
    not_scored: str = "Safety checks, not scored (optional)"

    # On paper
    patient: str = "Patient"
    number: str = "Number"
    date_and_time: str = "Date, time"
    date: str = "Date"
    time: str = "Time"
    ward: str = "Ward"
    initials: str = "Initials"
    check_signs: str = "Check for danger signs"
    tick_one: str = "Tick one box in each row"
    tick_rows: str = "Tick one box in each row, or all that apply in a list"
    counts_as_no: str = "counts as no"
    add_up: str = "Add up the points"
    read_risk: str = "Read the risk"
    read_action: str = "Read the action"
    read_both: str = "Read the risk and action"
    unless_danger: str = "Danger sign? Follow step 1."
    one_column: str = "Use one column each time"
    mark_signs: str = "Use one column each time. Tick any sign, or write its value."
    score_items: str = "Score each item"
    tick_line: str = "Tick one line of each item, or write the value in it."
    tick_lines: str = "Tick one line of each item, or all that apply in a list."
    write_points: str = "Write each item’s points, shown in white on blue."
    missing_value: str = (
        "Where a value is missing, use “Not recorded”; the total may change once it is known."
    )
    missing_sign: str = "A missing value does not rule out a danger sign."
    refused_value: str = "A value that is not accepted or not listed gives no total: check it."
    unofficial: str = "This is not the official chart of any published score."
    totals_run: str = "Totals run from {totals}."

    # The calculator
    calculator: str = "Score calculator"
    new_patient: str = "New patient"
    needs_script: str = "This calculator needs JavaScript. Open the file in a web browser."
    nothing_more: str = "Nothing more to enter."
    bands_and_points: str = "Bands and their points"
    details: str = "Points and details"
    meanings: str = "What each total means"
    private: str = "Nothing that you enter is stored or sent anywhere."
    taken_as: str = "Taken as {level}"
    out_of: str = "of {total}"
    one_point: str = "{points} pt"
    many_points: str = "{points} pts"
    enter_values: str = "Enter the patient’s values."
    unanswered: str = "Choose…"
    still_needed: str = "Still needed: {names}."
    all_recorded: str = "Every item is recorded."
    value_is: str = "{name} is {reason}."
    no_total_check: str = "No total: check {names}."
    no_total_without: str = "No total without {names}. It {range}."
    one_gap: str = "1 item not recorded: the total {range}."
    many_gaps: str = "{count} items not recorded: the total {range}."
    still: str = "would still be {lowest}"
    could_be: str = "could be {lowest} to {highest}"
    only_for: str = "No total. This card is only for: {who}."
    undefined: str = "{name} is 0 divided by 0."

    # The workbook
    value: str = "Value"
    alert: str = "Alert"
    alerted: str = "ALERT"
    not_alerted: str = "no"
    problem: str = "Problem"
    possible_total: str = "Possible total, once gaps are filled"
    partly_recorded: str = "not fully recorded"
    not_accepted: str = "not an accepted value"
    spans: str = "{name} needs an exact value: the limit spans a cut-off."
    check: str = "Check {name}."
    needs: str = "Needs {name}."
    no_column: str = "Needs one column named {name}."
    two_columns: str = "Two columns are named {name}: delete one."
    leave_blank: str = "Leave a value blank if it was not recorded."
    paste: str = (
        "For many patients, paste a table with its headers over the yellow headers of the List sheet."
    )
    last_row: str = "Only {rows} rows are scored. For more, use: autoscore score"


WORDS = Words()


class SignGroup(NamedTuple):
    """The danger signs of one input, without its name. A sign that is about no one input stands alone."""

    variable: str
    title: str
    unit: str
    heading: str
    signs: list[str]


def one_line(text: str) -> str:
    """Return text without line breaks or control characters, fit for a heading or a comment.

    >>> one_line("Heart\\n rate\\x00")
    'Heart rate'
    """
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ufeff]", " ", text).split())


def facts(card: Scorecard) -> list[tuple[str, str]]:
    """Return the outcome and the population under their headings, where the card gives them."""
    outcome = card.outcome
    predicted = outcome.label or outcome.variable
    plain_event = {event.lower() for event in outcome.events} <= set(YES)
    if outcome.variable and not outcome.label and not plain_event:
        predicted += f" is {' or '.join(outcome.events)}"
    listed = {
        WORDS.outcome: predicted,
        WORDS.population: card.population,
        WORDS.applies_to: card.scope.words if card.scope else "",
    }
    return [(name, text) for name, text in listed.items() if text]


def provenance(card: Scorecard) -> str:
    """Return the version, and how many rows the card was developed on."""
    made = WORDS.recalibrated if card.origin.method == "recalibrated" else WORDS.developed
    rows = made.format(rows=f"{card.development.patients:,}") if card.development else ""
    return sentences(WORDS.version.format(version=card.version), rows)


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def totals(card: Scorecard) -> str:
    return signed(f"{card.min_total} {WORDS.to} {card.max_total}")


def signed(points: float | str) -> str:
    """Print points, or a range of them, with true minus signs: a hyphen is too easily missed.

    >>> signed(-2), signed("-2 to -1"), signed("1-4")
    ('−2', '−2 to −1', '1-4')
    """
    return re.sub(r"(?<!\d)-", "−", str(points))


def alert(card: Scorecard) -> str:
    return WORDS.alert_at.format(total=card.threshold.total) if card.threshold else ""


def action(band: ActionBand) -> str:
    return f"{band.name}: {band.action}" if band.action else band.name


def accepted(wanted: Input | Item) -> str:
    has_range = isinstance(wanted, NumberInput | NumericItem) and wanted.accepted_text
    return WORDS.accepts.format(range=has_range) if has_range else ""


def accepted_values(inputs: Sequence[Input]) -> str:
    """List the ranges of those inputs that have one."""
    ranges = [
        f"{each.title}, {each.accepted_text}"
        for each in inputs
        if isinstance(each, NumberInput) and each.accepted_text
    ]
    return WORDS.accepted_values.format(ranges="; ".join(ranges)) if ranges else ""


def between_bands(card: Scorecard) -> str:
    """Say where a value goes that is finer than the printed bands; "" if there can be none."""
    scored = {name: each for item in card.items for name, each in item.inputs.items()}
    numbers = [each for each in (*scored.values(), *card.items) if isinstance(each, NumberInput | RatioItem)]
    stepped = [each for each in numbers if each.decimals is not None]
    rounded = [each.title for each in stepped if isinstance(each, NumberInput) and each.rounding == "nearest"]
    if not rounded:
        return WORDS.round_down if stepped else ""
    return (
        WORDS.round_nearest
        if len(rounded) == len(stepped)
        else WORDS.round_some.format(names=", ".join(rounded))
    )


def how_scored(item: Item) -> str:
    """Say how an item that is not a single column is worked out."""
    if isinstance(item, RatioItem):
        numerator, denominator = (item.inputs[name].title for name in item.ratio)
        return WORDS.divided.format(numerator=numerator, denominator=denominator)
    if isinstance(item, CountItem):
        return WORDS.point_each if item.is_checklist else WORDS.count_them
    return WORDS.highest_counts if isinstance(item, HighestItem) and len(item.highest) > 1 else ""


def band_texts(item: Item) -> list[str]:
    """Return the words of each band, as they stand beside the item's name."""
    if isinstance(item, CountItem):
        return [WORDS.counted.format(count=text) for text in item.band_texts]
    repeated = f"{item.title}: " if isinstance(item, HighestItem) else ""
    return [text.removeprefix(repeated) for text in item.band_texts]


def ticks(item: Item) -> list[str]:
    """Return the conditions that an item counts."""
    return item.texts if isinstance(item, CountItem) else []


def sign_groups(card: Scorecard) -> list[SignGroup]:
    """Gather the danger signs by what is measured, so that both ends of a measurement stand together."""
    inputs, marked_once = card.all_inputs, _adult_age(card)
    groups: dict[str, SignGroup] = {}
    for whole in card.danger_signs:
        sign, adult = _without_adult_age(whole, inputs)
        for part in (sign,) if sign.label else sign.any or (sign,):
            own, words = _under_its_name(part, inputs)
            names = (own.variable, own.title, own.unit, own.heading) if own else ("", "", "", "")
            words += f" ({adult})" if adult and not marked_once else ""
            groups.setdefault(names[0] or words, SignGroup(*names, [])).signs.append(words)
    return list(groups.values())


def signs_heading(card: Scorecard, heading: str) -> str:
    """Mark a heading over the danger signs, if they are all for adults only."""
    age = _adult_age(card)
    return f"{heading}: {WORDS.adults_only} ({age})" if age else heading


def sign_hints(card: Scorecard) -> dict[str, str]:
    """Say for each input, beside which a form prints it, what would be a danger sign."""
    hint = WORDS.danger_if + (f" ({WORDS.adults_only})" if _adult_age(card) else "")
    return {each.variable: hint.format(signs="; ".join(each.signs)) for each in sign_groups(card)}


def _adult_age(card: Scorecard) -> str:
    """Return the words of the adult age that every danger sign asks for; "" if there is none."""
    ages = {_without_adult_age(sign, card.all_inputs)[1] for sign in card.danger_signs}
    return ages.pop() if len(ages) == 1 else ""


def _without_adult_age(sign: Condition, inputs: Inputs) -> tuple[Condition, str]:
    """Split "a sign, and age 16 or more" into the sign and the words of the age."""
    if len(sign.all) == 2 and not sign.label:
        for own, age in (sign.all, sign.all[::-1]):
            is_age = age.variable and "age" in (inputs[age.variable].measurement, age.variable.lower())
            if is_age and age in (Condition(variable=age.variable, at_least=years) for years in (16, 18)):
                return own, age.words(inputs)
    return sign, ""


def _under_its_name(sign: Condition, inputs: Inputs) -> tuple[Input | None, str]:
    """Return the input that a sign is about, if there is one, and the words to print under its name and unit."""
    for name in sign.variables:
        # A label such as "SpO2 83% or less (scale 2)".
        if rest := re.fullmatch(rf"{re.escape(inputs[name].title)}(?:: | (?=\d))(.+)", sign.label):
            return inputs[name], rest[1]
    if not sign.variable:
        return None, sign.words(inputs)
    own = inputs[sign.variable]
    return own, sign.words({**inputs, own.variable: own.model_copy(update={"unit": ""})}, named=False)


def urgent_total(card: Scorecard) -> float | None:
    """Return the lowest total whose own action stands, even with a danger sign."""
    starts = [band.lowest for band in card.actions if card.threshold and band.lowest >= card.threshold.total]
    return min(starts, default=None)


def danger_rule(card: Scorecard) -> str:
    return f"{WORDS.any_sign}: {card.danger_action}"


def instead_of_risk(card: Scorecard) -> str:
    """Say what becomes of the table of risks and actions when there is a danger sign."""
    start = urgent_total(card)
    return sentences(
        WORDS.no_risk_table if card.risk_table else WORDS.no_action_table if card.actions else "",
        "" if start is None else WORDS.urgent_total.format(total=start),
    )


def asked_with(card: Scorecard) -> dict[str, list[str]]:
    """Return the inputs that a form asks for under each item. One that is shared goes with the simplest."""
    asked: dict[str, list[str]] = {}
    for item in sorted(card.items, key=lambda item: (not isinstance(item, ColumnItem), len(item.inputs))):
        new = [
            each for name, each in item.inputs.items() if not any(name in names for names in asked.values())
        ]
        asked[item.variable] = [each.variable for each in sorted(new, key=lambda each: each.optional)]
    return asked


def choices(inputs: Sequence[LevelInput]) -> list[tuple[str, str]]:
    """Return the value and the words of each entry in a drop-down list that serves all of `inputs`."""
    distinct = {level_key(level): (level, each.level_text(level)) for each in inputs for level in each.levels}
    listed = list(distinct.values())
    if all(level.isdecimal() for level, _ in listed) and len(listed) <= 8:
        listed.sort(key=lambda choice: int(choice[0]))
    elif len(listed) > 8:
        listed.sort(key=lambda choice: (choice[1].isdecimal() and len(choice[1]), choice[1].casefold()))
    if any(each.other for each in inputs):
        listed.append((unlisted_level(inputs),) * 2)
    return listed


def unlisted_level(inputs: Sequence[LevelInput]) -> str:
    """Return a value that counts as "any other", even where a level has that very name."""
    text = WORDS.any_other
    while any(text in each.spellings for each in inputs):
        text += " level"
    return text


def markdown_text(text: str) -> str:
    r"""Escape what Markdown would read as markup, a table's border or HTML.

    >>> print(markdown_text("a|b <i> 21-24 heart_rate"))
    a\|b \<i\> 21-24 heart_rate
    """
    return re.sub(r"[\\`*\[\]<>|#&~$^@{}]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))
