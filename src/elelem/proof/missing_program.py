"""Tells a check whose program is not installed from one that fails for the change to mend."""

import os
import re
from functools import partial
from pathlib import Path

from elelem.proof.change.check_steps import CheckSteps
from elelem.proof.change.file_names import is_named_as_a_check
from elelem.proof.change.project_files import read_file
from elelem.proof.check import CheckResult
from elelem.workspace import command_analysis

_PYTHON_TOOLS = {
    *("pytest", "tox", "nox", "nose2", "coverage", "behave", "pre_commit", "pre-commit"),
    *("mypy", "pyright", "ruff", "flake8", "pylint", "pyflakes", "black", "isort"),
}
_TOOLS = _PYTHON_TOOLS | {
    *("py.test", "uv", "poetry", "pdm", "hatch", "pipenv"),
    *("jest", "vitest", "mocha", "ava", "tap", "c8", "nyc", "playwright", "cypress", "karma"),
    *("tsc", "tsx", "ts-node", "eslint", "prettier", "biome", "xo", "react-scripts", "cross-env"),
    *("npm", "npx", "pnpm", "yarn", "bun", "deno"),
    *("go", "gotestsum", "golangci-lint", "cargo", "nextest", "clippy"),
    *("make", "ctest", "mvn", "gradle", "dotnet", "rspec", "phpunit", "bats", "shellcheck"),
}
_INTERPRETER = re.compile(r"python[\d.]*|node")
_INSTALLED_PATH = re.compile(r"^/(usr|opt|s?bin)/|(^|/)(\.?v?env[^/]*/bin|node_modules/\.bin)/")

_NAME = r"[`'‘\"]?(?P<name>[^\s:`'‘’\"]+)[`'’\"]?"
_SHELL = r"(\S+: (line )?\d+|\S*sh|pyenv)(: exec)?"
_MAKE = r"(?P<make>g?make(\[\d+\])?)"
_COMPLAINTS = (
    rf"{_SHELL}: {_NAME}: ((command )?not found|No such file or directory)",
    rf"{_SHELL}: {_NAME}: (cannot execute: required file not found|\S+ bad interpreter: No such.*)",
    rf"({_MAKE}|\S*env|xargs): {_NAME}: (No such file or directory|Command not found)",
    rf"\w+: failed to run command {_NAME}: No such file or directory",  # timeout, nohup
    rf"\S*sh: 0: cannot open {_NAME}: No such file",  # dash
    rf"(zsh:\d*:? command not found|Command not found|error: Failed to spawn): {_NAME}",
    rf"error: no such (sub)?command: {_NAME}",  # cargo
    rf".*(ERR_PNPM\w+|error) +Command {_NAME} not found\.?",  # pnpm, yarn
)
_NO_MODULE = r"\S*(python|pypy)[\d.]*: No module named '?(?P<name>\w+)'?"


def missing_program(result: CheckResult, root: Path) -> str | None:
    """The program that the check needs and that is not installed, as the check spells it.

    A script or module of the project's own may be what the change is to write, and a typo inside
    a script what it is to mend. So only the check's own words, its scripts that are named for
    checking, and well-known tools count.
    """
    results = result.results
    if results.runners and "||" in result.command:  # the next choice was there
        return None
    words = {each.words[0] for each in command_analysis.parse(result.command).simple}
    steps = CheckSteps(result.command, partial(read_file, root))
    checking = {path for path in steps.scripts if is_named_as_a_check(path)}
    checking |= {
        path for path, names in steps.recipes.items() if any(map(is_named_as_a_check, names))
    }
    behind = {each[0] for step in steps.steps if step.path in checking for each in step.commands}
    # A failing test may print such a complaint, and a script may do without an optional tool.
    test_failed = any(test.outcome == "failed" for test in results.tests)
    looks_behind = not (test_failed or (results.runners and result.passed))
    for line in result.run.output.splitlines():
        line = line.strip()[:1000]
        if module := re.fullmatch(_NO_MODULE, line):
            if looks_behind and module["name"] in _PYTHON_TOOLS:
                return module["name"]
        elif found := next(filter(None, (re.fullmatch(c, line) for c in _COMPLAINTS)), None):
            name = found["name"]
            if os.path.basename(name) in results.runners:
                continue
            if result.passed and "||" in result.command and name not in _TOOLS:
                continue  # the check does without it
            if name in words and _is_installed_kind(name, result.command):
                return name
            if looks_behind and name in behind and "/" not in name:
                return name
            if name in result.command and is_named_as_a_check(name) and name.endswith(".sh"):
                return name
            if looks_behind and _is_tool(name, by_make=bool(found.groupdict().get("make"))):
                return name
    return None


def _is_installed_kind(word: str, command: str) -> bool:
    """Whether a command word names something that is installed, and not written."""
    if "/" in word:
        return bool(_INSTALLED_PATH.search(word))
    return not re.search(r"\bPATH=", command) or _is_tool(word, by_make=True)


def _is_tool(name: str, *, by_make: bool) -> bool:
    if "/" in name and not _INSTALLED_PATH.search(name):
        return False
    program = os.path.basename(name)
    return program in _TOOLS or (by_make and bool(_INTERPRETER.fullmatch(program)))
