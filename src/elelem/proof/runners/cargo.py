"""Results from `cargo test`, by way of a shim for `cargo`."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from elelem.proof.reading.syntax import line_of, parse, text_of
from elelem.proof.results import ReportedTest, RunResults, joined
from elelem.proof.runners import shimming
from elelem.proof.runners.probe import Probe, read_report

if TYPE_CHECKING:
    from tree_sitter import Node


def prepare(probe: Probe) -> None:
    shimming.install(probe, "cargo", ("test", "t"))


def read(probe: Probe) -> RunResults:
    results = joined(shimming.reports(probe, "cargo"))
    sources = RustSources(probe.root)
    tests = (test if test.line else sources.located(test) for test in results.tests)
    return replace(results, tests=tuple(tests))


class RustSources:
    """Follows a test's module path from its target's first file, as the compiler does."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._files: dict[str, Node | None] = {}
        self._declared: dict[tuple[str, int], dict[tuple[str, str], Node]] = {}

    def located(self, test: ReportedTest) -> ReportedTest:
        """What a macro declares has no line, and stays in the last file that was found."""
        file, names, folder = test.file, test.names, os.path.dirname(test.file)
        body = self._file(file)
        for depth, name in enumerate(test.names[:-1], 1):
            module = self._find(file, body, "mod_item", name)
            if module is None:
                # Macros such as rstest make a module of a function, with a test for each case.
                if function := self._find(file, body, "function_item", name):
                    case = test.names[depth:]
                    names = names[: -len(case)]
                    line = line_of(function)
                    return replace(test, file=file, names=names, case="::".join(case), line=line)
                return replace(test, file=file, names=names)
            if body := module.child_by_field_name("body"):
                folder = os.path.join(folder, _stated_path(module) or name.removeprefix("r#"))
            elif found := self._module_file(module, name.removeprefix("r#"), file, folder):
                file, folder = found
                body, names = self._file(file), test.names[depth:]
        function = self._find(file, body, "function_item", names[-1]) if names else None
        return replace(test, file=file, names=names, line=line_of(function) if function else None)

    def _module_file(
        self, module: Node, name: str, file: str, folder: str
    ) -> tuple[str, str] | None:
        """Its file, and the folder in which the modules that it declares lie."""
        if stated := _stated_path(module):
            is_at_top = module.parent is not None and module.parent.type == "source_file"
            path = os.path.join(os.path.dirname(file) if is_at_top else folder, stated)
            candidates, inner = [path], os.path.dirname(path)
        else:
            inner = os.path.join(folder, name)
            candidates = [f"{inner}.rs", f"{inner}/mod.rs"]
        paths = map(os.path.normpath, candidates)
        return next(((path, inner) for path in paths if self._file(path)), None)

    def _file(self, path: str) -> Node | None:
        if path not in self._files:
            is_source = path.endswith(".rs") and "\0" not in path
            self._files[path] = parse(path, read_report(self._root / path)) if is_source else None
        return self._files[path]

    def _find(self, file: str, body: Node | None, kind: str, name: str) -> Node | None:
        if body is None:
            return None
        if (key := (file, body.id)) not in self._declared:
            self._declared[key] = {
                (node.type, text_of(node.child_by_field_name("name"))): node
                for node in body.named_children
            }
        return self._declared[key].get((kind, name))


def _stated_path(module: Node) -> str:
    before = module.prev_named_sibling
    while before and before.type in ("attribute_item", "line_comment", "block_comment"):
        if stated := re.fullmatch(r'#\[\s*path\s*=\s*"(.+)"\s*\]', text_of(before)):
            return stated[1]
        before = before.prev_named_sibling
    return ""
