"""Which grid points a feed is to fetch for an extended network, and how much of their history the quota allows."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from airwarden.domain.clock import DAY, HOUR
from airwarden.domain.grid_points import GridPoint
from airwarden.timeseries.grid import select_grid_points
from storage.observations.fetch_log import find_missing_ranges, get_interval_start
from storage.observations.grid_fetches import find_last_grid_fetch, list_history_fetches
from storage.observations.station_metadata import read_station_metadata
from storage.site import Site
from storage.warehouse.store import Span
from tasks.sources.registry import FEEDS

# Every archived forecast is loaded with the history, so the points are fetched before each issue, and on schedule
# only if that was missed. The day of a clock change has 25 hours.
MAX_GRID_AGE = DAY + 2 * HOUR


class GridChunk(NamedTuple):
    span: Span
    points: Sequence[GridPoint]  # empty for the site's own location


def list_grid_points(site: Site, feed_name: str, now: datetime, only_due: bool = False) -> list[GridPoint]:
    """Return a point for each cluster of stations, or none if the feed has no grid or the network is one city."""
    if feed_name not in FEEDS or not FEEDS[feed_name].grid:
        return []
    last_fetch = find_last_grid_fetch(site, feed_name, now)
    if only_due and last_fetch and now - last_fetch.fetched_at < MAX_GRID_AGE:
        return []
    metadata = read_station_metadata(site, now)
    stations = metadata.coordinates.keys() & metadata.names.values()
    coordinates = {station: metadata.coordinates[station] for station in stations}
    return select_grid_points(coordinates, last_fetch.points if last_fetch else [])


def find_grid_gaps(site: Site, feed_name: str, span: Span, now: datetime) -> list[GridChunk]:
    """Return the parts of `span` that are not fetched, each with the points that lack exactly that part."""
    points_by_gap = defaultdict(list)
    for point in list_grid_points(site, feed_name, now):
        for gap in find_missing_ranges(site, feed_name, point.name, span, now):
            points_by_gap[gap].append(point)
    return [GridChunk(*item) for item in points_by_gap.items()]


def fits_history_quota(site: Site, feed_name: str, chunk: GridChunk, now: datetime) -> bool:
    """Return whether the provider's quota for history, in this UTC hour and day, also allows `chunk`.

    The use so far is estimated from the fetch log, because each run is a process of its own.
    """
    feed = FEEDS[feed_name]
    assert feed.grid, "only a feed with a grid has chunks"
    costs = [(now, len(chunk.points) * feed.grid.estimate_cost(chunk.span, now))]
    for fetch in list_history_fetches(site, now - max(feed.grid.history_quota), now):
        other_feed = FEEDS.get(fetch.source)
        if other_feed and other_feed.grid and other_feed.provider == feed.provider:
            cost = fetch.location_count * other_feed.grid.estimate_cost(fetch.span, fetch.fetched_at)
            costs.append((fetch.fetched_at, cost))
    return all(
        sum(cost for time, cost in costs if time >= get_interval_start(now, interval)) <= limit
        for interval, limit in feed.grid.history_quota.items()
    )
