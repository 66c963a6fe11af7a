import warnings
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from autoscore import Scorecard
from autoscore.evaluate.evidence import across_outcomes, assess
from autoscore.evaluate.ratios import band_ratios
from autoscore.report.plots.catalogue import draw_figure, draw_figures
from autoscore.report.plots.style import to_svg
from tests.evaluate.simulated import study

AWKWARD = "_$5 <b>&$ 心率\x07"


def results_of(kind, size=600, rivals=0):
    predictions, observed = study(size, kind)
    long = "WIDE MEWS (partial: lacks supplemental oxygen, consciousness and temperature)"
    predictions += [replace(predictions[2], name=f"m{at}", label=f"{long} {at}") for at in range(rivals)]
    groups = pd.DataFrame({AWKWARD: np.where(np.arange(size) % 2, long, AWKWARD)})
    results = assess(predictions, observed, subgroups=groups, threshold=6)
    tables = results.tables
    card = Scorecard(items=[{"variable": AWKWARD, "cuts": [4, 7], "points": [0, 1, 2]}])
    tables["ratios"], _ = band_ratios(card, pd.DataFrame({AWKWARD: predictions[0].score}), observed)
    tables["outcomes"] = across_outcomes(
        predictions[:2], dict.fromkeys("ab", (observed, np.ones(size, bool)))
    )
    return results


@pytest.mark.filterwarnings("ignore:Glyph")
def test_with_eleven_models_and_long_labels_nothing_leaves_the_figure():
    figures = draw_figures(results_of("survival", rivals=8))
    assert len(figures) == 14
    for name, figure in figures.items():
        drawn, page = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer()), figure.bbox_inches
        assert page.padded(0.01).contains(*drawn.min) and page.padded(0.01).contains(*drawn.max), name


def test_svg_is_repeatable_and_keeps_users_text_as_text():
    predictions, observed = study(300)
    results = assess([replace(predictions[0], label=AWKWARD), *predictions[1:]], observed)
    before = dict(matplotlib.rcParams)
    for name in ("roc", "discrimination"):
        with warnings.catch_warnings(action="error"):
            svg = to_svg(draw_figure(results, name))
        assert "_$5 <b>&$ 心率" in [text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]
        assert svg == to_svg(draw_figure(results, name))
    assert dict(matplotlib.rcParams) == before


def test_the_roc_curve_drawn_on_a_users_axes_is_the_tables():
    results, ax = results_of("binary"), Figure().add_subplot()
    assert draw_figure(results, "roc", ax) is ax.figure
    false, true = next(line for line in ax.lines if line.get_label() == "Scorecard").get_data()
    assert -np.trapezoid(true, false) == pytest.approx(results.metrics["estimate"][0])


@pytest.mark.parametrize("size", [1, 6])
@pytest.mark.parametrize("kind", ["binary", "ordinal", "survival"])
def test_tiny_cohorts_draw_what_they_can_without_a_warning(kind, size):
    with warnings.catch_warnings(action="error"):
        drawn = {name: to_svg(figure) for name, figure in draw_figures(results_of(kind, size)).items()}
    assert "totals" in drawn
    assert size > 1 or "roc" not in drawn


def test_an_absent_figure_is_refused_by_name(refused):
    with refused():
        draw_figure(results_of("binary"), "kaplan_meier")
