"""The hooks that the settings files name."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct, field

from elelem.host.claude_rules import translate
from elelem.host.claude_settings import AWAITS_TRUST, ClaudeSettings
from elelem.host.host import Host
from elelem.host.setup_folders import SetupFolder, SetupItem
from elelem.host.text import one_line

TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")
_UNMATCHED = ("UserPromptSubmit", "Stop")  # these have nothing for a matcher to match
_EVENTS = (
    *(*TOOL_EVENTS, *_UNMATCHED, "SubagentStart", "SubagentStop", "PreCompact", "PostCompact"),
    *("Notification", "SessionStart", "SessionEnd"),
)
_SECONDS = {"UserPromptSubmit": 30, "SessionEnd": 10}
_USUAL_SECONDS = 600
MAX_HOOKS = 1_000


class _Handler(Struct):
    command: str
    args: list[str] | None = None
    timeout: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    shell: str = "bash"
    only_if: str = field(default="", name="if")
    is_async: bool = field(default=False, name="async")


class Hook(NamedTuple):
    event: str
    matcher: str
    command: str
    timeout: float
    only_if: tuple[str, ...]  # rules, of which a call must fit one
    may_decide: bool
    file: Path
    folder: SetupFolder

    def matches(self, name: str) -> bool:
        if self.matcher in ("", "*") or self.event in _UNMATCHED:
            return True
        if re.fullmatch(r"[\w\s|,-]+", self.matcher):
            return name.lower() in re.split(r"[\s|,]+", self.matcher.lower())
        return re.search(self.matcher, name) is not None

    def __str__(self) -> str:
        matcher = f" for {self.matcher}" if self.matcher else ""
        return f"{self.event} hook{matcher} `{one_line(self.command, 80)}`"


class Configured(NamedTuple):
    hooks: list[Hook]  # those that may run
    idle: list[SetupItem]
    warnings: list[str]  # of those that the user would take to be in force


def configured(host: Host) -> Configured:
    found = Configured([], [], [])
    files = host.claude_settings
    for settings in files:
        why = "" if not settings.hooks or settings.is_trusted else AWAITS_TRUST
        why = "disableAllHooks is set" if any(each.disables_hooks for each in files) else why
        for each in _entries(settings, host.root):
            if isinstance(each, SetupItem):
                found.idle.append(each)
                if not why:
                    found.warnings.append(f"{each.file}: {each.what} does not run: {each.problem}")
            elif why:
                found.idle.append(SetupItem(each.file, f"the {each}", why))
            else:
                found.hooks.append(each)
    return found


def _entries(settings: ClaudeSettings, root: Path) -> Iterator[Hook | SetupItem]:
    for count, (event, matcher, given) in enumerate(_flattened(settings.hooks)):
        if count == MAX_HOOKS:
            yield SetupItem(settings.file, "the rest", f"a file may hold {MAX_HOOKS:,} hooks")
            return
        try:
            yield _hook(event, matcher, given, settings, root)
        except (ValueError, re.error, RecursionError, OverflowError) as error:
            why = f"its matcher is wrong: {error}" if isinstance(error, re.error) else str(error)
            yield SetupItem(settings.file, f"a {one_line(event)} hook", why.replace("`$.", "`"))


def _flattened(table: dict[str, Any]) -> Iterator[tuple[str, object, object]]:
    def listed(value: object) -> Sequence[object]:
        return value if isinstance(value, list) else [value]

    for event, groups in table.items():
        for group in listed(groups):
            group = group if isinstance(group, dict) else {}
            for given in listed(group.get("hooks")):
                yield event, group.get("matcher") or "", given


def _hook(event: str, matcher: object, given: object, file: ClaudeSettings, root: Path) -> Hook:
    if event not in _EVENTS:
        raise ValueError("elelem has no such event")
    if not isinstance(given, dict) or not isinstance(matcher, str):
        raise ValueError('write it as {"matcher": "…", "hooks": [{"type": "command", …}]}')
    if given.get("type", "command") != "command":
        raise ValueError(f"its type is {given['type']}, and elelem runs only commands")
    handler = msgspec.convert(given, _Handler, strict=False)
    if handler.shell != "bash":
        raise ValueError(f"its shell is {handler.shell}, and elelem runs only bash")
    only_if = translate(handler.only_if, allows=False, folder=file.folder, root=root)
    if handler.only_if and not (only_if.rules and event in TOOL_EVENTS):
        raise ValueError(f"its `if` can never hold: {only_if.problem or 'the event has no tool'}")
    hook = Hook(
        event,
        matcher.strip(),
        _command_line(handler),
        handler.timeout or _SECONDS.get(event, _USUAL_SECONDS),
        only_if.rules,
        not handler.is_async,
        file.file,
        file.folder,
    )
    if not hook.matches("permission_prompt") and event == "Notification":
        raise ValueError(f"its matcher is {matcher}, and elelem sends only permission_prompt")
    return hook


def _command_line(handler: _Handler) -> str:
    """With `args` no shell is meant, so only the project's folder is filled in."""
    if handler.args is None:
        return handler.command
    words = map(shlex.quote, (handler.command, *handler.args))
    return " ".join(words).replace("${CLAUDE_PROJECT_DIR}", "'\"$CLAUDE_PROJECT_DIR\"'")
