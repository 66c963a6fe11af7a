"""The commands that make cards, and the tables to make them from."""

from collections.abc import Collection
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from autoscore.cli.terminal import bullets, decided, progress, say, summary
from autoscore.study.progress import StudyStage, announcer

if TYPE_CHECKING:
    from autoscore.report.sert import SertResults

_OUTCOME = Parameter(group=Group("The outcome", sort_key=1))
_TABLE = Parameter(group=Group("The table", sort_key=2))
_CARD = Parameter(group=Group("The card", sort_key=3))
_EVIDENCE = Parameter(group=Group("The evidence", sort_key=4))
_FIRST = Parameter(group=Group("Files", sort_key=0))
Layout = Annotated[
    str, Parameter(help="mimic-iv-ed, simulated, or a .toml file that describes your own tables.")
]


def build(
    source: Annotated[Path, _FIRST, Parameter(name="DATA")],
    /,
    *,
    out: Annotated[Path, _FIRST],
    data: Annotated[str | None, _FIRST] = None,
    outcome: Annotated[str | None, _OUTCOME] = None,
    event: Annotated[list[str] | None, _OUTCOME] = None,
    competing: Annotated[list[str] | None, _OUTCOME] = None,
    grade: Annotated[list[str] | None, _OUTCOME] = None,
    follow_up: Annotated[str | None, _OUTCOME] = None,
    horizon: Annotated[list[float] | None, _OUTCOME] = None,
    time_unit: Annotated[str | None, _OUTCOME] = None,
    outcome_label: Annotated[str | None, _OUTCOME] = None,
    patient: Annotated[str | None, _TABLE] = None,
    date: Annotated[str | None, _TABLE] = None,
    day_first: Annotated[bool | None, _TABLE, Parameter(negative="--month-first")] = None,
    ignore: Annotated[list[str] | None, _TABLE] = None,
    keep: Annotated[list[str] | None, _TABLE] = None,
    weight: Annotated[str | None, _TABLE] = None,
    sheet: Annotated[str | None, _TABLE] = None,
    encoding: Annotated[str | None, _TABLE] = None,
    decimal: Annotated[Literal[".", ","] | None, _TABLE] = None,
    n_variables: Annotated[int | None, _CARD] = None,
    method: Annotated[Literal["optimized", "classic"] | None, _CARD] = None,
    preset: Annotated[Literal["ward"] | None, _CARD] = None,
    max_points: Annotated[int | None, _CARD] = None,
    max_bands: Annotated[int | None, _CARD] = None,
    max_score: Annotated[int | None, _CARD] = None,
    require: Annotated[list[str] | None, _CARD] = None,
    exclude: Annotated[list[str] | None, _CARD] = None,
    bedside_rules: Annotated[bool | None, _CARD, Parameter(negative="--no-bedside-rules")] = None,
    checklist: Annotated[bool | None, _CARD] = None,
    alternatives: Annotated[int | None, _CARD] = None,
    name: Annotated[str | None, _CARD] = None,
    population: Annotated[str | None, _CARD] = None,
    seed: Annotated[int | None, _CARD] = None,
    test_from: Annotated[list[str] | None, _EVIDENCE] = None,
    compare: Annotated[list[str] | None, _EVIDENCE] = None,
    compare_reversed: Annotated[list[str] | None, _EVIDENCE] = None,
    model: Annotated[list[str] | None, _EVIDENCE] = None,
    subgroup: Annotated[list[str] | None, _EVIDENCE] = None,
    other_outcome: Annotated[list[str] | None, _EVIDENCE] = None,
    bootstraps: Annotated[int | None, _EVIDENCE] = None,
    scheduler: Annotated[str | None, _EVIDENCE] = None,
) -> None:
    """Derive a card from a table of patients, test it against its rivals, and write it out.

    Example: autoscore build visits.csv --outcome admitted --patient patient_id --out results

    Repeat an option to give several values. Each run writes a study.toml that repeats it, and that can hold
    further settings: given cut-offs, shapes, units, action bands and more.

    Parameters
    ----------
    source
        The table (CSV, Excel, Parquet, SPSS, Stata or SAS), or a study.toml.
    out
        The folder for the card, the report and the rest.
    data
        With a study.toml, another table to run it on.
    outcome
        The column to predict.
    event
        A value that counts as the event. Not needed for 1, true or yes.
    competing
        For time to event, a value that rules the event out, such as death. It counts as censoring, which
        overstates risks.
    grade
        For a graded outcome, each grade in turn, from the best to the worst.
    follow_up
        For time to event, the column of follow-up times.
    horizon
        A time at which to give the risk.
    time_unit
        The unit of the follow-up times, such as days.
    outcome_label
        The outcome's name on the card.
    patient
        The column that identifies patients, so that none is both fitted and tested. Found unasked where rows
        repeat; none says that no patient returns.
    date
        A column of dates; the latest rows are then the test rows.
    day_first
        How to read dates such as 01/02/2024.
    ignore
        A column to leave out, such as one known only later.
    keep
        A column to consider although the data check would hold it out.
    weight
        A column of sample weights.
    sheet
        The sheet of a workbook.
    encoding
        The encoding of the file's text, such as cp1250, if it is misjudged.
    decimal
        The decimal mark, where the file leaves 1,234 or 1.234 open.
    n_variables
        The most items on the card; 6 unless given.
    method
        The optimized search, unless classic AutoScore is asked for.
    preset
        ward gives 0-3 points an item, in the style of NEWS2.
    max_points
        The most points for one item; 9 unless given.
    max_bands
        The most bands in one item; 6 unless given.
    max_score
        The highest total.
    require
        A column that must be on the card.
    exclude
        A column that must not be on the card, though rival models may use it.
    bedside_rules
        Worse never scores less, a gap never reassures, and danger signs alert. On unless turned off.
    checklist
        Let one item be a list of up to eight ticks, a point each.
    alternatives
        How many near-equal cards with other variables to write too.
    name
        The card's title.
    population
        Who the card is for.
    seed
        The seed of the split and the fit; 0 unless given.
    test_from
        The first day of a test period, as 2024-01-31.
    compare
        A column to compare with, in which higher is sicker.
    compare_reversed
        A column to compare with, in which lower is sicker, as in ESI.
    model
        A black box to compare with, in place of gradient_boosting and spline_logistic.
    subgroup
        A column to compare groups by, in place of age, sex, race, payer and site.
    other_outcome
        Another yes/no outcome or horizon to test the card against.
    bootstraps
        How often to repeat the whole derivation; 200 where test events are few, else 0.
    scheduler
        The address of a Dask scheduler to run the bootstraps on.
    """
    settings = _keywords(locals(), without=("source", "compare", "compare_reversed"))
    from autoscore.study.build import build as run_build

    sicker = dict.fromkeys(compare or (), "higher") | dict.fromkeys(compare_reversed or (), "lower")
    with progress() as step:
        results = run_build(source, comparators=sicker or None, progress=step, **settings)
    say(*summary(results), _where(out))


