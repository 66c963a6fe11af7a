"""What the bedside rules cost, and what a checklist gains: the derivation cross-validated with and without."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from autoscore.card.errors import InputError
from autoscore.data.columns import Rows
from autoscore.data.dataset import Dataset
from autoscore.data.splits import folds
from autoscore.evaluate.discrimination import discrimination
from autoscore.fit.derive import derive
from autoscore.fit.items import column_totals
from autoscore.fit.parsimony import _surveyed as surveyed_rows
from autoscore.fit.settings import CardSettings

_COLUMNS = ["setting", "used", "with_it", "without_it", "estimate", "lower", "upper", "folds"]


def tradeoff_table(development: Dataset, settings: CardSettings, n_folds: int) -> pd.DataFrame:
    """Return each setting's mean gain in discrimination, paired over the folds of the parsimony plot.

    Folds share most of their rows, so the variance is widened as by Nadeau and Bengio.
    """
    rows = surveyed_rows(development.with_columns(development.columns), settings.seed)
    settings = settings.replace(alternatives=0)
    switches = ["bedside_rules"] if settings.variables else ["bedside_rules", "checklist"]
    variants = [settings, *(settings.replace(**{name: not getattr(settings, name)}) for name in switches)]
    parts = folds(rows.observed, patients=rows.patients, n_folds=n_folds, seed=settings.seed)
    own, *others = np.array([_held_out(rows, fold, variants) for fold in parts]).T
    lines = []
    for name, other in zip(switches, others, strict=True):
        used, both = getattr(settings, name), ~np.isnan(own + other)
        with_it, without = (own[both], other[both]) if used else (other[both], own[both])
        if (count := len(gains := with_it - without)) > 1:
            reach = stdtrit(count - 1, 0.975) * gains.std(ddof=1) * np.sqrt(1 / count + 1 / (len(parts) - 1))
            ends = gains.mean() + np.array([0, -reach, reach])
            lines.append((name, used, with_it.mean(), without.mean(), *ends, count))
    return pd.DataFrame(lines, columns=_COLUMNS)


def _held_out(rows: Dataset, fold: tuple[Rows, Rows], variants: list[CardSettings]) -> list[float]:
    """Return the discrimination of each variant's card; NaN where the fold gives no card."""
    training, tested = map(rows.take, fold)
    found = []
    for settings in variants:
        try:
            totals = column_totals(derive(training, settings).card.items, tested.columns)
            found.append(discrimination(tested.observed, totals, tested.weights))
        except InputError:
            found.append(np.nan)
    return found
