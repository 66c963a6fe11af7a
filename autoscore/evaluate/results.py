"""What a job found. The terminal, the report and the CSV files are views of it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import StrEnum, auto
from html import escape
from typing import TYPE_CHECKING, Self

import pandas as pd

from autoscore.card.errors import Finding, InputError
from autoscore.card.risk import Outcome
from autoscore.card.scorecard import Scorecard
from autoscore.evaluate.concerns import FEW_EVENTS, NO_BETTER_THAN_CHANCE
from autoscore.evaluate.verdict import verdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

METRIC_COLUMNS = ["model", "cohort", "metric", "estimate", "lower", "upper", "n", "events"]


class Job(StrEnum):
    """What was done, as the head of a report says it."""

    BUILD = "Development and test"
    VALIDATION = "Validation"
    RECALIBRATION = "Recalibration"
    COMPARISON = "Comparison"


class Topic(StrEnum):
    """What a passage of the methods is about. reports/report/tripod.toml answers its items by these names."""

    OBJECTIVE = auto()
    POPULATION = auto()
    OUTCOME = auto()
    DATES = auto()
    PREPARATION = auto()
    CANDIDATES = auto()
    SPLIT = auto()
    CLUSTERS = auto()
    COUNTS = auto()
    SAMPLE_SIZE = auto()
    METHOD = auto()
    RULES = auto()
    IMBALANCE = auto()
    ITEMS = auto()
    BANDING = auto()
    GAPS = auto()
    REFUSALS = auto()
    CALCULATION = auto()
    THRESHOLD = auto()
    UPDATING = auto()
    MEASURES = auto()
    FAIRNESS = auto()
    SOFTWARE = auto()
    CHARACTERISTICS = auto()
    DIFFERENCES = auto()
    PERFORMANCE = auto()


class Noticed:
    """Sorts `findings` as a summary shows them: the warning, then the decisions, then the other concerns."""

    findings: tuple[Finding, ...]

    @property
    def warning(self) -> str:
        """Why the card must not be used, if it is no better than chance; otherwise empty."""
        return next((each.message for each in self.findings if each.kind == NO_BETTER_THAN_CHANCE), "")

    @property
    def decisions(self) -> list[str]:
        """What was decided to be on the safe side. Each names the setting that reverses it."""
        return list(dict.fromkeys(each.message for each in self.findings if each.reversed_by))

    @property
    def concerns(self) -> list[str]:
        """What else should worry a reader."""
        above = {self.warning, *self.decisions}
        messages = dict.fromkeys(each.message for each in self.findings if each.concern)
        return [message for message in messages if message not in above]


@dataclass(frozen=True, eq=False, repr=False)
class Results(Noticed):
    """What a build, a validation, a recalibration or a comparison found, or one stage of it.

    Attributes
    ----------
    outcome : Outcome
        What was predicted.
    card : Scorecard or None
        The card under test. None where that was a model, a column or a score that is no plain card.
    title : str
        The name of what was tested; by default the card's.
    job : Job
        What was done.
    metrics : DataFrame
        A row per model, cohort and metric, with its estimate, 95% interval, rows and events.
    tables : dict of str to DataFrame
        The tables behind the report, such as "totals" or "differences".
    findings : tuple of Finding
        Everything that was noticed.
    methods : dict of Topic to str
        What was run, in the words of a methods section. The report adds what follows from the results.
    alternatives : tuple of Scorecard
        Near-equal cards with other variables.
    cross_validated : dict of str to float
        Each black box's discrimination on held-out development rows, by its label.
    rival_seconds : float
        The time spent fitting black boxes.
    """

    outcome: Outcome
    card: Scorecard | None = None
    _: KW_ONLY
    title: str = ""
    job: Job = Job.COMPARISON
    metrics: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=METRIC_COLUMNS))
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    methods: dict[Topic, str] = field(default_factory=dict)
    alternatives: tuple[Scorecard, ...] = ()
    cross_validated: dict[str, float] = field(default_factory=dict)
    rival_seconds: float = 0.0
    # Drawing belongs to a higher layer, so the job that measures hands the function over.
    draw: "Callable[[Results, str, Axes | None], Figure] | None" = None

    def __post_init__(self) -> None:
        if self.card and not self.title:
            object.__setattr__(self, "title", self.card.title)

    @property
    def verdict(self) -> list[str]:
        """How the card did, and how it stands against each rival, in plain sentences."""
        few = any(each.kind == FEW_EVENTS for each in self.findings)
        return verdict(self.tables, self.outcome, signs=bool(self.card and self.card.signs), few_events=few)

    def plot(self, figure: str = "roc", ax: "Axes | None" = None) -> "Figure":
        """Draw one of the report's figures.

        Parameters
        ----------
        figure : str, default "roc"
            Its name, such as "roc", "calibration" or "decision". An unknown one lists those that there are.
        ax : matplotlib.axes.Axes, optional
            Your own axes, in place of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        if self.draw is None:
            raise InputError("These results are only a part of a study, and have no figures.")
        return self.draw(self, figure, ax)

    def adding(
        self,
        *,
        tables: Mapping[str, pd.DataFrame] = {},
        findings: Iterable[Finding] = (),
        methods: Mapping[Topic, str] = {},
    ) -> Self:
        """Return a copy with more in it.

        Parameters
        ----------
        tables, methods : mapping, optional
            They replace any of the same name.
        findings : iterable of Finding, optional
            They follow those already here.
        """
        return replace(
            self,
            tables={**self.tables, **tables},
            findings=(*self.findings, *findings),
            methods={**self.methods, **methods},
        )

    def including(self, *parts: "Results") -> Self:
        """Return a copy that also holds what other stages found.

        Parameters
        ----------
        *parts : Results
            Their metrics and findings follow these, in order. The card, title and job stay as they are here.
        """
        joined = self
        for part in parts:
            metrics = [each.metrics for each in (joined, part) if len(each.metrics)]
            joined = replace(
                joined.adding(tables=part.tables, findings=part.findings, methods=part.methods),
                metrics=pd.concat(metrics, ignore_index=True) if metrics else joined.metrics,
                alternatives=joined.alternatives + part.alternatives,
                cross_validated=joined.cross_validated | part.cross_validated,
                rival_seconds=joined.rival_seconds + part.rival_seconds,
                draw=joined.draw or part.draw,
            )
        return joined

    def __repr__(self) -> str:
        if self.job is Job.COMPARISON:
            metrics = self.metrics.to_string(index=False, float_format="{:.3f}".format)
            return "\n".join([metrics, *(finding.message for finding in self.findings)])
        concerns = [f"- {message}" for message in (*self.decisions, *self.concerns)]
        return "\n".join([self.warning, str(self.card or self.title), "", *self.verdict, *concerns]).lstrip()

    def _repr_html_(self) -> str | None:
        if self.job is not Job.COMPARISON:
            return None
        notes = "".join(f"<p>{escape(finding.message)}</p>" for finding in self.findings)
        return self.metrics.to_html(index=False, float_format="{:.3f}".format) + notes
