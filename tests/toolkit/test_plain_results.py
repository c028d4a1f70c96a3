"""Results as a person at a terminal would see them: no escape codes, and names as they look."""

import os
import random

import pytest

from elelem import Session
from elelem.base.terminal_codes import PlainStream, plain
from elelem.host.host import Host

CODES = {
    "\x1b[1;31mred\x1b[0m\x1b(B\n": "red\n",
    "\x1b]8;;http://x\x1b\\link\x1b]8;;\x07\n": "link\n",
    "\r 10% #\r 50% ##\r100% ###\r\n": "100% ###\n",
    "got 1\x1b[2K\x1b[1Ggot 2\r     \rDone\n": "got 2\nDone\n",
    "no file a\r: failed\n": "no file a\n: failed\n",
    "kept\r\n": "kept\r\n",
    "\x1b]never ended\n": "never ended\n",
}
ON_DISK = "caf\u0065\u0301\u00a0x/at 1\u202fPM.txt"
TYPED = "caf\u00e9 x/at 1 PM.txt"


@pytest.fixture
def run():
    with Host(yes=True) as host, Session(host) as session:
        yield lambda name, **arguments: session.toolbox.run(name, arguments)


def test_codes_go_wherever_the_text_is_cut():
    text, wanted = "".join(CODES), "".join(CODES.values())
    assert plain(text) == wanted
    for seed in range(100):
        cuts = sorted(random.Random(seed).sample(range(len(text)), seed % 40))
        stream = PlainStream()
        pieces = [stream.feed(text[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert "".join(pieces) + stream.flush() == wanted


def test_a_code_that_has_only_begun_waits():
    stream = PlainStream()
    pieces = [stream.feed("a" * 10**5 + "\x1b[3"), stream.flush(), stream.feed("1mb\n")]
    assert pieces == ["a" * 10**5, "", "b\n"]


def test_a_progress_bar_of_any_length_leaves_its_last_state():
    stream = PlainStream()
    pieces = [stream.feed(f"{number}% {'#' * 900}\r") for number in range(300)]
    assert "".join(pieces) + stream.feed("\n") == f"299% {'#' * 900}\n"


def test_the_end_of_a_huge_output_is_plain_too(run, monkeypatch):
    monkeypatch.setattr("elelem.workspace.processes.MAX_CHARACTERS", 50_000)
    text = run("shell", command="seq -f $'\\e[31m%g\\e[0m' 99999").text
    assert "\x1b" not in text and "".join(f"\n{n}" for n in range(97_000, 100_000)) in text


def test_a_command_loses_its_codes_and_a_file_keeps_them(user, run):
    user.write("log", "\x1b[31mred\x1b[0m")
    assert run("shell", command="cat log").text == "red"
    assert run("read", path="log").text == "1|\x1b[31mred\x1b[0m"


def test_every_file_tool_finds_a_name_that_looks_the_same(user, run):
    file = user.write(ON_DISK, "one\n")
    patch = f"*** Begin Patch\n*** Update File: {TYPED}\n-three\n+four\n*** End Patch"
    for result in (
        run("read", path=TYPED),
        run("read", path=ascii(ON_DISK)[1:-1]),
        run("search", pattern="one", path=TYPED),
        run("edit", path=TYPED, old="one", new="two"),
        run("write", path=TYPED, content="three\n"),
        run("apply_patch", input=patch),
        run("list", path="caf\u00e9 x"),
        run("cd", path="caf\u00e9 x"),
    ):
        assert not result.is_error and "U+00A0 no-break space" in result.text
    assert file.read_text() == "four\n"
    assert len(os.listdir(user.project)) == len(os.listdir(file.parent)) == 1


def test_several_look_alikes_and_near_misses_are_spelt_out(user, run):
    for name in ("a\u202fb", "a\u00a0b", "n\u043etes.txt"):
        user.write(name, "text")
    for result in (run("read", path="a b"), run("write", path="a b", content="")):
        assert result.is_error and r"'a\u202fb'" in result.text and r"'a\xa0b'" in result.text
    assert r"'n\u043etes.txt'" in run("read", path="notes.txt").text
    user.write("a b", "exact")
    assert run("read", path="a b").text == "1|exact"


@pytest.mark.parametrize("rule", ["a b", "a\u202fb"], ids=["as typed", "as on disk"])
def test_a_look_alike_is_no_way_around_a_rule(user, rule):
    user.write("~/.agents/elelem.toml", f'[permissions]\ndeny = ["read({rule})"]')
    user.write("a\u202fb", "hidden")
    with Host(yes=True) as host, Session(host) as session:
        assert session.toolbox.run("read", {"path": "a b"}).is_error
