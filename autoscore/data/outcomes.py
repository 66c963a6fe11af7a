"""What happened to each patient, for the three kinds of outcome."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import Floats, Mask
from autoscore.card.errors import InputError, listing
from autoscore.card.names import find_columns
from autoscore.card.risk import Outcome
from autoscore.data.columns import Rows
from autoscore.data.endpoints import (
    check_horizons,
    default_horizons,
    may_be_backwards,
    read_events,
    read_grades,
    read_times,
    time_unit,
)

Kind = Literal["binary", "ordinal", "survival"]


class _Observations:
    """What every kind of outcome answers. These defaults suit an event; each kind overrides what differs."""

    outcome: Outcome
    event: Mask
    non_events: tuple[str, ...]  # The values that were read as not having the event.

    # Whether follow-up can end before the event, so that a count of events is not a rate.
    censored: ClassVar[bool] = False
    # The measure of discrimination that leads, and what a regression's coefficients give.
    main_metric: ClassVar[str] = "auroc"
    ratio_name: ClassVar[str] = "odds ratio"

    def __len__(self) -> int:
        return len(self.strata)

    @property
    def strata(self) -> NDArray[np.int8]:
        """Each patient's class, which a split keeps in proportion: 0 is the best."""
        return self.event.view(np.int8)

    @property
    def n_informative(self) -> int:
        """The rows that set the precision of a fit: those outside the commonest class."""
        return len(self) - int(np.bincount(self.strata).max(initial=0))

    @property
    def can_be_fitted(self) -> bool:
        """Whether there is anything to predict: two classes or, under censoring, an event."""
        return self.n_informative > 0

    @property
    def classes(self) -> dict[str, Mask]:
        """Who is in each class, under its heading."""
        return {"without the event": ~self.event, "with the event": self.event}

    @property
    def divisions(self) -> list[Mask]:
        """Who is on the worse side, for each way of parting the classes in two."""
        return [self.event]

    @property
    def absent_grades(self) -> list[str]:
        """The grades that nobody has."""
        return []

    def stored_risks(self, risks: Floats) -> list[Any]:
        """Return rows of risks as a card's risk table holds them."""
        return list(risks.tolist())

    def predictor_of(self, risks: Floats) -> Floats:
        """Return the log odds or log hazard behind each row of risks, averaged over grades or horizons."""
        risks = _short_of_certain(risks)
        return np.asarray(np.log(risks / (1 - risks)).mean(axis=1))


@dataclass(frozen=True, eq=False)
class Binary(_Observations):
    """Whether each patient had the event."""

    event: Mask
    outcome: Outcome = field(default_factory=Outcome)
    non_events: tuple[str, ...] = ()

    def take(self, rows: Rows) -> Self:
        return replace(self, event=self.event[rows])

    def stored_risks(self, risks: Floats) -> list[Any]:
        return list(risks[:, 0].tolist())


@dataclass(frozen=True, eq=False)
class Ordinal(_Observations):
    """Each patient's grade, as a position in `outcome.grades`: 0 is the best."""

    grade: NDArray[np.int8]
    outcome: Outcome

    non_events = ()
    main_metric = "mean_auroc"

    def take(self, rows: Rows) -> Self:
        return replace(self, grade=self.grade[rows])

    @property
    def event(self) -> Mask:  # type: ignore[override]
        """Whether the patient had the worst grade, wherever events are counted."""
        return np.asarray(self.grade == len(self.outcome.grades) - 1)

    @property
    def strata(self) -> NDArray[np.int8]:
        return self.grade

    @property
    def classes(self) -> dict[str, Mask]:
        return {heading: self.grade == at for at, heading in enumerate(self.outcome.risk_headings)}

    @property
    def divisions(self) -> list[Mask]:
        return [self.grade >= grade for grade in range(1, len(self.outcome.grades))]

    @property
    def absent_grades(self) -> list[str]:
        counts = np.bincount(self.grade, minlength=len(self.outcome.grades))
        return [grade for grade, count in zip(self.outcome.grades, counts, strict=True) if not count]

    def predictor_of(self, risks: Floats) -> Floats:
        grade_or_worse = risks[:, :0:-1].cumsum(axis=1)
        return super().predictor_of(grade_or_worse)


@dataclass(frozen=True, eq=False)
class Survival(_Observations):
    """Each patient's follow-up time, and whether it ended in the event."""

    time: Floats
    event: Mask
    outcome: Outcome
    non_events: tuple[str, ...] = ()

    censored = True
    main_metric = "harrell_c"
    ratio_name = "hazard ratio"

    def take(self, rows: Rows) -> Self:
        return replace(self, time=self.time[rows], event=self.event[rows])

    @property
    def n_informative(self) -> int:
        return int(np.count_nonzero(self.event))

    def predictor_of(self, risks: Floats) -> Floats:
        return np.asarray(np.log(-np.log1p(-_short_of_certain(risks))).mean(axis=1))


def _short_of_certain(risks: Floats) -> Floats:
    """Move risks off 0% and 100%, which a table written by hand may hold and no shift would move."""
    lowest = min(1e-3, risks[risks > 0].min(initial=1) / 2)
    return np.select([risks <= 0, risks >= 1], [lowest, 1 - 1e-3], risks)


