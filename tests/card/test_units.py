import pytest

from autoscore.card.units import catalogue, convert


@pytest.mark.parametrize(
    ("measurement", "value", "from_unit", "to_unit", "expected"),
    [
        ("lactate", 36.04, "mg/dL", "mmol/L", 4),
        ("glucose", 10, "mmol/l", "mg/dl", 180.16),
        ("creatinine", 176.8, "umol/L", "mg/dL", 2),
        ("creatinine", 20, "mg/L", "mmol/L", 0.1768),
        ("bilirubin", 2, "mg/dL", "µmol/L", 34.2),
        ("albumin", 2.2, "g/dL", "g/L", 22),
        ("sodium", 140, "meq/L", "mmol/L", 140),
        ("white_cells", 12_000, "/uL", "10*9/L", 12),
        ("platelets", 150, "10*3/uL", "x10^9/L", 150),
        ("urea", 60.06, "mg/dL urea", "mmol/L", 10),
        ("urea", 28, "mg/dL BUN", "mmol/L", 10),
        ("urea", 10, "mmol/L", "mg/dL", 60.06),
        ("bun", 10, "mmol/L", "mg/dL", 28),
    ],
)
def test_a_result_is_converted_as_laboratories_do(measurement, value, from_unit, to_unit, expected):
    assert convert(value, from_unit, to_unit, measurement) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("measurement", ["", "albumin", "urea"])
def test_mass_is_not_converted_to_moles_without_knowing_the_substance(measurement, refused):
    with refused():
        convert([90], "mg/dL", "mmol/L", measurement)


@pytest.mark.parametrize("known", catalogue().values(), ids=catalogue())
def test_every_unit_of_a_measurement_accepts_the_same_patients(known):
    for scale in known.scales:
        low, high = known.in_unit(known.scales[0].accepted, scale.unit)
        assert scale.accepted == pytest.approx((low, high), abs=0.01 * high)
        assert scale.accepted[0] <= scale.typical[0] < scale.typical[1] <= scale.accepted[1]


def test_mass_and_molar_results_do_not_share_a_loinc_code():
    assert [catalogue()["creatinine"].loinc(unit) for unit in ("mg/dl", "µmol/L", "")] == ["2160-0", "", ""]
