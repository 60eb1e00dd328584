"""Features from the weather outlook around each forecast step."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.lags import REFERENCE_HOURS
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.spec import OUTLOOK_COVERAGE, SEQUENCE_LENGTH, SEQUENCE_STEP_HOURS, FeatureArrays, FeatureSpec
from airwarden.features.weather_channels import WEATHER_CHANNELS, WeatherChannel, compute_channels
from airwarden.timeseries.arrays import FloatArray, HourlyArray, IntArray, IssueTimes, StepArray, floor_to_day
from airwarden.timeseries.averaging import compute_station_mean, divide_or_nan, is_day_complete, nanmean

# The hours from a start offset to an end offset, relative to the start of a step.
type Span = tuple[int, int]

# An outlook extends this far before the first forecast day and after the last.
LOOKBACK_HOURS = 48
LOOKAHEAD_HOURS = 12

CORE_DAILY_SPANS = ((0, 24), (-12, 12))
DAILY_SPANS = (*pairwise((-48, -24, -12, -6, 0, 6, 12, 18, 24, 36)), *CORE_DAILY_SPANS, (-24, 24))
# A station's difference from its cluster is averaged over the day and the evening before it.
LOCAL_SPAN = (-6, 24)
# In an extended network, the region's weather is a feature too: it is less noisy, and shows what air is arriving.
REGIONAL_SPANS = ((0, 24), (-24, 0), (-48, -24), (-12, 12))
REGIONAL_STATISTICS = tuple(f"region {start}h to {end}h" for start, end in REGIONAL_SPANS)
# These are relative to the end of a sub-daily step.
SUBDAILY_SPANS = (*pairwise((-48, -24, -12, -6, -3, 0, 6)), (-6, 0), (-12, 0), (-24, 0), (-48, 0), (-12, 12))
SUBDAILY_EXTREMES_HOURS = 18
SUBDAILY_CHANGE_HOURS = (6, 24)
# The sequence ends with the forecast day.
SEQUENCE_SPANS = tuple(
    pairwise(range(HOURS_PER_DAY - SEQUENCE_LENGTH * SEQUENCE_STEP_HOURS, HOURS_PER_DAY + 1, SEQUENCE_STEP_HOURS))
)
SEQUENCE_STATISTICS = tuple(f"step:{step:02}" for step in range(SEQUENCE_LENGTH))
# A day is covered if more than this fraction of the channels, leaving out supplementary ones, is complete on it.
MIN_COMPLETE_FRACTION = 0.5


def list_weather_specs(steps_per_day: int) -> list[FeatureSpec]:
    if steps_per_day == 1:
        statistics = [*map(format_span, DAILY_SPANS), "highest", "lowest", "range", "change", "local"]
        statistics += REGIONAL_STATISTICS
        statistics += SEQUENCE_STATISTICS
    else:
        statistics = [*map(format_span, _list_subdaily_spans(HOURS_PER_DAY // steps_per_day)), "highest", "lowest"]
        statistics += [f"change {interval}h" for interval in SUBDAILY_CHANGE_HOURS]
    specs = [_create_spec(channel, statistic) for channel in WEATHER_CHANNELS for statistic in statistics]
    return specs + [_create_spec(channel, "absolute") for channel in WEATHER_CHANNELS if channel.uses_anomaly]


def build_weather_features(
    history: ModelInputs,
    variables: Sequence[str],
    steps_per_day: int,
    issue_times: IssueTimes,
    observed_as_of: IntArray | None = None,
    include_sequences: bool = False,
) -> FeatureArrays:
    """Return the weather features of each step, and OUTLOOK_COVERAGE. Most have shape [issue, cluster, step].

    Args:
        observed_as_of: Shape [issue]. If given, the weather observed by these times is read in place of the outlook.
        include_sequences: Also return each channel's sequence. It requires daily steps.
    """
    read = history.weather.read_outlook if observed_as_of is None else history.weather.read_observed

    def compute_features(batch_times: IssueTimes, as_of: IntArray) -> FeatureArrays:
        starts, length = get_outlook_range(batch_times, history.lead_count)
        values_by_variable = {variable: read(variable, starts, length, as_of) for variable in variables}
        channels = compute_channels(history, batch_times, values_by_variable)
        if not channels:
            return {}
        features = {}
        for channel, values in channels.items():
            statistics = _summarize_channel(history, channel, values, batch_times, steps_per_day, include_sequences)
            for statistic, feature_values in statistics.items():
                features[_create_spec(channel, statistic).name] = feature_values
        if outlooks := [values for channel, values in channels.items() if not channel.is_supplementary]:
            is_complete = [is_day_complete(_split_days(compute_station_mean(values))) for values in outlooks]
            is_covered = np.mean(is_complete, 0) > MIN_COMPLETE_FRACTION
            features[OUTLOOK_COVERAGE] = is_covered.repeat(steps_per_day, -1).astype(np.float32)
        return features

    weather_source = history.weather_mode if observed_as_of is None else "observed as of"
    key = (build_weather_features, weather_source, steps_per_day, include_sequences, *variables)
    as_of_times = issue_times if observed_as_of is None else observed_as_of
    return history.feature_cache.get_or_compute(key, compute_features, issue_times, as_of_times)


def get_outlook_range(issue_times: IssueTimes, lead_count: int) -> tuple[IntArray, int]:
    """Return the first site hour of each issue's outlook, and the length of an outlook in hours."""
    return floor_to_day(issue_times) - LOOKBACK_HOURS, LOOKBACK_HOURS + lead_count * HOURS_PER_DAY + LOOKAHEAD_HOURS


