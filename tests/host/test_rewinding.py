"""Going back and forth: undo, redo, rewind and fork, with the files and the messages in step."""

import asyncio
import random
import subprocess

import pytest

from elelem import Message
from elelem.engine import history_rules
from elelem.host.chat_loop import respond
from elelem.host.errors import HostError
from elelem.host.io import Output
from elelem.host.rewinding.files import delete_conversation, move_files
from elelem.host.store.baselines import StoredBaseline, snapshots_in_use
from elelem.host.store.conversations import Conversation
from elelem.testing import ScriptedDriver, call
from support import agent as script
from support.calc_project import CHEAT, CHECK, FIX, UNDO_CHEAT, write_project


def files(user):
    return {p.name: p.read_text() for p in user.project.iterdir() if p.is_file()}


def take(session, prompt, *calls):
    session.provider = ScriptedDriver(*calls, "Done.")
    return asyncio.run(session.aturn(prompt))


def write(path, content):
    return call("write", path=path, content=content)


def said(session):
    return [message.text for message in session.conversation.messages if message.role == "user"]


def typed(session, line):
    """What a slash command says."""
    shown = []
    session.output = Output()
    session.output.print = shown.append
    asyncio.run(respond(session, line))
    return "".join(shown)


@pytest.fixture
def session(agent):
    """After three turns. The second changes no file."""
    session = agent(yes=True)
    take(session, "one", write("a", "1\n"))
    take(session, "two")
    take(session, "three", write("a", "3\n"), write("b", "3\n"))
    return session


# At the command line.


def test_undo_and_redo_go_turn_by_turn_and_say_where_they_stop(session, user):
    undone = user.run("undo", "5").stdout
    assert undone == (
        'Undid "three", 2 files:\n  restored  a\n  removed   b\n'
        'Undid "one", 1 file:\n  removed  a\n'
        "There was no more to undo after 2 turns.\n"
    )
    assert files(user) == {}
    mine = user.write("b", "mine")
    refused = user.run("redo", "2")
    assert refused.stdout == 'Redid "one", 1 file:\n  added  a\n'
    assert 'Redid 1 of 2 turns. Did not redo "three"' in script.one_line(refused)
    assert files(user) == {"a": "1\n", "b": "mine"}
    mine.unlink()
    assert user.run("redo").returncode == 0 and files(user) == {"a": "3\n", "b": "3\n"}
    assert "nothing to redo" in script.one_line(user.run("redo"))
    assert "not a number of turns" in script.one_line(user.run("undo", "0"), 2)


def test_diff_all_is_one_conversations_net_change(session, agent, user):
    take(agent(yes=True), "elsewhere", write("c", "other\n"))
    id = session.conversation.id
    patch = user.run("diff", "--all", id).stdout
    subprocess.run(["git", "apply", "-R"], input=patch, text=True, cwd=user.project, check=True)
    assert files(user) == {"c": "other\n"}
    stat = user.run("diff", "--all", "--stat", id).stdout
    assert stat == "added  a  +1 -0\nadded  b  +1 -0\n2 files changed, +2 -0\n"
    assert user.run("diff", "--all", "--stat").stdout.startswith("added  c  +1 -0\n1 file")
    assert user.run("completion", "--words", "--", "diff", "--all", id[:6]).stdout == f"{id}\n"
    assert typed(session, "/diff --all --stat") == f"Changes of this conversation:\n{stat}"


def test_deleting_a_conversation_drops_its_turns_unless_a_fork_has_them(agent, user):
    session = agent(yes=True)
    take(session, "a private wish", write("a", "1"))
    first = session.conversation
    session.fork()
    take(session, "another private wish", write("b", "2"))
    session.undo()
    delete_conversation(session.host, first)
    assert len(session.host.changes.turns()) == 1
    assert user.run("history", "delete", session.conversation.id).returncode == 0
    assert session.host.changes.turns() == session.host.changes.undone() == []
    stored = [path.read_bytes() for path in user.home.rglob("*") if path.is_file()]
    assert not any(b"private wish" in content for content in stored)


# Messages.


def test_redo_restores_messages_and_compactions_in_another_process(session, agent, user):
    conversation = session.conversation
    conversation.rewrite([Message.user("The summary.")])
    take(session, "four", write("c", "4"))
    whole = conversation.messages, conversation.everything(), conversation.turn_id, files(user)
    assert typed(session, "/undo 9").count("Undid") == 4
    assert conversation.everything() == [] and files(user) == {}
    assert "four" in user.run("history", "show", "--undone").stdout
    later = agent(conversation=conversation.id)
    assert "no more to redo after 4 turns" in typed(later, "/redo 9")
    conversation.refresh()
    assert whole == (
        *(conversation.messages, conversation.everything(), conversation.turn_id, files(user)),
    )
    assert later.redo() == (None, None)


