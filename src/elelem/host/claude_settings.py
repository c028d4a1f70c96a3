"""`settings.json` and `settings.local.json`, in Claude Code's format, as settings of elelem's."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from elelem.base.json_comments import without_comments
from elelem.host.claude_rules import translate
from elelem.host.errors import HostError
from elelem.host.settings import MAX_FILE_BYTES, MAX_RULES, Table, refuse_a_link_in_the_project
from elelem.host.setup_folders import TRUST_ADVICE, SetupFolder, SetupItem
from elelem.host.store.trust import Trust
from elelem.host.text import one_line

AWAITS_TRUST = "it needs `elelem trust`"
_MODES = {"plan": "plan", "default": "ask", "acceptEdits": "edits", "bypassPermissions": "yes"}
_STRICTEST_FIRST = tuple(_MODES.values())
_EFFECTS = ("deny", "ask", "allow")
_TIGHTENING_LISTS = ("deny", "ask", "disabledMcpjsonServers")
_NOT_READ = "elelem does not read it"


class ClaudeSettings:
    """One file. What loosens is left out of `values` unless it is the user's, or is trusted."""

    def __init__(self, file: Path, folder: SetupFolder, trust: Trust, *, may_trust: bool) -> None:
        self.file, self.folder, self._trust, self._may_trust = file, folder, trust, may_trust
        self.values: Table = {"permissions": {effect: [] for effect in _EFFECTS}, "add_dirs": []}
        self.items: list[SetupItem] = []  # for `doctor`, which hears of hooks from their plugin
        self.warnings: list[str] = []
        self.skipped: list[str] = []  # for want of trust
        self._is_trusted: bool | None = None
        given = _read(file)
        permissions = self._table("permissions", given.pop("permissions", None))
        self.hooks = self._table("hooks", given.pop("hooks", None))
        if self.hooks:
            self._may_loosen("hooks")
        self.disables_hooks = given.pop("disableAllHooks", None) is True and self._take(
            "disableAllHooks", "disableAllHooks"
        )
        for effect in _EFFECTS:
            self._add_rules(effect, _as_list(permissions.pop(effect, None)))
        for named in _as_list(permissions.pop("additionalDirectories", None)):
            self._add_folder(str(named))
        self.mode: object = permissions.pop("defaultMode", None)
        self.forbids_bypass = permissions.pop("disableBypassPermissionsMode", None) == "disable"
        given.pop("$schema", None)
        self.disabled_servers = list(map(str, _as_list(given.pop("disabledMcpjsonServers", None))))
        if self.disabled_servers:
            self._note("disabledMcpjsonServers")
        for key, value in (given | {f"permissions.{k}": v for k, v in permissions.items()}).items():
            self._note(f"the key {key}", _NOT_READ, warn=_restricts({key: value}))

    @property
    def is_trusted(self) -> bool:
        """Found out only if it matters, since that reads the whole folder."""
        if self._is_trusted is None:
            self._is_trusted = self.folder.is_users or (
                self._may_trust and self._trust.covers_folder(self.folder.path)
            )
        return self._is_trusted

    def mode_after(self, earlier: str, *, may_bypass: bool) -> str:
        """The mode to start in, if the files before this one chose `earlier`."""
        what = f"defaultMode {self.mode}"
        if self.mode is None:
            return earlier
        mode = _MODES.get(str(self.mode))
        if mode is None or (mode == "yes" and not may_bypass):
            why = "disableBypassPermissionsMode is set" if mode else "elelem has no such mode"
            self._note(what, f"{why}, so it asks")
            return min(earlier, "ask", key=_STRICTEST_FIRST.index)
        if _STRICTEST_FIRST.index(mode) <= _STRICTEST_FIRST.index(earlier):
            self._note(what)
            return mode
        return mode if self._take(what, "defaultMode") else earlier

    def _add_rules(self, effect: str, texts: list[Any]) -> None:
        if len(texts) > MAX_RULES:
            raise HostError(f"{self.file} has over {MAX_RULES:,} {effect} rules; correct the file")
        allows = effect == "allow"
        for text in texts:
            found = translate(text, allows=allows, folder=self.folder, root=self._trust.root)
            what = f"the {effect} rule {text}"
            if allows and found.rules and not self._may_loosen("allow rules"):
                self._note(what, AWAITS_TRUST)
                continue
            self._note(what, found.problem, warn=not (allows or found.is_harmless))
            self.values["permissions"][effect] += found.rules

    def _add_folder(self, named: str) -> None:
        what, root = f"the additional directory {named}", self._trust.root
        start = root if self.folder.is_users else self.folder.path.parent
        path = os.path.normpath(start / os.path.expanduser(named.replace("\0", "?")))
        if not os.path.isdir(path):
            return self._note(what, "there is no such folder")
        try:
            refuse_a_link_in_the_project(start, path)
        except HostError:
            return self._note(what, "it leads through a link in the project")
        if self._take(what, "additionalDirectories"):
            self.values["add_dirs"].append(path)
        return None

    def _table(self, key: str, value: object) -> Table:
        if value and not isinstance(value, dict):
            self._note(f"the key {key}", "it must be an object", warn=True)
        return value if isinstance(value, dict) else {}

    def _may_loosen(self, part: str) -> bool:
        if not self.is_trusted and part not in self.skipped:
            self.skipped.append(part)
        return self.is_trusted

    def _take(self, what: str, part: str) -> bool:
        self._note(what, "" if self._may_loosen(part) else AWAITS_TRUST)
        return self.is_trusted

    def _note(self, what: str, problem: str = "", *, warn: bool = False) -> None:
        self.items.append(SetupItem(self.file, what := one_line(what, 200), problem))
        if problem and warn:
            self.warnings.append(f"{self.file}: {what} is not in force as written: {problem}")


