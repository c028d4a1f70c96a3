"""The entries of `tools`, `disallowedTools` and `allowed-tools`, such as `Bash(git log:*)`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from elelem.host.claude_rules import translate
from elelem.host.claude_tool_names import claude_names, our_tools
from elelem.host.setup_folders import SetupFolder
from elelem.skills.reading import Document


class ListedTool(NamedTuple):
    written: str
    tools: tuple[str, ...]  # globs of elelem's names
    pattern: str
    is_known: bool


def listed_tools(document: Document, key: str) -> list[ListedTool]:
    """A name that Claude Code does not have is taken for one of elelem's, or of a plugin's."""
    found = []
    for written in document.fields.items(key):
        name, _, pattern = written.removesuffix(")").partition("(")
        name, ours = name.strip(), our_tools(name)
        pattern = re.sub(r":\*$", " *", pattern.strip())
        is_known = bool(ours or claude_names(name)) or name == name.lower()
        found.append(
            ListedTool(
                written, ours or (name.lower(),), "" if pattern == "*" else pattern, is_known
            )
        )
    return found


def rules_of(document: Document, root: Path, *, allows: bool) -> tuple[list[str], list[str]]:
    """`allowed-tools` or `disallowed-tools` as rules of elelem's, and what is amiss with them."""
    above = (up for up in document.path.parents if up.name in (".claude", ".agents"))
    folder = SetupFolder(next(above), document.is_users)
    rules, problems = list[str](), []
    for written in document.fields.items("allowed-tools" if allows else "disallowed-tools"):
        text = written.replace("${CLAUDE_SKILL_DIR}", str(document.folder))
        found = translate(text, allows=allows, folder=folder, root=root)
        rules += found.rules
        if found.problem:
            problems.append(f"{written}: {found.problem}")
    return rules, problems
