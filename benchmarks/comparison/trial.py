"""One subject doing one job, with the mock. Started isolated; prints what it measured as JSON.

Every other process in the namespace belongs to the subject, which is how its tree is found.
"""

import contextlib
import json
import os
import re
import resource
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

from benchmarks.comparison.mock import Mock
from benchmarks.comparison.subjects import PROMPT, SUBJECTS
from tests.support.service_rules import history_problem

CLIENTS = Path(__file__).with_name("clients")
# A client's `run()` goes on until the model stops calling, and counts the characters streamed.
AS_AGENT = "import sys; sys.path.append({folder!r}); from {client} import run; run()"
AS_LIBRARY = """
import sys, time
sys.path.append({folder!r})
wall, cpu = time.perf_counter(), time.process_time()
from {client} import run
assert run() == 1
print(time.perf_counter() - wall, time.process_time() - cpu)
assert run() == {streamed}
"""
FILES = 50
_PATIENCE = 300  # seconds


def usage():
    """CPU seconds so far, and the summed peak memory in bytes, of the subject's processes."""
    cpu, memory = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), 0
    for pid in {int(name) for name in os.listdir("/proc") if name.isdigit()} - {os.getpid()}:
        with contextlib.suppress(OSError):
            of_children = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
            cpu += sum(map(int, of_children)) / os.sysconf("SC_CLK_TCK")
            if pid != 1:  # not the subject's, but it reaps the subject's orphans
                cpu += time.clock_gettime(~pid << 3 | 2)  # what clock_getcpuclockid(3) returns
                peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
                memory += 1024 * int(peak[1]) if peak else 0
    return cpu, memory


def script(subject, job, size):
    """The model's turns before its last, and what the last request must hold if all was done."""

    def call(tool, key, value, **more):
        if subject.package == "opencode" and tool == "bash":
            more["description"] = "Print a number"
        return {"tool_calls": [{"name": tool, "arguments": {key: value, **more}}]}

    add = call("add", "a", 40, b=2)
    numbers = range(size)
    match job:
        case "read":
            turns = [call(*subject.read, os.path.abspath(f"{n % FILES}.txt")) for n in numbers]
            return turns, (rb"content-\d+", size)
        case "shell":
            return [call(*subject.shell, f"printf ran-%s {n}") for n in numbers], (
                rb"ran-\d+",
                size,
            )
        case "add":
            return [add] * size, (rb'"content": ?"42"', size)
        case "deltas":
            return [add | {"text": "x" * size, "chunk": 1}], (rb'"content": ?"42"', 1)
        case "write":
            Path("large.txt").unlink(missing_ok=True)
            content = ("x" * 79 + "\n") * (size * 12_500)
            return [call("write", "path", "large.txt", content=content) | {"chunk": 100}], None
    return [], None


def converse(command, kind, subject, job, size):
    turns, proof = script(subject, job, size)
    last = {"text": "x"}
    if subject.last_command:
        last["tool_calls"] = [{"name": "bash", "arguments": {"command": subject.last_command}}]
    if subject.client:
        streamed = 1 + size * (job == "deltas")
        code = AS_LIBRARY if kind == "library" else AS_AGENT
        command += [
            "-c",
            code.format(folder=str(CLIENTS), client=subject.client, streamed=streamed),
        ]
    else:
        command += shlex.split(subject.arguments)
        command += ["--max-rounds", str(size + 1)] * (len(turns) >= 200) + ["-c"] * (
            job == "resume"
        )
    first = int(kind == "library")  # after the reply that ends the import
    turns, marks = [*[last] * first, *turns, last], {}

    def mark(index, body):
        if index in (first, len(turns) - 1):
            marks[index] = time.perf_counter(), *usage(), time.perf_counter(), body

    options = {name: getattr(subject, name) for name in ("api", "streams", "asks_for_title")}
    mock = Mock(turns, mark, **options)
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
        given.write(b"" if PROMPT in subject.arguments else PROMPT.encode())
        given.seek(0)
        cpu_before, began = usage()[0], time.perf_counter()
        status = subprocess.run(command, stdin=given, stdout=printed, stderr=printed).returncode
        printed.seek(0)
        output = printed.read().decode(errors="replace")
    if status or mock.served != len(turns):
        sys.exit(f"status {status} after {mock.served} of {len(turns)} requests: {output[-1000:]}")
    arrived, cpu_first, _, answered, first_body = marks[first]
    ended, cpu_last, memory, _, last_body = marks[len(turns) - 1]
    if problem := history_problem(subject.api, json.loads(last_body)):
        sys.exit(problem)
    if proof and len(re.findall(proof[0], last_body)) < proof[1]:
        sys.exit(f"some calls gave no result: {last_body[-1000:]}")
    if job == "write":
        assert os.path.getsize("large.txt") == size * 10**6, output
        os.unlink("large.txt")
    # A child's peak starts from its parent's, so it says something only when it is higher.
    own, largest = (
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    start = [arrived - began, cpu_first - cpu_before]
    if kind == "library":
        start = [*map(float, re.search(r"^([\d.e-]+) ([\d.e-]+)$", output, re.M).groups())]
    return {
        "start": start,
        "each": [(ended - answered) / size, (cpu_last - cpu_first) / size],
        "memory": [max(memory, 1024 * largest * (largest > own))],
        "request": [len(first_body)],
    }


def chat(command):
    """Until the program itself shows what is typed."""
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (40, 100))
    cpu_before, began = usage()[0], time.perf_counter()
    process = subprocess.Popen(
        ["setsid", "--ctty", *command, "--model", "mock"],
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        env=os.environ | {"TERM": "xterm-256color"},
    )
    shown, typed = b"", False
    while b"qzq" not in shown:
        if process.poll() is not None:
            sys.exit(f"chat ended: {shown[-1000:]}")
        if not typed and not termios.tcgetattr(terminal)[3] & termios.ECHO:
            typed = os.write(screen, b"qzq")
        if select.select([screen], [], [], 0.002)[0]:
            shown += os.read(screen, 1 << 16)
    return {"start": [time.perf_counter() - began, usage()[0] - cpu_before]}


def main(program, project, kind, name, job, size):
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"not done after {_PATIENCE} s"))
    signal.alarm(_PATIENCE)
    os.chdir(project)
    if job == "chat":
        print(json.dumps(chat([program])))
    else:
        print(json.dumps(converse([program], kind, SUBJECTS[kind][name], job, int(size))))


if __name__ == "__main__":
    main(*sys.argv[1:])
