"""The nowcast's skill and early warnings on public networks, and what it adds to an hourly run.

python -m benchmarks.nowcast SERIES WORK skill|cases|warnings [NETWORK...]
python -m benchmarks.nowcast SERIES WORK speed
"""

import subprocess
import sys
from dataclasses import replace
from datetime import UTC, date, datetime, time
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd

from airwarden.alerting.bulletin_coverage import Coverage
from airwarden.alerting.expected_levels import WARNING_LEAD_HOURS, NowcastPaths, build_nowcast_paths
from airwarden.alerting.measured_index import IndexAssessor
from airwarden.alerting.observed_alerts import ObservedAlert, ObservedAlerts
from airwarden.alerting.observed_events import EventDetector
from airwarden.alerting.subscriptions import Audience
from airwarden.alerting.usual_conditions import DANGEROUS_LEVEL, compute_usual_limits
from airwarden.config.settings import ModelConfig
from airwarden.domain.clock import DAY
from airwarden.domain.variables import POLLUTANTS
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.nowcast_weather import LEAD_HOUR_COUNT
from airwarden.forecasting.nowcast import simulate_nowcast_refits
from airwarden.forecasting.nowcast_training import renew_nowcast_model
from airwarden.forecasting.training import build_training_config, fit_forecaster
from airwarden.models.nowcast import Nowcast
from airwarden.timeseries.arrays import IssueTimes
from airwarden.timeseries.weather_view import WeatherMode
from airwarden.verification.nowcast import compute_nowcast_scores
from benchmarks import peer_models
from benchmarks.networks import prepare_located_site
from benchmarks.timing import AIRWARDEN, create_simulated_site
from reports.nowcast_skill import format_nowcast_summary
from storage.forecasts.model_versions import ModelVersion, record_decision, serialize_training_config
from storage.forecasts.models import save_forecaster
from storage.observations.history import load_model_inputs
from storage.observations.station_metadata import read_station_metadata
from storage.site import Site, open_site
from tasks.forecasting.context import get_training_start
from tasks.forecasting.nowcast_backtest import score_nowcast
from tasks.publishing.observed_alerts import list_monitored_tiers

# No setting was chosen on these periods.
SCORED_PERIODS = {
    "ontario": (date(2023, 1, 1), date(2024, 12, 30)),
    "india": (date(2022, 4, 1), date(2023, 3, 24)),
    "beijing_stations": (date(2016, 3, 1), date(2017, 2, 23)),
}
# It does not divide 24, so the scored issues cover every hour of the day.
ISSUE_INTERVAL_HOURS = 5
# Only this network has archived weather forecasts.
AS_ISSUED_PERIODS = {"pearl_river": (date(2021, 3, 15), date(2021, 7, 11))}
CASE_POLLUTANTS = ("pm25", "o3", "no2")
CASE_DAY_COUNT = 360
CASE_INTERVAL_HOURS = 29
WARNING_PERIODS = {
    "ontario": (date(2023, 6, 1), date(2023, 7, 31)),
    "india": (date(2022, 10, 1), date(2022, 11, 30)),
    "beijing_stations": (date(2016, 11, 1), date(2016, 12, 31)),
}
# An early alert is correct if its tier is passed at its station within this many hours.
CONFIRMATION_HOURS = 12
SPEED_STATION_COUNT = 120
SPEED_SCRIPT = """
import sys, time, datetime, pathlib
from flows import ingest
site, now = ingest.open_site(pathlib.Path(sys.argv[1])), datetime.datetime.fromisoformat(sys.argv[2])
wall, cpu = time.perf_counter(), time.process_time()
print(ingest.publish_nowcast(site, ingest.try_hourly_issue(site, now), now))
print(f"{time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} s CPU)")
"""


def load_period(site: Site, days: tuple[date, date], weather_mode: WeatherMode) -> tuple[ModelInputs, IssueTimes]:
    start, end = (datetime.combine(day, time(), site.settings.zone) for day in (days[0], days[1] + DAY))
    history = load_model_inputs(
        site.warehouse, site.settings, get_training_start(site.settings, start), end + DAY, weather_mode
    )
    return history, np.arange(*map(history.calendar.to_site_hour, (start, end)))


