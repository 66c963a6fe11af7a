"""Cards of every kind, and patients at every edge of them, for property tests."""

import math

import numpy as np
import pandas as pd
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from autoscore import Scorecard
from autoscore.card.expressions import RatioItem
from autoscore.card.inputs import LevelInput
from autoscore.card.items import ColumnItem, LevelItem, NumericItem
from autoscore.card.logic import AllOf, AnyOf, Count, Ratio, Value, Within

# Text that means something in one format or another.
AWKWARD = ["=1+1", "</script>", "O'Neil; --", "#bold", '"""', "*/", "a*", "__proto__", "{{ 7 }}", "\\u0041"]
AWKWARD += ["a|b", "50%s ?", "`x` $1 ${y}"]

VARIABLES = ["age", "triage", "hr", "hr_max", "N", "HR (bpm)", "Größe", "select", "length", *AWKWARD]
LEVELS = [
    ["no", "yes"],
    ["0", "1"],
    ["False", "True"],
    ["No", "Yes", "Unknown"],
    ["1", "2", "3", "10", "2.5", "-1"],
    ["01", "1", "1-2", "1e3"],
    ["None", "Mask", "NA", "any other", "constructor"],
    ["ab", "a?", "a*", "a~*", "a.", "a%", "a_", "<5", ">=5", "chest pain"],
    ["Éveillé", "Straße", "Боль в груди", "ΠΟΝΟΣ", "İyi", "Ölçüm", "Mild"],
    AWKWARD,
]
GAPS = [None, math.nan, "", " ", "NA", " n/a\t", "Not recorded", "NULL"]
UNREADABLE = ["70 bpm", "<0.01", "1,234", "-1,234", "1.2.3", "1 2", "1-2", "--5", "5-", ".", "-", "e5", "5e"]
UNREADABLE += ["0x10", "1_0", "5%", "inf", "Infinity", "1e999", "٣", "1,2,3", "1/2", "5e1.0", "None", True]
UNUSUAL_NUMBERS = [
    "+5",
    "5.",
    ".5",
    ",5",
    "0,125",
    "1234,567",
    "1,2e1",
    "1E+1",
    "25e-1",
    "007",
    "-0",
    1e-7,
    1e21,
]

points = st.integers(0, 9)


@st.composite
def _scores(draw, n_bands):
    scores = draw(st.lists(points, min_size=n_bands, max_size=n_bands))
    missing = draw(st.sampled_from([2, 0, 5, 11, 1, None]))
    return {"points": [score - min(scores) for score in scores], "missing": missing}


@st.composite
def numeric_items(draw, variable="x"):
    places = draw(st.sampled_from([1, 0, 2, 5]))
    steps = draw(st.sets(st.integers(-50, 2000) | st.sampled_from([0, 373, 1004]), min_size=1, max_size=6))
    cuts = [step / 10**places for step in sorted(steps)]
    decimals = draw(st.sampled_from([places, None, 0]))
    return NumericItem(
        variable=variable,
        label=draw(st.sampled_from(["", "Fréquence", *AWKWARD[:4]])),
        unit=draw(st.sampled_from(["", "°C", "%", "=1+1"])),
        cuts=cuts,
        decimals=decimals,
        rounding="down" if decimals is None else draw(st.sampled_from(["down", "nearest"])),
        accepted=(
            draw(st.sampled_from([math.floor(cuts[0]) - 5, None])),
            draw(st.sampled_from([math.ceil(cuts[-1]) + 5, None, cuts[-1]])),
        ),
        **draw(_scores(len(cuts) + 1)),
    )


@st.composite
def level_items(draw, variable="x"):
    levels = draw(st.permutations(draw(st.sampled_from(LEVELS))))
    n_groups = draw(st.integers(2, min(len(levels), 5)))
    return LevelItem(
        variable=variable,
        groups=[levels[start::n_groups] for start in range(n_groups)],
        other=draw(st.sampled_from([None, 3, 0])),
        level_labels=draw(st.sampled_from([{}, {levels[0]: "Resuscitation"}])),
        **draw(_scores(n_groups)),
    )


OUTCOMES = [
    {"variable": "died"},
    {"kind": "ordinal", "variable": "grade", "grades": ["mild", "__proto__", "O'Neil"]},
    {"kind": "survival", "variable": "died", "horizons": [7, 182.5], "time_unit": "days"},
]


