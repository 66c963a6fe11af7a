"""How often `monitor` alerts on simulated streams of 26 weeks of 1,000 visits, steady or changed.

Each stream has a card of its own, fitted on other simulated patients, so that the rates include the
reference's sampling error. A change starts in week 14, or in week 1. Usage: [streams [development visits]].
"""

import sys
import warnings
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from autoscore import AutoScore, Scorecard, monitor, simulate_visits
from autoscore.card.errors import AutoScoreWarning

VARIABLES = ["age", "arrival_mode", "complaint", "heart_rate", "sbp", "temperature_c"]
FIRST_MONDAY = pd.Timestamp("2024-01-01")


def hospital(n_visits: int, seed: int) -> pd.DataFrame:
    """Return visits from before the simulated pandemic, in random order. Patients repeat."""
    visits = simulate_visits(int(n_visits * 1.25) + 200, seed=seed)
    return visits[visits["arrival"] < "2020-03-01"].sample(n_visits, random_state=seed, ignore_index=True)


def fitted_card(seed: int, n_visits: int = 8000) -> Scorecard:
    development = hospital(n_visits, 100_000 + seed)
    return AutoScore(variables=VARIABLES).fit(development[VARIABLES], development["admitted"]).card_


def steady_stream(seed: int, weeks: int = 26, per_week: int = 1000) -> pd.DataFrame:
    visits = hospital(weeks * per_week, seed)
    days = np.arange(len(visits)) * 7 // per_week
    return visits.assign(arrival=FIRST_MONDAY + pd.to_timedelta(days, "D"), week=days // 7 + 1)


def lower_pressure(visits: pd.DataFrame, late: "pd.Series[bool]", card: Scorecard) -> pd.DataFrame:
    """Lower the readings and leave the outcomes, so the verdict cannot lean on those."""
    return visits.assign(sbp=visits["sbp"] - 15 * late)


def fahrenheit(visits: pd.DataFrame, late: "pd.Series[bool]", card: Scorecard) -> pd.DataFrame:
    celsius = visits["temperature_c"]
    return visits.assign(temperature_c=celsius.mask(late, (celsius * 1.8 + 32).round(1)))


def doubled_odds(visits: pd.DataFrame, late: "pd.Series[bool]", card: Scorecard) -> pd.DataFrame:
    """At risk p, the odds double if a share p / (1 + p) of those sent home are admitted."""
    risk = card.risk(visits)
    more = late & (np.random.default_rng(0).random(len(visits)) < risk / (1 + risk))
    return visits.assign(admitted=visits["admitted"].mask(more, 1))


class Change(NamedTuple):
    apply: Callable[[pd.DataFrame, "pd.Series[bool]", Scorecard], pd.DataFrame]
    variable: str
    kind: str
    signal: str


CHANGES = {
    "systolic pressure 15 mmHg lower": Change(lower_pressure, "sbp", "patients", "mean"),
    "temperature in Fahrenheit": Change(fahrenheit, "temperature_c", "recording", "unit"),
    "odds doubled": Change(doubled_odds, "admitted", "outcomes", "odds"),
}


def alerts_of(card: Scorecard, visits: pd.DataFrame, baseline: int | None = None) -> pd.DataFrame:
    alerts = monitor(card, visits, date="arrival", outcome="admitted", by="week", baseline=baseline).alerts
    return alerts.assign(week=(pd.to_datetime(alerts["period"]) - FIRST_MONDAY).dt.days // 7 + 1)


def judge(
    card: Scorecard, visits: pd.DataFrame, change: Change, week: int, baseline: int | None = None
) -> dict[str, bool]:
    """Say whether a change was named within two weeks, and whether anything else was reported."""
    alerts = alerts_of(card, change.apply(visits, visits["week"] >= week, card), baseline)
    own = (alerts["variable"] == change.variable) & (alerts["kind"] == change.kind) & (alerts["week"] >= week)
    named = own & (alerts["signal"] == change.signal) & (alerts["week"] < week + 2)
    return {"named within two weeks": bool(named.any()), "any other alert": bool((~own).any())}


def main(n_streams: int = 200, n_development: int = 8000) -> None:
    warnings.simplefilter("ignore", AutoScoreWarning)  # Small cards have thin bands.
    counts: Counter[tuple[str, ...]] = Counter()
    for seed in range(n_streams):
        card, visits = fitted_card(seed, n_development), steady_stream(seed)
        for reference, baseline, starts in (("development", None, (14, 1)), ("first 4 weeks", 4, (14,))):
            counts[reference, "steady", "no alert"] += alerts_of(card, visits, baseline).empty
            for name, change in CHANGES.items():
                for week in starts:
                    for result, held in judge(card, visits, change, week, baseline).items():
                        counts[reference, f"{name} from week {week}", result] += held
    print(f"{n_streams} streams; each card fitted on {n_development:,} visits")
    for (reference, stream, result), count in counts.items():
        print(f"{reference:<14} {stream:<45} {result:<23} {count / n_streams:6.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