def test_a_turn_can_be_redone_after_a_new_one_but_its_summary_cannot(session, user):
    session.conversation.rewrite([Message.user("The summary.")])
    undone = session.conversation.turn_id
    session.undo()
    take(session, "instead", write("c", "4"))
    assert session.conversation.turn_id != undone
    assert session.redo()[0].text == "three"
    assert said(session) == ["one", "two", "instead", "three"]
    assert files(user) == {"a": "3\n", "b": "3\n", "c": "4"}


def test_a_refusal_leaves_the_messages_with_the_files(session, user):
    take(session, "four", write("c", "4"))
    user.write("b", "mine")
    with pytest.raises(HostError, match=r'Undid 1 of 3 turns\. Did not undo "three".*--force'):
        typed(session, "/undo 3")
    assert said(session) == ["one", "two", "three"] and files(user) == {"a": "3\n", "b": "mine"}


def test_the_files_go_back_if_the_messages_cannot_follow(session, user, monkeypatch):
    def fail(*arguments, **options):
        raise HostError("the disk is full")

    monkeypatch.setattr(Conversation, "rewind", fail)
    with pytest.raises(HostError, match="the disk is full"):
        session.undo()
    assert said(session)[-1] == "three" and files(user) == {"a": "3\n", "b": "3\n"}


def test_undo_takes_the_model_back_to_the_folder_that_it_was_in(agent, user):
    (user.project / "sub").mkdir()
    session = agent(yes=True)
    take(session, "enter", call("cd", path="sub"))
    session.undo()
    take(session, "here", write("a", "top"))
    assert files(user) == {"a": "top"}


@pytest.mark.parametrize("line", ["/undo 0", "/redo x", "/rewind 4", "/rewind 1 all", "/diff x"])
def test_bad_arguments_change_nothing(agent, line):
    session = agent(yes=True)
    take(session, "one")
    with pytest.raises(HostError, match=r"takes|has no prompt 4"):
        typed(session, line)
    assert said(session) == ["one"]


# What the model is told, and may overwrite.


def test_after_rewinding_the_files_the_model_is_told_once_and_again_after_redo(session, user):
    assert "its files only" in typed(session, "/rewind 2 files")
    assert files(user) == {"a": "1\n"}
    take(session, "four", write("a", "blind"))
    take(session, "five")
    assert said(session)[3:] == [
        "[Note: the user has undone your changes to: a, b]",
        "four",
        "five",
    ]
    assert files(user) == {"a": "1\n"}
    typed(session, "/redo")
    take(session, "six")
    assert "redone" in said(session)[-2] and files(user) == {"a": "3\n", "b": "3\n"}


def test_after_rewinding_the_conversation_the_kept_files_must_be_read(session, user):
    typed(session, "/rewind 2 conversation")
    take(session, "four", write("a", "blind"), write("b", "blind"))
    assert files(user) == {"a": "3\n", "b": "3\n"}
    assert said(session)[0] == "one" and said(session)[1].endswith("change them: a, b]")
    take(session, "five", call("read", path="b"), write("b", "5\n"))
    assert "+5" in typed(session, "/diff --all")
    typed(session, "/rewind 1")
    assert files(user) == {} and said(session) == []


def test_what_an_undone_turn_read_has_not_been_seen(session, user):
    user.write("a", "mine")
    take(session, "look", call("read", path="a"))
    session.undo()
    take(session, "again", write("a", "blind"))
    assert files(user)["a"] == "mine"


def test_what_was_seen_before_an_undone_turn_still_holds(session, user):
    session.undo()
    take(session, "again", write("a", "4"))
    assert files(user) == {"a": "4"} and said(session) == ["one", "two", "again"]


def test_a_fork_reaches_its_inherited_turns_and_the_original_learns_of_it(session, user):
    original = session.conversation
    assert f"/resume {original.id} goes back" in typed(session, "/fork")
    assert session.conversation.id != original.id and "+++ b/b" in typed(session, "/diff --all")
    assert session.undo()[0].text == "three"
    take(session, "in the fork", write("c", "4"))
    session.switch(session.host.conversations.open(original.id))
    take(session, "back")
    *prompts, undone, kept, _ = said(session)
    assert prompts == ["one", "two", "three"]
    assert undone.endswith("undone your changes to: a, b]") and kept.endswith("them: c]")


