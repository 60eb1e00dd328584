"""`airwarden.toml`, with overrides from the environment."""

import tomllib
from collections.abc import Mapping
from datetime import datetime, tzinfo
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from airwarden.config.events import EventSettings, HolidaySettings
from airwarden.config.layouts import Layout
from airwarden.config.limits import LimitSettings
from airwarden.config.publishing import (
    CHANNEL_PREFIX,
    CHANNEL_SECRET_KEYS,
    AlertSettings,
    BulletinSettings,
    ChannelName,
    ChannelSettings,
    MailSettings,
    Subscriber,
)
from airwarden.config.schedule import IssueSchedule
from airwarden.config.section import Section, Url
from airwarden.config.site_index import expand_index_tiers, get_index_definition
from airwarden.config.site_tiers import build_site_tiers
from airwarden.config.sources import SourceSettings
from airwarden.domain.clock import Calendar, get_standard_offset, parse_time_zone
from airwarden.domain.countries import find_zone_country
from airwarden.domain.errors import ConfigurationError
from airwarden.domain.index_definition import IndexDefinition, get_default_index
from airwarden.domain.text import normalize_station_name
from airwarden.domain.variables import POLLUTANTS, Pollutant

Regime = Literal["refit", "frozen"]
Correction = Literal["none", "ewma", "weekly-ewma", "kalman"]
Detector = Literal["sentinel", "stuck", "spike", "pm_ratio", "departure", "one_class_svm", "autoencoder"]
SECRET_KEYS = (
    "mail.password",
    "mail.oauth_client_secret",
    "mail.unsubscribe_secret",
    *(f"sources.{feed}.key" for feed in ("open_meteo", "openaq", "openweather", "waqi")),
)


class ModelConfig(Section):
    """The model of a pollutant, its refit regime and its bias correction."""

    model: str = "default"
    regime: Regime = "refit"
    correction: Correction | None = None  # by default `kalman` when frozen, and `none` when refitted
    alpha: float = Field(default=0.3, gt=0, le=1)
    refit_days: int = Field(default=7, ge=1)
    training_years: float = Field(default=5, gt=0, le=30)
    gate: bool = True

    @property
    def correction_method(self) -> Correction:
        return self.correction or ("kalman" if self.regime == "frozen" else "none")


class ForecastSettings(ModelConfig, IssueSchedule):
    days_ahead: int = Field(default=7, ge=1, le=15)
    pollutants: list[Pollutant] = Field(default=list(POLLUTANTS), min_length=1)  # type: ignore[arg-type]
    predictors: list[str] = []
    miss_cost: float = Field(default=2, gt=0)
    late_after_hours: float = Field(default=3, ge=1)
    deadline_minutes: float = Field(default=30, gt=0, le=120)

    @property
    def alert_probability(self) -> float:
        """The probability p at which p × the cost of a miss equals (1 − p) × the cost of a false alarm."""
        return 1 / (1 + self.miss_cost)


class GapSettings(Section):
    hours: int = Field(default=3, ge=0, le=48)
    days: int = Field(default=3, ge=0, le=14)
    method: Literal["linear", "knn", "mice", "ssa"] = "linear"


class QualitySettings(Section):
    detectors: list[Detector] = ["sentinel", "stuck", "spike", "pm_ratio", "departure"]


class Coordinates(Section):
    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=180)


