from airwarden.domain.clock import DAY, HOUR
from flows.cycle import daily_cycle
from storage.forecasts.issues import find_issue
from storage.site import open_site
from tasks.forecasting.issue import ensure_issue
from tests.helpers import MORNING, run_query


def test_unscheduled_issue_waits_for_no_refit_and_makes_one_only_for_a_missed_issue(
    site_with_issue, set_clock, monkeypatch
):
    monkeypatch.setenv("AIRWARDEN_FORECAST__POLLUTANTS", '["pm25"]')
    site, first_issue = open_site(site_with_issue[0].root), site_with_issue[1]
    scheduled_time = MORNING + 8 * DAY
    ensure_issue(site, scheduled_time, scheduled_time)
    for issued_at, expected_fit_count in [(scheduled_time + 5 * HOUR, 1), (scheduled_time + DAY + 5 * HOUR, 2)]:
        set_clock(issued_at)
        daily_cycle(site.root, issued_at.isoformat())
        assert find_issue(site, issued_at).model_versions["pm25"] == first_issue.model_versions["pm25"]
        assert len(run_query(site, "FROM refits WHERE pollutant = 'pm25'")) == expected_fit_count
