"""An attempt by the real CLI, which starts the model for itself."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

from benchmarks.solving.task import Attempt

ELELEM = Path(sys.executable).with_name("elelem")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def attempt(task, project, *, flags, timeout):
    # The user's caches hold the model; the user's instructions and plugins stay out.
    home = str(project.parent)
    env = os.environ | {"HOME": home, "XDG_STATE_HOME": home, "XDG_CACHE_HOME": str(CACHE)}
    if check := task.get("given_check"):
        flags = ["--check", check, *flags]
    command = [ELELEM, "ask", "-p", "local", "--yes", "--json", *flags, "--", task["prompt"]]
    cpu = _cpu()
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=project, env=env, text=True, **pipes) as process:
        try:
            output = process.communicate(timeout=timeout)[0]
        except subprocess.TimeoutExpired:
            process.terminate()
            output = process.communicate()[0]
    events = [json.loads(line) for line in output.splitlines()]
    answer = "".join(e["result"]["text"] for e in events if e["type"] == "turn_finished")
    usage = [e["usage"] for e in events if e["type"] == "round_finished"]
    kinds = ("input_tokens", "cache_read_tokens", "output_tokens")
    return Attempt(
        answer=answer,
        claimed=process.returncode == 0,
        cpu=_cpu() - cpu,
        tokens=tuple(sum(each.get(kind, 0) for each in usage) for kind in kinds),
        transcript=output,
    )


def _cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
