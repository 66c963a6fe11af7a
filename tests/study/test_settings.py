import tomllib
from datetime import date

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from autoscore import InputError, Scorecard
from autoscore.study.settings import Study
from tests.damage import damaged

STUDY = Study.of(
    {
        "outcome": "Disposition",
        "event": [2, 3.0],
        "date": "arrival",
        "test_from": "2019-01-01",
        "ignore": "note",
        "cuts": {"HR (bpm)": [100.4, 1234]},
        "shapes": {"sbp": "u"},
        "columns": {"BT": {"vital": "temp_c", "accepted": [30, 44]}},
        "comparators": {"esi": "lower", "pacs": ["P3", "P2", "P1"]},
        "actions": [{"lowest": 0, "highest": 4, "name": "Low"}, {"lowest": 5, "name": 'Say "high"'}],
        "bootstraps": 0,
    }
)


def test_each_keyword_finds_its_table():
    assert (STUDY.outcome.events, STUDY.ignore) == (("2", "3"), ("note",))
    assert STUDY.split.test_from == (date(2019, 1, 1),)
    assert STUDY.card.cuts == {"HR (bpm)": (100.4, 1234)}


@pytest.mark.parametrize("start", [2019, "2019", "1 January 2019", date(2019, 1, 1)])
def test_a_test_period_starts_at_a_date_in_any_spelling(start):
    assert Study.of({"test_from": start}, STUDY).split == STUDY.split


def test_a_study_is_identical_after_saving_and_loading(tmp_path):
    study = STUDY.replace(data=str(tmp_path / "tables/visits.csv"))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/study.toml").write_text(study.to_toml(tmp_path / "out"), encoding="utf-8")
    assert 'data = "../tables/visits.csv"' in study.to_toml(tmp_path / "out")
    assert Study.load(tmp_path / "out/study.toml") == study


def test_a_keyword_changes_only_its_own_setting():
    changed = Study.of({"n_variables": 3, "patient": None}, STUDY)
    assert changed == STUDY.replace(card=STUDY.card.replace(n_variables=3))


@pytest.mark.parametrize(
    "text",
    [
        'outcome.variable = "y"\ncard.n_variable = 3',
        'outcome = {variable = "y", horizons = [30]}',
        'outcome = {variable = "y", grades = ["a", "b"], follow_up = "t"}',
        "format_version = 2",
        "a = " + "[" * 5000,
    ],
    ids=range(5),
)
def test_a_faulty_file_is_refused_by_name(tmp_path, text, refused):
    (tmp_path / "study.toml").write_text(text)
    with refused():
        Study.load(tmp_path / "study.toml")


def test_a_study_file_may_leave_the_outcome_to_a_keyword(tmp_path, refused):
    (tmp_path / "study.toml").write_text("card.n_variables = 3")
    saved = Study.load(tmp_path / "study.toml")
    assert Study.of({"outcome": "died"}, saved).outcome.variable == "died"
    with refused():
        Study.of({}, saved)


def test_a_faulty_entry_is_not_also_called_a_short_list(tmp_path, refused):
    item = '{"kind": "numeric", "variable": "age", "cuts": [65], "points": [0, 99999], "missing": 0}'
    (tmp_path / "card.json").write_text(f'{{"format_version": 1, "items": [{item}]}}')
    with refused():
        Scorecard.load(tmp_path / "card.json")


def test_a_file_that_is_not_toml_is_refused_with_its_line(tmp_path):
    (tmp_path / "study.toml").write_text("outcome = \n")
    with pytest.raises(InputError) as caught:  # The rest is tomllib's wording.
        Study.load(tmp_path / "study.toml")
    assert "study.toml is not valid TOML" in str(caught.value)


DOCUMENT = tomllib.loads(STUDY.to_toml(".")) | {"data": "visits.csv"}


@settings(max_examples=100)
@given(content=st.binary(max_size=30) | damaged(DOCUMENT).map(lambda fields: tomli_w.dumps(fields).encode()))
def test_a_damaged_study_is_refused_or_can_be_written_again(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "damaged.toml"
    path.write_bytes(content)
    try:
        study = Study.load(path)
    except InputError as error:
        assert "damaged.toml" in str(error)
    else:
        assert (
            tomllib.loads(study.to_toml(path.parent))["outcome"].get("variable", "") == study.outcome.variable
        )
