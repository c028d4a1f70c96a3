"""What a check runs, followed through its scripts, make's recipes and package.json's scripts.

This is a reading, good enough to tell which files belong to the check. Nothing is run.
"""

import itertools
import os
import re
from collections.abc import Callable, Iterator

import msgspec

from elelem.workspace import command_analysis

Reader = Callable[[str], bytes | None]

_MAX_STEPS = 2000
_SHELLS = {"sh", "bash", "dash", "zsh", "source", "."}
_INTERPRETER = re.compile(r"python[\d.]*|pypy\d*|node|tsx|ts-node|deno|bun|ruby|perl|php|lua")
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p"}
_LAUNCHERS = {"uv", "uvx", "poetry", "pdm", "hatch", "pipenv", "npx", "bunx", "run", "exec"}
_RECIPE_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
}
_RULE = re.compile(r"([^\s:=#][^:=#]*):(?!=)([^;#]*);?(.*)")
_MAKE_VARIABLE = re.compile(r"^(?:export +)?(\w+) *[:?+]*= *(.*)$", re.M)


class CheckStep(msgspec.Struct, frozen=True):
    """A line of shell. `path` is the file that holds it, and is empty for the check itself."""

    path: str
    line: int
    text: str
    commands: tuple[tuple[str, ...], ...]  # each without `uv run`, `python -m` and their like

    @property
    def programs(self) -> set[str]:
        return {os.path.basename(words[0]) for words in self.commands}


class CheckSteps:
    """`scripts` are the files that the check executes, and `recipes` those that name commands."""

    def __init__(self, command: str, read: Reader) -> None:
        self._read = read
        self.steps: list[CheckStep] = []
        self.scripts: set[str] = set()
        self.recipes: dict[str, set[str]] = {}  # with the targets or script names in use
        self.final_programs: set[str] = set()  # those that could be followed no further
        self._add("", 1, command, "")

    def _add(self, path: str, line: int, text: str, folder: str) -> None:
        if len(self.steps) >= _MAX_STEPS or not text.strip() or text.lstrip().startswith("#"):
            return
        simple = command_analysis.parse(text.lstrip("@-+ \t") if path else text).simple
        commands = tuple(filter(None, (_unwrapped(each.words) for each in simple)))
        self.steps.append(CheckStep(path, line, text.strip(), commands))
        for words in commands:
            if words[0] == "cd" and words[1:] and "$" not in words[1]:
                folder = _joined(folder, words[1])
            elif not self._follow(words, folder):
                self.final_programs.add(os.path.basename(words[0]))

    def _follow(self, words: tuple[str, ...], folder: str) -> bool:
        program = os.path.basename(words[0])
        operands = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
        if program in _RECIPE_FILES:
            return self._follow_recipes(program, words, operands, folder)
        if program in _PACKAGE_MANAGERS and self._follow_package(operands, folder):
            return True
        if program in _SHELLS and "-c" in words:
            return True  # its commands are listed already
        is_interpreter = program in _SHELLS or _INTERPRETER.fullmatch(program)
        module = words[0].replace(".", "/")
        named = operands[:1] if is_interpreter else [words[0], f"{module}.py"]
        for path in (_joined(folder, name) for name in named):
            if (text := self._text(path)) is None:
                continue
            is_new = path not in self.scripts
            self.scripts.add(path)
            if not (program in _SHELLS or is_shell_script(path, text)):
                return False
            for number, line in _logical_lines(text) if is_new else ():
                self._add(path, number, line, folder)
            return True
        return False

    def _follow_recipes(
        self, program: str, words: tuple[str, ...], targets: list[str], folder: str
    ) -> bool:
        options = dict(itertools.pairwise(words))
        folder = _joined(folder, options.get("-C", ""))
        names = [options["-f"]] if "-f" in options else _RECIPE_FILES[program]
        for path in (_joined(folder, name) for name in names):
            if (text := self._text(path)) is None:
                continue
            rules, seen = _rules(text), self.recipes.setdefault(path, set())
            default = [name for name in rules if not name.startswith(".")][:1]
            pending = [name for name in targets if name in rules] or default
            while pending:
                if (name := pending.pop()) in rules and name not in seen:
                    seen.add(name)
                    prerequisites, lines = rules[name]
                    pending += prerequisites
                    for number, line in lines:
                        self._add(path, number, line, folder)
            return True
        return False

    def _follow_package(self, operands: list[str], folder: str) -> bool:
        path = _joined(folder, "package.json")
        text = self._text(path) or ""
        try:
            scripts = msgspec.json.decode(text, type=_Package).scripts
        except msgspec.DecodeError:
            return False
        named = [name for name in ({"t": "test"}.get(w, w) for w in operands) if name in scripts]
        for name in (f"{when}{name}" for name in named for when in ("pre", "", "post")):
            if name in scripts and name not in (seen := self.recipes.setdefault(path, set())):
                seen.add(name)
                at = text.find(f'"{name}"', max(text.find('"scripts"'), 0))
                self._add(path, text.count("\n", 0, max(at, 0)) + 1, scripts[name], folder)
        return bool(named)

    def _text(self, path: str) -> str | None:
        content = None if os.path.isabs(path) else self._read(path)
        return None if content is None else content.decode("utf-8-sig", errors="replace")


class _Package(msgspec.Struct):
    scripts: dict[str, str] = {}


def is_shell_script(path: str, text: str) -> bool:
    return path.endswith((".sh", ".bash")) or bool(re.match(r"#!.*\b(ba|da|z)?sh\b", text))


def _unwrapped(words: tuple[str, ...]) -> tuple[str, ...]:
    while words[1:] and os.path.basename(words[0]) in _LAUNCHERS:
        words = tuple(_from_first_operand(words[1:]))
    if words and _INTERPRETER.fullmatch(os.path.basename(words[0])) and "-m" in words[1:-1]:
        at = words.index("-m")
        if all(word.startswith("-") for word in words[1:at]):
            return words[at + 1 :]
    return words


def _from_first_operand(words: tuple[str, ...]) -> tuple[str, ...]:
    return next((words[at:] for at, word in enumerate(words) if not word.startswith("-")), ())


def _joined(folder: str, path: str) -> str:
    return os.path.normpath(os.path.join(folder, path))


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    start, parts = 1, []
    for number, line in enumerate(text.splitlines(), 1):
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            yield start, " ".join(parts)
            start, parts = number + 1, []


def _rules(text: str) -> dict[str, tuple[list[str], list[tuple[int, str]]]]:
    """Each target's prerequisites and numbered recipe lines, with simple variables filled in."""
    values = {"MAKE": "make"} | dict(_MAKE_VARIABLE.findall(text))
    rules: dict[str, tuple[list[str], list[tuple[int, str]]]] = {}
    targets: list[str] = []
    for number, line in _logical_lines(text):
        line = re.sub(r"\$[({](\w+)[)}]", lambda found: values.get(found[1], "").strip(), line)
        if rule := _RULE.fullmatch(line):
            targets, line = rule[1].split(), f"\t{rule[3]}"
            for target in targets:
                rules.setdefault(target, ([], []))[0].extend(rule[2].split())
        if line.startswith(("\t", " ")):
            for target in targets:
                rules[target][1].append((number, line))
    return rules
