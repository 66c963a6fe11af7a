"""Where y meets scikit-learn's conventions. The refusals use the words that its checks look for."""

from typing import Any

import numpy as np

from autoscore.card.errors import InputError
from autoscore.data.endpoints import MOST_GRADES
from autoscore.data.findings import Finding


def refuse_continuous(y: Any) -> None:
    some = np.asarray(y)[:1000]
    if some.dtype.kind == "f" and len(np.unique(some[np.isfinite(some)] % 1)) > MOST_GRADES:
        raise InputError("y is continuous, but a score predicts classes. Cut it into an event or grades.")


def unstated_event(X: Any, y: Any) -> tuple[Any, tuple[Finding, ...]]:
    """Return the event to assume, or None to leave it to the outcome's reader, and a finding if one is assumed.

    In a clinical table 1 and 2 mean yes and no as often as alive and dead, so nothing is assumed where X or y
    has a name. Bare arrays give a card of x0, x1, ... that is no chart, and `predict_proba` is right either way.
    """
    values = np.asarray(y)
    if values.dtype.kind not in "iuf" or values.ndim != 1:
        return None, ()
    classes = np.unique(values[values >= 0])  # Negative numbers may stand for unknown outcomes.
    if len(classes) > 2 and values.dtype.kind != "f":
        raise InputError(
            "Only binary classification is supported. Name the values of y that are the `event`, "
            "or use OrdinalAutoScore for grades."
        )
    named = any(isinstance(name, str) for name in (getattr(y, "name", None), *getattr(X, "columns", ())))
    if named or len(classes) != 2 or classes[1] == 1 or (values < 0).any():
        return None, ()
    message = (
        f"Of the classes {classes[0]:g} and {classes[1]:g}, the higher is taken as the event. Set `event`."
    )
    return classes[1], (Finding("assumed_event", "", message, concern=True),)
