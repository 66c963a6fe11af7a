import tomllib

import pytest
import tomli_w

from autoscore.card.schema import parse
from autoscore.fit.settings import CardSettings


@pytest.mark.parametrize(
    "setting",
    [
        {"preset": "ward"},
        {"max_points": 9},
        {"points": {"age": [0, 1]}},
        {"missing_points": {"age": 0}},
        {"shapes": {"age": "rising"}},
        {"alternatives": 2},
    ],
)
def test_the_classic_method_refuses_by_name_what_it_cannot_obey(setting, refused):
    with refused() as caught:
        CardSettings.of(method="classic", **setting)
    assert caught.value.settings == (*setting, "method")


@pytest.mark.parametrize(
    "settings",
    [
        {"binning": "kmeans"},
        {"preset": "ward", "max_points": 5},
        {"require": ["age"], "exclude": ["age"]},
        {"variables": ["age"], "cuts": {"pulse": [90]}},
        {"variables": ["age", "age"]},
        {"n_variables": 1, "require": ["age"], "cuts": {"pulse": [90]}},
    ],
)
def test_conflicts_are_named(settings, refused):
    with refused():
        CardSettings.of(**settings)


def test_names_take_the_tables_spelling_and_a_mistyped_exclusion_is_refused(refused):
    settings = CardSettings(cuts={"heart_rate": (90,)}, exclude=("AGE",)).matched(
        ["age", "triage", "Heart Rate"]
    )
    assert (settings.cuts, settings.exclude) == ({"Heart Rate": (90,)}, ("age",))
    with refused():
        CardSettings(exclude=("triag",)).matched(["age", "triage"])


@pytest.mark.parametrize(
    "settings", [CardSettings(method="classic"), CardSettings(preset="ward", threshold=0.9)]
)
def test_settings_survive_a_study_file(settings):
    assert (
        parse(CardSettings, tomllib.loads(tomli_w.dumps(settings.model_dump(exclude_none=True)))) == settings
    )


def test_the_search_gets_the_preset_and_the_number_of_listed_variables():
    settings = CardSettings(preset="ward", variables=("a", "b"))
    assert (settings.point_limit, settings.band_limit, settings.size) == (3, 6, 2)
