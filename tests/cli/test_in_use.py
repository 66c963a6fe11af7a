import subprocess
import sys

import pandas as pd
import pytest

from autoscore import AutoScore, Scorecard
from tests.study.streams import BY_HAND, fitted, in_fahrenheit, stream


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    visits = stream(8, per_week=300)
    visits.assign(patient_id=[f"MRN{row // 2:05}" for row in visits.index]).to_csv("visits.csv", index=False)
    fitted().save("card.json")
    return tmp_path


def text_of(folder):
    return "".join(path.read_text(encoding="utf-8") for path in folder.rglob("*.*") if path.is_file())


def test_a_steady_stream_gives_only_a_header_and_loads_no_heavy_library(folder):
    script = (
        "import sys; from autoscore.cli.app import run\n"
        "status = run('monitor card.json visits.csv --date arrival --outcome admitted --out out'.split())\n"
        "print(status, [name for name in ('scipy.stats', 'sklearn', 'numba') if name in sys.modules])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("0 []\n")
    alerts = pd.read_csv("out/alerts.csv")
    assert (list(alerts.columns[:3]), len(alerts)) == (["period", "variable", "kind"], 0)
    assert "No change in the patients" in (folder / "out/report.html").read_text(encoding="utf-8")
    assert "MRN0" not in text_of(folder / "out")


def test_users_text_stays_text_in_the_monitoring_report(folder, cli):
    name, visits = "=<b>$x^$", stream(8, per_week=300)
    visits["mode"] = visits["mode"].mask((visits["week"] > 5) & (visits["age"] > 70), "<script>")
    in_fahrenheit(visits, visits["week"] > 6).rename(columns={"mode": name}).to_csv("odd.csv", index=False)
    BY_HAND.replace(items=[*BY_HAND.items[:3], BY_HAND.items[3].replace(variable=name)]).save("odd.json")
    status, out, _ = cli("monitor", "odd.json", "odd.csv", "--date", "arrival", "--out", "out")
    page = (folder / "out/report.html").read_text(encoding="utf-8")
    assert (status, "Fahrenheit" in out) == (0, True)
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert f"'{name}" in set(pd.read_csv("out/alerts.csv")["variable"])


def test_validate_writes_the_metrics_and_leaves_the_card(folder, cli):
    before = (folder / "card.json").read_bytes()
    assert cli("validate", "card.json", "visits.csv", "--outcome", "admitted", "--out", "out")[0] == 0
    metrics = pd.read_csv("out/metrics.csv")
    assert metrics.iloc[0][["model", "cohort", "metric", "n"]].tolist() == [
        "scorecard",
        "test",
        "auroc",
        2400,
    ]
    assert "These patients and the development data" in (folder / "out/report.html").read_text(
        encoding="utf-8"
    )
    assert "MRN0" not in text_of(folder / "out")
    assert (folder / "card.json").read_bytes() == before


def test_a_card_written_by_hand_is_recalibrated_and_never_replaces_its_parent(folder, cli, snapshot):
    BY_HAND.save("paper.json")
    status, out, _ = cli("recalibrate", "paper.json", "visits.csv", "--outcome", "admitted", "--out", "out")
    assert (status, "Observed / expected" in out) == (0, True)
    assert Scorecard.load("out/card.json").origin.parent == BY_HAND.version
    for parent in ("out/card.json", "out"):
        status, _, error = cli("recalibrate", parent, "visits.csv", "--outcome", "admitted", "--out", "out")
        assert (status, error) == snapshot
    assert cli("monitor", "out", "visits.csv", "--date", "arrival", "--out", "watched")[0] == 0


@pytest.mark.parametrize("command", ["validate", "recalibrate", "monitor"])
def test_codes_and_dates_are_read_as_typed(folder, cli, command, snapshot):
    visits = pd.read_csv("visits.csv")
    visits["code"] = (visits["age"] > 60).map({False: "250.1", True: "250.10"})
    visits["arrival"] = [f"0{1 + row % 4}/02/2024" for row in visits.index]
    visits.to_csv("coded.csv", index=False)
    item = {"variable": "code", "groups": [["250.1"], ["250.10"]], "points": [0, 2]}
    Scorecard(items=[item]).save("coded.json")
    words = f"{command} coded.json coded.csv --outcome admitted --date arrival --from 2024-02 --to 2024-02"
    assert cli(*words.split(), "--out", "out")[2].splitlines()[-1] == snapshot
    status, _, error = cli(*words.split(), "--day-first", "--out", "out")
    assert status == 0, error
    if command == "monitor":
        assert pd.read_csv("out/tables/periods.csv")["visits"].tolist() == [600] * 4
    else:
        assert pd.read_csv("out/metrics.csv")["estimate"][0] > 0.52


@pytest.mark.parametrize(
    "command",
    [
        "monitor card.json visits.csv --date arival",
        "monitor card.json visits.csv --date mode",
        "monitor card.json visits.csv --date arrival --baseline 8",
        "monitor card.json visits.csv --date arrival --from 2025",
        "monitor card.json visits.csv --date arrival --to 01/02/2024",
        "validate card.json visits.csv --outcome admitted --from 2024",
        "validate card.json visits.csv --outcome mode",
        "validate card.json visits.csv --outcome died --follow-up days",
        "validate visits.csv card.json --outcome admitted",
        "validate news3 visits.csv --outcome admitted",
        "recalibrate card.json visits.csv --outcome admitted --column pulse=hr",
    ],
)
def test_a_mistake_is_named_and_writes_nothing(folder, cli, command, snapshot):
    status, _, error = cli(*command.split(), "--out", "out")
    assert (status, (folder / "out").exists()) == (2, False)
    assert error.splitlines()[-1] == snapshot


def test_what_changed_in_2020(real_data, tmp_path, cli):
    data, card = real_data / "nhamcs_2015_2020.csv.gz", tmp_path / "card.json"
    early = pd.read_csv(data).query("year <= 2018")
    variables = ["age", "ambulance", "heart_rate", "resp_rate", "complaint", "chronic_conditions"]
    AutoScore(variables=variables).fit(early[variables], early["icu_admission"]).card_.save(card)
    options = ["--date", "year", "--outcome", "icu_admission", "--out", tmp_path / "out"]
    assert cli("monitor", card, data, *options)[0] == 0
    alerts = pd.read_csv(tmp_path / "out/alerts.csv")
    assert set(alerts["period"]) == {2020}
    assert "patients" in set(alerts["kind"])
