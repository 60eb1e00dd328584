"""The commands that evaluate forecasts and warnings: verify, backtest and rehearse."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

from airwarden.domain.errors import InsufficientDataError
from airwarden.domain.jobs import Deployment
from cli.common import (
    AsOfOption,
    PollutantOption,
    SiteOption,
    create_executor,
    get_current_time,
    parse_date,
    parse_pollutants,
    resolve_as_of,
    resolve_incidents,
    resolve_site,
    show_progress,
)


def verify_site(
    as_of: AsOfOption = None,
    days: Annotated[int, typer.Option(min=1, max=36_500, help="Score the issues of this many days.")] = 90,
    output_directory: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Default: the site's verification directory.")
    ] = None,
    site: SiteOption = None,
) -> None:
    """Score the forecasts that were issued on time."""
    current_site = resolve_site(site)
    with show_progress("Scoring"):
        from reports.nowcast_skill import format_nowcast_summary
        from reports.verification.summary import format_score_summary
        from tasks.forecasting.nowcast import verify_nowcasts
        from tasks.forecasting.verify import verify_forecasts

        end = resolve_as_of(current_site, as_of)
        result = verify_forecasts(current_site, end, days, output_directory)
        nowcast_result = verify_nowcasts(current_site, end, days, output_directory)
    resolve_incidents(current_site, Deployment.DAILY_VERIFICATION)
    if nowcast_result:
        print(format_nowcast_summary(nowcast_result.error_sums, "as-issued"))
        print(nowcast_result.report_path.resolve(), end="\n\n")
    if result:
        print(format_score_summary(result.scorecard, "as-issued"))
        print(result.report_path.resolve())
    else:
        print(f"Nothing to score: no daily forecast issued on time in those {days} days has a measured day yet.")
        print("Late issues are not verified. `airwarden backtest` scores a past period.")


def backtest_period(
    first_day: Annotated[str, typer.Option("--from", metavar="DATE", help="The first issue day.")],
    last_day: Annotated[str, typer.Option("--to", metavar="DATE", help="The last issue day.")],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="Where the forecasts, scores and report go.")
    ],
    pollutant: PollutantOption = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeatable. Default: the site's model.")
    ] = None,
    regime: Annotated[Literal["refit", "frozen"] | None, typer.Option(help="Default: the site's.")] = None,
    correction: Annotated[
        Literal["none", "ewma", "weekly-ewma", "kalman"] | None,
        typer.Option(help="ewma is daily. Default: kalman when frozen, else none."),
    ] = None,
    weather: Annotated[
        Literal["none", "as-issued", "observed"],
        typer.Option(help="What the models know of the coming weather."),
    ] = "as-issued",
    compare: Annotated[
        bool, typer.Option("--compare", help="Report every regime and correction side by side.")
    ] = False,
    nowcast: Annotated[
        bool, typer.Option("--nowcast", help="Issue every hour, for the next 24 hours, instead of once a day.")
    ] = False,
    site: SiteOption = None,
) -> None:
    """Forecast past days from what was known then, and score them."""
    current_site = resolve_site(site)
    with show_progress("Reading the warehouse"):
        from reports.nowcast_skill import format_nowcast_summary
        from reports.verification.report import REPORT_PAGE_NAME
        from reports.verification.summary import format_score_summary
        from tasks.forecasting.backtest import BacktestOptions, run_backtest
        from tasks.forecasting.nowcast_backtest import run_nowcast_backtest
        from tasks.forecasting.parallel import open_backtest_executor

        options = BacktestOptions(
            first_day=parse_date(first_day),
            last_day=parse_date(last_day),
            pollutants=tuple(parse_pollutants(pollutant)),
            models=tuple(name.lower() for name in model or ()),
            regime=regime,
            correction=correction,
            weather_mode=weather,
            compare_regimes=compare,
        )
        with open_backtest_executor(current_site, (options.last_day - options.first_day).days + 1) as local_executor:
            executor = create_executor(current_site, local_executor)
            arguments = (current_site, options, output_directory, get_current_time(), executor)
            if nowcast:
                error_sums, weather_mode = run_nowcast_backtest(*arguments)
                summary = format_nowcast_summary(error_sums, weather_mode) if len(error_sums) else None
            else:
                scorecard, weather_mode = run_backtest(*arguments)
                summary = format_score_summary(scorecard, weather_mode) if scorecard else None
    if summary is None:
        raise InsufficientDataError(
            f"The forecasts are in {output_directory}, but none of their days was measured, so there is no report."
        )
    print(summary)
    print((output_directory / REPORT_PAGE_NAME).resolve())


def rehearse_period(
    first_day: Annotated[str, typer.Option("--from", metavar="DATE", help="The first day.")],
    last_day: Annotated[str, typer.Option("--to", metavar="DATE", help="The last day.")],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="Where messages.csv and the report go.")
    ],
    site: SiteOption = None,
) -> None:
    """Show the mail that each list would have had over a past period. Issues and mails nothing."""
    with show_progress("Reading the warehouse"):
        from tasks.publishing.rehearse import run_rehearsal

        messages = run_rehearsal(
            resolve_site(site), parse_date(first_day), parse_date(last_day), output_directory, get_current_time()
        )
    network_messages = [message for message in messages if not message.list_name]
    counts = Counter(message.kind for message in network_messages)
    headed_count = sum(message.kind == "bulletin" and message.level > 0 for message in network_messages)
    print(f"For the whole network: bulletins {counts['bulletin']}, of which headed as an alert {headed_count}.")
    print(f"Between bulletins: alerts {counts['alert']}, all-clears {counts['all-clear']}, closed {counts['closed']}.")
    print((output_directory / "report.html").resolve())
