import tomllib

import pytest
import tomli_w

from autoscore.card.errors import InputError
from autoscore.card.schema import parse
from autoscore.fit.settings import Recipe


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
def test_the_classic_method_refuses_by_name_what_it_cannot_obey(setting):
    with pytest.raises(InputError, match=f"classic method cannot obey `{next(iter(setting))}`"):
        parse(Recipe, {"method": "classic", **setting})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"binning": "kmeans"}, "optimized method cannot obey `binning`"),
        ({"preset": "ward", "max_points": 5}, "ward preset"),
        ({"require": ["age"], "exclude": ["age"]}, "'age' is both"),
        ({"variables": ["age"], "cuts": {"pulse": [90]}}, "'pulse' has settings"),
        ({"variables": ["age", "age"]}, "once"),
        ({"n_variables": 1, "require": ["age"], "cuts": {"pulse": [90]}}, "`n_variables` is 1"),
    ],
)
def test_conflicts_are_named(settings, words):
    with pytest.raises(InputError, match=words):
        parse(Recipe, settings)


def test_names_take_the_tables_spelling_and_a_mistyped_exclusion_is_refused():
    recipe = Recipe(cuts={"heart_rate": (90,)}, exclude=("AGE",)).matched(["age", "triage", "Heart Rate"])
    assert (recipe.cuts, recipe.exclude) == ({"Heart Rate": (90,)}, ("age",))
    with pytest.raises(InputError, match="Did you mean 'triage'"):
        Recipe(exclude=("triag",)).matched(["age", "triage"])


@pytest.mark.parametrize("recipe", [Recipe(method="classic"), Recipe(preset="ward", threshold=0.9)])
def test_a_recipe_survives_a_study_file(recipe):
    assert parse(Recipe, tomllib.loads(tomli_w.dumps(recipe.model_dump(exclude_none=True)))) == recipe


def test_the_search_gets_the_preset_and_the_number_of_listed_variables():
    constraints = Recipe(preset="ward", variables=("a", "b")).constraints
    assert (constraints.max_points, constraints.max_bands, constraints.n_variables) == (3, 6, 2)
