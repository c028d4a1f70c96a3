"""The syntax tree. `at` is the index of a node's first token.

The variable of a `catch`, `if let` or `parallel map` lives in that construct alone, so the parser
gives it a name of its own (`error#41`) that cannot collide with an outer one.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from .types import Enum, Type


def as_written(variable: str) -> str:
    return variable.partition("#")[0]


class Node(Struct, frozen=True, eq=False, gc=False):
    at: int


class Literal(Node, frozen=True):
    value: Any


class Variable(Node, frozen=True):
    name: str
    fields: tuple[str, ...] = ()


class ObjectLiteral(Node, frozen=True):
    fields: dict[str, "Expr"]


class ListLiteral(Node, frozen=True):
    items: list["Expr"]


class Operation(Node, frozen=True):
    """A flat chain of `+`, or of `==` and `!=`, so that length never becomes depth."""

    first: "Expr"
    rest: list[tuple[str, int, "Expr"]]  # operator, its position, right operand


Expr = Literal | Variable | ObjectLiteral | ListLiteral | Operation


class Call(Node, frozen=True):
    target: str
    args: dict[str, Expr] | list[Expr]
    agent: str | None = None
    retries: int = 0
    timeout: float | None = None
    fallback: Expr | None = None


class Map(Node, frozen=True):
    variable: str
    items: Expr
    limit: int | None
    call: Call


class Let(Node, frozen=True):
    name: str
    value: Call | Map


class Parallel(Node, frozen=True):
    limit: int | None
    branches: list["Let | Broken"]


class If(Node, frozen=True):
    condition: Expr
    then: "Block"
    otherwise: "Block"
    variable: str | None = None  # of `if let`
    hides: str = ""  # what that name meant outside


class While(Node, frozen=True):
    condition: Expr
    body: "Block"


class Jump(Node, frozen=True):
    keyword: str


class Try(Node, frozen=True):
    body: "Block"
    variable: str
    handler: "Block"


class Assert(Node, frozen=True):
    condition: Expr
    message: str | None


class Return(Node, frozen=True):
    value: Expr


class Broken(Node, frozen=True):
    """A statement with a mistake that has been reported, and the names it seems to bind."""

    names: tuple[str, ...] = ()


Statement = Let | Parallel | If | While | Jump | Try | Assert | Return | Broken
Block = list[Statement]


class Stage(Node, frozen=True):
    name: str
    agent: str
    task: str
    args: list[Expr]


class Review(Node, frozen=True):
    name: str
    reviewer: str
    subject: str
    reviser: str
    task: str
    rounds: int


Step = Stage | Review | Return | Broken


class Signature(Node, frozen=True):
    name: str
    params: dict[str, Type]
    result: Type


class Task(Signature, frozen=True):
    by_agent: bool = False


class Pipeline(Signature, frozen=True):
    body: Block


class Workflow(Signature, frozen=True):
    steps: list[Step]


class AgentDeclaration(Node, frozen=True):
    name: str
    model: str | None
    tools: dict[str, int]  # name and position


class Test(Node, frozen=True):
    name: str
    body: Block


class Declarations:
    def __init__(self) -> None:
        self.enums: dict[str, Enum] = {}
        self.agents: dict[str, AgentDeclaration] = {}
        self.tools: dict[str, Signature] = {}
        self.tasks: dict[str, Task] = {}
        self.pipelines: dict[str, Pipeline] = {}  # workflows join these once lowered
        self.workflows: dict[str, Workflow] = {}
        self.tests: list[Test] = []
        self.variants: dict[str, Enum] = {}
        self.broken: set[str] = set()  # names whose declarations could not be parsed

    def callee(self, call: Call) -> Task | Pipeline:
        return self.tasks.get(call.target) or self.pipelines[call.target]

    def arguments(self, call: Call) -> dict[str, Expr]:
        if isinstance(call.args, dict):
            return call.args
        return dict(zip(self.callee(call).params, call.args, strict=True))


def variables_in(node: Expr | Call | Map) -> Iterator[str]:
    """The variables that a node reads from its surroundings."""
    parts: list[Expr | Call] = []
    match node:
        case Variable():
            yield node.name
        case ObjectLiteral():
            parts += node.fields.values()
        case ListLiteral():
            parts += node.items
        case Operation():
            parts += [node.first, *(operand for _, _, operand in node.rest)]
        case Call():
            parts += node.args.values() if isinstance(node.args, dict) else node.args
            parts += [node.fallback] if node.fallback else []
        case Map():
            yield from (name for name in variables_in(node.call) if name != node.variable)
            parts.append(node.items)
    for part in parts:
        yield from variables_in(part)


def statements_in(block: Block) -> Iterator[Statement]:
    """Every statement of a block, at any depth."""
    waiting = list(block)
    while waiting:
        yield (statement := waiting.pop())
        match statement:
            case If(then=one, otherwise=other) | Try(body=one, handler=other):
                waiting += one + other
            case While():
                waiting += statement.body
            case Parallel():
                waiting += statement.branches
