"""Cards of every kind, and patients at every edge of them, for property tests."""

import math

import numpy as np
import pandas as pd
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from autoscore import Scorecard
from autoscore.card.items import LevelItem, NumericItem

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
    for total in range(0, card.max_total + 1, every):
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
            item.variable: st.sampled_from(plain_cells(item)) | st.sampled_from(edge_cells(item))
            for item in card.items
        }
    )


def edge_patients(card, cells=edge_cells):
    """Return a patient for each of every item's `cells`, whose other values are ordinary."""
    plain = {item.variable: plain_cells(item) for item in card.items}
    pick = np.random.default_rng(0).integers
    return [
        {name: values[pick(len(values))] for name, values in plain.items()} | {item.variable: cell}
        for item in card.items
        for cell in cells(item)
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
