"""Repeating the whole derivation: in bootstrap resamples, here or on a cluster, and in folds with other settings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from scipy.special import stdtrit

from autoscore import __version__
from autoscore.baselines.extras import DISTRIBUTION, need
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.logic import TRUE
from autoscore.card.scorecard import Scorecard
from autoscore.data.columns import Rows
from autoscore.data.dataset import Dataset
from autoscore.data.splits import folds, patient_codes
from autoscore.evaluate import stability
from autoscore.evaluate.discrimination import discrimination
from autoscore.evaluate.names import TableName
from autoscore.evaluate.results import METRIC_COLUMNS, Results
from autoscore.evaluate.stability import Applied, Rebuilt
from autoscore.fit.derive import derive
from autoscore.fit.items import column_totals, column_values
from autoscore.fit.parsimony import surveyed_rows
from autoscore.fit.settings import CardSettings
from autoscore.study.progress import Progress, StudyStage, announcer, silent

_TRADEOFF_COLUMNS = ["setting", "used", "with_it", "without_it", "estimate", "lower", "upper", "folds"]
RESAMPLES = 200
CONNECT_SECONDS = 10
_BATCH = 10
# Below this many cells in all the resamples together, starting processes costs more than they save.
_FEWEST_CELLS_SHARED = 5_000_000


@dataclass(frozen=True, eq=False)
class _Derivation:
    """All that a worker needs, with the `original` card. It holds no identifier."""

    dataset: Dataset
    settings: CardSettings
    original: Applied

    def repeat(self, number: int) -> Rebuilt | str:
        """Return one resample's card in figures, or why it gave none."""
        dataset = self.dataset
        rows = stability.resample(len(dataset), dataset.patients, self.settings.seed, number)
        drawn = dataset.take(rows)
        if drawn.patients is not None:  # A patient who is drawn twice stands for two.
            copy = np.arange(len(rows)) - rows.searchsorted(rows)
            drawn = replace(drawn, patients=patient_codes(drawn.patients + copy * len(dataset)))
        try:
            card = derive(drawn, self.settings).card
        except (InputError, np.linalg.LinAlgError) as error:
            return str(error)
        return Rebuilt.of(_applied(card, dataset), rows, self.original, dataset.observed)


def _applied(card: Scorecard, dataset: Dataset) -> Applied:
    totals = column_totals(card.items, dataset.columns)
    alerts = totals >= (card.threshold.total if card.threshold else np.inf)
    values = column_values(card.all_inputs.values(), dataset.columns)
    for sign in card.signs:
        alerts |= sign.test.truth(values) == TRUE
    return Applied(card, totals, alerts)


def bootstrap_derivation(
    dataset: Dataset,
    settings: CardSettings,
    card: Scorecard,
    *,
    resamples: int = RESAMPLES,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Results:
    """Repeat `derive`, which gave `card` on these rows, in each resample of whole patients.

    The tables are `optimism`, `selection` and `instability`. Neither `workers` nor a Dask `scheduler`
    changes the results.
    """
    dataset = dataset.with_columns(dataset.columns)
    if dataset.patients is not None:  # A split leaves gaps in the patients' numbers.
        dataset = replace(dataset, patients=patient_codes(dataset.patients))
    derivation = _Derivation(dataset, settings.replace(alternatives=0), _applied(card, dataset))
    small = resamples * len(dataset) * len(dataset.columns) < _FEWEST_CELLS_SHARED
    calls = (delayed(derivation.repeat)(number) for number in range(resamples))

    results: list[Rebuilt | str] = []
    announce = announcer(progress, StudyStage.COMPARE)
    announce("Repeating the derivation in bootstraps", 0, resamples)
    with (
        _backend(scheduler, workers or (1 if small else -1)),
        closing(Parallel(return_as="generator", batch_size=_BATCH)(calls)) as finished,
    ):
        for result in finished:
            results.append(result)
            if len(results) % _BATCH == 0 or len(results) == resamples:
                announce("Repeating the derivation in bootstraps", len(results), resamples)
    return _evidence(derivation, results)


@contextmanager
def _backend(scheduler: str | None, workers: int) -> Iterator[None]:
    if scheduler is None:
        with parallel_config("loky", n_jobs=workers, inner_max_num_threads=1):
            yield
        return
    with connect(scheduler) as client, parallel_config("dask", n_jobs=-1, client=client):
        yield


@contextmanager
def connect(scheduler: str) -> Iterator[Any]:
    """Yield a client of a Dask scheduler whose workers all run this release."""
    distributed = need("distributed", "cluster")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler!r}: {error}. Give its address as tcp://HOST:PORT."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(f"The scheduler has no workers. Start some: dask worker {scheduler}") from None
        versions = client.run(metadata.version, DISTRIBUTION, on_error="return")
        if others := [worker for worker, version in versions.items() if version != __version__]:
            raise InputError(
                f"Install {DISTRIBUTION} {__version__}, as here, on the workers {listing(others)}."
            )
        yield client


def _evidence(derivation: _Derivation, results: Sequence[Rebuilt | str]) -> Results:
    dataset, (card, totals, _) = derivation.dataset, derivation.original
    rebuilt = [each for each in results if isinstance(each, Rebuilt)]
    findings = list(_failures([each for each in results if isinstance(each, str)], len(results)))
    # With most resamples lost, those that are left are not a fair sample.
    rebuilt = rebuilt if 2 * len(rebuilt) >= len(results) else []
    optimism = stability.optimism_table(card, totals, dataset.observed, rebuilt)
    tables: dict[str, pd.DataFrame] = {
        TableName.OPTIMISM: optimism.assign(failed=sum(isinstance(each, str) for each in results))
    }
    if rebuilt:
        labels = {
            column.name: column.label or column.name
            for column in derivation.settings.candidates(dataset.columns)
        }
        tables[TableName.SELECTION] = stability.selection_table(card, labels, rebuilt)
        tables[TableName.INSTABILITY] = stability.instability_table(card, totals, rebuilt)
        findings += _instabilities(tables, len(rebuilt))
    return Results(card.outcome, metrics=optimism[METRIC_COLUMNS], tables=tables, findings=tuple(findings))


def _failures(reasons: Sequence[str], resamples: int) -> Iterator[Finding]:
    if reasons:
        effect = "so there is no corrected estimate" if 2 * len(reasons) > resamples else "and are left out"
        message = (
            f"{len(reasons)} of {resamples} bootstrap resamples gave no card, {effect}. "
            f"The commonest reason: {Counter(reasons).most_common(1)[0][0]}"
        )
        yield Finding("bootstrap_failed", "", message, concern=len(reasons) > 0.05 * resamples)


def _instabilities(tables: dict[str, pd.DataFrame], resamples: int) -> Iterator[Finding]:
    optimism, chosen = tables[TableName.OPTIMISM], tables[TableName.SELECTION]
    if len(partly := optimism[optimism["resamples"] < resamples]):
        counts = ", ".join(f"{line.metric} in {line.resamples!s}" for line in partly.itertuples())
        yield Finding("gap", "", f"Of {resamples} bootstrap cards, not all could be measured: {counts}.")
    if len(rare := chosen[chosen["on_card"] & (chosen["share"] < 0.5)]):
        shares = ", ".join(
            f"{label} ({share:.0%})" for label, share in zip(rare["label"], rare["share"], strict=True)
        )
        message = (
            f"Under half of the bootstrap cards chose {shares}: other patients could well give other items."
        )
        yield Finding("unstable_items", "", message, concern=2 * len(rare) >= chosen["on_card"].sum())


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
    return pd.DataFrame(lines, columns=_TRADEOFF_COLUMNS)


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
