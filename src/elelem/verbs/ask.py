"""`ask`, which runs one turn, and `approve` and `deny`, which answer one that waits."""

from __future__ import annotations

import sys
from collections.abc import Callable, Coroutine
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from elelem.base.text import fenced
from elelem.base.threads import run_blocking
from elelem.base.user_text import user_text
from elelem.engine.decisions import Allow, Deny
from elelem.engine.messages import Text
from elelem.host import saved_flags
from elelem.host.attachments import with_attachments
from elelem.host.display.bell import ring_for
from elelem.host.errors import HostError, UsageError
from elelem.host.events import TurnResult
from elelem.host.first_choice import offer_choices
from elelem.host.flags import Parser
from elelem.host.host import Host
from elelem.host.session import Session
from elelem.host.store.conversations import Conversation
from elelem.host.text import visible
from elelem.verbs.piped_input import piped_input

if TYPE_CHECKING:
    from elelem.verbs.schema_answer import SchemaAnswer


def ask(host: Host, arguments: list[str]) -> int:
    parser = Parser("ask", "Take one turn. The reply goes to stdout, and progress to stderr.")
    parser.add_argument("prompt", nargs="*", help="what to do; piped input joins it")
    parser.add_argument("--schema", metavar="FILE", help="print only JSON that fits this schema")
    options, answer = parser.parse_args(arguments), None
    prompt = user_text(" ".join(options.prompt), "the prompt").strip()
    if options.schema is not None:
        from elelem.verbs.schema_answer import SchemaAnswer

        answer = SchemaAnswer.from_file(options.schema)
    piped = piped_input(may_skip=bool(prompt))
    if prompt and piped:
        piped = f"\n\n{fenced(piped)}"
    if not prompt and not piped:
        raise UsageError('the prompt is empty; say what to do, as in: elelem ask "fix the tests"')
    offer_choices(host)
    rest = piped + (answer.wish if answer else "")  # an @path in piped text attaches nothing
    return _finish(host, None, lambda session: _take(session, prompt, rest), answer)


async def _take(session: Session, prompt: str, rest: str) -> TurnResult:
    if prompt.startswith("/"):
        from elelem.host.chat_loop import command_in

        if (found := command_in(session, prompt)) and found[0].is_prompt:
            parts = [Text(rest.lstrip("\n"))] if rest else []
            result: TurnResult = await found[0].handler(found[1], *parts)
            return result
    return await session.aturn(with_attachments(session, prompt, rest))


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
        answer = None
        if (schema := seen.state.get("pending", {}).get("schema")) is not None:
            from elelem.verbs.schema_answer import SchemaAnswer

            answer = SchemaAnswer(schema)
        return _finish(original, seen, lambda session: session.adecide(decision), answer)


def _finish(
    host: Host,
    conversation: Conversation | None,
    take: Callable[[Session], Coroutine[Any, Any, TurnResult]],
    answer: SchemaAnswer | None,
) -> int:
    async def turn() -> TurnResult:
        async with session:
            return await take(session)

    # What a plugin prints is progress, not the reply.
    with redirect_stdout(sys.stdout if host.settings.json else sys.stderr):
        session = host.session(conversation)
        ring_for(session)
        if answer:
            answer.require_in(session)
        result = run_blocking(turn())
    if answer:
        result = replace(result, text=answer.printed(result))
        if result.text and session.settings.json:
            print(f'{{"type": "answer", "value": {result.text}}}')
    if result.text.strip() and not session.settings.json:
        print(visible(result.text.replace("\r\n", "\n").rstrip("\n")))
    return result.exit_status
