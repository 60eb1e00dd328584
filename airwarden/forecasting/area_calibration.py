"""Calibrating the rows of `area_forecasts` by the site's record: its earlier rows, and their outcomes."""

import numpy as np
import pandas as pd

from airwarden.domain.clock import DAY
from airwarden.postprocessing.consecutive_days import compute_consecutive_days_probability
from airwarden.postprocessing.event_calibration import Calibration, fit_calibrations
from airwarden.timeseries.area_days import AreaValueReader
from airwarden.timeseries.arrays import BoolArray, FloatArray, IntArray, to_day
from airwarden.timeseries.averaging import exceeds_threshold
from airwarden.timeseries.history import History

RECORD_DAYS = 120
RECORD_SPAN = (RECORD_DAYS + 2) * DAY  # covers the issue times of those days, at any hour
HALF_LIFE_DAYS = 30
# The rows that share a calibration. One area has too few events for its own.
CALIBRATION_KEY = ["model", "pollutant", "tier", "statistic", "threshold", "lead_day"]
# The columns that define an area's daily value.
VALUE_KEY = ["pollutant", "statistic", "required", "stations"]


def get_area_event_mask(rows: pd.DataFrame) -> pd.Series:
    """False for a tier without a rule in an area of one station, whose event is the station's own."""
    return rows["is_area_rule"] | (rows["stations"].map(len) > 1)


def calibrate_area_rows(
    rows: pd.DataFrame, record: pd.DataFrame, history: History, alert_probability: float
) -> pd.DataFrame:
    """Return `rows` with the calibration that `record` supported at each row's issue time.

    Args:
        record: Rows of `area_forecasts`. An issue uses those of the base issues in the RECORD_DAYS before it, and the
            readings that were available to it. So `record` may include later issues, as in a backtest.
    """
    if record.empty:
        return rows
    is_area_event = get_area_event_mask(rows).to_numpy()
    keys = pd.MultiIndex.from_frame(rows[CALIBRATION_KEY])
    distinct_keys = keys[is_area_event].unique()
    row_groups = distinct_keys.get_indexer(keys)
    outcomes = _IndexedRecord(record, distinct_keys, history)
    shift, slope = np.zeros(len(rows)), np.ones(len(rows))
    for issued_at, indices in rows.groupby("issued_at").indices.items():
        indices = indices[is_area_event[indices]]
        if calibration := outcomes.fit_calibration(history.calendar.to_site_hour(issued_at)):
            shift[indices], slope[indices] = np.array(calibration)[:, row_groups[indices]]
    return derive_area_probabilities(rows.assign(calibration_shift=shift, calibration_slope=slope), alert_probability)


