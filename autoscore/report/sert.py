"""The SERT set, and the one page that shows all its cards."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from autoscore.card import wording
from autoscore.card.display import item_lines
from autoscore.card.errors import Finding
from autoscore.card.risk import percent
from autoscore.card.scorecard import Scorecard
from autoscore.evaluate.names import TableName, cohort_title, in_words, whole_cohorts
from autoscore.evaluate.results import METRIC_COLUMNS, Noticed, Results
from autoscore.export.templates import render
from autoscore.report.blocks import GAP, Cell, Row, TextTable, grid, interval

_THREE_PLACES = "{:.3f}".format


@dataclass(frozen=True, eq=False)
class SertCard:
    """One stage and outcome: its `results`, or why it was `skipped`. `visits` have a known outcome."""

    stage: str
    stage_title: str
    outcome: str
    label: str
    visits: int | None = None
    events: int | None = None
    results: Results | None = None
    skipped: str = ""

    @property
    def card(self) -> Scorecard | None:
        return self.results.card if self.results else None

    @property
    def offered(self) -> Scorecard | None:
        """The card, unless it is no better than chance."""
        return None if self.results and self.results.warning else self.card

    @property
    def column(self) -> str:
        return f"outcome_{self.outcome}"

    @property
    def folder(self) -> str:
        return f"{self.stage}/{self.outcome}"

    @property
    def heading(self) -> str:
        return self.label[:1].upper() + self.label[1:]

    @property
    def aurocs(self) -> pd.DataFrame:
        """The AUROC of the card, which comes first, and of each rival, in each test cohort."""
        assert self.results
        measures = self.results.tables[TableName.MEASURES]
        return measures[(measures["metric"] == "auroc") & measures["cohort"].isin(whole_cohorts(measures))]

    @property
    def line(self) -> str:
        """How the card did, or why there is none."""
        if not self.results:
            return f"{self.heading}: skipped. {self.skipped}"
        ours = self.aurocs.query("model == 'scorecard'")
        figures = [f"{row.estimate:.3f} ({cohort_title(str(row.cohort))})" for row in ours.itertuples()]
        return f"{self.heading}: AUROC {in_words(figures)}. {self.results.warning}".strip()


@dataclass(frozen=True, eq=False, repr=False)
class SertResults(Noticed):
    """Every stage and outcome, with what cleaning removed (`flow`) and the dictionary of `variables`."""

    hospital: str
    split: str
    cards: tuple[SertCard, ...]
    flow: pd.DataFrame
    variables: pd.DataFrame
    findings: tuple[Finding, ...]

    @property
    def title(self) -> str:
        return f"SERT cards: {self.hospital}" if self.hospital else "SERT cards"

    @property
    def stages(self) -> dict[str, list[SertCard]]:
        """The cards under each stage's title."""
        titles = dict.fromkeys(each.stage_title for each in self.cards)
        return {title: [each for each in self.cards if each.stage_title == title] for title in titles}

    @property
    def built(self) -> dict[tuple[str, str], Results]:
        """The results of each card that was made, by stage and outcome."""
        return {(each.stage, each.outcome): each.results for each in self.cards if each.results}

    @property
    def metrics(self) -> pd.DataFrame:
        """Every card's metrics, after its `stage` and `outcome`."""
        columns = ["stage", "outcome", *METRIC_COLUMNS]
        tables = [each.metrics.assign(stage=key[0], outcome=key[1]) for key, each in self.built.items()]
        return pd.concat(tables, ignore_index=True)[columns] if tables else pd.DataFrame(columns=columns)

    @property
    def rival_seconds(self) -> float:
        return sum(each.rival_seconds for each in self.built.values())

    def __repr__(self) -> str:
        stages = [
            "\n- ".join([title, *(each.line for each in cards)]) for title, cards in self.stages.items()
        ]
        return "\n\n".join([self.split, *stages])


def index_page(results: SertResults, files: Collection[str]) -> str:
    """Return the page. It links only to those of the `files` that were written beside it."""
    built = [each for each in results.cards if each.results]
    cohorts = sorted({str(name) for each in built for name in each.aurocs["cohort"]})
    flow = results.flow[(results.flow["table"] == "Cohort")].drop(columns=["table", "values_emptied"])
    return render(
        "sert/index.html.j2",
        results=results,
        files=files,
        cohorts={name: cohort_title(name).capitalize() for name in cohorts},
        headline=_headline,
        rivals={name: _rivals(built, name) for name in cohorts},
        at_threshold=_at_threshold,
        flow=grid(flow.rename(columns=lambda name: name.replace("_", " ").capitalize())),
        notes=list(dict.fromkeys(each.message for each in results.findings if not each.concern)),
        item_lines=item_lines,
        wording=wording,
    )


def _headline(card: SertCard, cohort: str) -> Cell:
    found = card.aurocs.query("model == 'scorecard' and cohort == @cohort")
    if not len(found):
        return Cell(GAP)
    estimate, lower, upper = found[["estimate", "lower", "upper"]].iloc[0]
    return interval(estimate, lower, upper, _THREE_PLACES)


def _rivals(cards: Sequence[SertCard], cohort: str) -> TextTable:
    """Set every card beside every rival. An arrow marks a paired difference whose interval excludes zero."""
    lines = []
    for card in cards:
        assert card.results
        paired = card.results.metrics.query("cohort == @cohort and metric == 'auroc_card_minus_model'")
        marks = dict.fromkeys(paired["model"][paired["lower"] > 0], "▼")
        marks |= dict.fromkeys(paired["model"][paired["upper"] < 0], "▲")
        aurocs = card.aurocs.query("cohort == @cohort")[["model", "label", "estimate"]].to_numpy()
        cells = {
            label: Cell(_THREE_PLACES(area), marks.get(model, ""))
            for model, label, area in aurocs
            if pd.notna(area)
        }
        lines += [{"Card": card.results.title} | cells] if len(aurocs) else []
    return grid(pd.DataFrame(lines))


def _at_threshold(results: Results) -> TextTable:
    """Say what the card's alert did in each test cohort."""
    ours = results.metrics.query("model == 'scorecard'")
    rows = []
    for cohort in whole_cohorts(ours):
        found = ours[ours["cohort"] == cohort].set_index("metric")
        shares = found["estimate"].reindex(["sensitivity", "specificity", "ppv"])
        texts = [cohort_title(cohort).capitalize(), f"{found['events'].iloc[0]:,}/{found['n'].iloc[0]:,}"]
        texts += [GAP if pd.isna(share) else percent(share) for share in shares]
        rows.append(Row([*map(Cell, texts)]))
    return TextTable(["", "Events", "Sens.", "Spec.", "PPV"], [False, *[True] * 4], rows)
