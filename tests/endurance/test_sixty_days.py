import json
import time
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from datetime import time as time_of_day
from zoneinfo import ZoneInfo

import pytest
from standardwebhooks import Webhook

from flows.cycle import daily_cycle
from flows.ingest import hourly_ingest
from flows.upkeep import clean_up, weekly_refit
from tasks.operations.check import run_health_checks
from tests.channel_server import SIGNING_SECRET, run_channel_server, validate_document
from tests.helpers import ZONE, append_settings, run_query
from tests.mailbox import run_smtp_server

FIRST_DAY, RECIPIENT = date(2025, 10, 10), "duty@example.org"  # the clocks go back on day 16
WEATHER_DOWN, STATIONS_DOWN, LATE, REVISED, MAIL_DOWN = range(5, 16), range(24, 27), range(33, 36), 40, (20, 45, 46)
WEBHOOK_DOWN = (1, 45, 52)


@pytest.fixture
def foreign_host_time_zone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Pacific/Auckland")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def webhook_server(monkeypatch):
    with run_channel_server() as server:
        monkeypatch.setenv("AIRWARDEN_CHANNELS__APP__URL", server.build_url())
        monkeypatch.setenv("AIRWARDEN_CHANNELS__APP__SECRET", SIGNING_SECRET)
        yield server


def pop_webhook_types(server):
    for request in server.requests:
        validate_document(Webhook(SIGNING_SECRET).verify(request.body, request.headers), "webhook")
    types = [request.document["type"] for request in server.requests]
    server.requests.clear()
    return types


def get_utc_time(day, hour, minute):
    return datetime.combine(FIRST_DAY + timedelta(days=day), time_of_day(hour, minute), ZoneInfo(ZONE)).astimezone(UTC)


def test_service_mails_daily_and_reports_each_degradation_for_sixty_days(
    foreign_host_time_zone, create_feed_site, providers, webhook_server, set_clock, monkeypatch
):
    monkeypatch.setenv("AIRWARDEN_FORECAST__POLLUTANTS", '["pm25"]')
    provider_data = providers.data
    days_by_notice = defaultdict(list)
    webhook_types = []
    late_station, all_readings = next((name, table.copy()) for name, table in provider_data.stations.items())
    with run_smtp_server(monkeypatch, [RECIPIENT]) as box:
        site = create_feed_site("openaq", "open_meteo", more="history_days = 60")
        site = append_settings(site, '\n[channels.app]\nkind = "webhook"\n')
        for day in range(60):
            providers.queued_responses.clear()
            for path, days in (("meteo", WEATHER_DOWN), ("openaq", STATIONS_DOWN)):
                providers.queue_response(path, 503, times=999 if day in days else 0)
            # On some days, one station's readings come 20 hours late.
            provider_data.stations[late_station] = (
                all_readings[: get_utc_time(day, 8, 0) - timedelta(hours=20)] if day in LATE else all_readings
            )
            if day == REVISED:
                all_readings.loc[get_utc_time(day - 2, 0, 0) : get_utc_time(day - 1, 0, 0)] *= 1.2
            box.rejects_all = day in MAIL_DOWN
            webhook_server.replies = [403] * 9 if day in WEBHOOK_DOWN else []
            set_clock(get_utc_time(day, 8, 1))
            assert daily_cycle(site.root, return_state=True).is_failed() == (day in (*MAIL_DOWN, *WEBHOOK_DOWN))
            if day in WEBHOOK_DOWN:
                webhook_server.requests.clear()
            box.rejects_all, webhook_server.replies = False, []
            set_clock(get_utc_time(day, 12, 20))
            hourly_ingest(site.root, return_state=True)
            if day % 7 == 2:
                set_clock(get_utc_time(day + 1, 2, 40))
                clean_up(site.root)
                weekly_refit(site.root)

            webhook_types += pop_webhook_types(webhook_server)
            bulletins = [message for message in box.messages if any(message.iter_attachments())]
            assert len(bulletins) == webhook_types.count("bulletin.issued") == day + 1
            nowcast = json.loads((site.root / "archive" / "nowcast.json").read_bytes())
            assert datetime.fromisoformat(nowcast["issued_at"]) == get_utc_time(day, 12, 0)
            text = " ".join(bulletins[-1].get_body("plain").get_content().split())
            notices = {
                "weather": "hours old" in text or "No weather forecast was used" in text,
                "every station": "No usable reading from any station" in text,
                "one station": f"No usable reading from {late_station}" in text,
            }
            for name in (name for name, is_shown in notices.items() if is_shown):
                days_by_notice[name].append(day)
        assert all(result.passed for result in run_health_checks(site, provider_data.now, False))

    # Yesterday's weather forecast is not yet old. After two silent days only climatology serves, and it uses none.
    no_weather = [*WEATHER_DOWN[1:], STATIONS_DOWN[-1]]
    assert days_by_notice == {"weather": no_weather, "every station": list(STATIONS_DOWN), "one station": list(LATE)}
    issues = run_query(site, "FROM issues ORDER BY 1")
    assert issues["issued_at"].tolist() == [get_utc_time(day, 8, 0) for day in range(60)]
    assert not issues["late"].any()
    revised = run_query(site, "FROM fetches")["revised"].sum()
    assert revised >= 20
    alert_count = len(webhook_types) - len(bulletins)
    assert len(box.messages) - len(bulletins) == alert_count > 0
    notice_count = sum(map(len, days_by_notice.values()))
    print(f"\n60 bulletins and {alert_count} other messages, each once. {notice_count} notices. {revised} revisions.")
