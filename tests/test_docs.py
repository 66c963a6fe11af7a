"""Every example in the README and the manual runs, in order, as a reader would run it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import autoscore

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture(scope="module")
def starting_point(tmp_path_factory):
    """The folder that the manual assumes: simulated visits, and a build of them."""
    folder = tmp_path_factory.mktemp("manual")
    autoscore.simulate_visits(3000).to_csv(folder / "visits.csv", index=False)
    autoscore.build(folder / "visits.csv", outcome="admitted", patient="patient_id", out=folder / "out")
    return folder


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore::autoscore.card.errors.AutoScoreWarning")
def test_the_examples_of_a_page_run(page, starting_point, tmp_path, monkeypatch, needs):
    monkeypatch.chdir(shutil.copytree(starting_point, tmp_path / "work"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {}
    for language, code in examples(page):
        if language == "python":
            try:
                exec(compile(code, page.name, "exec"), names)
            except autoscore.InputError as error:
                needs("pip install" not in str(error), f"an extra: {error}")
                raise
        else:
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True, check=False)
            assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_public_name_exists_and_is_in_the_manual():
    manual = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [
        name for name in autoscore.__all__ if not getattr(autoscore, name) or f"`{name}" not in manual
    ] == []
