"""All the evidence on a card and its rivals, as plain tables."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.risk import Threshold
from autoscore.card.tally import Mask
from autoscore.data.columns import Rows
from autoscore.data.outcomes import Observed
from autoscore.evaluate import measures
from autoscore.evaluate.groups import read_grouping
from autoscore.evaluate.intervals import Sample
from autoscore.evaluate.names import TableName, date_precision
from autoscore.evaluate.prediction import Prediction
from autoscore.evaluate.results import METRIC_COLUMNS, Results
from autoscore.evaluate.scored import Cohort, Record, Scored
from autoscore.evaluate.tabulation import Tables, add_cohort


def assess(
    predictions: Sequence[Prediction],
    observed: Observed,
    *,
    cohorts: Mapping[str, Rows] | None = None,
    patients: ArrayLike | None = None,
    dates: ArrayLike | None = None,
    subgroups: pd.DataFrame | None = None,
    threshold: Threshold | float | None = None,
    band_cuts: Sequence[float] = (),
    seed: int = 0,
) -> Results:
    """Measure predictions on each cohort, and compare the others with the first, which is the card.

    Everything but the positions in `cohorts` has a row per row of `observed`.
    `band_cuts` part the totals for Kaplan-Meier curves.
    """
    predictions = _checked(predictions, observed, patients=patients, dates=dates, subgroups=subgroups)
    everyone = Cohort("", observed, Sample(len(observed), patients, seed))
    days = None if dates is None else np.asarray(dates, "datetime64[D]")
    total = threshold.total if isinstance(threshold, Threshold) else threshold
    tables: Tables = defaultdict(list)
    findings: list[Finding] = []
    for name, rows in (cohorts or {"test": np.arange(len(observed))}).items():
        columns = () if subgroups is None else subgroups.iloc[rows].items()
        groupings = (read_grouping(str(variable), column).pooled() for variable, column in columns)
        cohort = replace(
            everyone.take(rows),
            name=name,
            groupings=tuple(grouping for grouping in groupings if len(grouping.groups) > 1),
            per_day=math.nan if days is None else _rows_per_day(days, rows),
        )
        findings += add_cohort([each.take(rows) for each in predictions], cohort, total, band_cuts, tables)
    tables[TableName.MODELS] = [
        {"model": each.name, "label": each.label, "kind": each.kind, "note": each.note}
        for each in predictions
    ]
    frames: dict[str, pd.DataFrame] = {name: _stacked(records) for name, records in tables.items() if records}
    return Results(
        observed.outcome,
        metrics=frames[TableName.MEASURES][METRIC_COLUMNS],
        tables=frames,
        findings=tuple(findings),
    )


def across_outcomes(
    predictions: Sequence[Prediction],
    outcomes: Mapping[str, tuple[Observed, Mask]],
    *,
    patients: ArrayLike | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Measure the same scores' discrimination against several outcomes or horizons.

    Each outcome is as `read_outcome` returns it. Risks are not judged, as they are for one outcome only.
    """
    records = []
    for name, (observed, known) in outcomes.items():
        cohort = Cohort("test", observed, Sample(len(known), patients, seed).take(known))
        for prediction in predictions:
            scored = Scored.on(prediction.take(known), cohort)
            records += [{"outcome": name, **each} for each in measures.discrimination_records(scored)]
    return pd.DataFrame(records)


def _checked(predictions: Sequence[Prediction], observed: Observed, **aligned: Any) -> list[Prediction]:
    """Refuse what does not line up. A row without a risk, of a prediction that has risks, has no score."""
    names = [prediction.name for prediction in predictions]
    if not names or len(set(names)) < len(names):
        raise InputError(f"Give one or more predictions, each with a name of its own, not {listing(names)}.")
    sizes = {name: len(values) for name, values in aligned.items() if values is not None}
    for name, size in (sizes | {each.name: len(each) for each in predictions}).items():
        if size != len(observed):
            raise InputError(f"{name!r} has {size:,} rows, but the outcome has {len(observed):,}.")
    checked = []
    for each in predictions:
        if each.risk is not None:
            risk, needed = np.column_stack([each.risk]), len(observed.outcome.risk_columns)
            if risk.shape != (len(observed), needed) or ((risk < 0) | (risk > 1 + 1e-6)).any():
                raise InputError(f"{each.name!r} must give {needed} risk(s) between 0 and 1 for each row.")
            each = replace(each, risk=risk, score=np.where(np.isnan(risk).any(axis=1), np.nan, each.score))
        checked.append(each)
    return checked


def _rows_per_day(days: Rows, rows: Rows) -> float:
    """Count all rows over the cohort's dates, as a random fifth of them is a fifth of the work."""
    known = days[rows][~np.isnat(days[rows])]
    if not len(known) or date_precision(known) != "D":
        return math.nan
    first, last = known.min(), known.max()
    return float(((days >= first) & (days <= last)).sum() / ((last - first).astype(int) + 1))


def _stacked(records: list[Record]) -> pd.DataFrame:
    """Build one table from records, repeating each plain value along that record's arrays."""
    if not any(isinstance(value, np.ndarray) for value in records[0].values()):
        return pd.DataFrame(records)
    return pd.concat(map(pd.DataFrame, records), ignore_index=True)


def Evidence(metrics: Any, tables: Any, findings: Any) -> Results:  # BRIDGE
    from autoscore.card.risk import Outcome

    return Results(Outcome(), metrics=metrics, tables=tables, findings=findings)
