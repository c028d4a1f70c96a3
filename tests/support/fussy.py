"""A model server that refuses requests by what they hold, and an agent that talks to it."""

import asyncio
import base64
import json

from elelem.errors import ElelemError
from elelem.host.events import Notice
from support.mock_llm import MockLLM

PROTOCOLS = {
    "chat": ("openai-chat", "gpt-4o"),
    "responses": ("openai-responses", "gpt-5.5"),
    "messages": ("anthropic", "claude-sonnet-5-5"),
}
REFUSAL = {"status": 400, "message": "No."}


class Fussy(MockLLM):
    """`objections` are functions of a request's JSON text, which give a failing turn or None.

    A request that passes gets the next of `replies`, or a summary if it has no tools.
    """

    def __init__(self, *replies, **options):
        self.replies, self.objections = list(replies), []
        self.accepted, self.refused, self.summarised = [], [], []
        super().__init__(iter(self._next_turn, None), **options)

    def route(self, request):
        self._body = request.body
        return super().route(request)

    def refuse(self, content, turn=REFUSAL):
        self.objections.append(lambda text: turn if as_sent(content) in text else None)

    def _next_turn(self):
        text = json.dumps(self._body)
        for objection in self.objections:
            if turn := objection(text):
                self.refused.append(text)
                return turn
        if not self._body.get("tools"):
            self.summarised.append(text)
            return {"text": "The summary."}
        self.accepted.append(text)
        return self.replies.pop(0) if self.replies else {"text": "Done."}


def as_sent(content):
    return base64.b64encode(content).decode() if isinstance(content, bytes) else content


class Talk:
    """Each turn has a new Host and Session, as `ask -c` has."""

    def __init__(self, agent, monkeypatch, server, protocol="chat"):
        self._agent, self.server = agent, server
        self.provider, self.model = PROTOCOLS[protocol]
        self.conversation, self.notices, self.error = None, [], None
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)

    def session(self, **flags):
        flags = {"provider": self.provider, "model": self.model, "yes": True} | flags
        session = self._agent(conversation=self.conversation and self.conversation.id, **flags)
        session.use(flags["provider"], flags["model"])
        self.conversation, self.notices, self.error = session.conversation, [], None
        return session.on(Notice, lambda notice: self.notices.append(notice.text))

    def turn(self, prompt, **flags):
        """The result, or None with the `error` set."""

        async def take():
            async with self.session(**flags) as session:
                return await session.aturn(prompt)

        try:
            return asyncio.run(take())
        except ElelemError as error:
            self.error = error
            return None

    @property
    def told(self):
        return "\n".join(self.notices)
