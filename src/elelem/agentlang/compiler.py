"""Checked statements as a graph of steps, each a closure that returns the next.

Blocks and pipeline calls use none of Python's stack, so deep recursion is a limit of our own that
a program can catch. A block is compiled from its end, so each step already knows what follows it.
"""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from .calls import Strand
from .errors import ExecutionError
from .evaluation import Evaluate, Variables, evaluator, object_builder
from .syntax import (
    Assert,
    Block,
    Call,
    Declarations,
    If,
    Jump,
    Let,
    Map,
    Parallel,
    Return,
    Statement,
    Try,
    While,
    variables_in,
)

RESULT = "#result"  # where a step leaves a returned value, or a pipeline's arguments
Action = Callable[[Variables, Strand], "CompiledStep | None"]


class Invocation(Struct, frozen=True):
    pipeline: str
    variable: str
    then: "CompiledStep"


class CompiledStep:
    """`run` gives the next step, or None: to enter `invokes` if there is one, else to return."""

    __slots__ = ("catch", "invokes", "run")

    def __init__(self, run: Action, catch: "tuple[str, CompiledStep] | None") -> None:
        self.run, self.catch = run, catch
        self.invokes: Invocation | None = None


class _Targets(Struct, frozen=True):
    catch: tuple[str, CompiledStep] | None = None
    jumps: dict[str, CompiledStep] = {}


TaskAction = Callable[
    [str, Call, CompiledStep], Action
]  # given the variable, the call and the next step
Fork = Callable[[Strand, list[tuple[int, Variables]], int | None], list[Any]]


class Compiler:
    """Compiles control flow. Its runner says how a task is called, and how branches are run."""

    def __init__(self, declared: Declarations, task: TaskAction, fork: Fork) -> None:
        self._declared, self._task, self._fork = declared, task, fork

    def body(self, block: Block) -> CompiledStep:
        end = CompiledStep(_leave(lambda variables: None), None)
        return self._block(block, end, _Targets())

    def _block(self, block: Block, then: CompiledStep, targets: _Targets) -> CompiledStep:
        for statement in reversed(block):
            then = self._statement(statement, then, targets)
        return then

    def _statement(self, node: Statement, then: CompiledStep, targets: _Targets) -> CompiledStep:
        step = CompiledStep(_leave(lambda variables: None), targets.catch)
        match node:
            case Let(value=Map() as mapping):
                step.run = self._map(node.name, mapping, then)
            case Let(value=Call() as call) if call.target in self._declared.tasks:
                step.run = self._task(node.name, call, then)
            case Let(value=Call() as call):
                arguments = self._declared.arguments(call)
                step.run = _leave(object_builder({k: evaluator(v) for k, v in arguments.items()}))
                step.invokes = Invocation(call.target, node.name, then)
            case Return():
                step.run = _leave(evaluator(node.value))
            case If():
                yes = self._block(node.then, then, targets)
                no = self._block(node.otherwise, then, targets)
                step.run = _choose(evaluator(node.condition), node.variable, yes, no)
            case While():
                inside = replace(targets, jumps={"break": then, "continue": step})
                body = self._block(node.body, step, inside)
                step.run = _choose(evaluator(node.condition), None, body, then)
            case Jump():
                return targets.jumps[node.keyword]
            case Try():
                catch = node.variable, self._block(node.handler, then, targets)
                return self._block(node.body, then, replace(targets, catch=catch))
            case Assert():
                step.run = _assert(evaluator(node.condition), node.message, then)
            case Parallel():
                step.run = self._parallel(node, then)
        return step

    def _parallel(self, node: Parallel, then: CompiledStep) -> Action:
        lets = [branch for branch in node.branches if isinstance(branch, Let)]
        sites = [(let.value.at, sorted(set(variables_in(let.value)))) for let in lets]

        def run(variables: Variables, strand: Strand) -> CompiledStep:
            work = [(site, {name: variables[name] for name in reads}) for site, reads in sites]
            values = self._fork(strand, work, node.limit)
            variables.update(zip([let.name for let in lets], values, strict=True))
            return then

        return run

    def _map(self, name: str, node: Map, then: CompiledStep) -> Action:
        items, reads = evaluator(node.items), sorted({*variables_in(node.call)} - {node.variable})

        def run(variables: Variables, strand: Strand) -> CompiledStep:
            shared = {read: variables[read] for read in reads}
            work = [(node.call.at, shared | {node.variable: item}) for item in items(variables)]
            variables[name] = self._fork(strand, work, node.limit)
            return then

        return run


def _leave(evaluate: Evaluate) -> Action:
    def run(variables: Variables, strand: Strand) -> None:
        variables[RESULT] = evaluate(variables)

    return run


def _choose(
    evaluate: Evaluate, unwrapped: str | None, yes: CompiledStep, no: CompiledStep
) -> Action:
    if unwrapped is None:
        return lambda variables, strand: yes if evaluate(variables) else no

    def run(variables: Variables, strand: Strand) -> CompiledStep:
        variables[unwrapped] = value = evaluate(variables)
        return no if value is None else yes

    return run


def _assert(holds: Evaluate, message: str | None, then: CompiledStep) -> Action:
    def run(variables: Variables, strand: Strand) -> CompiledStep:
        if not holds(variables):
            raise ExecutionError(f"Assertion failed: {message}" if message else "Assertion failed")
        return then

    return run
