"""The report and the console summary of the nowcast's scores."""

import pandas as pd

from airwarden.domain.variables import get_label
from airwarden.verification.bootstrap import MIN_INTERVAL_DAYS
from airwarden.verification.comparison import classify_interval
from airwarden.verification.nowcast import compute_nowcast_scores
from reports.rendering import ReportHeading, render_report_files
from reports.vector_chart import VectorChart, get_series_color
from reports.verification.charts import Charts, create_lead_axis, create_score_axis
from reports.verification.phrases import format_error_ratios, format_pollutants, format_ranges
from reports.verification.summary import format_intervals
from reports.verification.verdict import OBSERVED_WEATHER_SENTENCE, Verdict, describe_period, describe_too_few_days
from reports.verification.weak_points import describe_low_coverage

SUMMARY_LEAD_HOURS = [1, 3, 6, 12, 24]
NOMINAL_COVERAGE = 0.8
OUTCOME_CLAIMS = {
    "worse": "was less accurate than",
    "better": "was more accurate than",
    "indistinguishable": "cannot be told apart from",
    "too few days": "has too few days to be compared with",
}


def render_nowcast_report(heading: ReportHeading, sums: pd.DataFrame) -> dict[str, bytes]:
    """Return `report.html` and `scores.csv`, from the rows of `sum_nowcast_errors`."""
    scores = compute_nowcast_scores(sums.sort_values("lead_hour", kind="stable"), ["pollutant", "lead_hour"])
    totals = compute_nowcast_scores(sums, ["pollutant"])
    by_pollutant = {pollutant: scores[scores["pollutant"] == pollutant] for pollutant in totals["pollutant"]}
    return render_report_files(
        "nowcast_skill.html",
        heading,
        {"scores": pd.concat(by_pollutant.values()).assign(weather=heading.weather)},
        totals=totals,
        by_pollutant=by_pollutant,
        verdict=_build_verdict(totals, scores, heading.weather),
        lead_charts=_plot_scores_by_lead(scores, by_pollutant),
    )


def format_nowcast_summary(sums: pd.DataFrame, weather_mode: str) -> str:
    totals = compute_nowcast_scores(sums, ["pollutant"])
    by_lead = compute_nowcast_scores(sums, ["pollutant", "lead_hour"])
    verdict = _build_verdict(totals, by_lead, weather_mode)
    totals = totals.assign(rmse_ratio=format_intervals(totals, "rmse_ratio", "low", "high")).set_index("pollutant")
    ratios = by_lead.pivot(index="pollutant", columns="lead_hour", values="rmse_ratio")
    rows = totals[["n", "mae", "rmse", "coverage", "rmse_ratio"]].join(
        ratios.reindex(columns=SUMMARY_LEAD_HOURS).add_prefix("at_").add_suffix("h")
    )
    table = rows.reset_index().to_string(index=False, float_format="{:.2f}".format, na_rep="–")
    caption = f"Nowcast, leads 1 to 24 hours, weather case {weather_mode}. A ratio is RMSE ÷ persistence's RMSE."
    return f"{verdict.format_text()}\n\n{caption}\n{table}"


def _build_verdict(totals: pd.DataFrame, by_lead: pd.DataFrame, weather_mode: str) -> Verdict:
    day_count = totals["days"].max()
    headline, weak_points = [], []
    if day_count < MIN_INTERVAL_DAYS:
        headline.append(describe_too_few_days(day_count))
    for outcome, claim in OUTCOME_CLAIMS.items() if day_count >= MIN_INTERVAL_DAYS else ():
        if len(rows := _select_outcome(totals, outcome)):
            subject = "It" if headline else "Over the next 24 hours, the nowcast"
            pollutants = format_pollutants(rows["pollutant"])
            headline.append(f"{subject} {claim} the newest reading for {pollutants} ({format_error_ratios(rows)}).")
        if outcome in ("worse", "indistinguishable") and len(rows := _select_outcome(by_lead, outcome)):
            clauses = (
                f"{format_ranges(hours)} h ahead for {get_label(pollutant)}"
                for pollutant, hours in rows.groupby("pollutant", sort=False)["lead_hour"]
            )
            weak_points.append(f"It {claim} the newest reading {'; '.join(clauses)}.")
    if weather_mode == "observed":
        headline.append(OBSERVED_WEATHER_SENTENCE)
    if day_count >= MIN_INTERVAL_DAYS:
        weak_points += describe_low_coverage(by_lead, "lead_hour")
    return Verdict(" ".join(headline), weak_points=weak_points, limits=[describe_period(day_count)])


def _select_outcome(scores: pd.DataFrame, outcome: str) -> pd.DataFrame:
    return scores[[outcome == classify_interval(*bounds) for bounds in scores[["low", "high"]].to_numpy()]]


def _plot_scores_by_lead(scores: pd.DataFrame, scores_by_pollutant: dict[str, pd.DataFrame]) -> Charts:
    lead_axis = create_lead_axis(scores["lead_hour"], SUMMARY_LEAD_HOURS, "Lead, hours")
    charts = {}
    curves = (("rmse_ratio", "RMSE ÷ persistence", 1), ("coverage", "Share inside q10–q90", NOMINAL_COVERAGE))
    for column, title, reference_value in curves:
        chart = VectorChart(title, lead_axis, create_score_axis(scores[column], reference_value))
        for index, (pollutant, rows) in enumerate(scores_by_pollutant.items()):
            chart.add_series(rows["lead_hour"], rows[column], get_series_color(index), get_label(pollutant))
        chart.add_level("reference", reference_value)
        charts[f"{title}, by lead"] = chart
    return charts
