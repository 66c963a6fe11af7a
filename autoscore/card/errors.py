"""The errors and warnings that users are meant to read."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in a file, a table or a setting. The message names it and the way out."""


class AutoScoreWarning(UserWarning):
    """Something that was handled safely, and that the user should know of."""


class RefusedValueWarning(AutoScoreWarning):
    """A value could not be scored: it is unreadable, unknown or impossible."""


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


@dataclass(frozen=True)
class Finding:
    """One thing that was noticed, and what was done about it.

    `message` is a whole sentence that stands alone. A `concern` goes to the top of reports and summaries.
    """

    kind: str
    variable: str
    message: str
    concern: bool = False
