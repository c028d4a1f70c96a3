"""The files of a project in which a fault is looked for."""

import itertools
import os
import re
from collections.abc import Callable, Collection
from functools import cached_property

from elelem.proof.change import file_names
from elelem.proof.change.project_files import read_file
from elelem.proof.locating.statements import CodeFile, Statement
from elelem.proof.reading.syntax import MAX_BYTES
from elelem.workspace import ignore
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import Workspace

MAX_FILES = 2000  # in which a name is looked for
_INSTALLED = {"node_modules", "site-packages", "dist-packages"}
_FOR_TESTS = re.compile(r"(?<![a-z])(unit)?test")  # not `latest`


class ProjectCode:
    """As it is when first read, and without what the rules keep from the agent."""

    def __init__(self, workspace: Workspace) -> None:
        self.root = workspace.root
        self._for_reading, self._for_writing = workspace.for_reading, workspace.for_writing
        self._product: dict[str, CodeFile | None] = {}
        self._files: dict[str, CodeFile | None] = {}

    def file(self, path: str) -> CodeFile | None:
        """Any source file of the project's own, tests too."""
        if path not in self._files:
            self._files[path] = self._read(path)
        return self._files[path]

    def product(self, path: str) -> CodeFile | None:
        """None for a test, for what supports or runs tests, and for what may not change."""
        if path not in self._product:
            may_change = not self._is_for_tests(path) and self._allows(self._for_writing, path)
            self._product[path] = self.file(path) if may_change else None
        return self._product[path]

    @cached_property
    def paths(self) -> list[str]:
        paths = (str(path.relative_to(self.root)) for path in ignore.walk(self.root))
        own = (path for path in paths if _INSTALLED.isdisjoint(path.split("/")))
        return list(itertools.islice(filter(file_names.is_source, own), MAX_FILES))

    def defining(self, name: str, among: Collection[str]) -> list[Statement]:
        spelt = name.encode(errors="replace")
        files = (file for file in map(self.product, among) if file and spelt in file.content)
        return [statement for file in files for statement in file.definitions.get(name, ())]

    def _read(self, path: str) -> CodeFile | None:
        is_own = not (os.path.isabs(path) or {"..", *_INSTALLED} & set(path.split("/")))
        if not (is_own and file_names.is_source(path) and self._allows(self._for_reading, path)):
            return None
        content = read_file(self.root, path)
        return CodeFile(path, content) if content and len(content) <= MAX_BYTES else None

    def _allows(self, guard: Callable[[str], object], path: str) -> bool:
        try:
            guard(str(self.root / path))
        except WorkspaceError:
            return False
        return True

    def _is_for_tests(self, path: str) -> bool:
        folders = {os.path.basename(each) for each in file_names.folders_named_for_tests(path)}
        folder = os.path.dirname(path)
        is_named_so = _FOR_TESTS.search(folder)
        beside = (p for p in self.paths if os.path.dirname(p) == folder) if is_named_so else ()
        return bool(
            file_names.is_named_as_a_check(path)
            or file_names.is_runner_hook(path)
            or file_names.is_in_support_folder(path)
            or folders - {"testing"}  # a library may offer one to its users
            or any(map(file_names.is_test_file, beside))
        )
