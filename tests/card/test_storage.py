import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoscore import InputError, Scorecard
from tests.card.strategies import cards
from tests.damage import damaged

BY_HAND = '{"items": [{"variable": "pulse", "cuts": [91], "points": [0, 2], "accepted": [0, 350]}]}'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_card_written_by_hand_loads_as_notepad_saves_it(tmp_path, encoding):
    (tmp_path / "card.json").write_text(BY_HAND, encoding=encoding)
    assert Scorecard.load(tmp_path / "card.json").total({"pulse": 91}).item() == 2


@pytest.mark.parametrize(
    "text",
    [
        "pulse,points",
        "[1]",
        BY_HAND.replace("cuts", "cut"),
        BY_HAND.replace('"cuts"', '"cuts": [50], "cuts"'),
        BY_HAND.replace("91", "NaN"),
        BY_HAND.replace("[0, 2]", "[0, 1.2]"),
        BY_HAND.replace('{"items"', '{"format_version": 3, "items"'),
        BY_HAND.replace("[0, 350]", "null"),
        "[" * 100_000,
        " " * 5_000_001,
    ],
    ids=range(10),
)
def test_a_faulty_file_is_refused_by_name(tmp_path, text, refused):
    (tmp_path / "card.json").write_text(text)
    with refused():
        Scorecard.load(tmp_path / "card.json")


def test_a_measurement_in_a_file_must_state_what_it_accepts(tmp_path, refused):
    path = tmp_path / "card.json"
    path.write_text(BY_HAND.replace(', "accepted": [0, 350]', ""))
    with refused():
        Scorecard.load(path)
    path.write_text(BY_HAND.replace("[0, 350]", "[null, null]"))
    assert Scorecard.load(path).total({"pulse": 999}).item() == 2


def test_a_printed_card_is_not_taken_for_its_file(tmp_path, refused):
    (tmp_path / "card.pdf").write_bytes(b"%PDF-1.7\n%\x80\x80\x80\x80")
    with refused():
        Scorecard.load(tmp_path / "card.pdf")


def test_saving_replaces_a_card_but_no_other_file(tmp_path, refused):
    card = Scorecard(**json.loads(BY_HAND))
    card.save(tmp_path / "card.json")
    card.replace(name="Second").save(tmp_path / "card.json")
    assert Scorecard.load(tmp_path / "card.json").name == "Second"
    (tmp_path / "visits.csv").write_text("pulse\n70\n")
    with refused():
        card.save(tmp_path / "visits.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["card.json", "visits.csv"]


def test_the_published_schema_is_the_cards_own(request):
    published = (request.config.rootpath / "docs/card.schema.json").read_text(encoding="utf-8")
    assert json.loads(published) == Scorecard.model_json_schema()


@settings(max_examples=15)
@given(cards())
def test_a_saved_card_follows_the_schema(card):
    assert jsonschema.Draft202012Validator(Scorecard.model_json_schema()).is_valid(json.loads(card.to_json()))


@settings(max_examples=300)
@given(content=st.binary(max_size=30) | cards().flatmap(lambda card: damaged(card.model_dump(mode="json"))))
def test_a_damaged_card_is_refused_or_works(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content, default=str).encode())
    try:
        card = Scorecard.load(path)
    except InputError as error:
        assert "damaged.json" in str(error)
    else:
        assert len(card.explain(dict.fromkeys(card.variables, "1"))) == 1
        assert card.title in str(card)
