import socket
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from autoscore import InputError
from autoscore.data.columns import NumericColumn
from autoscore.data.dataset import Dataset
from autoscore.data.outcomes import Binary
from autoscore.evaluate.stability import resample
from autoscore.fit.derive import derive
from autoscore.fit.items import column_totals
from autoscore.fit.settings import CardSettings
from autoscore.report.plots.selection import instability_figure, selection_figure
from autoscore.report.plots.style import to_svg
from autoscore.study import stability
from autoscore.study.stability import bootstrap_derivation
from tests.baselines.patients import simulate, take

SETTINGS = CardSettings(n_variables=3)
# Even without a dashboard a scheduler serves HTTP, which must stay on loopback too.
NO_DASHBOARD = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


def bootstrap(columns, observed, settings, patients=None, **options):
    dataset = Dataset(tuple(columns), observed, patients=patients)
    return bootstrap_derivation(dataset, settings, derive(dataset, settings).card, **options)


def assert_same(first, second):
    assert first.tables.keys() == second.tables.keys() and first.findings == second.findings
    for name, table in first.tables.items():
        pd.testing.assert_frame_equal(table, second.tables[name], check_exact=True)


def test_the_correction_matches_a_plain_loop_over_scikit_learn_and_statsmodels():
    columns, observed, _, _ = simulate(400)

    def measures(card, rows):
        totals, event = column_totals(card.items, take(columns, rows)), observed.event[rows]
        slope = sm.Logit(event, sm.add_constant(logit(card.risk_of(totals)))).fit(disp=False).params[1]
        return np.array([roc_auc_score(event, totals), slope])

    everyone, optimism, left_out = np.arange(400), [], []
    for number in range(8):
        rows = resample(400, None, 0, number)
        card = derive(Dataset(tuple(columns), observed).take(rows), SETTINGS).card
        optimism.append(measures(card, rows) - measures(card, everyone))
        left_out.append(measures(card, np.setdiff1d(everyone, rows)))
    expected = measures(derive(Dataset(tuple(columns), observed), SETTINGS).card, everyone) - np.mean(
        optimism, axis=0
    )
    metrics = bootstrap(columns, observed, SETTINGS, resamples=8).metrics
    assert list(metrics) == ["model", "cohort", "metric", "estimate", "lower", "upper", "n", "events"]
    assert metrics["metric"].tolist() == ["auroc", "calibration_slope"]
    np.testing.assert_allclose(metrics["estimate"], expected, atol=1e-5)
    np.testing.assert_allclose(
        metrics["upper"] - expected, 1.96 * np.std(left_out, axis=0, ddof=1), atol=1e-4
    )


@pytest.mark.parametrize(
    ("kind", "method", "metric"),
    [
        ("binary", "classic", "auroc"),
        ("ordinal", "optimized", "mean_auroc"),
        ("survival", "optimized", "harrell_c"),
    ],
)
def test_each_kind_of_outcome_is_corrected_downwards_and_drawn(kind, method, metric):
    columns, observed, _, _ = simulate(500, kind)
    settings = CardSettings(n_variables=3, method=method, ranking="auroc")
    evidence = bootstrap(columns, observed, settings, resamples=20)
    line = evidence.tables["optimism"].iloc[0]
    assert (line["metric"], line["cohort"], line["resamples"], line["failed"]) == (metric, "bootstrap", 20, 0)
    assert line["lower"] < line["estimate"] < min(line["upper"], line["apparent"])
    shares = evidence.tables["selection"].set_index("variable")["share"]
    assert shares["age"] == 1 > shares["noise"]
    assert "SBP [mmHg], $1" in to_svg(selection_figure(evidence.tables["selection"]))
    assert "Middle 95%" in to_svg(
        instability_figure(evidence.tables["instability"], outcome=observed.outcome)
    )


def test_resampling_patients_finds_the_optimism_that_resampling_visits_hides():
    random = np.random.default_rng(0)
    patients = np.repeat(np.arange(120), 8)
    columns = [NumericColumn(f"x{at}", random.normal(size=120)[patients]) for at in range(10)]
    observed = Binary((random.random(120) < 0.4)[patients])
    by_visit, by_patient = (
        bootstrap(columns, observed, SETTINGS, patients=each, resamples=20).tables["optimism"].iloc[0]
        for each in (None, patients)
    )
    assert by_patient["optimism"] > 2 * by_visit["optimism"] > 0


def test_failed_resamples_are_counted():
    """A resample without either of the two events cannot give a card."""
    column = NumericColumn("x", np.arange(60.0))
    observed = Binary(np.isin(np.arange(60), [55, 58]))
    eventless = sum(not observed.event[resample(60, None, 0, number)].any() for number in range(30))
    evidence = bootstrap([column], observed, CardSettings(method="classic", variables=("x",)), resamples=30)
    failed = evidence.tables["optimism"]["failed"][0]
    assert failed >= eventless > 1
    assert evidence.findings[0].concern and f"{failed} of 30" in evidence.findings[0].message


def test_there_is_no_estimate_when_most_resamples_fail(monkeypatch):
    columns, observed, _, _ = simulate(200)

    def refuse(*arguments, **options):
        raise InputError("No band is left.")

    monkeypatch.setattr(stability, "derive", refuse)
    evidence = bootstrap(columns, observed, SETTINGS, resamples=4)
    assert evidence.metrics[["estimate", "lower", "upper"]].isna().all(axis=None)
    assert "no corrected estimate" in evidence.findings[0].message
    assert list(evidence.tables) == ["optimism"]


def test_processes_and_a_cluster_give_the_same_results(needs):
    needs(find_spec("distributed"), "distributed")
    from distributed import Client, LocalCluster

    columns, observed, _, _ = simulate(300)
    options = {"resamples": 40, "patients": np.arange(300) // 2}
    alone = bootstrap(columns, observed, SETTINGS, workers=1, **options)
    assert_same(alone, bootstrap(columns, observed, SETTINGS, workers=2, **options))
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **NO_DASHBOARD) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        assert_same(
            alone, bootstrap(columns, observed, SETTINGS, scheduler=cluster.scheduler_address, **options)
        )
        tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(tasks) == 2 and sum(tasks.values()) >= 4


def test_a_scheduler_that_is_absent_or_has_no_workers_is_named(needs, monkeypatch):
    """The messages hold a port and Dask's own words, so they have no snapshot."""
    needs(find_spec("distributed"), "distributed")
    from distributed import LocalCluster

    monkeypatch.setattr(stability, "CONNECT_SECONDS", 0.3)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(InputError, match="Cannot reach"), stability.connect(address):
            pass
    monkeypatch.setattr(stability, "CONNECT_SECONDS", 2)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", **NO_DASHBOARD) as cluster,
        pytest.raises(InputError, match="no workers"),
        stability.connect(cluster.scheduler_address),
    ):
        pass
