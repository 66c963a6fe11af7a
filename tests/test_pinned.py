"""Seeded cards, figures and messages, through the public interface. A change here is one that users see."""

from pathlib import Path

import pandas as pd
import pytest

from autoscore import AutoScore, OrdinalAutoScore, SurvivalAutoScore, build, simulate_visits

pytestmark = pytest.mark.filterwarnings("ignore::autoscore.card.errors.AutoScoreWarning")

COHORT = pd.read_csv(Path(__file__).parent / "reference/cohort.csv")
OUTCOMES = ["died", "severity", "days", "event", "split"]
KINDS = {
    "binary": (AutoScore, "died", {"outcome": "died"}),
    "ordinal": (OrdinalAutoScore, "severity", {"outcome": "severity", "kind": "ordinal"}),
    "survival": (SurvivalAutoScore, ["days", "event"], {"outcome": "event", "follow_up": "days"}),
}


@pytest.mark.parametrize("method", ["optimized", "classic"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_estimators_card(kind, method, snapshot):
    estimator, outcome, _ = KINDS[kind]
    card = estimator(method=method).fit(COHORT.drop(columns=OUTCOMES), COHORT[outcome]).card_
    assert str(card) == snapshot


@pytest.mark.parametrize("kind", KINDS)
def test_a_builds_metrics(kind, snapshot):
    settings = KINDS[kind][2]
    others = [name for name in OUTCOMES if name not in settings.values()]
    results = build(COHORT, **settings, ignore=others, models=[], parsimony=0, bootstraps=0)
    assert results.metrics.to_csv(index=False, float_format="%.3f", lineterminator="\n") == snapshot


def test_what_the_commands_print(cli, tmp_path, monkeypatch, snapshot):
    monkeypatch.chdir(tmp_path)
    simulate_visits(3000).to_csv("visits.csv", index=False)
    Path("study.toml").write_text(
        'data = "visits.csv"\noutcome = { variable = "admitted" }\n'
        "rivals = { models = [] }\nreport = { parsimony = 0, bootstraps = 0 }\n"
    )
    for command in (
        "build study.toml --out built",
        "validate built visits.csv --outcome admitted --out validated",
        "build visits.csv --outcome admited --out none",
        "score news2 visits.csv --column heart_rate=pulse",
    ):
        status, printed, errors = cli(*command.split())
        assert f"{status}\n{errors if status else printed}" == snapshot(name=command)
