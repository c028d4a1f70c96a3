"""A span for each attempt by a delegate."""

from collections.abc import Awaitable, Callable

from elelem.delegates import Result
from elelem.engine.usage import Usage
from elelem.tracing.spans import Spans, record_usage

Perform = Callable[[], Awaitable[Result]]


def wrapper(spans: Spans) -> Callable[[str, str, Perform], Awaitable[Result]]:
    async def around(agent: str, task: str, perform: Perform) -> Result:
        about = {"gen_ai.agent.name": agent, "gen_ai.provider.name": agent}
        with spans.operation("invoke_agent", agent, about) as span:
            asked = {"role": "user", "parts": [{"type": "text", "content": task}]}
            spans.content(span, "gen_ai.input.messages", [asked])
            result = await perform()
            span.set_attribute("elelem.status", result.outcome)
            span.set_attribute("elelem.files_changed", len(result.files))
            record_usage(span, Usage(result.usage.input_tokens, result.usage.output_tokens))
            parts = [{"type": "text", "content": result.summary}]
            said = {"role": "assistant", "parts": parts, "finish_reason": result.outcome}
            spans.content(span, "gen_ai.output.messages", [said])
            if not result.ok:
                spans.fail(span, result.outcome, result.error)
            return result

    return around
