"""The time of each command and deployment on real networks, beside the release."""

import sys
from collections.abc import Callable, Iterator
from itertools import product
from math import inf
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.live_sites import RECORDINGS, LiveSite, create_live_site
from benchmarks.service import run_service
from benchmarks.timing import AIRWARDEN, PROGRAMS, add_past_issues, measure_command
from tests.mailbox import run_smtp_server

Timings = Iterator[tuple[str, float]]
Scenario = Callable[[Path, LiveSite], Timings]
QUICK_COMMAND_REPEATS = 5


def benchmark_cycle(series_directory: Path, work_directory: Path) -> None:
    compare_programs(series_directory, work_directory, "2 stations", [time_run])
    compare_programs(series_directory, work_directory, "12 stations", [time_daily_deployments])


def benchmark_large_cycle(series_directory: Path, work_directory: Path) -> None:
    compare_programs(series_directory, work_directory, "120 stations", [time_daily_deployments])


def benchmark_commands(series_directory: Path, work_directory: Path) -> None:
    scenarios = [time_daily_deployments, time_commands, time_quick_commands, time_upkeep_deployments]
    for recording_name in ("ontario", "india", "france"):
        compare_programs(series_directory, work_directory, recording_name, scenarios)


def compare_programs(
    series_directory: Path, work_directory: Path, recording_name: str, scenarios: list[Scenario]
) -> None:
    """Print the timings of `scenarios`, which must mail today's bulletin without fitting a model."""
    recording = RECORDINGS[recording_name](series_directory)
    seconds = {}
    for version, program in PROGRAMS.items():
        with pytest.MonkeyPatch.context() as monkeypatch, run_smtp_server(monkeypatch, ["duty@example.org"]) as mailbox:
            monkeypatch.setenv("AIRWARDEN_SOURCES__FILES__FOLDER", "inbox")
            site = create_live_site(program, work_directory / version / recording_name, recording, pending_hour_count=2)
            seconds[version] = dict(time_preparation(program, site))
            model_paths = set(site.directory.glob("models/*/*"))
            for scenario in scenarios:
                seconds[version].update(scenario(program, site))
            if not mailbox.messages or set(site.directory.glob("models/*/*")) != model_paths:
                raise RuntimeError(f"{version} mailed no bulletin, or fitted a model, for {recording_name}")
    table = pd.DataFrame(seconds).round(1).to_string(na_rep="")
    print(f"{recording_name}, seconds\n{table}", flush=True)


def time_command(program: Path, site_directory: Path, *arguments: str) -> float:
    return measure_command(program, *arguments, cwd=site_directory).seconds


def time_preparation(program: Path, site: LiveSite) -> Timings:
    """Fit and issue yesterday, and leave the site with 90 days of issues to score and a new hour to fetch."""
    yield "ingest", time_command(program, site.directory, "ingest", "files")
    yield "refit, the first", time_command(program, site.directory, "refit", "--as-of", site.format_time(1))
    yield "forecast", time_command(program, site.directory, "forecast", "--as-of", site.format_time(1))
    yield "bulletin", time_command(program, site.directory, "bulletin", "--as-of", site.format_time(1))
    add_past_issues(site.directory)
    yield "compact", time_command(program, site.directory, "compact")
    site.deliver_next_hour()


def time_run(program: Path, site: LiveSite) -> Timings:
    """This is the site's first run, so it also creates Prefect's database."""
    yield "run", time_command(program, site.directory, "run", "--as-of", site.format_time(0))


def time_daily_deployments(program: Path, site: LiveSite) -> Timings:
    with run_service(program) as service:
        yield "deployment daily-cycle", service.measure_run("daily-cycle", site.directory)
        site.deliver_next_hour()
        yield "deployment hourly-ingest", service.measure_run("hourly-ingest", site.directory)


def time_commands(program: Path, site: LiveSite) -> Timings:
    week_options = "--from", site.format_day(16), "--to", site.format_day(10)
    commands = {
        "replay": ["replay", "--as-of", site.format_time(0)],
        "validate": ["validate"],
        "verify": ["verify"],
        "amend": ["amend", "--author", "Duty forecaster", "--reason", "A fire", "--note", "Smoke until noon."],
        "alerts": ["alerts"],
        "backtest, a week of PM2.5": ["backtest", *week_options, "--pollutant", "pm25", "--out", "out"],
        "backup": ["backup", f"{site.directory} backup"],
    }
    if program == AIRWARDEN:
        commands |= {"nowcast": ["nowcast"], "rehearse, a week": ["rehearse", *week_options, "--out", "out"]}
    for name, arguments in commands.items():
        yield name, time_command(program, site.directory, *arguments)


def time_quick_commands(program: Path, site: LiveSite) -> Timings:
    """The quickest of several runs, interleaved so that a change in the machine's load affects all equally."""
    commands = {
        "python: import pandas": [sys.executable, "-c", "import pandas"],
        "--help": [program, "--help"],
        "status": ["sh", "-c", f"'{program}' status; test $? -lt 3"],
        "sql, the last hours": [program, "sql", f"FROM observations WHERE time > '{site.format_time(1)}'"],
        "sql, a day of `daily`": [program, "sql", f"FROM daily WHERE day = '{site.format_day(30)}'"],
    }
    seconds = dict.fromkeys(commands, inf)
    for _, name in product(range(QUICK_COMMAND_REPEATS), commands):
        seconds[name] = min(seconds[name], measure_command(*commands[name], cwd=site.directory).seconds)
    yield from seconds.items()


def time_upkeep_deployments(program: Path, site: LiveSite) -> Timings:
    day = site.format_day(30)
    with run_service(program) as service:
        for name in ("weekly-refit", "daily-verification", "clean-up"):
            yield f"deployment {name}", service.measure_run(name, site.directory)
        yield "deployment backfill, a day", service.measure_run("backfill", site.directory, first=day, last=day)
