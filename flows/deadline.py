"""How a cycle divides `forecast.deadline_minutes`, and the timeouts of the work that it defers."""

import time
from dataclasses import dataclass, field

# The fraction of the budget by which each step must end. The remainder is for the forecast and the mail.
LIVE_FETCH_FRACTION = 1 / 3
HISTORY_FRACTION = 1 / 2
REFIT_FRACTION = 4 / 5

# The timeout of each deferred step: a multiple of the budget, within limits.
DEFERRED_TIMEOUT_FACTOR = 4
MIN_DEFERRED_TIMEOUT_SECONDS = 300
MAX_DEFERRED_TIMEOUT_SECONDS = 7200
# The timeout of a deferred refit that uses no CPU.
IDLE_TIMEOUT_FACTOR = 2
MIN_IDLE_TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class TimeBudget:
    """The time until a cycle's bulletin is due. `start` and all deadlines are `time.monotonic` values."""

    total_seconds: float
    start: float = field(default_factory=time.monotonic)

    @property
    def idle_timeout_seconds(self) -> float:
        return max(IDLE_TIMEOUT_FACTOR * self.total_seconds, MIN_IDLE_TIMEOUT_SECONDS)

    def get_deadline(self, fraction: float) -> float:
        return self.start + fraction * self.total_seconds

    def get_deferred_deadline(self) -> float:
        """Return the deadline of a deferred step that starts now."""
        timeout_seconds = max(DEFERRED_TIMEOUT_FACTOR * self.total_seconds, MIN_DEFERRED_TIMEOUT_SECONDS)
        return time.monotonic() + min(timeout_seconds, MAX_DEFERRED_TIMEOUT_SECONDS)
