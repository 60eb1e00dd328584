"""Models that are given the future readings of other gases, as the study's perfect-prognosis case defines."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from airwarden.catalog.tabular import TabularModel
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.features.lags import BASELINE_LEVEL_HOURS, compute_log_ratio
from airwarden.features.model_inputs import ModelInputs
from airwarden.features.spec import OUTLOOK_COVERAGE, FeatureArrays, FeatureSpec
from airwarden.features.training_window import TrainingWindow
from airwarden.features.weather import LOOKAHEAD_HOURS, Span, compute_span_means, format_span, get_outlook_range
from airwarden.models.boosted_glm import Hyperparameters
from airwarden.models.protocol import Model
from airwarden.models.registry import get_model_class
from airwarden.models.xgboost_model import XGBoostModel
from airwarden.timeseries.arrays import HourlyArray, IssueTimes, StationArray
from airwarden.timeseries.averaging import nanmean

# The gases' future differs for every hour, so XGBoost's sub-daily model predicts hours.
HOURLY_HYPERPARAMETERS = {
    0: Hyperparameters(
        l2_penalty=30, abs_term_scale=0.5, linear_share=0.7, tree_count=400, max_depth=7, max_rows=60_000
    )
}
# The periods over which the pollutant's recent ratio to each gas is measured.
SHARE_DAY_COUNTS = (1, 3, 7)


def fit_with_perfect_prognosis(
    model_name: str, history: ModelInputs, window: TrainingWindow, gases: tuple[str, ...]
) -> Model:
    """Fit a registered model on the future of `gases`, if any. That requires weather mode `observed`."""
    model_class = get_model_class(model_name)
    if not gases:
        return model_class.fit(history, window)
    builders = (FutureGasBuilder(gases),)
    if model_class is XGBoostModel:
        return XGBoostModel.fit(history, window, builders, HOURS_PER_DAY, HOURLY_HYPERPARAMETERS)
    if issubclass(model_class, TabularModel):
        return model_class.fit(history, window, builders)
    return model_class.fit(history, replace(window, future_covariates=gases))


@dataclass(frozen=True)
class FutureGasBuilder:
    """An OutlookBuilder of features from the readings of `gases` around each forecast step."""

    gases: tuple[str, ...]

    def list_specs(self, steps_per_day: int) -> list[FeatureSpec]:
        span_labels = [format_span(span) for span in _list_spans(HOURS_PER_DAY // steps_per_day)]
        details = ["absolute", "now", *span_labels]
        details += [f"change from {label}" for label in span_labels]
        details += [f"share {day_count}d" for day_count in SHARE_DAY_COUNTS]
        specs = [_create_spec(gas, detail) for gas in self.gases for detail in details]
        return specs + [_create_spec(gas, f"to {other_gas}") for gas, other_gas in combinations(self.gases, 2)]

    def build_features(
        self, history: ModelInputs, pollutant: str, steps_per_day: int, issue_times: IssueTimes
    ) -> FeatureArrays:
        key = (self, history.weather_mode, pollutant, steps_per_day)
        compute = partial(self._compute_features, history, pollutant, HOURS_PER_DAY // steps_per_day)
        return history.feature_cache.get_or_compute(key, compute, issue_times)

    def _compute_features(
        self, history: ModelInputs, pollutant: str, step_hours: int, issue_times: IssueTimes
    ) -> FeatureArrays:
        spans = _list_spans(step_hours)
        starts, length = get_outlook_range(issue_times, history.lead_count)
        pollutant_lags = history.read_imputed_lags(pollutant, issue_times, BASELINE_LEVEL_HOURS)
        features: FeatureArrays = {}
        log_means = {}
        for gas in self.gases:
            gas_lags = history.read_imputed_lags(gas, issue_times, BASELINE_LEVEL_HOURS)
            baseline_level = nanmean(gas_lags)[..., None]
            outlook = np.maximum(history.weather.read_outlook(gas, starts, length, issue_times), 0)
            step_means, *span_means = compute_span_means(outlook, step_hours, (0, step_hours), *spans)
            log_means[gas] = np.log1p(step_means)
            by_detail = {"absolute": log_means[gas], "now": compute_log_ratio(step_means, baseline_level)}
            for span, means in zip(spans, span_means, strict=True):
                by_detail[format_span(span)] = compute_log_ratio(means, baseline_level)
                by_detail[f"change from {format_span(span)}"] = log_means[gas] - np.log1p(means)
            for day_count in SHARE_DAY_COUNTS:
                share = _compute_recent_ratio(pollutant_lags, day_count) - _compute_recent_ratio(gas_lags, day_count)
                by_detail[f"share {day_count}d"] = share
            features |= {_create_spec(gas, detail).name: values for detail, values in by_detail.items()}
        # The ratios between gases distinguish fresh emissions from aged air.
        for gas, other_gas in combinations(self.gases, 2):
            features[_create_spec(gas, f"to {other_gas}").name] = log_means[gas] - log_means[other_gas]
        features[OUTLOOK_COVERAGE] = (~np.isnan(np.stack(list(log_means.values())))).mean(0)
        return features


def _create_spec(gas: str, detail: str) -> FeatureSpec:
    # Columns are sorted by name, and XGBoost samples them by position, so the group's name affects the study's scores.
    return FeatureSpec(f"foreseen {gas}", detail, is_core=True)


def _list_spans(step_hours: int) -> list[Span]:
    return [(-1, 0), (-5, 0), (-24, 0), (-48, 0), (step_hours, step_hours + 3), (0, LOOKAHEAD_HOURS)]


def _compute_recent_ratio(lags: HourlyArray, day_count: int) -> StationArray:
    """Return the log ratio of the last `day_count` days to all of `lags`."""
    return compute_log_ratio(nanmean(lags[..., -day_count * HOURS_PER_DAY :]), nanmean(lags))