def with_risks(card, every=1):
    """Give a card a smooth, invented risk table, with a row for `every` so many totals."""
    rows = []
    for total in card.possible_totals[::every]:
        shifts = 0.7 * np.arange(len(card.outcome.risk_columns))
        risks = 1 / (1 + np.exp(4 - 6 * total / max(card.max_total, 1) - shifts))
        if card.outcome.kind == "ordinal":
            risks = np.diff([0, *risks[:-1], 1])[::-1]
        risks = risks.round(6).tolist()
        rows.append({"total": total, "risk": risks[0] if card.outcome.kind == "binary" else risks})
    return card.replace(risk_table=rows)


@st.composite
def cards(draw, max_items=5):
    """Binary, ordinal and survival cards, and some as written by hand, with no risk table."""
    names = draw(st.lists(st.sampled_from(VARIABLES), min_size=1, max_size=max_items, unique=True))
    actions = [{"lowest": 2, "highest": 4, "name": "Watch"}, {"lowest": 5, "name": "=1+1", "action": "</p>"}]
    card = Scorecard(
        items=[draw(numeric_items(name) | level_items(name)) for name in names],
        outcome=draw(st.sampled_from(OUTCOMES)),
        actions=draw(st.sampled_from([[], actions])),
        threshold=draw(st.sampled_from([None, {"total": 4}])),
    )
    every = draw(st.sampled_from([1, 3, 2, None]))
    return with_risks(card, every) if every else card


# Inputs of the expression items, each with the bounds that its conditions may have.
_NUMBERS = {
    "pulse": ({"label": "Pulse", "decimals": 0, "rounding": "nearest", "accepted": [0, 350]}, [40, 91, 131]),
    "SBP (mmHg)": ({"unit": "mmHg", "decimals": 0, "accepted": [0, 375]}, [90, 100, 220]),
    "temp": ({"unit": "°C", "decimals": 1, "rounding": "nearest", "accepted": [25, 45]}, [35, 37.3, 38.5]),
    "order": ({"label": "Base excess", "accepted": [None, None]}, [-2.5, 0, 7]),
}
_CATEGORIES = {
    "acvpu": {"levels": ["A", "V", "P", "U"], "level_labels": {"A": "Alert", "U": "Unresponsive"}},
    "flag": {"label": "</b> O'Neil", "levels": ["no", "yes"]},
    "scale": {"levels": ["1", "2"], "assumed": "1"},
    "it's": {"levels": ["Éveillé", "a*", "O'Neil; --"], "other": True},
}
_RATIOS = [["pulse", "SBP (mmHg)"], ["order", "pulse"]]


@st.composite
def _bounds(draw, values):
    low, high = sorted(draw(st.lists(st.sampled_from(values), min_size=2, max_size=2, unique=True)))
    lower = {draw(st.sampled_from(["at_least", "above"])): low}
    upper = {draw(st.sampled_from(["at_most", "below"])): high}
    return draw(st.sampled_from([lower, upper, lower | upper]))


@st.composite
def _value_conditions(draw, columns):
    """Bounds or levels of a declared input, or of a column that is an item."""
    numbers = {name: bounds for name, (_, bounds) in _NUMBERS.items()}
    levels = {name: fields["levels"] for name, fields in _CATEGORIES.items()}
    for item in columns:
        if isinstance(item, LevelItem):
            levels[item.variable] = item.levels
        else:
            numbers[item.variable] = [item.cuts[0] - 1, *item.cuts]
    name = draw(st.sampled_from([*numbers, *levels]))
    if name in numbers:
        return {"variable": name, **draw(_bounds(numbers[name]))}
    chosen = draw(st.lists(st.sampled_from(levels[name]), min_size=1, max_size=2, unique=True))
    return {"variable": name, "levels": chosen}


