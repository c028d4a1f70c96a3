import asyncio
import contextlib
import os
import random
import shlex

import pytest

from elelem import Allow, Coder, ModelProfile, Request, Session, coding_tools
from elelem.drivers import OpenAIResponses
from elelem.host.host import Host
from elelem.host.io import gist
from elelem.testing import ScriptedDriver, call
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.patches.matching import patched
from elelem.workspace.patches.parsing import parse
from elelem.workspace.writing import whole
from support.agent import call as scripted_call, say
from support.docs import blocks
from support.folders import put, state

FILES = {"a.txt": "one\ntwo\n", "old/b.sh": "echo b\n", "gone.txt": "bye\n"}
EVERY_KIND = """\
*** Add File: new/deep/c.txt
+c
*** Update File: a.txt
 one
-two
+2
*** Update File: old/b.sh
*** Move to: bin/b.sh
@@
-echo b
+echo B
*** Delete File: gone.txt"""


def wrapped(body):
    return f"*** Begin Patch\n{body}\n*** End Patch"


def updated(text, chunks):
    return patched(text, parse(wrapped(f"*** Update File: a\n{chunks}"))[0].chunks)


@pytest.fixture
def start(user):
    put(user.project, FILES)
    os.chmod(user.project / "old/b.sh", 0o775)
    with contextlib.ExitStack() as stack:

        def start(*turns, **flags):
            session = stack.enter_context(Session(stack.enter_context(Host(**flags))))
            session.provider = ScriptedDriver(*turns)
            return session

        yield start


def apply(session, body):
    return session.toolbox.run("apply_patch", {"input": wrapped(body)})


@pytest.mark.parametrize(
    "text, chunks, result",
    [
        ("a\r\nb\r\n", " a\n-b\n+c\n+d", "a\r\nc\r\nd\r\n"),
        ("a\nb\r\nc\n", " b\n+x\n c", "a\nb\r\nx\r\nc\n"),
        ("a\nb", "-a\n+x", "x\nb"),
        ("a\r\nb", " b\n+c", "a\r\nb\r\nc\r\n"),
        ("a\nb", "-b\n+c", "a\nc\n"),
        ("x\ndef f:\nx\n", "@@ def f:\n-x\n+y", "x\ndef f:\ny\n"),
        ("x\nx\nx\n", "@@\n-x\n+1\n@@\n-x\n+2", "1\n2\nx\n"),
        ("x\nx\n", "-x\n+y\n*** End of File\n", "x\ny\n"),
        ("x \nx\n", "-x\n+y", "x \ny\n"),
        ("\ta  \n\tb\n", " a\n-b\n+\tc", "\ta  \n\tc\n"),
        ("\u201ca\u201d\u00a0\u2014\nb\n", ' "a" -\n-b', "\u201ca\u201d\u00a0\u2014\n"),
        ("a\n\nb\n", " a\n\n-b\n+c", "a\n\nc\n"),
        ("a\nb\n", " a\n-b\n+c\n", "a\nc\n"),
        ("a\nb\n", "@@ a\n+end\n@@\n-b\n+c", "a\nc\nend\n"),
        ("", "+a", "a\n"),
        ("a\x0cb\u2028c\nd\n", "-d\n+e", "a\x0cb\u2028c\ne\n"),
        ("*** Add File: x\nb\n", " *** Add File: x\n-b", "*** Add File: x\n"),
    ],
)
def test_chunks_are_placed_and_line_ends_kept(text, chunks, result):
    assert updated(text, chunks) == result


@pytest.mark.parametrize(
    "chunks", ["-c", "@@ c\n-a", "@@\n-b\n@@\n-a", "-a\n*** End of File", " a\n b\n-c", "-\n+x"]
)
def test_lines_that_are_not_there_are_an_error(chunks):
    with pytest.raises(WorkspaceError, match="was not found"):
        updated("a\nb\n", chunks)


@pytest.mark.parametrize("seed", range(3))
def test_a_patch_made_from_any_change_gives_that_change(seed):
    dice = random.Random(seed)
    for _ in range(100):
        end = dice.choice(["\n", "\r\n"])
        starts = ["", " ", "-", "+", "@@ ", "*** ", "é"]
        old = [f"{dice.choice(starts)}{n}" for n in range(dice.randrange(1, 30))]
        rows, new = ["@@"], []
        for line in old:
            sign = dice.choice("  -") if dice.random() < 0.7 or line is old[-1] else None
            rows += [sign + line] if sign else ["@@"] * (rows[-1] != "@@")
            new += [line] * (sign != "-")
            if sign and dice.random() < 0.3:
                new.append(dice.choice(starts))
                rows.append("+" + new[-1])
        text = "".join(line + end for line in old)
        assert updated(text, dice.choice(["\n", "\r\n"]).join(rows)) == "".join(
            n + end for n in new
        )


