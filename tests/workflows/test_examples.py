"""The workflows in examples/ and in the manual."""

import json
import os
import re
import shlex
import threading
from pathlib import Path

import pytest

from elelem.agentlang import Runner, loads
from support.docs import ROOT, blocks
from support.mock_llm import MockLLM
from support.stand_ins import commit_all

EXAMPLES = ROOT / "examples/workflows"


def run(user, example, input, *flags, env=None):
    file = str(EXAMPLES / f"{example}.agent")
    done = user.run("run", file, "main", "--input", json.dumps(input), *flags, env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["result"]


def editing(path, old, new):
    read = {"name": "read", "arguments": {"path": path}}
    edit = {"name": "edit", "arguments": {"path": path, "old": old, "new": new}}
    return {"tool_calls": [read, edit]}, {"text": "Done."}


@pytest.mark.slow
def test_fix_tests_goes_on_until_the_reviewer_agrees(user, model):
    user.write("maths.py", "def double(n):\n    return n + 1\n")
    user.write("check.py", "from maths import double\nassert double(3) == 6\n")
    commit_all(user)
    user.write("new file.py", "untracked = True\n")
    server = model(
        *editing("maths.py", "n + 1", "6"),
        {"text": '{"approved": false, "feedback": "That is a constant."}'},
        *editing("maths.py", "6", "2 * n"),
        {"text": '{"approved": true, "feedback": ""}'},
    )
    input = {"tests": "python3 -B check.py", "rounds": 3}
    assert run(user, "fix_tests", input, "-p", "openai-chat", "--yes")["fixed"]
    assert "2 * n" in (user.project / "maths.py").read_text()
    heard = [json.dumps(request.body["messages"]) for request in server.requests]
    assert "AssertionError" in heard[0] and "+    return 6" in heard[2] and "a constant" in heard[3]
    assert "+untracked = True" in heard[2]


class Migrator(MockLLM):
    """Edits the file that it is asked about, and lets no branch end before all have edited."""

    def __init__(self, branches):
        super().__init__([])
        self.edited = threading.Barrier(branches, timeout=50)

    def route(self, request):
        api, _, serial = super().route(request)
        messages = request.body["messages"]
        edit, done = editing(re.search(r"In (\w\.py),", json.dumps(messages))[1], "old", "new")
        if messages[-1]["role"] != "tool":
            return api, edit, serial
        self.edited.wait()
        return api, done, serial


@pytest.mark.slow
def test_migrate_works_on_all_files_at_once_and_merges_each(user):
    files = ["a.py", "b.py", "c.py"]
    paths = [user.write(file, "x = 'old'\n") for file in files]
    input = {"files": files, "change": "say new", "check": "grep new", "tests": "! grep old *.py"}
    with Migrator(len(files)) as server:
        user.use(server)
        assert run(user, "migrate", input, "-p", "openai-chat", "--yes") == {
            "files": [{"file": file, "migrated": True, "remark": "Done."} for file in files],
            "tests_pass": True,
        }
    assert {path.read_text() for path in paths} == {"x = 'new'\n"}


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.xdist_group("local-model")
def test_triage_on_the_local_model(user):
    env = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("HF_HUB_", "HF_HOME", "HF_ENDPOINT", "SSL_CERT_"))
        or name.lower().endswith(("_ca_bundle", "_proxy"))
    }
    env["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    reports = ["It crashes when I save", "Please add a dark theme"]
    tickets = run(user, "triage", {"reports": reports}, "-p", "local", env=env)
    assert [ticket["kind"] for ticket in tickets] == ["bug", "feature"]
    assert all(ticket["title"] for ticket in tickets)


def test_the_language_page():
    tickets, article = map(loads, blocks("docs/agentlang.md", "agentlang"))
    assert len(tickets.run("main", {"reports": ["a", "b"]})) == 2
    assert [failure for _, failure in Runner(tickets).tests()] == [None]
    assert article.run("main", {"topic": "moss"}) == "[writer:write.text] moss"


def test_the_workflows_page(user):
    hello, declarations = blocks("docs/workflows.md", "agentlang")
    plugin, library = blocks("docs/workflows.md")
    user.write("hello.agent", hello)
    for step in blocks("docs/workflows.md", "console")[0].split("$ elelem ")[1:]:
        command, _, output = step.partition("\n")
        assert user.run(*shlex.split(command)).stdout == output
    user.write("count.py", plugin)
    main = 'pipeline main() -> Number { let n = count_words("a b"); return n; }'
    user.write("job.agent", f"{declarations} task count_words(text: String) -> Number {{}} {main}")
    assert json.loads(user.run("run", "job.agent", "main", "--plugin", "count.py").stdout) == {
        "result": 2
    }
    exec(library, {})
