"""How a long job says what it is doing, without printing, and how it is stopped."""

from collections.abc import Callable
from enum import StrEnum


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
    step: str
    done: int
    total: int


class Cancelled(Exception):
    """Raise this from a `progress` callback to stop the job. No file is then written or replaced."""


Progress = Callable[[Update], None]


def silent(update: str) -> None:
    """Report nothing."""


def announcer(progress: Progress, stage: StudyStage) -> Callable[..., None]:
    """Return a function that tells `progress` of each step of one stage."""

    def announce(step: str, /, done: int = 0, total: int = 0) -> None:
        update = Update(step)
        update.stage, update.step, update.done, update.total = stage, step, done, total
        progress(update)

    return announce
