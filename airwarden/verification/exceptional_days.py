"""Which station-days belong to an exceptional event. A day does if a mark covers any of its hours."""

from collections.abc import Iterable
from datetime import tzinfo

import pandas as pd

from airwarden.domain.clock import get_standard_offset
from airwarden.domain.exceptional_events import ExceptionalEvent

UNMARKED = "none"


def label_event_days(rows: pd.DataFrame, events: Iterable[ExceptionalEvent], zone: tzinfo) -> pd.Series:
    """Return the kind of the last mark that touches each row's `station`, `pollutant` and `day`, or UNMARKED."""
    kinds = pd.Series(UNMARKED, rows.index)
    for event in events:
        first_day, last_day = map(pd.Timestamp, event.get_day_range(get_standard_offset(zone, event.start)))
        candidates = rows.loc[rows["day"].between(first_day, last_day), ["station", "pollutant"]]
        is_marked = candidates["pollutant"].isin(event.pollutants)
        is_marked &= candidates["station"].isin(event.select_stations(candidates["station"].unique()))
        kinds[candidates.index[is_marked]] = event.kind
    return kinds


def select_affected_pollutants(pairs: pd.DataFrame, events: Iterable[ExceptionalEvent], zone: tzinfo) -> pd.DataFrame:
    """Return the pairs of the pollutants that have a marked day, with its kind in the column `exceptional_event`."""
    kinds = label_event_days(pairs, events, zone)
    is_affected = pairs["pollutant"].isin(pairs.loc[kinds != UNMARKED, "pollutant"].unique())
    return pairs.assign(exceptional_event=kinds)[is_affected]
