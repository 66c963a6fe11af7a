"""How inner loops are compiled and shared among cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import numba

Job = TypeVar("Job")
Answer = TypeVar("Answer")

# Below this many cells of the table, starting threads costs more than they save.
_FEWEST_CELLS_SHARED = 1_500_000
_MOST_THREADS = 8


def kernel(function: Callable[..., Answer]) -> Callable[..., Answer]:
    """Compile a loop on first use. It releases the interpreter's lock and keeps no state.

    Numba's cache watches only a kernel's own file: after editing one, touch the files whose kernels call it.
    """
    compiled: Callable[..., Answer] = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # With nowhere to write, each run compiles afresh.
        compiled.enable_caching()  # type: ignore[attr-defined]
    return compiled


def n_threads() -> int:
    """Return the cores that this process may use; `OMP_NUM_THREADS` lowers it, as joblib's workers expect."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, _MOST_THREADS, int(limit) if limit.isdigit() else cores))


def in_threads(work: Callable[[Job], Answer], jobs: Iterable[Job], *, cells: int) -> list[Answer]:
    """Do independent jobs, so that no result depends on the number of threads."""
    threads = n_threads() if cells >= _FEWEST_CELLS_SHARED else 1
    if threads == 1:
        return list(map(work, jobs))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, jobs))


def frozen(array: Any) -> Any:
    """Return a contiguous, read-only view, so that a kernel is compiled once whatever the user's table is."""
    view = (array if array.flags.c_contiguous and array.flags.aligned else array.copy()).view()
    view.flags.writeable = False
    return view
