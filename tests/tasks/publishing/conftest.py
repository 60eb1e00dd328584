import pytest

from tests.mailbox import run_smtp_server


@pytest.fixture
def mailbox(monkeypatch):
    """A local SMTP server, which sites opened afterwards use, with all@example.org as `mail.recipients`."""
    with run_smtp_server(monkeypatch, ["all@example.org"]) as mailbox:
        yield mailbox