def print_skill(series_directory: Path, work_directory: Path, name: str) -> None:
    site = prepare_located_site(name, series_directory, work_directory)
    history, hours = load_period(site, SCORED_PERIODS[name], "observed")
    start_seconds = process_time()
    parts = []
    for model, times in simulate_nowcast_refits(history, "pm25", ModelConfig(), hours):
        times = times[times % ISSUE_INTERVAL_HOURS == 0]
        parts.append(score_nowcast(history, "pm25", times, model.predict(history.weather, times)))
    error_sums = pd.concat(parts)
    by_lead = compute_nowcast_scores(error_sums, ["lead_hour"])
    print(f"\n{name}: {process_time() - start_seconds:.0f} s CPU")
    print(format_nowcast_summary(error_sums, "observed"))
    print(f"Highest ratio at any lead: {by_lead['rmse_ratio'].max():.3f}")
    print(f"Coverage by lead: {by_lead['coverage'].min():.2f} to {by_lead['coverage'].max():.2f}", flush=True)


def print_cases(series_directory: Path, work_directory: Path, name: str) -> None:
    """Score one fit per pollutant with and without weather and, for PM2.5, against mlforecast (the `bench` extra)."""
    site = prepare_located_site(name, series_directory, work_directory)
    first_day, last_day = (SCORED_PERIODS | AS_ISSUED_PERIODS)[name]
    days = first_day, min(last_day, first_day + CASE_DAY_COUNT * DAY)
    history, hours = load_period(site, days, "as-issued" if name in AS_ISSUED_PERIODS else "observed")
    times = hours[:: ISSUE_INTERVAL_HOURS if name in AS_ISSUED_PERIODS else CASE_INTERVAL_HOURS]

    def print_scores(pollutant: str, label: str, nowcast: Nowcast, start_seconds: float) -> None:
        seconds = process_time() - start_seconds
        error_sums = score_nowcast(history, pollutant, times, nowcast)
        total = compute_nowcast_scores(error_sums, ["pollutant"]).iloc[0]
        ratios = compute_nowcast_scores(error_sums, ["lead_hour"])["rmse_ratio"]
        print(
            f"{name} {pollutant} {label}: ratio {total.rmse_ratio:.3f}, highest {ratios.max():.3f} at lead",
            f"{ratios.argmax() + 1}, coverage {total.coverage:.2f}, {seconds:.0f} s CPU",
            flush=True,
        )

    for pollutant in CASE_POLLUTANTS:
        start_seconds = process_time()
        model = renew_nowcast_model(history, pollutant, ModelConfig(), int(times[0]), None)
        for mode in (history.weather_mode, "none"):
            nowcast = model.predict(history.with_weather_mode(mode).weather, times)
            print_scores(pollutant, mode, nowcast, start_seconds)
            start_seconds = process_time()
        for objective in peer_models.OBJECTIVES if pollutant == "pm25" else ():
            start_seconds = process_time()
            values = peer_models.predict_hours_with_mlforecast(history, pollutant, times, objective, LEAD_HOUR_COUNT)
            values = np.where(np.isnan(nowcast.value), np.nan, values)
            peer_nowcast = nowcast._replace(value=values, q10=values, q90=values)
            print_scores(pollutant, f"mlforecast, {objective}", peer_nowcast, start_seconds)


