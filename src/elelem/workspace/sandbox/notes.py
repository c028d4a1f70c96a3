"""What a command's reader is told of a path that no grant opens."""

import os

HOLDS_GUARDED = "holds something that is protected or denied"


def secret_note(path: str) -> str:
    return printable(f"The sandbox refused {path}, which is secret. Go on without it.")


def protected_note(path: str, reason: str) -> str:
    way_out = "No grant opens it: tell the user what to change."
    if "/.git/" in path and "/hooks" not in path:  # `git remote add`, `git worktree add`
        way_out = 'If git has to, run it with shell(command, unconfined="reason"), which asks.'
    if "the rule" in reason:
        way_out = "Leave it, or ask the user to change [permissions] in the settings."
    return printable(f"The sandbox refused to change {path}, which {reason}. {way_out}")


def printable(note: str | bytes) -> str:
    return os.fsencode(note).decode(errors="replace")
