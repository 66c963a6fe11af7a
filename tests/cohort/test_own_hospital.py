"""An extract with its own names, units and habits: semicolons, days first, and some dates without times."""

import pytest

from autoscore import build_cohort
from tests.cohort.hospital import cells

TABLES = {
    "attendances": """Case;MRN;Arrived;Left ED;Outcome
        A1;01;01/03/2024 10:00;01/03/2024 14:00;Home
        B1;02;01/03/2024 09:00;01/03/2024 11:00;Home
        B2;02;01/03/2024 20:00;01/03/2024 23:00;Ward
        B3;02;05/03/2024 20:00;05/03/2024 23:00;Ward
        C1;03;13/03/2024 08:00;13/03/2024 12:00;Home
        D1;04;14/03/2024 08:00;14/03/2024 12:00;Ward
        E1;05;01/04/2024 08:00;01/04/2024 12:00;Home
        E2;05;01/05/2024 08:00;01/05/2024 08:00;Died
        B4;02;20/06/2024 20:00;20/06/2024 23:00;Home""",
    "spells": """Spell;MRN;Case;In;Out;How
        S1;02;B2;01/03/2024;05/03/2024;alive
        S2;02;B3;05/03/2024;07/03/2024;alive
        S3;04;D1;14/03/2024;;dead""",
    "deaths": """MRN;Date
        01;03/03/2024
        03;13/03/2024 00:00
        09;20/03/2024 11:30""",
    "labs": """MRN;Taken;Back;Test;Value;Unit
        01;01/03/2024 10:30;01/03/2024;CRP;5,5;mg/dL
        02;01/03/2024 09:30;01/03/2024 10:00;CRP;1,5;mg/dL
        02;01/03/2024 20:30;01/03/2024 21:00;CRP;12,0;
        03;13/03/2024 08:30;2024-03-13;CRP;3;mg/L""",
    "codes": """Case;Code
        B1;I25,2
        B2;C50.9, C78.7""",
}
LAYOUT = """
day_first = true
follow_up_ends = 2024-12-31
deaths = { file = "deaths", patient = "MRN", time = "Date" }
diagnoses = [{ file = "codes", visit = "Case", code = "Code", icd = 10 }]

[visits]
file = "attendances"
visit = "Case"
patient = "MRN"
arrival = "Arrived"
departure = "Left ED"
disposition = "Outcome"
admitted = "Ward"
discharged = "Home"
died = "Died"

[admissions]
file = "spells"
admission = "Spell"
patient = "MRN"
visit = "Case"
start = "In"
end = "Out"
status = "How"
died = "dead"

[[measurements]]
file = "labs"
patient = "MRN"
time = "Taken"
available = "Back"
name = "Test"
value = "Value"
unit = "Unit"
measures = { crp = "CRP" }
"""


def link(folder, layout=LAYOUT, stage="all"):
    for name, text in TABLES.items():
        (folder / f"{name}.csv").write_text(text.replace("\n        ", "\n"), "utf-8")
    (folder / "layout.toml").write_text(layout, "utf-8")
    with build_cohort(folder, folder / "layout.toml", outcomes=["death_48h"]) as cohort:
        return cohort.table(stage).set_index("visit_id")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return link(tmp_path_factory.mktemp("own"))


def test_an_admission_dated_today_is_not_the_history_of_this_mornings_visit(table):
    assert cells(table["admissions_30d"], "B1", "B2", "B3") == [0, 0, 1]


def test_a_readmission_on_the_day_of_discharge_counts(table):
    assert cells(table["outcome_readmission_30d"], "B2", "B3") == [1, 0]


def test_a_date_of_death_among_times_does_not_put_the_death_before_that_days_visit(table):
    assert cells(table.loc["C1"], "outcome_death_2d", "outcome_inpatient_death") == [1, 0]


def test_a_death_dated_on_the_last_day_counts_in_days_and_is_unknown_in_hours(table):
    assert cells(table.loc["A1"], "outcome_death_2d", "outcome_death_48h") == [1, None]


def test_a_death_on_the_ward_with_no_date_is_not_given_one(table):
    names = ("outcome_inpatient_death", "outcome_death_2d", "outcome_long_stay")
    assert cells(table.loc["D1"], *names) == [1, None, None]


def test_a_death_in_the_department_is_the_outcome_of_earlier_visits_and_windows_hold_their_edge(table):
    assert cells(table.loc["E1"], "outcome_death_7d", "outcome_death_30d") == [0, 1]
    assert table.loc["E2", "visits_30d"] == 1


def test_a_result_with_only_a_date_waits_for_the_end_of_that_day(table):
    assert cells(table["ed_crp_last"], "A1", "C1", "B1") == [None, None, 15]


def test_a_result_with_no_unit_is_not_taken_to_be_in_ours(table, tmp_path, refused):
    assert table.loc["B2", "ed_crp_count"] == 0
    with refused():
        link(tmp_path, LAYOUT.replace('unit = "Unit"', ""))
    with refused():
        link(tmp_path, LAYOUT.replace("crp =", "marker ="))


def test_every_code_in_a_cell_counts(table):
    assert cells(table.loc["B4"], "charlson_index", "elixhauser_index") == [1 + 6, 12]


def test_without_times_of_departure_codes_still_count_and_the_ed_stage_is_refused(tmp_path, refused):
    layout = LAYOUT.replace('departure = "Left ED"', "")
    table = link(tmp_path, layout)
    assert cells(table["charlson_myocardial_infarction"], "B2", "B3") == [0, 1]
    assert "outcome_revisit_72h" not in table
    with refused():
        link(tmp_path, layout, "ed")
