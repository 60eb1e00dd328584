"""In-memory DuckDB connections whose views are created when a statement first names them.

Starting DuckDB and binding every view would cost far more than most queries. So a process has one instance, in which
each snapshot is a catalog.
"""

import re
import uuid
import weakref
from collections.abc import Callable
from functools import cache
from itertools import takewhile
from threading import RLock
from typing import Any, Self

import duckdb

Connection = duckdb.DuckDBPyConnection
# A CREATE statement, or a function that builds it with the help of queries.
type Definition = str | Callable[[Database], str]

# A word that is no object's name, such as a column's, at worst creates a view that is not used.
_NAME_PATTERN = re.compile(r"(?:stored\.)?\w+")


def open_memory_database() -> Connection:
    """Start an instance of DuckDB."""
    instance = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    return instance.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")


_get_shared_instance = cache(open_memory_database)


class Catalog:
    """A namespace with the schemas `main` and `stored`. It is dropped when its last connection is released.

    Args:
        definitions: By name, as `daily` or `stored.readings`.
        instance: Default: the one that this process shares.
    """

    def __init__(self, definitions: dict[str, Definition], instance: Connection | None = None) -> None:
        self.pending_definitions = definitions
        self.lock = RLock()
        self._instance = instance = instance or _get_shared_instance()
        self._name = name = f"snapshot_{uuid.uuid4().hex}"
        instance.cursor().execute(f"ATTACH ':memory:' AS {name}; CREATE SCHEMA {name}.stored")
        weakref.finalize(self, lambda: instance.cursor().execute(f"DETACH {name}")).atexit = False

    def connect(self) -> Connection:
        connection = self._instance.cursor().execute(f"USE {self._name}; SET enable_progress_bar = false")
        _catalogs_in_use[connection] = self  # a relation keeps its connection, and so this catalog, alive
        return connection


_catalogs_in_use: weakref.WeakKeyDictionary[Connection, Catalog] = weakref.WeakKeyDictionary()


class Database:
    """A connection to a catalog. Its temporary tables and registered objects are its own."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._connection = catalog.connect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def define_object(self, name: str, definition: Definition) -> None:
        """`definition` may name any object that was defined before it."""
        self._catalog.pending_definitions[name] = definition

    def create_all_objects(self) -> Connection:
        """Return the plain connection, for a statement that may reach an object without naming it."""
        self._create_named_objects(" ".join(self._catalog.pending_definitions))
        return self._connection

    def execute(self, sql: str, parameters: object = None) -> Connection:
        self._create_named_objects(sql)
        return self._connection.execute(sql, parameters)

    def sql(self, sql: str, params: object = None) -> duckdb.DuckDBPyRelation:
        self._create_named_objects(sql)
        return self._connection.sql(sql, params=params)

    def register(self, name: str, rows: Any) -> None:
        self._connection.register(name, rows)

    def unregister(self, name: str) -> None:
        self._connection.unregister(name)

    def _create_named_objects(self, sql: str, dependent: str | None = None) -> None:
        """If `sql` defines `dependent`, only earlier objects are considered, so that no word can cause a cycle."""
        words = set(_NAME_PATTERN.findall(sql))
        pending = self._catalog.pending_definitions
        with self._catalog.lock:
            for name in takewhile(lambda name: name != dependent, list(pending)):
                if name in words and (definition := pending.get(name)):
                    statement = definition if isinstance(definition, str) else definition(self)
                    self._create_named_objects(statement, name)
                    self._connection.execute(statement)
                    del pending[name]
