from decimal import Decimal

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from autoscore.card.cells import (
    distinct_cells,
    level_key,
    level_keys,
    match_levels,
    read_number,
    read_numbers,
)

CELLS = st.lists(
    st.sampled_from([True, False, np.True_, 1, 0, 1.0, 0.0, Decimal(1), "1", "yes", None, np.nan, pd.NA, [1]])
    | st.text("0123456789.,e+- ", max_size=5)
    | st.integers(-3, 3),
    max_size=6,
)


@given(CELLS)
def test_a_cell_is_the_same_level_alone_and_in_a_column(cells):
    codes, distinct = distinct_cells(pd.Series(cells, dtype=object))
    assert [level_key([*distinct, None][code]) for code in codes] == [level_key(cell) for cell in cells]


@given(CELLS)
def test_a_cell_is_the_same_number_alone_and_in_a_column(cells):
    np.testing.assert_equal(
        read_numbers(pd.Series(cells, dtype=object)), [read_number(cell) for cell in cells]
    )


def test_single_precision_does_not_slip_below_a_cut_off():
    assert read_numbers(pd.Series([37.3, 0.21], dtype="float32")).tolist() == [37.3, 0.21]


@given(
    st.lists(st.sampled_from(["Yes", "n", "true", "0", "1", "1.0", "1,00", "01", "2", "Mask", " mask", "NA"]))
)
def test_the_levels_found_in_a_column_match_its_cells_again(cells):
    keys = level_keys(cells)
    levels = sorted(set(keys) - {""})
    expected = [levels.index(key) if key else np.nan for key in keys]
    np.testing.assert_equal(match_levels(cells, levels), expected)
