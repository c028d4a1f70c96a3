"""`ask`, which runs one turn, and `approve` and `deny`, which answer one that waits."""

import os
import select
import stat
import sys
from collections.abc import Callable, Coroutine
from contextlib import redirect_stdout
from typing import Any

from elelem.base.text import fenced
from elelem.base.threads import run_blocking
from elelem.base.user_text import user_text
from elelem.engine.decisions import Allow, Deny
from elelem.host import saved_flags
from elelem.host.errors import HostError, UsageError
from elelem.host.events import TurnResult
from elelem.host.flags import Parser
from elelem.host.host import Host
from elelem.host.no_provider import offer_choices
from elelem.host.session import Session
from elelem.host.store.conversations import Conversation
from elelem.host.text import visible

MAX_STDIN_BYTES = 16 << 20
_QUIET_PIPE_SECONDS = 2


def ask(host: Host, arguments: list[str]) -> int:
    parser = Parser("ask", "Take one turn. The reply goes to stdout, and progress to stderr.")
    parser.add_argument("prompt", nargs="*", help="what to do; piped input joins it")
    prompt = user_text(" ".join(parser.parse_args(arguments).prompt), "the prompt").strip()
    piped = _piped_input(may_skip=bool(prompt))
    if prompt and piped:
        piped = f"\n\n{fenced(piped)}"
    if not prompt and not piped:
        raise UsageError('the prompt is empty; say what to do, as in: elelem ask "fix the tests"')
    offer_choices(host.default_provider(), host.registry.get_service("first_run"))
    return _finish(host, None, lambda session: session.aturn(prompt + piped))


def decide(host: Host, verb: str, arguments: list[str]) -> int:
    parser = Parser(verb, f"{verb.title()} the calls that are waiting, and go on with the turn.")
    parser.add_argument("conversation", nargs="?", help="default: this project's latest")
    parser.add_argument("--run", metavar="ID", help="answer a durable workflow instead")
    parser.add_argument("--reason", default="", help="tell the model, or the workflow, why")
    options = parser.parse_args(arguments)
    reason = user_text(options.reason, "--reason")
    if options.run is not None:
        durable = host.registry.get_service("durable")
        if durable is None:
            raise HostError("--run needs the plugin `durable`, which is switched off")
        return int(durable.decide(options.run, approved=verb == "approve", reason=reason))
    named = options.conversation or host.flags.get("resume")
    conversation = host.conversations.open(named) if named else host.conversations.latest()
    if not conversation.pause:
        raise HostError(
            f"nothing is waiting in conversation {conversation.id}; see `elelem history`"
        )
    decision = Allow() if verb == "approve" else Deny(reason)
    with Host(host.root, **saved_flags.resumed(conversation.flags, host.flags)) as original:
        seen = original.conversations.open(conversation.id)
        seen.pause = conversation.pause
        return _finish(original, seen, lambda session: session.adecide(decision))


def _finish(
    host: Host,
    conversation: Conversation | None,
    take: Callable[[Session], Coroutine[Any, Any, TurnResult]],
) -> int:
    async def turn() -> TurnResult:
        async with session:
            return await take(session)

    # What a plugin prints is progress, not the reply.
    with redirect_stdout(sys.stdout if host.settings.json else sys.stderr):
        session = host.session(conversation)
        result = run_blocking(turn())
    if result.text.strip() and not session.settings.json:
        print(visible(result.text.replace("\r\n", "\n").rstrip("\n")))
    return result.exit_status


def _piped_input(*, may_skip: bool) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    mode = os.fstat(sys.stdin.fileno()).st_mode
    if may_skip and not select.select([sys.stdin], [], [], _QUIET_PIPE_SECONDS)[0]:
        if stat.S_ISSOCK(mode):  # a launcher's leftover: shells do not pipe through sockets
            return ""
        print("Waiting for piped input. If there is none, add </dev/null.", file=sys.stderr)
    data = sys.stdin.buffer.read(MAX_STDIN_BYTES + 1)
    if len(data) > MAX_STDIN_BYTES:
        raise UsageError("the piped input is over 16 MiB; save it to a file and name the file")
    return user_text(data, "the piped input").strip("\n").rstrip()
