"""The log of observed alerts and all-clears."""

import json
from datetime import datetime
from typing import Any

from airwarden.alerting.observed_alerts import Event, ObservedAlert, ObservedAlerts, StationAlert
from airwarden.config.area_rules import AreaRuleSettings, serialize_tier
from airwarden.domain.tiers import Tier
from storage.site import Site


def read_latest_alerts(site: Site, now: datetime, commit: int | None = None) -> ObservedAlerts:
    """Return the last message by audience and pollutant.

    The result is empty while `alerts.between_bulletins` is false, because nothing would then end an active alert.
    """
    if not site.settings.alerts.between_bulletins:
        return {}
    query = """
        SELECT audience, pollutant, number, raised_at, details FROM stored.observed_alerts
        QUALIFY number = max(number) OVER (PARTITION BY audience, pollutant) ORDER BY number
    """
    with site.warehouse.open_cached_snapshot(now, commit) as db:
        rows = db.sql(query).fetchall()
    return {(audience_name, pollutant): _parse_alert(site, *row) for audience_name, pollutant, *row in rows}


def find_previous_network_alert(site: Site, alert: ObservedAlert) -> ObservedAlert | None:
    """Return the whole network's last message about the pollutant of `alert` before that one."""
    query = """
        SELECT number, raised_at, details FROM stored.observed_alerts
        WHERE audience = '' AND pollutant = ? AND number < ? ORDER BY number DESC LIMIT 1
    """
    with site.warehouse.open_cached_snapshot(alert.raised_at) as db:
        row = db.execute(query, [alert.event.tier.pollutant, alert.number]).fetchone()
    return _parse_alert(site, *row) if row else None


def list_network_alert_numbers(site: Site, since: datetime, now: datetime) -> list[int]:
    """List the whole network's messages that were the last about their pollutant at any time from `since` on."""
    query = """
        SELECT number FROM stored.observed_alerts WHERE audience = ''
        QUALIFY coalesce(lead(raised_at) OVER (PARTITION BY pollutant ORDER BY number) >= ?, true)
    """
    with site.warehouse.open_cached_snapshot(now) as db:
        return [number for (number,) in db.execute(query, [since]).fetchall()]


def append_observed_alert(site: Site, audience_name: str, event: Event, now: datetime) -> ObservedAlert:
    """Store `event` under the site's next alert number."""
    with site.warehouse.begin_commit((now, now)) as commit:
        [(number,)] = commit.db.sql("SELECT count() + 1 FROM stored.observed_alerts").fetchall()
        row = {
            "number": number,
            "raised_at": now,
            "audience": audience_name,
            "pollutant": event.tier.pollutant,
            "kind": event.kind,
            "tier": event.tier.name,
            "details": json.dumps(_serialize_event(event)),
        }
        commit.append_rows("observed_alerts", [row])
    return ObservedAlert(number, now, event)


def _parse_alert(site: Site, number: int, raised_at: datetime, details: str) -> ObservedAlert:
    raised_hour = site.settings.get_calendar(raised_at).to_site_hour(raised_at)
    return ObservedAlert(number, raised_at, _parse_event(json.loads(details), raised_hour))


def _serialize_event(event: Event) -> dict[str, Any]:
    return {
        "kind": event.kind,
        "tier": serialize_tier(event.tier),
        "stations": event.stations,
        "active": {station: [serialize_tier(alert.tier), alert.raised_at] for station, alert in event.active.items()},
        "early": [station for station, alert in event.active.items() if alert.is_early],
        "lead_hours": event.lead_hours,
        "basis": event.basis,
        "age_hours": event.age_hours,
        "unconfirmed": event.unconfirmed,
        "passed_elsewhere": event.is_passed_elsewhere,
        "roadside": event.roadside,
        "areas": event.areas,
    }


def _parse_event(stored: dict[str, Any], raised_hour: int) -> Event:
    kind, tier, stations = stored["kind"], _parse_tier(stored["tier"]), stored["stations"]
    if "active" not in stored:
        # A row written by Airwarden 0.1 has one active tier for all of its stations.
        stored_tier, names = (stored["tier"], stations) if kind == "alert" else (stored["still"], stored["still_at"])
        return Event(
            kind, tier, stations, {name: StationAlert(_parse_tier(stored_tier), raised_hour) for name in names}
        )
    early_stations = stored.get("early", ())
    active = {
        name: StationAlert(_parse_tier(fields), hour, name in early_stations)
        for name, (fields, hour) in stored["active"].items()
    }
    return Event(
        kind,
        tier,
        stations,
        active,
        basis=stored["basis"],
        age_hours=stored["age_hours"],
        unconfirmed=stored["unconfirmed"],
        is_passed_elsewhere=stored["passed_elsewhere"],
        lead_hours=stored.get("lead_hours", 0),
        roadside=stored.get("roadside", []),
        areas=stored.get("areas", {}),
    )


def _parse_tier(stored: dict[str, Any]) -> Tier:
    return Tier(
        pollutant=stored["pollutant"],
        name=stored["name"],
        statistic=stored["statistic"],
        threshold=stored["threshold"],
        level=stored["level"],
        days=stored["days"],
        advice=stored["advice"],
        rule=AreaRuleSettings(**stored["rule"]).build_area_rule() if stored.get("rule") else None,
        category=stored.get("category"),
    )
