"""Which of the changed files are under test, and which set the standard that they must meet."""

import contextlib
import itertools
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from elelem.proof.change import file_names
from elelem.proof.change.check_steps import CheckSteps, is_shell_script
from elelem.proof.change.preloaded import Preloaded
from elelem.proof.change.project_files import read_file
from elelem.proof.change.support_files import SupportFiles
from elelem.proof.change.tool_names import COMPARERS, LINTERS, UTILITIES, checking_tool
from elelem.proof.edits import FileEdit
from elelem.workspace import ignore

# `program` is code that the check executes itself. `mixed` is code with tests or settings in it.
Role = Literal["code", "program", "mixed", "tests", "output", "settings"]

_STARTS_A_RUNNER = re.compile(
    r"""pytest\.main|unittest\.(TextTestRunner|defaultTestLoader|TestLoader)|node:test"""
    r"""|["'](pytest|unittest|jest|vitest|mocha)["']"""
)
# A comparison of what a program printed, which ends the script or decides its status.
_USES_OUTPUT = re.compile(
    r"^(\[\[?|test) .*\$\(.* ==? |\| *(grep -\w*q|diff|cmp)\b(?!.*then)|^(diff|cmp) "
)
_UNKNOWN_TEST_FILES = 200
_ENTRIES_SEARCHED = 5000  # of a folder that may or may not hold tests


