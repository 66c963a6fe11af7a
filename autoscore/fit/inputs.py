"""From X and y as a user hands them over to checked columns and outcomes."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from autoscore.card.cells import Floats, cell_text
from autoscore.card.errors import AutoScoreWarning, Finding, InputError
from autoscore.card.names import name_key
from autoscore.card.risk import Outcome
from autoscore.card.schema import parse
from autoscore.card.tally import Mask
from autoscore.data.check.check import DataCheck, check_columns
from autoscore.data.columns import Declared, Rows
from autoscore.data.dataset import check_row_order, read_weights
from autoscore.data.outcomes import Kind, Observed, read_outcome
from autoscore.fit.settings import Recipe

Declarations = Mapping[str, Declared | Mapping[str, Any]]


@dataclass(frozen=True, eq=False)
class Inputs:
    """The rows whose outcome is `known`, checked, and the recipe with its names spelled as the table's."""

    names: list[str]
    check: DataCheck
    observed: Observed
    recipe: Recipe
    known: Mask
    weights: Floats | None
    patients: Rows | None

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (*unknown_outcomes(self.known), *self.check.findings)


def unknown_outcomes(known: Mask) -> list[Finding]:
    message = f"{(~known).sum():,} of {len(known):,} rows have no known outcome, and are left out."
    return [] if known.all() else [Finding("unknown_outcome", "", message)]


def read_inputs(
    X: Any,
    y: Any,
    recipe: Recipe,
    outcome: Outcome,
    *,
    kind: Kind | None = None,
    columns: Declarations | None = None,
    keep: Sequence[str] | None = None,
    sample_weight: Any = None,
    patients: Any = None,
) -> Inputs:
    """Run the data check, forcing in the variables that the recipe names."""
    table = as_frame(X)
    observed, known = read_outcome(y, outcome, kind=kind)
    for what, values in {"y": y, "sample_weight": sample_weight, "patients": patients}.items():
        if table is X:
            check_row_order(table, values, what)
    for what, values in {"outcomes in y": known, "patient identifiers": patients}.items():
        if values is not None and len(values) != len(table):
            raise InputError(
                f"X has {len(table):,} rows, but there are {len(values):,} {what}. Give one per row."
            )
    weights = None if sample_weight is None else read_weights(sample_weight, len(table))[known]
    recipe = recipe.matched(table.columns)
    declared = {name: parse(Declared, each, f"Column {name!r}") for name, each in (columns or {}).items()}
    # An excluded column should neither raise concerns nor displace its duplicate.
    mentioned = set(map(name_key, [*declared, *listed(keep)]))
    excluded = [name for name in table if str(name) in recipe.exclude and name_key(name) not in mentioned]
    offered = table.drop(columns=excluded) if excluded else table
    check = check_columns(
        offered if known.all() else offered[known],
        observed,
        declared=declared,
        keep=(*recipe.named, *listed(keep)),
    )
    return Inputs(
        list(map(str, table.columns)),
        check,
        observed,
        recipe,
        known,
        weights,
        None if patients is None else np.asarray(patients)[known],
    )


def as_frame(X: Any) -> pd.DataFrame:
    """Return a table as it is, and an array with its columns named x0, x1, ..."""
    if isinstance(X, pd.DataFrame):
        return X
    if hasattr(X, "columns"):  # Another library's DataFrame.
        return pd.DataFrame({name: np.asarray(X[name]) for name in getattr(X, "column_names", X.columns)})
    from sklearn.utils import check_array

    # A list of rows is read cell by cell, or one word would turn every number into text.
    cells = check_array(
        np.array(X, object) if isinstance(X, list) else X, dtype=None, ensure_all_finite=False
    )
    names = [f"x{position}" for position in range(cells.shape[1])]
    return pd.DataFrame(cells, columns=names, copy=False).infer_objects()


def recipe_from(settings: Mapping[str, Any]) -> Recipe:
    """Return the recipe of settings as they are typed in Python, where None leaves one unset."""
    fields = {name: _plain(value) for name, value in settings.items() if value is not None}
    fields |= {name: listed(fields[name]) for name in ("variables", "require", "exclude") if name in fields}
    if isinstance(groups := fields.get("groups"), dict):
        fields["groups"] = {
            name: [level_texts(group) for group in listed(each)] for name, each in groups.items()
        }
    if isinstance(cuts := fields.get("cuts"), dict):
        fields["cuts"] = {name: listed(each) for name, each in cuts.items()}
    return parse(Recipe, fields)


def outcome_from(*, event: Any = None, grades: Any = None, horizons: Any = None) -> Outcome:
    """Return an outcome as far as the user has described it."""
    kind = "ordinal" if grades is not None else "survival" if horizons is not None else "binary"
    return parse(
        Outcome,
        {
            "kind": kind,
            "events": level_texts(event),
            "grades": level_texts(grades),
            "horizons": listed(horizons),
        },
    )


def listed(value: Any) -> list[Any]:
    """Return a list as it is, one value as a list of one, and None as an empty list."""
    return [] if value is None else list(value) if pd.api.types.is_list_like(value) else [value]


def level_texts(levels: Any) -> list[str]:
    return [cell_text(level) for level in listed(levels)]


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | BaseModel):
        return [_plain(each) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def warn_of_concerns(findings: Sequence[Finding]) -> None:
    """Warn the caller's caller of each finding that is a concern."""
    for finding in findings:
        if finding.concern:
            warnings.warn(finding.message, AutoScoreWarning, stacklevel=3)
