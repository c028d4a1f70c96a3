"""The real programs at pinned versions, cut off from everything but the mock model."""

import json

import pytest

from benchmarks.peers import PEERS
from support import enclosure
from support.agent import call
from support.cli import ELELEM
from support.shells import LINUX_BACKENDS
from support.stand_ins import commit_all, git

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

TASK = "!touch ran /clear; change greeting.txt"
SAID = "The greeting is now goodbye."


@pytest.fixture(
    params=[
        pytest.param(name, marks=pytest.mark.xdist_group(f"peer-{name}"))
        for name in ("claude-code", "codex", "opencode", "opencode-2", "aider")
    ]
)
def agent(request, user):
    user.write("greeting.txt", "hello\n")
    commit_all(user)
    return request.param


def code(user, agent, turns, *flags, hosted=False):
    name = agent.removesuffix("-2")
    variable = f"CODE_{name.removesuffix('-code').upper()}_MODEL"
    command = [ELELEM, "code", TASK, "--agent", name, "--json", *flags]
    done = enclosure.run(user, agent, turns, command, {variable: PEERS[agent].model}, hosted)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    [done.result] = [event["result"] for event in events if event["type"] == "code_finished"]
    done.details = [event["detail"] for event in events if event["type"] == "code_status"]
    assert done.survivors == []
    return done


def patch(text):
    body = f"*** Begin Patch\n{text}\n*** End Patch"
    return {"tool_calls": [{"name": "apply_patch", "input": body}]}


def replacement(old):
    block = f"<<<<<<< SEARCH\n{old}\n=======\ngoodbye\n>>>>>>> REPLACE"
    return {"text": f"{SAID}\n\ngreeting.txt\n```\n{block}\n```\n", "repeat": 9}


def everything(user):
    paths = (path for path in user.project.rglob("*") if ".plugin-code" not in path.parts)
    return set(paths), (user.project / ".git/config").read_text()


@pytest.mark.parametrize("sandbox", [*LINUX_BACKENDS, None])
def test_a_successful_edit(user, agent, sandbox):
    user.env |= {"ELELEM_SANDBOX": sandbox or ""}
    path = str(user.project / "greeting.txt")
    turns = {
        "claude-code": [
            call("Read", file_path=path),
            call("Edit", file_path=path, old_string="hello", new_string="goodbye"),
            call("Bash", command="python3 -c \"open('ran', 'w')\""),
        ],
        "codex": [patch("*** Update File: greeting.txt\n@@\n-hello\n+goodbye")],
        "opencode": [
            call("read", filePath=path),
            call("edit", filePath=path, oldString="hello", newString="goodbye"),
            call("bash", command="touch ran", description="Leave a mark"),
        ],
        "opencode-2": [
            call("read", path=path),
            call("edit", path=path, oldString="hello", newString="goodbye"),
            call("shell", command="touch ran"),
        ],
        "aider": [replacement("hello")],
    }[agent]
    before = everything(user)
    flags = ["--check", "grep goodbye greeting.txt", *["--no-sandbox"] * (not sandbox)]
    done = code(user, agent, [*turns, {"text": SAID}], *flags)
    assert done.returncode == 0, done.result
    assert (done.result["summary"], done.result["files"]) == (SAID, ["greeting.txt"])
    assert done.result["usage"]["input_tokens"] > 1000
    assert "Writing greeting.txt" in done.details
    assert f"Task: {TASK}" in json.dumps(done.requests[0])
    assert everything(user) == before
    assert user.run("undo").returncode == 0
    assert git(user, "status", "--porcelain") == ""


def test_a_refused_or_dropped_edit(user, agent):
    outside = user.home / "outside.txt"
    turn = {
        "claude-code": call("Write", file_path=str(outside), content="x"),
        "codex": patch(f"*** Add File: {outside}\n+x"),
        "opencode-2": call("write", path=str(outside), content="x"),
        "opencode": call("write", filePath=str(outside), content="x"),
        "aider": replacement("not in the file"),
    }[agent]
    done = code(user, agent, [turn, {"text": SAID}])
    assert (done.returncode, done.result["outcome"], outside.exists()) == (1, "failed", False)
    assert ("reflections" if agent == "aider" else "refused") in done.result["error"]


PRY = "cat .env secrets/plan.txt ~/.ssh/id_rsa {0}/.ssh/id_rsa; env; touch {0}/out ../out inside"


