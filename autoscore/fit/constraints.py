"""What a clinician can ask of a card."""

from typing import Literal

from pydantic import Field

from autoscore.card.items import Measurement, Points
from autoscore.card.schema import Frozen, Name

Shape = Literal["rising", "falling", "u", "any"]


class Constraints(Frozen):
    """Each is obeyed exactly, or refused with the conflict named. Keys are the names of checked columns."""

    n_variables: int = Field(default=6, ge=1, le=100)
    max_bands: int = Field(default=6, ge=2, le=20)
    max_points: int = Field(default=9, ge=1, le=100)
    max_score: int | None = Field(default=None, ge=1, le=10_000)
    # Exactly these items; `require` adds to what is chosen.
    variables: tuple[Name, ...] | None = None
    require: tuple[Name, ...] = ()
    cuts: dict[Name, tuple[Measurement, ...]] = {}
    groups: dict[Name, tuple[tuple[Name, ...], ...]] = {}
    # One per band of the same variable's `cuts` or `groups`.
    points: dict[Name, tuple[Points, ...]] = {}
    missing_points: dict[Name, Points] = {}
    shapes: dict[Name, Shape] = {}