Observed = Binary | Ordinal | Survival


def read_outcome(
    y: Any, outcome: Outcome | None = None, *, kind: Kind | None = None, strict: bool = True
) -> tuple[Observed, Mask]:
    """Return what happened to the patients whose outcome is known, and which rows those are.

    For survival, `y` holds the follow-up time and then the event. `kind` asks for grades or survival where
    `outcome` lists no grades or horizons yet. Fitting needs every class and horizon to occur in the data;
    `strict=False` lifts that, for judging a finished card.

    >>> observed, known = read_outcome(["Yes", "no", None])
    >>> observed.event.tolist(), known.tolist()
    ([True, False], [True, True, False])
    """
    outcome = outcome or Outcome()
    kind = kind or ("survival" if outcome.follow_up else outcome.kind)
    *time, column = _columns(y, [outcome.follow_up] * (kind == "survival") + [outcome.variable])
    named = outcome.replace(variable=str(column.name)) if column.name else outcome
    column = column.rename(str(column.name or "the outcome"))
    if kind == "ordinal":
        grade, grades = read_grades(column, outcome.grades, strict=strict)
        return Ordinal(grade[grade >= 0], named.replace(kind=kind, grades=grades)), grade >= 0
    state, events, others = read_events(column, outcome.events, strict=strict, censored=bool(time))
    if time:
        survival, known = _survival(time[0], state, named.replace(events=events), strict)
        return replace(survival, non_events=others), known
    return Binary(state[state >= 0] == 1, named.replace(events=events), others), state >= 0


def outcome_in(
    table: pd.DataFrame, outcome: Outcome, *, kind: Kind | None = None, strict: bool = True
) -> tuple[Observed, Mask]:
    """Read the outcome from the columns of `table` that `outcome` names, as `read_outcome` does."""
    if not outcome.variable:
        raise InputError("Give `outcome` the column that says what happened to each patient.")
    if (kind or outcome.kind) == "survival" and not outcome.follow_up:
        raise InputError("Give `follow_up` the column that holds the follow-up time.")
    timed = bool(outcome.follow_up) and kind in (None, "survival")
    y = table.iloc[:, find_columns(table.columns, [outcome.follow_up] * timed + [outcome.variable])]
    return read_outcome(
        y.rename(columns=str),
        outcome.replace(variable="", follow_up=""),
        kind="survival" if timed else kind,
        strict=strict,
    )


def check_direction(observed: Observed) -> None:
    """Ask which value is the event, where the user has not said and 1 or yes may mean the opposite."""
    outcome = observed.outcome
    last = (
        observed.event[observed.time == observed.time.max()]
        if isinstance(observed, Survival)
        else np.zeros(0)
    )
    if outcome.events and may_be_backwards(outcome.variable):
        why = "its name says so"
    elif observed.non_events and len(last) >= 20 and last.mean() > 0.95:
        why = "they are the ones followed to the very end"
    else:
        return
    raise InputError(
        f"Which value of {outcome.variable or 'the outcome'!r} is the event? Those with {listing(outcome.events)} "
        f"may be the patients who did not have it: {why}. Name the value to predict with `event`: "
        f"{listing(observed.non_events or ['0'])} or {listing(outcome.events)}."
    )


def _columns(y: Any, names: list[str]) -> "list[pd.Series[Any]]":
    """Return `y` as a named Series for each of `names`; a blank name is taken from `y`."""
    if isinstance(y, np.ndarray) and y.dtype.names:  # scikit-survival's records hold the event first.
        y = pd.DataFrame(y)[sorted(y.dtype.names, key=lambda field: y.dtype[field].kind == "b")]
    try:
        frame = y if isinstance(y, pd.DataFrame) else pd.DataFrame(y)
    except (ValueError, TypeError):
        frame = pd.DataFrame()
    if frame.shape[1] != len(names):
        wanted = "two columns: the follow-up time, then the event" if len(names) > 1 else "one column"
        raise InputError(f"The outcome must be {wanted}. It has {frame.shape[1]}.")
    if set(frame.columns) == set(names):
        frame = frame[names]
    return [
        column.rename(name or (header if isinstance(header, str) else ""))
        for name, (header, column) in zip(names, frame.items(), strict=True)
    ]


def _survival(
    column: "pd.Series[Any]", state: NDArray[np.int8], outcome: Outcome, strict: bool
) -> tuple[Survival, Mask]:
    unit = outcome.time_unit or time_unit(str(column.name))
    times, unit = read_times(column.rename(str(column.name or "the follow-up time")), unit)
    known = (state >= 0) & ~np.isnan(times)
    time, event = times[known], state[known] == 1
    if not time.any() or (strict and not event.any()):
        raise InputError(f"No patient has both an event and a follow-up time in {column.name or 'y'!r}.")
    horizons = outcome.horizons or default_horizons(time, event, unit)
    if strict:
        check_horizons(horizons, time)
    outcome = outcome.replace(kind="survival", follow_up=column.name, horizons=horizons, time_unit=unit)
    return Survival(time, event, outcome), known
