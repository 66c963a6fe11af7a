"""Repeating the whole derivation of a card in bootstrap resamples, on this machine or on a cluster."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config

from autoscore import __version__
from autoscore.baselines.extras import DISTRIBUTION, need
from autoscore.card.cells import Floats
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.scorecard import Scorecard
from autoscore.data.columns import Column
from autoscore.data.outcomes import Observed
from autoscore.data.splits import patient_codes
from autoscore.evaluate import stability
from autoscore.evaluate.evidence import METRIC_COLUMNS, Evidence
from autoscore.evaluate.stability import Positions, Rebuilt, Totals
from autoscore.fit.items import column_totals
from autoscore.fit.settings import Recipe, fit_card
from autoscore.study.progress import Progress, silent

RESAMPLES = 200
CONNECT_SECONDS = 10
_BATCH = 10
# Below this many cells in all the resamples together, starting processes costs more than they save.
_FEWEST_CELLS_SHARED = 5_000_000


@dataclass(frozen=True, eq=False)
class _Build:
    """All that a worker needs. Patients are numbered, so no identifier leaves this process."""

    columns: Sequence[Column]
    observed: Observed
    recipe: Recipe
    weights: Floats | None
    patients: Positions | None
    totals: Totals

    def repeat(self, number: int) -> Rebuilt | str:
        """Return one resample's card in figures, or why it gave none."""
        rows = stability.resample(len(self.observed), self.patients, self.recipe.seed, number)
        try:
            card = fit_card(
                [column.take(rows) for column in self.columns],
                self.observed.take(rows),
                self.recipe,
                weights=None if self.weights is None else self.weights[rows],
                patients=None if self.patients is None else self.patients[rows],
            ).card
        except (InputError, np.linalg.LinAlgError) as error:
            return str(error)
        return Rebuilt.of(card, column_totals(card.items, self.columns), rows, self.totals, self.observed)


def _repeat(build: _Build, numbers: range) -> list[Rebuilt | str]:
    return [build.repeat(number) for number in numbers]


def bootstrap_build(
    columns: Sequence[Column],
    observed: Observed,
    recipe: Recipe,
    *,
    card: Scorecard | None = None,
    weights: Floats | None = None,
    patients: Any = None,
    resamples: int = RESAMPLES,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Evidence:
    """Choose variables, cut-offs and points afresh in each resample, drawing whole patients.

    `card` is what `recipe` gives on these very rows, if it is at hand. The tables are `optimism`, `selection`
    and `instability`. Neither `workers` nor a Dask `scheduler` changes the results.
    """
    if resamples < 1:
        raise InputError(
            f"The number of bootstraps is {resamples}; it must be 1 or more, and is usually 200."
        )
    codes = None if patients is None else patient_codes(patients)
    recipe, columns = recipe.replace(alternatives=0), recipe.candidates(columns)
    card = card or fit_card(columns, observed, recipe, weights=weights, patients=codes).card
    build = _Build(columns, observed, recipe, weights, codes, column_totals(card.items, columns))
    small = resamples * len(observed) * len(columns) < _FEWEST_CELLS_SHARED
    batches = [range(start, min(start + _BATCH, resamples)) for start in range(0, resamples, _BATCH)]
    results: list[Rebuilt | str] = []
    progress(f"Repeating the build in {resamples} bootstraps")
    with _backend(scheduler, workers or (1 if small else -1)):
        for batch in Parallel(return_as="generator", batch_size=1)(
            delayed(_repeat)(build, b) for b in batches
        ):
            results += batch
            if len(results) % (5 * _BATCH) == 0 and len(results) < resamples:
                progress(f"Bootstrap {len(results)} of {resamples}")
    return _evidence(build, card, results)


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
    from importlib import metadata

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


def _evidence(build: _Build, card: Scorecard, results: Sequence[Rebuilt | str]) -> Evidence:
    rebuilt = [each for each in results if isinstance(each, Rebuilt)]
    findings = list(_failures([each for each in results if isinstance(each, str)], len(results)))
    # With most resamples lost, those that are left are not a fair sample.
    rebuilt = rebuilt if 2 * len(rebuilt) >= len(results) else []
    optimism = stability.optimism_table(card, build.totals, build.observed, rebuilt)
    tables = {"optimism": optimism.assign(failed=sum(isinstance(each, str) for each in results))}
    if rebuilt:
        labels = {column.name: column.label or column.name for column in build.columns}
        tables["selection"] = stability.selection_table(card, labels, rebuilt)
        tables["instability"] = stability.instability_table(card, build.totals, rebuilt)
        findings += _instabilities(tables, len(rebuilt))
    return Evidence(optimism[METRIC_COLUMNS], tables, tuple(findings))


def _failures(reasons: Sequence[str], resamples: int) -> Iterator[Finding]:
    if reasons:
        effect = "so there is no corrected estimate" if 2 * len(reasons) > resamples else "and are left out"
        message = (
            f"{len(reasons)} of {resamples} bootstrap resamples gave no card, {effect}. "
            f"The commonest reason: {Counter(reasons).most_common(1)[0][0]}"
        )
        yield Finding("bootstrap_failed", "", message, concern=len(reasons) > 0.05 * resamples)


def _instabilities(tables: dict[str, pd.DataFrame], resamples: int) -> Iterator[Finding]:
    optimism, chosen = tables["optimism"], tables["selection"]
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
