import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from airwarden.domain.clock import HOUR
from airwarden.domain.degradation import collect_degradations
from storage.site import open_site
from tasks.ingestion.refresh_flags import ensure_current_flags, has_outdated_flags
from tests.helpers import MORNING, append_settings, ingest_table, run_airwarden, run_query

RELEASED_SITE_ARCHIVE = Path(__file__).parents[2] / "storage/formats/1.zip"
OBSOLETE_FLAG_QUERY = "SELECT count() FROM observations WHERE flag = 'departure'"


@pytest.fixture
def released_site(tmp_path):
    """A site that a release with earlier rules wrote, plus flags on 24 readings that the current rules accept."""
    shutil.unpack_archive(RELEASED_SITE_ARCHIVE, tmp_path)
    site = open_site(tmp_path)
    row = {"station": "Harbour", "variable": "pm25", "flag": "departure", "available_at": MORNING}
    with site.warehouse.begin_commit() as commit:
        commit.append_rows("flags", [row | {"time": MORNING - age * HOUR} for age in range(1, 25)])
    assert count_obsolete_flags(site) == 24
    return site


def count_obsolete_flags(site):
    return run_query(site, OBSOLETE_FLAG_QUERY).iloc[0, 0]


def test_ensure_current_flags_recomputes_released_site_once(released_site):
    ensure_current_flags(released_site)
    assert count_obsolete_flags(released_site) == 0
    manifest = released_site.warehouse.read_manifest()
    ensure_current_flags(released_site)
    assert released_site.warehouse.read_manifest() == manifest


def test_ensure_current_flags_records_degradation_when_site_is_read_only(released_site, monkeypatch):
    def deny_write(*arguments):
        raise PermissionError("Read-only file system")

    monkeypatch.setattr("storage.site.Site.get_lock", deny_write)  # file modes would not restrict the root user
    with collect_degradations() as degradations:
        ensure_current_flags(released_site)
    [degradation] = degradations
    assert "may be outdated" in degradation.fallback
    assert "Read-only file system" in degradation.cause
    assert count_obsolete_flags(released_site) == 24


def test_flags_are_outdated_only_with_readings_and_changed_settings(site):
    assert not has_outdated_flags(site)
    ingest_table(site, "time,station,o3\n2025-12-10 00:00,A,1\n")
    assert not has_outdated_flags(site)
    assert has_outdated_flags(append_settings(site, '[areas]\nValley = ["A"]\n'))


@pytest.mark.parametrize("has_readings", [False, True])
def test_ensure_current_flags_imports_no_array_library_when_flags_are_current(site, has_readings):
    if has_readings:
        ingest_table(site, "time,station,o3\n2025-12-10 00:00,A,1\n")
    script = """
import sys
from pathlib import Path
from storage.site import open_site
from tasks.ingestion.refresh_flags import ensure_current_flags
ensure_current_flags(open_site(Path(sys.argv[1])))
print(sorted({"numpy", "pandas", "pyarrow"} & sys.modules.keys()))
"""
    process = subprocess.run([sys.executable, "-c", script, site.root], capture_output=True, text=True, check=True)
    assert (process.stdout, process.stderr) == ("[]\n", "")


def test_sql_command_reads_current_flags_of_released_site(released_site):
    process = run_airwarden("sql", OBSOLETE_FLAG_QUERY, cwd=released_site.root)
    assert process.stdout.splitlines() == ["count_star()", "0"]
    assert "Recomputing the fault flags" in process.stderr
