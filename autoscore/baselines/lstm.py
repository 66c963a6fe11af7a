"""The SERT protocol's network: an LSTM over each visit's observations, beside a perceptron for the rest."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

from autoscore.baselines.extras import need
from autoscore.baselines.training import ColumnLevels, DenseFeatures, TooFewPatients, Training
from autoscore.card.cells import Floats, read_numbers
from autoscore.card.errors import InputError
from autoscore.card.names import find_columns
from autoscore.data.columns import Column, Rows
from autoscore.data.outcomes import Binary, Observed
from autoscore.evaluate.prediction import Prediction

MOST_STEPS = 48
WIDTH = 48
# The held-out loss is checked after each pass over the visits, or after this many batches if that is sooner.
MOST_BATCHES = 400
MOST_CHECKS = 100
PATIENCE = 5


@dataclass(frozen=True, eq=False)
class VisitSteps:
    """Every visit's steps in time order, end to end; visit `i` ends before `ends[i]`."""

    steps: NDArray[np.float32]
    ends: NDArray[np.intp]
    lengths: NDArray[np.intp]

    def padded(self, rows: Rows) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
        """Return these visits' latest steps, padded at the end, and the number that are real."""
        lengths = self.lengths[rows].clip(max=MOST_STEPS)
        at = (self.ends[rows] - lengths)[:, None] + np.arange(max(lengths.max(), 1))
        return self.steps.take(at, axis=0, mode="clip"), lengths


class SequenceFeatures:
    """Each step: the latest value of each measurement, whether it is new, the hour and the wait for it."""

    def __init__(self, observations: pd.DataFrame) -> None:
        keys = find_columns(observations.columns, ["row", "hours"], "The table of observations")
        self._scales: dict[str, tuple[float, float]] = {}
        for at, name in enumerate(observations.columns):
            values = _numbers(observations.iloc[:, at])
            if at not in keys and len(known := values[~np.isnan(values)]):
                self._scales[str(name)] = known.mean(), known.std() or 1.0
        if not self._scales:
            raise InputError("The table of observations holds no measurement beside 'row' and 'hours'.")

    def sequences(self, observations: pd.DataFrame, n_visits: int) -> VisitSteps:
        names = ["row", "hours", *self._scales]
        positions = find_columns(observations.columns, names, "The table of observations")
        row, hours = (_numbers(observations.iloc[:, at]) for at in positions[:2])
        if not ((row >= 0) & (row < n_visits) & (row % 1 == 0) & ~np.isnan(hours)).all():
            raise InputError(f"Every observation needs its 'hours', and a 'row' from 0 to {n_visits - 1:,}.")
        order = np.lexsort((hours, row))
        visit, hours = row[order].astype(np.intp), hours[order]
        lengths = np.bincount(visit, minlength=n_visits)
        ends = lengths.cumsum()
        first, step = (ends - lengths)[visit], np.arange(len(visit))
        # One spare step, so that there is something to pad with when nothing was observed.
        steps = np.zeros((len(visit) + 1, 2 * len(self._scales) + 2), np.float32)
        steps[:-1, -1] = np.arcsinh(hours) / 2
        steps[:-1, -2] = np.where(step > first, np.arcsinh(np.diff(hours, prepend=0)), 0)
        for at, (position, (mean, spread)) in enumerate(
            zip(positions[2:], self._scales.values(), strict=True)
        ):
            values = ((_numbers(observations.iloc[:, position])[order] - mean) / spread).clip(-6, 6)
            latest = np.maximum.accumulate(np.where(np.isnan(values), -1, step))
            steps[:-1, 2 * at] = np.where(latest >= first, values[latest], 0)
            steps[:-1, 2 * at + 1] = latest == step
        return VisitSteps(steps, ends, lengths)


def _numbers(column: "pd.Series[float]") -> Floats:
    values = read_numbers(column)
    if np.isinf(values).any():
        cell = column.iloc[int(np.isinf(values).argmax())]
        raise InputError(f"The observation {column.name!r} holds {str(cell)[:60]!r}, which is not a number.")
    return values


class _Inputs(NamedTuple):
    static: NDArray[np.float32]
    sequences: VisitSteps


@dataclass(frozen=True, eq=False)
class Lstm:
    """A trained network. `losses` is the held-out loss at each check; the best one's weights are kept."""

    losses: tuple[float, ...]
    _network: Any
    _column_levels: ColumnLevels
    _static: DenseFeatures
    _temporal: SequenceFeatures

    def predict(self, columns: Sequence[Column], observations: pd.DataFrame) -> Prediction:
        """Predict visits; `row` in `observations` is a position in these `columns`."""
        static = self._static.matrix(self._column_levels.arranged(columns))
        inputs = _Inputs(static, self._temporal.sequences(observations, len(static)))
        with _repeatable(0) as torch:
            score = _scores(torch, self._network, inputs, np.arange(len(static)))
        note = "An LSTM over each visit's observations with a perceptron for the rest; stopped early."
        return Prediction("lstm", "LSTM", score, expit(score)[:, None], kind="model", note=note)


