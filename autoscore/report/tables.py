"""The tables of results, reshaped for a reader: words for headings, and intervals beside their estimates."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from autoscore.card.risk import percent
from autoscore.data.privacy import FEWEST_PATIENTS
from autoscore.evaluate import names
from autoscore.evaluate.names import MAIN_LABEL, MAIN_METRIC, TableName, cohort_title, whole_cohorts
from autoscore.evaluate.results import Results
from autoscore.report.blocks import GAP, Cell, Format, Row, TextTable, grid, grouped, interval, p_value

_MOST_TOTALS = 45
_GROUPING = ("Cohort", "Outcome", "Item", "Subgroups by", "Trigger", "Of")


def _share(value: float) -> str:
    return f"{value:.0%}" if value in (0, 1) else percent(value)


def _places(count: int, sign: str = "") -> Format:
    return lambda value: f"{value:{sign}z.{count}f}"


_MEASURES: dict[str, tuple[str, Format]] = {
    **{metric: (label, _places(3)) for metric, label in names.METRIC_LABELS.items()},
    "c_index": ("Generalised c-index", _places(3)),
    "integrated_auc": ("Integrated AUC", _places(3)),
    "integrated_brier": ("Integrated Brier score", _places(3)),
    "observed_expected": ("Observed / expected", _places(2)),
    "calibration_intercept": ("Calibration intercept", _places(2)),
    "calibration_slope": ("Calibration slope", _places(2)),
    "brier": ("Brier score", _places(3)),
    "sensitivity": ("Sensitivity", _share),
    "specificity": ("Specificity", _share),
    "ppv": ("PPV", _share),
    "npv": ("NPV", _share),
    "nne": ("Number needed to evaluate", _places(1)),
    "alerts_per_100": ("Alerts per 100", _places(1)),
    "alerts_per_day": ("Alerts per day", _places(1)),
    "entropy": ("Generalised entropy", _places(3)),
    "entropy_between_groups": ("Between groups", _places(4)),
    "bias_amplification": ("Bias amplification", _places(2)),
}
_CALIBRATION = ("observed_expected", "calibration_intercept", "calibration_slope", "brier")
_COUNTS = {"n": "Rows", "events": "Events"}


def report_grids(results: Results) -> dict[str, TextTable]:
    """Return each table that the results allow, under its name in the report's contents."""
    labels = results.tables[TableName.MODELS]["label"].tolist()
    ours = labels[:1] if len(labels) > 1 else []
    formats: dict[str, Format] = {"p": p_value, "p, permutation": p_value, "Change": _places(3, "+")}
    formats |= dict.fromkeys(("Total", "Points", "Highest total"), "{:g}".format)
    grids = {}
    for name, (source, reshape) in _TABLES.items():
        table = results.tables.get(source)
        if table is None or table.empty or (shown := reshape(table, results)).empty:
            continue
        if len(whole_cohorts(results.tables[TableName.MEASURES])) == 1:
            shown = shown.drop(columns="Cohort", errors="ignore")
        printed = grid(shown, formats, ours=ours)
        grids[f"{name}_table"] = grouped(printed) if printed.headings[0] in _GROUPING else printed
    if TableName.STRESS_TEST in results.tables:
        grids["stress_test_table"] = _stress_test(results.tables[TableName.STRESS_TEST], results)
    if results.alternatives:
        cards = [
            (f"card-alternative-{number}.json", ", ".join(item.title for item in card.items))
            for number, card in enumerate(results.alternatives, 1)
        ]
        grids["alternatives_table"] = grid(pd.DataFrame(cards, columns=["File", "Items"]))
    return grids


def _intervals(table: pd.DataFrame, column: str, show: Format) -> list[Cell]:
    ends = ("lower", "upper") if column == "estimate" else (f"{column}_lower", f"{column}_upper")
    return [interval(value, low, high, show) for value, low, high in table[[column, *ends]].to_numpy(float)]


def _headed(table: pd.DataFrame, headings: Mapping[str, str], **more: Any) -> pd.DataFrame:
    """Keep those of the columns that are there, under their headings, and add `more`."""
    if "cohort" in table:
        table = table.assign(cohort=[cohort_title(name).capitalize() for name in table["cohort"]])
    return table[[name for name in headings if name in table]].rename(columns=headings).assign(**more)


