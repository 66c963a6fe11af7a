"""How a long job says what it is doing, without printing."""

from collections.abc import Callable

# Called with a few words as each step starts: "Fitting gradient boosting", "Bootstrap 20 of 200".
Progress = Callable[[str], None]


def silent(step: str) -> None:
    """Report nothing."""
