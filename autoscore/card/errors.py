"""The errors and warnings that users are meant to read."""

import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum, auto
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

# A message names a setting in backticks, as Python spells it.
_SETTING = re.compile(r"`([a-z][a-z_0-9]*)`")
_MOST_FAULTS = 5


class InputError(ValueError):
    """A mistake in a file, a table or a setting.

    Parameters
    ----------
    message
        What is wrong, and the way out.
    settings
        The names of the settings that it is about, besides those that the message names in backticks.
    """

    def __init__(self, message: str, settings: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.settings = tuple(dict.fromkeys([*settings, *_SETTING.findall(message)]))


class AutoScoreWarning(UserWarning):
    """Something that was handled safely, and that the user should know of."""


class RefusedValueWarning(AutoScoreWarning):
    """A value could not be scored: it is unreadable, unknown or impossible."""


def respelled(message: str, spellings: Mapping[str, str]) -> str:
    """Name a message's settings as another front door does.

    >>> respelled("Name it with `keep`, or set `trials`.", {"keep": "KEEP"})
    'Name it with KEEP, or set `trials`.'
    """
    return _SETTING.sub(lambda match: spellings.get(match[1], match[0]), message)


def invalid_fields(
    error: "ValidationError",
    source: object = None,
    keyword_at: Callable[[Sequence[str]], str | None] | None = None,
) -> InputError:
    """Word the faults of a record, each after its place in the file `source`.

    Where the fields came as keywords, `keyword_at` gives the keyword behind a place, to name in its stead.
    """
    faults, settings = [], []
    # A list whose entries are faulty is also said to be too short, though it is not.
    within = {fault["loc"][:end] for fault in error.errors() for end in range(len(fault["loc"]))}
    true = [fault for fault in error.errors() if fault["type"] != "too_short" or fault["loc"] not in within]
    for fault in true[:_MOST_FAULTS]:
        parts = [str(part) for part in fault["loc"] if "[" not in str(part)]
        if fault["type"] == "extra_forbidden":
            problem = "unknown field; check its spelling"
        elif fault["type"] == "value_error":
            problem = str(fault["ctx"]["error"])
        else:
            problem = fault["msg"]
        place = ".".join(parts)
        if keyword_at:
            keyword = keyword_at(parts)
            place = f"`{keyword}`" if keyword else ""
        else:
            settings += [part for part in parts if part.isidentifier()][-1:]
        faults.append((f"{place}: " if place else "") + problem.rstrip("."))
    return InputError((f"{source}: " if source else "") + "; ".join(faults) + ".", settings)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, cutting a long list short.

    >>> listing(["age", "pulse", "spo2"], most=2)
    "'age', 'pulse' and 1 more"
    """
    quoted = [repr(str(name)[:60]) for name in names]
    rest = len(quoted) - most
    return ", ".join(quoted[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def suggestion(name: str, known: Iterable[object]) -> str:
    """Return a sentence that offers the nearest known name, or lists them.

    >>> suggestion("puls", ["age", "pulse"])
    "Did you mean 'pulse'?"
    """
    names = {str(candidate).lower(): candidate for candidate in known}
    close = get_close_matches(name.lower(), names, n=1, cutoff=0.7)
    return f"Did you mean {names[close[0]]!r}?" if close else f"There are: {listing(names.values(), 12)}."


class FindingKind(StrEnum):
    """The kinds of finding that other code acts on."""

    CODES = auto()
    UNKNOWN_OUTCOME = auto()


@dataclass(frozen=True)
class Finding:
    """One thing that was noticed, and what was done about it.

    `message` is a whole sentence that stands alone. A `concern` goes to the top of reports and summaries.
    A decision taken to be safe has the one setting that it is `reversed_by`, and goes above the other concerns.
    """

    kind: str
    variable: str
    message: str
    concern: bool = False
    reversed_by: str = ""


def warn_of_concerns(findings: Iterable[Finding]) -> None:
    """Warn the caller's caller of each finding that is a concern."""
    for finding in findings:
        if finding.concern:
            warnings.warn(finding.message, AutoScoreWarning, stacklevel=3)
