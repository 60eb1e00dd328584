"""The public site as its readers get it: crawled, and opened in headless Chromium."""

import errno
import json
import re
import shutil
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest

from airwarden.domain.clock import DAY, HOUR
from airwarden.domain.degradation import collect_degradations
from reports.site.layout import get_station_page
from storage.forecasts.issues import find_issue
from storage.operations.backup import create_backup
from storage.publishing import archive
from storage.site import create_site, open_site
from tasks.forecasting.monthly_outlook import write_monthly_outlook
from tasks.forecasting.nowcast import make_hourly_issue
from tasks.forecasting.verify import verify_forecasts
from tasks.publishing.archive import publish_bulletin, publish_reports, update_current_files
from tasks.publishing.boundary import find_boundary_errors
from tasks.publishing.bulletin import write_bulletin
from tasks.publishing.nowcast import publish_nowcast
from tasks.publishing.observed_alerts import raise_observed_alerts
from tests.browser import start_browser
from tests.crawler import find_navigation_errors
from tests.helpers import MORNING, ZONE, amend_issue, append_settings, create_issue, ingest_table

STATIONS = [f"Station {letter}" for letter in "ABCDEFGHI"]
NOTE = "Smoke from a <b>fire</b> is over the centre."
NO_ALERT = "No alert is expected"
OUTLINE = [[12.9, 52.3], [13.3, 52.3], [13.3, 52.55], [12.9, 52.55], [12.9, 52.3]]


def set_bulletin_settings(site, text):
    settings_text = re.sub(r"(?s)(\[bulletin\][^\n]*\n).*?(?=\n\[)", rf"\1{text}\n", site.settings_path.read_text())
    site.settings_path.write_text(settings_text)
    return open_site(site.root)


def read_page(site, path="index.html"):
    return (site.archive_directory / path).read_text()


