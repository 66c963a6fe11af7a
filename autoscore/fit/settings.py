"""Everything that decides a card, and the one call that makes it."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from autoscore import __version__
from autoscore.card.cells import Floats
from autoscore.card.errors import Finding, InputError, listing
from autoscore.card.items import Item, Measurement, Points
from autoscore.card.names import find_columns
from autoscore.card.origin import Origin
from autoscore.card.schema import Frozen, Name, parse
from autoscore.card.scorecard import Scorecard
from autoscore.data.columns import Column, NumericColumn, Rows
from autoscore.data.dataset import weighted_rows
from autoscore.data.outcomes import Observed

Shape = Literal["rising", "falling", "u", "any"]


class Constraints(Frozen):
    """Each is obeyed exactly, or refused with the conflict named. Keys are the names of checked columns."""

    n_variables: int = Field(default=6, ge=1, le=100)
    max_bands: int = Field(default=6, ge=2, le=20)
    max_points: int = Field(default=9, ge=1, le=100)
    max_score: int | None = Field(default=None, ge=1, le=10_000)
    # Exactly these items; `require` adds to what is chosen.
    variables: tuple[Name, ...] | None = None
    require: tuple[Name, ...] = ()
    cuts: dict[Name, tuple[Measurement, ...]] = {}
    groups: dict[Name, tuple[tuple[Name, ...], ...]] = {}
    # One per band of the same variable's `cuts` or `groups`.
    points: dict[Name, tuple[Points, ...]] = {}
    missing_points: dict[Name, Points] = {}
    shapes: dict[Name, Shape] = {}


Method = Literal["optimized", "classic"]
Ranking = Literal["forest", "permutation", "auroc"]

QUANTILES = (0.05, 0.2, 0.8, 0.95)
WARD_POINTS = 3
_ONLY = {
    "optimized": ("preset", "max_points", "points", "missing_points", "shapes", "alternatives"),
    "classic": ("binning", "quantiles"),
}
_LISTS = ("variables", "require", "exclude")
_TABLES = ("cuts", "groups", "points", "missing_points", "shapes")


class Recipe(Constraints):
    """The method, its settings and the clinician's constraints. None leaves a limit to the method."""

    method: Method = "optimized"
    preset: Literal["ward"] | None = None
    max_bands: int | None = Field(default=None, ge=2, le=20)  # type: ignore[assignment]
    max_points: int | None = Field(default=None, ge=1, le=100)  # type: ignore[assignment]
    exclude: tuple[Name, ...] = ()
    alternatives: int = Field(default=0, ge=0, le=10)
    ranking: Ranking = "forest"
    binning: Literal["quantiles", "kmeans"] = "quantiles"
    quantiles: tuple[Annotated[float, Field(ge=0, le=1)], ...] = Field(
        default=QUANTILES, min_length=1, max_length=100
    )
    threshold: Literal["corner", "youden"] | Annotated[float, Field(gt=0, le=1)] = "corner"
    seed: int = Field(default=0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _check(self) -> Self:
        other = "classic" if self.method == "optimized" else "optimized"
        if asked := [
            name for name in _ONLY[other] if getattr(self, name) != Recipe.model_fields[name].default
        ]:
            raise ValueError(f'the {self.method} method cannot obey {listing(asked)}; use method "{other}"')
        if self.preset and self.max_points not in (None, WARD_POINTS):
            raise ValueError(f"the ward preset gives 0-{WARD_POINTS} points an item; drop it or `max_points`")
        if self.variables is not None and (
            not self.variables or len(set(self.variables)) < len(self.variables)
        ):
            raise ValueError("`variables` must list each item of the card once")
        if both := [name for name in self.named if name in self.exclude]:
            raise ValueError(f"{listing(both)} is both asked for and in `exclude`")
        if self.variables and (absent := [name for name in self.named if name not in self.variables]):
            raise ValueError(f"{listing(absent)} has settings or is required, but is not in `variables`")
        if len(self.required) > self.size:
            raise ValueError(
                f"{listing(self.required)} are required or have given bands, but `n_variables` is {self.size}"
            )
        return self

    @property
    def size(self) -> int:
        """The most items on the card."""
        return len(self.variables) if self.variables else self.n_variables

    @property
    def required(self) -> tuple[str, ...]:
        """The variables that must be on the card: those listed, and those with given bands or points."""
        fixed = (*self.cuts, *self.groups, *self.points, *self.missing_points)
        return tuple(dict.fromkeys((*(self.variables or ()), *self.require, *fixed)))

    @property
    def named(self) -> tuple[str, ...]:
        """The variables that the user asked for, which the data check must not hold out."""
        return tuple(dict.fromkeys((*self.required, *self.shapes)))

    @property
    def constraints(self) -> Constraints:
        """What the search is asked for, with the preset applied."""
        fields = {name: getattr(self, name) for name in Constraints.model_fields}
        fields |= {"n_variables": self.size, "max_points": WARD_POINTS if self.preset else self.max_points}
        return parse(Constraints, {name: value for name, value in fields.items() if value is not None})

    def searched_terms(self, items: Iterable[Item]) -> int:
        """Count what the search chose, for which the risk table is shrunk: where each step is, and its size."""
        searched = [item for item in items if self.method == "optimized" and item.variable not in self.points]
        return sum(
            2 * (len(set(item.band_points)) - 1) + (item.missing_rule == "learned") for item in searched
        )

    def matched(self, headers: Iterable[Hashable]) -> Self:
        """Return the recipe with names spelled as in a table. A name that the table lacks is refused."""
        names = [*self.named, *self.exclude]
        if not names:
            return self
        texts = [str(header) for header in headers]
        spelled = {name: texts[find_columns(texts, [name])[0]] for name in names}
        changes: dict[str, Any] = {
            key: [spelled[name] for name in getattr(self, key) or ()] for key in _LISTS
        }
        for key in _TABLES:
            changes[key] = {spelled[name]: value for name, value in getattr(self, key).items()}
            if len(changes[key]) < len(getattr(self, key)):
                raise InputError(f"`{key}` names one column twice, in different spellings.")
        return self.replace(**changes | {"variables": changes["variables"] or None})

    def by_method(self, method: Method) -> Self:
        """Return the nearest recipe that another method can follow, to compare the two."""
        if method == self.method:
            return self
        unset = {
            name: Recipe.model_fields[name].default
            for name in (*_ONLY[self.method], "max_score", "max_bands")
        }
        return self.replace(method=method, **unset)

    def candidates(self, columns: Sequence[Column]) -> list[Column]:
        """Return the columns that may go on the card, after checking that the settings suit them."""
        by_name = {column.name: column for column in columns}
        if unusable := [name for name in self.named if name not in by_name]:
            raise InputError(
                f"{listing(unusable)} cannot go on the card: it is not among the usable columns. "
                "The data check says why."
            )
        if wrong := [name for name in self.cuts if not isinstance(by_name[name], NumericColumn)]:
            raise InputError(f"{listing(wrong)} holds levels, not numbers: give `groups` in place of `cuts`.")
        if wrong := [name for name in self.groups if isinstance(by_name[name], NumericColumn)]:
            raise InputError(f"{listing(wrong)} holds numbers: give `cuts`, or declare its kind as levels.")
        kept = [by_name[name] for name in self.variables or by_name if name not in self.exclude]
        if not kept:
            raise InputError("No usable column is left to make a card from.")
        return kept


class Fitted(NamedTuple):
    """A card, what its maker should know of it, and near-equal cards with other variables."""

    card: Scorecard
    findings: tuple[Finding, ...]
    alternatives: tuple[Scorecard, ...]


def fit_card(
    columns: Sequence[Column],
    observed: Observed,
    recipe: Recipe,
    *,
    weights: Floats | None = None,
    patients: Rows | None = None,
) -> Fitted:
    """Derive a card from checked development rows. `patients` makes thin bands count patients, not visits."""
    # Imported here, so that reading a study file does not wait for the compiled code.
    from autoscore.fit.finish import finish_card
    from autoscore.fit.review import review_card

    columns, observed, weights, rows = weighted_rows(recipe.candidates(columns), observed, weights)
    if recipe.method == "classic":
        from autoscore.fit.classic.points import classic_items

        items, findings = classic_items(columns, observed, recipe, weights=weights)
        choices = [items]
    else:
        from autoscore.fit.search.search import search

        found = search(
            columns,
            observed,
            recipe.constraints,
            weights=weights,
            seed=recipe.seed,
            alternatives=recipe.alternatives,
        )
        choices, findings = [found.items, *found.alternatives], tuple(found.findings)
    settings = recipe.model_dump(mode="json", exclude_defaults=True, exclude={"method"})
    origin = Origin(method=recipe.method, software=f"autoscore {__version__}", settings=settings)
    card, *alternatives = (
        finish_card(
            items,
            columns,
            observed,
            weights=weights,
            threshold=recipe.threshold,
            origin=origin,
            searched_terms=recipe.searched_terms(items),
        )
        for items in choices
    )
    findings += review_card(card, columns, patients=None if patients is None else patients[rows])
    return Fitted(card, findings, tuple(alternatives))
