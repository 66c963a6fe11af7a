"""Changing or deleting any record after the decision time changes no predictor."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from autoscore.card.schema import read_toml
from autoscore.cohort.layout import shipped_layout
from autoscore.cohort.simulate.tables import raw_tables
from autoscore.study.cohort import build_cohort


@cache
def crowded_hospital():
    """Simulated tables in which every patient first comes on the same day, so that visits overlap."""
    tables = {name: table.reset_index(drop=True) for name, table in raw_tables(500, seed=3)}
    tables = {
        name: t.astype(dict.fromkeys(t.select_dtypes("category"), object)) for name, t in tables.items()
    }
    visits = tables["visits"] = tables["visits"].drop_duplicates().copy()
    visits["complaint"] += (visits.index % 7).astype(str)
    tables["lab_results"]["result_time"] += pd.Timedelta(minutes=40)
    shift = visits.groupby("patient_id")["arrival_time"].min().dt.floor("D") - pd.Timestamp("2016-01-01")
    for name in ("vital_signs", "lab_results", "treatments", "diagnoses"):
        tables[name] = tables[name].merge(visits[["visit_id", "patient_id", "admission_id"]])
    tables["ward_moves"] = tables["ward_moves"].merge(tables["admissions"][["admission_id", "patient_id"]])
    for table in tables.values():
        for column in table.select_dtypes("datetime"):
            table[column] -= table["patient_id"].map(shift)
    return tables


def stage_of(tables, link, stage):
    layout = read_toml(shipped_layout("simulated"))
    for table in (layout["measurements"][1], *layout["treatments"], *layout["events"]):
        del table["visit"]
        table[link] = f"{link}_id"
    with TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.to_csv(Path(folder, f"{name}.csv"), index=False)
        Path(folder, "layout.toml").write_text(tomli_w.dumps(layout), "utf-8")
        with build_cohort(folder, Path(folder, "layout.toml")) as cohort:
            found, sequences = cohort.stage(stage), cohort.sequences(stage, steps=4).values
    known = [
        found.predictors,
        found.vitals.add_prefix("latest "),
        pd.DataFrame(sequences.reshape(len(sequences), -1)),
    ]
    return pd.concat(known, axis=1).set_index(found.visits["visit_id"])


@cache
def as_it_was(link, stage):
    return stage_of(crowded_hospital(), link, stage)


def another_future(now, random):
    """Delete some of the records made after `now`, and scramble the rest."""
    tables = {name: table.copy() for name, table in crowded_hospital().items()}
    visits, stays = tables["visits"], tables["admissions"]
    ends = visits["admission_id"].map(stays.set_index("admission_id")["discharge_time"])
    ends = ends.where(visits["admission_id"].notna(), visits["departure_time"]).set_axis(visits["visit_id"])
    # The decision itself is an outcome, so it is scrambled too.
    undecided, unfinished = visits["decision_time"] >= now, stays["discharge_time"] > now
    visits.loc[undecided, "disposition"] = random.choice(["Admitted", "Discharged"], undecided.sum())
    visits.loc[undecided, "admission_id"] = None
    stays.loc[unfinished, "discharge_status"] = random.choice(["Alive", "Died"], unfinished.sum())
    made = {name: table.get("time") for name, table in tables.items() if name != "patients"} | {
        "visits": visits["arrival_time"],
        "admissions": stays["admit_time"],
        "lab_results": tables["lab_results"]["result_time"],
        "diagnoses": tables["diagnoses"]["visit_id"].map(ends),
    }
    for name, time in made.items():
        table, future = tables[name], (time > now).to_numpy()
        for column in table:
            if column.endswith("time"):
                delay = pd.to_timedelta(random.integers(1, 3000, len(table)), "min")
                moved = (now + delay).where(random.random(len(table)) < (0.9 if name == "visits" else 1))
                table[column] = table[column].mask(
                    (table[column] > now) & (random.random(len(table)) < 0.5), moved
                )
            elif not column.endswith("_id") and column not in ("test", "unit"):
                table.loc[future, column] = table[column].sample(future.sum(), random_state=random).array
        if name == "lab_results":
            table["result"] = crowded_hospital()[name]["result"] * np.where(future, 1.1, 1)
        tables[name] = table[~future | (random.random(len(table)) < 0.6)]
    return tables


@pytest.mark.parametrize(
    ("stage", "link"), [("triage", "visit"), ("ed", "patient"), ("ed", "admission"), ("ward", "visit")]
)
@settings(max_examples=2)
@given(seed=st.integers(0, 2**32))
def test_no_record_after_the_decision_time_changes_a_predictor(stage, link, seed):
    random, before = np.random.default_rng(seed), as_it_was(link, stage)
    visits = crowded_hospital()["visits"].set_index("visit_id").loc[before.index]
    moments = {
        "triage": visits["triage_time"],
        "ed": visits["decision_time"],
        "ward": visits["departure_time"] + pd.Timedelta(hours=24),
    }[stage]
    # Mostly in the crowded first days, when many records straddle the moment.
    now = moments.sort_values().iloc[int(len(moments) * (0.1 + 0.8 * random.random() ** 2))]
    after = stage_of(another_future(now, random), link, stage)
    # A visit may leave the cohort for what happens later, such as a departure that is never recorded.
    scored = before.index[moments <= now].intersection(after.index)
    assert len(scored) > 0.9 * (moments <= now).sum()
    pd.testing.assert_frame_equal(after.loc[scored], before.loc[scored], check_dtype=False, check_exact=True)
    assert not after.equals(before)
