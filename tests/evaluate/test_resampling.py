import numpy as np
import pytest
from pytest import approx
from scipy.stats import rankdata
from sklearn.metrics import average_precision_score, roc_auc_score
from statsmodels.stats.proportion import proportion_confint
from threadpoolctl import threadpool_limits

from autoscore.data.outcomes import Binary
from autoscore.evaluate.discrimination import auroc, average_precision, bootstrap, discrimination
from autoscore.evaluate.evidence import assess
from autoscore.evaluate.intervals import Sample, _draws
from autoscore.evaluate.ranks import rank
from autoscore.evaluate.targets import Target
from tests.evaluate.simulated import figure_of, scores, study


def test_a_resample_of_counts_is_that_resample_of_patients():
    (card, *_), observed = study(600)
    sample = Sample(600, np.arange(600) // 3)
    found = bootstrap(rank(card.score), observed.event, sample)
    for at, times in enumerate(_draws(sample.n_blocks, 0)[:5]):
        rows = np.repeat(np.arange(600), times[sample._blocks].astype(int))
        event, score = observed.event[rows], card.score[rows]
        assert found["auroc"][1][at] == approx(roc_auc_score(event, score))
        assert found["average_precision"][1][at] == approx(average_precision_score(event, score))


@pytest.mark.parametrize("model", [0, 2])
def test_blocks_and_bins_keep_the_spread_that_theory_gives(model):
    predictions, observed = study(20_000)
    ranks, sample = rank(predictions[model].score), Sample(20_000)
    found = bootstrap(ranks, observed.event, sample)
    for name, measure in (("auroc", auroc), ("average_precision", average_precision)):
        exact = measure(ranks, Target("", observed.event))
        assert found[name][0] == approx(exact.value)
        assert found[name][1].mean() == approx(exact.value, abs=0.001)
        assert found[name][1].std() == approx(sample.error(exact), rel=0.1)


@pytest.mark.parametrize("kind", ["binary", "ordinal", "survival"])
def test_copies_of_a_patient_do_not_narrow_any_interval(kind):
    predictions, observed = study(900, kind)
    rows = np.repeat(np.arange(900), 4)
    once = assess(predictions, observed, threshold=6).metrics
    copies = [each.take(rows) for each in predictions], observed.take(rows)
    by_patient, by_row = (assess(*copies, threshold=6, patients=ids).metrics for ids in (rows, None))
    width = once["upper"] - once["lower"]
    assert by_patient["estimate"].to_numpy() == approx(once["estimate"].to_numpy(), abs=0.002)
    assert ((by_patient["upper"] - by_patient["lower"]) / width).between(0.85, 1.15).all()
    assert ((by_row["upper"] - by_row["lower"]) / width).median() == approx(0.5, abs=0.03)


def test_the_permutation_test_agrees_with_swapping_row_by_row():
    random = np.random.default_rng(3)
    event = random.random(300) < 0.3
    first, second = (rankdata(shift * event + random.normal(size=300)) for shift in (1.0, 0.8))

    def gap(swap):
        one, other = np.where(swap, second, first), np.where(swap, first, second)
        return abs(discrimination(Binary(event), one) - discrimination(Binary(event), other))

    expected = np.mean([gap(random.random(300) < 0.5) >= gap(False) for _ in range(2000)])
    found = assess(scores(first=first, second=second), Binary(event)).tables["differences"]
    assert 0.02 < expected < 0.9
    assert found["p_permutation"][0] == approx(expected, abs=0.05)


def test_a_score_does_not_differ_from_itself_rescaled():
    (card, *_), observed = study(500)
    found = assess(scores(card=card.score, twice=2 * card.score), observed).tables["differences"]
    assert found[["estimate", "p_permutation"]].to_numpy().tolist() == [[0, 1], [0, 1]]


def test_shares_of_independent_rows_get_wilsons_interval():
    (card, *_), observed = study(500)
    found = figure_of(assess([card], observed, threshold=6), "sensitivity")
    caught, events = (observed.event & (card.score >= 6)).sum(), observed.event.sum()
    assert found == approx((caught / events, *proportion_confint(caught, events, method="wilson")))


def test_the_seed_alone_decides_the_figures():
    predictions, observed = study(3000)
    runs = []
    for threads, seed in ((1, 0), (2, 0), (1, 1)):
        with threadpool_limits(threads):
            runs.append(assess(predictions, observed, patients=np.arange(3000) // 2, seed=seed).metrics)
    assert runs[0].equals(runs[1])
    assert not runs[0].equals(runs[2])
