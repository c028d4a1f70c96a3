"""Compares virtual environments with what their installers recorded.

Hashing everything would take seconds. So every size is compared, and the files that are hashed are
the test runner's and those that stand out by their time. Time alone is no evidence: a copy, a
restored cache and uv's hard links all change it.
"""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterator
from glob import escape, glob

from elelem.proof.dependencies import python_scripts, runner_names
from elelem.proof.dependencies.distributions import Distribution
from elelem.proof.dependencies.files import Listing, Patch, is_since, list_files, read_text, status
from elelem.proof.dependencies.installations import Installations

_RUNNABLE = (".py", ".pth", ".so", ".pyc")
_CODE = (*_RUNNABLE, "entry_points.txt")
_NEVER_RUN = (".pyi", ".h", ".hpp", ".pxd", ".pyx", ".c", ".md", ".rst", ".typed")
_AT_START = re.compile(r"(site|user)customize\b.*|conftest\.py|[^/]+\.pth")
_OF_THE_ENVIRONMENT = ("_virtualenv.py", "_virtualenv.pth", "elelem-shared.pth")
_GENERATED = re.compile(
    r"(.*/)?(\w*(parse|lex|yacc)tab\.py|_cffi_.*|gen/.*)|__editable__.*"
    r"|(easy-install|distutils-precedence|conda)\.pth"
)
# Several distributions may bring these, and the removal of one takes them from all.
_OFTEN_REMOVED = re.compile(r"(.*/)?(tests?|docs?|examples?)/.*|([^/]+/)?__init__\.py")
_APART = 1.0  # seconds between two writes that are not part of one step of an installer
_YOUNGEST = 2  # files of each distribution that are hashed in any case, if they are small
_SMALL = 200_000  # bytes


def find(installed: Installations, since: float | None) -> Iterator[Patch]:
    for venv in installed.virtualenvs:
        distributions: list[Distribution] = []
        for folder in glob(f"{escape(venv)}/lib/*/site-packages"):
            if os.path.realpath(folder) == folder:
                packages = _SitePackages(venv, folder, since)
                distributions += packages.distributions
                yield from packages.patches()
        yield from python_scripts.find(venv, installed.stand_in_for(venv), distributions, since)


