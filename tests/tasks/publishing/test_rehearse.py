"""Rehearsals, and the mail that they show for severe episodes and failing monitors."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from airwarden.domain.errors import AirwardenError
from storage.site import Site, open_site
from tasks.forecasting.refit import refit_models
from tasks.publishing.bulletin import write_bulletin
from tasks.publishing.delivery import send_bulletin
from tasks.publishing.observed_alerts import raise_observed_alerts
from tasks.publishing.rehearse import run_rehearsal
from tests.helpers import MORNING, append_settings, ingest_table, issue_forecast, run_airwarden
from tests.mailbox import run_smtp_server
from tests.scenarios import DAY, HOUR, make_readings, set_episode

TODAY = date(2025, 12, 10)


def rehearse_messages(site, readings, day_count=2):
    """Return messages.csv from TODAY on, with `hour` counted from MORNING."""
    ingest_table(site, readings)
    output_directory = site.root.parent / "rehearsal"
    run_rehearsal(site, TODAY, TODAY + (day_count - 1) * DAY, output_directory, MORNING + 30 * DAY)
    rows = pd.read_csv(output_directory / "messages.csv", dtype={"list": str}).fillna({"list": "", "level": 0})
    return rows.assign(hour=(pd.to_datetime(rows["time"], utc=True) - MORNING) // HOUR)


def get_first_alert_hours(rows, level=5):
    return rows[(rows["kind"] == "alert") & (rows["level"] == level)].groupby("station")["hour"].min().to_dict()


def test_rehearsal_matches_the_live_mail_and_stores_nothing(site, monkeypatch):
    list_settings = (
        '[[mail.lists]]\nname = "B"\nrecipients = ["b@example.org"]\nstations = ["B"]\nlowest_tier = "guideline"'
    )
    with run_smtp_server(monkeypatch, ["all@example.org"]) as smtp_server:
        site = append_settings(site, list_settings)
        readings = set_episode(
            set_episode(make_readings(pm25=6), "pm25", 220, 10, 26, "AB"), "pm25", np.nan, 20, 99, "A"
        )
        ingest_table(site, readings)
        manifest = site.warehouse.read_manifest()
        messages = run_rehearsal(site, TODAY, TODAY + 2 * DAY, site.root.parent / "rehearsal", MORNING + 30 * DAY)
        assert (site.warehouse.read_manifest(), site.models_directory.exists(), smtp_server.messages) == (
            manifest,
            False,
            [],
        )

        issue_forecast(site, MORNING - DAY, MORNING - DAY, refit_models(site, MORNING - DAY))
        sent_mails = []
        for hour in range(-8, 64):
            now = MORNING + hour * HOUR
            if hour % 24 == 0:
                issue = issue_forecast(site, now, now, refit_models(site, now))
                write_bulletin(site, issue)
                send_bulletin(site, issue, now)
            raise_observed_alerts(site, now)
            sent_mails += [
                (now, "B" if mail["To"][0] == "b" else "", " ".join(mail["Subject"].split()))
                for mail in smtp_server.messages
            ]
            smtp_server.messages.clear()
    assert sorted(sent_mails) == sorted((message.time, message.list_name, message.subject) for message in messages)
    assert {message.kind for message in messages} == {"bulletin", "alert", "all-clear", "closed"}


def test_rehearse_command_writes_one_row_per_named_station(site, tmp_path):
    ingest_table(site, set_episode(make_readings("AB", pm25=6), "pm25", 200, 3, 6).replace({"station": {"A": "=<i>"}}))
    process = run_airwarden("rehearse", "--from", "2025-12-10", "--to", "2025-12-10", "--out", tmp_path, cwd=site.root)
    assert process.stdout.splitlines()[-1] == str(tmp_path / "report.html"), process.stderr
    assert [line.split(",")[:6] for line in (tmp_path / "messages.csv").read_text().splitlines()[:4]] == [
        ["time", "list", "kind", "pollutant", "level", "station"],
        ["2025-12-10T08:00:00+01:00", "", "bulletin", "", "", ""],
        ["2025-12-10T13:00:00+01:00", "", "alert", "pm25", "5", "'=<i>"],
        ["2025-12-10T13:00:00+01:00", "", "alert", "pm25", "5", "B"],
    ]
    assert "=&lt;i&gt;" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("first_day", "last_day", "message"),
    [(TODAY, TODAY - DAY, "before --from"), (TODAY, TODAY + DAY, "in the future"), (TODAY, TODAY, "no pollutant")],
)
def test_rehearsal_rejects_an_invalid_period(site, tmp_path, first_day, last_day, message):
    with pytest.raises(AirwardenError, match=message):
        run_rehearsal(site, first_day, last_day, tmp_path, MORNING + HOUR)


def test_single_station_hotspot_keeps_its_warning_and_is_marked_unconfirmed(site):
    rows = rehearse_messages(site, set_episode(make_readings("ABCDE", so2=5), "so2", 400, 2, 96, "A"), 4)
    bulletins = rows[(rows["kind"] == "bulletin") & (rows["hour"] > 0)]
    assert bulletins[["station", "level"]].to_numpy().tolist() == [["A", 5]] * 3
    assert bulletins["subject"].str.contains("unconfirmed").all()
    assert (get_first_alert_hours(rows), "all-clear" in set(rows["kind"])) == ({"A": 4}, False)


def test_pm25_warning_persists_when_the_pm10_monitor_fails(site):
    readings = set_episode(set_episode(make_readings("A", pm25=8, pm10=14), "pm25", 250, 2, 96), "pm10", 2, 2, 96)
    rows = rehearse_messages(site, readings, 3).query("pollutant == 'pm25' and hour >= 4")
    assert rows[["kind", "level"]].to_numpy().tolist() == [["alert", 5], ["bulletin", 5], ["bulletin", 5]]


def test_ongoing_episode_is_never_headed_as_easing(site):
    rows = rehearse_messages(site, set_episode(make_readings(pm25=6), "pm25", 150, -20, 96), 3).query(
        "kind == 'bulletin'"
    )
    assert set(rows["level"]) == {5}
    assert not rows["subject"].str.contains("easing|ending").any()


def test_warning_for_one_station_does_not_suppress_an_alert_for_another(site):
    readings = set_episode(set_episode(make_readings(pm25=6), "pm25", 200, -1200, 96, "A"), "pm25", 500, 4, 12, "B")
    assert get_first_alert_hours(rehearse_messages(site, readings, 1)) == {"B": 6}


def test_previous_warning_suppresses_alerts_for_its_own_episode_only(site):
    readings = set_episode(set_episode(make_readings(pm25=6), "pm25", 200, -40, -10), "pm25", 400, 6, 12)
    rows = rehearse_messages(site, readings, 1)
    assert rows.query("kind == 'bulletin'")["level"].max() < 5
    assert get_first_alert_hours(rows).keys() == set("ABC")
    assert set(rows.query("kind == 'alert'")["hour"]) <= {7, 8}


def test_late_feed_alerts_on_arrival_and_sends_no_all_clear(site, monkeypatch):
    monkeypatch.setenv("AIRWARDEN_SOURCES__FILES__DELAY_HOURS", "9")
    rows = rehearse_messages(open_site(site.root), set_episode(make_readings(pm25=6), "pm25", 300, 1, 5), 3)
    assert get_first_alert_hours(rows) == dict.fromkeys("ABC", 3 + 9)
    assert set(rows["kind"]) == {"bulletin", "alert", "closed"}


def test_readings_after_an_outage_alert_once_they_guarantee_the_exceedance(site):
    readings = set_episode(make_readings(pm25=6, no2=8), "pm25", 600, 10, 30)
    readings = set_episode(set_episode(readings, "no2", 200, 10, 30), "pm25", np.nan, 2, 10)
    rows = rehearse_messages(site, set_episode(readings, "no2", np.nan, 2, 10))
    assert get_first_alert_hours(rows.query("pollutant == 'pm25'")) == dict.fromkeys("ABC", 12)
    # Five hours of 200 and eleven of 8 are a 24-hour mean of at least 45, and six are one of 53. The nowcast
    # expects that sixth hour, which ends at 16, from the second on.
    assert set(get_first_alert_hours(rows.query("pollutant == 'no2'"), 3).values()) == {12}


@pytest.mark.parametrize("stuck_value", [0, 1.5])
def test_monitor_failure_during_an_episode_sends_no_all_clear(site, stuck_value):
    readings = set_episode(set_episode(make_readings("A", pm25=6), "pm25", 250, 2, 14), "pm25", stuck_value, 14, 96)
    rows = rehearse_messages(site, readings, 4)
    assert rows.query("kind != 'bulletin'")["kind"].unique().tolist() == ["alert", "closed"]
    assert not rows.query("hour > 0")["subject"].str.contains("No alert|alert ended").any()


def test_usual_level_leads_a_headline_only_if_it_is_dangerous(site):
    readings = make_readings(no2=35, pm25=6)
    rows = rehearse_messages(site, set_episode(readings, "pm25", 70, -1200, 96, "C"), 4)
    assert set(zip(rows["kind"], rows["pollutant"], rows["station"], strict=True)) == {("bulletin", "pm25", "C")}
    assert len(rows) == 4


def test_usual_level_is_stated_and_a_rise_above_it_is_an_alert(site):
    rows = rehearse_messages(site, set_episode(make_readings(no2=35), "no2", 75, 26, 96), 3).drop_duplicates(
        ["time", "kind"]
    )
    assert rows["subject"].iloc[0] == "Site: No alert is expected in the next 8 days; usual levels of NO₂"
    assert rows.query("kind == 'bulletin'")["level"].tolist() == [0, 0, 3]
    assert "alert" in set(rows["kind"])


def test_rehearsal_lists_the_bulletin_of_every_issue_hour(site):
    site = Site(site.root, site.settings.with_forecast_settings(issue_hours=[8, 16]))
    rows = rehearse_messages(site, make_readings(pm25=200), day_count=1)
    assert rows.loc[rows["kind"] == "bulletin", "hour"].unique().tolist() == [0, 8]
