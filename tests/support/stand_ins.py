"""Stand-in coding agents: executables that play a script, in the real programs' formats."""

import contextlib
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

from support.agent import wait_until

PROGRAMS = {"claude-code": "claude", "cursor": "cursor-agent"}

_PLAYER = """\
import json, os, subprocess, sys, time
from pathlib import Path

if sys.argv[1:] == ["--version"]:
    Path(sys.argv[0] + ".version-asked").touch()
    sys.exit(print("stand-in 1.8.7"))
# In the sandbox, its cache is the one place outside the project that it can write to.
logs, number = os.environ.get("XDG_CACHE_HOME", os.path.dirname(sys.argv[0])), 0
while True:
    try:
        log = open(f"{logs}/{os.path.basename(sys.argv[0])}.run{number}", "x")
        break
    except FileExistsError:
        number += 1
with log:
    seen = {"argv": sys.argv[1:], "stdin": sys.stdin.read(), "cwd": os.getcwd()}
    json.dump(seen | {"env": dict(os.environ)}, log)
scripts = json.loads(Path(sys.argv[0] + ".json").read_text())
for verb, *values in scripts[min(number, len(scripts) - 1)]:
    if verb in ("say", "complain"):
        text = values[0] if isinstance(values[0], str) else json.dumps(values[0])
        print(text, file=sys.stdout if verb == "say" else sys.stderr, flush=True)
    elif verb == "write":
        Path(values[0]).parent.mkdir(parents=True, exist_ok=True)
        Path(values[0]).write_text(values[1])
    elif verb == "shell":
        subprocess.run(values[0], shell=True, check=True)
    elif verb == "wait for":
        while not os.path.exists(values[0]):
            time.sleep(0.01)
    elif verb == "exit":
        sys.exit(values[0])
"""

HANG = ["wait for", "/nothing/is/here"]


class StandIn:
    """The first run plays the first script, the second the next, and the last is repeated."""

    def __init__(self, user, agent, *scripts):
        folder = user.home / "agents"
        if not folder.exists():
            folder.mkdir()
            user.env["PATH"] = f"{folder}:{user.env['PATH']}"
        self.path = folder / PROGRAMS.get(agent, agent)
        self.path.write_text(f"#!{os.path.realpath(sys.executable)} -IS\n{_PLAYER}")
        self.path.chmod(0o755)
        self.play(*scripts)

    def play(self, *scripts):
        Path(f"{self.path}.json").write_text(json.dumps(scripts or [[]]))

    @property
    def runs(self):
        folders = [self.path.parent, *self.path.parents[1].glob(".cache/elelem/projects/*")]
        logs = sorted(log for each in folders for log in each.glob(f"{self.path.name}.run*"))
        return [json.loads(text) for log in logs if (text := log.read_text())]

    @property
    def is_running(self):
        """Process ids say nothing, since a sandbox may have its own."""
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if bytes(self.path) in file.read_bytes().split(b"\0"):
                    return True
        return False

    @property
    def version_asked(self):
        return Path(f"{self.path}.version-asked").exists()


def signal_file(user, name="go"):
    """A path that confined stand-ins can see, for a test to tell them when to go on."""
    return user.home / "agents" / name


def waits_until(user, condition):
    """A step that waits for something that a confined stand-in cannot see for itself."""
    file = signal_file(user, os.urandom(4).hex())

    def tell():
        wait_until(condition)
        file.touch()

    threading.Thread(target=tell, daemon=True).start()
    return ["wait for", str(file)]


def claude_reads(path):
    block = {"type": "tool_use", "id": "read", "name": "Read", "input": {"file_path": path}}
    return [["say", {"type": "assistant", "message": {"content": [block]}}]]


def claude_claims(path):
    use = {"type": "tool_use", "id": path, "name": "Write", "input": {"file_path": path}}
    result = {"type": "tool_result", "tool_use_id": path, "content": "ok"}
    return [
        ["say", {"type": "assistant", "message": {"content": [use]}}],
        ["say", {"type": "user", "message": {"content": [result]}}],
    ]


def claude_ends(text="Done.", **fields):
    usage = {"input_tokens": 100, "output_tokens": 20}
    event = {"type": "result", "is_error": False, "result": text, "total_cost_usd": 0.25}
    return [["say", event | {"usage": usage} | fields]]


def claude_edits(path="a.txt", text="new\n"):
    return [["write", path, text], *claude_claims(path), *claude_ends()]


def codex_edits(path="a.txt", text="new\n"):
    item = {"type": "file_change", "changes": [{"path": path}], "status": "completed"}
    return [
        ["write", path, text],
        ["say", {"type": "item.completed", "item": item}],
        ["say", {"type": "turn.completed", "usage": {"input_tokens": 7, "output_tokens": 3}}],
    ]


def leaves_a_daemon(sleep):
    """An orphan in a session of its own, which ignores SIGTERM. `sleep` is from `sleeper`."""
    mark = '"${TMPDIR:-$HOME}/daemon"'
    daemon = f'trap "" TERM; touch {mark}; exec {sleep}'
    return [["shell", f"setsid sh -c '{daemon}' & until test -e {mark}; do sleep 0.01; done"]]


def git(user, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    options = {"cwd": user.project, "env": user.env, "text": True}
    return subprocess.check_output(["git", *identity, *arguments], **options)


def commit_all(user):
    git(user, "init", "--quiet")
    git(user, "add", "--all")
    git(user, "commit", "--quiet", "--allow-empty", "--message", "Start")


# A project with a bug, and what an agent might do about it.
UNITTEST = "python3 -m unittest"
BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
CALC_TESTS = """\
import unittest

from calc import add


class Calc(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(add(4, 0), 4)

    def test_add(self):
        self.assertEqual(add(2, 3), 5)
"""
WITHOUT_THE_FAILING_TEST = CALC_TESTS.partition("\n    def test_add")[0]


def calc_project(user, code=BUGGY):
    user.write("calc.py", code)
    user.write("test_calc.py", CALC_TESTS)
    user.write(".gitignore", "__pycache__/\n")
    commit_all(user)
