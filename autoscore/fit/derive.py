"""The one derivation of a card. The estimators, `build`, folds, bootstraps and SERT all run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from autoscore import __version__
from autoscore.card.errors import Finding, InputError, respelled
from autoscore.card.items import Item
from autoscore.card.names import name_key
from autoscore.card.origin import Origin
from autoscore.card.risk import Outcome
from autoscore.card.scorecard import Scorecard
from autoscore.data.dataset import Dataset, Declarations, as_frame, listed, read_dataset
from autoscore.data.norms import age_group
from autoscore.data.outcomes import Kind
from autoscore.fit.bedside import safeguards, with_whole_scale
from autoscore.fit.declared import DeclaredColumns
from autoscore.fit.finish import finish_card, review_card
from autoscore.fit.settings import CardSettings

Items = tuple[Item, ...]

# The keywords of `stated_outcome`.
OUTCOME_SETTINGS = ("event", "competing", "grades", "horizons")


@dataclass(frozen=True, eq=False)
class Derived:
    """A card, what its maker should know, and near-equal cards with other variables.

    A card that is `given` was not derived here, so its derivation cannot be repeated.
    """

    card: Scorecard
    findings: tuple[Finding, ...] = ()
    alternatives: tuple[Scorecard, ...] = ()
    given: bool = False


def checked_inputs(
    X: Any,
    y: Any,
    settings: CardSettings,
    outcome: Outcome,
    *,
    kind: Kind | None = None,
    columns: Declarations | None = None,
    keep: Sequence[str] | None = None,
    sample_weight: Any = None,
    patients: Any = None,
) -> tuple[Dataset, CardSettings]:
    """Check X and y as `build` checks its development rows, and spell the settings as X does."""
    table = as_frame(X)
    if table is not X:  # With no index to match, rows are paired by position.
        y, sample_weight, patients = map(_without_index, (y, sample_weight, patients))
    dataset = read_dataset(table, y, outcome, kind=kind, weights=sample_weight, patients=patients)
    settings = settings.matched(table.columns)
    keep = (*listed(keep), *settings.named)
    # With no rivals to serve, an excluded column need not be read, and should raise no concern.
    needed = {*map(name_key, (*keep, *settings.items))}
    ignored = [name for name in settings.exclude if name_key(name) not in needed]
    dataset = dataset.checked(declared=columns, keep=keep, ignore=ignored)
    spelling = {"ignore": "`exclude`", "patient": "`patients`"}
    findings = tuple(replace(each, message=respelled(each.message, spelling)) for each in dataset.findings)
    return replace(dataset, findings=findings), settings


def _without_index(values: Any) -> Any:
    return values.reset_index(drop=True) if isinstance(values, pd.Series | pd.DataFrame) else values


def derive(dataset: Dataset, settings: CardSettings) -> Derived:
    """Derive a card from checked development rows."""
    dataset = _usable(dataset, settings)
    declared = DeclaredColumns(dataset, settings)
    # The methods are imported when they run, so that reading a study file does not wait for the compiled search.
    if settings.method == "classic":
        from autoscore.fit.classic.points import classic_items

        items, findings = classic_items(declared.dataset, declared.settings)
        others: Sequence[Items] = ()
    else:
        from autoscore.fit.search.search import search_items

        items, others, findings = search_items(declared.dataset, declared.settings)
    card, left_off = _finish(declared.items(items), dataset, settings)
    alternatives = tuple(_finish(declared.items(each), dataset, settings)[0] for each in others)
    return Derived(card, (*declared.findings(findings), *left_off, *review_card(card, dataset)), alternatives)


def derive_each_size(dataset: Dataset, settings: CardSettings) -> list[Items]:
    """Return the items that `derive` chooses for cards of 1, 2, ... `n_variables`, until no variable helps."""
    from autoscore.fit.classic.points import classic_path
    from autoscore.fit.search.search import search_each_size

    declared = DeclaredColumns(_usable(dataset, settings), settings)
    path = classic_path if settings.method == "classic" else search_each_size
    return [declared.items(items) for items in path(declared.dataset, declared.settings)]


def _usable(dataset: Dataset, settings: CardSettings) -> Dataset:
    """Keep every column, and not just the candidates: age and the danger signs may lie among the others."""
    if not dataset.columns:
        reasons = [f"{name!r}: {why}" for name, why in dataset.check.left_out.items()][:5]
        reasons += [f"{name!r}: it is a comparator" for name in dataset.comparators]
        raise InputError(f"No column can be a predictor ({'; '.join(reasons)}). Force one in with `keep`.")
    columns = dataset.columns
    if settings.bedside_rules:
        columns = tuple(each if each.name in settings.groups else with_whole_scale(each) for each in columns)
    return dataset.with_columns(columns).weighted()


def _finish(items: Items, dataset: Dataset, settings: CardSettings) -> tuple[Scorecard, list[Finding]]:
    stated = settings.model_dump(mode="json", exclude_defaults=True, exclude={"method"})
    if dataset.patient_column:
        stated["patient"] = dataset.patient_column
    if settings.bedside_rules and age_group(dataset.columns) == "children":
        stated["children"] = True  # So that adult norms stay off when the card is refitted.
    guards, findings = (
        safeguards(items, dataset.columns, settings.exclude) if settings.bedside_rules else (None, [])
    )
    card = finish_card(
        items,
        dataset,
        Origin(method=settings.method, software=f"autoscore {__version__}", settings=stated),
        threshold=settings.threshold,
        searched_terms=settings.searched_terms(items),
        safeguards=guards,
    )
    return card, findings
