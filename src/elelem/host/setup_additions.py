"""What the plugins' setups add to a Session. A reload makes a new one of these, and swaps it in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from elelem.engine.log import note
from elelem.engine.options import Options
from elelem.host.context_blocks import ContextBlocks
from elelem.host.events import TurnResult
from elelem.host.toolbox import Toolbox

BeforeDone = Callable[[TurnResult], Any]


class SetupAdditions:
    def __init__(self, toolbox: Toolbox) -> None:
        self.toolbox = toolbox
        self.context = ContextBlocks()
        self.instructions: dict[str, str | Callable[[], str]] = {}
        self.options: Options = {}
        self.before_turn: list[Callable[[], object]] = []
        self.before_done: list[BeforeDone] = []
        self.closers: list[Callable[[], object]] = []

    def close(self) -> None:
        while self.closers:
            try:
                self.closers.pop()()
            except Exception as error:
                note("close_failed", str(error), error)
