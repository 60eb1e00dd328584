"""Computing a result once for the versions of an edition: its languages, each for experts and for the public."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Literal

from airwarden.localization.theme import Theme

if TYPE_CHECKING:
    from reports.bulletin.data import BulletinData

Edition = Literal["expert", "public"]


def share_result[F: Callable](*varying_fields: Literal["theme", "edition"]) -> Callable[[F], F]:
    """Cache a function of a BulletinData and of hashable, positional arguments. Callers must not modify its result.

    Only `create_version` passes the cache on. A copy with any other change starts with an empty one.

    Args:
        varying_fields: "theme" if the result holds any wording, and "edition" if it differs for the public.
    """

    def decorate(function: F) -> F:
        @wraps(function)
        def get_or_compute(data: BulletinData, *arguments: object) -> object:
            key = function, arguments, *(getattr(data, name) for name in varying_fields)
            if key not in data.shared_results:
                data.shared_results[key] = function(data, *arguments)
            return data.shared_results[key]

        return get_or_compute  # type: ignore[return-value]

    return decorate


def create_version(data: BulletinData, theme: Theme, edition: Edition) -> BulletinData:
    """Return `data` with another theme or edition, and the same cache.

    The notices stay as they are if the site did not have the theme's language when the issue was made.
    """
    issue = data.issue
    if theme.language != data.theme.language:
        issue = replace(issue, notices=issue.translated_notices.get(theme.language, issue.notices))
    version = replace(data, issue=issue, theme=theme, edition=edition)
    vars(version)["shared_results"] = data.shared_results
    return version
