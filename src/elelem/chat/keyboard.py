"""The terminal's Input: messages, messages for a turn in progress, and answers to questions."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Sequence
from concurrent.futures import Future
from importlib import import_module
from typing import TYPE_CHECKING, Any

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching

from elelem.chat import key_bindings
from elelem.chat.completion import Completions
from elelem.chat.history import InputHistory
from elelem.chat.input_line import InputLine
from elelem.chat.long_texts import LongTexts
from elelem.chat.picker import Picker
from elelem.chat.plan_offer import PlanOffer
from elelem.chat.questions import (
    QUIET_SECONDS,
    Asked,
    QuestionQueue,
    Reply,
    for_approval,
    for_choice,
    for_text,
    settle,
)
from elelem.chat.screen import Screen
from elelem.chat.status_line import MODE_NAMES, status
from elelem.chat.stoppable_input import StoppableInput
from elelem.chat.unsent_messages import UnsentMessages
from elelem.events import Event, RoundFinished
from elelem.host.chat_loop import PROMPT
from elelem.host.errors import HostError
from elelem.host.events import ChildEvent, Compacted, MessageSaved, TurnFinished, TurnStarted
from elelem.host.failures import explain
from elelem.host.io import approval
from elelem.host.modes import next_mode

if TYPE_CHECKING:
    from elelem.host.access import Approval, Question
    from elelem.host.session import Session

_TICK_SECONDS = 0.1
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class TerminalInput(StoppableInput):
    """The buffer is touched only on the input line's thread, which `InputLine.call` reaches."""

    keys = key_bindings.HELP

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._reader: Reply | None = None
        self._status: list[str] = []
        self._long_texts = LongTexts()
        self._began = self._last_key = 0.0
        self._in_turn = self._cut_short = self._priced = self._ended = False
        self._ticking = self._in_editor = self._in_burst = False
        self._working = False  # from the moment that a line is handed over, until its work ends
        self._keys_pressed, self._leave_at = 0, -1

    def attach(self, session: Session) -> None:
        super().attach(session)
        session.on(Event, self._heard)
        host, screen = session.host, self._screen
        path = host.project_state_dir / "input-history.jsonl"
        self._buffer = Buffer(
            history=InputHistory(path, host.redact, session.output.say, self._long_texts),
            completer=ThreadedCompleter(Completions(session)),
            complete_while_typing=Condition(lambda: not self._questions.current),
            tempfile_suffix=".md",
        )
        self._questions: QuestionQueue = QuestionQueue(screen, self._buffer)
        self._unsent = UnsentMessages(screen, session)
        self._plan = PlanOffer(screen, session)
        bindings = key_bindings.bindings(
            self._buffer,
            in_burst=Condition(lambda: self._in_burst),
            working=Condition(lambda: self._working),
            submit=self._submit,
            stop=self.stop,
            clear_or_leave=self._clear_or_leave,
            end_of_input=self._end_of_input,
            answer_first=self._questions.take_keys,
            open_in_editor=self._open_in_editor,
            picking=Condition(lambda: self._questions.picker is not None),
            move_pick=self._move_pick,
            next_mode=self._next_mode,
            offers_rules=Condition(lambda: self._questions.offers_rules),
            edit_rules=self._questions.edit_rules,
            long_texts=self._long_texts,
            offers_plan=Condition(lambda: self._is_idle and self._plan.has_keys),
            send=self._send,
        )
        self._line = InputLine(
            screen,
            self._buffer,
            bindings,
            above=self._above,
            prompt=lambda: "? " if self._questions.current else PROMPT,
            below=self._below,
            ended=self._line_closed,
        )
        self._line.app.key_processor.after_key_press += self._pressed

    # For the chat's thread, or any other.

    def ask(self, prompt: str) -> str | None:
        return self._next_line(prompt).result()

    async def read(self, prompt: str) -> str | None:
        line = asyncio.wrap_future(self._next_line(prompt))
        if not self.busy and prompt == PROMPT:
            await self._prepare_until(line)
        return await line

    async def approve(self, question: Question) -> Approval:
        answer = await asyncio.wrap_future(self._put(for_approval(self._screen, question)))
        return approval(answer or "")

    async def choose(self, title: str, options: Sequence[str], default: int = 0) -> int | None:
        picked = await asyncio.wrap_future(self._put(for_choice(title, Picker(options, default))))
        return None if picked is None else int(picked)

    async def during(self, work: Awaitable[Any]) -> Any:
        self._begin_work()
        self._line.call(self._tick_soon)
        if self._cut_short:  # Esc came before the work began
            asyncio.get_running_loop().call_soon(self.stop)
        try:
            return await super().during(work)
        finally:
            self._screen.gap()

    def stop(self) -> None:
        if not self._working:
            self._plan.withdraw()
        self._cut_short = self._working
        super().stop()

    def suggest(self, text: str) -> None:
        self._line.call(lambda: self._give_back([text]))

    def close(self) -> None:
        self._line.close()
        self._unsent.turn_ended()
        draft = self._questions.draft or self._buffer.document
        for unsent in (*self._unsent.lines, draft.text):
            self._remember(unsent)
        if self.session.conversation.messages:
            back = f"Go on with: elelem --resume {self.session.conversation.id}"
            with contextlib.suppress(OSError):
                self._screen.rows([self._screen.paint(back, "dim")])

    def _begin_work(self) -> None:
        self._began, self._working = time.monotonic(), True
        self._screen.activity = "Working"

    def _next_line(self, prompt: str) -> Reply:
        if self.busy or prompt != PROMPT:
            return self._put(for_text(self._screen, prompt))
        reader: Reply = Future()
        self._reader = reader
        if not self._line.call(self._after_work):
            settle(reader, None)
        return reader

    def _put(self, asked: Asked) -> Reply:
        asked.reply.add_done_callback(lambda _: self._line.call(self._attend))
        self._questions.waiting.append(asked)
        if not self._line.call(self._tick_soon):
            settle(asked.reply, None)
        return asked.reply

    async def _prepare_until(self, line: asyncio.Future[Any]) -> None:
        """Load what a reply needs while the user types, and stop as soon as they have sent it."""
        await asyncio.wait([line], timeout=0.02)
        self._update_status()
        if not line.done():
            import_module("elelem.chat.markdown")
            await asyncio.wait([line], timeout=0.3)
        if not line.done() and not self._priced:
            self.session.host.registry.get_service("prices")
            self._priced = True
            self._update_status()

    def _heard(self, event: Event) -> None:
        match event:
            case TurnStarted():
                self._in_turn = True
            case TurnFinished(result):
                self._in_turn = False
                self._cut_short = self._cut_short or result.status != "done"
                self._plan.turn_finished(result)
            case MessageSaved(message):
                self._unsent.joined(message)
            case RoundFinished() | Compacted() | ChildEvent(_, RoundFinished()):
                self._update_status()

    def _update_status(self) -> None:
        self._status = status(self.session, priced=self._priced)
        self._screen.changed()

    # On the input line's thread.

    @property
    def _is_idle(self) -> bool:
        return not (self._working or self._questions.waiting or self._buffer.text)

    def _submit(self) -> None:
        text, asked = self._long_texts.unfold(self._buffer.text), self._questions.current
        if asked and asked.picker:
            picked = asked.picker.selected(text)
            if picked is not None and settle(asked.reply, str(picked)):
                self._buffer.reset()
            self._attend()
        elif asked:
            is_an_answer = text.strip() or asked.call_id is None  # a bare Enter approves nothing
            if is_an_answer and self._has_whole_marks():
                if asked.call_id is None:
                    self._unsent.echo(text)
                if settle(asked.reply, text):
                    self._buffer.reset()
                self._attend()
        elif text.strip():
            self._remember(self._buffer.text)
            self._send(text)

    def _has_whole_marks(self) -> bool:
        """If not, the user is told."""
        try:
            self._long_texts.require_whole_marks(self._buffer.text)
        except HostError as error:
            self.session.output.say(explain(error), "error")
            return False
        return True

    def _send(self, text: str) -> None:
        if not self._has_whole_marks():
            return
        try:
            self._unsent.send(text, in_turn=self._in_turn)
        except Exception as error:
            self.session.output.say(explain(error), "error")
        else:
            self._buffer.reset()
            self._hand_over()

    def _move_pick(self, rows: int) -> None:
        if picker := self._questions.picker:
            picker.move(rows, self._buffer.text)

    def _next_mode(self) -> None:
        self.session.mode = next_mode(self.session.mode, self.session.settings)
        self._screen.changed()

    def _clear_or_leave(self) -> None:
        if self._buffer.text:
            self._remember(self._buffer.text)
            self._buffer.reset()
        elif self._keys_pressed == self._leave_at:
            self._end_of_input()
        else:
            self._leave_at = self._keys_pressed + 1

    def _end_of_input(self) -> None:
        if asked := self._questions.current:
            settle(asked.reply, None)
        elif not self._questions.waiting:
            self._ended = True
            self._hand_over()

    def _open_in_editor(self) -> None:
        def returned(task: object) -> None:
            self._in_editor, self._last_key = False, time.monotonic()
            self._buffer.text = self._long_texts.fold(self._buffer.text)

        self._in_editor = True
        self._buffer.text = self._long_texts.unfold(self._buffer.text)
        self._buffer.open_in_editor().add_done_callback(returned)

    def _pressed(self, processor: Any) -> None:
        self._last_key, self._in_burst = time.monotonic(), bool(processor.input_queue)
        self._keys_pressed += 1

    def _remember(self, text: str) -> None:
        if text.strip() and self._buffer.history.get_strings()[-1:] != [text]:
            self._buffer.history.append_string(text)

    def _hand_over(self) -> None:
        lines = self._unsent.lines
        if self._reader and not self._working and (lines or self._ended):
            reader, self._reader = self._reader, None
            line = lines.popleft() if lines else None
            if line:
                self._unsent.echo(line)
                self._begin_work()
            settle(reader, line)
        self._screen.changed()

    def _after_work(self) -> None:
        """What was typed meanwhile is sent next, unless the work was stopped or it failed."""
        self._attend()
        self._unsent.turn_ended()
        if self._cut_short:
            self._give_back(list(self._unsent.lines))
            self._unsent.lines.clear()
        self._working = self._cut_short = False
        self._plan.renew()
        asyncio.get_running_loop().call_later(QUIET_SECONDS + 0.01, self._screen.changed)
        self._hand_over()

    def _give_back(self, texts: list[str]) -> None:
        if texts := [self._long_texts.fold(text) for text in texts]:
            self._buffer.reset(Document("\n".join(filter(None, [*texts, self._buffer.text]))))
            self._screen.changed()

    def _attend(self) -> None:
        self._questions.attend(None if self._in_editor or is_searching() else self._last_key)
        self._screen.changed()

    def _tick_soon(self) -> None:
        def tick() -> None:
            self._ticking = False
            if self._working or self._questions.waiting:
                self._tick_soon()

        self._attend()
        if not self._ticking:
            self._ticking = True
            asyncio.get_running_loop().call_later(_TICK_SECONDS, tick)

    def _line_closed(self) -> None:
        self._ended = True
        self.stop()
        for reply in (self._reader, *(asked.reply for asked in list(self._questions.waiting))):
            settle(reply, None)

    def _above(self) -> list[str]:
        screen = self._screen
        rows = screen.live() if self._working else []
        rows += [screen.unfinished[-screen.width :]] if screen.unfinished else []
        if self._questions.waiting:
            rows += self._questions.rows()
        elif self._working:
            seconds = time.monotonic() - self._began
            spinner = screen.paint(_SPINNER[int(seconds / _TICK_SECONDS) % len(_SPINNER)], "cyan")
            doing = screen.fit(f"{screen.activity} · {seconds:.0f}s · Esc stops", 2)
            rows += [""] if rows or not screen.after_gap else []
            rows.append(f"{spinner} {screen.paint(doing, 'dim')}")
        elif self._is_idle:
            rows += self._plan.rows()
        rows += self._unsent.rows()
        return rows[-max(screen.height - 3 - self._buffer.document.line_count, 4) :]

    def _below(self) -> list[str]:
        text = " · ".join([*MODE_NAMES[self.session.mode], *self._status])
        if self._ended:
            text = "leaving when this is done"
        elif self._keys_pressed == self._leave_at:
            text = "Ctrl-C again leaves"
        return [self._screen.paint(self._screen.fit(f"  {text}"), "dim")]
