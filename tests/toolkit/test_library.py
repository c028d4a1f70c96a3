import gc
import json
import os
import re

import pytest

from elelem import ModelProfile, Request, coding_tools
from elelem.errors import InvalidRequest
from elelem.testing import ScriptedDriver, call
from support.docs import ROOT, blocks


def results(tools, *calls):
    driver = ScriptedDriver(list(calls), "done", profile=ModelProfile())
    response = Request(driver, model="m", tools=tools, auto_tools=True).run("go")
    return [message for message in response.messages if message.role == "tool"]


def test_a_relative_state_folder_does_not_expose_the_real_one(user, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", "state")
    saved = user.write("~/.local/state/elelem/state.db", "conversations")
    [result] = results(coding_tools(user.home), call("read", path=str(saved)))
    assert result.is_error and "elelem's state" in result.text


def test_the_manuals_example_runs(user):
    [example] = blocks("docs/toolkit.md")
    exec(example, {})
    assert (user.project / "greet.py").read_text() == "print('hello')\n"


def test_the_tools_have_their_signatures_and_stay_small():
    tools = coding_tools()
    assert {tool.name: " ".join(tool.schema["properties"]) for tool in tools} == {
        "read": "path offset limit",
        "write": "path content",
        "edit": "path old new all edits",
        "list": "path",
        "search": "pattern path glob",
        "cd": "path",
        "shell": "command timeout background",
        "git": "args",
    }
    functions = [
        {"name": t.name, "description": t.description, "parameters": t.schema} for t in tools
    ]
    wire = [{"type": "function", "function": function} for function in functions]
    assert len(json.dumps(wire, separators=(",", ":"))) < 2_400


def test_the_manual_lists_every_other_name():
    table = (ROOT / "docs/toolkit.md").read_text().partition("## Other names")[2]
    rows = re.findall(r"(?m)^\| `(\w+)` \| (.*) \|$", table)
    listed = {name: re.findall(r"\w+", others.lower()) for name, others in rows}
    assert listed == {tool.name: list(tool.aliases) for tool in coding_tools()}


def test_the_calls_of_one_reply_see_each_others_work(user):
    user.write("sub/f", "".join(f"line {number}.\n" for number in range(1, 101)))
    found = results(
        coding_tools(user.project),
        call("CHANGE_DIRECTORY", path="sub"),
        call("Edit_File", filepath="f", old_str="line 50.", new_str="fifty\nmore"),
        call("edit", filePath="f", oldString="line 75.", newString="seventy-five"),
        call("open", path="f", offset="76", limit=1.0),
        call("execute", command="grep -n fifty f", description="Look", timeout=None),
        call("GLOB", pattern="f*"),
    )
    assert [message.text.split("\n")[0] for message in found[3:]] == [
        "76|seventy-five",
        "50:fifty",
        "sub/f",
    ]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (call("read"), "missing path. Call read(path, offset?, limit?)."),
        (call("read", path="a", filepath="b"), "path is given twice"),
        (call("read", path="a", offset="nan"), "offset must be"),
        (call("read", path="a", offset=-1), "from 1"),
        (call("read", path="a\0"), "not a path"),
        (call("write", path="a", content=["a line"]), "content must be of type string"),
        (call("write", path="a", content="", append=True), "no argument 'append'"),
        (call("edit", path="a", new="b"), "missing old"),
        (call("git", args=[]), "args is empty"),
        (call("git", args="log 'a"), "a list of strings"),
        (call("shell", command=" "), "blank"),
        (call("shell", command="ls", timeout="inf"), "timeout must be"),
        (call("shell", command="output %7"), "no background command 7"),
    ],
)
def test_a_bad_call_is_told_what_is_wrong(user, bad, message):
    [result] = results(coding_tools(), bad)
    assert result.is_error and message in result.text
    assert not list(user.project.iterdir())


def test_the_tools_are_confined(user):
    user.write("notes/private", "hidden text")
    user.write("~/outside", "hidden text")
    found = results(
        coding_tools(read_denied=["private"], forbidden=["git push"]),
        call("read", path="~/outside"),
        call("read", path="notes/private"),
        call("search", pattern="hidden text"),
        call("shell", command="cat notes/private; echo x > ~/outside"),
        call("git", args=["-C", ".", "push"]),
    )
    assert not any("hidden text" in message.text for message in found)
    assert "forbidden" in found[-1].text
    assert (user.home / "outside").read_text() == "hidden text"


def test_read_only_tools_change_nothing(user):
    found = results(
        coding_tools(read_only=True),
        call("write", path="a", content=""),
        call("shell", command="touch a"),
    )
    assert all(message.is_error for message in found)
    assert not list(user.project.iterdir())


def test_background_commands_end_when_the_tools_are_dropped(user):
    os.mkfifo(user.project / "held")
    tools = coding_tools()
    results(tools, call("shell", command="sleep 600 > held", background=True))
    with open(user.project / "held") as pipe:
        del tools
        gc.collect()
        assert pipe.read() == ""  # returns only once the writer is gone


def test_an_image_reaches_the_model(user):
    user.write("a.gif", b"GIF89a\1\0\1\0")
    [result] = results(coding_tools(), call("read", path="a.gif"))
    assert [(part.media_type, part.data) for part in result.parts] == [
        ("image/gif", b"GIF89a\1\0\1\0")
    ]


@pytest.mark.parametrize("options", [{"root": "absent"}, {"read_denied": "a"}, {"timeout": 0}])
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(InvalidRequest):
        coding_tools(**options)
