"""The `repair` tool. It changes nothing: its result names the edits, which are ordinary calls."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from elelem.engine.errors import ToolError
from elelem.host.access import Access
from elelem.host.events import CheckFinished, FirstCheckFinished, JudgingStep, TurnStarted
from elelem.proof import CHECK_TIMEOUT
from elelem.repair.result_text import TOOL, write_found

if TYPE_CHECKING:
    from elelem.host.session import Session
    from elelem.repair.search import SearchResult
    from elelem.repair.small_model import SmallModel

PATIENCE = 20.0  # seconds; the fault may be an endless loop, and the search must get its turn
_PREVIEW = "Search for a change that makes this pass, by running it many times in a private copy:"
_UNCONFINED = (
    "There is no sandbox, so this would run thousands of random changes to your code with your "
    "files, logins and network."
)


class RepairTool:
    def __init__(self, session: Session) -> None:
        self._session, self._check, self._hangs = session, "", False
        self._is_offered = False
        self._model: SmallModel | None = None
        session.on(TurnStarted, self._forget_the_check)
        session.on(FirstCheckFinished, self._note_the_check)
        session.on(CheckFinished, self._note_the_check)

    def offer(self, model: SmallModel) -> None:
        """Unless a plugin has a tool of that name. The user's own `check_timeout` stands."""
        session, self._model = self._session, model
        if TOOL not in session.toolbox:
            session.toolbox.add(self.repair, access=self._access)
            self._is_offered = True
        session.check_patience = (
            PATIENCE if session.settings.check_timeout == CHECK_TIMEOUT else None
        )

    def withdraw(self) -> None:
        if self._is_offered:
            self._session.toolbox.remove(TOOL)
        self._is_offered, self._session.check_patience = False, None

    async def repair(self, task: str = "", command: str = "") -> str:
        """Search for a small change that makes the failing check, or `command`, pass."""
        from elelem.repair.search import RepairSearch

        session, command = self._session, self._command(command)
        search = RepairSearch(
            command,
            task,
            shell_in=session.shell_in,
            model=self._model,
            seconds=session.settings.repair_timeout,
            patience=session.check_patience,
            say=lambda text: session.emit(JudgingStep(text)),
        )
        hangs = self._hangs and command == self._check
        result = await search.run(session.workspace.root, hangs=hangs)
        if result.changes:
            root, cwd = session.workspace.root, session.workspace.cwd
            edits = [change.edit("" if cwd == root else f"{root}/") for change in result.changes]
            return write_found(_summary(command, result), edits)
        if result.is_final:
            session.block(result.obstacle)
        return f"No change was found: {result.obstacle}."

    def _command(self, given: str) -> str:
        if not (command := given.strip() or self._check or self._session.check):
            raise ToolError("There is no check, so give the `command` that fails.")
        return command

    def _access(self, arguments: dict[str, Any]) -> Access:
        """The user's own check needs no consent, since it runs in a copy, as for a proof."""
        session, command = self._session, self._command(str(arguments.get("command") or ""))
        if session.mode == "plan":
            raise ToolError("Refused: this is plan mode, so no change is looked for.")
        if session.shell.confined and command in (self._check, session.check):
            return Access("read")
        return Access(
            "command",
            command=command,
            preview=lambda: f"{_PREVIEW}\n{command}",
            warning=session.shell.warning() if session.shell.confined else _UNCONFINED,
            scan=False,
        )

    def _note_the_check(self, event: FirstCheckFinished | CheckFinished) -> None:
        self._check, self._hangs = event.command, event.result.timed_out

    def _forget_the_check(self, event: TurnStarted) -> None:
        self._check, self._hangs = "", False


def _summary(command: str, result: SearchResult) -> str:
    from elelem.proof.locating.places import place_of

    places = " and ".join(place_of(change.near) for change in result.changes)
    by_model = any(change.by_model for change in result.changes)
    how = "The model wrote it" if by_model else "It was found among small changes"
    return (
        f"A change at {places} makes `{command}` pass. {how} ({result.tries:,} tried in all). "
        "Only that command vouches for it, so read the diff."
    )
