"""The `chat` verb: offer trust if the project needs it, then converse."""

import sys

from elelem.host import chat_loop
from elelem.host.errors import UsageError
from elelem.host.first_choice import offer_choices
from elelem.host.flags import Parser
from elelem.host.host import Host
from elelem.host.text import visible

_FILES_LISTED = 40
_SHOWN_BYTES = 100_000


def chat(host: Host, arguments: list[str]) -> int:
    parser = Parser("chat", "Converse with the agent. /help lists the commands and keys.")
    if extra := parser.parse_known_args(arguments)[1]:
        hint = "see `elelem --help`" if extra[0].startswith("-") else 'try `elelem ask "…"`'
        raise UsageError(f"chat does not take {extra[0]!r}; {hint}")
    awaits_trust = not host.trusted or any(each.skipped for each in host.claude_settings)
    if awaits_trust and sys.stdin.isatty() and sys.stdout.isatty() and _offer_trust(host):
        host.trust.grant()
        host.load()
        host.load_requested()
        host.report_notices()
    offer_choices(host)
    return chat_loop.chat(host)


def _offer_trust(host: Host) -> bool:
    files, fresh = host.trust.files(), host.trust.untrusted()
    is_skipping = host.skipped or any(each.skipped for each in host.claude_settings)
    if not is_skipping and host.trust.untrusted(".agents", ".mcp.json") == [".agents/elelem.toml"]:
        return False  # everything in it is in force already
    files.sort(key=lambda path: path not in fresh)
    print("These files can run code as you, or loosen your rules:")
    for path in files[:_FILES_LISTED]:
        print(f"  {visible(path)!s}{'  (new or changed)' * (path in fresh)}".replace("\n", "\\n"))
    if len(files) > _FILES_LISTED:
        print(f"  and {len(files) - _FILES_LISTED:,} more, which `elelem trust` lists")
    while (answer := _ask("Trust them? (y = yes, v = view them, Enter = no) ")) in ("v", "view"):
        for path in (path for path in files if path in fresh):
            with (host.root / path).open("rb") as file:
                text = file.read(_SHOWN_BYTES).decode("utf-8-sig", "replace")
                text += "\n[The rest is not shown.]" if file.read(1) else ""
            print(visible(f"\n--- {path}\n{text}".replace("\r\n", "\n")))
    return answer in ("y", "yes")


def _ask(prompt: str) -> str:
    import termios

    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before the question is no answer
    print(prompt, end="", flush=True)
    return sys.stdin.readline().strip().lower()
