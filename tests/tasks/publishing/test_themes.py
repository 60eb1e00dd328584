"""A site's own templates, wording and logo, and what each audience sees when they fail."""

import shutil

import pytest
from PIL import Image

from airwarden.domain.degradation import collect_degradations
from storage.publishing.themes import save_theme_snapshot
from storage.site import create_site, open_site
from tasks.forecasting.refit import refit_models
from tasks.publishing.archive import publish_bulletin
from tasks.publishing.bulletin import write_bulletin
from tasks.publishing.preview import find_theme_errors, write_preview
from tasks.publishing.replay import replay_issue
from tests.helpers import MORNING, ZONE, create_issue, ingest_table, make_constant_readings

PUBLIC_NOTICE = "own templates or wording could not be used: the built-in ones are shown instead."
GERMAN_WORDING = 'format.decimal = ","\nheadline.quiet = "{count} Tage ohne Warnung"'
TEMPLATE_WITH_UNDEFINED_VARIABLE = "{{ undefined_variable.issue }}"


@pytest.fixture(scope="module")
def fitted_site(tmp_path_factory):
    site = create_site(tmp_path_factory.mktemp("themes") / "site", ZONE)
    ingest_table(site, make_constant_readings(3.2))
    refit_models(site, MORNING)
    return site


@pytest.fixture
def clean_site(fitted_site, tmp_path):
    """A copy of a site with readings of 3.2 µg/m³, a fitted model, and no issue."""
    return open_site(shutil.copytree(fitted_site.root, tmp_path / "site"))


def write_theme_files(site, texts_by_name):
    site.templates_directory.mkdir(exist_ok=True)
    for name, text in texts_by_name.items():
        (site.templates_directory / name).write_text(text)


def test_save_theme_snapshot_keeps_the_released_digest(site):
    write_theme_files(site, {"wording.toml": 'language = "de"\n', "style.css": "p{content:'µ'}"})
    assert save_theme_snapshot(site).name == "8a1727e3a0a4833b"


def test_bulletin_uses_the_site_wording_and_replay_uses_its_snapshot(clean_site):
    write_theme_files(clean_site, {"wording.toml": GERMAN_WORDING})
    issue = create_issue(clean_site)
    path, subject = write_bulletin(clean_site, issue)
    assert subject == "Site: 8 Tage ohne Warnung"
    assert "3,2" in path.read_text()

    write_theme_files(clean_site, {"wording.toml": "[headline", "bulletin.html": TEMPLATE_WITH_UNDEFINED_VARIABLE})
    assert replay_issue(clean_site, issue).differences == []


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"wording.toml": "[headline"}, "wording.toml"),
        ({"bulletin.html": TEMPLATE_WITH_UNDEFINED_VARIABLE}, "undefined_variable"),
        ({"style.css": TEMPLATE_WITH_UNDEFINED_VARIABLE}, "undefined_variable"),
        ({"wording.toml": "[headline", "parts.html": TEMPLATE_WITH_UNDEFINED_VARIABLE}, "undefined_variable"),
    ],
)
def test_theme_error_reaches_the_operators_check_and_preview_but_no_public_file(clean_site, files, cause):
    write_theme_files(clean_site, files)
    with collect_degradations() as degradations:
        issue = create_issue(clean_site)
        path, subject = write_bulletin(clean_site, issue)
        publish_bulletin(clean_site, issue, MORNING)

    assert subject == "Site: No alert is expected in the next 8 days"
    assert "Outlook" in path.read_text()
    assert path.read_text().count(PUBLIC_NOTICE) == 1
    public_paths = [*path.parent.iterdir(), *clean_site.archive_directory.rglob("*.*")]
    assert [public_path for public_path in public_paths if cause.encode() in public_path.read_bytes()] == []

    assert any(cause in degradation.cause for degradation in degradations)
    assert cause in " ".join(find_theme_errors(clean_site, MORNING))
    assert cause in write_preview(clean_site, MORNING, MORNING)[0].read_text()


def test_failing_template_keeps_the_wording_logo_and_style_sheet_and_the_issue_replays(clean_site, monkeypatch):
    Image.new("RGB", (4, 4)).save(clean_site.root / "agency.png")
    monkeypatch.setenv("AIRWARDEN_BULLETIN__LOGO", "agency.png")
    site = open_site(clean_site.root)
    write_theme_files(site, {"style.css": "h2{color:#123456}"})
    write_theme_files(site, {"wording.toml": GERMAN_WORDING, "parts.html": TEMPLATE_WITH_UNDEFINED_VARIABLE})
    issue = create_issue(site)
    path, _ = write_bulletin(site, issue)
    publish_bulletin(site, issue, MORNING)

    for page_path in (path, path.with_name("stations.html"), site.archive_directory / "index.html"):
        assert "8 Tage ohne Warnung" in page_path.read_text()
        assert "#123456" in page_path.read_text()
        assert 'logo.png"' in page_path.read_text()
    assert path.with_name("logo.png").read_bytes() == (site.root / "agency.png").read_bytes()
    assert replay_issue(site, issue).differences == []


def test_find_theme_errors_accepts_a_valid_override_and_tries_the_observed_alert_template(clean_site):
    write_theme_files(clean_site, {"bulletin.txt": "{{ bulletin.headline.text }} {{ site.name }}"})
    create_issue(clean_site)
    assert find_theme_errors(clean_site, MORNING) == []

    write_theme_files(clean_site, {"observed.html": TEMPLATE_WITH_UNDEFINED_VARIABLE})
    [error] = find_theme_errors(clean_site, MORNING)
    assert "observed.html" in error
    assert "undefined_variable" in error
