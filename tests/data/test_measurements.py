import numpy as np
import pandas as pd
import pytest

from autoscore.card.errors import RefusedValueWarning
from autoscore.data.columns import Declared
from tests.data.wards import ROWS, check, check_with, draw, fit, spread, ward

PULSES, TEMPERATURES, AGES = spread(85, 15), spread(37, 0.6, 1), spread(60, 12).clip(18)


@pytest.mark.parametrize(
    ("name", "values", "measurement", "unit"),
    [
        ("Tympanic temp (°C)", TEMPERATURES, "temp_c", "°C"),
        ("Oral temperature", spread(98.6, 1, 1), "temp_c", "°F"),
        ("Radial pulse", PULSES, "heart_rate", "beats/min"),
        ("Heart rate (beats per minute)", PULSES, "heart_rate", "beats/min"),
        ("Pulse, day 1", PULSES, "heart_rate", "beats/min"),
        ("Pulse (BPM) at triage", PULSES, "heart_rate", "beats/min"),
        ("Heart Rate (b/min)", PULSES, "heart_rate", "beats/min"),
        ("SpO₂ (%)", spread(95, 2).clip(max=100), "spo2", "%"),
        ("SBP (mm/Hg)", spread(130, 20), "sbp", "mmHg"),
        ("Temp (Cel)", TEMPERATURES, "temp_c", "°C"),
        ("GCS (3-15)", spread(14, 2).clip(max=15), "gcs", ""),
        ("Creatinine (micromol/L)", spread(90, 15), "creatinine", "µmol/L"),
        ("WBC (cells/mm3)", spread(9000, 2000), "white_cells", "/µL"),
        ("Ejection fraction", spread(55, 8), "", ""),
        ("apgar_1_min", spread(7, 1), "", ""),
        ("Resps", spread(18, 3), "resp_rate", "breaths/min"),
        ("O2 sats %", spread(95, 2).clip(max=100), "spo2", "%"),
        ("SpO2 on room air", spread(95, 2).clip(max=100), "spo2", "%"),
        ("Sitting BP, systolic", spread(130, 20), "sbp", "mmHg"),
        ("Age in years at admission", AGES, "age", "years"),
        ("Serum albumin g/L", spread(36, 5), "albumin", "g/L"),
        ("ed_albumin_last", spread(3.6, 0.5, 1), "albumin", "g/dL"),
        ("Creatinine (umol/L)", spread(90, 15), "creatinine", "µmol/L"),
        ("Creatinine (mg/dL)", spread(9, 2, 1), "creatinine", "mg/dL"),
        ("Na+ mEq/L", spread(138, 4), "sodium", "mEq/L"),
        ("K (mmol/L)", spread(4.2, 0.5, 1), "potassium", "mmol/L"),
        ("White cell count x10^9/L", spread(9, 2, 1), "white_cells", "10^9/L"),
        ("Platelet count (/uL)", spread(250_000, 50_000, -3), "platelets", "/µL"),
        ("Urea nitrogen (mg/dL)", spread(20, 4), "bun", "mg/dL"),
        ("BUN", spread(20, 4), "bun", "mg/dL"),
        ("BUN", spread(20, 4, 1), "bun", ""),
        ("crp_mg_l", spread(10, 2), "crp", "mg/L"),
        ("CRP", spread(10, 2), "crp", ""),
        ("Hb", spread(8.5, 1, 1), "haemoglobin", ""),
    ],
)
def test_a_measurement_is_known_under_an_everyday_header(name, values, measurement, unit):
    column, _ = check_with(name, values[::-1])
    assert (column.measurement, column.unit) == (measurement, unit)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Pulse pressure", spread(55, 10)),
        ("Fetal heart rate (bpm)", spread(140, 10)),
        ("Room temp", TEMPERATURES),
        ("Urine sodium", spread(130, 10)),
        ("Change in creatinine", spread(60, 10)),
        ("Age at diagnosis", AGES),
        ("age_day", AGES),
        ("Gestational age", spread(38, 2)),
        ("ed_lactate_count", draw([1, 2, 3])),
        ("wbc_count", draw([0, 1, 2, 3])),
        ("HbA1c", spread(12, 1, 1)),
        ("Albumin (g/L)", spread(3.6, 0.5, 1)),
        ("lactate", spread(0, 1, 2)),
        ("k", draw([3, 4, 5])),
    ],
)
def test_what_only_sounds_like_a_measurement_is_none(name, values):
    assert check_with(name, values)[0].measurement == ""


def test_the_user_has_the_last_word():
    X, y = ward()
    table = X.assign(Kreatinin=spread(90, 15), puls=PULSES)
    declared = {
        "Kreatinin": Declared(measurement="creatinine"),
        "puls": Declared(vital="heart_rate"),
        "pulse": Declared(measurement="none"),
    }
    found = {each.name: (each.measurement, each.unit) for each in check(table, y, declared=declared).columns}
    assert [found[name] for name in declared] == [
        ("creatinine", "µmol/L"),
        ("heart_rate", "beats/min"),
        ("", ""),
    ]


@pytest.mark.parametrize(
    ("name", "values", "very_sick", "slip"),
    [
        ("Serum albumin g/L", spread(36, 5), 11, 220),
        ("Tympanic temp (°C)", TEMPERATURES, 24, 98.6),
        ("Radial pulse", PULSES, 280, 1200),
        ("Skin temp (°C)", spread(33, 1, 1), 20, 91.4),
        ("Ejection fraction (%)", spread(55, 8), 8, 550),
        ("Change in weight (%)", spread(20, 4), -30, 1e6),
        ("osmolality", spread(290, 10), 450, 2900),
        ("alt", np.exp(spread(3.2, 0.5, 2)).round(), 10_000, 1e6),
        ("n_visits", draw([0, 1, 2]), 300, -1),
    ],
)
def test_a_very_sick_patient_is_accepted_and_a_slip_is_not(name, values, very_sick, slip):
    low, high = check_with(name, values)[0].accepted
    assert low <= very_sick <= high
    assert not low <= slip <= high
    assert not {low, high} - {0} & set(values)


def test_a_card_refuses_an_albumin_with_a_nought_too_many():
    _, y = ward()
    card = fit(pd.DataFrame({"Serum albumin": spread(38, 4) - 5 * y}), y).card_
    with pytest.warns(RefusedValueWarning):
        assert card.total(pd.DataFrame({"Serum albumin": [22, 220]})).isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("name", "values", "decimals"),
    [
        ("Age (years)", spread(60, 12, 3), 0),
        ("Age (years)", np.linspace(0.01, 0.99, ROWS).round(3) + 0.6, 1),
        ("heart_rate_mean", spread(85, 15, 9), 0),
        ("temp_mean", spread(37, 0.6, 3), 1),
        ("marker", spread(37, 0.6, 3), 3),
    ],
)
def test_a_known_measurement_is_printed_as_it_is_charted(name, values, decimals):
    assert check_with(name, values)[0].decimals == decimals


def test_text_that_few_patients_have_is_not_quoted(snapshot):
    cells = PULSES.astype(object)
    cells[:12], cells[12] = "irregular", "ask Mrs Tan"
    assert check_with("hr", cells)[1] == snapshot
