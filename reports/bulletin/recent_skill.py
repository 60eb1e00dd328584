"""The section that compares the recent next-day forecasts with what was measured."""

from dataclasses import dataclass, field
from datetime import date, datetime

import pandas as pd

from airwarden.domain.clock import DAY
from airwarden.verification.categorical import ContingencyCounts, count_contingency
from reports.bulletin.data import RECENT_SKILL_DAYS, BulletinData
from reports.bulletin.shared_results import share_result


@dataclass(frozen=True)
class VerifiedForecast:
    """Medians over stations, in µg/m³."""

    pollutant: str
    value: float
    q10: float
    q90: float
    observed: float

    @property
    def outcome(self) -> str:
        """The suffix of the `record.*` key that says where `observed` lies relative to the forecast range."""
        if self.observed > self.q90:
            return "higher"
        return "lower" if self.observed < self.q10 else "inside"


@dataclass(frozen=True)
class AlertCounts:
    pollutant: str
    threshold: float
    forecast: ContingencyCounts
    persistence: ContingencyCounts


@dataclass(frozen=True)
class RecentSkill:
    """`alert_counts` is None if no alert can be scored yet, and empty if there was neither an alert nor an event.

    `verified_issued_at` is the time of the issue that made the forecasts in `yesterday`, in the site's time zone.
    """

    day_count: int = RECENT_SKILL_DAYS
    yesterday: list[VerifiedForecast] = field(default_factory=list)
    alert_counts: list[AlertCounts] | None = None
    verified_day: date | None = None
    verified_issued_at: datetime | None = None


@share_result()
def build_recent_skill(data: BulletinData) -> RecentSkill:
    if not (pairs := data.verification_pairs):
        return RecentSkill()
    rows = pairs.daily[pairs.daily["day"] == pd.Timestamp(data.today - DAY)]
    return RecentSkill(
        day_count=pairs.daily["day"].nunique() or RECENT_SKILL_DAYS,
        yesterday=_verify_day(rows, data.pollutants),
        alert_counts=_count_alerts(pairs.exceedance.dropna(subset="persistence"), data.pollutants),
        verified_day=data.today - DAY,
        verified_issued_at=None if rows.empty else rows["issued_at"].max().astimezone(data.settings.zone),
    )


def _verify_day(daily: pd.DataFrame, pollutants: list[str]) -> list[VerifiedForecast]:
    medians = daily.groupby("pollutant")[["value", "q10", "q90", "observed"]].median()
    return [VerifiedForecast(name, *medians.loc[name]) for name in pollutants if name in medians.index]


def _count_alerts(exceedance: pd.DataFrame, pollutants: list[str]) -> list[AlertCounts] | None:
    """Score each pollutant's highest threshold with an event or an alert; hits at one exceeded daily show no skill."""
    if exceedance.empty:
        return None
    counts = []
    for pollutant in pollutants:
        rows = exceedance[exceedance["pollutant"] == pollutant]
        threshold = rows.loc[rows["event"] | rows["alert"], "threshold"].max()
        rows = rows[rows["threshold"] == threshold]
        if not rows.empty:
            forecast = count_contingency(rows["event"], rows["alert"])
            persistence = count_contingency(rows["event"], rows["persistence_alert"])
            counts.append(AlertCounts(pollutant, threshold, forecast, persistence))
    return counts
