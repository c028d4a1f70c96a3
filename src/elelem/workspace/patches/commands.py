"""The patch in a command that would run `apply_patch`, a program that is not there."""

import os
import re
import shlex

from elelem.workspace import command_analysis
from elelem.workspace.bash_syntax import MAX_BYTES
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.patches.parsing import FilePatch, parse

_PROGRAMS = ("apply_patch", "applypatch")
_SHELLS = r"\s*(?:\S*/)?(?:ba|z)?sh\s+-l?c\s"
_HEREDOC = r"""<<-?[ \t]*\\?(?P<quote>['"]?)(?P<mark>[\w-]+)(?P=quote)"""
_CD = (
    r"""\s*cd\s+(?P<folder>(?:'[^']*'|"[^"$`\\]*"|\\.|[\w./@%+=:,-])+)\s*"""
    r"(?:&&|\|\| exit;)"
)
_WHOLE_COMMAND = (
    r"(?s)\s*"
    rf"(?:(?P<cat>cat)|apply_?patch)[ \t]*{_HEREDOC}(?(cat)[ \t]*\|[ \t]*apply_?patch)[ \t]*\r?\n"
    r"(?P<patch>.*?)\n[ \t]*(?P=mark)[ \t\r]*(?:\n(?P<rest>.*))?"
)


def patch_in_command(command: str) -> list[FilePatch] | None:
    folder, start = "", 0
    while cd := re.compile(_CD).match(command, start):
        folder, start = os.path.join(folder, shlex.split(cd["folder"])[0]), cd.end()
    patch = _patch_in(command[start:])
    for file in patch or ():
        file.path = os.path.join(folder, file.path)
        file.move_to = file.move_to and os.path.join(folder, file.move_to)
    return patch


def _patch_in(command: str) -> list[FilePatch] | None:
    words = _words(command)
    if len(words) == 3 and re.match(_SHELLS, command):
        return patch_in_command(words[2])
    if (found := re.fullmatch(_WHOLE_COMMAND, command)) and not (found["rest"] or "").strip():
        return parse(found["patch"])
    if len(words) == 2 and words[0] in _PROGRAMS:
        return parse(words[1])
    if any(each.words[0] in _PROGRAMS for each in command_analysis.parse(command).simple):
        raise WorkspaceError(
            "Not run: apply_patch must be the whole command, as in `apply_patch <<'EOF'`. "
            "Send the other commands in a call of their own."
        )
    return None


def _words(command: str) -> list[str]:
    """Only of a command whose patch is in quotes, and short enough to be one argument."""
    if "<<" in re.split(r"""['"]""", command, maxsplit=1)[0] or len(command) > MAX_BYTES:
        return []
    try:
        return shlex.split(command)
    except ValueError:
        return []
