"""Each sentence of the verdict and the methods must be true of what was run."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from autoscore import build
from autoscore.data.outcomes import Binary
from autoscore.evaluate.evidence import assess
from autoscore.report.methods import all_methods
from autoscore.report.page import report_page
from autoscore.report.tables import report_grids
from tests.evaluate.simulated import scores, study

QUICK = {"outcome": "died", "parsimony": 0, "bootstraps": 0, "models": ["spline_logistic"]}


def said(predictions, observed, **options):
    return " ".join(assess(predictions, observed, **options).verdict)


def visits(size=900, effect=1.5):
    random = np.random.default_rng(0)
    lab = random.normal(size=size).round(2)
    return pd.DataFrame(
        {
            "lab": lab,
            "age": random.integers(18, 95, size),
            "died": (effect * lab + random.logistic(size=size) > 1).astype(int),
            "who": random.integers(size, size=size),
            "when": pd.date_range("2020-01-01", periods=size),
        }
    )


def test_a_win_that_rests_on_a_rivals_missing_inputs_is_qualified():
    (card, news2, _), observed = study(3000)
    noisy = card.score + np.random.default_rng(1).normal(0, 0.01, 3000)
    news2 = replace(news2, score=np.where(news2.complete, noisy, 0))
    words = said([card, news2], observed)
    assert "beats NEWS2" in words
    assert "Where a score had them all, the card cannot be told apart from NEWS2" in words
    assert "had them all" not in said(*study(3000))


def test_with_several_periods_each_claim_names_its_own():
    periods = {"test_1": np.arange(1000), "test_2": np.arange(1000, 2000)}
    predictions, observed = study(2000)
    first, *rest = assess(predictions, observed, cohorts=periods, threshold=6).verdict
    assert "test period 2" in first
    assert all("test period 1" in sentence or sentence.startswith("It ") for sentence in rest)


def test_no_rival_is_beaten_or_matched_on_a_handful_of_events():
    event = np.arange(40) < 3
    words = said(scores(ours=event + np.arange(40) / 30, theirs=np.arange(40)), Binary(event))
    assert "too little evidence to be compared with theirs" in words


def test_survival_is_said_to_be_calibrated_at_its_last_horizon():
    assert "(Risk by 180 days), observed over expected events is" in said(*study(1000, "survival"))


def test_a_card_made_of_noise_is_a_concern():
    def kinds(effect):
        results = build(visits(effect=effect).drop(columns="who"), **QUICK | {"models": []})
        return {each.kind for each in results.findings if each.concern}

    assert "no_better_than_chance" in kinds(0) - kinds(1.5)


def test_the_methods_own_up_to_returning_patients_given_cuts_and_unknown_outcomes():
    table = visits().astype({"died": float})
    table.loc[:9, "died"] = np.nan
    results = build(table, **QUICK, patient="who", date="when", method="classic", cuts={"age": [65]})
    methods = all_methods(results)
    assert "by development patients were tested apart" in methods["split"]
    assert "where no cut-offs were given" in methods["method"]
    assert methods["counts"].startswith("10 of 900 rows have no known outcome")
    assert "Where patients repeated" in methods["measures"]
    assert "Test results that name no cohort are of the test rows" in report_page(results, [])
    grids = report_grids(results)
    headings = [row.cells[0].text for row in grids["comparison_table"].rows if row.style == "group"]
    assert headings == ["Test rows", "Returning patients"]


@pytest.mark.parametrize("method", ["optimized", "classic"])
def test_nothing_learned_depends_on_the_test_rows(method):
    table = visits().drop(columns="who")
    changed = table.copy()
    changed.loc[731:, "lab"] *= -3
    changed.loc[731:, ["age", "died"]] = 50, 0
    changed.loc[800::2, "died"] = 1
    options = QUICK | {
        "method": method,
        "date": "when",
        "test_from": "2022-01-01",
        "parsimony": 2,
        "bootstraps": 3,
    }
    before, after = build(table, **options), build(changed, **options)
    assert before.card == after.card
    for name in ("ranking", "parsimony", "optimism", "ratios", "characteristics", "sample_size"):
        pd.testing.assert_frame_equal(before.tables[name], after.tables[name])
    assert before.verdict != after.verdict
