import shlex

import pytest

MISTAKES = [
    "build ward.csv --outcome Outcome",
    "build ward --outcome Outcome --out x",
    "build ward.csv --outcome Outcome --ignore Patient name --out x",
    "build ward.csv –outcome Outcome --out x",
    "build ward.csv --outcome Outcome --event Died --ignore Age,Sex --out x",
    "build ward.csv --outcome Pulse --out x",
    "build ward.csv --outcome Age --out x",
    "score ward.csv card.json",
    "score card.json",
]


@pytest.mark.parametrize("command", MISTAKES)
def test_a_usual_mistake_is_told_its_way_out(cli, command, tmp_path, monkeypatch, snapshot):
    monkeypatch.chdir(tmp_path)
    rows = (f"{20 + at},F,80,{'Survived' if at % 4 else 'Died'}\n" for at in range(60))
    (tmp_path / "ward.csv").write_text("Age,Sex,Pulse (bpm),Outcome\n" + "".join(rows))
    status, _, err = cli(*shlex.split(command))
    assert status == 2
    assert err.splitlines()[-1] == snapshot
