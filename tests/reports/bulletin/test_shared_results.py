"""The cache that an edition's versions share never returns another version's result."""

from dataclasses import replace

import pytest

from airwarden.localization.theme import Theme
from reports.bulletin.pages import render_pages
from reports.bulletin.shared_results import create_version
from reports.bulletin.view import build_bulletin_view

THEMES = [
    Theme(languages=("en", "fr")),
    Theme(languages=("en", "fr"), selected_language="fr"),
    Theme({"wording.toml": b'[chart]\nforecast = "Expected"\n[statistic]\nmean = "daily mean"'}, ("en", "fr")),
]


@pytest.mark.parametrize("edition", ["expert", "public"])
def test_each_version_is_rendered_as_it_would_be_alone(clean_data, edition):
    versions = [create_version(clean_data, theme, edition) for theme in THEMES]
    shared_files = [render_pages(version, None) for version in versions]
    assert shared_files == [render_pages(replace(version), None) for version in versions]
    assert shared_files[0] != shared_files[1]


def test_copy_with_other_tables_computes_its_own_view(clean_data):
    value = build_bulletin_view(clean_data).outlook.network.days[1].cells["pm25"].value
    daily = clean_data.tables.daily.assign(value=lambda rows: rows["value"] + 1)
    changed_data = replace(clean_data, tables=replace(clean_data.tables, daily=daily))
    assert build_bulletin_view(changed_data).outlook.network.days[1].cells["pm25"].value == pytest.approx(value + 1)
