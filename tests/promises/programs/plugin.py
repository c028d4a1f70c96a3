"""A user's plugin, written from the 0.1.0 manual. Frozen."""

import sys

from elelem import Driver, Finish
from elelem.agentlang import Runner, current_call
from elelem.delegates import Agent, Report
from elelem.errors import ToolError
from elelem.events import Event, TextDelta
from elelem.host.access import Access
from elelem.host.errors import HostError, UsageError
from elelem.host.events import TurnStarted
from elelem.host.flags import Parser
from elelem.host.text import visible
from elelem.workspace.change import Change


class Echo(Driver):
    async def stream(self, request):
        yield TextDelta(request.messages[-1].text)
        yield Finish("stop")


class Greeted(Event, frozen=True):
    whom: str


class Jotter(Agent):
    name = "jotter"

    async def work(self, job):
        with open(job.folder / "TODO.md", "a") as todo:
            todo.write(f"- {job.prompt}\n")
        job.note("write", "TODO.md")
        return Report(summary="Noted for later.")


class Announcing(Runner):
    def __init__(self, *arguments, **options):
        print("our runner", file=sys.stderr)
        super().__init__(*arguments, **options)


async def around_delegate(agent, task, perform):
    print(f"around {task}", file=sys.stderr)
    return await perform()


def add_tools(session):
    toolbox = session.toolbox

    def wc(path: str) -> dict:
        """Count the lines in a file."""
        return {"lines": session.workspace.for_reading(path).read_bytes().count(b"\n")}

    async def deploy(target: str) -> str:
        """Deploy."""
        return f"deployed {target}"

    def deploying(arguments):
        target = arguments["target"]
        return Access("other", subject=target, preview=lambda: f"to {target}", warning="For real.")

    def veto(call):
        if call.arguments["text"] == "never":
            raise ToolError("vetoed")
        call.arguments["text"] += " before"

    async def mark(call, result):
        result.text += f" after {call.name}"
        result.is_error = False

    toolbox.add(wc, read_only=True, parallel=True, argument_aliases={"filepath": "path"})
    toolbox.add(deploy, access=deploying)
    toolbox.add(
        lambda text: text,
        name="repeat",
        description="Repeat a text.",
        params={"text": {"type": "string"}},
        required=["text"],
        aliases=["parrot"],
        read_only=True,
    )
    toolbox.add(
        lambda arguments: {"error": arguments["why"]},
        name="complain",
        description="Fail.",
        schema={"type": "object", "properties": {"why": {"type": "string"}}},
        access=lambda arguments: Access("read", paths=(), command=None, planned=None),
        hidden=True,
    )
    toolbox.before(veto, tool="repeat")
    toolbox.after(mark, tool="repeat")
    toolbox.alias("cheer", "repeat", text="hooray")
    toolbox.remove("git")
    assert toolbox.get("wc").tool.name == "wc" and "git" not in toolbox
    assert isinstance(Change, type)


def set_up(session):
    session.instructions["fixed"] = "Mind the gap."
    session.instructions["computed"] = lambda: f"Turn {len(session.shared['turns'])}."
    session.context.add("WEATHER", lambda: "sunny")
    session.context.add_family("TIDES", lambda detail: f"tides at {detail}")
    session.options["temperature"] = 0.25
    session.shared["turns"] = []
    session.before_turn(count_turn(session))
    session.on(TurnStarted, lambda event: session.emit(Greeted("world")))
    session.on_close(lambda: print("closed", file=sys.stderr))
    session.commands.register(
        "hello",
        lambda rest: session.output.say(f"hello, {rest}"),
        description="Say hello",
        completions=["world"],
        aliases=["hi"],
    )
    session.host.registry.get_service("mcp").add(session, {})
    assert session.settings.tables == session.host.settings.tables


def count_turn(session):
    async def count():
        session.shared["turns"].append(True)

    return count


def shout(words):
    parser = Parser("shout", "Shout a word.")
    parser.add_argument("word")
    word = parser.parse_args(words).word
    if word == "host":
        raise HostError("the host objects")
    if word == "usage":
        raise UsageError("not like that")
    print(visible(word.upper()))
    return 7


async def count_words(args, agent):
    current_call().note("counting")
    return len(args["text"].split())


def register(registry):
    async def later(words):
        registry.host.load_requested()
        print(registry.get_service("answer"), *words)
        return 0

    chained = (
        registry.setup("our tools", add_tools)
        .setup("ours", set_up)
        .provider("echo", lambda model: Echo(), ready=lambda: False)
        .verb("shout", shout, description="shout a word")
        .verb("later", later, description="answer", loads_plugins=True)
        .service("answer", lambda: 42)
        .service("prices", lambda: lambda provider, model, usage: 0.25)
        .service("around_delegate", lambda: around_delegate)
        .service("workflow_runner", lambda: Announcing)
        .register_task("count_words", count_words)
        .register_tool("shout", lambda args: args["text"].upper())
    )
    assert chained is registry and registry.get_service("nobody offers this") is None
    assert registry.get_task_handlers()["count_words"] is count_words
    assert registry.get_tool_handlers()["shout"]({"text": "a"}) == "A"
    registry.get_service("delegates").add(Jotter())
