"""What a plugin hands to a Session takes effect, or is refused by name."""

import json
import sys

import pytest

from elelem import Session
from elelem.events import Event
from elelem.host.errors import HostError
from elelem.host.events import Notice
from elelem.host.host import Host
from elelem.host.io import Output
from elelem.mcp.catalog import RemoteTool
from elelem.mcp.tools import _tool
from elelem.testing import ScriptedDriver, call

PARROT = """
from elelem.testing import ScriptedDriver
def setup(session):
    session.toolbox.add(lambda: "squawk", name="squawk", read_only=True)
    session.shared["runs"] = session.shared.get("runs", 0) + 1
def register(r):
    r.provider("parrot", lambda model: ScriptedDriver("Hello.")).setup("parrot", setup)
"""


def with_setup(setup, output=None, **flags):
    host = Host(provider="stub", **flags)
    host.registry.setup("test", setup)
    return Session(host, output=output)


class Heard(Output):
    def __init__(self):
        self.notices = []

    def event(self, event):
        self.notices += [event.text] if isinstance(event, Notice) else []


@pytest.mark.parametrize("at_start", [True, False])
def test_a_providers_package_has_its_setup_run_once_and_survives_a_reload(
    user, agent, monkeypatch, at_start
):
    monkeypatch.syspath_prepend(user.write("~/site/elelem_parrot.py", PARROT).parent)
    session = agent(provider="parrot" if at_start else "stub")
    assert ("squawk" in session.toolbox) == at_start
    session.use("parrot")
    assert session.toolbox.run("squawk").text == "squawk"
    assert (session.turn("hi"), session.shared["runs"]) == ("Hello.", 1)
    session.reload()
    assert "squawk" in session.toolbox
    del sys.modules["elelem_parrot"]


def test_a_plugin_that_never_loaded_does_not_hold_up_a_reload(user, agent):
    source = "def register(r): r.setup('s', lambda s: s.shared.update(version=%d))"
    user.write("~/.agents/plugins/broken.py", "def register(:")
    user.write("~/.agents/plugins/sound.py", source % 1)
    session = agent()
    user.write("~/.agents/plugins/sound.py", source % 2)
    user.write("~/.agents/plugins/new.py", "1 / 0")
    session.reload()
    broken, new = session.host.notices
    assert session.shared["version"] == 2 and "broken.py:1" in broken and "new.py:1" in new


def test_an_input_and_an_output_need_not_be_subclasses(user, agent):
    shown = []

    class Plain:
        def say(self, text, style="text"):
            shown.append(text)

        def display_file(self, path, fallback=""):
            shown.append((path, fallback))

        def ask(self, prompt):
            return "y"

    user.write("sub/a.txt", "one")
    with Session(Host(provider="stub"), input=Plain(), output=Plain()) as session:
        edit = call("edit_file", filepath="a.txt", old="one", new="two")
        reads = call("read", path="a.txt"), call("read", path="gone")
        session.provider = ScriptedDriver([call("cd", path="sub"), *reads], edit, "Done.")
        session.turn("go")
    files = [each for each in shown if isinstance(each, tuple)]
    assert [path for path, _ in files] == [str(user.project / "sub/a.txt")] * 2
    assert "one" in files[0][1] and "Done." in shown
    assert (user.project / "sub/a.txt").read_text() == "two"


@pytest.mark.parametrize("base", [object, Output])
def test_an_output_needs_no_defaults_for_the_parameters_that_the_manual_lists(user, agent, base):
    shown = []

    class Strict(base):
        def say(self, text, style):
            shown.append((text, style))

        def doing(self, name, arguments, state):
            shown.append((name, state))

    with Session(Host(provider="stub"), output=Strict()) as session:
        session.provider = ScriptedDriver(call("list"), "Done.")
        session.turn("go")
        session.output.say("Hello.")
    assert {("list", "+"), ("Done.", "markdown"), ("Hello.", "text")} <= set(shown)


class Awaited(Output):
    async def say(self, text, style="text"):
        pass


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"output": object()}, "object cannot be an Output"),
        ({"output": Output}, "pass an instance"),
        ({"output": Awaited()}, "Awaited.say must be a plain def"),
        ({"input": object()}, "no method ask"),
    ],
)
def test_what_cannot_be_one_is_named(agent, given, words):
    with pytest.raises(HostError, match=words):
        Session(Host(provider="stub"), **given)


def test_a_plugins_execute_is_the_shell_under_all_its_names(agent):
    def execute(command: str):
        return f"boxed {command}"

    heard = Heard()
    with with_setup(lambda s: s.toolbox.add(execute), heard, yes=True) as session:
        for name in ("execute", "shell", "bash"):
            assert session.toolbox.run(name, {"command": "true"}).text == "boxed true"
        assert not heard.notices and "shell" not in session.toolbox.remove("execute")


@pytest.mark.parametrize(
    ("name", "other"), [("execute", "shell"), ("grep", "search"), ("Read", "read")]
)
def test_a_tool_that_only_takes_anothers_alias_is_told_so(agent, name, other):
    heard = Heard()
    with with_setup(lambda s: s.toolbox.add(lambda sql: "", name=name), heard) as session:
        assert [session.toolbox.real_name(each) for each in (name, other)] == [name, other]
    assert f"{name} does not replace {other}" in heard.notices[0]


def yields(*_):
    yield "piece"


class AsyncCallable:
    async def __call__(self, event):
        pass


def test_only_a_tool_may_yield(agent):
    session = agent(yes=True)
    assert session.toolbox.add(yields).run("yields").text == "piece"
    assert "uses yield" in session.toolbox.before(yields).run("list").text
    for handler, words in ((yields, "uses yield"), (AsyncCallable(), "never be awaited")):
        with pytest.raises(HostError, match=words):
            session.on(Event, handler)
    with pytest.raises(HostError, match="uses yield"):
        with_setup(yields)
    with pytest.raises(HostError, match="/more uses yield"):
        session.commands.register("more", yields)


@pytest.mark.parametrize("point", ["before_turn", "before_done"])
def test_a_hook_that_yields_is_named(agent, point):
    session = getattr(agent("Done."), point)(yields)
    with pytest.raises(HostError, match=f"the {point} hook .* uses yield"):
        session.turn("go")


def test_an_async_closer_is_awaited(agent):
    closed = []

    async def close():
        closed.append(True)

    agent().on_close(close).close()
    assert closed


def test_hooks_and_consent_get_converted_arguments(user, agent):
    seen, data = [], {"name": "é", "n": "1"}
    session = agent(
        call("count", N="2"),
        call("write", path="a.json", content=data),
        call("write_file", filepath="b.JSON", file_text=[data]),
        call("write", path="c.txt", content=["a line"]),
        "Done.",
        yes=True,
    )
    session.toolbox.add(lambda n: n + 1, name="count", params={"n": {"type": "integer"}})
    session.toolbox.before(lambda call: seen.append(call.arguments), tool="count")
    session.turn("go")
    assert seen == [{"n": 2}] and not (user.project / "c.txt").exists()
    written = [json.loads((user.project / name).read_bytes()) for name in ("a.json", "b.JSON")]
    assert written == [data, [data]]


def test_an_mcp_tools_alternatives_keep_a_string_that_one_of_them_allows(agent):
    choices = [{"properties": {"id": {"type": kind}}} for kind in ("string", "integer")]
    schema = {"anyOf": choices, "properties": {"n": {"type": "integer"}}}
    toolbox = agent().toolbox.add(_tool(None, RemoteTool("find", "", schema), "find", None))
    assert toolbox.canonical(call("find", id="1", n="1")).arguments == {"id": "1", "n": 1}
