import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from elelem import Allow, Coder, Deny, ElelemError, tool
from elelem.drivers import OpenAIChat
from elelem.errors import InvalidRequest, Unauthenticated
from elelem.events import RoundStarted, ToolStarted
from elelem.host.events import Notice, TurnFinished
from elelem.host.host import Host
from elelem.testing import ScriptedDriver, Turn, call
from support.calc_project import write_project
from support.docs import blocks

pytestmark = pytest.mark.usefixtures("agent")  # for its environment

PLUGIN = "import pathlib\npathlib.Path({!r}).touch()\ndef register(registry): pass\n"


def writes(path, content="x"):
    return call("write", path=path, content=content)


def obeys(request):
    """A model that runs its prompt as a command."""
    last = request.messages[-1]
    return call("shell", command=last.text) if last.role == "user" else last.text


def last_result(driver):
    return driver.requests[-1].messages[-1].text


def test_the_manuals_examples_run_and_only_they_print(user):
    write_project(user)
    code = "\n".join(blocks("docs/coder.md"))
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", code], capture_output=True, text=True
    )
    assert done.stderr == "" and done.stdout.count("\n") == 1
    assert done.stdout.startswith("done (") and done.stdout.endswith(" proven\n")


@pytest.mark.parametrize("make", [Host, Coder])
@pytest.mark.parametrize(
    "keywords, words",
    [
        ({"yes": True, "plann": True}, "plann; try plan"),
        ({"read_only": True}, "read_only"),
        ({"yes": "no"}, "`yes`"),
        ({"add_dirs": "lib"}, "`add_dirs`"),
        ({"permissions": {"denny": ["read"]}}, "denny"),
        ({"permissions": {"deny": ["read(a"]}}, r"read\(a"),
    ],
)
def test_a_wrong_keyword_is_named(make, keywords, words):
    with pytest.raises(InvalidRequest, match=words):
        make(**keywords)


@pytest.mark.parametrize("name, value", [("tools", len), ("listeners", print), ("approver", True)])
def test_a_keyword_of_the_wrong_kind_is_named(name, value):
    with pytest.raises(InvalidRequest, match=f"`{name}` takes"):
        Coder(**{name: value})


def test_a_missing_folder_is_not_blamed_on_a_variable():
    with pytest.raises(ElelemError, match="missing is not a folder; name the project's folder"):
        Coder("missing")


def test_a_wrong_choice_of_model_is_explained():
    with pytest.raises(InvalidRequest, match="aprover; try approver"):
        Coder(aprover=print)
    for keywords in ({"driver": "openai"}, {"driver": ScriptedDriver(), "provider": "stub"}):
        with pytest.raises(InvalidRequest, match="either"):
            Coder(**keywords)
    with pytest.raises(InvalidRequest, match="name a `model`"):
        Coder(driver=OpenAIChat(base_url="http://127.0.0.1:1/v1"))


def test_a_tuple_of_rules_adds_to_the_files(user):
    user.write(".agents/elelem.toml", '[permissions]\ndeny = ["read(a)"]\n')
    with Host(permissions={"deny": ("read(b)",)}, add_dirs=(user.project,)) as host:
        assert host.settings.permissions.deny == ("read(a)", "read(b)")


def test_a_saved_flag_that_is_unknown_does_not_stop_approve(user):
    with Coder(provider="stub") as coder:
        coder.session.host.flags["plann"] = True
        assert coder.run('write {"path": "a", "content": "x"}').status == "waiting"
    assert user.run("approve").returncode == 0 and (user.project / "a").exists()


