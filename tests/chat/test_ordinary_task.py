"""One ordinary bug in chat, on default settings, from the first look to the commit."""

import io
import os
import subprocess
import sys
import zipfile

import pytest

from support.agent import call, results, say
from support.shells import LINUX_BACKENDS
from support.site import website

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]
WHEEL = {
    "tiny.py": "ONE = 1\n",
    "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
    "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    "tiny-1.0.dist-info/RECORD": "",
}
PYTHON = f"PYTHONPATH=deps {sys.executable}"
TURNS = [
    call("shell", command="git status && git log --oneline | head -5 && ls -la"),
    call("shell", command="grep -rn add --include='*.py' . && cat calc.py"),
    call("shell", command=f"{PYTHON} -m pytest -q 2>&1 | tail -20"),
    call("shell", command=f"{PYTHON} -m pip install --target deps tiny 2>&1 | tail -5"),
    call("shell", command=f"{PYTHON} -m pytest -q"),
    call("edit", path="calc.py", old="a - b", new="a + b"),
    call("shell", command=f"{PYTHON} -m pytest -q"),
    call("git", args=["diff"]),
    call("shell", command="git add calc.py && git commit -m \"$(cat <<'EOF'\nIt's fixed\nEOF\n)\""),
    call("shell", command="git log --format=%s -1 && git status --short"),
    say("Finished."),
]


def index():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in WHEEL.items():
            archive.writestr(name, text)
    name = "tiny-1.0-py3-none-any.whl"
    pages = {"/simple/tiny/": f'<a href="/{name}">{name}</a>'}
    return website(pages | {f"/{name}": (200, {}, buffer.getvalue())})


def prepare(user, server):
    settings = f"[global]\nindex-url = {server.url}/simple\ndisable-pip-version-check = true\n"
    user.write("~/.config/pip/pip.conf", settings)
    user.write("~/.gitconfig", "[user]\nname = Test User\nemail = t@example.com\n")
    user.write(".gitignore", "deps\n")
    user.write("calc.py", "def add(a, b):\n    return a - b\n")
    user.write("test_calc.py", "import calc, tiny\ndef test(): assert calc.add(tiny.ONE, 1) == 2\n")
    start = "git init -q && git add -A && git commit -qm Start"
    subprocess.run(start, shell=True, cwd=user.project, env=user.env | {"PATH": os.defpath})


@pytest.mark.parametrize("backend", LINUX_BACKENDS)
def test_it_takes_four_answers(chat, model, user, backend):
    server = model(*TURNS)
    with index() as packages:
        prepare(user, packages)
        terminal = chat(env={"ELELEM_SANDBOX": backend})
        terminal.ready()
        terminal.send("Fix the failing test, and commit")
        for asked in ("pip install", "waiting to connect", "+    return a + b", "It's fixed"):
            terminal.wait_for(asked)
            terminal.answer("y")
        terminal.wait_for("Finished.")
    told = results(server)
    assert (
        "No module named 'tiny'" in told[2] and "1 failed" in told[4] and "1 passed in" in told[6]
    )
    assert told[-1] == "It's fixed"
