"""A Session's rules as the user sees and changes them, for now or in a settings file."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from elelem.host.consent import Consent
from elelem.host.errors import HostError
from elelem.host.project import Project
from elelem.host.rule_changes import EFFECTS, Effect, RuleChanges
from elelem.host.rules import Rule
from elelem.host.settings import Settings
from elelem.host.settings_editing import edited_rules, replace_file
from elelem.host.toolbox import Toolbox
from elelem.workspace.paths import DEFAULT_READ_DENIED
from elelem.workspace.shell import Shell

_ALLOWED_HOST = "--allow-host or allow_hosts"
_PROJECT_FILE = ".agents/elelem.toml"


class ListedRule(NamedTuple):
    effect: Effect
    rule: str
    origin: str  # in words
    file: Path | None = None


class RulesInForce:
    """As `session.permissions`. A change binds tools and new commands at once."""

    def __init__(
        self,
        project: Project,
        loaded: Settings,
        shell: Shell,
        consent: Consent,
        changes: RuleChanges,
        toolbox: Toolbox,
        take_up: Callable[[], None],
    ) -> None:
        self._trust, self._loaded, self._shell, self._consent = (
            project.trust,
            loaded,
            shell,
            consent,
        )
        self._changes, self._toolbox, self._take_up = changes, toolbox, take_up
        self._files = {
            "user": project.user_dir / "elelem.toml",
            "project": project.root / _PROJECT_FILE,
        }

    def listed(self) -> list[ListedRule]:
        """Deny rules first, as they are the strongest."""
        permissions = self._changes.over(self._loaded).permissions
        found = [ListedRule("deny", f"read({each})", "default") for each in DEFAULT_READ_DENIED]
        for effect in EFFECTS:
            found += [self._with_origin(effect, rule) for rule in getattr(permissions, effect)]
        hosts = self._loaded.allow_hosts
        found += [ListedRule("allow", f"network({host})", _ALLOWED_HOST) for host in hosts]
        found += [ListedRule("allow", rule, "an answer") for rule in self._consent.answered()]
        return found

    def add(
        self, effect: Effect, rule: str, save: Literal["user", "project"] | None = None
    ) -> None:
        """Add a rule until elelem exits, or `save` it too."""
        if effect not in EFFECTS:
            raise HostError(f"a rule is for allow, ask or deny, not {effect!r}")
        parsed, tools = _parsed(rule), [entry.tool.name for entry in self._toolbox]
        if problem := Rule(self._toolbox.real_name(parsed.tool), parsed.pattern).why_idle(tools):
            raise HostError(f"the rule {rule} names no tool; {problem}")
        if save:
            self._edit(self._files[save], effect, rule, present=True)
            self._changes.saved_in[effect, rule] = self._files[save]
        self._changes.add(effect, rule)
        self._take_up()

    def remove(self, rule: str, *, save: bool = False) -> list[ListedRule]:
        """Drop a rule until elelem exits; with `save`, from its file too. Gives what went."""
        wanted, answered = _parsed(rule), self._consent.answered()
        found = [each for each in self.listed() if _parsed(each.rule) == wanted]
        if not found:
            raise HostError(f"there is no rule {rule}; /permissions lists them")
        if not (found := [each for each in found if each.origin != "default"]):
            raise HostError(f"{rule} is a default; an allow rule for the same files lifts it")
        for each in found:
            if each.origin == _ALLOWED_HOST:
                raise HostError(f"{rule} comes from {_ALLOWED_HOST}; a deny rule overrules it")
            if save and each.file and each.file not in self._files.values():
                raise HostError(f"{rule} is inherited from {each.file}; remove it there")
        for each in found:
            if each.origin == "an answer":
                answered[each.rule]()
                continue
            for file in self._files.values() if save and each.file else ():
                self._edit(file, each.effect, each.rule, present=False)
            self._changes.remove(each.effect, each.rule)
        self._take_up()
        return found

    @contextmanager
    def allowing(self, rules: Iterable[str]) -> Iterator[None]:
        """Allow these within a `with` block. Deny and ask rules still come first."""
        lent, answered = list(map(_parsed, rules)), self._consent.always_rules
        answered += lent
        try:
            yield
        finally:
            for rule in lent:
                with suppress(ValueError):  # the user has removed it
                    answered.remove(rule)

    def _with_origin(self, effect: Effect, rule: str) -> ListedRule:
        loaded = self._loaded
        file = self._changes.saved_in.get((effect, rule))
        if file is None and rule not in getattr(loaded.permissions, effect):
            return ListedRule(effect, rule, "this session")
        if file is None and rule not in loaded.rule_origins:
            return ListedRule(effect, rule, "a flag")
        file = file or Path(loaded.rule_origins[rule])
        whose = next((name for name, path in self._files.items() if path == file), None)
        other = "taken over" if file.suffix == ".json" else "inherited"
        return ListedRule(effect, rule, f"{whose} file" if whose else other, file)

    def _edit(self, file: Path, effect: Effect, rule: str, *, present: bool) -> None:
        """A project that was trusted stays so. One that was not gains no trust from this."""
        content = edited_rules(file, effect, rule, present=present)
        if content is None:
            return None
        real, trust = Path(os.path.realpath(file)), self._trust
        if file == self._files["user"]:
            return replace_file(real, content)
        is_trusted = trust.covers()
        if not is_trusted and effect == "allow" and present:
            raise HostError(
                "allow rules do not count in this project's file until you run `elelem trust`; "
                "do that first, or use --user"
            )
        if not (is_trusted and trust.files(".agents")) and real != file:
            raise HostError(f"{file} is a link to {real}; edit that yourself, or use --user")
        with self._shell.own_changes(".agents"):
            replace_file(real, content)
        if is_trusted:
            trust.grant_one(_PROJECT_FILE, content)
        return None


def _parsed(rule: str) -> Rule:
    try:
        return Rule.parse(rule)
    except ValueError as error:
        raise HostError(str(error)) from None
