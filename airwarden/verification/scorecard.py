"""Pairing forecast tables with observations, and computing every score table from the pairs."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from airwarden.verification.categorical import compute_categorical_scores, get_exceedance_mask
from airwarden.verification.continuous import (
    BASELINES,
    compute_continuous_scores,
    compute_scores_by_lead,
    get_season,
    pair_with_observations,
)
from airwarden.verification.fallbacks import count_served_models
from airwarden.verification.probabilistic import (
    InterpolatedDistribution,
    compute_crps,
    compute_crps_scores,
    compute_top_day_scores,
    compute_top_day_threshold,
)
from airwarden.verification.reference_scores import (
    ComparisonTables,
    Reference,
    compare_with_references,
    list_internal_references,
)
from airwarden.verification.target_plot import compute_target_coordinates

FORECAST_KEY = ["model", "station", "pollutant", "issued_at", "day"]
LEAD_KEY = ["model", "pollutant", "lead_day"]
THRESHOLD_KEY = [*LEAD_KEY, "threshold"]
# A week needs this many scored days to be ranked as the best or the worst.
MIN_DAYS_PER_WEEK = 5
# Pollutants are scored together up to this many daily pairs. Below it, the time is pandas' overhead for each call.
BATCH_ROW_COUNT = 100_000


class VerificationPairs(NamedTuple):
    daily: pd.DataFrame  # each daily forecast with its baselines and its observation
    exceedance: pd.DataFrame  # a row per forecast and threshold, with the booleans `event` and `persistence_alert`
    references: Sequence[Reference] = ()  # other than the baselines and the models in `daily`
    peaks: pd.DataFrame | None = None  # the forecasts of other statistics than WHO's
    peak_pairs: pd.DataFrame | None = None  # those with their observations, if a reference forecasts only such a one
    reference_notes: Sequence[str] = ()  # why a stored reference could not be compared


class Scorecard(NamedTuple):
    daily_pairs: pd.DataFrame
    exceedance_pairs: pd.DataFrame  # only those at each pollutant's report lead
    tables: dict[str, pd.DataFrame]  # by the name of their CSV file
    reference_notes: Sequence[str] = ()

    def restrict_references(self, names: Collection[str]) -> Scorecard:
        """Return a copy without the notes, and without the stored references that are not in `names`."""
        tables = {
            name: self.tables[name].query("kind != 'stored' or reference in @names", local_dict={"names": list(names)})
            for name in ComparisonTables._fields
        }
        return self._replace(tables=self.tables | tables, reference_notes=())


class ScoredWeek(NamedTuple):
    monday: pd.Timestamp
    rmse: float
    daily_pairs: pd.DataFrame


def join_baselines(daily: pd.DataFrame, baselines: pd.DataFrame) -> pd.DataFrame:
    return daily.merge(baselines[[*FORECAST_KEY, *BASELINES]], how="left", on=FORECAST_KEY)


def build_verification_pairs(
    daily: pd.DataFrame, baselines: pd.DataFrame, exceedance: pd.DataFrame, observed_days: pd.DataFrame
) -> VerificationPairs:
    """Pair the forecasts in `daily` with `observed_days`. Rows of the other tables that match none are dropped."""
    daily_pairs = pair_with_observations(join_baselines(daily, baselines), observed_days)
    outcomes = daily_pairs[[*FORECAST_KEY, "observed", "observed_previous_day", "persistence"]]
    exceedance_pairs = exceedance.merge(outcomes, on=FORECAST_KEY)
    exceedance_pairs = exceedance_pairs.assign(
        event=get_exceedance_mask(exceedance_pairs, "observed"),
        persistence_alert=get_exceedance_mask(exceedance_pairs, "persistence"),
    )
    return VerificationPairs(daily_pairs, exceedance_pairs)


def select_report_lead(rows: pd.DataFrame) -> int:
    """Return the lead day that reports feature: 1 if `rows` has it, otherwise the shortest."""
    return 1 if (rows["lead_day"] == 1).any() else rows["lead_day"].min()


def select_report_model(pairs: pd.DataFrame) -> str:
    """Return the model that reports feature: the first one among the newest issue's pairs."""
    return pairs["model"].iloc[pairs["issued_at"].argmax()]


def compute_scorecard(pairs_by_pollutant: Iterable[VerificationPairs], alert_probability: float) -> Scorecard | None:
    """Return None if there are no pairs. A large network is scored one pollutant at a time, to stay within memory."""
    scorecards = [_score_pollutants(batch, alert_probability) for batch in _iterate_batches(pairs_by_pollutant)]
    if not scorecards:
        return None
    return Scorecard(
        daily_pairs=pd.concat([scorecard.daily_pairs for scorecard in scorecards], ignore_index=True),
        exceedance_pairs=pd.concat([scorecard.exceedance_pairs for scorecard in scorecards], ignore_index=True),
        tables={
            name: pd.concat([scorecard.tables[name] for scorecard in scorecards], ignore_index=True)
            for name in scorecards[0].tables
        },
        reference_notes=list(dict.fromkeys(note for scorecard in scorecards for note in scorecard.reference_notes)),
    )


