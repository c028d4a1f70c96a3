"""What a project takes over from the settings above it in its repository: all that tightens."""

import os
import re
from pathlib import Path
from typing import Any

from elelem.base.folders import repository_top
from elelem.host.rules import Rule

RESTRICTIONS = ("permissions", "shell", "network", "max_rounds", "max_cost")
_PATH_TOOLS = ("read", "edit", "write", "list", "search", "cd")
_NO_PATHS = ("shell", "bash", "git", "network", "fetch", "code")


def files_above(root: Path, user_dir: Path) -> list[Path]:
    """The outermost first. A repository around a repository counts too, as for a submodule."""
    top = root
    while top != top.parent and (outer := repository_top(top.parent)):
        top = outer
    folders = (
        folder / ".agents" for folder in reversed(root.parents) if folder.is_relative_to(top)
    )
    return [
        folder / "elelem.toml"
        for folder in folders
        if os.path.isfile(folder / "elelem.toml")
        and os.path.realpath(folder) != os.path.realpath(user_dir)
    ]


def seen_from(root: Path, folder: Path, values: dict[str, Any]) -> dict[str, Any]:
    """Of `folder`'s untrusted settings, the restrictions, with their paths leading from `root`."""
    kept: dict[str, Any] = {name: values[name] for name in RESTRICTIONS if name in values}
    kept["permissions"] = {
        kind: [moved for text in texts for moved in moved_down(text, root.relative_to(folder))]
        for kind, texts in values.get("permissions", {}).items()
    }
    return kept


def moved_down(text: str, down: Path) -> list[str]:
    """A deny or ask rule, as it reads from the subfolder `down`."""
    from elelem.workspace import globs

    rule, up = Rule.parse(text), "../" * len(down.parts)
    pattern = rule.pattern
    if not pattern or rule.tool in _NO_PATHS or pattern.startswith("~"):
        return [text]
    if "/" not in pattern.rstrip("/").removeprefix("**/"):  # it applies at any depth
        names_the_way = re.fullmatch(globs.anywhere(pattern) + "(?:/.*)?", str(down), re.IGNORECASE)
        return [text, str(Rule(rule.tool, "./**"))] if names_the_way else [text]
    moved = str(Rule(rule.tool, up + pattern.removeprefix("./").lstrip("/")))
    is_sure = rule.tool in _PATH_TOOLS and not pattern.startswith("/")  # else it may be absolute
    return [moved] if is_sure else [text, moved]
