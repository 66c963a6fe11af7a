import pytest

from autoscore import build, simulate_visits
from autoscore.fit import parsimony
from autoscore.study.progress import Cancelled, StudyStage
from autoscore.study.settings import Study
from autoscore.study.stages import check_study, derive_card, read_study

QUICK = {"outcome": "admitted", "models": [], "parsimony": 2, "bootstraps": 0}


def test_a_very_large_table_is_ranked_on_a_sample_that_is_declared_and_leaves_the_card_alone(monkeypatch):
    visits = simulate_visits(2000)
    whole = build(visits, **QUICK)
    monkeypatch.setattr(parsimony, "_MOST_SURVEYED", 900)
    monkeypatch.setattr(parsimony, "_FEWEST_EVENTS_SURVEYED", 100)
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
    assert len(set(check_study(study, read_study(study)).dataset.patients)) == 200


def test_a_file_of_headings_alone_is_refused(tmp_path, refused):
    (tmp_path / "visits.csv").write_text("age,admitted\n")
    with refused():
        build(tmp_path / "visits.csv", outcome="admitted")


def test_a_card_is_derived_again_with_other_settings_after_its_file_has_gone(tmp_path):
    simulate_visits(1000).to_csv(tmp_path / "visits.csv", index=False)
    study = Study.of({"data": tmp_path / "visits.csv", "outcome": "admitted"})
    source = read_study(study)
    (tmp_path / "visits.csv").unlink()
    first, smaller, again = (
        derive_card(check_study(each, source)).card
        for each in (study, Study.of({"n_variables": 2}, study), study)
    )
    assert (len(smaller.items), again) == (2, first)


def test_each_stage_reports_its_progress_and_can_be_cancelled_without_a_trace(tmp_path, snapshot):
    visits = simulate_visits(600)
    settings = QUICK | {"n_variables": 2, "parsimony": 0, "bootstraps": 20, "published": []}
    updates = []
    build(visits, out=tmp_path, progress=updates.append, **settings)
    assert [f"{each.stage}: {each.step} {each.done}/{each.total}" for each in updates] == snapshot

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = contents()
    for stage in StudyStage:

        def cancel(update, stage=stage):
            if update.stage == stage and (stage != StudyStage.COMPARE or update.done):
                raise Cancelled

        with pytest.raises(Cancelled):
            build(visits, out=tmp_path, progress=cancel, seed=1, **settings)
        assert contents() == before
