import gzip
from datetime import timedelta

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoscore import InputError, read_table
from autoscore.card.description import description_of
from autoscore.data.files.reading import inspect_text

CLEAN = "id,temp °C,oxygen,cost\n007,37.5,None,1234.5\n012,,Masque à réserve,80\n020,38.1,None,2500\n"
EXPECTED = {
    "id": ["007", "012", "020"],
    "temp °C": [37.5, None, 38.1],
    "oxygen": ["None", "Masque à réserve", "None"],
    "cost": [1234.5, 80, 2500],
}
HEADER, BODY = CLEAN.split("\n", 1)
CONTINENTAL = CLEAN.replace(",", ";").replace(".", ",")


def cells(table):
    return {name: [None if pd.isna(cell) else cell for cell in column] for name, column in table.items()}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def call(content, name="table.csv", **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(folder / name, **options)

    return call


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CONTINENTAL,
    "both decimal marks": CONTINENTAL.replace("38,1", "38.1"),
    "thousands points": CONTINENTAL.replace("1234", "1.234").replace("2500", "2.500,0"),
    "thousands spaces": CONTINENTAL.replace("1234", "1\xa0234").replace("2500", "2 500"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("2500", '"2,500"'),
    "sep line": "sep=;\n" + CONTINENTAL,
    "title": "Ward 7, March\n\n" + CLEAN,
    "padded title": "Ward 7,,,\nExported:,2024-03-01,,\n,,,\n" + CLEAN,
    "group names": ",Vital signs,,Money\n" + CLEAN,
    "empty rows": CLEAN.replace("\n012", "\n\n,,,\n  \n012") + ",,,\n\n",
    "notes": CLEAN + "Total,,,3814.5\n\n(3 rows affected)\n",
    "units": HEADER + "\n,(°C),,\n" + BODY,
    "units among dashes": HEADER + "\n-,°C,-,-\n" + BODY,
    "dashes alone": HEADER + "\n,-,---,\n" + BODY,
    "joined files": CLEAN.replace("\n020", f"\n{HEADER}\n020"),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "closing delimiter": CLEAN.replace("\n", ",\n"),
    "closing delimiter on rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "closing delimiter on header": HEADER + ",\n" + BODY,
    "guarded text": CLEAN.replace("007", '="007"').replace("37.5", "'37.5"),
    "NA": CLEAN.replace(",,", ",NA,"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, way):
    assert cells(read(SAVED[way])) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        "",
        "\n \n",
        bytes(range(256)) * 9,
        gzip.compress(CLEAN.encode())[:-20],
        b"PK\x03\x04 and no more",
        CLEAN[:-12],
        CLEAN.replace("012,,", "012,"),
        CLEAN.replace("37.5", "37,5"),
        "a,b,c\n1,2,3\n37,5,80,\n4,5,6\n",
        CLEAN.replace("Masque", '"Masque'),
        "71,80,0\n65,90,1\n",
    ],
    ids=lambda _: "case",
)
def test_a_broken_file_is_refused_with_its_cause(content, refused, tmp_path):
    (tmp_path / "table.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    with refused():
        read_table(tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("firsts", "last", "patients"),
    [
        ("Ann Bob Cy Di Ed Flo", "Total,6,426", 6),
        ("Ann Bob Cy Di Ed Flo", ",Average:,71", 6),
        ("m f m f m f", "TOTAL,,426", 6),
        ("half half half half half half", "total,left,71", 7),
        ("half total half half half half", "total,,71", 7),
    ],
)
def test_a_totals_row_is_told_from_a_patient(read, firsts, last, patients):
    rows = [f"{first},left,71" for first in firsts.split()]
    assert len(read("\n".join(["first,side,age", *rows, last]))) == patients


@pytest.mark.parametrize("name", ["t.parquet", "t.sav", "t.dta", "t.sas7bdat", "t.xpt", "t.xlsx"])
def test_a_damaged_or_absent_file_of_any_kind_is_named(read, tmp_path, name):
    with pytest.raises(InputError, match=name):
        read(bytes(range(256)) * 9, name)
    with pytest.raises(InputError, match="There is no file"):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("temp\n37,5\n38,1\n", {"temp": [37.5, 38.1]}),
        ("temp\n37.5\n\n38\n\n", {"temp": [37.5, None, 38]}),
        ('temp\n""\n', {"temp": [None]}),
        ("oxygen\nNone\nMask, 15 L\nNone\n", {"oxygen": ["None", "Mask, 15 L", "None"]}),
        ("a\nY\n1\n0\n", {"a": ["Y", "1", "0"]}),
        ("a,b\n,\n", {"a": [None], "b": [None]}),
        ("a,b\n", {"a": [], "b": []}),
        ("a,b,c\n1,,\n", {"a": [1], "b": [None], "c": [None]}),
        (",a\n0,5\n1,6\n", {"Unnamed: 0": [0, 1], "a": [5, 6]}),
        (",sex\nA,m\nB,f\n", {"Unnamed: 0": ["A", "B"], "sex": ["m", "f"]}),
        ("0,1,died\n5,6,1\n", {"0": [5], "1": [6], "died": [1]}),
        ("a,b,a\n1,2,1\n", {"a": [1], "b": [2]}),
        ("a,b\n5'10\",1\n6'1\",2\n", {"a": ["5'10\"", "6'1\""], "b": [1, 2]}),
        ('a,b\n"x\n""y""",1\n', {"a": ['x\n"y"'], "b": [1]}),
        ("mode,age\nwalk in,5\nby car,\n", {"mode": ["walk in", "by car"], "age": [5, None]}),
        ("mode,age\nfoot,5\nby car,\n", {"mode": ["foot", "by car"], "age": [5, None]}),
        ("hip,age\npartial,5\ntotal,6\n", {"hip": ["partial", "total"], "age": [5, 6]}),
        ("a,b\n12345678901234567,1\n,2\n", {"a": ["12345678901234567", None], "b": [1, 2]}),
        ("a;b\n1,234;37,5\n2;38\n", {"a": [1.234, 2], "b": [37.5, 38]}),
        ("a;b\n1.025;37.5\n", {"a": [1.025], "b": [37.5]}),
        ('a,b\n"7,500",37.5\n', {"a": [7500], "b": [37.5]}),
        ('a,b\n"<1,000",37.5\n"7,500",38\n', {"a": ["<1000", "7500"], "b": [37.5, 38]}),
        ("a;b\n1,234;37,5\n012;38\n", {"a": ["1.234", "012"], "b": [37.5, 38]}),
        ("a;b\n?;37,5\n5;38\n", {"a": ["?", "5"], "b": [37.5, 38]}),
        ("Age,Vital signs,\n,Pulse,SBP\n71,80,120\n", {"Age": [71], "Pulse": [80], "SBP": [120]}),
    ],
)
def test_small_and_doubtful_tables(read, content, expected):
    assert cells(read(content)) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("text", ["µmol/L", "°C", "é"])
