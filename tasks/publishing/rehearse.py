"""Rehearsals: the live bulletin and alert code under a simulated clock, with its state kept in memory."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from airwarden.alerting.amendments import IssueTables
from airwarden.alerting.bulletin_coverage import BulletinWarnings, Coverage
from airwarden.alerting.expected_levels import WARNING_LEAD_HOURS, NowcastPaths, build_nowcast_paths
from airwarden.alerting.measured_index import IndexAssessor
from airwarden.alerting.observed_alerts import ObservedAlert, ObservedAlerts
from airwarden.alerting.observed_events import EventDetector
from airwarden.alerting.selection import is_mail_required
from airwarden.alerting.subscriptions import Audience
from airwarden.alerting.usual_conditions import UsualLimits
from airwarden.config.settings import Settings
from airwarden.domain.clock import DAY
from airwarden.domain.errors import AirwardenError, ConfigurationError
from airwarden.domain.issue import Issue
from airwarden.domain.station_metadata import StationMetadata
from airwarden.features.model_inputs import ModelInputs
from airwarden.forecasting.area_calibration import extend_area_record
from airwarden.forecasting.backtest import simulate_refits
from airwarden.localization.theme import Theme
from airwarden.models.nowcast import NowcastModel
from airwarden.models.registry import require_dependencies
from airwarden.timeseries.arrays import to_day
from reports.bulletin.data import BulletinData, PreviousIssue
from reports.observed_alerts.editions import describe_event_in_edition
from reports.observed_alerts.messages import format_observed_subject
from reports.rehearsal import RehearsedMessage, describe_observed, render_rehearsal, summarize_bulletin
from storage.forecasts.issues import MAX_PREVIOUS_ISSUE_AGE
from storage.observations.history import load_model_inputs
from storage.observations.station_metadata import read_station_metadata
from storage.publishing.themes import ThemeSnapshot, read_site_theme
from storage.site import Site
from storage.warehouse.atomic_writes import write_files
from tasks.forecasting.backtest import validate_period
from tasks.forecasting.context import (
    ActiveModel,
    IssueContext,
    get_training_start,
    list_measured_pollutants,
    require_readings,
)
from tasks.forecasting.issue import build_issue
from tasks.forecasting.predict import Tables
from tasks.ingestion.detect_faults import update_fault_flags
from tasks.operations.area_rules import list_rule_defects
from tasks.publishing.bulletin_data import build_edition_tables
from tasks.publishing.delivery import select_version
from tasks.publishing.headline_rates import add_headline_rates
from tasks.publishing.observed_alerts import list_audiences, list_monitored_tiers

log = logging.getLogger("airwarden")
# A rehearsal's models are not stored, so they have no version of their own.
MODEL_VERSION = "rehearsal"


def run_rehearsal(
    site: Site, first_day: date, last_day: date, output_directory: Path, now: datetime
) -> list[RehearsedMessage]:
    """Write every message of those days to `messages.csv` and `report.html`. Nothing is issued or mailed."""
    rehearsal = prepare_rehearsal(site, first_day, last_day, now)
    output_directory.mkdir(parents=True, exist_ok=True)
    messages = list(rehearsal.iterate_messages())
    list_names = [audience.name for audience in rehearsal.audiences]
    write_files(output_directory, render_rehearsal(site.settings, first_day, last_day, list_names, messages))
    return messages


def prepare_rehearsal(site: Site, first_day: date, last_day: date, now: datetime) -> Rehearsal:
    settings = site.settings
    validate_period(settings, first_day, last_day, now)
    start = datetime.combine(first_day, time(), settings.zone)
    end = min(datetime.combine(last_day + DAY, time(), settings.zone), settings.floor_to_hour(now))
    require_readings(site, end)
    update_fault_flags(site)
    commit = site.warehouse.read_last_commit()
    history = load_model_inputs(site.warehouse, settings, get_training_start(settings, start - DAY), end, commit=commit)
    station_metadata = read_station_metadata(site, end, commit)
    for defect in list_rule_defects(site, end, history):
        log.warning("%s", defect)
    theme, _ = read_site_theme(site)
    return Rehearsal(
        site=site,
        commit=commit,
        history=history,
        hours=range(history.calendar.to_site_hour(start), history.calendar.to_site_hour(end)),
        station_metadata=station_metadata,
        theme=theme,
        audiences=_list_rehearsed_audiences(settings, station_metadata),
    )


def _list_rehearsed_audiences(settings: Settings, station_metadata: StationMetadata) -> list[Audience]:
    """Return the whole network, each mail list and each channel. Placeholder recipients keep the lists apart."""
    mail_lists = [
        mail_list.model_copy(update={"recipients": [f"{index}@list"]})
        for index, mail_list in enumerate(settings.mail.lists)
    ]
    mail_settings = settings.mail.model_copy(update={"recipients": [], "lists": mail_lists})
    return list_audiences(settings.model_copy(update={"mail": mail_settings}), station_metadata)


@dataclass
class Rehearsal:
    """A period's inputs, and the state that the live service would keep in the warehouse."""

    site: Site
    commit: int
    history: ModelInputs
    hours: range  # site hours
    station_metadata: StationMetadata
    theme: Theme
    audiences: list[Audience]
    previous_issue: PreviousIssue | None = None
    bulletin_warnings: list[BulletinWarnings] = field(default_factory=list)  # see `Coverage.bulletins`
    observed_alerts: ObservedAlerts = field(default_factory=dict)
    area_record: pd.DataFrame = field(default_factory=pd.DataFrame)  # see `IssueContext.area_record`

    def iterate_messages(self) -> Iterator[RehearsedMessage]:
        """Yield the messages in time order. The last issue before the period is made too, since they depend on it."""
        calendar = self.history.calendar
        settings = self.site.settings
        preceding_time = calendar.get_last_scheduled_time(self.hours.start - 1)
        issue_times = calendar.list_scheduled_times(preceding_time, self.hours.stop)
        models_by_issue_time = self._fit_models(issue_times)
        detector = EventDetector(
            self.history,
            list_monitored_tiers(settings),
            self.audiences,
            self.station_metadata,
            IndexAssessor.from_settings(settings),
        )
        self._issue_bulletins(preceding_time, models_by_issue_time[preceding_time])
        for issue_time, next_time in pairwise([*issue_times, self.hours.stop]):
            models = models_by_issue_time[issue_time]
            if issue_time != preceding_time:
                yield from self._issue_bulletins(issue_time, models)
            hours = range(max(issue_time, self.hours.start), next_time)
            if settings.alerts.between_bulletins and hours:
                for hour, paths in zip(hours, self._predict_paths(hours, models), strict=True):
                    yield from self._raise_alerts(detector, hour, paths)

    def _predict_paths(self, hours: range, models: dict[str, ActiveModel]) -> list[dict[str, NowcastPaths]]:
        """Return what the nowcast of each hour gives to the early alerts, by pollutant."""
        nowcasts = {}
        for pollutant in list_measured_pollutants(self.site.settings, self.history):
            fitted_model = models[pollutant].forecaster.nowcast if pollutant in models else None
            model = fitted_model or NowcastModel.create_unfitted(pollutant)
            nowcasts[pollutant] = model.predict(self.history.weather, np.array(hours), WARNING_LEAD_HOURS)
        return [
            {name: build_nowcast_paths(self.history.stations, nowcast, index) for name, nowcast in nowcasts.items()}
            for index in range(len(hours))
        ]

    def _fit_models(self, issue_times: list[int]) -> dict[int, dict[str, ActiveModel]]:
        """Return the models that the site's regime would have had active, by issue time and pollutant."""
        settings = self.site.settings
        predictors = settings.forecast.predictors
        models: dict[int, dict[str, ActiveModel]] = {issue_time: {} for issue_time in issue_times}
        for pollutant in list_measured_pollutants(settings, self.history):
            model_config = settings.get_model_config(pollutant)
            require_dependencies(model_config.model)
            simulation = simulate_refits(self.history, pollutant, model_config, predictors, issue_times)
            for period in simulation.active_periods:
                for issue_time in period.issue_times.tolist():
                    models[issue_time][pollutant] = ActiveModel(MODEL_VERSION, period.forecaster)
        return models

    def _issue_bulletins(self, issue_time: int, models: dict[str, ActiveModel]) -> list[RehearsedMessage]:
        """Make one issue, update the state, and return the bulletin of each audience that would be mailed."""
        settings = self.site.settings
        issued_at = self.history.calendar.to_datetime(issue_time)
        day = issued_at.astimezone(settings.zone).date()
        log.info("Rehearsing %s", day)
        context = IssueContext(
            self.site, issued_at, available_by=issued_at, late=False, commit=self.commit, history=self.history
        )
        context.area_record = self.area_record
        try:
            issue, tables = build_issue(context, models.get, ThemeSnapshot("", self.theme), include_details=False)
        except AirwardenError as error:
            log.warning("No bulletin on %s: %s", day, error)
            return []
        if "tier_forecasts" not in tables:
            raise ConfigurationError("No pollutant of this site has an alert tier. Define one under [alerts].")
        if "area_forecasts" in tables:
            self.area_record = extend_area_record(self.area_record, tables["area_forecasts"])

        data = self._build_bulletin_data(issue, tables)
        self.previous_issue = PreviousIssue(data.issue, [], data.tables)
        warnings = BulletinWarnings.from_rows(issue_time, data.tables.tiers, list_monitored_tiers(settings))
        earlier_days = [other for other in self.bulletin_warnings if to_day(other.issue_time) < to_day(issue_time)]
        self.bulletin_warnings = [warnings, *earlier_days[:1]]
        messages = []
        for audience in self.audiences:
            audience_data = data.filter_for_audience(audience)
            if is_mail_required(audience, audience_data.alert_selection):
                messages.append(summarize_bulletin(audience.name, select_version(audience_data, audience)))
        return messages

    def _build_bulletin_data(self, issue: Issue, tables: Tables) -> BulletinData:
        daily = pd.concat([tables["daily_forecasts"], tables.get("peak_forecasts")], ignore_index=True)
        empty_table = daily.iloc[:0]  # for the hours and explanations, on which no subject depends
        model_tables = IssueTables(
            daily.assign(model_value=daily["value"]),
            tables["tier_forecasts"],
            empty_table,
            empty_table,
            tables.get("area_forecasts", empty_table),
        )
        previous_issue = self.previous_issue
        if previous_issue and issue.issued_at - previous_issue.issue.issued_at > MAX_PREVIOUS_ISSUE_AGE:
            previous_issue = None
        issue = add_headline_rates(issue, previous_issue, self.station_metadata, self.history)
        edition_tables = build_edition_tables(issue, model_tables, [])
        return BulletinData(
            settings=self.site.settings,
            issue=issue,
            theme=self.theme,
            station_metadata=self.station_metadata,
            tables=edition_tables,
            unfiltered_daily=edition_tables.daily,
            amendments=[],
            previous_issue=previous_issue,
            observed=dict(self.observed_alerts),
        )

    def _raise_alerts(
        self, detector: EventDetector, hour: int, paths: dict[str, NowcastPaths]
    ) -> Iterator[RehearsedMessage]:
        now = self.history.calendar.to_datetime(hour)
        usual_limits: UsualLimits = self.previous_issue.issue.usual_limits if self.previous_issue else {}
        coverage = Coverage(hour, self.bulletin_warnings)
        # All events are detected before the loop changes `observed_alerts`.
        for audience, event in list(detector.detect_events(coverage, usual_limits, self.observed_alerts, paths)):
            self.observed_alerts[audience.name, event.tier.pollutant] = ObservedAlert(0, now, event)
            messages = self.theme.select_language(audience.language).messages
            text = describe_event_in_edition(messages, event, audience.edition, self.station_metadata.areas)
            subject = format_observed_subject(self.site.settings, messages, text)
            yield describe_observed(audience.name, event, subject, now.astimezone(self.site.settings.zone), hour)
