"""Several `task` calls in one reply."""

import asyncio

import pytest

from elelem import Allow, Pricing, Usage
from elelem.engine.errors import ProviderError
from elelem.engine.history_rules import validate
from elelem.host.events import TaskStarted
from elelem.testing import Turn, call
from support.docs import blocks
from support.teams import Team

STALE = "has changed since you last saw it"


def tasks(*prompts):
    return [call("task", prompt=prompt) for prompt in prompts]


def write(path, content):
    return call("write", path=path, content=content)


def patch(*lines):
    return call("apply_patch", input="\n".join(["*** Begin Patch", *lines, "*** End Patch"]))


@pytest.fixture
def start(agent):
    def start(scripts, **flags):
        session = agent(**flags)
        session.provider = Team(**scripts)
        return session, session.provider.heard

    return start


def test_eight_run_at_once_and_results_keep_the_calls_order(start):
    names, counts = list("abcdefghij"), []

    def all_are_there():
        counts.append(len(heard) - 1)
        return counts[-1] >= 8

    scripts = {name: [(all_are_there, name.upper())] for name in names}
    scripts["a"] = [(lambda: "j" in heard, "A")]
    session, heard = start({"go": [tasks(*names), "Done."], **scripts})
    events = []
    session.on(TaskStarted, events.append)
    session.turn("go")
    assert heard["go"] == list("ABCDEFGHIJ") and 8 in counts
    assert {each.label: each.together for each in events} == dict.fromkeys(names, 10)


@pytest.mark.parametrize("first", ["write", "edit", "patch", "command"])
@pytest.mark.parametrize("second", ["write", "patch"])
@pytest.mark.parametrize("has_read", [False, True])
def test_a_write_over_anothers_work_is_refused(user, start, first, second, has_read):
    file = user.write("f", "old\n")
    change = {
        "write": write("f", "a\n"),
        "edit": call("edit", path="f", old="old", new="a"),
        "patch": patch("*** Update File: f", "@@", "-old", "+a"),
        "command": call("shell", command="echo a > f"),
    }[first]
    overwrite = write("f", "b\n") if second == "write" else patch("*** Add File: f", "+b")
    look = call("read", path="f") if has_read else call("list")
    scripts = {
        "go": [tasks("a", "b"), "Done."],
        "a": [(lambda: heard.get("b"), change), "A"],
        "b": [look, (lambda: heard.get("a"), overwrite), "B"],
    }
    session, heard = start(scripts, yes=True)
    session.turn("go")
    assert STALE in heard["b"][1] and file.read_text() == "a\n"


def test_edits_all_land_and_one_undo_takes_them_back(user, start):
    shared, own = user.write("f", "a\nb\nc\n"), user.write("own-a", "old")
    scripts = {
        name: [
            [call("edit", path="f", old=name, new=name.upper()), write(f"own-{name}", name)],
            call("shell", command=f"echo {name} >> log"),
            name,
        ]
        for name in "abc"
    }
    session, _ = start({"go": [tasks(*"abc"), "Done."], **scripts}, yes=True)
    assert len(asyncio.run(session.aturn("go")).changes) == 5
    assert (shared.read_text(), own.read_text()) == ("A\nB\nC\n", "a")
    assert sorted((user.project / "log").read_text().split()) == ["a", "b", "c"]
    session.undo()
    assert (shared.read_text(), own.read_text()) == ("a\nb\nc\n", "old")
    assert not [*user.project.glob("own-[bc]"), *user.project.glob("log")]


def test_the_parent_has_not_seen_what_its_sub_agent_wrote(user, start):
    file = user.write("f", "old")
    go = [call("read", path="f"), tasks("a"), write("f", "parent"), "Done."]
    session, heard = start({"go": go, "a": [write("f", "child"), "A"]}, yes=True)
    session.turn("go")
    assert STALE in heard["go"][-1] and file.read_text() == "child"


