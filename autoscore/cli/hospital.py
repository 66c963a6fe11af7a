"""The commands `cohort` and `simulate`."""

from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from autoscore.cli.terminal import bullets, progress, say

if TYPE_CHECKING:
    from autoscore.report.sert import SertResults


def cohort(
    folder: Path,
    /,
    *,
    layout: str,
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
    layout
        mimic-iv-ed, simulated, or a .toml file that describes your own tables.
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
    cleaning = flow[
        (flow["table"] == ("Observation sets" if stage == "observations" else "Cohort"))
        & (flow["removed"] > 0)
    ]
    counts = list(written.counts.itertuples())
    say(
        f"Wrote {written.n_rows:,} {'observation sets' if stage == 'observations' else 'visits'} with "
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
        report("Simulating")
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
    layout: str,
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
    folder: The folder of raw tables; `autoscore simulate` writes one to try.
    layout: mimic-iv-ed, simulated, or a .toml file that describes your own tables.
    out: The folder for index.html, the printable cards, the calculator and each card's build.
    test_from: The first day of a test period, as 2024-01-31; the last two years unless given.
    triage_level: Each triage class in turn, from the most urgent. Not needed if they are numbered from 1.
    model: A black box in place of gradient_boosting and spline_logistic, such as random_forest, lasso or mlp.
    lstm: Also train an LSTM on each visit's vital signs, as a further rival. Needs PyTorch.
    n_variables: The most items on a card; 6 unless given.
    seed: The seed of the fits.
    """
    from autoscore.study.sert.run import sert as run_sert

    with progress() as step:
        results = run_sert(
            folder,
            layout=layout,
            out=out,
            test_from=test_from,
            triage_levels=triage_level,
            models=model,
            lstm=lstm,
            n_variables=n_variables,
            seed=seed,
            progress=step,
        )
    say(
        bullets("Test rows", [results.split]),
        *(bullets(title, (each.line for each in cards)) for title, cards in results.stages.items()),
        bullets("Before you rely on them", results.concerns),
        where(results, out),
    )


def where(results: "SertResults", out: Path) -> str:
    """Say where the set is."""
    if not results.built:
        return f"No card could be made. Wrote {out / 'index.html'}, which says why."
    return f"Wrote {out / 'index.html'}, which shows the {len(results.built)} SERT card(s) and links to the rest."
