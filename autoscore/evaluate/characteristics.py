"""A study's patients described: Table 1, group by group, and the other tables of the development rows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from autoscore.card.cells import Floats, Mask
from autoscore.card.scorecard import Scorecard
from autoscore.data.check.check import read_like
from autoscore.data.columns import Column, LevelColumn, NumericColumn, Rows
from autoscore.data.dataset import Dataset
from autoscore.data.outcomes import Binary, Observed
from autoscore.data.privacy import FEWEST_PATIENTS, can_show, patients_by_group
from autoscore.data.splits import Split
from autoscore.evaluate.calibration import sample_size
from autoscore.evaluate.intervals import Sample
from autoscore.evaluate.names import TableName
from autoscore.evaluate.ranks import Codes, ratio
from autoscore.evaluate.ratios import band_ratios
from autoscore.evaluate.results import Results
from autoscore.evaluate.scored import MOST_GROUPS, POOLED, Grouping, Record

_FEW, _WITHHELD = f"<{FEWEST_PATIENTS} patients", "withheld"
_MOST_VARIABLES = 60  # In Table 1.
_OWN_COLUMNS = ("variable", "level", "all", "not_recorded", "smd", "p_value", "p_method")


def describe_development(
    dataset: Dataset, split: Split, development: Dataset, card: Scorecard, ranking: pd.DataFrame
) -> Results:
    """Make Table 1, by outcome and by cohort, the ratios of the card's bands and the sample size needed."""
    observed, patients = development.observed, development.patients
    shown = set(list(dict.fromkeys([*card.variables, *ranking["variable"]]))[:_MOST_VARIABLES])
    columns = [column for column in development.check.columns if column.name in shown]
    on_card = read_like([column for column in columns if column.name in card.variables], dataset.table)
    cohorts = {"development": split.development, **split.tests}
    ratios, findings = band_ratios(card, development.table, observed, patients=patients)
    tables: dict[str, pd.DataFrame] = {
        TableName.CHARACTERISTICS: characteristics(columns, observed, patients=patients),
        TableName.COHORTS: characteristics(on_card, cohorts, patients=dataset.patients),
        TableName.RATIOS: ratios,
        TableName.DATA_CHECK: development.check.table,
    }
    if isinstance(observed, Binary):
        totals, parameters = card.tally(development.table).totals, _parameters(development.columns)
        tables[TableName.SAMPLE_SIZE], short = sample_size(
            observed, totals, parameters=parameters, design_effect=development.design_effect
        )
        findings = (*findings, *short)
    return Results(observed.outcome, tables=tables, findings=findings)


def _parameters(columns: Sequence[Column]) -> int:
    """Count candidate parameters: two for a measurement, which may turn once, and one per extra level."""
    return sum(max(len(each.levels) - 1, 1) if isinstance(each, LevelColumn) else 2 for each in columns)