def compute_span_means(outlook: HourlyArray, step_hours: int, *spans: Span) -> list[StepArray]:
    """Return the mean of `outlook`, which covers `get_outlook_range`, over each span of each step."""
    step_starts = _list_step_starts(outlook, step_hours)
    cumulative = np.zeros((2, *outlook.shape[:2], outlook.shape[-1] + 1))
    np.cumsum([np.nan_to_num(outlook), ~np.isnan(outlook)], -1, dtype=float, out=cumulative[..., 1:])
    means = []
    for start, end in spans:
        totals, counts = cumulative[..., step_starts + end] - cumulative[..., step_starts + start]
        means.append(divide_or_nan(totals, counts))
    return means


def format_span(span: Span) -> str:
    return f"{span[0]}h to {span[1]}h"


@cache
def _create_spec(channel: WeatherChannel, statistic: str) -> FeatureSpec:
    is_sequence_step = statistic in SEQUENCE_STATISTICS
    is_core = is_sequence_step or statistic in (*map(format_span, CORE_DAILY_SPANS), "change")
    detail = f"{channel.label} {statistic}"
    return FeatureSpec(channel.group, detail, is_core=is_core, is_sequence_step=is_sequence_step)


def _summarize_channel(
    history: ModelInputs,
    channel: WeatherChannel,
    outlook: HourlyArray,
    issue_times: IssueTimes,
    steps_per_day: int,
    include_sequences: bool,
) -> dict[str, StepArray]:
    """Return the features of one channel, by the name of the statistic."""
    step_hours = HOURS_PER_DAY // steps_per_day
    network = history.network
    statistics = {}
    if channel.uses_anomaly:
        [statistics["absolute"]] = compute_span_means(
            network.compute_cluster_means(outlook), step_hours, (0, step_hours)
        )
        [variable] = channel.variables
        reference = history.weather.read_observed(variable, issue_times - REFERENCE_HOURS, REFERENCE_HOURS, issue_times)
        outlook = outlook - nanmean(reference)[..., None]
    cluster_outlook = network.compute_cluster_means(outlook)
    if steps_per_day == 1:
        statistics |= _summarize_days(cluster_outlook)
        differences = outlook - network.expand_clusters(cluster_outlook)
        start, end = LOCAL_SPAN
        window_starts = _list_step_starts(differences, HOURS_PER_DAY) + start
        statistics["local"] = nanmean(sliding_window_view(differences, end - start, -1)[:, :, window_starts])
        if network.is_extended:
            regional_outlook = network.compute_cluster_means(outlook, is_regional=True)
            regional_means = compute_span_means(regional_outlook, HOURS_PER_DAY, *REGIONAL_SPANS)
            statistics |= dict(zip(REGIONAL_STATISTICS, regional_means, strict=True))
    else:
        statistics |= _summarize_subdaily_steps(cluster_outlook, step_hours)
    if include_sequences:
        step_means = compute_span_means(cluster_outlook, HOURS_PER_DAY, *SEQUENCE_SPANS)
        statistics |= dict(zip(SEQUENCE_STATISTICS, map(np.nan_to_num, step_means), strict=True))
    return statistics


def _summarize_days(outlook: HourlyArray) -> dict[str, StepArray]:
    statistics = _compute_labeled_means(outlook, HOURS_PER_DAY, DAILY_SPANS)
    days = _split_days(outlook)
    statistics["highest"] = np.fmax.reduce(days, -1)
    statistics["lowest"] = np.fmin.reduce(days, -1)
    statistics["range"] = statistics["highest"] - statistics["lowest"]
    day_mean, previous_day_mean = compute_span_means(outlook, HOURS_PER_DAY, (0, 24), (-24, 0))
    statistics["change"] = day_mean - previous_day_mean
    return statistics


def _summarize_subdaily_steps(outlook: HourlyArray, step_hours: int) -> dict[str, StepArray]:
    statistics = _compute_labeled_means(outlook, step_hours, _list_subdaily_spans(step_hours))
    window_starts = _list_step_starts(outlook, step_hours) + step_hours - SUBDAILY_EXTREMES_HOURS
    trailing_windows = sliding_window_view(outlook, SUBDAILY_EXTREMES_HOURS, -1)[:, :, window_starts]
    statistics["highest"] = np.fmax.reduce(trailing_windows, -1)
    statistics["lowest"] = np.fmin.reduce(trailing_windows, -1)
    earlier_spans = [(-interval, step_hours - interval) for interval in SUBDAILY_CHANGE_HOURS]
    step_mean, *earlier_means = compute_span_means(outlook, step_hours, (0, step_hours), *earlier_spans)
    for interval, earlier_mean in zip(SUBDAILY_CHANGE_HOURS, earlier_means, strict=True):
        statistics[f"change {interval}h"] = step_mean - earlier_mean
    return statistics


def _compute_labeled_means(outlook: HourlyArray, step_hours: int, spans: Sequence[Span]) -> dict[str, StepArray]:
    return dict(zip(map(format_span, spans), compute_span_means(outlook, step_hours, *spans), strict=True))


def _list_subdaily_spans(step_hours: int) -> list[Span]:
    return [(start + step_hours, end + step_hours) for start, end in SUBDAILY_SPANS]


def _list_step_starts(outlook: HourlyArray, step_hours: int) -> IntArray:
    return np.arange(LOOKBACK_HOURS, outlook.shape[-1] - LOOKAHEAD_HOURS, step_hours)


def _split_days(outlook: HourlyArray) -> FloatArray:
    """Return the forecast days of `outlook`, shape [issue, station, lead, 24]."""
    return outlook[..., LOOKBACK_HOURS:-LOOKAHEAD_HOURS].reshape(*outlook.shape[:2], -1, HOURS_PER_DAY)
