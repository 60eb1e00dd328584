"""The history that parallel jobs share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from uuid import UUID, uuid4

from airwarden.features.model_inputs import ModelInputs

# A feature cache is not thread-safe, so each thread of a worker has a history of its own.
_worker_state = threading.local()


@dataclass
class SharedHistory:
    """Model inputs that are loaded once per worker. Pickling sends only `load`, never the data.

    A worker keeps the last history that it received, so that its later jobs reuse the readings and the feature cache.

    Attributes:
        load: Must return the same data at every call.
    """

    load: Callable[[], ModelInputs]
    identifier: UUID = field(default_factory=uuid4)
    is_received: bool = False

    @cached_property
    def history(self) -> ModelInputs:
        if not self.is_received:
            return self.load()
        histories = vars(_worker_state)
        key = str(self.identifier)
        if key not in histories:
            histories.clear()  # before loading, so that memory never holds both
            histories[key] = self.load()
        return histories[key]

    def __getstate__(self) -> dict[str, Any]:
        return {"load": self.load, "identifier": self.identifier, "is_received": True}
