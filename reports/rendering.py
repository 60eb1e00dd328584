"""Template rendering, and the escaping of user-supplied text in pages, CSV files and file names."""

import base64
import hashlib
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import css_inline
import pandas as pd
from jinja2 import (
    ChoiceLoader,
    DictLoader,
    Environment,
    PackageLoader,
    StrictUndefined,
    TemplateSyntaxError,
    pass_context,
    select_autoescape,
)
from jinja2.runtime import Context

from airwarden.domain.degradation import describe_error, record_degradation
from airwarden.domain.spreadsheets import FORMULA_PREFIXES
from airwarden.domain.standards import WHO
from airwarden.domain.variables import get_label
from airwarden.localization.messages import get_default_catalog
from airwarden.localization.theme import Theme
from reports.template_cache import create_bytecode_cache

WEATHER_MODE_DESCRIPTIONS = {
    "none": "none (only the past was used)",
    "as-issued": "as-issued (weather forecasts as they stood at issue time, where there were any)",
    "observed": "observed (the weather that then happened: an upper bound, not a forecast's skill)",
}
MAX_SLUG_TEXT_LENGTH = 40
SLUG_HASH_LENGTH = 8
# Sentences are joined with a space, which Chinese and Japanese do not use.
SPACE_AFTER_CJK_SENTENCE = re.compile("。 +")


class ReportHeading(NamedTuple):
    site: str
    title: str
    weather: str  # a key of WEATHER_MODE_DESCRIPTIONS
    simulated: bool
    series: str = ""


def render_template(template: str | Path, theme: Theme | None = None, **context: Any) -> bytes:
    """Render a template as UTF-8.

    Args:
        template: A name in reports/templates, which `theme` may override, or the path of an HTML template elsewhere.
    """
    environment = _create_environment(tuple(theme.templates.items()) if theme else ())
    if isinstance(template, Path):
        compiled_template = environment.from_string(template.read_text("utf-8"))
    else:
        compiled_template = environment.get_template(template)
    return SPACE_AFTER_CJK_SENTENCE.sub("。", compiled_template.render(context)).encode()


def render_with_fallback[T](theme: Theme, output_name: str, render_output: Callable[[Theme, str | None], T]) -> T:
    """Render with the site's templates or, if they fail, record a degradation and use the built-in ones.

    The site keeps its style sheets, unless those fail too. Its wording and logo reach a page through the context.

    Args:
        output_name: What is rendered, for the degradation record.
        render_output: Takes the theme whose templates to use and, after a failure, its cause.
    """
    try:
        return render_output(theme, None)
    except Exception as error:  # a site's template can raise anything
        if not theme.templates:
            raise
        cause = describe_error(error)
    style_sheets = {name: content for name, content in theme.templates.items() if name.endswith(".css")}
    try:
        output = render_output(replace(theme, files=style_sheets), cause)
    except Exception:  # a style sheet is included as a template
        output = render_output(replace(theme, files={}), cause)
    # Only the fallback's success shows that the site's templates were the cause.
    record_degradation(f"Rendering {output_name} with the site's templates", "the built-in ones are used", cause)
    return output


@cache
def compute_templates_digest() -> str:
    """Return a hash of the built-in templates, which an upgrade can change."""
    paths = sorted(files("reports").joinpath("templates").iterdir(), key=lambda path: path.name)
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths if path.is_file())).hexdigest()


def find_syntax_errors(theme: Theme) -> list[str]:
    errors = []
    for name, content in theme.templates.items():
        try:
            _create_environment(()).parse(content.decode("utf-8-sig"))
        except (TemplateSyntaxError, UnicodeDecodeError) as error:
            errors.append(f"templates/{name}: {error}")
    return errors


def inline_css(page: bytes) -> bytes:
    """Move the style sheet into `style` attributes, because mail clients drop `<style>` elements."""
    return css_inline.inline(page.decode(), keep_classes=False, minify_css=True).encode()


def render_csv(table: pd.DataFrame, **csv_options: Any) -> bytes:
    """Return `table` as CSV, with an apostrophe before any text that a spreadsheet would evaluate as a formula."""
    escaped_columns = {
        name: table[name].mask(table[name].str.startswith(FORMULA_PREFIXES), "'" + table[name])
        for name in table.select_dtypes("str")
    }
    return table.assign(**escaped_columns).to_csv(index=False, lineterminator="\n", **csv_options).encode()


def render_report_files(
    template: str | Path, heading: ReportHeading, tables: dict[str, pd.DataFrame], **context: Any
) -> dict[str, bytes]:
    """Return a self-contained `report.html`, and each of `tables` as `NAME.csv`."""
    csv_files = {f"{name}.csv": render_csv(table, float_format="%.5g") for name, table in tables.items()}
    return {"report.html": render_template(template, heading=heading, **context), **csv_files}


@lru_cache(4096)
def create_slug(name: str) -> str:
    """Return a form of `name` that is safe in a path or URL. A hash suffix keeps different names distinct."""
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    text = "-".join(re.findall("[a-z0-9]+", ascii_name))[:MAX_SLUG_TEXT_LENGTH]
    digest = hashlib.sha256(name.encode()).hexdigest()[:SLUG_HASH_LENGTH]
    return f"{text}-{digest}" if text else digest


def is_full_width(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")


def format_fixed(value: float, decimal_count: int = 2) -> str:
    return get_default_catalog().format_number(value, f".{decimal_count}f")


@pass_context
def _get_unit(context: Context, pollutant: str) -> str:
    return context.get("messages", get_default_catalog()).get_unit(pollutant)


@pass_context
def _parenthesize_text(context: Context, text: str) -> str:
    """Return `text` in the language's parentheses, with any space that precedes them."""
    return context["messages"]("format.parentheses", text=text)


def _pad_text(text: str, column_count: int) -> str:
    """Append spaces up to `column_count` columns of a monospaced font."""
    return text + " " * (column_count - sum(2 if is_full_width(character) else 1 for character in text))


@lru_cache(4)
def _create_environment(overrides: tuple[tuple[str, bytes], ...]) -> Environment:
    sources = {name: content.decode("utf-8-sig") for name, content in overrides}
    environment = Environment(
        loader=ChoiceLoader([DictLoader(sources), PackageLoader("reports")]),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        bytecode_cache=create_bytecode_cache(Path(__file__).read_bytes()),
    )
    environment.filters.update(
        fixed=format_fixed,
        label=get_label,
        level="{:,g}".format,
        unit=_get_unit,
        slug=create_slug,
        parenthesize=_parenthesize_text,
        pad=_pad_text,
        base64=lambda content: base64.b64encode(content).decode(),
    )
    environment.globals.update(weather_cases=WEATHER_MODE_DESCRIPTIONS, who=WHO)
    return environment