def print_warnings(series_directory: Path, work_directory: Path, name: str) -> None:
    """Run the alerts for PM2.5 with and without the nowcast, with no weather and as if no bulletin had warned."""
    site = prepare_located_site(name, series_directory, work_directory)
    history, hours = load_period(site, WARNING_PERIODS[name], "none")
    start, end = map(history.calendar.to_datetime, hours[[0, -1]])
    model = renew_nowcast_model(history, "pm25", ModelConfig(), int(hours[0]), None)
    nowcast = model.predict(history.weather, hours, WARNING_LEAD_HOURS)
    tiers = [tier for tier in list_monitored_tiers(site.settings) if tier.pollutant == "pm25"]
    detector = EventDetector(
        history, tiers, [Audience()], read_station_metadata(site, end), IndexAssessor.from_settings(site.settings)
    )
    limits = {hour: compute_usual_limits(history, "pm25", hour) for hour in hours[::24].tolist()}

    def list_alerts(paths: list[NowcastPaths]) -> tuple[pd.DataFrame, int]:
        """Return a row for each alert at a station, and the number of messages."""
        previous: ObservedAlerts = {}
        rows, message_count = [], 0
        for index, hour in enumerate(hours.tolist()):
            arguments = Coverage(hour), {"pm25": limits[hour - index % 24]}, previous, {"pm25": paths[index]}
            for _, event in list(detector.detect_events(*arguments)):
                previous["", "pm25"] = ObservedAlert(0, start, event)
                message_count += 1
                rows += [(station, *alert) for station, alert in event.active.items() if alert.raised_at == hour]
        return pd.DataFrame(rows, columns=["station", "tier", "hour", "is_early"]), message_count

    def is_confirmed(alert: pd.Series) -> bool:
        # Levels hold for six hours, so two checks cover CONFIRMATION_HOURS.
        checks = (detector.assess_pollutant("pm25", alert.hour + lead, {}, None)[0] for lead in (6, CONFIRMATION_HOURS))
        return any(alert.station in levels.exceedances[alert.tier] for levels in checks)

    def get_lead_hours(alert: pd.Series) -> int:
        is_as_high = alerts["tier"].map(lambda tier: tier.rank >= alert.tier.rank)
        leads = alert.hour - alerts.loc[is_as_high & (alerts["station"] == alert.station), "hour"]
        return max(leads[leads.between(0, CONFIRMATION_HOURS)], default=0)

    measured, measured_count = list_alerts([{}] * len(hours))
    alerts, count = list_alerts([build_nowcast_paths(history.stations, nowcast, index) for index in range(len(hours))])
    confirmed = alerts[alerts["is_early"]].apply(is_confirmed, axis=1)
    leads = measured[measured["tier"].map(lambda tier: tier.level >= DANGEROUS_LEVEL)].apply(get_lead_hours, axis=1)
    print(
        f"{name}: of {len(leads)} dangerous alerts, {(leads > 0).mean():.0%} came earlier,",
        f"by {leads[leads > 0].mean():.1f} hours. {1 - confirmed.mean():.0%} of {len(confirmed)} early alerts",
        f"were false. Messages: {measured_count} without the nowcast, {count} with it.",
        flush=True,
    )


def print_speed(work_directory: Path) -> None:
    """Time what the hourly run gains, in a new process. Every pollutant gets a copy of one full-size fit."""
    now = datetime(2026, 1, 1, 8, tzinfo=UTC)
    directory = create_simulated_site(work_directory / "nowcast-speed", SPEED_STATION_COUNT, 70, now + DAY)
    site = open_site(directory)
    subprocess.run([AIRWARDEN, "ingest", *sorted((directory / "files").iterdir()), "--site", directory], check=True)
    history = load_model_inputs(site.warehouse, site.settings, now - 70 * DAY, now)
    cutoff, config = history.calendar.to_site_hour(now), ModelConfig(model="climatology")
    model = renew_nowcast_model(history, "pm25", config, cutoff, None)
    training_config = build_training_config(history, config, (), cutoff)
    for pollutant in POLLUTANTS:
        nowcast_model = replace(model, config=model.config._replace(pollutant=pollutant))
        forecaster = replace(fit_forecaster(history, pollutant, config, (), cutoff), nowcast=nowcast_model)
        version = save_forecaster(site, forecaster, training_config, history.calendar)
        record_decision(
            site, ModelVersion(pollutant, version, now, serialize_training_config(training_config), "accepted")
        )
    for hour in (8, 9, 10):
        subprocess.run([sys.executable, "-c", SPEED_SCRIPT, directory, str(now.replace(hour=hour))], check=True)


if __name__ == "__main__":
    series, work, part, *names = sys.argv[1:]
    if part == "speed":
        print_speed(Path(work))
    else:
        parts = {"skill": print_skill, "cases": print_cases, "warnings": print_warnings}
        for network_name in names or SCORED_PERIODS:
            parts[part](Path(series), Path(work), network_name)
