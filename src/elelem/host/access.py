"""What a call would touch, and the question that it may put to the user."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, field

from elelem.engine.decisions import Deny
from elelem.engine.messages import ToolCall
from elelem.engine.state import new_id

if TYPE_CHECKING:
    from elelem.engine.messages import ToolResult
    from elelem.workspace.change import Change

__all__ = ["Access", "Always", "Approval", "Approver", "Question", "UserAnswer"]

Kind = Literal["read", "write", "command", "network", "other"]
QuestionKind = Literal[Kind, "grant", "interview", "form", "workflow", "tests"]


class Access(Struct, frozen=True):
    """A tool's account of one call, for consent to judge.

    Rules' patterns are matched against `paths` (real ones), `command` or `subject` (a host, an
    agent). `preview` gives the true diff or the like. A `warning` marks a call that leaves the
    sandbox: it is shown with the question, and --yes does not cover it. Undo scans the whole
    project around a call that may change files, but only keeps the `paths` of a write. With `scan`
    false it does neither, since the tool uses only the Session's `shell` and `writing`.

    Before a question is put, `look(on_output)` makes the call in a way that can change nothing,
    and gives its result, or None if it needed more. An `unconfined` call asks every time.
    """

    kind: Kind = "other"
    paths: tuple[Path, ...] = ()
    command: str | None = None
    subject: str | None = None
    preview: Callable[[], str] | None = None
    warning: str = ""
    planned: Callable[[], Change | list[Change]] | None = None  # whole files, before and after
    scan: bool = True
    port: int = 443  # for the kind `network`, whose `subject` is a host
    look: Callable[[Callable[[str], None]], Awaitable[ToolResult | None]] | None = None
    unconfined: bool = False
    does_work_of: tuple[str, ...] = ()  # tools whose rules bind this call too


class UserAnswer(Struct, frozen=True):
    """What a person said to a question. `text` is the reason for a no, or what they typed."""

    approved: bool
    text: str = ""
    always: bool = False

    @property
    def rules(self) -> tuple[str, ...]:
        """Those that were typed with an `always`, in place of the question's own."""
        return tuple(self.text.splitlines()) if self.always else ()


class Question(Struct, frozen=True):
    """Anything that waits for a person, with its `answer` once it has one.

    `call` is the tool call or task that raised it, and `preview` is what the person is shown.
    `always` says what a yes for good would cover, if that is on offer, and `rules` are the allow
    rules that it would add. Whether a call may run is asked under that call's id, and with the
    kind of its `Access`. `asker` is the label of the sub-agent that asks, if it is one of several.
    """

    call: ToolCall
    kind: QuestionKind
    preview: str
    warning: str = ""
    always: str | None = None
    id: str = field(default_factory=new_id)
    answer: UserAnswer | None = None
    rules: tuple[str, ...] = ()
    asker: str = ""


class Always(Struct, frozen=True):
    """Yes, with these allow rules until elelem exits in place of those that were offered."""

    rules: tuple[str, ...]


Approval = Literal["once", "always"] | Always | Deny
"""What an approver returns: yes for this call, yes from now on, or no with a reason."""

Approver = Callable[[Question], Awaitable[Approval]]
"""An async function that puts a yes-or-no question to a person."""
