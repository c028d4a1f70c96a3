"""What the search asks of a model: to finish a reply, and to say how oddly a text reads."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing

from msgspec import Struct

from elelem.engine.driver import Driver, Generation, ModelRequest
from elelem.engine.events import TextDelta
from elelem.engine.messages import Message


class Sample(Struct, frozen=True):
    prompt: str
    opening: str
    stop: Sequence[str]
    max_tokens: int
    temperature: float
    seed: int


class SmallModel(Struct, frozen=True):
    """`surprises(before, text)` gives minus the log of the probability of each token of `text`."""

    complete: Callable[[Sample], Awaitable[str]]
    surprises: Callable[[str, str], Awaitable[list[float]]]


async def complete(driver: Driver, sample: Sample) -> str:
    """What follows the opening, which the server may send back with it."""
    params: Generation = {
        "temperature": sample.temperature,
        "seed": sample.seed,
        "stop": sample.stop,
        "max_output_tokens": sample.max_tokens,
        "extra": {"continue_final_message": True, "add_generation_prompt": False},
    }
    messages = Message.user(sample.prompt), Message.assistant(sample.opening)
    request = ModelRequest(model=driver.model or "", messages=messages, params=params)
    async with aclosing(driver.stream(request)) as deltas:
        text = "".join([delta.text async for delta in deltas if isinstance(delta, TextDelta)])
    return text.removeprefix(sample.opening)
