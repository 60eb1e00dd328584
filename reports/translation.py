"""An edition's data in each of its site's languages, and for the public."""

from airwarden.localization.theme import Theme
from reports.bulletin.data import BulletinData
from reports.bulletin.shared_results import create_version


def translate_data(data: BulletinData, language: str | None) -> BulletinData:
    """Return `data`, which is in the default language, in `language`. None stands for the default."""
    return create_version(data, data.theme.select_language(language), data.edition)


def list_translations(data: BulletinData) -> list[BulletinData]:
    """Return `data`, which is in the default language, in each of the site's languages, the default first."""
    return [translate_data(data, theme.language) for theme in data.theme.list_translations()]


def select_public_edition(data: BulletinData, theme: Theme | None = None) -> BulletinData:
    """`theme` replaces the one that is stored with the issue."""
    return create_version(data, theme or data.theme, "public")
