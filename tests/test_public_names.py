"""What a user's editor shows of each public name."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import autoscore

RETURNED = ("Results", "StepResult")


def test_a_type_checker_is_shown_the_very_objects_that_are_imported_lazily():
    tree = ast.parse(Path(autoscore.__file__).read_text("utf-8"))
    (block,) = (
        node for node in tree.body if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    )
    shown = {}
    exec(compile(ast.Module(block.body, []), "__init__.py", "exec"), {}, shown)
    assert shown == {name: getattr(autoscore, name) for name in autoscore.__all__}


def test_importing_the_package_loads_nothing_else():
    script = "import autoscore, sys; print(*(name for name in sys.modules if name.startswith('autoscore')))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "autoscore\n"
    )


@pytest.mark.parametrize("name", [name for name in autoscore.__all__ if name != "Cancelled"])
def test_each_parameter_is_documented(name):
    public = getattr(autoscore, name)
    # What a job returns is read and not made, so its fields are listed as attributes.
    heading = "Attributes" if name in RETURNED else "Parameters"
    section = inspect.getdoc(public).partition(f"{heading}\n----------\n")[2]
    section = re.split(r"\n\w[\w ]*\n-{3,}\n", section)[0]
    entries = (line.partition(":")[0] for line in section.splitlines() if line[:1].strip())
    documented = {word for entry in entries for word in re.findall(r"\w+", entry)}
    fields = getattr(public, "model_fields", None) or getattr(public, "__dataclass_fields__", None)
    parameters = fields or inspect.signature(public).parameters
    assert set(parameters) - {"format_version", "draw", "made", "_kind"} <= documented