def read_all(
    files: Sequence[tuple[Path, SetupFolder]], trust: Trust, *, is_personal: bool
) -> list[ClaudeSettings]:
    """A later file wins. A program that does without the user's settings chooses its own mode."""
    found = [ClaudeSettings(*each, trust, may_trust=is_personal) for each in files]
    mode, may_bypass = "ask", not any(each.forbids_bypass for each in found)
    for each in found if is_personal else ():
        mode = each.values["default_mode"] = each.mode_after(mode, may_bypass=may_bypass)
    return found


def notices(files: Sequence[ClaudeSettings], *, is_personal: bool) -> list[str]:
    why = "this project is not trusted, so" if is_personal else "without user_settings,"
    advice = TRUST_ADVICE * is_personal
    return [warning for each in files for warning in each.warnings] + [
        f"{why} these parts of {each.file} were skipped: {', '.join(each.skipped)}.{advice}"
        for each in files
        if each.skipped
    ]


def _read(file: Path) -> Table:
    """A file that cannot be read stops start-up, since it may hold deny rules."""
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ValueError("it is over 1 MiB")
        text = file.read_text(encoding="utf-8-sig")
        try:
            values = json.loads(text, object_pairs_hook=_joined)
        except json.JSONDecodeError:
            plain = without_comments(text)
            values = json.loads(plain, object_pairs_hook=_joined) if plain.strip() else {}
        if not isinstance(values, dict):
            raise ValueError("it must hold a JSON object")
    except UnicodeError:
        raise HostError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        from elelem.base.stray_characters import stray_character

        stray = stray_character(error.doc, error)
        raise HostError(f"{file}: {error}{stray}; correct the file") from None
    except (OSError, ValueError, RecursionError) as error:
        raise HostError(f"{file}: {error}; correct the file") from None
    return values


def _joined(pairs: list[tuple[str, Any]]) -> Table:
    """A key that is repeated must not drop the deny rules under its first use."""
    table: Table = {}
    for key, value in pairs:
        earlier = table.get(key)
        if isinstance(earlier, dict) and isinstance(value, dict):
            value = _joined([*earlier.items(), *value.items()])
        elif key in _TIGHTENING_LISTS and isinstance(earlier, list) and isinstance(value, list):
            value = earlier + value
        table[key] = value
    return table


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _restricts(table: Table, depth: int = 3) -> bool:
    """Whether rules seem to stand under a key that is not read, such as a misspelt one."""
    return any(
        (bool(value) and bool(re.search(r"(?i)(?:^|\.)(?:den[yi]\w*|ask|ignorePatterns)$", key)))
        or (isinstance(value, dict) and depth > 0 and _restricts(value, depth - 1))
        for key, value in table.items()
    )
