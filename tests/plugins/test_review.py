import json

from support.agent import call, say
from support.calc_project import BUG, CHECK, TESTS, write_project
from support.cli import run_script
from support.docs import blocks
from support.folders import git, state

FINDING = "- `calc.py:2`: it multiplies."


def committed(user):
    write_project(user)
    user.write("notes.txt", "old\n")
    user.write("hidden/plan.txt", "old\n")
    git(user.project, "init", "-qb", "main")
    git(user.project, "add", "-A")
    git(user.project, "commit", "-qm", "Start")


def test_the_reviewer_sees_the_change_and_can_write_nothing(user, model):
    committed(user)
    user.write("calc.py", BUG.replace("a - b", "a * b"))
    user.write("new.py", "brand_new = 1\n")
    user.write("hidden/plan.txt", "takeover\n")
    user.write("~/.agents/elelem.toml", '[permissions]\ndeny = ["read(hidden/**)"]')
    before = state(user.project)
    tries = call("write", path="x", content=""), call("shell", command="touch x")
    server = model(*tries, say(f"One finding:\n{FINDING}"))
    result = user.run("review", "--yes", "--json", "mind the sign")
    assert result.returncode == 0 and state(user.project) == before
    sent = json.dumps(server.requests[0].body)
    assert all(text in sent for text in ("+    return a * b", "+brand_new", "mind the sign"))
    assert "takeover" not in sent and "hidden/plan.txt" in result.stdout
    last = json.loads(result.stdout.splitlines()[-1])
    assert last["findings"] == [{"path": "calc.py", "line": 2, "text": "it multiplies."}]
    assert "no conversation" in user.run("ask", "-c", "hi").stderr


def test_a_branch_is_reviewed_from_where_it_parted_beside_its_verdict(user, model):
    committed(user)
    git(user.project, "switch", "-qc", "work")
    user.write("test_calc.py", TESTS.replace("3), 5)", "3), -1)"))
    git(user.project, "commit", "-qam", "Cheat")
    git(user.project, "switch", "-q", "main")
    user.write("notes.txt", "gained since\n")
    git(user.project, "commit", "-qam", "Later")
    git(user.project, "switch", "-q", "work")
    server = model(say(FINDING))
    script = blocks("docs/review.md", "sh")[0].replace("pytest -q", CHECK)
    result = run_script(user, script.replace("verdict on it\n", "\necho status $?\n"))
    assert result.stderr.count("no change to review") == 2
    assert result.stdout.startswith(f"{FINDING}\n\nsuspect") and "status 4" in result.stdout
    sent = json.dumps(server.requests[0].body)
    assert "suspect" in sent and "notes.txt" not in sent


def test_in_chat_the_reviewer_starts_afresh_and_its_findings_go_on(user, model):
    wrote = call("write", path="a.py", content="x = 1\n")
    server = model(wrote, say("My reasons."), say(FINDING), say("Fixed."))
    result = user.run("--yes", input="Write it.\n/review\nFix those.\n")
    reviewing, fixing = (json.dumps(each.body) for each in server.requests[2:])
    assert "+x = 1" in reviewing and "My reasons." not in reviewing
    assert FINDING in result.stdout and FINDING in fixing
