"""Progress as lines of plain text on stderr, and the closing report."""

import contextlib
import sys

from elelem import events
from elelem.base.text import counted
from elelem.host.display.wording import lines_of, progress_of, sentence_for, suspicion_handed_back
from elelem.host.events import (
    CheckFinished,
    CheckJudged,
    CheckStarted,
    ChildEvent,
    Compacted,
    FirstCheckFinished,
    FirstCheckStarted,
    JudgingStep,
    MessageSaved,
    Notice,
    PlanChanged,
    ReplyDiscarded,
    TaskStarted,
    TurnFinished,
    TurnResult,
)
from elelem.host.io import Output, gist
from elelem.host.plan import TOOL as PLAN_TOOL
from elelem.host.text import one_line, visible

_CHECK_LINES = 20
_FILES_LISTED = 200
# Most events are these, and a set is quicker than falling through every case.
_UNSHOWN = {events.TextDelta, events.RoundStarted, events.RoundFinished, MessageSaved}
_MARKS = {"completed": "[x]", "in_progress": "[>]", "pending": "[ ]"}


class PlainProgress(Output):
    def __init__(self) -> None:
        self._side_by_side: dict[str, TaskStarted] = {}  # by the sub-agent's id

    def print(self, text: str) -> None:
        with contextlib.suppress(OSError):  # nobody watching is no reason to stop halfway
            sys.stderr.write(visible(text))
            sys.stderr.flush()

    def event(self, event: events.Event, indent: str = "") -> None:
        if type(event) in _UNSHOWN:
            return
        match event:
            case TaskStarted() if event.together > 1:
                self._side_by_side[event.child] = event
            case events.ToolFinished(call, result) if task := self._take_task(call.id, indent):
                ending = f"x {one_line(result.text, 300)}" if result.is_error else "done"
                self.say(f"{indent}  [{task.label}] {ending}")
            case PlanChanged(steps) if steps:
                self.say(f"{indent}Plan: {progress_of(steps)}")
                self.say("\n".join(f"{indent}  {_MARKS[s.status]} {s.content}" for s in steps))
            case events.ToolStarted(call) if call.name != PLAN_TOOL:
                self.say(f"{indent}+ {one_line(call.name)} {gist(call.arguments)}")
            case events.ToolFinished(_, result) if result.is_error:
                last = result.text.strip().splitlines()[-2:]
                self.say(f"{indent}  x {one_line(' '.join(last), 300)}")
            case events.AssistantMessage(message) if message.tool_calls and not indent:
                self.say(message.text)
            case events.Retrying() | ReplyDiscarded() | Compacted():
                self.say(indent + sentence_for(event))
            case FirstCheckFinished():
                self.say(f"{indent}  {sentence_for(event)}")
            case FirstCheckStarted(command) | CheckStarted(command):
                self.say(f"{indent}+ check {one_line(command)}")
            case CheckFinished(_, result, retries_left) if not result.ok:
                lines = result.describe().splitlines()[-_CHECK_LINES:]
                self.say("\n".join(f"{indent}  | {line[:300]}" for line in lines))
                if retries_left:
                    self.say(f"{indent}  x the check failed; handing it back ({retries_left} left)")
            case JudgingStep(text):
                self.say(f"{indent}  {one_line(text)}")
            case CheckJudged():
                self.say("\n".join(f"{indent}  {line}" for line in suspicion_handed_back(event)))
            case Notice(text):
                self.say(indent + text)
            case ChildEvent(child, inner):
                task = self._side_by_side.get(child)
                self.event(inner, f"{indent}  [{task.label}] " if task else f"{indent}  ")
            case TurnFinished(result) if not indent:
                self._report(result)

    def _take_task(self, call_id: str, indent: str) -> TaskStarted | None:
        for task in () if indent else self._side_by_side.values():
            if task.call_id == call_id:
                return self._side_by_side.pop(task.child)
        return None

    def _report(self, result: TurnResult) -> None:
        if result.changes:
            self.say(
                f"Changed {counted(len(result.changes), 'file')} (`elelem diff`, `elelem undo`):"
            )
            for change in result.changes[:_FILES_LISTED]:
                self.say(f"  {change.kind:<9}{one_line(change.path, 1000)}")
            if len(result.changes) > _FILES_LISTED:
                self.say(f"  and {len(result.changes) - _FILES_LISTED:,} more")
        elif result.status not in ("failed", "interrupted") and not result.notes:
            self.say("No files changed.")
        for note in result.notes:
            self.say(one_line(note, 1000))
        if result.proof:
            self.say("\n".join(lines_of(result.proof)))
        if result.status == "stopped":
            self.say(f'Stopped: {result.reason}. Go on with `elelem ask -c "continue"`.')
        elif result.status == "blocked":
            self.say(f"Blocked: {result.reason}")
        for question in result.waiting:
            asker = f" for the sub-agent [{question.asker}]" if question.asker else ""
            self.say(f"Waiting for approval: {question.call.name}{asker}\n{question.preview}")
            self.say(question.warning)
        if result.waiting:
            id = result.conversation
            self.say(f"Run `elelem approve {id}`, or `elelem deny {id} --reason TEXT`.")
