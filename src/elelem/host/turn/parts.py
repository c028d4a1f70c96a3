"""What a turn works with."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from elelem.engine import events
from elelem.engine.driver import Driver
from elelem.engine.messages import Message
from elelem.engine.request import Request
from elelem.host.hook_points import HookPoints
from elelem.host.model import ChosenModel
from elelem.host.questions import Questions
from elelem.host.resources import SharedResources
from elelem.host.settings import Settings
from elelem.host.setup_additions import BeforeDone
from elelem.host.store.conversations import Conversation
from elelem.host.turn.saving import TurnSaver
from elelem.host.turn.tool_calls import ToolCalls
from elelem.host.turn.window import Window
from elelem.workspace.paths import Workspace


class TurnParts(Struct, frozen=True, kw_only=True):
    """What a Session lends to a turn.

    `make_request` runs the `before_turn` hooks first. Its argument wraps the driver.
    """

    conversation: Conversation
    saver: TurnSaver
    settings: Settings
    model: ChosenModel
    window: Window
    workspace: Workspace
    resources: SharedResources
    tool_calls: ToolCalls
    questions: Questions
    steering: deque[Message]
    hooks: HookPoints
    before_done: Sequence[BeforeDone]
    make_request: Callable[[Callable[[Driver], Driver]], Awaitable[Request]]
    emit: Callable[[events.Event], None]
