import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx

from autoscore import Scorecard
from autoscore.data.outcomes import Binary
from autoscore.evaluate.ratios import band_ratios
from tests.evaluate.simulated import COHORT, DIED, FOLLOWED, PATIENT, SEVERITY

AGE = {"variable": "age", "cuts": [50, 80], "points": [0, 1, 2]}
CANCER = {"variable": "cancer", "groups": [["no"], ["yes"]], "points": [0, 1]}
CARD = Scorecard(items=[AGE, CANCER])


def figures(observed, which="adjusted", table=COHORT, **options):
    ratios, _ = band_ratios(CARD, table, observed, **options)
    return ratios.query("note == ''")[[which, f"{which}_lower", f"{which}_upper"]].to_numpy()


@pytest.mark.parametrize("patients", [None, PATIENT])
def test_odds_ratios_equal_statsmodels(patients):
    terms = np.c_[COHORT["age"].between(50, 79), COHORT["age"] >= 80, COHORT["cancer"] == "yes"] * 1.0
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": patients, "use_correction": False}}

    def expected(terms):
        fit = sm.Logit(DIED.event * 1.0, sm.add_constant(terms)).fit(
            disp=0, **({} if patients is None else robust)
        )
        return np.exp(np.c_[fit.params, fit.conf_int()][1:])

    assert figures(DIED, patients=patients) == approx(expected(terms), rel=1e-5)
    singly = np.vstack([expected(terms[:, :2]), expected(terms[:, 2:])])
    assert figures(DIED, "single", patients=patients) == approx(singly, rel=1e-5)


def test_hazard_ratios_equal_r():
    # coxph(Surv(days, event) ~ cut(age, c(0, 50, 80, 200), right = FALSE) + cancer, d); cluster = patient
    plain = [
        [1.99158973, 1.76028433, 2.25328919],
        [3.69937761, 3.20638103, 4.26817481],
        [1.97311285, 1.74822047, 2.22693556],
    ]
    robust = [[1.76091238, 2.25248553], [3.20989646, 4.26350037], [1.74075727, 2.23648317]]
    assert figures(FOLLOWED) == approx(np.array(plain), rel=1e-5)
    assert figures(FOLLOWED, patients=PATIENT)[:, 1:] == approx(np.array(robust), rel=1e-5)


def test_proportional_odds_equal_r_and_copies_of_a_patient_do_not_narrow_them():
    # ordinal::clm(factor(severity) ~ cut(age, c(0, 50, 80, 200), right = FALSE) + cancer, data = d)
    expected = [
        [2.0053981, 1.7198781, 2.3383178],
        [4.1121652, 3.3858049, 4.9943523],
        [2.813584, 2.3459936, 3.3743718],
    ]
    assert figures(SEVERITY) == approx(np.array(expected), rel=1e-5)
    rows = np.repeat(np.arange(4000), 3)
    assert figures(SEVERITY.take(rows), table=COHORT.iloc[rows], patients=rows) == approx(
        np.array(expected), rel=0.01
    )


@pytest.mark.parametrize("patients", [None, PATIENT])
@pytest.mark.parametrize("observed", [DIED, SEVERITY, FOLLOWED])
def test_a_separated_band_and_a_duplicate_are_named_gaps(observed, patients, snapshot):
    spared = (observed.strata == 0) & (np.arange(4000) < 15)
    table = COHORT.assign(flag=np.where(spared, "yes", "no"), twin=COHORT["cancer"])
    card = Scorecard(items=[AGE, CANCER, CANCER | {"variable": "twin"}, CANCER | {"variable": "flag"}])
    with warnings.catch_warnings(action="error"):
        ratios, (finding,) = band_ratios(card, table, observed, patients=patients)
    gaps = ratios.query("note == 'not estimable'").set_index("variable")
    assert gaps["single"].notna().to_dict() == {"cancer": True, "twin": True, "flag": False}
    assert gaps["adjusted"].isna().all()
    assert finding.message == snapshot


def test_no_events_give_no_ratios():
    ratios, (finding,) = band_ratios(CARD, COHORT, Binary(np.zeros(4000, bool)))
    assert set(ratios["note"]) == {"reference", "not estimable"}
    assert finding.kind == "gap"


def test_every_kind_of_item_has_the_ratios_of_its_bands():
    old, cancer = {"variable": "age", "at_least": 80}, {"variable": "cancer", "levels": ["yes"]}
    card = Scorecard(
        inputs=[
            {"variable": "age"},
            {"variable": "lactate"},
            {"variable": "cancer", "levels": ["no", "yes"]},
        ],
        items=[
            {"variable": "per_year", "ratio": ["lactate", "age"], "cuts": [0.03], "points": [-1.5, 0]},
            {"variable": "ticks", "count": [old, cancer], "cuts": [1, 2], "points": [0, 1, 2], "missing": 0},
            {"variable": "worst", "highest": [old | {"points": 2}, cancer | {"points": 1}]},
        ],
        applies_to={"variable": "age", "at_least": 40},
    )
    table = COHORT.assign(cancer=COHORT["cancer"].where(np.arange(4000) % 10 > 0))
    ratios = band_ratios(card, table, DIED, patients=PATIENT)[0]
    assert (ratios.groupby("variable")["n"].sum() == (COHORT["age"] >= 40).sum()).all()
    assert ratios.query("note == 'reference'")["points"].tolist() == [-1.5, 0, 0]
    assert ratios.query("band == 'not recorded'")["points"].isna().all()
    for _, lines in ratios.groupby("variable"):
        odds = lines["events"] / (lines["n"] - lines["events"])
        assert lines["single"].tolist() == approx((odds / odds[lines["note"] == "reference"].item()).tolist())
