"""What the evidence lacks, and what in it should worry a reader."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np
import pandas as pd

from autoscore.card.errors import Finding, listing
from autoscore.evaluate.intervals import Z
from autoscore.evaluate.names import METRIC_LABELS, cohort_phrase, counted
from autoscore.evaluate.scored import MeasuredCohort, Record, Scored

ENOUGH_EVENTS = 100
# A ratio or slope is a concern when it is outside this range and its interval excludes 1.
TOLERATED = (0.8, 1.25)
CLEARLY_WORSE = 0.05
_FEWEST_IN_PERIOD = 10
# The kinds of finding that change how results are shown.
FEW_EVENTS, NO_BETTER_THAN_CHANCE = "few_events", "no_better_than_chance"


def with_interval(record: Record, places: int = 2) -> str:
    return "{estimate:.{0}f}, 95% CI {lower:.{0}f} to {upper:.{0}f}".format(places, **record)


def counts_text(counts: Record) -> str:
    return f"{counted(counts['events'], 'event')} in {counted(counts['n'], 'row')}"


def cohort_findings(cohort: MeasuredCohort) -> Iterator[Finding]:
    """Yield what the outcomes alone rule out or leave uncertain."""
    observed, place = cohort.observed, cohort.place
    size, events = cohort.counts.values()
    if not any(target.two_classes for target in cohort.targets) and events in (0, size):
        counts = counts_text(cohort.counts)
        message = f"Discrimination cannot be measured {place}, as outcomes do not differ ({counts})."
        yield Finding("one_class", "", message, True)
        return
    if empty := observed.absent_grades:
        message = f"Nobody {place} has grade {listing(empty)}, so the figures that need it are gaps."
        yield Finding("empty_grade", "", message, True)
    if late := [
        each.horizon for each in cohort.targets if each.weights is not None and not each.weights.any()
    ]:
        message = f"Nobody {place} is followed as far as {late[0]:g}, so the figures from then on are gaps."
        yield Finding("horizon_not_reached", "", message, True)
    if cohort.effective_events < ENOUGH_EVENTS:
        rare = counted(events, "event")
        if observed.n_informative != events:
            rare = f"{counted(observed.n_informative, 'row')} outside the commonest outcome"
        if cohort.effective_events < observed.n_informative:
            rare += f" (worth {cohort.effective_events}, as patients repeat)"
        message = (
            f"The figures {place} rest on only {rare}, in {counted(size, 'row')}. "
            f"With fewer than {ENOUGH_EVENTS} they are imprecise: read the intervals."
        )
        yield Finding(FEW_EVENTS, "", message, True)


def chance_findings(card: Scored, metrics: pd.DataFrame) -> Iterator[Finding]:
    """Say so if the interval of a card's discrimination, in all its test rows together, reaches 0.5.

    Where those hold few events, and do not show it to run backwards, an interval corrected for optimism that
    lies above 0.5 clears it. Of several test periods in `metrics`, each with enough events must be above 0.5.
    """
    cohort, metric = card.cohort, card.cohort.observed.main_metric
    own = metrics[(metrics["model"] == card.prediction.name) & (metrics["metric"] == metric)]
    periods = own[own["cohort"].str.fullmatch(r"test_\d+") & (own["events"] >= _FEWEST_IN_PERIOD)]
    corrected = own[own["cohort"] == "bootstrap"]

    tested = cohort.sample.interval(card.discrimination, "share")
    inconclusive = cohort.effective_events < ENOUGH_EVENTS and not tested.upper < 0.5
    cleared = inconclusive and (corrected["lower"] > 0.5).any()
    failures: list[tuple[Record, str]] = [
        (each, cohort_phrase(each["cohort"])) for each in periods.query("estimate <= 0.5").to_dict("records")
    ]
    if np.fmin(tested.lower, tested.estimate) <= 0.5 and not cleared:
        failures.insert(0, (tested._asdict(), counted(len(cohort.observed), "test row")))
    for record, place in failures[:1]:
        figure = f"{record['estimate']:.2f}" if np.isnan(record["lower"]) else with_interval(record)
        shown = f"{METRIC_LABELS[metric]} {figure}, in {place}"
        message = f"Not for use: this card is not shown to do better than chance ({shown})."
        yield Finding(NO_BETTER_THAN_CHANCE, "", message, True)


def prediction_findings(scored: Scored, records: list[Record], *, is_card: bool) -> Iterator[Finding]:
    """Yield what is amiss with one prediction, given its measures, and name each gap among them."""
    prediction, cohort, place = scored.prediction, scored.cohort, scored.cohort.place
    main = records[0]

    def finding(kind: str, words: str) -> Finding:
        return Finding(kind, prediction.name, f"{prediction.label} {words}", is_card)

    if unscored := int((~scored.rows).sum()):
        signs = "" if prediction.danger is None else " Those with a danger sign still count among its alerts."
        yield finding(
            "unscored",
            f"has no score for {unscored:,} of {len(scored.rows):,} rows {place}. "
            f"Its figures leave them out, as does each comparison with it.{signs}",
        )
    if prediction.refused is not None and prediction.refused.any():
        rows = counted(prediction.refused.sum(), "row")
        yield finding("refused", f"refused a value of {rows} {place}; each counts as not recorded.")
    if len(scored.ranks.levels) == 1:
        yield finding("all_tied", f"gives everyone {place} the same score, so it tells nobody apart.")
    if main["upper"] < 0.5 or main["estimate"] == 0:
        area = f"{METRIC_LABELS[main['metric']]} {main['estimate']:.3f}"
        yield finding("backwards", f"runs backwards {place} ({area}): higher scores go with better outcomes.")
    elif is_card and main["lower"] <= 0.5:
        area = f"{METRIC_LABELS[main['metric']]} {with_interval(main)}"
        yield finding("like_chance", f"is not shown to do better than chance {place} ({area}).")
    if is_card:
        yield from (finding("miscalibrated", words) for words in _miscalibration(cohort, records))
    absent = [each["metric"] for each in records if np.isnan(each["estimate"])]
    bare = [each["metric"] for each in records if np.isnan(each["lower"]) and each["metric"] not in absent]
    lacks = [
        f"no {what} for {listing(names)}" for what, names in (("figure", absent), ("interval", bare)) if names
    ]
    if lacks and (is_card or unscored or cohort.target.two_classes):
        message = (
            f"{prediction.label} has {' and '.join(lacks)} {place}: "
            f"its rows cannot support one ({counts_text(cohort.counts)})."
        )
        yield Finding("gap", prediction.name, message)


def _miscalibration(cohort: MeasuredCohort, records: list[Record]) -> Iterator[str]:
    off = {each["metric"]: each for each in records if _is_off(each)}
    for target in cohort.risk_targets:
        about = f"the risk of {target.label} {cohort.place}"
        if seen := off.get("observed_expected" + target.suffix):
            verb = "understates" if seen["estimate"] > 1 else "overstates"
            yield f"{verb} {about} (observed/expected {with_interval(seen)})."
        if slope := off.get("calibration_slope" + target.suffix):
            words = "too narrow" if slope["estimate"] > 1 else "too wide"
            yield f"gives {words} a range for {about} (calibration slope {with_interval(slope)})."


def _is_off(record: Record) -> bool:
    value = record["estimate"]
    # With no event at all there is no interval; the finding on events covers that.
    return bool(
        (value < TOLERATED[0] and record["upper"] < 1) or (value > TOLERATED[1] and record["lower"] > 1)
    )


def subgroup_findings(card: Scored, records: list[Record]) -> Iterator[Finding]:
    """Name the groups without a figure, and those where the card does worse than chance would explain.

    A group is set against the other groups of its variable, not the whole cohort, as any score looks worse
    within age bands than across them. The test allows for the number of groups (Bonferroni).
    """
    if not records or not card.cohort.target.two_classes:
        return
    table = pd.DataFrame([each for each in records if each["model"] == card.prediction.name])
    main = card.cohort.observed.main_metric
    label, place = card.prediction.label, card.cohort.place
    strict = NormalDist().inv_cdf(1 - 0.025 / (table["metric"] == main).sum())
    for variable, groups in table.groupby("variable", sort=False):
        name, areas = str(variable), groups[groups["metric"] == main]
        if len(gaps := areas[areas["lower"].isna()]):
            counts = counts_text({key: gaps[key].sum() for key in ("n", "events")})
            message = (
                f"Where {name} is {listing(gaps['group'])} {place}, there are too few events or distinct scores "
                f"to give {METRIC_LABELS[main]} with an interval ({counts})."
            )
            yield Finding("gap", name, message)
        for record, others in _clearly_worse(areas.dropna(), strict):
            message = (
                f"{label} does clearly worse where {name} is {record['group']!r} {place} "
                f"({METRIC_LABELS[main]} {with_interval(record)}, against {others:.2f} in the other groups)."
            )
            yield Finding("subgroup_worse", name, message, True)
        for record in groups.query("metric == 'observed_expected' and events >= 10").to_dict("records"):
            seen = record["estimate"]
            if seen > TOLERATED[1] and np.log(seen) > strict * np.log(record["upper"] / seen) / Z:
                message = (
                    f"{label} understates the risk where {name} is {record['group']!r} {place} "
                    f"(observed/expected {with_interval(record)})."
                )
                yield Finding("subgroup_understated", name, message, True)


def _clearly_worse(areas: pd.DataFrame, strict: float) -> Iterator[tuple[Record, float]]:
    areas = areas[(areas["events"] >= 10) & (areas["n"] - areas["events"] >= 10)]
    values, sizes = areas["estimate"].to_numpy(), areas["events"].to_numpy()
    errors = np.maximum(values - areas["lower"].to_numpy(), areas["upper"].to_numpy() - values) / Z
    for at, record in enumerate(areas.to_dict("records") if len(areas) > 1 else []):
        shares = np.where(np.arange(len(sizes)) == at, 0, sizes / (sizes.sum() - sizes[at]))
        others, error = float(shares @ values), np.hypot(errors[at], np.linalg.norm(shares * errors))
        if others - values[at] > max(CLEARLY_WORSE, strict * error):
            yield record, others
