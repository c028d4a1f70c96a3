"""The terminal's Output. With stdout piped, or a dumb terminal, it is plain lines."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from elelem import events
from elelem.base.text import counted, fenced
from elelem.chat import plan_rows
from elelem.chat.leading_thoughts import LeadingThoughts
from elelem.chat.screen import Screen, without_colours
from elelem.chat.task_rows import TaskRow
from elelem.chat.text_stream import TextStream
from elelem.chat.tool_calls import RunningCall, heading
from elelem.engine.messages import Message, ToolCall, ToolResult
from elelem.host import events as session_events
from elelem.host.display.wording import lines_of, sentence_for, suspicion_handed_back
from elelem.host.io import Output, Style, gist
from elelem.host.plan import TOOL as PLAN_TOOL, Plan, is_plan_tool, latest_plan
from elelem.host.recovery.endings import without_reasoning
from elelem.host.text import one_line, visible

if TYPE_CHECKING:
    from elelem.host.session import Session

_RECAP_LINES = 30
_FILES_NAMED = 5
_CHECK = ""  # in place of a call's id


class TerminalOutput(Output):
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._stream: TextStream | None = None
        self._is_thinking, self._thoughts = False, LeadingThoughts()
        self._running: dict[str, RunningCall] = {}
        self._latest: RunningCall | None = None
        self._previewed: set[RunningCall] = set()
        screen.live, screen.keep_live = self._live, self._keep_output
        self._tasks: dict[str, TaskRow] = {}  # by the start of their calls' keys
        self._held: list[str] | None = None  # or they would push a sub-agent's question away
        self._plan: Plan = ()
        self._in_turn = False

    def attach(self, session: Session) -> None:
        self._session = session

    def print(self, text: str) -> None:
        self._screen.write(without_colours(text))

    def say(self, text: str, style: Style = "text") -> None:
        screen = self._screen
        if not text.strip():
            return
        with screen.lock:
            if style == "markdown":
                stream = self._reply_stream()
                screen.rows(stream.feed(text.strip("\n")) + stream.finish())
            elif style == "diff":
                screen.rows(screen.diff(text))
            elif style == "error":
                mark = screen.paint("✗ ", "red")
                screen.rows(screen.wrapped(visible(text).rstrip(), "red", first=mark, rest="  "))
            else:
                screen.rows(screen.wrapped(visible(text.replace("\r\n", "\n")).rstrip()))

    def thinking(self, text: str) -> None:
        if self._screen.styled:  # without dimming it could not be told from the reply
            self._streamed(text, is_thinking=True)

    def waiting(self) -> None:
        self._screen.activity = "Thinking"

    def doing(self, name: str, arguments: dict[str, Any], state: str = "+") -> None:
        colour = "red" if state == "x" else "cyan"
        self._screen.rows([heading(self._screen, name, gist(arguments, 500), colour=colour)])

    def display_file(self, path: Path | str, fallback: str = "") -> None:
        text = fallback or Path(path).read_text(encoding="utf-8-sig", errors="replace")
        language = Path(path).suffix.removeprefix(".")
        self.say(fenced(text.rstrip()).replace("\n", f"{language}\n", 1), "markdown")

    def recap(self, messages: Sequence[Message]) -> None:
        screen = self._screen
        for message in messages:
            screen.gap()
            if message.role == "user":
                mark = screen.paint("> ", "cyan", "bold")
                screen.rows(screen.wrapped(one_line(message.text), "bold", first=mark, rest="  "))
                continue
            lines = without_reasoning(message.text).split("\n")
            self.say("\n".join(lines[:_RECAP_LINES]), "markdown")
            if more := len(lines[_RECAP_LINES:]):
                self._remark(f"… {counted(more, 'more line')}")
            for call in message.tool_calls:
                if not is_plan_tool(call.name):
                    self.doing(call.name, call.arguments)
        self._show_plan(latest_plan(self._session.conversation.messages) or ())
        screen.gap()

    def event(self, event: events.Event) -> None:
        with self._screen.lock:
            self._show(event, "", "")
        self._screen.changed()

    def _show(self, event: events.Event, child: str, indent: str) -> None:
        """Of a sub-agent only the calls are shown. An event of an unknown kind shows nothing."""
        if task := self._tasks.get(child):
            task.hear(event)
        label = f"[{task.label}] " if task and not task.is_alone else ""
        match event:
            case events.TextDelta(text) if not child:
                self._reply(*self._thoughts.feed(text))
            case events.ReasoningDelta(text) if not child:
                self.thinking(text)
            case session_events.TurnStarted() if not child:
                self._running.clear()  # a call that a stopped command made never finishes
                self._in_turn = True
            case session_events.PlanChanged(steps) if not child:
                self._show_plan(steps)
            case session_events.TaskStarted():
                self._tasks[f"{child}{event.child}/"] = TaskRow(event)
            case session_events.ApprovalAsked(question) | session_events.ApprovalDecided(question):
                self._on_question(question.asker, isinstance(event, session_events.ApprovalAsked))
            case events.RoundStarted() if not task:
                self.waiting()
            case events.AssistantMessage() if not child:
                self._end_reply()
            case events.ToolStarted(call) if call.name != PLAN_TOOL:
                self._start(child + call.id, call, indent, label)
            case session_events.ToolOutput(call, text):
                if running := self._running.get(child + (call.id if call else _CHECK)):
                    self._under(running, running.add(text))
            case events.ToolFinished(call, result):
                if call.name == PLAN_TOOL and result.is_error:
                    self._start(child + call.id, ToolCall(call.id, call.name), indent, label)
                self._finish(child + call.id, result)
                self._screen.previewed.discard(call.id)
            case session_events.FirstCheckStarted(command) | session_events.CheckStarted(command):
                self._start(child + _CHECK, ToolCall(_CHECK, "check", {"command": command}), indent)
            case session_events.CheckFinished(_, outcome):
                self._finish(child + _CHECK, ToolResult(outcome.describe(), not outcome.ok))
            case session_events.FirstCheckFinished(_, outcome):
                self._finish(child + _CHECK, ToolResult())  # a failure is what was expected
                self._remark(
                    sentence_for(event), f"{indent}  ", "yellow" if outcome.timed_out else "dim"
                )
            case session_events.JudgingStep(text):
                self._screen.activity = one_line(text, 60)
                self._remark(text, f"{indent}  ")
            case session_events.CheckJudged():
                for line in suspicion_handed_back(event):
                    self._remark(line, f"{indent}  ", "yellow")
            case events.Retrying():
                self._remark(label + sentence_for(event), indent, "yellow")
                self.waiting()
            case session_events.ReplyDiscarded() if not child:
                self._end_reply()
                self._remark(sentence_for(event), indent, "yellow")
            case session_events.Compacted():
                self._remark(label + sentence_for(event), indent)
            case session_events.Notice(text, level):
                self._remark(label + text, indent, "yellow" if level == "warning" else "dim")
            case session_events.ChildEvent(id, inner):
                self._show(inner, f"{child}{id}/", indent + "  ")
            case session_events.TurnFinished(result) if not child:
                self._end_turn(result)

    def _live(self) -> list[str]:
        with self._screen.lock:
            shown = (each for each in self._running.values() if not each.is_beside_others)
            rows = [row for running in shown for row in running.tail()]
            rows += self._stream.preview() if self._stream else []
            tasks = {task.call_id: task for task in self._tasks.values()}
            rows += [tasks[key].row(self._screen) for key in self._running if key in tasks]
            return rows + (plan_rows.live(self._screen, self._plan) if self._in_turn else [])

    def _show_plan(self, plan: Plan) -> None:
        if plan and plan != self._plan:
            self._screen.rows(plan_rows.whole(self._screen, plan))
            self._latest = self._screen.headed = None
        self._plan = plan

    def _on_question(self, asker: str, is_open: bool) -> None:
        for task in self._tasks.values():
            task.is_asking = is_open and task.label == asker
        if is_open and self._screen.headed:  # the question may have no rows of its own to print
            self._keep_output()
        held, self._held = self._held, [] if is_open and asker else None
        if held:
            self._screen.rows(held)
        if asker:
            self._latest = None

    def _rows(self, rows: list[str]) -> None:
        if self._held is None:
            self._screen.rows(rows)
        else:
            self._held += rows

    def _reply_stream(self) -> TextStream:
        if not self._screen.styled:
            return TextStream(self._screen)
        from elelem.chat.markdown import MarkdownStream

        return MarkdownStream(self._screen)

    def _streamed(self, text: str, *, is_thinking: bool) -> None:
        screen = self._screen
        with screen.lock:
            if self._stream is None or self._is_thinking != is_thinking:
                if not (text := text.lstrip("\r\n")):
                    return
                self._end_stream()
                screen.gap()
                self._is_thinking, self._latest = is_thinking, None
                self._stream = TextStream(screen, "dim") if is_thinking else self._reply_stream()
                screen.activity = "Thinking" if is_thinking else "Writing"
            screen.rows(self._stream.feed(text))

    def _reply(self, thought: str, text: str) -> None:
        if thought:
            self.thinking(thought)
        if text:
            self._streamed(text, is_thinking=False)

    def _end_reply(self) -> None:
        self._reply(*self._thoughts.finish())
        self._thoughts = LeadingThoughts()
        self._end_stream()

    def _end_stream(self) -> None:
        if self._stream:
            self._screen.rows(self._stream.finish())
            self._screen.gap()
            self._stream = None

    def _start(self, key: str, call: ToolCall, indent: str, label: str = "") -> None:
        screen = self._screen
        running = RunningCall(screen, call.name, call.arguments, indent, label)
        self._latest = self._running[key] = running
        screen.headed = call, running.heading
        if not label:
            screen.activity = f"Running {one_line(call.name, 30)}"
        if call.id in screen.previewed:
            screen.previewed.discard(call.id)  # another sub-agent's call may have the same id
            self._previewed.add(running)
        else:
            self._rows([running.heading])

    def _finish(self, key: str, result: ToolResult) -> None:
        if running := self._running.pop(key, None):
            rows = running.ending(result, previewed=running in self._previewed)
            for child, task in list(self._tasks.items()):
                if task.call_id == key:
                    del self._tasks[child]
                    if not task.is_alone:  # this line heads its rows, wherever its call's line is
                        ending = "failed after" if result.is_error else "done in"
                        style = "red" if result.is_error else "dim"
                        self._remark(f"[{task.label}] {ending} {task.time}", "  ", style)
                        self._rows(rows)
                        rows, self._latest = [], None
            self._under(running, rows)
            self._previewed.discard(running)
        self._screen.headed = None

    def _under(self, running: RunningCall, rows: list[str]) -> None:
        """Calls may overlap, so a call's line is repeated if another's has come since."""
        if rows:
            self._rows(rows if running is self._latest else [running.heading, *rows])
            if running is not self._latest:
                self._latest, self._screen.headed = running, None

    def _keep_output(self, *, of_all: bool = False) -> None:
        with self._screen.lock:
            for running in self._running.values():
                if of_all or not running.is_beside_others:
                    self._under(running, running.take_tail())

    def _end_turn(self, result: session_events.TurnResult) -> None:
        self._end_reply()
        self._keep_output(of_all=True)
        self._running.clear()
        self._previewed.clear()
        self._tasks.clear()
        self._in_turn, self._screen.headed = False, None
        self._screen.previewed.clear()
        if result.changes:
            names = ", ".join(one_line(each.path) for each in result.changes[:_FILES_NAMED])
            more = len(result.changes[_FILES_NAMED:])
            self._remark(f"Changed {names}{f' and {more:,} more' if more else ''} · /diff · /undo")
        for note in result.notes:
            self._remark(one_line(note, 1000))
        if self._only_planned(result):
            self._remark("The check still fails, since plan mode changes nothing.")
            return
        if result.proof:
            verdict, *evidence = lines_of(result.proof)
            self._remark(verdict, "", "green" if result.proof.ok else "yellow")
            for line in evidence:
                self._remark(line.lstrip(), "  ")
        if result.status == "interrupted":
            self._remark("Interrupted.", "", "yellow")
        elif result.status in ("stopped", "check_failed"):
            self._remark(f"Stopped: {result.reason}. Send a message to go on.", "", "yellow")
        elif result.status == "blocked":
            self._remark(f"Blocked: {result.reason}", "", "yellow")

    def _only_planned(self, result: session_events.TurnResult) -> bool:
        """A plan leaves the check failing, and that is no failure of the turn."""
        fails = (
            result.status == "check_failed" and result.proof and result.proof.verdict == "failed"
        )
        return bool(fails and result.text and not result.changes and self._session.mode == "plan")

    def _remark(self, text: str, indent: str = "", style: str = "dim") -> None:
        self._rows(self._screen.wrapped(visible(text), style, first=indent, rest=indent))
