"""BRIDGE: see stages.py."""

from importlib import import_module
from typing import Any


class Prepared:
    def __init__(self, new: Any) -> None:
        self.new, self.study, self.split = new, new.study, new.split
        dataset, rows = new.dataset, new.development
        self.table, self.patients, self.dates = dataset.table, dataset.patients, dataset.dates
        self.columns, self.check, self.development = rows.columns, rows.check, rows.observed
        self.fit_options = {"weights": rows.weights, "patients": rows.patients}


def prepare(study: Any, table: Any = None) -> Prepared:
    stages = import_module("autoscore.study.stages")
    return Prepared(stages.check_study(study, stages.read_study(study, table)))
