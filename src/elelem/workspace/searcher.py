"""The process that searches: a job on standard input, rows and then notes on standard output.

ripgrep, where there is one, only rules files out. Every row comes from the code here, from a file
opened without following links, so results are the same with it and without it.
"""

import codecs
import io
import itertools
import json
import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from elelem.base.folders import repository_top
from elelem.workspace import disk, globs
from elelem.workspace.ignore import VERSION_CONTROL, Rules, folder_path
from elelem.workspace.pages import one_line
from elelem.workspace.paths import Workspace

EXCERPT = 240
_BLOCK = 4 * 2**20  # a longer line is searched in pieces
_MAX_RG_FILE = 32 * 2**20  # ripgrep holds a whole line in memory
_SKIPPED_FOLDERS = (b"node_modules", b"dist", b"build", b"coverage")
_PLAINLY_REGEX = r"\||\.[*+]|\\|^\^|\$$|\(\?|\][*+]"
_READ_OTHERWISE_BY_RG = r"\[.*(\[|&&|--|~~)|\\[<>AZz]|\\b\{|[*+?}]\+|\(\?[a-z]*x"
_POSIX_CLASSES = {"alpha": "a-zA-Z", "alnum": "a-zA-Z0-9", "digit": r"\d", "space": r"\s"}
_NAMED = 5  # of the files that were not searched for one reason
_DENIED = "denied to reading"


class _Binary(Exception):
    pass


