"""Rendering a scorecard as an HTML page and CSV files."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from airwarden.domain.standards import STATISTIC_LABELS, WHO
from airwarden.domain.variables import POLLUTANTS
from airwarden.verification.reference_scores import LEADING_COLUMNS
from airwarden.verification.scorecard import Scorecard, find_extreme_weeks, select_report_lead, select_report_model
from reports.rendering import ReportHeading, render_csv, render_template
from reports.verification.charts import plot_alert_diagrams, plot_skill_by_lead, plot_target, plot_weeks
from reports.verification.evidence import select_nearest_lead
from reports.verification.sections import ScoreSection
from reports.verification.verdict import build_verdict

REPORT_PAGE_NAME = "report.html"
# The tables of which the page shows the rows at one lead.
TABLES_AT_LEAD = ("alert_scores", "scores_by_season", "scores_by_station", "target_plot")
# Short words, since a table cell is about 80 px wide on a phone.
OUTCOME_LABELS = {"indistinguishable": "no clear difference"}


@dataclass(frozen=True)
class VerificationReport:
    """A self-contained page, and a CSV file for each score table.

    Attributes:
        regimes: For a backtest, the next-day error and duration of each regime.
        member_descriptions: For a backtest, the `pollutant`, `member` and `text` of each member's last fit.
        further_sections: Shown after the pollutants, in this order.
    """

    heading: ReportHeading
    scorecard: Scorecard
    regimes: pd.DataFrame | None = None
    member_descriptions: pd.DataFrame | None = None
    further_sections: Sequence[ScoreSection] = ()

    def render_files(self) -> dict[str, bytes]:
        """Return the files by name."""
        return self._files

    def render_public_files(self, reference_names: Collection[str]) -> dict[str, bytes]:
        """Return the files with no trace of any imported reference that is not in `reference_names`."""
        scorecard = self.scorecard.restrict_references(reference_names)
        changed_tables = {
            name: table for name, table in scorecard.tables.items() if len(table) < len(self._tables[name])
        }
        if not changed_tables and not self.scorecard.reference_notes:
            return self._files
        return self._files | {REPORT_PAGE_NAME: self._render_page(scorecard)} | self._render_tables(changed_tables)

    @cached_property
    def _files(self) -> dict[str, bytes]:
        return {REPORT_PAGE_NAME: self._render_page(self.scorecard)} | self._render_tables(self._tables)

    @cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = self.scorecard.tables | {section.name: section.table for section in self.further_sections}
        return tables if self.regimes is None else tables | {"regimes": self.regimes}

    @cached_property
    def _sections(self) -> list[dict[str, Any]]:
        scored_pollutants = set(self.scorecard.daily_pairs["pollutant"].unique())
        return [_build_section(self.scorecard, name) for name in POLLUTANTS if name in scored_pollutants]

    def _render_page(self, scorecard: Scorecard) -> bytes:
        # The keyword names are the template's variables, on which a site's own skill.html may depend.
        return render_template(
            "skill.html",
            heading=self.heading,
            verdict=build_verdict(scorecard, self.heading.weather),
            days=scorecard.daily_pairs,
            sections=[section | _select_comparisons(scorecard, section) for section in self._sections],
            further_sections=[section for section in self.further_sections if len(section.table)],
            runs=self.regimes,
            csv_names=[f"{name}.csv" for name in self._tables],
            fits=[] if self.member_descriptions is None else self.member_descriptions.to_dict("records"),
        )

    def _render_tables(self, tables: dict[str, pd.DataFrame]) -> dict[str, bytes]:
        return {
            f"{name}.csv": render_csv(table.assign(weather=self.heading.weather), float_format="%.5g")
            for name, table in tables.items()
        }


def _select_comparisons(scorecard: Scorecard, section: dict[str, Any]) -> dict[str, pd.DataFrame]:
    """Return the only variables of a pollutant's section that name references."""
    comparison = scorecard.tables["comparison"]
    comparison = comparison[comparison["pollutant"] == section["pollutant"]].replace({"outcome": OUTCOME_LABELS})
    featured = select_nearest_lead(comparison, section["lead"])
    alerts = featured[LEADING_COLUMNS].merge(scorecard.tables["alert_comparison"]).replace({"outcome": OUTCOME_LABELS})
    return {
        "comparison": featured,
        "comparison_by_lead": comparison,
        "alert_comparison": alerts.query("events + false_alarms + reference_false_alarms > 0"),
    }


def _build_section(scorecard: Scorecard, pollutant: str) -> dict[str, Any]:
    def select_pollutant(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["pollutant"] == pollutant]

    daily_pairs = select_pollutant(scorecard.daily_pairs)
    tables = {name: select_pollutant(scorecard.tables[name]) for name in ("scores", "top_day_scores", *TABLES_AT_LEAD)}
    lead_day = select_report_lead(daily_pairs)
    tables_at_lead = {name: tables[name][tables[name]["lead_day"] == lead_day] for name in TABLES_AT_LEAD}
    first_model = select_report_model(daily_pairs)
    charts = {
        "skill": plot_skill_by_lead(tables["scores"]),
        "target": plot_target(tables_at_lead["target_plot"]),
        "alerts": plot_alert_diagrams(select_pollutant(scorecard.exceedance_pairs), tables_at_lead["alert_scores"]),
    }
    weeks = find_extreme_weeks(
        daily_pairs[(daily_pairs["lead_day"] == lead_day) & (daily_pairs["model"] == first_model)]
    )
    if weeks:
        charts["weeks"] = plot_weeks(*weeks)
    return {
        "pollutant": pollutant,
        "statistic": STATISTIC_LABELS[WHO[pollutant].statistic],
        "lead": lead_day,
        "first_model": first_model,
        "scores": tables["scores"].to_dict("records"),
        "top_days": tables["top_day_scores"].to_dict("records"),
        "at_lead": {name: table.to_dict("records") for name, table in tables_at_lead.items()},
        "charts": charts,
    }
