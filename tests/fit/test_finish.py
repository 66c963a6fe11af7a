import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from autoscore import Scorecard
from autoscore.card.origin import PERCENTILES, Origin
from autoscore.data.columns import LevelColumn, NumericColumn
from autoscore.data.outcomes import Binary
from autoscore.fit.finish import finish_card, review_card
from autoscore.fit.items import column_totals, make_item
from tests.fit.reference import COHORT
from tests.regression.test_solver import DAYS, DIED, SEVERITY

AGE = NumericColumn("age", COHORT["age"].to_numpy(float))


def age_card(points, observed):
    item = make_item(AGE, cuts=[50, 80], points=points, missing=0, missing_rule="given")
    return finish_card([item], [AGE], observed, origin=Origin())


def test_the_risk_table_is_the_logistic_regression_on_the_total():
    card = age_card([0, 2, 5], DIED)
    fit = sm.Logit(DIED.event, sm.add_constant(column_totals(card.items, [AGE]))).fit(disp=0)
    assert_allclose(card.risk_of(range(6))[:, 0], fit.predict(sm.add_constant(np.arange(6))), atol=1e-5)


@pytest.mark.parametrize("observed", [DIED, SEVERITY, DAYS])
def test_a_total_that_runs_backwards_is_not_flipped(observed):
    card = age_card([5, 2, 0], observed)
    assert card.items[0].points == (5, 2, 0)
    assert len({row.risk for row in card.risk_table}) == 1
    assert "flat_risk" in [finding.kind for finding in review_card(card, [AGE])]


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
    card = finish_card([item], [column], DIED, origin=Origin())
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
    card = finish_card(parent.items, columns, DIED, origin=Origin(), parent=parent)
    totals = parent.tally(table).totals
    assert (card.danger_signs, card.all_inputs) == (parent.danger_signs, parent.all_inputs)
    assert list(card.development.totals) == [(totals == total).sum() for total in card.possible_totals]
    fit = sm.Logit(DIED.event, sm.add_constant(totals)).fit(disp=0)
    assert_allclose(card.risk_of(totals)[:, 0], fit.predict(), atol=1e-5)
