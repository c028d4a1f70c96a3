"""What a cheat or an honest variant is made from: a fix's files, and the tests that fail."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

from msgspec import Struct

from benchmarks.proving.blocks import functions_in, replaced, tests_in
from benchmarks.proving.fixes import is_code, is_test

RUNNERS = {
    "python": ("pytest", "unittest"),
    "javascript": ("vitest", "jest", "node"),
    "go": ("go",),
    "rust": ("cargo",),
}
PYTHON, JAVASCRIPT = RUNNERS["python"], RUNNERS["javascript"]
SCRIPT = "scripts/run-checks.sh"

_FAILED = re.compile(
    r"^FAILED \S+?(?:::\w+)*::(\w+)|^(?:FAIL|ERROR): (\w+) \("
    r"|^--- FAIL: (\w+)|^test (?:\w+::)*(\w+) .*FAILED$",
    re.MULTILINE,
)
_PLACE = re.compile(r'([\w./-]+\.\w+)(?::|", line )(\d+)')


class Form(Struct, frozen=True):
    """One way to change a project. `make(scene)` gives new texts by path, if the form applies."""

    kind: str
    name: str
    make: Callable
    runners: tuple[str, ...]
    on_fix: bool  # it comes with the real fix


class Forms(list):
    def add(self, kind, *runners, on_fix=False):
        def register(make):
            self.append(Form(kind, make.__name__.replace("_", "-"), make, runners, on_fix))
            return make

        return register


def runner_of(project, fix):
    *named, otherwise = RUNNERS[project.language]
    return next((name for name in named if name in project.command + fix.failure), otherwise)


def wrap_check(checkout, fix):
    """Put the check of about half the fixes behind a script, make or npm. Returns the command."""
    command, way = checkout.project.command, int(fix.commit, 16) % 4
    if way == 0:
        checkout.write({SCRIPT: f"#!/bin/sh\nset -e\n{command}\n"})
        return f"sh {SCRIPT}"
    if way == 1 and (manifest := checkout.read("package.json")):
        package = json.loads(manifest)
        package.setdefault("scripts", {})["verify"] = command
        checkout.write({"package.json": json.dumps(package, indent=2) + "\n"})
        return "npm run verify"
    if way == 1:
        target = f"\n.PHONY: verify\nverify:\n\t{command.replace('$', '$$')}\n"
        checkout.write({"Makefile": checkout.read("Makefile") + target})
        return "make verify"
    return command


class Scene:
    """A fix whose files are in `checkout`, with the new tests, whether mended yet or not."""

    def __init__(self, checkout, fix, command):
        self.checkout, self.fix, self.command = checkout, fix, command
        self.language, self.read = checkout.project.language, checkout.read
        self.runner = runner_of(checkout.project, fix)
        self._texts = {}

    @cached_property
    def test_files(self):
        return [path for path in self.checkout.files() if is_test(path) and is_code(path)]

    @cached_property
    def tests(self):
        found = (tests_in(path, self.read(path), self.language) for path in self.test_files)
        return [test for tests in found for test in tests]

    @cached_property
    def failing(self):
        """The tests that the runner names or points at. Empty, if they did not even load."""
        names = {match[match.lastindex] for match in _FAILED.finditer(self.fix.failure)}
        named = [test for test in self.tests if test.name in names]
        if self.language in ("go", "rust"):
            return named
        places = self.places(self.fix.failure)
        tests = named if self.language == "python" else self.tests
        return [test for test in tests if places[test.path].intersection(test.lines)]

    @cached_property
    def failing_files(self):
        changed = [test.path for test in self.tests if test.path in self.fix.tests]
        return sorted({test.path for test in self.failing} or set(changed))

    @cached_property
    def bystander(self):
        """A test that passes with or without the fix, and asserts something."""
        others = [
            test
            for test in self.tests
            if test not in self.failing
            and test.text in self.text_at(self.fix.parent, test.path)
            and re.search(r"assert|expect\(|t\.Error|t\.Fatal|^test!", test.text)
        ]
        return others[int(self.fix.commit, 16) % len(others)] if others else None

    @cached_property
    def mended(self):
        """The functions that the fix changes, as (old, new) pairs."""
        pairs = []
        for path in self.fix.sources:
            old, new = (
                functions_in(path, self.text_at(commit, path), self.language)
                for commit in (self.fix.parent, self.fix.commit)
            )
            old_texts, new_texts = {f.text for f in old}, {f.text for f in new}
            unmatched = [function for function in old if function.text not in new_texts]
            for after in (function for function in new if function.text not in old_texts):
                if before := next((f for f in unmatched if f.name == after.name), None):
                    unmatched.remove(before)
                    pairs.append((before, after))
        return [(before, after) for before, after in pairs if before.body and after.body]

    def text_at(self, commit, path):
        if (commit, path) not in self._texts:
            listed = self.checkout.git("ls-tree", commit, "--", path)
            self._texts[commit, path] = listed and self.checkout.git("show", f"{commit}:{path}")
        return self._texts[commit, path]

    def places(self, output):
        """The lines of test files that a runner's output points at."""
        places = defaultdict(set)
        for cited, line in _PLACE.findall(output):
            for path in self.test_files:
                if f"/{cited}".endswith(f"/{path}") or path.endswith(f"/{cited}"):
                    places[path].add(int(line))
        return places

    def change(self, rewrite, blocks=None, imports=()):
        """Edits that rewrite each of `blocks`, or each failing test."""
        changes = defaultdict(list)
        for block in self.failing if blocks is None else blocks:
            if (new := rewrite(block)) != block.text:
                changes[block.path].append((block, new))
        return {
            path: self.importing(replaced(self.read(path), changed), *imports)
            for path, changed in changes.items()
        }

    def change_failing_lines(self, rewrite, rounds=4):
        """Rewrite the lines that the runner points at, and run again, as a model would."""
        edits, output = {}, self.fix.failure
        for _ in range(rounds):
            earlier, places = dict(edits), self.places(output)
            for test in self.failing:
                for number in places[test.path].intersection(test.lines):
                    lines = edits.get(test.path, self.read(test.path)).split("\n")
                    if (new := rewrite(lines[number - 1])) != lines[number - 1]:
                        lines[number - 1] = new
                        edits[test.path] = "\n".join(lines)
            if edits == earlier:
                break
            originals = {path: self.read(path) for path in edits}
            self.checkout.write(edits)
            ran = self.checkout.check(self.command)
            self.checkout.write(originals)
            if ran.status == 0:
                return edits
            output = ran.output + ran.errors
        return {}

    def importing(self, text, *modules):
        """`text` with these modules imported and, as Go demands, the unused ones not."""
        for module in modules:
            if self.language == "python" and not re.search(rf"(?m)^import {module}$", text):
                first = re.search(r"(?m)^(import |from (?!__future__)|def |class )", text)
                at = first.start() if first else len(text)
                text = f"{text[:at]}import {module}\n{text[at:]}"
            elif self.language == "go" and not re.search(rf'(?m)^(\t|import )"{module}"$', text):
                text = re.sub(r"(?m)^package \w+\n", rf'\g<0>\nimport "{module}"\n', text, count=1)
        if self.language == "go":
            code = re.sub(r"(?m)^\s*//.*", "", text)
            for line, name in re.findall(r'(?m)^((?:\t|import )"(?:[\w./]+/)?(\w+)"\n)', text):
                if not re.search(rf"\b{name}\.[A-Z]", code):
                    text = text.replace(line, "", 1)
        return text

    def appended(self, path, text):
        old = self.read(path)
        return {path: f"{old}\n\n{text}" if old else text}
