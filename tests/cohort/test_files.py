"""Files as people save them give the same cohort as clean ones."""

import gzip
import re

import duckdb
import pandas as pd
import pytest

from autoscore import InputError, build_cohort


def european(text):
    text = re.sub(
        r"(\d{4})-(\d\d)-(\d\d)", r"\3.\2.\1", re.sub(r"(;\d+)\.(\d)", r"\1,\2", text.replace(",", ";"))
    )
    return text.replace("Medical ward", "Médecine générale").replace("\n", "\r\n")


def loud_header(text):
    header, rest = text.split("\n", 1)
    return header.upper().replace("_", " ") + "\n" + rest


SAVED = {
    "european": lambda text: european(text).encode("cp1252"),
    "unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "title rows": lambda text: ("Extract for the audit\nPrinted on Monday\n\n" + loud_header(text)).encode(
        "utf-8-sig"
    ),
    "padded": lambda text: (text.replace(",", " , ") + "\n\n").encode(),
    "quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text).replace(",,", ",NULL,").encode(),
    "footer": lambda text: (text + "\nEnd of report\n").encode(),
    "trailing commas": lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1).encode(),
}


def linked(folder, stage="all"):
    with build_cohort(folder, folder / "layout.toml") as cohort:
        return cohort.table(stage).set_index("visit_id")


@pytest.mark.parametrize("way", SAVED)
def test_text_files(hospital, clean, way):
    hospital.only("deaths", "measurements")
    hospital.tables["deaths"].append("unknown,2020-01-25 09:00")
    hospital.layout["day_first"] = True
    folder, _ = hospital.write()
    for path in folder.glob("*.csv"):
        path.write_bytes(SAVED[way](path.read_text("utf-8")))
    found = linked(folder, "ed").drop(columns=["outcome_revisit_72h"])
    assert {"ed_albumin_last", "temperature_c", "outcome_death_7d"} <= set(found)
    pd.testing.assert_frame_equal(found, clean[found.columns])


def test_times_in_utc_are_pointed_out(hospital):
    hospital.only()
    hospital.edit("visits", "2020-01-20 10:00", "2020-01-20T10:00:00Z")
    assert hospital.link().loc["v1", "arrival_hour"] == 10
    assert "visits.csv has times in UTC" in hospital.said


def test_parquet_compressed_and_excel_files(hospital, clean, refused):
    folder, _ = hospital.write()
    duckdb.read_csv(str(folder / "vital_signs.csv")).write_parquet(str(folder / "Vital_Signs.parquet"))
    (folder / "visits.csv.gz").write_bytes(gzip.compress((folder / "visits.csv").read_bytes()))
    stays = pd.read_csv(folder / "admissions.csv", dtype={"patient_id": str}, parse_dates=["admit_time"])
    stays.to_excel(folder / "admissions.xlsx", index=False)
    with refused():
        linked(folder)
    for name in ("vital_signs", "visits", "admissions"):
        (folder / f"{name}.csv").unlink()
    pd.testing.assert_frame_equal(linked(folder), clean)


def test_mixed_spellings_of_dates_are_read_and_counted(hospital, clean):
    hospital.edit("visits", "2020-01-20 14:00", "2020-01-20 02:00 PM")
    hospital.edit("visits", "2020-01-20 10:00", "20/01/20 10:00")
    hospital.edit("visits", "2020-03-01 02:00", "01/03/2020 02:00")
    hospital.edit("visits", "2020-03-01 03:00", "1 Mar 2020 3:00 am")
    hospital.edit("visits", "2020-03-01 07:00", "2020-03-01T07:00:00.000+01:00")
    assert hospital.link().equals(clean)
    assert "visits.csv, column 'arrival_time': read 3 dates in other spellings" in hospital.said


@pytest.mark.parametrize("date", ["01/03/2020 02:00", "yesterday"])
def test_a_date_that_is_unclear_is_refused_by_name(hospital, date, refused):
    hospital.edit("visits", "2020-03-01 02:00", date)
    with refused():
        hospital.link()


def test_identifiers_saved_as_decimals_still_link(hospital, clean):
    hospital.edit("visits", ",a1,", ",123.0,")
    for table in ("admissions", "ward_moves"):
        hospital.edit(table, "a1,", "123,")
    assert hospital.link().equals(clean)


@pytest.mark.parametrize("name", ["deaths.csv", "deaths.parquet", "deaths.csv.gz", "deaths.xlsx"])
@pytest.mark.parametrize("content", [b"", b"\x00\x01\xff\xfe garbage"])
def test_a_broken_file_is_refused_by_name(hospital, name, content):
    hospital.only("deaths")
    del hospital.tables["deaths"]
    folder, _ = hospital.write()
    (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        linked(folder)


def test_a_point_among_decimal_commas_sets_off_thousands_if_the_layout_says_so(hospital):
    hospital.only("measurements")
    hospital.edit("lab_results", "CREA,150", "CREA,THOUSAND")
    hospital.edit("lab_results", "K,5.1", "K,5.125")
    hospital.layout |= {"day_first": True, "decimal": ","}
    folder, _ = hospital.write()
    results = folder / "lab_results.csv"
    results.write_text(european(results.read_text("utf-8")).replace("THOUSAND", "1.234"), "utf-8")
    assert linked(folder).loc["v1", ["ed_creatinine_first", "ed_potassium_last"]].tolist() == [1234, 5.125]


def test_a_row_whose_cells_have_shifted_is_refused_even_if_its_last_is_empty(hospital, refused):
    hospital.only("measurements")
    hospital.edit("vital_signs", "38.1,95,yes,C", "38,1,95,yes,")
    with refused():
        hospital.link()


def test_the_layout_settles_a_decimal_mark_that_the_column_leaves_open(hospital, refused):
    hospital.only("measurements")
    hospital.tables["lab_results"][1:] = ['v1,2020-01-20 10:30,2020-01-20 11:30,CREA,"1,234",umol/L']
    with refused():
        hospital.link()
    hospital.layout["decimal"] = "."
    assert hospital.link().loc["v1", "ed_creatinine_first"] == 1234


@pytest.mark.parametrize(("encoding", "stated"), [("utf-8", False), ("utf-16", False), ("cp437", True)])
def test_text_is_decoded_as_in_any_other_table(hospital, encoding, stated):
    hospital.only()
    hospital.edit("visits", "ambulance", "Rettungswagen überführt")
    hospital.layout |= {"encoding": encoding} if stated else {}
    folder, _ = hospital.write()
    (folder / "visits.csv").write_text((folder / "visits.csv").read_text("utf-8"), encoding)
    assert linked(folder).loc["v1", "arrival_mode"] == "Rettungswagen überführt"
