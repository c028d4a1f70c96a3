"""`trust` and `plugins`: what may run in this project, and what is loaded."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from elelem.host.flags import Parser
from elelem.host.text import visible

if TYPE_CHECKING:
    from elelem.host.host import Host


def trust(host: Host, arguments: list[str]) -> int:
    parser = Parser(
        "trust", "Trust this project's agent files as they are. A change needs it again."
    )
    parser.add_argument("--revoke", action="store_true", help="take trust back")
    if parser.parse_args(arguments).revoke:
        host.trust.revoke()
        print(visible(f"{host.root} is no longer trusted."))
        return 0
    files, fresh = host.trust.files(), set(host.trust.untrusted())
    if files:
        print("These files can run code as you, or loosen your rules:")
    for path in files:
        print(visible(f"  {path}{'  (new or changed)' * (path in fresh)}"))
    if fresh and sys.stdin.isatty() and not host.settings.yes:
        print("Trust them? [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            print("Not trusted.")
            return 1
    host.trust.grant()
    print(visible(f"Trusted {host.root}."))
    return 0


def plugins(host: Host, arguments: list[str]) -> int:
    Parser("plugins", "List the plugins in the order in which they load.").parse_args(arguments)
    for plugin in host.plugins:
        state = " (disabled)" if plugin.disabled else " (failed)" if plugin.error else ""
        where = (
            plugin.origin if plugin.origin == "built-in" else f"{plugin.origin}, {plugin.source}"
        )
        print(visible(f"{plugin.name}  [{where}]{state}"))
        names: dict[str, list[str]] = {}
        for each in plugin.registered:
            replaces = f" (replaces {each.replaced}'s)" if each.replaced else ""
            names.setdefault(each.kind, []).append(each.name + replaces)
        for kind, registered in names.items():
            print(visible(f"  {kind}: {', '.join(registered)}"))
    return 0
