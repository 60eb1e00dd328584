"""Degradations: failures that a run survives by using a fallback.

Each one is logged when it is recorded. A caller that reports to the operators, or that writes a bulletin's notices,
receives the records with `collect_degradations`.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from airwarden.domain.errors import AirwardenError

log = logging.getLogger("airwarden")


@dataclass(frozen=True)
class Degradation:
    """One failure and its fallback.

    Attributes:
        component: What failed, as the subject of a sentence: "The PM2.5 model".
        fallback: What happens instead, as a clause: "climatology serves".
        cause: The error's text. It can contain paths and addresses, so it is never published.
        notice: The plain sentence for the bulletin, or None if the public need not know.
    """

    component: str
    fallback: str
    cause: str
    notice: str | None = None

    def __str__(self) -> str:
        return f"{self.component} failed, so {self.fallback}: {self.cause}"


_collectors: ContextVar[tuple[list[Degradation], ...]] = ContextVar("degradation_collectors", default=())


def describe_error(error: BaseException) -> str:
    """Return the error's message, preceded by its type unless it is an AirwardenError."""
    return str(error) if isinstance(error, AirwardenError) else f"{type(error).__name__}: {error}"


def record_degradation(component: str, fallback: str, cause: BaseException | str, notice: str | None = None) -> None:
    """Log a warning, and append the Degradation to every enclosing collector."""
    degradation = Degradation(component, fallback, cause if isinstance(cause, str) else describe_error(cause), notice)
    # The record travels with the log entry, so that a child process can forward it to its parent.
    log.warning("%s", degradation, extra={"degradation": degradation})
    for collector in _collectors.get():
        collector.append(degradation)


@contextmanager
def degrade_on_error(component: str, fallback: str, notice: str | None = None) -> Iterator[None]:
    """Record and suppress any Exception that the block raises."""
    try:
        yield
    except Exception as error:
        record_degradation(component, fallback, error, notice)


@contextmanager
def collect_degradations() -> Iterator[list[Degradation]]:
    """Yield a list that receives each Degradation that this thread records during the block."""
    degradations: list[Degradation] = []
    token = _collectors.set((*_collectors.get(), degradations))
    try:
        yield degradations
    finally:
        _collectors.reset(token)


def list_public_notices(degradations: list[Degradation]) -> list[str]:
    """Return the distinct notices, in the order in which they were recorded."""
    return list(dict.fromkeys(degradation.notice for degradation in degradations if degradation.notice))