def characteristics(
    columns: Sequence[Column],
    groups: Observed | Mapping[str, Rows],
    *,
    patients: ArrayLike | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Describe columns by outcome, or by named sets of rows, with a test and a standardised difference.

    With more than two groups, `smd` is the mean over pairs. Percentages are of the recorded values.
    A level or a cell that too few patients stand behind is not shown, nor are those that would give it away.
    """
    named = groups if isinstance(groups, Mapping) else groups.classes
    members = {name: np.flatnonzero(rows) if rows.dtype == bool else rows for name, rows in named.items()}
    names = [f"{name} (group)" if name in _OWN_COLUMNS else name for name in members]
    rows = np.concatenate(list(members.values()))
    sizes = [len(each) for each in members.values()]
    group = np.repeat(np.arange(len(names)), sizes)
    sample = Sample(len(rows), None if patients is None else np.asarray(patients)[rows], seed)
    masks = _masks(np.ones(len(rows), bool), group, len(names), sample)
    counts = [mask or f"{size:,}" for size, mask in zip((len(rows), *sizes), masks, strict=True)]
    records: list[Record] = [
        {"variable": "Rows", "level": "n", **dict(zip(["all", *names], counts, strict=True))}
    ]
    for column in columns:
        describe = _numbers if isinstance(column, NumericColumn) else _levels
        lines, summary = describe(column.take(rows), group, len(names), sample)  # type: ignore[arg-type]
        title = (column.label or column.name) + (f" ({column.unit})" if column.unit else "")
        for at, (level, cells) in enumerate(lines):
            texts = dict(zip(["all", *names], cells, strict=True))
            records.append({"variable": title, "level": level, **texts, **({} if at else summary)})
    table = pd.DataFrame(records, columns=[*_OWN_COLUMNS[:3], *names, *_OWN_COLUMNS[3:]])
    return table.assign(
        not_recorded=table["not_recorded"].astype("Int64"),
        p_method=[each.get("p_method", "") for each in records],
    )


Described = tuple[list[tuple[str, list[str]]], Record]


def _masks(rows: Mask, group: Codes, n_groups: int, sample: Sample) -> list[str]:
    """Return what replaces a figure of some rows, if anything does: in all, and then in each group."""
    patients = None if sample.patients is None else sample.patients[rows]
    behind = patients_by_group(group[rows], n_groups, patients)
    (in_all,) = patients_by_group(np.zeros(rows.sum(), np.intp), 1, patients)
    hidden = [_is_small(in_all), *_hidden_lines(behind[:, None])]
    return [_mask(count) if hide else "" for count, hide in zip((in_all, *behind), hidden, strict=True)]


def _is_small(patients: Any) -> Any:
    return (patients > 0) & ~can_show(patients)


def _mask(patients: Any) -> str:
    return _FEW if _is_small(patients) else _WITHHELD


def _hidden_lines(patients: Codes) -> Mask:
    """Hide each line that has a small cell, and then the shortest others until subtraction tells nothing.

    What a column's total leaves for the hidden lines must be no small number, nor belong to one line alone.

    >>> _hidden_lines(np.array([[90, 40], [30, 3], [20, 12], [0, 0]])).tolist()
    [False, True, True, False]
    """
    hidden: Mask = _is_small(patients).any(axis=1)
    for line in np.argsort(patients.sum(axis=1), kind="stable"):
        if hidden.sum() == 1 or _is_small(patients[hidden].sum(axis=0)).any():
            hidden[line] = patients[line].any()
    return hidden


def _numbers(column: NumericColumn, group: Codes, n_groups: int, sample: Sample) -> Described:
    known = ~np.isnan(column.values)
    values = column.values[known]
    parts = np.split(values, np.searchsorted(group[known], np.arange(1, n_groups)))
    spread = values.std() if len(values) else 0
    places = int(np.clip(1 - math.floor(math.log10(spread)), 1, 6)) if spread > 1e-12 else 1
    cells = [
        (mask or "none",) * 2 if mask or not len(part) else _summaries(part, places)
        for part, mask in zip((values, *parts), _masks(known, group, n_groups, sample), strict=True)
    ]
    means, medians = zip(*cells, strict=True)
    summary: Record = {"not_recorded": len(known) - len(values)}
    usable = [at for at, part in enumerate(parts) if len(part) > 1]
    if len(usable) > 1:
        sizes, mean, variance = np.array(
            [(len(parts[at]), parts[at].mean(), parts[at].var(ddof=1)) for at in usable]
        ).T
        pairs = combinations(range(len(usable)), 2)
        summary["smd"] = np.mean(
            [ratio(abs(mean[a] - mean[b]), np.sqrt(variance[[a, b]].mean())) for a, b in pairs]
        )
        if sample.patients is None:
            summary |= _welch(sizes, mean, variance)
        elif spread > 1e-12:
            counts, sums = (
                sample.counts(group, n_groups, each)[:, usable]
                for each in (known.astype(float), np.where(known, column.values, 0))
            )
            summary |= _wald(mean, (sums - counts * mean) / sizes)
    return [("mean (SD)", list(means)), ("median (quartiles)", list(medians))], summary


def _summaries(values: Floats, places: int) -> tuple[str, str]:
    low, median, high = (f"{each:z.{places}f}" for each in np.quantile(values, [0.25, 0.5, 0.75]))
    return f"{values.mean():z.{places}f} ({values.std(ddof=1):.{places}f})", f"{median} ({low} to {high})"


def _welch(sizes: Floats, means: Floats, variances: Floats) -> Record:
    """Welch's analysis of variance, which for two groups is his t test."""
    from statsmodels.stats.oneway import anova_generic

    if not (variances.all() or (len(sizes) == 2 and variances.any())):
        return {}
    test = anova_generic(means, np.maximum(variances, 1e-12 * variances.max()), sizes)
    return {"p_value": test.pvalue, "p_method": "Welch t" if len(sizes) == 2 else "Welch F"}


def _wald(means: Floats, influence: Floats) -> Record:
    """Test equal means, given each block of patients' influence on each."""
    differences, by_block = np.diff(means), np.diff(influence, axis=1)
    covariance = np.einsum("bj,bk->jk", by_block, by_block)
    if np.linalg.matrix_rank(covariance) < len(differences):
        return {}
    statistic = differences @ np.linalg.solve(covariance, differences)
    return {"p_value": chdtrc(len(differences), statistic), "p_method": "Wald, by patient"}


def _levels(column: LevelColumn, group: Codes, n_groups: int, sample: Sample) -> Described:
    known = column.codes >= 0
    labels = tuple(column.level_labels.get(level, level) for level in column.levels)
    levels = Grouping(column.name, column.codes[known].astype(np.intp), labels)
    if len(labels) > MOST_GROUPS:
        levels = levels.pooled(None if sample.patients is None else sample.patients[known])
    size, cells = len(levels.groups), np.zeros(len(known), np.intp)
    cells[known] = group[known] * size + levels.codes
    by_block = sample.counts(cells, n_groups * max(size, 1), known.astype(float)).reshape(
        sample.n_blocks, n_groups, -1
    )
    counts = by_block.sum(axis=0)
    lines = _level_lines(column, levels, group, n_groups, sample)
    summary: Record = {"not_recorded": int((~known).sum())}
    by_block = by_block[:, counts.any(axis=1)][:, :, counts.any(axis=0)]
    if min(by_block.shape[1:]) > 1:
        summary |= {"smd": np.mean(list(_distances(by_block.sum(axis=0)))), **_independence(by_block, sample)}
    return lines, summary


def _level_lines(
    column: LevelColumn, levels: Grouping, group: Codes, n_groups: int, sample: Sample
) -> list[tuple[str, list[str]]]:
    """Count each level in all and by group. `levels` has only the rows that were recorded.

    Rare levels share a line, unless they are our own words or the user labelled them.
    """
    known = column.codes >= 0
    group, patients = group[known], None if sample.patients is None else sample.patients[known]
    showable = compress(column.levels, column.showable(sample.patients))
    public = {*column.level_labels.values(), *showable}
    names = [level if level in public else POOLED for level in levels.groups]
    printed = sorted(dict.fromkeys(names), key=lambda name: name == POOLED)
    line = np.array([printed.index(name) for name in names], np.intp)[levels.codes]
    width, cells = len(printed), (1 + group) * len(printed) + line
    # The first run of `width` cells is for all the groups together.
    codes, n_cells = np.r_[line, cells], (1 + n_groups) * width
    counts = np.bincount(codes, minlength=n_cells).reshape(1 + n_groups, width)
    behind = patients_by_group(codes, n_cells, None if patients is None else np.tile(patients, 2))
    behind = behind.reshape(counts.shape)
    hidden = np.tile(_hidden_lines(behind[1:].T), (1 + n_groups, 1))
    hidden[0] = _hidden_lines(behind[:1].T)
    hidden |= hidden[0]
    shares = ratio(counts, counts.sum(axis=1, keepdims=True))
    texts = [
        _mask(people) if hide else f"{count:,} ({share:.1%})" if count else "0"
        for count, share, people, hide in zip(counts.flat, shares.flat, behind.flat, hidden.flat, strict=True)
    ]
    return [(name, texts[at::width]) for at, name in enumerate(printed)]


def _distances(counts: Floats) -> Iterator[float]:
    """Yield Yang and Dalton's standardised difference for each pair of groups."""
    for one, other in combinations(counts / counts.sum(axis=1, keepdims=True), 2):
        covariance = (np.diag(one + other) - np.outer(one, one) - np.outer(other, other)) / 2
        distance = math.sqrt(max(0, (one - other) @ np.linalg.pinv(covariance, 1e-10) @ (one - other)))
        yield distance if (one * other).any() else math.nan


def _independence(by_block: Floats, sample: Sample) -> Record:
    counts = by_block.sum(axis=0)
    margins = counts.sum(axis=1), counts.sum(axis=0)
    expected = np.outer(*margins) / counts.sum()
    statistic = ((counts - expected) ** 2 / expected).sum()
    freedom = (len(counts) - 1) * (counts.shape[1] - 1)
    if sample.patients is not None:
        return {
            "p_value": chdtrc(freedom, statistic / _design_effect(by_block)),
            "p_method": "chi-square, by patient",
        }
    if expected.min() >= 5:
        return {"p_value": chdtrc(freedom, statistic), "p_method": "chi-square"}
    from scipy.stats import fisher_exact, random_table

    if freedom == 1:
        return {"p_value": fisher_exact(counts.astype(np.int64)).pvalue, "p_method": "Fisher exact"}
    drawn = random_table(*(each.astype(np.int64) for each in margins), seed=sample.seed).rvs(2000)
    extreme = ((drawn - expected) ** 2 / expected).sum(axis=(1, 2)) >= statistic - 1e-9
    return {"p_value": (1 + extreme.sum()) / (1 + len(extreme)), "p_method": "chi-square, by simulation"}


def _design_effect(by_block: Floats) -> float:
    """Return how much more the cells vary by patient than independent rows would (Rao and Scott)."""
    counts = by_block.sum(axis=0)
    shares = counts.sum(axis=1) / counts.sum(), counts.sum(axis=0) / counts.sum()
    across, down = ((np.eye(len(each)) - each) / np.sqrt(each) for each in shares)
    residuals = np.einsum("ac,bd->abcd", across, down).reshape(counts.size, -1)
    residuals -= counts.ravel() @ residuals / counts.sum()
    independent = counts.ravel() @ np.square(residuals).sum(axis=1)
    clustered = np.square(by_block.reshape(len(by_block), -1) @ residuals).sum()
    return max(1.0, float(clustered / independent)) if independent > 1e-9 else 1.0