def fit_lstm(
    columns: Sequence[Column],
    observations: pd.DataFrame,
    observed: Observed,
    *,
    patients: Any = None,
    seed: int = 0,
) -> Lstm:
    """Train on static `columns` and a long table of `observations`, stopping early on held-out patients.

    `observations` has `row` (the visit's position in `columns`), `hours`, and a column per measurement,
    gaps allowed. It must hold only what was known when the prediction is made.
    """
    if not isinstance(observed, Binary):
        raise InputError("The LSTM takes only a binary outcome.")
    if not columns:
        raise InputError("The LSTM needs at least one static variable, such as age.")
    train, held = Training.of(columns, observed, patients=patients, seed=seed).folds()[0]
    if not np.ptp(observed.strata[train]):
        raise TooFewPatients("Too few patients had the event to train the LSTM.")
    static, temporal = DenseFeatures(columns), SequenceFeatures(observations)
    inputs = _Inputs(static.matrix(columns), temporal.sequences(observations, len(observed)))
    with _repeatable(seed) as torch:
        network = _network(torch, inputs, float(observed.event[train].mean()))
        losses = _train(torch, network, inputs, observed.event, (train, held), seed)
    return Lstm(losses, network, ColumnLevels(columns), static, temporal)


@contextmanager
def _repeatable(seed: int) -> Iterator[Any]:
    """Yield PyTorch, seeded and on one thread; the caller's own generator and threads are put back."""
    torch = need("torch", "lstm")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield torch
    finally:
        torch.set_num_threads(threads)


def _network(torch: Any, inputs: _Inputs, rate: float) -> Any:
    nn = torch.nn
    head = nn.Sequential(nn.Dropout(0.1), nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))
    nn.init.constant_(head[-1].bias, float(logit(rate)))
    static = nn.Sequential(nn.Linear(inputs.static.shape[1], WIDTH), nn.ReLU())
    lstm = nn.LSTM(inputs.sequences.steps.shape[1], WIDTH, batch_first=True)
    return nn.ModuleDict({"lstm": lstm, "static": static, "head": head})


def _forward(torch: Any, network: Any, inputs: _Inputs, rows: Rows) -> Any:
    steps, lengths = map(torch.from_numpy, inputs.sequences.padded(rows))
    states = network["lstm"](steps)[0]
    last = states[torch.arange(len(rows)), lengths - 1] * (lengths > 0)[:, None]
    static = network["static"](torch.from_numpy(inputs.static[rows]))
    return network["head"](torch.cat([last, static], dim=1))[:, 0]


def _scores(torch: Any, network: Any, inputs: _Inputs, rows: Rows) -> Floats:
    network.eval()
    scores = np.empty(len(rows))
    with torch.no_grad():
        for start in range(0, len(rows), 2048):
            scores[start : start + 2048] = _forward(
                torch, network, inputs, rows[start : start + 2048]
            ).numpy()
    return scores


def _train(
    torch: Any, network: Any, inputs: _Inputs, event: NDArray[np.bool_], fold: tuple[Rows, Rows], seed: int
) -> tuple[float, ...]:
    train, held = fold
    size = int(np.clip(len(train) // 40, 32, 256))
    batches = _batches(train, size, np.random.default_rng(seed))
    optimiser = torch.optim.AdamW(network.parameters(), lr=3e-3, weight_decay=0.01)
    losses: list[float] = []
    while len(losses) < MOST_CHECKS and (not losses or len(losses) - np.argmin(losses) <= PATIENCE):
        network.train()
        for rows in islice(batches, min(-(-len(train) // size), MOST_BATCHES)):
            optimiser.zero_grad()
            target = torch.from_numpy(event[rows]).float()
            logits = _forward(torch, network, inputs, rows)
            torch.nn.functional.binary_cross_entropy_with_logits(logits, target).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
        scores = _scores(torch, network, inputs, held)
        losses.append(float(np.mean(np.logaddexp(0, scores) - event[held] * scores)))
        if np.argmin(losses) == len(losses) - 1:
            best = deepcopy(network.state_dict())
        else:
            optimiser.param_groups[0]["lr"] *= 0.7
    network.load_state_dict(best)
    return tuple(losses)


def _batches(rows: Rows, size: int, random: np.random.Generator) -> Iterator[Rows]:
    while True:
        yield from np.array_split(random.permutation(rows), -(-len(rows) // size))