class Searcher:
    def __init__(
        self,
        workspace: Workspace,
        start: str,
        pattern: str,
        glob: str,
        rg: str | None,
        git: str | None,
    ):
        self.workspace, self.start, self.pattern = workspace, start, pattern
        self.glob, self.rg, self.git = glob, rg, git
        self.remark = ""
        self.missed: dict[str, dict[str, None]] = {}  # the paths not searched, by the reason
        self.tracked: dict[bytes, set[bytes]] = {}  # the names, by their folder
        self.repositories: set[bytes] = set()

    def notes(self) -> list[str]:
        parts = []
        for reason, paths in sorted(self.missed.items()):
            names = [self.name(path) for path in itertools.islice(paths, _NAMED)]
            more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
            if reason == _DENIED:
                parts.append(f"{len(paths):,} {_DENIED}")
            else:
                parts.append(f"{', '.join(names)}{more} ({reason})")
        missed = f"Not searched: {'; '.join(parts)}." if parts else ""
        return list(filter(None, [self.remark, missed]))

    def miss(self, path: str, reason: str | None) -> None:
        self.missed.setdefault(reason or "unreadable", {})[path] = None

    def rows(self) -> Iterator[str]:
        """The pattern as text and, failing that, as a regex. What is plainly a regex is both."""
        if not self.pattern:
            yield from map(self.name, self.files())
            return
        text, regex = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", self.pattern), self.regex()
        if regex and re.search(_PLAINLY_REGEX, self.pattern):
            attempts = [f"{regex}|{text}"]
        else:
            attempts = [text, regex] if regex and text != self.pattern else [text]
        for attempt in attempts:
            found = False
            for row in self.matches(attempt, literal=attempt == text):
                found = True
                yield row
            if found:
                self.remark = ""
                return

    def regex(self) -> str | None:
        regex = re.sub(r"\[:(\w+):\]", lambda m: _POSIX_CLASSES.get(m[1], m[0]), self.pattern)
        regex = re.sub(r"^\(\?(-?i)\)(.*)", r"(?\1:\2)", regex)
        try:
            re.compile(regex)
        except (re.error, RecursionError, OverflowError) as error:
            self.remark = f"It was searched for as plain text. As a regex it is invalid: {error}."
            return None
        return regex

    def matches(self, regex: str, *, literal: bool) -> Iterator[str]:
        compiled, files, size = re.compile(regex, re.IGNORECASE), self.files(), 256
        needle = self.pattern.lower() if literal and self.pattern.isascii() else ""
        while batch := list(itertools.islice(files, size)):
            for path in self.narrow(batch, regex, literal):
                try:
                    for number, excerpt in _matching_lines(path, compiled, needle):
                        yield f"{self.name(path)}:L{number}: {excerpt}"
                except _Binary:
                    self.miss(path, "binary, or UTF-16 with no byte order mark")
                except OSError as error:
                    self.miss(path, error.strerror)
            size = min(size * 2, 4_096)

    def narrow(self, paths: list[str], regex: str, literal: bool) -> list[str]:
        if not self.rg or (not literal and re.search(_READ_OTHERWISE_BY_RG, regex)):
            return paths
        import subprocess

        command = [self.rg, "--no-config", "--no-messages", "-l0ia", "--crlf", "-e", regex]
        command += ["--encoding=none", "-e", r"\x00"]  # binary and UTF-16 files are judged here
        if not (literal and regex.isascii()):  # the engines differ outside ASCII
            command += ["-e", r"(?-u:[\x80-\xff\x1c-\x1f])"]
        try:
            small = [path for path in paths if os.lstat(path).st_size <= _MAX_RG_FILE]
            done = subprocess.run([*command, "--", *small], input=b"", capture_output=True)
        except (OSError, ValueError):
            return paths
        if done.returncode not in (0, 1):
            return paths
        ruled_out = set(small) - set(os.fsdecode(done.stdout).split("\0"))
        return [path for path in paths if path not in ruled_out]

    def name(self, path: str) -> str:
        return one_line(self.workspace.display(path))

    def may_read(self, path: str) -> bool:
        """Asked before ripgrep is, or the count of denied files would tell what is in them."""
        if is_denied := self.workspace.is_read_denied(path):
            self.miss(path, _DENIED)
        return not is_denied

    def files(self) -> Iterator[str]:
        if not os.path.isdir(self.start):
            return filter(self.may_read, filter(os.path.isfile, [self.start]))
        return filter(self.may_read, filter(self.fits_glob, self.walk()))

    def fits_glob(self, path: str) -> bool:
        return not self.glob or bool(self.glob_regex.fullmatch(path)) != self.glob.startswith("!")

    @cached_property
    def glob_regex(self) -> re.Pattern[str]:
        glob = self.glob.removeprefix("!")
        bases = {base.rstrip("/") + "/" for base in (self.start, str(self.workspace.root), "/")}
        return re.compile(f"(?:{'|'.join(map(re.escape, bases))}){globs.anywhere(glob)}")

    def walk(self) -> Iterator[str]:
        """Regular files, in order: each folder's own, then those of the folders in it."""
        named = [] if self.glob.startswith("!") else os.fsencode(self.glob).split(b"/")
        hidden_too = any(part.startswith(b".") and part != b"." for part in named)
        start = folder_path(Path(self.start))
        if top := repository_top(Path(self.start)):
            self.learn_tracked(start, top / ".git")
        pending = [(start, self.inherited_rules(), False)]
        while pending:
            folder, rules, is_in_ignored = pending.pop()
            found, links = self.entries(folder)
            if b".git" in found:
                self.learn_tracked(folder, Path(os.fsdecode(folder), ".git"))
            rules, inner = rules.entering(folder, found), []
            tracked = self.tracked.get(folder, set())
            for link in sorted(os.fsdecode(folder + name) for name in links & tracked):
                if self.fits_glob(link) and self.may_read(link):
                    self.miss(link, "a link")
            for name, is_folder in found.items():
                is_tracked = name in tracked and name not in VERSION_CONTROL
                if is_tracked and not is_folder:
                    yield os.fsdecode(folder + name)
                    continue
                is_ignored = is_in_ignored or rules.ignores(folder, name, is_folder=is_folder)
                is_hidden = name.startswith(b".") and not hidden_too
                is_built = is_folder and name in _SKIPPED_FOLDERS and name not in named
                if (is_ignored or is_hidden or is_built) and not is_tracked:
                    continue
                path = os.fsdecode(folder + name)
                if not is_folder:
                    yield path
                elif self.may_read(path):
                    inner.append((folder + name + b"/", rules, is_ignored))
            pending += reversed(inner)

    def entries(self, folder: bytes) -> tuple[dict[bytes, bool], set[bytes]]:
        """Its files and folders in order, with whether each is a folder; and its links."""
        path, found, links = os.fsdecode(folder[:-1]) or "/", {}, set()
        try:
            with disk.open_folder(path) as opened:
                for entry in os.scandir(opened):
                    if entry.is_symlink():
                        links.add(os.fsencode(entry.name))
                    elif entry.is_file() or entry.is_dir():
                        found[os.fsencode(entry.name)] = entry.is_dir()
        except OSError as error:
            self.miss(path, error.strerror)
        return dict(sorted(found.items())), links

    def learn_tracked(self, folder: bytes, marker: Path) -> None:
        """The files under `folder` that git tracks, and the folders that lead to them."""
        has_index = os.path.isfile(marker) or os.path.isfile(marker / "index")
        if folder in self.repositories or not has_index:
            return
        from elelem.workspace.safe_git import git

        self.repositories.add(folder)
        listing = git(folder, "ls-files", "-z", program=self.git) if self.git else None
        if listing is None:
            self.miss(os.fsdecode(folder[:-1]), "only its hidden and ignored files: git failed")
        for path in (listing or b"").split(b"\0")[:-1]:
            while path:
                path, slash, name = path.rpartition(b"/")
                is_known = (parent := folder + path + slash) in self.tracked
                self.tracked.setdefault(parent, set()).add(name)
                if is_known:
                    break

    def inherited_rules(self) -> Rules:
        """The ignore rules from the root down. A folder that they ignore was asked for by name."""
        start, root = Path(self.start), self.workspace.root
        top = root if start.is_relative_to(root) else start
        folder = folder_path(top)
        rules = Rules.above(folder)
        for name in map(os.fsencode, start.relative_to(top).parts):
            present = [each for each in (b".git", b".gitignore") if os.path.lexists(folder + each)]
            rules = rules.entering(folder, present)
            if rules.ignores(folder, name, is_folder=True):
                return Rules(b"", folder_path(start))
            folder += name + b"/"
        return rules