def _keywords(options: dict[str, Any], without: Collection[str]) -> dict[str, Any]:
    """Return a command's options as its job's keywords. An option that is repeated has a singular name."""
    singular = ("grade", "horizon", "model", "subgroup", "other_outcome", "triage_level")
    return {
        f"{key}s" if key in singular else key: value for key, value in options.items() if key not in without
    }


def _where(out: Path) -> str:
    return (
        f"Wrote {out / 'report.html'}, with card.pdf, calculator.html, card.json and more beside it.\n"
        f"To change the card, edit tune.toml there and run: autoscore tune {out / 'tune.toml'} --out FOLDER"
    )


def demo(*, out: Path = Path("demo"), seed: int = 0) -> None:
    """Build cards for a simulated emergency department, offline.

    Parameters
    ----------
    out
        The folder for the results.
    seed
        The seed of the simulation.
    """
    from autoscore.study.demo import SERT
    from autoscore.study.demo import demo as run_demo

    with progress() as step:
        main, sert = run_demo(out, seed=seed, progress=step)
    say(*summary(main), _where(out), _where_sert(sert, out / SERT))


def tune(edits: Path, /, *, out: Path, data: Path | None = None) -> None:
    """Refit a card after a clinician's edits, and show what each edit cost.

    Open tune.toml in the folder that `build` wrote, and change cut-offs,
    groups, points, labels or action bands, or add or drop an item. What you
    change is kept exactly. The other points and the risk table are refitted on
    the development rows.

    Parameters
    ----------
    edits
        The edited tune.toml, or its folder. card.json and study.toml must be beside it.
    out
        A new folder, for the same files as `build` writes.
    data
        The table of the build, if it has moved.
    """
    from autoscore.report.tables import report_grids
    from autoscore.study import tune as job

    with progress() as step:
        results = job.tune(edits, out=out, data=data, progress=step)
    costs = report_grids(results)["tuning_table"]
    say(
        *summary(results),
        "What each edit cost, on the development rows\n"
        + _lay_out([costs.headings, *([cell.text for cell in row.cells] for row in costs.rows)]),
        f"Wrote {out / 'report.html'}, with the card and the rest beside it.",
    )


def _lay_out(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([edit.ljust(first), *map(str.rjust, cells, widths)]) for edit, *cells in rows)


