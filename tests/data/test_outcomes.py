import numpy as np
import pandas as pd
import pytest

from autoscore.card.risk import Outcome
from autoscore.data.dataset import read_dataset
from autoscore.data.outcomes import outcome_in, read_outcome


def graded(*grades):
    return Outcome(kind="ordinal", grades=grades)


def followed(times, events, **outcome):
    settings = Outcome(kind="survival", **outcome) if outcome else None
    return read_outcome(pd.DataFrame({"days": times, "dead": events}), settings, kind="survival")


@pytest.mark.parametrize("cells", [[1, 0], [True, False], [" YES", "n"], ["1.0", "0"], [1, -1], [True, 0]])
def test_one_true_and_yes_are_events(cells):
    assert read_outcome(cells)[0].event.tolist() == [True, False]


@pytest.mark.parametrize("cells", [[1, 2], ["Died", "Survived"], [0, 1, 2], ["yes", "no", "maybe"]])
def test_any_other_event_must_be_named(cells, refused):
    with refused():
        read_outcome(cells)


@pytest.mark.parametrize("gap", [None, np.nan, "", "NA", "unknown", "Pending", "tbc", "?", -999])
def test_an_unknown_outcome_is_never_counted_as_no_event(gap):
    observed, known = read_outcome(pd.Series([1, gap, 0], dtype=object), Outcome(events=("1",)))
    assert (observed.event.tolist(), known.tolist()) == ([True, False], [True, False, True])


def test_several_values_may_be_the_event():
    table = pd.DataFrame({"Disposition ": [1, 2.0, 3, 4]})
    observed, _ = outcome_in(table, Outcome(variable="disposition", events=("2", "3")))
    assert observed.event.tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("cells", "outcome"),
    [
        ([0, 0], None),
        ([1, 1], None),
        ([None, None], None),
        (["Died", "Survived"], Outcome(events=("dead",))),
        ([f"MRN{row}" for row in range(60)], None),
        (["mild", "severe"], graded("mild", "moderate", "severe")),
        (["mild", "severe", "grave"], graded("mild", "severe")),
    ],
)
def test_mistakes_are_named(cells, outcome, refused):
    with refused():
        read_outcome(cells, outcome)


@pytest.mark.parametrize("form", [list, pd.Categorical])
def test_the_order_of_text_grades_is_never_guessed(form, refused):
    with refused():
        read_outcome(pd.Series(form(["mild", "moderate", "severe"])), kind="ordinal")


@pytest.mark.parametrize(
    ("cells", "outcome"),
    [
        (["10", "2", "9"], None),
        (["Dead", "well", "ill"], graded("well", "ill", "dead")),
        (pd.Categorical(["dead", "well", "ill"], ["well", "ill", "dead"], ordered=True), None),
        ([1, 3, 2], graded("3", "2", "1")),
    ],
)
def test_grades_run_from_best_to_worst(cells, outcome):
    assert read_outcome(pd.Series(cells), outcome, kind="ordinal")[0].grade.tolist() == [2, 0, 1]


def test_a_finished_card_may_meet_an_empty_grade_or_no_events():
    assert read_outcome([1, 3], graded("1", "2", "3"), strict=False)[0].grade.tolist() == [0, 2]
    assert not read_outcome([0, 0], Outcome(events=("1",)), strict=False)[0].event.any()


def test_an_event_at_time_zero_is_kept_and_an_unknown_time_is_not():
    observed, known = followed([0, 5, None, 30], [1, 1, 1, 0])
    assert (observed.time.tolist(), known.tolist()) == ([0, 5, 30], [True, True, False, True])


def test_default_horizons_are_customary_and_within_follow_up():
    outcome = followed(np.arange(1, 201), [1, 0] * 100)[0].outcome
    assert (outcome.horizons, outcome.time_unit) == ((60, 90, 180), "days")


