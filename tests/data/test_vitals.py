import numpy as np
import pandas as pd
import pytest

from autoscore.data.columns import Declared
from autoscore.data.vitals import find_vitals, standard_vitals
from tests.data.wards import spread


@pytest.mark.parametrize(
    ("name", "values", "found"),
    [
        ("HR (bpm)", spread(85, 15), {"heart_rate": "beats/min"}),
        ("triage_o2sat", spread(95, 2).clip(max=100), {"spo2": "%"}),
        ("SpO2", spread(0.95, 0.02, 2).clip(max=1), {"spo2": "fraction"}),
        ("BT", spread(98.6, 1, 1), {"temp_c": "°F"}),
        ("sysBP", spread(55, 8), {"sbp": "mmHg"}),
        ("oxygen", [0] + [1] * 19, {"on_oxygen": ""}),
        ("oxygen", [1], {"on_oxygen": ""}),
        ("spo2", [1], {"spo2": "%"}),
        ("hr", np.arange(24), {}),
        ("RR", spread(800, 100), {}),
        ("pulse", spread(0, 1, 2), {}),
        ("Age (months)", spread(30, 5), {}),
        ("pulse_pressure", spread(50, 5), {}),
        ("loc", ["ward", "theatre"], {}),
    ],
)
def test_a_vital_sign_needs_both_its_name_and_its_values(name, values, found):
    assert {key: vital.unit for key, vital in find_vitals(pd.DataFrame({name: values})).items()} == found


def test_the_latest_value_is_preferred_to_an_extreme():
    table = pd.DataFrame({"hr_max": [120, 130], "hr_last": [80, 90]})
    assert find_vitals(table)["heart_rate"].column == "hr_last"


def test_vital_signs_come_in_standard_units_without_impossible_values():
    table = pd.DataFrame(
        {"temp": [100.4, 98.6, -999], "oxygen": ["None", "Mask", ""], "AVPU": ["alert", "Pain", None]}
    )
    standard = standard_vitals(table)
    assert standard[:2].to_dict("list") == {"temp_c": [38, 37], "on_oxygen": [0, 1], "acvpu": ["A", "P"]}
    assert standard.iloc[2].isna().all()


def test_mixed_temperatures_are_converted_row_by_row():
    assert standard_vitals(pd.DataFrame({"temp": [37, 100.4] * 5}))["temp_c"].tolist() == [37, 38] * 5


def test_a_declared_vital_sign_may_have_any_name_and_unit():
    declared = {"druck": Declared(vital="sbp", unit="kPa")}
    assert standard_vitals(pd.DataFrame({"druck": [16]}), declared)["sbp"][0] == pytest.approx(120, abs=0.1)
