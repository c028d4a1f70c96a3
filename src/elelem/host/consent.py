"""May a call run? Deny beats ask beats allow, and nothing changes until the user says so."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from elelem.engine.decisions import Deny
from elelem.host.access import Access
from elelem.host.errors import HostError
from elelem.host.rules import Rule, hosts_in, spans_commands
from elelem.host.settings import Settings
from elelem.workspace.credential_files import credential_files
from elelem.workspace.paths import DEFAULT_READ_DENIED, Workspace

if TYPE_CHECKING:
    from elelem.host.toolbox import Toolbox
    from elelem.workspace.command_analysis import SimpleCommand


Mode = Literal["ask", "edits", "yes", "plan"]
Verdict = Literal["allow", "ask"] | Deny


class Consent:
    """One Session's rules and mode. A sub-agent's has a `parent`, whose mode it follows."""

    def __init__(
        self, settings: Settings, workspace: Workspace, parent: Consent | None = None
    ) -> None:
        self._workspace, self._parent = workspace, parent
        self._own_mode: Mode | None = None
        self._mode_of_flags: Mode = (
            "plan" if settings.plan else "yes" if settings.yes else settings.default_mode
        )
        self._always: set[tuple[str, str]] = set()
        self.always_rules: list[Rule] = []  # from answers, until elelem ends
        self.configure(settings)

    def fork(self, workspace: Workspace) -> Consent:
        """For a sub-agent in the same project: the same rules, and the same `always` answers."""
        fork = copy.copy(self)
        fork._workspace, fork._parent, fork._own_mode = workspace, self, None
        return fork

    @property
    def mode(self) -> Mode:
        if self._parent is None:
            return self._own_mode or self._mode_of_flags
        inherited = self._parent.mode
        return "plan" if inherited == "plan" else self._own_mode or inherited

    @mode.setter
    def mode(self, mode: Mode) -> None:
        if mode not in get_args(Mode):
            raise ValueError(f'the mode is "ask", "edits", "yes" or "plan", not {mode!r}')
        self._own_mode = mode

    def configure(self, settings: Settings, toolbox: Toolbox | None = None) -> None:
        """Take up the settings' rules, and have the workspace and its sandbox enforce them too."""

        def rules(texts: tuple[str, ...], *, narrowly: bool = False) -> list[Rule]:
            return [_resolved(Rule.parse(text), toolbox, narrowly) for text in texts]

        def patterns(rules: list[Rule], kind: str) -> tuple[str, ...]:
            return tuple(rule.pattern for rule in rules if rule.pattern and rule.kind == kind)

        self._settings, given = settings, settings.permissions
        self._allow = rules(given.allow, narrowly=True)
        self._allow += [Rule("network", host) for host in settings.allow_hosts]
        self._ask, self._deny = rules(given.ask), rules(given.deny)
        allowed = self._workspace.read_allowed = patterns(self._allow, "read")
        denied = (*patterns(self._deny, "read"), *credential_files(self._workspace, allowed))
        self._workspace.read_denied = (*DEFAULT_READ_DENIED, *denied)
        self._workspace.unsearched = patterns(self._ask, "read")
        self._workspace.write_denied = patterns(self._deny, "write")

    def refuse_idle_rules(self, tools: list[str]) -> None:
        """Raise for a deny or ask rule that seems meant to bind, and does not."""
        for rule in (*self._deny, *self._ask):
            if problem := rule.why_idle(tools):
                file = self._settings.rule_origins.get(str(rule), "the settings")
                raise HostError(f"the rule {rule} in {file} names no tool; {problem}")

    def host_patterns(self) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
        """What the `network` rules allow, ask about and deny."""
        answered = self._parent.host_patterns()[0] if self._parent else ()
        allowed = *hosts_in(self._allow + self.always_rules), *answered
        return allowed, hosts_in(self._ask), hosts_in(self._deny)

    def judge(self, tool: str, access: Access, *, attended: bool) -> Verdict:
        if refusal := self.refusal(tool, access):
            return Deny(refusal)
        if access.unconfined or self._first_match(self._ask, tool, access):
            return "ask"
        if (
            access.kind == "read"
            or _key(tool, access) in self._always
            or self._allows(tool, access)
            or any(_names_host(rule, access) for rule in self._allow + self.always_rules)
        ):
            return "allow"
        if access.warning:
            return "ask"
        if access.kind == "network" and not self._settings.network:
            if self.mode == "yes" and not attended:
                flag = _flag_for(access)
                grant = Rule(tool, access.subject)
                return Deny(
                    f"The network is not granted. The user can pass {flag} or allow {grant}."
                )
            return "ask"
        if access.kind == "write" and self.mode == "edits":
            return "allow"
        # In plan mode only a command comes this far, and it runs on a read-only project.
        return "allow" if self.mode in ("yes", "plan") or access.kind == "network" else "ask"

    def hook_may_allow(self, tool: str, access: Access) -> bool:
        """Whether a hook may answer in the user's place: only for what stays in the sandbox."""
        leaves = access.unconfined or access.warning or access.kind == "network"
        return not (leaves or self._first_match(self._ask, tool, access))

    def may_look(self, tool: str, access: Access) -> bool:
        """Whether a call that would ask may first run in a way that can change nothing."""
        return not (
            access.warning or self._guards_reading or self._first_match(self._ask, tool, access)
        )

    @property
    def _guards_reading(self) -> bool:
        """Whether a rule on reading would mean nothing, if commands could read unasked."""
        asks = any(rule.concerns("read", "read") for rule in self._ask)
        return asks or Rule("read") in self._deny

    def refusal(self, tool: str, access: Access) -> str | None:
        """What no approval can overrule."""
        if rule := self._first_match(self._deny, tool, access):
            return f"Refused by the deny rule {rule}. Do not try to get around it."
        if self.mode == "plan" and (access.kind not in ("read", "command") or access.warning):
            return "Refused: this is plan mode, so nothing may change. Describe the change instead."
        if access.command is None:
            return None
        from elelem.workspace.command_analysis import forbidden, parse

        if reason := forbidden(access.command, self._settings.shell.forbidden):
            return f"Refused: {reason}."
        if not self._settings.shell.operators and parse(access.command).has_operators:
            return "Refused: shell.operators is false, so run one simple command at a time."
        return None

    def offer_of_always(self, tool: str, access: Access) -> tuple[str | None, tuple[str, ...]]:
        """What `always` would cover, in words and as rules. None if it would ask all the same."""
        if access.unconfined or self._first_match(self._ask, tool, access):
            return None, ()
        if access.kind == "write":
            return "all edits", ()
        if access.command is None:
            return str(Rule(tool, access.subject)), ()
        from elelem.workspace.command_prefixes import prefixes

        found = prefixes(access.command, self._uncovered(self._allowing(tool, access), access))
        words = " and ".join(f"`{prefix}`" for prefix in found)
        return words or "this command", tuple(str(Rule("shell", prefix)) for prefix in found)

    def always(self, tool: str, access: Access, rules: tuple[str, ...] = ()) -> None:
        """Stop asking about calls like this one, or those that `rules` name, until elelem ends."""
        offer, offered = self.offer_of_always(tool, access)
        if rules or offered:
            self.always_rules += map(Rule.parse, rules or offered)
        elif offer:
            self._always.add(_key(tool, access))

    def answered(self) -> dict[str, Callable[[], None]]:
        """What `always` answers have allowed, each with the way to take it back."""
        found = {str(rule): partial(self.always_rules.remove, rule) for rule in self.always_rules}
        for tool, subject in sorted(self._always):
            rule = Rule(tool, subject or None) if tool else Rule("edit", "**")
            found[str(rule)] = partial(self._always.discard, (tool, subject))
        return dict(found)

    def _allowing(self, tool: str, access: Access) -> list[Rule]:
        rules = (*self._allow, *self.always_rules)
        return [rule for rule in rules if _concerns(rule, tool, access)]

    def _uncovered(self, rules: list[Rule], access: Access) -> list[SimpleCommand]:
        """The simple commands that no rule allows. Beside others, a `cd` or a `tail` needs none."""
        every = _simple_commands(access)
        needing = [each for each in every if not each.is_inert(reading=not self._guards_reading)]
        return [each for each in needing or every if not any(_runs(rule, each) for rule in rules)]

    def _first_match(self, rules: list[Rule], tool: str, access: Access) -> Rule | None:
        return next((rule for rule in rules if binds(rule, tool, access, self._workspace)), None)

    def _allows(self, tool: str, access: Access) -> bool:
        """Allow rules count only if they cover every part of the call."""
        rules = self._allowing(tool, access)
        if not rules:
            return False
        whole_tool = any(rule.pattern is None for rule in rules)
        patterns = [rule.pattern for rule in rules if rule.pattern]
        if access.command is not None:
            from elelem.workspace.command_analysis import parse

            parsed = parse(access.command)
            is_spelt_out = spans_commands(access.command) and access.command.strip() in patterns
            covered = is_spelt_out or not self._uncovered(rules, access)
            return parsed.understood and (whole_tool or (covered and not parsed.writes))
        if whole_tool or not (access.paths or access.subject):
            return whole_tool
        if access.subject:
            return any(fnmatchcase(access.subject.lower(), each.lower()) for each in patterns)
        return all(any(self._workspace.matches(p, each) for each in patterns) for p in access.paths)


