import json

import pytest

from elelem.verbs.review import findings_in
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
    assert "is read-only" in sent and "write only to" not in sent
    assert "takeover" not in sent and "hidden/plan.txt" in result.stdout
    last = json.loads(result.stdout.splitlines()[-1])
    assert last["findings"] == [{"path": "calc.py", "line": 2, "text": "it multiplies."}]
    assert "no conversation" in user.run("ask", "-c", "hi").stderr


@pytest.mark.slow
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


def test_outside_git_too_a_file_that_is_asked_about_is_not_shown(user, model):
    user.write("~/.agents/elelem.toml", '[permissions]\nask = ["read(privé/**)"]')
    user.write("privé/plan.txt", "takeover\n")
    server = model(call("shell", command="echo 1 | tee -a a.txt p*/plan.txt"), say("Done."))
    user.run("ask", "--yes", "Go.")
    server = model(say(FINDING))
    result = user.run("review")
    sent = json.dumps(server.requests[0].body)
    assert "a.txt" in sent and "takeover" not in sent and "privé/plan.txt" in result.stderr


@pytest.mark.parametrize(
    "text, path, said",
    [
        ("1. a.py:3-5 wrong", "a.py", "wrong"),
        ("- **é b.py:3** — wrong,\n  twice\nThat is all.", "é b.py", "wrong,\n  twice"),
        ("- a.py:3: 404 is returned", "a.py", "404 is returned"),
        ("- `a.py:3:9`: `f` is unused", "a.py", "`f` is unused"),
        ("* [P1] (app)/[id].tsx:3: wrong", "(app)/[id].tsx", "wrong"),
        ("- **.ci/1.yml:3:** wrong", ".ci/1.yml", "wrong"),
    ],
    ids=range(6),
)
def test_a_finding_is_read_whole(text, path, said):
    assert findings_in(text) == [{"path": path, "line": 3, "text": said}]
