"""The charts of the verification report."""

import numpy as np
import pandas as pd

from airwarden.verification.categorical import compute_reliability
from airwarden.verification.continuous import compute_fairmode_percentile
from airwarden.verification.scorecard import ScoredWeek
from reports.vector_chart import PLOT_WIDTH, Axis, VectorChart, compute_limits, create_axis, get_series_color

DIAGRAM_HEIGHT = 200
# A point on the reliability diagram needs this many forecasts.
MIN_PAIRS_PER_BIN = 10
MIN_SHOWN_SKILL_BOUND = -1
CSI_CONTOUR_LEVELS = (0.2, 0.4, 0.6, 0.8)
MIN_TARGET_RADIUS = 1.3
WEEKDAY_LABELS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
# By score column, the panel's title and the value of its reference line.
LEAD_SCORES = {
    "skill_persistence": ("Skill against persistence", 0),
    "skill_climatology": ("Skill against climatology", 0),
    "coverage": ("Share inside q10–q90", 0.8),
}

Charts = dict[str, VectorChart]  # by their alternative text


def plot_skill_by_lead(scores: pd.DataFrame) -> Charts:
    lead_axis = create_lead_axis(scores["lead_day"], scores["lead_day"].unique().tolist(), "Lead, days")
    rows_by_model = list(scores.groupby("model"))
    charts: Charts = {}
    for column, (title, reference_value) in LEAD_SCORES.items():
        bounds = _select_bounds(scores, column)
        chart = VectorChart(title, lead_axis, create_score_axis(scores[column], reference_value, *bounds))
        for index, (model, rows) in enumerate(rows_by_model):
            if bounds:
                low, high = _select_bounds(rows, column)
                chart.add_band(rows["lead_day"], low, high, get_series_color(index))
            chart.add_series(rows["lead_day"], rows[column], get_series_color(index), "" if charts else model)
        chart.add_level("reference", reference_value)
        charts[f"{title}, by lead"] = chart
    return charts


def plot_target(points: pd.DataFrame) -> Charts:
    """Draw FAIRMODE's forecast target plot from the rows of `compute_target_coordinates` at one lead."""
    if points.empty:
        return {}
    _, radius = compute_limits(points[["x", "y"]].abs(), [-1, MIN_TARGET_RADIUS])
    x_axis = create_axis(-radius, radius, "Centred RMSE ÷ RMSEp\n← more misses · more false alarms →")
    y_axis = x_axis._replace(title="Bias ÷ RMSEp")
    chart = VectorChart("FAIRMODE target, a point per station", x_axis, y_axis, PLOT_WIDTH, has_grid=False)
    angles = np.linspace(0, 2 * np.pi, 73)
    chart.add_mark("target", np.cos(angles), np.sin(angles))
    chart.add_mark("guide", [-radius, radius, np.nan, 0, 0], [0, 0, np.nan, -radius, radius], "muted")
    for index, (model, rows) in enumerate(points.groupby("model")):
        inside_count, network_mqi = (rows["mqi_f"] <= 1).sum(), compute_fairmode_percentile(rows["mqi_f"])
        label = f"{model}: {inside_count} of {len(rows)} inside, MQIf {network_mqi:.2f}"
        chart.add_mark("dots", rows["x"], rows["y"], get_series_color(index), label)
    return {"FAIRMODE forecast target plot": chart}


def plot_alert_diagrams(exceedance_pairs: pd.DataFrame, alert_scores: pd.DataFrame) -> Charts:
    return {
        "Reliability diagram": _plot_reliability(exceedance_pairs),
        "Performance diagram": _plot_performance(alert_scores),
    }


def plot_weeks(best_week: ScoredWeek, worst_week: ScoredWeek) -> Charts:
    """Plot the station mean of the forecasts and observations in each week."""
    return {
        f"{rank_label} week: forecast and measured values": _plot_week(rank_label, week)
        for rank_label, week in (("Best", best_week), ("Worst", worst_week))
    }


def create_lead_axis(leads: pd.Series, labeled_leads: list[int], title: str) -> Axis:
    return Axis(*compute_limits(leads, labeled_leads), {lead: str(lead) for lead in labeled_leads}, title)


def create_score_axis(scores: pd.Series, reference_value: float, *bounds: pd.Series) -> Axis:
    """The axis of the column `coverage` always has the same upper part, so that charts can be compared."""
    low, high = compute_limits(scores, reference_value, *bounds)
    return create_axis(min(0.6, low), 1.02) if scores.name == "coverage" else create_axis(low, high)


def _select_bounds(scores: pd.DataFrame, column: str) -> list[pd.Series]:
    """Return the ends of the interval of `column`, or nothing if it has none."""
    if f"{column}_low" not in scores:
        return []
    return [scores[f"{column}_low"].clip(lower=MIN_SHOWN_SKILL_BOUND), scores[f"{column}_high"]]


def _plot_reliability(exceedance_pairs: pd.DataFrame) -> VectorChart:
    axes = create_axis(0, 1, "Forecast probability"), create_axis(0, 1, "How often it happened")
    chart = VectorChart("Reliability, all levels together", *axes, DIAGRAM_HEIGHT)
    chart.add_mark("reference", [0, 1], [0, 1])
    for index, (model, pairs) in enumerate(exceedance_pairs.groupby("model")):
        bins = compute_reliability(pairs)
        bins = bins[bins["n"] >= MIN_PAIRS_PER_BIN]
        chart.add_series(bins["probability"], bins["frequency"], get_series_color(index), model)
    return chart


def _plot_performance(alert_scores: pd.DataFrame) -> VectorChart:
    axes = create_axis(0, 1, "Precision (1 − false alarm ratio)"), create_axis(0, 1, "Recall")
    chart = VectorChart("Performance, a point per level", *axes, DIAGRAM_HEIGHT, has_grid=False)
    for csi in CSI_CONTOUR_LEVELS:
        precision = np.geomspace(csi, 1, 30)
        chart.add_mark("guide", precision, 1 / (1 / csi + 1 - 1 / precision), "muted")
    for csi in CSI_CONTOUR_LEVELS[:-1]:
        chart.add_annotation(csi, 1, f"CSI {csi}", "muted")
    for index, (_, scores) in enumerate(alert_scores.groupby("model")):
        points, color = scores[["precision", "recall", "threshold"]].dropna(), get_series_color(index)
        chart.add_mark("dots", points["precision"], points["recall"], color)
        if index == 0:
            for precision_value, recall, threshold in points.to_numpy():
                chart.add_annotation(precision_value, recall, f"{threshold:,g}", color)
    return chart


def _plot_week(rank_label: str, week: ScoredWeek) -> VectorChart:
    weekdays = range(len(WEEKDAY_LABELS))
    by_weekday = week.daily_pairs.groupby(week.daily_pairs["day"].dt.day_of_week)
    means = by_weekday[["observed", "value", "q10", "q90"]].mean().reindex(weekdays)
    chart = VectorChart(
        f"{rank_label}: from {week.monday:%d %b %Y}, RMSE {week.rmse:,.1f}",
        Axis(*compute_limits(weekdays), dict(enumerate(WEEKDAY_LABELS))),
        create_axis(0, compute_limits(means, 0)[1], "µg/m³"),
    )
    chart.add_band(weekdays, means["q10"], means["q90"], get_series_color(0), "q10–q90")
    chart.add_series(weekdays, means["value"], get_series_color(0), "Forecast")
    chart.add_series(weekdays, means["observed"], "dark", "Measured")
    return chart
