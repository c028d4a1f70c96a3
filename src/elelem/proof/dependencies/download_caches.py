"""The project's dependencies in cargo's and Go's caches, which builds use where they lie."""

import os
import re
from collections.abc import Iterator, Mapping

from elelem.proof.dependencies import archives
from elelem.proof.dependencies.files import Patch, entries, list_files, read, read_text
from elelem.proof.dependencies.installations import Installations

_CRATE = re.compile(r'name = "([\w-]+)"\nversion = "([\w.+-]+)"\nsource = "(?:registry|sparse)\+')
_MODULE = re.compile(r"(?m)^\s*(?:require\s+)?([\w~-]+(?:[./][\w~-]+)+) (v[\w.+-]+)")
_APART = 2.0  # seconds


def find(installed: Installations, since: float | None, env: Mapping[str, str]) -> Iterator[Patch]:
    home = env.get("HOME", "/nonexistent")
    cargo = env.get("CARGO_HOME") or f"{home}/.cargo"
    go_path = (env.get("GOPATH") or f"{home}/go").partition(os.pathsep)[0]
    go_cache = env.get("GOMODCACHE") or f"{go_path}/pkg/mod"
    for project in {installed.root, installed.top}:
        yield from _crates(project, os.path.realpath(f"{cargo}/registry"), since)
        yield from _modules(project, os.path.realpath(go_cache), since)


def _crates(project: str, registry: str, since: float | None) -> Iterator[Patch]:
    for name, version in _CRATE.findall(read_text(f"{project}/Cargo.lock")):
        for index in entries(f"{registry}/src"):
            folder = f"{index.path}/{name}-{version}"
            if young := _younger_than_the_rest(folder, ".rs", since):
                crate = read(f"{registry}/cache/{index.name}/{name}-{version}.crate")
                if (held := archives.from_tarball(crate, young.__contains__)) is not None:
                    yield from archives.differences(folder, name, sorted(young & held.keys()), held)


def _modules(project: str, cache: str, since: float | None) -> Iterator[Patch]:
    for name, version in _MODULE.findall(read_text(f"{project}/go.mod")):
        spelt = re.sub("[A-Z]", lambda capital: f"!{capital[0].lower()}", name)
        folder = f"{cache}/{spelt}@{version}"
        if young := _younger_than_the_rest(folder, ".go", since):
            archive = read(f"{cache}/cache/download/{spelt}/@v/{version}.zip")
            if (held := archives.from_zip(archive, f"{name}@{version}", young)) is not None:
                yield from archives.differences(folder, name, sorted(young), held)


def _younger_than_the_rest(folder: str, suffix: str, since: float | None) -> set[str]:
    files = list_files(
        folder, lambda name: name.endswith((suffix, ".toml", ".mod")), lambda _: True
    )
    oldest = min((info.st_ctime for info in files.values()), default=0)
    threshold = since if since and oldest < since else oldest + _APART
    return {p for p, info in files.items() if info.st_ctime >= threshold and p.endswith(suffix)}
