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
