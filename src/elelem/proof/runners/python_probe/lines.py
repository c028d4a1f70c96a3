"""Notes which of the watched statements run, in any Python process of the check.

Each line of the record is a file's number in the watch list and a line that ran there, or
`blind` if another tracer kept this one from seeing everything.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

_FREE_TOOL_IDS = (4, 3)  # the others are meant for debuggers, coverage, profilers and optimizers


class _WatchedFile:
    def __init__(self, number: int, path: str, spans: list[tuple[int, int]]) -> None:
        self.number, self.path = number, path
        self.wait_for(spans)

    def wait_for(self, spans: list[tuple[int, int]]) -> None:
        """`spans` are those of the statements that have not been seen to run."""
        self.spans = spans
        self.lines = {line for first, last in spans for line in range(first, last + 1)}

    def is_at(self, path: str) -> bool:
        """An installed copy, as tox makes, is the same file."""
        try:
            if path == self.path or os.path.samefile(path, self.path):
                return True
            if "/site-packages/" not in path:
                return False
            with open(path, "rb") as installed, open(self.path, "rb") as source:
                return installed.read() == source.read()
        except Exception:  # a test may have mocked any of this
            return False


class _Follower:
    def __init__(
        self, lines: dict[str, list[tuple[int, int]]], write: Callable[[str], None]
    ) -> None:
        self._write = write
        self._files = [_WatchedFile(n, *item) for n, item in enumerate(lines.items())]
        self._by_name: dict[str, _WatchedFile | None] = {}

    def check(self) -> None:
        """Called when a runner ends, to notice that lines may have been missed."""

    def _file(self, name: str) -> _WatchedFile | None:
        if name not in self._by_name:
            base = name.rpartition("/")[2]
            alike = (each for each in self._files if each.path.endswith("/" + base))
            self._by_name[name] = next((each for each in alike if each.is_at(name)), None)
        return self._by_name[name]

    def _ran(self, file: _WatchedFile, line: int) -> None:
        self._write(f"{file.number} {line}\n")
        file.wait_for([span for span in file.spans if not span[0] <= line <= span[1]])


class _Monitor(_Follower):
    """From Python 3.12: each function and line reports once, and other tools are no obstacle."""

    def start(self) -> None:
        self._monitoring = monitoring = sys.monitoring  # type: ignore[attr-defined, unused-ignore]
        free = [each for each in _FREE_TOOL_IDS if monitoring.get_tool(each) is None]
        if not free:
            self._write("blind\n")
            return
        self._tool = free[0]
        monitoring.use_tool_id(self._tool, "elelem")
        monitoring.register_callback(self._tool, monitoring.events.PY_START, self._on_start)
        monitoring.register_callback(self._tool, monitoring.events.LINE, self._on_line)
        monitoring.set_events(self._tool, monitoring.events.PY_START)

    def _on_start(self, code: CodeType, offset: int) -> object:
        file = self._file(code.co_filename)
        if file and file.spans:
            self._monitoring.set_local_events(self._tool, code, self._monitoring.events.LINE)
        return self._monitoring.DISABLE

    def _on_line(self, code: CodeType, line: int) -> object:
        file = self._file(code.co_filename)
        if file and line in file.lines:
            self._ran(file, line)
        return self._monitoring.DISABLE


class _Tracer(_Follower):
    """Tracing slows every call. So it lasts only while a loaded file has statements unseen."""

    def start(self) -> None:
        self._open: dict[str, _WatchedFile] = {}  # by the name in their code objects
        self._is_on = self._is_blind = False
        self._on_call = self._call_tracer()
        sys.addaudithook(self._auditor())

    def check(self) -> None:
        if self._is_on and sys.gettrace() is not self._on_call:
            self._go_blind()

    def _auditor(self) -> Callable[[str, Any], None]:
        def audit(event: str, arguments: Any) -> None:
            if event == "exec":
                self._on_exec(getattr(arguments[0], "co_filename", ""))
            elif event == "sys.settrace" and self._is_on:
                self._on_settrace(sys._getframe(1).f_globals.get("__name__", ""))

        return audit

    def _call_tracer(self) -> Any:
        open_files = self._open
        lines_by_code: dict[int, tuple[CodeType, set[int]]] = {}  # holding the code keeps its id

        def on_call(frame: FrameType, event: str, argument: object) -> Any:
            code = frame.f_code
            if file := open_files.get(code.co_filename):
                if id(code) not in lines_by_code:
                    lines_by_code[id(code)] = code, _lines_of(code)
                return None if file.lines.isdisjoint(lines_by_code[id(code)][1]) else on_line
            if not open_files:  # another thread has seen the last one
                self._switch_off()
            return None

        def on_line(frame: FrameType, event: str, argument: object) -> Any:
            file = open_files.get(frame.f_code.co_filename)
            if file and event == "line" and frame.f_lineno in file.lines:
                self._ran(file, frame.f_lineno)
                if not file.spans:
                    open_files.pop(frame.f_code.co_filename, None)
            return on_line

        return on_call

    def _on_exec(self, name: str) -> None:
        file = self._file(name)
        if not file or not file.spans or self._is_blind:
            return
        import threading

        in_main_thread = threading.current_thread() is threading.main_thread()
        is_ours = sys.gettrace() is self._on_call
        if not is_ours and (sys.gettrace() or not in_main_thread):
            self._go_blind()
            return
        self._open[name] = file
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)
        self._is_on = True

    def _on_settrace(self, caller: str) -> None:
        """A new thread takes up our tracer, and doctest puts back the one that it found."""
        if caller not in (__name__, "threading", "doctest") and self._open:
            self._go_blind()

    def _switch_off(self) -> None:
        threading: Any = sys.modules["threading"]
        self._is_on = False
        if getattr(threading, "_trace_hook", None) is self._on_call:
            threading.settrace(None)
        sys.settrace(None)

    def _go_blind(self) -> None:
        self._is_on, self._is_blind = False, True
        self._open.clear()
        self._write("blind\n")


def _lines_of(code: Any) -> set[int]:
    if hasattr(code, "co_lines"):  # from Python 3.10
        return {line for _, _, line in code.co_lines()}
    lines = [code.co_firstlineno]
    for step in code.co_lnotab[1::2]:  # signed bytes
        lines.append(lines[-1] + (step - 256 if step > 127 else step))
    return set(lines)


def follow(
    lines: dict[str, list[tuple[int, int]]], folder: str, append: Callable[[str, str], None]
) -> _Follower:
    path = os.path.join(folder, "lines")
    kind = _Monitor if hasattr(sys, "monitoring") else _Tracer
    follower = kind(lines, lambda text: append(path, text))
    follower.start()
    return follower
