"""The commands for a finished card: `score`, `export`, `validate`, `recalibrate` and `monitor`."""

import sys
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from autoscore.card.errors import Finding, InputError
from autoscore.cli.terminal import as_typed, bullets, decided, progress, say

Card = Annotated[str, Parameter(help="A card.json or its folder, or a published score such as news2.")]
Data = Annotated[Path, Parameter(help="The table of patients: CSV, Excel, Parquet, SPSS, Stata or SAS.")]


def _pairs(typed: list[str] | None, option: str) -> dict[str, str]:
    """Read the values of an option such as --column.

    >>> _pairs(["pulse=HR (bpm)"], "--column")
    {'pulse': 'HR (bpm)'}
    """
    pairs: dict[str, str] = {}
    for text in typed or ():
        variable, _, value = (part.strip() for part in text.partition("="))
        if not variable or not value:
            raise InputError(f"{option} takes the card's variable, '=' and a value, but got {text!r}.")
        if pairs.setdefault(variable, value) != value:
            raise InputError(f"{option} is given twice for {variable!r}.")
    return pairs


@Parameter(name="*", show_default=False)
@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read the table's columns.

    Parameters
    ----------
    columns
        VARIABLE=COLUMN, where the table has another name for one of the card's inputs.
    units
        VARIABLE=UNIT, where the table has another unit, as in temperature=F.
    sheet
        The sheet of a workbook.
    encoding
        The encoding of the file's text, such as cp1250, if it is misjudged.
    decimal
        The decimal mark, where the file leaves 1,234 or 1.234 open.
    """

    columns: Annotated[list[str] | None, Parameter(name="--column")] = None
    units: Annotated[list[str] | None, Parameter(name="--unit")] = None
    sheet: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None

    def settings(self) -> dict[str, Any]:
        return dict(
            asdict(self), columns=_pairs(self.columns, "--column"), units=_pairs(self.units, "--unit")
        )


@Parameter(name="*", show_default=False)
@dataclass(frozen=True, kw_only=True)
class TableOptions(FileOptions):
    """How to read the table's columns, its outcome and its dates.

    Parameters
    ----------
    event
        A value of the outcome that counts as the event; repeat for several. The default is the card's.
    follow_up
        The column of follow-up times, for a survival outcome, if it is not named as on the card.
    patient
        The column that identifies patients, where they come more than once.
    start
        Use the rows from this year, month or day: 2024, 2024-03 or 2024-03-31. Needs --date.
    end
        Use the rows up to and including this year, month or day.
    day_first
        How to read dates such as 01/02/2024.
    """

    event: list[str] = field(default_factory=list)
    follow_up: str | None = None
    patient: str | None = None
    start: Annotated[str | None, Parameter(name="--from")] = None
    end: Annotated[str | None, Parameter(name="--to")] = None
    day_first: Annotated[bool | None, Parameter(negative="--month-first")] = None


_AS_IT_COMES, _AS_NAMED = TableOptions(), FileOptions()


def validate(
    card: Card,
    data: Data,
    /,
    *,
    outcome: str,
    out: Path,
    date: str | None = None,
    table: TableOptions = _AS_IT_COMES,
) -> None:
    """Test a card, unchanged, on another hospital's or another year's patients.

    Parameters
    ----------
    outcome
        The column that says what happened.
    out
        The folder for report.html, metrics.csv, and each table and figure.
    date
        The column of dates, for --from and --to and for alerts a day.
    """
    from autoscore.study.validate import validate

    with progress() as step:
        found = validate(card, data, outcome=outcome, out=out, date=date, progress=step, **table.settings())
    wrote = f"Wrote {out / 'report.html'} and metrics.csv"
    _summarise([bullets("Verdict", found.verdict)], found.findings, wrote, set(found.metrics["model"]))


def recalibrate(
    card: Card,
    data: Data,
    /,
    *,
    outcome: str,
    out: Path,
    depth: Literal["intercept", "slope", "points"] | None = None,
    date: str | None = None,
    test_share: float = 0.3,
    seed: int = 0,
    table: TableOptions = _AS_IT_COMES,
) -> None:
    """Fit a card's risks, or its points, to your patients, as a new card.

    Parameters
    ----------
    outcome
        The column that says what happened.
    out
        The folder for the new card.json, and the report that compares it with the old.
    depth
        intercept moves all risks up or down, slope also spreads them, and points gives new points to the same
        bands. The default is intercept, or slope for a card without risks.
    date
        The column of dates, for --from and --to.
    test_share
        The share of patients kept aside, to compare the two cards on.
    seed
        Decides who is kept aside.
    """
    from autoscore.report.in_use import before_and_after
    from autoscore.study.recalibrate import recalibrate

    settings = table.settings()
    settings.update(depth=depth, date=date, test_share=test_share, seed=seed)
    with progress() as step:
        found = recalibrate(card, data, outcome=outcome, out=out, progress=step, **settings)
    summary = [str(found.card), bullets("On the rows kept aside", map(str, before_and_after(found).values()))]
    _summarise(summary, found.findings, f"Wrote {out / 'card.json'} and report.html", ("scorecard", "before"))


def monitor(
    card: Card,
    data: Data,
    /,
    *,
    date: str,
    out: Path,
    outcome: str | None = None,
    by: Literal["day", "week", "month", "year"] | None = None,
    baseline: int | None = None,
    table: TableOptions = _AS_IT_COMES,
) -> None:
    """Say whether the patients, their outcomes or the recording have changed.

    Parameters
    ----------
    date
        The column of dates, or of years.
    out
        The folder for report.html, alerts.csv, and each table and figure.
    outcome
        The column that says what happened. Cells may be empty where that is not known yet.
    by
        The length of a period. The default follows from the span of the dates.
    baseline
        Compare with this many first periods, in place of the card's development data.
    """
    from autoscore.study.monitor import monitor

    drift = monitor(
        card, data, date=date, outcome=outcome, by=by, baseline=baseline, out=out, **table.settings()
    )
    summary = [
        f"{drift.title}, by {drift.unit}, against {drift.reference}.",
        *(bullets(answer.sentence, answer.lines) or answer.sentence for answer in drift.verdict),
        bullets("Shifts too small for an alert", drift.smaller_shifts),
    ]
    _summarise(
        summary, drift.findings, f"Wrote {out / 'report.html'} and alerts.csv (alerts: {len(drift.alerts):,})"
    )


def _summarise(
    summary: Iterable[str], findings: tuple[Finding, ...], wrote: str, rivals: Collection[str] = ()
) -> None:
    decisions = decided(each.message for each in findings if each.reversed_by)
    concerns = [each.message for each in findings if each.concern and not each.reversed_by]
    notes = [each.message for each in findings if not each.concern and each.variable not in rivals]
    say(
        decisions, *summary, bullets("Also noticed", notes), bullets("Before you rely on it", concerns), wrote
    )


SHOWN_REFUSALS = 5
_WAY_OUT = "Row 1 is the first patient. Correct each value, or empty its cell if nothing was recorded."


def score(card: Card, data: Data, /, *, out: Path | None = None, table: FileOptions = _AS_NAMED) -> int:
    """Give each patient in a table a total, a risk and any alert.

    Writes the table's rows as CSV, with the results in new columns.

    An unreadable or impossible value gives no total but a reason, and status 1.

    Parameters
    ----------
    out
        The CSV file to write, in place of standard output.
    """
    from autoscore.study.score import score_table

    scored = score_table(card, data, **table.settings())
    if out:
        scored.save(out)
    else:
        sys.stdout.buffer.writelines(scored.csv())
        sys.stdout.buffer.flush()
    rows, unscored = len(scored.explained), scored.n_unscored
    first = f" The first {SHOWN_REFUSALS}:" if unscored > SHOWN_REFUSALS else ""
    messages = [
        scored.alerts,
        bullets(f"{unscored:,} of {rows:,} row(s) got no total.{first}", scored.refusals(SHOWN_REFUSALS)),
        _WAY_OUT if unscored else "",
        *scored.notes,
        f"Wrote {rows:,} row(s) to {out}" if out else "",
    ]
    for message in filter(None, messages):
        print(as_typed(message), file=sys.stderr)
    return 1 if unscored else 0


def export(
    card: Card,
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
