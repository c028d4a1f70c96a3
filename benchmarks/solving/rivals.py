"""Attempts by Aider and mini-swe-agent, on the very model and server that elelem uses.

Each gets its own format for weak models, and no sampling. The server stays up between tasks, so
they pay neither for loading the model nor for reading their fixed prompt again.
"""

import asyncio
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import peers
from benchmarks.comparison.subjects import AIDER_SWITCHES
from benchmarks.solving.ours import CACHE
from benchmarks.solving.task import Attempt
from elelem.local.models import locate
from elelem.local.server import ModelServer
from elelem.plugins.local import CONTEXT_WINDOW, DEFAULT_MODEL
from tests.support.cli import link_programs

_MODEL = "--model=openai/local"


class Aider:
    def arguments(self, task, record):
        """It has no tools to look around with, so it is handed every file."""
        options = ["--edit-format=whole", "--no-git", f"--llm-history-file={record}"]
        return [*AIDER_SWITCHES, *options, f"--message={task['prompt']}", "--", *task["files"]]

    def said(self, record):
        return "\n".join(re.findall(r"(?ms)^LLM RESPONSE .*?\n(.*?)(?=^TO LLM |\Z)", record))


class Mini:
    def arguments(self, task, record):
        config = ["--config=mini_textbased.yaml", "--config=model.model_kwargs.temperature=0"]
        options = ["--model-class=litellm_textbased", "-y", "--exit-immediately", "--cost-limit=0"]
        return [*config, *options, f"--output={record}", f"--task={task['prompt']}"]

    def said(self, record):
        messages = json.loads(record)["messages"] if record else []
        return "\n".join(m["content"] for m in messages if m["role"] in ("assistant", "exit"))


RIVALS = {"aider": Aider(), "mini-swe-agent": Mini()}


def run_cut_off(name, arguments):
    """Fetch what needs the network, then run the benchmark again with none."""
    peers.install(name)
    model = locate(DEFAULT_MODEL, CACHE / "elelem" / "models", print)
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": str(link_programs(Path(home, "programs")))}
        again = [sys.executable, "-m", "benchmarks.tasks", f"--serve={model}", *arguments]
        return subprocess.run(peers.isolated(again, env), cwd=peers.ROOT).returncode


@contextlib.contextmanager
def served(model):
    server = ModelServer(model, Path.home(), CONTEXT_WINDOW, lambda text: None)
    try:
        yield server
    finally:
        server.stop()


def attempt(task, project, *, name, server, timeout, cpu_limit):
    """The limit is on the model's CPU time, so that other work on the machine costs no task."""
    rival, home, endpoint = RIVALS[name], project.parent, asyncio.run(server.start())
    record, printed = home / "record", home / "printed"
    record.touch()
    env = peers.configure(name, home, endpoint.url) | {"OPENAI_API_KEY": endpoint.key}
    env |= {"HOME": home, "TMPDIR": home, "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
    # mini-swe-agent runs whatever the model writes, with no sandbox of its own.
    jail = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--tmpfs", "/run"]
    jail += ["--bind", home, home, "--unshare-pid", "--proc", "/proc", "--cap-drop", "ALL"]
    program = peers.install(name) / peers.PEERS[name].program
    command = [*jail, "--die-with-parent", program, _MODEL, *rival.arguments(task, record)]
    clock = ~server.pid << 3 | 2  # what clock_getcpuclockid(3) returns
    began, deadline = time.clock_gettime(clock), time.monotonic() + timeout
    with printed.open("w") as output:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        with subprocess.Popen(command, cwd=project, env=env, **pipes) as process:
            while process.poll() is None:
                if time.clock_gettime(clock) - began > cpu_limit or time.monotonic() > deadline:
                    process.kill()
                time.sleep(0.2)
    return Attempt(
        answer=rival.said(record.read_text()),
        claimed=process.returncode == 0,
        cpu=time.clock_gettime(clock) - began,
        tokens=(),
        transcript=printed.read_text(errors="replace"),
    )
