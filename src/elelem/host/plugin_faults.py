"""Saying where a plugin's code went wrong."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from types import AsyncGeneratorType, CoroutineType, GeneratorType

from elelem.engine.hooks import call_hook
from elelem.host.errors import HostError


def must_block(returned: object, what: str) -> None:
    """Otherwise an async function, or one that yields, would do nothing and say nothing."""
    must_not_yield(returned, what)
    if isinstance(returned, CoroutineType):
        code = returned.cr_code
        returned.close()
        raise HostError(
            f"{what} ({code.co_filename}:{code.co_firstlineno}) must be a plain def; "
            "give async work to session.before_turn"
        )


def must_not_yield(returned: object, what: str) -> None:
    if isinstance(returned, GeneratorType | AsyncGeneratorType):
        raise HostError(
            f"{what} ({returned.__name__}) uses yield, so it would never run; remove that"
        )


async def call_plugin_hook(name: str, hook: Callable[..., object], *arguments: object) -> object:
    returned = await call_hook(name, hook, *arguments)
    must_not_yield(returned, f"the {name} hook")
    return returned


def blame(error: BaseException, source: str) -> str:
    """`file:line: what went wrong`, at the deepest line that is the plugin's own."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno or 1}: SyntaxError: {error.msg}"
    places = [(file, line) for file, line in _frames(error) if not file.startswith("<")]
    files = [file for file, _ in places]
    culprit = source if source in files else next(filter(_is_foreign, files), None)
    own = [place for place in places if place[0] == culprit]
    where = "{}:{}".format(*own[-1]) if own else source
    what = str(error) if isinstance(error, HostError) else f"{type(error).__name__}: {error}"
    return f"{where}: {what}"


def _is_foreign(file: str) -> bool:
    """Neither elelem's nor the standard library's."""
    standard = file.startswith(os.path.dirname(os.__file__)) and "site-packages" not in file
    return not standard and not Path(file).is_relative_to(Path(__file__).parents[1])


def _frames(error: BaseException) -> Iterator[tuple[str, int]]:
    trace = error.__traceback__
    while trace:
        yield trace.tb_frame.f_code.co_filename, trace.tb_lineno
        trace = trace.tb_next
