"""How the services differ, and the shape of each one's errors."""

from collections.abc import Callable
from dataclasses import dataclass

MB = 2**20


def names(text):
    return frozenset(text.split())


# openai 3.76.1: types/chat/completion_create_params.py, types/responses/response_create_params.py
CHAT_FIELDS = names("""
    audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens
    max_tokens messages metadata modalities model moderation n parallel_tool_calls prediction
    presence_penalty prompt_cache_key prompt_cache_options prompt_cache_retention reasoning_effort
    response_format safety_identifier seed service_tier stop store stream stream_options temperature
    tool_choice tools top_logprobs top_p user verbosity web_search_options
""")
RESPONSES_FIELDS = names("""
    access_programs background background_options context_management conversation image include
    input instructions max_output_tokens max_tool_calls metadata model moderation
    parallel_tool_calls previous_response_id prompt prompt_cache_key prompt_cache_options
    prompt_cache_retention reasoning safety_identifier service_tier storage_routing store stream
    stream_options temperature text tool_choice tools top_logprobs top_p truncation user
""")
# anthropic 2.25.0: types/message_create_params.py. Version 2023-06-01 adds the sampling fields.
MESSAGES_FIELDS = names("""
    cache_control container diagnostics inference_geo max_tokens messages metadata model
    output_config service_tier speed stop_sequences stream system thinking tool_choice tools
    temperature top_k top_p
""")
_MESSAGE_FIELDS = names("role content name tool_calls tool_call_id")


def _openai_error(refusal):
    error = {"message": refusal.message, "type": "invalid_request_error"}
    return {"error": error | {"param": refusal.param, "code": refusal.code}}


def _anthropic_error(refusal):
    kind = "request_too_large" if refusal.status == 413 else "invalid_request_error"
    error = {"type": kind, "message": refusal.message}
    return {"type": "error", "error": error, "request_id": "req_mock"}


def _gemini_error(refusal):
    return [{"error": {"code": 400, "message": refusal.message, "status": "INVALID_ARGUMENT"}}]


def _mistral_error(refusal):
    message = refusal.message
    if refusal.status == 422:
        place = ["body", *refusal.param.split(".")]
        message = {"detail": [{"type": "extra_forbidden", "loc": place, "msg": message}]}
    error = {"object": "error", "message": message, "type": "invalid_request_error"}
    return error | {"param": None, "code": None}


def _openrouter_error(refusal):
    metadata = {"raw": refusal.message, "provider_name": "Mock"}
    return {"error": {"message": "Provider returned error", "code": 400, "metadata": metadata}}


@dataclass(frozen=True)
class Service:
    """None is no limit, or none that is known. The defaults are what any server might ask."""

    error: Callable = _openai_error
    chat_fields: frozenset | None = None
    message_fields: frozenset | None = None
    unknown_field: str = "Unknown parameter: '{}'."
    unknown_field_status: int = 400
    call_id: str = ".+"
    bad_call_id: str = "Invalid tool call id {id!r}: string should match pattern '^{form}$'"
    tool_name: str = "[a-zA-Z0-9_-]{1,64}"
    tool_count: int | None = None
    strict_order: bool = False
    json_schema: bool = True
    maps_options: bool = False  # it fits effort, sampling and limits to the model itself
    reasoning: str = "reasoning_content"  # the form that a reply's reasoning takes
    wants_reasoning_back: bool = False
    image_types: frozenset = names("image/png image/jpeg image/gif image/webp")
    image_bytes: int | None = None
    image_side: int | None = None
    image_side_of_many: int | None = None  # with more than 20 images
    image_patches: int | None = None  # of 32 by 32 pixels
    image_count: int | None = None
    request_bytes: int | None = None


# The image limits are those of platform.openai.com/docs/guides/images-vision, as quoted at
# docs.apiyi.com/en/live/2026-12/openai-vision-image-limits. OpenAI ignores unknown fields of a
# message. The length of an id and the number of tools are hearsay.
_OPENAI = Service(
    chat_fields=CHAT_FIELDS,
    call_id=".{1,40}",
    tool_count=128,
    image_bytes=20 * MB,
    image_patches=30_000,
    image_count=1500,
    request_bytes=50 * MB,
)

SERVICES = {
    "compatible": Service(),
    "openai": _OPENAI,
    "azure": _OPENAI,
    # platform.claude.com/docs/en/build-with-claude/vision.md. The 5 MB, counted in base64, is from
    # github.com/anthropics/claude-code/issues/19631; later reports give 10.
    # Ids and names are hearsay.
    "anthropic": Service(
        error=_anthropic_error,
        unknown_field="{}: Extra inputs are not permitted",
        call_id="[a-zA-Z0-9_-]+",
        tool_name="[a-zA-Z0-9_-]{1,128}",
        image_bytes=5 * MB * 3 // 4,
        image_side=8000,
        image_side_of_many=2000,
        image_count=600,
        request_bytes=32 * MB,
    ),
    # api-docs.deepseek.com/guides/thinking_mode.md; the lack of json_schema is hearsay.
    "deepseek": Service(wants_reasoning_back=True, json_schema=False),
    # ai.google.dev/gemini-api/docs/thought-signatures. The fields and the error are hearsay.
    "gemini": Service(
        error=_gemini_error,
        chat_fields=CHAT_FIELDS - names("store seed logit_bias metadata") | names("extra_body"),
        unknown_field='Invalid JSON payload received. Unknown name "{}": Cannot find field.',
        reasoning="thought_signature",
    ),
    # github.com/agentjido/req_llm/issues/772
    "groq": Service(
        chat_fields=CHAT_FIELDS | names("reasoning_format include_reasoning"),
        message_fields=_MESSAGE_FIELDS | {"reasoning"},
        unknown_field="property '{}' is unsupported",
        tool_count=128,
        reasoning="reasoning",
    ),
    # Hearsay.
    "cerebras": Service(
        chat_fields=CHAT_FIELDS | names("reasoning_format"),
        message_fields=_MESSAGE_FIELDS | {"reasoning"},
        unknown_field="property '{}' is unsupported",
        reasoning="reasoning",
    ),
    # github.com/NousResearch/hermes-agent/pull/11390, github.com/zed-industries/zed/issues/37021.
    # Ids: github.com/anomalyco/opencode/issues/1680. Fields: chatcompletionrequest.py in
    # github.com/mistralai/client-python. The number of images is hearsay.
    "mistral": Service(
        error=_mistral_error,
        chat_fields=names("""
            frequency_penalty max_tokens messages metadata model n parallel_tool_calls prediction
            presence_penalty prompt_mode random_seed reasoning_effort
            response_format safe_prompt stop stream temperature tool_choice tools top_p
        """),
        message_fields=_MESSAGE_FIELDS | {"prefix"},
        unknown_field="Extra inputs are not permitted",
        unknown_field_status=422,
        call_id="[a-zA-Z0-9]{9}",
        bad_call_id="Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9.",
        strict_order=True,
        reasoning="content",
        image_count=8,
    ),
    "ollama": Service(reasoning="reasoning"),
    # github.com/enricoros/big-AGI/issues/940; the error is as in public recordings of its answers.
    "openrouter": Service(
        error=_openrouter_error, maps_options=True, reasoning="reasoning_details"
    ),
}
