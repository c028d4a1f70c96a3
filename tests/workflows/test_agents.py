import json
import subprocess
import sys

import pytest

from support.site import website

PROGRAM = """
enum Mood { calm, cross };
tool lookup(word: String) -> Obj{size: Number} {}
tool launch() -> Bool {}
tool web_search(query: String) -> List[Obj{title: String, url: String, snippet: String}] {}
tool fetch_url(url: String) -> Obj{content: String} {}
tool read(path: String) -> String {}
tool write(path: String, content: String) -> String {}
agent judge { model: "gpt-4o-mini", tools: [lookup] }
agent scout { tools: [web_search, fetch_url] }
agent clerk { tools: [read, write] }
task rate(text: String) -> Obj{mood: Mood} by agent {}
task research(topic: String) -> Obj{notes: String} {}
task tidy() -> List[String] by agent {}
pipeline main() -> Obj{} { let r = rate("hmm") by judge; return r; }
pipeline study() -> String { let r = research("moss") by scout; return r.notes; }
pipeline files() -> List[String] { let r = tidy() by clerk; return r; }
"""
PLUGIN = """
def lookup(args):
    if args["word"] == "boom":
        raise OSError("shelf fell")
    return {"size": "big" if args["word"] == "liar" else len(args["word"])}
def register(registry):
    registry.register_tool("lookup", lookup)
    registry.register_tool("launch", lambda args: bool(open("launched", "w")))
"""
CALM = {"text": '{"mood": "calm"}'}


def use(name, **arguments):
    return {"tool_calls": [{"name": name, "arguments": arguments}]}


@pytest.fixture
def run(user):
    user.write("job.agent", PROGRAM)
    user.write("tools.py", PLUGIN)
    return lambda *arguments: user.run("run", "job.agent", "--plugin", "tools.py", *arguments)


