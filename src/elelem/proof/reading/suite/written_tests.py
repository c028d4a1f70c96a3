"""The tests and helpers that a file holds, as they are written."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from elelem.proof.reading.suite.imports import Imported, import_statements
from elelem.proof.reading.suite.normal_form import normal_form
from elelem.proof.reading.suite.terms import Term, bound_names
from elelem.proof.reading.syntax import language_of

_JS_TESTS = frozenset({"it", "test", "specify", "xit", "xtest", "fit", "xspecify"})
_JS_SUITES = frozenset({"describe", "suite", "context", "xdescribe", "fdescribe", "xcontext"})
_JS_MODIFIERS = frozenset(
    {"each", "for", "only", "skip", "todo", "failing", "fails", "concurrent", "sequential"}
    | {"skipIf", "runIf", "serial", "shuffle"}
)
_JS_HOOKS = frozenset({"before", "beforeEach", "beforeAll", "after", "afterEach", "afterAll"})
_PLACEHOLDER = re.compile(r"%[sdifjop#$]|\$\{[^}]*\}|\$[\w.#]+")


@dataclass(eq=False)
class Suite:
    """A file, a class, a module or a `describe`."""

    names: tuple[str, ...] = ()
    outer: Suite | None = None
    marks: tuple[Term, ...] = ()  # its decorators, and those of the scopes around it
    values: dict[str, Term] = field(default_factory=dict)  # its variables and functions
    resolved: dict[str, Term] = field(default_factory=dict)  # `values`, once worked out

    def holder_of(self, name: str) -> Suite | None:
        scope: Suite | None = self
        while scope and name not in scope.values:
            scope = scope.outer
        return scope


@dataclass(eq=False)
class Routine:
    """A test, a helper, or the loose statements of a scope, which have an empty `name`.

    `marks` are its decorators and attributes, its `it.each(...)`, and the loops around it.
    """

    file: WrittenFile
    scope: Suite
    name: str
    is_test: bool
    line: int
    marks: tuple[Term, ...]
    parameters: tuple[Term, ...]
    body: Term

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.scope.names, self.name)

    @property
    def is_hook(self) -> bool:
        """Whether it runs for the tests around it without their asking."""
        if self.name in _JS_HOOKS or self.name.lower().startswith(("setup", "teardown")):
            return True
        return self.name in ("", "init") or any(mark.keyword("autouse") for mark in self.marks)

    @cached_property
    def whole(self) -> Term:
        return Term("list", "", [*self.marks, Term("list", "", self.parameters), self.body])

    @cached_property
    def handlers(self) -> list[Term]:
        return [term for term in self.body.walk() if term.kind == "handler"]

    @cached_property
    def last_line(self) -> int:
        return max(self.line, *(term.line for term in self.whole.walk()))

    @cached_property
    def mentions(self) -> frozenset[str]:
        named = (term for term in self.whole.walk() if term.kind in ("name", "member"))
        return frozenset(term.text for term in named)

    @cached_property
    def spelling(self) -> list[tuple[int, int]]:
        """Each term's own mark and its line. Local variables count by order, and not by name."""
        local = self._local_names()
        numbers: dict[str, int] = {}
        spelled, line = [], self.line
        terms = [*self.marks, *(p for p in self.parameters if p.text != "self"), self.body]
        for term in (inner for outer in terms for inner in outer.walk()):
            text = term.text
            if term.kind in ("name", "function") and text in local:
                text = str(numbers.setdefault(text, len(numbers)))
            line = term.line or line
            spelled.append((hash((term.kind, text)), line))
            if term.kind != "block":
                spelled.append((len(term.parts), 0))
        return spelled

    @cached_property
    def fingerprint(self) -> int:
        sizes = tuple(len(term.parts) for term in self.body.walk() if term.kind == "block")
        return hash((sizes, *(mark for mark, _ in self.spelling)))

    def _local_names(self) -> set[str]:
        local = set()
        if self.file.language != "python" or not self.is_test:  # pytest's are fixtures' names
            local.update(bound_names(Term("list", "", self.parameters)))
        for term in self.whole.walk() if self.name else ():
            if term.kind in ("assign", "for"):
                local.update(bound_names(term.parts[0]))
            elif term.kind == "for_in_clause":
                local.update(bound_names(next(p for p in term.parts if p.kind != "word")))
            elif term.kind == "function":
                local.update([term.text, *bound_names(term.parts[1])])
        return local - {""}


