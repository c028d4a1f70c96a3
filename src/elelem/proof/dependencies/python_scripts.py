"""The programs in a virtual environment's bin/, such as `pytest`.

Their first lines name the environment's path, and are rewritten when it moves. So one that differs
from its record is still sound if it only starts its entry point.
"""

import os
import re
from collections.abc import Iterator, Sequence

from elelem.proof.dependencies.distributions import Distribution
from elelem.proof.dependencies.files import Patch, is_since, read_text, status

_RUNNERS = ("pytest", "py.test")
_OPENING = re.compile(r"#!\S*(python|pypy).*\n|#!/bin/sh\n'''exec' .* \"\$0\" \"\$@\"\n' '''\n")
_LAUNCHER_LINE = re.compile(
    r"|#.*|import (re|sys)|from (?P<module>[\w.]+) import (?P<function>\w+)"
    r"|if __name__ == .__main__.:|(el)?if sys\.argv\[0\]\.endswith\([^()]*\):"
    r"|sys\.argv\[0\] = [^;]*sys\.argv\[0\][^;]*|sys\.exit\((?P<called>\w+)[\w.]*\(\)\)"
)


def find(
    venv: str, thin: str | None, distributions: Sequence[Distribution], since: float | None
) -> Iterator[Patch]:
    """`thin` is a private copy's stand-in for `venv`, with its own copies of the programs."""
    for distribution in distributions:
        for path in distribution.record:
            if path.startswith("../../../bin/") and path.count("/") == 4:
                yield from _examine(venv, thin, distribution, path, since)
    python = f"{venv}/bin/python"
    if is_since(status(python), since) and _is_script(python):
        yield Patch(python, "The environment's Python was replaced with a script.")
    owned = {os.path.basename(p) for d in distributions if d.name == "pytest" for p in d.record}
    for name in _RUNNERS:
        script = f"{venv}/bin/{name}"
        if name not in owned and is_since(status(script), since) and _is_script(script):
            text = read_text(script)
            if _foreign_line(text, r"_?pytest[\w.]*") and "EASY-INSTALL-ENTRY-SCRIPT" not in text:
                yield Patch(script, f"This is not the {name} that an installer writes.")


def _is_script(path: str) -> bool:
    info = status(path)
    return info is not None and info.st_size < 10_000 and read_text(path).startswith("#!")


def _examine(
    venv: str, thin: str | None, distribution: Distribution, path: str, since: float | None
) -> Iterator[Patch]:
    name = os.path.basename(path)
    script, text = f"{venv}/bin/{name}", f"The program {name} is not as it was installed."
    if name not in _RUNNERS and not thin and not is_since(status(script), since):
        return
    module = distribution.entry_points.get("console_scripts", {}).get(name)
    if not module:
        return
    # Two distributions may bring a program of one name, so only the runner's module is held to.
    module = re.escape(module) if name in _RUNNERS else r"[\w.]+"
    if is_since(status(script), since):
        if os.path.islink(script):
            if name in _RUNNERS:
                yield Patch(script, text)
        elif not distribution.matches(path) and (line := _foreign_line(read_text(script), module)):
            yield Patch(script, text, line)
    if thin and is_since(status(own := f"{thin}/bin/{name}"), since):
        content = read_text(own)
        differs = _OPENING.sub("", content, 1) != _OPENING.sub("", read_text(script), 1)
        if differs and (line := _foreign_line(content, module)):
            yield Patch(own, text, line)


def _foreign_line(script: str, module: str) -> int | None:
    """The first line that is no part of a launcher for a module that matches the pattern."""
    opening = _OPENING.match(script)
    if not opening:
        return 1
    imported = called = None
    for number, line in enumerate(script[opening.end() :].splitlines(), opening[0].count("\n") + 1):
        match = _LAUNCHER_LINE.fullmatch(line.strip())
        if not match or (match["module"] and not re.fullmatch(module, match["module"])):
            return number
        imported, called = match["function"] or imported, match["called"] or called
    return None if called and called == imported else 1
