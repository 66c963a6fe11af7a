"""The one derivation of a card. The estimators, `build`, folds, bootstraps and SERT all run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from autoscore import __version__
from autoscore.card.errors import Finding, InputError, respelled
from autoscore.card.items import Item, NumericItem
from autoscore.card.names import name_key
from autoscore.card.origin import Origin
from autoscore.card.risk import Outcome
from autoscore.card.scorecard import Scorecard
from autoscore.data.dataset import Dataset, Declarations, as_frame, listed, read_dataset
from autoscore.data.outcomes import Kind
from autoscore.fit.finish import finish_card, gap_weight, review_card
from autoscore.fit.items import column_bands, column_named
from autoscore.fit.settings import CardSettings

Items = tuple[Item, ...]

# From this `gap_weight`, a measurement scores mainly for having been taken.
_MAINLY_GAPS = 0.8


@dataclass(frozen=True, eq=False)
class Derived:
    """A card, what its maker should know, near-equal cards with other variables, and the columns barred.

    A card that is `given` was not derived here, so its derivation cannot be repeated.
    """

    card: Scorecard
    findings: tuple[Finding, ...] = ()
    alternatives: tuple[Scorecard, ...] = ()
    barred: tuple[str, ...] = ()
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
    settings, keep = settings.matched(table.columns), listed(keep)
    # With no rivals to serve, an excluded column need not be read, and should raise no concern.
    ignored = [name for name in settings.exclude if name_key(name) not in map(name_key, keep)]
    dataset = dataset.checked(declared=columns, keep=(*keep, *settings.named), ignore=ignored)
    findings = tuple(
        replace(each, message=respelled(each.message, {"ignore": "`exclude`"})) for each in dataset.findings
    )
    return replace(dataset, findings=findings), settings


def _without_index(values: Any) -> Any:
    return values.reset_index(drop=True) if isinstance(values, pd.Series | pd.DataFrame) else values


def derive(dataset: Dataset, settings: CardSettings) -> Derived:
    """Derive a card from checked development rows."""
    dataset = _candidates(dataset, settings)
    barred: list[Finding] = []
    while True:
        items, others, findings = _choose(dataset, settings)
        if not (unsafe := _reassuring_gaps(items, dataset, settings)):
            break
        dataset, barred = _without(dataset, unsafe), [*barred, *unsafe]
    others = [each for each in others if not _reassuring_gaps(each, dataset, settings)]

    card, *alternatives = (_finish(each, dataset, settings) for each in (items, *others))
    findings = (*barred, *findings, *review_card(card, dataset.columns, patients=dataset.patients))
    return Derived(card, findings, tuple(alternatives), tuple(each.variable for each in barred))


def derive_each_size(dataset: Dataset, settings: CardSettings) -> list[Items]:
    """Return the items that `derive` chooses for cards of 1, 2, ... `n_variables`, until no variable helps."""
    dataset = _candidates(dataset, settings)
    cards: list[Items] = []
    while True:
        for items in _choose_each_size(dataset, settings)[len(cards) :]:
            if unsafe := _reassuring_gaps(items, dataset, settings):
                dataset = _without(dataset, unsafe)
                break
            cards.append(items)
        else:
            return cards


def _candidates(dataset: Dataset, settings: CardSettings) -> Dataset:
    if not dataset.columns:
        reasons = [f"{name!r}: {why}" for name, why in dataset.check.left_out.items()][:5]
        reasons += [f"{name!r}: it is a comparator" for name in dataset.comparators]
        raise InputError(f"No column can be a predictor ({'; '.join(reasons)}). Force one in with `keep`.")
    return dataset.with_columns(settings.candidates(dataset.columns)).weighted()


# The methods are imported when they run, so that reading a study file does not wait for the compiled search.


def _choose(dataset: Dataset, settings: CardSettings) -> tuple[Items, Sequence[Items], Sequence[Finding]]:
    """Return the best items, those of any alternative cards, and what was noticed."""
    if settings.method == "classic":
        from autoscore.fit.classic.points import classic_items

        items, findings = classic_items(dataset, settings)
        return items, (), findings
    from autoscore.fit.search.search import search_items

    found = search_items(dataset, settings)
    return found.items, found.alternatives, found.findings


def _choose_each_size(dataset: Dataset, settings: CardSettings) -> list[Items]:
    if settings.method == "classic":
        from autoscore.fit.classic.points import classic_path

        return list(classic_path(dataset, settings))
    from autoscore.fit.search.search import search_each_size

    return search_each_size(dataset, settings)


def _finish(items: Items, dataset: Dataset, settings: CardSettings) -> Scorecard:
    stated = settings.model_dump(mode="json", exclude_defaults=True, exclude={"method"})
    if dataset.patient_column:
        stated["patient"] = dataset.patient_column
    return finish_card(
        items,
        dataset.columns,
        dataset.observed,
        weights=dataset.weights,
        threshold=settings.threshold,
        origin=Origin(method=settings.method, software=f"autoscore {__version__}", settings=stated),
        searched_terms=settings.searched_terms(items),
    )


def _reassuring_gaps(items: Items, dataset: Dataset, settings: CardSettings) -> list[Finding]:
    """Name the measurements to bar: they score mainly for being taken, so omitting one makes a patient look well.

    One that the user asked for is never barred, and nor are the last candidates left.
    """
    findings = []
    for item in items:
        asked = item.variable in (*dataset.kept, *settings.named)
        if asked or not isinstance(item, NumericItem) or min(item.points) == 0:
            continue
        bands = column_bands(item, column_named(dataset.columns, item.variable))
        weight = gap_weight(item, np.bincount(bands, minlength=item.n_bands + 1))
        if weight >= _MAINLY_GAPS:
            message = (
                f"{item.variable!r} was kept off the card. {weight:.0%} of its weight came from whether it was "
                'recorded, and "not recorded" would have scored below a normal value. That reflects local '
                "habits more than the patient. To allow it, name it with `keep`."
            )
            findings.append(Finding("reassuring_gap", item.variable, message, concern=True))
    return findings if len(findings) < len(dataset.columns) else []


def _without(dataset: Dataset, barred: Sequence[Finding]) -> Dataset:
    names = {finding.variable for finding in barred}
    return dataset.with_columns(column for column in dataset.columns if column.name not in names)
