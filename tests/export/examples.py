"""Invented cards that stretch the exports."""

from autoscore import Scorecard
from tests.card.strategies import AWKWARD, LEVELS, with_risks

COMPLAINTS = [
    f"{site} {trouble}"
    for site in ("Abdominal", "Chest", "Back", "Head", "Limb", "Eye", "Ear", "Throat")
    for trouble in ("pain", "injury", "swelling", "bleeding", "infection")
]

ACTIONS = [
    {"lowest": 0, "highest": 4, "name": "Low", "action": "Usual care. Repeat within 4 hours."},
    {"lowest": 5, "highest": 9, "name": "Raised", "action": "Tell the nurse in charge. Repeat every hour."},
    {"lowest": 10, "name": "High", "action": "Senior review within 15 minutes."},
]


def measurement(variable, label, unit, cuts, points, accepted=(None, None), **more):
    fields = {"decimals": 0, "missing": 0, "accepted": accepted} | more
    return {"variable": variable, "label": label, "unit": unit, "cuts": cuts, "points": points, **fields}


WARD_ITEMS = [
    measurement("age", "Age", "years", [45, 65, 80], [0, 2, 4, 5], (0, 120), missing=2),
    measurement("pulse", "Heart rate", "beats/min", [50, 100, 120], [2, 0, 1, 3], (0, 350)),
    measurement("sbp", "Systolic pressure", "mmHg", [80, 100, 110, 200], [6, 3, 1, 0, 2], (0, 350)),
    measurement("temp", "Temperature", "°C", [35.5, 37.3, 39], [3, 0, 1, 2], (25, 45), decimals=1),
    {"variable": "oxygen", "label": "On oxygen", "groups": [["no"], ["yes"]], "points": [0, 3], "missing": 0},
    {
        "variable": "arrival",
        "label": "Arrived by",
        "groups": [["Walk-in", "Car"], ["Ambulance"]],
        "points": [0, 4],
        "other": 1,
        "missing": 1,
    },
]


def fitted(items, outcome=None, **fields):
    return with_risks(Scorecard(items=items, outcome=outcome or {"label": "Admission to hospital"}, **fields))


def ward(**fields):
    about = {"name": "Ward admission score", "population": "Adults at emergency triage (simulated)"}
    return fitted(WARD_ITEMS, **about | {"threshold": {"total": 10}, "actions": ACTIONS} | fields)


def graded():
    return ward(
        outcome={"kind": "ordinal", "label": "Disability", "grades": ["None", "Mild", "Severe", "Dead"]}
    )


def timed():
    outcome = {"kind": "survival", "label": "Death", "horizons": [7, 30, 182.5], "time_unit": "days"}
    return ward(outcome=outcome, actions=[])


def bedside(**fields):
    """Every kind of item, halves and negatives, optional inputs, danger signs and `applies_to`."""
    items = [
        WARD_ITEMS[1],
        {
            "variable": "shock",
            "label": "Shock index",
            "ratio": ["pulse", "sbp"],
            "cuts": [0.9],
            "points": [0, 1.5],
        }
        | {"missing": 0},
        {
            "variable": "history",
            "count": [{"variable": "cancer", "levels": ["yes"]}, {"variable": "age", "at_least": 65}],
            "cuts": [1, 2],
            "points": [0, 1, 2],
            "missing": 1,
        },
        {
            "variable": "breathing",
            "highest": [
                {"variable": "spo2", "at_most": 95, "points": 1},
                {
                    "all": [{"variable": "spo2", "at_most": 93}, {"variable": "oxygen", "levels": ["yes"]}],
                    "points": 3,
                },
            ],
            "missing": 0,
        },
        {"variable": "other_cause", "groups": [["no"], ["yes"]], "points": [0, -2], "missing": 0},
    ]
    inputs = [
        {
            "variable": "sbp",
            "label": "Systolic pressure",
            "unit": "mmHg",
            "decimals": 0,
            "accepted": [0, 350],
        },
        {"variable": "cancer", "label": "Cancer", "levels": ["no", "yes"]},
        {"variable": "age", "label": "Age", "unit": "years", "decimals": 0, "accepted": [0, 120]},
        {
            "variable": "spo2",
            "label": "SpO2",
            "unit": "%",
            "decimals": 0,
            "accepted": [0, 100],
            "loinc": "59408-5",
            "unknown": ["999", "no trace"],
        },
        {"variable": "oxygen", "label": "On oxygen", "levels": ["no", "yes"], "optional": True},
        {
            "variable": "acvpu",
            "label": "Consciousness",
            "levels": ["A", "C", "V", "P", "U"],
            "unknown": ["9"],
        },
        {"variable": "gcs", "label": "GCS", "decimals": 0, "accepted": [3, 15]},
    ]
    signs = [
        {"variable": "pulse", "at_most": 40},
        {"variable": "acvpu", "levels": ["V", "P", "U"]},
        {"variable": "gcs", "at_most": 12},
    ]
    actions = [
        {"lowest": -2, "highest": 4.5, "name": "Low", "action": "Usual care."},
        {"lowest": 5, "name": "High"},
    ]
    about = {"inputs": inputs, "danger_signs": signs, "applies_to": {"variable": "age", "at_least": 16}}
    return fitted(items, **about | {"threshold": {"total": 5}, "actions": actions} | fields)