@pytest.mark.parametrize("asked", [False, True])
def test_the_users_set_up_counts_only_when_asked_for(user, tmp_path, asked):
    own = tmp_path / os.environ["HOME"] / ".agents"
    files = {
        own / "elelem.toml": 'system_prompt = "Own setting."\n',
        own / "AGENTS.md": "Own instructions.",
        own / "skills/own/SKILL.md": "---\nname: own\ndescription: Own skill.\n---\nText",
        own / "mcp.json": "not JSON",
        own / "plugins/mine.py": PLUGIN.format(str(tmp_path / "mine")),
        user.project / ".agents/plugins/its.py": PLUGIN.format(str(tmp_path / "its")),
        user.project / ".agents/elelem.toml": 'effort = "low"\n[permissions]\ndeny = ["read(a)"]',
        user.project / "AGENTS.md": "The project's instructions.",
        user.project / "a": "hidden",
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    with Host(user_settings=False) as host:
        host.trust.grant()
    driver, heard = ScriptedDriver(call("read", path="a"), "No."), []
    with Coder(driver=driver, user_settings=asked, listeners=[heard.append]) as coder:
        coder.run("Read a.")
    request, notices = driver.requests[0], str([e for e in heard if isinstance(e, Notice)])
    loaded = [f"Own {what}." in request.system for what in ("setting", "instructions", "skill")]
    loaded += [(tmp_path / name).exists() for name in ("mine", "its")]
    loaded += ["mcp.json" in notices, "reasoning_effort" in request.params]
    assert loaded == [asked] * 7
    assert ("plugins/its.py" in notices) != asked
    assert "The project's instructions." in request.system
    assert driver.requests[1].messages[-1].is_error


def test_own_tools_rules_and_listeners(user):
    @tool
    def lookup(key: str) -> str:
        """Look a key up."""
        return key.upper()

    async def deploy() -> str:
        """Deploy."""
        raise AssertionError

    calls = [call("lookup", key="k"), call("deploy"), writes("a")]
    driver, heard, started = ScriptedDriver(calls), [], []
    rules = {"allow": ["lookup"], "deny": "deploy", "ask": ["write(a)"]}
    with Coder(
        driver=driver, yes=True, tools=[lookup, deploy], listeners=[heard.append], **rules
    ) as coder:
        result = coder.on(ToolStarted, started.append).run("Go.")
        assert [question.call.name for question in coder.waiting] == ["write"]
        driver.turns.append("Done.")
        coder.resume(Deny("not there"))
    assert TurnFinished(result) in heard and started[0].call.name == "lookup"
    looked_up, deployed, written = driver.requests[-1].messages[-3:]
    assert looked_up.text == "K" and deployed.is_error and "not there" in written.text


async def agrees(question):
    return True


@pytest.mark.parametrize(
    "approver, runs",
    [(agrees, True), *((lambda _, a=a: a, True) for a in (True, "once", "always", Allow()))]
    + [(lambda _, a=a: a, False) for a in (False, None, Deny("no"))],
)
def test_an_approver_decides(user, approver, runs):
    with Coder(driver=ScriptedDriver(writes("a"), "Done."), approver=approver) as coder:
        assert coder.run("Go.").status == "done"
    assert (user.project / "a").exists() == runs


@pytest.mark.parametrize("answer", ["no", 1, Allow(arguments={"path": "b", "content": ""})])
def test_an_unclear_answer_approves_nothing(user, answer):
    coder = Coder(driver=ScriptedDriver(writes("a"), "Done."), approver=lambda _: answer)
    with coder, pytest.raises(ElelemError, match="the approver returned"):
        coder.run("Go.")
    assert not list(user.project.glob("[ab]"))


def test_turns_go_on_after_a_failure_and_can_be_undone(user):
    @dataclass
    class Count:
        files: int

    script = writes("a", "1"), "One.", Unauthenticated("no"), writes("b", "2"), '{"files": 2}'
    driver = ScriptedDriver(*script, model="own")
    with Coder(driver=driver, model="other", yes=True) as coder:
        coder.run("First.")
        with pytest.raises(Unauthenticated):
            coder.run("Second.")
        assert coder.run("Third.", into=Count).value == Count(2)
        assert "b/b" in coder.diff() and "b/a" not in coder.diff()
        assert [change.path for change in coder.undo().files] == ["b"]
        assert [path.name for path in user.project.glob("[ab]")] == ["a"]
        assert coder.redo() and (user.project / "b").exists()
    assert {request.model for request in driver.requests} == {"other"}
    assert driver.requests[-1].messages[0].text == "First."
    coder.close()
    with pytest.raises(ElelemError, match="closed"):
        coder.run("Fourth.")


def test_a_sub_agent_has_the_same_model_and_tools():
    def lookup() -> str:
        """Look it up."""
        return "found"

    driver = ScriptedDriver(call("task", prompt="Look."), call("lookup"), obeys, obeys)
    with Coder(driver=driver, model="other", tools=[lookup], yes=True) as coder:
        assert coder.run("Go.").text == "found"
    assert {request.model for request in driver.requests} == {"other"}


def test_one_coder_serves_any_loop_and_outlives_a_thread():
    async def in_a_notebook():
        return coder.run("echo two").text, (await coder.arun("echo three")).text

    with Coder(driver=ScriptedDriver(*[obeys] * 8), yes=True) as coder:
        with ThreadPoolExecutor(1) as pool:
            first = pool.submit(coder.run, "echo one").result().text
        texts = [first, *asyncio.run(in_a_notebook()), coder.run("echo four").text]
    assert [text.split()[0] for text in texts] == ["one", "two", "three", "four"]


def test_threads_in_one_project_each_get_their_own_changes(user):
    driver = ScriptedDriver(*[obeys] * 16)

    def alone(number):
        with Coder(driver=driver, yes=True) as coder:
            return coder.run(f"touch {number}")

    with ThreadPoolExecutor(4) as pool, Coder(driver=driver, yes=True) as shared:
        results = list(pool.map(alone, range(4)))
        results += pool.map(shared.run, [f"touch {number}" for number in range(4, 8)])
    assert [[c.path for c in each.changes] for each in results] == [[str(n)] for n in range(8)]


def test_closing_stops_a_turn_and_a_turn_cannot_wait_for_itself():
    def again() -> str:
        """Start another turn."""
        with pytest.raises(ElelemError, match="in a turn"):
            coder.run("Again.")
        return "refused"

    def hangs(request):
        has_asked.set()
        return Turn("late", delay=600)

    has_asked, driver = threading.Event(), ScriptedDriver(call("again"), hangs)
    with ThreadPoolExecutor(1) as pool, Coder(driver=driver, tools=[again], yes=True) as coder:
        turn = pool.submit(coder.run, "Go.")
        has_asked.wait()
        with pytest.raises(ElelemError, match="in a turn"):
            coder.undo()
    assert turn.result().status == "interrupted" and last_result(driver) == "refused"


def test_closing_twice_at_once_is_no_error_and_starts_no_queued_turn():
    async def scenario():
        has_asked = asyncio.Event()
        coder.on(RoundStarted, lambda event: has_asked.set())
        running = asyncio.create_task(coder.arun("First."))
        await has_asked.wait()
        work = running, coder.arun("Second."), coder.aclose(), coder.aclose()
        return await asyncio.gather(*work, return_exceptions=True)

    coder = Coder(driver=ScriptedDriver(Turn("late", delay=600), "Too late."))
    running, queued, *closed = asyncio.run(scenario())
    assert closed == [None, None]
    assert running.status == "interrupted" and "is closed" in str(queued)


def test_a_bare_driver_rides_out_overload_and_is_priced(serve):
    busy = {"status": 529, "headers": {"retry-after": "0"}}
    server = serve(busy, busy, {"text": "Here.", "usage": [1_000_000, 0]})
    with Coder(driver=OpenAIChat(base_url=f"{server.url}/v1", model="gpt-4o")) as coder:
        assert coder.run("Hello.").text == "Here."
        assert coder.session.spending.cost == pytest.approx(2.5)
