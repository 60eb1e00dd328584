"""A language's catalog, in layers: English, then the built-in translation, then the site's wording files."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files

from airwarden.domain.index_definition import get_builtin_indices
from airwarden.localization.messages import MessageCatalog, get_default_catalog, parse_wording
from airwarden.localization.overrides import apply_overrides, parse_catalog

SOURCE_LANGUAGE = "en"
UNTAGGED_WORDING_FILE = "wording.toml"
WORDING_FILE_PATTERNS = (UNTAGGED_WORDING_FILE, "wording.*.toml")
TRANSLATIONS_DIRECTORY = files("airwarden.localization") / "translations"
# A tag with one of these subtags asks for another script than that of the built-in translation.
OTHER_SCRIPT_SUBTAGS = {"zh": {"hant", "tw", "hk", "mo"}, "kk": {"latn", "arab"}, "ro": {"cyrl"}}


def build_catalog(language: str, site_languages: Sequence[str], theme_files: Mapping[str, bytes]) -> MessageCatalog:
    """Return the catalog of `language`. A key that no layer translates is in English."""
    names = _list_wording_files(language, site_languages, theme_files)
    if UNTAGGED_WORDING_FILE in names:
        language = _read_declared_language(theme_files[UNTAGGED_WORDING_FILE]) or language
    return _merge_layers(language, tuple((name, theme_files[name]) for name in names))


@lru_cache(32)
def add_category_names(catalog: MessageCatalog, index_name: str | None) -> MessageCatalog:
    """For a built-in index, copy its list of category names into the table `categories`, by English name."""
    definition = get_builtin_indices().get(index_name or "")
    if not definition:
        return catalog
    keys = [f"categories.{category.name}" for category in definition.categories]
    return apply_overrides(catalog, dict(zip(keys, catalog.messages[f"index.{index_name}"], strict=True)))


def list_unavailable_languages(site_languages: Sequence[str], theme_files: Mapping[str, bytes]) -> list[str]:
    """Return the languages that have neither a built-in translation nor a wording file."""
    return [
        language
        for language in site_languages
        if not _find_builtin_language(language) and not _list_wording_files(language, site_languages, theme_files)
    ]


def validate_wording_file(name: str, content: bytes, site_languages: Sequence[str]) -> None:
    """Raise a ConfigurationError unless the file applies on top of the built-in wording of its language."""
    language = _get_file_language(name, content, site_languages)
    build_catalog(language, site_languages, {name: content})


@cache
def list_builtin_languages() -> tuple[str, ...]:
    paths = TRANSLATIONS_DIRECTORY.iterdir()
    return SOURCE_LANGUAGE, *sorted(path.name.removesuffix(".toml") for path in paths if path.name.endswith(".toml"))


@cache
def get_builtin_catalog(language: str) -> MessageCatalog:
    """`language` is one of `list_builtin_languages()`."""
    if language == SOURCE_LANGUAGE:
        return get_default_catalog()
    return apply_overrides(get_default_catalog(), read_translation(language))


def read_translation(language: str) -> dict[str, str | list[str]]:
    return parse_wording((TRANSLATIONS_DIRECTORY / f"{language}.toml").read_text("utf-8"))


@lru_cache(32)
def _merge_layers(language: str, wording_files: tuple[tuple[str, bytes], ...]) -> MessageCatalog:
    builtin_language = _find_builtin_language(language)
    catalog = get_builtin_catalog(builtin_language or SOURCE_LANGUAGE)
    if builtin_language:
        catalog = apply_overrides(catalog, {"language": language})
    elif wording_files:
        catalog = apply_overrides(catalog, {"language": language, "language_name": language})
    for name, content in wording_files:
        catalog = parse_catalog(content, catalog, name)
    return catalog


def _find_builtin_language(language: str) -> str | None:
    """Return the built-in language that serves a tag: "fr" for "fr-CA", and none for "zh-Hant"."""
    primary, *subtags = language.lower().split("-")
    is_other_script = OTHER_SCRIPT_SUBTAGS.get(primary, set()).intersection(subtags) and "hans" not in subtags
    return primary if primary in list_builtin_languages() and not is_other_script else None


def _list_wording_files(language: str, site_languages: Sequence[str], theme_files: Mapping[str, bytes]) -> list[str]:
    """Return the names of the site's files that apply to `language`, in ascending precedence."""
    return [
        name
        for name in (UNTAGGED_WORDING_FILE, f"wording.{language}.toml")
        if name in theme_files and _get_file_language(name, theme_files[name], site_languages) == language
    ]


def _get_file_language(name: str, content: bytes, site_languages: Sequence[str]) -> str:
    """UNTAGGED_WORDING_FILE is for its `language`, by default English, or else for the site's default language."""
    if name != UNTAGGED_WORDING_FILE:
        return name.removeprefix("wording.").removesuffix(".toml")
    language = _read_declared_language(content) or SOURCE_LANGUAGE
    return language if language in site_languages else site_languages[0]


@lru_cache(8)
def _read_declared_language(content: bytes) -> str | None:
    """Return None for an invalid file too, which `parse_catalog` reports."""
    try:
        language = tomllib.loads(content.decode("utf-8-sig")).get("language")
    except ValueError:
        return None
    return language if isinstance(language, str) else None
