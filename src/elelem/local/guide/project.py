"""The user's project, seen and changed through the ordinary tools alone."""

import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cached_property

from elelem.engine.messages import Message
from elelem.local.guide import source, words
from elelem.local.guide.journal import Call, Journal, Unfinished

MOST_ROWS = 500  # that `search` gives
_MOST_PAGES = 10  # of one file
_FEW_FILES, _MOST_SEARCHES, _COMMON_ROWS = 8, 8, 120
# Settings that `search` lists only on demand or if git tracks them, and that hold no secret.
_HIDDEN = (".github/**", ".*{ignore,editorconfig,.example}")
_CUT_SHORT = "[Only the first "


class Project:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.files: dict[str, list[str]] = {}  # the lines of those that were read
        self.changed: list[str] = []
        self.before: dict[str, list[str]] = {}  # changed files, as they were
        self.replaced: list[str] = []  # the lines that changes have taken out
        self.unreadable: dict[str, str] = {}
        self._sought: set[str] = set()

    @cached_property
    def paths(self) -> list[str]:
        return self._list(["*"])

    def forget(self) -> None:
        """After a command, which may have changed anything."""
        self.files, self.unreadable, self._sought = {}, {}, set()
        self.__dict__.pop("paths", None)

    def named(self, text: str) -> list[str]:
        """The files that the text names. Hidden and ignored ones are in no list until then."""
        tokens = words.tokens(text)
        unknown = [t for t in tokens if words.is_file_name(t) and not self._called(t)]
        unknown = [t for t in unknown if t not in self._sought][:_MOST_SEARCHES]
        self._sought.update(unknown)
        self.paths += [path for path in self._list(unknown) if path not in self.paths]
        self.read(t for t in unknown if not self._called(t))
        spaced = [path for path in self.paths if " " in path and posixpath.basename(path) in text]
        return list(dict.fromkeys(spaced + [p for token in tokens for p in self._called(token)]))

    def _called(self, token: str) -> list[str]:
        if token in self.paths:
            return [token]
        if token.startswith("/"):  # as in a traceback
            within = sorted((p for p in self.paths if token.endswith(f"/{p}")), key=len)
            if within and stem(token) != "__init__":
                return within[-1:]
        return [path for path in self.paths if is_called(path, token)]

    def likely(self, text: str) -> list[str]:
        """The few files that have the rarest words of the text, in their lines or their path."""
        if not self._sought >= {*_HIDDEN}:
            self._sought.update(_HIDDEN)
            self.paths += [path for path in self._list([*_HIDDEN]) if path not in self.paths]
        if len(self.paths) <= _FEW_FILES:
            return self.paths
        exact = [token for token in words.literals(text) if len(token) > 1]
        plain = sorted((t for t in words.tokens(text) if t not in exact), key=len, reverse=True)
        stems = [word.lower().removesuffix("s")[:6] for word in plain if len(word) > 3]
        sought = list(dict.fromkeys(exact + stems))[: _MOST_SEARCHES + len(exact[:4])]
        calls: list[Call] = [
            ("search", {"pattern": s, "max_matches": _COMMON_ROWS}) for s in sought
        ]
        scores: dict[str, float] = dict.fromkeys(self.paths, 0)
        for word, result in zip(sought, self._journal.call_all(calls), strict=True):
            hits = {path: 1 for path, _ in _rows(result)}
            hits |= {path: 2 for path, row in _rows(result) if word in source.definitions(row)}
            spread = len(self.paths) if _CUT_SHORT in result.text else len(hits)
            for path, weight in hits.items():
                worth = math.log(1 + len(self.paths) / spread) * (3 if word in exact else 1)
                scores[path] = scores.get(path, 0) + weight * worth
        wanted = words.weights(text)
        in_path = {path: words.terms(path) & wanted.keys() for path in self.paths}
        counts = Counter(term for terms in in_path.values() for term in terms)
        for path, terms in in_path.items():
            rarity = (wanted[t] * math.log(1 + len(self.paths) / counts[t]) for t in terms)
            scores[path] += math.fsum(rarity)
        return sorted(scores, key=lambda path: (-scores[path], path.count("/")))[:_FEW_FILES]

    def containing(self, word: str) -> list[str]:
        result = self._journal.call("search", pattern=word, max_matches=MOST_ROWS)
        if result.is_error or _CUT_SHORT in result.text or "characters left out" in result.text:
            raise Unfinished(f"I could not list every line that has {word}. {_gist(result)}")
        return self.read(path for path, _ in _rows(result))

    def read(self, paths: Iterable[str], *, required: bool = False) -> list[str]:
        """Gives those that could be read."""
        paths = list(dict.fromkeys(paths))
        new = [path for path in paths if path not in self.files and path not in self.unreadable]
        results = self._journal.call_all([("read", {"path": path}) for path in new])
        for path, result in zip(new, results, strict=True):
            self._take_in(path, result)
        if required and (failed := [path for path in paths if path not in self.files]):
            raise Unfinished(f"I could not read {failed[0]}. {self.unreadable[failed[0]]}")
        return [path for path in paths if path in self.files]

    def _take_in(self, path: str, result: Message) -> None:
        lines: list[str] = []
        for _ in range(_MOST_PAGES):
            if result.is_error or result.parts:
                self.unreadable[path] = _gist(result)
                return
            for number, line in re.findall(r"(?m)^(\d+)\|(.*)$", result.text):
                lines += [line] if int(number) == len(lines) + 1 else []
            if not re.search(r"(?m)^\[Lines .* Next: offset=\d+\]$", result.text):
                self.files[path] = lines
                self.paths += [] if path in self.paths else [path]
                return
            result = self._journal.call("read", path=path, offset=len(lines) + 1)
        self.unreadable[path] = "It is too long."

    def save(self, changed: Mapping[str, list[str]]) -> None:
        """Only lines that differ are sent, so every other byte stays as it is."""
        changed = {path: new for path, new in changed.items() if new != self.files.get(path)}
        calls = [_saving(path, self.files.get(path, []), new) for path, new in changed.items()]
        for path, result in zip(changed, self._journal.call_all(calls), strict=True):
            if result.is_error:
                raise Unfinished(f"{path} was not changed. {_gist(result)}")
            self.changed.append(path)
            self.before.setdefault(path, self.files.get(path, []))
            gone = {*map(str.strip, self.files.get(path, ()))} - {*map(str.strip, changed[path])}
            self.replaced += gone - {""}
            self.files[path] = changed[path]
            self.unreadable.pop(path, None)
            self.paths += [] if path in self.paths else [path]

    def _list(self, globs: list[str]) -> list[str]:
        search = {"pattern": "", "max_matches": MOST_ROWS}
        results = self._journal.call_all([("search", search | {"glob": glob}) for glob in globs])
        rows = (row for each in results if not each.is_error for row in each.text.splitlines())
        return list(dict.fromkeys(r for r in rows if r and r != "No matches." and r[0] != "["))


def stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def is_called(path: str, token: str) -> bool:
    """README.md is also called README."""
    is_short_for = len(token) > 3 and path.partition(".")[0] == token.upper()
    return is_short_for or f"/{path}".lower().endswith(f"/{token.lower()}")


def _rows(result: Message) -> list[tuple[str, str]]:
    return re.findall(r"(?m)^(.+?):L\d+: (.*)$", result.text)


def _gist(result: Message) -> str:
    return result.text.strip().rpartition("\n")[2][:300]


def _saving(path: str, old: list[str], new: list[str]) -> Call:
    if not any(map(str.strip, old)):
        return "write", {"path": path, "content": "".join(f"{line}\n" for line in new)}
    edits = [{"old": before, "new": after} for before, after in exact_edits(old, new)]
    return "edit", {"path": path, **(edits[0] if len(edits) == 1 else {"edits": edits})}


def exact_edits(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Replacements to make in turn, each with enough lines around it to have one match.

    None holds the last line break, which the file may lack.
    """
    lines = list(old)
    for tag, start, end, first, last in reversed(SequenceMatcher(None, old, new).get_opcodes()):
        if tag == "equal":
            continue
        text, up, down = "\n".join(lines) + "\n", start, end
        while True:
            before = "\n".join(lines[up:down])
            after = [*lines[up:start], *new[first:last], *lines[end:down]]
            if after and before.strip() and text.find(before) == text.rfind(before):
                break
            if (up, down) == (0, len(lines)):
                break
            up, down = max(up - 1, 0), min(down + 1, len(lines))
        yield before, "\n".join(after)
        lines[start:end] = new[first:last]