def test_a_lone_symbol_is_not_taken_for_another_script(read, text, encoding):
    assert read(f"a;unit\r\n1;{text}\r\n2;mg/dL\r\n".encode(encoding))["unit"][0] == text


@pytest.mark.parametrize(
    "content",
    [
        "a;b\n1,234;37\n",
        "a;b\n1.234;37\n",
        'a,b\n"1,234","1,2"\n',
        "a\tb\n1,234\t1,2\n",
        'a,b\n1.234,1\n"1,4",2\n',
        "a;b\n1.234;37,5\n987;38\n",
        "a;b\n1,234;1,2\n13,200;3\n",
        "a;b\n1,234;37,5\n2;cough\n",
        'a,b\n"1,234",250.1\n2,E11.9\n',
    ],
)
def test_a_number_that_the_file_leaves_open_needs_the_decimal_mark(read, content):
    with pytest.raises(InputError) as caught:
        read(content)
    assert caught.value.settings == ("decimal",)
    mark, other = (",", ".") if "1,234" in content else (".", ",")
    assert (read(content, decimal=mark)["a"][0], read(content, decimal=other)["a"][0]) == (1.234, 1234)


def test_a_degree_sign_is_not_lost_among_many_digits(read):
    text = "id,Creatinine (µmol/L),Temp (°C)\n" + "1,60,37\n" * 500
    assert list(read(text.encode("cp1252"))) == ["id", "Creatinine (µmol/L)", "Temp (°C)"]


