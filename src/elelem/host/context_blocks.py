"""Named blocks of context. They cost no tokens until the model or the user asks for one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, Self

from elelem.engine.errors import ToolError

Detail = Literal["overview", "table", "full"]
_SUFFIXES: dict[str, Detail] = {"_OVERVIEW": "overview", "": "table", "_FULL": "full"}


class ContextBlocks:
    def __init__(self) -> None:
        self._blocks: dict[str, Callable[[], str]] = {}

    def add(self, name: str, render: Callable[[], str]) -> Self:
        self._blocks[name.upper()] = render
        return self

    def add_family(self, name: str, render: Callable[[Detail], str]) -> Self:
        """One subject at three resolutions: NAME_OVERVIEW, NAME and NAME_FULL."""
        for suffix, detail in _SUFFIXES.items():
            self.add(name + suffix, partial(render, detail))
        return self

    def render(self, name: str) -> str:
        render = self._blocks.get(name.strip().upper())
        if render is None:
            raise ToolError(f"There is no context {name!r}. The names are: {', '.join(self)}.")
        return render()

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._blocks))
