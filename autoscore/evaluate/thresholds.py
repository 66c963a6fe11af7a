"""Choosing the total that raises an alert."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from autoscore.card.cells import Floats
from autoscore.card.errors import InputError
from autoscore.card.risk import Threshold
from autoscore.card.tally import Mask
from autoscore.evaluate.ranks import at_or_above, rank

Rule = Literal["corner", "youden"] | float


def choose_threshold(
    event: Mask, totals: ArrayLike, rule: Rule = "corner", weights: Floats | None = None
) -> Threshold:
    """Return the total nearest the ROC corner, with the best Youden index, or that reaches a sensitivity.

    Of equally good totals the lowest is taken, as it misses fewer events.

    >>> event = np.array([0, 0, 1, 0, 1, 1], bool)
    >>> choose_threshold(event, [0, 1, 2, 3, 4, 5], 0.6).total
    4
    """
    values = np.asarray(totals, np.float64)
    scored = ~np.isnan(values)
    ranks = rank(values[scored])
    counts = ranks.counts(np.asarray(event, bool)[scored], None if weights is None else weights[scored])
    if not counts.any(axis=1).all():
        raise InputError("A threshold needs patients with the event and patients without it.")
    level, words = choose_level(counts, rule)
    return Threshold(total=int(ranks.levels[level]), rule=words)


def choose_level(counts: Floats, rule: Rule) -> tuple[int, str]:
    """Return the position that a rule picks in `Ranks.counts`, and the rule in words."""
    alerts = at_or_above(counts)
    false_rate, sensitivity = alerts / alerts[:, :1]
    if rule == "corner":
        distance = (1 - sensitivity) ** 2 + false_rate**2
        return int(distance.round(12).argmin()), "nearest the corner of the ROC curve"
    if rule == "youden":
        return int((sensitivity - false_rate).round(12).argmax()), "highest Youden index"
    if isinstance(rule, str) or not 0 < rule <= 1:
        raise InputError(
            f"The threshold rule {rule!r} is unknown. Give 'corner', 'youden' or a sensitivity such as 0.9."
        )
    return int(np.flatnonzero(sensitivity >= rule - 1e-12)[-1]), f"sensitivity of at least {rule * 100:g}%"
