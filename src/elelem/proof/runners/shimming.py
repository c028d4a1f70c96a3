"""Stands a shim before a program on the check's PATH, and reads what the shim reports."""

import json
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from elelem.proof.results import RunResults
from elelem.proof.runners.probe import Probe

_SOURCES = Path(__file__).with_name("shims")
# The shim leaves PATH first, so the program that it starts is the real one, and tests that start
# that program themselves are not followed. Unlike dash, bash hands on variables of any name.
_SCRIPT = """\
#!{shell}
PATH=":$PATH:"
while case $PATH in *:{folder}:*) ;; *) false;; esac; do
    PATH="${{PATH%%:{folder}:*}}:${{PATH#*:{folder}:}}"
done
PATH="${{PATH#:}}"
PATH="${{PATH%:}}"
for word do
    case $word in {words}) exec {python} {program} "LC_CTYPE=${{LC_CTYPE-}}" "$@";; esac
done
exec {program} "$@"
"""
_START = "from shims.start import main\n\nmain()\n"


def install(probe: Probe, program: str, words: tuple[str, ...]) -> None:
    """A command line with none of `words` goes straight to the real program."""
    home = probe.folder / "shimmed"
    if os.pathsep in str(home):
        return
    if not home.exists():
        _write_shared_files(probe, home)
    folder = home / f"{program}-bin"
    script = _SCRIPT.format(
        shell="/bin/bash -p" if os.path.exists("/bin/bash") else "/bin/sh",
        folder=shlex.quote(str(folder)),
        words="|".join(words),
        python=shlex.join([os.path.realpath(sys.executable), "-I", "-S", str(home)]),
        program=program,
    )
    probe.write(folder / program, script, executable=True)
    # Without the real program there is no shim, so that the shell says "command not found".
    first = shlex.quote(f"{folder}:")
    probe.run_first(f'if command -v {program} >/dev/null; then PATH={first}"$PATH"; fi')


def reports(probe: Probe, program: str) -> Iterator[RunResults]:
    for content in probe.reports(f"shimmed/{program}-run-*/*.report"):
        try:
            yield msgspec.json.decode(content, type=RunResults)
        except ValueError:
            yield RunResults(notes=(f"A report from {program} was damaged, and is left out.",))


def _write_shared_files(probe: Probe, home: Path) -> None:
    """The shims are copied because the sandbox may hide elelem's own files."""
    for source in _SOURCES.glob("*.py"):
        probe.write(home / "shims" / source.name, source.read_bytes())
    probe.write(home / "__main__.py", _START)
    request = {
        "root": os.path.realpath(probe.root),
        **probe.watch.run_settings(),
        "lines": probe.watch.lines,
    }
    probe.write(home / "request.json", json.dumps(request))
