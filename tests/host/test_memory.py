"""What must outlive a compaction, and what a turn may not do for ever."""

import asyncio
import contextlib
import itertools

import pytest

from elelem import Message, ModelProfile
from elelem.engine.messages import Text
from elelem.errors import ContextExceeded
from elelem.events import ToolStarted
from elelem.host.errors import HostError
from elelem.host.events import Compacted
from elelem.proof.feedback import write_note
from elelem.testing import ScriptedDriver, Turn, call


def summarising(work, window=None):
    """A model that does the `work`, and summarises whenever it is asked to."""
    work = iter(work)

    def reply(request):
        return next(work) if request.tools else "The summary."

    return ScriptedDriver(*[reply] * 200, profile=ModelProfile(context_window=window))


def compact(session):
    asyncio.run(session.compact())
    return session.conversation.messages[0]


@pytest.mark.parametrize("word", ["rule{} ", "規則{}。"], ids=["ascii", "japanese"])
def test_a_long_request_and_its_steering_outlive_every_compaction(agent, word):
    request = "[Note: mine] " + "".join(map(word.format, range(2300)))
    session, compactions, steering = agent(), [], ["And keep the tabs."]
    session.toolbox.add(lambda n: f"{n} " * 9000, name="dump", read_only=True)
    session.provider = summarising([*(call("dump", n=n) for n in range(20)), "Done."], 32_000)
    session.on(Compacted, compactions.append)
    session.on(ToolStarted, lambda event: steering and session.steer(steering.pop()))
    session.turn(request)
    first = session.provider.requests[-1].messages[0].text
    assert len(compactions) > 2 and first.count(request) == 1
    assert first.endswith(f"{request}\n\n[The user added, word for word]\nAnd keep the tabs.")


def test_neither_an_objection_nor_a_note_is_taken_for_the_request(agent):
    session, objections = agent("Done.", "Done."), ["Write the changelog too."]
    session.before_done(lambda result: objections and objections.pop())
    session.turn(Message.user("Mend add", Text("A skill."), Text("large " * 50_000)))
    session.conversation.add(Message.user("[Note: of ours.]"))
    later = agent("One.", "Two.", "Three.", conversation=session.conversation.id)
    for _ in range(2):
        first = compact(later)
        assert first.text.endswith("latest request, word for word]\nMend add")
        assert first.parts[0] == Text("A skill.")
    assert "left out" in later.provider.requests[1].messages[0].text


def test_the_check_is_still_named_after_compactions(agent):
    session = agent("Done.", "One.", "Two.")
    session.turn("go")
    note = write_note("make test", None, tests_may_change=False, can_block=True)
    session.conversation.rewrite([Message.user(note), *session.conversation.messages])
    assert [compact(session).text.count("`make test` passes") for _ in range(2)] == [1, 1]


def test_a_request_that_was_taken_out_of_the_history_does_not_come_back(agent):
    session = agent("Done.", "The summary.")
    session.turn("refused words")
    session.conversation.rewrite([Message.user("[Note: left out.]"), Message.assistant("Done.")])
    assert "refused" not in compact(session).text


@pytest.mark.parametrize(
    "bad",
    [*(Turn("We began to", finish=why) for why in ("length", "paused", None)), " "],
    ids=["cut", "paused", "aborted", "empty"],
)
def test_a_summary_that_is_not_whole_is_asked_for_again_and_never_kept(agent, bad):
    session = agent("Done.", bad, bad, bad, "Whole. " * 9000)
    session.turn("go")
    before = list(session.conversation.messages)
    with pytest.raises(HostError, match=r"cut off|empty"):
        compact(session)
    assert session.conversation.messages == before
    assert compact(session).text.count("Whole.") == 9000


def test_parts_and_kept_results_are_measured_in_tokens(agent):
    session = agent()
    session.toolbox.add(lambda: "漢" * 20_000, name="dump", read_only=True)
    session.provider = summarising(["字" * 3000, call("dump"), "Done."], 8000)
    session.turn("語" * 2000)
    session.turn("go")
    for request in session.provider.requests[1:]:
        tokens = sum(not c.isascii() for message in request.messages for c in message.text)
        assert tokens <= (6400 if request.tools else 4000)


def test_a_prompt_that_cannot_fit_is_not_cut_and_the_next_one_works(agent):
    session = agent()
    session.provider = summarising([ContextExceeded("too long", status=400), "Done."], 4000)
    with pytest.raises(ContextExceeded):
        session.turn("word " * 9000)
    assert session.turn("short") == "Done."


