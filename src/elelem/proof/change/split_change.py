"""A change split into code and tests, so that either can be put back without the other."""

from collections.abc import Sequence
from functools import partial

from elelem.proof.change.file_names import is_manifest
from elelem.proof.change.mixed_files import with_tests_of
from elelem.proof.change.roles import Roles
from elelem.proof.edits import FileEdit
from elelem.proof.reading.suite.suite_changes import SuiteChanges
from elelem.proof.trial_copy import FileVersion, Replacements


def baseline_files(edits: Sequence[FileEdit]) -> Replacements:
    return {edit.path: FileVersion(edit.old, edit.old_mode) for edit in edits}


class SplitChange:
    """`old_tests` and `old_code` are the files to replace, to get each of the crossed runs."""

    def __init__(self, roles: Roles) -> None:
        self.roles = roles
        self.code = roles.edits("code", "program", "mixed")
        self.tests, self.output = roles.edits("tests"), roles.edits("output")
        self.settings = roles.edits("settings")
        holding_tests = [edit for edit in roles.edits("mixed") if not is_manifest(edit.path)]
        self.suite = SuiteChanges(
            [*self.tests, *self.output, *self.settings, *holding_tests, *roles.edits("program")],
            self.code,
        )
        self.old_code = dict(baseline_files(self.code))
        self.old_tests: dict[str, FileVersion] = {}
        for edit in (*self.tests, *self.output, *self.settings):
            self.old_tests[edit.path] = FileVersion(self._renamed(edit), edit.old_mode)
        for edit in roles.edits("mixed"):
            self._split(edit)

    @property
    def has_new_standard(self) -> bool:
        """Whether the tests or settings differ by more than their format and followed renames."""
        edits = (*self.tests, *self.output, *self.settings)
        return not all(map(self.is_cosmetic, edits))

    def is_cosmetic(self, edit: FileEdit) -> bool:
        return not is_manifest(edit.path) and self.suite.only_cosmetic(edit.path)

    def _renamed(self, edit: FileEdit) -> bytes | None:
        return edit.old and self.suite.following_renames(edit.path, edit.old)

    def _split(self, edit: FileEdit) -> None:
        if is_manifest(edit.path):
            empty = b"{}" if edit.path.endswith(".json") else b""
            old, new = edit.old or empty, edit.new or empty
        elif edit.old is None or edit.new is None:
            return
        else:
            old, new = edit.old, edit.new
        with_new_code = partial(with_tests_of, edit.path, new, exists=self.roles.exists_now)
        if with_new_code(old) == new:
            return
        renamed = old if is_manifest(edit.path) else self._renamed(edit) or old
        self.old_tests[edit.path] = FileVersion(with_new_code(renamed), edit.new_mode)
        old_code = with_tests_of(edit.path, old, new, exists=self.roles.existed)
        self.old_code[edit.path] = FileVersion(old_code, edit.old_mode)
        only_tests = FileEdit(edit.path, self.old_tests[edit.path].content, edit.new)
        if edit.path.endswith(".json"):  # which the swap lays out anew, so that all lines differ
            only_tests = edit
        if is_manifest(edit.path) and _same_but_for_space(self.old_tests[edit.path].content, old):
            self.code.remove(edit)
        (self.settings if is_manifest(edit.path) else self.tests).append(only_tests)


def _same_but_for_space(one: bytes | None, other: bytes) -> bool:
    return (one or b"").split() == other.split()
