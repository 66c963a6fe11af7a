from importlib.util import find_spec

import numpy as np
import pytest

from autoscore.baselines.lstm import PATIENCE, StepFeatures, fit_lstm
from autoscore.data.columns import NumericColumn
from autoscore.data.outcomes import Binary
from autoscore.evaluate.discrimination import discrimination


@pytest.fixture
def torch(needs):
    needs(find_spec("torch"), "torch")
    import torch

    return torch


def visits(size, seed):
    """A fever comes before a fast pulse, or after it. First, last, mean and extreme values are all alike."""
    random = np.random.default_rng(seed)
    event = random.random(size) < 0.4
    pulse, temperature = random.normal(80, 4, (size, 6)), random.normal(37, 0.2, (size, 6))
    times = np.sort(random.permuted(np.tile(np.arange(1, 5), (size, 1)), axis=1)[:, :2], axis=1)
    temperature[np.arange(size), np.where(event, times[:, 0], times[:, 1])] += 2
    pulse[np.arange(size), np.where(event, times[:, 1], times[:, 0])] += 40
    hours_before = np.tile(-np.arange(6.0), (size, 1))
    age = NumericColumn("age", random.normal(60, 15, size))
    return [age], np.dstack([pulse, temperature, hours_before]).astype(np.float32), Binary(event)


def test_it_learns_what_only_the_order_of_observations_holds(torch, monkeypatch):
    monkeypatch.setattr("autoscore.baselines.lstm.MOST_CHECKS", 12)
    network = fit_lstm(*visits(800, seed=0))
    columns, observations, observed = visits(500, seed=1)
    assert discrimination(observed, network.predict(columns, observations).score) > 0.95
    disordered = observations.copy()
    disordered[:, :, :2] = np.random.default_rng(0).permuted(observations[:, :, :2], axis=1)
    assert discrimination(observed, network.predict(columns, disordered).score) < 0.6


def test_it_learns_from_static_variables_stops_early_and_repeats(torch):
    columns, observations, _ = visits(300, seed=0)
    observed = Binary(columns[0].values + np.random.default_rng(1).normal(0, 10, 300) > 65)
    observations[::3] = np.nan
    state = torch.random.get_rng_state()
    first, second = (fit_lstm(columns, observations, observed, seed=4) for _ in range(2))
    assert first.losses == second.losses and torch.equal(state, torch.random.get_rng_state())
    assert len(first.losses) == np.argmin(first.losses) + 1 + PATIENCE
    assert discrimination(observed, first.predict(columns, observations * np.nan).score) > 0.8


def test_values_are_carried_forward_within_a_visit_only():
    observations = np.array([[[100, 1], [np.nan, 0]], [[np.nan, 5], [60, 0]]])
    steps = StepFeatures(observations)(observations)
    assert steps[:, :, :2].tolist() == [[[1, 1], [1, 0]], [[0, 0], [-1, 1]]]


def test_visits_without_vital_signs_are_refused(refused):
    columns, observations, observed = visits(100, seed=0)
    with refused():
        fit_lstm(columns, observations[:, :, -1:] * np.nan, observed)