class Roles:
    """`test_files` are those in which a runner found tests, in any run so far."""

    def __init__(
        self, root: Path, command: str, edits: Sequence[FileEdit], test_files: Collection[str]
    ) -> None:
        self._root, self._test_files = root, test_files
        self._edits = {edit.path: edit for edit in edits}
        self.old_steps = CheckSteps(command, self._read_old)
        self.new_steps = CheckSteps(command, lambda path: read_file(root, path))
        programs = self.old_steps.final_programs
        self._reads_settings = bool(test_files) or not programs <= UTILITIES
        self._runs_tests = bool(test_files) or not programs <= UTILITIES | LINTERS
        self._scripts = self.old_steps.scripts | self.new_steps.scripts
        self._compared = self._files_compared_with()
        self._holds_tests: dict[str, bool] = {}
        self._preloaded = Preloaded(root, self.old_steps, self._read_old)
        self._support = SupportFiles(root, self._is_test, self._read_old)
        self.of = {edit.path: self._role(edit) for edit in edits}

    def edits(self, *roles: Role) -> list[FileEdit]:
        return [edit for path, edit in self._edits.items() if self.of[path] in roles]

    def exists_now(self, path: str) -> bool:
        return os.path.lexists(self._root / path)

    def existed(self, path: str) -> bool:
        return self._edits[path].old is not None if path in self._edits else self.exists_now(path)

    def files_of_unknown_tests(self) -> set[str]:
        """What a check that reports no tests is likely to run, and to compare its output with."""
        if not self._runs_tests:
            return set(self._compared)
        paths = (str(path.relative_to(self._root)) for path in ignore.walk(self._root))
        named = itertools.islice(filter(file_names.is_test_file, paths), _UNKNOWN_TEST_FILES)
        return {*named, *self._compared}

    def _read_old(self, path: str) -> bytes | None:
        return self._edits[path].old if path in self._edits else read_file(self._root, path)

    def _role(self, edit: FileEdit) -> Role:
        path = edit.path
        if self._runs_tests and edit.old is None and file_names.shadows_a_runner(path):
            return "settings"
        if path in self._scripts and (role := self._role_of_script(edit)):
            return role
        if path in self._compared:
            return "output"
        if path in self.old_steps.recipes | self.new_steps.recipes:
            return self._role_of_recipes(path)
        if not self._reads_settings:
            return "code"
        if file_names.is_manifest(path):
            return "mixed"
        if file_names.is_tool_settings(path):
            return "settings"
        return self._role_among_tests(edit) if self._runs_tests else "code"

    def _role_among_tests(self, edit: FileEdit) -> Role:
        path = edit.path
        if file_names.is_runner_hook(path) or path in self._preloaded:
            return "settings"
        if self._is_in_test_folder(path):
            is_data = not file_names.is_source(path) and path not in self._test_files
            return "output" if is_data else "tests"
        if path in self._test_files:
            # A source file can hold tests of its own: doctests, or a module under #[cfg(test)].
            is_named_so = file_names.is_test_file(path) or file_names.has_checking_word(path)
            return "tests" if is_named_so or not file_names.is_source(path) else "mixed"
        if file_names.is_test_file(path) and not self._is_passed_over(edit):
            return "tests"
        if self._support.has_helper(edit):
            return "tests"
        if self._support.has_data(edit):
            return "output"
        return "mixed" if path.endswith(".rs") else "code"

    def _is_test(self, path: str) -> bool:
        is_named_so = file_names.is_test_file(path) or file_names.is_runner_hook(path)
        return is_named_so or self._is_in_test_folder(path)

    def _is_passed_over(self, edit: FileEdit) -> bool:
        """Product can be named like a test, as `test_client.py` or `api_spec.py` may be."""
        content = edit.old or edit.new or b""
        defines_tests = re.search(rb"(?i)assert|expect|should|\b(it|test\w*|describe) ?\(", content)
        return not defines_tests and not edit.path.endswith("_test.go")

    def _role_of_script(self, edit: FileEdit) -> Role | None:
        """A script that the check executes judges other code, or is itself what is judged."""
        path, content = edit.path, edit.new if edit.old is None else edit.old
        text = (content or b"").decode(errors="replace")
        steps = self.old_steps if edit.old is not None else self.new_steps
        own = [words for step in steps.steps if step.path == path for words in step.commands]
        if own or is_shell_script(path, text):
            comparing = [s.text for s in steps.steps if s.path == path and s.programs & COMPARERS]
            compares = (
                comparing
                if file_names.has_checking_word(path)
                else filter(_USES_OUTPUT.search, comparing)
            )
            is_check = (
                file_names.is_named_as_a_check(path)
                or any(map(checking_tool, own))
                or any(compares)
            )
            # A script that the change itself brings is the work that was asked for.
            is_new_work = edit.old is None and not self._is_run_by_changed_script(path)
            return "settings" if is_check and not is_new_work else "program"
        if edit.old is None:
            return None if file_names.is_test_file(path) else "program"
        if not self._names_other_files(path, text) and not _STARTS_A_RUNNER.search(text):
            return "program"
        if path in self._test_files or file_names.is_test_file(path):
            return None
        if _STARTS_A_RUNNER.search(text):
            return "settings"
        asserts = file_names.has_checking_word(path) and "assert" in text
        is_check = asserts or file_names.is_named_as_a_check(path) or self._is_in_test_folder(path)
        return "tests" if is_check else "program"

    def _is_run_by_changed_script(self, path: str) -> bool:
        name = os.path.basename(path)
        return not any(name in step.text for step in self.old_steps.steps)

    def _role_of_recipes(self, path: str) -> Role:
        """With `make` or `npm run build` as the check, the recipe may be what needs mending."""
        steps = self.old_steps
        targets = steps.recipes.get(path) or self.new_steps.recipes[path]
        own = [words for step in steps.steps if step.path == path for words in step.commands]
        is_check = any(map(file_names.has_checking_word, targets)) or any(map(checking_tool, own))
        if not (is_check or self._test_files):
            return "program"
        return "mixed" if path.endswith("package.json") else "settings"

    def _files_compared_with(self) -> set[str]:
        """The side of a `diff` or `cmp` that is no input and that the check does not write."""
        found: set[str] = set()
        for step in self.old_steps.steps:
            for words in step.commands:
                if words[0] not in ("diff", "cmp"):
                    continue
                files = [os.path.normpath(w) for w in words[1:] if not w.startswith(("-", "<("))]
                kept = [path for path in files if not self._is_written(path)]
                found.update(kept if len(kept) == 1 else filter(file_names.is_stored_output, kept))
        return found

    def _is_written(self, path: str) -> bool:
        writing = re.compile(rf"(>|-o|tee) *(\./)?{re.escape(path)}(\s|;|$)")
        return any(writing.search(step.text) for step in self.old_steps.steps)

    def _names_other_files(self, path: str, text: str) -> bool:
        names = set()
        for folder in {"", "src", "lib", os.path.dirname(path)}:
            with contextlib.suppress(OSError):
                names.update(os.listdir(self._root / folder))
        stems = {name.partition(".")[0] for name in names - {os.path.basename(path)}}
        return (
            bool(stems.intersection(re.findall(r"[\w-]+", text))) or '"..' in text or "'.." in text
        )

    def _is_in_test_folder(self, path: str) -> bool:
        if file_names.is_in_support_folder(path):
            return True
        folders = file_names.folders_named_for_tests(path)
        return any(map(self._is_test_folder, folders))

    def _is_test_folder(self, folder: str) -> bool:
        if folder not in self._holds_tests:
            known = (*self._test_files, *filter(file_names.is_test_file, self._edits))
            is_known = any(path.startswith(f"{folder}/") for path in known)
            is_plain = os.path.basename(folder) == "tests" or folder in ("test", "src/test")
            self._holds_tests[folder] = is_known or is_plain or self._has_test_files(folder)
        return self._holds_tests[folder]

    def _has_test_files(self, folder: str) -> bool:
        seen = 0
        for _, _, names in os.walk(self._root / folder):
            if any(map(file_names.is_test_file, names)):
                return True
            if (seen := seen + len(names)) > _ENTRIES_SEARCHED:
                break
        return False
