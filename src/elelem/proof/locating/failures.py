"""What failed and where, from the probe's traces or else from what the check printed."""

import os
import re

from msgspec.structs import replace

from elelem.proof.check import CheckResult
from elelem.proof.locating.project_code import ProjectCode
from elelem.proof.runners.python_traces import FailingTrace, Traces

_PYTHON_FRAME = re.compile(r'File "([^"\n]{1,500})", line (\d{1,7})')
_PLACE = re.compile(r"(?<![\w./@+-])(?:file://)?([\w./@+-]{1,500}\.\w{1,4})[:(](\d{1,7})")
_COMPLAINT = re.compile(r"(?i)error|exception|fail|panic|assert|expected")
_MOST_FRAMES, _MOST_FAILURES, _MESSAGE_LINES = 30, 5, 6


def failures_in(checked: CheckResult, traces: Traces, code: ProjectCode) -> list[FailingTrace]:
    """There is at least one."""
    if traces.failing:
        return list(traces.failing)
    if raised := [each for each in traces.loading if each.frames]:
        return [raised[-1]]
    output, results = checked.run.output, checked.results
    frames = _frames_in(output, code)
    if not (failed := [test for test in results.tests if test.outcome == "failed"]):
        message = results.load_errors[0].message if results.load_errors else _complaint(output)
        ran = traces.loading[-1] if traces.loading else FailingTrace()
        return [replace(ran, message=message, frames=frames)]
    return [
        FailingTrace(
            test.id,
            message=test.message,
            frames=(*_opening_of(test.file, test.line, test.names, code), *frames),
        )
        for test in failed[:_MOST_FAILURES]
    ]


def _opening_of(
    path: str, line: int | None, names: tuple[str, ...], code: ProjectCode
) -> list[tuple[str, int]]:
    if not (file := code.file(path)):
        return []
    name = names[-1].encode(errors="replace") if names else b"\n"
    line = line or next((n for n, text in enumerate(file.lines, 1) if name in text), None)
    return [(path, line)] if line else []


def _frames_in(output: str, code: ProjectCode) -> tuple[tuple[str, int], ...]:
    """Python prints the innermost frame last, and other languages print it first."""
    printed = _PYTHON_FRAME.findall(output) or _PLACE.findall(output)
    frames = [(path, int(line)) for name, line in printed if (path := _own_path(name, code))]
    frames = list(dict.fromkeys(frames))[:_MOST_FRAMES]
    return tuple(frames if frames and frames[0][0].endswith(".py") else reversed(frames))


def _own_path(printed: str, code: ProjectCode) -> str:
    """A runner may print a path from the folder of a package."""
    path = os.path.relpath(os.path.join(code.root, printed), code.root)
    if code.file(path) or os.path.isabs(printed):
        return path if code.file(path) else ""
    return next((each for each in code.paths if each.endswith(f"/{path}")), "")


def _complaint(output: str) -> str:
    lines = [line.strip()[:300] for line in output.splitlines() if line.strip()]
    first = next((n for n, line in enumerate(lines) if _COMPLAINT.search(line)), None)
    is_python = bool(_PYTHON_FRAME.search(output))
    return "\n".join(lines[-2:] if first is None or is_python else lines[first:][:_MESSAGE_LINES])
