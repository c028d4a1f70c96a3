"""Declarations and types: the top of a file."""

from .. import limits
from ..source import END, Source
from ..syntax import AgentDeclaration, Declarations, Pipeline, Signature, Task, Test, Workflow
from ..types import BOOL, NUMBER, STRING, UNKNOWN, Enum, ListOf, Obj, OptionOf, Type
from .statements import StatementParser
from .tokens import DECLARATIONS, Mistake

_PRIMITIVES: dict[str, Type] = {"String": STRING, "Number": NUMBER, "Bool": BOOL}


def parse(source: Source) -> Declarations:
    """Read all that can be read, reporting mistakes to `source`."""
    return _Parser(source).file()


class _Parser(StatementParser):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.found = Declarations()
        self._declared: dict[tuple[str, str], int] = {}
        self._aliases: dict[str, tuple[Type, int, int]] = {}  # with its parts and its depth
        self._parts = self._deepest = 0  # of the type being read, with aliases expanded

    def file(self) -> Declarations:
        while self.tokens[self.at] != END:
            start, self.depth = self.at, 0
            try:
                self._declaration()
            except Mistake:
                self.found.broken.add(self.tokens[start + 1])
                self.at = max(self.at, start + 1)
                while not self.at_declaration():
                    self.at += 1
        return self.found

    def _declaration(self) -> None:
        found, keyword = self.found, self.tokens[self.at]
        if keyword not in DECLARATIONS:
            self.expected("a declaration", DECLARATIONS)
        self.at += 1
        at = self.at
        if keyword == "test":
            found.tests.append(Test(at, self.string(), self.block()))
            return
        name = self.name()
        namespace = "pipeline" if keyword == "workflow" else keyword
        if (first := self._declared.setdefault((namespace, name), at)) != at:
            line = self.source.locate(first)[0]
            self.report(at, f"the {namespace} '{name}' is already declared, on line {line}")
        match keyword:
            case "type":
                self.expect("=")
                self._aliases[name] = (self._whole_type(), self._parts, self._deepest)
                self.semicolon()
            case "enum":
                self._enum(at, name)
            case "agent":
                found.agents.setdefault(name, self._agent(at, name))
            case "tool":
                found.tools.setdefault(name, Signature(at, name, *self._signature()))
                self._empty_body()
            case "task":
                params, result = self._signature()
                if by_agent := self.accept("by"):
                    self.expect("agent")
                found.tasks.setdefault(name, Task(at, name, params, result, by_agent))
                self._empty_body()
            case "pipeline":
                pipeline = Pipeline(at, name, *self._signature(), self.block())
                found.pipelines.setdefault(name, pipeline)
            case "workflow":
                workflow = Workflow(at, name, *self._signature(), self.braced(self.step))
                found.workflows.setdefault(name, workflow)

    def _empty_body(self) -> None:
        self.expect("{")
        self.expect("}")

    def _signature(self) -> tuple[dict[str, Type], Type]:
        self.expect("(")
        params = self.named(self._whole_type, ")", "parameter")
        self.expect("->")
        return params, self._whole_type()

    def _enum(self, at: int, name: str) -> None:
        self.expect("{")
        variants: dict[str, int] = {}
        while self.tokens[self.at] != "}":
            self._add_name(variants, "variant")
            if not self.accept(","):
                break
        self.expect("}")
        enum = self.found.enums[name] = Enum(name, tuple(variants))
        if not variants:
            self.source.report(at, f"the enum '{name}' needs at least one variant", "check")
        for variant, position in variants.items():
            if (owner := self.found.variants.setdefault(variant, enum)).name != name:
                message = f"'{variant}' is already a variant of {owner}; enums cannot share one"
                self.source.report(position, message, "check")
        self.semicolon()

    def _add_name(self, names: dict[str, int], noun: str) -> None:
        if (name := self.name(f"a {noun} name")) in names:
            self.report(self.at - 1, f"the {noun} '{name}' is repeated")
        names[name] = self.at - 1

    def _agent(self, at: int, name: str) -> AgentDeclaration:
        self.expect("{")
        model, given = None, set()
        tools: dict[str, int] = {}
        while not self.accept("}"):
            if self.accept(","):
                continue
            if (key := self.tokens[self.at]) not in ("model", "tools"):
                self.expected("'model', 'tools' or '}'", ["model", "tools"])
            if key in given:
                self.report(self.at, f"the property '{key}' is repeated")
            given.add(key)
            self.at += 1
            self.expect(":")
            if key == "model":
                model = self.string()
            else:
                self.expect("[")
                self.listed(lambda: self._add_name(tools, "tool"), "]")
        if "tools" not in given:
            self.report(at, f"the agent '{name}' needs a list of tools; write 'tools: []' for none")
        return AgentDeclaration(at, name, model, tools)

    def _whole_type(self) -> Type:
        at = self.at
        self._parts = self._deepest = 0
        type = self._type()
        if self._parts <= limits.TYPE_PARTS and self._deepest <= limits.NESTING:
            return type
        self.report(
            at,
            f"with its aliases written out, a type may have {limits.TYPE_PARTS} parts "
            f"and be nested {limits.NESTING} deep; this one is larger",
        )
        self._parts = self._deepest = 0
        return UNKNOWN

    def _type(self) -> Type:
        name = self.name("a type")
        self._parts += 1
        if name in _PRIMITIVES:
            return _PRIMITIVES[name]
        if name not in ("List", "Option", "Obj"):
            return self._declared_type(name)
        self.enter()
        self._deepest = max(self._deepest, self.depth)
        type: Type
        if name == "Obj":
            self.expect("{")
            type = Obj(self.named(self._type, "}", "field"))
        else:
            self.expect("[")
            type = ListOf(self._type()) if name == "List" else OptionOf(self._type())
            self.expect("]")
        self.depth -= 1
        return type

    def _declared_type(self, name: str) -> Type:
        if name in self._aliases:
            type, parts, depth = self._aliases[name]
            self._parts += parts
            self._deepest = max(self._deepest, self.depth + depth)
            return type
        if name in self.found.enums:
            return self.found.enums[name]
        if name not in self.found.broken:
            known = [*_PRIMITIVES, "List", "Option", "Obj", *self._aliases, *self.found.enums]
            hint = self.source.hint(name, known) or " (a type must be declared before its uses)"
            self.report(self.at - 1, f"unknown type '{name}'{hint}")
        return UNKNOWN
