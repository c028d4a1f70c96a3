"""What the plugins' setups add to a Session. A reload makes a new one of these, and swaps it in."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from inspect import iscoroutine
from typing import Any

from elelem.base.threads import run_blocking
from elelem.engine.errors import ElelemError
from elelem.engine.log import note
from elelem.engine.options import Options
from elelem.host.context_blocks import ContextBlocks
from elelem.host.errors import HostError
from elelem.host.events import TurnResult
from elelem.host.hook_points import HookPoints
from elelem.host.plugin_faults import blame, must_block
from elelem.host.registrations import Registration
from elelem.host.toolbox import Toolbox

BeforeDone = Callable[[TurnResult], Any]


class SetupAdditions:
    def __init__(self, toolbox: Toolbox) -> None:
        self.toolbox = toolbox
        self.hooks = HookPoints()
        self.context = ContextBlocks()
        self.instructions: dict[str, str | Callable[[], str]] = {}
        self.facts: dict[str, Callable[[], str]] = {}
        self.options: Options = {}
        self.before_turn: list[Callable[[], object]] = []
        self.before_done: list[BeforeDone] = []
        self.closers: list[Callable[[], object]] = []
        self.setups: list[Registration] = []  # those that have been run

    def run(self, setups: Iterable[Registration], session: object) -> None:
        for setup in setups:
            try:
                must_block(setup.value(session), f"the setup {setup.name!r}")
            except ElelemError:
                raise
            except (Exception, SystemExit) as error:
                where = blame(error, setup.plugin)
                raise HostError(f"the setup {setup.name!r} failed at {where}") from error
            self.setups.append(setup)

    def close(self) -> None:
        while self.closers:
            try:
                if iscoroutine(closing := self.closers.pop()()):
                    run_blocking(closing)
            except Exception as error:
                note("close_failed", str(error), error)
