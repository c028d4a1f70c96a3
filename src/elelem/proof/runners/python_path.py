"""Keeps the probe on PYTHONPATH when the check sets that variable itself.

Stand-ins on PATH put it back. A build tool might remember a stand-in's path, so they are there only
for a project that is seen to set PYTHONPATH.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from elelem.proof.change.check_steps import CheckSteps
from elelem.proof.change.project_files import read_file
from elelem.proof.runners.probe import Probe, read_report, reads_variable
from elelem.workspace import command_analysis
from elelem.workspace.copies.description import HOOK_VARIABLE

_LAUNCHERS = (
    *("python", "python3", *(f"python3.{minor}" for minor in range(8, 20)), "pypy3"),
    *("pytest", "py.test", "coverage", "django-admin", "tox", "nox"),
    *("uv", "poetry", "pdm", "hatch", "pipenv"),
)
_TASK_FILES = re.compile(
    r"(?i)(gnu)?makefile|\.?justfile|taskfile\.ya?ml|package\.json|\.env.*|.*\.(mk|sh|bash)"
)
_SCRIPT_FOLDERS = ("scripts", "script", "bin", "tools", "ci", ".ci")
_MAX_SCRIPTS, _MAX_SCRIPT_BYTES = 300, 1 << 18

# It leaves PATH, or a launcher that looks for the next Python there would find it again.
_STAND_IN = """\
#!/bin/sh
folder={folder}
PATH=":$PATH:"
while case $PATH in *":$folder:"*) ;; *) false ;; esac; do
    PATH="${{PATH%%":$folder:"*}}:${{PATH#*":$folder:"}}"
done
PATH=${{PATH#:}}
PATH=${{PATH%:}}
export {restored}
exec {name} "$@"
"""


def keep_on_path(probe: Probe, hook: Path) -> None:
    commands = [each.words for each in command_analysis.parse(probe.command).simple]
    scripts = "\n".join([probe.command, *map(os.fsdecode, _scripts(probe.root, commands))])
    steps = CheckSteps(probe.command, partial(read_file, probe.root))
    in_use = [read_file(probe.root, path) or b"" for path in (*steps.scripts, *steps.recipes)]
    is_read = reads_variable("PYTHONPATH", "\n".join([probe.command, *map(os.fsdecode, in_use)]))
    # A private copy has a hook of its own, which is all that the variable may hold so far.
    hooks = f'{shlex.quote(str(hook))}"${{{HOOK_VARIABLE}:+:${HOOK_VARIABLE}}}"'
    restored = f'PYTHONPATH={hooks}"${{PYTHONPATH:+:$PYTHONPATH}}"'
    if is_read:
        probe.run_first(f'[ "${{PYTHONPATH-}}" != "${{{HOOK_VARIABLE}-}}" ] || unset PYTHONPATH')
    else:
        probe.prepend("PYTHONPATH", str(hook), os.pathsep)
    if "PYTHONPATH" not in scripts:
        return
    _define_functions(probe, {words[0] for words in commands}, restored)
    folder = hook.with_name("bin")
    for name in filter(shutil.which, _LAUNCHERS):
        script = _STAND_IN.format(folder=shlex.quote(str(folder)), restored=restored, name=name)
        probe.write(folder / name, script, executable=True)
    probe.prepend("PATH", str(folder), os.pathsep)


def _define_functions(probe: Probe, programs: set[str], restored: str) -> None:
    """bash takes a function before PATH, and even for a word such as `.venv/bin/pytest`."""
    if re.search(r"\b(command -[vV]|type|hash) ", probe.command):  # it would find the function
        return
    for word in sorted(programs):
        if os.path.basename(word) in _LAUNCHERS and re.fullmatch(r"[\w./-]+", word):
            function = f'function {word} {{ {restored} command {word} "$@"; }}'
            probe.run_first(f"case ${{BASH-}} in */bash) eval {shlex.quote(function)} ;; esac")


def _scripts(root: Path, commands: list[tuple[str, ...]]) -> Iterator[bytes]:
    named = [Path(os.path.normpath(root / word)) for words in commands for word in words]
    paths = [path for path in named if path.is_relative_to(root)]
    for folder in dict.fromkeys([root, *paths]):
        paths += [path for path in _listing(folder) if _TASK_FILES.fullmatch(path.name)]
    paths += [path for name in _SCRIPT_FOLDERS for path in _listing(root / name)]
    for path in paths[:_MAX_SCRIPTS]:
        if os.path.isfile(path) and os.path.getsize(path) <= _MAX_SCRIPT_BYTES:
            yield read_report(path) or b""


def _listing(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except (OSError, ValueError):
        return []
