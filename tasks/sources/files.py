"""Listing a user's files, directories and zip archives, and reading each file as sheets of text."""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from airwarden.domain.errors import AirwardenError, FileFormatError
from airwarden.parsing.headerless import read_headerless
from airwarden.parsing.html_tables import read_html_tables
from airwarden.parsing.lumes import decode_lumes
from airwarden.parsing.space_separated import read_space_separated
from airwarden.parsing.table import (
    Sheet,
    build_sheet_from_arrow,
    build_sheet_from_rows,
    build_sheet_from_utf8,
    check_table_size,
    sample_lines,
)
from airwarden.parsing.weather_reports import decode_weather_reports
from tasks.sources.encodings import detect_encoding

MAX_BYTES = 1 << 30  # after decompression
MAX_FILES = 100_000  # in one directory or archive
DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".gz", ".zip", ".xls", ".xlsx", ".parquet")

_GZIP_SIGNATURE = b"\x1f\x8b"
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_PARQUET_SIGNATURE = b"PAR1"
_ZIP_SIGNATURE = b"PK\x03\x04"
_UTF8_ENCODINGS = ("ascii", "utf-8", "utf-8-sig")
_TOO_LARGE_MESSAGE = f"it holds more than {MAX_BYTES >> 30} GiB, which is the limit. Split it by station or by year."
_EMPTY_MESSAGE = "it is empty. Export it again with its data."


class InputFile(NamedTuple):
    """A file to import. `read` returns its decompressed content, and also raises any error from listing it."""

    path: PurePath
    read: Callable[[], bytes]
    origin: str | None = None  # identifies a downloaded file, whose `path` is only for display


def iterate_input_files(path: Path) -> Iterator[InputFile]:
    """Yield the file at `path`, or the data files in that directory or zip archive, sorted by path."""
    file_paths = _list_data_files(path) if path.is_dir() else [path]
    if not file_paths:
        yield _defer_error(path, FileFormatError(f"it has no file that ends in {', '.join(DATA_SUFFIXES)}."))
    elif len(file_paths) > MAX_FILES:
        yield _defer_error(path, FileFormatError(f"it has more than {MAX_FILES:,} files, which is the limit."))
    else:
        for file_path in file_paths:
            yield from expand_archive(InputFile(file_path, partial(read_bytes, file_path)))


def expand_archive(file: InputFile) -> Iterator[InputFile]:
    """Yield the data files in a zip archive, or any other `file` unchanged."""
    if file.path.suffix.lower() != ".zip":
        yield file
        return
    try:
        archive = _open_zip(file.read())
    except AirwardenError as error:
        yield _defer_error(file.path, error)
        return
    member_names = sorted(name for name in archive.namelist() if _is_data_file(PurePath(name)))
    if not member_names:
        yield _defer_error(file.path, FileFormatError(f"it holds no file that ends in {', '.join(DATA_SUFFIXES)}."))
    for name in member_names:
        yield InputFile(file.path / name.lstrip("/"), partial(_read_member, archive, name))


def is_auxiliary_file(relative_path: PurePath) -> bool:
    """Return whether the file is hidden, temporary, or documentation that accompanies the data."""
    is_hidden = any(part.startswith((".", "~", "__MACOSX")) for part in relative_path.parts)
    return is_hidden or relative_path.stem.upper().startswith(("README", "LICENSE", "LICENCE"))


