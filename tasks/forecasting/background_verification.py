"""Rendering the verification report in a child process, while a cycle forecasts and mails.

The report needs nothing from the cycle's own issue. The child stores nothing, so it can be killed at any time.
"""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

from storage.forecasts.issues import find_latest_on_time_issue
from storage.site import Site
from tasks.forecasting.verify import RenderedReport, render_verification, write_verification
from tasks.processes import ChildProcess, lower_priority

type PendingVerification = ChildProcess[RenderedReport | None]


def start_verification(site: Site, as_of: datetime) -> PendingVerification | None:
    """Return None if there is no earlier issue to score. The caller must close the result."""
    if not find_latest_on_time_issue(site, as_of - as_of.resolution):
        return None
    return ChildProcess(partial(_render_in_child, site.without_secrets(), as_of))


def finish_verification(site: Site, pending: PendingVerification) -> str | None:
    """Wait for the report, write it and return its summary. Return None if no forecast can be scored."""
    report = pending.read_item()
    if report is None:
        return None
    write_verification(site, report, site.verification_directory)
    return report.summary


def _render_in_child(site: Site, as_of: datetime) -> Iterator[RenderedReport | None]:
    lower_priority()
    yield render_verification(site, as_of)
