from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from autoscore import AutoScore, Scorecard
from autoscore.card.origin import PERCENTILES, Origin
from autoscore.card.risk import Outcome
from autoscore.data.columns import LevelColumn, NumericColumn
from autoscore.data.dataset import Dataset
from autoscore.data.outcomes import Binary, Survival, read_outcome
from autoscore.fit.bedside import Safeguards
from autoscore.fit.finish import finish_card, review_card
from autoscore.fit.items import column_totals, make_item
from tests.fit.reference import COHORT
from tests.regression.test_solver import DAYS, DIED, SEVERITY

AGE = NumericColumn("age", COHORT["age"].to_numpy(float))


def age_card(points, observed):
    item = make_item(AGE, cuts=[50, 80], points=points, missing=0, missing_rule="given")
    return finish_card([item], Dataset((AGE,), observed), Origin())


def test_the_risk_table_is_the_logistic_regression_on_the_total():
    card = age_card([0, 2, 5], DIED)
    fit = sm.Logit(DIED.event, sm.add_constant(column_totals(card.items, [AGE]))).fit(disp=0)
    assert_allclose(card.risk_of(range(6))[:, 0], fit.predict(sm.add_constant(np.arange(6))), atol=1e-5)


@pytest.mark.parametrize("observed", [DIED, SEVERITY, DAYS])
def test_a_total_that_runs_backwards_is_not_flipped(observed):
    card = age_card([5, 2, 0], observed)
    assert card.items[0].points == (5, 2, 0)
    assert len({row.risk for row in card.risk_table}) == 1
    assert "flat_risk" in [finding.kind for finding in review_card(card, Dataset((AGE,), observed))]


def test_a_total_that_separates_the_classes_gives_risks_short_of_certainty():
    risks = age_card([0, 1, 1], Binary(AGE.values >= 50)).risk_of([0, 1])[:, 0]
    assert 0 < risks[0] < 0.01 < 0.99 < risks[1] < 1


def test_the_development_summary_counts_bands_and_describes_values():
    (summary,) = age_card([0, 2, 5], DIED).development.items
    assert summary.patients == (1027, 2300, 673, 0)
    assert summary.events[0] == COHORT.query("age < 50")["died"].sum()
    assert_allclose(summary.percentiles, np.percentile(AGE.values, PERCENTILES))
    assert summary.sd == pytest.approx(COHORT["age"].std(), rel=1e-5)


def test_a_rare_level_is_not_counted_in_the_summary():
    column = LevelColumn("ward", (np.arange(len(DIED)) < 3).astype(np.int16), ("general", "burns"))
    item = make_item(column, groups=[["general"]], points=[0], other=1, missing=0, missing_rule="given")
    card = finish_card([item], Dataset((column,), DIED), Origin())
    assert card.development.items[0].levels == {"general": 3997}


def test_expressions_halves_and_negatives_are_finished_as_the_card_scores_them_and_signs_are_kept():
    table = COHORT[["age", "pulse", "systolic"]].astype(float)
    ticks = [{"variable": "age", "at_least": 65}, {"variable": "pulse", "at_least": 100}]
    parent = Scorecard(
        inputs=[{"variable": name} for name in ("pulse", "systolic", "glucose")],
        items=[
            {"variable": "age", "cuts": [40, 80], "points": [-1, 0, 1.5], "missing": 0},
            {
                "variable": "shock",
                "ratio": ["pulse", "systolic"],
                "cuts": [0.9],
                "points": [0, 2],
                "missing": 0,
            },
            {"variable": "ticks", "count": ticks, "cuts": [1, 2], "points": [0, 1, 2], "missing": 0},
        ],
        danger_signs=[{"variable": "glucose", "below": 3}],
    )
    columns = [NumericColumn(name, cells.to_numpy()) for name, cells in table.items()]
    card = finish_card(parent.items, Dataset(columns, DIED), Origin(), safeguards=Safeguards.of(parent))
    totals = parent.tally(table).totals
    assert (card.danger_signs, card.all_inputs) == (parent.danger_signs, parent.all_inputs)
    assert list(card.development.totals) == [(totals == total).sum() for total in card.possible_totals]
    fit = sm.Logit(DIED.event, sm.add_constant(totals)).fit(disp=0)
    assert_allclose(card.risk_of(totals)[:, 0], fit.predict(), atol=1e-5)


TOTALS = np.random.default_rng(0).integers(0, 10, 20_000)


def total_card(observed, totals=TOTALS, searched_terms=0, **roles):
    column = NumericColumn("total", totals.astype(float))
    item = make_item(column, cuts=range(1, 10), points=range(10), missing=0, missing_rule="given")
    return finish_card([item], Dataset((column,), observed, **roles), Origin(), searched_terms=searched_terms)


@pytest.mark.parametrize("kind", ["binary", "ordinal", "survival"])
def test_the_risk_table_bends_where_a_line_clearly_misfits_and_still_rises(kind):
    random, effect = np.random.default_rng(1), np.where(TOTALS >= 5, 0, -3.0)
    latent = effect + random.logistic(size=len(TOTALS))
    time = random.exponential(np.exp(-effect))
    observed, happened = {
        "binary": (Binary(latent > 0), latent > 0),
        "ordinal": (read_outcome(np.digitize(latent, [-1, 0]), kind="ordinal")[0], latent > 0),
        "survival": (Survival(time, time < 9, Outcome(kind="survival", horizons=(1,))), time < 1),
    }[kind]
    risks = total_card(observed, searched_terms=10).risk_of(range(10))[:, -1]
    assert_allclose(risks, np.bincount(TOTALS, happened) / np.bincount(TOTALS), atol=0.06)
    assert (np.diff(risks) > 0).all()


def test_copies_of_a_row_do_not_lessen_the_shrinkage():
    totals = TOTALS[:300]
    died = totals / 4 + np.random.default_rng(2).logistic(size=300) > 2
    once = total_card(Binary(died), totals, 8)
    copied = total_card(Binary(died.repeat(5)), totals.repeat(5), 8, patients=np.arange(300).repeat(5))
    assert_allclose(copied.risk_of(range(10)), once.risk_of(range(10)), atol=0.005)


def test_risks_follow_a_step_in_the_data():
    table = pd.read_csv(Path(__file__).parents[1] / "faults/step.csv")
    card = AutoScore().fit(table[["lactate"]], table["y"]).card_
    assert_allclose(card.risk(pd.DataFrame({"lactate": [2.0, 2.1]})), [0.04, 0.52], atol=0.035)
