"""Using a command or a skill: its arguments, `!` commands, files, model and allowed tools."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from elelem.engine.messages import Message, Part, Text, ToolCall
from elelem.host.attachments import with_attachments
from elelem.host.consent import binds
from elelem.host.errors import HostError
from elelem.host.events import Notice, TurnFinished, TurnResult
from elelem.host.host import Host
from elelem.host.resumed_model import note_answer
from elelem.host.rules import Rule
from elelem.host.session import Session
from elelem.skills.finding import Finder
from elelem.skills.models import model_for
from elelem.skills.reading import BadDocument, Document
from elelem.skills.templates import Piece, filled
from elelem.skills.tool_lists import rules_of

# Without one of these a file does something else than its author meant.
_WEIGHTY = ("hooks", "context", "isolation", "mcpservers", "memory")
_DENIED = "skills.denied"
NEEDS_TRUST = "its allowed-tools count only once you have read it and run `elelem trust`"


class Uses:
    """A file's `allowed-tools` and `disallowed-tools` last until the turn ends."""

    def __init__(self, session: Session, finder: Finder) -> None:
        self._session, self._finder = session, finder
        self._in_force = ExitStack()
        self._denied: dict[Rule, str] = session.shared.setdefault(_DENIED, {})  # by whom
        session.on(TurnFinished, lambda finished: self._in_force.close())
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
            async with _on_its_model(session, document):
                return await session.aturn(message)

    async def load(self, document: Document, arguments: str) -> str:
        """For the model, within a turn."""
        document = self._begin(document)
        if not document.for_model:
            raise HostError(f"{document.title} is only for the user")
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
        for rule in map(Rule.parse, rules_of(document, root, allows=False)[0]):
            self._denied[Rule(toolbox.real_name(rule.tool).lower(), rule.pattern)] = document.title
        if rules := rules_of(document, root, allows=True)[0]:
            if may_loosen(session.host, document):
                self._in_force.enter_context(session.permissions.allowing(rules))
            else:
                session.emit(Notice(f"{document.path}: {NEEDS_TRUST}.", "warning"))
        return document

    def _refuse_disallowed(self, call: ToolCall) -> None:
        session = self._session
        denied = self._denied | (session.parent or session).shared.get(_DENIED, {})
        if denied and (entry := session.toolbox.get(call.name)):
            access = entry.access(call.arguments)
            for rule, title in denied.items():
                if binds(rule, call.name, access, session.workspace):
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


@asynccontextmanager
async def _on_its_model(session: Session, document: Document) -> AsyncIterator[None]:
    usual, model = session.model, await model_for(session, document)
    if model == usual:
        yield
        return
    options, conversation = session.options, session.conversation
    chosen, options["model"] = options.get("model"), model
    try:
        yield
    finally:
        del options["model"]
        if chosen:
            options["model"] = chosen
        if conversation.flags.get("model") == model:  # or `-c` would go on with it
            with conversation.held():
                conversation.flags["model"] = usual
                note_answer(conversation)
                conversation.save()
