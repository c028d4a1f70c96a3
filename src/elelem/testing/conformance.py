"""Check that a driver keeps the contract on which the loop depends."""

from __future__ import annotations

import asyncio
from binascii import b2a_base64
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, TypeVar

from elelem.base.threads import run_blocking
from elelem.engine import errors
from elelem.engine.driver import Delta, Driver, Finish, JsonSchema, ModelRequest, ToolSpec
from elelem.engine.messages import Audio, Document, Image, Message, ToolCall
from elelem.engine.reply import ReplyDraft
from elelem.testing.endpoint import Dialect, Endpoint, Scene

E = TypeVar("E", bound=BaseException)

CHECKS = (
    "text",
    "calls",
    "listing",
    "cancelling",
    "orphans",
    "features",
    "media",
    "errors",
    "cuts",
)
"""The names of the checks that `check_driver` makes."""
_SECONDS_A_CHECK = 60
_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_TOOLS = (ToolSpec("weather", "Tell the weather.", _SCHEMA),)
_GREETING = "Grüß dich, 世界 🌍"


def check_driver(
    make: Callable[[Endpoint], Driver],
    *,
    models: Sequence[str] = (),
    dialect: Dialect | None = None,
    skip: Collection[str] = (),
) -> None:
    """Raise an AssertionError that lists each way in which the driver breaks the contract.

    `make` builds the driver for a fake endpoint, which speaks the three built-in protocols, or
    `dialect`. Every check runs streaming and not, for each of `models` (default: the driver's).
    """
    if unknown := set(skip) - set(CHECKS):
        raise ValueError(f"no check is named {min(unknown)!r}; the checks are {', '.join(CHECKS)}")
    names = [name for name in CHECKS if name not in skip]
    if problems := run_blocking(_run(make, Endpoint(dialect), models, names)):
        raise AssertionError("\n".join(["the driver breaks its contract:", *problems]))


async def _run(
    make: Callable[[Endpoint], Driver], endpoint: Endpoint, models: Sequence[str], names: list[str]
) -> list[str]:
    problems = []
    async with endpoint.serving():
        driver = make(endpoint)
        try:
            for model in models or [driver.model or "mock-model"]:
                for name, streaming in ((name, on) for name in names for on in (True, False)):
                    endpoint.scene = Scene(_GREETING)
                    try:
                        async with asyncio.timeout(_SECONDS_A_CHECK):
                            await getattr(_Checks(driver, endpoint, model, streaming), name)()
                    except Exception as error:
                        why = error if isinstance(error, AssertionError) else repr(error)
                        problems.append(f"- {name} ({model}, streaming={streaming}): {why}")
        finally:
            await driver.aclose()
    return problems


def _expect(condition: object, problem: str) -> None:
    if not condition:  # not `assert`, which -O removes
        raise AssertionError(problem)


async def _raises(kind: type[E], attempt: Awaitable[object], what: str) -> E:
    try:
        await attempt
    except kind as error:
        return error
    except Exception as error:
        raise AssertionError(f"{what} should raise {kind.__name__}, not {error!r}") from None
    raise AssertionError(f"{what} should raise {kind.__name__}")