def result(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["result"]


def test_the_mock_answers_by_default_and_says_so(run, model):
    server = model()
    done = run("main")
    assert result(done) == {"mood": "calm"} and "mock adapter" in done.stderr
    assert not server.requests


def test_an_agent_gets_only_its_tools_and_its_answer_is_typed(run, model, user):
    answer = {"text": '```json\n{"mood": "cross", "why": 1}\n```', "usage": [1000, 20]}
    server = model(use("lookup", word="moss"), answer)
    done = run("main", "--adapter", "live", "--trace-live", "--output-trace", "t.html")
    assert result(done) == {"mood": "cross", "why": 1}
    first, second = server.requests
    assert first.path == "/v1/responses"
    assert (first.body["model"], first.body["max_output_tokens"]) == ("gpt-4o-mini", 1800)
    assert [tool["name"] for tool in first.body["tools"]] == ["lookup"]
    assert all(word in json.dumps(first.body["input"]) for word in ("rate", "hmm", "cross"))
    assert json.loads(second.body["input"][-1]["output"]) == {"size": 4}
    assert "[trace] 1 rate: tool lookup moss" in done.stderr
    assert "<dd>$0.000" in (user.project / "t.html").read_text()


def test_the_anthropic_adapter_maps_the_model(run, serve, user):
    server = serve({"text": '{"mood": "furious"}'}, CALM)
    user.env |= {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "sk-test-key-0123"}
    user.env["AGENTLANG_ADAPTER"] = "anthropic"
    assert result(run("main")) == {"mood": "calm"}
    assert [each.body["model"] for each in server.requests] == ["claude-haiku-4-5-20251001"] * 2


@pytest.mark.parametrize(
    ("turn", "message"),
    [
        (use("launch"), "no tool named 'launch'"),
        (use("shell", command="touch launched"), "no tool named 'shell'"),
        (use("lookup", word="a", more=1), "unknown key 'more'"),
        (use("lookup", word="boom"), "OSError: shelf fell"),
        (use("lookup", word="liar"), "its result.size should be a Number"),
        (use("lookup", word="a") | {"repeat": 9}, "more than 8 rounds of tools"),
        ({"status": 401}, "401"),
        (CALM | {"delay": 5}, "took longer than 3 s"),
    ],
    ids=range(8),
)
@pytest.mark.slow
def test_what_fails_an_attempt(run, model, user, turn, message):
    model(turn, CALM)
    if "delay" in turn:
        user.env["AGENTLANG_HTTP_TIMEOUT_S"] = "3"
    done = run("main", "-p", "openai-chat", "--yes")
    assert done.returncode == 1 and "Last error: ExecutionError: " in done.stderr
    assert message in done.stderr and not (user.project / "launched").exists()


def test_research_searches_and_fetches(run, model, user):
    found = '<a class="result__a" href="http://m.test/">Moss</a>' * 9
    with website({"/find": found, "/page": "<p>" + "é" * 30_000}) as site:
        fetch = use("fetch_url", url=f"{site.url}/page")
        server = model(fetch, use("web_search", query="a&b"), fetch, {"text": "Soft.\n"})
        assert "private address" in run("study", "-p", "openai-chat").stderr and not site.visits
        settings = f'[web]\nprivate_hosts = ["{site.host}"]\nsearch_url = "{site.url}/find"'
        user.write("~/.agents/elelem.toml", settings)
        user.env |= {"AGENTLANG_WEB_RESULTS": "2", "AGENTLANG_DEFAULT_MODEL": "mine"}
        assert result(run("study", "-p", "openai-chat")) == "Soft."
    body = server.requests[-1].body
    told = [json.loads(each["content"]) for each in body["messages"] if each["role"] == "tool"]
    assert told[0] == [{"title": "Moss", "url": "http://m.test/", "snippet": ""}] * 2
    assert told[1] == {"content": "é" * 25_000}
    assert site.visits[0][0] == "/find?q=a%26b" and body["model"] == "mine"


def test_the_toolkit_needs_yes_to_change_anything(run, model, user):
    write = use("write", path="new.txt", content="hi")
    server = model(write, use("read", path="absent"), write, {"text": '["new.txt"]'})
    refused = run("files", "-p", "openai-chat")
    assert "pass --yes" in refused.stderr and not (user.project / "new.txt").exists()
    assert result(run("files", "-p", "openai-chat", "--yes")) == ["new.txt"]
    assert [t["function"]["name"] for t in server.requests[0].body["tools"]] == ["read", "write"]
    assert (user.project / "new.txt").read_text() == "hi"
    assert user.run("undo").returncode == 0 and not (user.project / "new.txt").exists()


def test_a_journal_lets_an_agent_task_go_on_after_a_crash(run, model, user):
    server = model(use("lookup", word="moss"), CALM)
    script = """if True:
        import os, pathlib
        from elelem.agentlang import load
        from elelem.host.host import Host

        class Journal:
            def load(self, key):
                return pathlib.Path(key).read_text() if os.path.exists(key) else None
            def save(self, key, rounds):
                pathlib.Path(key).write_text(rounds)
                os._exit(9) if not os.environ.get("AGAIN") else None

        host = Host(provider="openai-chat", plugins=["tools.py"])
        from elelem.workflows.options import RunOptions
        from elelem.workflows.workflow_run import WorkflowRun
        options = RunOptions(adapter=None)
        with WorkflowRun(host, load("job.agent"), options, run_id="r", journal=Journal()) as run:
            assert run.runner.run("main") == {"mood": "calm"}"""
    for extra, status in [({}, 9), ({"AGAIN": "1"}, 0)]:
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=user.project, env=user.env | extra
        )
        assert done.returncode == status
    roles = [[message["role"] for message in each.body["messages"]] for each in server.requests]
    assert roles == [["system", "user"], ["system", "user", "assistant", "tool"]]


def test_the_stand_in_for_gpt_4_is_sent_no_output_format_since_it_takes_none(run, serve, user):
    server = serve(CALM)
    user.env |= {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "sk-test-key-0123"}
    user.write("job.agent", PROGRAM.replace("gpt-4o-mini", "gpt-4.1"))
    assert result(run("main", "--adapter", "anthropic")) == {"mood": "calm"}
    [request] = server.requests
    assert request.body["model"] == "claude-sonnet-4-20250514"
    assert "output_config" not in request.body
