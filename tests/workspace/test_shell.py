import asyncio
import os
import random
import subprocess
import sys
import tracemalloc

import pytest

from elelem.workspace.errors import WorkspaceError
from elelem.workspace.processes import OUTPUT_LIMIT, BoundedOutput
from support.shells import LINUX_BACKENDS, count_running, eventually, site_fixture, sleeper

site = site_fixture([*LINUX_BACKENDS, "none"])


def test_gives_both_streams_in_order_and_the_status(site):
    result = site.run("echo one; echo two >&2; echo three > /dev/stderr; exit 3")
    assert (result.status, result.ok, result.output) == (3, False, "one\ntwo\nthree\n")
    assert result.describe() == "one\ntwo\nthree\n[Exit status 3.]"
    assert site.shell.backend == site.backend
    assert site.run("kill -9 $$").status == 137
    assert site.run("true").describe() == "(no output)"
    assert site.out(r"printf 'caf\303'; sleep 0.01; printf '\251 \377'") == "café \ufffd"
    assert site.out("yes | head -1") == "y"


def test_a_list_is_run_without_a_shell_in_the_current_folder(site):
    site.write("a b/file")
    site.shell.workspace.cwd = site.root / "a b"
    assert site.out(["echo", "$HOME; *"]) == "$HOME; *"
    assert site.out("ls; echo $PWD") == f"file\n{site.root}/a b"
    missing = site.run(["no-such-program"])
    assert missing.status == 127 and "no-such-program" in missing.output


def test_bad_commands_are_refused_and_the_shell_goes_on(site):
    for command, cause in [("a\0b", "NUL"), ("\ud800", "broken"), ([], "empty")]:
        with pytest.raises(WorkspaceError, match=cause):
            site.run(command)
    with pytest.raises(WorkspaceError, match="128 KiB"):
        site.run("#" * 200_000)
    with pytest.raises(WorkspaceError, match="no longer exists"):
        site.run("true", cwd=site.root / "gone")
    assert site.out("echo ok #" + "x" * 130_000) == "ok"


def test_returns_when_the_shell_exits_and_what_it_left_ends_on_close(site):
    nap = sleeper()
    assert site.out(f"{nap} & setsid {nap} & echo done") == "done"
    assert site.run("(while echo more; do sleep 0.01; : > beat; done) & echo done").ok
    for _ in range(2):  # it neither blocks nor dies of printing
        eventually((site.root / "beat").exists)
        (site.root / "beat").unlink()
    assert site.run("yes &").ok
    eventually(lambda: count_running(nap) == 2)
    site.shell.close()
    assert count_running(nap) == 0


def test_a_timeout_ends_all_that_the_command_started_and_nothing_else(site):
    earlier, nap = sleeper(), sleeper()
    site.out(f"{earlier} &")
    stubborn = f"trap '' TERM; echo hi; {nap} & setsid {nap} & set -m; {nap} & wait"
    result = site.run(stubborn, timeout=1)
    assert (result.status, result.timed_out, result.ok) == (None, True, False)
    assert result.describe() == "hi\n[Timed out after 1 s, and was stopped.]"
    eventually(lambda: count_running(nap) == 0)
    assert count_running(earlier) == 1


def test_cancelling_lets_the_command_clean_up_and_ends_it(site):
    nap, seen = sleeper(), []

    async def interrupt():
        command = f"trap 'echo bye; exit' TERM; {nap} & echo hi; wait"
        task = asyncio.create_task(site.shell.run(command, timeout=60, on_output=seen.append))
        while not seen:
            await asyncio.sleep(0.01)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(interrupt())
    assert "".join(seen).startswith("hi\n")
    eventually(lambda: count_running(nap) == 0)


def test_nothing_waits_for_a_person(site, monkeypatch):
    site.make_repository()
    for name in ("PAGER", "GIT_PAGER", "EDITOR", "VISUAL", "GIT_EDITOR"):
        monkeypatch.setenv(name, "sleep 600 #")
    assert site.out("cat") == ""
    assert not site.run("cat /dev/tty").ok
    assert site.out("git --paginate log --format=%s") == "one"
    assert "empty commit message" in site.run("git commit --allow-empty").output


def test_endless_output_keeps_its_start_and_end_in_bounded_memory(site):
    site.out("true")
    tracemalloc.start()
    result = site.run("printf start; head -c 50000000 /dev/zero; printf end")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.output.startswith("start") and result.output.endswith("end")
    assert f"{50_000_008 - OUTPUT_LIMIT:,} characters left out" in result.output
    assert peak < 5_000_000


