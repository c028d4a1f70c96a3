"""Adjusts a command that was typed for the project, so that it works on a private copy."""

import re
from collections.abc import Callable, Sequence

from elelem.workspace.copies.description import HOOK_VARIABLE, CopyDescription

_HERE_DOCUMENT = re.compile(r"""<<-?[ \t]*['"\\]?(\w+)[^\n]*(\n.*?(?:^\t*\1$|\Z))""", re.S | re.M)
_QUOTED_OR_PYTHONPATH = re.compile(
    r"""'[^']*'|"(?>(?:\\.|[^"\\])*)"|"""
    r"(?P<sets>(?:^|[;&|(\n])[ \t]*(?:(?:export|env|\w+=[\w./:-]*) +)*?PYTHONPATH=(?=[^\s;]))"
)


def for_copy(command: str | Sequence[str], copy: CopyDescription) -> tuple[str | list[str], bool]:
    """The command to run instead, and whether any of its paths was changed."""
    if not isinstance(command, str):
        words = [copy.translate_text(word) for word in command]
        return words, words != list(command)
    meant = _outside_here_documents(command, copy.translate_text)
    return _outside_here_documents(meant, _keeping_python_hook), meant != command


def _outside_here_documents(command: str, change: Callable[[str], str]) -> str:
    """`command` after `change`. A here-document is mostly a file's content, and stays as typed."""
    pieces, done = [], 0
    for found in _HERE_DOCUMENT.finditer(command):
        pieces += [change(command[done : found.start(2)]), found[2]]
        done = found.end()
    return "".join([*pieces, change(command[done:])])


def _keeping_python_hook(command: str) -> str:
    """A command line that sets PYTHONPATH must not lose the hook by that."""
    hook = f'"${HOOK_VARIABLE}":'
    return _QUOTED_OR_PYTHONPATH.sub(lambda f: f[0] + hook if f["sets"] else f[0], command)
