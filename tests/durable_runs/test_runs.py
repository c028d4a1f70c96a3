import json
import socket
import subprocess
import sys

import pytest

from support.agent import processes_in
from support.durable import refusal, result, run


def test_runs_lists_and_shows(project):
    assert "no durable runs yet" in project.elelem("runs").stderr
    traced = run("each", "--output-trace", "live.json", run_id="a_b", xs=["x", "<y>"])
    result(project.elelem(*traced))
    project.elelem(*run("ask_each", run_id="A_b", xs=["z"]))
    rows = [line.split()[:2] for line in project.elelem("runs").stdout.splitlines()]
    assert rows == [["RUN", "STATE"], ["A_b", "waiting"], ["a_b", "done"]]

    shown = project.elelem("runs", "show", "a_b", "--output-trace", "t.html").stdout
    assert shown.split()[:3] == ["Run", "a_b", "(done)"]
    steps = [line.split() for line in shown.partition("RESULT\n")[2].splitlines()]
    assert [(step[0], step[-1]) for step in steps] == [
        ("1.0/2", '"x\'"'),
        ("1.0/3", "\"x''\""),
        ("1.1/2", '"<y>\'"'),
        ("1.1/3", "\"<y>''\""),
    ]
    page = (project.user.project / "t.html").read_text()
    assert "parallel × 2" in page and "&lt;y&gt;" in page and "<y>" not in page

    result(project.elelem("resume", "a_b", "--output-trace", "stored.json"))
    for name in ("live.json", "stored.json"):
        trace = json.loads((project.user.project / name).read_text())["trace"]
        assert sum(e["type"] == "task_end" and e["task"] == "work" for e in trace) == 4


@pytest.mark.slow
def test_a_cancelled_run_stops_for_good_and_a_deleted_one_frees_its_id(project):
    project.hold("b")
    runner = project.start(*run("each", xs=["b"]))
    project.reach("b")
    assert "first `elelem runs cancel r`" in refusal(project.elelem("runs", "delete", "r"))
    assert project.elelem("runs", "cancel", "r").stdout == "Run r is cancelled.\n"
    ended = runner.finish()
    assert ended.returncode == 1 and "was cancelled" in ended.stderr
    project.release("b")
    assert "was cancelled" in refusal(project.elelem("resume", "r"))
    assert project.calls() == {"b": 1}
    assert project.elelem("runs", "delete", "r").returncode == 0
    assert result(project.elelem(*run("each", xs=["c"]))) == ["c''"]


def test_an_unknown_or_malformed_id_gets_one_line(project):
    for verb in (["resume"], ["approve", "--run"], ["runs", "show"], ["runs", "cancel"]):
        assert "there is no run nope" in refusal(project.elelem(*verb, "nope"))
    assert "not a run id" in refusal(project.elelem("resume", "a:1"), 2)
    assert "not a rate" in refusal(project.elelem("worker", "--rate", "5"), 2)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgres://me:s3cr3t@127.0.0.1:{port}/runs", "cannot use the database postgresql://me@"),
        ("postgresql://127.0.0.1:{port}/runs?password=s3cr3t", "Connection refused"),
        ("postgresql://me:x@s3cr3t@127.0.0.1:{port}/runs", "%40"),
        ("me:s3cr3t", "must look like"),
        ("sqlite:///flow.agent", "not a database"),
    ],
)
def test_a_database_that_cannot_be_used_gets_one_line_without_its_password(project, url, expected):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.env["ELELEM_DATABASE_URL"] = url.format(port=closed.getsockname()[1])
        line = refusal(project.elelem(*run("twice", x="a"), env={"ELELEM_LOG": "-"}))
    assert expected in line and "s3cr3t" not in line


@pytest.mark.parametrize("url", ["postgresql://me:s3 cr3t@db/x", "postgres://db/x?password=s3cr3t"])
def test_a_command_cannot_read_the_database_url(project, url):
    arguments = ("flow.agent", "command", "--yes", "--no-sandbox", "--input", '{"line": "env"}')
    seen = result(project.elelem("run", *arguments, env={"ELELEM_DATABASE_URL": url}))
    assert "HOME=" in seen and "ELELEM_DATABASE_URL" not in seen


def python(user, code):
    command = [sys.executable, "-c", f"import sys; from elelem.cli import main; {code}"]
    return subprocess.run(command, env=user.env, cwd=user.project, capture_output=True, text=True)


def test_a_plain_run_does_not_import_dbos(project):
    plain = ["run", "flow.agent", "twice", "--plugin", "tasks.py", "--input", '{"x": "a"}']
    code = f"assert main({plain}) == 0; assert not {{'dbos', 'sqlalchemy'}} & set(sys.modules)"
    assert result(python(project.user, code)) == "a''"


def test_without_the_extra_it_says_how_to_install_it(project):
    ended = python(project.user, "sys.modules['dbos'] = None; sys.exit(main(['runs']))")
    assert "pip install '.[durable]'" in refusal(ended)


def test_dbos_opens_no_socket_prints_nothing_and_leaves_nothing_whatever_its_variables(project):
    project.env |= {"DBOS__CLOUD": "true", "DBOS__CONDUCTOR_KEY": "k", "DBOS__VMID": "x"}
    code = f"""
def forbid(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.getaddrinfo", "socket.sendto"):
        print(event, file=sys.stderr)
        raise OSError(event)
sys.addaudithook(forbid)
sys.exit(main({list(run("each", xs=["a"]))}))"""
    ended = python(project.user, "pass" + code)
    assert (result(ended), ended.stderr) == (["a''"], "Run r\n")
    assert not processes_in(project.user.project)
    assert sorted(p.name for p in project.user.project.iterdir()) == [
        "calls.log",
        "flow.agent",
        "tasks.py",
    ]


def test_what_a_plugin_prints_as_it_loads_stays_off_a_resumed_runs_stdout(project):
    project.user.write("noisy.py", "print('loading')\ndef register(registry): pass")
    project.elelem(*run("ask_each", "--plugin", "noisy.py", xs=["z"]))
    approved = project.elelem("approve", "--run", "r")
    assert "loading" in approved.stderr and "result" in json.loads(approved.stdout)
