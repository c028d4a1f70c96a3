"""What has been seen, changed and run for one task, as told by its calls and their results."""

import posixpath
import re
from collections.abc import Iterator

from elelem.base.text import fenced
from elelem.engine.messages import Message, ToolCall
from elelem.local.guide import source
from elelem.local.guide.parts import SHORT_LINES
from elelem.local.guide.task import TaskWording, is_test

MAX_STEPS, MAX_FAILURES = 12, 4
_SHOWN_CHARACTERS, _EXTRA_CHARACTERS, _LARGEST_FILE = 3000, 2000, 10_000
_LISTED_FILES = 40
_NUMBERED = re.compile(r"^\d+\|(.*)$", re.MULTILINE)
_CANNOT_START = (
    "No module named pytest|not found$|can't open file|Permission denied|(?i:usage):"
    "|no known parent package|EOFError"
)
_MUTATING = re.compile(r"(?:^|[;&|]\s*)(?:git\s+)?(?:mv|rm|rmdir|cp|mkdir|touch|sed -i)\b|[^2]>")


class TaskRecord:
    def __init__(self, task: TaskWording) -> None:
        self.task = task
        self.paths: list[str] = []
        self.more_paths = False
        self.asked: set[tuple[str, str]] = set()  # each tool's name, with its first argument
        self.found: list[str] = []
        self.files: dict[str, str] = {}
        self.shown: dict[str, str] = {}
        self.original: dict[str, str] = {}
        self.versions: set[tuple[str, str]] = set()
        self.changed: list[str] = []
        self.ran: list[str] = []  # since the last change
        self.check: str | None = None  # the command that failed
        self.failure = ""  # what it last printed
        self.failing = self.acted = self.stumbled = False
        self.obstacle = ""  # why a change or a command did not go through
        self.steps = self.failures = 0
        self.nudges: list[str] = []
        self._listing = ""

    def record(self, call: ToolCall, result: Message, chosen: bool) -> str:
        """Take in a call that the model or the guide chose, and return what the model is told."""
        first = str(next(filter(None, call.arguments.values()), ""))
        self.asked.add((call.name, first))
        path = posixpath.normpath(str(call.arguments.get("path", ".")))
        if call.name == "shell":
            return self._ran(str(call.arguments.get("command", "")), result, chosen)
        if result.is_error:
            if call.name in ("write", "edit"):
                self.obstacle = f"{path} was not changed. {result.text}"
            return result.text if chosen else ""
        match call.name:
            case "search" if not call.arguments.get("pattern"):
                rows = result.text.removeprefix("No matches.").splitlines()
                self._add_paths([row for row in rows if row and not row.startswith("[")])
                self.more_paths |= "[Only the first" in result.text
                return ""
            case "read":
                return self._read(path, result.text, chosen)
            case "search":
                hits = re.findall(r"^([^:\n]+):L\d+:", result.text, re.MULTILINE)
                self.found = list(dict.fromkeys(self.found + hits))
                self._add_paths(hits)
                return source.condensed(result.text) if chosen else ""
            case "write" | "edit":
                self._wrote(path, self.after(call))
                return f"Saved {path}."
        self.acted = True
        return source.condensed(result.text, _SHOWN_CHARACTERS)

    def after(self, call: ToolCall) -> str:
        """The text of a file once this write or edit is made."""
        given = {name: str(value) for name, value in call.arguments.items()}
        if call.name == "write":
            return given.get("content", "")
        text = self.files.get(given.get("path", ""), "")
        return text.replace(given.get("old", ""), given.get("new", ""), 1)

    def _add_paths(self, paths: list[str]) -> None:
        self.paths = list(dict.fromkeys(self.paths + paths))

    def _read(self, path: str, text: str, chosen: bool) -> str:
        self._add_paths([path])
        self.files[path] = "".join(f"{line}\n" for line in _NUMBERED.findall(text))
        self.original.setdefault(path, self.files[path])
        return self.show(path) if chosen else ""

    def _wrote(self, path: str, text: str) -> None:
        self._add_paths([path])
        self.original.setdefault(path, "")
        self.files[path] = self.shown[path] = text
        self.versions.add((path, text))
        self.changed.append(path)
        self.ran.clear()
        self.acted = True

    def _ran(self, command: str, result: Message, chosen: bool) -> str:
        self.ran.append(command)
        exited = re.search(r"\n\[Exit status (\d+)\.\]", result.text)
        self.stumbled = bool(exited and re.search(_CANNOT_START, result.text, re.MULTILINE))
        if exited and not self.stumbled and self.task.changes and self.check in (None, command):
            self.check, self.failing, self.failure = command, True, result.text
            self.failures += 1
        elif command == self.check and not result.is_error:
            self.failing = False
        elif command == self.check or (chosen and result.is_error and not exited):
            self.obstacle = f"`{command}` gave no result. {result.text.rpartition(chr(10))[2]}"
        if _MUTATING.search(command) and not result.is_error:
            self.acted = True
            self.paths, self.files, self.asked = [], {}, set()
        output = source.condensed(result.text)
        return output if chosen else f"$ {command}\n{output}"

    def check_failed(self, command: str, output: str) -> str:
        """The user's own check has failed, which earns one more try whatever came before."""
        self.task.changes, self.task.mends_tests = True, not self.task.edits_tests
        self.check, self.failing, self.obstacle = command, True, ""
        self.failure = output
        self.ran.append(command)
        self.failures = min(self.failures + 1, MAX_FAILURES)
        self.steps = min(self.steps, MAX_STEPS - 2)
        return f"$ {command}\n{source.condensed(output)}"

    def news(self) -> list[str]:
        """The list of files, and each file worth reading, unless the model has seen them."""
        paths = sorted(self.paths, key=lambda path: -self.relevance(path))
        blocks = [self.show(p) for p in self._worth_showing() if self.shown.get(p) != self.files[p]]
        unseen = [path for path in paths if path not in self.shown][:_LISTED_FILES]
        listing = f"{'Other files' if self.shown else 'Files'}: {', '.join(sorted(unseen))}"
        if unseen and not self._listing:
            blocks.insert(0, listing)
        self._listing = listing
        return blocks

    def _worth_showing(self) -> Iterator[str]:
        task = self.task
        if not (task.changes or task.only_asks or max(map(self.relevance, self.files), default=0)):
            return  # small talk
        if (task.runs or task.moves_files) and not (self.ran and task.changes):
            return  # a model that sees a program guesses its output
        named = [path for path in self.files if task.names(path)]
        room = _EXTRA_CHARACTERS if named else _SHOWN_CHARACTERS
        ranked = sorted(self.files, key=lambda path: -self.relevance(path))
        chosen: list[str] = []
        for path in ranked:
            size = len(self.files[path])
            if path in named or (not chosen and self.relevance(path)):
                chosen.append(path)
            elif 0 < size <= room and (not named or self._related(path, named)):
                chosen.append(path)
                room -= size
        yield from reversed(chosen)  # the nearer to the task, the better it is heeded

    def _related(self, path: str, named: list[str]) -> bool:
        task, text = self.task, self.files[path]
        if task.mends_tests and is_test(path):
            return True
        if task.renames or task.relocates or task.moves_files:
            known = {*map(stem, self.original)} if task.moves_files else set()
            known = known.union(*(source.definitions(self.files[other]) for other in named))
            if any(source.uses(w, text) for w in known & {*task.words, *map(stem, task.files)}):
                return True
        imported = re.compile(rf"\b(?:import|from|require)\b.*\b{re.escape(stem(path))}\b")
        return any(imported.search(self.files[other]) for other in named)

    def relevance(self, path: str) -> int:
        words = {word.lower().rstrip("s") for word in self.task.words if len(word) > 2}

        def shared(text: str) -> int:
            return len(words & {w.rstrip("s") for w in re.findall(r"[a-z\d]+", text.lower())})

        text = self.files.get(path, "")
        defined = len(self.task.words & source.definitions(text))
        score = 100 * self.task.names(path) + 5 * defined + 2 * shared(path) + shared(text)
        return score + (path in self.found)

    def show(self, path: str) -> str:
        self.shown[path] = self.files[path]
        return f"{path}{' (long)' if self.is_long(path) else ''}:\n{fenced(self.excerpt(path))}"

    def excerpt(self, path: str) -> str:
        """A whole file, or the part of a large one that has the most words of the task."""
        text = self.files[path]
        if len(text) <= _LARGEST_FILE:
            return text
        half = _SHOWN_CHARACTERS
        parts = [text[start : start + 2 * half] for start in range(0, len(text), half)]
        best = max(parts, key=lambda part: sum(word in part for word in self.task.words))
        whole_lines = best[0 if best is parts[0] else best.find("\n") + 1 : best.rfind("\n") + 1]
        return whole_lines if whole_lines.strip() else best

    def is_long(self, path: str) -> bool:
        text = self.files.get(path, "")
        return text.count("\n") > SHORT_LINES or len(text) > 80 * SHORT_LINES or "```" in text


def stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
