"""`elelem history`: a list of conversations, or one of them as Markdown or JSON."""

import json
import re
import time
from itertools import pairwise

import msgspec

from elelem.base.text import fenced
from elelem.engine.messages import Message
from elelem.host.display.wording import lines_of
from elelem.host.flags import Parser
from elelem.host.host import Host
from elelem.host.rewinding.files import delete_conversation
from elelem.host.text import visible
from elelem.proof.feedback import is_from_the_check

EXPORT_VERSION = 1
_LISTED = 50
_MARKUP = re.compile(r"[<`*\[\\~|&$]|(?<!\w)_|^(?:[\s#>+=-]|\d+[.)])(?<!\n)", re.MULTILINE)
_OWN_HEADINGS = ("user", "assistant", "system", "check", "proof")
_DEEPEST = 15  # the parser stops looking at 20


def history(host: Host, arguments: list[str]) -> int:
    parser = Parser("history", "This project's conversations. `show` is Markdown, `export` JSON.")
    parser.add_argument(
        "action", nargs="?", default="list", choices=("list", "show", "export", "delete")
    )
    parser.add_argument("conversation", nargs="?", help="an id or its start; default: the latest")
    parser.add_argument("--all", action="store_true", help=f"list more than the latest {_LISTED}")
    parser.add_argument("--undone", action="store_true", help="show the turns that were undone")
    options = parser.parse_args(arguments)
    if options.undone and (options.action != "show" or host.settings.json):
        parser.error("--undone is only for `show`, without --json")
    if options.all and options.action != "list":
        parser.error("--all is only for `list`")
    if options.action == "list":
        if options.conversation:
            parser.error("`list` takes no conversation; use `show`")
        _list(host, -1 if options.all else _LISTED)
        return 0
    named = options.conversation or host.flags.get("resume")
    if options.action == "delete" and not named:
        parser.error("name the conversation to delete")
    conversation = host.conversations.open(named) if named else host.conversations.latest()
    if options.action == "delete":
        delete_conversation(host, conversation)
        print(f"Deleted conversation {conversation.id}.")
    elif options.undone:
        turns = reversed(conversation.undone_turns())
        blocks = [_markdown(each) for turn in turns for each in conversation.messages_of(turn)]
        print(visible("\n\n".join(blocks)) or "This conversation has no undone turn.")
    elif options.action == "export" or host.settings.json:
        messages = msgspec.to_builtins(conversation.everything())
        export = {"version": EXPORT_VERSION, "id": conversation.id, "messages": messages}
        if proofs := conversation.proofs():
            export["proofs"] = [
                {"after_messages": count, **msgspec.to_builtins(proof)} for count, proof in proofs
            ]
        print(json.dumps(export, indent=None if host.settings.json else 2))
    else:
        blocks = [_markdown(message) for message in conversation.everything()]
        for count, proof in reversed(conversation.proofs()):
            blocks.insert(count, "## Proof\n\n" + fenced("\n".join(lines_of(proof))))
        print(visible("\n\n".join(blocks)))
    return 0


def _list(host: Host, limit: int) -> None:
    summaries = host.conversations.list(limit)
    for each in summaries:
        if host.settings.json:
            print(json.dumps(msgspec.to_builtins(each)))
        else:
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(each.updated))
            state = "waiting" if each.waiting else each.verdict
            print(f"{each.id}  {when}  {f'[{state}] ' if state else ''}{visible(each.title)}")
    if not summaries and not host.settings.json:
        print("This project has no conversations yet.")


def _markdown(message: Message) -> str:
    if message.role == "tool":
        return f"{'Error' if message.is_error else 'Result'}:\n{fenced(message.text)}"
    is_check = message.role == "user" and is_from_the_check(message.text)
    blocks = ["## Check" if is_check else f"## {message.role.title()}"]
    text = visible(message.text.replace("\r\n", "\n"))
    stays_itself = _is_contained(text) if message.role == "assistant" else not _MARKUP.search(text)
    blocks.append(text if stays_itself else fenced(text))
    blocks += [f"[{type(part).__name__.lower()}]" for part in message.parts]
    for call in message.tool_calls:
        name = re.sub(r"[^\w.-]", lambda found: f"&#{ord(found[0])};", call.name)
        blocks.append(f"Call {name}:\n{fenced(json.dumps(call.arguments, ensure_ascii=False))}")
    return "\n\n".join(filter(None, blocks))


def _is_contained(reply: str) -> bool:
    """Whether, as Markdown, it runs and fetches nothing, and leaves the other messages alone."""
    from markdown_it import MarkdownIt

    found: dict[str, object] = {}
    blocks = MarkdownIt("commonmark").enable("table").parse(f"{reply}\n\n# end", found)
    if blocks[-1].type != "heading_close" or found.get("references"):
        return False
    for before, token in pairwise(blocks):
        if before.type == "heading_open" and token.content.strip("*_ ").lower() in _OWN_HEADINGS:
            return False
    tokens = (each for block in blocks for each in (block, *(block.children or ())))
    return not any(
        token.type in ("html_block", "html_inline", "image") or token.level > _DEEPEST
        for token in tokens
    )
