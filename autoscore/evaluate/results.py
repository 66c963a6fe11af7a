"""What a build or a validation found. The terminal, the report and the CSV files are views of it."""

from dataclasses import dataclass, field

import pandas as pd

from autoscore.card.errors import Finding
from autoscore.card.risk import Outcome
from autoscore.card.scorecard import Scorecard
from autoscore.report.verdict import verdict


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The `card`, its `metrics`, the `tables` behind the report, and what was noticed.

    `statements` say in words what was run, under the names that the methods and the checklist use.
    `card` is None for a published score that is not a plain card. `rival_seconds` went on black boxes.
    """

    title: str
    outcome: Outcome
    card: Scorecard | None
    metrics: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    findings: tuple[Finding, ...]
    statements: dict[str, str]
    job: str = "Development and test"
    alternatives: tuple[Scorecard, ...] = ()
    cross_validated: dict[str, float] = field(default_factory=dict)
    rival_seconds: float = 0.0

    @property
    def verdict(self) -> list[str]:
        """How the card did, and how it stands against each rival, in plain sentences."""
        return verdict(self.tables, self.outcome)

    @property
    def concerns(self) -> list[str]:
        """What should worry a reader."""
        return list(dict.fromkeys(finding.message for finding in self.findings if finding.concern))

    def __repr__(self) -> str:
        concerns = [f"- {message}" for message in self.concerns]
        return "\n".join([str(self.card or self.title), "", *self.verdict, *concerns])
