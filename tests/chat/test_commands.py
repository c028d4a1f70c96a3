"""The slash commands, each in the real terminal."""

import json
import re

import pytest

from support.agent import call, results, say, sent

NAMES = "help exit clear reload context tools provider model effort compact init plan diff undo"


@pytest.mark.slow
def test_commands_that_inspect_and_switch(chat, model, user):
    server = model(say("First reply.", usage=[1000, 100]), say("Next reply.", repeat=2))
    terminal = chat("--model", "gpt-5", lines=100, priced=True)
    terminal.ask("/help", "Ctrl-G")
    for name in [*NAMES.split(), "resume", "cost"]:
        assert re.search(rf"^/{name} +\S", terminal.text, re.MULTILINE)
    terminal.ask("hello", "First reply.")
    terminal.ask("/cost", "$0.002")
    terminal.ask("/context", "of 400,000 tokens")
    assert re.search(r"2 +user +hello\n3 +assistant +First reply.", terminal.text)
    terminal.ask("/context 3", '"text": "First reply."')
    terminal.ask("/context 4", "a number from 1 to 3")
    terminal.ask("/tools", "interview")
    terminal.ask("/tools BASH", '"command": {')
    terminal.ask("/tools nope", "there is no tool")
    terminal.ask("/effort loud", "takes one of")
    terminal.ask("/model", "Using gpt-5 on openai.")
    terminal.ask("/model other-model", "Using other-model on openai.")
    terminal.ask("/usr/bin is not a command", "Next reply.")
    assert server.requests[-1].body["model"] == "other-model" and len(sent(server)) == 4
    terminal.ask("/cost", "no listed price")
    terminal.ask("/provider", "* ")
    terminal.ask("/provider nowhere", "there is no provider")
    terminal.ask("/provider stub", "on stub.")
    terminal.ask("/provider openai-chat gpt-5", "Using gpt-5 on openai-chat.")
    terminal.ask("/clear", "Started a new conversation")
    terminal.ask("fresh", "Next reply.")
    assert len(sent(server)) == 2


@pytest.mark.slow
def test_commands_that_change_things(chat, model, user):
    user.write("a.txt", "old\n")
    edit = call("edit", path="a.txt", old="old", new="new")
    server = model(
        *(edit, say("Only planned.")),
        *(edit, say("Edited.")),
        *(call("write", path="AGENTS.md", content="Run make.\n"), say("Wrote the guide.")),
        say("A summary of it all."),
        say("Last reply."),
    )
    terminal = chat("--yes", lines=100)
    terminal.ask("/plan try it", "Only planned.")
    terminal.wait_for("plan mode ·")
    assert sent(server)[1]["content"] == "try it"
    assert "plan mode" in results(server)[0]
    terminal.ask("/plan off", "Plan mode is off")
    terminal.ask("change it", "Edited.")
    terminal.ask("/diff", "+++ b/a.txt")
    assert terminal.cell("+new").fg == "green"
    terminal.send("/undo")
    terminal.until(lambda: terminal.line == "> change it")
    assert (user.project / "a.txt").read_text() == "old\n" and "restored  a.txt" in terminal.text
    terminal.press("\x15")
    terminal.ask("/init", "Wrote the guide.")
    terminal.ask("/compact the plan", "Compacted")
    assert "try it" in json.dumps(sent(server)) and "change it" not in json.dumps(sent(server))

    user.write("~/.agents/plugins/late.py", "def register(registry):\n    1 / 0\n")
    terminal.ask("/reload", "Reloaded")
    assert "ZeroDivisionError" in terminal.text
    user.write(
        "~/.agents/plugins/late.py",
        "def register(registry):\n    registry.setup('late', lambda s: s.commands.register(\n"
        "        'late', lambda _: s.output.say('hello, ' + s.input.ask('Name?'))))\n",
    )
    terminal.ask("/reload", "Reloaded")
    terminal.send("/late")
    terminal.answer("world")
    terminal.wait_for("hello, world")
    terminal.ask("go on", "Last reply.")
    assert "Run make." in sent(server)[0]["content"]
    assert "A summary of it all." in json.dumps(sent(server))
    for prompt in ("go on", "/init"):
        terminal.send("/undo")
        terminal.until(lambda prompt=prompt: terminal.line == f"> {prompt}")
        assert (user.project / "AGENTS.md").exists() == (prompt == "go on")
        terminal.press("\x15")
        terminal.ready()


def test_the_users_own_command_is_unconfined_and_the_model_sees_it_without_keys(model, user):
    server = model(say())
    lines = [
        "!echo made > ~/outside; echo key=$OPENAI_API_KEY; exit 4",
        "!!echo private-$((1+1))",
        "!sleep 1 &",
        "!",
        "what happened?",
    ]
    result = user.run(input="\n".join(lines))
    assert (user.home / "outside").exists()
    assert "exit status 4" in result.stdout and "private-2" in result.stdout
    assert "give a command" in result.stdout
    told = json.dumps(sent(server))
    assert "key=[redacted]" in told and "status 4" in told and "private" not in told


def test_attachments_keep_to_what_the_user_named(model, user):
    user.write("notes.txt", "a note\n")
    user.write(".env", "TOP=secret-value\n")
    user.write("docs/page.md", "")
    user.write("~/outside.txt", "named outright\n")
    (user.project / "link").symlink_to(user.write("~/linked.txt", "behind a link\n"))
    server = model(say())
    result = user.run(
        input="See (@notes.txt), @docs, @~/outside.txt @.env @link a@docs @property\n"
    )
    told = json.dumps(sent(server)[-1])
    assert "a note" in told and "page.md" in told and "named outright" in told
    assert "secret-value" not in told and "behind a link" not in told
    assert result.stdout.count("Attached") == 3 and result.stdout.count("Did not attach") == 2


def test_rewind_picks_a_prompt_by_arrows_or_by_typing(chat, model, user):
    model(*(each for n in "abc" for each in (call("write", path=n, content=n), say(f"Made {n}."))))
    terminal = chat("--yes")
    for name, prompt in zip("abc", ("the apple", "the berry", "the cherry"), strict=True):
        terminal.ask(prompt, f"Made {name}.")
    terminal.send("/rewind")
    terminal.wait_for("› 3  1 file  the cherry")
    terminal.type("appl")
    terminal.wait_for("› 1  1 file  the apple")
    terminal.press("\x1b")
    terminal.ready()
    terminal.send("/rewind")
    terminal.wait_for("› 3")
    terminal.press("\x1b[A")
    terminal.wait_for("› 2")
    terminal.press("\r")
    terminal.wait_for('Restore what, to before "the berry"?')
    for row, scope in ((3, "conversation"), (2, "files"), (1, "both")):
        terminal.press(f"\x15{scope}")
        terminal.wait_for(f"› {row}  {scope}:")
    terminal.press("\r")
    terminal.until(lambda: terminal.line == "> the berry")
    assert [path.name for path in user.project.iterdir()] == ["a"]


def test_piped_chat_rewinds_by_arguments_or_by_numbers(model, user):
    model(call("write", path="a", content="1"), say(), call("write", path="b", content="2"), say())
    lines = ["one", "two", "/rewind 2 files", "/redo", "/rewind", "1", "3", "/diff --all --stat"]
    shown = user.run("--yes", input="\n".join(lines)).stdout
    assert 'Undid "two": its files only.\n  removed  b\n' in shown and 'Redid "two"' in shown
    assert 'Undid "one": its messages only.' in shown and "2 files changed" in shown
