from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from storage.views import open_views, run_user_query
from storage.warehouse.database import Catalog, Database, open_memory_database
from tests.helpers import ingest_table


def define_views():
    return {
        "stored.first": "CREATE VIEW stored.first AS SELECT 'second' AS word",
        "unused": "CREATE VIEW unused AS FROM missing_table",
        "second": lambda db: f"CREATE VIEW second AS SELECT *, {len(db.sql('FROM range(2)'))} FROM stored.first",
    }


def test_statement_creates_only_the_objects_that_it_names_and_their_dependencies():
    db = Database(Catalog(define_views()))
    assert db.sql("FROM stored.first").fetchall() == [("second",)]
    assert db.execute("FROM second").fetchall() == [("second", 2)]
    for _ in range(2):
        with pytest.raises(duckdb.CatalogException, match="missing_table"):
            db.execute("FROM unused")


def test_catalog_is_dropped_with_its_last_connection_or_relation():
    instance = open_memory_database()
    query = "SELECT count(*) FROM duckdb_databases() WHERE database_name LIKE 'snapshot%'"
    relation = Database(Catalog(define_views(), instance)).sql("FROM second")
    assert relation.fetchall() == [("second", 2)]
    assert instance.sql(query).fetchall() == [(1,)]
    del relation
    assert instance.sql(query).fetchall() == [(0,)]


def test_threads_share_a_catalog():
    catalog = Catalog(define_views())
    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(lambda _: Database(catalog).sql("FROM second").fetchall(), range(32)))
    assert results == [[("second", 2)]] * 32


def test_view_that_is_first_named_after_a_commit_does_not_include_it(site):
    ingest_table(site, "time,station,o3\n2025-12-10 05:00,A,9\n")
    with open_views(site.warehouse, site.settings) as earlier:
        ingest_table(site, "time,station,o3\n2025-12-10 06:00,A,11\n")
        assert earlier.sql("SELECT value FROM observations").fetchall() == [(9,)]
    assert run_user_query(site.warehouse, site.settings, "SELECT sum(value) FROM observations").fetchall() == [(20,)]


def test_user_query_leaves_other_snapshots_unrestricted(site, tmp_path):
    run_user_query(site.warehouse, site.settings, "SELECT 1")
    path = tmp_path / "values.csv"
    path.write_text("value\n3\n")
    assert site.warehouse.open_snapshot().execute("FROM read_csv(?)", [str(path)]).fetchall() == [(3,)]