def _spread(
    table: pd.DataFrame, keys: Mapping[str, str], metrics: Mapping[str, tuple[str, Format]]
) -> pd.DataFrame:
    """Turn rows of metric, estimate, lower and upper into a row per key, with a column per metric."""
    table = table[table["metric"].isin(list(metrics))]
    identity = [key for key in keys if key not in _COUNTS]
    rows = table.drop_duplicates(identity)
    columns = {}
    for metric, (heading, show) in metrics.items():
        if len(found := table[table["metric"] == metric]):
            columns[heading] = _intervals(rows[identity].merge(found, how="left"), "estimate", show)
    return _headed(rows, keys, **columns)


def _known(*metrics: str) -> dict[str, tuple[str, Format]]:
    return {metric: _MEASURES[metric] for metric in metrics}


def _whole(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["cohort"].isin(whole_cohorts(table))]


def _ours(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    return table[table["model"] == str(results.metrics["model"].iloc[0])]


def _first_cohort(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    return table[table["cohort"] == str(results.metrics["cohort"].iloc[0])]


def _differences(results: Results, rows: pd.DataFrame) -> dict[str, Any]:
    """Return the columns that set the card against the model of each of `rows`."""
    if (table := results.tables.get(TableName.DIFFERENCES)) is None:
        return {}
    table = table[table["metric"] == MAIN_METRIC[results.outcome.kind]]
    paired = rows[["cohort", "model"]].merge(table, how="left")
    tests = {"p": paired["p_value"].to_numpy(), "p, permutation": paired["p_permutation"].to_numpy()}
    tests = {name: values for name, values in tests.items() if pd.notna(values).any()}
    return {"Card minus model": _intervals(paired, "estimate", _places(3, "+")), **tests}


def _comparison(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    main, table = MAIN_METRIC[results.outcome.kind], _whole(table)
    metrics = _known(main, "average_precision", "c_index", "integrated_auc")
    shown = _spread(table, {"cohort": "Cohort", "label": "Model", "n": "Rows"}, metrics)
    return shown.assign(**_differences(results, table[table["metric"] == main]))


def _complete_cases(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    table = table[table["cohort"].str.contains(names.COMPLETE)]
    table = table[table["metric"] == MAIN_METRIC[results.outcome.kind]]
    figures = {name.capitalize(): table[name].map(_places(3)).map(Cell) for name in ("card", "rival")}
    parents = table.assign(cohort=table["cohort"].str.replace(f"{names.COMPLETE}.*", "", regex=True))
    return _headed(
        parents, {"cohort": "Cohort", "label": "Model", **_COUNTS}, **figures | _differences(results, table)
    )


def _targets(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    keys, unit = results.outcome.risk_keys, results.outcome.time_unit
    metrics = {f"auroc_{key}_or_worse": (f"AUROC, {key} or worse", _places(3)) for key in keys}
    metrics |= {f"auc_{key}": (f"AUC at {key} {unit}", _places(3)) for key in keys}
    return _spread(
        _whole(table), {"cohort": "Cohort", "label": "Model"}, metrics | _known("integrated_brier")
    )


def _calibration(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    outcome, parts = results.outcome, []
    keys = {"cohort": "Cohort", **({"target": "Of"} if outcome.risk_keys else {}), "label": "Model"}
    for cohort in whole_cohorts(table):
        for column, heading in zip(outcome.risk_columns, outcome.risk_headings, strict=True):
            metrics = {metric + column.removeprefix("risk"): _MEASURES[metric] for metric in _CALIBRATION}
            if len(part := _spread(table[table["cohort"] == cohort].assign(target=heading), keys, metrics)):
                parts.append(part)
    return pd.concat(parts) if parts else pd.DataFrame()


def _totals(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    table = _first_cohort(table, results)
    if table.empty:
        return table
    table = table[table["target"] == table["target"].iloc[-1]]
    shown = np.arange(len(table)) % math.ceil(len(table) / _MOST_TOTALS) == 0
    if results.card and results.card.threshold:
        shown[table["total"].searchsorted(results.card.threshold.total).clip(max=len(table) - 1)] = True
    table = table[shown]
    headings = {"share": "Share", "risk": "Risk", "observed": "Observed", "alerted": "Alerted"}
    headings |= {name: _MEASURES[name][0] for name in ("sensitivity", "specificity", "ppv", "npv")}
    columns = {heading: _shares(table[name]) for name, heading in headings.items()}
    columns["Observed"] = _intervals(table, "observed", _share)
    about = {"target": "Of"} if results.outcome.kind != "binary" else {}
    return _headed(table, {**about, "total": "Total", **_COUNTS}, **columns)


def _shares(values: "pd.Series[float]") -> list[Cell]:
    return [interval(value, math.nan, math.nan, _share) for value in values]


def _matched(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    table = _first_cohort(table, results).sort_values("news2", kind="stable")
    work = "alerts_per_day" if "alerts_per_day" in table else "alerts_per_100"
    columns = {
        heading: _intervals(table, name, show) for name, (heading, show) in _known("ppv", "nne", work).items()
    }
    table = table.assign(news2=[f"NEWS2 of {trigger} or more" for trigger in table["news2"]])
    return _headed(
        table, {"news2": "Trigger", "label": "Model"}, Sensitivity=_shares(table["sensitivity"]), **columns
    )


def _stress_test(table: pd.DataFrame, results: Results) -> TextTable:
    """Put the sign first. Patients whose illness the card cannot see are all alike to it, and share a line."""
    risk = results.outcome.risk_columns[-1]
    unseen = (table["state"] == "sick") & (table["reads"] == "")
    unread = dict.fromkeys("; ".join(table["unread"][unseen]).split("; "))
    blind = table[unseen][:1].assign(
        patient=", ".join(table["patient"][unseen]), reads=f"None of: {', '.join(unread)}"
    )
    parts = {
        "Very sick in one way": table[(table["state"] == "sick") & ~unseen],
        "Very sick, but the card cannot see it, as it does not read the measurement": blind,
        "Well": table[table["state"] == "well"],
    }
    rows = []
    for heading, part in parts.items():
        rows += [Row([Cell(heading)], "group")] * bool(len(part))
        for line in part.to_dict("records"):
            said = {True: "Alert", False: "No alert"}.get(line["alert"], line["refused"] or GAP)
            if signs := line["danger_signs"]:
                said = f"Danger sign: {signs}"
            total = GAP if pd.isna(line["total"]) else f"{line['total']:g}"
            chance = GAP if pd.isna(line.get(risk)) else percent(line[risk])
            missed = line["state"] == "sick" and said == "No alert"
            texts = (line["patient"], line["reads"] or "Ordinary values", said, total, chance)
            rows.append(Row([*map(Cell, texts)], "missed" * missed))
    headings = ["Patient", "What the card reads", "What it says", "Total", results.outcome.risk_headings[-1]]
    return TextTable(headings, [False, False, False, True, True], rows)


def _danger_signs(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    if "n" not in table:
        return pd.DataFrame()
    rows: Any = [Cell(f"<{FEWEST_PATIENTS} patients" if pd.isna(n) else f"{n:,.0f}") for n in table["n"]]
    columns = {"Observed": _intervals(table, "observed", _share)}
    if "predicted" in table:
        columns["Predicted by the total"] = _shares(table["predicted"])
        columns["Observed / expected"] = _intervals(table, "observed_expected", _places(2))
    about = {"target": "Of"} if results.outcome.kind != "binary" else {}
    table = table.assign(n=rows, target=[text[:1].upper() + text[1:] for text in table["target"]])
    return _headed(table, {**about, "sign": "Sign", **_COUNTS}, **columns)


def _strip(table: pd.DataFrame, _: Results) -> pd.DataFrame:
    return _spread(table, {"alerts": "Alerts"}, _known("alerts_per_100", "sensitivity", "ppv"))


def _tradeoffs(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    measure = MAIN_LABEL[results.outcome.kind]
    headings = {"setting": "", "used": "In this build", "with_it": f"{measure} with", "without_it": "Without"}
    gains = _intervals(table, "estimate", _places(3, "+"))
    return _headed(table.assign(setting=table["setting"].map(names.SWITCHES)), headings, Difference=gains)


def _outcomes(table: pd.DataFrame, _: Results) -> pd.DataFrame:
    keys = {"outcome": "Outcome", "label": "Model", **_COUNTS}
    return _spread(table, keys, _known("auroc", "average_precision"))


def _models(table: pd.DataFrame, _: Results) -> pd.DataFrame:
    return _headed(table[table["note"] != ""], {"label": "Model", "note": "Notes"})


def _subgroups(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    metrics = _known(MAIN_METRIC[results.outcome.kind], "observed_expected", "sensitivity", "ppv")
    keys = {"variable": "Subgroups by", "group": "Group", **_COUNTS}
    return _spread(_first_cohort(_ours(table, results), results), keys, metrics)


def _fairness(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    metrics = _known("entropy", "entropy_between_groups", "bias_amplification")
    return _spread(_first_cohort(_ours(table, results), results), {"variable": "Groups by"}, metrics)


def _optimism(table: pd.DataFrame, _: Results) -> pd.DataFrame:
    titles = [_MEASURES.get(name, (name.replace("_", " ").capitalize(),))[0] for name in table["metric"]]
    headings = {"metric": "Measure", "apparent": "Apparent", "optimism": "Optimism", "resamples": "Resamples"}
    return _headed(table.assign(metric=titles), headings, Corrected=_intervals(table, "estimate", _places(3)))


def _ratios(table: pd.DataFrame, _: Results) -> pd.DataFrame:
    measure = table["measure"].iloc[0].capitalize()
    columns = {
        f"{measure}, {heading}": _intervals(table, name, _places(2))
        for name, heading in (("single", "alone"), ("adjusted", "adjusted"))
    }
    headings = {"label": "Item", "band": "Band", "points": "Points", **_COUNTS}
    return _headed(table, headings, **columns, p=table["adjusted_p"])


def _tuning(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    measure = MAIN_LABEL[results.outcome.kind]
    calibration = {"brier": "Brier score", "calibration_error": "Calibration error"}
    headings = {"edit": "Edit", "estimate": measure, "change": "Change", **calibration}
    return _headed(table, {**headings, "highest_total": "Highest total"})


def _sample_size(table: pd.DataFrame, _: Results) -> pd.DataFrame:
    needed = {"criterion": "Criterion", "rows_needed": "Rows needed", "events_needed": "Events needed"}
    return _headed(table, {**needed, **_COUNTS, "met": "Met"})


def _characteristics(table: pd.DataFrame, _: Results) -> pd.DataFrame:
    groups: Sequence[str] = table.columns[2 : list(table.columns).index("not_recorded")].tolist()
    cells: dict[str, Any] = {name: [Cell(*_split_aside(text)) for text in table[name]] for name in groups}
    headings = {name: cohort_title(name).capitalize() for name in groups}
    ends = {"not_recorded": "Not recorded", "smd": "SMD", "p_value": "p"}
    # These describe a whole variable, so its later lines are blank rather than gaps.
    for name, show in zip(ends, ("{:,.0f}".format, _places(2), p_value), strict=True):
        cells[name] = [Cell("" if pd.isna(value) else show(value)) for value in table[name]]
    return _headed(table.assign(**cells), {"variable": "Variable", "level": "", **headings, **ends})


def _split_aside(text: str) -> tuple[str, str]:
    figure, bracket, rest = text.partition(" (")
    return figure, bracket.strip() + rest


def _data_check(table: pd.DataFrame, _: Results) -> pd.DataFrame:
    plain = ("unit", "not_recorded", "impossible", "unreadable", "left_out_because")
    headings = {"variable": "Column", "kind": "Read as"} | {
        name: name.replace("_", " ").capitalize() for name in plain
    }
    return _headed(table.assign(kind=table["kind"].str.replace("_", " ")), headings)


# Each printed table's source among the results, and how it is reshaped.
_TABLES: dict[str, tuple[TableName, Callable[[pd.DataFrame, Results], pd.DataFrame]]] = {
    "tuning": (TableName.TUNING, _tuning),
    "comparison": (TableName.MEASURES, _comparison),
    "targets": (TableName.MEASURES, _targets),
    "complete_cases": (TableName.DIFFERENCES, _complete_cases),
    "outcomes": (TableName.OUTCOMES, _outcomes),
    "models": (TableName.MODELS, _models),
    "calibration": (TableName.MEASURES, _calibration),
    "totals": (TableName.TOTALS, _totals),
    "matched_sensitivity": (TableName.MATCHED_SENSITIVITY, _matched),
    "danger_signs": (TableName.DANGER_SIGNS, _danger_signs),
    "strip": (TableName.STRIP, _strip),
    "tradeoffs": (TableName.TRADEOFFS, _tradeoffs),
    "optimism": (TableName.OPTIMISM, _optimism),
    "ratios": (TableName.RATIOS, _ratios),
    "sample_size": (TableName.SAMPLE_SIZE, _sample_size),
    "subgroups": (TableName.SUBGROUPS, _subgroups),
    "fairness": (TableName.FAIRNESS, _fairness),
    "characteristics": (TableName.CHARACTERISTICS, _characteristics),
    "cohorts": (TableName.COHORTS, _characteristics),
    "data_check": (TableName.DATA_CHECK, _data_check),
}
