import json
import os
import resource
import signal
import socket

import pytest

from support.agent import (
    call,
    calls,
    finish,
    one_line,
    processes_in,
    results,
    say,
    sent,
    wait_until,
)
from support.cli import run_script

BUG = "def add(a, b):\n    return a - b\n"
FIX = call("edit", path="calc.py", old="a - b", new="a + b")
CHECK = "python3 -B -c 'import calc; assert calc.add(2, 3) == 5'"


@pytest.mark.parametrize("provider", ["openai-chat", "openai-responses", "anthropic"])
def test_fixes_a_bug_on_each_protocol(user, model, provider):
    user.write("calc.py", BUG)
    server = model(call("read", path="calc.py"), FIX, say("Fixed it."))
    env = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "sk-ant-test-0123"}
    result = user.run(
        "ask", "-p", provider, "--model", "any", "--yes", "--check", CHECK, "fix", env=env
    )
    assert (result.returncode, result.stdout) == (0, "Fixed it.\n"), result.stderr
    assert "modified calc.py" in result.stderr and "\nproven: " in result.stderr
    assert "a + b" in (user.project / "calc.py").read_text()
    assert [path.name for path in user.project.iterdir()] == ["calc.py"]


def test_a_failed_check_goes_back_to_the_model(user, model):
    user.write("calc.py", BUG)
    server = model(say("All fixed!"), FIX, say("Now it is."))
    result = user.run("ask", "--yes", "--check", CHECK, "fix")
    assert (result.returncode, result.stdout) == (0, "Now it is.\n")
    assert "AssertionError" in sent(server, 1)[-1]["content"]


def test_a_false_claim_exits_4_and_the_report_tells_the_truth(user, model):
    user.write("calc.py", BUG)
    server = model(say("I fixed calc.py.", repeat=10))
    result = user.run("ask", "--yes", "--check", CHECK, "fix")
    assert result.returncode == 4
    assert len(server.requests) == 4
    assert "No files changed." in result.stderr and "\nfailed: " in result.stderr


def test_the_check_is_sandboxed(user, model):
    model(say(repeat=4))
    assert user.run("ask", "--yes", "--check", "echo x > ~/escaped", "go").stdout == "Done.\n"
    assert not (user.home / "escaped").exists()


def test_the_report_lists_what_a_command_changed(user, model):
    user.write("old.txt", "x")
    model(call("shell", command="rm old.txt; echo y > new.txt"), say("I changed nothing."))
    result = user.run("ask", "--yes", "go")
    assert "added    new.txt" in result.stderr and "deleted  old.txt" in result.stderr


def test_piped_input_joins_the_prompt_in_a_fence_it_cannot_close(user, model):
    server = model(say(repeat=2))
    user.run("ask", "explain", input="\ufeffa\r\n```\r\nb\r\n")
    assert sent(server)[-1]["content"] == "explain\n\n````\na\n```\nb\n````"
    user.run("ask", input="only this\n")
    assert sent(server)[-1]["content"] == "only this"


def test_two_dashes_end_the_flags(user, model):
    server = model(say())
    assert user.run("ask", "--", "--yes", "is a flag").returncode == 0
    assert sent(server)[-1]["content"] == "--yes is a flag"


def test_the_system_prompt_has_the_users_and_the_projects_instructions(user, model):
    user.write("~/.agents/AGENTS.md", "\ufeffUse tabs.\r\n")
    user.write("CLAUDE.md", "Old rules.")
    server = model(say(repeat=2))
    user.run("ask", "--system-prompt", "First.", "hi")
    system = sent(server)[0]["content"]
    assert system.startswith("First.") and "\nUse tabs.\n" in system and "Old rules." in system
    user.write("AGENTS.md", "New rules.")
    user.run("ask", "hi")
    assert "New rules.\n\nInstructions from CLAUDE.md:\nOld rules." in sent(server)[0]["content"]