@pytest.mark.parametrize(
    "text, words",
    [
        ("*** Begin Patch\n*** Delete File: a", "its last"),
        ("--- a/x\n+++ b/x", "first line"),
        ("*** Begin Patch\n*** End Patch", "from 1 to"),
        (wrapped("*** Update File: a\n*** Move to: b"), "use mv"),
        (wrapped("*** Update File: a\n@@ x\n@@ y\n-a"), "line 4"),
        (wrapped("*** Update File: a\n-a\nb"), "line 4"),
        (wrapped("*** Update File: a\n@@ -1,2 +1 @@\n-a"), "no line numbers"),
        (wrapped("*** Add File: a\n+a\nb"), "starts with +"),
        (wrapped("*** Add File: a\n+a\n\n+b"), "empty line"),
        (wrapped("*** Delete File: a\n-a"), "line 3"),
        (wrapped("\n".join(["*** Delete File: a"] * 1001)), "1,000"),
    ],
    ids=range(11),
)
def test_a_malformed_patch_is_explained(text, words):
    with pytest.raises(WorkspaceError) as raised:
        parse(text)
    assert words in str(raised.value)


def test_markers_may_have_space_and_a_wrapper():
    text = wrapped("*** Environment ID: x\n  *** Add File: a \n+b\n")
    text = f"<<'EOF'\n {text} \nEOF\n"
    assert [(file.path, file.added) for file in parse(text)] == [("a", "b\n")]


@pytest.mark.parametrize(
    "made",
    [
        call("apply_patch", input=wrapped(EVERY_KIND)),
        call("shell", command=f"apply_patch <<'EOF'\n{wrapped(EVERY_KIND)}\nEOF\n"),
    ],
    ids=["tool", "heredoc"],
)
def test_a_patch_waits_for_consent_and_is_undone(user, start, made):
    before, session = state(user.project), start(made, "Done.")
    [question] = asyncio.run(session.aturn("Go.")).waiting
    assert question.kind == "write" and state(user.project) == before
    assert "-two\n+2\n" in question.preview and "a/gone.txt\n+++ /dev/null" in question.preview
    assert gist(made.arguments) == "new/deep/c.txt, a.txt, old/b.sh, gone.txt"
    result = asyncio.run(session.adecide(Allow()))
    assert {change.path: change.kind for change in result.changes if change.path[-1] != "/"} == {
        **dict.fromkeys(["new/deep/c.txt", "bin/b.sh"], "added"),
        **dict.fromkeys(["old/b.sh", "gone.txt"], "deleted"),
        "a.txt": "modified",
    }
    moved = user.project / "bin/b.sh"
    assert (moved.read_text(), moved.stat().st_mode & 0o777) == ("echo B\n", 0o775)
    after = state(user.project)
    session.undo()
    assert state(user.project) == before
    session.redo()
    assert state(user.project) == after


@pytest.mark.parametrize(
    "last, words",
    [
        ("*** Update File: a.txt\n-three", "was not found"),
        ("*** Update File: gone.txt\n-bye", "is gone"),
        ("*** Delete File: missing", "does not exist"),
        ("*** Delete File: old", "is a directory"),
        ("*** Delete File: link", "is a link"),
        ("*** Update File: bin/b.sh\n*** Move to: a.txt\n+x", "is taken"),
        ("*** Update File: a.txt\n*** Move to: .git/hooks/x\n+x", "protected"),
        ("*** Add File: ../outside\n+x", "outside"),
        ("*** Update File: .env\n*** Move to: shown\n+x", "denied"),
        ("*** Add File: a.txt/below\n+x", "No file was changed"),
    ],
)
def test_one_bad_part_changes_nothing(user, start, last, words):
    (user.project / "link").symlink_to("a.txt")
    user.write(".env", "A=1\n")
    before = state(user.project)
    result = apply(start(yes=True), f"{EVERY_KIND}\n{last}")
    assert result.is_error and words in result.text
    assert state(user.project) == before


def test_a_failure_after_a_deletion_puts_it_back(user, start, monkeypatch):
    def fails_the_second_time(self, before):
        monkeypatch.setattr(whole.HeldFile, "remove", refuses_gone)
        remove(self, before)

    def refuses_gone(self, before):
        if before == b"bye\n":
            raise PermissionError(13, "Permission denied")
        remove(self, before)

    before, remove = state(user.project), whole.HeldFile.remove
    monkeypatch.setattr(whole.HeldFile, "remove", fails_the_second_time)
    session = start(call("apply_patch", input=wrapped(EVERY_KIND)), "Failed.", yes=True)
    assert not asyncio.run(session.aturn("Go.")).changes
    assert state(user.project) == before


