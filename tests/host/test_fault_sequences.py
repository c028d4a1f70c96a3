"""After any sequence of faults a conversation is valid, honest about its gaps, and goes on."""

import asyncio
import contextlib
import random

import pytest

from elelem.engine.history_rules import validate
from elelem.errors import ElelemError
from elelem.host.recovery import endings, left_out, search
from support.agent import calls, say
from support.fussy import PROTOCOLS, Fussy, Talk, as_sent
from support.pictures import picture
from support.waiting import skip_waits

CUT = {"chat": "length", "responses": "max_output_tokens", "messages": "max_tokens"}
FILTERED = {"chat": "content_filter", "responses": "content_filter", "messages": "refusal"}
BAD_CALL = {"status": 400, "body": {"error": {"message": "Bad call", "code": "tool_use_failed"}}}
TURNS = 5


class Walk:
    """One conversation. Each piece of content is unique, so a request shows whether it has it."""

    def __init__(self, talk, user, protocol, seed):
        self.talk, self.server, self.user = talk, talk.server, user
        self.protocol, self.random = protocol, random.Random(f"{protocol} {seed}")
        self.serial, self.sound, self.poisons, self.prompts = 0, [], [], []
        self.was_told = self.was_summarised = self.may_be_misled = False
        self.padding = " word" * 600 if seed % 3 == 1 else ""
        if self.padding:
            self.server.objections.append(self.overflow)

    def overflow(self, text):
        return text.count(" word") > 2000 and {"status": 400, "message": "prompt too long"}

    def content(self, *, is_image=False, is_poison=False):
        self.serial += 1
        made = picture(8 + self.serial) if is_image else f"content-{self.serial}-end"
        (self.poisons if is_poison else self.sound).append(made)
        if is_poison:
            statuses = ({"status": n, "message": "No."} for n in (400, 400, 413, 422, 500))
            cut, filtered = say("Half", chunk=1, cut_after=3), self.filtered()
            self.server.refuse(made, self.random.choice([*statuses, cut, filtered]))
        return made

    def filtered(self):
        return say("Half", finish=FILTERED[self.protocol])

    def reading(self):
        paths = []
        for _ in range(self.random.randint(1, 3)):
            is_image, is_poison = self.random.random() < 0.5, self.random.random() < 0.3
            content = self.content(is_image=is_image, is_poison=is_poison)
            paths.append(self.user.write(f"{self.serial}.{'png' if is_image else 'txt'}", content))
        return calls(*(("read", {"path": path.name}) for path in paths), reasoning="Hm.")

    def mishap(self):
        return self.random.choice(
            [
                [say("")],
                [say("", reasoning="Hm.")],
                [say("Half", finish=CUT[self.protocol]), calls(("list", {}))],
                [say('<tool_call>{"name": "list", "arguments": {}}</tool_call>')],
                [say("Half", chunk=1, cut_after=3)],
                [self.filtered()],
                [{"status": 529}] * 6,
                [{"status": 500}] * 4,
                [{"status": 401}],
                [BAD_CALL],
                [say("")] * 4,
            ]
        )

    def turn(self):
        chance, server = self.random.random, self.server
        prompt = self.content(is_poison=chance() < 0.2)
        server.replies = []
        for _ in range(self.random.randint(0, 3)):
            server.replies += [self.reading()] if chance() < 0.6 else self.mishap()
        # A chance failure of a smaller request looks like a refusal of what it holds.
        self.may_be_misled |= self.filtered() in server.replies or {"status": 500} in server.replies
        if has_no_credit := chance() < 0.1:
            server.objections.insert(0, lambda text: {"status": 400, "message": "No credit."})
        result = self.take(prompt)
        if has_no_credit:
            del server.objections[0]
            assert "No credit" in str(self.talk.error) and "left out" not in self.talk.told
        if result and result.status == "done":
            assert result.text == "Done." and prompt in self.sound
        server.replies = []
        if chance() < 0.1:
            self.compact()

    def compact(self):
        with contextlib.suppress(ElelemError):  # it may be the first to meet a poison
            asyncio.run(self.talk.session().compact())
            self.was_summarised = True

    def take(self, prompt):
        self.prompts.append(prompt + self.padding)
        result = self.talk.turn(self.prompts[-1])
        self.was_told |= "left out" in self.talk.told
        self.was_summarised |= "The summary." in self.talk.conversation.messages[0].text
        validate(self.talk.conversation.messages)
        return result

    def end(self):
        result = self.take("the next prompt")
        assert result and result.text == "Done.", self.talk.error or result
        refused, self.padding = len(self.server.refused), ""
        assert self.take("the last prompt").text == "Done."
        assert len(self.server.refused) == refused, "what was refused was sent again"
        saved, last = self.talk.conversation.everything(), self.server.accepted[-1]
        assert set(self.prompts) <= {message.text for message in saved}
        if self.was_summarised:
            return
        held = [m.text for m in saved] + [as_sent(p.data) for m in saved for p in m.parts]
        for content in map(as_sent, self.sound + self.poisons):
            if any(content in text for text in held) and content not in last:
                is_poison = content in map(as_sent, self.poisons)
                assert is_poison or self.may_be_misled, "something sound was left out"
                assert self.was_told and "was left out" in last, "it was left out untold"


@pytest.fixture
def walk(agent, user, monkeypatch):
    skip_waits(monkeypatch)

    def run(protocol, seed):
        with Fussy() as server:
            walk = Walk(Talk(agent, monkeypatch, server, protocol), user, protocol, seed)
            for _ in range(TURNS):
                walk.turn()
            walk.end()

    return run


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 20))]
)
def test_a_conversation_outlives_its_faults(walk, protocol, seed):
    walk(protocol, seed)


async def nothing(*args):
    return False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "name", "broken", "first_seed"),
    [
        (left_out.LeftOut, "_warn", lambda *args: None, 2),
        (left_out.LeftOut, "_remember", lambda *args: None, 0),
        (search.Search, "narrow", nothing, 12),
        (search.Search, "_accepts", nothing, 0),
        (endings, "_is_a_call", lambda *args: False, 17),
        (endings, "_is_empty", lambda *args: False, 3),
    ],
    ids=["untold", "forgotten", "too-much", "stuck", "written-call", "empty"],
)
def test_the_walk_notices_a_broken_product(walk, monkeypatch, owner, name, broken, first_seed):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError):
        for seed in range(first_seed, first_seed + 30):
            walk("chat", seed)
