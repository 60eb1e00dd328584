"""The delivery log. An attempt is claimed before its data is sent, so a crash cannot cause an unrecorded delivery."""

import fcntl
import json
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from storage.site import Site
from storage.warehouse.database import Database
from storage.warehouse.store import Commit

DeliveryStatus = Literal["sending", "sent", "failed", "uncertain", "not needed"]
# The status of a row that changes no state: its `detail` lists the digests of a channel's targets that accepted.
PARTIAL_STATUS = "partial"


class MessageKey(NamedTuple):
    issued_at: datetime
    name: str  # "bulletin", "amendment N", "review" or "observed alert N"


class Claim(NamedTuple):
    """The `detail` of a `sending` row, as JSON. An empty `detail` gives the defaults, which allow no resend."""

    message_id: str = ""
    is_warning: bool = False
    lock_name: str = ""  # the sending process holds this lock until it has recorded the result

    @classmethod
    def from_detail(cls, detail: str) -> Claim:
        if not detail:
            return cls()
        stored = json.loads(detail)
        return cls(stored["message_id"], stored["is_warning"], stored["lock_name"])

    def to_detail(self) -> str:
        return json.dumps({"message_id": self.message_id, "is_warning": self.is_warning, "lock_name": self.lock_name})


@dataclass
class DeliveryState:
    """The state of one message for one recipient, accumulated from its rows in the log."""

    last_status: DeliveryStatus = "failed"
    last_claim: Claim = field(default_factory=Claim)
    uncertain_count: int = 0  # attempts that may have been delivered, including one in progress
    accepted_targets: frozenset[str] = frozenset()

    @property
    def status(self) -> DeliveryStatus:
        return "uncertain" if self.uncertain_count and self.last_status != "sent" else self.last_status

    def apply_row(self, status: DeliveryStatus, detail: str) -> None:
        if status == "sending":
            self.last_claim = Claim.from_detail(detail)
            self.uncertain_count += 1
        elif self.last_status == "sending" and status == "failed":
            self.uncertain_count -= 1
        elif self.last_status != "sending" and status == "uncertain":
            self.uncertain_count += 1
        self.last_status = status

    def is_pending(self, site: Site) -> bool:
        """True if every attempt has failed, or if a warning has had exactly one uncertain attempt, which has ended."""
        if self.last_status in ("sent", "not needed"):
            return False
        if self.uncertain_count == 0:
            return True
        if self.uncertain_count > 1 or not self.last_claim.is_warning:
            return False
        lock_path = site.delivery_locks_directory / self.last_claim.lock_name
        is_in_progress = self.last_status == "sending" and _is_locked(lock_path)
        return not is_in_progress


@dataclass
class DeliveryAttempt:
    """One SMTP transaction for one recipient, or one transmission to a channel."""

    site: Site
    key: MessageKey
    recipient: str
    claim: Claim
    is_claimed: bool = False
    accepted_targets: frozenset[str] = frozenset()  # from the earlier attempts; set by `try_claim`

    def try_claim(self) -> bool:
        """Record that the data is about to be sent. Return False if another process has made an attempt meanwhile."""
        with _begin_commit(self.site, self.key) as commit:
            state = _read_states(commit.db, self.key)[self.recipient.lower()]
            has_same_id = state.last_claim.message_id in ("", self.claim.message_id)
            can_claim = has_same_id and state.is_pending(self.site)
            if can_claim:
                _append_status(commit, self.key, [self.recipient], "sending", self.claim.to_detail())
        self.is_claimed, self.accepted_targets = can_claim, state.accepted_targets
        return can_claim

    def record_accepted_targets(self, targets: frozenset[str]) -> None:
        """Record the targets that a resend must skip."""
        if new_targets := targets - self.accepted_targets:
            with _begin_commit(self.site, self.key) as commit:
                _append_status(commit, self.key, [self.recipient], PARTIAL_STATUS, " ".join(sorted(new_targets)))

    def record_result(self, status: DeliveryStatus, detail: str = "") -> None:
        """Record `status`, unless this attempt failed before its claim and another may have been delivered."""
        with _begin_commit(self.site, self.key) as commit:
            state = _read_states(commit.db, self.key)[self.recipient.lower()]
            if self.is_claimed or state.status == "failed":
                _append_status(commit, self.key, [self.recipient], status, detail)


