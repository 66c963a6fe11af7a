import shlex

import pytest

MISTAKES = {
    "build ward.csv --outcome Outcome": "Say where the results go, with --out",
    "build ward --outcome Outcome --out x": "Did you mean 'ward.csv'?",
    "build ward.csv --outcome Outcome --ignore Patient name --out x": "'name' is left over. Put \"straight",
    "build ward.csv –outcome Outcome --out x": "Type two hyphens",
    "build ward.csv --outcome Outcome --event Died --ignore Age,Sex --out x": "repeat the option for each",
    "build ward.csv --outcome Pulse --out x": "Did you mean 'Pulse (bpm)'?",
    "build ward.csv --outcome Age --out x": "a column that says what happened",
    "score ward.csv card.json": "Give the card.json that `build` wrote, and then the table",
    "score card.json": "DATA is missing",
}


@pytest.mark.parametrize("command", MISTAKES)
def test_a_usual_mistake_is_told_its_way_out(cli, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (f"{20 + at},F,80,{'Survived' if at % 4 else 'Died'}\n" for at in range(60))
    (tmp_path / "ward.csv").write_text("Age,Sex,Pulse (bpm),Outcome\n" + "".join(rows))
    status, _, err = cli(*shlex.split(command))
    assert status == 2
    assert MISTAKES[command] in err
