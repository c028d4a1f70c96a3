"""Puts the configured hooks into a Session, and lists them for `doctor`."""

from elelem.hooks.config import configured
from elelem.host.events import Notice
from elelem.host.host import Host
from elelem.host.session import Session
from elelem.host.setup_folders import SetupItem


def install(session: Session) -> None:
    found = configured(session.host)
    for warning in () if session.parent else dict.fromkeys(found.warnings):
        session.emit(Notice(warning, "warning"))
    if found.hooks:
        from elelem.hooks.dispatch import Dispatcher
        from elelem.hooks.tool_events import ToolEvents
        from elelem.hooks.turn_events import TurnEvents

        dispatcher = Dispatcher(session, found.hooks)
        ToolEvents(dispatcher).install()
        TurnEvents(dispatcher).install()


def survey(host: Host) -> list[SetupItem]:
    from elelem.hooks.placement import is_confined
    from elelem.workspace.writable_folders import WritableFolders

    found, writable = configured(host), WritableFolders(host.root, host.settings.add_dirs)
    items = []
    for hook in found.hooks:
        where = "in" if host.settings.sandbox and is_confined(hook, writable) else "outside"
        items.append(SetupItem(hook.file, f"the {hook}, {where} the sandbox"))
    return items + found.idle
