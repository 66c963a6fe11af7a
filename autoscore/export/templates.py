"""The templates in `reports/`, and the one Jinja environment that fills them."""

from functools import cache
from importlib.resources import files
from pathlib import PurePath

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from autoscore import __version__
from autoscore.card.cells import number_text
from autoscore.card.risk import percent


def source(name: str) -> str:
    """Return a file of `reports/` as it is."""
    return files("autoscore.reports").joinpath(name).read_text(encoding="utf-8")


def render(name: str, /, **values: object) -> str:
    """Fill a template, such as "report/base.html.j2". In HTML and SVG, every value is escaped.

    Templates have the filters `percent` and `number`, the `software` version, and `source(name)`,
    which inserts a style sheet or a script unchanged.
    """
    return _environment().get_template(name).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FunctionLoader(source),
        autoescape=lambda name: name is None or bool({".html", ".svg"} & set(PurePath(name).suffixes)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(percent=percent, number=number_text)
    environment.globals.update(source=lambda name: Markup(source(name)), software=f"autoscore {__version__}")
    return environment
