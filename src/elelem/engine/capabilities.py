"""Refuse, before any I/O, what a model is known not to accept."""

from collections.abc import Iterable, Sequence

from elelem.engine.driver import Generation, ToolSpec
from elelem.engine.errors import (
    InvalidRequest,
    MalformedPart,
    OutputExceedsContext,
    UnsupportedContent,
    UnsupportedParameter,
)
from elelem.engine.messages import Audio, Document, Image, Message, Part, Text
from elelem.engine.profile import ModelProfile

_CAPABILITY_FOR_OPTION = {
    "temperature": "sampling",
    "top_p": "sampling",
    "frequency_penalty": "penalties",
    "presence_penalty": "penalties",
    "seed": "seed",
    "stop": "stop",
    "json_mode": "json_mode",
    "json_schema": "json_schema",
    "force_tool": "tool_choice",
    "tool_choice": "tool_choice",
    "parallel_tool_calls": "parallel_tool_calls",
}
_CAPABILITY_FOR_PART = {Image: "images", Audio: "audio", Document: "documents"}


def check_params(
    model: str, profile: ModelProfile, params: Generation, tools: Sequence[ToolSpec]
) -> None:
    for option, value in params.items():
        capability = _CAPABILITY_FOR_OPTION.get(option)
        is_default = (option, value) in (("json_mode", False), ("tool_choice", "auto"))
        if capability and not is_default and not getattr(profile, capability):
            raise UnsupportedParameter(f"{model} does not accept {option}; leave it unset")
    effort = params.get("reasoning_effort")
    if effort and effort not in profile.efforts:
        way_out = f"use {', '.join(profile.efforts)}" if profile.efforts else "leave it unset"
        raise UnsupportedParameter(f"{model} does not accept reasoning_effort={effort}; {way_out}")
    if not profile.strict_tools and any(tool.strict for tool in tools):
        raise UnsupportedParameter(f"{model} does not accept strict tools; pass strict=False")
    forced = params.get("force_tool")
    if forced and all(tool.name != forced for tool in tools):
        raise InvalidRequest(f"force_tool names {forced!r}, which is not among the tools")
    formatted = params.get("json_mode") or params.get("json_schema")
    if params.get("parallel_tool_calls") and (formatted or effort == "minimal"):
        raise InvalidRequest(
            "parallel_tool_calls=True cannot go with a response format or minimal effort"
        )
    output, window = params.get("max_output_tokens"), profile.context_window
    if output and window and output > window:
        raise OutputExceedsContext(
            f"max_output_tokens={output} is more than {model}'s context window of {window}"
        )


def options_needing(capabilities: Sequence[str]) -> set[str]:
    return {option for option, needed in _CAPABILITY_FOR_OPTION.items() if needed in capabilities}


def check_content(model: str, profile: ModelProfile, messages: Iterable[Message]) -> None:
    parts = [(message.role, part) for message in messages for part in message.parts]
    for role, part in parts:
        if problem := _part_problem(role, part):
            raise MalformedPart(problem)
    for _, part in parts:
        capability = _CAPABILITY_FOR_PART.get(type(part))
        if capability and not getattr(profile, capability):
            raise UnsupportedContent(f"{model} cannot read {capability}; choose a model that can")


def _part_problem(role: str, part: Part) -> str | None:
    if not isinstance(part, Part):
        return f"content is text, an Image, Audio or a Document, not {type(part).__name__}"
    if isinstance(part, Text):
        return None
    if role != "user" and not (role == "tool" and isinstance(part, Image)):
        return f"a message from the {role} cannot hold {type(part).__name__} content"
    match part:
        case Image() if bool(part.url) == bool(part.data) or (part.data and not part.media_type):
            return "an Image needs either url, or data and media_type"
        case Image() if part.detail not in (None, "auto", "low", "high"):
            return "an Image's detail is auto, low or high"
        case Audio() if not part.data or part.format not in ("wav", "mp3"):
            return "Audio needs data, and the format wav or mp3"
        case Document() if bool(part.file_id) == bool(part.data) or (
            part.data and not (part.media_type and part.name)
        ):
            return "a Document needs either file_id, or data, media_type and name"
    return None
