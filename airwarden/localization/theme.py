"""A site's template overrides, wording and logo."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property

from airwarden.localization.languages import SOURCE_LANGUAGE, add_category_names, build_catalog
from airwarden.localization.messages import MessageCatalog

TEMPLATE_SUFFIXES = (".html", ".txt", ".css")
LOGO_FILES_BY_SIGNATURE = {b"\x89PNG": "logo.png", b"\xff\xd8\xff": "logo.jpg"}


@dataclass(frozen=True)
class Theme:
    """A site's theme in one of its languages.

    Attributes:
        files: Content by file name. With none, this is the built-in theme.
        languages: The site's language tags. The first is the default.
        index_name: The site's index, whose categories `messages` then translates by name.
        selected_language: The language of `messages`. None selects the default.
    """

    files: dict[str, bytes] = field(default_factory=dict)
    languages: tuple[str, ...] = (SOURCE_LANGUAGE,)
    index_name: str | None = None
    selected_language: str | None = None

    def __hash__(self) -> int:
        return hash((self.languages, self.selected_language))

    @property
    def language(self) -> str:
        return self.selected_language or self.languages[0]

    @property
    def language_prefix(self) -> str:
        """The relative directory of this language's pages, such as "fr/". The default language's is empty."""
        return "" if self.language == self.languages[0] else f"{self.language}/"

    @cached_property
    def messages(self) -> MessageCatalog:
        return add_category_names(build_catalog(self.language, self.languages, self.files), self.index_name)

    def select_language(self, language: str | None) -> Theme:
        """Return the theme in `language`, or in the default language if that is None."""
        return replace(self, selected_language=None if language == self.languages[0] else language)

    def list_translations(self) -> list[Theme]:
        """Return the theme in each of the site's languages, the default first."""
        return [self.select_language(language) for language in dict.fromkeys(self.languages)]

    @property
    def templates(self) -> dict[str, bytes]:
        return {name: content for name, content in self.files.items() if name.endswith(TEMPLATE_SUFFIXES)}

    @property
    def logo_name(self) -> str | None:
        return next((name for name in LOGO_FILES_BY_SIGNATURE.values() if name in self.files), None)

    @property
    def logo_files(self) -> dict[str, bytes]:
        return {self.logo_name: self.files[self.logo_name]} if self.logo_name else {}

    def compute_digest(self) -> str:
        """Return the name under which issues refer to a snapshot of `files`; empty for the built-in theme."""
        if not self.files:
            return ""
        entries = ", ".join(f"{name!r}: {content!r}" for name, content in self.files.items())
        return hashlib.sha256(f"{{{entries}}}".encode()).hexdigest()[:16]

    def format_fallback_notice(self, cause: str | None = None) -> str:
        """Return the notice that part of the theme is unusable. Pass `cause` only for output that is not public."""
        return self.messages("notice.style", reason=cause or self.messages("notice.style_fallback"))
