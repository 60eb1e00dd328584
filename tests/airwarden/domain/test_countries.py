import pytest

from airwarden.domain.countries import find_zone_country


@pytest.mark.parametrize(
    ("timezone", "country"),
    [("Asia/Kolkata", "IN"), ("Asia/Calcutta", "IN"), ("Europe/Oslo", "NO"), ("EST", None), ("Etc/UTC", None)],
)
def test_zone_country_follows_former_names(timezone, country):
    assert find_zone_country(timezone) == country
