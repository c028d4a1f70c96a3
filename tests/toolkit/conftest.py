import os

import pytest


@pytest.fixture(autouse=True)
def as_user(user, monkeypatch):
    """These tests run elelem in this process, so it takes on the user's folder and environment."""
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(user.project)
