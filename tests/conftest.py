import contextlib
import os

import pytest

from elelem.base import secrets
from support.cli import NO_KEYRING, User, link_programs
from support.mock_llm import MockLLM
from support.service_rules import RULES

# The tests in promises/ are never edited, and these two have a program send what is refused.
WAIVED = {
    "test_a_plugins_input_and_output": "sampling",
    "test_a_stopped_run_goes_on_inside_its_sub_agent": "image_decodes",
}

# No test, nor any process that one starts, reaches the machine's own keyring.
os.environ.update(NO_KEYRING)
os.environ.pop("DBUS_SESSION_BUS_ADDRESS", None)


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="a skipped test fails")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--fail-on-skip"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which --fail-on-skip forbids: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def no_secrets_of_earlier_tests(monkeypatch):
    monkeypatch.setattr(secrets, "_learnt", {})
    monkeypatch.setattr(secrets, "_expected", {})


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    return link_programs(tmp_path_factory.mktemp("path") / "bin")


@pytest.fixture
def user(tmp_path, programs):
    return User(tmp_path, programs)


@pytest.fixture
def serve(request):
    """Start mock model servers: `serve({"text": "hi"}, ...)`.

    A request that a real service would refuse fails the test, unless `may_refuse` names its rule.
    """
    rules = [name for name in RULES if name != WAIVED.get(request.node.originalname)]

    def start(*turns, **options):
        return servers.enter_context(MockLLM(turns, **{"rules": rules, **options}))

    with contextlib.ExitStack() as servers:
        yield start


@pytest.fixture
def model(serve, user):
    """Script the model that `user` talks to."""

    def start(*turns, **options):
        server = serve(*turns, **options)
        user.use(server)
        return server

    return start
