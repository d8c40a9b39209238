import pytest


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes most of a tiny study's time, and has its own tests."""
    monkeypatch.setattr("lowpet.report.study.save_figures", lambda *_: None)
    monkeypatch.setattr("lowpet.report.study.write_page", lambda *_, **__: None)
