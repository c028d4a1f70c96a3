import json
import signal
import sqlite3

import pytest

from support.agent import call, results, say, wait_until
from support.durable import PLUGIN, PROGRAM, refusal, result, run

NESTED = {"first": "l'''", "left": ["a''", "b''", "c''"], "right": "r''"}


def test_a_killed_run_repeats_only_the_steps_in_flight(project):
    # Branch c finishes, b takes its second step before a has taken its first.
    project.hold("a", "b'", "r'")
    first = project.start(*run("nested", xs=["a", "b", "c"]))
    project.reach("a", "b'", "c'", "r'")
    wait_until(lambda: len(project.show()["steps"]) == 7)
    first.kill()
    assert project.show()["state"] == "stopped"
    project.release("a", "b'", "r'")
    (project.user.project / "flow.agent").unlink()

    assert result(project.elelem("resume", "r", cwd=project.user.home)) == NESTED
    calls = project.calls()
    assert {label for label in calls if calls[label] > 1} == {"a", "b'", "r'"}
    keys = {(label, key) for _, label, key, *_ in project.notes()}
    assert len(keys) == len({key for _, key in keys}) == len(calls) == 11


def test_the_same_id_gives_the_stored_result_and_refuses_another_run(project):
    first = project.elelem(*run("twice", x="a"))
    assert (result(first), first.stderr) == ("a''", "Run r\n")
    project.user.write("flow.agent", "\ufeff" + PROGRAM.replace("\n", "\r\n"))
    assert project.elelem(*run("twice", x="a")).stdout == first.stdout
    assert "began with other input" in refusal(project.elelem(*run("twice", x="b")))
    assert "the pipeline 'twice'" in refusal(project.elelem(*run("ask", x="a")))
    project.user.write("flow.agent", PROGRAM.replace("work(a)", "work(x)"))
    assert "another program" in refusal(project.elelem(*run("twice", x="a")))
    assert project.calls() == {"a": 1, "a'": 1}


def test_a_failure_reads_as_in_a_plain_run_and_is_kept(project):
    arguments = ("flow.agent", "each", "--plugin", "tasks.py", "--input", '{"xs": ["a", "bad"]}')
    plain = refusal(project.elelem("run", *arguments))
    durable = project.elelem("run", *arguments, "--durable")
    heading, error = durable.stderr.splitlines()
    assert (durable.returncode, error) == (1, plain)
    assert refusal(project.elelem("resume", heading.removeprefix("Run "))) == plain
    assert project.calls()["bad"] == 2


@pytest.mark.parametrize("queue", [False, True])
def test_retry_repeats_only_the_failures_that_ended_the_run(project, queue):
    if queue:
        project.worker()
    faults = [project.user.write(f"fail-{label}", "") for label in ("a", "c'")]
    failed = project.elelem(*run("forgiving", *["--queue"] * queue, xs=["a", "b", "c"]))
    assert failed.returncode == 1 and "ValueError: a" in failed.stderr
    faults[0].unlink()
    assert "ValueError: c'" in refusal(project.elelem("resume", "r", "--retry"))
    faults[1].unlink()
    assert result(project.elelem("resume", "r", "--retry")) == ["a''", "b''", "c''"]
    assert project.calls() == {"bad": 1, "a": 2, "a'": 1, "b": 1, "b'": 1, "c": 1, "c'": 3}


def test_retry_does_not_overturn_a_denial(project):
    main = 'pipeline main() -> Bool { let ran = shell("true"); return ran.ok; }'
    project.user.write("flow.agent", PROGRAM + main)
    project.elelem(*run("main", "--no-sandbox"))
    assert "denied by the user" in refusal(project.elelem("deny", "--run", "r"))
    assert "nothing to retry" in refusal(project.elelem("resume", "r", "--retry", "--yes"))


@pytest.mark.slow
def test_a_second_process_is_refused_while_the_first_runs(project):
    project.hold("a")
    racers = [project.start(*run("twice", x="a")) for _ in range(2)]
    project.reach("a")
    wait_until(lambda: not all(racer.alive for racer in racers))
    loser, winner = sorted(racers, key=lambda racer: racer.alive)
    assert "running in another process" in refusal(loser.finish())
    project.release("a")
    assert result(winner.finish()) == "a''"
    assert project.calls() == {"a": 1, "a'": 1}


@pytest.mark.slow
def test_an_interrupt_abandons_a_stuck_handler_and_fails_nothing(project):
    project.hold("b")
    first = project.start(*run("each", xs=["a", "b"]))
    project.reach("b")
    first.signal(signal.SIGINT)
    ended = first.finish()
    assert ended.returncode == 130 and "`elelem resume r`" in ended.stderr
    project.release("b")
    project.user.write("tasks.py", "def register(registry): pass")
    assert "a plugin for the task 'work'" in refusal(project.elelem("resume", "r"))
    project.user.write("tasks.py", PLUGIN)
    assert result(project.elelem("resume", "r")) == ["a''", "b''"]