def list_edition_names(site):
    return sorted(path.name for path in site.bulletins_directory.iterdir())


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    """Clean air in two languages: an older issue, today's, its verification, the outlook and the nowcast."""
    site = create_site(tmp_path_factory.mktemp("published") / "site", ZONE)
    site.settings_path.write_text(
        site.settings_path.read_text().replace("[forecast]", '[forecast]\nmodel = "persistence"')
    )
    (site.root / "city.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [OUTLINE]}))
    site = set_bulletin_settings(site, 'languages = ["en", "de"]\nboundary = "city.geojson"\noutlook = true')
    times = pd.date_range(MORNING - 26 * DAY, MORNING - HOUR, freq="h")
    readings = pd.MultiIndex.from_product([times, STATIONS], names=["time", "station"]).to_frame(index=False)
    ingest_table(site, readings.assign(pm25=np.random.default_rng(0).uniform(2, 3, len(readings))))
    coordinates = [
        f'"{name}" = {{latitude = {52.35 + index // 3 * 0.07}, longitude = {13 + index % 3 * 0.1}}}'
        for index, name in enumerate(STATIONS)
    ]
    areas = [f"North = {json.dumps(STATIONS[4:])}", f"South = {json.dumps(STATIONS[:4])}"]
    site = append_settings(site, "\n".join(["[areas]", *areas, "[stations]", *coordinates, ""]))
    with collect_degradations() as degradations:
        for time in (MORNING - 2 * DAY, MORNING):
            issue = create_issue(site, time)
            write_bulletin(site, issue)
            publish_bulletin(site, issue, time)
        verify_forecasts(site, MORNING)
        write_monthly_outlook(site, MORNING, MORNING)
        publish_nowcast(site, make_hourly_issue(site, MORNING), MORNING)
        publish_reports(site, issue, MORNING)
    assert degradations == []
    return site


@pytest.fixture
def copied_site(shared_site, tmp_path):
    return open_site(shutil.copytree(shared_site.root, tmp_path / "copy"))


@pytest.fixture(scope="module")
def amended_site(shared_site, tmp_path_factory):
    site = open_site(shutil.copytree(shared_site.root, tmp_path_factory.mktemp("amended") / "site"))
    issue = find_issue(site, MORNING)
    amend_issue(site, issue, MORNING + HOUR, "Duty forecaster", "A fire", note=NOTE)
    write_bulletin(site, issue)
    publish_bulletin(site, issue, MORNING + HOUR)
    return site


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with start_browser(tmp_path_factory.mktemp("profile")) as started_browser:
        yield started_browser


def test_every_page_is_reachable_leads_home_and_has_no_dead_link(amended_site):
    assert find_navigation_errors(amended_site.archive_directory) == []
    directory = amended_site.archive_directory / "de"
    german_pages = {path.relative_to(directory).as_posix() for path in directory.rglob("*.html")}
    assert len(german_pages) == len(STATIONS) + 8 + 6
    for page in german_pages:
        assert '<html lang="de">' in read_page(amended_site, f"de/{page}")
        assert '<html lang="en">' in read_page(amended_site, page)
    assert f"{list_edition_names(amended_site)[-1]}/de/public.html".replace("+", "%2B") in read_page(
        amended_site, "de/index.html"
    )


def test_reports_are_published_with_their_csv_files(shared_site):
    tables = list(shared_site.verification_directory.glob("*.csv"))
    assert tables
    for path in tables:
        assert f'href="{path.name}"' in read_page(shared_site, "verification.html")
        assert read_page(shared_site, path.name) == path.read_text()
    assert 'href="../outlook.csv"' in read_page(shared_site, "de/outlook.html")


def test_superseded_edition_says_so_and_is_otherwise_the_issued_bulletin(amended_site):
    expected_notices = ["A newer bulletin has been issued", "This edition has been amended", None]
    for name, notice in zip(list_edition_names(amended_site), expected_notices, strict=True):
        for issued_path in (amended_site.bulletins_directory / name).rglob("*.html"):
            path = issued_path.relative_to(amended_site.bulletins_directory)
            page = read_page(amended_site, path)
            assert re.sub(r"(?s)<!--navigation .*<!--/navigation-->", "", page) == issued_path.read_text()
            if path.parent.name == name:
                assert notice in page if notice else "Superseded" not in page


def test_update_without_a_change_rewrites_no_page(copied_site):
    def get_inodes():
        return {path: path.stat().st_ino for path in copied_site.archive_directory.rglob("*.html")}

    inodes = get_inodes()
    update_current_files(copied_site, MORNING)
    assert get_inodes() == inodes


def test_archive_links_an_edition_s_files_read_only_and_copies_its_pages(shared_site):
    directory = shared_site.get_bulletin_directory(MORNING)
    paths = [path for path in directory.rglob("*") if path.is_file()]
    assert {".html", ".png", ".json"} <= {path.suffix for path in paths}
    for path in paths:
        archived_path = shared_site.archive_directory / path.relative_to(directory.parent)
        is_writable = bool(archived_path.stat().st_mode & 0o222)
        assert (path.samefile(archived_path), is_writable) == (path.suffix != ".html", path.suffix == ".html")
        assert b"<!--navigation" not in path.read_bytes()


def test_archive_copies_an_edition_where_it_cannot_link(copied_site, monkeypatch):
    def refuse_link(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(Path, "hardlink_to", refuse_link)
    directory = copied_site.get_bulletin_directory(MORNING)
    shutil.rmtree(copied_site.archive_directory / directory.name)
    publish_bulletin(copied_site, find_issue(copied_site, MORNING), MORNING)
    assert read_page(copied_site, f"{directory.name}/forecast.csv") == (directory / "forecast.csv").read_text()
    assert "<!--navigation" in read_page(copied_site, f"{directory.name}/bulletin.html")


def test_past_month_is_read_again_only_if_its_editions_or_the_site_change(copied_site, monkeypatch):
    def add_past_edition(age_days):
        name = copied_site.get_bulletin_directory(MORNING - age_days * DAY).name
        shutil.copytree(copied_site.get_bulletin_directory(MORNING), copied_site.archive_directory / name)
        return name

    def list_read_editions(site):
        read_directories.clear()
        update_current_files(site, MORNING)
        return {directory.name for directory in read_directories}

    read_directories, read_subjects = [], archive._read_subjects
    monkeypatch.setattr(archive, "_read_subjects", lambda path: read_directories.append(path) or read_subjects(path))
    *_, old_name = map(add_past_edition, (40, 41, 400))
    month_page = f"de/history/{old_name[:7]}.html"
    assert old_name in list_read_editions(copied_site)
    assert old_name not in list_read_editions(copied_site)

    successor_name = add_past_edition(300)
    assert old_name in list_read_editions(copied_site)
    assert successor_name in read_page(copied_site, f"{old_name}/bulletin.html")

    (copied_site.archive_directory / month_page).unlink()
    copied_site.templates_directory.mkdir(exist_ok=True)
    update_current_files(copied_site, MORNING)
    assert quote(old_name) in read_page(copied_site, month_page)

    (copied_site.templates_directory / "style.css").write_text("h1{color:#123457}")
    update_current_files(copied_site, MORNING)
    assert "#123457" in read_page(copied_site, month_page)

    update_current_files(set_bulletin_settings(copied_site, 'languages = ["en", "de"]\nagency = "Air Office"'), MORNING)
    assert "Air Office" in read_page(copied_site, month_page)


def test_changing_the_languages_replaces_their_pages_and_keeps_the_agency_s_own(copied_site):
    own_page = copied_site.archive_directory / "faq/index.html"
    own_page.parent.mkdir()
    own_page.write_text("Questions")
    site = set_bulletin_settings(copied_site, 'languages = ["fr", "en"]\noutlook = true')
    update_current_files(site, MORNING + HOUR)
    write_monthly_outlook(site, MORNING, MORNING + HOUR)
    publish_reports(site, find_issue(site, MORNING), MORNING + HOUR)
    publish_nowcast(site, make_hourly_issue(site, MORNING + HOUR), MORNING + HOUR)
    assert find_navigation_errors(site.archive_directory) == ["faq/index.html cannot be reached"]
    assert '<html lang="fr">' in read_page(site)


def test_note_precedes_the_absence_of_an_alert_and_replaces_its_advice(shared_site, amended_site, browser):
    advice = "What to do"
    browser.open_page(shared_site.archive_directory / "index.html", now=MORNING + HOUR)
    assert advice in browser.read_visible_text()
    browser.open_page(amended_site.archive_directory / "index.html", now=MORNING + HOUR)
    text = browser.read_visible_text()
    assert text.index(NOTE) < text.index(NO_ALERT) < text.index("The air now")
    assert advice not in text
    for pattern in ("forecast/*.html", "stations/*.html", "areas.html"):
        assert all(
            "Smoke from a &lt;b&gt;" in path.read_text() for path in amended_site.archive_directory.glob(pattern)
        )


@pytest.mark.parametrize(
    ("age_hours", "expected_phrases"),
    [
        (5, {NO_ALERT, "Latest readings"}),
        (6, {NO_ALERT, "No current readings"}),
        (17, {NO_ALERT, "No current readings", "the day that it calls today"}),
        (28, {"out of date", "No current readings", "the day that it calls today"}),
    ],
)
def test_page_that_is_no_longer_updated_withdraws_its_claims(shared_site, browser, age_hours, expected_phrases):
    browser.open_page(shared_site.archive_directory / "index.html", now=MORNING + age_hours * HOUR)
    text = browser.read_visible_text().partition("The days ahead")[0]
    phrases = [NO_ALERT, "Latest readings", "No current readings", "the day that it calls today", "out of date"]
    assert {phrase for phrase in phrases if phrase in text} == expected_phrases
    is_gray = browser.evaluate_script("getComputedStyle(document.querySelector('.week')).filter") != "none"
    assert is_gray == ("out of date" in expected_phrases)


def test_hourly_update_marks_an_old_forecast_whatever_the_reader_s_clock(copied_site, browser):
    later = MORNING + 29 * HOUR
    publish_nowcast(copied_site, make_hourly_issue(copied_site, later), later)
    browser.open_page(copied_site.archive_directory / "index.html", now=MORNING)
    text = browser.read_visible_text().partition("The days ahead")[0]
    assert "out of date" in text
    assert NO_ALERT not in text


def test_issue_under_review_withdraws_the_all_clear_and_its_draft_is_not_published(copied_site):
    site = set_bulletin_settings(copied_site, "require_sign_off = true")
    later = MORNING + 2 * HOUR
    amend_issue(site, create_issue(site, later), later, "Duty forecaster", "A fire", note="Unreleased words")
    update_current_files(site, later)
    top = read_page(site).partition("The days ahead")[0]
    assert "has not been released yet" in top
    assert NO_ALERT not in top
    assert not any(b"Unreleased words" in path.read_bytes() for path in site.archive_directory.rglob("*.*"))


def test_observed_alert_heads_the_forecast_pages_with_its_area_and_advice(copied_site, browser):
    times = pd.date_range(MORNING, periods=3, freq="h")
    ingest_table(copied_site, pd.DataFrame({"time": times, "station": STATIONS[0], "pm25": [300, 340, 320]}))
    assert raise_observed_alerts(copied_site, MORNING + 3 * HOUR, paths={})
    browser.open_page(copied_site.archive_directory / "index.html", now=MORNING + 3 * HOUR)
    text = browser.read_visible_text().partition("The air now")[0]
    assert text.index("South") < text.index("at Station A") < text.index("Everyone should avoid")
    assert NO_ALERT not in text
    assert text.count("alert in force now") == 1
    assert text.count("What to do") == 1
    assert browser.find_accessibility_violations() == []
    for station, has_alert in ((STATIONS[0], True), (STATIONS[-1], False)):
        assert ("Everyone should avoid" in read_page(copied_site, get_station_page(station))) == has_alert
    assert "measured above 75" in read_page(copied_site, "forecast/day-0.html")


def test_late_issue_does_not_displace_a_valid_bulletin(copied_site):
    forecast, now = read_page(copied_site, "forecast.json"), MORNING + 9 * HOUR
    late_issue = create_issue(copied_site, MORNING + HOUR, now)
    write_bulletin(copied_site, late_issue)
    publish_bulletin(copied_site, late_issue, now)
    assert late_issue.late
    assert read_page(copied_site, "forecast.json") == forecast
    assert "Late" not in read_page(copied_site).replace("Latest", "")
    assert "Superseded" not in read_page(copied_site, f"{list_edition_names(copied_site)[-2]}/bulletin.html")


def test_each_day_has_a_map_with_names_shading_outline_and_error(shared_site):
    for lead_day in range(8):
        page = read_page(shared_site, f"forecast/day-{lead_day}.html")
        assert all(f">{name}</text>" in page for name in STATIONS)
        assert re.search(r'class="shading" clip-path="url\(#land-clip\)"><path d="M[^"]+" fill="#50f0e6"', page)
        assert "each of 9 stations was left out" in page
        assert "the same at 100%" in page
    assert find_boundary_errors(shared_site, MORNING) == []


@pytest.mark.parametrize(
    ("outline", "expected_error"),
    [
        (None, "there is no such file"),
        ([[x * 1e4, y * 1e5] for x, y in OUTLINE], "projected"),
        ([position[::-1] for position in OUTLINE], "no outline is near the stations"),
    ],
)
def test_unusable_boundary_is_reported_and_the_map_is_drawn_without_it(copied_site, outline, expected_error):
    path = copied_site.root / "city.geojson"
    path.unlink()
    if outline:
        path.write_text(json.dumps({"type": "Polygon", "coordinates": [outline]}))
    [error] = find_boundary_errors(copied_site, MORNING)
    assert error.startswith("bulletin.boundary = 'city.geojson': ")
    assert expected_error in error
    update_current_files(copied_site, MORNING)
    assert '<g class="shading"><path' in read_page(copied_site)


def test_backup_has_the_boundary_file(shared_site, tmp_path):
    create_backup(shared_site, tmp_path / "backup")
    assert find_boundary_errors(open_site(tmp_path / "backup"), MORNING) == []


def test_site_with_only_a_nowcast_has_no_dead_link_or_map(site):
    times = pd.date_range(MORNING - 2 * DAY, MORNING - HOUR, freq="h")
    ingest_table(site, pd.DataFrame({"time": times, "station": "A", "pm25": np.arange(len(times)) % 7 + 20}))
    publish_nowcast(site, make_hourly_issue(site, MORNING), MORNING)
    assert find_navigation_errors(site.archive_directory) == []
    assert "No bulletin has been issued yet" in read_page(site)
    assert "<svg" not in read_page(site, "nowcast.html")


@pytest.mark.parametrize(
    "pattern",
    [
        "index.html",
        "de/index.html",
        "nowcast.html",
        "forecast/day-1.html",
        "areas.html",
        "stations/*.html",
        "bulletins.html",
        "outlook.html",
        "verification.html",
        "2*/public.html",
    ],
)
def test_page_fits_both_screens_and_meets_wcag(amended_site, browser, pattern):
    browser.open_page(min(amended_site.archive_directory.glob(pattern)), now=MORNING + HOUR)
    browser.evaluate_script("document.querySelectorAll('main details').forEach(element => element.open = true)")
    for width in (375, 1200):
        browser.set_viewport(width)
        assert browser.find_layout_errors() == []
        assert browser.find_accessibility_violations() == []
