"""Spans for turns, runs, rounds and tools, by the GenAI conventions."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import Any

from opentelemetry.trace import get_current_span

from elelem.engine.messages import Message, Text
from elelem.engine.request import Request
from elelem.events import Retrying
from elelem.host.events import TurnFinished, TurnStarted
from elelem.host.session import Session
from elelem.steps import RoundStep, RunStep, ToolStep
from elelem.tracing.spans import Spans, record_usage

_CONVENTIONAL_NAMES = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "openai-chat": "openai",
    "openai-responses": "openai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
_PARAMETERS = {
    "temperature": "gen_ai.request.temperature",
    "top_p": "gen_ai.request.top_p",
    "max_output_tokens": "gen_ai.request.max_tokens",
    "seed": "gen_ai.request.seed",
    "frequency_penalty": "gen_ai.request.frequency_penalty",
    "presence_penalty": "gen_ai.request.presence_penalty",
}


def watch(spans: Spans, session: Session) -> None:
    """A turn may take several runs of the engine, so here the turn is the agent's span."""
    steps = _Steps(spans, lambda: _provider_of(session), lambda: session.conversation.id)
    turn = contextlib.ExitStack()

    def started(event: TurnStarted) -> None:
        name = "subagent" if session.parent else "elelem"
        about = steps.common | {"gen_ai.agent.name": name}
        turn.enter_context(spans.operation("invoke_agent", name, about))

    def finished(event: TurnFinished) -> None:
        span, result = get_current_span(), event.result
        with turn:
            span.set_attributes({"elelem.status": result.status, "elelem.rounds": result.rounds})
            record_usage(span, result.usage)
            if proof := result.proof:
                span.set_attribute("elelem.proof.verdict", proof.verdict)
                span.set_attribute("elelem.proof.fixed", len(proof.fixed))
                span.set_attribute("elelem.proof.suspect", len(proof.suspect))
            if result.status == "failed":  # this event is announced as the error passes
                spans.fail(span, type(sys.exception()).__name__, result.reason)
            elif result.status not in ("done", "waiting"):
                spans.fail(span, result.status, result.reason)

    session.on(TurnStarted, started).on(TurnFinished, finished).on(Retrying, _note_retry)
    session.options["around"] = lambda step: (
        contextlib.nullcontext() if isinstance(step, RunStep) else steps.around(step)
    )


def _provider_of(session: Session) -> str:
    """A provider of the user's own naming may be one of the clouds."""
    name = session.provider_name.lower()
    rows = {key.lower(): row for key, row in session.settings.tables.get("providers", {}).items()}
    return str(rows.get(name, {}).get("cloud") or name)


def traced_request(spans: Spans, request: Request, provider: str | None) -> Request:
    driver = request.driver
    while hasattr(driver, "inner"):
        driver = driver.inner
    name = type(driver).__name__.lower()
    steps = _Steps(spans, lambda: provider or ("openai" if name.startswith("openai") else name))
    return request.replace(around=steps.around).on(Retrying, _note_retry)


class _Steps:
    def __init__(
        self, spans: Spans, provider: Callable[[], str], conversation: Callable[[], str] = str
    ) -> None:
        self._spans, self._provider, self._conversation = spans, provider, conversation

    @property
    def common(self) -> dict[str, Any]:
        name = self._provider().lower()
        return {
            "gen_ai.provider.name": _CONVENTIONAL_NAMES.get(name, name),
            "gen_ai.conversation.id": self._conversation() or None,
        }

    def around(
        self, step: RunStep | RoundStep | ToolStep
    ) -> contextlib.AbstractContextManager[None]:
        if isinstance(step, RunStep):
            return self._run(step)
        return self._round(step) if isinstance(step, RoundStep) else self._tool(step)

    @contextlib.contextmanager
    def _run(self, step: RunStep) -> Iterator[None]:
        about = self.common | {"gen_ai.request.model": step.model}
        with self._spans.operation("invoke_agent", "", about) as span:
            yield
            assert step.response
            span.set_attribute("elelem.status", "done" if step.response.finished else "waiting")
            if step.response.finished:  # the total, which a pause would have counted twice
                record_usage(span, step.response.usage)

    @contextlib.contextmanager
    def _round(self, step: RoundStep) -> Iterator[None]:
        spans, request = self._spans, step.request
        about = self.common | {"gen_ai.request.model": request.model}
        about |= {name: request.params.get(option) for option, name in _PARAMETERS.items()}
        with spans.operation("chat", request.model, about) as span:
            if spans.captures:
                spans.content(span, "gen_ai.system_instructions", _text("text", request.system))
                spans.content(span, "gen_ai.input.messages", _news(request.messages))
            yield
            assert step.reply and step.finish
            reason = step.finish.reason or "unknown"
            span.set_attribute("gen_ai.response.model", step.finish.model or request.model)
            span.set_attribute("gen_ai.response.finish_reasons", [reason])
            record_usage(span, step.finish.usage)
            reply = _message(step.reply) | {"finish_reason": reason}
            spans.content(span, "gen_ai.output.messages", [reply])

    @contextlib.contextmanager
    def _tool(self, step: ToolStep) -> Iterator[None]:
        spans = self._spans
        about = {
            "gen_ai.tool.name": step.name,
            "gen_ai.tool.call.id": step.call.id,
            "gen_ai.tool.type": "function",
        }
        with spans.operation("execute_tool", step.name, about) as span:
            spans.content(span, "gen_ai.tool.call.arguments", step.call.arguments)
            yield
            if step.result and step.result.is_error:
                spans.fail(span, "tool_error", step.result.text)
            elif step.result:
                spans.content(span, "gen_ai.tool.call.result", step.result.text)


def _note_retry(event: Retrying) -> None:
    failure = event.failure
    about: dict[str, Any] = {"elelem.attempt": failure.number, "error.type": failure.reason or ""}
    get_current_span().add_event("elelem.retry", about)


def _news(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """What followed the last reply. The whole history each round would grow as its square."""
    latest = takewhile(lambda message: message.role != "assistant", reversed(messages))
    return [_message(message) for message in latest][::-1]


def _message(message: Message) -> dict[str, Any]:
    if message.role == "tool":
        result = {
            "type": "tool_call_response",
            "id": message.tool_call_id,
            "response": message.text,
        }
        return {"role": "tool", "parts": [result]}
    parts = [*_text("reasoning", message.reasoning), *_text("text", message.text)]
    for part in message.parts:
        kind = type(part).__name__.lower()
        parts += _text(kind, part.text) if isinstance(part, Text) else [{"type": kind}]
    for call in message.tool_calls:
        parts += [
            {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
        ]
    return {"role": message.role, "parts": parts}


def _text(kind: str, text: str) -> list[dict[str, Any]]:
    return [{"type": kind, "content": text}] if text else []