AGENT = """
tool peek(name: String) -> String {}
agent reader { tools: [peek] }
task study(topic: String) -> Obj{verdict: String} by agent {}
pipeline main() -> String { let found = study("moss") by reader; return found.verdict; }
"""
PEEK = """
import os, time
def peek(args):
    print(args["name"], file=open("peeked", "a"), flush=True)
    while os.path.exists("hold-" + args["name"]):
        time.sleep(0.01)
    return "saw " + args["name"]
def register(registry):
    registry.register_tool("peek", peek)
"""


def test_an_agent_goes_on_from_its_last_finished_round(project, model):
    rounds = [call("peek", name="one"), *[call("peek", name="two")] * 2, say('{"verdict": "ok"}')]
    server = model(*rounds)
    project.user.write("flow.agent", AGENT)
    project.user.write("tasks.py", PEEK)
    peeked = project.user.write("peeked", "")
    project.hold("two")
    first = project.start(*run("main", "-p", "openai-chat", "--model", "gpt-4o"))
    wait_until(lambda: "two" in peeked.read_text())
    first.kill()
    project.release("two")

    keyless = project.elelem("resume", "r", env={"OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""})
    assert keyless.returncode == 1 and "OPENAI_API_KEY" in keyless.stderr
    assert result(project.elelem("resume", "r")) == "ok"
    assert peeked.read_text().split() == ["one", "two", "two"]
    assert len(server.requests) == 4
    assert ["saw one" in text for text in results(server, 2)] == [True]
    shown = project.show()
    assert shown["cost"] > 0 and shown["input_tokens"] > 0


ECHO = """
task work(value: Obj{text: String, number: Number}) -> Obj{text: String, number: Number} {}
task approve(question: String) -> Obj{approved: Bool, feedback: String} {}
pipeline main(text: String, number: Number) -> Obj{text: String, number: Number} {
  let kept = work({ text: text, number: number });
  let answer = approve(text);
  return kept;
}
"""


def test_awkward_values_survive_storage_in_an_awkward_folder(project):
    project.user.write("flow.agent", ECHO)
    plugin = "register = lambda r: r.register_task('work', lambda args, agent: args['value'])"
    project.user.write("tasks.py", plugin)
    project.env["XDG_STATE_HOME"] = str(project.user.home / "a b?c%41#d")
    value = {"text": "\0 \x1b[2J ' \" é 🙂", "number": 10**40 + 1}
    waiting = project.elelem(*run("main", **value))
    assert waiting.returncode == 3 and "\x1b" not in waiting.stderr
    assert "\x1b" not in project.elelem("runs", "show", "r").stdout
    assert result(project.elelem("approve", "--run", "r")) == value
    assert [path.name for path in project.user.home.iterdir()] == ["a b?c%41#d"]


def test_keys_are_not_stored(project):
    key = project.env["SERVICE_API_KEY"] = "sk-do-not-store-0123"
    assert "holds a key" in refusal(project.elelem(*run("twice", x=key)))
    assert result(project.elelem(*run("twice", x="$SERVICE_API_KEY"))) == "[redacted]'"
    state = project.user.home / ".local/state/elelem"
    assert not any(
        key.encode() in path.read_bytes() for path in state.glob("runs.db*") if path.is_file()
    )
    assert (state / "runs.db").stat().st_mode & 0o077 == 0


def test_what_is_stored_is_json_and_a_newer_format_is_refused(project):
    result(project.elelem(*run("each", xs=["a"])))
    with sqlite3.connect(project.user.home / ".local/state/elelem/runs.db") as database:
        outputs = database.execute("SELECT output FROM operation_outputs WHERE output NOT NULL")
        assert [json.loads(text)["outcome"]["value"] for [text] in outputs] == ["a'", "a''"]
        versions = database.execute("SELECT DISTINCT application_version FROM workflow_status")
        assert list(versions) == [("format-1",)]
        database.execute("UPDATE run_format SET version = 2")
    assert "a newer elelem" in refusal(project.elelem("resume", "r"))


@pytest.mark.parametrize("queue", [(), ("--queue",)])
def test_endless_parallel_recursion_is_stopped(project, queue):
    project.user.write(
        "flow.agent",
        "pipeline main() -> Number { parallel { let a = main(); } join; return a; }",
    )
    project.user.write(
        "tasks.py",
        "from elelem.agentlang import limits\nlimits.THREADS = 20\nregister = lambda r: None",
    )
    ended = project.elelem(*run("main", *queue))
    assert ended.returncode == 1 and "too many parallel branches" in ended.stderr