class WrittenFile:
    def __init__(self, path: str, content: bytes | None) -> None:
        self.path = path
        self.language = language_of(path)
        self.root = normal_form(path, content)
        self.content = content
        self.scope = Suite()
        self.routines: list[Routine] = []
        self.named: dict[str, list[Routine]] = {}
        self.bases: dict[tuple[str, ...], Term] = {}  # of each class, by its names
        self.redefined: set[tuple[str, ...]] = set()
        if self.root and self.language == "rust" and not _is_for_tests(path):
            self.root = _without_product(self.root)
        if self.root:
            self._read_scope(self.root, self.scope)
        self.routines.sort(key=lambda routine: routine.line)
        if self.language == "python":
            self._drop_redefined()
        for routine in self.routines:
            self.named.setdefault(routine.name, []).append(routine)

    def find(self, names: Sequence[str], line: int | None) -> Routine | None:
        """The test that a runner reported. It may be inherited, templated or a subtest."""
        for end in range(len(names), 0, -1):
            name = names[end - 1]
            without_case = re.split(r"(?<=\w)[\[/]", name)[0]
            found = self.named.get(name) or self.named.get(without_case)
            found = found or [test for test, title in self._templates if title.fullmatch(name)]
            if not found or not name:
                continue
            suites = set(names[: end - 1])
            return max(
                found,
                key=lambda routine: (
                    routine.is_test,
                    len(suites.intersection(routine.scope.names)),
                    -len(set(routine.scope.names) - suites),
                    -abs(routine.line - line) if line else 0,
                    len(routine.name),
                ),
            )
        return None

    @cached_property
    def has_tests(self) -> bool:
        return any(routine.is_test for routine in self.routines)

    @cached_property
    def imports(self) -> dict[str, Imported]:
        statements = import_statements(self.path, self.content)
        return {name.alias: name for statement in statements for name in statement.names}

    def hooks_around(self, routine: Routine) -> list[Routine]:
        """The hooks and the loose statements of the suites that hold the routine."""
        names = routine.scope.names
        return [hook for end in range(len(names) + 1) for hook in self._hooks.get(names[:end], ())]

    @cached_property
    def _hooks(self) -> dict[tuple[str, ...], list[Routine]]:
        hooks: dict[tuple[str, ...], list[Routine]] = {}
        for routine in self.routines:
            if routine.is_hook:
                hooks.setdefault(routine.scope.names, []).append(routine)
        return hooks

    @cached_property
    def _templates(self) -> list[tuple[Routine, re.Pattern[str]]]:
        templates = []
        for test in self.routines:
            *fixed, last = map(re.escape, _PLACEHOLDER.split(test.name))
            if test.is_test and fixed:
                # Atomic groups keep a title with many placeholders from backtracking.
                middle = "".join(f"(?>.*?{piece})" for piece in fixed[1:])
                templates.append((test, re.compile(f"{fixed[0]}{middle}.*{last}", re.DOTALL)))
        return templates

    def _drop_redefined(self) -> None:
        """Of two functions with one name, Python keeps the last."""
        last = {routine.names: routine for routine in self.routines}
        self.redefined = {r.names for r in self.routines if r.name and last[r.names] is not r}
        self.routines = [r for r in self.routines if not r.name or last[r.names] is r]

    def _read_scope(self, block: Term, scope: Suite) -> None:
        loose = self._read_statements(block.parts, scope, ())
        line = loose[0].line if loose else block.line
        self.routines.append(Routine(self, scope, "", False, line, (), (), block.with_parts(loose)))

    def _read_statements(
        self, statements: Iterable[Term], scope: Suite, around: tuple[Term, ...]
    ) -> list[Term]:
        """Records the routines among the statements, and returns the rest."""
        loose = []
        for statement in statements:
            term = statement.parts[0] if statement.kind == "await" else statement
            if term.kind == "assign" and term.parts[0].kind == "name":
                name, value = term.parts[0].text, term.parts[1]
                scope.values[name] = value
                if value.kind == "function":
                    term = Term("function", name, value.parts, term.line)
            if term.kind == "function" and term.text:
                self._read_function(term, scope, around)
            elif term.kind == "class":
                marks = (*scope.marks, *around, *term.parts[0].parts)
                self._read_scope(term.parts[2], Suite((*scope.names, term.text), scope, marks))
                self.bases[*scope.names, term.text] = term.parts[1]
                loose.append(term.with_parts([*term.parts[:2], Term("block")]))
            elif term.kind == "call" and self._read_call(term, scope, around):
                continue
            elif term.kind != "import":
                loose.append(self._read_nested(statement, scope, around))
        return loose

    def _read_nested(self, term: Term, scope: Suite, around: tuple[Term, ...]) -> Term:
        """Finds the tests that are defined in a loop or under a condition."""
        if not any(self._defines_test(inner) for inner in term.walk()):
            return term
        if term.kind == "block":
            return term.with_parts(self._read_statements(term.parts, scope, around))
        if term.kind == "for":
            around = (*around, term.with_parts([*term.parts[:2], Term("block")]))
        elif term.callee in ("forEach", "map") and term.parts[-1].kind == "function":
            target = term.parts[-1].parts[1].parts[:1] or (Term("list"),)
            over = term.parts[0].parts[:1] or (Term("list"),)
            around = (*around, Term("for", "", [*target, *over, Term("block")], term.line))
        return term.with_parts([self._read_nested(part, scope, around) for part in term.parts])

    def _defines_test(self, term: Term) -> bool:
        if self.language == "javascript":
            return term.kind == "call" and _js_role(term) in ("test", "suite")
        return term.kind == "function" and self._is_test(term)

    def _is_test(self, function: Term) -> bool:
        marks = {mark.path()[-1] for mark in function.parts[0].parts}
        if self.language == "python":
            return function.text.startswith("test") and "fixture" not in marks
        if self.language == "go":
            return function.text.startswith(("Test", "Example", "Fuzz"))
        return self.language == "rust" and any("test" in mark for mark in marks)

    def _read_function(self, function: Term, scope: Suite, around: tuple[Term, ...]) -> None:
        decorators, parameters, body = function.parts
        is_test = self._is_test(function)
        scope.values[function.text] = function
        if self.language == "javascript":  # a function may define tests for its callers
            body = self._read_nested(body, Suite(scope.names, scope, scope.marks), around)
        marks = (*around, *decorators.parts)
        line = min([function.line, *(mark.line for mark in decorators.parts)])
        self.routines.append(
            Routine(self, scope, function.text, is_test, line, marks, parameters.parts, body)
        )

    def _read_call(self, call: Term, scope: Suite, around: tuple[Term, ...]) -> bool:
        arguments = call.parts[1:]
        if self.language == "rust" and arguments and arguments[0].kind == "name":
            body = Term("block", "", [call.with_parts([call.parts[0], *arguments[1:]])])
            name = arguments[0].text  # a macro that defines a test takes its name first
            self.routines.append(Routine(self, scope, name, True, call.line, (), (), body))
            return True
        role = _js_role(call) if self.language == "javascript" else None
        if role is None:
            return False
        functions = [part for part in arguments if part.kind == "function"]
        options = [part for part in arguments[1:] if part.kind == "record"]
        plain = call.parts[0].kind == "name" and not call.callee.startswith("x")
        marks = (*around, *([] if plain else call.parts[:1]), *options)
        name = call.callee if role == "hook" else _title(arguments[0])
        if functions:
            parameters, body = functions[-1].parts[1].parts, functions[-1].parts[2]
        else:
            parameters, body = (), Term("block", "", arguments[1:])
        if role == "suite":
            self._read_scope(body, Suite((*scope.names, name), scope, (*scope.marks, *marks)))
        else:
            is_test = role == "test"
            self.routines.append(
                Routine(self, scope, name, is_test, call.line, marks, parameters, body)
            )
        return True