def _matching_lines(path: str, regex: re.Pattern[str], needle: str) -> Iterator[tuple[int, str]]:
    """`needle` is text that any match must hold, in lower case, which is quicker to look for."""
    first, reported = 1, 0
    for text in _blocks(path):
        if needle in text.lower():
            lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
            for number, match in enumerate(map(regex.search, lines), first):
                if match and number > reported:
                    reported = number
                    yield number, _excerpt(match)
        first += text.count("\n")


def _blocks(path: str) -> Iterator[str]:
    """A file's text, cut at line ends."""
    with disk.open_file(path) as (file, _), open(file, "rb", closefd=False) as stream:
        block, encoding = stream.read(8_192), "utf-8-sig"
        if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            if "\0" in block.decode("utf-16", "replace"):
                raise _Binary
            stream.seek(0)
            wide = io.TextIOWrapper(stream, "utf-16", "replace", newline="\n")
            while text := wide.read(2**18) + wide.readline(_BLOCK):
                yield text
            return
        if b"\0" in block:
            raise _Binary
        while block := block + stream.readline(_BLOCK):
            yield block.decode(encoding, "replace")
            block, encoding = stream.read(2**18), "utf-8"


def _excerpt(match: re.Match[str]) -> str:
    line = match.string
    if len(line.strip()) <= EXCERPT:
        return line.strip()
    width = EXCERPT - len("…… [line cut]")
    start = max(0, min(match.start() - width // 3, len(line) - width))
    end = start + width
    return f"{'…' * (start > 0)}{line[start:end].strip()}{'…' * (end < len(line))} [line cut]"


def main() -> None:
    job = json.load(sys.stdin)
    signal.alarm(int(job["timeout"]) + 5)  # in case the parent is no longer there to stop this
    warnings.simplefilter("ignore")  # `re` warns of syntax that may change
    searcher = Searcher(Workspace(**job["workspace"]), **job["query"])
    searcher.workspace.with_commands.output = job["output"]
    for row in itertools.islice(searcher.rows(), job["rows"]):
        os.write(1, f"{row}\n".encode(errors="replace"))
    os.write(1, json.dumps(searcher.notes()).encode())