def workspace_under_rules(root: Path, settings: Settings) -> Workspace:
    """For telling what may be read, where there is no Session."""
    workspace = Workspace(root)
    Consent(settings, workspace)
    return workspace


def binds(rule: Rule, tool: str, access: Access, workspace: Workspace) -> bool:
    """A deny or ask rule binds if any part of the call fits it, however that is spelt."""
    if rule == Rule("read") and access.kind == "read" and access.paths:
        return True  # or `search` would do the reading instead
    if rule == Rule("shell") and access.kind == "command":
        return True  # or `git` would run it, as an alias
    if _names_host(rule, access):
        return True
    return _concerns(rule, tool, access) and (
        rule.pattern is None
        or any(workspace.matches(path, rule.pattern, loosely=True) for path in access.paths)
        or any(_runs(rule, simple, loosely=True) for simple in _simple_commands(access))
        or _is_in_line(rule.pattern, access.command)
        or bool(access.subject and fnmatchcase(access.subject.lower(), rule.pattern.lower()))
    )


def _resolved(rule: Rule, toolbox: Toolbox | None, narrowly: bool) -> Rule:
    """Under its tool's real name. `narrowly`, CLAUDE_CODE is code(claude-code), not all of code."""
    if toolbox is None:
        return rule
    fixed = next(iter(toolbox.fixed_by(rule.tool).values()), None) if narrowly else None
    return Rule(toolbox.real_name(rule.tool).lower(), str(fixed) if fixed else rule.pattern)


