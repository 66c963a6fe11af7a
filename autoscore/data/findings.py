"""What a job noticed, in words for its user."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One thing that was noticed, and what was done about it.

    `message` is a whole sentence that stands alone. A `concern` goes to the top of reports and summaries.
    """

    kind: str
    variable: str
    message: str
    concern: bool = False
