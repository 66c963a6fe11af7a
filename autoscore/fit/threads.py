"""Running independent fits side by side."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_THREADS = 8
_NAME = "autoscore-fit"


def in_threads(job: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    """Return each task's result, in order. A job that is itself in one of these threads starts no more."""
    if threading.current_thread().name.startswith(_NAME):
        return list(map(job, tasks))
    with ThreadPoolExecutor(min(cpu_count(), _MOST_THREADS), _NAME) as pool:
        return list(pool.map(job, tasks))
