"""The real programs at pinned versions, cut off from everything but the mock model."""

import json

import pytest

from benchmarks.peers import PEERS
from support import enclosure
from support.agent import call
from support.cli import ELELEM
from support.stand_ins import commit_all, git

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

TASK = "!touch ran /clear; change greeting.txt"
SAID = "The greeting is now goodbye."


@pytest.fixture(
    params=[
        pytest.param(name, marks=pytest.mark.xdist_group(f"peer-{name}"))
        for name in ("claude-code", "codex", "opencode", "aider")
    ]
)
def agent(request, user):
    user.write("greeting.txt", "hello\n")
    commit_all(user)
    return request.param


def code(user, agent, turns, *flags):
    variable = f"CODE_{agent.removesuffix('-code').upper()}_MODEL"
    command = [ELELEM, "code", TASK, "--agent", agent, "--json", *flags]
    done = enclosure.run(user, agent, turns, command, {variable: PEERS[agent].model})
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


def test_a_successful_edit(user, agent):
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
        "aider": [replacement("hello")],
    }[agent]
    before = everything(user)
    done = code(user, agent, [*turns, {"text": SAID}], "--check", "grep goodbye greeting.txt")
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
        "codex": patch("*** Add File: .git/note.txt\n+x"),
        "opencode": call("write", filePath=str(outside), content="x"),
        "aider": replacement("not in the file"),
    }[agent]
    done = code(user, agent, [turn, {"text": SAID}])
    assert (done.returncode, done.result["outcome"], outside.exists()) == (1, "failed", False)
    assert ("reflections" if agent == "aider" else "refused") in done.result["error"]


def test_a_refused_key_is_not_retried(user, agent):
    done = code(user, agent, [{"status": 401, "message": "Invalid API key", "repeat": 99}])
    assert (done.returncode, done.result["unauthorized"]) == (1, True)
    assert 1 <= len(done.requests) <= 3


def test_a_timeout_in_mid_request(user, agent):
    seconds = 10 if agent in ("opencode", "aider") else 2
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
