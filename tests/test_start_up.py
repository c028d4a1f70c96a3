"""What may be imported before the first request. Each addition costs every run."""

import json
import subprocess
import sys

from support.agent import say

LIBRARIES = {"elelem", "msgspec", "pycurl", "cython_runtime", "typing_extensions"}
HEAVY = {
    "importlib.metadata",
    "urllib.request",
    "http.client",
    "email",
    "tomllib",
    "difflib",
    "ctypes",
    "ssl",
}
NOT_YET = ("elelem.agentlang", "elelem.workspace.sandbox", "elelem.workspace.trees")
REPORT = """
import atexit, json, sys
before = set(sys.modules)
atexit.register(lambda: print(json.dumps(sorted(set(sys.modules) - before))))
"""


def imported(user, program):
    command = [sys.executable, "-c", REPORT + program]
    options = {"env": user.env, "cwd": user.project, "stdin": subprocess.DEVNULL}
    output = subprocess.run(command, capture_output=True, check=True, **options).stdout
    return set(json.loads(output.splitlines()[-1]))


def test_importing_the_package_loads_nothing_else(user):
    assert {name for name in imported(user, "import elelem") if "elelem" in name} == {"elelem"}


def test_ask_loads_only_what_a_request_needs(user, model):
    server = model(say())
    modules = imported(user, "from elelem.cli import main; sys.exit(main(['ask', 'hi']))")
    packages = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names
    assert {name for name in packages if not name.startswith("_")} <= LIBRARIES
    assert not modules & HEAVY
    assert not [name for name in modules if name.startswith(NOT_YET)]
    assert server.requests[0].size < 5500