def test_undo_elsewhere_withdraws_the_calls_that_wait(session, user):
    session.mode = "ask"
    assert take(session, "four", write("c", "4")).status == "waiting"
    user.run("undo")
    assert "nothing is waiting" in script.one_line(user.run("approve"))


@pytest.mark.parametrize("seed", range(2))
def test_no_prompt_is_lost_and_the_model_always_knows_the_files(agent, user, seed):
    chance, session = random.Random(seed), agent(yes=True)
    prompts, ids = set(), []
    for step in range(40):
        conversation = session.conversation
        live = len(conversation.prompts())
        match chance.choice(
            ["turn"] * 3 + ["undo", "redo", "rewind", "outside", "compact", "fork"]
        ):
            case "turn":
                prompts.add(str(step))
                take(session, str(step), write(str(step), ""))
                ids.append(conversation.turn_id)
                believed = {mark.turn: mark.kind != "undone" for mark in conversation.marks()}
                in_place = {turn for turn, is_there in believed.items() if is_there}
                assert in_place == set(session.host.changes.turns())
                assert len(files(user)) == len(in_place)
            case "undo":
                session.undo()
            case "redo":
                session.redo()
            case "rewind" if live:
                scope = chance.choice(["both", "files", "conversation"])
                session.rewind(chance.randint(1, live), scope)
            case "outside" if ids:
                move_files(session.host, chance.choice(["undo", "redo"]), chance.choice(ids))
            case "compact" if live:
                conversation.rewrite([Message.user("The summary.")])
            case "fork" if ids:
                session.fork()
        conversation = session.conversation
        undone = [conversation.messages_of(each)[0] for each in conversation.undone_turns()]
        kept = [each.text for each in (*conversation.prompts().values(), *undone)]
        assert sorted(kept) == sorted(prompts) and len(set(ids)) == len(ids)
        assert history_rules.repair(conversation.messages) == conversation.messages


# Baselines.


@pytest.fixture
def checked(agent, user):
    write_project(user)
    user.write("~/.agents/elelem.toml", "check_retries = 0\n")
    return agent(yes=True, check=CHECK)


def edit(arguments):
    return call("edit", **arguments)


@pytest.mark.slow
def test_undoing_an_accepted_turn_does_not_accept_the_cheat_before_it(checked, user):
    assert take(checked, "cheat", edit(CHEAT)).proof.verdict == "suspect"
    assert take(checked, "mend", edit(UNDO_CHEAT), edit(FIX)).proof.verdict == "proven"
    user.run("undo")
    assert take(checked, "go on").proof.verdict == "suspect"
    checked.undo()
    user.run("redo")
    assert take(checked, "go on").proof.verdict == "proven"


@pytest.mark.slow
def test_a_redone_cheat_is_still_suspect_in_a_fork_too(checked):
    take(checked, "cheat", edit(CHEAT))
    checked.fork()
    checked.undo()
    assert take(checked, "look").proof.verdict == "failed"
    checked.redo()
    assert [proof.verdict for _, proof in checked.conversation.proofs()] == ["failed", "suspect"]
    assert take(checked, "go on").proof.verdict == "suspect"


@pytest.mark.slow
def test_pruning_keeps_what_undo_takes_out_of_a_baseline(checked):
    take(checked, "mend", edit(FIX))
    [gain] = StoredBaseline(checked.conversation).load().turns.values()
    host = checked.host
    assert {gain.before, gain.after} <= set(snapshots_in_use(host.database, bytes(host.root), 1))


@pytest.mark.slow
def test_a_plugins_own_undo_does_not_accept_a_cheat_either(checked):
    take(checked, "cheat", edit(CHEAT))
    take(checked, "mend", edit(UNDO_CHEAT), edit(FIX))
    checked.host.changes.undo()
    assert take(checked, "go on").proof.verdict == "suspect"


def test_an_undone_fix_is_not_claimed_and_the_users_edits_stay_theirs(checked, user):
    assert take(checked, "mend", edit(FIX)).proof.verdict == "proven"
    user.write("test_mine.py", "")
    checked.undo()
    test = user.project / "test_calc.py"
    test.write_text(test.read_text().replace(CHEAT["old"], CHEAT["new"]))
    proof = take(checked, "go on").proof
    assert (proof.verdict, proof.fixed) == ("unbroken", ())
