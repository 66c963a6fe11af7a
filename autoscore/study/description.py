"""The tables that describe a study's development rows. None of them decides the card."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.errors import Finding
from autoscore.card.scorecard import Scorecard
from autoscore.data.check.check import read_like
from autoscore.data.columns import Column, LevelColumn
from autoscore.data.outcomes import Binary, Observed
from autoscore.data.splits import Positions, folds
from autoscore.evaluate.characteristics import characteristics
from autoscore.evaluate.ratios import band_ratios
from autoscore.evaluate.sample_size import sample_size
from autoscore.fit.classic.ranking import rank
from autoscore.fit.parsimony import parsimony_table
from autoscore.study.preparation import Prepared

# The most variables in Table 1.
_MOST_DESCRIBED = 60
# A very large table is ranked on this many rows, or on enough to hold this many of its rarest outcome.
_MOST_SURVEYED = 100_000
_FEWEST_EVENTS_SURVEYED = 1_000


def _surveyed(observed: Observed, seed: int) -> Positions | slice:
    """Return the rows for the ranking and the parsimony plot."""
    counts = np.bincount(observed.strata)
    size = max(_MOST_SURVEYED, _FEWEST_EVENTS_SURVEYED * len(observed) // counts[counts > 0].min())
    if size >= len(observed):
        return slice(None)
    return np.sort(np.random.default_rng(seed).choice(len(observed), size, replace=False))


def selection_tables(prepared: Prepared) -> tuple[dict[str, pd.DataFrame], list[Finding]]:
    """Return the ranking of the candidates, and the cross-validated cards of each size."""
    study, recipe = prepared.study, prepared.study.card
    rows: Any = _surveyed(prepared.development, recipe.seed)
    columns, observed = [column.take(rows) for column in prepared.columns], prepared.development.take(rows)
    options = {name: None if each is None else each[rows] for name, each in prepared.fit_options.items()}
    weights = options["weights"]
    tables = {"ranking": rank(columns, observed, method=recipe.ranking, seed=recipe.seed, weights=weights)}
    if study.report.parsimony:
        tables["parsimony"] = parsimony_table(
            columns,
            observed,
            recipe,
            folds(observed, patients=options["patients"], n_folds=study.split.n_folds, seed=recipe.seed),
            methods=("optimized", "classic"),
            max_variables=max(study.report.parsimony, recipe.size),
            weights=weights,
        )
    message = (
        f"The ranking of variables and any parsimony plot come from a seeded random sample of {len(observed):,} "
        f"of the {len(prepared.split.development):,} development rows."
    )
    return tables, [] if isinstance(rows, slice) else [Finding("sampled", "", message)]


def describe_development(
    prepared: Prepared, card: Scorecard, ranking: pd.DataFrame
) -> tuple[dict[str, pd.DataFrame], list[Finding]]:
    """Return Table 1, by outcome and by cohort, the ratios of the card's bands and the sample size needed."""
    observed, split = prepared.development, prepared.split
    patients = prepared.fit_options["patients"]
    shown = set(list(dict.fromkeys([*card.variables, *ranking["variable"]]))[:_MOST_DESCRIBED])
    columns = [column for column in prepared.check.columns if column.name in shown]
    on_card = [column for column in columns if column.name in card.variables]
    cohorts = {"development": split.development, **split.tests}
    rows = prepared.table[card.variables].iloc[split.development]
    ratios, findings = band_ratios(card, rows, observed, patients=patients)
    tables = {
        "characteristics": characteristics(columns, observed, patients=patients),
        "cohorts": characteristics(read_like(on_card, prepared.table), cohorts, patients=prepared.patients),
        "ratios": ratios,
        "data_check": prepared.check.table,
    }
    if isinstance(observed, Binary):
        totals = card.tally(rows).totals
        tables["sample_size"], short = sample_size(observed, totals, parameters=_parameters(prepared.columns))
        findings = (*findings, *short)
    return tables, list(findings)


def _parameters(columns: Sequence[Column]) -> int:
    """Count candidate parameters: two for a measurement, which may turn once, and one per extra level."""
    return sum(max(len(each.levels) - 1, 1) if isinstance(each, LevelColumn) else 2 for each in columns)