def test_output_is_the_same_however_it_arrives():
    for seed in range(200):
        rng = random.Random(seed)
        pieces = ["".join(rng.choices("abé\n", k=rng.randrange(25))) for _ in range(seed % 7)]
        output, text = BoundedOutput(30), "".join(pieces)
        for piece in pieces:
            output.add(piece)
        gap = f"\n[... {len(text) - 30} characters left out ...]\n"
        assert str(output) == (text if len(text) <= 30 else text[:10] + gap + text[-20:])


def test_commands_run_side_by_side(site):
    async def both():
        waiting = site.shell.run("until [ -e go ]; do sleep 0.01; done; echo a", timeout=60)
        return await asyncio.gather(waiting, site.shell.run("touch go; echo b", timeout=60))

    assert [result.output for result in asyncio.run(both())] == ["a\n", "b\n"]


def test_background_output_is_read_once_and_stop_ends_the_command(site):
    nap = sleeper()
    number = site.start(f"echo ready; until [ -e go ]; do sleep 0.01; done; echo next; {nap}")
    assert eventually(lambda: site.shell.read(number).output) == "ready\n"
    assert site.shell.read(number).running and list(site.shell.background) == [number]
    site.write("go")
    eventually(lambda: count_running(nap))
    assert site.shell.stop(number).describe() == "next\n[Stopped.]"
    eventually(lambda: count_running(nap) == 0)

    short = site.start("echo bye; exit 2")
    eventually(lambda: not site.shell.background)
    assert site.shell.stop(short).describe() == "bye\n[Exit status 2.]"
    with pytest.raises(WorkspaceError, match="no background command 9"):
        site.shell.read(9)


def test_a_later_command_can_end_what_an_earlier_one_started(site):
    nap = sleeper()
    pid = site.out(f"{nap} & echo $!")
    eventually(lambda: count_running(nap))
    site.out(f"kill {pid}")
    eventually(lambda: count_running(nap) == 0)


def test_everything_ends_when_elelem_is_killed_and_its_scratch_is_swept(site):
    nap = sleeper()
    script = f"""
import asyncio
from elelem.workspace.paths import Workspace
from elelem.workspace.shell import Shell
shell = Shell(Workspace("."), sandbox={site.backend != "none"}, backend={site.backend!r})
asyncio.run(shell.run("echo $TMPDIR > scratch; (setsid {nap} &); {nap}", timeout=600))
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=site.root) as elelem:
        try:
            eventually(lambda: count_running(nap) == 2)
        finally:
            elelem.kill()
    eventually(lambda: count_running(nap) == 0)
    site.out("true")
    assert not os.path.exists((site.root / "scratch").read_text().strip())


def test_no_descriptor_is_left_open(site):
    before = set(os.listdir("/proc/self/fd"))
    site.out("true")
    site.start(sleeper())
    site.run(sleeper(), timeout=0.01)
    site.shell.close()
    eventually(lambda: set(os.listdir("/proc/self/fd")) <= before)


def test_keys_are_kept_from_commands_by_name_and_by_shape(site, monkeypatch):
    hidden = {
        "OPENAI_API_KEY": "a",
        "github_token": "b",
        "AWS_SECRET_ACCESS_KEY": "c",
        "PGPASSWORD": "d",
        "SSH_AUTH_SOCK": "e",
        "ODD": "sk-ant-0123456789abcdef",
        "DATABASE_URL": "postgres://me:decoy@db/x",
        "MY_PROVIDER": "plain-looking",
        "COPY": "x plain-looking x",
    }
    kept = {"GIT_AUTHOR_NAME": "A", "TOKENIZERS_PARALLELISM": "1", "KEYMAP": "us", "NPM_TOKEN": "t"}
    for name, value in (hidden | kept).items():
        monkeypatch.setenv(name, value)
    site.open(secret_names=["MY_PROVIDER"], passed_names=["NPM_TOKEN"])
    names = {line.partition("=")[0] for line in site.out("env").splitlines()}
    assert names & {*hidden, *kept} == set(kept)


def test_without_a_back_end_commands_are_refused(site):
    shell = site.open(sandbox=True, backend="chroot")
    assert (shell.backend, shell.confined) == ("none", False)
    with pytest.raises(WorkspaceError, match=r"chroot.*--no-sandbox"):
        site.run("touch x")
    with pytest.raises(WorkspaceError, match="or leave out --plan and pass --no-sandbox to run"):
        site.run("touch x", read_only=True)
    site.open(sandbox=False, backend="chroot")
    with pytest.raises(WorkspaceError, match="or leave out --plan to run"):
        site.run("touch x", read_only=True)
    assert not (site.root / "x").exists()


def test_finished_background_commands_hold_no_descriptors(site):
    site.run("true")
    before = len(os.listdir("/dev/fd"))
    for _ in range(5):
        site.start("true")
    eventually(lambda: not site.shell.background and len(os.listdir("/dev/fd")) <= before)