@st.composite
def conditions(draw, columns=(), depth=2):
    """A condition of any form, as a dict."""
    forms = ["value", "value", "ratio", "recorded", "otherwise"] + ["all", "any", "count"] * (depth > 0)
    form = draw(st.sampled_from(forms))
    if form in ("all", "any", "count"):
        condition = {form: draw(st.lists(conditions(columns, depth - 1), min_size=2, max_size=3))}
        condition |= draw(_bounds([0, 1, 2])) if form == "count" else {}
    elif form == "ratio":
        condition = {"ratio": draw(st.sampled_from(_RATIOS)), **draw(_bounds([0.7, 0.9, 1]))}
    else:
        condition = draw(_value_conditions(columns))
        if form == "recorded":
            condition = {"variable": condition["variable"], "recorded": draw(st.booleans())}
        elif form == "otherwise" and condition["variable"] != "scale":
            condition["otherwise"] = draw(_value_conditions(columns))
    return condition | draw(st.sampled_from([{}, {}, {}, {"label": "=1+1 </script> O'Neil"}]))


@st.composite
def expression_items(draw, kind, columns=(), scale=1):
    """A ratio, count or highest item, as a dict. Its points are multiples of `scale`."""
    item = {"variable": f"the {kind}", "missing": draw(st.sampled_from([0, None, 2 * scale, 20]))}
    if kind == "ratio":
        ratio, decimals = draw(st.sampled_from(_RATIOS)), draw(st.sampled_from([1, None]))
        return item | {
            "ratio": ratio,
            "decimals": decimals,
            "cuts": [0.7, 0.9],
            "points": [scale, 0, 3 * scale],
        }
    members = draw(st.lists(conditions(columns, depth=1), min_size=2, max_size=4))
    if kind == "highest":
        return item | {"highest": [each | {"points": draw(st.integers(0, 4)) * scale} for each in members]}
    checklist = {"cuts": list(range(1, len(members) + 1)), "points": list(range(len(members) + 1))}
    banded = [{"cuts": [2], "points": [0, 3 * scale]}, {"cuts": [1, 2], "points": [-scale, 0, 0]}]
    return item | {"count": members} | draw(st.sampled_from([checklist, *banded]))


def _names_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    return {name for each in value for name in _names_in(each)} if isinstance(value, list) else {value}


@st.composite
def rich_cards(draw):
    """Cards with every kind of item, halves and negatives, optional inputs, danger signs and `applies_to`."""
    scale = draw(st.sampled_from([1, 0.5]))
    names = draw(st.lists(st.sampled_from(VARIABLES), max_size=2, unique=True))
    columns = [draw(numeric_items(name) | level_items(name)) for name in names]
    if columns and draw(st.booleans()):
        first = columns[0]
        columns[0] = first.replace(points=[(each - first.points[-1]) * scale for each in first.points])
    kinds = st.lists(st.sampled_from(["highest", "count", "ratio"]), min_size=1, unique=True)
    fields = {
        "items": [draw(expression_items(kind, columns, scale)) for kind in draw(kinds)],
        "danger_signs": draw(st.lists(conditions(columns), max_size=3)),
        "applies_to": draw(st.sampled_from([None, None, {"variable": "temp", "at_least": 35}])),
    }
    declared = {name: each for name, (each, _) in _NUMBERS.items()} | _CATEGORIES
    optional = draw(st.sets(st.sampled_from(["temp", "flag", "scale", "order"])))
    read = _names_in(fields)
    actions = [{"lowest": 1, "highest": 3 - scale, "name": "Watch"}, {"lowest": 3, "name": "=1+1"}]
    card = Scorecard(
        **fields | {"items": [*columns, *fields["items"]]},
        inputs=[
            {"variable": name, "optional": name in optional, **each}
            for name, each in declared.items()
            if name in read
        ],
        outcome=draw(st.sampled_from(OUTCOMES)),
        actions=draw(st.sampled_from([actions, []])),
        threshold=draw(st.sampled_from([{"total": 3}, None, {"total": 4}])),
    )
    every = draw(st.sampled_from([1, 3, None]))
    return with_risks(card, every) if every else card


def _edges_in(test, name):
    """Yield what a test compares an input with."""
    match test:
        case AllOf(tests) | AnyOf(tests) | Within(Count(tests)):
            for each in tests:
                yield from _edges_in(each, name)
        case Within(Value(variable), low, high) if variable == name:
            yield from (edge for edge in (low, high) if edge is not None)
        case Within(Ratio(numerator, denominator)) if name in (numerator, denominator):
            yield from _RATIO_PARTS


# Quotients of these fall on 0.7, 0.9 and 1, and over zero.
_RATIO_PARTS = (0, 70, 90, 100)


