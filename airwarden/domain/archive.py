"""An edition as the public site lists it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class ArchivedEdition:
    """`directory` is relative to the archive's root.

    Attributes:
        subjects: By the path of each bulletin page within `directory`, such as "fr/public.html".
    """

    issued_at: datetime
    amendment_number: int
    directory: str
    subjects: Mapping[str, str]
