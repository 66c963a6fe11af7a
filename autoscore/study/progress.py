"""How a long job says what it is doing, without printing, and how it is stopped."""

from collections.abc import Callable
from enum import StrEnum
from typing import Protocol, Self


class StudyStage(StrEnum):
    """The stages of a study, in their order."""

    READ = "read"
    CHECK = "check"
    DERIVE = "derive"
    COMPARE = "compare"
    REPORT = "report"


class Update(str):
    """The words of a step that is starting, so that `print` serves as a callback.

    Attributes
    ----------
    stage
        The stage of the study.
    step
        The words.
    done, total
        Of a step with several parts, such as bootstraps, how many are finished. Otherwise both are 0.
    """

    stage: StudyStage
    done: int
    total: int

    @classmethod
    def of(cls, stage: StudyStage, step: str, done: int = 0, total: int = 0) -> Self:
        update = cls(step)
        update.stage, update.done, update.total = stage, done, total
        return update

    @property
    def step(self) -> str:
        return str(self)


class Cancelled(Exception):
    """Raise this from a `progress` callback to stop the job. No file is then written or replaced."""


Progress = Callable[[Update], None]


def silent(update: str) -> None:
    """Report nothing."""


class Announce(Protocol):
    def __call__(self, step: str, /, done: int = 0, total: int = 0) -> None: ...


def announcer(progress: Progress, stage: StudyStage) -> Announce:
    """Return a function that tells `progress` of each step of one stage."""

    def announce(step: str, /, done: int = 0, total: int = 0) -> None:
        progress(Update.of(stage, step, done, total))

    return announce
