"""What was taken over from `.claude/` and `.agents/`, and what of it is not in force."""

import os
from collections.abc import Iterator
from pathlib import Path

from elelem.host.host import Host
from elelem.host.setup_folders import SURVEY, SetupItem
from elelem.host.text import one_line


def survey(host: Host) -> list[SetupItem]:
    items = [item for each in host.claude_settings for item in each.items]
    for name in host.registry.registered("service"):
        if name.startswith(SURVEY):
            items += host.registry.get_service(name)
    return [item._replace(what=host.redact(item.what)) for item in items]


def as_json(items: list[SetupItem]) -> list[dict[str, str]]:
    return [
        {"file": _text(str(i.file)), "what": _text(i.what), "problem": _text(i.problem)}
        for i in items
    ]


def section(items: list[SetupItem], root: Path) -> str:
    """By file, each with what is in force first."""
    by_file: dict[Path, list[SetupItem]] = {}
    for item in sorted(items, key=lambda item: bool(item.problem)):
        by_file.setdefault(item.file, []).append(item)
    lines = [line for file in sorted(by_file) for line in _lines(_shown(file, root), by_file[file])]
    idle = sum(bool(item.problem) for item in items)
    return _text("\n".join([f"Set-up ({len(items) - idle} in force, {idle} not)", *lines]))


def _lines(file: str, items: list[SetupItem]) -> Iterator[str]:
    yield f"  {file}"
    for item in items:
        said = f"{item.what}: {item.problem}" if item.problem else item.what
        yield f"    {'not in force' if item.problem else 'in force':<12}  {one_line(said, 500)}"


def _shown(file: Path, root: Path) -> str:
    if file.is_relative_to(Path.home()) and not file.is_relative_to(root):
        return f"~/{file.relative_to(Path.home())}"
    return os.path.relpath(file, root)


def _text(text: str) -> str:
    return text.encode(errors="replace").decode()
