"""What a report says of a study's development rows, and of what was run. None of it decides the card."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from autoscore.card.errors import Finding
from autoscore.card.scorecard import Scorecard
from autoscore.data.check.check import read_like
from autoscore.data.columns import Column, LevelColumn
from autoscore.data.dataset import Dataset
from autoscore.data.outcomes import Binary
from autoscore.data.splits import Split, folds
from autoscore.evaluate.calibration import sample_size
from autoscore.evaluate.characteristics import characteristics
from autoscore.evaluate.names import TableName
from autoscore.evaluate.ratios import band_ratios
from autoscore.evaluate.results import Results, Topic
from autoscore.fit.classic.ranking import rank
from autoscore.fit.derive import Derived
from autoscore.fit.parsimony import parsimony_table
from autoscore.report.methods import build_methods
from autoscore.study.settings import Study

# The most variables in Table 1.
_MOST_DESCRIBED = 60
# A very large table is ranked on this many rows, or on enough to hold this many of its rarest outcome.
_MOST_SURVEYED = 100_000
_FEWEST_EVENTS_SURVEYED = 1_000


def survey_candidates(study: Study, development: Dataset, barred: Sequence[str]) -> Results:
    """Rank the candidates that were not `barred`, and cross-validate cards of each size."""
    settings = study.card
    rows = _surveyed(development.with_columns(development.columns), settings.seed)
    eligible = [column for column in rows.columns if column.name not in barred]
    ranking = rank(eligible, rows.observed, method=settings.ranking, seed=settings.seed, weights=rows.weights)
    tables: dict[str, pd.DataFrame] = {TableName.RANKING: ranking}
    if study.report.parsimony:
        tables[TableName.PARSIMONY] = parsimony_table(
            rows,
            settings,
            folds(rows.observed, patients=rows.patients, n_folds=study.split.n_folds, seed=settings.seed),
            methods=("optimized", "classic"),
            max_variables=max(study.report.parsimony, settings.size),
        )
    message = (
        f"The ranking of variables and any parsimony plot come from a seeded random sample of {len(rows):,} "
        f"of the {len(development):,} development rows."
    )
    findings = (Finding("sampled", "", message),) if len(rows) < len(development) else ()
    return Results(rows.observed.outcome, tables=tables, findings=findings)


def _surveyed(development: Dataset, seed: int) -> Dataset:
    counts, n_rows = np.bincount(development.observed.strata), len(development)
    size = max(_MOST_SURVEYED, _FEWEST_EVENTS_SURVEYED * n_rows // counts[counts > 0].min())
    if size >= n_rows:
        return development
    return development.take(np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False)))


def describe_development(
    dataset: Dataset, split: Split, development: Dataset, card: Scorecard, ranking: pd.DataFrame
) -> Results:
    """Make Table 1, by outcome and by cohort, the ratios of the card's bands and the sample size needed."""
    observed, patients = development.observed, development.patients
    shown = set(list(dict.fromkeys([*card.variables, *ranking["variable"]]))[:_MOST_DESCRIBED])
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
        tables[TableName.SAMPLE_SIZE], short = sample_size(observed, totals, parameters=parameters)
        findings = (*findings, *short)
    return Results(observed.outcome, tables=tables, findings=findings)


def _parameters(columns: Sequence[Column]) -> int:
    """Count candidate parameters: two for a measurement, which may turn once, and one per extra level."""
    return sum(max(len(each.levels) - 1, 1) if isinstance(each, LevelColumn) else 2 for each in columns)


def describe_methods(
    study: Study, dataset: Dataset, split: Split, development: Dataset, derived: Derived, stability: Results
) -> dict[Topic, str]:
    """Say what was run, in the words of a methods section."""
    labels = {column.name: column.label or column.name for column in development.columns}
    optimism = stability.tables.get(TableName.OPTIMISM)
    return build_methods(
        derived.card,
        study.card,
        split=split.description,
        development=development.observed,
        candidates=[label for name, label in labels.items() if name not in study.card.exclude],
        left_out=len(development.check.left_out),
        excluded=[*study.ignore, *study.card.exclude],
        barred=[labels[name] for name in derived.barred],
        weight=study.weight,
        n_folds=study.split.n_folds if study.report.parsimony else 0,
        resamples=0 if optimism is None else int(optimism["resamples"].max()),
        patients=dataset.patients,
        dates=dataset.dates,
    )
