"""The SERT protocol's network: an LSTM over each visit's observations, beside a perceptron for the rest.

Observations are laid out as `Cohort.sequences` gives them: visits × sets × signs, oldest first and padded with NaN.
In the place of a last sign come the hours before the prediction.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from autoscore.baselines.extras import need
from autoscore.baselines.training import Fold, TooFewPatients, Training, dense_features
from autoscore.card.cells import Floats, Mask
from autoscore.card.errors import InputError
from autoscore.data.columns import Column, Rows
from autoscore.data.outcomes import Binary, Observed
from autoscore.evaluate.prediction import Prediction

WIDTH = 48
# The held-out loss is checked after each pass over the visits, or after this many batches if that is sooner.
MOST_BATCHES = 400
MOST_CHECKS = 100
PATIENCE = 5

Array = NDArray[np.float32]


class StepFeatures:
    """For each set: the latest value of each sign, whether it is new, the wait for the set, and its hour."""

    def __init__(self, observations: Array) -> None:
        signs = observations[:, :, :-1]
        self._measured = np.flatnonzero(~np.isnan(signs).all(axis=(0, 1)))
        if not len(self._measured):
            raise InputError("The LSTM needs vital signs, and these visits have none.")
        known = [signs[:, :, at][~np.isnan(signs[:, :, at])].astype(float) for at in self._measured]
        self._mean = np.array([values.mean() for values in known])
        self._spread = np.array([values.std() or 1 for values in known])
        self.size = 2 * len(known) + 2

    def __call__(self, observations: Array) -> Array:
        values = ((observations[:, :, self._measured] - self._mean) / self._spread).clip(-6, 6)
        new, hours = ~np.isnan(values), -observations[:, :, -1:]
        latest = np.maximum.accumulate(new * np.arange(values.shape[1])[:, None], axis=1)
        signs = np.stack([np.take_along_axis(values, latest, axis=1), new], axis=-1)
        wait = np.diff(hours, axis=1, prepend=hours[:, :1])
        features = [signs.reshape(*values.shape[:2], -1), np.arcsinh(wait), np.arcsinh(hours) / 2]
        return np.nan_to_num(np.concatenate(features, axis=2, dtype=np.float32))


@dataclass(frozen=True, eq=False)
class Lstm:
    """A network, and how it reads visits. `losses` is the held-out loss at each check of its training."""

    losses: list[float]
    _torch: Any
    _layers: Any
    _static: Callable[[Sequence[Column]], Array]
    _steps: StepFeatures

    def predict(self, columns: Sequence[Column], observations: Array) -> Prediction:
        """Predict other visits, read as the development columns were."""
        with _repeatable(0):
            score = self._scores(self._static(columns), observations)
        note = "An LSTM over each visit's observations with a perceptron for the rest; stopped early."
        return Prediction("lstm", "LSTM", score, expit(score)[:, None], kind="model", note=note)

    def train(self, static: Array, observations: Array, event: Mask, fold: Fold, seed: int) -> None:
        """Learn until the held-out loss stops falling, and keep the weights that did best."""
        torch, layers, losses, (train, held) = self._torch, self._layers, self.losses, fold
        per_pass = ceil(len(train) / np.clip(len(train) // 40, 32, 256))
        batches = _batches(train, per_pass, np.random.default_rng(seed))
        optimiser = torch.optim.AdamW(layers.parameters(), lr=3e-3, weight_decay=0.01)
        for check in range(MOST_CHECKS):
            layers.train()
            for rows in islice(batches, min(per_pass, MOST_BATCHES)):
                optimiser.zero_grad()
                target = torch.from_numpy(event[rows]).float()
                logits = self._forward(static[rows], observations[rows])
                torch.nn.functional.binary_cross_entropy_with_logits(logits, target).backward()
                torch.nn.utils.clip_grad_norm_(layers.parameters(), 1.0)
                optimiser.step()
            scores = self._scores(static[held], observations[held])
            losses.append(float(np.mean(np.logaddexp(0, scores) - event[held] * scores)))
            if np.argmin(losses) == check:
                best = deepcopy(layers.state_dict())
            elif check - np.argmin(losses) == PATIENCE:
                break
            else:
                optimiser.param_groups[0]["lr"] *= 0.7
        layers.load_state_dict(best)

    def _forward(self, static: Array, observations: Array) -> Any:
        tensor, lengths = self._torch.from_numpy, (~np.isnan(observations[:, :, -1])).sum(axis=1)
        states, _ = self._layers["lstm"](tensor(self._steps(observations[:, : max(lengths.max(), 1)])))
        last = states[np.arange(len(lengths)), lengths - 1] * tensor(lengths > 0)[:, None]
        both = self._torch.cat([last, self._layers["static"](tensor(static))], dim=1)
        return self._layers["head"](both)[:, 0]

    def _scores(self, static: Array, observations: Array) -> Floats:
        self._layers.eval()
        batches = np.array_split(np.arange(len(static)), ceil(len(static) / 2048))
        with self._torch.no_grad():
            scores = [self._forward(static[rows], observations[rows]).numpy() for rows in batches]
        return np.concatenate(scores, dtype=np.float64)


def fit_lstm(
    columns: Sequence[Column], observations: Array, observed: Observed, *, patients: Any = None, seed: int = 0
) -> Lstm:
    """Train on static `columns` and on `observations`, stopping early on held-out patients."""
    if not isinstance(observed, Binary):
        raise InputError("The LSTM takes only a binary outcome.")
    train, held = Training.of(columns, observed, patients, None, seed).folds()[0]
    if not np.ptp(observed.strata[train]):
        raise TooFewPatients("Too few patients had the event to train the LSTM.")
    matrix, steps = dense_features(columns), StepFeatures(observations)
    static = matrix(columns)
    with _repeatable(seed) as torch:
        layers = _layers(torch.nn, static.shape[1], steps.size, float(observed.event[train].mean()))
        network = Lstm([], torch, layers, matrix, steps)
        network.train(static, observations, observed.event, (train, held), seed)
    return network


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


def _layers(nn: Any, n_static: int, n_per_step: int, event_rate: float) -> Any:
    head = nn.Sequential(nn.Dropout(0.1), nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))
    nn.init.constant_(head[-1].bias, float(logit(event_rate)))
    static = nn.Sequential(nn.Linear(n_static, WIDTH), nn.ReLU())
    return nn.ModuleDict(
        {"lstm": nn.LSTM(n_per_step, WIDTH, batch_first=True), "static": static, "head": head}
    )


def _batches(rows: Rows, per_pass: int, random: np.random.Generator) -> Iterator[Rows]:
    while True:
        yield from np.array_split(random.permutation(rows), per_pass)
