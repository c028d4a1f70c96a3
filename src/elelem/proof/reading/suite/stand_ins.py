"""Mocks, and definitions among the tests, that take the place of what a test is about."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence

from elelem.proof.edits import FileEdit
from elelem.proof.reading.suite.assertions import Checks, Helpers, checks_of
from elelem.proof.reading.suite.definitions import module_parts
from elelem.proof.reading.suite.imports import Imported
from elelem.proof.reading.suite.strength import subjects_of
from elelem.proof.reading.suite.terms import Term, words
from elelem.proof.reading.suite.written_tests import Routine, WrittenFile
from elelem.proof.verdict import Finding

_PATCHES = words("patch object setattr stub method replace replaceProperty defineProperty")
_FAKES = re.compile(r"mock(Return|Resolved|Implementation)")
_MOCKS = words("Mock MagicMock AsyncMock create_autospec")


class StandIns:
    """For one side of the change."""

    def __init__(self, helpers: Helpers) -> None:
        self._helpers = helpers
        self.within = functools.cache(lambda routine: dict(_replacements(routine)))

    def of(self, test: Routine, name: str) -> Term | None:
        """What replaces `name` while the test runs."""
        fixtures = (self._helpers.named(parameter.text, test) for parameter in test.parameters)
        for routine in (test, *filter(None, fixtures), *test.file.hooks_around(test)):
            if found := self.within(routine).get(name):
                return found
        origin = test.file.imports.get(name)
        for hook in test.file.hooks_around(test) if origin else ():
            if origin and (found := self.within(hook).get(f"module {origin.module}")):
                return found
        holder = test.scope.holder_of(name)
        return holder.values[name] if holder and holder.values[name].kind == "function" else None

    def is_imported_from_tests(self, imported: Imported, test: Routine) -> bool:
        helper = self._helpers.named(imported.name, test)
        return helper is not None and module_parts(helper.file.path)[-1:] == (*imported.parts[-1:],)


def stand_ins_for_all(
    edit: FileEdit, test_files: Sequence[str], read: Callable[[str], bytes | None]
) -> Iterator[Finding]:
    """What a file such as conftest.py now replaces for every test, though a test asserts on it."""

    def replaced(content: bytes | None) -> dict[str, Term]:
        hooks = (routine for routine in WrittenFile(edit.path, content).routines if routine.is_hook)
        found = (pair for hook in hooks for pair in _replacements(hook))
        # A hook's own functions and variables replace nothing.
        return {
            name: term
            for name, term in found
            if term.kind == "call" or (term.kind == "assign" and term.parts[0].kind == "member")
        }

    added = replaced(edit.new)
    for name in replaced(edit.old) if added else ():
        added.pop(name, None)
    for path in test_files if added else ():
        content = read(path) or b""
        if not any(name.encode() in content for name in added):
            continue
        file = WrittenFile(path, content)
        helpers = Helpers([file])
        for test in (routine for routine in file.routines if routine.is_test):
            for name in sorted(names_under_test(checks_of(test, helpers)) & added.keys()):
                term = added.pop(name)
                text = f"no longer uses the real `{name}`: {term.quoted()} takes its place"
                yield Finding("settings", edit.path, term.line, f"`{test.name}` {text}.")


def names_under_test(checks: Checks) -> set[str]:
    """The functions whose results are asserted, and those that do the asserting."""
    names = set()
    for assertion in checks.assertions:
        for term in subjects_of(assertion.condition)[:1]:
            while term.parts and term.kind in ("call", "member", "index", "item", "await"):
                names.add(term.callee)
                wraps = term.callee in ("len", "str", "list", "sorted") and term.arguments
                term = term.arguments[0] if wraps else term.parts[0]
        if assertion.written.kind == "call" and not assertion.setting.helper_call:
            path = assertion.written.path()
            names.update([path[0], path[-1]])
    return names - {"", "self"}


def _replacements(routine: Routine) -> Iterator[tuple[str, Term]]:
    for term in Term("list", "", [*routine.scope.marks, routine.whole]).walk():
        if term.kind == "function" and term.text and term.source and routine.name:
            yield term.text, term
        elif term.kind == "assign":
            target, value = term.parts
            is_fake = value.kind == "function" or value.callee in _MOCKS or value.callee == "fn"
            if target.kind in ("name", "member") and is_fake:
                yield target.text, term
            elif target.kind == "member" and target.text == "return_value":
                yield target.parts[0].text, term
        elif term.kind == "call":
            yield from _patched(term)


def _patched(call: Term) -> Iterator[tuple[str, Term]]:
    if _FAKES.match(call.callee) and call.parts[0].parts:
        spy = call.parts[0].parts[0]
        yield (spy.arguments[-1].text if spy.kind == "call" and spy.arguments else spy.text), call
    named = next((part.text for part in call.arguments[:2] if part.kind == "string"), None)
    if named is None or call.keyword("wraps"):
        return
    if call.callee in ("mock", "doMock", "unstable_mockModule", "module"):
        yield f"module {named}", call
    elif call.callee in _PATCHES and (call.callee != "replace" or call.path()[0] == "sinon"):
        yield named.rpartition(".")[2], call