def find_extreme_weeks(daily_pairs: pd.DataFrame) -> tuple[ScoredWeek, ScoredWeek] | None:
    """Return the weeks with the lowest and the highest RMSE, or None if fewer than two weeks can be ranked."""
    days = daily_pairs["day"]
    pairs = daily_pairs.assign(monday=days - pd.to_timedelta(days.dt.day_of_week, unit="D"))
    pairs = pairs[pairs.groupby("monday")["day"].transform("nunique") >= MIN_DAYS_PER_WEEK]
    if pairs["monday"].nunique() < 2:
        return None
    rmse = compute_continuous_scores(pairs, ["monday"]).set_index("monday")["rmse"]

    def select_week(monday: pd.Timestamp) -> ScoredWeek:
        return ScoredWeek(monday, rmse[monday], pairs[pairs["monday"] == monday])

    return select_week(rmse.idxmin()), select_week(rmse.idxmax())


def _iterate_batches(pairs_by_pollutant: Iterable[VerificationPairs]) -> Iterator[list[VerificationPairs]]:
    batch = []
    for pairs in pairs_by_pollutant:
        if len(pairs.daily):
            batch.append(pairs)
        if sum(len(member.daily) for member in batch) >= BATCH_ROW_COUNT:
            yield batch
            batch = []
    if batch:
        yield batch


def _score_pollutants(batch: list[VerificationPairs], alert_probability: float) -> Scorecard:
    daily = pd.concat([pairs.daily for pairs in batch], ignore_index=True)
    exceedance = pd.concat([pairs.exceedance for pairs in batch], ignore_index=True)
    distribution = InterpolatedDistribution.from_quantiles(daily)
    crps = compute_crps(distribution.compute_quantile, daily["observed"].to_numpy())
    daily = daily.assign(season=get_season(daily["day"]), crps=crps)
    top_day_pairs = pd.concat([_add_top_day_probability(pairs.daily) for pairs in batch], ignore_index=True)
    comparisons = _concatenate_comparisons([_compute_comparisons(pairs, alert_probability) for pairs in batch])

    def add_crps_scores(scores: pd.DataFrame, key: list[str]) -> pd.DataFrame:
        return scores.merge(compute_crps_scores(daily, key), on=key)

    station_key, season_key = [*LEAD_KEY, "station"], [*LEAD_KEY, "season"]
    station_scores = compute_continuous_scores(daily, station_key, with_intervals=True)
    season_scores = compute_continuous_scores(daily, season_key, with_intervals=True)
    tables = {
        "scores": add_crps_scores(compute_scores_by_lead(daily, station_scores), LEAD_KEY),
        "scores_by_station": add_crps_scores(station_scores, station_key),
        "scores_by_season": add_crps_scores(season_scores, season_key),
        "alert_scores": _compute_alert_scores(exceedance),
        "alert_scores_by_station": compute_categorical_scores(exceedance, [*THRESHOLD_KEY, "station"]),
        "top_day_scores": compute_top_day_scores(top_day_pairs, LEAD_KEY, alert_probability),
        **comparisons._asdict(),
        "target_plot": compute_target_coordinates(daily),
        "served_by": count_served_models(daily),
    }
    ranks = {pollutant: rank for rank, pollutant in enumerate(daily["pollutant"].unique())}
    for name, table in tables.items():
        tables[name] = table.sort_values("pollutant", key=lambda names: names.map(ranks), kind="stable")
    report_lead_pairs = [
        pairs.exceedance[pairs.exceedance["lead_day"] == select_report_lead(pairs.daily)] for pairs in batch
    ]
    notes = [note for pairs in batch for note in pairs.reference_notes]
    return Scorecard(daily, pd.concat(report_lead_pairs), tables, notes)


def _add_top_day_probability(daily_pairs: pd.DataFrame) -> pd.DataFrame:
    threshold = compute_top_day_threshold(daily_pairs)
    probability = InterpolatedDistribution.from_quantiles(daily_pairs).compute_exceedance_probability(threshold)
    return daily_pairs.assign(threshold=threshold, probability=probability)


def _compute_comparisons(pairs: VerificationPairs, alert_probability: float) -> ComparisonTables:
    daily = pairs.daily.reset_index(drop=True)
    references = [*pairs.references, *list_internal_references(daily, [other.name for other in pairs.references])]
    results = []
    for statistic in dict.fromkeys(reference.statistic for reference in references):
        rows, exceedance = daily, pairs.exceedance
        if pairs.peak_pairs is not None and statistic != daily["statistic"].iloc[0]:
            rows = pairs.peak_pairs[pairs.peak_pairs["statistic"] == statistic].reset_index(drop=True)
            exceedance = exceedance.head(0)
        if len(rows):
            selected = [reference for reference in references if reference.statistic == statistic]
            results.append(compare_with_references(rows, exceedance, selected, alert_probability))
    return _concatenate_comparisons(results)


def _concatenate_comparisons(results: list[ComparisonTables]) -> ComparisonTables:
    return ComparisonTables(*(pd.concat(tables, ignore_index=True) for tables in zip(*results, strict=True)))


def _compute_alert_scores(exceedance_pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the scores by lead and threshold.

    The columns that end in `_shared` and `_persistence` score the model and persistence on the days that have both.
    """
    scores = compute_categorical_scores(exceedance_pairs, THRESHOLD_KEY, with_intervals=True)
    shared_pairs = exceedance_pairs.dropna(subset="persistence")
    for suffix, alert_column in (("_shared", "alert"), ("_persistence", "persistence_alert")):
        shared_scores = compute_categorical_scores(shared_pairs.assign(alert=shared_pairs[alert_column]), THRESHOLD_KEY)
        columns = [*THRESHOLD_KEY, "recall", "false_alarm_ratio"]
        scores = scores.merge(shared_scores[columns], how="left", on=THRESHOLD_KEY, suffixes=("", suffix))
    return scores
