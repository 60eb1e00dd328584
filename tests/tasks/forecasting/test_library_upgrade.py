"""A site whose models were fitted with another version of a library."""

from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

import pytest

from airwarden.domain import versions
from airwarden.domain.errors import AirwardenError
from airwarden.models.xgboost_model import XGBoostModel
from cli.bulletins import replay_bulletin
from storage.forecasts import models
from tasks.forecasting.refit import refit_models, roll_back_models
from tasks.publishing.bulletin import write_bulletin
from tests.helpers import MORNING

DAY = timedelta(days=1)


@pytest.fixture
def upgraded_site(site_with_issue, monkeypatch):
    write_bulletin(*site_with_issue)
    get_version = versions.get_installed_version
    monkeypatch.setattr(
        versions, "get_installed_version", lambda name: "99.0" if name == "scipy" else get_version(name)
    )
    return site_with_issue[0]


def test_library_upgrade_causes_one_refit_and_does_not_undo_a_rollback(upgraded_site):
    def get_decisions(mode="due"):
        return {result.decision for result in refit_models(upgraded_site, MORNING + DAY, mode)}

    assert get_decisions("missing") == {"kept"}
    assert get_decisions() == {"accepted"}
    assert get_decisions() == {"kept"}
    roll_back_models(upgraded_site, MORNING + DAY, [])
    assert get_decisions() == {"kept"}


def test_replay_names_the_library_only_if_the_numbers_changed(upgraded_site, monkeypatch, capsys):
    replay_bulletin(site=upgraded_site.root)
    assert "comes out the same" in capsys.readouterr().out

    predict = XGBoostModel.predict
    monkeypatch.setattr(XGBoostModel, "predict", lambda *arguments: predict(*arguments) * 1.0005)
    with pytest.raises(AirwardenError, match="daily_forecasts of pm25") as raised:
        replay_bulletin(site=upgraded_site.root)
    assert f"It was made with scipy {version('scipy')} (now 99.0)." in str(raised.value)


def test_read_library_versions_opens_no_model_file_when_the_metadata_lists_them(site_with_issue, monkeypatch):
    site, issue = site_with_issue
    read_names = []
    read_bytes = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read_names.append(path.name) or read_bytes(path))
    assert "xgboost" in models.read_library_versions(site, "pm25", issue.model_versions["pm25"])
    assert read_names == ["forecaster.json"]
