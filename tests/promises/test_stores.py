"""What users stored with a release opens, whole, in every later release.

stores/README.md says how the stores were made. If a test fails, mend elelem, never the store.
"""

import contextlib
import json
import sys
from pathlib import Path

import pytest
from promises.stores.relocation import unpack
from promises.stores.scenes import AFTER_THE_STOP, as_json, calls, contents, stopped_run, succeed

from support.mock_llm import MockLLM

VERSIONS = sorted(Path(__file__).with_name("stores").glob("v*"))


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def restore(request, user):
    return lambda name: unpack(request.param / f"{name}.tar.gz", user)


def holds(found, expected):
    """Whether all that was expected is there. A later release may add fields to an object."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return all(key in found and holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list) and isinstance(found, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


def results_in(request):
    return [each["content"] for each in request.body["messages"] if each["role"] == "tool"]


def events_of(user, *arguments, **options):
    return [json.loads(line) for line in succeed(user, *arguments, **options).splitlines()]


def test_a_stopped_run_goes_on_inside_its_sub_agent(user, restore, serve):
    expected = restore("paused_run")
    server = serve(*AFTER_THE_STOP)
    saved = (user.project / "stopped.json").read_text()
    outcome = json.loads(stopped_run(sys.executable, user, "resume", server, saved))
    assert holds(outcome, expected["outcome"]), outcome
    assert [request.body["messages"] for request in server.requests] == expected["sent"]


def test_conversations_export_as_they_did(user, restore):
    expected = restore("conversations")
    listed = succeed(user, "history")
    for conversation in expected.values():
        assert conversation["id"] in listed
        assert as_json(user, "history", "export", conversation["id"]) == conversation
    assert as_json(user, "history", "export") == expected["nested"]


def test_a_compacted_conversation_goes_on_from_its_summary(user, restore, model):
    finished = restore("conversations")["finished"]
    server = model({"text": "Goodbye."})
    assert (
        succeed(user, "ask", "--resume", finished["id"], "--model", "any-id", "Bye") == "Goodbye.\n"
    )
    sent = json.dumps(server.requests[0].body["messages"][1:])
    assert "We read the notes." in sent and "You are welcome." in sent and "It says" not in sent
    messages = as_json(user, "history", "export", finished["id"])["messages"]
    assert messages[:-2] == finished["messages"]


def test_a_project_stays_trusted_until_its_files_change(user, restore):
    restore("conversations")
    assert succeed(user, "greet") == "hello from the project\n"
    with (user.project / ".agents/plugins/greeter.py").open("a") as plugin:
        plugin.write("# changed\n")
    done = user.run("greet")
    assert done.returncode != 0 and "hello" not in done.stdout


def test_approve_runs_the_waiting_calls_with_the_flags_that_the_turn_began_with(
    user, restore, model
):
    waiting = restore("conversations")["waiting"]
    server = model(calls(("read", {"path": str(user.home / "shared/far.txt")})), {"text": "Done."})
    events = events_of(user, "approve", waiting["id"], "--json")
    assert (user.project / "notes.txt").read_text() == "edited\n"

    last = server.requests[-1]
    assert (last.body["model"], last.body["reasoning_effort"]) == ("first-model", "low")
    assert last.body["messages"][0]["content"].startswith("Be kind.")
    earlier, _, stamped, far = results_in(last)
    assert "naïve ☃" in earlier and stamped == "stamped it" and "from afar" in far
    checks = [event["command"] for event in events if event["type"] == "check_started"]
    assert checks == ["grep -q edited notes.txt"]
    messages = as_json(user, "history", "export", waiting["id"])["messages"]
    assert messages[: len(waiting["messages"])] == waiting["messages"]


def test_approve_remembers_what_a_file_held_when_the_call_was_made(user, restore, model):
    waiting = restore("conversations")["waiting"]
    server = model({"text": "It has changed."})
    notes = user.write("notes.txt", "edited by hand meanwhile\n")
    succeed(user, "approve", waiting["id"])
    assert notes.read_text() == "edited by hand meanwhile\n"
    assert "changed" in results_in(server.requests[0])[1]


def test_approve_remembers_where_a_call_led_when_it_was_made(user, restore, model):
    restore("conversations")
    model({"text": "It has moved."}, {"text": "Nothing is written."})
    (user.project / "child.txt").symlink_to("other.txt")
    succeed(user, "approve")
    assert not (user.project / "other.txt").exists()


def test_approve_reaches_a_sub_agents_waiting_call(user, restore, model):
    restore("conversations")
    server = model({"text": "I wrote it."}, {"text": "It is written."})
    assert succeed(user, "approve") == "It is written.\n"
    assert (user.project / "child.txt").read_text() == "by the sub-agent\n"
    child, parent = server.requests
    assert "Write child.txt" in child.body["messages"][1]["content"]
    assert "I wrote it." in results_in(parent)[0]


def test_each_turn_has_the_same_diff_and_is_undone_exactly(user, restore):
    for turn in reversed(restore("snapshots")["turns"]):
        assert succeed(user, "diff") == turn["diff"]
        succeed(user, "undo")
        assert contents(user.project) == turn["before"]


def test_undo_in_chat_takes_back_a_stored_turns_files_and_messages(user, restore):
    first, second = restore("snapshots")["turns"]
    succeed(user, "-p", "stub", "-c", input="/undo\n")
    assert contents(user.project) == second["before"]
    shown = succeed(user, "history", "show")
    assert first["prompt"] in shown and second["prompt"] not in shown


@pytest.fixture
def configured(user, restore):
    """Restore the settings, and script the server that they name."""
    restore("settings")
    user.env |= {"WORK_LLM_KEY": "a-dummy-key", "DEPLOY_TOKEN": "passed-on"}

    def start(script):
        server = servers.enter_context(MockLLM(script))
        file = user.home / ".agents/elelem.toml"
        file.write_text(file.read_text().replace(":PORT", f":{server.server_port}"))
        return server

    with contextlib.ExitStack() as servers:
        yield start


def test_settings_choose_the_model_and_the_plugins(user, configured):
    server = configured([{"text": "Ahoy."}, {"status": 503}, {"text": "Aye."}])
    assert succeed(user, "ask", "Hello") == "Ahoy.\n"
    [request] = server.requests
    assert request.path == "/team/v1/chat/completions"
    assert request.headers["x-team"] == "search"
    assert request.headers["authorization"] == "Bearer a-dummy-key"
    assert (request.body["model"], request.body["reasoning_effort"]) == ("projects-model", "high")
    assert request.body["stream"] and "stream_options" not in request.body
    assert request.body["messages"][0]["content"].startswith("Speak like a sailor.")

    succeed(user, "ask", "Hello", env={"WORK_LLM_URL": f"{server.url}/other"}, status=1)
    assert [request.path for request in server.requests[1:]] == ["/other/chat/completions"]
    succeed(user, "ask", "-p", "anthropic", "Hello")
    assert server.requests[-1].headers["authorization"] == "Bearer a-dummy-key"
    assert not server.requests[-1].body.get("stream")

    assert as_json(user, "show") == [54321, {"greeting": "ahoy", "whom": "crew"}]
    listed = succeed(user, "plugins")
    assert "setup: toolkit" in listed and "setup: mcp" not in listed
    assert "setup: skills" not in listed


def test_settings_bind_the_tools(user, configured):
    def shell(command):
        return "shell", {"command": command, "timeout": 30}

    allowed = [
        ("write", {"path": "src/allowed.txt", "content": "x"}),
        ("read", {"path": str(user.home / "notes/far.txt")}),
        shell("echo $DEPLOY_TOKEN"),
        shell("pwd -P"),
        ("context", {"name": "CODE_SETTINGS"}),
    ]
    refused = [
        ("write", {"path": "src/denied.lock", "content": "x"}),
        ("read", {"path": "secrets/plan.txt"}),
        shell("echo one && echo two"),
        shell("echo terraform apply"),
        shell("echo make deploy"),
        ("shell", {"command": "sleep 5"}),  # longer than shell.timeout
    ]
    configured([calls(*allowed, *refused), calls(shell("echo ask me"))])
    events = events_of(user, "ask", "--json", "Go", status=3)
    results = [event["result"] for event in events if event["type"] == "tool_finished"]
    failed = [result.get("is_error", False) for result in results]
    assert failed == [False] * len(allowed) + [True] * len(refused), results
    assert "from afar" in results[1]["text"] and "passed-on" in results[2]["text"]
    assert "landlock" in results[4]["text"].lower()
    [waiting] = events[-1]["result"]["waiting"]
    assert waiting["call"]["arguments"]["command"] == "echo ask me"


def test_settings_open_the_web(user, configured):
    def fetching():  # a script is read as it is served, so it can name its own server
        yield calls(("fetch", {"url": f"{server.url}/models"}))
        yield {"text": "Fetched."}
        yield calls(("web_search", {"query": "moss"}))

    server = configured(fetching())
    succeed(user, "ask", "Fetch it")
    assert '"mock"' in results_in(server.requests[-1])[0]

    user.write(
        "search.agent",
        """tool web_search(query: String) -> List[Obj{title: String}] {}
        agent finder { tools: [web_search] }
        task find() -> String by agent {}
        pipeline main() -> String { let found = find() by finder; return found; }""",
    )
    succeed(user, "run", "search.agent", "main", "-p", "work", status=1)  # the mock has no index
    assert any(request.path.startswith("/search") for request in server.requests)


def test_settings_limit_a_turn(user, configured):
    reads = [calls(("read", {"path": "check.sh", "limit": n}), usage=[10, 1]) for n in (1, 2, 3)]
    costly = calls(("list", {"path": "."}), usage=[10, 300])
    server = configured([*reads, costly, {"text": "Done.", "usage": [10, 1], "repeat": 2}])
    succeed(user, "ask", "Use up the rounds", status=1)
    assert len(server.requests) == 3
    # `work` is not asked for usage, so its rounds have no price.
    succeed(user, "ask", "-p", "anthropic", "Use up the money", status=1)
    assert len(server.requests) == 4

    user.write("broken", "")
    events = events_of(user, "ask", "--json", "Fail the check", status=4)
    checks = [event["command"] for event in events if event["type"] == "check_started"]
    assert checks == ["sh check.sh"] * 2


def test_lessons_and_stats_show_the_same(user, restore):
    for view, expected in restore("lessons_and_stats").items():
        shown = as_json(user, view, "--json")
        assert holds(shown, expected), shown


def test_lessons_and_stats_still_steer_without_trust(user, restore):
    """They do so only if elelem also finds its own record of having written them."""
    restore("lessons_and_stats")
    succeed(user, "code", "-p", "stub", "test the date parser", "--check", "true")
    assert "no leap years" in (user.project / "prompt.txt").read_text()
    stats = as_json(user, "stats", "--json")["stats"]
    assert (stats["jotter"]["runs"], stats["scribe"]["checked_successes"]) == (2, 3)


def test_a_waiting_durable_run_ends_without_repeating_a_step(user, restore):
    for id, expected in restore("durable_runs").items():
        shown = as_json(user, "runs", "show", id, "--json")
        assert holds(shown, expected), shown
    log = user.project / "calls.log"
    before = log.read_text()
    assert as_json(user, "approve", "--run", "moss") == {"result": ["MOSS", "LAST", "published"]}
    assert log.read_text() == before + "last moss:4\n"
