"""The `[alerts]`, `[bulletin]`, `[mail]` and `[channels]` sections."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr

from airwarden.config.area_rules import AreaRuleSettings
from airwarden.config.section import Section, Url, match_choice
from airwarden.domain.index_definition import get_builtin_indices
from airwarden.domain.variables import Pollutant

# A channel's recipient in the delivery log is this prefix and its name, which no mail address can equal.
CHANNEL_PREFIX = "channel:"
CHANNEL_SECRET_KEYS = ("url", "secret")


def _validate_address(text: str) -> str:
    # Two addresses in one entry would be disclosed to each other.
    if text.count("@") != 1 or not text.isprintable():
        raise ValueError(f"{text!r} is not one mail address")
    return text


def _validate_channel_name(name: str) -> str:
    # The name is a part of environment variables' names, in which two underscores are the separator.
    if not re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+)*", name):
        raise ValueError("a channel's name consists of a to z, digits and single underscores, as in schools_sms")
    return name


Address = Annotated[str, AfterValidator(_validate_address)]
ChannelName = Annotated[str, AfterValidator(_validate_channel_name)]
LanguageTag = Annotated[str, Field(pattern=r"^[a-z]{2,3}(-[A-Za-z0-9]{2,8})*$")]
IndexName = Annotated[str, AfterValidator(lambda name: match_choice(name, get_builtin_indices()))]


class CustomTier(AreaRuleSettings):
    name: str = Field(min_length=1)
    pollutant: Pollutant
    threshold: float = Field(gt=0, allow_inf_nan=False)
    statistic: Literal["mean", "max8h", "max1h", "held3h"] | None = None
    days: int = Field(default=1, ge=1, le=7)
    level: int | None = Field(default=None, ge=1, le=5)
    advice: str | None = None
    category: str | None = None  # see `expand_index_tiers`


class AlertSettings(Section):
    standards: list[Literal["who", "eu", "eu-2008"]] = ["who"]
    tier: list[CustomTier] = []
    between_bulletins: bool = True


class BulletinSettings(Section):
    agency: str | None = None
    logo: str | None = None
    boundary: str | None = None  # a GeoJSON file for the maps, relative to the site
    languages: list[LanguageTag] = Field(default=["en"], min_length=1)  # the first is the default
    index: IndexName | None = None  # a name in indices.toml or under [indices]
    archive_url: Url | None = None
    outlook: bool = False
    public_references: list[str] = []  # the imported references that the public verification page may show
    review_minutes: int = Field(default=0, ge=0, le=180)
    require_sign_off: bool = False  # a bulletin goes out only on `release`, also after the review deadline


class Subscriber(Section):
    """What a mail list or a channel receives. An empty `stations`, `areas` or `pollutants` selects everything."""

    stations: list[str] = []
    areas: list[str] = []
    pollutants: list[Pollutant] = []
    lowest_tier: str | None = None
    every_day: bool = False
    edition: Literal["expert", "public"] = "expert"
    language: LanguageTag | None = None


class MailList(Subscriber):
    name: str
    recipients: list[Address]


class ChannelSettings(Subscriber):
    kind: Literal["webhook", "chat", "sms"]
    edition: Literal["expert", "public"] = "public"
    url: SecretStr | None = None
    secret: SecretStr | None = None  # a webhook's signing keys, separated by spaces


class MailSettings(Section):
    host: str = "localhost"
    port: int | None = Field(default=None, ge=1, le=65535)
    security: Literal["starttls", "tls", "none"] = "starttls"
    sender: Address = "airwarden@localhost"
    recipients: list[Address] = []
    lists: list[MailList] = []
    reviewers: list[Address] = []
    operators: list[Address] = []
    unsubscribe_address: Address | None = None  # by default `sender`
    unsubscribe_url: str | None = Field(default=None, pattern=r"^https://[^\s<>,#]+$", max_length=400)
    unsubscribe_secret: SecretStr | None = None
    username: str | None = None
    password: SecretStr | None = None
    # With a token URL, `username` logs in by XOAUTH2, with a token from the client credentials grant.
    oauth_token_url: Url | None = None
    oauth_client_id: str | None = None
    oauth_client_secret: SecretStr | None = None
    oauth_scope: str = "https://outlook.office365.com/.default"

    @property
    def bulletin_recipients(self) -> list[str]:
        """The distinct addresses of `recipients` and of every list, ignoring letter case."""
        addresses = [*self.recipients, *(address for mail_list in self.lists for address in mail_list.recipients)]
        return list({address.lower(): address for address in addresses}.values())
