"""`autoscore sert`."""

from pathlib import Path
from typing import TYPE_CHECKING

from autoscore.cli.terminal import bullets, progress, say

if TYPE_CHECKING:
    from autoscore.export.sert import SertResults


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
    from autoscore.study.sert import sert as run_sert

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
