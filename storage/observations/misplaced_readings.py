"""The readings that a file leaves behind when it is read again with another time zone or stamp."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from storage.observations.file_versions import SERIES_SQL
from storage.observations.readings import KEY_COLUMNS, VALUE_COLUMNS
from storage.warehouse.database import Database
from storage.warehouse.schema import IS_NOT_RETRACTED


class MovedFile(NamedTuple):
    origin: str
    series: str
    first_time: float  # its earlier versions' readings before this epoch second are not examined


def find_misplaced_readings(db: Database, files: Sequence[MovedFile], readings: pa.Table) -> pa.Table:
    """Return a revision for each reading that `files` were the last to give, at a time that `readings` lack.

    It restores the value of another series of files, or else marks the reading as rejected. Only the stations and
    variables of `readings`, which are the files' new content, are examined.
    """
    db.register("moved_files", pa.Table.from_pylist([file._asdict() for file in files]))
    db.register("moved_readings", readings)
    keys, values = ", ".join(KEY_COLUMNS), ", ".join(VALUE_COLUMNS)
    return db.sql(
        f"""
        WITH versions AS (
            SELECT *, {SERIES_SQL} AS series FROM stored.file_versions WHERE {IS_NOT_RETRACTED}
        ), own_spans AS (
            SELECT import_number, greatest(v.first_time, to_timestamp(f.first_time)) AS first_time, last_time
            FROM versions v JOIN moved_files f USING (origin) WHERE last_time IS NOT NULL
        ), given AS (
            SELECT {keys}, {values}, commit FROM stored.readings WHERE source = 'files' AND {IS_NOT_RETRACTED}
            UNION ALL SELECT {keys}, {values}, commit FROM stored.file_readings WHERE {IS_NOT_RETRACTED}
        ), absent AS (
            SELECT {keys}, max(commit) AS commit, arg_max(struct_pack({values}), commit) AS newest,
                arg_max(struct_pack({values}), commit) FILTER (
                    commit NOT IN (SELECT import_number FROM versions SEMI JOIN moved_files USING (series))
                ) AS replaced
            FROM given
            WHERE time BETWEEN (SELECT min(first_time) FROM own_spans) AND (SELECT max(last_time) FROM own_spans)
                AND hash(kind, period, station, variable) IN (
                    SELECT hash(kind, period, station, variable) FROM moved_readings
                )
                AND hash({keys}) NOT IN (SELECT hash({keys}) FROM moved_readings)
            GROUP BY ALL
        )
        SELECT {keys}, unnest(coalesce(replaced, struct_update(newest, rejected := true))) FROM absent a
        SEMI JOIN own_spans s ON a.commit = s.import_number AND a.time BETWEEN s.first_time AND s.last_time
        -- A reading in the time range of another file of the same import can be that file's.
        ANTI JOIN (FROM versions ANTI JOIN moved_files USING (origin)) o
            ON a.commit = o.import_number AND a.time BETWEEN o.first_time AND o.last_time
        """
    ).to_arrow_table()
