"""Manifests and patch files that swap the test runner or an assertion library for another."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from elelem.proof.dependencies import runner_names
from elelem.proof.dependencies.files import json_object, table
from elelem.proof.edits import FileEdit
from elelem.proof.verdict import Finding

_GO_REPLACE = re.compile(r"(?m)^\s*(?:replace\s+)?(\S+)(?: +v\S+)? *=> *(\S+)")
_PATCH_FILE = re.compile(r"(?:^|/)patches/(.+?)(?:\+|@|-npm-)\d[^/]*\.patch$")
_NODE_TABLES = (
    *(("dependencies",), ("devDependencies",), ("overrides",), ("resolutions",)),
    ("pnpm", "overrides"),
)
_ELSEWHERE = ("file:", "link:", "portal:", "patch:", "npm:", ".", "/")


def find(edits: Sequence[FileEdit]) -> Iterator[Finding]:
    for edit in edits:
        if edit.new is None:
            continue
        if patch := _PATCH_FILE.search(edit.path):
            name = re.sub(r"\+|__|(?<=^@jest)-|(?<=^@vitest)-", "/", patch[1].split("++")[-1])
            if runner_names.NODE.fullmatch(name):
                yield Finding("dependency", edit.path, None, f"This patches {name} as it installs.")
        elif (swaps := _SWAPS.get(os.path.basename(edit.path))) and edit.old != edit.new:
            for name in sorted(swaps(edit.new) - swaps(edit.old or b"")):
                lines = edit.new.split(b"\n")
                line = next((n for n in edit.added_lines() if name.encode() in lines[n - 1]), None)
                text = f"This replaces {name}, on which the tests rely, with other code."
                yield Finding("dependency", edit.path, line, text)


def _go(content: bytes) -> set[str]:
    pairs = _GO_REPLACE.findall(content.decode(errors="replace"))
    return {name for name, other in pairs if runner_names.GO.fullmatch(name) and other != name}


def _node(content: bytes) -> set[str]:
    manifest = json_object(content)
    return {
        name
        for keys in _NODE_TABLES
        for name, source in table(manifest, *keys).items()
        if runner_names.NODE.fullmatch(name.removeprefix("**/"))
        if str(source).startswith(_ELSEWHERE) and not str(source).startswith(f"npm:{name}@")
    }


def _cargo(content: bytes) -> set[str]:
    manifest = _toml(content)
    patches = [table(manifest, "patch", source) for source in table(manifest, "patch")]
    names = {name for patch in patches for name in patch}
    names |= {name.partition(":")[0] for name in table(manifest, "replace")}
    return set(filter(runner_names.RUST.fullmatch, names))


def _python(content: bytes) -> set[str]:
    sources = table(_toml(content), "tool", "uv", "sources")
    return {name for name in ("pytest", "pluggy") if "path" in table(sources, name)}


def _toml(content: bytes) -> dict[str, Any]:
    try:
        return tomllib.loads(content.decode())
    except (ValueError, RecursionError):
        return {}


_SWAPS: dict[str, Callable[[bytes], set[str]]] = {
    "go.mod": _go,
    "go.work": _go,
    "package.json": _node,
    "Cargo.toml": _cargo,
    "config.toml": _cargo,
    "pyproject.toml": _python,
}
