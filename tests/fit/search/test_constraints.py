import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoscore.card.items import NumericItem
from autoscore.data.columns import LevelColumn, NumericColumn
from autoscore.fit.settings import CardSettings
from tests.fit.search.patients import WARDS, outcome, patients, search

NUMERIC = ["age", "sbp", "lactate", "noise"]
NAMES = [*NUMERIC, "oxygen", "ward"]
CUTS = {"age": (40, 65, 80), "sbp": (90.5, 180), "lactate": (2,), "noise": (0, 50)}
GROUPS = (WARDS[:2], WARDS[2:3], WARDS[3:])


@st.composite
def feasible_constraints(draw):
    max_bands, max_points = draw(st.integers(2, 7)), draw(st.sampled_from([1, 2, 3, 9, 30]))
    fields = {"cuts": {}, "groups": {}, "points": {}, "missing_points": {}, "shapes": {}}
    required = draw(st.lists(st.sampled_from(NAMES), unique=True, max_size=4))
    for name in required:
        n_bands = len(CUTS[name]) + 1 if name in CUTS else 3 if name == "ward" else 99
        if n_bands <= max_bands and draw(st.booleans()):
            fields["cuts" if name in CUTS else "groups"][name] = CUTS.get(name, GROUPS)
            if draw(st.booleans()):
                points = draw(st.lists(st.integers(0, max_points), min_size=n_bands, max_size=n_bands))
                fields["points"][name] = [each - min(points) for each in points]
        if draw(st.booleans()):
            fields["missing_points"][name] = draw(st.integers(0, max_points))
    exactly = required and draw(st.booleans())
    for name in draw(st.lists(st.sampled_from([*NUMERIC, "oxygen"]), unique=True, max_size=2)):
        if name not in fields["points"] and (name in required or not exactly):
            fields["shapes"][name] = draw(st.sampled_from(["rising", "falling", "u", "any"]))
    least = sum(
        max(*fields["points"].get(name, [1]), fields["missing_points"].get(name, 0)) for name in required
    )
    return CardSettings(
        alternatives=1,
        n_variables=draw(st.integers(max(len(required), 1), 6)),
        max_bands=max_bands,
        max_points=max_points,
        max_score=draw(st.none() | st.integers(max(least, 1), least + 12)),
        **{"variables" if exactly else "require": required},
        **fields,
    )


def directions(points):
    """Spell the runs of a list of points: "-+" falls and then rises."""
    signs = ["+" if step > 0 else "-" for step in np.diff(points) if step]
    return "".join(sign for at, sign in enumerate(signs) if not at or sign != signs[at - 1])


@settings(max_examples=200)
@given(
    feasible_constraints(),
    st.sampled_from([40, 300, 2000]),
    st.sampled_from(["binary", "ordinal", "survival"]),
)
def test_every_constraint_is_obeyed_on_every_card(limits, n_rows, kind):
    columns, log_odds = patients(n_rows)
    found = search(columns, outcome(log_odds, kind), **dict(limits))
    for items in (found.items, *found.alternatives):
        names = [item.variable for item in items]
        assert 1 <= len(set(names)) == len(names) <= limits.n_variables
        assert set(limits.require) <= set(names)
        assert limits.variables in (None, tuple(names))
        assert sum(item.max_points for item in items) <= (limits.max_score or 10_000)
        for item in items:
            name = item.variable
            assert item.n_bands <= limits.max_bands
            assert item.min_points == 0 <= item.max_points <= limits.max_points
            assert item.points == limits.points.get(name, item.points)
            assert item.missing == limits.missing_points.get(name, item.missing)
            if isinstance(item, NumericItem):
                assert item.cuts == limits.cuts.get(name, item.cuts)
            else:
                assert item.groups == limits.groups.get(name, item.groups)
            allowed = {"rising": "+", "falling": "-", "u": "-+"}.get(limits.shapes.get(name))
            if allowed:
                assert directions(item.points) in allowed
                assert name != "oxygen" or item.levels == ("no", "yes")
            elif name in NUMERIC and name not in {*limits.points, *limits.shapes}:
                assert len(directions(item.points)) <= 2


@pytest.mark.parametrize(
    "limits",
    [
        {"require": ["age", "sbp"], "n_variables": 1},
        {"require": ["agee"]},
        {"require": ["age"], "variables": ["sbp"]},
        {"require": ["age", "sbp"], "max_score": 1},
        {"cuts": {"age": [40, 60]}, "max_bands": 2},
        {"cuts": {"age": [60]}, "points": {"age": [0, 5]}, "max_points": 3},
        {"cuts": {"age": [60]}, "points": {"age": [0, 1, 2]}},
        {"cuts": {"age": [60]}, "points": {"age": [1, 2]}},
        {"cuts": {"age": [60, 40]}, "points": {"age": [0, 1, 2]}},
        {"cuts": {"age": [60]}, "points": {"age": [0, 2]}, "shapes": {"age": "falling"}},
        {"points": {"age": [0, 1]}},
        {"cuts": {"ward": [1]}},
        {"groups": {"age": [["old"]]}},
        {"groups": {"ward": [["medical"], ["stroke"]]}},
        {"shapes": {"ward": "rising"}},
    ],
)
def test_a_conflict_is_refused_by_name(limits, refused):
    columns, log_odds = patients(300)
    with refused():
        search(columns, outcome(log_odds), **limits)


def test_coded_levels_keep_a_shape_in_the_order_of_their_numbers():
    codes = np.arange(2000, dtype=np.int16) % 4
    column = LevelColumn("grade", codes, ("1", "10", "2", "3"))
    observed = outcome(np.array([1.0, 1, -2, -2])[codes])
    (item,) = search([column], observed, shapes={"grade": "u"}).items
    assert item.levels == ("1", "2", "3", "10")
    assert directions(item.points) == "-+"


@pytest.mark.parametrize(
    "column",
    [
        NumericColumn("odd", np.full(300, np.nan)),
        NumericColumn("odd", np.ones(300)),
        NumericColumn("odd", np.linspace(-1e-9, 1e-9, 300)),
        NumericColumn("odd", np.geomspace(1, 1e200, 300)),
        LevelColumn("odd", np.zeros(300, np.int16), ("only", "unseen")),
        LevelColumn("odd", np.arange(300, dtype=np.int16), tuple(map(str, range(300)))),
        LevelColumn("odd", np.full(300, -1, np.int16), ("no", "yes")),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_degenerate_column_can_be_required(column):
    columns, log_odds = patients(300)
    items = search([*columns, column], outcome(log_odds), require=["odd"]).items
    assert {"odd", "age"} <= {item.variable for item in items}
