"""Run a command beside a real peer and the mock model, all cut off from the machine.

`run` starts this file again inside the namespaces, where the mock model has to live.
"""

import json
import os
import subprocess
import sys
import types
from pathlib import Path

from benchmarks import peers
from support.mock_llm import MockLLM


def run(user, name, turns, command, env=None):
    """Returns .returncode, .stdout, .stderr, .requests (bodies) and .survivors (command lines)."""
    temporary = user.home.parent / "tmp"
    temporary.mkdir(exist_ok=True)
    path = f"{peers.install(name)}:{user.env['PATH']}"
    env = user.env | {"PATH": path, "TMPDIR": str(temporary)} | (env or {})
    tests = Path(__file__).parents[1]
    done = subprocess.run(
        peers.isolated([sys.executable, "-m", __name__], {"PYTHONPATH": f"{tests}:{tests.parent}"}),
        input=json.dumps([name, turns, command, env]),
        cwd=user.project,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return types.SimpleNamespace(**json.loads(done.stdout))


def _inside(name, turns, command, env):
    with MockLLM(turns, side_no_tools=name.startswith("opencode")) as server:
        env = peers.configure(name, Path(env["HOME"]), server.url) | env
        pipes = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run(command, env=env, **pipes)
        others = {int(pid) for pid in os.listdir("/proc") if pid.isdigit()} - {1, os.getpid()}
        survivors = [Path(f"/proc/{pid}/cmdline").read_text() for pid in others]
        return {
            "returncode": done.returncode,
            "stdout": done.stdout,
            "stderr": done.stderr,
            "requests": [request.body for request in server.requests if request.kind == "turn"],
            "survivors": list(filter(None, survivors)),
        }


if __name__ == "__main__":
    print(json.dumps(_inside(*json.load(sys.stdin))))
