from autoscore.export.edge_cases import edge_cases
from tests.export import examples
from tests.export.agreement import some_cards


def test_every_band_gap_and_refusal_is_covered():
    card = examples.ward()
    cases = edge_cases(card)
    for item in card.items:
        refusable = item.kind == "numeric" or item.other is None
        assert set(item.locate(cases[item.variable])) == set(range(item.n_bands + 1 + refusable))
    assert {37.2, 37.299, 37.3, 37.301, 24.999, 25, 45, 45.001} <= set(cases["temp"])
    assert set(cases["expected_total"].dropna()) == set(range(25))


def test_a_patient_named_for_a_total_has_it():
    for card in some_cards(10):
        cases = edge_cases(card).set_index("test_case")["expected_total"].filter(regex="^a total of")
        assert [f"a total of {total}" for total in cases] == list(cases.index) != []