def cohort(
    folder: Path,
    /,
    *,
    layout: Layout,
    out: Path,
    stage: Literal["triage", "ed", "ward", "all", "observations"] = "triage",
    outcome: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
) -> None:
    """Link a hospital's raw tables into one row per visit.

    The table holds what is known at its stage, and outcomes named outcome_*.
    A dictionary of its variables and a flow table are written beside it.

    Parameters
    ----------
    folder
        The folder of raw tables: CSV or Parquet, long or wide.
    out
        The .csv or .parquet file to write.
    stage
        When the patient is scored. ed, at the ED decision, adds the first, last, mean and count of each
        measurement; ward adds those of the first 24 hours of admission. all gives every visit and variable, and
        observations one row per set of vital signs.
    outcome
        A further outcome, named by its events and time, such as icu_or_death_12h or revisit_7d. May be repeated.
    """
    from autoscore.study.cohort import write_cohort

    with progress() as report:
        written = write_cohort(folder, layout, out, stage=stage, outcomes=outcome, progress=report)
    flow, roles = written.flow, written.variables["role"]
    rows, table = (
        ("observation sets", "Observation sets") if stage == "observations" else ("visits", "Cohort")
    )
    cleaning = flow[(flow["table"] == table) & (flow["removed"] > 0)]
    counts = list(written.counts.itertuples())
    say(
        f"Wrote {written.n_rows:,} {rows} with "
        f"{roles.isin(['predictor', 'later']).sum()} predictors to {out}.\n"
        f"{written.files[1].name} describes each column, and {written.files[2].name} what cleaning removed.",
        bullets("Check these:", (each.message for each in written.findings if each.concern)),
        bullets("Left out:", (f"{row.step}: {row.removed:,}" for row in cleaning.itertuples())),
        bullets(
            "Outcomes (events, of the rows where known):",
            (f"{r.outcome}: {r.events:,} of {r.known:,}" for r in counts),
        ),
        bullets("Notes:", (each.message for each in written.findings if not each.concern)),
        "Measurements after triage are in --stage ed, ward or all." if stage == "triage" else "",
        "Columns named ed_* and ward_* are not known at triage." if stage == "all" else "",
        *(
            f"Next: autoscore build {quote(str(out))} --outcome {r.outcome} --patient patient_id --out results"
            for r in counts[:1]
        ),
    )


def simulate(
    *, out: Path, visits: int = 12_000, seed: int = 0, format: Literal["csv", "parquet"] = "csv"
) -> None:
    """Write the raw tables of a simulated hospital, to try `cohort` and `sert` on.

    The visits run from 2016 to 2020, with a pandemic in the last year. No patient is real.

    Parameters
    ----------
    out
        The folder to write in.
    visits
        The number of usable visits. About 3% more are added for cleaning to remove.
    seed
        The same seed gives the same hospital.
    format
        The kind of file.
    """
    from autoscore.study.cohort import simulate_hospital

    with progress() as report:
        announcer(report, StudyStage.READ)("Simulating")
        sizes = simulate_hospital(out, visits, seed=seed, kind=format)
    say(
        bullets(
            f"Wrote simulated tables to {out}:", (f"{name}: {rows:,} rows" for name, rows in sizes.items())
        ),
        "layout.toml describes them; copy it to describe your own hospital.",
        f"Next: autoscore cohort {quote(str(out))} --layout simulated --out visits.csv",
    )


def sert(
    folder: Path,
    /,
    *,
    layout: Layout,
    out: Path,
    test_from: list[str] | None = None,
    triage_level: list[str] | None = None,
    model: list[str] | None = None,
    lstm: bool = False,
    n_variables: int | None = None,
    seed: int = 0,
) -> None:
    """Build the triage, ED and admission cards from a hospital's raw tables.

    Example: autoscore sert hospital --layout simulated --out sert

    Each card is developed on the early years, tested on two later periods, and compared with the triage class,
    the published scores and black boxes. Repeat an option to give several values.

    Parameters
    ----------
    folder
        The folder of raw tables; `autoscore simulate` writes one to try.
    out
        The folder for index.html, the printable cards, the calculator and each card's build.
    test_from
        The first day of a test period, as 2024-01-31; the last two years unless given.
    triage_level
        Each triage class in turn, from the most urgent. Not needed if they are numbered from 1.
    model
        A black box in place of gradient_boosting and spline_logistic, such as random_forest, lasso or mlp.
    lstm
        Also train an LSTM on each visit's vital signs, as a further rival. Needs PyTorch.
    n_variables
        The most items on a card; 6 unless given.
    seed
        The seed of the fits.
    """
    settings = _keywords(locals(), without=("folder",))
    from autoscore.study.sert.run import sert as run_sert

    with progress() as step:
        results = run_sert(folder, progress=step, **settings)
    say(
        decided(results.decisions),
        bullets("Test rows", [results.split]),
        *(bullets(title, (each.line for each in cards)) for title, cards in results.stages.items()),
        bullets("Before you rely on them", results.concerns),
        _where_sert(results, out),
    )


def _where_sert(results: "SertResults", out: Path) -> str:
    if not results.built:
        return f"No card could be made. Wrote {out / 'index.html'}, which says why."
    return f"Wrote {out / 'index.html'}, which shows the {len(results.built)} SERT card(s) and links to the rest."
