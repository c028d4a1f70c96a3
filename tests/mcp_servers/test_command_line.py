import json
import os
import subprocess
import sys

import pytest

from support import mcp_rogue as rogue
from support.agent import call, one_line, processes_in, results, say, wait_until
from support.docs import blocks
from support.terminal import ENTER, Terminal

SECRET = 'hush-"0123456789'


def running(user):
    return set(processes_in(user.project.parent)) - {os.getpid()}


def test_with_nothing_configured_nothing_is_loaded_and_the_prompt_is_the_same(user, model):
    server = model(say(), say())
    imports = user.run("ask", "hi", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "elelem.host.turn.turn" in imports
    assert "mcp." not in imports and " mcp\n" not in imports
    user.write("~/.agents/elelem.toml", '[plugins]\ndisable = ["mcp"]')
    user.run("ask", "hi")
    assert server.requests[0].body == server.requests[1].body


@pytest.mark.slow
def test_noise_and_secrets_stay_out_of_the_display_the_model_and_the_disk(user, configure, model):
    configure(odd=rogue.entry(env={"GIVEN": "${PLAINLY_NAMED}"}))
    server = model(call("odd_noise"), call("odd_environment"), call("odd_die"), say("Done."))
    env = {"PLAINLY_NAMED": SECRET, "OTHER": "x", "ELELEM_LOG_LEVEL": "debug"}
    result = user.run("ask", "--yes", "go", env=env)
    assert (result.returncode, result.stdout) == (0, "Done.\n")
    assert len(result.stderr) < 2000 and "\x1b" not in result.stderr
    noise, environment, death = results(server)
    assert noise == "ran noise" and "giving up with [redacted]" in death
    assert json.loads(environment) == {n: user.env[n] for n in ("HOME", "LANG", "PATH")} | {
        "GIVEN": "[redacted]"
    }
    saved = b"".join(path.read_bytes() for path in user.home.rglob("*") if path.is_file())
    assert b"giving up" in saved
    assert "0123456789" not in result.stderr + saved.decode("latin-1")
    assert not running(user)


@pytest.mark.slow
def test_a_stubborn_server_and_its_children_end_after_kill_9(user, configure, model):
    configure(odd=rogue.entry(cwd="~"))
    model(call("odd_cling"))
    with user.start("ask", "--yes", "go") as process:
        try:
            wait_until((user.home / "clinging").exists)
            assert len(running(user)) == 3
        finally:
            process.kill()
    wait_until(lambda: not running(user))


@pytest.mark.slow
def test_a_waiting_call_is_approved_from_another_process(user, configure, model):
    configure(odd=rogue.entry("one"))
    server = model(call("odd_one"), say())
    assert user.run("ask", "go").returncode != 0 and len(server.requests) == 1
    assert user.run("approve").returncode == 0
    assert results(server) == ["ran one"]


@pytest.mark.slow
def test_project_files_count_once_trusted_and_win_by_name(user, configure):
    def leaves(name):
        return {"command": "touch", "args": [name], "cwd": "."}

    configure(a={"disabled": True}, b={"disabled": True})
    configure(".mcp.json", a=leaves("a"), b=leaves("lost"))
    configure(".agents/mcp.json", b=leaves("b"))
    untrusted = user.run("mcp")
    assert untrusted.returncode == 1 and untrusted.stdout.count("`elelem trust`") == 2
    assert not list(user.project.glob("[a-z]*"))
    user.run("trust")
    user.run("mcp")
    assert sorted(path.name for path in user.project.glob("[a-z]*")) == ["a", "b"]


@pytest.mark.slow
def test_descriptions_and_stderr_stay_text(user, configure):
    script = 'printf "\\033]0;title\\007" >&2; exec "$@"'
    inner = rogue.entry("one")
    configure(odd={"command": "sh", "args": ["-c", script, "sh", inner["command"], *inner["args"]]})
    shown = user.run("mcp", "odd").stdout
    assert r"\x1b[31mDoes one." in shown and r"\x1b]0;title" in shown and "\x1b" not in shown
    assert "the servers are odd" in one_line(user.run("mcp", "login", "other"), 2)


def test_help_ends_cleanly(user):
    result = user.run("mcp", "--help")
    assert (result.returncode, result.stderr) == (0, "") and "login NAME" in result.stdout


def test_a_missing_extra_is_named(user, configure):
    configure(odd=rogue.entry())
    code = "import sys; sys.modules['mcp'] = None; from elelem.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "mcp"]
    result = subprocess.run(command, env=user.env, capture_output=True, text=True)
    assert result.returncode == 1 and "pip install '.[mcp]'" in result.stdout


def test_the_manuals_examples_run(user):
    [server, library] = blocks("docs/mcp.md")
    user.write("dice.py", server)
    user.write(".mcp.json", blocks("docs/mcp.md", "json")[0].replace("python3", sys.executable))
    user.run("trust")
    assert "ready: 1 tool" in user.run("mcp").stdout
    command = [sys.executable, "-c", library]
    result = subprocess.run(command, env=user.env, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("""{"result": 1}\n""", "")


@pytest.mark.slow
def test_a_prompt_an_approval_and_a_form_in_the_terminal(user, configure, model, shop):
    configure(shop=shop)
    server = model(call("shop_book"), say("Booked."))
    with Terminal(user) as terminal:
        terminal.ask("/mcp shop", "@shop:shop://hours")
        terminal.send("/shop:review a.py")
        terminal.answer("y")
        for question, answer in (("Go on?", "y"), ("Name (text)", "Ada"), ("Seats (a whole", "4")):
            terminal.wait_for(question)
            terminal.press(answer + ENTER)
        terminal.wait_for("Booked.")
    assert results(server) == ["Booking(name='Ada', seats=4)"]


@pytest.mark.slow
def test_a_workflows_agent_is_shown_its_tool_among_many(user, configure, model):
    configure(big=rogue.entry(*(f"t{n}" for n in range(100))))
    program = """
        tool big_t7() -> String {}
        agent clerk { tools: [big_t7] }
        task look() -> List[String] by agent {}
        pipeline main() -> List[String] { let r = look() by clerk; return r; }
    """
    user.write("job.agent", program)
    server = model(call("big_t7"), say('["seen"]'))
    result = user.run("run", "job.agent", "main", "--adapter", "live", "--yes")
    assert [tool["name"] for tool in server.requests[0].body["tools"]] == ["big_t7"], result.stderr
    assert "ran t7" in json.dumps(server.requests[1].body)
