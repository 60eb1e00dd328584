import pytest

from airwarden.config.settings import parse_settings
from airwarden.domain.errors import ConfigurationError

BASE_SETTINGS = 'name = "A"\ntimezone = "UTC"\n'


def test_environment_variables_override_only_their_keys(monkeypatch):
    monkeypatch.setenv("AIRWARDEN_MAIL__RECIPIENTS", '["a@example.org"]')
    monkeypatch.setenv("AIRWARDEN_MAIL__PORT", "2525")
    monkeypatch.setenv("AIRWARDEN_SITE", "elsewhere")
    mail = parse_settings(BASE_SETTINGS + '[mail]\nhost = "relay"\nport = 25').mail
    assert (mail.host, mail.port, mail.recipients) == ("relay", 2525, ["a@example.org"])


def test_pollutant_section_overrides_only_its_keys():
    settings = parse_settings(BASE_SETTINGS + '[forecast]\nalpha = 0.1\n[pollutant.o3]\nregime = "frozen"')
    assert (settings.get_model_config("o3").correction_method, settings.get_model_config("o3").alpha) == ("kalman", 0.1)
    assert settings.get_model_config("pm25").correction_method == "none"


def test_choices_are_read_in_any_letter_case():
    text = """
        bulletin.index = "EU"
        mail.security = "TLS"
        alerts.standards = ["WHO", "Eu"]
        sources.gas_temperature = "25"
    """
    assert parse_settings(BASE_SETTINGS + text) == parse_settings(BASE_SETTINGS + text.lower().replace('"25"', "25"))


def test_alert_probability_is_one_third_by_default():
    assert parse_settings(BASE_SETTINGS).forecast.alert_probability == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[forecast]\nisue_hour = 7", "forecast.isue_hour is not a setting"),
        ("[gaps]\nhours = -1", "gaps.hours"),
        ("[mail]\nrecipients = ['a@b.org\\nBcc: c', 'nobody']", "not one mail address"),
        ("[mail]\npassword = 'hunter2'", "AIRWARDEN_MAIL__PASSWORD"),
        ("[mail", "not valid TOML"),
    ],
)
def test_parse_settings_names_the_invalid_key(text, message):
    with pytest.raises(ConfigurationError, match=message) as error_info:
        parse_settings(BASE_SETTINGS + text)
    assert "hunter2" not in str(error_info.value)
