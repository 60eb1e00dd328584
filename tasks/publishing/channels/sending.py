"""Sending to channels under the delivery log. Each channel has a thread, so none waits for another or for the mail."""

import time
import uuid
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from airwarden.config.publishing import CHANNEL_PREFIX
from airwarden.config.settings import Settings, get_environment_variable_name
from airwarden.domain.channel_message import ChannelMessage
from airwarden.domain.errors import DeliveryError
from storage.publishing.deliveries import MessageKey, list_pending_recipients, start_attempt
from storage.site import Site
from tasks.publishing.channels.outcomes import Outcome
from tasks.publishing.channels.transport import MIN_ATTEMPT_SECONDS, Endpoint, transmit_message

# For all the messages of one channel in one call, including retries.
CHANNEL_TIMEOUT_SECONDS = 45


class OutgoingPost(NamedTuple):
    key: MessageKey
    channel_name: str
    message: ChannelMessage
    is_warning: bool  # if True, an uncertain delivery is sent once more


class ChannelDeliveries(NamedTuple):
    """Deliveries in progress. If nobody waits for them, they still end and are logged before the process exits."""

    futures: dict[str, Future[list[Outcome]]]  # by recipient

    def wait_for_recipients(self) -> list[str]:
        """Wait for at most CHANNEL_TIMEOUT_SECONDS, and return the recipients that accepted a message.

        Raises:
            DeliveryError: A delivery failed or is uncertain.
        """
        outcomes = {recipient: future.result() for recipient, future in self.futures.items()}
        failures = [
            f"{recipient}: {outcome.status} ({outcome.reason})"
            for recipient, channel_outcomes in outcomes.items()
            for outcome in channel_outcomes
            if outcome.reason
        ]
        if failures:
            raise DeliveryError(
                f"Not every channel was reached: {'; '.join(dict.fromkeys(failures))}. The next run retries failed "
                "deliveries, and resends an uncertain warning once. `airwarden check` validates each channel's URL."
            )
        return [recipient for recipient, channel_outcomes in outcomes.items() if channel_outcomes]


def start_posts(site: Site, posts: list[OutgoingPost]) -> ChannelDeliveries:
    """Start to send those of `posts` that are pending, in order within each channel, and return at once."""
    posts_by_channel = defaultdict(list)
    for post in posts:
        posts_by_channel[post.channel_name].append(post)
    executor = ThreadPoolExecutor(max(len(posts_by_channel), 1), "channel")
    futures = {
        CHANNEL_PREFIX + name: executor.submit(_send_posts, site, channel_posts)
        for name, channel_posts in posts_by_channel.items()
    }
    executor.shutdown(wait=False)
    return ChannelDeliveries(futures)


def send_unlogged_message(settings: Settings, channel_name: str, message: ChannelMessage | None) -> Outcome:
    """Send a test `message` or, if it is None, only validate the channel's variables."""
    deadline = time.monotonic() + CHANNEL_TIMEOUT_SECONDS
    return transmit_message(_get_endpoint(settings, channel_name), message, _create_message_id(), deadline)


def _send_posts(site: Site, posts: list[OutgoingPost]) -> list[Outcome]:
    deadline = time.monotonic() + CHANNEL_TIMEOUT_SECONDS
    outcomes: list[Outcome] = []
    for key, channel_name, message, is_warning in posts:
        recipient = CHANNEL_PREFIX + channel_name
        if not list_pending_recipients(site, key, [recipient]):
            continue
        if outcomes and time.monotonic() + MIN_ATTEMPT_SECONDS > deadline:
            return [*outcomes, Outcome("failed", "no time was left for further messages")]
        with start_attempt(site, key, recipient, _create_message_id(), is_warning) as attempt:
            if attempt.try_claim():
                endpoint = _get_endpoint(site.settings, channel_name)._replace(
                    accepted_targets=attempt.accepted_targets
                )
                outcome = transmit_message(endpoint, message, attempt.claim.message_id, deadline)
                if outcome.status != "sent":
                    attempt.record_accepted_targets(outcome.accepted_targets)
                attempt.record_result(outcome.status, outcome.reason)
                outcomes.append(outcome)
    return outcomes


def _get_endpoint(settings: Settings, channel_name: str) -> Endpoint:
    variable_prefix = get_environment_variable_name(f"channels.{channel_name}")
    return Endpoint.from_settings(settings.channels[channel_name], variable_prefix)


def _create_message_id() -> str:
    return f"msg_{uuid.uuid4().hex}"
