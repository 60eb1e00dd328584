"""Which failed or interrupted deliveries are sent again."""

import smtplib
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from airwarden.domain.errors import DeliveryError
from airwarden.domain.issue import BULLETIN_HTML_FILE, BULLETIN_TEXT_FILE
from storage.publishing import deliveries
from storage.site import open_site
from tasks.publishing.mail import OutgoingEmail, send_emails
from tests.helpers import MORNING
from tests.mailbox import run_smtp_server

MESSAGE_KEY = deliveries.get_edition_key(MORNING, 0)
RECIPIENT = "dropped@example.org"
FILES = {BULLETIN_TEXT_FILE: b"Subject\n\nText", BULLETIN_HTML_FILE: b"<p>Text</p>"}
SENDER_SCRIPT = """
import sys
from datetime import datetime
from pathlib import Path
from storage.publishing.deliveries import get_edition_key
from storage.site import open_site
from tasks.publishing.mail import OutgoingEmail, send_emails
now = datetime.fromisoformat({now!r})
email = OutgoingEmail(get_edition_key(now, 0), [{recipient!r}], {files!r}, {is_warning})
send_emails(open_site(Path(sys.argv[1])), [email], now)
"""


@pytest.fixture
def mailbox(monkeypatch):
    with run_smtp_server(monkeypatch, [RECIPIENT]) as mailbox:
        mailbox.fails_by_address = False
        yield mailbox


def send_email(site, is_warning):
    with suppress(DeliveryError):
        send_emails(open_site(site.root), [OutgoingEmail(MESSAGE_KEY, [RECIPIENT], FILES, is_warning)], MORNING)


def get_state(site):
    """Return the delivery status, and whether the delivery is pending."""
    return deliveries.read_delivery_statuses(site, MESSAGE_KEY).get(RECIPIENT), bool(
        deliveries.list_pending_recipients(site, MESSAGE_KEY, [RECIPIENT])
    )


@contextmanager
def start_stalled_sender(site, mailbox, command, is_warning):
    script = SENDER_SCRIPT.format(now=MORNING.isoformat(), recipient=RECIPIENT, files=FILES, is_warning=is_warning)
    mailbox.stall_at = command
    with subprocess.Popen([sys.executable, "-c", script, site.root]) as process:
        try:
            assert mailbox.stalled.wait(60)
            mailbox.stalled.clear()
            yield process
        finally:
            process.kill()
    mailbox.stall_at = None


@pytest.mark.parametrize("command", ["MAIL", "RCPT", "DATA"])
def test_disconnect_before_the_data_is_failed_and_retried(site, mailbox, monkeypatch, command):
    with monkeypatch.context() as patch:
        if command == "DATA":
            patch.setattr("aiosmtpd.smtp.SMTP.smtp_DATA", abort_connection)
        else:
            mailbox.disconnect_at = command
        for _ in range(3):
            send_email(site, is_warning=False)
            assert get_state(site) == ("failed", True)
    mailbox.disconnect_at = None
    send_email(site, is_warning=False)
    assert (get_state(site), len(mailbox.messages)) == (("sent", False), 1)


async def abort_connection(server, argument):
    server.transport.abort()


def test_incomplete_transfer_of_the_data_is_failed(site, mailbox, monkeypatch):
    original_send = smtplib.SMTP.send

    def send_half(client, data):
        if isinstance(data, bytes):
            original_send(client, data[: len(data) // 2])
            raise smtplib.SMTPServerDisconnected("Server not connected")
        original_send(client, data)

    monkeypatch.setattr(smtplib.SMTP, "send", send_half)
    send_email(site, is_warning=False)
    assert (get_state(site), mailbox.messages) == (("failed", True), [])


@pytest.mark.parametrize(("is_warning", "expected_count"), [(False, 1), (True, 2)])
def test_only_a_warning_is_resent_after_a_disconnect_and_only_once(site, mailbox, is_warning, expected_count):
    mailbox.fails_by_address = True
    send_email(site, is_warning)
    assert get_state(site) == ("uncertain", is_warning)
    for _ in range(3):
        send_email(site, is_warning)
    assert (get_state(site), len(mailbox.messages)) == (("uncertain", False), expected_count)
    assert len({message["Message-ID"] for message in mailbox.messages}) == 1


def test_failed_resend_stays_pending(site, mailbox):
    mailbox.fails_by_address = True
    send_email(site, is_warning=True)
    for disconnect_at, rejects_all in (("RCPT", False), (None, True)):
        mailbox.disconnect_at = disconnect_at
        mailbox.rejects_all = rejects_all
        send_email(site, is_warning=True)
        assert get_state(site) == ("uncertain", True)
    mailbox.fails_by_address = False
    mailbox.rejects_all = False
    send_email(site, is_warning=True)
    assert get_state(site) == ("sent", False)
    assert [message["Message-ID"] for message in mailbox.messages] == [mailbox.messages[0]["Message-ID"]] * 2


@pytest.mark.parametrize(("is_warning", "expected_count"), [(False, 1), (True, 2)])
def test_warning_is_resent_after_a_kill_but_not_while_its_sender_runs(site, mailbox, is_warning, expected_count):
    with start_stalled_sender(site, mailbox, "DATA", is_warning):
        assert get_state(site) == ("uncertain", False)
        send_email(site, is_warning)
        assert len(mailbox.messages) == 1
    for _ in range(2):
        send_email(site, is_warning)
    assert [message["Message-ID"] for message in mailbox.messages] == [
        mailbox.messages[0]["Message-ID"]
    ] * expected_count


def test_kill_before_the_data_leaves_the_delivery_pending(site, mailbox):
    with start_stalled_sender(site, mailbox, "RCPT", is_warning=False):
        pass
    send_email(site, is_warning=False)
    assert (get_state(site), len(mailbox.messages)) == (("sent", False), 1)


def test_only_one_of_two_concurrent_attempts_is_claimed(site):
    with (
        deliveries.start_attempt(site, MESSAGE_KEY, RECIPIENT, "<a@example.org>", True) as first,
        deliveries.start_attempt(site, MESSAGE_KEY, RECIPIENT, "<a@example.org>", True) as second,
    ):
        assert (first.try_claim(), second.try_claim()) == (True, False)
        second.record_result("failed")
        assert get_state(site) == ("uncertain", False)


@pytest.mark.parametrize(
    "rows", [["sending"], ["sending", "uncertain"], ["sending", "failed", "sending"], ["sending", "sent"]]
)
def test_rows_without_a_recorded_message_id_cause_no_resend(site, mailbox, rows):
    for status in rows:
        deliveries.record_delivery_status(
            site, MESSAGE_KEY, [RECIPIENT], status, "" if status == "sending" else "Connection closed"
        )
    send_email(site, is_warning=True)
    assert (get_state(site)[1], mailbox.messages) == (False, [])
