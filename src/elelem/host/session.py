"""The one place that adds consent, snapshots and saving to the engine's loop."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from elelem.base.threads import run_blocking
from elelem.engine.capabilities import check_content
from elelem.engine.decisions import Allow, Decision, Deny
from elelem.engine.driver import Driver
from elelem.engine.events import Event, RoundFinished
from elelem.engine.messages import Message, Prompt
from elelem.engine.open_calls import check_decisions
from elelem.engine.request import Request
from elelem.engine.state import new_id
from elelem.engine.state_json import decode
from elelem.engine.tool_context import ToolContext
from elelem.host.access import Approver, Question
from elelem.host.commands import Commands
from elelem.host.consent import Consent
from elelem.host.errors import HostError
from elelem.host.events import ChildEvent, Notice, TurnResult
from elelem.host.extensions import Extensible, close_all
from elelem.host.host import Host
from elelem.host.io import Input, NullInput, NullOutput, Output
from elelem.host.resources import SharedResources
from elelem.host.settings import Settings
from elelem.host.spending import Spending
from elelem.host.store.conversations import Conversation, Conversations
from elelem.host.store.database import Database
from elelem.host.text import one_line
from elelem.host.turn.compaction import estimate
from elelem.host.turn.tool_calls import ToolCalls, refused_by_user
from elelem.host.turn.turn import Turn
from elelem.host.turn.window import Window
from elelem.host.turn.work import Work
from elelem.workspace.paths import Workspace

if TYPE_CHECKING:
    from elelem.host.store.changes import TurnChanges
    from elelem.workspace.shell import Shell

_MAX_DEPTH = 4
_MAX_ARGUMENT_BYTES = 16 << 20


class Session(Extensible):
    """Chat, `ask`, sub-agents, workflows and editors each drive one of these."""

    def __init__(
        self,
        host: Host | None = None,
        conversation: Conversation | None = None,
        *,
        input: Input | Callable[[Commands], Input] | None = None,
        output: Output | None = None,
        parent: Session | None = None,
        root: Path | None = None,
    ) -> None:
        self.gate: ToolCalls = ToolCalls(self)
        super().__init__(self.gate.call)
        self.host: Host = host or Host()
        self.parent, self.id = parent, new_id()
        self.conversation: Conversation = conversation or self.host.conversations.new()
        self.input = input(self.commands) if callable(input) else input or NullInput()
        self.output = output or NullOutput()
        self.steering: deque[Message] = deque()
        self.shared: dict[str, Any] = {}
        self.window: Window = Window(self)
        self._provider: Driver | None = None
        self._own_providers: list[Driver] = []
        self._turn: Turn | None = None
        if parent is None:
            self.settings: Settings = self.host.settings
            self.provider_name: str = self.host.default_provider()
            self.approver: Approver | None = self.input.approve if self.input.interactive else None
            self.spending: Spending = Spending(lambda: self.host.registry.get_service("prices"))
            self.site: SharedResources = SharedResources(
                self.host, lambda text: self.emit(Notice(text, "warning"))
            )
        else:
            self.settings, self.provider_name = parent.settings, parent.provider_name
            self.approver, self.spending = parent.approver, parent.spending
            self.site = parent.site.copy_at(root) if root else parent.site
        self.workspace: Workspace = self.site.workspace
        self.consent: Consent = self.site.consent
        self._owns_site = parent is None or root is not None
        self.output.attach(self)
        if parent is None:
            self.input.attach(self)
        try:
            self._set_up()
        except BaseException:
            self.close()
            raise

    def emit(self, event: Event) -> None:
        self.output.event(event)
        for handler in self._handlers[type(event)]:
            handler(event)
        if self.parent:
            self.parent.emit(ChildEvent(self.id, event))

    # The model.

    @property
    def provider(self) -> Driver:
        """Made at first use. Assign a driver, or call `use`, to switch."""
        if self._provider is None:
            if self.parent:
                return self.parent.provider
            self.use(self.provider_name)
        assert self._provider
        return self._provider

    @provider.setter
    def provider(self, driver: Driver) -> None:
        self._provider = driver

    @property
    def model(self) -> str:
        return self.options.get("model") or self.provider.model or self.provider_name

    def use(self, provider: str | None = None, model: str | None = None) -> None:
        """Switch the provider, the model or both, and keep the conversation."""
        name = provider or self.provider_name
        self._provider, self.provider_name = self.host.driver(name, model), name
        self._own_providers.append(self._provider)

    def system_prompt(self) -> str:
        sections = (s() if callable(s) else s for s in self.instructions.values())
        text = "\n\n".join(filter(None, (self.settings.system_prompt, *sections)))
        return text.encode(errors="replace").decode()  # a path or a flag need not be UTF-8

    def bare_request(self) -> Request:
        """This Session's model with no tools, instructions or saving."""
        effort = self.settings.effort
        return Request(
            self.provider,
            model=self.model,
            reasoning_effort=effort and self.provider.profile(self.model).nearest_effort(effort),
            max_argument_bytes=_MAX_ARGUMENT_BYTES,
            token_counter=estimate,
            around=self.options.get("around"),
            force_final_answer=False,
            max_rounds=sys.maxsize,  # the turn's limits and the window see to these two
            max_context_tokens=sys.maxsize,
        )

    def account(self, round: RoundFinished) -> None:
        self.spending.add(self.provider_name, self.model, round.usage, round.cost)

    # The workspace.

    @property
    def shell(self) -> Shell:
        return self.site.shell

    @property
    def seen(self) -> dict[str, str]:
        """Each file's digest as the agent last saw it. Read this anew for each call."""
        return self.parent.seen if self.parent and not self._owns_site else self.conversation.seen

    @contextmanager
    def recording(self, label: str, turn: str | None = None) -> Iterator[str]:
        """What is changed in here is one turn for `diff` and `undo`. Gives that turn's id."""
        turn = turn or new_id()
        with self.site.recorder.recording(turn, one_line(self.host.redact(label), 80)):
            yield turn

    def changing(self, paths: Sequence[Path] = ()) -> AbstractAsyncContextManager[None]:
        """Within `recording`, wrap whatever may change files."""
        return self.site.recorder.changing(paths)

    # Turns.

    def turn(self, prompt: Prompt) -> str:
        """Take a turn and return the reply. `aturn` tells more."""
        return run_blocking(self.aturn(prompt)).text

    async def aturn(
        self,
        prompt: Prompt,
        *,
        into: Any = None,
        check: str | None = None,
        within: ToolContext | None = None,
    ) -> TurnResult:
        """Take a turn. With no prompt, go on from where the history ends.

        `into` asks for a typed `value`. A sub-agent passes the calling tool's context as `within`,
        so that its calls can wait for approval as its parent's do.
        """
        message = self._message(prompt) if prompt else None
        with self.conversation.held():
            self.conversation.close_open_calls("Not run: the user went on without approving it.")
            self.conversation.state.pop("pending", None)
            if message:
                self.conversation.flags = self._flags_to_keep()
                self.conversation.add(message, starts_turn=True)
            work = Work(self, into=into, check=check, within=within)
            return await self._take(work, message.text if message else "", None)

    @property
    def waiting(self) -> list[Question]:
        """The calls that wait for `adecide`."""
        pause = self.conversation.pause
        return [self.gate.question(call) for call in decode(pause).waiting] if pause else []

    def pending(self, name: str) -> dict[str, str]:
        """Notes on calls that have yet to run. They are saved while the turn waits."""
        if self.parent:
            return self.parent.pending(name)
        notes: dict[str, dict[str, str]] = self.conversation.state.setdefault("pending", {})
        return notes.setdefault(name, {})

    async def adecide(
        self, decisions: Decision | Mapping[str, Decision], *, into: Any = None
    ) -> TurnResult:
        """Decide the waiting calls, all alike or by id, and go on with the turn."""
        expected = self.conversation.pause
        with self.conversation.held():
            pause = self.conversation.pause
            # What the caller saw must be what is decided, not a later pause of the same turn.
            if not pause or not expected or decode(pause).pause_id != decode(expected).pause_id:
                raise HostError(f"nothing is waiting in conversation {self.conversation.id}")
            if not isinstance(decisions, Mapping):
                decisions = {call.id: decisions for call in decode(pause).waiting}
            check_decisions(decode(pause).waiting, decisions)
            for call in decode(pause).waiting:
                if isinstance(decisions[call.id], Allow):
                    self.conversation.check_keys_of(call)
            worded = {
                id: refused_by_user(d.reason) if isinstance(d, Deny) else d
                for id, d in decisions.items()
            }
            return await self._take(Work(self, into=into), "", worded)

    def steer(self, prompt: Prompt) -> None:
        """Add a message at the turn's next round. Any thread may call this."""
        self.steering.append(self._message(prompt))

    def cancel(self) -> bool:
        """Stop the running turn, which returns as `interrupted`. Any thread may call this."""
        if turn := self._turn:
            turn.cancel()
        return turn is not None

    async def compact(self, focus: str = "") -> None:
        """Replace the history with a summary of it."""
        with self.conversation.held():
            self.conversation.close_open_calls()
            self.window.measure(self.conversation.messages)
            await self.window.make_room(self.conversation.messages, focus=focus, everything=True)

    def undo(self) -> tuple[Message | None, TurnChanges | None]:
        """Take back the last turn, files and messages. Gives its prompt and what was restored."""
        with self.conversation.held():
            undone = self.host.changes.undo(self.conversation.turn_id)
            prompt = self.conversation.rewind()
        self.window.measure(self.conversation.messages)
        return prompt, undone

    def switch(self, conversation: Conversation | None = None) -> None:
        """Go to another conversation, or to a new one."""
        self.conversation = conversation or self.host.conversations.new()
        self.workspace.cwd = self.workspace.root
        self.window.measure(self.conversation.messages)

    def child(
        self,
        *,
        root: Path | None = None,
        tools: Collection[str] | None = None,
        history: Sequence[Message] = (),
    ) -> Session:
        """A sub-agent with a fresh, unsaved conversation, under the same rules.

        With a `root` it works there, and `undo` does not cover it. `tools` narrows its tools.
        """
        depth, ancestor = 1, self.parent
        while ancestor:
            depth, ancestor = depth + 1, ancestor.parent
        if depth > _MAX_DEPTH:
            raise HostError(f"sub-agents may nest only {_MAX_DEPTH} deep; do this part yourself")
        conversation = Conversations(Database(None), self.host.root, self.host.redact).new()
        for message in history:
            conversation.add(message)
        child = Session(self.host, conversation, input=self.input, parent=self, root=root)
        if tools is not None:
            kept = {child.toolbox.real_name(name) for name in tools}
            child.toolbox.narrow(kept)
        if self.toolbox.narrowed_to is not None:
            child.toolbox.narrow(self.toolbox.narrowed_to)
        return child

    def reload(self) -> None:
        """Load the settings and plugins again. If anything fails, what was working stays."""
        grants = _sandbox_of(self.settings)
        with self.host.reloading(), self._afresh():
            self.settings = replace(self.host.settings, effort=self.settings.effort)
            self._set_up()
        if _sandbox_of(self.settings) != grants:
            self.emit(Notice("The sandbox keeps its old settings until you restart.", "warning"))

    def close(self) -> None:
        run_blocking(self.aclose())

    async def aclose(self) -> None:
        close_all(self._closers)
        if self._owns_site:
            self.site.close()
        while self._own_providers:
            await self._own_providers.pop().aclose()
        if self.parent:
            self.conversation.close_storage()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    async def _take(
        self, work: Work, prompt: str, decisions: Mapping[str, Decision] | None
    ) -> TurnResult:
        self._turn = Turn(self, work)
        try:
            return await self._turn.take(prompt, decisions)
        finally:
            self._turn = None

    def _message(self, prompt: Prompt) -> Message:
        if not isinstance(prompt, Message):
            prompt = Message.user(*prompt if isinstance(prompt, list | tuple) else [prompt])
        check_content(self.model, self.provider.profile(self.model), [prompt])
        return prompt

    def _flags_to_keep(self) -> dict[str, Any]:
        """What `approve` needs to go on as this process would have."""
        flags = {k: v for k, v in self.host.flags.items() if k not in ("latest", "resume", "json")}
        plugins = {each.source: each.digest for each in self.host.plugins if each.origin == "flag"}
        now = {"provider": self.provider_name, "model": self.model, "plugins": plugins}
        return flags | now | {"add_dirs": [str(folder) for folder in self.workspace.extra_dirs]}

    def _set_up(self) -> None:
        self._run_setups(self.host.registry)
        if self._owns_site:
            self.site.configure(self.settings, self.toolbox)
        if self.parent is None:
            for text in self.consent.misspelt([entry.tool.name for entry in self.toolbox]):
                self.emit(Notice(text, "warning"))


def _sandbox_of(settings: Settings) -> object:
    return settings.network, settings.add_dirs, settings.shell.sandbox, settings.shell.pass_env
