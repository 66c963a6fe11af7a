"""The methods in words, from what was run. The report's paragraph and its checklist share them."""

from autoscore import __version__
from autoscore.card.risk import Outcome
from autoscore.card.scorecard import Scorecard
from autoscore.export.results import Results
from autoscore.export.verdict import cohort_title, in_words, whole_cohorts

_MEASURES = {
    "binary": "Discrimination was measured by AUROC and average precision",
    "ordinal": "Discrimination was measured by the mean AUROC over the splits of the grades and by the "
    "generalised c-index",
    "survival": "Discrimination was measured by Harrell's C and by time-dependent AUC, weighted for censoring",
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
    cohorts = results.metrics.drop_duplicates("cohort").to_dict("records")
    counts = [
        f"{each['n']:,} rows with {each['events']:,} events ({cohort_title(each['cohort'])})"
        for each in cohorts
        if each["cohort"] in whole_cohorts(tables["measures"])
    ]
    return derived | own | {"counts": f"{own.get('counts', '')} Testing used {in_words(counts)}.".strip()}


def _outcome(outcome: Outcome) -> str:
    if outcome.kind == "ordinal":
        return f"The outcome was {outcome.title}, graded from best to worst as {in_words(outcome.grades)}."
    events = f" ({outcome.variable} equal to {' or '.join(outcome.events)})" if outcome.events else ""
    if outcome.kind == "binary":
        return f"The outcome was {outcome.title}{events}."
    horizons = f"{in_words(outcome.risk_keys)} {outcome.time_unit}".strip()
    return f"The outcome was the time ({outcome.follow_up}) to {outcome.title}{events}, with risks at {horizons}."


def _measures(results: Results) -> str:
    tables = results.tables
    sentences = [_MEASURES[results.outcome.kind] + ", with 95% intervals."]
    if "calibration" in tables:
        sentences.append(
            "Calibration was judged by its curve, slope and intercept, observed/expected and the Brier score."
        )
    if "decision" in tables:
        sentences.append("Decision curves gave the net benefit.")
    if rivals := list(tables["models"]["label"][1:]):
        tests = (
            "DeLong's test and a permutation test" if results.outcome.kind == "binary" else "a paired z test"
        )
        sentences.append(f"The score was compared on the same rows with {in_words(rivals)}, by {tests}.")
    return " ".join(sentences)


def _of_card(card: Scorecard) -> dict[str, str]:
    ruled = {
        rule: [i.title for i in card.items if i.missing is not None and i.missing_rule == rule]
        for rule in _RULES
    }
    gaps = [f"{_RULES[rule]} for {in_words(titles)}" for rule, titles in ruled.items() if titles]
    gaps += ["no total for any other item"] * any(item.missing is None for item in card.items)
    output = f"The output is a total from 0 to {card.max_total}{', and its risk' * bool(card.risk_table)}."
    if card.threshold:
        rule = card.threshold.rule and f" ({card.threshold.rule})"
        output += f" An alert is raised at a total of {card.threshold.total} or more{rule}."
    return {
        "population": card.population and f"The score is meant for: {card.population}.",
        "items": f"The card's items are {in_words([item.heading for item in card.items])}.",
        "banding": "Measurements were cut into bands, and levels grouped, as the card shows.",
        "gaps": f"Nothing was imputed. A value that was not recorded got {'; and '.join(gaps)}.",
        "calculation": f"The card, version {card.version}, is the whole model: add its points and look up the total.",
        "threshold": output,
        "refusals": "Each item has a printed rule for gaps. An impossible or unreadable value gives no total.",
    }
