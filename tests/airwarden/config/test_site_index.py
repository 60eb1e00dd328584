import re
from pathlib import Path

import numpy as np
import pytest

from airwarden.config.settings import Settings, parse_settings
from airwarden.config.site_tiers import build_site_tiers
from airwarden.domain.errors import ConfigurationError
from airwarden.domain.index_definition import get_builtin_indices
from airwarden.localization.messages import get_default_catalog
from airwarden.localization.overrides import parse_catalog
from airwarden.timeseries.index_values import compute_daily_index
from reports.index_labels import build_index_label
from storage.site import create_site

BASE_SETTINGS = 'name = "Test"\ntimezone = "Europe/London"\n'
MANUAL = (Path(__file__).parents[3] / "docs/indices.md").read_text("utf-8")
[CUSTOM_INDEX] = re.findall(r"```toml\n(\[bulletin\][^`]*\[indices\..*?)```", MANUAL, re.DOTALL)


def parse_index_tiers(index, category, more=""):
    text = f'[bulletin]\nindex = "{index}"\n[alerts]\nstandards = []\n[[alerts.tier]]\ncategory = "{category}"\n{more}'
    return build_site_tiers(parse_settings(BASE_SETTINGS + text).alerts)


@pytest.mark.parametrize(
    ("zone", "expected_index"),
    [
        ("Europe/London", "uk"),
        ("Asia/Kolkata", "india"),
        ("Asia/Urumqi", "china"),
        ("America/Toronto", "canada"),
        ("Asia/Hong_Kong", "hong-kong"),
        ("Asia/Seoul", "korea"),
        ("Atlantic/Canary", "eu"),
        ("Europe/Oslo", "eu"),
        ("Asia/Almaty", "us"),
        ("+05:30", "us"),
    ],
)
def test_new_site_has_the_index_of_its_country(tmp_path, zone, expected_index):
    assert create_site(tmp_path, zone).settings.bulletin.index == expected_index


def test_settings_without_an_index_keep_the_released_default():
    assert parse_settings(BASE_SETTINGS).index == "eu"
    assert parse_settings(BASE_SETTINGS.replace("Europe/London", "Asia/Shanghai")).index == "us"


def test_custom_index_of_the_manual_gives_the_highest_multiple_and_survives_a_snapshot():
    settings = parse_settings(BASE_SETTINGS + CUSTOM_INDEX + '[[alerts.tier]]\ncategory = "High"')
    restored = Settings(**settings.create_snapshot())
    assert (restored.index_definition, restored.alerts) == (settings.index_definition, settings.alerts)
    hours = {"pm25": np.full((1, 24), 240.0), "co": np.full((1, 24), 21_000.0)}
    index = compute_daily_index(restored.index_definition, hours, 20)
    label = build_index_label(get_default_catalog(), restored.index_definition, *(array.item() for array in index[:3]))
    assert (label.name, label.detail, label.text_color) == ("High", "SI 4.2, CO", "#fff")


def test_based_on_replaces_only_the_given_keys():
    text = '[indices.mine]\nbased_on = "china-2012"\nsubindices.pm10.breakpoints = [1, 2, 3]'
    subindices = parse_settings(BASE_SETTINGS + text).indices["mine"].subindices
    assert (subindices["pm10"].breakpoints, subindices["pm25"].breakpoints[1]) == ([1, 2, 3], 75)


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ('index = "multiples"', 'index = "france"', "'france' is none of us, eu, uk"),
        ("[indices.multiples]", "[indices.uk]", "has the name of a built-in index"),
        ("[160]", "[160, 100]", "subindices.pm25: breakpoints must increase, but 100 follows 160"),
        ("[160]", "[160, 200]", "subindices.pm25 has 2 breakpoints, but 1 `values`"),
        ("[160]", "[nan]", "subindices.pm25.breakpoints.0"),
        ("[160]", '[160], unit = "ppb"', "pm25 is not a gas"),
        ('pollutant = "pm25", ', "", "give either `pollutant` or `risk`"),
        ("up_to = 4", "up_to = 1", "up_to must increase"),
        ("up_to = 4, ", "", "every category but the last needs `up_to`"),
        ('"Raised"', '"low"', "two categories have the same name"),
        ("#50ccaa", "red;x", "categories.0.color"),
        ("decimals = 1", 'scale = "stepped"', "needs `decimals`"),
        ("decimals = 1", 'required = [["o3"]]', "`required` names o3"),
        ("decimals = 1", 'based_on = "mars"', "based_on 'mars' is none of"),
        ("decimals = 1", "decimal = 1", "indices.multiples.decimal is not a setting"),
    ],
)
def test_invalid_definition_is_rejected_with_its_cause(old, new, expected_message):
    with pytest.raises(ConfigurationError, match=re.escape(expected_message)):
        parse_settings(BASE_SETTINGS + CUSTOM_INDEX.replace(old, new))


def test_wording_translates_a_builtin_index():
    messages = parse_catalog('index.canada = ["Faible", "Modéré", "Élevé", "Très élevé"]'.encode())
    label = build_index_label(messages, get_builtin_indices()["canada"], 14, 3, "pm25")
    assert (label.name, label.number_text) == ("Très élevé", "AQHI 10+")


def test_index_tier_expands_to_the_published_band_tops():
    tiers = parse_index_tiers("uk", " high")
    assert {(tier.name, tier.category, tier.level) for tier in tiers} == {("High", "High", 4)}
    assert {tier.pollutant: (tier.statistic, tier.threshold) for tier in tiers} == {
        "pm25": ("mean", 53),
        "pm10": ("mean", 75),
        "o3": ("max8h", 160),
        "no2": ("max1h", 400),
        "so2": ("max1h", 532),
    }


@pytest.mark.parametrize("name", get_builtin_indices())
def test_each_expanded_threshold_separates_its_category_from_the_one_below(name):
    definition = get_builtin_indices()[name]
    clean = dict.fromkeys(definition.pollutants, 0.0)
    for rank, category in enumerate(definition.categories[1:], 1):
        for tier in parse_index_tiers(name, category.name):
            rounding_step = 100 if tier.pollutant == "co" else 1
            levels = clean | {tier.pollutant: np.array([[tier.threshold], [1.03 * tier.threshold + rounding_step]])}
            hours = {pollutant: np.zeros((2, 72)) + level for pollutant, level in levels.items()}
            at_threshold, above = compute_daily_index(definition, hours, 20).rank[:, 1]
            assert above >= rank, tier
            assert 0 <= at_threshold < rank, tier


@pytest.mark.parametrize(
    ("category", "more", "expected_message"),
    [("Low", "", "one of Moderate, High, Very High"), ("High", 'pollutant = "o3"', "Remove `pollutant`")],
)
def test_invalid_index_tier_is_rejected(category, more, expected_message):
    with pytest.raises(ConfigurationError, match=expected_message):
        parse_index_tiers("uk", category, more)
