"""/permissions and /mode."""

import re
from pathlib import Path
from typing import Literal

from elelem.host.display.tables import columns
from elelem.host.errors import HostError
from elelem.host.io import LASTING
from elelem.host.modes import MEANINGS
from elelem.host.rule_changes import EFFECTS
from elelem.host.rules_in_force import ListedRule
from elelem.host.session import Session
from elelem.host.text import one_line

_USAGE = "/permissions allow|ask|deny RULE [--user|--project], or /permissions remove RULE [--save]"
_FILES: dict[str | None, Literal["user", "project"]] = {"--user": "user", "--project": "project"}


async def mode(session: Session, name: str) -> None:
    if name:
        chosen = next((each for each in MEANINGS if each == name.lower()), None)
        if chosen is None:
            raise HostError(f"there is no mode {name!r}; use one of {', '.join(MEANINGS)}")
        session.mode = chosen
    session.output.say(f"Mode: {session.mode}. {MEANINGS[session.mode]}.")


def complete_mode(session: Session) -> list[str]:
    return list(MEANINGS)


async def permissions(session: Session, rest: str) -> None:
    if not rest:
        return _show(session)
    found = re.fullmatch(r"(\w+) +(?:(--\w+) +)?(.+?)(?: +(--\w+))?", rest, re.DOTALL)
    action, option = (found[1].lower(), found[2] or found[4]) if found else ("", None)
    if found and found[2] and found[4]:
        raise HostError(f"give one option; use {_USAGE}")
    effect = next((each for each in EFFECTS if each == action), None)
    if found and effect and option in (None, *_FILES):
        session.permissions.add(effect, found[3], _FILES.get(option))
        lasting = f"saved in the {_FILES[option]} file" if option else LASTING
        session.output.say(f"Added {effect} {found[3]}, {lasting}.")
    elif found and action == "remove" and option in (None, "--save"):
        for each in session.permissions.remove(found[3], save=bool(option)):
            lasting = f" from {each.file}" if option else f" {LASTING}; --save edits {each.file}"
            session.output.say(f"Removed {each.effect} {each.rule}{lasting if each.file else ''}.")
    else:
        raise HostError(f"use {_USAGE}")
    if session.shell.background:
        session.output.say("Commands that are already running keep the sandbox that they had.")
    return None


def complete_permissions(session: Session) -> list[str]:
    removable = (each.rule for each in session.permissions.listed() if each.origin != "default")
    return [*EFFECTS, "remove", *(f"remove {rule}" for rule in removable)]


def _show(session: Session) -> None:
    settings, listed = session.settings, session.permissions.listed()
    flagged = "plan" if settings.plan else "yes" if settings.yes else settings.default_mode
    origin = "default" if flagged == "ask" else "defaultMode"
    origin = f"--{flagged}" if settings.plan or settings.yes else origin
    origin = origin if session.mode == flagged else "this session"
    session.output.say(f"Mode: {session.mode} ({origin}). {MEANINGS[session.mode]}.")
    rows = [(f"{e.effect:<5} {one_line(e.rule, 200)}", _origin(session, e)) for e in listed]
    own = [row for row, each in zip(rows, listed, strict=True) if each.origin != "default"]
    session.output.say(columns(own) or "You have no rules of your own.")
    defaults = (each.rule for each in listed if each.origin == "default")
    session.output.say(f"Denied by default: {', '.join(defaults)}")
    if "permissions.allow" in session.host.skipped:
        session.output.say("The project's allow rules do not count until you run `elelem trust`.")
    session.output.say(f"Change them with {_USAGE}.")


def _origin(session: Session, listed: ListedRule) -> str:
    if listed.file is None:
        return "this session, by an answer" if listed.origin == "an answer" else listed.origin
    for folder, short in ((session.host.root, ""), (Path.home(), "~/")):
        if listed.file.is_relative_to(folder):
            return f"{listed.origin}: {short}{listed.file.relative_to(folder)}"
    return f"{listed.origin}: {listed.file}"
