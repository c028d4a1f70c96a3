"""A sub-agent's live row: its label, its time, and what it is doing now."""

import time

from elelem import events
from elelem.chat.screen import Screen
from elelem.host.events import TaskStarted
from elelem.host.io import gist
from elelem.host.text import one_line


class TaskRow:
    def __init__(self, started: TaskStarted) -> None:
        self.label, self.call_id = started.label, started.call_id
        self.is_alone = started.together == 1
        self.is_asking = False
        self._doing, self._began = "thinking", time.monotonic()

    @property
    def time(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"

    def hear(self, event: events.Event) -> None:
        match event:
            case events.RoundStarted():
                self._doing = "thinking"
            case events.TextDelta():
                self._doing = "writing"
            case events.Retrying():
                self._doing = "waiting to try again"
            case events.ToolStarted(call):
                self._doing = f"{one_line(call.name, 60)} {gist(call.arguments)}"

    def row(self, screen: Screen) -> str:
        doing = "waiting for you" if self.is_asking else self._doing
        return screen.paint(screen.fit(f"  {self.label} · {self.time} · {doing}"), "cyan")
