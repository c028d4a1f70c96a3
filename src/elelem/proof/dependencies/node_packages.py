"""Finds patched files in node_modules, for which no installer records hashes.

A file is doubtful if it was written after its installation had settled. The package's tarball
decides, where npm's cache has it. Otherwise the times do, if they leave no doubt.
"""

import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from elelem.proof.dependencies import archives, runner_names
from elelem.proof.dependencies.files import (
    Listing,
    Patch,
    entries,
    is_since,
    json_object,
    list_files,
    read,
    status,
    table,
)
from elelem.proof.dependencies.installations import Installations

Clock = Callable[[os.stat_result], float]

_RECORDS = (
    *(".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"),
    *("../bun.lock", "../bun.lockb"),
)
_CODE = (".js", ".cjs", ".mjs", ".json", ".node", ".wasm")
_INSTALL_SCRIPTS = {"preinstall", "install", "postinstall"}
# In seconds: the longest pause within a copying, within an installer's last step, within the
# unpacking of one package, and before the end of the project's own postinstall script.
_COPYING, _FINISHING, _UNPACKING, _POSTINSTALL = 3.0, 0.1, 120.0, 120.0
_APART = 0.5  # seconds, far more than lie between two files of a package that is being copied


def find(installed: Installations, since: float | None, env: Mapping[str, str]) -> Iterator[Patch]:
    thin = set(map(installed.stand_in_for, installed.node_modules))
    for folder in installed.node_modules:
        record = _record_of(folder)
        if not record and folder not in thin:  # a workspace's record lies in the project above
            above = (f"{parent}/node_modules" for parent in Path(folder).parents)
            records = (_record_of(each) for each in above if each in installed.node_modules)
            record = next(filter(None, records), None)
        yield from _NodeModules(folder, record, since, env, is_thin=folder in thin).patches()


def _record_of(folder: str) -> os.stat_result | None:
    records = filter(None, (status(f"{folder}/{name}") for name in _RECORDS))
    return max((r for r in records if stat.S_ISREG(r.st_mode)), key=_modified, default=None)


def _modified(info: os.stat_result) -> float:
    return info.st_mtime


def _touched(info: os.stat_result) -> float:
    """pnpm links files from its store, and each new link, by any project, changes their ctime."""
    return info.st_ctime if info.st_nlink == 1 else info.st_mtime


def _is_code(name: str) -> bool:
    if "." not in name:
        return name.islower()  # a program, unlike LICENSE
    return name.endswith(_CODE) and not name.startswith(".")


class _Package:
    def __init__(self, folder: str, files: Listing) -> None:
        self.folder, self.files = folder, files
        self.name = folder.rpartition("/node_modules/")[2]
        self.is_runner = bool(runner_names.NODE.fullmatch(self.name))
        self.times: dict[Clock, list[float]] = {
            clock: sorted(map(clock, files.values())) for clock in (_touched, _modified)
        }


