"""Finding the column that tells one patient from another."""

import pandas as pd

from autoscore.card.names import find_columns, name_key
from autoscore.data.splits import patient_codes

_PATIENT_NAMES = {
    *(
        person + mark
        for person in ("patient", "subject", "person", "pat")
        for mark in ("id", "nbr", "no", "number")
    ),
    *("patient", "mrn", "nhsnumber", "hospitalnumber", "medicalrecordnumber"),
}


def repeating_patient(table: pd.DataFrame) -> str | None:
    """Find a column named as a patient's identifier, in which patients return."""
    for name in table.columns:
        if "".join(filter(str.isalpha, name_key(name))) in _PATIENT_NAMES:
            count = patient_codes(table.iloc[:, find_columns(table.columns, [name])[0]]).max() + 1
            if 20 <= count < len(table):
                return str(name)
    return None