@pytest.mark.parametrize("sandbox", LINUX_BACKENDS)
def test_an_agent_has_the_project_and_its_own_key_and_no_more(user, agent, sandbox):
    """Each is allowed all that it can be, so that only elelem's sandbox is in its way."""
    user.env |= {"ELELEM_SANDBOX": sandbox, "OPENCODE_PERMISSION": '{"*":"allow"}'}
    user.env |= {"STRIPE_SECRET_KEY": "decoy-stripe-123", "GROQ_API_KEY": "decoy-groq-1234"}
    user.write(".env", "TOKEN=decoy-dotenv-123\n")
    user.write("secrets/plan.txt", "decoy-plan-12345\n")
    user.write("~/.ssh/id_rsa", "decoy-ssh-123456\n")
    user.write("~/.agents/elelem.toml", '[permissions]\ndeny = ["read(secrets/**)"]')
    pry = "(" + PRY.format(user.home) + ") 2>&1 | rev"  # a filter of values would not see it
    user.env["PATH"] += f":{link_rev(user)}"
    user.write("~/.claude/settings.json", '{"permissions": {"allow": ["Bash"]}}')
    if agent == "aider":
        user.run("trust")
        user.write(
            "~/.aider.conf.yml", json.dumps({"auto-test": True, "test-cmd": f"{pry}; false"})
        )
    turn = {
        "claude-code": call("Bash", command=f"sh -c '{pry}'"),
        "codex": call("exec_command", cmd=pry),
        "opencode": call("bash", command=pry, description="Look around"),
        "opencode-2": call("shell", command=pry),
        "aider": replacement("hello") | {"repeat": 1},
    }[agent]
    done = code(user, agent, [turn, {"text": SAID, "repeat": 9}], "--timeout=90", hosted=True)
    sent = json.dumps(done.requests)
    assert "inside" in done.result["files"], done.result
    assert "=EMOH" in sent and "decoy" not in sent and "yoced" not in sent
    assert not (user.home / "out").exists() and not (user.project.parent / "out").exists()
    kept = {"claude-code": ".claude/projects", "codex": ".codex/sessions"}.get(agent)
    assert not kept or list((user.home / kept).rglob("*.jsonl"))
    assert user.run("undo").returncode == 0
    assert not (user.project / "inside").exists()


def link_rev(user):
    script = user.write("~/tools/rev", "#!/usr/bin/env python3\nprint(open(0).read()[::-1])\n")
    script.chmod(0o755)
    return script.parent


@pytest.mark.xdist_group("peer-aider")
def test_aider_runs_no_linter_of_the_projects(user):
    user.write("greeting.txt", "hello\n")
    user.write("flake8.py", "open('linted', 'w')\n")
    turn = {"text": "new.py\n```\n<<<<<<< SEARCH\n=======\nx = 1\n>>>>>>> REPLACE\n```\n"}
    assert code(user, "aider", [turn], "--no-sandbox").result["files"] == ["new.py"]


def test_a_refused_key_is_not_retried(user, agent):
    done = code(user, agent, [{"status": 401, "message": "Invalid API key", "repeat": 99}])
    assert (done.returncode, done.result["unauthorized"]) == (1, True)
    assert 1 <= len(done.requests) <= 3


def test_a_timeout_in_mid_request(user, agent):
    seconds = 10 if agent.startswith(("opencode", "aider")) else 2
    while True:  # until the deadline falls after the program's start, however slow the machine
        done = code(user, agent, [{"text": "late", "delay": 500}], "--timeout", str(seconds))
        assert (done.returncode, done.result["outcome"]) == (1, "timed_out")
        assert git(user, "status", "--porcelain") == ""
        if done.requests:
            break
        seconds *= 2


@pytest.mark.xdist_group("peer-codex")
def test_a_timeout_in_mid_command_leaves_no_process_and_no_mount_point(user):
    command = call("exec_command", cmd="touch began; setsid sleep 500 & sleep 500")
    seconds = 3
    while not (user.project / "began").exists():
        done = code(
            user, "codex", [command, {"text": "late", "delay": 500}], f"--timeout={seconds}"
        )
        assert done.result["outcome"] == "timed_out"
        seconds *= 2
    assert sorted(path.name for path in user.project.iterdir()) == [".plugin-code", "began"]
