"""Writing a job's files whole or not at all, and never over a file that we did not write.

A hidden ledger in each folder records which job wrote which file, and its checksum. A file is replaced
only by the same kind of job, and only if nobody has changed it since.
"""

import hashlib
import json
import os
import shutil
import signal
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from secrets import token_hex

from autoscore.card.errors import InputError

LEDGER = ".autoscore.json"
# The signals that ask a job to stop, of those that this system has.
STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]
# A lock that is held for longer than this was left by a job that was killed.
_LOCK_SECONDS = 30

StrPath = str | PathLike[str]


@contextmanager
def output_folder(
    folder: StrPath, job: str, expected: Iterable[str] = (), *, untouched: Collection[str] = ()
) -> Iterator[Path]:
    """Yield an empty folder to write in; on success its files move to `folder`.

    Files that `job` wrote there before, and does not write now, go. A clash with an `expected` name is
    refused before the work starts. `untouched` files, the job's own inputs, stay as they are.
    """
    folder = Path(folder)
    with _staged(folder, job, [name for name in expected if name not in untouched]) as draft:
        yield draft
        for name in untouched:
            (draft / name).unlink(missing_ok=True)
        _publish(draft, folder, job, [name for name in _read_ledger(folder) if name not in untouched])


@contextmanager
def output_file(path: StrPath, job: str) -> Iterator[Path]:
    """Yield a path to write to; on success it moves to `path`, with any file written beside it."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    with _staged(target.parent, job, [target.name]) as draft:
        yield draft / target.name
        _publish(draft, target.parent, job, [])


@contextmanager
def _staged(folder: Path, job: str, expected: list[str]) -> Iterator[Path]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder for the results.")
    created = [each for each in (folder, *folder.parents) if not each.exists()]
    draft = folder / f".autoscore-draft-{token_hex(4)}"
    try:
        _refuse_clashes(folder, job, expected)
        folder.mkdir(parents=True, exist_ok=True)
        # Drafts are the user's own. On Windows the files would keep this restriction, so they inherit instead.
        draft.mkdir(0o777 if os.name == "nt" else 0o700, parents=True)
        yield draft
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Cannot write to {folder}: {cause}. Nothing was replaced.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        for each in created:
            with suppress(OSError):
                each.rmdir()


def _publish(draft: Path, folder: Path, job: str, earlier: list[str]) -> None:
    """Move the draft's files into place, and remove those of `earlier` that are ours and now out of date."""
    files = sorted(path for path in draft.rglob("*") if path.is_file() and path.name != LEDGER)
    written = {path.relative_to(draft).as_posix(): [job, _checksum(path)] for path in files}
    with _locked(folder):
        ledger = _read_ledger(folder)
        changed = [name for name, entry in written.items() if not _matches(folder / name, job, entry)]
        _refuse_clashes(folder, job, changed)
        stale = [
            name for name in earlier if name not in written and _matches(folder / name, job, ledger.get(name))
        ]
        kept = {name: entry for name, entry in ledger.items() if name not in stale}
        (draft / LEDGER).write_text(json.dumps(kept | written, indent=1))
        for name in changed:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):  # There is no earlier file, or the disk keeps no modes.
                shutil.copymode(folder / name, draft / name)
        # Only renames remain, which need no disk space.
        with _uninterrupted():
            for name in [*changed, LEDGER]:
                (draft / name).replace(folder / name)
            for name in stale:
                (folder / name).unlink()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Take turns at a folder's ledger. Making a folder is atomic on every system, and on network drives."""
    lock, deadline = folder / ".autoscore-lock", time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(FileExistsError):
            lock.mkdir()
            break
        time.sleep(0.01)
    try:
        yield
    finally:
        shutil.rmtree(lock, ignore_errors=True)


def _refuse_clashes(folder: Path, job: str, names: list[str]) -> None:
    ledger = _read_ledger(folder)
    for name in names:
        path = folder / name
        if not path.exists() or _matches(path, job, ledger.get(name)):
            continue
        if name not in ledger:
            cause = "exists, and autoscore did not write it"
        elif ledger[name][0] != job:
            cause = f"was written by `autoscore {ledger[name][0]}`"
        else:
            cause = "has been edited since autoscore wrote it"
        raise InputError(f"{path} {cause}. Move it, or choose another `out`.")


def _matches(path: Path, job: str, entry: list[str] | None) -> bool:
    return entry is not None and path.is_file() and entry == [job, _checksum(path)]


def _read_ledger(folder: Path) -> dict[str, list[str]]:
    try:
        entries = json.loads((folder / LEDGER).read_bytes()).items()
        root = folder.resolve()
        return {name: [job, mark] for name, (job, mark) in entries if root in (root / name).resolve().parents}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C and its like for a moment, so that old and new files are never left mixed."""
    in_main = threading.current_thread() is threading.main_thread()
    handlers = {each: signal.signal(each, signal.SIG_IGN) for each in STOP_SIGNALS if in_main}
    try:
        yield
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler or signal.SIG_DFL)
