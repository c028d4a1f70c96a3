"""What one model is not sent of a conversation. The saved messages themselves stay whole."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from elelem.engine.errors import ElelemError, ProviderError
from elelem.engine.events import Event
from elelem.engine.messages import Audio, Document, Image, Message
from elelem.host.events import Notice
from elelem.host.model import ChosenModel
from elelem.host.recovery.pieces import NOTE, Piece, Pieces, described, first_new, in_place_of
from elelem.host.recovery.refusals import hints_at_size, may_be_the_history
from elelem.host.store.conversations import Conversation
from elelem.host.text import one_line
from elelem.host.turn.user_request import latest_request
from elelem.host.turn.window import Window

_CAPABILITIES = {Image: "images", Audio: "audio", Document: "documents"}
_MOST_REMEMBERED = 5000


class LeftOut:
    """For one turn, or for one compaction between turns.

    The conversation's state holds, for each model, the keys of the pieces that it has `refused`,
    and of the media that it is known not to read, once the user has been `told` of them.
    """

    def __init__(
        self,
        conversation: Conversation,
        model: ChosenModel,
        emit: Callable[[Event], None],
        *,
        in_turn: bool = True,
    ) -> None:
        self._conversation, self._model, self._emit = conversation, model, emit
        self._in_turn = in_turn
        self._pieces: Pieces | None = None
        self._told: set[tuple[str, int]] = set()
        # By the id of each message, which is kept alive here. Drivers keep an object's encoding.
        self._sent: dict[int, tuple[Message, Message]] = {}
        self._reasoning_note = Message.user(f"{NOTE}some of your earlier reasoning was left out.]")

    @property
    def pieces(self) -> Pieces:
        if self._pieces is None:
            talk = self._conversation
            asked = latest_request(talk, talk.messages) if self._in_turn else []
            self._pieces = Pieces(self._conversation.owner.redact, [each.text for each in asked])
        return self._pieces

    def candidates(self, messages: Sequence[Message]) -> list[Piece]:
        """The pieces that are still sent."""
        self._pieces = None  # the user may have added to the request
        gone = self._keys("refused") | (self._keys("told") if self._unreadable() else set())
        return [
            piece
            for piece in self.pieces.of(messages)
            if piece.key not in gone and piece.key.removesuffix("-") not in gone
        ]

    def for_sending(self, messages: Sequence[Message]) -> Sequence[Message]:
        """The same object if all is sent. The user is told of whatever is newly left out."""
        sent = self.applied(messages)
        if sent is messages:
            return messages
        self._tell(messages, sent)
        return self._with_reasoning_note(messages, sent)

    def trial(self, messages: Sequence[Message], pieces: Collection[Piece]) -> Sequence[Message]:
        """What would be sent if these were left out too."""
        keys = self._keys("refused") | _with_stale_reasoning(pieces, messages, self.pieces)
        sent = [self._readable(self.pieces.without(each, keys)) for each in messages]
        return self._with_reasoning_note(messages, sent)

    def add(self, messages: Sequence[Message], pieces: Collection[Piece], why: ElelemError) -> None:
        self._remember("refused", _with_stale_reasoning(pieces, messages, self.pieces))
        self._sent.clear()
        self._told.update((piece.key, piece.index) for piece in pieces)
        self._warn(pieces, f"from now on, after this refusal: {_refusal(why)}")

    def add_prompt(self, prompt: Message) -> None:
        """The user's present request is too large. Later turns are sent only its two ends."""
        pieces = Pieces(self._conversation.owner.redact, ()).within(prompt, 0)
        if middles := [piece for piece in pieces if piece.kind == "middle"]:
            self._remember("refused", {piece.key for piece in middles})
            self._emit(Notice("The middle of this prompt will be left out of later requests."))

    def applied(self, messages: Sequence[Message]) -> Sequence[Message]:
        """One message for each. The same object if all is sent."""
        keys = self._keys("refused")
        if not keys and not (any(each.parts for each in messages) and self._unreadable()):
            return messages
        for message in messages:
            if id(message) not in self._sent:
                rest = self.pieces.without(message, keys) if keys else message
                self._sent[id(message)] = message, self._readable(rest)
        return [self._sent[id(message)][1] for message in messages]

    async def compacted(
        self,
        window: Window,
        messages: Sequence[Message],
        focus: str = "",
        *,
        everything: bool = False,
    ) -> list[Message]:
        """A shorter history, not yet saved. The summary's request holds nothing that is refused."""

        async def compact(sent: Sequence[Message]) -> list[Message]:
            window.measure(sent)
            whole = {id(part): each for part, each in zip(sent, messages, strict=True)}
            shorter = await window.make_room(sent, focus=focus, everything=everything)
            self._told.clear()  # it goes by position
            return [whole.get(id(each), each) for each in shorter]

        try:
            return await compact(self.applied(messages))
        except ElelemError as error:
            start = first_new(messages)
            new = [p for p in self.candidates(messages) if p.index > start or not start]
            new = [piece for piece in new if piece.kind == "text"]
            if not (new and may_be_the_history(error)) or hints_at_size(error):
                raise
            keys = {piece.key for piece in new} | self._keys("refused")
            try:
                shorter = await compact([self.pieces.without(each, keys) for each in messages])
            except ElelemError:
                raise error from None
            self._warn(new, f"for the summary, after this refusal: {_refusal(error)}")
            return shorter

    def _tell(self, messages: Sequence[Message], sent: Sequence[Message]) -> None:
        """Of media that the model cannot read, and of a refused piece that has come again."""
        start, refused, told = first_new(messages), self._keys("refused"), self._keys("told")
        again, unread = list[Piece](), list[Piece]()
        for index, message in enumerate(messages):
            if message is sent[index] or ("", index) in self._told:
                continue
            self._told.add(("", index))
            for piece in self.pieces.within(message, index):
                is_new = index >= start and (piece.key, index) not in self._told
                if piece.key in refused:
                    again += [piece] if is_new and piece.kind != "reasoning" else []
                elif self._cannot_read(piece) and (is_new or piece.key not in told):
                    unread.append(piece)
        if again:
            self._warn(again, "because the same was refused before")
        if unread:
            self._remember("told", {piece.key for piece in unread})
            self._warn(unread, "because it cannot read that; a model that can is still sent it")

    def _warn(self, pieces: Collection[Piece], why: str) -> None:
        text = f"{described(pieces).capitalize()} left out of what {self._model.id} is sent, {why}"
        self._emit(Notice(text, "warning"))

    def _with_reasoning_note(
        self, messages: Sequence[Message], sent: Sequence[Message]
    ) -> Sequence[Message]:
        """Not inside the reply, or the model would take it for its own words."""
        for index, (whole, rest) in enumerate(zip(messages, sent, strict=True)):
            if whole.reasoning != rest.reasoning or whole.provider_data is not rest.provider_data:
                return [*sent[:index], self._reasoning_note, *sent[index:]]
        return sent

    def _unreadable(self) -> dict[type, str]:
        profile = self._model.profile
        return {kind: name for kind, name in _CAPABILITIES.items() if not getattr(profile, name)}

    def _cannot_read(self, piece: Piece) -> bool:
        return piece.kind == "media" and any(
            piece.what.startswith(kind.__name__.lower()) for kind in self._unreadable()
        )

    def _readable(self, message: Message) -> Message:
        unreadable = self._unreadable() if message.parts else {}
        parts = tuple(
            in_place_of(part, f"{self._model.id} cannot read {unreadable[type(part)]}")
            if type(part) in unreadable
            else part
            for part in message.parts
        )
        return message if parts == message.parts else replace(message, parts=parts)

    def _keys(self, name: str) -> set[str]:
        if not (by_model := self._conversation.state.get("left_out")):
            return set()
        return set(by_model.get(self._name, {}).get(name, ()))

    def _remember(self, name: str, keys: set[str]) -> None:
        lists = self._conversation.state.setdefault("left_out", {}).setdefault(self._name, {})
        known = lists.get(name, [])
        lists[name] = [*known, *sorted(keys - set(known))][-_MOST_REMEMBERED:]

    @property
    def _name(self) -> str:
        return f"{self._model.provider_name}/{self._model.id}"


def _refusal(error: ElelemError) -> str:
    return one_line(error.without_advice() if isinstance(error, ProviderError) else str(error), 600)


def _with_stale_reasoning(
    left_out: Collection[Piece], messages: Sequence[Message], pieces: Pieces
) -> set[str]:
    """Their keys, and those of the reasoning that was signed for a prompt with them in it."""
    keys = {piece.key for piece in left_out}
    has_changed = False  # the same content may stand earlier in the history too
    for index, message in enumerate(messages):
        within = list(pieces.within(message, index))
        has_changed = has_changed or any(piece.key in keys for piece in within)
        if has_changed and message.provider_data and message.provider_data.bound:
            keys |= {piece.key for piece in within if piece.kind == "reasoning"}
    return keys
