"""Find the least that must be left out of a request for the server to accept it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Sequence

from elelem.engine.messages import Message
from elelem.host.recovery.pieces import NOTE, Piece, first_new

Group = Sequence[Piece]

_MOST_GUESSES = 7
_MOST_TRIED_SINGLY = 3
_MOST_NARROWINGS = 20  # finds one piece among a thousand
_WORTH_A_SUMMARY = 2000  # characters


class Search:
    """`send` makes the request without some pieces, and says whether it was accepted.

    A refusal costs nothing and an answer does, so the smallest likely omissions come first.
    `found` is what the latest accepted request lacked.
    """

    def __init__(
        self, messages: Sequence[Message], pieces: Group, send: Callable[[Group], Awaitable[bool]]
    ) -> None:
        self.found: Group = ()
        self._messages, self._send = messages, send
        self._all = [piece for piece in pieces if piece.kind != "middle"]
        self._middles = {p.key.removesuffix("-"): p for p in pieces if p.kind == "middle"}
        self._new = [piece for piece in self._all if piece.index >= first_new(messages)]
        self._refused: set[frozenset[str]] = {frozenset()}
        self._guesses = 0

    async def among_media(self) -> bool:
        return await self._guess([*_singly(_of("media", self._new)), _of("media", self._all)])

    async def among_unanswered_prompts(self, *, at_least: int = 0) -> bool:
        prompts = [p for p in self._prompts(self._new) if p.characters >= at_least]
        return await self._guess(self._shortest_first(prompts))

    async def among_new_results(self) -> bool:
        results = [p for p in _of("text", self._new) if self._messages[p.index].role == "tool"]
        return await self._guess(self._shortest_first(results))

    async def among_the_rest(self) -> bool:
        """Reasoning, then the texts that are new, and then the previous prompt."""
        texts = _of("text", self._new)
        replied = [p for p in texts if self._messages[p.index].role == "assistant"]
        heard = [piece for piece in texts if piece not in replied]
        groups = [_of("reasoning", self._all), *self._shortest_first(heard)]
        groups += [*self._shortest_first(replied), self._prompts(self._all)[-1:]]
        return await self._guess(groups)

    async def among_all(self) -> bool:
        """If even this is refused, no piece is the cause."""
        return await self._accepts(self._all)

    async def is_the_amount(self) -> bool:
        """Whether what was `found` is accepted too, once the others of its sort are left out.

        Then there is just too much, and those others become what was found.
        """
        kinds = {"text" if piece.kind == "middle" else piece.kind for piece in self.found}
        keys = {piece.key.removesuffix("-") for piece in self.found}
        others = [p for p in self._all if p.kind in kinds and p.key not in keys]
        is_much = sum(piece.characters for piece in others) >= _WORTH_A_SUMMARY
        return (kinds == {"media"} or is_much) and await self._accepts(others)

    async def narrow(self) -> None:
        """Put back all that the server takes, half by half, the newest first."""
        if all(piece.kind == "reasoning" for piece in self.found):
            return  # the rest would be refused for want of what was signed before it
        waiting = _halves(self.found)
        for _ in range(_MOST_NARROWINGS):
            if not waiting:
                return
            group = waiting.pop()
            keys = {piece.key for piece in group}
            if not await self._accepts([piece for piece in self.found if piece.key not in keys]):
                waiting += _halves(group)

    async def shorten(self) -> None:
        """Put back the two ends of the long texts that were found."""
        await self._accepts([self._middles.get(piece.key, piece) for piece in self.found])

    async def _guess(self, groups: Sequence[Group]) -> bool:
        for group in groups:
            if self._guesses < _MOST_GUESSES and _keys(group) not in self._refused:
                self._guesses += 1
                if await self._accepts(group):
                    return True
        return False

    async def _accepts(self, group: Group) -> bool:
        if _keys(group) in self._refused or _keys(group) == _keys(self.found):
            return False
        if await self._send(group):
            self.found = group
            return True
        self._refused.add(_keys(group))
        return False

    def _shortest_first(self, texts: Group) -> list[Group]:
        middles = [self._middles[piece.key] for piece in texts if piece.key in self._middles]
        return [middles, *_singly(texts)]

    def _prompts(self, pieces: Group) -> Group:
        said = ((piece, self._messages[piece.index]) for piece in _of("text", pieces))
        return [p for p, each in said if each.role == "user" and not each.text.startswith(NOTE)]


def _of(kind: str, pieces: Group) -> Group:
    return [piece for piece in pieces if piece.kind == kind]


def _singly(pieces: Group) -> Iterator[Group]:
    if len(pieces) <= _MOST_TRIED_SINGLY:
        yield from ([piece] for piece in reversed(pieces))
    yield pieces


def _halves(pieces: Group) -> list[Group]:
    middle = len(pieces) // 2
    return [pieces[:middle], pieces[middle:]] if middle else []


def _keys(pieces: Group) -> frozenset[str]:
    return frozenset(piece.key for piece in pieces)
