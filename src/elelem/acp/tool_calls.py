"""Tool calls as an editor shows them: a kind, a place, live output and a diff."""

import contextlib
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from acp import schema
from msgspec import Struct
from msgspec.structs import replace

from elelem.acp.content import blocks_of
from elelem.acp.updates import Updates
from elelem.base.text import clip, fenced
from elelem.engine.messages import ToolCall, ToolResult
from elelem.host.access import Access, Question
from elelem.host.io import gist
from elelem.host.session import Session
from elelem.host.text import one_line

MAX_DIFF_BYTES = 1 << 20
MAX_SHOWN_CHARACTERS = 16_000
_LIVE_SECONDS = 0.1  # an update replaces all of a call's content, so they are rationed
_AFTER_LABEL = "\0"
_BY_NAME: dict[str, schema.ToolKind] = {"search": "search", "list": "search", "task": "think"}
_BY_ACCESS: dict[str, schema.ToolKind] = {"write": "edit", "command": "execute", "network": "fetch"}


class _Shown(Struct):
    id: str
    before: dict[Path, bytes | None] = {}
    output: str = ""
    update_is_due: bool = False
    ended: bool = False


class EditorCalls:
    """Models reuse ids, as do sub-agents, so the editor gets ids of our own."""

    def __init__(self, session: Session, updates: Updates) -> None:
        self._session, self._updates = session, updates
        self._open: dict[tuple[str, str], _Shown] = {}

    def announce(self, call: ToolCall, access: Access | None = None) -> _Shown:
        if (call.id, call.name) not in self._open:
            shown = self._open[call.id, call.name] = _Shown(os.urandom(6).hex())
            about = _about(call, access or self.access(call))
            self._updates.post(
                schema.ToolCallStart(tool_call_id=shown.id, status="pending", **about)
            )
        return self._open[call.id, call.name]

    def question(self, question: Question) -> schema.ToolCallUpdate:
        call, access = asked_in(question), self.access(question.call)
        content = _planned(access) or _code(question.preview)
        if question.warning:
            content = [*_blocks(question.warning), *content]
        return schema.ToolCallUpdate(
            tool_call_id=self.announce(call, access).id,
            status="pending",
            content=content,
            **_about(call, access),
        )

    def approved(self, call: ToolCall) -> None:
        self._update(self.announce(call), status="in_progress")

    def start(self, call: ToolCall, access: Access | None = None) -> None:
        access = access or self.access(call)
        shown = self.announce(call, access)
        if access.kind == "write":
            shown.before = {path: _content(path) for path in access.paths}
        self._update(shown, status="in_progress")

    def add_output(self, call: ToolCall | None, text: str) -> bool:
        """To that call, or else to the latest one. False if it is not open."""
        latest = next(reversed(list(self._open)), ("", ""))
        shown = self._open.get((call.id, call.name) if call else latest)
        if shown is None:
            return False
        shown.output = (shown.output + text)[-MAX_SHOWN_CHARACTERS:]
        if not shown.update_is_due:
            shown.update_is_due = True
            self._updates.post_later(_LIVE_SECONDS, partial(_live, shown))
        return True

    def finish(self, call: ToolCall, result: ToolResult) -> None:
        shown = self.announce(call)
        del self._open[call.id, call.name]
        shown.ended = True
        diffs = [d for path, old in shown.before.items() for d in _diff(path, old, _content(path))]
        said = [*_code(clip(result.text, MAX_SHOWN_CHARACTERS)), *_blocks("", result.images)]
        if result.is_error:
            self._update(shown, status="failed", content=[*diffs, *said])
        else:
            self._update(shown, status="completed", content=diffs or said)

    def abandon(self, *, but: Sequence[ToolCall] = ()) -> None:
        """End the calls that will get no result, so that none spins for ever."""
        for id, name in self._open.keys() - {(call.id, call.name) for call in but}:
            self.finish(ToolCall(id, name), ToolResult("Interrupted.", is_error=True))

    def access(self, call: ToolCall) -> Access:
        with contextlib.suppress(Exception):  # the call's result will say what is wrong with it
            if entry := self._session.toolbox.get(call.name):
                return entry.access(call.arguments)
        return Access()

    def _update(self, shown: _Shown, **changes: Any) -> None:
        self._updates.post(schema.ToolCallProgress(tool_call_id=shown.id, **changes))


def by_sub_agent(label: str, call: ToolCall) -> ToolCall:
    """With the sub-agent's label in its id, which keeps it apart and starts its title."""
    return replace(call, id=f"[{label}] {_AFTER_LABEL}{call.id}") if label else call


def asked_in(question: Question) -> ToolCall:
    """A call that waits has the id of its `task` call before its own."""
    call = question.call
    own = replace(call, id=call.id.rpartition("/")[2]) if question.asker else call
    return by_sub_agent(question.asker, own)


def _about(call: ToolCall, access: Access) -> dict[str, Any]:
    label = call.id.rpartition(_AFTER_LABEL)[0]
    kind = (
        "read" if access.kind == "read" and access.paths else _BY_ACCESS.get(access.kind, "other")
    )
    return {
        "title": one_line(label + (access.command or f"{call.name} {gist(call.arguments)}")),
        "kind": _BY_NAME.get(call.name, kind),
        "locations": [schema.ToolCallLocation(path=_named(path)) for path in access.paths],
        "raw_input": call.arguments,
    }


def _live(shown: _Shown) -> schema.ToolCallProgress | None:
    shown.update_is_due = False
    if shown.ended:
        return None
    return schema.ToolCallProgress(tool_call_id=shown.id, content=_code(shown.output))


def _planned(access: Access) -> list[Any]:
    with contextlib.suppress(Exception):  # the preview stands in
        if access.planned:
            planned = access.planned()
            changes = planned if isinstance(planned, list) else [planned]
            diffs = [_diff(each.path, each.before, each.after) for each in changes]
            if all(diffs):  # or else a file would be approved unseen
                return [diff for [diff] in diffs]
    return []


def _diff(path: Path, old: bytes | None, new: bytes | None) -> list[Any]:
    if old == new or any(
        len(each) > MAX_DIFF_BYTES or b"\0" in each for each in (old, new) if each
    ):
        return []
    old_text = None if old is None else old.decode(errors="replace")
    new_text = (new or b"").decode(errors="replace")
    return [schema.FileEditToolCallContent(path=_named(path), old_text=old_text, new_text=new_text)]


def _content(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(MAX_DIFF_BYTES + 1)
    return None


def _named(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")


def _code(text: str) -> list[Any]:
    """Editors read text as Markdown."""
    return _blocks(text and fenced(text.rstrip("\n")))


def _blocks(text: str, images: Sequence[object] = ()) -> list[Any]:
    return [schema.ContentToolCallContent(content=block) for block in blocks_of(text, images)]