@pytest.mark.parametrize(
    ("times", "events", "outcome"),
    [
        ([3, -1], [1, 0], {}),
        ([3, "2 weeks"], [1, 0], {}),
        ([0, 0], [1, 0], {}),
        ([3, 4], [0, 0], {}),
        ([3, 40], [1, 0], {"horizons": (30, 90)}),
        (pd.to_datetime(["2020-01-01", "2020-02-01"]), [1, 0], {}),
        ([1, 0, 1], [30, 12, 7], {}),
    ],
)
def test_mistakes_in_follow_up_are_named(times, events, outcome, refused):
    with refused():
        followed(times, events, **outcome)


@pytest.mark.parametrize(
    ("cells", "event", "expected"),
    [([1, 2, 3], "2,3", [0, 1, 1]), ([2, 2.3, 3], "2,3", [0, 1, 0]), (["a", "a, b", "b"], "a, b", [0, 1, 0])],
)
def test_events_may_be_listed_with_commas_unless_that_is_a_value(cells, event, expected):
    assert read_outcome(cells, Outcome(events=(event,)))[0].event.tolist() == expected


@pytest.mark.parametrize("events", [("1",), ("yes",), ("1", "2"), ("1.00",)])
def test_an_event_counts_in_every_spelling(events):
    cells = ["1", "1.000", "01", " Y", "TRUE", "0", "no", "3", "-99.000", "2"]
    observed, known = read_outcome(cells, Outcome(events=events))
    assert observed.event.tolist() == [True] * 5 + [False] * 3 + ["2" in events]
    assert known.tolist() == [True] * 8 + [False, True]


def test_a_word_for_unknown_that_is_named_is_a_value():
    assert read_outcome(["NA", "home", "?"], Outcome(events=("na",)))[0].event.tolist() == [True, False]
    assert read_outcome(["missing", "home"], graded("home", "Missing"))[0].grade.tolist() == [1, 0]


def test_each_kind_counts_the_rows_that_inform_a_fit():
    binary, survival = read_outcome([1, 1, 1, 0])[0], followed([1, 2, 3, 4], [1, 1, 1, 0])[0]
    ordinal = read_outcome([1, 1, 3, 4], graded("1", "2", "3", "4"), strict=False)[0]
    assert [each.n_informative for each in (binary, ordinal, survival)] == [1, 2, 3]
    assert [each.take(np.arange(2)).can_be_fitted for each in (binary, ordinal, survival)] == [
        False,
        False,
        True,
    ]
    assert ordinal.absent_grades == ["2"]


def ended(statuses, **stated):
    table = pd.DataFrame({"years": np.arange(1, 61), "status": np.resize(statuses, 60)})
    return read_dataset(table, outcome=Outcome(variable="status", follow_up="years", **stated))


@pytest.mark.parametrize(
    ("statuses", "other"),
    [(["stroke", "censored", "died"], "died"), (["stroke", "died"], "died"), ([1, 0, 2], "2")],
)
def test_another_end_to_follow_up_is_asked_about(statuses, other, refused, snapshot):
    events = (str(statuses[0]),)
    with refused():
        ended(statuses, events=events)
    assert [each.message for each in ended(statuses, events=events, competing=(other,)).findings] == snapshot


def test_plain_censoring_needs_no_question_and_a_competing_event_must_occur(refused):
    assert not ended(["died", "alive", "lost to follow-up"], events=("died",)).findings
    with refused():
        ended([0, 1], competing=("2",))


@pytest.mark.parametrize(
    ("step", "stated", "unit", "last"),
    [("1D", "", "days", 200), ("1min", "", "minutes", 200), ("1D", "hours", "hours", 4800)],
)
def test_durations_are_read_in_a_plain_unit(step, stated, unit, last):
    y = pd.DataFrame({"time": np.arange(1, 201) * pd.Timedelta(step), "died": [1, 0] * 100})
    observed, _ = read_outcome(y, Outcome(time_unit=stated), kind="survival")
    assert (observed.outcome.time_unit, observed.time[-1]) == (unit, last)