class _Checks:
    def __init__(self, driver: Driver, endpoint: Endpoint, model: str, streaming: bool) -> None:
        self.driver, self.endpoint, self.model, self.streaming = driver, endpoint, model, streaming
        self.profile = driver.profile(model)

    async def ask(
        self, *messages: Message, tools: tuple[ToolSpec, ...] = (), **params: Any
    ) -> tuple[Message, Finish]:
        request = ModelRequest(
            model=self.model,
            messages=messages or (Message.user("Say hello."),),
            tools=tools,
            params=params,  # type: ignore[arg-type]
            streaming=self.streaming,
        )
        draft = ReplyDraft(2**20)
        async for delta in self.driver.stream(request):
            _expect(isinstance(delta, Delta), f"{delta!r} is not a delta")
            _expect(draft.finish is None, f"{delta!r} came after the Finish")
            draft.add(delta)
        if draft.finish is None:
            raise AssertionError("the reply had no Finish")
        return draft.message(()), draft.finish

    async def refuses(self, kind: type[Exception], attempt: Awaitable[object], what: str) -> None:
        before = len(self.endpoint.requests)
        await _raises(kind, attempt, what)
        _expect(len(self.endpoint.requests) == before, f"{what} should not reach the endpoint")

    async def text(self) -> None:
        for reply, finish in await asyncio.gather(self.ask(), self.ask(), self.ask()):
            _expect(reply.text == _GREETING, f"the text was {reply.text!r}")
            _expect(finish.reason == "stop", f"the finish reason was {finish.reason!r}")
            usage, scene = finish.usage, self.endpoint.scene
            _expect(
                (usage.input_tokens, usage.output_tokens)
                == (scene.input_tokens, scene.output_tokens)
                and 0 <= usage.reasoning_tokens <= usage.output_tokens
                and 0 <= usage.cache_write_long_tokens <= usage.cache_write_tokens
                and 0 <= usage.cache_read_tokens <= usage.input_tokens - usage.cache_write_tokens,
                f"the usage was {usage}",
            )
        if counter := self.driver.token_counter:
            _expect(counter(_GREETING) > 0, "the token counter found no tokens")

    async def calls(self) -> None:
        self.endpoint.scene = Scene(call=ToolCall("call_1", "weather", {"city": "Zürich"}))
        reply, finish = await self.ask(tools=_TOOLS)
        made = [(call.name, call.arguments) for call in reply.tool_calls]
        _expect(made == [("weather", {"city": "Zürich"})], f"the calls were {made}")
        _expect(finish.reason == "tool_calls", f"the finish reason was {finish.reason!r}")
        self.endpoint.scene = Scene(_GREETING)
        result = Message.result(reply.tool_calls[0].id, "drizzle")
        await self.ask(Message.user("Weather?"), reply, result, tools=_TOOLS)
        _expect(b"drizzle" in self.endpoint.requests[-1], "the tool's result was not sent")

    async def listing(self) -> None:
        models = await self.driver.list_models()
        _expect(models and all(isinstance(each, str) for each in models), f"it listed {models!r}")

    async def cancelling(self) -> None:
        self.endpoint.scene = Scene(hang=True)
        for wanted in (0, 1):  # before the request is sent, and while its answer is awaited
            before, task = len(self.endpoint.requests), asyncio.ensure_future(self.ask())
            await asyncio.sleep(0)
            while len(self.endpoint.requests) < before + wanted and not task.done():
                await asyncio.sleep(0.001)
            task.cancel()
            await _raises(asyncio.CancelledError, task, "a cancelled call")

    async def orphans(self) -> None:
        attempt = self.ask(Message.user("Hello."), Message.result("nobody", "?"))
        await self.refuses(errors.InvalidTranscript, attempt, "a result with no call")

    async def features(self) -> None:
        profile = self.profile
        strict = (ToolSpec("weather", "Tell the weather.", _SCHEMA, strict=True),)
        features: list[tuple[bool, dict[str, Any]]] = [
            (profile.json_schema, {"json_schema": JsonSchema("place", _SCHEMA, strict=True)}),
            (profile.json_mode, {"json_mode": True}),
            (profile.strict_tools, {"tools": strict}),
            (profile.tool_choice, {"tools": _TOOLS, "force_tool": "weather"}),
            (profile.parallel_tool_calls, {"tools": _TOOLS, "parallel_tool_calls": False}),
            (profile.seed, {"seed": 7}),
            (profile.penalties, {"frequency_penalty": 0.5}),
            (profile.sampling, {"temperature": 0.5}),
            ("low" in profile.efforts, {"reasoning_effort": "low"}),
            ("none" in profile.efforts, {"reasoning_effort": "none"}),
        ]
        for claimed, options in features:
            name = "a strict tool" if options.get("tools") is strict else list(options)[-1]
            if not claimed:
                await self.refuses(errors.UnsupportedParameter, self.ask(**options), name)
                continue
            await self.ask(tools=_TOOLS if "tools" in options else ())
            await self.ask(**options)
            without, with_it = self.endpoint.requests[-2:]
            _expect(without != with_it, f"{name} is claimed, but made no difference to the request")

    async def media(self) -> None:
        data = b"some media bytes.."
        for claimed, part in (
            (self.profile.images, Image(data, "image/png")),
            (self.profile.audio, Audio(data, "wav")),
            (self.profile.documents, Document(data, "application/pdf", "a.pdf")),
        ):
            attempt, name = self.ask(Message.user("Look.", part)), type(part).__name__
            if not claimed:
                await self.refuses(errors.UnsupportedContent, attempt, name)
                continue
            await attempt
            sent = self.endpoint.requests[-1]
            _expect(data in sent or b2a_base64(data).strip() in sent, f"the {name} was not sent")
        await self.refuses(errors.MalformedPart, self.ask(Message.user(Image())), "an empty Image")

    async def errors(self) -> None:
        for status, text, kind, transient in (
            (400, "bad request", errors.ProviderError, None),
            (400, "maximum context length exceeded", errors.ContextExceeded, None),
            (401, "bad key", errors.Unauthenticated, None),
            (403, "forbidden", errors.Unauthenticated, None),
            (404, "no such model", errors.NotFound, None),
            (429, "slow down", errors.RateLimited, "rate_limited"),
            (503, "overloaded", errors.ProviderError, "server_error"),
        ):
            wait = 0.01 if transient else None
            self.endpoint.scene = Scene(text, status=status, retry_after=wait)
            error = await _raises(kind, self.ask(), f"status {status} ({text})")
            found, wanted = (
                (error.status, error.transient, error.retry_after),
                (status, transient, wait),
            )
            _expect(found == wanted, f"status, transient and retry_after: {found}, not {wanted}")

    async def cuts(self) -> None:
        self.endpoint.scene = Scene(_GREETING, cut=True)
        error = await _raises(errors.TransportError, self.ask(), "half a reply")
        _expect(error.transient, "half a reply should be a transient failure")
