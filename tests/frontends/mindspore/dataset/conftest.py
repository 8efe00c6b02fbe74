import pytest

from gradloom.frontends.mindspore.dataset import config


@pytest.fixture(autouse=True)
def fresh_settings(monkeypatch):
    monkeypatch.setattr(config, "settings", config.DatasetSettings())
