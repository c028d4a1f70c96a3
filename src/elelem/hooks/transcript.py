"""A conversation as the lines of Claude Code's transcripts, which hooks read."""

from collections.abc import Iterator
from typing import Any

from elelem.engine.messages import Message
from elelem.host.claude_tool_names import claude_names
from elelem.host.store.conversations import Conversation


def transcript(conversation: Conversation) -> list[dict[str, Any]]:
    lines = []
    for message in conversation.messages:
        role = "assistant" if message.role == "assistant" else "user"
        content = message.text if message.role == "user" else list(_blocks(message))
        said = {"role": role, "content": content}
        lines.append({"type": role, "sessionId": conversation.id, "message": said})
    return lines


def _blocks(message: Message) -> Iterator[dict[str, Any]]:
    if message.role == "tool":
        yield {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.text}
    elif message.text:
        yield {"type": "text", "text": message.text}
    for call in message.tool_calls:
        name = (*claude_names(call.name), call.name)[0]
        yield {"type": "tool_use", "id": call.id, "name": name, "input": call.arguments}
