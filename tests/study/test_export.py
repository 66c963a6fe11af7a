import csv
import runpy

import pytest

from autoscore import Scorecard, export_card, published
from tests.export import examples

STARTS = {
    "card.pdf": b"%PDF",
    "card.html": b"<!doctype html>",
    "card.xlsx": b"PK",
    "card.sql": b"--",
    "card.mjs": b"//",
    "card.py": b"#",
    "card.fhir.json": b'{\n  "resourceType": "Questionnaire"',
    "card.MD": b"# Ward",
}


@pytest.fixture
def saved(tmp_path):
    examples.ward().replace(items=examples.WARD_ITEMS[2:5]).save(tmp_path / "ward.json")
    return tmp_path / "ward.json"


@pytest.mark.parametrize("name", STARTS)
def test_the_format_follows_the_suffix(cli, saved, tmp_path, name):
    status, out, _ = cli("export", saved, "--out", tmp_path / "new" / name)
    assert (status, name in out) == (0, True)
    assert (tmp_path / "new" / name).read_bytes().startswith(STARTS[name])


@pytest.mark.parametrize("name", STARTS)
def test_a_card_with_one_band_and_nothing_else_is_exported(tmp_path, name):
    card = Scorecard(items=[{"variable": "x", "cuts": [], "points": [0]}])
    assert export_card(card, tmp_path / name, test_patients=True)[0].stat().st_size > 200


def test_a_published_score_is_exported_by_its_name(cli, tmp_path):
    assert cli("export", "news2", "--out", tmp_path / "named.py")[0] == 0
    [of_card] = export_card(published("news2").card, tmp_path / "card.py")
    [of_score] = export_card(published("news2"), tmp_path / "score.py")
    assert (tmp_path / "named.py").read_bytes() == of_card.read_bytes() == of_score.read_bytes()


@pytest.mark.parametrize("card", ["shock_index", 7])
def test_what_is_not_a_card_is_named(tmp_path, card, refused):
    with refused():
        export_card(card, tmp_path / "score.js")


def test_an_unknown_format_is_refused(saved, tmp_path, refused):
    with refused():
        export_card(saved, tmp_path / "card.pdf", to="word")


def test_javascript_comes_with_its_types(tmp_path):
    files = export_card(examples.timed(), tmp_path / "score.js")
    assert [file.name for file in files] == ["score.js", "score.d.ts"]
    assert 'risk: { "7": number, "30": number, "182.5": number } | null;' in files[1].read_text("utf-8")


@pytest.mark.parametrize("card", [examples.ward(), examples.by_hand(), examples.awkward()], ids=range(3))
def test_the_test_patients_check_an_export(tmp_path, card):
    module, cases = export_card(card, tmp_path / "score.py", test_patients=True)
    score = runpy.run_path(str(module))["score"]
    with cases.open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    totals = [score(dict(zip(card.variables, row[1:], strict=False)))["total"] for row in rows]
    assert ["" if total is None else str(total) for total in totals] == [
        row[len(card.items) + 1] for row in rows
    ]


@pytest.mark.parametrize(
    "options",
    ["card.docx", "card.pdf --to html", "card.html --layout chart", "ward.json --to fhir"],
)
def test_a_mistake_is_explained_and_writes_nothing(cli, saved, monkeypatch, options, snapshot):
    monkeypatch.chdir(saved.parent)
    before = saved.read_bytes()
    status, _, error = cli("export", saved, "--out", *options.split())
    assert (status, error) == snapshot
    assert list(saved.parent.iterdir()) == [saved] and saved.read_bytes() == before


def test_an_export_replaces_its_own_file_but_not_an_edited_one(saved, tmp_path, refused):
    export_card(saved, tmp_path / "score.sql")
    [query] = export_card(saved, tmp_path / "score.sql", dialect="sqlserver")
    assert "CROSS APPLY" in query.read_text("utf-8")
    query.write_text("mine")
    with refused():
        export_card(saved, query)
