from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from autoscore import InputError
from autoscore.card.schema import read_toml
from autoscore.cohort.layout import SHIPPED, load_layout, shipped_layout
from tests.cohort.hospital import Hospital
from tests.damage import damaged


def layouts(name):
    return damaged(
        read_toml(shipped_layout(name)), ["visit_id", "time", "hours", "icu", "visits", "name", "unit"]
    )


@settings(max_examples=100)
@given(
    st.binary(max_size=40)
    | st.sampled_from(SHIPPED).flatmap(layouts).map(lambda each: tomli_w.dumps(each).encode())
)
def test_only_input_errors_come_out_of_a_damaged_layout(content):
    with TemporaryDirectory() as folder:
        Path(folder, "layout.toml").write_bytes(content)
        try:
            assert load_layout(Path(folder, "layout.toml")).visits.visit
        except InputError as error:
            assert "layout.toml" in str(error)


@settings(max_examples=10)
@given(layouts("simulated"))
def test_a_damaged_layout_links_or_is_refused(layout):
    with TemporaryDirectory() as folder, suppress(InputError):
        hospital = Hospital(Path(folder))
        hospital.layout = layout
        assert len(hospital.link()) <= 3


@pytest.mark.parametrize(
    ("section", "change"),
    [
        ("visits", {"arival": "x"}),
        ("visits", {"arrival": "arival_time"}),
        ("visits", {"file": "attendances"}),
        ("visits", {"left": ["admitted"]}),
        ("visits", {"other": {"age": "complaint"}}),
        ("visits", {"other": {"outcome_x": "complaint"}}),
        ("moves", {"icu": []}),
    ],
)
def test_a_mistake_in_the_layout_is_named(hospital, section, change, refused):
    hospital.layout[section] |= change
    with refused():
        hospital.link()


def test_an_unknown_layout_lists_the_shipped_ones(refused):
    with refused():
        load_layout("mimic")


def test_names_values_and_paths_stay_text(tmp_path, clean):
    hospital = Hospital(tmp_path / "St John's [2020]* {a,b} x=1")
    odd = "it's {0}\\ -- )"
    hospital.edit("visits", "triage_level", odd)
    hospital.edit("visits", "Admitted", odd)
    hospital.edit("lab_results", "CREA", odd)
    hospital.edit("treatments", "CEFTRIAXONE", odd)
    hospital.layout["visits"] |= {"triage_level": odd, "admitted": [odd]}
    hospital.layout["measurements"][1]["measures"]["creatinine"] = odd
    hospital.layout["treatments"][0]["kinds"]["antibiotic"] = [odd]
    assert hospital.link().equals(clean)