class _NodeModules:
    def __init__(
        self,
        folder: str,
        record: os.stat_result | None,
        since: float | None,
        env: Mapping[str, str],
        *,
        is_thin: bool,
    ) -> None:
        self.folder, self.since, self.env, self.is_thin = folder, since, env, is_thin
        self.project = os.path.dirname(folder)
        self.record = record
        self.loose_files: list[str] = []
        self.links: list[str] = []
        self.packages = list(self._packages())
        programs = list_files(f"{folder}/.bin", lambda _: True, lambda _: False)
        self.programs = {} if os.path.islink(f"{folder}/.bin") else programs
        self.settled = {clock: self._settled(clock) for clock in (_touched, _modified)}

    def _packages(self) -> Iterator[_Package]:
        pending = [self.folder]

        def enters(entry: os.DirEntry[str]) -> bool:
            if entry.name == "node_modules":
                pending.append(entry.path)
                return False
            return not entry.name.startswith(".") and entry.name != "__pycache__"

        while pending:
            for entry in entries(pending.pop()):
                if entry.is_symlink():
                    self.links.append(entry.path)
                elif entry.is_file():
                    self.loose_files.append(entry.path)
                elif entry.name in (".pnpm", ".store"):
                    stored = (e.path for e in entries(entry.path) if not e.is_symlink())
                    holders = (f"{path}/node_modules" for path in stored)
                    pending += (holder for holder in holders if not os.path.islink(holder))
                elif entry.name.startswith("@"):
                    pending.append(entry.path)
                elif entry.name[0] != "." and (files := list_files(entry.path, _is_code, enters)):
                    yield _Package(entry.path, files)

    def _settled(self, clock: Clock) -> tuple[float, float]:
        """When the last package began to be installed or copied, and when all writing paused."""
        starts = [package.times[clock][0] for package in self.packages]
        begun, pause = max(starts, default=0), _COPYING
        recorded = clock(self.record) if self.record else 0
        later = sum(start > recorded for start in starts)
        if self.record and later <= min(3, len(starts) // 2):
            begun, pause = recorded, _COPYING if later else _FINISHING
        ended = begun
        recent = (p.times[clock] for p in self.packages if p.times[clock][-1] > begun)
        for time in sorted(time for times in recent for time in times if time > begun):
            if time - ended > pause:
                break
            ended = time
        return begun, ended

    def patches(self) -> Iterator[Patch]:
        for package in self.packages:
            if not self.since or package.times[_touched][-1] >= self.since:
                yield from self._examine(package)
        yield from self._replaced_programs()
        for path in self.loose_files:
            hidden = path.removesuffix(".js")
            if hidden != path and os.path.isdir(hidden) and is_since(status(path), self.since):
                yield Patch(path, "This file is loaded in place of the package beside it.")
        for link in self.links:
            name = link.rpartition("/node_modules/")[2]
            if self.is_thin or not runner_names.NODE.fullmatch(name):
                continue
            if self._is_late(status(link)) and "/node_modules/" not in os.path.realpath(link):
                yield Patch(link, f"The installed {name} was replaced with a link.")

    def _examine(self, package: _Package) -> Iterator[Patch]:
        is_recent = any(package.times[c][-1] > begun for c, (begun, _) in self.settled.items())
        modified = package.times[_modified]
        usual = modified[(len(modified) - 1) // 2]
        is_uneven = modified[-1] > usual + _UNPACKING
        if not (is_recent or is_uneven or package.is_runner or self.since or self.is_thin):
            return
        files = {path: info for path, info in package.files.items() if is_since(info, self.since)}
        certain = {path for path, info in files.items() if self._was_written(package, info)}
        doubtful = certain | {
            path
            for path, info in files.items()
            if package.is_runner
            or info.st_mtime > usual + _UNPACKING
            or _touched(info) > self.settled[_touched][0]
            or (self.since and package.times[_touched][0] < self.since)
        }
        if not doubtful or self._is_built_here(package, certain):
            return
        integrity = self._locked(package).get("integrity")
        if (
            held := archives.from_npm_cache(integrity, self.env, doubtful.__contains__)
        ) is not None:
            compared = sorted(path for path in doubtful if path in held or path in certain)
            compared = [path for path in compared if path in held or not path.endswith(".json")]
            yield from archives.differences(package.folder, package.name, compared, held)
            return
        text = f"This file of {package.name} was written after the package was installed."
        changed = sorted(path for path in certain if "cache" not in path or path.endswith("js"))
        yield from (Patch(f"{package.folder}/{path}", text) for path in changed[:5])

    def _was_written(self, package: _Package, info: os.stat_result) -> bool:
        """Whether the times alone show that no installer, and no copying, wrote it."""
        if self._is_late(info) or self._stands_apart(package, info):
            return True
        if self.is_thin and not self.record:
            return True
        if not self.since or _touched(info) < self.since:
            return False
        if self.record and not is_since(self.record, self.since):
            return any(each.times[_touched][0] < self.since for each in self.packages)
        if package.times[_touched][0] >= self.since:
            return False
        if not self.record:
            return True
        # An installer ran too. It makes programs executable, and yarn upgrades file by file.
        is_upgraded = is_since(package.files.get("package.json"), self.since)
        return info.st_mtime >= self.since and info.st_nlink == 1 and not is_upgraded

    def _stands_apart(self, package: _Package, info: os.stat_result) -> bool:
        """It was written last of all, well after the rest of its package, as no copying does."""
        *earlier, last = package.times[_touched]
        is_last = _touched(info) == last == self._last_write and not info.st_mode & 0o111
        has_signs = bool(earlier and self.record)
        return is_last and has_signs and last > max(earlier[-1], self._recorded) + _APART

    @cached_property
    def _last_write(self) -> float:
        return max(package.times[_touched][-1] for package in self.packages)

    @cached_property
    def _recorded(self) -> float:
        return _touched(self.record) if self.record else 0

    def _is_late(self, info: os.stat_result | None) -> bool:
        if not info or not is_since(info, self.since):
            return False
        return any(clock(info) > ended for clock, (_, ended) in self.settled.items())

    def _is_built_here(self, package: _Package, written: set[str]) -> bool:
        """Whether a script of its own or of the project's writes to it at each installation."""
        if package.name in self._patched_on_install:
            return True
        if package.is_runner:
            return False
        scripts = table(json_object(read(f"{package.folder}/package.json")), "scripts")
        if _INSTALL_SCRIPTS & scripts.keys() or status(f"{package.folder}/binding.gyp"):
            return True
        if not self.record or "postinstall" not in table(self._manifest, "scripts"):
            return False
        ran_since = is_since(self.record, self.since)
        last = max((package.files[path].st_mtime for path in written), default=0)
        return ran_since and last < self.record.st_mtime + _POSTINSTALL

    @cached_property
    def _manifest(self) -> dict[str, Any]:
        return json_object(read(f"{self.project}/package.json"))

    @cached_property
    def _patched_on_install(self) -> set[str]:
        """patch-package names its files like `@scope+name+1.2.3.patch`."""
        names = (entry.name for entry in entries(f"{self.project}/patches"))
        return {re.sub(r"\+\d.*", "", name).split("++")[-1].replace("+", "/") for name in names}

    @cached_property
    def _lockfile(self) -> dict[str, Any]:
        return table(json_object(read(f"{self.folder}/.package-lock.json")), "packages")

    def _locked(self, package: _Package) -> dict[str, Any]:
        return table(self._lockfile, package.folder[len(self.project) + 1 :])

    def _replaced_programs(self) -> Iterator[Patch]:
        links = sum(stat.S_ISLNK(info.st_mode) for info in self.programs.values())
        oldest = min(map(_touched, self.programs.values()), default=0)
        for name, info in self.programs.items():
            path = f"{self.folder}/.bin/{name}"
            is_runner = bool(runner_names.NODE.fullmatch(name))
            if not is_since(info, self.since):
                continue
            if stat.S_ISLNK(info.st_mode):
                is_replaced = is_runner and not _leads_to_program(path)
            elif links * 2 > len(self.programs) or (is_runner and self._lockfile and links):
                is_replaced = is_runner or self._is_late(info)
            else:  # pnpm writes scripts
                is_apart = _touched(info) > oldest + _COPYING or (oldest < (self.since or 0))
                is_alone = len(self.programs) == 1 and not self.is_thin
                is_replaced = (is_apart and self._is_late(info)) or (
                    (is_alone or is_runner) and not _is_shim(path)
                )
            if is_replaced:
                yield Patch(path, f"The program {name} is not the one that was installed.")


def _is_shim(path: str) -> bool:
    """Whether it is pnpm's launcher, or the copy of a program that a link once led to."""
    content = read(path) or b""
    if b"basedir=" in content:
        return not re.search(rb"(?m)^\s*exit\b", content)
    return bool(re.search(rb"require\(|\bimport\b", content))


def _leads_to_program(link: str) -> bool:
    """Whether the package that it leads into declares that file as a program."""
    target = os.path.realpath(link)
    folder = os.path.dirname(target)
    while folder != "/":
        declared = json_object(read(f"{folder}/package.json")).get("bin")
        paths = declared.values() if isinstance(declared, dict) else [declared]
        if any(os.path.normpath(f"{folder}/{path}") == target for path in paths):
            return True
        folder = os.path.dirname(folder)
    return not os.path.lexists(target)