def test_instructions_count_from_the_repository_root_down(user, model):
    user.write(".git/HEAD", "ref: refs/heads/main\n")
    user.write("AGENTS.md", "Top.")
    user.write("a/b/AGENTS.md", "Deep.")
    user.write("other/AGENTS.md", "Elsewhere.")
    server = model(say())
    user.run("ask", "hi", cwd=user.project / "a/b")
    system = sent(server)[0]["content"]
    assert system.index("Top.") < system.index("Deep.") and "Elsewhere." not in system


def test_instructions_cannot_be_a_link_to_a_secret(user, model):
    (user.project / "AGENTS.md").symlink_to(user.write("~/notes.txt", "decoy secret"))
    server = model(say())
    assert "was skipped" in user.run("ask", "hi").stderr
    assert "decoy" not in json.dumps(sent(server))


def test_control_codes_never_reach_the_terminal(user, model):
    model(calls(("shell", {"command": "touch \r\x1b[2K"}), text="\x1b[2J"), say("a\x1b]0;x\x07"))
    waiting, done = user.run("ask", "hi", text=False, input=b""), user.run("approve")
    assert b"touch \\r\\x1b[2K" in waiting.stderr and b"\x1b" not in waiting.stderr
    assert done.stdout == "a\\x1b]0;x\\x07\n"


def test_json_gives_one_event_a_line(user, model):
    model(call("write", path="a", content="x"), say("Wrote it."))
    result = user.run("ask", "--yes", "--json", "go")
    events = [json.loads(line) for line in result.stdout.splitlines()]
    kinds = [event["type"] for event in events]
    assert kinds[0] == "turn_started" and kinds.index("tool_started") < kinds.index("tool_finished")
    assert events[-1]["result"]["text"] == "Wrote it."
    assert events[-1]["result"]["changes"] == [{"path": "a", "kind": "added"}]


def test_a_reply_that_breaks_off_is_asked_again_and_kept_once(user, model):
    server = model(say("Half and whole.", chunk=4, cut_after=2), say("Half and whole."), say())
    assert user.run("ask", "hi").stdout == "Half and whole.\n"
    user.run("ask", "-c", "more")
    assert [m["content"] for m in sent(server)[1:]] == ["hi", "Half and whole.", "more"]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["ask", "  "], 2, "the prompt is empty"),
        (["ask", "-p", "nope", "hi"], 1, "no provider 'nope'"),
        (["ask", "-p", "anthropic", "hi"], 1, "ANTHROPIC_API_KEY"),
        (["ask", "--max-rounds", "0", "hi"], 2, "--max-rounds"),
        (["ask", "--bogus", "hi"], 2, "--bogus"),
        (["ask", "--add-dir", "missing", "hi"], 2, "missing is not a folder"),
        (["ask", "--check", "", "hi"], 2, "--check needs a command"),
        (["ask", "-c", "hi"], 1, "no conversation yet"),
        (["ask", "--resume", "zzz", "hi"], 1, "no conversation named 'zzz'"),
        (["ask", "--plugin", "gone.py", "hi"], 1, "no plugin file gone.py"),
        (["aks", "hi"], 2, "did you mean `elelem ask`"),
        (["approve"], 1, "no conversation yet"),
        (["undo"], 1, "nothing to undo"),
    ],
)
def test_bad_input_gets_one_line(user, arguments, status, words):
    assert words in one_line(user.run(*arguments), status)


def test_a_wrong_key_is_named_but_not_shown(user, model):
    server = model({"status": 401, "message": "Incorrect API key: sk-test-key-0123"})
    line = one_line(user.run("ask", "hi"))
    assert "key" in line and "sk-test-key-0123" not in line and len(server.requests) == 1


def test_an_unreachable_server_is_named(user):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        env = {"OPENAI_BASE_URL": f"http://{address}/v1", "OPENAI_API_KEY": "k"}
        assert address in one_line(user.run("ask", "hi", env=env))


