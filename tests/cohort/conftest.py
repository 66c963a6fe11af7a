import pytest

from tests.cohort.hospital import Hospital


@pytest.fixture
def hospital(tmp_path):
    return Hospital(tmp_path / "hospital")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """Every variable of the small hospital, unchanged."""
    return Hospital(tmp_path_factory.mktemp("clean")).link()
