"""Find out what a model's chat template takes, by having the server render short histories."""

import json
from typing import Any

from msgspec import Struct

from elelem.local.calls import call_server

_USER = {"role": "user", "content": "Hello."}
_SYSTEM = {"role": "system", "content": "Be brief."}
_PARAMETERS = {
    "type": "object",
    "properties": {"path": {"type": "string", "description": "A file."}},
    "required": ["path"],
}
_FUNCTION = {"name": "read", "description": "Read a file.", "parameters": _PARAMETERS}
_TOOLS = [{"type": "function", "function": _FUNCTION}]


class Template(Struct, frozen=True):
    """`quirks` has the fields of `Quirks` that make any history one that it takes."""

    calls_tools: bool  # it shows the model both its tools and its earlier calls
    thinks: bool
    quirks: dict[str, Any]


async def examine(url: str, key: str, properties: dict[str, Any]) -> Template:
    """`properties` is the server's answer to /props."""
    can = properties["chat_template_caps"]
    calls_tools = bool(can["supports_tools"] and can["supports_tool_calls"])

    async def shows(*messages: dict[str, Any]) -> bool:
        body = {"messages": messages} | ({"tools": _TOOLS} if calls_tools else {})
        status, reply = await call_server(f"{url}/apply-template", key, body)
        return status == 200 and messages[0]["content"] in json.loads(reply)["prompt"]

    quirks: dict[str, Any] = {
        "system_role": await shows(_SYSTEM, _USER),
        "alternating_roles": not await shows(_USER, _USER),
    }
    if calls_tools:
        quirks["alternating_roles"] |= not await shows(_USER, *_calls("call00001"), _USER)
        quirks["parallel_calls"] = can["supports_parallel_tool_calls"] and await shows(
            _USER, *_calls("call00001", "call00002")
        )
        quirks["call_id_length"] = None if await shows(_USER, *_calls("call_" + "1" * 24)) else 9
    has_switch = "enable_thinking" in properties["chat_template"]
    # The guide holds a reply to a grammar from its first token, which leaves no room to think.
    thinks = calls_tools and (has_switch or can["supports_reasoning_effort"])
    return Template(calls_tools, thinks, quirks)


def _calls(*ids: str) -> list[dict[str, Any]]:
    function = {"name": "read", "arguments": '{"path": "a"}'}
    calls = [{"id": id, "type": "function", "function": function} for id in ids]
    results = [{"role": "tool", "tool_call_id": id, "content": "Done."} for id in ids]
    return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]