def _concerns(rule: Rule, tool: str, access: Access) -> bool:
    return any(rule.concerns(name, access.kind) for name in (tool, *access.does_work_of))


def _names_host(rule: Rule, access: Access) -> bool:
    """A `network` rule covers every tool that reaches a host, as it does commands."""
    if rule.tool != "network" or access.kind != "network":
        return False
    if rule.pattern is None or access.subject is None:
        return rule.pattern in (None, "*")
    from elelem.workspace.network.rules import covers

    return covers(rule.pattern, access.subject, access.port)


def _flag_for(access: Access) -> str:
    from elelem.workspace.network.hosts import Endpoint, allow_host, canonical

    try:
        return allow_host(Endpoint(canonical(access.subject or ""), access.port).grant)
    except ValueError:  # a plugin's subject need not be a host
        return "--network"


def _key(tool: str, access: Access) -> tuple[str, str]:
    return (
        ("", "write") if access.kind == "write" else (tool, access.command or access.subject or "")
    )


def _simple_commands(access: Access) -> tuple[SimpleCommand, ...]:
    if access.command is None:
        return ()
    from elelem.workspace.command_analysis import parse

    return parse(access.command).simple


def _is_in_line(pattern: str, command: str | None) -> bool:
    """A pattern such as `curl * | sh` fits no simple command, so it is sought in the whole line."""
    if command is None or not spans_commands(pattern):
        return False

    def spaced(text: str) -> str:
        return " ".join(re.sub(r"[|&;<>()\n]", r" \g<0> ", text.lower()).split())

    glob = re.sub(r"[\[?]", r"[\g<0>]", spaced(re.sub(r"[ :]\*$", "", pattern)))
    return fnmatchcase(f" {spaced(command)} ", f"* {glob} *")


def _runs(rule: Rule, command: SimpleCommand, *, loosely: bool = False) -> bool:
    """`git(status)` is read as `git status`, since that tool's commands start with its name."""
    patterns = [rule.pattern, f"{rule.tool} {rule.pattern}"] if rule.pattern else []
    if loosely:  # `git push:*` is how other agents' settings write `git push *`
        patterns += [f"{each[:-2]} *" for each in patterns if each.endswith(":*")]
    return any(command.matches(pattern, loosely=loosely) for pattern in patterns)
