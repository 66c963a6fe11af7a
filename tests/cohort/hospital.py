"""A hospital small enough to work out by eye. Its tables are those of the `simulated` layout."""

import tomli_w

from autoscore.card.schema import read_toml
from autoscore.cohort.layout import shipped_layout
from autoscore.study.cohort import build_cohort

TABLES = {
    "patients": """patient_id,birth_date,sex,ethnicity
        007,1950-03-02,female,group A
        7,1980-01-01,male,group B""",
    "visits": """visit_id,patient_id,admission_id,arrival_time,\
triage_time,seen_time,decision_time,departure_time,arrival_mode,complaint,triage_level,disposition
        v1,007,a1,2020-01-20 10:00,2020-01-20 10:10,2020-01-20 10:40,\
2020-01-20 12:00,2020-01-20 14:00,ambulance,Fever,2,Admitted
        v2,007,a2,2020-03-01 02:00,2020-03-01 02:05,2020-03-01 02:30,\
2020-03-01 05:00,2020-03-01 06:00,walk-in,Fall,3,Admitted
        v3,7,,2020-03-01 03:00,2020-03-01 03:20,2020-03-01 04:00,\
2020-03-01 07:00,2020-03-01 07:15,walk-in,Cough,4,Discharged""",
    "admissions": """admission_id,patient_id,admit_time,discharge_time,discharge_status
        a1,007,2020-01-20 14:00,2020-02-10 14:00,Alive
        a2,007,2020-03-01 06:00,2020-03-05 09:00,Died""",
    "ward_moves": """admission_id,time,ward
        a1,2020-01-20 14:00,ICU
        a1,2020-01-22 14:00,Medical ward
        a2,2020-03-01 06:00,Medical ward
        a2,2020-03-03 08:00,ICU""",
    "deaths": """patient_id,time
        007,2020-03-05 09:00""",
    "vital_signs": """visit_id,time,heart_rate,resp_rate,sbp,dbp,temperature_c,spo2,on_oxygen,acvpu
        v1,2020-01-20 10:10,120,24,95,60,38.5,93,no,A
        v1,2020-01-20 11:00,110,,100,60,38.1,95,yes,C
        v1,2020-01-20 12:00,103,20,,,,96,yes,V
        v1,2020-01-20 18:00,90,18,110,70,37.2,97,no,A
        v2,2020-03-01 02:05,80,16,140,80,36.5,98,no,A
        v2,2020-03-02 20:00,125,28,90,50,36.0,90,yes,C
        v2,2020-03-03 08:00,130,30,85,50,35.5,88,yes,V
        v3,2020-03-01 03:20,70,14,125,75,36.8,99,no,A""",
    "lab_results": """visit_id,time,result_time,test,result,unit
        v1,2020-01-20 10:30,2020-01-20 11:30,CREA,150,umol/L
        v1,2020-01-20 11:50,2020-01-20 12:40,CREA,2,mg/dL
        v1,2020-01-20 10:30,2020-01-20 11:30,K,5.1,mmol/L
        v1,2020-01-20 10:30,2020-01-20 11:30,NA+,131,mmol/L
        v1,2020-01-20 10:30,2020-01-20 11:30,HCO3,19,mmol/L
        v1,2020-01-20 10:30,2020-01-20 11:30,ALB,3.1,g/dL
        v1,2020-01-20 10:30,2020-01-20 11:30,CRP,180,mg/L""",
    "treatments": """visit_id,time,treatment
        v1,2020-01-20 11:00,CEFTRIAXONE 2 g
        v1,2020-01-20 13:00,Noradrenaline
        v1,2020-01-25 09:00,Operation
        v2,2020-03-05 08:30,CPR""",
    "diagnoses": """visit_id,icd10
        v1,I25.2
        v2,C78.7""",
}


class Hospital:
    """Change `tables` (lists of lines) and `layout`, then `write` or `link`."""

    def __init__(self, folder):
        self.folder = folder
        self.tables = {name: [line.strip() for line in text.splitlines()] for name, text in TABLES.items()}
        self.layout = read_toml(shipped_layout("simulated"))

    def edit(self, table, old, new):
        assert any(old in line for line in self.tables[table])
        self.tables[table] = [line.replace(old, new) for line in self.tables[table]]

    def visit(self, name, patient, arrival, departure="", *, complaint="Cough", disposition="Discharged"):
        line = f"{name},{patient},,{arrival},,,,{departure},walk-in,{complaint},4,{disposition}"
        self.tables["visits"].append(line)

    def only(self, *sections):
        """Keep the visits and the named sections of the layout, which makes linking quicker."""
        kept = {"visits", "follow_up_ends", "day_first", *sections}
        self.layout = {key: value for key, value in self.layout.items() if key in kept}

    def write(self):
        self.folder.mkdir(exist_ok=True)
        for name, lines in self.tables.items():
            (self.folder / f"{name}.csv").write_text("\n".join(lines) + "\n", "utf-8")
        (self.folder / "layout.toml").write_text(tomli_w.dumps(self.layout), "utf-8")
        return self.folder, self.folder / "layout.toml"

    def link(self, stage="all", **options):
        """Return a stage's table by visit, and keep the cohort's `flow` and `said`."""
        with build_cohort(*self.write(), **options) as cohort:
            table = cohort.table(stage).set_index("visit_id")
            self.flow, self.said = cohort.flow, " ".join(each.message for each in cohort.findings)
        return table

    def removed(self, table):
        steps = self.flow[(self.flow["table"] == table) & (self.flow["removed"] > 0)]
        return dict(zip(steps["step"], steps["removed"], strict=True))


def cells(row, *names):
    """Return some of a row's values, with None for gaps."""
    return [None if row[name] != row[name] else row[name] for name in names]
