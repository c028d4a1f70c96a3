"""A command on trial either only looks, and its result stands, or has changed nothing."""

import asyncio
import os
import socket
import sys

import pytest

from elelem.workspace.sandbox import landlock, listener
from support.shells import LINUX_BACKENDS, count_running, python, site_fixture, sleeper

site = site_fixture(LINUX_BACKENDS)


@pytest.fixture(autouse=True)
def where_calls_can_be_paused():
    if problem := listener.obstacle():
        pytest.skip(problem)


def look(site, command, timeout=60):
    return asyncio.run(site.shell.look(command, timeout=timeout))


def state(folder):
    found = {path: path.lstat() for path in folder.rglob("*")}
    return {path: (each.st_mode, each.st_size, each.st_ctime_ns) for path, each in found.items()}


def test_commands_that_look_give_their_results(site):
    site.make_repository()
    site.write("module.py", "print('imported')")
    os.utime(site.root / "tracked", (1, 1))  # git would like to refresh its index
    before = state(site.root)
    for command, shown in {
        "git status --short && git diff && git log --oneline": "?? module.py",
        "ls -l; cat <<EOF\nhere\nEOF": "here",
        "sort tracked > $TMPDIR/sorted; cat $TMPDIR/sorted 2>/dev/null": "one",
        "mkdir -p .git; rm -f absent; test -w tracked && echo writable": "writable",
        python("import module"): "imported",
    }.items():
        result = look(site, command)
        assert result and result.ok and shown in result.output and not result.notes, command
    assert look(site, "grep absent tracked").status == 1
    assert state(site.root) == before


@pytest.mark.parametrize(
    "commands",
    [
        ["echo x >> tracked", "git add -A", "chmod +x tracked"],
        pytest.param(
            [
                *("rm tracked", "mv tracked $TMPDIR", "mkdir new", "ln -s a b", "touch -c tracked"),
                *("ln -s $PWD/tracked $TMPDIR/link; echo x > $TMPDIR/link", "rm -r __pycache__"),
                *("test -w tracked && echo x > tracked", "git commit --allow-empty -m x"),
                *("git branch other", "git config a.b c", "ln tracked $TMPDIR/hard"),
                python("import os; os.utime('tracked')"),
                python("import os; os.setxattr('tracked', 'user.a', b'b')"),
                python("import os; os.chown('tracked', -1, os.getgid())"),
                python("import socket; socket.create_server(('127.0.0.1', 0))"),
            ],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_change_is_noticed_even_if_its_error_is_swallowed(site, commands):
    site.make_repository()
    site.write("__pycache__/a.pyc")
    before = state(site.root)
    for command in commands:
        assert look(site, f"({command}) 2>/dev/null; true") is None, command
    assert state(site.root) == before


def test_a_granted_folder_is_read_only_too(site):
    site.open(workspace={"extra_dirs": [site.outside]}, network=True)
    assert look(site, f"ls {site.outside}").ok
    assert look(site, f"touch {site.outside}/x || true") is None
    assert not list(site.outside.iterdir())


def test_no_server_is_reached_even_with_the_network_granted(site):
    site.open(network=True)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for kind in ("tcp", "udp"):
            place = f"/dev/{kind}/127.0.0.1/{server.getsockname()[1]}"
            assert look(site, f"(echo x > {place}) 2>/dev/null; true") is None
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_stopped_command_can_run_again_from_its_start(site):
    command = "mkdir $TMPDIR/d && echo a >> $TMPDIR/d/log && cp $TMPDIR/d/log out"
    assert look(site, command) is None
    site.out(command)
    assert (site.root / "out").read_text() == "a\n"
    assert look(site, "rm $TMPDIR/d/log") is None and (site.shell.tmp / "d/log").exists()


@pytest.mark.slow
def test_nothing_outlives_a_trial_and_none_disturbs_what_runs(site, monkeypatch):
    left, kept = sleeper(), sleeper()
    assert look(site, f"{left} &") is None and count_running(left) == 0
    assert look(site, left, timeout=0.2).timed_out and count_running(left) == 0
    site.out(f"{kept} >/dev/null & echo $! > pid")
    assert look(site, "kill $(cat pid)") is None and look(site, "ls").ok
    site.shell.close()
    monkeypatch.setattr(landlock, "SIGNAL_ABI", 1000)  # a kernel that does not scope signals
    site.out(f"{kept} >/dev/null & echo $! > pid")
    look(site, python("import os; os.kill(int(open('pid').read()), 9)"))
    assert count_running(kept) == 1


@pytest.mark.slow
def test_pytest_runs_unasked_and_remembers_what_failed(site):
    site.write("test_a.py", "def test_good(tmp_path): (tmp_path / 'a').write_text('')\n")
    site.write("test_b.py", "def test_bad(): assert False\n")
    site.write("pytest.ini", "[pytest]\nfilterwarnings = error\n")
    run, before = f"{sys.executable} -m pytest -q", state(site.root)
    assert "1 failed, 1 passed in" in look(site, run).output
    assert "1 failed in" in look(site, f"{run} --lf").output
    assert "1 failed, 1 passed in" in look(site, f"{run} -p no:cacheprovider").output
    assert look(site, python("import py_compile; py_compile.compile('test_a.py')")) is None
    assert state(site.root) == before


def test_where_calls_cannot_be_paused_nothing_runs(site, monkeypatch):
    monkeypatch.setattr(listener, "obstacle", lambda trial=True: "not here")
    assert look(site, "echo x > $TMPDIR/ran") is None and not (site.shell.tmp / "ran").exists()
    assert asyncio.run(site.open(sandbox=False).look("ls", timeout=60)) is None
