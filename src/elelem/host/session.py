"""The one place that adds consent, snapshots and saving to the engine's loop."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from msgspec.structs import replace

from elelem.base.secrets import missing_key
from elelem.base.threads import run_blocking
from elelem.engine.capabilities import check_content
from elelem.engine.decisions import Decision
from elelem.engine.driver import Driver
from elelem.engine.events import Event
from elelem.engine.messages import Message, Prompt
from elelem.engine.options import Options
from elelem.engine.request import Request
from elelem.engine.state import new_id
from elelem.engine.tool_context import ToolContext
from elelem.engine.tool_execution import NOT_RUN
from elelem.host import facts, saved_flags
from elelem.host.access import Access, Approver, Question, UserAnswer
from elelem.host.consent import Consent, Mode, Verdict
from elelem.host.context_blocks import ContextBlocks
from elelem.host.errors import HostError
from elelem.host.events import ChildEvent, Notice, TurnResult
from elelem.host.hook_points import HookPoints
from elelem.host.host import Host
from elelem.host.io import Input, Output, as_input, as_output
from elelem.host.listeners import Listeners
from elelem.host.model import ChosenModel
from elelem.host.outgoing import with_texts
from elelem.host.plugin_faults import call_plugin_hook
from elelem.host.questions import Questions
from elelem.host.recovery.left_out import LeftOut
from elelem.host.resources import SharedResources
from elelem.host.rule_changes import RuleChanges
from elelem.host.settings import Settings
from elelem.host.setup_additions import BeforeDone, SetupAdditions
from elelem.host.slash_commands import Commands
from elelem.host.spending import Spending
from elelem.host.store.conversations import Conversation, Conversations
from elelem.host.store.database import Database
from elelem.host.toolbox import Toolbox
from elelem.host.turn.parts import TurnParts
from elelem.host.turn.recorder import Recording
from elelem.host.turn.saving import TurnSaver
from elelem.host.turn.tool_calls import ToolCalls, running_call
from elelem.host.turn.turn import Decisions, RunningTurn
from elelem.host.turn.waiting_calls import WaitingCalls
from elelem.host.turn.window import Window
from elelem.workspace.change import Change
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import Workspace
from elelem.workspace.shell import Shell

if TYPE_CHECKING:
    from elelem.host.rewinding.rewinder import Rewinder
    from elelem.host.rules_in_force import RulesInForce
    from elelem.host.store.changes import TurnChanges
    from elelem.host.turn.check import TurnCheck
    from elelem.workspace.network.gatekeeper import Gatekeeper

E = TypeVar("E", bound=Event)
_MAX_DEPTH = 4


class Session:
    """An agent at work on one conversation, with tools, consent, snapshots and saving.

    Chat, `ask`, sub-agents, workflows and editors each drive one of these.
    """

    # A reload replaces these two together.
    _tool_calls: ToolCalls
    _additions: SetupAdditions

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
        self.host: Host = host or Host()
        self.parent, self.id = parent, new_id()
        self._top: Session = parent._top if parent else self
        self.settings: Settings = parent.settings if parent else self.host.settings
        self.conversation: Conversation = conversation or self.host.conversations.new()
        self.commands, self.output = Commands(), as_output(output)
        self.input = as_input(input(self.commands) if callable(input) else input)
        self.steering: deque[Message] = deque()
        self.shared: dict[str, Any] = {}
        self.check_patience: float | None = None  # seconds of silence that end the first check
        self._listeners, self._rule_changes = Listeners(), RuleChanges()
        self._turn: RunningTurn | None = None
        self._choose_model()
        self._choose_folder(root)
        self._find_the_user()
        self._clear_additions()
        self.output.attach(self)
        if parent is None:
            self.input.attach(self)
        try:
            self._run_setups()
        except BaseException:
            self.close()
            raise

    def _choose_model(self) -> None:
        host, parent = self.host, self.parent
        self._model: ChosenModel = ChosenModel(
            parent.provider_name if parent else host.default_provider(),
            make_driver=host.driver,
            settings=lambda: self.settings,
            options=lambda: self.options,
            spending=Spending(
                lambda: host.registry.get_service("prices"), parent.spending if parent else None
            ),
            redact=host.redact,
            emit=self.emit,
            parent=parent._model if parent else None,
        )
        self.window = Window(self._model, lambda: self.conversation, self.emit, lambda: self.hooks)
        self._model.resume(self.conversation, host.default_model)

    def _choose_folder(self, root: Path | None) -> None:
        """A sub-agent shares its parent's sandbox, but has a current folder of its own."""
        parent = self.parent
        self._owns_resources = parent is None or root is not None
        self._resources: SharedResources
        if parent is None:
            self._resources = SharedResources(self.host, self.settings, self.emit)
            self._resources.owner = lambda: self.conversation.id
        else:
            self._resources = parent._resources.copy_at(root) if root else parent._resources
        if parent and not root:
            self.workspace: Workspace = parent.workspace.fork()
            self.shell: Shell = parent.shell.fork(self.workspace)
            self._consent: Consent = parent._consent.fork(self.workspace)
        else:
            self.workspace, self.shell = self._resources.workspace, self._resources.shell
            inherited = parent._consent if parent else None
            self._consent = Consent(self.settings, self.workspace, inherited)
        self.output_keeper = self._resources.output_keeper  # for the toolkit

    def _find_the_user(self) -> None:
        is_there = self.input.interactive
        own_approver = self.input.approve if is_there else None
        self.questions: Questions = Questions(
            self._top.emit,
            self._resources.recorder,
            self.parent.approver if self.parent else own_approver,
            self.input.read if is_there else None,
        )
        self.shell.gatekeeper = self._gatekeeper

    def _gatekeeper(self) -> Gatekeeper:
        from elelem.host.network_consent import NetworkConsent

        refusals = self._resources.refused_hosts
        return NetworkConsent(self._consent, self.questions, running_call.get(), refusals)

    # What setups add.

    @property
    def toolbox(self) -> Toolbox:
        """The tools, and the hooks around them."""
        return self._additions.toolbox

    @property
    def hooks(self) -> HookPoints:
        """Hooks before a prompt and around a compaction, and notes for the model."""
        return self._additions.hooks

    @property
    def context(self) -> ContextBlocks:
        """Named blocks of context, which cost no tokens until they are asked for."""
        return self._additions.context

    @property
    def instructions(self) -> dict[str, str | Callable[[], str]]:
        """The system prompt's sections by name: text, or a function that is called each turn."""
        return self._additions.instructions

    @property
    def facts(self) -> dict[str, Callable[[], str]]:
        """Sentences for the system prompt. When one changes, the model is told in a note."""
        return self._additions.facts

    @property
    def options(self) -> Options:
        """Request options that override the Session's own."""
        return self._additions.options

    def on(self, kind: type[E], handler: Callable[[E], object]) -> Self:
        """Call a blocking handler for each such event, or for all if `kind` is `Event`.

        One that is added outside a setup outlives a reload.
        """
        self._listeners.add(kind, handler)
        return self

    def emit(self, event: Event) -> None:
        """Announce an event to the Output, the handlers and any parent."""
        self.output.event(event)
        self._listeners.tell(event)
        if self.parent:
            self.parent.emit(ChildEvent(self.id, event))

    def before_turn(self, hook: Callable[[], object]) -> Self:
        """Await a blocking or async hook before each turn reads the tools and instructions."""
        self._additions.before_turn.append(hook)
        return self

    def before_done(self, hook: BeforeDone) -> Self:
        """Await `hook(result)` when the model is done. Text that it returns goes to the model."""
        self._additions.before_done.append(hook)
        return self

    def on_close(self, hook: Callable[[], object]) -> Self:
        """Call this when the Session ends, or a reload replaces what this setup added."""
        self._additions.closers.append(hook)
        return self

    # The model.

    @property
    def provider(self) -> Driver:
        """The driver, made at first use. Assign another, or call `use`, to switch."""
        return self._model.driver

    @provider.setter
    def provider(self, driver: Driver) -> None:
        self._model.driver = driver

    @property
    def provider_name(self) -> str:
        """The provider's name, by which rounds are priced."""
        return self._model.provider_name

    @provider_name.setter
    def provider_name(self, name: str) -> None:
        self._model.provider_name = name

    @property
    def model(self) -> str:
        """The model's id."""
        return self._model.id

    @property
    def spending(self) -> Spending:
        """The `usage` and `cost` so far, sub-agents' included."""
        return self._model.spending

    def use(self, provider: str | None = None, model: str | None = None) -> None:
        """Switch the provider, the model or both, and keep the conversation."""
        self._model.use(provider or self.provider_name, model)
        self._run_setups(anew=False)

    def system_prompt(self) -> str:
        """The instructions as they are now, joined."""
        at_first = facts.as_at_first(self.facts, self.conversation)
        sections = (s() if callable(s) else s for s in self.instructions.values())
        text = "\n\n".join(filter(None, (self.settings.system_prompt, *sections, at_first)))
        return text.encode(errors="replace").decode()  # a path or a flag need not be UTF-8

    # Consent and questions.

    @property
    def mode(self) -> Mode:
        """`"ask"`, `"edits"`, `"yes"` or `"plan"`. The flags set it, and it can be assigned."""
        return self._consent.mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        self._consent.mode = mode

    @property
    def permissions(self) -> RulesInForce:
        """The rules with where each came from, and ways to add and remove them."""
        from elelem.host.rules_in_force import RulesInForce

        top = self._top
        return RulesInForce(
            top.host,
            top.host.settings,
            top.shell,
            top._consent,
            top._rule_changes,
            top.toolbox,
            top._take_up_rules,
        )

    def judge(self, tool: str, access: Access) -> Verdict:
        """What the rules and the mode make of such a call: `"allow"`, `"ask"` or a `Deny`."""
        return self._consent.judge(tool, access, attended=self.approver is not None)

    @property
    def approver(self) -> Approver | None:
        """Who answers yes or no. It can be assigned. With none, a turn ends as `waiting`."""
        return self.questions.approver

    @approver.setter
    def approver(self, approver: Approver | None) -> None:
        self.questions.approver = approver

    async def ask(self, question: Question) -> UserAnswer | None:
        """Put a question to the user, and announce it. None if nobody answers."""
        return await self.questions.ask(question)

    @property
    def waiting(self) -> list[Question]:
        """The calls that wait for `adecide`."""
        return self._waiting_calls().questions()

    # The workspace.

    @property
    def seen(self) -> dict[str, str]:
        """Each file's digest as the agent last saw it. Read this anew for each call."""
        if self.workspace.seen is not None:
            return self.workspace.seen
        return (
            self.parent.seen if self.parent and not self._owns_resources else self.conversation.seen
        )

    def recording(self, label: str, turn: str | None = None) -> Recording:
        """What changes under this `with` or `async with` is one turn for `diff` and `undo`."""
        return self._resources.recording(label, turn or new_id())

    def changing(
        self, paths: Sequence[Path] = (), *, scan: bool = True
    ) -> AbstractAsyncContextManager[None]:
        """Within `recording`, wrap whatever may change files.

        Without `scan` it is quicker, but covers only `paths`, `writing` and this Session's shell.
        """
        whole = (self.workspace.root / path for path in paths)
        real = [Path(os.path.realpath(path.parent), path.name) for path in whole]
        return self._resources.recorder.changing(real, scan=scan)

    def writing(self, change: Change) -> AbstractContextManager[None]:
        """Within `changing`, wrap the write of a planned change, so that just that is recorded."""
        return self._resources.recorder.writing(change)

    async def without_secrets(self, command: str, output: str) -> str:
        """What a command of the user's own printed, made fit for the model."""
        return await self._resources.secrets.for_the_users_command(command, output)

    def shell_in(self, copy: Path) -> AbstractAsyncContextManager[Shell]:
        """A shell for a private copy of the project, under this Session's rules and grants."""
        return self._resources.shell_in(copy)

    # Turns.

    @property
    def check(self) -> str | None:
        """The command that a turn must pass, by the flags, the conversation or the settings."""
        return self._flagged_check or self.settings.check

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
        message = await self.hooks.admit(self._message(prompt)) if prompt else None
        await self.conversation.owner.database.until_unlocked()
        with self.conversation.held():
            self.drop_waiting("Not run: the user went on without approving it.")
            self._tell_of_moved_files()
            facts.tell_of_changes(self.facts, self.conversation)
            if message:
                self.conversation.flags = self._flags_to_keep()
                self.conversation.add(message, starts_turn=True)
            return await self._take(message, None, into=into, check=check, within=within)

    async def adecide(
        self, decisions: Decision | Mapping[str, Decision] | None = None, *, into: Any = None
    ) -> TurnResult:
        """Decide the waiting calls, all alike, by id or by asking the approver, and go on."""
        waiting = self._waiting_calls()
        given = await waiting.put_to_the_user() if decisions is None else decisions
        await self.conversation.owner.database.until_unlocked()
        with self.conversation.held():
            return await self._take(None, waiting.decide(given), into=into)

    def drop_waiting(self, why: str = NOT_RUN) -> None:
        """Withdraw the questions that wait, and tell the model `why` their calls never ran."""
        self._waiting_calls().withdraw()
        self.conversation.close_open_calls(why)
        self.conversation.state.pop("pending", None)

    def steer(self, prompt: Prompt) -> None:
        """Add a message at the turn's next round. Any thread may call this."""
        self.steering.append(self._message(prompt))

    def cancel(self) -> bool:
        """Stop the running turn, which returns as `interrupted`. Any thread may call this."""
        if turn := self._turn:
            turn.cancel()
        return turn is not None

    def block(self, reason: str) -> None:
        """From a tool: end the running turn as `blocked`, with no further call or request."""
        if self._turn is None:
            raise HostError("no turn is running, so there is none to end as blocked")
        self._tool_calls.blocked = reason

    async def prepare(self) -> None:
        """Run the `before_turn` hooks, as each turn does."""
        self._run_setups(anew=False)
        for hook in self._additions.before_turn:
            await call_plugin_hook("before_turn", hook)

    # The conversation.

    async def compact(self, focus: str = "") -> None:
        """Replace the history with a summary of it."""
        with (conversation := self.conversation).held():
            self.drop_waiting()
            left_out = LeftOut(conversation, self._model, self.emit, in_turn=False)
            whole, window = conversation.messages, self.window
            conversation.rewrite(await left_out.compacted(window, whole, focus, everything=True))
            await self.hooks.compacted(is_manual=True)

    def undo(self) -> tuple[Message | None, TurnChanges | None]:
        """Take back the last turn, files and messages. Gives its prompt and what was restored."""
        with self._rewinding() as rewinder:
            for move in rewinder.plan_undo(1):
                return move.prompt, rewinder.make(move).changes
        return None, None

    def redo(self) -> tuple[Message | None, TurnChanges | None]:
        """Bring back the turn that was taken back last. Gives its prompt and what was changed."""
        with self._rewinding() as rewinder:
            move = rewinder.next_redo()
            return (move.prompt, rewinder.make(move).changes) if move else (None, None)

    def rewind(
        self, number: int, scope: Literal["both", "files", "conversation"] = "both"
    ) -> list[TurnChanges]:
        """Go back to just before that prompt, counting from 1. Gives what was restored.

        It goes turn by turn, so after an error the later turns may have been taken back.
        """
        with self._rewinding() as rewinder:
            moved = [rewinder.make(move) for move in rewinder.plan_rewind(number, scope)]
        return [each.changes for each in moved if each.changes]

    def fork(self) -> None:
        """Go on in a copy of the conversation, and leave the original as it is."""
        self.conversation = self.conversation.fork()
        self.window.measure(self.conversation.messages)

    def switch(self, conversation: Conversation | None = None) -> None:
        """Go to another conversation, with the model that it had, or to a new one."""
        self.conversation = conversation or self.host.conversations.new()
        self.workspace.cwd = self.workspace.root
        self._model.resume(self.conversation, self.host.default_model)
        self.window.measure(self.conversation.messages)

    # Sub-agents, reloading and the end.

    def child(
        self,
        *,
        root: Path | None = None,
        tools: Collection[str] | None = None,
        history: Sequence[Message] = (),
        yes: bool = False,
    ) -> Session:
        """A sub-agent with a fresh, unsaved conversation, under the same rules.

        With a `root` it works there, and `undo` does not cover it. `tools` narrows its tools.
        `yes` is --yes for the sub-agent alone; it does not lift plan mode.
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
        if yes:
            child.mode = "yes"
        if tools is not None:
            child.toolbox.narrow({child.toolbox.real_name(name) for name in tools})
        if self.toolbox.narrowed_to is not None:
            child.toolbox.narrow(self.toolbox.narrowed_to)
        return child

    def reload(self) -> None:
        """Load the settings and plugins again. If anything fails, what was working stays."""
        settings, tool_calls, additions = self.settings, self._tool_calls, self._additions
        with self.host.reloading():
            commands = self.commands.swap(Commands())
            self.settings = self._rule_changes.over(
                replace(self.host.settings, effort=settings.effort)
            )
            self._clear_additions()
            try:
                self._run_setups()
            except BaseException:
                self._additions.close()
                self.settings, self._tool_calls, self._additions = settings, tool_calls, additions
                self.commands.swap(commands)
                raise
        additions.close()
        if self.settings.sandbox_grants != settings.sandbox_grants:
            self._warn("The sandbox keeps its old settings until you restart.")

    def close(self) -> None:
        """Run the `on_close` hooks, and end the commands and connections that the Session holds."""
        run_blocking(self.aclose())

    async def aclose(self) -> None:
        """`close`, in an event loop."""
        if self.parent:  # its conversation is not saved, so nobody can answer later
            self._waiting_calls().withdraw()
        self._additions.close()
        if self._owns_resources:
            self._resources.close()
        await self._model.aclose()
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
        self,
        prompt: Message | None,
        decisions: Decisions,
        *,
        into: Any,
        check: str | None = None,
        within: ToolContext | None = None,
    ) -> TurnResult:
        state = self.conversation.state
        if check:  # for `adecide`, should the turn wait
            state.setdefault("pending", {})["check"] = {"command": check}
        check = check or state.get("pending", {}).get("check", {}).get("command")
        if self.parent is None:
            check = check or self.check
            saved = self.workspace.root / state.get("cwd", ".")
            self.workspace.cwd = saved if saved.is_dir() else self.workspace.root
        parts = TurnParts(
            conversation=self.conversation,
            saver=TurnSaver(self.conversation),
            settings=self.settings,
            model=self._model,
            window=self.window,
            workspace=self.workspace,
            resources=self._resources,
            tool_calls=self._tool_calls,
            questions=self.questions,
            steering=self.steering,
            hooks=self.hooks,
            before_done=self._additions.before_done,
            make_request=self._make_request,
            emit=self.emit,
        )
        checker = self._checker(check, parts, within) if check else None
        self._turn = RunningTurn(parts, check=checker, into=into, within=within)
        try:
            return await self._turn.take(prompt, decisions)
        finally:
            self._turn = None

    def _rewinding(self) -> AbstractContextManager[Rewinder]:
        from elelem.host.rewinding.rewinder import rewinding

        return rewinding(self.host, self.conversation, self.drop_waiting, self.window)

    def _tell_of_moved_files(self) -> None:
        if self.parent is None and self.conversation.has_begun:
            from elelem.host.rewinding.notes import tell_the_model

            try:
                tell_the_model(self.conversation, self.host.changes, self.workspace.root)
            except (HostError, WorkspaceError) as error:
                self._warn(f"The model is not told of any undo or redo: {error}")

    def _checker(self, command: str, parts: TurnParts, within: ToolContext | None) -> TurnCheck:
        from elelem.host.rewinding.baselines import catch_up
        from elelem.host.store.baselines import StoredBaseline
        from elelem.host.turn.check import TurnCheck

        stored = StoredBaseline(self.conversation)
        if within:  # after a pause this sub-agent is made anew, and must find its baseline
            stored = StoredBaseline(self._top.conversation, within.idempotency_key)
        catch_up(stored, self.host.changes)
        return TurnCheck(
            command,
            parts,
            stored,
            read_only=lambda: self.mode == "plan",
            patience=lambda: self.check_patience,
        )

    @property
    def _flagged_check(self) -> str | None:
        """The one that --check names now, or else the last that it named in this conversation."""
        return self.host.flags.get("check") or self.conversation.flags.get("check")

    async def _make_request(self, wrap: Callable[[Driver], Driver]) -> Request:
        await self.prepare()
        system = self.system_prompt()
        self.window.measure_preface(system, self.toolbox)
        return self._model.bare_request(wrap).replace(system=system).replace(**self.options)

    def _message(self, prompt: Prompt) -> Message:
        if not isinstance(prompt, Message):
            prompt = Message.user(*prompt if isinstance(prompt, list | tuple) else [prompt])
        check_content(self.model, self._model.profile, [prompt])
        return with_texts(prompt, self._resources.secrets.for_a_prompt)

    def _waiting_calls(self) -> WaitingCalls:
        if self.conversation.pause and missing_key(self.conversation.pause):
            self._resources.secrets.survey()  # it may be a file's
            self.conversation.reread_pause()
        return WaitingCalls(self.conversation, self._tool_calls, self.questions)

    def _notes_on_calls(self, name: str) -> dict[str, str]:
        """A sub-agent's are kept with its parent's, which are saved while the turn waits."""
        notes: dict[str, dict[str, str]] = self._top.conversation.state.setdefault("pending", {})
        return notes.setdefault(name, {})

    def _flags_to_keep(self) -> dict[str, Any]:
        """What `approve` needs to go on as this process would have."""
        flags = saved_flags.lasting(self.host.flags)
        if check := self._flagged_check:
            flags["check"] = check
        return flags | {
            "provider": self.provider_name,
            "model": self.model,
            "has_own_driver": self._model.has_own_driver,
            "plugins": {p.source: p.digest for p in self.host.plugins if p.origin == "flag"},
            "add_dirs": [str(folder) for folder in self.workspace.extra_dirs],
        }

    def _clear_additions(self) -> None:
        self._tool_calls = ToolCalls(
            workspace=self.workspace,
            consent=self._consent,
            questions=self.questions,
            resources=self._resources,
            notes=self._notes_on_calls,
            room=lambda: self.window.result_room,
            emit=self.emit,
        )
        self._additions = SetupAdditions(self._tool_calls.toolbox)

    def _run_setups(self, *, anew: bool = True) -> None:
        """Without `anew`, only those of a provider's package that has been loaded since."""
        registered = self.host.registry.registered("setup").values()
        setups = [each for each in registered if each not in self._additions.setups]
        if not anew and (not setups or self._listeners.in_setups):
            return
        with self._listeners.running_setups(anew=anew):
            self._additions.run(setups, self)
        for text in () if self.parent else self.toolbox.take_warnings():
            self._warn(text)
        if self._owns_resources:
            self._consent.configure(self.settings, self.toolbox)
            self._resources.protect_linked_config()
            self._resources.secrets.look_around()
        if self.parent is None:
            self._consent.refuse_idle_rules([entry.tool.name for entry in self.toolbox])

    def _take_up_rules(self) -> None:
        self.settings = self._rule_changes.over(self.settings)
        self._resources.repair()
        self._consent.configure(self.settings, self.toolbox)
        self._resources.protect_linked_config()

    def _warn(self, text: str) -> None:
        self.emit(Notice(text, "warning"))