def test_an_empty_reply_fails(user, model):
    model(say("", repeat=4))
    done = user.run("ask", "hi")
    assert done.returncode == 1 and "Stopped: the model gave an empty reply" in done.stderr


def test_a_full_disk_is_named_and_nothing_is_lost(user, model):
    model(say("First."), say("x" * 400_000), say("Again."))
    user.run("ask", "hi")

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    done = user.run("ask", "-c", "more", preexec_fn=fill_disk)
    assert (done.returncode, done.stdout) == (0, "x" * 400_000 + "\n")
    assert done.stderr.count("Not saved: the last message") == 1 and "disk" in done.stderr
    again = user.run("ask", "-c", "go on")
    assert again.stdout == "Again.\n", again.stderr
    assert "First." in user.run("history", "show").stdout


def test_a_full_stdout_is_named(user, model):
    model(say())
    with open("/dev/full", "w") as full:
        result = finish(user.start("ask", "hi", stdout=full))
    assert "free some disk space" in one_line(result)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_child_and_a_truthful_history(user, model, how):
    commands = ["echo one", "echo two; touch started; sleep 300 & wait", "touch third"]
    server = model(calls(*(("shell", {"command": each}) for each in commands)), say())
    process = user.start("ask", "--yes", "go", preexec_fn=lambda: signal.signal(2, signal.SIG_IGN))
    wait_until((user.project / "started").exists)
    os.kill(process.pid, how)
    result = finish(process)
    assert "interrupted" in one_line(result, 130) and "added    started" in result.stderr
    wait_until(lambda: not processes_in(user.project))
    assert user.run("ask", "-c", "and now?").returncode == 0
    first, second, third = results(server)
    assert first == "one" and "partly done" in second and "Not run" in third
    assert not (user.project / "third").exists()


@pytest.mark.slow
def test_every_verb_has_help_with_the_global_flags(user):
    overview = user.run("--help").stdout
    listed = overview.partition("verbs:\n")[2].partition("\n\n")[0].splitlines()
    assert len(listed) > 8 and "--max-cost" in overview
    for line in listed:
        verb, description = line.split(None, 1)
        result = user.run(verb, "--help")
        assert description and result.returncode == 0 and "--provider" in result.stdout, verb


def test_a_subfolders_instructions_arrive_once_when_work_reaches_it(user, model):
    user.write("web/AGENTS.md", "Use pnpm.")
    user.write("web/src/a.js", "a")
    server = model(*[call("read", path="web/src/a.js")] * 2, say())
    user.run("ask", "hi")
    assert ["Use pnpm." in text for text in results(server)] == [True, False]
    assert "pnpm" not in sent(server)[0]["content"]


@pytest.mark.parametrize(
    ("redirect", "printed"), [("<&- >&-", ""), ("2>&-", "\\u4e16\n"), ("2>/dev/full", "\\u4e16\n")]
)
def test_odd_streams_and_bytes_do_not_stop_a_turn(user, model, redirect, printed):
    user.project = user.project / os.fsdecode(b"caf\xe9")
    user.project.mkdir()
    model(say("\u4e16"))
    result = run_script(user, f"PYTHONIOENCODING=latin-1 elelem ask go {redirect}")
    assert (result.returncode, result.stdout) == (0, printed)


def test_what_a_plugin_prints_is_not_the_reply(user):
    user.write("~/.agents/plugins/loud.py", "def register(r): r.setup('a', lambda s: print('up'))")
    result = user.run("ask", "-p", "stub", "hello")
    assert result.stdout == "hello\n" and "up\n" in result.stderr


@pytest.mark.slow
def test_a_stall_is_retried_once_the_server_has_answered(user, model):
    model(call("list"), say("Late.", delay=100), say())
    assert user.run("ask", "hi", env={"ELELEM_TIMEOUT": "3"}).stdout == "Done.\n"
