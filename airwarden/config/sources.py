"""The `[sources]` section: the site's feeds and their connection settings."""

from typing import Literal, Self

from pydantic import Field, SecretStr, model_validator

from airwarden.config.section import Section, Url

FeedName = Literal["files", "eea", "airnow", "openaq", "waqi", "open_meteo", "cams", "openweather"]


class FeedSettings(Section):
    delay_hours: float = Field(default=0, ge=0, le=8784)


class FileFeedSettings(FeedSettings):
    folder: str | None = None
    urls: list[Url] = []
    station: str | None = None
    timezone: str | None = None
    stamp: Literal["start", "end"] | None = None
    day_first: bool | None = None


class EeaSettings(FeedSettings):
    url: Url = "https://eeadmz1-downloads-api-appservice.azurewebsites.net"
    metadata_url: Url = (
        "https://discomap.eea.europa.eu/App/AQViewer/download?fqn=Airquality_Dissem.b2g.measurements&f=csv"
    )
    country: str | None = Field(default=None, pattern="^[A-Za-z]{2}$")
    cities: list[str] = []
    radius_km: float = Field(default=25, gt=0, le=3000)  # selects the stations if `cities` is empty


class AirNowSettings(FeedSettings):
    url: Url = "https://files.airnowtech.org"
    radius_km: float = Field(default=50, gt=0, le=5000)
    stations: list[str] = []
    history_days: int = Field(default=90, ge=0, le=10_958)


class KeyedFeedSettings(FeedSettings):
    key: SecretStr | None = None


class OpenAqSettings(KeyedFeedSettings):
    url: Url = "https://api.openaq.org"
    archive_url: Url = "https://openaq-data-archive.s3.amazonaws.com"
    radius_km: float = Field(default=25, gt=0, le=25)
    locations: list[int] = []
    monitors_only: bool = True


class WaqiSettings(KeyedFeedSettings):
    url: Url = "https://api.waqi.info"
    stations: list[int] = []


class OpenMeteoSettings(KeyedFeedSettings):
    url: Url = "https://{api}.open-meteo.com"


class OpenWeatherSettings(KeyedFeedSettings):
    url: Url = "https://api.openweathermap.org"


class SourceSettings(Section):
    feeds: list[FeedName] = []
    history_days: int = Field(default=730, ge=0, le=10_958)
    gas_temperature: Literal[20, 25] = 20
    files: FileFeedSettings = FileFeedSettings()
    eea: EeaSettings = EeaSettings()
    airnow: AirNowSettings = AirNowSettings()
    openaq: OpenAqSettings = OpenAqSettings()
    waqi: WaqiSettings = WaqiSettings()
    open_meteo: OpenMeteoSettings = OpenMeteoSettings()
    cams: FeedSettings = FeedSettings()
    openweather: OpenWeatherSettings = OpenWeatherSettings()

    @model_validator(mode="after")
    def _remove_duplicate_feeds(self) -> Self:
        self.feeds = list(dict.fromkeys(self.feeds))
        return self

    @property
    def ranked_feeds(self) -> list[FeedName]:
        """In order of precedence. `files` comes first unless `feeds` gives it a position."""
        return self.feeds if "files" in self.feeds else ["files", *self.feeds]

    @property
    def polled_feeds(self) -> list[FeedName]:
        """The feeds that are fetched on schedule: `files` only if it has a directory or URLs."""
        return [name for name in self.ranked_feeds if name != "files" or self.files.folder or self.files.urls]
