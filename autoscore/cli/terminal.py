"""Progress and summaries on the terminal, with settings spelled as the running command's options."""

import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from autoscore.card.errors import respelled
from autoscore.study.progress import Progress, Update

if TYPE_CHECKING:
    from autoscore.evaluate.results import Results

WIDTH = 100

# The option of the running command that stands for each setting.
OPTIONS: ContextVar[Mapping[str, str]] = ContextVar("options")


def as_typed(text: str) -> str:
    """Respell the settings that a text names. One without an option stays a key of the study file."""
    return respelled(text, OPTIONS.get({}))


@contextmanager
def progress() -> Iterator[Progress]:
    """Show a job's steps on standard error: a spinner on a terminal, plain lines in a log."""
    if not sys.stderr.isatty():
        logged = [""]

        def log(update: Update) -> None:
            if update != logged[-1]:  # A step with many parts gets one line.
                logged.append(update)
                print(f"{update}...", file=sys.stderr, flush=True)

        yield log
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Starting") as status:

        def show(update: Update) -> None:
            count = f" ({update.done} of {update.total} done)" if update.total else ""
            status.update(Text(update + count))

        yield show


def say(*paragraphs: object) -> None:
    """Print paragraphs, in whatever characters the terminal has."""
    encoding = sys.stdout.encoding or "utf-8"
    for paragraph in filter(None, map(str, paragraphs)):
        print(as_typed(paragraph).encode(encoding, "replace").decode(encoding), end="\n\n")


def bullets(heading: str, lines: Iterable[str]) -> str:
    """Lay out sentences under a heading; "" if there are none."""
    body = [
        textwrap.fill(
            as_typed(line), WIDTH, break_on_hyphens=False, initial_indent="  - ", subsequent_indent="    "
        )
        for line in lines
    ]
    return "\n".join([heading, *body]) if body else ""


def decided(decisions: Iterable[str]) -> str:
    return bullets("Decided for you, to be safe", decisions)


def summary(results: "Results") -> list[str]:
    """Return the paragraphs that close a build: what was decided, the card, the verdict and the concerns."""
    return [
        textwrap.fill(results.warning, WIDTH),
        decided(results.decisions),
        str(results.card or results.title),
        bullets("Verdict", results.verdict),
        bullets("Before you rely on it", results.concerns),
    ]
