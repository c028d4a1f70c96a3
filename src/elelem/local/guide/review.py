"""Look at a call before it is made, and send back one that cannot be right."""

import posixpath

from msgspec.structs import replace

from elelem.engine.messages import ToolCall
from elelem.local.guide import parts, source
from elelem.local.guide.task_record import TaskRecord

UNCHANGED = "That changes nothing."
TRIED = "That was tried before. Try something different."


def exact(work: TaskRecord, call: ToolCall) -> ToolCall:
    """What the model meant. Its edit only names a part, and its write may be only a part."""
    if call.name == "write" and (path := str(call.arguments.get("path"))) in work.files:
        before, after = work.files[path], work.after(call)
        if _lost(work, before, after):
            leaving = source.definitions(before) - source.definitions(after)
            whole = parts.completed(before, after, leaving - _lost(work, before, after))
            return replace(call, arguments={"path": path, "content": whole})
    if call.name != "edit":
        return call
    path, head, new = (str(call.arguments.get(name, "")) for name in ("path", "old", "new"))
    found = parts.replacement(work.files.get(path, ""), head, new, work.task.displaces)
    return (
        replace(call, arguments={"path": path, "old": found[0], "new": found[1]}) if found else call
    )


def as_written(call: ToolCall) -> ToolCall:
    """The reverse of `exact`, near enough."""
    if call.name != "edit":
        return call
    old, new = (str(call.arguments.get(name, "")) for name in ("old", "new"))
    written = {"old": old.strip().partition("\n")[0], "new": new.removesuffix("\n") + "\n"}
    return replace(call, arguments=call.arguments | written)


def objection(work: TaskRecord, call: ToolCall) -> str | None:
    if call.problem:
        return "That was too long. Write only what is needed."
    if call.name == "shell" and call.arguments.get("command") in work.ran:
        return "You already ran that."
    if call.name == "search" and (call.name, call.arguments.get("pattern")) in work.asked:
        return "You already searched for that."
    if call.name not in ("write", "edit"):
        return None
    path = posixpath.normpath(str(call.arguments.get("path")))
    before, after = work.files.get(path, ""), work.after(call)
    if path in work.files and before.split() == after.split():
        return UNCHANGED
    if work.failing and path in work.files and _only_adds_the_unused(work, before, after):
        return UNCHANGED
    if (path, after) in work.versions or (work.failing and work.original.get(path) == after):
        return TRIED
    if (
        call.name == "write"
        and path in work.paths
        and (path not in work.shown or work.is_long(path))
    ):
        return f"{path} exists, and you would overwrite it."
    if (error := source.syntax_error(path, after)) and not (
        before and source.syntax_error(path, before)
    ):
        return f"That breaks {path}: {error}."
    if lost := _lost(work, before, after):
        return f"That loses {', '.join(sorted(lost))}. Keep the rest of {path}."
    return None


def _only_adds_the_unused(work: TaskRecord, before: str, after: str) -> bool:
    """A new function that nothing calls cannot mend a failure."""
    added = source.definitions(after) - source.definitions(before)
    seen = "\n".join([work.task.text, work.failure, *work.files.values()])
    if not added or any(source.uses(name, seen) for name in added):
        return False
    return parts.completed(after, "", added).split() == before.split()


def _lost(work: TaskRecord, before: str, after: str) -> set[str]:
    """The definitions that are gone, though the task gives no reason."""
    lost = set() if work.task.removes else source.definitions(before) - source.definitions(after)
    return lost - work.task.words if work.task.displaces else lost
