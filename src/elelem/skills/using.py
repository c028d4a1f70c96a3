"""Using a command or a skill: its arguments, `!` commands, files, model and allowed tools."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from elelem.engine.messages import Message, Part, Text, ToolCall
from elelem.host.attachments import with_attachments
from elelem.host.consent import binds
from elelem.host.errors import HostError
from elelem.host.events import Notice, TurnFinished, TurnResult, TurnStarted
from elelem.host.host import Host
from elelem.host.rules import Rule
from elelem.host.session import Session
from elelem.skills.finding import Finder
from elelem.skills.models import model_for
from elelem.skills.reading import BadDocument, Document
from elelem.skills.templates import Piece, filled
from elelem.skills.tool_lists import rules_of

# Without one of these a file does something else than its author meant.
_WEIGHTY = ("hooks", "context", "isolation", "mcpservers", "memory")
_DENIED, _MODEL = "skills.denied", "skills.model"
NEEDS_TRUST = "its allowed-tools count only once you have read it and run `elelem trust`"


class Uses:
    """A file's fields last for one turn. All but `allowed-tools` outlast a wait for approval."""

    def __init__(self, session: Session, finder: Finder) -> None:
        self._session, self._finder = session, finder
        self._in_force = ExitStack()
        self._denied: dict[str, str] = session.shared.setdefault(_DENIED, {})  # rule: by whom
        self._model = self._usual_model = ""
        session.on(TurnStarted, self._on_start).on(TurnFinished, self._on_finish)
        session.toolbox.before(self._refuse_disallowed)

    async def turn(
        self,
        document: Document,
        arguments: str,
        *more: Part,
        typed: str | None = None,
    ) -> TurnResult:
        """For the user. The line as it was `typed` comes first, and is what the history shows."""
        session = self._session
        with self._in_force:
            document = self._begin(document)
            pieces = _pieces(session, document, arguments)
            prose = "\n".join(piece.text for piece in pieces if not piece.is_command)
            line = typed or f"/{document.name} {arguments}".strip()
            prose = "" if typed else prose
            # Not the whole line: the name in it is the file's word, which could be an @path.
            own, quoted = (f"{arguments}\n{prose}", "") if document.is_users else (arguments, prose)
            attached = with_attachments(session, own, quoted=quoted).parts
            text = await self._with_outputs(document, pieces)
            message = Message.user(line, Text(text), *attached, *more)
            self._use_model(await model_for(session, document))
            return await session.aturn(message)

    async def load(self, document: Document, arguments: str) -> str:
        """For the model, within a turn."""
        document = self._begin(document)
        if not document.for_model:
            raise HostError(f"{document.title} is only for the user")
        if not self._session.parent:
            self._keep_for_a_wait()
        return await self._with_outputs(document, _pieces(self._session, document, arguments))

    def _begin(self, document: Document) -> Document:
        session = self._session
        try:
            document = self._finder.read_again(document)  # trust is in the file as it is now
        except BadDocument as error:
            raise HostError(f"{document.path} cannot be used: {error}") from None
        warn_of_ignored_fields(session, document)
        root, toolbox = session.workspace.root, session.toolbox
        self._in_force.callback(self._denied.clear)
        denied, problems = rules_of(document, root, allows=False)
        for problem in problems:
            session.emit(Notice(f"{document.path}: in disallowed-tools, {problem}.", "warning"))
        for rule in map(Rule.parse, denied):
            real = Rule(toolbox.real_name(rule.tool).lower(), rule.pattern)
            self._denied[str(real)] = document.title
        if rules := rules_of(document, root, allows=True)[0]:
            if may_loosen(session.host, document):
                self._in_force.enter_context(session.permissions.allowing(rules))
            else:
                session.emit(Notice(f"{document.path}: {NEEDS_TRUST}.", "warning"))
        return document

    def _use_model(self, model: str) -> None:
        options = self._session.options
        chosen = options.get("model")

        def restore() -> None:
            self._model = ""
            del options["model"]
            if chosen:
                options["model"] = chosen

        if model != self._session.model:
            self._usual_model, self._model, options["model"] = self._session.model, model, model
            self._in_force.callback(restore)

    def _on_start(self, started: TurnStarted) -> None:
        if not self._session.parent:
            if model := self._kept().get(_MODEL):
                self._use_model(model)
            if self._model:  # or `-c` would go on with it
                self._session.conversation.flags["model"] = self._usual_model
            self._keep_for_a_wait()

    def _on_finish(self, finished: TurnFinished) -> None:
        # A sub-agent is made anew after a wait, so the whole turn takes on its restrictions.
        if self._session.parent and finished.result.status == "waiting":
            self._keep_for_a_wait()
        self._in_force.close()

    def _kept(self) -> dict[str, Any]:
        """What is saved while the turn waits, and dropped when it ends."""
        *_, top = _lineage(self._session)
        kept: dict[str, Any] = top.conversation.state.setdefault("pending", {})
        return kept

    def _keep_for_a_wait(self) -> None:
        if self._denied:
            self._kept().setdefault(_DENIED, {}).update(self._denied)
        if self._model:
            self._kept()[_MODEL] = self._model

    def _refuse_disallowed(self, call: ToolCall) -> None:
        session, denied = self._session, dict(self._kept().get(_DENIED, {}))
        for each in _lineage(session):
            denied |= each.shared.get(_DENIED, {})
        if denied and (entry := session.toolbox.get(call.name)):
            access = entry.access(call.arguments)
            for rule, title in denied.items():
                if binds(Rule.parse(rule), call.name, access, session.workspace):
                    raise HostError(f"{title} disallows {rule} for this turn")

    async def _with_outputs(self, document: Document, pieces: list[Piece]) -> str:
        texts = [_heading(document)]
        for text, is_command in pieces:
            if is_command:
                result = await self._session.toolbox.arun("shell", {"command": text})
                if result.is_error and "exit_status" not in result.metadata:
                    raise HostError(f"{document.title} did not run `{text}`: {result.text}")
                text = result.text
            texts.append(text)
        return "".join(texts)


