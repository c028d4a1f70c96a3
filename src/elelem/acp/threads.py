"""Threads that have no message yet.

A conversation is stored with its first message, but an editor may load any thread whose id it was
given. Until then an empty file stands for it, which keeps it out of `history` and `--continue`.
"""

import contextlib
import re
from pathlib import Path

from elelem.host.errors import HostError
from elelem.host.host import Host
from elelem.host.store.conversations import Conversation

MAX_EMPTY_THREADS = 1000


def begin(host: Host) -> Conversation:
    conversation = host.conversations.new()
    with contextlib.suppress(OSError, HostError):  # the first message says what is wrong
        mark = _mark(host, conversation.id)
        mark.parent.mkdir(exist_ok=True)
        mark.touch()
        marks = sorted(mark.parent.iterdir(), key=lambda each: each.stat().st_mtime_ns)
        for old in marks[:-MAX_EMPTY_THREADS]:
            old.unlink()
    return conversation


def load(host: Host, id: str) -> Conversation:
    if not (re.fullmatch("[0-9a-f]{1,64}", id) and _mark(host, id).exists()):
        return host.conversations.open(id)
    conversation = Conversation(host.conversations, id)
    conversation.refresh()
    return conversation


def forget_if_stored(host: Host, conversation: Conversation) -> None:
    """So that one that is deleted later does not come back empty."""
    if conversation.has_begun:
        with contextlib.suppress(OSError, HostError):
            _mark(host, conversation.id).unlink()


def _mark(host: Host, id: str) -> Path:
    return host.project_state_dir / "empty-threads-v1" / id