def test_what_the_user_saved_after_the_question_is_not_deleted(user, start):
    session = start(call("apply_patch", input=wrapped(EVERY_KIND)), "Failed.")
    session.turn("Go.")
    user.write("gone.txt", "new work\n")
    before = state(user.project)
    asyncio.run(session.adecide(Allow()))
    assert state(user.project) == before


@pytest.mark.parametrize("name", ["apply_patch", "shell"])
@pytest.mark.parametrize(
    "flags, outcome",
    [
        ({"permissions": {"allow": ["edit"]}}, None),
        ({"permissions": {"allow": ["edit(a.txt)"]}}, "needs approval"),
        ({"yes": True, "permissions": {"ask": ["edit(bin/**)"]}}, "needs approval"),
        *(
            ({"yes": True, "permissions": {"deny": [rule]}}, "Refused")
            for rule in ("edit", "write", "apply_patch")
        ),
        ({"yes": True, "permissions": {"deny": ["edit(gone.txt)"]}}, "denied"),
        ({"plan": True}, "plan mode"),
    ],
)
def test_rules_for_edits_bind_a_patch(user, start, name, flags, outcome):
    patch = wrapped(EVERY_KIND)
    arguments = {"command": f"apply_patch <<E\n{patch}\nE"} if name == "shell" else {"input": patch}
    result = start(**flags).toolbox.run(name, arguments)
    assert (outcome or "Deleted gone.txt.") in result.text
    assert (user.project / "gone.txt").exists() == bool(outcome)


ADD = wrapped("*** Add File: n\n+$HOME it's")


@pytest.mark.parametrize(
    "command, path",
    [
        (f'applypatch << "PATCH"\n{ADD}\nPATCH', "n"),
        (f"cd old && apply_patch <<EOF\n{ADD}\nEOF", "old/n"),
        (f"cat <<'EOF' | apply_patch\n{ADD}\nEOF", "n"),
        (f"apply_patch <<'EOF'\n{ADD}\nEOF".replace("\n", "\r\n"), "n"),
        (shlex.join(["apply_patch", ADD]), "n"),
        (shlex.join(["bash", "-lc", f"apply_patch <<'EOF'\n{ADD}\nEOF"]), "n"),
    ],
    ids=range(6),
)
def test_the_ways_to_send_a_patch_as_a_command(user, command, path):
    user.write("old/x", "")
    driver = ScriptedDriver(call("shell", command=command), "Done.")
    Request(driver, tools=coding_tools(), auto_tools=True).run("Go.")
    assert (user.project / path).read_text() == "$HOME it's\n"


def test_other_commands_are_not_taken_for_a_patch(user, start):
    session = start(yes=True)
    mixed = session.toolbox.run("shell", {"command": f"apply_patch <<E\n{ADD}\nE\ntouch m"})
    assert mixed.is_error and "whole command" in mixed.text
    session.toolbox.run("shell", {"command": f"cat >doc <<'F'\napply_patch <<E\n{ADD}\nE\nF"})
    assert [path.name for path in user.project.glob("[dmn]*")] == ["doc"]


def test_a_stand_in_is_not_written_by_a_patch(user, start):
    read = call("read", path="long.txt")
    user.write("long.txt", "word " * 2000 + "\n")

    def copies(request):
        shown = request.messages[-1].text.partition("|")[2].rstrip("\n")
        return call("apply_patch", input=wrapped(f"*** Add File: long.txt\n+{shown}"))

    start(read, copies, "Refused.", yes=True).turn("Go.")
    assert (user.project / "long.txt").read_text() == "word " * 2000 + "\n"


def test_only_a_model_that_knows_it_is_offered_it(start):
    session = start()
    for patches in (False, True, False):
        session.provider = driver = ScriptedDriver("Hi.", profile=ModelProfile(patches=patches))
        session.turn("Hello.")
        assert ("apply_patch" in [tool.name for tool in driver.requests[0].tools]) == patches


def test_the_manuals_patch(user, start):
    user.write("greet.py", "def greet():\n    print('helo')\n")
    [patch] = blocks("docs/toolkit.md", "diff")
    assert not start(yes=True).toolbox.run("apply_patch", {"input": patch}).is_error
    assert "hello" in (user.project / "greet.py").read_text()


