import json
import os
import re

import pytest

from elelem.workspace.paths import Workspace
from elelem.workspace.shell import Shell


def verdicts(run, section="sandbox"):
    return {found["name"]: found["verdict"] for found in json.loads(run.stdout)[section]}


def having(verdict, found):
    return {name for name in found if found[name] == verdict}


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_says_what_holds_on_each_back_end_and_leaves_no_decoy(user, backend):
    if not Shell(Workspace(user.project), backend=backend).confined:
        pytest.skip(f"{backend} does not work here")
    run = user.run("doctor", "--json", env={"ELELEM_SANDBOX": backend})
    found = verdicts(run)
    assert run.returncode == 0 and found.pop("back end") == backend and len(found) == 15
    assert having("blocked", found) == found.keys()
    assert os.listdir(user.project) == [] and not list(user.home.glob(".elelem-*"))


def test_without_a_sandbox_every_guard_but_the_environment_lets_things_through(user):
    run = user.run("doctor", "--json", "--no-sandbox")
    found = verdicts(run)
    assert run.returncode == 1
    assert found.keys() - having("allowed", found) == {"back end", "seeing API keys"}


def test_a_guard_that_cannot_be_tried_is_given_its_cause(user):
    run = user.run("doctor", "--json", "--no-sandbox", env={"HOME": str(user.home / "absent")})
    [untested] = (f for f in json.loads(run.stdout)["sandbox"] if f["verdict"] == "untested")
    assert untested["name"] == "reading the home folder"
    assert "No such file or directory" in untested["detail"]


def test_a_back_end_that_does_not_work_is_explained(user):
    run = user.run("doctor", env={"ELELEM_SANDBOX": "seatbelt"})
    assert run.returncode == 1 and "back end  missing (seatbelt: " in run.stdout
    assert run.stdout.endswith("Install bubblewrap, or commands will need --no-sandbox.\n")


@pytest.mark.parametrize("absent", ["opentelemetry", "opentelemetry.sdk"])
def test_tracing_is_missing_without_its_sdk(user, absent):
    hiding = f"import sys\ndef register(registry): sys.modules[{absent!r}] = None\n"
    user.write("~/.agents/plugins/hide.py", hiding)
    run = user.run("doctor", "--json", env={"ELELEM_SANDBOX": "seatbelt"})
    assert verdicts(run, "extras")["tracing"] == "missing"


@pytest.mark.slow
def test_names_the_provider_without_calling_it_or_showing_its_key(user, model):
    server = model()
    run = user.run("doctor", "--model", "any-id")
    assert re.search(r"openai +chosen \(model any-id", run.stdout) and not server.requests
    assert user.env["OPENAI_API_KEY"] not in run.stdout + run.stderr
    assert "  git  installed" in run.stdout
    found = verdicts(user.run("doctor", "--json", "-p", "anthropic"), "provider")
    assert (found["anthropic"], found["openai"]) == ("unusable", "ready")
