"""Progress and summaries on the terminal."""

import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from autoscore.study.progress import Progress

if TYPE_CHECKING:
    from autoscore.evaluate.results import Results

WIDTH = 100


@contextmanager
def progress() -> Iterator[Progress]:
    """Show a job's steps on standard error: a spinner on a terminal, plain lines in a log."""
    if not sys.stderr.isatty():
        yield lambda step: print(f"{step}...", file=sys.stderr, flush=True)
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Starting") as status:
        yield lambda step: status.update(Text(step))


def say(*paragraphs: object) -> None:
    """Print paragraphs as they are, in whatever characters the terminal has."""
    encoding = sys.stdout.encoding or "utf-8"
    for paragraph in filter(None, map(str, paragraphs)):
        print(paragraph.encode(encoding, "replace").decode(encoding), end="\n\n")


def bullets(heading: str, lines: Iterable[str]) -> str:
    """Lay out sentences under a heading; "" if there are none."""
    body = [textwrap.fill(line, WIDTH, initial_indent="  - ", subsequent_indent="    ") for line in lines]
    return "\n".join([heading, *body]) if body else ""


def summary(results: "Results") -> list[str]:
    """Return the paragraphs that close a build or a validation: the card, the verdict and the concerns."""
    card = str(results.card or results.title)
    return [card, bullets("Verdict", results.verdict), bullets("Before you rely on it", results.concerns)]