def extend_area_record(record: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Return `record` with the area events of one issue's `rows`, and without the issues that no later one uses."""
    record = pd.concat([record, rows[get_area_event_mask(rows)]], ignore_index=True)
    return record[record["issued_at"] >= rows["issued_at"].max() - RECORD_SPAN]


def derive_area_probabilities(rows: pd.DataFrame, alert_probability: float) -> pd.DataFrame:
    """Return `rows` with the `day_probability`, `probability` and rules' `alert` that `raw_probability` gives.

    Args:
        rows: Of one model, with every lead of each issue, tier and area.
    """
    rows = rows.reset_index(drop=True)
    calibration = Calibration(rows["calibration_shift"].to_numpy(), rows["calibration_slope"].to_numpy())
    rows["day_probability"] = calibration.adjust_probability(rows["raw_probability"].to_numpy(float))
    # Tiers are calibrated apart, which must not make a threshold less likely than a higher one of the same value.
    descending = _with_hashable_values(rows).sort_values(["threshold", "day_probability"], ascending=False)
    same_value = descending.groupby(["issued_at", "day", "is_area_rule", *VALUE_KEY])
    rows["day_probability"] = same_value["day_probability"].cummax()

    probability = rows["day_probability"].to_numpy(copy=True)
    lead_count = rows["lead_day"].nunique()
    for days, run_rows in rows[rows["days"] > 1].groupby("days"):
        ordered = run_rows.sort_values(["issued_at", "pollutant", "tier", "area", "lead_day"])
        indices = ordered.index.to_numpy().reshape(-1, lead_count)
        days_before = rows["days_before"].to_numpy()[indices[:, 0]]
        probability[indices] = compute_consecutive_days_probability(probability[indices], days_before, days)
    alert = np.where(rows["is_area_rule"], probability >= alert_probability, rows["alert"])
    return rows.assign(probability=probability, alert=alert)


class _IndexedRecord:
    """The rows of a record that have one of `keys`, as arrays, so that a backtest can fit at each of its issues."""

    def __init__(self, record: pd.DataFrame, keys: pd.MultiIndex, history: History) -> None:
        calendar = history.calendar
        record = record[record["pollutant"].isin(keys.unique("pollutant"))]
        record = record[get_area_event_mask(record) & record["raw_probability"].notna()]
        record = record.assign(group=keys.get_indexer(pd.MultiIndex.from_frame(record[CALIBRATION_KEY])))
        record = record[record["group"] >= 0]
        time_indices, times = pd.factorize(record["issued_at"])
        site_hours = [calendar.to_site_hour(time) for time in times]
        is_base_issue = np.array([calendar.get_base_issue_time(hour) == hour for hour in site_hours], bool)
        record = _with_hashable_values(record[is_base_issue[time_indices]])

        self._history = history
        self._group_count = len(keys)
        self._groups: IntArray = record["group"].to_numpy()
        self._days: IntArray = record["day"].to_numpy("datetime64[D]").astype(int)
        self._issue_days: IntArray = self._days - record["lead_day"].to_numpy(int)
        self._thresholds: FloatArray = record["threshold"].to_numpy(float)
        self._probabilities: FloatArray = record["raw_probability"].to_numpy(float)
        self._definition_indices: IntArray = record.groupby(VALUE_KEY, sort=False).ngroup().to_numpy()
        self._definitions = record[VALUE_KEY].drop_duplicates().to_numpy().tolist()

    def fit_calibration(self, issue_time: int) -> Calibration | None:
        """Return the calibration of each key, or None if no forecast day was over by `issue_time`."""
        today = to_day(issue_time)
        first_day = today - RECORD_DAYS
        indices = np.flatnonzero((self._issue_days >= first_day) & (self._days < today))
        if not len(indices):
            return None
        area_values = self._read_area_values(np.unique(self._definition_indices[indices]), first_day, issue_time)
        observed = area_values[self._definition_indices[indices], self._days[indices] - first_day]
        indices, observed = indices[~np.isnan(observed)], observed[~np.isnan(observed)]
        groups, ages = self._groups[indices], today - 1 - self._days[indices]
        # The areas' errors on one day are correlated, so together they count as one outcome.
        group_days = groups * RECORD_DAYS + ages
        weights = 0.5 ** (ages / HALF_LIFE_DAYS) / np.bincount(group_days)[group_days]
        is_event: BoolArray = exceeds_threshold(observed, self._thresholds[indices])
        return fit_calibrations(self._probabilities[indices], is_event, weights, groups, self._group_count)

    def _read_area_values(self, definition_indices: IntArray, first_day: int, issue_time: int) -> FloatArray:
        """Return [definition, day] as available at `issue_time`. Only `definition_indices` have values."""
        reader = AreaValueReader(self._history, first_day, RECORD_DAYS, issue_time)
        area_values = np.full((len(self._definitions), RECORD_DAYS), np.nan)
        for index in definition_indices:
            area_values[index] = reader.read_values(*self._definitions[index])
        return area_values


def _with_hashable_values(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` with a VALUE_KEY that can be grouped by. `required` is 0 for a mean."""
    return rows.assign(required=rows["required"].fillna(0).astype(int), stations=rows["stations"].map(tuple))