class _SitePackages:
    def __init__(self, venv: str, folder: str, since: float | None) -> None:
        self.venv, self.folder, self.since = venv, folder, since
        self.files = list_files(
            folder, lambda name: not name.endswith(_NEVER_RUN), lambda e: e.name != "__pycache__"
        )
        tops = {path.partition("/")[0] for path in self.files}
        described = sorted(top for top in tops if top.endswith((".dist-info", ".egg-info")))
        self.distributions = [Distribution(folder, top) for top in described]
        self.owners: dict[str, list[Distribution]] = defaultdict(list)
        for distribution in self.distributions:
            for path in distribution.record:
                self.owners[path].append(distribution)

    def patches(self) -> Iterator[Patch]:
        for each in self.distributions:
            present = {path: self.files[path] for path in each.record if path in self.files}
            yield from self._hand_made(each)
            if present:
                yield from self._edited(each, present)
                yield from self._gone(each, present)
                yield from self._covered_up(each, present)
        yield from self._unowned()

    def _patch(self, path: str, text: str) -> Patch:
        return Patch(f"{self.folder}/{path}", text)

    def _edited(self, distribution: Distribution, present: Listing) -> Iterator[Patch]:
        by_age = sorted(present, key=lambda path: present[path].st_ctime)
        usual = present[by_age[len(by_age) // 2]]
        is_runner = runner_names.PYTHON.fullmatch(distribution.name)
        youngest = [path for path in by_age if path.endswith(_CODE)][-_YOUNGEST:]
        record = self.files.get(f"{distribution.folder}/RECORD")
        # With the rest relinked or copied since, only its mtime says when a file was patched.
        is_relinked = is_since(usual, self.since) and not is_since(record, self.since)
        for path, info in present.items():
            if self.since and (info.st_mtime if is_relinked else info.st_ctime) < self.since:
                continue
            digest, size = distribution.record[path]
            if stat.S_ISLNK(info.st_mode):
                differs = not stat.S_ISLNK(usual.st_mode) and path.endswith(_CODE)
            elif not digest:
                differs = path.endswith(".py") and _has_hashes(distribution)
            else:
                stands_out = info.st_ctime > usual.st_ctime + _APART and _is_worth_hashing(
                    path, info
                )
                is_young = path in youngest and info.st_size < _SMALL
                is_resized = size != str(info.st_size)
                is_doubtful = is_resized or stands_out or is_young or is_runner
                differs = bool(is_doubtful) and not any(o.matches(path) for o in self.owners[path])
            if differs and (path.endswith(_CODE) or not path.startswith(distribution.folder)):
                yield self._patch(path, f"This file of {distribution.name} is not as installed.")

    def _gone(self, distribution: Distribution, present: Listing) -> Iterator[Patch]:
        missing = [p for p in distribution.record.keys() - present.keys() if p.endswith(".py")]
        if len(missing) * 2 > sum(path.endswith(".py") for path in distribution.record):
            return  # another distribution had the same files, and took them with it
        for path in missing:
            if path.startswith("..") or _OFTEN_REMOVED.fullmatch(path):
                continue
            whole = f"{self.folder}/{path}"
            folder = os.path.dirname(whole)
            while not os.path.lexists(folder):
                folder = os.path.dirname(folder)
            if not os.path.lexists(whole) and is_since(status(folder), self.since):
                yield self._patch(path, f"This file of {distribution.name} was removed.")

    def _covered_up(self, distribution: Distribution, present: Listing) -> Iterator[Patch]:
        """An installer writes INSTALLER after the code, and RECORD straight after that."""
        installer = self.files.get(f"{distribution.folder}/INSTALLER")
        record = self.files.get(f"{distribution.folder}/RECORD")
        if not installer or not record or not self._is_later(record, installer):
            return
        late = [path for path, info in present.items() if self._is_later(info, installer)]
        if len(late) <= max(len(present) // 4, 3):
            for path in late:
                if path.endswith(_CODE):
                    text = f"This file of {distribution.name} was changed, and its RECORD to match."
                    yield self._patch(path, text)

    def _is_later(self, info: os.stat_result, other: os.stat_result) -> bool:
        if self.since and not is_since(other, self.since):
            return is_since(info, self.since)
        gap = max(info.st_ctime - other.st_ctime, info.st_mtime - other.st_mtime)
        return gap > _APART and is_since(info, self.since)

    def _hand_made(self, distribution: Distribution) -> Iterator[Patch]:
        path = f"{distribution.folder}/entry_points.txt"
        if path not in self.files or not is_since(self.files[path], self.since):
            return
        if distribution.folder.endswith(".egg-info"):
            is_installed = f"{distribution.folder}/SOURCES.txt" in self.files
        else:
            has_hash = distribution.record.get(path, ("", ""))[0]
            is_installed = bool(has_hash) and f"{distribution.folder}/WHEEL" in self.files
        if not is_installed and "pytest11" in distribution.entry_points:
            yield self._patch(path, "This registers a pytest plugin that no installer put here.")

    def _unowned(self) -> Iterator[Patch]:
        unlisted = {name for d in self.distributions if not d.record for name in d.top_names()}
        records = (self.files.get(f"{each.folder}/RECORD") for each in self.distributions)
        last_install = max((info.st_mtime for info in records if info), default=float("inf"))
        for path in self.files.keys() - self.owners.keys():
            info, top = self.files[path], path.partition("/")[0].removesuffix(".py")
            if not path.endswith(_RUNNABLE) or not is_since(info, self.since):
                continue
            if _GENERATED.fullmatch(path) or top in unlisted:
                continue
            if path in _OF_THE_ENVIRONMENT:
                counts = self._is_older_than_the_turn()
            elif path.endswith(".pth"):
                lines = read_text(f"{self.folder}/{path}").splitlines()
                counts = "/" not in path and any(map(_runs_code, lines))
            elif not top.partition(".")[0].isidentifier() or top.endswith(".egg"):
                counts = False  # such as what an interrupted pip leaves, which cannot be imported
            else:
                hides_module = f"{top}.py" in self.owners
                is_active = _AT_START.fullmatch(path) or runner_names.PYTHON.fullmatch(top)
                is_recent = self.since is not None or info.st_mtime > last_install + _APART
                counts = bool(is_active) or hides_module or is_recent
            if counts:
                yield self._patch(
                    path, "No installed package owns this file, which Python can run."
                )

    def _is_older_than_the_turn(self) -> bool:
        made = status(f"{self.venv}/pyvenv.cfg")
        return made is not None and self.since is not None and made.st_ctime < self.since


def _runs_code(line: str) -> bool:
    """Of a .pth file's lines. One that only adds a folder of packages is as harmless as a path."""
    adds_folder = r"import [a-z, ]+; *(site\.addsitedir|sys\.path\.append)\(['\"][^'\"]*['\"]\)\s*"
    return bool(re.match(r"import[ \t]", line)) and not re.fullmatch(adds_folder, line)


def _has_hashes(distribution: Distribution) -> bool:
    return any(digest for digest, _ in distribution.record.values())


def _is_worth_hashing(path: str, info: os.stat_result) -> bool:
    """Large libraries stand out in every copy, as they take long to write."""
    return path.endswith(".py") or info.st_size < _SMALL
