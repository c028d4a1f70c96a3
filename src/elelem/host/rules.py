"""A permission rule: `tool` or `tool(pattern)`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from msgspec import Struct

from elelem.host.access import Kind

# With a pattern, a rule for one of these covers every tool that does the same kind of thing.
_KIND_OF_TOOL: dict[str, Kind] = {
    "read": "read",
    "edit": "write",
    "write": "write",
    "shell": "command",
}

# A rule for one of these is understood even while its plugin is switched off.
_BUILT_IN = (
    *_KIND_OF_TOOL,
    "list",
    "search",
    "cd",
    "git",
    "fetch",
    "network",
    "code",
    "task",
    "skill",
)
_QUOTED = r"""["'`“‘]([^"'`“”‘’]*)["'`”’]"""
# Each would be read as the name of a file that is not there, and so bind nothing.
_MISTAKES_IN_PATHS = (
    (
        r"""^[^{]*(?:[,;]\s|[,;][^\s,;/*]*+[/*])|\S\s*\|\s*\S|\)\s*+,?\s*+\w+\("""
        r"|/\*\*\s++\S|\*\.\w++\s++\*\.",
        "give one path, and a rule for each",
    ),
    (
        r"""^\w+\s*[=:]\s*["']|^(?:file_?)?path\s*[=:]|^\[["']""",
        "give just the path, as in read(secrets/**)",
    ),
    (r"""^["“‘`]|["”`]$""", "its quotation marks do not pair up"),
    ("^!", "a pattern cannot make an exception with `!`"),
    (
        r"^\$\{?[A-Z_]+\}?/|^%\w+%",
        "variables are not expanded, so write the path, or start it with ~/",
    ),
    (r"^\^|\\\.\w+\$$|^\.\*\\", "a pattern is a glob such as `*.pem`, not a regular expression"),
)


class Rule(Struct, frozen=True):
    tool: str
    pattern: str | None = None

    @classmethod
    def parse(cls, text: str) -> Rule:
        found = re.fullmatch(r"([\w*.-]+)\s*(?:\(\s*+(\S.*)\))?", text.strip(), re.DOTALL)
        if not found:
            raise ValueError(f'{text!r} is not a rule such as "edit" or "shell(pytest *)"')
        tool, pattern = found[1].lower(), found[2] and found[2].rstrip()
        if pattern and (quoted := re.fullmatch(_QUOTED, pattern)):
            pattern = quoted[1].strip()
            if not pattern:
                raise ValueError(f"{text!r} has an empty pattern")
        if pattern and _KIND_OF_TOOL.get(tool) in ("read", "write"):
            pattern = re.sub(r"^\$(?:HOME|\{HOME\})(?=/|$)", "~", pattern)
            if "/" not in pattern:  # a Windows path, with its backslashes doubled once too often
                pattern = re.sub(r"\\{2,}", r"\\", pattern)
            for mistake, advice in _MISTAKES_IN_PATHS:
                if re.search(mistake, pattern):
                    raise ValueError(f"the rule {text!r} cannot be understood: {advice}")
        if pattern and tool == "network":
            try:
                check_host(pattern)
            except ValueError as error:
                raise ValueError(f"the rule {text!r} cannot be understood: {error}") from None
        return cls(tool, pattern)

    @property
    def kind(self) -> Kind | None:
        return _KIND_OF_TOOL.get(self.tool) if self.pattern else None

    def concerns(self, tool: str, kind: Kind) -> bool:
        return self.kind == kind or fnmatchcase(tool.lower(), self.tool)

    def why_idle(self, tools: list[str]) -> str | None:
        """The way out, if this names none of the tools, nor one that may be added later."""
        is_known = self.tool in _BUILT_IN or any(self.concerns(tool, "other") for tool in tools)
        if is_known or "_" in self.tool.strip("_*"):  # an MCP server's tools come later
            return None
        from difflib import get_close_matches

        for tool in get_close_matches(self.tool, [*tools, "network"], 1, cutoff=0.75):
            return f"did you mean `{tool}`?"
        path = self.pattern or self.tool
        if re.search(r"/|^\*?\.\w", path) or (not self.pattern and "." in path):
            return f"for a path, write read({path}) or edit({path})"
        return None

    def __str__(self) -> str:
        return f"{self.tool}({self.pattern})" if self.pattern else self.tool


def spans_commands(pattern: str) -> bool:
    """Whether a `shell` pattern has more in it than a simple command's words."""
    return bool(re.search(r"[|&;<>]|^\w+=", re.sub(r"""'[^']*'|"[^"]*"|\\.""", "", pattern)))


def hosts_in(rules: Iterable[Rule]) -> tuple[str, ...]:
    """The patterns of the `network` rules."""
    return tuple(rule.pattern or "*" for rule in rules if rule.tool == "network")


def check_host(pattern: str) -> None:
    """Raises ValueError unless this is what `network(...)` and --allow-host take."""
    from elelem.workspace.network.hosts import parse_pattern

    parse_pattern(pattern)