def test_the_encoding_can_be_overruled(tmp_path, refused):
    (tmp_path / "t.csv").write_text("name,age\nŻółć,70\n", "iso8859-2")
    assert read_table(tmp_path / "t.csv", encoding="iso8859-2")["name"][0] == "Żółć"
    for wrong in ("utf-8", "polish"):
        with refused():
            read_table(tmp_path / "t.csv", encoding=wrong)


def test_a_row_of_units_describes_its_columns(read):
    table = read("id,creatinine,temp\ntext,umol/L,(°F)\nA1,60,99\n")
    assert [description_of(column).unit for _, column in table.items()] == ["", "µmol/L", "°F"]


def test_two_different_columns_of_one_name_both_stay(read):
    assert read("a,a\n1,2\n").columns.tolist() == ["a", "a"]


def test_text_columns_keep_their_spelling(read):
    assert cells(read("ICD code,n\n250.10,1\n", text_columns=["icd_code"]))["ICD code"] == ["250.10"]


def test_floats_are_read_exactly(read):
    values = np.random.default_rng(0).normal(size=2000) * 100
    assert read("x\n" + "\n".join(map(repr, values.tolist())))["x"].tolist() == values.tolist()


def test_what_turns_up_late_in_a_long_file_counts(read):
    table = read("a,b,c\n" + '1,2,"x\ny"\n' * 150_000 + "007,??,z\n")
    assert table.iloc[[0, -1]].to_numpy().tolist() == [["1", "2", "x\ny"], ["007", "??", "z"]]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_read_from_the_sheet_with_data(tmp_path):
    rows = [["Ward 7"], [], list(EXPECTED), *map(list, zip(*EXPECTED.values(), strict=True))]
    rows[3][1] = "37,5"
    path = workbook(tmp_path / "w.xlsx", Notes=[["Ask the ward clerk"]], Visits=rows)
    assert cells(read_table(path)) == EXPECTED


def test_of_two_sheets_with_data_the_user_chooses(tmp_path, refused):
    path = workbook(tmp_path / "w.xlsx", May=[["a", "b"], [1, 2]], June=[["a", "b"], [3, 4]])
    with refused():
        read_table(path)
    with refused():
        read_table(path, sheet="Jun")
    assert cells(read_table(path, sheet="june")) == {"a": [3], "b": [4]}


def test_merged_cells_hold_for_each_of_their_rows_and_groups_tell_names_apart(tmp_path):
    book = openpyxl.Workbook()
    for row in [[], [None, "Died", "Triage", None, "Ward"], [None, None, "Pulse", "SBP", "Pulse"]]:
        book.active.append(row)
    book.active.append([None, 1, 80, 120, 90])
    book.active.append([None, None, 81, 121, 91])
    for cells_merged in ("B2:B3", "C2:D2", "B4:B5"):
        book.active.merge_cells(cells_merged)
    book.save(tmp_path / "w.xlsx")
    assert cells(read_table(tmp_path / "w.xlsx")) == {
        "Died": [1, 1],
        "Triage Pulse": [80, 81],
        "SBP": [120, 121],
        "Ward Pulse": [90, 91],
    }


def test_a_stored_number_is_never_taken_for_thousands(tmp_path):
    path = workbook(tmp_path / "w.xlsx", Visits=[["a", "b"], [1.025, "7.500"]])
    assert cells(read_table(path, decimal=",")) == {"a": [1.025], "b": [7500]}


def test_a_workbooks_durations(tmp_path):
    stays = [timedelta(hours=100, minutes=5), None, timedelta(minutes=20)]
    path = workbook(tmp_path / "w.xlsx", Visits=[["id", "stay"], *enumerate(stays)])
    assert cells(read_table(path))["stay"] == stays


