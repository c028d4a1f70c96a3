"""The way that every tool call takes: hooks, then consent, then the recorder, then the tool."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any
from zlib import crc32

import msgspec
from msgspec.structs import replace

from elelem.engine.decisions import Allow, Answer, Ask, Deny
from elelem.engine.errors import ToolError
from elelem.engine.events import Event, ToolFinished, ToolStarted
from elelem.engine.messages import ToolCall, ToolResult
from elelem.engine.state import CallState, RunState, new_id
from elelem.engine.tool_context import ToolContext
from elelem.engine.tool_execution import failed, result_of_exception, value_of
from elelem.engine.tools import Tool, ToolSet
from elelem.host.access import Access, Question, UserAnswer
from elelem.host.consent import Consent, Verdict
from elelem.host.errors import HostError
from elelem.host.questions import Questions
from elelem.host.resources import SharedResources
from elelem.host.toolbox import EditableResult, Toolbox, ToolEntry
from elelem.host.turn.long_results import fitted, result_room
from elelem.host.turn.looks import Looks
from elelem.host.turn.tool_hooks import Advice, advice_of, finished, said
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import Workspace

_ONE_PATH_TOOLS = ("read", "write", "edit", "list", "cd")
_BLOCKED = "Not run: the turn had ended as blocked."
running_call: ContextVar[ToolCall | None] = ContextVar("running_call", default=None)


class ToolCalls:
    """A toolbox, and the only way to run what is in it.

    `notes(name)` is a dict for facts about calls that have yet to run, which is saved with a pause.
    """

    def __init__(
        self,
        *,
        workspace: Workspace,
        consent: Consent,
        questions: Questions,
        resources: SharedResources,
        notes: Callable[[str], dict[str, str]],
        emit: Callable[[Event], None],
        room: Callable[[], int | None],
    ) -> None:
        self.toolbox = Toolbox(self._call_for_a_plugin)
        self._workspace, self._consent, self._questions = workspace, consent, questions
        self._resources, self._notes, self._emit, self._room = resources, notes, emit, room
        self._revision = -1
        self._tools: tuple[Tool, ...] = ()
        self.looks = Looks(emit)
        self._allowed_to_plan: set[str] = set()
        self.something_waits = False
        self.blocked: str | None = None  # why the running turn is to end

    def tools(self) -> tuple[Tool, ...]:
        """The toolbox for the engine, each tool wrapped so that it cannot go around consent."""
        toolbox = self.toolbox
        if self._revision != toolbox.revision:
            self._revision = toolbox.revision
            self._tools = tuple(
                replace(
                    entry.tool,
                    bind=lambda arguments, context: partial(self._execute_for_the_model, context),
                    sequential=not entry.parallel,
                    needs_approval=False,
                    aliases=toolbox.aliases(entry.tool.name),
                )
                for entry in toolbox
            )
        return self._tools

    async def review(
        self, asked: ToolCall, *, approved: bool = False
    ) -> Allow | Deny | Answer | Ask:
        """With `approved`, a person has said yes already, so only a refusal stops the call."""
        if self.blocked is not None:
            return Answer(failed(_BLOCKED))
        call, attended = self.toolbox.canonical(asked), self._questions.approver is not None
        try:
            entry = self._entry(call)
            entry.tool.bind(call.arguments, _context_outside_a_run(call))
            advice = await advice_of(self.toolbox.hooks("before", call.name), call)
            call, access, verdict = self._judged(call, advice, attended=attended or approved)
            must_ask = isinstance(advice, Ask)
            if verdict == "ask" and not approved:
                if not must_ask and await self._only_looks(call, access):
                    return Allow(call.arguments)
                if hooks := self.toolbox.hooks("question", call.name):
                    may_allow = not must_ask and self._consent.hook_may_allow(call.name, access)
                    advice = await advice_of(hooks, call, may_allow)
                    advice = advice if may_allow or isinstance(advice, Deny) else Ask()
                    call, access, verdict = self._judged(call, advice, attended=attended)
            if isinstance(verdict, Deny):
                return verdict
            if verdict == "allow" or approved:
                return Allow(call.arguments)
            # An edit that cannot apply is not worth a question, unless it builds on one that waits.
            question = self._question(call, access, must_preview=not self.something_waits)
        except Exception as error:
            return Answer(_result_of(call.name, error))
        if not attended:
            self.something_waits = True
            return Ask(call.arguments)
        is_allowed = partial(self._is_allowed_outright, call, access, advice)
        answer = await self._questions.ask(question, is_allowed_by_now=is_allowed)
        answer = answer or UserAnswer(False)
        if answer.always:
            self._consent.always(call.name, access, answer.rules)
        return Allow(call.arguments) if answer.approved else refused_by_user(answer.text)

    def _is_allowed_outright(self, call: ToolCall, access: Access, advice: Advice) -> bool:
        if isinstance(advice, Ask):  # a hook's question stands, whatever the rules allow
            return False
        verdict = self._consent.judge(call.name, access, attended=True)
        return verdict == "allow" and self._consent.mode != "plan"

    def _judged(
        self, call: ToolCall, advice: Advice, *, attended: bool
    ) -> tuple[ToolCall, Access, Verdict]:
        """What consent makes of the call as the hooks have left it, and of their advice."""
        if isinstance(advice, Deny):
            return call, Access(), advice
        call = call.copy()  # a hook that kept the call cannot change it after the judgement
        access, key = self._entry(call).access(call.arguments), _digest(call.id, call.arguments)
        self._notes("paths")[key] = _digest(access.paths)
        verdict = self._consent.judge(call.name, access, attended=attended)
        if verdict == "allow" and isinstance(advice, Ask):
            verdict = "ask"
        elif verdict == "ask" and isinstance(advice, Allow):
            verdict = "allow" if self._consent.hook_may_allow(call.name, access) else "ask"
        if verdict == "allow" and self._consent.mode == "plan":
            self._allowed_to_plan.add(key)
        return call, access, verdict

    async def _only_looks(self, call: ToolCall, access: Access) -> bool:
        """Behind a call that waits, it would look at files that are not yet as it expects."""
        if not access.look or self.something_waits or not self._consent.may_look(call.name, access):
            return False
        await self._resources.secrets.before_a_call(access.paths, may_see_all=True)
        attended = self._questions.approver is not None
        if has_looked := await self.looks.attempt(call, access, attended=attended):
            # A tally, as sub-agents share these notes and their calls may have the same ids.
            looks, key = self._notes("looks"), _digest(call.id, call.arguments)
            looks[key] = looks.get(key, "") + "|"
        return has_looked

    def _take_look(self, call: ToolCall) -> bool:
        """Whether the call was let through only because it looks."""
        looks, key = self._notes("looks"), _digest(call.id, call.arguments)
        tally = looks.pop(key, "")
        if tally[1:]:
            looks[key] = tally[1:]
        return bool(tally)

    def question(self, waiting: ToolCall) -> Question:
        """The question that a saved call stands for."""
        call = self.toolbox.canonical(waiting, reviewed=True)
        with self._in_the_folder_of(call):
            try:
                access = self._entry(call).access(call.arguments)
            except Exception:
                access = Access()
            asker = self._notes("askers").get(call.id.rpartition("/")[0], "")
            return replace(self._question(call, access), asker=asker)

    def allow_always(self, question: Question, rules: tuple[str, ...] = ()) -> None:
        """Stop asking about calls like a saved one."""
        call = question.call
        if entry := self.toolbox.get(call.name):
            with self._in_the_folder_of(call):
                self._consent.always(call.name, entry.access(call.arguments), rules)

    def save_folder(self, task_call: str) -> None:
        """Keep a waiting sub-agent's folder, label and view, under the call that started it."""
        self._notes("askers")[task_call] = self._questions.asker
        if self._workspace.seen is not None:
            self._notes("seen")[task_call] = json.dumps(self._workspace.seen)
        self._notes("folders")[task_call] = self._workspace.display(self._workspace.cwd)

    def restore_folder(self, task_call: str) -> None:
        if folder := self._notes("folders").pop(task_call, None):
            self._workspace.cwd = self._workspace.root / folder
        if seen := self._notes("seen").pop(task_call, None):
            self._workspace.seen = json.loads(seen)

    @contextlib.contextmanager
    def _in_the_folder_of(self, waiting: ToolCall) -> Iterator[None]:
        """A sub-agent's call has an id that starts with that of the call that started it."""
        workspace, task_call = self._workspace, waiting.id.partition("/")[0]
        here, own_view = workspace.cwd, workspace.seen
        workspace.cwd = workspace.root / self._notes("folders").get(task_call, here)
        if seen := self._notes("seen").get(task_call):
            workspace.seen = json.loads(seen)
        try:
            yield
        finally:
            workspace.cwd, workspace.seen = here, own_view

    async def _call_for_a_plugin(
        self, name: str, arguments: dict[str, Any], approved: bool
    ) -> ToolResult:
        """It cannot wait for another process, so it asks or fails."""
        waited = self.something_waits
        call = self.toolbox.canonical(ToolCall(new_id(), name, arguments).copy())
        verdict = await self.review(call, approved=approved)
        self.something_waits = waited
        is_announced = self.looks.take_announcement(call.id)
        if not isinstance(verdict, Allow):
            result = _not_allowed(name, verdict)
            if is_announced:
                self._emit(ToolFinished(call, result))
            return result
        call = replace(call, arguments=verdict.arguments or {})
        if not is_announced:
            self._emit(ToolStarted(call))
        async with self._resources.recording(name, new_id()):
            result = await self._execute(_context_outside_a_run(call))
        self._emit(ToolFinished(call, result))
        return result

    async def _execute_for_the_model(self, context: ToolContext) -> ToolResult:
        """A plugin's own call gets the real text, since it may write that back."""
        result = await self._execute(context, self._room())
        text = self._resources.secrets(result.text)
        return result if text == result.text else replace(result, text=text)

    async def _execute(self, context: ToolContext, room: int | None = None) -> ToolResult:
        if self.blocked is not None:  # it was approved together with a call before the block
            return failed(_BLOCKED)
        call = context.call = self.toolbox.canonical(context.call, reviewed=True)
        try:
            entry = self._entry(call)
            run = entry.tool.bind(call.arguments, context)
            access = entry.access(call.arguments)
            # An approval may be days old: the rules and the files may have changed since.
            if refusal := self._consent.refusal(call.name, access):
                return failed(refusal)
            if self._has_moved(call, access):
                leads_to = ", ".join(map(self._workspace.display, access.paths))
                return failed(
                    f"Not run: this call now leads to {leads_to}, which is not what was approved. "
                    "If that is what you mean, make the call again."
                )
            if self._has_left_plan_mode(call, access):
                return failed("Not run: plan mode has just ended. Make the call again.")
            changes = access.kind not in ("read", "network") and self._consent.mode != "plan"
            paths = access.paths if access.kind == "write" and access.scan else ()
            secrets = self._resources.secrets
            may_see_all = call.name not in _ONE_PATH_TOOLS and access.kind != "network"
            await secrets.before_a_call(access.paths, may_see_all=may_see_all)
            changing = self._resources.recorder.changing(paths, scan=access.scan and not paths)
            if self._take_look(call):
                result = await self.looks.result(call, access)
            else:
                self.looks.forget()
                async with changing if changes else contextlib.nullcontext():
                    outer, outer_room = running_call.set(call), result_room.set(room)
                    try:
                        result = _with_status(await value_of(run, context))
                    finally:
                        running_call.reset(outer)
                        result_room.reset(outer_room)
            if access.command is not None:
                text = await secrets.after_a_command(access.command, result.text)
                result = ToolResult(text, result.is_error, result.images, result.metadata)
            if access.unconfined:
                secrets.learn_from_unconfined(result.text)
        except (ToolError, WorkspaceError, HostError, OSError) as error:
            result = _result_of(call.name, error)
        except Exception as error:
            return result_of_exception(call.name, error)
        outcome = EditableResult(result.text, result.is_error, result.images, dict(result.metadata))
        try:
            for hook in self.toolbox.hooks("after", call.name):
                await finished(hook(call.copy(), outcome))
        except Exception as error:
            return failed(f"The call ran, but a hook on its result failed: {said(error)}")
        text = str(outcome.text)
        if not outcome.metadata.get("whole"):
            text = await fitted(result.text, text, room, self._resources)
        return ToolResult(text, outcome.is_error, outcome.images, outcome.metadata)

    def _has_moved(self, call: ToolCall, access: Access) -> bool:
        """A `cd` or a link may have sent the call to other files since it was judged."""
        judged = self._notes("paths").pop(_digest(call.id, call.arguments), None)
        if judged in (None, _digest(access.paths)):
            return False
        return self._consent.judge(call.name, access, attended=True) != "allow"

    def _has_left_plan_mode(self, call: ToolCall, access: Access) -> bool:
        """A command that was let through to run read-only must not run with more."""
        if _digest(call.id, call.arguments) not in self._allowed_to_plan:
            return False
        self._allowed_to_plan.remove(_digest(call.id, call.arguments))
        return self._consent.judge(call.name, access, attended=True) != "allow"

    def _entry(self, call: ToolCall) -> ToolEntry:
        entry = self.toolbox.get(call.name)
        if entry is None:
            raise ToolError(ToolSet(self.tools()).unknown(call.name))
        return entry

    def _question(self, call: ToolCall, access: Access, *, must_preview: bool = False) -> Question:
        preview = access.command
        try:
            preview = access.preview() if access.preview else preview
        except Exception:
            if must_preview:
                raise
        if preview is None:
            preview = msgspec.json.format(msgspec.json.encode(call.arguments)).decode()
        always, rules = self._consent.offer_of_always(call.name, access)
        return Question(call, access.kind, preview, access.warning, always, call.id, rules=rules)