def unexecuted(session: Session, document: Document) -> str:
    """The instructions with nothing run, for a system prompt."""
    pieces = _pieces(session, document, "")
    texts = (f"(the output of `{text}`)" if is_command else text for text, is_command in pieces)
    return _heading(document) + "".join(texts)


def may_loosen(host: Host, document: Document) -> bool:
    """Skills can be added without trust, so each file is tied to the trust on its own."""
    if document.is_users:
        return True
    return host.trust.covers_code(str(document.path)) and host.trusted and host.trust.granted


def warn_of_ignored_fields(session: Session, document: Document) -> None:
    if ignored := [key for key in document.ignored_fields if key.lower() in _WEIGHTY]:
        session.emit(Notice(f"{document.path}: elelem ignores {', '.join(ignored)}.", "warning"))


def _heading(document: Document) -> str:
    if document.kind != "skill":
        return ""
    return f"The skill {document.name}. Its files are in {document.folder}.\n\n"


def _pieces(session: Session, document: Document, arguments: str) -> list[Piece]:
    root = session.workspace.root
    owner = next((up for up in root.parents if document.path.is_relative_to(up)), root)
    is_from_above = not (document.is_users or document.path.is_relative_to(root))
    variables = {
        "CLAUDE_SKILL_DIR": str(document.folder),
        "CLAUDE_PROJECT_DIR": str(owner if is_from_above else root),
        "CLAUDE_SESSION_ID": session.conversation.id,
    }
    body = document.body or document.description
    return filled(body, arguments, document.fields.items("arguments"), variables)


def _lineage(session: Session) -> list[Session]:
    return [session, *(_lineage(session.parent) if session.parent else ())]
