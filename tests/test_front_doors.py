"""Python, the study file and the command line offer the same settings, each in its own spelling."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import autoscore
from autoscore import AutoScore, OrdinalAutoScore, SurvivalAutoScore, build, simulate_visits
from autoscore.cli import build as commands
from autoscore.cli.app import COMMANDS
from autoscore.fit.settings import CardSettings
from autoscore.study.settings import KEYWORDS, Study

NOT_SETTINGS = {"source", "out", "estimators", "scheduler", "progress", "keys"}


def declared(keyword):
    model = Study
    for key in KEYWORDS[keyword]:
        field = model.model_fields[key]
        model = field.annotation
    return field


def test_build_has_a_keyword_for_each_setting_of_the_study_file_and_each_has_a_meaning():
    parameters = inspect.signature(build).parameters
    assert set(parameters) - NOT_SETTINGS == set(KEYWORDS)
    assert all(parameters[name].default is None and declared(name).description for name in KEYWORDS)


@pytest.mark.parametrize("estimator", [AutoScore, OrdinalAutoScore, SurvivalAutoScore])
def test_an_estimator_has_each_setting_of_a_card_with_its_default(estimator):
    parameters = estimator().get_params()
    parameters["seed"] = parameters.pop("random_state")
    assert set(parameters) <= set(KEYWORDS)
    assert set(CardSettings.model_fields) - set(parameters) == (
        set() if estimator is AutoScore else {"threshold"}
    )
    own = {name: value for name, value in parameters.items() if name in CardSettings.model_fields}
    assert CardSettings.of(**own) == CardSettings()


def test_every_option_of_the_command_reaches_its_setting(monkeypatch):
    class Reached(Exception):
        pass

    def record(source, **keywords):
        raise Reached(keywords)

    monkeypatch.setattr("autoscore.study.build.build", record)
    options = {name: [name] for name in inspect.signature(commands.build).parameters if name != "source"}
    with pytest.raises(Reached) as reached:
        commands.build("visits.csv", **options)
    keywords = reached.value.args[0]
    assert set(keywords) <= set(KEYWORDS) | NOT_SETTINGS
    assert keywords.pop("comparators") == {"compare": "higher", "compare_reversed": "lower"}
    for option in set(options) - {"compare", "compare_reversed"}:
        assert keywords.get(option, keywords.get(f"{option}s")) == [option]


def test_a_mistake_carries_its_setting_and_each_front_door_spells_it(cli, refused, snapshot, tmp_path):
    visits = simulate_visits(50)
    with refused() as caught:
        build(visits, outcome="admitted", max_bands=1, horizons="soon")
    assert set(caught.value.settings) == {"max_bands", "horizons"}
    with refused() as caught:
        AutoScore(max_bands=1).fit(visits[["age"]], visits["admitted"])
    assert caught.value.settings == ("max_bands",)
    (tmp_path / "study.toml").write_text('outcome.variable = "admitted"\ncard.max_bands = 1')
    with refused() as caught:
        build(tmp_path / "study.toml")
    assert caught.value.settings == ("max_bands",)
    assert (
        cli("build", "visits.csv", "--outcome", "admitted", "--max-bands", 1, "--out", tmp_path)[2]
        == snapshot
    )


def test_a_setting_without_an_option_stays_a_key_of_the_study_file(cli, tmp_path, snapshot):
    (tmp_path / "study.toml").write_text('outcome.variable = "admitted"\ncard.shapes.age = "rising"')
    assert (
        cli("build", tmp_path / "study.toml", "--method", "classic", "--out", tmp_path / "out")[2] == snapshot
    )


def test_library_code_names_no_option():
    package = Path(autoscore.__file__).parent
    named = [
        f"{path.relative_to(package)}:{node.lineno}"
        for path in package.rglob("*.py")
        if path.parent.name != "cli"
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        # A whole command, to be typed as it stands, may have options.
        if isinstance(node, ast.Constant)
        and re.search(r"(?<![\w(-])--[a-z]", re.sub(r"autoscore [a-z]+ [^`\n]*", "", str(node.value)))
    ]
    assert not named


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help(cli, command, snapshot, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    status, printed, _ = cli(*command.split(), "--help")
    assert status == 0
    # The frames are the terminal library's, and differ by platform.
    lines = (re.sub(r"[\u2500-\u257f]", "", line).rstrip() for line in printed.splitlines())
    assert "\n".join(lines) == snapshot