def test_several_edits_are_made_in_order_or_not_at_all(user, start):
    def edit(*edits, **more):
        return session.toolbox.run("edit", {"path": "a.txt", "edits": list(edits), **more})

    session, path = start(yes=True), user.project / "a.txt"
    path.write_bytes(b"one\r\ntwo two\r\n")
    failed = edit({"old": "one", "new": "1"}, {"old": "three", "new": "3"})
    assert "edit 2 of 2" in failed.text and path.read_bytes() == b"one\r\ntwo two\r\n"
    assert "either" in edit({"old": "one", "new": "1"}, old="two", new="2").text
    assert "missing new" in edit({"old": "one"}).text and "a list of" in edit("one").text
    assert "missing old, new" in edit().text
    every = {"old_string": "two", "new_string": "2", "replace_all": True}
    assert not edit({"old": "one", "new": "1\nx"}, {"old": "x", "new": "y"}, every, old="").is_error
    assert path.read_bytes() == b"1\r\ny\r\n2 2\r\n"
    session.toolbox.run("MultiEdit", {"file_path": "a.txt", "edits": '[{"old":"y","new":"z"}]'})
    assert b"z" in path.read_bytes()


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("more", [{}, {"reasoning": "Hm."}], ids=["plain", "reasoning"])
def test_on_responses_it_is_a_custom_tool_there_and_back(user, serve, streaming, more):
    calls = [{"name": "apply_patch", "input": ADD}, {"name": "read", "arguments": {"path": "n"}}]
    server = serve({"tool_calls": calls, **more}, {"text": "Done."}, {"text": "Still."})
    driver = OpenAIResponses(base_url=f"{server.url}/v1", streaming=streaming)
    with Coder(driver=driver, model="gpt-5.5", yes=True) as coder:
        assert coder.run("Go.").changes
    with Coder(driver=driver, model="gpt-4.1", latest=True) as coder:
        coder.run("And?")
    first, second, other = (request.body for request in server.requests)
    [offered] = [tool for tool in first["tools"] if tool["name"] == "apply_patch"]
    assert offered["format"]["syntax"] == "lark" and server.requests[0].size < 5_500
    kinds = ["custom_tool_call", "function_call", "custom_tool_call_output", "function_call_output"]
    assert [item["type"] for item in second["input"][-4:]] == kinds
    assert second["input"][-4]["input"] == ADD
    assert "custom" not in str(other)


def test_a_move_shows_both_names_and_only_what_changes(user, model):
    user.write("old.txt", "".join(f"line {number}\n" for number in range(99)))
    patch = wrapped("*** Update File: old.txt\n*** Move to: new.txt\n-line 50\n+fifty")
    server = model(scripted_call("apply_patch", input=patch), say("Done."))
    shown = user.run(input="Go.\ny\n").stdout
    assert all(text in shown for text in ("--- a/old.txt", "+++ b/new.txt", "-line 50", "+fifty"))
    assert "line 90" not in shown and "Moved old.txt to new.txt." in str(server.requests[1].body)


def test_a_move_onto_a_deleted_file_keeps_its_mode_and_hides_nothing(user, start):
    body = "*** Delete File: a.txt\n*** Update File: old/b.sh\n*** Move to: a.txt\n+x"
    before = state(user.project)
    assert apply(start(yes=True), f"{body}\n*** Add File: gone.txt/below\n+x").is_error
    assert state(user.project) == before
    session = start(call("apply_patch", input=wrapped(body)), "Done.")
    assert "-one\n" in asyncio.run(session.aturn("Go.")).waiting[0].preview
    asyncio.run(session.adecide(Allow()))
    assert (user.project / "a.txt").stat().st_mode & 0o777 == 0o775
    session.undo()
    assert state(user.project) == before


def test_lines_that_do_not_go_below_their_anchor_are_told_of(start):
    session = start(yes=True)
    assert "END of the file" in apply(session, "*** Update File: a.txt\n@@ one\n+x").text
    assert apply(session, "*** Update File: a.txt\n@@\n+y").text == "Updated a.txt."


@pytest.mark.parametrize("guard", ["hook", "removal"])
def test_a_patch_does_not_go_around_a_plugins_guard(user, start, guard):
    session = start(yes=True)
    if guard == "hook":
        session.toolbox.before(lambda call: None, tool="write")
    else:
        session.toolbox.remove("edit")
    calls = [call("apply_patch", input=ADD), call("shell", command=f"apply_patch <<E\n{ADD}\nE")]
    session.provider = driver = ScriptedDriver(calls, "No.", profile=ModelProfile(patches=True))
    session.turn("Go.")
    assert "apply_patch" not in [tool.name for tool in driver.requests[0].tools]
    assert not (user.project / "n").exists()
