"""A user's program that stops a run and saves it, or loads one and goes on. Frozen.

stopped_run.py stop URL              prints `dumps()`
stopped_run.py resume URL < SAVED    allows the waiting calls, and prints the outcome as JSON
"""

import json
import sys
from dataclasses import dataclass

import msgspec

from elelem import Allow, Image, Message, ModelProfile, Pricing, Request, ToolContext, tool
from elelem.drivers import OpenAIChat
from elelem.errors import ToolError

ran = []


@dataclass
class Tidied:
    deleted: list[str]


@tool
def list_branches() -> list[str]:
    """List the branches."""
    ran.append("list_branches")
    return ["old", "wip", "naïve ☃"]


@tool
def fetch_remote() -> str:
    """Fetch."""
    ran.append("fetch_remote")
    raise ToolError("the remote is down")


@tool(needs_approval=True)
def delete_branch(name: str, ctx: ToolContext) -> str:
    """Delete a branch."""
    ran.append(f"delete_branch {name} {ctx.idempotency_key}")
    return f"deleted {name}"


@tool
def keeper(task: str, ctx: ToolContext) -> str:
    """Hand a task to the branch keeper."""
    return ctx.run(child, task).text


action, url = sys.argv[1:]
driver = OpenAIChat(base_url=url, model="any-id", profiles={"any-id": ModelProfile(images=True)})
child = Request(driver, tools=[list_branches, delete_branch], auto_tools=True)
request = child.with_tools(fetch_remote, keeper).replace(pricing=Pricing(input=3, output=15))

if action == "stop":
    history = [Message.user("Hello."), Message.assistant("Hello to you.")]
    prompt = ["Tidy up these branches", Image(b"\x89PNG\x00\xff", "image/png")]
    print(request.run_into(prompt, Tidied, history=history).dumps())
else:
    paused = request.loads(sys.stdin.read(), Tidied)
    waiting = [[call.id, call.name, call.arguments] for call in paused.tool_calls]
    ended = paused.resume({call.id: Allow() for call in paused.tool_calls})
    seen = {
        "pause_id": paused.pause_id,
        "waiting": waiting,
        "ran": sorted(ran),
        "value": ended.value.deleted,
        "messages": msgspec.to_builtins(ended.messages),
        "new_messages": len(ended.new_messages),
        "rounds": ended.rounds,
        "tokens": [ended.usage.input_tokens, ended.usage.output_tokens],
        "cost": round(ended.cost, 9),
    }
    print(json.dumps(seen))