def test_a_failed_formula_does_not_pass_for_a_gap(tmp_path):
    path = workbook(tmp_path / "w.xlsx", Visits=[["a", "b"], [1, "#DIV/0!"], [2, "=A3*2"]])
    assert cells(read_table(path))["b"] == ["#DIV/0!", "#NOT CALCULATED"]


def test_parquet(tmp_path):
    path = tmp_path / "visits [1].parquet"
    duckdb.from_df(pd.DataFrame(EXPECTED)).write_parquet(str(path))
    assert cells(read_table(path)) == EXPECTED


def test_spss_labels_and_user_missing_values(tmp_path):
    table = pd.DataFrame(
        {"sex": [1, 2, 9], "pain": [0, 4, 99], "pulse": [80, 999, 90], "note": ["a", "", "b"]}
    )
    labels = {"sex": {1: "Male", 2: "Female", 9: "Unknown"}, "pain": {0: "None", 99: "Not recorded"}}
    pyreadstat.write_sav(
        table, tmp_path / "t.sav", variable_value_labels=labels, missing_ranges={"pulse": [999]}
    )
    assert cells(read_table(tmp_path / "t.sav")) == {
        "sex": ["Male", "Female", "Unknown"],
        "pain": [0, 4, None],
        "pulse": [80, None, 90],
        "note": ["a", None, "b"],
    }


@pytest.mark.parametrize(
    ("name", "write"), [("t.dta", pyreadstat.write_dta), ("t.xpt", pyreadstat.write_xport)]
)
def test_stata_and_sas(tmp_path, name, write):
    write(pd.DataFrame({"temp": [37.5, None, 38]}), tmp_path / name)
    assert cells(read_table(tmp_path / name)) == {"temp": [37.5, None, 38]}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({999: "Haemolysed", -1: "Clotted"}, [None, None, 4, 90]),
        ({90: "90 or older", 999: "999 = Withheld"}, [None, -1, 4, 90]),
        ({-1: "Drowsy", 0: "Calm", 4: "Combative"}, [999, -1, 4, 90]),
    ],
)
def test_a_labelled_code_is_a_gap_unless_it_is_on_the_scale(tmp_path, labels, expected):
    table = pd.DataFrame({"x": [999, -1, 4, 90]})
    pyreadstat.write_sav(table, tmp_path / "t.sav", variable_value_labels={"x": labels})
    assert cells(read_table(tmp_path / "t.sav")) == {"x": expected}


@pytest.mark.parametrize(("form", "stored"), [("DDMMYYS10.", 21979), ("NLDATM20.", 21979 * 86_400)])
def test_sas_dates(tmp_path, form, stored):
    pyreadstat.write_xport(
        pd.DataFrame({"seen": [stored]}), tmp_path / "t.xpt", variable_format={"seen": form}
    )
    assert read_table(tmp_path / "t.xpt")["seen"][0] == pd.Timestamp("2020-03-05")


def test_the_layout_is_found_from_the_start_alone(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(("Ward 7\n\né;b\n" + "é;2\n" * 400_000).encode())[:-9])
    start = inspect_text(tmp_path / "t.csv.gz")
    assert (start.encoding, start.delimiter, start.skip, start.header) == ("utf-8", ";", 2, ["é", "b"])


def test_ktas_as_published(real_data):
    table = read_table(real_data / "raw" / "ktas_as_published.csv")
    assert table.shape == (1267, 24)
    assert table["KTAS duration_min"][:2].tolist() == [5, 3.95]


PIECES = [*"0123456789.,;,,\t\n\n\n\"' -=eaé\r\0\1²", "NA", "1,234", "Total", "sep=", "True", "9" * 20]


@settings(max_examples=200)
@given(st.binary(max_size=40) | st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.booleans())
def test_any_file_gives_a_table_or_our_own_error(read, content, headed):
    try:
        table = read("a,b\n" + content if headed and isinstance(content, str) else content)
    except InputError as error:
        assert "table.csv" in str(error)
    else:
        assert all(table.columns)
