import errno
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from autoscore import InputError
from autoscore.study.outputs import LEDGER, output_file, output_folder


def write(folder, job="build", **files):
    with output_folder(folder, job) as draft:
        for name, text in files.items():
            (draft / name).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != LEDGER}


def test_a_second_run_replaces_its_own_files_and_leaves_the_users(tmp_path):
    write(tmp_path, card="1", stale="1")
    (tmp_path / "notes").write_text("mine")
    write(tmp_path, card="2")
    assert contents(tmp_path) == {"card": "2", "notes": "mine"}


def test_a_users_file_is_never_replaced(tmp_path, refused):
    (tmp_path / "report").write_text("mine")
    with refused():
        write(tmp_path, card="1", report="1")
    assert contents(tmp_path) == {"report": "mine"}


def test_an_edited_output_is_never_replaced_or_tidied_away(tmp_path, refused):
    write(tmp_path, edits="1")
    (tmp_path / "edits").write_text("mine")
    with refused():
        write(tmp_path, edits="2")
    write(tmp_path, card="2")
    assert contents(tmp_path) == {"edits": "mine", "card": "2"}


def test_one_job_does_not_replace_anothers_results(tmp_path, refused):
    write(tmp_path, report="1")
    with refused():
        write(tmp_path, "validate", report="2")


def test_an_expected_clash_is_refused_before_the_work(tmp_path, refused):
    (tmp_path / "card").write_text("mine")
    with refused(), output_folder(tmp_path, "build", ["card"]):
        pytest.fail("the work began")


@pytest.mark.parametrize(
    ("fault", "seen"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(errno.ENOSPC, "No space left on device"), InputError),
    ],
)
def test_an_interrupt_or_a_full_disk_leaves_earlier_outputs_whole(tmp_path, fault, seen):
    write(tmp_path, card="1", report="1")
    with pytest.raises(seen), output_folder(tmp_path, "build") as draft:
        (draft / "card").write_text("2")
        raise fault
    assert contents(tmp_path) == {"card": "1", "report": "1"}


def test_a_failed_first_run_leaves_no_folder(tmp_path):
    with pytest.raises(InputError), output_file(tmp_path / "new" / "card.pdf", "export"):
        raise InputError("no")
    assert list(tmp_path.iterdir()) == []


def test_the_ledger_cannot_reach_outside_its_folder(tmp_path):
    folder = tmp_path / "out"
    write(folder, card="1")
    (tmp_path / "precious").write_text("1")
    ledger = json.loads((folder / LEDGER).read_text())
    (folder / LEDGER).write_text(json.dumps({**ledger, "../precious": ledger["card"]}))
    write(folder, card="2")
    assert (tmp_path / "precious").exists()


def test_a_replaced_file_keeps_its_mode(tmp_path):
    write(tmp_path, scores="1")
    (tmp_path / "scores").chmod(0o600)
    mode = (tmp_path / "scores").stat().st_mode
    write(tmp_path, scores="2")
    assert (tmp_path / "scores").stat().st_mode == mode


def test_parallel_runs_into_one_folder_lose_no_entry(tmp_path):
    def export(name):
        with output_file(tmp_path / name, "export") as draft:
            draft.write_text(name)

    names = set(map(str, range(24)))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(export, names))
    assert set(json.loads((tmp_path / LEDGER).read_text())) == set(contents(tmp_path)) == names


def test_a_terminated_command_leaves_no_draft(tmp_path):
    script = """if True:
        import signal, autoscore.cli.app as app, autoscore.study.outputs as outputs
        def run(_):
            with outputs.output_file("scored.csv", "score") as draft:
                draft.write_text("patients")
                signal.raise_signal(signal.SIGTERM)
        app.run = run
        app.main()"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == 143
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_on_standard_output_is_said_plainly(snapshot):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "autoscore", "--version"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr) == (2, snapshot)
