"""Loading a program, and what can be done with one."""

import os
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

from . import limits
from .calls import Handler
from .checker import check
from .errors import AgentLangError, InputError
from .lowering import lower
from .parser.declarations import parse
from .source import Source, did_you_mean
from .syntax import Call, Let, Map, Parallel, Pipeline, statements_in
from .values import Misfit, admit_arguments


def load(path: str | os.PathLike[str]) -> "Program":
    """Read and check a program from a file. Raises ProgramError with every mistake in it."""
    try:
        with open(path, "rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise AgentLangError(f"cannot read {path}: {error.strerror}") from None
    _check_size(len(data), path)
    try:
        return loads(data.decode("utf-8"), os.fspath(path))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise AgentLangError(f"{path}:{line}: this is not UTF-8 text; save it as UTF-8") from None


def loads(text: str, name: str = "<program>") -> "Program":
    """Read and check a program from its text. `name` stands for the file in messages."""
    _check_size(len(text), name)
    return Program(Source(text, name))


def _check_size(size: int, name: object) -> None:
    if size > limits.FILE_BYTES:
        raise AgentLangError(f"{name} is over the limit of {limits.FILE_BYTES // 10**6} MB")


class Program:
    """An AgentLang program that has passed every check."""

    def __init__(self, source: Source) -> None:
        self.text, self.name = source.text, source.name
        self.declared = parse(source)
        lower(source, self.declared)
        check(source, self.declared)
        source.raise_problems()

    def pipeline(self, name: str) -> Pipeline:
        """The declaration of a pipeline or workflow. Raises InputError if there is none."""
        pipelines = self.declared.pipelines
        if name in pipelines:
            return pipelines[name]
        known = f"; it has {', '.join(list(pipelines)[:20]) or 'none'}"
        hint = did_you_mean(name, pipelines) or known
        raise InputError(f"{self.name} has no pipeline or workflow '{name}'{hint}")

    def admit_input(self, name: str, input: Mapping[str, Any]) -> dict[str, Any]:
        """A checked copy of the input for a pipeline. Raises InputError."""
        try:
            return admit_arguments(self.pipeline(name).params, dict(input))
        except Misfit as misfit:
            raise InputError(f"Cannot start '{name}': {misfit.describe('input')}") from None

    def run(
        self,
        name: str,
        input: Mapping[str, Any] | None = None,
        handlers: Mapping[str, Handler] | None = None,
        **options: Any,
    ) -> Any:
        """Run a pipeline or workflow, and return its result. The options are `Runner`'s."""
        from .runner import Runner

        with Runner(self, handlers, **options) as runner:
            return runner.run(name, input)

    async def arun(
        self,
        name: str,
        input: Mapping[str, Any] | None = None,
        handlers: Mapping[str, Handler] | None = None,
        **options: Any,
    ) -> Any:
        """Like `run`, with async handlers on the caller's loop. Cancelling it stops the run."""
        import asyncio

        from elelem.base.threads import start_thread

        from .runner import Runner

        with Runner(self, handlers, loop=asyncio.get_running_loop(), **options) as runner:
            return await asyncio.wrap_future(start_thread(partial(runner.run, name, input)))

    def lowered(self, name: str) -> str:
        """A pipeline or workflow as the source of an equivalent pipeline."""
        from .printer import pipeline_text

        return pipeline_text(self.declared, self.pipeline(name))

    def graph(self, name: str) -> str:
        """A Mermaid flowchart of a pipeline or workflow and the pipelines it calls."""
        from .graph import flowchart

        return flowchart(self.declared, self.pipeline(name))

    @cached_property
    def branch_sites(self) -> dict[int, Call | Map]:
        """Whatever can run as a parallel branch, by its position."""
        bodies = [pipeline.body for pipeline in self.declared.pipelines.values()]
        sites: dict[int, Call | Map] = {}
        for body in bodies + [test.body for test in self.declared.tests]:
            for node in statements_in(body):
                if isinstance(node, Parallel):
                    sites |= {b.value.at: b.value for b in node.branches if isinstance(b, Let)}
                elif isinstance(node, Let) and isinstance(node.value, Map):
                    sites[node.value.call.at] = node.value.call
        return sites
