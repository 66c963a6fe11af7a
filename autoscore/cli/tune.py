"""`autoscore tune`."""

from pathlib import Path
from typing import TYPE_CHECKING

from autoscore.cli.terminal import bullets, progress, say

if TYPE_CHECKING:
    import pandas as pd


def tune(edits: Path, /, *, out: Path, data: Path | None = None) -> None:
    """Refit a card after a clinician's edits, and show what each edit cost.

    Open tune.toml in the folder that `build` wrote, and change cut-offs, groups, points, labels or action
    bands, or add or drop an item. What you change is kept exactly. The other points and the risk table are
    refitted on the development rows.

    Parameters
    ----------
    edits
        The edited tune.toml, or its folder. card.json and study.toml must be beside it.
    out
        A new folder, for the same files as `build` writes.
    data
        The table of the build, if it has moved.
    """
    from autoscore.export.plots.selection import MEASURES
    from autoscore.study import tune as job

    with progress() as step:
        results = job.tune(edits, out=out, data=data, progress=step)
    say(
        results.card,
        _costs(results.tables["tuning"], MEASURES[results.outcome.kind]),
        bullets("On the test rows", results.verdict),
        bullets("Concerns", results.concerns),
        f"Wrote {out / 'report.html'}, with the card and the rest beside it.",
    )


def _costs(table: "pd.DataFrame", measure: str) -> str:
    heading = "On the development rows"
    width = max(map(len, [heading, *table["edit"]]))
    lines = [f"{heading:<{width}}  {measure:>11}   Change   Brier  Calibration error"]
    for row in table.to_dict("records"):
        figures = "{estimate:11.3f}  {change:+7.3f}  {brier:6.4f}  {calibration_error:17.1%}".format_map(row)
        lines.append(f"{row['edit']:<{width}}  {figures}")
    return "\n".join(lines)
