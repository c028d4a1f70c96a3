"""The files in streams/ were recorded from the real programs, talking to the mock model."""

import json
import random
from pathlib import Path

import msgspec
import pytest

from elelem.delegates import AgentUsage, Delegates, Job
from elelem.delegates.adapters.aider import AiderTranscript

STREAMS = Path(__file__).with_name("streams")
AGENTS = Delegates(env={"HOME": "/nowhere"}).agents
SAID = "The greeting is now goodbye."
CODEX_REFUSAL = "ERROR router: error=patch rejected: writing outside of the project"


def cursor_call(stage, kind, path, **result):
    call = {"args": {"path": path}} | ({"result": result} if result else {})
    return {"type": "tool_call", "subtype": stage, "tool_call": {"id": "1", kind: call}}


CURSOR = [
    {"type": "system", "subtype": "init"},
    {"type": "assistant", "message": {"content": [{"type": "text", "text": "Looking."}]}},
    cursor_call("started", "readToolCall", "a.txt"),
    cursor_call("started", "editToolCall", "a.txt"),
    cursor_call("completed", "editToolCall", "a.txt", success={}),
    {"type": "assistant", "message": {"content": [{"type": "text", "text": "Edited."}]}},
    {"type": "result", "result": "Looking.Edited.", "usage": {"inputTokens": 5, "outputTokens": 2}},
]


def follow(agent, lines, status=0, stderr=(), folder=Path("/project")):
    notes = []
    job = Job("task", folder, {}, lambda *note: notes.append(note), lambda *_: None)
    transcript = AGENTS[agent].transcript(job)
    for line in lines:
        transcript.line(line if isinstance(line, str) else json.dumps(line))
    for line in stderr:
        transcript.stderr_line(line)
    return transcript, transcript.report(status), notes


def stream(agent, case):
    return (STREAMS / f"{agent}-{case}.txt").read_text().splitlines()


@pytest.mark.parametrize(
    ("agent", "activity", "usage", "cost"),
    [
        ("claude-code", ["read", "write", "run"], AgentUsage(50876, 56), 0.204624),
        ("codex", ["run", "write"], AgentUsage(25156, 35), None),
        ("opencode", ["read", "write"], AgentUsage(24729, 59), 0),
        ("aider", ["read", "write"], AgentUsage(2000, 26), 0.0054),
    ],
)
def test_a_successful_edit(tmp_path, agent, activity, usage, cost):
    (tmp_path / "greeting.txt").touch()
    transcript, report, notes = follow(agent, stream(agent, "edit"), folder=tmp_path)
    assert (report.summary, report.error, report.refused) == (SAID, "", ())
    assert [kind for kind, _ in notes] == activity
    assert all(target.endswith("greeting.txt") for _, target in notes)
    assert (transcript.usage, transcript.cost) == (usage, pytest.approx(cost))


@pytest.mark.parametrize("agent", ["claude-code", "codex", "opencode", "aider"])
def test_failures_are_seen_whatever_the_exit_status(agent):
    _, refused, notes = follow(agent, stream(agent, "refused"), stderr=[CODEX_REFUSAL])
    assert refused.refused or "reflections" in refused.error
    assert not [note for note in notes if note[0] == "write"]
    assert follow(agent, stream(agent, "key"))[1].unauthorized
    error = follow(agent, stream(agent, "error"))[1]
    assert error.error.endswith("no such model")
    assert not error.unauthorized


def test_cursor():
    transcript, report, notes = follow("cursor", CURSOR)
    assert (report.summary, report.error, transcript.usage) == ("Edited.", "", AgentUsage(5, 2))
    assert notes == [("read", "a.txt"), ("write", "a.txt")]
    rejected = cursor_call("completed", "writeToolCall", "b.txt", rejected={})
    assert follow("cursor", [rejected, *CURSOR])[1].refused == ("b.txt",)
    assert follow("cursor", [], 1, ["Error: Authentication required."])[1].unauthorized
    assert "this model" in follow("cursor", [], 1, ["Cannot use this model: x"])[1].error


def test_claude_being_refused_a_command_or_making_up_for_an_edit_is_no_failure():
    *events, result = map(json.loads, stream("claude-code", "edit"))
    edit = {"tool_name": "Edit", "tool_input": {"file_path": "/project/greeting.txt"}}
    result["permission_denials"] = [{"tool_name": "Bash", "tool_input": {"command": "x"}}, edit]
    assert follow("claude-code", [*events, result])[1].refused == ()


def test_codex_reconnecting_is_no_failure():
    notice = {"type": "error", "message": "Reconnecting... 1/5 (unexpected status 500)"}
    assert follow("codex", [notice, *stream("codex", "edit")])[1].error == ""


def test_aider_is_not_fooled_by_a_retry_or_by_the_models_words():
    lines = stream("aider", "edit")
    words = ["litellm.AuthenticationError: is what you get", "```", "Applied edit to x", "```"]
    _, report, notes = follow("aider", lines[:7] + words + lines[7:])
    assert (report.error, report.unauthorized, notes) == ("", False, [("write", "greeting.txt")])


def test_aider_is_stopped_as_soon_as_it_says_that_its_key_was_refused():
    transcript = AiderTranscript(Job("", Path("/project"), {}, print, print))
    for line in stream("aider", "key"):
        transcript.line(line)
    assert transcript.unauthorized


def test_an_edit_that_aider_applied_needs_no_token_count():
    assert follow("aider", ["Applied edit to a.txt"])[1].error == ""


def test_aider_with_no_key_is_stopped_before_it_offers_a_login():
    transcript, *_ = follow("aider", ["No LLM model was specified and no API keys were provided."])
    assert transcript.unauthorized


@pytest.mark.parametrize("agent", ["claude-code", "codex", "opencode"])
def test_a_stream_that_breaks_off_has_failed(agent):
    assert follow(agent, stream(agent, "edit")[:-1])[1].error == "it stopped before the end"


JUNK = [None, True, -1, 1e400, float("nan"), 10**30, "", "\0\ud800", [], [[]], {}, {"a": 1}]


def mutate(value, rng):
    if rng.random() < 0.12:
        return rng.choice(JUNK)
    if isinstance(value, dict):
        return {k: mutate(v, rng) for k, v in value.items() if rng.random() > 0.04}
    return [mutate(v, rng) for v in value] if isinstance(value, list) else value


@pytest.mark.parametrize("agent", AGENTS)
def test_nothing_that_a_program_prints_can_raise(agent):
    rng = random.Random(agent)
    cases = ("edit", "refused", "key", "error")
    lines = (
        [json.dumps(event) for event in CURSOR]
        if agent == "cursor"
        else [line for case in cases for line in stream(agent, case)]
    )

    def damaged(line):
        if line.startswith("{") and rng.random() < 0.8:
            return json.dumps(mutate(json.loads(line), rng))
        cut = rng.randrange(len(line) + 1)
        return line[:cut] + rng.choice(["", "\0", "9" * 5000, "[" * 5000, "."]) + line[cut + 1 :]

    for _ in range(300):
        transcript, report, notes = follow(agent, map(damaged, rng.choices(lines, k=12)))
        texts = [report.summary, report.error, *report.refused, *(target for _, target in notes)]
        assert all(isinstance(text, str) for text in texts)
        assert all(type(n) is int and n >= 0 for n in msgspec.structs.astuple(transcript.usage))
        assert transcript.cost is None or transcript.cost >= 0
