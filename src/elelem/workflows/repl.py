"""The prompt of `elelem repl`."""

import contextlib
import os
import sys
from functools import partial

from msgspec.structs import replace

from elelem.agentlang import Program, load
from elelem.base.text import counted
from elelem.host.display.streams import say
from elelem.host.errors import UsageError
from elelem.host.host import Host
from elelem.host.text import visible
from elelem.workflows.options import RunOptions, parse_input
from elelem.workflows.plain_run import run_pipeline
from elelem.workflows.results import guarded

_HELP = """\
load PATH        check a file, and keep it if it has no errors
run NAME [JSON]  run one of its pipelines or workflows
list             show its agents, tasks and pipelines
clear            forget it
help             show this
exit, quit       leave"""


class Repl:
    def __init__(self, host: Host, options: RunOptions) -> None:
        self._host, self._options = host, options
        self._program: Program | None = None

    def converse(self) -> None:
        if sys.stdin.isatty():
            with contextlib.suppress(ImportError):
                import readline  # noqa: F401 (gives `input` editing and history)
        while True:
            try:
                command, rest = _first_word(input("> "))
            except EOFError:
                print()
                return
            except KeyboardInterrupt:
                print()
                continue
            if command.lower() in ("exit", "quit"):
                return
            try:
                guarded(partial(self._obey, command.lower(), rest))
            except UsageError as error:
                say(str(error))

    def _obey(self, command: str, rest: str) -> None:
        if command == "help":
            print(_HELP)
        elif command == "load" and rest:
            self._program = load(os.path.expanduser(rest.strip("'\"")))
            pipelines = counted(len(self._program.declared.pipelines), "pipeline")
            print(visible(f"Loaded {rest}: {pipelines}"))
        elif command == "clear":
            self._program = None
        elif command == "list":
            declared = self._loaded().declared
            for kind in ("agents", "tasks", "pipelines"):
                print(f"{kind}: {', '.join(getattr(declared, kind)) or '(none)'}")
        elif command == "run" and rest:
            name, text = _first_word(rest)
            try:
                options = replace(self._options, name=name, input=parse_input(text or "{}"))
            except ValueError as error:
                raise UsageError(f"Invalid input: {error}") from None
            run_pipeline(self._host, self._loaded(), options)
        elif command:
            raise UsageError(f"The commands are:\n{_HELP}")

    def _loaded(self) -> Program:
        if self._program is None:
            raise UsageError("No program is loaded; use: load PATH")
        return self._program


def _first_word(line: str) -> tuple[str, str]:
    first, rest, *_ = *line.strip().split(None, 1), "", ""
    return first, rest