def read_bytes(path: Path) -> bytes:
    """Return the file's content, decompressed if it is gzip."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise FileFormatError(_TOO_LARGE_MESSAGE)
        return decompress_gzip(path.read_bytes())
    except OSError as error:
        raise FileFormatError(f"it cannot be opened ({error.strerror}). Check its path and permissions.") from None


def decompress_gzip(content: bytes) -> bytes:
    """Decompress `content` if it is gzip, and otherwise return it unchanged."""
    if not content.startswith(_GZIP_SIGNATURE):
        return content
    try:
        with gzip.open(io.BytesIO(content)) as file:
            decompressed = file.read(MAX_BYTES + 1)
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise FileFormatError("it is not a whole gzip file. Fetch or pack it again.") from None
    if len(decompressed) > MAX_BYTES:
        raise FileFormatError(_TOO_LARGE_MESSAGE)
    return decompressed


def read_sheets(content: bytes, encoding: str | None = None, zone_name: str = "UTC") -> list[Sheet]:
    """Read Parquet, xlsx, xls or text. The format, and by default the `encoding`, are detected from `content`.

    `zone_name` is the site's time zone, which narrows the candidate encodings.
    """
    if content.startswith(_PARQUET_SIGNATURE):
        return [build_sheet_from_arrow(read_parquet(content))]
    if content.startswith(_ZIP_SIGNATURE):
        _open_zip(content)  # checks the decompressed size
        return _read_workbook(content)
    if content.startswith(_XLS_SIGNATURE):
        return _read_workbook(content)
    if encoding:
        return [_read_text(content, encoding)]
    encoding = detect_encoding(content, zone_name)
    sheet = _read_text(content, encoding)
    return [sheet if encoding in _UTF8_ENCODINGS else replace(sheet, detected_encoding=encoding)]


def read_parquet(content: bytes) -> pa.Table:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        check_table_size(file.metadata.num_columns, file.metadata.num_rows)
        return file.read()
    except pa.ArrowException, OSError:
        raise FileFormatError("it is not a whole Parquet file. Fetch or write it again.") from None


def _read_text(content: bytes, encoding: str) -> Sheet:
    try:
        text = content.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeDecodeError as error:
        row_number = content.count(b"\n", 0, error.start) + 1
        raise FileFormatError(
            f"row {row_number} is not {encoding} text. Fetch the file again, or name its encoding with --encoding."
        ) from None
    if not text or text.isspace():
        raise FileFormatError(_EMPTY_MESSAGE)
    for read_format in (decode_weather_reports, decode_lumes, read_headerless, read_html_tables, read_space_separated):
        if sheet := read_format(text):
            return sheet
    lines = sample_lines(text)
    if encoding not in _UTF8_ENCODINGS or content.startswith(codecs.BOM_UTF8):
        content = text.encode()
    del text  # it is at least as large as the file
    return build_sheet_from_utf8(content, lines)


def _read_workbook(content: bytes) -> list[Sheet]:
    sheets = []
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in workbook.sheet_names:
            worksheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            check_table_size(worksheet.total_width, worksheet.total_height)
            if rows := worksheet.to_python(skip_empty_area=False):
                sheets.append(build_sheet_from_rows(rows, name))
    except CalamineError:
        raise FileFormatError(
            "it is not a whole workbook, or it has a password. Save it again or, if it is a zip in a zip, unpack it."
        ) from None
    if not sheets:
        raise FileFormatError(_EMPTY_MESSAGE)
    return sheets


def _open_zip(content: bytes) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except zipfile.BadZipFile:
        raise FileFormatError("it is not a whole zip or xlsx file. Fetch or save it again.") from None
    members = archive.infolist()
    if sum(member.file_size for member in members) > MAX_BYTES or len(members) > MAX_FILES:
        raise FileFormatError(
            f"it holds more than {MAX_BYTES >> 30} GiB or {MAX_FILES:,} files, which is the limit. Split it."
        )
    return archive


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    try:
        return decompress_gzip(archive.read(name))
    except zipfile.BadZipFile, zlib.error, RuntimeError, EOFError:
        raise FileFormatError("it is damaged, or has a password. Unpack the zip yourself.") from None


def _list_data_files(directory: Path) -> list[Path]:
    return sorted(
        path for path in directory.rglob("*") if _is_data_file(path.relative_to(directory)) and path.is_file()
    )


def _is_data_file(relative_path: PurePath) -> bool:
    return relative_path.suffix.lower() in DATA_SUFFIXES and not is_auxiliary_file(relative_path)


def _defer_error(path: PurePath, error: AirwardenError) -> InputFile:
    """Return a file whose `read` raises `error`, so that it is reported like any bad file and stops no other."""

    def raise_error() -> bytes:
        raise error

    return InputFile(path, raise_error)
