"""/help, /tools, /reload and /exit."""

import json

from elelem.base.text import counted, fenced
from elelem.host.chat_loop import Exit
from elelem.host.display.tables import columns
from elelem.host.errors import HostError
from elelem.host.failures import explain
from elelem.host.session import Session
from elelem.host.text import one_line


async def help(session: Session, name: str) -> None:
    if name:
        if (named := session.commands.get(name)) is None:
            raise HostError(f"there is no command {one_line(name, 40)!r}; /help lists them")
        session.output.say(f"/{named.name}  {named.description}")
        return
    rows = [(f"/{command.name}", command.description) for command in session.commands]
    rows += [
        ("@PATH", "attach a file, an image or a folder's listing"),
        ("!COMMAND", "run it unconfined; the model sees the output, but not after !!"),
        *session.input.keys.items(),
    ]
    session.output.say(columns(rows))


async def tools(session: Session, name: str) -> None:
    if not name:
        offered = [entry.tool for entry in session.toolbox if not entry.tool.hidden]
        rows = [(tool.name, one_line(tool.description, 70)) for tool in offered]
        session.output.say(columns(rows) or "The model has no tools.")
        return
    entry = session.toolbox.get(name)
    if entry is None:
        raise HostError(f"there is no tool {name!r}; /tools lists them")
    session.output.say(f"{entry.tool.name}: {entry.tool.description}")
    if aliases := session.toolbox.aliases(entry.tool.name):
        session.output.say(f"Aliases: {', '.join(aliases)}")
    session.output.say(fenced(json.dumps(entry.tool.schema, indent=2)), "markdown")


def complete_tools(session: Session) -> list[str]:
    return [entry.tool.name for entry in session.toolbox if not entry.tool.hidden]


async def reload(session: Session, rest: str) -> None:
    try:
        session.reload()
    except Exception as error:
        raise HostError(f"nothing was reloaded: {explain(error)}") from error
    for notice in session.host.notices:
        session.output.say(notice)
    loaded = sum(not (plugin.disabled or plugin.error) for plugin in session.host.plugins)
    session.output.say(f"Reloaded {counted(loaded, 'plugin')}.")


async def exit(session: Session, rest: str) -> None:
    raise Exit
