"""`autoscore export`."""

from pathlib import Path
from typing import Literal

from autoscore.cli.terminal import say


def export(
    card: Path,
    /,
    *,
    out: Path,
    to: Literal["pdf", "html", "xlsx", "sql", "js", "py", "fhir", "md"] | None = None,
    paper: Literal["a4", "letter"] | None = None,
    layout: Literal["card", "chart"] | None = None,
    dialect: Literal["sqlite", "duckdb", "postgresql", "sqlserver"] | None = None,
    test_patients: bool = False,
) -> None:
    """Write a card for paper, a browser, Excel, a database or an app.

    Parameters
    ----------
    card
        The card.json that `build` wrote, or a card written by hand.
    out
        The file to write.
    to
        The format, if the file's suffix does not give it: a paper card, a calculator, a workbook, a query,
        JavaScript, Python, a FHIR Questionnaire or Markdown.
    paper
        The size of a PDF. The default is a4.
    layout
        A PDF to score a patient once (card, the default) or over time (chart).
    dialect
        The database for SQL. The default query runs on SQLite, DuckDB and PostgreSQL.
    test_patients
        Also write invented patients at every band's edge, with the answers that a build must give.
    """
    from autoscore.study.export import export_card

    files = export_card(
        card, out, to=to, paper=paper, layout=layout, dialect=dialect, test_patients=test_patients
    )
    say("\n".join(f"Wrote {file}" for file in files))
