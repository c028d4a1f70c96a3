"""read, write, edit, list, search and cd."""

import asyncio
import os
from collections.abc import MutableMapping
from functools import partial

from elelem.engine.messages import Image, ToolResult
from elelem.engine.tool_context import ToolContext
from elelem.toolkit.activity import Activity
from elelem.toolkit.definitions import Arguments
from elelem.toolkit.placeholders import Placeholders, literal_marks
from elelem.workspace import pages
from elelem.workspace.change import Change
from elelem.workspace.files import Files, Picture, Writing
from elelem.workspace.paths import Workspace

_KEPT_DIFF = 20_000  # characters, for displays
_INLINE_BYTES = 2**20  # work on less than this does not hold up the event loop


class FileTools:
    def __init__(
        self,
        workspace: Workspace,
        seen: MutableMapping[str, str],
        activity: Activity,
        writing: Writing | None = None,
    ) -> None:
        self.workspace, self.activity = workspace, activity
        self.files = Files(workspace, seen, writing)

    async def perform(self, name: str, arguments: Arguments, context: ToolContext) -> ToolResult:
        path = arguments.get("path") or "."
        match name:
            case "read":
                result = await self._read(path, arguments)
            case "write" | "edit":
                # Nothing is awaited here, so an interrupt cannot leave half a change.
                plan = partial(self._plan_without_placeholders, name, arguments, context)
                change = self.files.change(self.workspace.for_writing(arguments["path"]), plan)
                small = len(change.before or b"") + len(change.after) <= _INLINE_BYTES
                diff = change.diff()[:_KEPT_DIFF] if small else ""
                result = ToolResult(change.summary, metadata={"diff": diff})
            case "cd":
                return ToolResult(f"Now in {self.files.change_directory(path)}")
            case "list" if not arguments.get("recursive"):
                result = ToolResult(await asyncio.to_thread(self.files.list, path))
            case "list":
                result = await self._search(path, {"glob": "*"})
            case _:
                result = await self._search(path, arguments)
        self.activity.literal_marks |= literal_marks(result.text)
        self.activity.add_file_operation(name, self._named(path))
        return result

    def plan(self, name: str, arguments: Arguments) -> Change:
        if name == "write":
            return self.files.plan_write(arguments["path"], arguments["content"])
        path, old, new = arguments["path"], arguments["old"], arguments["new"]
        return self.files.plan_edit(path, old, new, everywhere=arguments.get("all", False))

    def _plan_without_placeholders(
        self, name: str, arguments: Arguments, context: ToolContext
    ) -> Change:
        change = self.plan(name, arguments)
        added = arguments["content" if name == "write" else "new"]
        placeholders = Placeholders(context.messages, self.files.seen, self.activity.literal_marks)
        placeholders.refuse_in_change(change, added, is_whole=name == "write")
        return change

    def _named(self, path: str) -> str:
        return self.workspace.display(os.path.normpath(os.path.join(self.workspace.cwd, path)))

    async def _read(self, path: str, arguments: Arguments) -> ToolResult:
        page = (path, arguments.get("offset", 1), arguments.get("limit") or pages.MAX_LINES)
        try:
            small = os.stat(os.path.join(self.workspace.cwd, path)).st_size <= _INLINE_BYTES
        except (OSError, ValueError):
            small = True  # reading will say what is wrong
        found = self.files.read(*page) if small else await asyncio.to_thread(self.files.read, *page)
        if isinstance(found, Picture):
            return ToolResult(f"The image {path}", images=(Image(found.data, found.media_type),))
        return ToolResult(found)

    async def _search(self, path: str, arguments: Arguments) -> ToolResult:
        from elelem.workspace.search import search

        pattern, glob = arguments.get("pattern", ""), arguments.get("glob", "")
        limit = arguments.get("max_matches")
        return ToolResult(await search(self.workspace, pattern, path, glob, limit=limit))
