"""Against the protocol's own reference server and conformance suite, with loopback alone."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys

import pytest

from benchmarks.peers import isolated
from support import npm
from support.docs import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600), pytest.mark.xdist_group("mcp")]
NODE = f"node-linux-{'arm64' if platform.machine() == 'aarch64' else 'x64'}"
NOT_SUPPORTED = {"client-credentials-jwt", "cross-app-access-complete-flow"}
MUST_REFUSE = {"resource-mismatch", "scope-retry-limit"}


@pytest.fixture(scope="module")
def modules():
    packages = ("server-everything@2026.8.31", "conformance@0.1.16")
    pinned = [f"@modelcontextprotocol/{package}" for package in packages]
    return npm.install("mcp", *pinned, f"{NODE}@22.22.0") / "node_modules"  # the suite needs 22


def cut_off(user, *command):
    env = user.env | {"PYTHONPATH": str(ROOT / "tests")}
    return subprocess.run(isolated(command, env), capture_output=True, text=True)


def program(modules, name):
    return modules / NODE / "bin/node", modules / f"@modelcontextprotocol/{name}/dist/index.js"


@pytest.mark.parametrize("transport", ["stdio", "streamableHttp", "sse"])
def test_the_reference_server(user, modules, transport):
    server = program(modules, "server-everything")
    result = cut_off(user, sys.executable, "-m", "support.mcp_everything", transport, *server)
    assert result.returncode == 0, result.stderr
    asked, chatted = json.loads(result.stdout)
    told = [message["content"] for message in asked["messages"] if message["role"] == "tool"]
    echo, total, weather, _, links, long_run, invalid = told
    assert (echo, total) == ("Echo: hé", "The sum of 2 and 3 is 5.")
    assert json.loads(weather).keys() == {"temperature", "conditions", "humidity"}
    assert "A link to the resource demo://" in links
    assert "completed" in long_run and "validation error" in invalid
    assert "data:image/png;base64,iVBOR" in json.dumps(asked)
    assert "Resource 1: This is a plaintext resource" in json.dumps(asked)
    assert "What's weather in Paris, Texas?" in json.dumps(chatted)


def test_the_conformance_suites_client_scenarios(user, modules, tmp_path):
    # The suite starts all its clients at once, so a lock has them take turns.
    flock = shutil.which("flock", path=os.defpath)
    client = f"{flock} {tmp_path}/lock {sys.executable} -m support.mcp_conformance"
    options = ["--suite", "all", "--command", client, "--timeout", "500000", "-o", tmp_path / "out"]
    result = cut_off(user, *program(modules, "conformance"), "client", *options)
    reports = list((tmp_path / "out").rglob("checks.json"))
    assert len(reports) == 26, result.stdout + result.stderr
    failures = {}
    for report in reports:
        scenario = re.sub(r"-\d{4}-[\d-]+T.*", "", report.parent.name)
        checks = [check for check in json.loads(report.read_text()) if check["status"] != "INFO"]
        # On a busy machine a reconnection may be late. It must never be early.
        late = [check for check in checks if check.get("details", {}).get("slightlyLate")]
        bad = [check for check in checks if check["status"] != "SUCCESS" and check not in late]
        errors = report.with_name("stderr.txt").read_text()
        if bad or not checks or ("Traceback" in errors) != (scenario in MUST_REFUSE):
            failures[scenario] = bad, errors[-400:]
    assert failures.keys() == NOT_SUPPORTED, json.dumps(failures, indent=1)
