"""Which fields a request may have, and what its tools and schemas must look like."""

from .judge import Refusal, rule
from .services import MESSAGES_FIELDS, RESPONSES_FIELDS, names

BINDING_BETA = "thinking-binding-controls-2026-08-01"

# anthropic 2.25.0: types/*_block_param.py, tool_param.py and thinking_config_*_param.py
_BLOCK_FIELDS = {
    "text": names("type text cache_control citations"),
    "image": names("type source cache_control transformations"),
    "document": names("type source cache_control citations context title"),
    "tool_use": names("type id name input cache_control caller toolset_name"),
    "tool_result": names("type tool_use_id content is_error status cache_control toolset_name"),
    "thinking": names("type thinking signature"),
    "redacted_thinking": names("type data"),
}
_TOOL_FIELDS = names("""
    type name description input_schema strict cache_control allowed_callers defer_loading
    eager_input_streaming input_examples
""")
_THINKING_FIELDS = {
    "adaptive": names("type display"),
    "enabled": names("type display budget_tokens"),
    "disabled": names("type"),
    "between_tools": names("type"),
}
# openai 3.76.1: types/responses/response_input_item_param.py and the files that it names
_ITEM_FIELDS = {
    "message": names("type id role content status phase"),
    "reasoning": names("type id summary content encrypted_content status"),
    "function_call": names("type id call_id name arguments status namespace caller"),
    "function_call_output": names("type id call_id output status caller"),
}


def _objects(sent):
    """(place, object, the fields that it may have or None)"""
    if sent.api == "chat":
        yield "", sent.body, sent.service.chat_fields
        for place, message in sent.new_items:
            yield place, message, sent.service.message_fields
            for call in message.get("tool_calls") or () if sent.service.message_fields else ():
                yield f"{place}.tool_calls", call, names("id type function index")
    elif sent.api == "responses":
        yield "", sent.body, RESPONSES_FIELDS
        for place, item in sent.new_items:
            yield place, item, _ITEM_FIELDS.get(item.get("type", "message"))
    else:
        yield "", sent.body, MESSAGES_FIELDS
        yield from ((place, message, names("role content")) for place, message in sent.new_items)
        yield from ((at, block, _BLOCK_FIELDS.get(block["type"])) for at, block in sent.new_parts)
        yield from (("tools", tool, _TOOL_FIELDS) for tool in sent.tools)
        if sent.thinking:
            known = _THINKING_FIELDS[sent.thinking["type"]]
            if "display" in known and BINDING_BETA in sent.headers.get("anthropic-beta", ""):
                known |= {"block_binding"}
            yield "thinking", sent.thinking, known


@rule()
def known_fields(sent):
    """Source: the SDKs' types named above, and the service's row."""
    service = sent.service
    for place, value, known in _objects(sent):
        for name in sorted(value.keys() - known) if known else ():
            path = f"{place}.{name}".lstrip(".")
            message = service.unknown_field.format(path)
            yield Refusal(message, path, "unknown_parameter", service.unknown_field_status)


@rule()
def required_fields(sent):
    """Source: what the SDKs' request types mark as Required."""
    for name in ("model", sent.field, *(["max_tokens"] if sent.api == "messages" else [])):
        if not sent.body.get(name):
            yield Refusal(f"{name}: Field required", name, "missing_required_parameter")


@rule()
def request_size(sent):
    """Source: the service's row."""
    if sent.size > (sent.service.request_bytes or sent.size):
        yield Refusal("Request exceeds the maximum size", status=413)


@rule("chat")
def tool_list(sent):
    """Options for tools need tools, and not too many. Source: hearsay."""
    tools = sent.body.get("tools")
    if tools == [] or len(tools or ()) > (sent.service.tool_count or len(tools or ())):
        yield Refusal(f"Invalid 'tools': an array of length {len(tools)} is not allowed.", "tools")
    for name in ("tool_choice", "parallel_tool_calls"):
        if name in sent.body and not tools:
            yield Refusal(f"'{name}' is only allowed when 'tools' are specified.", name)


@rule()
def tool_schemas(sent):
    """Source: anthropic's types/tool_param.py; hearsay for combinators at the top, and OpenAI."""
    for tool in sent.tools:
        schema = tool["input_schema"] if sent.api == "messages" else tool.get("parameters")
        if schema and schema.get("type") != "object":
            yield f"Invalid schema for function '{tool['name']}': it must be of type \"object\"."
        if sent.api == "messages" and schema.keys() & {"oneOf", "allOf", "anyOf"}:
            yield "input_schema does not support oneOf, allOf, or anyOf at the top level"


def _subschemas(schema):
    if isinstance(schema, dict):
        yield schema
        named = (*schema.get("properties", {}).values(), *schema.get("$defs", {}).values())
        for inner in (*named, *schema.get("anyOf", ()), schema.get("items")):
            yield from _subschemas(inner)


@rule()
def strict_schemas(sent):
    """Source: what openai's lib/_pydantic.py and anthropic's lib/_parse/_transform.py ensure."""
    body = sent.body
    shapes = [
        (body.get("response_format") or {}).get("json_schema"),
        (body.get("text") or {}).get("format"),
        *sent.tools,
    ]
    strict = [shape for shape in shapes if shape and shape.get("strict")]
    for shape in filter(None, [*strict, (body.get("output_config") or {}).get("format")]):
        root = shape.get("schema") or shape.get("parameters") or shape.get("input_schema")
        for schema in _subschemas(root):
            optional = schema.get("properties", {}).keys() - set(schema.get("required", ()))
            if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
                yield "Invalid schema: 'additionalProperties' is required to be false."
            elif optional and sent.api != "messages":
                yield f"Invalid schema: 'required' must include {min(optional)!r}."
            elif "oneOf" in schema:
                yield "Invalid schema: 'oneOf' is not permitted."


@rule("chat")
def response_format(sent):
    """Source: the service's row."""
    kind = (sent.body.get("response_format") or {}).get("type")
    if kind == "json_schema" and not sent.service.json_schema:
        yield "This response_format type is unavailable now"
