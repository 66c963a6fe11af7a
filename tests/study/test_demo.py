from autoscore import Scorecard, build
from autoscore.study import demo
from autoscore.study.stages import FILES
from tests.study.sert_plans import only_admission


def test_the_demo_has_a_main_card_and_the_sert_set_and_each_can_be_repeated(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(demo, "VISITS", 2000)
    only_admission(monkeypatch)
    status, printed, _ = cli("demo", "--out", tmp_path)
    assert status == 0
    assert all((tmp_path / name).stat().st_size for name in FILES)
    assert str(tmp_path / "sert/index.html") in printed
    assert "Simulated hospital" in (tmp_path / "sert/index.html").read_text("utf-8")
    for folder in (tmp_path, tmp_path / "sert/triage/admitted"):
        assert build(folder / "study.toml", models=[], parsimony=0).card == Scorecard.load(
            folder / "card.json"
        )
