import pytest

from autoscore import InputError, build, simulate_visits
from autoscore.study import description
from autoscore.study.preparation import prepare
from autoscore.study.settings import Study

QUICK = {"outcome": "admitted", "models": [], "parsimony": 2, "bootstraps": 0}


def test_a_very_large_table_is_ranked_on_a_sample_that_is_declared_and_leaves_the_card_alone(monkeypatch):
    visits = simulate_visits(2000)
    whole = build(visits, **QUICK)
    monkeypatch.setattr(description, "_MOST_SURVEYED", 900)
    monkeypatch.setattr(description, "_FEWEST_EVENTS_SURVEYED", 100)
    sampled = build(visits, **QUICK)
    assert (sampled.card, sampled.metrics.equals(whole.metrics)) == (whole.card, True)
    assert not sampled.tables["parsimony"].equals(whole.tables["parsimony"])
    assert any("sample of 900" in each.message for each in sampled.findings)
    assert not any(each.kind == "sampled" for each in whole.findings)


def test_bare_codes_are_a_concern_only_once_they_are_on_the_card():
    visits = simulate_visits(2000)
    visits["arrival_mode"] = visits["arrival_mode"].factorize()[0] + 1
    on, off = (build(visits, variables=["age", name], **QUICK) for name in ("arrival_mode", "sbp"))
    assert any("holds codes" in message for message in on.concerns)
    assert not any("holds codes" in message for message in off.concerns)


def test_patients_whose_identifiers_are_equal_only_as_numbers_stay_apart(tmp_path):
    visits = simulate_visits(200).assign(patient_id=[f"{at // 2}.1{'0' * (at % 2)}" for at in range(200)])
    visits.to_csv(tmp_path / "visits.csv", index=False)
    study = Study.of({"data": str(tmp_path / "visits.csv"), "outcome": "admitted", "patient": "Patient_ID"})
    assert len(set(prepare(study).patients)) == 200


def test_a_file_of_headings_alone_is_refused(tmp_path):
    (tmp_path / "visits.csv").write_text("age,admitted\n")
    with pytest.raises(InputError, match="no rows"):
        build(tmp_path / "visits.csv", outcome="admitted")
