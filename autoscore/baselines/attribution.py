"""SHAP values summed up by variable and by band of values, so that no patient's row is shown."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from autoscore.baselines.black_boxes import BlackBox
from autoscore.baselines.features import n_rows
from autoscore.card.cells import number_text
from autoscore.data.columns import Column, LevelColumn

MOST_ROWS = 4000
FEWEST_IN_BAND = 11
_QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)


def attribution_table(box: BlackBox, columns: Sequence[Column], *, seed: int = 0) -> pd.DataFrame:
    """Return the mean SHAP value, with its 10th and 90th percentiles, in each band of each variable.

    `importance` is the variable's mean absolute value. `place` runs from 0 at a number's lowest band to 1 at
    its highest, and is missing for levels and gaps. A large table is sampled, and thin bands are left out.
    """
    rows = np.sort(np.random.default_rng(seed).permutation(n_rows(columns))[:MOST_ROWS])
    sample = {column.name: column.take(rows) for column in columns}
    values = box.attributions(list(sample.values()))
    lines = []
    for name, importance in values.abs().mean().sort_values(ascending=False, kind="stable").items():
        column = sample[str(name)]
        for band, place, members in _bands(column):
            if len(shap := values[name].to_numpy()[members]) >= FEWEST_IN_BAND:
                summary = (len(shap), shap.mean(), *np.quantile(shap, [0.1, 0.9]))
                lines.append((box.name, name, column.label or name, importance, band, place, *summary))
    headings = ["model", "variable", "label", "importance", "band", "place", "n", "mean", "lower", "upper"]
    return pd.DataFrame(lines, columns=headings)


def _bands(column: Column) -> list[tuple[str, float, np.ndarray]]:
    if isinstance(column, LevelColumn):
        named = [*enumerate(column.levels), (-1, "not recorded")]
        return [
            (column.level_labels.get(level, level), np.nan, column.codes == code) for code, level in named
        ]
    gaps = np.isnan(column.values)
    bands = [("not recorded", np.nan, gaps)]
    if gaps.all():
        return bands
    known = column.values[~gaps]
    cuts = np.unique([float(f"{cut:.3g}") for cut in np.quantile(known, _QUANTILES, method="nearest")])
    cuts = cuts[cuts > known.min()]
    texts, codes = [number_text(cut) for cut in cuts], cuts.searchsorted(column.values, side="right")
    for code, (start, stop) in enumerate(zip(["", *texts], [*texts, ""], strict=True)):
        text = (
            f"{start} to under {stop}" if start and stop else f"{start} or more" if start else f"under {stop}"
        )
        bands.insert(code, (text if texts else "recorded", code / max(len(cuts), 1), (codes == code) & ~gaps))
    return bands