@pytest.mark.parametrize("answer, questions", [("once", 3), ("always", 1)])
def test_questions_come_one_at_a_time_and_say_who_asks(user, start, answer, questions):
    go = [call("task", prompt=name, description="Fix") for name in "abc"]
    scripts = {name: [write(name, name), name] for name in "abc"}
    session, heard = start({"go": [go, "Done."], **scripts})
    log = []

    async def approver(question):
        log.append(question.asker)
        while len(heard) < 4:
            await asyncio.sleep(0.002)
        await asyncio.sleep(0.01)
        log.append(question.asker)
        return answer

    session.approver = approver
    session.turn("go")
    assert log[::2] == log[1::2] and len(set(log)) == questions
    assert set(log) <= {"Fix", "Fix (2)", "Fix (3)"} and heard["go"] == list("abc")
    assert all((user.project / name).exists() for name in "abc")


def test_several_wait_and_go_on_in_order_with_their_own_views(user, start):
    file = user.write("f", "old\n")
    go = [write("before", "1"), *tasks("a", "b"), call("read", path="f")]
    scripts = {
        "go": [go, "Done."],
        **{name: [call("read", path="f"), write("f", f"{name}\n"), name] for name in "ab"},
    }
    session, heard = start(scripts)
    assert len(asyncio.run(session.aturn("go")).waiting) == 1 and list(heard) == ["go"]
    waiting = asyncio.run(session.adecide(Allow())).waiting
    assert [(each.asker, each.preview[-3:]) for each in waiting] == [("a", "+a\n"), ("b", "+b\n")]

    later, heard = start(scripts, conversation=session.conversation.id)
    assert asyncio.run(later.adecide(Allow())).status == "done"
    winner = file.read_text().strip()
    assert STALE in heard["b" if winner == "a" else "a"][-1]
    assert heard["go"][1:] == ["a", "b", f"1|{winner}"]


def test_cancelling_stops_all_and_leaves_a_valid_history(start):
    def never():
        if len(heard) == 4 and finished:
            session.cancel()

    scripts = {"go": [tasks(*"abc")], "a": [(never, "")], "b": ["B"], "c": [(never, "")]}
    session, heard = start(scripts)
    finished = []
    session.toolbox.after(lambda call, result: finished.append(call))
    assert asyncio.run(session.aturn("go")).status == "interrupted"
    saved = session.host.conversations.open(session.conversation.id).messages
    validate(saved)
    assert [each.text[:11] for each in saved[2:]] == ["Interrupted", "B", "Interrupted"]


def test_one_that_fails_says_why_and_the_others_go_on(start):
    failure = ProviderError("the key was revoked", status=401)
    session, heard = start({"go": [tasks("a", "b"), "Done."], "a": [failure], "b": ["B"]})
    session.turn("go")
    assert "revoked" in heard["go"][0] and heard["go"][1] == "B"


def test_they_have_the_parents_model_and_count_towards_its_limit(start):
    costly = Turn(calls=[call("list")], usage=Usage(input_tokens=1_000_000))
    scripts = {"go": [tasks("a", "b")], **{name: [costly] * 9 for name in "ab"}}
    session, _ = start(scripts, max_cost=3.0)
    session.options.update(model="chosen", pricing=Pricing(input=1, output=1))
    result = asyncio.run(session.aturn("go"))
    assert result.status == "stopped" and 3 <= result.cost < 4.1
    assert {request.model for request in session.provider.requests} == {"chosen"}


def test_kinds_are_advertised_and_bound_by_rules(user, start):
    plain, _ = start({})
    assert list(plain.toolbox.get("task").tool.schema["properties"]) == ["prompt"]
    user.write("~/.agents/plugins/kinds.py", blocks("docs/subagents.md", "python")[0])
    user.write("~/.agents/elelem.toml", '[permissions]\ndeny = ["task(general-purpose)"]')
    go = [
        call("Task", description="Audit", prompt="a", subagent_type="Auditor"),
        call("task", prompt="b", agent="Explore"),
        call("task", prompt="c"),
        call("task", prompt="d", agent="nobody"),
    ]
    explore = [[write("f", ""), call("shell", command="touch f")], "B"]
    session, heard = start({"go": [go, "Done."], "a": ["A"], "b": explore}, yes=True)
    session.turn("go")
    assert heard["go"][:2] == ["A", "B"] and not (user.project / "f").exists()
    assert "deny rule" in heard["go"][2] and "Explore, auditor" in heard["go"][3]
    first, *others = session.provider.requests
    assert "auditor: Finds security flaws." in str(first.tools)
    assert ["read", "search"] in [[tool.name for tool in request.tools] for request in others]