def refused_by_user(reason: str) -> Deny:
    because = f": {reason}" if reason else "."
    return Deny(f"The user denied this call{because}")


def _not_allowed(name: str, verdict: Deny | Answer | Ask) -> ToolResult:
    if isinstance(verdict, Answer):
        return ToolResult.of(verdict.result)
    why = f"{name} needs approval: pass --yes or add an allow rule."
    return ToolResult(
        verdict.reason if isinstance(verdict, Deny) else why,
        is_error=True,
        metadata={"denied": True, "needs_approval": isinstance(verdict, Ask)},
    )


def _digest(*values: object) -> str:
    """Saved in place of the values, which might be large or be redacted."""
    return f"{crc32(ascii(values).encode()):x}"


def _context_outside_a_run(call: ToolCall) -> ToolContext:
    return ToolContext(CallState(call), RunState(run_id=call.id, model=""), None)


def _with_status(value: object) -> ToolResult:
    """A mapping reaches the model as JSON with `ok`, which is false if it has an `error`."""
    if not isinstance(value, Mapping):
        return ToolResult.of(value)
    ok = bool(value.get("ok", True)) and not value.get("error")
    return replace(ToolResult.of({**value, "ok": ok}), is_error=not ok)


def _result_of(name: str, error: Exception) -> ToolResult:
    if isinstance(error, WorkspaceError | HostError):
        return failed(str(error))
    if isinstance(error, OSError) and error.strerror:
        return failed(f"The tool {name} failed with {type(error).__name__}: {error.strerror}.")
    return result_of_exception(name, error)
