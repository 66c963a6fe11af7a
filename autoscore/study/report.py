"""Writing results as a report, with each table and figure as a file of its own."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from autoscore.data.files.writing import write_csv
from autoscore.evaluate.results import Results
from autoscore.report.blocks import Exhibit
from autoscore.report.page import figure_exhibits, report_page


def write_report(folder: Path, results: Results, extra: Sequence[Exhibit] = ()) -> None:
    """Write report.html, metrics.csv, tables/ and figures/. The contents say where `extra` exhibits go."""
    exhibits = [*figure_exhibits(results), *extra]
    (folder / "report.html").write_bytes(report_page(results, exhibits).encode())
    write_csv(results.metrics, folder / "metrics.csv")
    findings = pd.DataFrame(map(asdict, results.findings), columns=["kind", "variable", "message", "concern"])
    for name in ("tables", "figures"):
        (folder / name).mkdir(exist_ok=True)
    for name, table in (results.tables | {"findings": findings}).items():
        if name != "measures":  # It is metrics.csv with labels.
            write_csv(table, folder / "tables" / f"{name}.csv")
    for exhibit in exhibits:
        if exhibit.svg:
            (folder / "figures" / f"{exhibit.name}.svg").write_bytes(exhibit.svg.encode())
