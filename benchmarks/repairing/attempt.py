"""One attempt at a task, by the real CLI or by the search alone, with its time and memory."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path
from typing import NamedTuple

from benchmarks.solving.ours import CACHE, ELELEM

PROMPTS = (
    "A test fails. Fix the code.",
    "The tests are red. Find the bug and mend it.",
    "something broke, can you get the suite passing again?",
    "Un test échoue. Corrige le code.",
    "Ein Test schlägt fehl. Behebe den Fehler im Code.",
    "Falla una prueba. Arregla el código.",
    "有一个测试失败了，请修复代码。",
)
# As `python -m`, but PYTHONPATH would reach the check, and the project could shadow a module.
SEARCH_ALONE = (
    f"import runpy, sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r}); "
    "runpy.run_module('benchmarks.repairing.search_alone', run_name='__main__')"
)


class Attempt(NamedTuple):
    ending: str  # done, blocked, over time, or failed
    is_small: bool
    seconds: float
    megabytes: float
    transcript: str


def attempt(task, project, *, model, timeout):
    command = [sys.executable, "-P", "-c", SEARCH_ALONE, task["check"]]
    if model:
        prompt = PROMPTS[zlib.crc32(task["name"].encode()) % len(PROMPTS)]
        command = [
            ELELEM,
            "ask",
            "-p",
            "local",
            "--yes",
            "--json",
            "--check",
            task["check"],
            prompt,
        ]
    status, seconds, peak, output, errors = _watch(command, project, timeout)
    result = {"status": "blocked" if status == 1 and "Traceback" not in errors else "failed"}
    if model:
        events = [json.loads(line) for line in output.split("\n")[:-1]]
        results = [event["result"] for event in events if event["type"] == "turn_finished"]
        result = results[-1] if results else {}
    ending = "blocked" if result.get("status") == "blocked" else "failed"
    if seconds > timeout or status == 0:
        ending = "over time" if seconds > timeout else "done"
    is_small = not model or "among small changes" in result.get("text", "")
    return Attempt(ending, is_small, seconds, peak, output + errors)


def _watch(command, project, timeout):
    # The user's caches hold the model; the user's instructions and plugins stay out.
    home = project.with_name("home")
    home.mkdir()
    env = {
        "HOME": str(home),
        "XDG_CACHE_HOME": str(CACHE),
        "VIRTUAL_ENV": str(project / ".venv"),
        "PATH": f"{project}/.venv/bin:{os.environ['PATH']}",
    }
    env = {name: text for name, text in os.environ.items() if not name.startswith("XDG_")} | env
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
        started, peak = time.monotonic(), 0
        process = subprocess.Popen(command, cwd=project, env=env, **streams)
        try:
            while process.poll() is None and time.monotonic() - started <= timeout:
                peak = max(peak, _megabytes(process.pid))
                time.sleep(0.2)
            seconds = time.monotonic() - started
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(15)
            process.kill()
        output.seek(0)
        errors.seek(0)
        texts = (stream.read().decode(errors="replace") for stream in (output, errors))
        return process.wait(), seconds, peak, *texts


def _megabytes(pid):
    """The resident memory of a process and its descendants. Shared pages count for each."""
    total = 0
    with contextlib.suppress(OSError):
        resident = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        total = int(resident[1]) * 1024 / 1e6 if resident else 0
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(_megabytes, children.read_text().split()))
    return total
