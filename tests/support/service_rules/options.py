"""Effort, thinking, sampling and the output limit, each by model."""

from .judge import Refusal, rule

_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_EFFORT_FIELDS = {
    "chat": "reasoning_effort",
    "responses": "reasoning.effort",
    "messages": "output_config.effort",
}


@rule()
def effort_level(sent):
    """Source: the model's row, and anthropic's types/output_config_param.py."""
    field, levels = _EFFORT_FIELDS[sent.api], sent.model.efforts.split()
    if sent.api == "messages":
        levels = [level for level in levels if level not in ("none", "minimal")]
    if sent.effort is None or sent.effort in levels or sent.service.maps_options:
        return
    if not levels:
        message = f"Unsupported parameter: '{field}' is not supported with this model."
        yield Refusal(message, field, "unsupported_parameter")
    yield Refusal(
        f"Unsupported value: '{field}' does not support '{sent.effort}' with this model. "
        f"Supported values are: {', '.join(map(repr, levels))}.",
        field,
        "unsupported_value",
    )


@rule("messages")
def thinking_mode(sent):
    """Source: the model's row. Thinking can be off only at high effort or below."""
    mode, modes = sent.thinking.get("type"), sent.model.thinking.split()
    if mode and mode not in modes:
        choices = " or ".join(f'"thinking.type.{mode}"' for mode in modes)
        yield f'"thinking.type.{mode}" is not supported for this model. Use {choices}.'
    if mode in ("disabled", "between_tools") and sent.effort in ("xhigh", "max"):
        yield f'"thinking.type.{mode}" is not supported with effort "{sent.effort}".'


@rule("messages")
def thinking_budget(sent):
    """Source: anthropic's types/thinking_config_enabled_param.py."""
    if sent.thinking.get("type") == "enabled":
        if sent.thinking["budget_tokens"] < 1024:
            yield "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024"
        if sent.thinking["budget_tokens"] >= sent.body["max_tokens"]:
            yield "`max_tokens` must be greater than `thinking.budget_tokens`."


@rule("messages")
def forced_tool(sent):
    """Source: the model's row; hearsay for manual thinking."""
    if (sent.body.get("tool_choice") or {}).get("type") in ("any", "tool"):
        if not sent.model.forced_tools:
            yield 'tool_choice: type "tool" and "any" are not supported for this model.'
        if sent.thinking.get("type") == "enabled":
            yield "Thinking may not be enabled when tool_choice forces tool use."


@rule("chat")
def tools_with_reasoning(sent):
    """Source: github.com/pipecat-ai/pipecat/issues/4043, github.com/BerriAI/litellm/pull/34569."""
    refused = {
        "never": False,
        "with an effort": sent.effort not in (None, "none"),
        "unless the effort is none": sent.effort != "none",
    }[sent.model.chat_tools_refused]
    if refused and sent.tools and not sent.service.maps_options:
        yield Refusal(
            f"Function tools with reasoning_effort are not supported for {sent.body['model']} in "
            "/v1/chat/completions. To use function tools, use /v1/responses or set "
            "reasoning_effort to 'none'.",
            "reasoning_effort",
        )


@rule()
def sampling(sent):
    """Source: the model's row. GPT-5.1 to 5.4 do not reason unless they are asked to."""
    may_not_reason = sent.effort in (None, "none") and "none" in sent.model.efforts.split()
    takes = sent.model.sampling or may_not_reason or sent.service.maps_options
    if not takes or (sent.thinking.get("type") == "enabled" and sent.api == "messages"):
        for name in ("temperature", "top_p"):
            if sent.body.get(name, 1) != 1:
                message = f"Unsupported parameter: '{name}' is not supported with this model."
                yield Refusal(message, name, "unsupported_parameter")


@rule()
def output_limit(sent):
    """Source: the model's row; hearsay for the least that Responses takes."""
    least, most = 16 if sent.api == "responses" else 1, sent.model.output_tokens
    for name in _LIMITS:
        if (asked := sent.body.get(name)) is None:
            continue
        if asked < least:
            yield Refusal(f"Invalid '{name}': expected a value >= {least}, got {asked}.", name)
        if most and asked > most and not sent.service.maps_options:
            yield Refusal(
                f"{name}: {asked} > {most}, which is the maximum allowed number of output tokens "
                f"for {sent.body['model']}",
                name,
            )


@rule("chat")
def output_limit_name(sent):
    """Source: `max_tokens` in openai's types/chat/completion_create_params.py."""
    if "max_tokens" in sent.body and sent.model.reasons and not sent.service.maps_options:
        yield Refusal(
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
            "max_tokens",
            "unsupported_parameter",
        )
