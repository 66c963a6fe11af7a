"""`autoscore tune`."""

from pathlib import Path

from autoscore.cli.terminal import progress, say, summary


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
    from autoscore.export.report_tables import report_grids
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