@pytest.mark.parametrize("loss", ["compact", "undo", "rewind"])
def test_a_folders_instructions_come_again_once_they_have_left_the_history(agent, user, loss):
    user.write("pkg/AGENTS.md", "Use pnpm.")
    user.write("pkg/a.py", "a")
    session = agent()
    session.provider = summarising(itertools.cycle([call("read", path="pkg/a.py"), "Done."]))

    def copies():
        session.turn("go")
        return sum("Use pnpm." in m.text for m in session.provider.requests[-1].messages)

    assert copies() == 1
    {
        "compact": lambda: compact(session),
        "undo": session.undo,
        "rewind": lambda: session.rewind(1, "conversation"),
    }[loss]()
    assert (copies(), copies()) == (1, 1)


def test_a_folders_instructions_come_again_within_a_turn(agent, user):
    user.write("pkg/AGENTS.md", "Use pnpm.")
    user.write("pkg/a.py", "a")
    user.write("big.txt", "many words\n" * 3000)
    session, read = agent(), call("read", path="pkg/a.py")
    pages = [call("read", path="big.txt", offset=offset) for offset in (1, 1001, 2001)]
    work = [read, *pages, call("read", path="pkg/a.py"), "Done."]
    session.provider = summarising(work, 8000)
    session.turn("go")
    assert "Use pnpm." in session.provider.requests[-1].messages[-1].text


@pytest.mark.parametrize(("names", "rounds"), [("a", 10), ("ab", 11), ("abc", 15)])
def test_reading_unchanged_files_for_ever_is_told_then_stopped(agent, user, names, rounds):
    for name in names:
        user.write(name, name)
    session = agent(*(call("read", path=name) for name in names * 30))
    result = asyncio.run(session.aturn("go"))
    assert (result.status, result.rounds) == ("stopped", rounds) and "same result" in result.reason
    assert sum("Do not repeat" in m.text for m in session.conversation.messages) == 1


@pytest.mark.parametrize(
    ("between", "command", "printed", "status"),
    [
        (True, "pytest", {"error": "1 failed"}, "done"),
        (False, "sleep 5; curl localhost", {"error": "refused"}, "done"),
        (False, "wait %1", "(no output)\n[Still running.]", "done"),
        (False, "cat progress", "{} of 99", "done"),
        (False, "pytest", "1 passed in 0.{}s", "stopped"),
    ],
)
def test_polling_and_testing_after_edits_are_not_circles(agent, between, command, printed, status):
    work = [[call("edited", n=n)] * between + [call("shell", command=command)] for n in range(12)]
    session, count = agent(*itertools.chain(*work), "Done."), itertools.count()

    def shell(command: str):
        return printed.format(next(count)) if isinstance(printed, str) else printed

    session.toolbox.remove("shell").add(shell, read_only=True)
    session.toolbox.add(lambda n: "ok", name="edited", read_only=True)
    assert asyncio.run(session.aturn("go")).status == status
    is_told = any("Do not repeat" in m.text for m in session.conversation.messages)
    assert is_told == (status == "stopped")


def test_a_conversation_of_another_or_a_moved_folder_is_located(agent, user):
    session = agent("Done.")
    session.turn("go")
    id, old = session.conversation.id, user.project.resolve()
    with pytest.raises(HostError, match=f"it is in {old}; go there"):
        agent(root=user.home, conversation=id[:6])
    new = old.rename(old.with_name("renamed"))
    with pytest.raises(HostError, match=f"{old}, which has been moved"):
        agent(root=new, conversation=id)
    new.rename(old)
    assert agent(root=old, conversation=id).conversation.latest_prompt == "go"


@pytest.mark.parametrize("how", ["manual", "full", "refused", "refused again"])
def test_after_compaction_hooks_hear_only_of_a_summary_that_is_saved(agent, how):
    def reply(request):
        if not request.tools:
            return "The summary."
        is_whole = "The summary." not in request.messages[0].text
        refuses = how == "refused again" or (how == "refused" and is_whole)
        return ContextExceeded("too long") if refuses else "Done."

    session, heard = agent("word " * 9000, "Fine."), []
    session.turn("one"), session.turn("two")
    window = 10_000 if how == "full" else None
    session.provider = ScriptedDriver(*[reply] * 50, profile=ModelProfile(context_window=window))
    session.hooks.after_compaction(
        lambda is_manual: heard.append("The summary." in session.conversation.messages[0].text)
    )
    with contextlib.suppress(ContextExceeded):
        compact(session) if how == "manual" else session.turn("three")
    assert any(not request.tools for request in session.provider.requests)
    assert heard == ([] if how == "refused again" else [True])
