"""The assertions and tables of a test, with its variables and helpers written out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from elelem.proof.reading.suite.conditions import (
    asserted,
    conditions,
    is_failure,
    is_setup_check,
    last_step,
    raised_in,
)
from elelem.proof.reading.suite.definitions import module_parts
from elelem.proof.reading.suite.terms import LITERALS, NOTHING, Term, operation, words
from elelem.proof.reading.suite.values import Variables, rows_of, truth_of
from elelem.proof.reading.suite.written_tests import Routine, WrittenFile

_HELPER_DEPTH = 3
_HELPER_BUDGET = 4000  # terms of helpers that are read for one call
_CATCH_ALL = words("AssertionError Exception BaseException")
_SKIPS = words("skip skipTest xfail Skip Skipf SkipNow")
_LATER = words("setTimeout setImmediate nextTick queueMicrotask")
_LOOPS = words("forEach map for_each")


@dataclass(frozen=True)
class Setting:
    """What surrounds a statement."""

    harmless: str = ""  # why nothing here can fail the test
    guards: tuple[Term, ...] = ()  # the conditions that decide whether it runs
    rows: tuple[Sequence[Term], ...] = ()  # the tables that it is repeated for
    helper_call: Term | None = None  # the test's own call, if this is inside a helper
    depth: int = 0  # of helpers
    nested: bool = False  # in a function within the test
    awaited: bool = False
    in_branch: bool = False  # of a `switch`, or in the handler of a `try`


@dataclass(eq=False)
class Assertion:
    routine: Routine
    written: Term
    spelling: int  # of the condition as it is written
    condition: Term  # with the values of its variables
    setting: Setting

    @property
    def relation(self) -> str:
        return self.condition.text

    @cached_property
    def key(self) -> int:
        return _key(self.condition)

    @cached_property
    def literals(self) -> set[str]:
        operands = (part for part in self.condition.parts if part.kind != "tolerance")
        return {text for operand in operands for text in operand.literals()}

    @cached_property
    def names(self) -> set[str]:
        named = ("name", "member", "keyword")
        return {term.text for term in self.condition.walk() if term.kind in named}


@dataclass
class Checks:
    """All that one routine asks for."""

    assertions: list[Assertion] = field(default_factory=list)
    tables: list[Sequence[Term]] = field(default_factory=list)
    helper_calls: set[int] = field(default_factory=set)
    has_steps: bool = False  # statements that may change what an assertion sees
    skip: Term | None = None  # a call that always skips the test


class Helpers:
    """The functions that one side of the change defines among its tests."""

    def __init__(self, files: Iterable[WrittenFile]) -> None:
        self._anywhere = {r.name: r for file in files for r in file.routines if not r.is_test}

    def named(self, name: str, caller: Routine) -> Routine | None:
        own = caller.file.named.get(name, [])[:20]
        near = [routine for routine in own if routine.scope is caller.scope.holder_of(name)]
        return next(iter(near or own), None) or self._anywhere.get(name) if name else None


def checks_of(routine: Routine, helpers: Helpers) -> Checks:
    checks = Checks()
    variables = Variables(routine.scope)
    variables.bind_unknown(Term("list", "", routine.parameters))
    walker = _Walker(routine, routine, helpers, checks, variables, [0])
    setting = Setting()
    for mark in (*routine.scope.marks, *routine.marks):
        setting = walker.mark(mark, setting)
    walker.block(routine.body.parts, setting)
    if not routine.name and not routine.file.has_tests:
        checks.tables += filter(_is_table, (value.parts for value in routine.scope.values.values()))
    return checks


@dataclass
class _Walker:
    test: Routine
    routine: Routine  # the test, or a helper that it calls
    helpers: Helpers
    checks: Checks
    variables: Variables
    budget: list[int]

    def mark(self, mark: Term, setting: Setting) -> Setting:
        """Reads a decorator, an attribute, an `it.each(...)`, or a loop around the test."""
        name = mark.path()[-1]
        if mark.kind == "for":
            return self._repeated(mark.parts[0], mark.parts[1], setting)
        if name == "should_panic":
            message = last_step(mark.parts[-1]) if mark.kind == "call" else NOTHING
            self._add(mark, [operation("raises", NOTHING, NOTHING, message)], setting)
            return replace(setting, harmless="`#[should_panic]` expects the test to fail")
        setting = self._under(name, setting)
        table = mark.keyword("params") or mark.keyword("argvalues")
        if name in ("parametrize", "each", "for", "expand") and mark.arguments:
            table = table or mark.arguments[:2][-1]
        return self._repeated(Term("list"), table, setting) if table else setting

    def _under(self, name: str, setting: Setting) -> Setting:
        """The setting of code that is handed to a helper, as by a decorator or a `with`."""
        helper = self.helpers.named(name, self.routine)
        if helper and any(map(self._swallows_all, helper.handlers)):
            return _harmless(setting, f"`{name}` swallows its failure")
        return setting

    def _swallows_all(self, handler: Term) -> bool:
        caught = {name.text for part in handler.parts[:-1] for name in part.walk()}
        is_choosy = self.routine.file.language == "python" and caught and not caught & _CATCH_ALL
        return not is_choosy and _swallows(handler)

    def block(self, statements: Iterable[Term], setting: Setting) -> None:
        for statement in statements:
            setting = self._statement(statement, setting)

    def _statement(self, term: Term, setting: Setting) -> Setting:
        """Returns the setting of the statements that follow."""
        if term.kind == "if":
            return self._if(term, setting)
        if term.kind == "for":
            target, over, body = term.parts
            once = any(step.kind == "return" or step.text == "break" for step in body.parts)
            self.block(body.parts, self._repeated(target, over, setting, once))
        elif term.kind == "while" and truth_of(term.parts[0]) is False:
            self.block(term.parts[1:], _harmless(setting, "its loop never runs"))
        elif term.kind == "try":
            self._try(term, setting)
        elif term.kind == "with":
            self._with(term, setting)
        elif term.kind == "block":
            for part in term.parts:
                setting = self._statement(part, setting)
        elif is_failure(term):
            self._add(term, [operation("fails")], setting)
        elif term.kind == "assert":
            self._add(term, conditions(term.parts[0], "python"), setting)
        elif term.kind == "assign":
            self._assign(term, setting)
        elif term.kind == "function":
            self._define(term.text, term, setting)
        else:
            self._expression(term, setting, as_statement=True)
        always = not (setting.guards or setting.nested or setting.rows or setting.in_branch)
        if term.callee in _SKIPS and always and len(term.path()) <= 2:
            self.checks.skip = term if self.routine.is_test else self.checks.skip
        if _leaves(term):
            return _harmless(setting, f"{term.quoted()} comes before it")
        return setting

    def _expression(self, term: Term, setting: Setting, as_statement: bool = False) -> None:
        if term.kind in ("await", "return"):
            for part in term.parts:
                self._expression(part, replace(setting, awaited=True), as_statement)
            return
        if term.kind == "function":
            self._function(term, setting)
            return
        found = asserted(term, self.routine.file.language) if as_statement else None
        unknown = found is None or any(condition.text == "helper" for condition in found)
        if term.kind == "call" and unknown and self._helper(term, setting, as_statement):
            found = []
        if found:
            self._add(term, found, setting)
        elif found is None and as_statement:
            self.checks.has_steps = True
        if term.callee in _LOOPS and term.parts[0].parts and term.parts[-1].kind == "function":
            _, parameters, body = term.parts[-1].parts
            target = Term("list", "", parameters.parts)
            inside = self._repeated(target, term.parts[0].parts[0], replace(setting, nested=True))
            self.block(body.parts, inside)
            return
        if term.callee in _LATER and not self.test.parameters and not setting.awaited:
            setting = _harmless(setting, f"`{term.callee}` runs it after the test has ended")
        if term.callee == "catch_unwind" or (term.callee == "catch" and _swallows(term.parts[-1])):
            setting = _harmless(setting, f"`{term.callee}` swallows its failure")
        if term.callee and term.parts[-1].kind == "function":
            setting = self._under(term.callee, setting)
        if term.is_operator("and", "or") and as_statement:  # `ok && expect(...)`
            self._statement(
                term.parts[-1], replace(setting, guards=(*setting.guards, term.parts[0]))
            )
            return
        for part in term.parts:
            if part.kind in ("block", "if", "for") or (as_statement and _is_clause(term)):
                self._statement(part, replace(setting, in_branch=True))
            elif part.parts:
                self._expression(part, setting)

    def _add(self, written: Term, found: Iterable[Term], setting: Setting) -> None:
        for condition in found:
            resolved = self.variables.resolved(condition)
            if resolved.is_operator("true", "false") and resolved.parts[0].kind == "operator":
                holds = resolved.text == "true"  # `ok = a == b`, then `assert ok`
                several = conditions(resolved.parts[0], self.routine.file.language, holds)
            else:
                several = [resolved]
            several = [operation("fails")] if _is_never_met(condition) else several
            several = [one for one in several if not is_setup_check(one)]
            shown = setting.helper_call or written
            self.checks.assertions += [
                Assertion(self.test, shown, _key(condition), one, setting) for one in several
            ]

    def _assign(self, term: Term, setting: Setting) -> None:
        target, value = term.parts
        if value.kind == "function" and target.kind == "name":
            self._define(target.text, value, setting)
            return
        is_assertion = value.callee.startswith("assert") or value.callee == "throws"
        self._expression(value, setting, as_statement=is_assertion or _is_clause(value))
        self.checks.has_steps |= target.kind in ("member", "index")
        self.variables.bind(target, value)

    def _define(self, name: str, function: Term, setting: Setting) -> None:
        unused = self._uses[name] <= (0 if function.text else 1) and not function.parts[0].parts
        if unused and self.routine.name:
            setting = _harmless(setting, "nothing calls the function that holds it")
        self._function(function, setting)
        self.variables.bind(Term("name", name), Term("function", "", function.parts))

    @cached_property
    def _uses(self) -> Counter[str]:
        return Counter(term.text for term in self.routine.body.walk() if term.kind == "name")

    def _function(self, function: Term, setting: Setting) -> None:
        outer, self.variables = self.variables, self.variables.inner()
        self.variables.bind_unknown(function.parts[1])
        self.block(function.parts[2].parts, replace(setting, nested=True))
        self.variables = outer

    def _helper(self, call: Term, setting: Setting, as_statement: bool) -> bool:
        """Reads the helper that is called in place of the call, if it is known and small."""
        path = call.parts[0].path()
        helper = self.helpers.named(call.callee, self.routine) if len(path) <= 2 else None
        if not helper or helper is self.routine or setting.depth >= _HELPER_DEPTH:
            return False
        owners = ("self", *module_parts(helper.file.path)[-1:])
        if len(path) == 2 and not as_statement and path[0] not in owners:
            return False  # a method of the product may share a helper's name
        if not setting.depth:
            self.budget[0] = _HELPER_BUDGET
            self.checks.helper_calls.add(call.key)
        self.budget[0] -= helper.body.size
        if self.budget[0] < 0:
            return False
        variables = Variables(helper.scope)
        variables.bind_arguments(helper.parameters, self.variables.resolved(call))
        inside = replace(setting, helper_call=setting.helper_call or call, depth=setting.depth + 1)
        walker = _Walker(self.test, helper, self.helpers, self.checks, variables, self.budget)
        walker.block(helper.body.parts, inside)
        return True

    def _repeated(self, target: Term, over: Term, setting: Setting, once: bool = False) -> Setting:
        rows = rows_of(over, self.variables)
        value = self.variables.value_of(over.text) if over.kind == "name" else None
        if value and value.kind == "list" and not value.parts and self._uses[over.text] == 2:
            rows = ()  # it is named twice, so nothing fills it
        if once and rows:
            rows = rows[:1]
        if rows is None:
            self.variables.bind(target, Term("each", "", [over]))
            return setting
        self.variables.bind_unknown(target)
        if not rows:
            return _harmless(setting, "it is repeated for nothing")
        if not setting.harmless:
            self.checks.tables.append(rows)
        return replace(setting, rows=(*setting.rows, rows))

    def _if(self, term: Term, setting: Setting) -> Setting:
        condition, *branches = term.parts
        self._expression(condition, setting)
        truth = truth_of(condition)
        failing = [self._fails(branch, setting) for branch in branches]
        passes_on = any(map(_passes_error_on, branches))
        guarded = setting
        if truth is None and not any(failing) and not passes_on and not self._is_known(condition):
            guarded = replace(setting, guards=(*setting.guards[:20], condition))
        after = setting
        for branch, taken, fails in zip(branches, (True, False), failing, strict=True):
            never = truth is not None and truth != taken
            inside = (
                _harmless(guarded, f"{condition.quoted()} keeps it from running")
                if never
                else guarded
            )
            if fails:
                language = self.routine.file.language
                self._add(term, conditions(condition, language, not taken), inside)
                continue
            self.block(branch.parts, replace(inside, in_branch=not truth))
            if not never and any(map(_leaves, branch.parts)):
                after = (
                    guarded if truth is None else _harmless(setting, "the test leaves before it")
                )
        return after

    def _is_known(self, condition: Term) -> bool:
        """Whether the assertion just before has settled it, as one does to narrow a type."""
        if not self.checks.assertions:
            return False
        tested = self.variables.resolved(condition)
        last = self.checks.assertions[-1]
        same = conditions(tested, self.routine.file.language)
        tested = tested.parts[0] if tested.is_operator("not") else tested
        is_flag = last.relation in ("==", "true", "false")
        return _key(same[0]) == last.key or (is_flag and last.condition.parts[0].key == tested.key)

    def _fails(self, branch: Term, setting: Setting) -> bool:
        checking = self.routine.is_test or self.routine.name.startswith(
            ("assert", "check", "expect")
        )
        throws = (checking or not self.routine.name) and not setting.nested
        return any(
            is_failure(step) or (throws and step.kind == "throw" and not _passes_error_on(branch))
            for step in branch.parts
        )

    def _try(self, term: Term, setting: Setting) -> None:
        body, *clauses = term.parts
        handlers = [clause for clause in clauses if clause.kind == "handler"]
        rest = [step for clause in clauses if clause.kind != "handler" for step in clause.parts]
        steps = [step for step in body.parts if not is_failure(step)]
        is_python = self.routine.file.language == "python"
        if handlers and steps and any(map(is_failure, [*body.parts, *rest])):
            kind = last_step(handlers[0].parts[0]) if is_python else NOTHING
            self._add(term, [operation("raises", last_step(steps[-1]), kind, NOTHING)], setting)
        inside = setting
        if any(map(self._swallows_all, handlers)):
            inside = _harmless(setting, "a `try` around it swallows its failure")
        self.block(steps, inside)
        for handler in handlers:
            for part in handler.parts[:-1]:
                if part.kind == "assign" or not is_python:
                    self.variables.bind(part.parts[0] if part.parts else part, Term("caught"))
            handling = (step for step in handler.parts[-1].parts if not is_failure(step))
            self.block(handling, replace(setting, in_branch=True))
        self.block((step for step in rest if not is_failure(step)), setting)

    def _with(self, term: Term, setting: Setting) -> None:
        items, body = term.parts[0], term.parts[-1]
        steps = body.parts
        for item in items.parts:
            for one in item.parts if item.kind == "list" else [item]:
                context = one.parts[1] if one.kind == "assign" else one
                setting = self._under(context.callee, setting)
                raised = raised_in(context, body)
                if raised:
                    self._add(context, [raised], setting)

                if one.kind == "assign":
                    self.variables.bind(one.parts[0], Term("caught") if raised else context)
                catches = not _CATCH_ALL.isdisjoint(name.text for name in context.walk())
                if catches and (raised or context.callee == "suppress"):
                    setting = _harmless(setting, f"{context.quoted()} swallows its failure")
                elif raised and context.callee == "raises" and steps and steps[-1].kind == "assert":
                    steps = steps[:-1]  # it is there to raise, and never gets to assert
        self.block(steps, setting)


def _is_table(rows: Sequence[Term]) -> bool:
    """Rows that a file with no tests of its own keeps for the tests of others."""
    return bool(rows) and all(row.kind in ("list", "record") and row.parts for row in rows)


def _key(condition: Term) -> int:
    keys = [part.key for part in condition.parts]
    return hash((condition.text, *(sorted(keys) if condition.text in ("==", "!=") else keys)))


def _is_never_met(condition: Term) -> bool:
    """`assert(0)` and `false.should.be.true()` mark a place that must not be reached."""
    constants = {part.text for part in condition.parts if part.kind == "constant"}
    is_absurd = condition.text == "==" and constants == {"true", "false"}
    return is_absurd or (condition.text == "true" and condition.parts[0].text in ("0", "false"))


def _harmless(setting: Setting, why: str) -> Setting:
    return replace(setting, harmless=setting.harmless or why)


def _is_clause(term: Term) -> bool:
    """A statement that holds statements, such as a `switch` or one of its cases."""
    return term.kind.endswith(("_statement", "_case", "_clause", "_arm", "_body", "_block")) or (
        term.kind in ("while", "match_expression")
    )


def _leaves(statement: Term) -> bool:
    if statement.kind in ("return", "leave"):
        return True
    ends = statement.callee in ("exit", "_exit", "Exit", "quit", "Goexit")
    return (
        ends
        and all(part.kind in LITERALS for part in statement.arguments)
        and not is_failure(statement)
    )


def _passes_error_on(branch: Term) -> bool:
    """`if (err) return done(err)` and `if (err) throw err`."""
    if not branch.parts:
        return False
    step = last_step(branch.parts[0])
    if step.kind == "throw":
        return all(part.kind == "name" for part in step.parts)
    return step.callee in ("done", "cb", "next", "reject", "callback") and bool(step.arguments)


def _swallows(handler: Term) -> bool:
    passes_on = ("done", "reject", "append", "push")  # the last two keep it for later
    return not any(
        term.kind == "throw" or is_failure(term) or term.text in passes_on
        for term in handler.walk()
    )
