"""The inputs of the forecasting steps: which data is read, and at which commit."""

from datetime import datetime
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from airwarden.config.settings import Settings
from airwarden.domain.clock import DAY, HOUR
from airwarden.domain.errors import InsufficientDataError
from airwarden.domain.issue import Issue
from airwarden.domain.station_metadata import StationMetadata
from airwarden.domain.windows import BASELINE_LEVEL_DAYS, FORECAST_LOOKBACK, HOURS_PER_YEAR
from airwarden.features.model_inputs import ModelInputs
from airwarden.forecasting.jobs import SharedHistory
from airwarden.forecasting.training import Forecaster, build_training_config
from airwarden.timeseries.history import History
from airwarden.timeseries.versioned_series import NEVER
from airwarden.timeseries.weather_view import WeatherMode
from reports.bulletin.data import PreviousIssue
from storage.forecasts.area_forecasts import read_area_record
from storage.forecasts.model_versions import (
    ModelVersion,
    list_versions,
    select_active_version,
    serialize_training_config,
)
from storage.forecasts.models import load_intact_members
from storage.observations.history import load_model_inputs
from storage.observations.readings import find_usable_span
from storage.observations.station_metadata import read_station_metadata
from storage.site import Site
from tasks.operations.schedule import LIVE_ISSUE_WINDOW, is_late

# The features of the first training day need its baseline level, and two days for partial days and rolling windows.
TRAINING_LOOKBACK = (BASELINE_LEVEL_DAYS + 2) * DAY


class ActiveModel(NamedTuple):
    version: str
    forecaster: Forecaster


class IssueContext:
    """The inputs that the refit check, the forecast and the bulletin of one issue share. Each is loaded once.

    It is not a dataclass, because Prefect traverses and copies the fields of a dataclass that is a task's argument.

    Attributes:
        available_by: The availability cutoff of `history`.
        late: The issue is made too long after `issued_at` to count as on time.
        commit: The warehouse commit that `history` was read at.
        history: At least FORECAST_LOOKBACK up to `issued_at`.
        issue_time: `issued_at` as a site hour.
        previous_issue: The cache of `get_or_load_previous_issue`.
    """

    def __init__(
        self, site: Site, issued_at: datetime, *, available_by: datetime, late: bool, commit: int, history: ModelInputs
    ) -> None:
        self.site = site
        self.issued_at = issued_at
        self.available_by = available_by
        self.late = late
        self.commit = commit
        self.history = history
        self.issue_time = history.calendar.to_site_hour(issued_at)
        self.previous_issue: PreviousIssue | None = None
        self._forecasters: dict[tuple[str, str], Forecaster] = {}
        self._versions_by_commit: dict[int, list[ModelVersion]] = {}

    @cached_property
    def station_metadata(self) -> StationMetadata:
        return read_station_metadata(self.site, self.issued_at, self.commit)

    @cached_property
    def area_record(self) -> pd.DataFrame:
        """The earlier rows of `area_forecasts`, which calibrate this issue's. A rehearsal assigns its own."""
        return read_area_record(self.site, self.issued_at, self.commit)

    def list_pollutants(self) -> list[str]:
        return list_active_pollutants(self.site.settings, self.history, self.issued_at)

    def get_training_config(self, pollutant: str) -> dict[str, Any]:
        settings = self.site.settings
        model_config = settings.get_model_config(pollutant)
        return build_training_config(self.history, model_config, settings.forecast.predictors, self.issue_time)

    def list_model_versions(self, pollutant: str) -> list[ModelVersion]:
        """Return the fits with this issue's training configuration, the most recently stored first.

        They are read at the newest commit, since the issue's own refit is committed after `commit`.
        """
        last_commit = self.site.warehouse.read_last_commit()
        if last_commit not in self._versions_by_commit:
            self._versions_by_commit = {last_commit: list_versions(self.site, self.issued_at)}
        training_config = serialize_training_config(self.get_training_config(pollutant))
        return [
            version
            for version in self._versions_by_commit[last_commit]
            if version.pollutant == pollutant and version.training_config == training_config
        ]

    def load_model(self, pollutant: str, version: str) -> Forecaster:
        """Return the result of `load_intact_members`, from the cache if possible."""
        if (pollutant, version) not in self._forecasters:
            self._forecasters[pollutant, version] = load_intact_members(self.site, pollutant, version)
        return self._forecasters[pollutant, version]

    def load_active_model(self, pollutant: str) -> ActiveModel | None:
        active = select_active_version(self.list_model_versions(pollutant))
        return ActiveModel(active.version, self.load_model(pollutant, active.version)) if active else None


