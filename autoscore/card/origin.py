"""Where a card came from: how it was made, and summaries of the patients it was made on."""

from pydantic import Field, JsonValue, NonNegativeInt

from autoscore.card.schema import Frozen, Name, Text

PERCENTILES = (5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95)


class Origin(Frozen):
    """How the card was made. It holds no date, so that the same build gives the same file."""

    method: Text = "written by hand"
    software: Text = ""
    settings: dict[Name, JsonValue] = {}
    parent: Text = Field(default="", description="The version of the card that this one was derived from.")
    warning: Text = Field(default="", description="What testing showed that every user must be told.")


class ItemSummary(Frozen):
    """One item's values in the development data."""

    variable: Name
    patients: tuple[NonNegativeInt, ...] = Field(description="Per band, and last those not recorded.")
    events: tuple[NonNegativeInt, ...] = Field(description="As `patients`; of grades, the worst is counted.")
    mean: float | None = None
    sd: float | None = None
    percentiles: tuple[float, ...] = Field(default=(), description=f"Percentiles {PERCENTILES}.")
    levels: dict[Name, NonNegativeInt] = Field(default={}, description="Patients per level, if not rare.")


class Development(Frozen):
    """The development data, as counts and summaries only."""

    patients: NonNegativeInt
    events: NonNegativeInt
    totals: tuple[NonNegativeInt, ...] = Field(description="Patients at each total, from the lowest.")
    items: tuple[ItemSummary, ...]
