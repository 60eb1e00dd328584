"""A site with the `files` feed."""

from storage.site import open_site
from tests.helpers import ZONE


def watch_directory(site):
    """Return `site` with the watched directory `incoming`. Its settings end with the table `sources.files`."""
    settings_text = f'name = "City"\ntimezone = "{ZONE}"\n[sources.files]\nfolder = "incoming"\n'
    (site.root / "airwarden.toml").write_text(settings_text)
    (site.root / "incoming").mkdir()
    return open_site(site.root)