def get_edition_key(issued_at: datetime, amendment_number: int) -> MessageKey:
    return MessageKey(issued_at, f"amendment {amendment_number}" if amendment_number else "bulletin")


def read_delivery_statuses(site: Site, key: MessageKey) -> dict[str, DeliveryStatus]:
    """Read the status by lowercase address. An attempt with no recorded result is `uncertain`, never `sending`."""
    with site.warehouse.open_cached_snapshot(key.issued_at) as db:
        return {recipient: state.status for recipient, state in _read_states(db, key).items()}


def list_pending_recipients(site: Site, key: MessageKey, recipients: list[str]) -> list[str]:
    """List the `recipients` whose delivery is pending, which includes the one resend of an uncertain warning."""
    with site.warehouse.open_cached_snapshot(key.issued_at) as db:
        states = _read_states(db, key)
    return [recipient for recipient in recipients if states[recipient.lower()].is_pending(site)]


def record_delivery_status(
    site: Site, key: MessageKey, recipients: list[str], status: DeliveryStatus, detail: str = ""
) -> None:
    """Record `status` for each of `recipients`, without an attempt."""
    with _begin_commit(site, key) as commit:
        _append_status(commit, key, recipients, status, detail)


@contextmanager
def start_attempt(
    site: Site, key: MessageKey, recipient: str, message_id: str, is_warning: bool
) -> Iterator[DeliveryAttempt]:
    """Hold a lock for the block, by which other processes distinguish a running attempt from a killed one.

    `message_id` is used unless an earlier attempt has recorded one.
    """
    with site.warehouse.open_cached_snapshot(key.issued_at) as db:
        previous_claim = _read_states(db, key)[recipient.lower()].last_claim
    claim = Claim(
        message_id=previous_claim.message_id or message_id,
        is_warning=previous_claim.is_warning or is_warning,
        lock_name=uuid.uuid4().hex,
    )
    site.delivery_locks_directory.mkdir(parents=True, exist_ok=True)
    lock_path = site.delivery_locks_directory / claim.lock_name
    with lock_path.open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        try:
            yield DeliveryAttempt(site, key, recipient, claim)
        finally:
            lock_path.unlink(missing_ok=True)


def _is_locked(lock_path: Path) -> bool:
    """The probe takes a shared lock, so concurrent probes do not detect each other."""
    try:
        with lock_path.open() as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    return False


def _begin_commit(site: Site, key: MessageKey) -> AbstractContextManager[Commit]:
    return site.warehouse.begin_commit((key.issued_at, key.issued_at))


def _append_status(commit: Commit, key: MessageKey, recipients: list[str], status: str, detail: str) -> None:
    rows = [
        {"issued_at": key.issued_at, "message": key.name, "recipient": recipient, "status": status, "detail": detail}
        for recipient in recipients
    ]
    commit.append_rows("deliveries", rows)


def _read_states(db: Database, key: MessageKey) -> defaultdict[str, DeliveryState]:
    """Read the state by lowercase address. An address with no rows has the default state, which is pending."""
    query = """
        SELECT lower(recipient), status, detail FROM stored.deliveries
        WHERE issued_at = ? AND message = ? ORDER BY 1, commit
    """
    states: defaultdict[str, DeliveryState] = defaultdict(DeliveryState)
    for recipient, status, detail in db.execute(query, [key.issued_at, key.name]).fetchall():
        if status == PARTIAL_STATUS:
            states[recipient].accepted_targets |= set(detail.split())
        else:
            states[recipient].apply_row(status, detail)
    return states
