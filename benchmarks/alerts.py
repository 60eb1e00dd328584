"""How often a city's bulletin is headed as an alert, and whether its worst days are: a rehearsal on real networks.

python -m benchmarks.alerts SERIES WORK [NETWORK...]
"""

import sys
from collections import Counter
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from airwarden.alerting.usual_conditions import DANGEROUS_LEVEL
from airwarden.domain.clock import DAY
from airwarden.domain.tiers import STANDARDS
from benchmarks.networks import prepare_located_site
from storage.forecasts.outcomes import read_observed_days
from storage.site import Site
from tasks.publishing.rehearse import prepare_rehearsal

WORST_DAY_COUNT = 3
MIN_MORNINGS = 60
DAY_KEY = ["city", "pollutant", "morning"]


class Case(NamedTuple):
    first: date
    last: date


CASES = {
    "ontario": Case(date(2023, 1, 1), date(2024, 12, 31)),
    "france": Case(date(2026, 2, 1), date(2026, 8, 20)),
    "india": Case(date(2022, 10, 15), date(2023, 1, 15)),
    "beijing_stations": Case(date(2016, 11, 15), date(2017, 2, 15)),
}


def measure_alerts(site: Site, case: Case) -> dict[str, object]:
    rehearsal = prepare_rehearsal(site, case.first, case.last, datetime.now(UTC))
    cities = {station: area for area, stations in rehearsal.station_metadata.areas.items() for station in stations}
    message_counts = Counter[str]()
    tier_tables = []
    observed_alert_keys = set()
    for message in rehearsal.iterate_messages():
        message_counts[message.kind] += 1
        day = pd.Timestamp(message.time.date())
        if message.kind == "alert":
            observed_alert_keys |= {(cities.get(station, ""), pollutant, day) for pollutant, station in message.levels}
        elif message.kind == "bulletin" and rehearsal.previous_issue:
            rows = rehearsal.previous_issue.tables.tiers.assign(morning=day)
            tier_tables.append(rows[rows["alert"] | ((rows["lead_day"] == 0) & (rows["tier"] == "WHO guideline"))])
    rows = pd.concat(tier_tables).assign(city=lambda rows: rows["station"].map(cities).fillna(""))
    mornings = rows.groupby(["city", "morning"])[["alert", "news"]].any()
    fractions = mornings.groupby("city").mean()[mornings.groupby("city").size() >= MIN_MORNINGS]

    days = rank_observed_days(site, case, cities)
    days["has_observed_alert"] = pd.MultiIndex.from_frame(days[DAY_KEY]).isin(observed_alert_keys)
    same_day_alerts = rows[rows["alert"] & (rows["lead_day"] == 0)][DAY_KEY].drop_duplicates()
    alerted_days = days.merge(same_day_alerts).merge(mornings.reset_index())

    unwarned_days = alerted_days.query("rank == 1 and level >= 2 and not news and not has_observed_alert")

    def count_headed(query: str) -> str:
        selected = alerted_days.query(query)
        observed_alert_count = selected.query("not news")["has_observed_alert"].sum()
        return (
            f"{selected['news'].sum()} of {len(selected)}; {observed_alert_count} of the others had an observed alert"
            f" that day ({len(days.query(query))} occurred)"
        )

    return {
        "cities": len(fractions),
        "mornings with any alert, median and highest city": fractions["alert"].quantile([0.5, 1]).round(2).tolist(),
        "mornings headed, median and highest city": fractions["news"].quantile([0.5, 1]).round(2).tolist(),
        "cities headed on over a quarter": fractions["news"][fractions["news"] > 0.25].round(2).to_dict(),
        "headed, of the worst days with an alert": count_headed(f"rank <= {WORST_DAY_COUNT} and level >= 2"),
        "headed, of the very worst days with an alert": count_headed("rank == 1 and level >= 2"),
        "headed, of the dangerous days with an alert": count_headed(f"level >= {DANGEROUS_LEVEL}"),
        "very worst days with neither": unwarned_days[[*DAY_KEY, "value"]].astype(str).to_numpy().tolist(),
        "messages for the whole network": dict(message_counts),
    }


def rank_observed_days(site: Site, case: Case, cities: dict[str, str]) -> pd.DataFrame:
    """Return each city's highest value per pollutant and day, with its WHO level and its rank in the period."""
    start = datetime.combine(case.first + DAY, time(), site.settings.zone)
    end = datetime.combine(case.last + DAY, time(), site.settings.zone)
    days = read_observed_days(site, site.settings.forecast.pollutants, start, end).dropna(subset="value")
    days = days.assign(city=days["station"].map(cities).fillna(""), morning=days["day"], level=0)
    for tier in STANDARDS["who"]:
        days.loc[(days["pollutant"] == tier.pollutant) & (days["value"] > tier.threshold), "level"] = tier.level
    days = days.groupby(DAY_KEY, as_index=False)[["value", "level"]].max()
    return days.assign(rank=days.groupby(["city", "pollutant"])["value"].rank(method="first", ascending=False))


if __name__ == "__main__":
    series_directory, work_path, *names = sys.argv[1:]
    for network in names or CASES:
        results = measure_alerts(prepare_located_site(network, Path(series_directory), Path(work_path)), CASES[network])
        print(network, *(f"  {key}: {value}" for key, value in results.items()), sep="\n", flush=True)
