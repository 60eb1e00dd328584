"""Detecting the encoding of a text file."""

import chardet

from airwarden.domain.countries import find_zone_country
from airwarden.domain.errors import FileFormatError

# A table has few non-ASCII characters, and in these encodings cp1252's `µg/m³` or `Köln` is plausible text too. Each
# is therefore a candidate only in the countries that use it, by ISO 3166 code.
COUNTRIES_BY_REGIONAL_ENCODINGS = {
    ("cp1250", "iso8859-2"): "AL BA CZ HR HU MD ME PL RO RS SI SK",
    ("cp1251", "koi8-r", "koi8-u"): "AM AZ BA BG BY EE GE KG KZ LT LV MD ME MK MN RS RU TJ TM UA UZ",
    ("cp1253", "iso8859-7"): "CY GR",
    ("cp1254", "iso8859-9"): "AZ CY TR",
    ("cp1255", "iso8859-8"): "IL PS",
    ("cp1256",): "AE AF BH DZ EG IL IQ IR JO KW LB LY MA MR OM PK PS QA SA SD SY TN YE",
    ("cp1257", "iso8859-13"): "EE LT LV",
    ("cp1258",): "TH VN",  # northern Vietnam is in Asia/Bangkok
    ("cp874", "tis-620"): "TH",
    ("big5hkscs",): "CN HK MO SG TW",
}
# UTF-16, UTF-32 and ISO-2022 can consist of ASCII bytes. ASCII content without these bytes is only sampled.
MULTIBYTE_CONTROL_BYTES = b"\x00\x1b"
ASCII_SAMPLE_BYTES = 1 << 16


def detect_encoding(content: bytes, zone_name: str) -> str:
    """Examine all of `content`, because its only non-ASCII name may be in the last row.

    Args:
        zone_name: The site's time zone. One without a country, such as UTC, excludes no encoding.
    """
    if content.isascii() and not any(byte in content for byte in MULTIBYTE_CONTROL_BYTES):
        content = content[:ASCII_SAMPLE_BYTES]
    country = find_zone_country(zone_name)
    excluded_encodings = [
        encoding
        for encodings, countries in COUNTRIES_BY_REGIONAL_ENCODINGS.items()
        for encoding in encodings
        if country and country not in countries.split()
    ]
    encoding = chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=excluded_encodings or None,
        max_bytes=len(content) + 1,
        compat_names=False,
    )["encoding"]
    if not encoding:
        raise FileFormatError("it is not text, a workbook or Parquet. Export it as CSV or xlsx.")
    return encoding
