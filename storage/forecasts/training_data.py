"""Queries about the readings that a stored model could have been trained on."""

from datetime import datetime

from airwarden.domain.clock import HOUR
from airwarden.domain.windows import HOURS_PER_YEAR
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.training_window import TrainingWindow
from storage.site import Site
from storage.views import VALUE_FLAG, open_ranked_readings


def find_older_reading_time(
    site: Site, history: ModelInputs, training: TrainingWindow, known_by: datetime
) -> int | None:
    """Return the site hour at which the first usable reading from before `training.start` became available, or None.

    Only the readings that a fit at `known_by` would load count: those within the configured training window, and of
    the same kind (measured or modelled) as `history`. `history` itself may be too short to contain them.
    """
    training_years = site.settings.get_model_config(training.pollutant).training_years
    start = known_by - training_years * HOURS_PER_YEAR * HOUR
    end = history.calendar.to_datetime(training.start)
    if start >= end:
        return None
    with open_ranked_readings(site.warehouse, site.settings, (start, end)) as database:
        [(available_at,)] = database.execute(
            f"""
            SELECT min(available_at) FROM (
                FROM stored.versions
                WHERE variable = $pollutant AND kind = $kind AND time BETWEEN $start AND $end
                    AND available_at <= $known_by
                    AND (period = 'hour' OR variable <> 'o3') -- daily means are not used for ozone
                QUALIFY precedence = max(precedence) OVER (PARTITION BY station, period, time)
            ) WHERE {VALUE_FLAG} = 'ok'
            """,
            {
                "pollutant": training.pollutant,
                "kind": "modelled" if history.is_modelled else "measured",
                "start": start,
                "end": end,
                "known_by": known_by,
            },
        ).fetchall()
    return history.calendar.to_site_hour(available_at) if available_at else None