def input_cells(card, name, edge=False):
    """Return `plain_cells` or `edge_cells` for an input, about each edge that anything on the card gives it."""
    own, cells = card.all_inputs[name], edge_cells if edge else plain_cells
    if isinstance(own, LevelInput):
        return cells(LevelItem(variable=name, groups=[own.levels], points=[0], level_labels=own.level_labels))
    found, edges = [], set()
    tests = [each.test for each in (*card.signs, card.scope) if each]
    for item in card.items:
        if isinstance(item, ColumnItem):
            found += cells(item) if item.variable == name else []
        elif isinstance(item, RatioItem):
            edges.update(_RATIO_PARTS if name in item.ratio else ())
        else:
            tests += item.tests
    for exact in (each for test in tests for each in _edges_in(test, name)):
        edges.add(round(exact, 2 if own.decimals is None else own.decimals + 2))
    if edges or not found:
        cuts = sorted(edges or {sum(own.limits) / 2})
        found += cells(
            NumericItem(variable=name, cuts=cuts, points=[0] * (len(cuts) + 1), accepted=own.accepted)
        )
    return found


def plain_cells(item):
    """Return values that are scored, and that a typed column can hold: about every edge, or every level."""
    if isinstance(item, LevelItem):
        return list(item.levels)
    low, high = item.limits
    near = [
        edge + step for edge in (*item.cuts, *item.edges) for step in (0, -1e-9, 1e-9, -0.5, 0.05, -0.005)
    ]
    return [round(value, 10) for value in near if low <= value <= high]


def edge_cells(item):
    """Return `plain_cells`, and every other way to write, leave out or mistype a value."""
    if isinstance(item, LevelItem):
        styles = (str.upper, str.lower, " {} ".format, "\t{}\xa0\r\n".format, "{}x".format, "{}.0".format)
        written = [style(level) for level in item.levels for style in styles]
        written += [level.replace(" ", "  ") for level in item.levels] + list(
            map(item.level_text, item.levels)
        )
        others = [True, False, 1, 0, 1.0, 2.5, 7, "Y", "1,0", "resuscitation", "*", "a", "??", "toString"]
        return [*item.levels, *written, *others, *GAPS]
    ends = [end + step for end in item.accepted if end is not None for step in (0, -0.001, 0.001)]
    nearest = [math.nextafter(edge, side) for edge in item.edges for side in (-math.inf, math.inf)]
    written = [text for cut in item.cuts for text in (f"{cut}", f" {cut}\xa0", f"{cut}".replace(".", ","))]
    extremes = [-999, 99999, math.inf, -math.inf]
    return [*plain_cells(item), *ends, *nearest, *written, *extremes, *GAPS, *UNREADABLE, *UNUSUAL_NUMBERS]


def patients(card):
    """One patient, as a dict. About half of the values are ordinary."""
    return st.fixed_dictionaries(
        {
            name: st.sampled_from(input_cells(card, name))
            | st.sampled_from(input_cells(card, name, edge=True))
            for name in card.all_inputs
        }
    )


def edge_patients(card, cells=edge_cells):
    """Return a patient for each of every input's `cells`, whose other values are ordinary."""
    plain = {name: input_cells(card, name) for name in card.all_inputs}
    own = {item.variable: cells(item) for item in card.items} if card.is_plain else {}
    pick = np.random.default_rng(0).integers
    return [
        {name: values[pick(len(values))] for name, values in plain.items()} | {varied: cell}
        for varied in plain
        for cell in own.get(varied) or input_cells(card, varied, edge=cells is not plain_cells)
    ]


def mixed_patients(card, count=60):
    """Return patients with ordinary values, of which about a quarter are not recorded."""
    random = np.random.default_rng(0)
    plain = {name: input_cells(card, name) for name in card.all_inputs}
    return [
        {
            name: None if random.random() < 0.25 else cells[random.integers(len(cells))]
            for name, cells in plain.items()
        }
        for _ in range(count)
    ]


def as_frame(rows):
    """Keep each value as it is."""
    return pd.DataFrame(list(rows), dtype=object)


def sample(strategy, count):
    """Return the same examples on every run, for an engine that is too slow to start for each."""
    found = []

    @settings(max_examples=count * 4, derandomize=True, database=None, phases=[Phase.generate])
    @given(strategy)
    def collect(example):
        found.append(example)

    collect()
    return found[::-4][:count]
