import ssl

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from airwarden.domain.errors import ConfigurationError, DeliveryError
from storage.site import open_site
from tasks.publishing.bulletin import write_bulletin
from tasks.publishing.delivery import send_bulletin
from tasks.publishing.smtp import connect_smtp
from tests.helpers import MORNING, run_query
from tests.mailbox import run_smtp_server


@pytest.fixture
def send_mail(site_with_issue):
    site, issue = site_with_issue
    write_bulletin(site, issue)
    return lambda: send_bulletin(open_site(site.root), issue, MORNING)


def test_each_recipient_gets_one_separate_message_with_all_parts(send_mail, monkeypatch):
    with run_smtp_server(monkeypatch, ["a@example.org", "b@example.org"]) as mailbox:
        assert send_mail() == ["a@example.org", "b@example.org"]
        assert send_mail() == []
    assert [message["To"] for message in mailbox.messages] == ["a@example.org", "b@example.org"]
    message = mailbox.messages[0]
    assert message["Subject"] == message.get_body("plain").get_content().splitlines()[0]
    content_ids = [part["Content-ID"].strip("<>") for part in message.walk() if part.get_content_type() == "image/png"]
    assert len(content_ids) == 2
    assert [part.get_filename() for part in message.iter_attachments()] == ["forecast.csv"]
    assert "b@example.org" not in message.as_string()
    assert all(f'src="cid:{content_id}"' in message.get_body("html").get_content() for content_id in content_ids)


def test_failure_for_one_recipient_does_not_block_the_others(send_mail, monkeypatch):
    with run_smtp_server(monkeypatch, ["refused@example.org", "dropped@example.org", "c@example.org"]) as mailbox:
        with pytest.raises(DeliveryError, match=r"refused@example.org: failed .* dropped@example.org: uncertain"):
            send_mail()
        mailbox.fails_by_address = False
        assert "refused@example.org" in send_mail()
    assert [len(mailbox.list_subjects(f"{name}@example.org")) for name in ("refused", "c")] == [1, 1]


def test_unreachable_server_leaves_the_delivery_pending(send_mail, site_with_issue, monkeypatch):
    with run_smtp_server(monkeypatch, ["a@example.org"]):
        pass
    with pytest.raises(DeliveryError, match="cannot be used"):
        send_mail()
    assert run_query(site_with_issue[0], "FROM deliveries").empty


@pytest.mark.parametrize(("security", "option"), [("starttls", "tls_context"), ("tls", "ssl_context")])
def test_certificate_is_verified_before_login(send_mail, monkeypatch, tmp_path, security, option):
    authority = trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    logins = []
    authority.issue_cert("127.0.0.1").configure_cert(context)

    def record_login(server, session, envelope, mechanism, credentials):
        logins.append(tuple(credentials))
        return AuthResult(success=credentials.password == b"secret", handled=False)

    options = {option: context, "authenticator": record_login, "auth_require_tls": security == "starttls"}
    with run_smtp_server(monkeypatch, ["a@example.org"], security, **options):
        monkeypatch.setenv("AIRWARDEN_MAIL__USERNAME", "agency")
        monkeypatch.setenv("AIRWARDEN_MAIL__PASSWORD", "secret")
        with pytest.raises(DeliveryError, match=r"CERTIFICATE_VERIFY_FAILED.*SSL_CERT_FILE"):
            send_mail()
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert send_mail() == ["a@example.org"]
        assert logins == [(b"agency", b"secret")]
        for password, error_type, pattern in (
            ("wrong", DeliveryError, r"\(535 5.7.8.*__PASSWORD"),
            ("Grüße", ConfigurationError, "ASCII"),
            ("", ConfigurationError, "needs a password"),
        ):
            monkeypatch.setenv("AIRWARDEN_MAIL__PASSWORD", password)
            with pytest.raises(error_type, match=pattern):
                connect_smtp(open_site(tmp_path / "city").settings.mail)


def test_starttls_never_falls_back_to_plain_text(send_mail, monkeypatch):
    with (
        run_smtp_server(monkeypatch, ["a@example.org"], "starttls") as mailbox,
        pytest.raises(DeliveryError, match="STARTTLS"),
    ):
        send_mail()
    assert mailbox.messages == []
