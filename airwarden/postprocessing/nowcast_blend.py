"""The nowcast's part in today's value, so that the value agrees with the first hours of its curve."""

import numpy as np

from airwarden.domain.standards import WHO
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.models.nowcast import Nowcast
from airwarden.postprocessing.blending import MIN_CONCENTRATION
from airwarden.postprocessing.distribution import MAX_VARIATION, MIN_VARIATION
from airwarden.postprocessing.spread import STANDARD_NORMAL_Q90
from airwarden.timeseries.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    IssueTimes,
    LeadArray,
    StationArray,
    to_hour_of_day,
)
from airwarden.timeseries.averaging import ROLLING_LOOKBACK_HOURS, compute_daily_terms, nanmean, reduce_daily_terms
from airwarden.timeseries.history import History

# Up to the first of these lead indices an hour is the nowcast's, and from the second on the daily model's.
FIRST_HOUR_LEADS = (2, 5)


def compute_nowcast_shares(lead_indices: IntArray) -> FloatArray:
    return np.interp(lead_indices, FIRST_HOUR_LEADS, (1, 0))


def blend_nowcast(
    history: History,
    pollutant: str,
    issue_times: IssueTimes,
    nowcast: Nowcast,
    future_mean: LeadArray,
    variation: LeadArray,
    out_of_range: BoolArray,
) -> tuple[LeadArray, LeadArray]:
    """Return `future_mean` and its coefficient of `variation`, with lead 0 moved towards the nowcast's.

    The nowcast's weight is its mean share of today's remaining hours: a quarter at 08:00, and all from 21:00. If even
    the q90 path has its maximum in the first hours, the nowcast sets that maximum and its spread. No day's maximum is
    below a window that is nearly settled by the readings and the first hours.

    Args:
        out_of_range: Shape [issue, station]. The daily model is too low there, so a higher nowcast replaces it.
    """
    statistic = WHO[pollutant].statistic
    lead_indices = np.arange(HOURS_PER_DAY)
    is_today = lead_indices < HOURS_PER_DAY - to_hour_of_day(issue_times)[:, None, None]
    readings = history.read_hourly(pollutant, issue_times - ROLLING_LOOKBACK_HOURS, ROLLING_LOOKBACK_HOURS, issue_times)

    def compute_terms(path: FloatArray) -> FloatArray:
        """Return the statistic's terms by lead index, shape [issue, station, 24]."""
        terms = compute_daily_terms(np.concatenate([readings, path], -1), statistic)[..., 0, :]
        return np.where(np.isnan(path), np.nan, np.maximum(terms, MIN_CONCENTRATION))

    terms = np.array([compute_terms(path) for path in (nowcast.value, nowcast.q10, nowcast.q90)])
    today_terms = np.where(is_today, terms, np.nan)
    value, q10, q90 = reduce_daily_terms(today_terms, statistic)
    weight = nanmean(np.where(is_today, compute_nowcast_shares(lead_indices), np.nan))
    weight = np.where(out_of_range & (value > future_mean[..., 0]), 1, weight)
    if statistic == "mean":
        return _blend_today(future_mean, value, weight), variation

    peak_share = compute_nowcast_shares(np.nan_to_num(today_terms[2]).argmax(-1))
    blended = _blend_today(future_mean, value, np.maximum(weight, peak_share))
    # Today, the windows that end in the first hours. Tomorrow, all that have one of them, since they are its evening.
    bounding_masks = (
        is_today & (lead_indices < FIRST_HOUR_LEADS[1]),
        ~is_today & (lead_indices <= FIRST_HOUR_LEADS[0] + ROLLING_LOOKBACK_HOURS),
    )
    for lead, mask in enumerate(bounding_masks):
        blended[..., lead] = np.maximum(blended[..., lead], np.nan_to_num(terms[0] * mask).max(-1))
    nowcast_variation = ((q90 - q10) / (2 * STANDARD_NORMAL_Q90 * value)).clip(MIN_VARIATION, MAX_VARIATION)
    return blended, _blend_today(variation, nowcast_variation, peak_share)


def _blend_today(values: LeadArray, nowcast_values: StationArray, weight: FloatArray) -> LeadArray:
    """Move lead 0 of `values` towards `nowcast_values`, where those are not NaN."""
    blended = values.copy()
    blended[..., 0] += np.nan_to_num(weight * (nowcast_values - values[..., 0]))
    return blended