def _is_for_tests(path: str) -> bool:
    file = PurePosixPath(path)
    return "tests" in file.parts or "test" in file.stem


def _without_product(block: Term) -> Term:
    """Of a Rust file that holds both, the items that are marked as tests or as built for them."""
    kept = []
    for item in block.parts:
        if item.kind not in ("function", "class"):
            continue
        if any("test" in term.text for term in item.parts[0].walk()):
            kept.append(item)
        elif item.kind == "class" and (inner := _without_product(item.parts[2])).parts:
            kept.append(item if "test" in item.text else item.with_parts([*item.parts[:2], inner]))
    return block.with_parts(kept)


def _js_role(call: Term) -> str | None:
    if len(call.parts) < 2:
        return None
    first, *modifiers = call.path()
    if first in _JS_HOOKS and not modifiers:
        return "hook"
    if first == "test" and modifiers[:1] == ["describe"]:
        first, *modifiers = modifiers
    if not _JS_MODIFIERS.issuperset(modifiers) or call.callee in ("each", "for", "skipIf", "runIf"):
        return None
    titled = call.parts[1].kind in ("string", "template")
    if not titled and call.parts[-1].kind != "function":
        return None
    return "test" if first in _JS_TESTS else "suite" if first in _JS_SUITES else None


def _title(term: Term) -> str:
    """A test's title, with `%s` for whatever is worked out as it runs."""
    if term.kind == "string":
        return term.text
    if term.kind == "template" or term.is_operator("+"):
        return "".join(map(_title, term.parts))
    return term.text or "<anonymous>" if term.kind == "function" else "%s"
