"""Five further published scores, written as cards, to show what the format can hold. They are not shipped."""

from autoscore import Scorecard


def flag(name, points=1):
    return {"variable": name, "groups": [["no"], ["yes"]], "points": [0, points]}


def flags(*names):
    return [{"variable": name, "levels": ["no", "yes"]} for name in names]


def yes(name):
    return {"variable": name, "levels": ["yes"]}


def either(name, names, points):
    return {"variable": name, "highest": [{"any": [yes(each) for each in names], "points": points}]}


def number(name, **fields):
    return {"variable": name, "accepted": [0, None], **fields}


def vital(name, cuts, points):
    return number(name, cuts=cuts, points=points, decimals=0, rounding="nearest")


def graded(name):
    return {"variable": name, "groups": [["0"], ["1"], ["2"]], "points": [0, 1, 2]}


def over(name, bound):
    return {"variable": name, "above": bound}


def under(name, bound):
    return {"variable": name, "below": bound}


def from_(name, bound):
    return {"variable": name, "at_least": bound}


def highest(name, by_points):
    return {"variable": name, "highest": [each | {"points": points} for points, each in by_points]}


WELLS_PE = Scorecard(
    name="Wells PE",
    inputs=flags("immobilised_3d", "surgery_4w", "previous_dvt", "previous_pe"),
    items=[
        flag("dvt_signs", 3),
        flag("pe_most_likely", 3),
        vital("heart_rate", [101], [0, 1.5]),
        either("immobility", ["immobilised_3d", "surgery_4w"], 1.5),
        either("previous_thrombosis", ["previous_dvt", "previous_pe"], 1.5),
        flag("haemoptysis"),
        flag("active_cancer"),
    ],
    actions=[{"lowest": 0, "highest": 4, "name": "Unlikely"}, {"lowest": 4.5, "name": "Likely"}],
    threshold={"total": 4.5},
)

_DVT_TICKS = [
    "active_cancer",
    "leg_paralysis_or_cast",
    "deep_vein_tenderness",
    "entire_leg_swollen",
    "calf_swelling_3cm",
    "pitting_oedema",
    "collateral_veins",
    "previous_dvt",
]
WELLS_DVT = Scorecard(
    name="Wells DVT",
    inputs=flags(*_DVT_TICKS, "bedridden_3d", "major_surgery_12w"),
    items=[
        {
            "variable": "findings",
            "count": [*map(yes, _DVT_TICKS), {"any": [yes("bedridden_3d"), yes("major_surgery_12w")]}],
            "cuts": list(range(1, 10)),
            "points": list(range(10)),
        },
        flag("alternative_diagnosis", -2),
    ],
    actions=[{"lowest": -2, "highest": 1, "name": "Unlikely"}, {"lowest": 2, "name": "Likely"}],
    risk_table=[{"total": -2, "risk": 0.05}, {"total": 1, "risk": 0.17}, {"total": 3, "risk": 0.53}],
)

_FACTORS = ["hypertension", "hypercholesterolaemia", "diabetes", "obesity", "smoking", "family_history_cvd"]
_COUNTED = {"count": [yes(name) for name in _FACTORS]}
HEART = Scorecard(
    name="HEART",
    inputs=flags(*_FACTORS, "atherosclerotic_disease"),
    items=[
        *map(graded, ["history_grade", "ecg_grade", "troponin_grade"]),
        number("age", cuts=[45, 65], points=[0, 1, 2], decimals=0),
        highest(
            "risk_factors",
            [
                (1, _COUNTED | {"at_least": 1}),
                (2, {"any": [_COUNTED | {"at_least": 3}, yes("atherosclerotic_disease")]}),
            ],
        ),
    ],
)

_MAN = {"variable": "sex", "levels": ["male"]}
GLASGOW_BLATCHFORD = Scorecard(
    name="Glasgow-Blatchford",
    inputs=[number("urea"), number("haemoglobin"), {"variable": "sex", "levels": ["female", "male"]}],
    items=[
        highest(
            "urea",
            [(2, from_("urea", 6.5)), (3, from_("urea", 8)), (4, from_("urea", 10)), (6, over("urea", 25))],
        ),
        highest(
            "haemoglobin",
            [
                (1, {"all": [_MAN, under("haemoglobin", 13)]}),
                (1, under("haemoglobin", 12)),
                (3, {"all": [_MAN, under("haemoglobin", 12)]}),
                (6, under("haemoglobin", 10)),
            ],
        ),
        vital("sbp", [90, 100, 110], [3, 2, 1, 0]),
        vital("heart_rate", [100], [0, 1]),
        flag("melaena"),
        *(flag(name, 2) for name in ("syncope", "liver_disease", "heart_failure")),
    ],
)

_PF = {"ratio": ["pao2", "fio2"]}
_CATECHOLAMINES = ("epinephrine", "norepinephrine")
SOFA = Scorecard(
    name="SOFA",
    inputs=[
        *map(number, ["pao2", "fio2", "dopamine", "dobutamine", *_CATECHOLAMINES, "creatinine"]),
        number("map", decimals=0, rounding="nearest"),
        number("urine_24h", optional=True),
        *flags("resp_support"),
    ],
    items=[
        highest(
            "respiration",
            [
                (1, _PF | {"below": 400}),
                (2, _PF | {"below": 300}),
                (3, {"all": [_PF | {"below": 200}, yes("resp_support")]}),
                (4, {"all": [_PF | {"below": 100}, yes("resp_support")]}),
            ],
        ),
        number("platelets", cuts=[20, 50, 100, 150], points=[4, 3, 2, 1, 0]),
        number("bilirubin", cuts=[1.2, 2, 6, 12], points=[0, 1, 2, 3, 4]),
        highest(
            "circulation",
            [
                (1, under("map", 70)),
                (2, {"any": [over("dopamine", 0), over("dobutamine", 0)]}),
                (3, {"any": [over("dopamine", 5), *(over(drug, 0) for drug in _CATECHOLAMINES)]}),
                (4, {"any": [over("dopamine", 15), *(over(drug, 0.1) for drug in _CATECHOLAMINES)]}),
            ],
        ),
        vital("gcs", [6, 10, 13, 15], [4, 3, 2, 1, 0]),
        highest(
            "kidney",
            [
                (1, from_("creatinine", 1.2)),
                (2, from_("creatinine", 2)),
                (3, {"any": [from_("creatinine", 3.5), under("urine_24h", 500)]}),
                (4, {"any": [from_("creatinine", 5), under("urine_24h", 200)]}),
            ],
        ),
    ],
)
