import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real, public tables, which are not part of the repository."""
    folder = Path(os.environ.get("AUTOSCORE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "manifest.json").exists():
        lacking("the real tables: set AUTOSCORE_DATA to their folder")
    return folder


def lacking(what):
    """Skip a test that needs something absent; in CI, where nothing may be absent, fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def needs():
    """Call as `needs(shutil.which("node"), "node")`; returns its first argument if that is there."""
    return lambda found, what: found or lacking(what)


@pytest.fixture
def cli(capsys):
    """Run the command line; returns its exit status, standard output and standard error."""
    from autoscore.cli.app import run

    def call(*arguments):
        capsys.readouterr()
        return (run([str(argument) for argument in arguments]), *capsys.readouterr())

    return call


@pytest.fixture
def refused(snapshot, tmp_path):
    """`with refused():` expects an InputError, and holds its wording in the test's snapshot."""
    from autoscore import InputError

    @contextmanager
    def check():
        with pytest.raises(InputError) as caught:
            yield caught
        assert str(caught.value).replace(str(tmp_path) + os.sep, "") == snapshot

    return check
