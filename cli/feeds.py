"""Commands that fetch from the feeds."""

import math
from typing import Annotated, Any

import typer

from airwarden.domain.errors import ConfigurationError
from airwarden.domain.jobs import Deployment
from cli.common import SiteOption, get_current_time, parse_date, resolve_incidents, resolve_site, show_progress


def fetch_site_feeds(site_directory: SiteOption = None) -> None:
    """Fetch the last days, and missing history, from the feeds."""
    site = resolve_site(site_directory)
    if not site.settings.sources.polled_feeds:
        raise ConfigurationError("This site has no feeds. List some in sources.feeds in airwarden.toml.")
    with show_progress("Fetching"):
        from tasks.ingestion.fetch import fetch_latest, fetch_missing_history

        live_results = fetch_latest(site, get_current_time())
        results = live_results + fetch_missing_history(site, get_current_time(), math.inf, live_results)
    print(*results, sep="\n")
    failed_feeds = {result.source for result in results if result.problems}
    healthy_feeds = [result.source for result in results if result.source not in failed_feeds]
    resolve_incidents(site, Deployment.HOURLY_INGEST, *healthy_feeds)
    if failed_feeds:
        raise typer.Exit(1)


def backfill_period(
    first: Annotated[str, typer.Option("--from", metavar="DATE", help="The first day.")],
    last: Annotated[str, typer.Option("--to", metavar="DATE", help="The last day.")],
    feed: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Repeatable. Default: all feeds.")] = None,
    hindcast: Annotated[bool, typer.Option(help="Forecast each day from what was known then.")] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, and do nothing.")] = False,
    site_directory: SiteOption = None,
) -> None:
    """Fetch a past period and make hindcasts for it. Resumes if cut off, and never mails."""
    from tasks.forecasting.backfill import plan_backfill

    site = resolve_site(site_directory, refresh_flags=not dry_run)
    first_day = parse_date(first)
    last_day = parse_date(last)
    feed_names: Any = [name.lower().replace("-", "_") for name in feed or ()]  # plan_backfill validates them
    plan = plan_backfill(site, first_day, last_day, feed_names, hindcast, get_current_time())
    if dry_run:
        print(plan)
        return
    with show_progress("Starting Prefect"):
        from deployments.server import connect_to_prefect

        with connect_to_prefect(site):
            from flows.backfill import backfill as run_backfill_flow
        lines = run_backfill_flow(site.root, first_day, last_day, feed_names, hindcast)
    print(*lines, sep="\n")
