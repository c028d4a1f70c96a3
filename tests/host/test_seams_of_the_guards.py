"""Where two guards meet, neither opens a way round the other."""

import asyncio
import errno
import os
from types import SimpleNamespace

import pytest

from elelem.base import secrets
from elelem.engine.messages import ToolCall
from elelem.host.io import approval
from elelem.host.rules import Rule
from elelem.host.turn.tool_calls import _context_outside_a_run
from elelem.testing import call
from elelem.workspace.network.indexes import UserIndexes
from elelem.workspace.sandbox import listener
from elelem.workspace.sandbox.write_gate import WriteGate
from elelem.workspace.secret_files import secrets_of
from elelem.workspace.shell import Grant
from support.shells import DECOY, LINUX_BACKENDS, eventually, python, site_fixture, without_pausing

site = site_fixture(LINUX_BACKENDS)
needs_pausing = pytest.mark.skipif(not listener.can_pause(), reason="calls cannot be paused here")


@needs_pausing
def test_a_fault_in_a_handler_fails_one_call_and_not_the_jail(site, monkeypatch):
    handle = WriteGate.handle

    def faulty(gate, call):
        if any(path.endswith(b"/odd") for path in call.paths_to_change):
            raise IndexError
        return handle(gate, call)

    monkeypatch.setattr(WriteGate, "handle", faulty)
    result = site.run("touch odd")
    assert os.strerror(errno.EIO) in result.output and "IndexError" in result.describe()
    assert site.out("touch even; ls") == "even"


@needs_pausing
def test_a_look_gets_no_variable_that_commands_are_denied(site, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", f"--db=postgres://me:{DECOY}@db")
    assert DECOY not in asyncio.run(site.shell.look("env", timeout=60)).output


def test_a_planted_hook_is_taken_away_before_an_unconfined_command(site):
    with without_pausing():
        site.start("until [ -e go ]; do sleep 0.01; done; echo planted > .mcp.json; touch done")
        site.write("go")
        eventually((site.root / "done").exists)
        result = site.run("cat .mcp.json", grant=Grant(unconfined=True))
    assert "planted" not in result.output and "undone" in result.describe()


@needs_pausing
def test_two_looks_with_one_id_both_stay_looks(user, agent):
    """As those of two sub-agents may have, whose server numbers its calls."""
    arguments = {"command": '[ -n "$RUFF_CACHE_DIR" ] || touch changed'}
    calls = agent()._tool_calls
    same = ToolCall("call_0", "shell", arguments)

    async def both():
        for _ in range(2):
            await calls.review(same)
        return [await calls._execute(_context_outside_a_run(same)) for _ in range(2)]

    assert not any(result.is_error for result in asyncio.run(both()))
    assert not (user.project / "changed").exists()


@pytest.mark.parametrize("password", ["it's-" + DECOY, "a/" + DECOY, "1a/" + DECOY])
def test_no_password_of_an_index_is_given_back_to_commands(tmp_path, password):
    environ = {
        "HOME": str(tmp_path),
        "PIP_INDEX_URL": f"https://me:{password}@pip.test/simple",
        "GOPROXY": "https://go.test:8443/a@b,direct",
    }
    variables = UserIndexes(environ).copy_to(str(tmp_path))
    assert variables["PIP_INDEX_URL"] == "https://pip.test/simple"
    assert variables["GOPROXY"] == environ["GOPROXY"]


def test_a_flood_of_key_shapes_does_not_crowd_out_a_files_secret(monkeypatch):
    monkeypatch.setattr(secrets, "MAX_LEARNT", 10)
    secrets.learn_by_shape(" ".join(f"a://me:flood-number-{n}@host" for n in range(20)))
    secrets.learn({"KEY in .env": DECOY})
    assert secrets.Redactor({})(DECOY) == secrets.BLANK


def test_long_runs_in_a_projects_files_are_read_in_one_pass():
    """Each of these would take minutes if it were read again from every character."""
    spaces, letters = " " * 1_000_000, "a" * 7_999
    assert not secrets_of(f"a=x{spaces}y", is_denied=True)
    assert not secrets_of(f"KEY_X={letters}\n" * 100, is_denied=True)
    for pattern in (f"a{spaces}b", "a" + "," * 300_000, f"a){spaces}b"):
        assert Rule.parse(f"read({pattern})").pattern == pattern
    with pytest.raises(ValueError, match="not a rule"):
        Rule.parse(f"read{spaces}b")


def test_a_diffs_header_that_never_ends_is_read_in_one_pass(agent):
    text = "diff --git a/" + "x b/" * 100_000
    assert agent()._resources.secrets(text) == text


@needs_pausing
def test_git_gets_no_leave_to_write_protected_paths_where_nothing_is_repaired(site):
    site.make_repository()
    site.write(".claude/settings.json", "{}")
    site.user_runs(
        "git add -f .claude && git commit -qm a && git rm -qr .claude && git commit -qm b"
    )
    with site.shell.apart("server", env=dict(os.environ), lasting=True) as lasting:
        asyncio.run(lasting.run("git checkout HEAD~ -- .claude", timeout=60))
    assert not (site.root / ".claude/settings.json").exists()


def test_new_rules_do_not_excuse_what_was_planted_under_the_old(site):
    with without_pausing():
        site.start("until [ -e go ]; do sleep 0.01; done; echo planted > .mcp.json; touch done")
        site.write("go")
        eventually((site.root / "done").exists)
        site.shell.workspace.write_denied = ("other",)
        assert "undone" in site.run("true").describe()
    assert not (site.root / ".mcp.json").exists()


def test_credentials_that_an_unconfined_command_prints_are_blanked(user, agent):
    key = "wJ4lrXUtnFEMI1K7MDENGbPxRfi"
    user.write("~/.aws/credentials", f"aws_secret_access_key = {key}\n")
    session = agent(call("shell", command="cat ~/.aws/credentials", unconfined="deploy"), "Done.")

    async def approve(question):
        return approval("y")

    session.approver = approve
    session.turn("go")
    sent = repr(session.provider.requests[-1])
    assert "aws_secret_access_key = [redacted]" in sent and key not in sent


@needs_pausing
def test_putting_back_a_checkout_makes_no_readable_copy_of_a_moved_secret(site):
    site.make_repository()
    site.write(".env")
    site.write("a/.env")
    site.open(observer=SimpleNamespace(before_write=lambda act, paths: None))
    like_git = python(
        "import contextlib, ctypes, os\n"
        "ctypes.CDLL(None).prctl(15, b'git')\n"
        "if os.fork(): os.wait(); os._exit(0)\n"
        "os.rename('a', 'b')\n"
        "with contextlib.suppress(OSError): open('b/.env', 'a')\n"
        "os.rename('b', 'c')\n"
        "open('.env', 'a')"
    )
    result = site.run(f"{like_git}; cat b/.env c/.env")
    assert "stopped git" in result.describe() and DECOY not in result.output
