"""Writing a card in a format for paper, a browser, a spreadsheet or another program."""

from collections.abc import Callable
from pathlib import Path

from autoscore.card.errors import InputError
from autoscore.card.scorecard import Scorecard
from autoscore.data.files.writing import write_csv
from autoscore.export.calculator import calculator
from autoscore.export.code import javascript, python, typescript_declarations
from autoscore.export.edge_cases import edge_cases
from autoscore.export.excel.workbook import workbook
from autoscore.export.fhir import questionnaire
from autoscore.export.paper import markdown, paper_card
from autoscore.export.sql import sql
from autoscore.study.in_use import CardSource, load_card
from autoscore.study.outputs import StrPath, output_file

# Each format's writer and suffixes.
_FORMATS: dict[str, tuple[Callable[..., str | bytes], tuple[str, ...]]] = {
    "pdf": (paper_card, (".pdf",)),
    "html": (calculator, (".html", ".htm")),
    "xlsx": (workbook, (".xlsx",)),
    "sql": (sql, (".sql",)),
    "js": (javascript, (".js", ".mjs")),
    "py": (python, (".py",)),
    "fhir": (questionnaire, (".json", ".fhir")),
    "md": (markdown, (".md",)),
}
_OPTION_FORMATS = {"paper": "pdf", "layout": "pdf", "dialect": "sql"}


def export_card(
    card: CardSource,
    path: StrPath,
    *,
    to: str | None = None,
    paper: str | None = None,
    layout: str | None = None,
    dialect: str | None = None,
    test_patients: bool = False,
) -> list[Path]:
    """Write a card for paper, a browser, a spreadsheet or another program.

    Parameters
    ----------
    card : Scorecard, path or str
        A card, its file or folder, or a published score or its name.
    path : path
        The file to write. JavaScript comes with a file of types beside it.
    to : {"pdf", "html", "xlsx", "sql", "js", "py", "fhir", "md"}, optional
        The format. By default it follows the suffix of `path`.
    paper : {"a4", "letter"}, optional
        The size of a PDF. The default is a4.
    layout : {"card", "chart"}, optional
        A PDF to score a patient once, which is the default, or over time.
    dialect : {"sqlite", "duckdb", "postgresql", "sqlserver"}, optional
        The database for SQL. The default query runs on the first three.
    test_patients : bool, default False
        Also write a CSV file of invented patients at every band's edge, with the expected answers.

    Returns
    -------
    list of Path
        Every file written, with `path` first.
    """
    target = Path(path)
    to = _format_of(target, to)
    given = {"paper": paper, "layout": layout, "dialect": dialect}
    options = {name: value for name, value in given.items() if value is not None}
    for name in options:
        if _OPTION_FORMATS[name] != to:
            raise InputError(f"`{name}` applies to {_OPTION_FORMATS[name]} only, not to {to}. Leave it out.")
    loaded = load_card(card)
    card = loaded if isinstance(loaded, Scorecard) else loaded.card
    with output_file(target, "export") as draft:
        content = _FORMATS[to][0](card, **options)
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        if to == "js":
            types = draft.with_suffix(".d.mts" if draft.suffix == ".mjs" else ".d.ts")
            types.write_bytes(typescript_declarations(card).encode())
        if test_patients:
            write_csv(edge_cases(card), draft.with_suffix(".test-patients.csv"))
        beside = sorted(file.name for file in draft.parent.iterdir() if file != draft)
    return [target, *map(target.with_name, beside)]


def _format_of(path: Path, to: str | None) -> str:
    by_suffix = next((name for name, (_, ends) in _FORMATS.items() if path.suffix.lower() in ends), None)
    chosen = to or by_suffix
    if chosen not in _FORMATS:
        problem = (
            f"There is no format {to!r}" if to else f"Cannot tell the format from the name {path.name!r}"
        )
        raise InputError(f"{problem}. Name it with `to`, as one of: {', '.join(_FORMATS)}.")
    if by_suffix not in (None, chosen):
        suffix = _FORMATS[chosen][1][0]
        raise InputError(
            f"{path.name} would hold {chosen}, so it would not open. End its name with {suffix}."
        )
    return chosen
