from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from autoscore.baselines.lstm import MOST_STEPS, PATIENCE, SequenceFeatures, fit_lstm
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
    long = {"row": np.repeat(np.arange(size), 6), "hours": np.tile(np.arange(6.0), size)}
    long |= {"pulse": pulse.ravel(), "temperature": temperature.ravel()}
    age = NumericColumn("age", random.normal(60, 15, size))
    return [age], pd.DataFrame(long).sample(frac=1, random_state=0), Binary(event)


def test_it_learns_what_only_the_order_of_observations_holds(torch, monkeypatch):
    monkeypatch.setattr("autoscore.baselines.lstm.MOST_CHECKS", 12)
    network = fit_lstm(*visits(800, seed=0))
    columns, observations, observed = visits(500, seed=1)
    assert discrimination(observed, network.predict(columns, observations).score) > 0.95
    disordered = observations.assign(hours=np.random.default_rng(0).permutation(observations["hours"]))
    assert discrimination(observed, network.predict(columns, disordered).score) < 0.6


def test_it_learns_from_static_variables_stops_early_and_repeats(torch):
    columns, observations, _ = visits(300, seed=0)
    observed = Binary(columns[0].values + np.random.default_rng(1).normal(0, 10, 300) > 65)
    observations = observations[observations["row"] % 3 > 0]
    state = torch.random.get_rng_state()
    first, second = (fit_lstm(columns, observations, observed, seed=4) for _ in range(2))
    assert first.losses == second.losses and torch.equal(state, torch.random.get_rng_state())
    assert len(first.losses) == np.argmin(first.losses) + 1 + PATIENCE
    assert discrimination(observed, first.predict(columns, observations.iloc[:0]).score) > 0.8


def test_values_are_carried_forward_within_a_visit_only():
    table = pd.DataFrame({"row": [2, 0, 0, 2], "hours": [5, 1, 0, 0], "pulse": [60, None, 100, None]})
    steps, lengths = SequenceFeatures(table).sequences(table, 3).padded(np.arange(3))
    assert lengths.tolist() == [2, 0, 2]
    assert steps[[0, 2], :, :2].tolist() == [[[1, 1], [1, 0]], [[0, 0], [-1, 1]]]


def test_a_long_visit_keeps_its_latest_steps():
    table = pd.DataFrame({"row": 0, "hours": np.arange(100), "pulse": np.arange(100)})
    steps, lengths = SequenceFeatures(table).sequences(table, 1).padded(np.arange(1))
    assert lengths.tolist() == [MOST_STEPS] and (steps[0, :, 0] > 0).all()


@pytest.mark.parametrize("changes", [{"row": [0, 9]}, {"hours": [0, None]}, {"pulse": [1, "fast"]}])
def test_faulty_observations_are_named(changes, refused):
    table = pd.DataFrame({"row": [0, 1], "hours": [0, 1], "pulse": [70, 80]} | changes)
    with refused():
        SequenceFeatures(table).sequences(table, 2)