class Settings(Section):
    name: str
    timezone: str
    simulated: bool = False
    heartbeat_url: Url | None = None
    dask: str | None = Field(default=None, pattern=r"^(tcp|tls)://\S+:\d+$")
    place: Coordinates | None = None
    forecast: ForecastSettings = ForecastSettings()
    pollutant: dict[Pollutant, ModelConfig] = {}
    gaps: GapSettings = GapSettings()
    quality: QualitySettings = QualitySettings()
    layout: list[Layout] = []
    sources: SourceSettings = SourceSettings()
    areas: dict[str, list[str]] = {}
    stations: dict[str, Coordinates] = {}
    holidays: HolidaySettings = HolidaySettings()
    event: list[EventSettings] = []
    limit: list[LimitSettings] = []
    indices: dict[str, IndexDefinition] = {}
    bulletin: BulletinSettings = BulletinSettings()
    alerts: AlertSettings = AlertSettings()  # after the fields that `_expand_index_tiers` reads
    mail: MailSettings = MailSettings()
    channels: dict[ChannelName, ChannelSettings] = {}

    @model_validator(mode="after")
    def _require_coordinates_for_feeds(self) -> Self:
        point_feeds = [name for name in self.sources.feeds if name not in ("files", "eea")]
        if point_feeds and not self.place:
            raise ValueError(f"the {point_feeds[0]} feed needs latitude and longitude under [place]")
        return self

    @model_validator(mode="after")
    def _validate_tiers(self) -> Self:
        tiers = build_site_tiers(self.alerts)
        if not tiers:
            raise ValueError("[alerts] has no standard and no tier, so no alert could be raised")
        for subscriber in self.subscribers:
            name = subscriber.lowest_tier
            if name and not any(tier.has_name(name) for tier in tiers):
                tier_names = ", ".join(dict.fromkeys(tier.name for tier in tiers))
                raise ValueError(f"lowest_tier {name!r} is none of the tiers: {tier_names}")
        return self

    @model_validator(mode="after")
    def _require_country_for_subdivision(self) -> Self:
        if self.holidays.subdivision and not self.holiday_country:
            raise ValueError(f"holidays.subdivision needs holidays.country, because {self.timezone} has no country")
        return self

    @model_validator(mode="after")
    def _require_defined_index(self) -> Self:
        get_index_definition(self.index, self.indices)
        return self

    @field_validator("alerts", mode="before")
    @classmethod
    def _expand_index_tiers(cls, alerts: Any, info: ValidationInfo) -> Any:
        if not isinstance(alerts, dict) or not isinstance(alerts.get("tier"), list):
            return alerts
        if not {"timezone", "sources", "indices", "bulletin"} <= info.data.keys():
            return {}  # one of those is invalid, and its error is reported
        name = info.data["bulletin"].index or get_default_index(info.data["timezone"])
        definition = get_index_definition(name, info.data["indices"])
        return alerts | {"tier": expand_index_tiers(alerts["tier"], definition, info.data["sources"].gas_temperature)}

    @model_validator(mode="after")
    def _validate_subscriber_languages(self) -> Self:
        for subscriber in self.subscribers:
            if subscriber.language not in (None, *self.bulletin.languages):
                raise ValueError(f"language {subscriber.language!r} of a list or channel is not in bulletin.languages")
        return self

    @field_validator("channels", mode="before")
    @classmethod
    def _drop_undeclared_channels(cls, channels: Any) -> Any:
        """The variables of a channel that was removed from the file must not stop the mail. `check` reports them."""
        if not isinstance(channels, dict):
            return channels
        return {
            name: channel
            for name, channel in channels.items()
            if not (isinstance(channel, dict) and channel and set(channel) <= set(CHANNEL_SECRET_KEYS))
        }

    @field_validator("event")
    @classmethod
    def _require_unique_event_names(cls, events: list[EventSettings]) -> list[EventSettings]:
        names = [event.name for event in events]
        if duplicate_name := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two events are named {duplicate_name!r}. List all its dates in one, or rename one")
        return events

    @field_validator("name")
    @classmethod
    def _normalize_name(cls, name: str) -> str:
        return normalize_station_name(name)

    @field_validator("timezone")
    @classmethod
    def _normalize_time_zone(cls, name: str) -> str:
        return str(parse_time_zone(name))

    @property
    def zone(self) -> tzinfo:
        return parse_time_zone(self.timezone)

    @property
    def zone_country(self) -> str | None:
        return find_zone_country(self.timezone)

    @property
    def holiday_country(self) -> str | None:
        return self.holidays.country or self.zone_country

    @property
    def index(self) -> str:
        return self.bulletin.index or get_default_index(self.timezone)

    @property
    def index_definition(self) -> IndexDefinition:
        return get_index_definition(self.index, self.indices)

    @property
    def subscribers(self) -> list[Subscriber]:
        return [*self.mail.lists, *self.channels.values()]

    @property
    def bulletin_recipients(self) -> list[str]:
        """Every mail address and channel that receives bulletins, as the delivery log names them."""
        return [*self.mail.bulletin_recipients, *(CHANNEL_PREFIX + name for name in self.channels)]

    def get_calendar(self, as_of: datetime) -> Calendar:
        later_hours = tuple(self.forecast.issue_hours[1:])
        return Calendar(self.zone, get_standard_offset(self.zone, as_of), self.forecast.issue_hour, later_hours)

    def floor_to_hour(self, as_of: datetime) -> datetime:
        """Return the start of the site hour, so that a run at 08:03 and its retry at 08:10 are one issue."""
        calendar = self.get_calendar(as_of)
        return calendar.to_datetime(calendar.to_site_hour(as_of))

    def with_forecast_settings(self, **overrides: Any) -> Settings:
        return self.model_copy(update={"forecast": self.forecast.model_copy(update=overrides)})

    def get_model_config(self, pollutant: Any) -> ModelConfig:
        """Return the `[forecast]` settings, with the overrides of the pollutant's section."""
        defaults = self.forecast.model_dump(include=set(ModelConfig.model_fields))
        overrides = self.pollutant.get(pollutant, ModelConfig()).model_dump(exclude_unset=True)
        return ModelConfig(**defaults | overrides)

    def create_snapshot(self) -> dict[str, Any]:
        """Return the settings that an issue depends on, to be stored with it. They contain no address or secret."""
        excluded_keys = {"pollutant", "layout", "limit", "sources", "mail", "channels", "heartbeat_url", "dask"}
        return (
            self.model_dump(mode="json", exclude_unset=True, include={"pollutant"})
            | self.model_dump(mode="json", exclude=excluded_keys)
            | {"sources": self.sources.model_dump(include={"feeds", "gas_temperature"})}
        )


