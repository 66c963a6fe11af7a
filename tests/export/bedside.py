"""Invented cards of the kinds that hang on a wall: with danger signs, ticks, a ratio, halves and negatives."""

from autoscore import Scorecard
from tests.export import examples


def flag(variable, label):
    return {"variable": variable, "label": label, "levels": ["no", "yes"]}


def has(variable, **more):
    return {"variable": variable, "levels": ["yes"], **more}


def vital(variable, label, unit, accepted):
    return {"variable": variable, "label": label, "unit": unit, "decimals": 0, "accepted": accepted}


ONLY_FOR_SIGNS = [
    vital("resp_rate", "Respiratory rate", "breaths/min", (0, 150)),
    vital("spo2", "SpO2", "%", (0, 100)),
    {
        "variable": "acvpu",
        "label": "Consciousness",
        "levels": ["A", "C", "V", "P", "U"],
        "level_labels": {"A": "Alert", "C": "Confused", "V": "Voice", "P": "Pain", "U": "Unresponsive"},
    },
]
SIGNS = [
    {"variable": "pulse", "at_most": 40},
    {"variable": "pulse", "at_least": 131},
    {"variable": "resp_rate", "at_most": 8},
    {"variable": "resp_rate", "at_least": 25},
    {"variable": "sbp", "at_most": 90},
    {"variable": "sbp", "at_least": 220},
    {"variable": "temp", "at_most": 35},
    {"variable": "spo2", "at_most": 91},
    {"variable": "acvpu", "levels": ["V", "P", "U"]},
]
DISEASES = ["Heart failure", "COPD", "Cancer", "Chronic kidney disease", "Dementia", "Liver disease"]


def with_signs():
    """The ward card with a strip of signs, three of whose measurements are not items."""
    return examples.ward(inputs=ONLY_FOR_SIGNS, danger_signs=SIGNS)


def with_checklist():
    """Five items, a row of eight ticks, and the strip."""
    ticks = [*map(has, DISEASES), {"variable": "lactate", "above": 2}, {"variable": "spo2", "at_most": 94}]
    row = {"count": ticks, "cuts": range(1, 9), "points": range(9), "missing": 0}
    lactate = {"variable": "lactate", "label": "Lactate", "unit": "mmol/L", "optional": True}
    return examples.fitted(
        [*examples.WARD_ITEMS[:5], {"variable": "findings", "label": "Other findings", **row}],
        name="Critical illness score",
        population="Adults at emergency triage (simulated)",
        applies_to={"variable": "age", "at_least": 16},
        inputs=[*ONLY_FOR_SIGNS, lactate, *(flag(name, name) for name in DISEASES)],
        danger_signs=SIGNS,
        threshold={"total": 10},
        actions=examples.ACTIONS,
    )


def typed_in():
    """A ratio, an either/or item, a banded count, and half and negative points."""
    shock = {"ratio": ["pulse", "sbp"], "cuts": [0.7, 1], "points": [0, 1.5, 3], "decimals": 1}
    still = [{"any": [has("bed"), has("surgery")], "points": 1.5}, has("cast", points=2)]
    risks = {"count": list(map(has, DISEASES[:4])), "cuts": [1, 3], "points": [0, 1, 2], "missing": 1}
    other = {"groups": [["no"], ["yes"]], "points": [0, -2], "missing": 0}
    return Scorecard(
        name="Embolism score",
        inputs=[
            vital("pulse", "Heart rate", "beats/min", (0, 350)),
            vital("sbp", "Systolic pressure", "mmHg", (0, 350)),
            flag("bed", "In bed for 3 days"),
            flag("surgery", "Surgery within 4 weeks"),
            flag("cast", "Leg in a cast"),
            *(flag(name, name) for name in DISEASES[:4]),
        ],
        items=[
            {"variable": "shock", "label": "Shock index", **shock},
            {"variable": "still", "label": "Immobility", "highest": still, "missing": 0},
            {"variable": "risks", "label": "Chronic diseases", **risks},
            {"variable": "other", "label": "Another diagnosis is as likely", **other},
        ],
        danger_signs=[{"ratio": ["pulse", "sbp"], "at_least": 1.4, "label": "Shock index 1.4 or more"}],
        threshold={"total": 4.5},
        actions=[
            {"lowest": -2, "highest": 4, "name": "Unlikely", "action": "Test D-dimer."},
            {"lowest": 4.5, "name": "Likely", "action": "Request a CT pulmonary angiogram."},
        ],
    )


def unchecked(card, answer):
    """Return the printed names of the inputs in an answer's `unchecked_signs`."""
    listed = f"; {answer['unchecked_signs']}; "
    return [each.title for name, each in card.all_inputs.items() if f"; {name}; " in listed]
