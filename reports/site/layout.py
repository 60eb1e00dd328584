"""The paths of the site's pages, and their rendering inside the common header and footer."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from airwarden.config.settings import Settings
from airwarden.domain.versions import get_installed_version
from airwarden.localization.theme import Theme
from reports.rendering import compute_templates_digest, create_slug, render_template, render_with_fallback
from reports.site.expiry import apply_display_periods

# Each language has these pages, under its `Theme.language_prefix`.
FRONT_PAGE = "index.html"
NOWCAST_PAGE = "nowcast.html"
AREAS_PAGE = "areas.html"
HISTORY_PAGE = "bulletins.html"
OUTLOOK_PAGE = "outlook.html"
MONTH_PAGE_PATTERN = "history/*.html"
# The pages that exist only while there is a bulletin.
EDITION_PAGE_PATTERNS = ("stations/*.html", "forecast/*.html", MONTH_PAGE_PATTERN, AREAS_PAGE, HISTORY_PAGE)


@dataclass(frozen=True)
class PageRenderer:
    """Renders pages in the language of `theme`.

    Attributes:
        has_forecast: Whether the pages that need a bulletin exist.
        has_navigation: False for pages that are written outside the site.
    """

    settings: Settings
    theme: Theme
    now: datetime
    has_forecast: bool = False
    has_navigation: bool = True

    def list_translations(self) -> list[PageRenderer]:
        themes = self.theme.list_translations() if self.has_navigation else [self.theme]
        return [replace(self, theme=theme) for theme in themes]

    def compute_digest(self) -> str:
        """Return a hash of all that a page depends on, apart from its own context and the time."""
        inputs = (
            get_installed_version("airwarden"),
            compute_templates_digest(),
            self.settings.model_dump_json(),
            self.theme.compute_digest(),
            [theme.messages.messages for theme in self.theme.list_translations()],
            self.has_forecast,
        )
        return hashlib.sha256(repr(inputs).encode()).hexdigest()

    def render_pages(self, template: str, contexts: Mapping[str, Mapping[str, Any]]) -> dict[str, bytes]:
        """Render a page for each of `contexts`, by its path within the language. The result has archive paths."""
        prefix = self.theme.language_prefix
        translations = self.theme.list_translations()

        def render_page(theme: Theme, path: str) -> bytes:
            context = {
                "messages": self.theme.messages,
                "site": self.settings,
                "renderer": self,
                "translations": translations,
                "path": path,
                "home": get_relative_root(path),
                "root": get_relative_root(prefix + path),
            }
            return apply_display_periods(render_template(template, theme, **context, **contexts[path]), self.now)

        return render_with_fallback(
            self.theme, template, lambda theme, _: {prefix + path: render_page(theme, path) for path in contexts}
        )


def get_relative_root(path: str) -> str:
    """Return the relative URL, from the page at `path`, of the directory that `path` is relative to."""
    return "../" * path.count("/")


def get_day_page(lead_day: int) -> str:
    return f"forecast/day-{lead_day}.html"


def get_station_page(station: str) -> str:
    return f"stations/{create_slug(station)}.html"
