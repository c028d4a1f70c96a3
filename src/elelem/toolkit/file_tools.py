"""read, write, edit, apply_patch, list, search and cd."""

from __future__ import annotations

import asyncio
import os
from collections.abc import MutableMapping
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from elelem.engine.messages import Image, ToolResult
from elelem.engine.tool_context import ToolContext
from elelem.toolkit.activity import Activity
from elelem.toolkit.definitions import Arguments
from elelem.toolkit.placeholders import Placeholders, literal_marks
from elelem.workspace import pages
from elelem.workspace.change import Change
from elelem.workspace.files import Files, Picture, Writing
from elelem.workspace.paths import Workspace

if TYPE_CHECKING:
    from elelem.workspace.patches.parsing import FilePatch

_KEPT_DIFF = 20_000  # characters, for displays
_INLINE_BYTES = 2**20  # work on less than this does not hold up the event loop


class FileTools:
    def __init__(
        self,
        workspace: Workspace,
        seen: MutableMapping[str, str],
        activity: Activity,
        writing: Writing | None = None,
        room: int | None = None,
    ) -> None:
        self.workspace, self.activity, self._room = workspace, activity, room
        self.files = Files(workspace, seen, writing)

    async def perform(self, name: str, arguments: Arguments, context: ToolContext) -> ToolResult:
        path = arguments.get("path") or "."
        remark = self.workspace.remark_on_spelling(path)
        match name:
            case "read":
                result = await self._read(path, arguments)
            case "write" | "edit":
                # Nothing is awaited here, so an interrupt cannot leave half a change.
                plan = partial(self._plan_without_placeholders, name, arguments, context)
                change = self.files.change(self.workspace.for_writing(arguments["path"]), plan)
                result = await _report([change])
            case "cd":
                return _with_remarks(
                    ToolResult(f"Now in {self.files.change_directory(path)}"), remark
                )
            case "list" if not arguments.get("recursive"):
                result = ToolResult(await asyncio.to_thread(self.files.list, path))
            case "list":
                result = await self._search(path, {"glob": "*"})
            case _:
                result = await self._search(path, arguments)
        marks = literal_marks(result.text)
        if marks and not self.workspace.is_kept_output(self.workspace.resolve(path)):
            self.activity.literal_marks |= marks
        self.activity.add_file_operation(name, self._named(path))
        return _with_remarks(result, remark)

    def plan(self, name: str, arguments: Arguments) -> Change:
        if name == "write":
            return self.files.plan_write(arguments["path"], arguments["content"])
        everywhere = arguments.get("all", False)
        edits = [(e["old"], e["new"], bool(e.get("all", everywhere))) for e in _edits(arguments)]
        return self.files.plan_edits(arguments["path"], edits)

    async def apply_patch(self, patch: list[FilePatch], context: ToolContext) -> ToolResult:
        from elelem.workspace.patches import applying, planning

        changes, placeholders = planning.plan(self.files, patch), self._placeholders(context)
        added = "".join(file.added for file in patch)
        whole = {self.workspace.resolve(file.path) for file in patch if file.action == "Add"}
        for change in changes:
            placeholders.refuse_in_change(change, added, is_whole=change.path in whole)
        remarks = dict.fromkeys(map(self.workspace.remark_on_spelling, planning.paths_in(patch)))
        applying.apply_all(self.files, changes)
        for change in changes:
            self.activity.add_file_operation("apply_patch", change.name)
        return _with_remarks(await _report(changes), *remarks)

    def _plan_without_placeholders(
        self, name: str, arguments: Arguments, context: ToolContext
    ) -> Change:
        change, is_whole = self.plan(name, arguments), name == "write"
        added = [arguments["content"]] if is_whole else [e["new"] for e in _edits(arguments)]
        self._placeholders(context).refuse_in_change(change, "\n".join(added), is_whole=is_whole)
        return change

    def _placeholders(self, context: ToolContext) -> Placeholders:
        return Placeholders(context.messages, self.files.seen, self.activity.literal_marks)

    def _named(self, path: str) -> str:
        return self.workspace.display(os.path.normpath(os.path.join(self.workspace.cwd, path)))

    async def _read(self, path: str, arguments: Arguments) -> ToolResult:
        page = (path, arguments.get("offset", 1), arguments.get("limit") or pages.MAX_LINES)
        try:
            small = os.stat(os.path.join(self.workspace.cwd, path)).st_size <= _INLINE_BYTES
        except (OSError, ValueError):
            small = True  # reading will say what is wrong
        read = partial(self.files.read, *page, room=self._room)
        found = read() if small else await asyncio.to_thread(read)
        if isinstance(found, Picture):
            return ToolResult(f"The image {path}", images=(Image(found.data, found.media_type),))
        return ToolResult(found)

    async def _search(self, path: str, arguments: Arguments) -> ToolResult:
        from elelem.workspace.search import search

        pattern, glob = arguments.get("pattern", ""), arguments.get("glob", "")
        limit = arguments.get("max_matches")
        return ToolResult(await search(self.workspace, pattern, path, glob, limit=limit))


def _with_remarks(result: ToolResult, *remarks: str) -> ToolResult:
    if not any(remarks):
        return result
    return replace(result, text="\n".join([result.text, *filter(None, remarks)]))


def _edits(arguments: Arguments) -> list[Arguments]:
    edits: list[Arguments] = arguments.get("edits") or [arguments]
    return edits


async def _report(changes: list[Change]) -> ToolResult:
    from elelem.proof.reading.syntax_check import warning

    def report() -> ToolResult:
        lines = filter(None, [*(change.summary for change in changes), *map(warning, changes)])
        diff = "".join(change.diff() for change in changes) if size <= _INLINE_BYTES else ""
        return ToolResult("\n".join(lines), metadata={"diff": diff[:_KEPT_DIFF]})

    size = sum(len(change.before or b"") + len(change.after or b"") for change in changes)
    return report() if size <= _INLINE_BYTES else await asyncio.to_thread(report)
