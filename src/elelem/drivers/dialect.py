"""How one model at one server is spoken to."""

from importlib import import_module
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from elelem.drivers.encoding import dump
from elelem.drivers.quirks import Quirks
from elelem.engine.capabilities import check_params, options_needing
from elelem.engine.driver import ModelRequest
from elelem.engine.messages import Message
from elelem.engine.profile import ModelProfile


class Dialect(Struct, frozen=True):
    """`limits` are fields of the model's profile, as the server has corrected them.

    They stay out of the profile itself, which would make a run refuse its own next round.
    """

    protocol: Any
    quirks: Quirks
    limits: dict[str, Any] = {}
    may_use_chat: bool = False
    tools_need_no_effort: bool = False
    refused_reasoning: frozenset[bytes] = frozenset()

    def speaking(self, module: str) -> "Dialect":
        protocol = import_module(f"elelem.drivers.{module}")
        return replace(self, protocol=protocol, may_use_chat=module == "openai_responses")

    def with_quirks(self, **quirks: Any) -> "Dialect":
        return replace(self, quirks=replace(self.quirks, **quirks))

    def with_limits(self, **limits: Any) -> "Dialect":
        return replace(self, limits=self.limits | limits)

    def encode(
        self, request: ModelRequest, profile: ModelProfile, streaming: bool
    ) -> tuple[str, bytes, bool]:
        """The path, the body, and whether that asks for a stream."""
        request, profile = self.fit(request, profile)
        if self.may_use_chat:  # the request was checked for chat completions, which take more
            lacking = replace(profile, **dict.fromkeys(self.protocol.LACKS, False))
            check_params(request.model, lacking, request.params, request.tools)
        streamed = streaming and profile.streaming
        body = self.protocol.encode(request, self.quirks, profile, streamed)
        return self.protocol.PATH, body, streamed

    def fit(
        self, request: ModelRequest, profile: ModelProfile
    ) -> tuple[ModelRequest, ModelProfile]:
        """The request and the profile that are to be encoded."""
        if self.limits:
            profile = replace(profile, **self.limits)
        sent = wanted = request.params.get("reasoning_effort")
        if self.tools_need_no_effort and request.tools:
            sent = "none"
        elif wanted and wanted not in profile.efforts:
            sent = profile.nearest_effort(wanted)
        if sent != wanted:
            request = replace(request, params={**request.params, "reasoning_effort": sent})
        if self.refused_reasoning:
            request = replace(request, messages=tuple(map(self._accepted, request.messages)))
        return request, profile

    def _accepted(self, message: Message) -> Message:
        data = message.provider_data
        if data and dump(data.items) in self.refused_reasoning:
            return replace(message, provider_data=None)
        return message


def usual_dialect(
    protocol: Any, quirks: Quirks, request: ModelRequest, profile: ModelProfile
) -> Dialect:
    """The dialect for a model that has refused nothing yet."""
    dialect = Dialect(protocol, quirks)
    if quirks.responses and profile.needs_responses and protocol.PROTOCOL == "openai-chat":
        responses = dialect.speaking("openai_responses")
        if options_needing(responses.protocol.LACKS).isdisjoint(request.params):
            return responses
    return dialect