class _SettingsWithEnvironment(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix="AIRWARDEN_", env_nested_delimiter="__", extra="forbid")

    @classmethod
    def settings_customise_sources(  # type: ignore[override]
        cls, settings_cls: type[BaseSettings], **sources: PydanticBaseSettingsSource
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return sources["env_settings"], sources["init_settings"]


def get_environment_variable_name(key: str) -> str:
    return "AIRWARDEN_" + key.upper().replace(".", "__")


def parse_settings(text: str) -> Settings:
    """Parse the text of `airwarden.toml`, and apply the `AIRWARDEN_` environment variables.

    Raises:
        ConfigurationError: A setting is invalid, or the file contains a secret.
    """
    try:
        document = tomllib.loads(text)
        _reject_secrets(document)
        return _SettingsWithEnvironment(**document)
    except tomllib.TOMLDecodeError as error:
        raise ConfigurationError(f"airwarden.toml is not valid TOML: {error}. Correct that line.") from None
    except SettingsError as error:
        raise ConfigurationError(
            f'An AIRWARDEN_ variable cannot be read ({error}). Write lists as JSON: ["a@example.org"].'
        ) from None
    except ValidationError as error:
        messages = "; ".join(_format_validation_error(details) for details in error.errors())
        raise ConfigurationError(f"{messages}. Correct airwarden.toml, or the AIRWARDEN_ variable.") from None


def _reject_secrets(document: dict[str, Any]) -> None:
    channel_names = document["channels"] if isinstance(document.get("channels"), dict) else ()
    channel_keys = [f"channels.{name}.{key}" for name in channel_names for key in CHANNEL_SECRET_KEYS]
    for key in (*SECRET_KEYS, *channel_keys):
        if _has_nested_key(document, *key.split(".")):
            variable_name = get_environment_variable_name(key)
            raise ConfigurationError(f"Move {key} from airwarden.toml to the variable {variable_name}.")


def _has_nested_key(table: Any, key: str, *subkeys: str) -> bool:
    if not isinstance(table, dict) or key not in table:
        return False
    return not subkeys or _has_nested_key(table[key], *subkeys)


def _format_validation_error(details: Mapping[str, Any]) -> str:
    key = ".".join(map(str, details["loc"]))
    if details["type"] == "extra_forbidden":
        return f"{key} is not a setting"
    return f"{key or 'Settings'}: {details['msg'].removeprefix('Value error, ')}"
