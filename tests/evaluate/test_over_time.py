from dataclasses import replace

import numpy as np
from pytest import approx
from statsmodels.duration.survfunc import SurvfuncRight

from autoscore.data.outcomes import Survival
from autoscore.evaluate.discrimination import auroc
from autoscore.evaluate.evidence import assess
from autoscore.evaluate.intervals import Sample
from autoscore.evaluate.ranks import rank
from autoscore.evaluate.targets import FollowUp, ranking_targets
from tests.evaluate.simulated import COHORT, FOLLOWED, HORIZONS, figure_of, kinds, scores, study


def test_kaplan_meier_and_weighting_both_give_rs_risk_and_greenwoods_error():
    # summary(survfit(Surv(days, event) ~ 1, d), times = c(30, 180))
    expected = [(0.86975, 5.321769854e-03), (0.5076435538, 8.914127952e-03)]
    for target, (survival, error) in zip(ranking_targets(FOLLOWED), expected, strict=True):
        for risk in (FollowUp(FOLLOWED).risk_by(target.horizon), target.mean(target.event * 1.0)):
            assert (1 - risk.value, Sample(4000).error(risk)) == approx((survival, error), rel=1e-8)


def test_curves_by_band_and_numbers_at_risk_equal_r():
    # summary(survfit(Surv(days, event) ~ I(age >= 65), d, conf.type = "logit"), times = 100)
    table = assess(scores(card=COHORT["age"]), FOLLOWED, band_cuts=[65]).tables["kaplan_meier"]
    found = table.query("time == 100")[["survival", "lower", "upper", "at_risk"]].to_numpy()
    expected = [
        [0.7531779022, 0.7340803505, 0.7713311616, 1361],
        [0.5412964101, 0.5168432362, 0.565552284, 751],
    ]
    assert found == approx(np.array(expected))
    assert (table["time"] % 10 == 0).all()


def test_auc_and_brier_equal_their_definitions_with_statsmodels_censoring_curve():
    (card, *_), observed = study(400, "survival")
    time, event = observed.time - np.random.default_rng(0).random(400) / 2, observed.event
    lost, evidence = SurvfuncRight(time, ~event), assess([card], replace(observed, time=time))
    briers = []
    for horizon, risk in zip((30, 180), card.risk.T, strict=True):
        case, control = event & (time <= horizon), time > horizon
        weight = 1 / np.r_[1, lost.surv_prob][np.searchsorted(lost.surv_times, np.minimum(time, horizon))]
        wins = np.sign(card.score[case][:, None] - card.score[control]) / 2 + 0.5
        assert figure_of(evidence, f"auc_{horizon}")[0] == approx(
            np.average(wins.mean(axis=1), weights=weight[case])
        )
        briers.append(np.mean(weight * (case | control) * (case - risk) ** 2))
        assert figure_of(evidence, f"brier_{horizon}")[0] == approx(briers[-1])
    assert figure_of(evidence, "integrated_brier")[0] == approx(np.mean(briers))
    by_time, died = evidence.tables["auc_by_time"], SurvfuncRight(time, event)
    added = -np.diff(died.surv_prob[np.searchsorted(died.surv_times, by_time["time"])], prepend=1)
    assert figure_of(evidence, "integrated_auc")[0] == approx(np.average(by_time["estimate"], weights=added))


def test_the_error_of_the_auc_is_the_jackknifes():
    (card, *_), observed = study(300, "survival")

    def area(rows):
        return auroc(rank(card.score[rows]), ranking_targets(observed.take(rows))[-1])

    without = [area(np.arange(300) != row).value for row in range(300)]
    assert Sample(300).error(area(np.arange(300))) == approx(np.std(without) * np.sqrt(299), rel=0.03)


def test_patients_last_seen_well_on_the_horizon_count_as_well():
    observed = Survival(np.array([10.0, 20, 180, 180, 180]), np.arange(5) < 2, HORIZONS)
    assert figure_of(assess(scores(card=[5, 2, 3, 1, 0]), observed), "auc_180")[0] == approx(5 / 6)


def test_a_horizon_past_the_last_follow_up_is_a_named_gap():
    (card, *_), observed = study(2000, "survival")
    short = Survival(np.minimum(observed.time, 100), observed.event & (observed.time < 100), HORIZONS)
    evidence = assess([card], short)
    late = evidence.metrics["metric"].str.contains("_180|integrated_brier")
    assert evidence.metrics["estimate"].isna().equals(late)
    assert "horizon_not_reached" in kinds(evidence)
    assert set(evidence.tables["curves"]["target"]) == {"the outcome by 30 days"}