# A patient with no points and no sign on `bedside`, in its required columns.
WELL_AT_BEDSIDE = {"pulse": 70, "sbp": 120, "cancer": "no", "age": 40, "spo2": 98, "other_cause": "no"}


def deepest():
    """Conditions nested as far as a card allows, which strains a parser's stack."""
    condition = {"variable": "a", "at_least": 1, "otherwise": {"variable": "b", "levels": ["yes"]}}
    ratio = {"ratio": ["a", "c"], "above": 1, "below": 3}
    for _ in range(3):
        condition = {"count": [ratio, condition], "at_least": 1}
    inputs = [
        {"variable": "a", "optional": True},
        {"variable": "b", "levels": ["no", "yes"]},
        {"variable": "c"},
    ]
    item = {
        "variable": "deep",
        "count": [ratio, condition],
        "cuts": [1, 2],
        "points": [0, 2, 5],
        "missing": 1,
    }
    return Scorecard(items=[item], inputs=inputs, danger_signs=[condition])


def by_hand():
    items = [
        {**item, "missing": None} | ({"rounding": "nearest"} if "cuts" in item else {}) for item in WARD_ITEMS
    ]
    return Scorecard(name="Written by hand", items=items, actions=ACTIONS)


def crowded():
    """Twelve items with long, accented labels, 40 grouped complaints, and about 100 points."""
    groups = [COMPLAINTS[start::4] for start in range(4)]
    complaint = {"variable": "complaint", "groups": groups, "points": [0, 4, 9, 12], "other": 4, "missing": 4}
    labels = [
        "Fréquence respiratoire à l’arrivée aux urgences",
        "Größte Kreatininkonzentration",
        "Частота пульса",
    ]
    labels += ["n_inpatient_admissions_previous_year", "Lactate"]
    more = [
        measurement(f"x{at}", label, "µmol/L", [1.5, 20, 100.4, 1234, 2000], [0, 2, 5, 7, 11, 13], decimals=1)
        for at, label in enumerate(labels)
    ]
    return fitted([*WARD_ITEMS, complaint, *more], threshold={"total": 40})


def awkward():
    """Text that means something in one format or another, in every place that takes text."""
    text = " ".join(AWKWARD[:6])
    groups = [[level] for level in AWKWARD]
    items = [
        {"variable": text, "groups": groups, "points": list(range(len(groups))), "missing": 0},
        measurement("__proto__", text, "=1+1", [5], [0, 2], (0, 10)),
    ]
    outcome = {"kind": "ordinal", "label": text, "grades": AWKWARD[:3]}
    actions = [{"lowest": 0, "name": "=1+1", "action": text}]
    return fitted(items, outcome, name=f"=1+1\n{text}", population=text, actions=actions)


def every_level():
    """An item for each list of levels; every other one has an "any other" band."""
    items = [
        {
            "variable": f"list {at}",
            "groups": [[level] for level in levels],
            "points": list(range(len(levels))),
        }
        | {"missing": 20, "other": 30 if at % 2 else None}
        for at, levels in enumerate(LEVELS)
    ]
    return fitted(items, {"kind": "survival", "horizons": [30]})
