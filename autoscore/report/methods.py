"""The methods in words, from what was run. The report's paragraph and its checklist share them."""

from collections.abc import Iterator

from autoscore import __version__
from autoscore.card.risk import Outcome
from autoscore.card.scorecard import Scorecard
from autoscore.evaluate.intervals import RESAMPLES
from autoscore.evaluate.names import COMPLETE, cohort_phrase, counted, in_words, whole_cohorts
from autoscore.evaluate.results import Results

_MEASURES = {
    "binary": "Discrimination was measured by AUROC and average precision.",
    "ordinal": "Discrimination was measured by the mean AUROC over the splits of the grades and by the "
    "generalised c-index.",
    "survival": "Discrimination was measured by Harrell's C and by time-dependent AUC, weighted for censoring.",
}
_RULES = {
    "learned": "points learned from such gaps",
    "typical": "the points of the median or commonest band",
    "given": "points set by the authors",
}


def statements(results: Results) -> dict[str, str]:
    """Return the job's own statements, completed by those that follow from its results."""
    tables, own = results.tables, results.statements
    derived = {
        "outcome": _outcome(results.outcome),
        "measures": _measures(results),
        "performance": results.verdict[0],
        "software": f"We used autoscore {__version__}.",
        "updating": "The card was not changed.",
    }
    if results.card:
        derived |= _of_card(results.card)
    if "characteristics" in tables:
        derived["characteristics"] = "See Table 1, under Data."
    if "subgroups" in tables:
        groups = in_words(list(tables["subgroups"]["variable"].unique()))
        derived["fairness"] = f"Performance was compared between groups by {groups}."
    if len(tables.get("sample_size", ())):
        needed, rows = tables["sample_size"][["rows_needed", "n"]].max()
        derived["sample_size"] = (
            f"Riley's criteria ask for {needed:,} development rows, and there were {rows:,}."
        )
    return derived | own | {"counts": _counts(results)}


def _counts(results: Results) -> str:
    measures = results.tables["measures"]
    cohorts = measures[measures["cohort"].isin(whole_cohorts(measures))].drop_duplicates("cohort")
    tested = [
        f"{row['n']:,} rows with {counted(row['events'], 'event')}"
        + (f" ({cohort_phrase(row['cohort'])})" if len(cohorts) > 1 else "")
        for row in cohorts.to_dict("records")
    ]
    unknown = [each.message for each in results.findings if each.kind == "unknown_outcome"]
    developed = results.statements.get("counts", "")
    return " ".join(filter(None, [*unknown, developed, f"Testing used {in_words(tested)}."]))


def _outcome(outcome: Outcome) -> str:
    if outcome.kind == "ordinal":
        return f"The outcome was {outcome.title}, graded from best to worst as {in_words(outcome.grades)}."
    events = f" (recorded as {' or '.join(outcome.events)})" if outcome.events else ""
    if outcome.kind == "binary":
        return f"The outcome was {outcome.title}{events}."
    horizons = f"{in_words(outcome.risk_keys)} {outcome.time_unit}".strip()
    return f"The outcome was the time ({outcome.follow_up}) to {outcome.title}{events}, with risks at {horizons}."


def _measures(results: Results) -> str:
    tables = results.tables
    sentences = [_MEASURES[results.outcome.kind]]
    if "calibration" in tables:
        sentences.append(
            "Calibration was judged by its curve, slope and intercept, observed/expected and the Brier score."
        )
    if "decision" in tables:
        sentences.append("Decision curves gave the net benefit.")
    return " ".join([*sentences, *_comparisons(results), _intervals(results)])


def _comparisons(results: Results) -> Iterator[str]:
    rivals = results.tables["models"][1:]
    if rivals.empty:
        return
    tests = "DeLong's test and a permutation test" if results.outcome.kind == "binary" else "a paired z test"
    yield (
        f"The score was compared on the same rows with {in_words(list(rivals['label']))}, by {tests}, "
        "without adjustment for multiple comparisons."
    )
    if (rivals["kind"] == "model").any():
        yield "The statistical models among them were fitted on the development rows alone."
    if (rivals["kind"] == "published").any():
        yield "In published point scores, an input that was missing scored no points."
    if results.metrics["cohort"].str.contains(COMPLETE).any():
        yield "Where a rival lacked inputs, the comparison was repeated on complete cases."


def _intervals(results: Results) -> str:
    repeats, bootstrap = "clusters" in results.statements, f"{RESAMPLES:,} bootstrap resamples"
    areas = ""
    if results.outcome.kind == "binary":
        areas = f"DeLong's method for AUROC, {bootstrap} for average precision, "
    sentence = (
        f"The 95% intervals came from {areas}Wilson's method for shares and influence functions for the rest."
    )
    if repeats:
        resampled = ", and AUROC too was bootstrapped" if areas else ""
        sentence += f" Where patients repeated, they were the unit of each interval and test{resampled}."
    return sentence


def _of_card(card: Scorecard) -> dict[str, str]:
    ruled = {
        rule: [i.title for i in card.items if i.missing is not None and i.missing_rule == rule]
        for rule in _RULES
    }
    gaps = [f"{_RULES[rule]} for {in_words(titles)}" for rule, titles in ruled.items() if titles]
    if any(item.missing is None for item in card.items):
        gaps.append("no total for any other item")
    output = f"The output is a total from 0 to {card.max_total}{', and its risk' if card.risk_table else ''}."
    if card.threshold:
        rule = card.threshold.rule and f" ({card.threshold.rule})"
        output += f" An alert is raised at a total of {card.threshold.total} or more{rule}."
    return {
        "population": card.population and f"The score is meant for: {card.population}.",
        "items": f"The card's items are {in_words([item.heading for item in card.items])}.",
        "banding": "Measurements were cut into bands, and levels grouped, as the card shows.",
        "gaps": f"A value that was not recorded got {'; and '.join(gaps)}.",
        "calculation": f"The card, version {card.version}, is the whole model: add its points and look up the total.",
        "threshold": output,
        "refusals": "Each item has a printed rule for gaps. An impossible or unreadable value gives no total.",
    }