def load_issue_context(site: Site, issued_at: datetime, now: datetime | None) -> IssueContext:
    """Load the inputs of an issue that is made at `now`, at the newest commit. None means at `issued_at` itself.

    Raises:
        InsufficientDataError: There is no usable reading within FORECAST_LOOKBACK.
    """
    available_by = get_availability_cutoff(issued_at, now)
    late = is_late(site.settings, issued_at, now or issued_at)
    return _load_context(site, issued_at, available_by, late, site.warehouse.read_last_commit())


def restore_issue_context(site: Site, issue: Issue) -> IssueContext:
    """Load the inputs of a stored issue, with the settings and at the commit that it was made with."""
    original_site = Site(site.root, Settings(**issue.settings))
    return _load_context(original_site, issue.issued_at, issue.available_by, issue.late, issue.read_commit)


def _load_context(site: Site, issued_at: datetime, available_by: datetime, late: bool, commit: int) -> IssueContext:
    require_readings(site, available_by)
    start = issued_at - FORECAST_LOOKBACK
    history = load_model_inputs(site.warehouse, site.settings, start, issued_at, commit=commit, known_by=available_by)
    return IssueContext(site, issued_at, available_by=available_by, late=late, commit=commit, history=history)


def get_availability_cutoff(issued_at: datetime, now: datetime | None) -> datetime:
    """Return `now` for a live issue, which uses all that has arrived, and `issued_at` for any other."""
    return now if now and issued_at <= now <= issued_at + LIVE_ISSUE_WINDOW else issued_at


def get_training_start(settings: Settings, as_of: datetime) -> datetime:
    """Return the start of the history that a fit of any pollutant at `as_of` reads."""
    years = max(settings.get_model_config(pollutant).training_years for pollutant in settings.forecast.pollutants)
    return as_of - max(years * HOURS_PER_YEAR * HOUR + TRAINING_LOOKBACK, FORECAST_LOOKBACK)


def create_shared_history(
    site: Site,
    start: datetime,
    as_of: datetime,
    weather_mode: WeatherMode = "as-issued",
    known_by: datetime | None = None,
    commit: int | None = None,
) -> SharedHistory:
    """Return a lazily loaded history that every process reads at `commit`, by default the newest at this call."""
    if commit is None:
        commit = site.warehouse.read_last_commit()
    settings = site.without_secrets().settings
    return SharedHistory(
        partial(load_model_inputs, site.warehouse, settings, start, as_of, weather_mode, commit, known_by)
    )


def list_measured_pollutants(settings: Settings, history: History) -> list[str]:
    pollutants = dict.fromkeys(settings.forecast.pollutants)
    return [pollutant for pollutant in pollutants if history.get_first_reading_times(pollutant).min() < NEVER]


def list_active_pollutants(settings: Settings, history: History, as_of: datetime) -> list[str]:
    """Return the configured pollutants that are measured at a station which is not retired at `as_of`."""
    issue_times = np.array([history.calendar.to_site_hour(as_of)])
    pollutants = list_measured_pollutants(settings, history)
    return [pollutant for pollutant in pollutants if history.is_measuring(pollutant, issue_times).any()]


def require_readings(site: Site, as_of: datetime) -> None:
    """Raise InsufficientDataError unless there is a usable reading within FORECAST_LOOKBACK before `as_of`."""
    pollutants = site.settings.forecast.pollutants
    # The last day nearly always has one, and a large network's whole lookback takes seconds to scan.
    if any(find_usable_span(site.warehouse, pollutants, (as_of - span, as_of)) for span in (DAY, FORECAST_LOOKBACK)):
        return
    stored_span = find_usable_span(site.warehouse, pollutants)
    if not stored_span:
        raise InsufficientDataError(
            "The site has no pollutant readings yet. Add some with `airwarden ingest FILE...`, "
            "or list feeds in airwarden.toml and run `airwarden fetch`."
        )
    zone = site.settings.zone
    first_time, last_time = (time.astimezone(zone) for time in stored_span)
    raise InsufficientDataError(
        f"No readings are available in the {FORECAST_LOOKBACK.days} days before {as_of.astimezone(zone):%Y-%m-%d %H:%M}"
        f". The site has {first_time:%Y-%m-%d} to {last_time:%Y-%m-%d}: ingest other data, or choose a time within "
        "those dates, as with --as-of."
    )
