import json
import re
import subprocess
import sys

import pytest

from support.agent import call, results
from support.docs import blocks
from support.stand_ins import StandIn, claude_edits, claude_ends, codex_edits

DONE = {"text": "done"}


def test_it_costs_a_plain_turn_next_to_nothing(user, model):
    StandIn(user, "claude-code")
    server = model(DONE)
    imports = user.run("ask", "hi", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "elelem.host.turn.tool_calls" in imports
    assert not re.findall(r"elelem\.delegates|delegation\.\w+", imports)
    body = server.requests[0].body
    [tool] = [tool for tool in body["tools"] if tool["function"]["name"] == "code"]
    assert len(json.dumps(tool)) < 400
    assert "claude" not in json.dumps(body).lower()


def test_yes_does_not_cover_an_external_agent(user, model):
    program = StandIn(user, "claude-code", claude_edits())
    server = model(call("CLAUDE_CODE", task="change it", agent="native"), DONE)
    asked = user.run("ask", "go", "--yes")
    assert (asked.returncode, program.runs) == (3, [])
    assert "sends your code to its own provider" in asked.stderr
    approved = user.run("approve")
    assert "claude-code: Writing a.txt" in approved.stderr
    result = json.loads(results(server)[0])
    assert (result["ok"], result["agent"], result["files"]) == (True, "claude-code", ["a.txt"])
    user.run("undo")
    assert not (user.project / "a.txt").exists()


def test_the_agent_that_was_approved_is_the_one_that_runs(user, model):
    codex = StandIn(user, "codex", codex_edits())
    model(call("code", task="change it"), DONE)
    assert user.run("ask", "go").returncode == 3
    claude = StandIn(user, "claude-code")
    user.run("approve")
    assert (len(codex.runs), claude.runs) == (1, [])


def test_with_yes_the_unnamed_agent_is_native(user, model):
    program = StandIn(user, "claude-code")
    server = model(call("code", task="x"), call("write", path="a.txt", content="x"), DONE, DONE)
    assert user.run("ask", "go", "--yes").returncode == 0
    assert (json.loads(results(server)[0])["agent"], program.runs) == ("native", [])


def test_natives_background_commands_end_with_its_attempt(user, model):
    serving = call("shell", command="sleep 600", background=True)
    server = model(call("code", task="x"), serving, DONE, call("shell", command="jobs"), DONE)
    user.run("ask", "go", "--yes")
    assert "sleep" not in results(server)[1]


def test_approving_native_does_not_approve_the_parents_next_call(user, model):
    writes = [call("write", path=name, content="x") for name in ("child.txt", "parent.txt")]
    model(call("code", task="x"), writes[0], DONE, writes[1])
    assert [user.run(*verb).returncode for verb in (("ask", "go"), ("approve",))] == [3, 3]
    assert [path.name for path in user.project.glob("*.txt")] == ["child.txt"]


def test_an_allow_rule_covers_its_agent_and_plan_mode_none(user, model):
    program = StandIn(user, "codex", codex_edits())
    user.write("~/.agents/elelem.toml", '[permissions]\nallow = ["code(codex)"]')
    server = model(
        call("AIDER", task="x"), call("codex", task="x"), DONE, call("CODE", task="x"), DONE
    )
    assert user.run("ask", "go").returncode == 0
    assert "not installed" in results(server)[0]
    user.run("ask", "go", "--plan")
    assert "plan mode" in results(server)[0]
    assert len(program.runs) == 1


def test_records_survive_a_background_command(user, model):
    StandIn(user, "codex", codex_edits())
    user.write("~/.agents/elelem.toml", '[permissions]\nallow = ["code(codex)"]')
    serving = call("shell", command="sleep 600", background=True)
    model(serving, call("CODEX", task="x"), call("shell", command="true"), DONE)
    assert "undone" not in user.run("ask", "go", "--yes").stderr
    assert (user.project / ".plugin-code/stats.json").exists()


def test_the_model_gets_blocks_when_it_asks_and_no_untrusted_record(user, model):
    program = StandIn(user, "aider")
    lesson = {"agent": "codex", "task": "=cmd", "error": 'planted, "quoted"'}
    user.write(".plugin-code/lessons.json", json.dumps({"version": 1, "lessons": [lesson]}))
    families = ("CODE_EXECUTION_STATUS", "CODE_AGENTS", "CODE_LESSONS", "CODE_STATS")
    names = [name + suffix for name in families for suffix in ("_OVERVIEW", "", "_FULL")]
    names += ["DETECT_AGENTS", "view_lessons", "SHOW_STATS"]
    everything = {"tool_calls": [{"name": name, "arguments": {}} for name in names]}
    server = model(everything, DONE, call("VIEW_LESSONS"), DONE)
    assert user.run("ask", "go").returncode == 0
    shown = dict(zip(names, results(server), strict=True))
    assert shown["CODE_EXECUTION_STATUS_OVERVIEW"] == "CODE_STATUS: idle"
    assert shown["CODE_AGENTS_OVERVIEW"] == "2 agents: aider, native"
    assert "\naider,true,true\n" in shown["DETECT_AGENTS"]
    assert (shown["view_lessons"], shown["SHOW_STATS"]) == ("0 lessons", "no attempts yet")
    assert not program.version_asked
    assert "steer nothing" in user.run("lessons").stderr
    user.run("trust")
    user.run("ask", "go")
    assert results(server) == ['agent,task,error\ncodex,\'=cmd,"planted, ""quoted"""']


@pytest.mark.slow
def test_verbs_and_slash_commands_at_three_resolutions(user):
    StandIn(user, "claude-code", claude_edits(), claude_ends("no luck", is_error=True))
    for _ in range(2):
        user.run("code", "fix parser")
    assert "claude-code: available, version 1.8.7" in user.run("agents", "--detail=full").stdout
    assert user.run("lessons").stdout == "agent,task,error\nclaude-code,fix parser,no luck\n"
    assert json.loads(user.run("stats", "--json").stdout)["stats"]["claude-code"]["runs"] == 2
    program = """if True:
        from elelem import Session
        from elelem.host.io import Output
        with Session(output=Output()) as session:
            for name in ("agents", "lessons", "stats", "status"):
                for detail in ("overview", "", "FULL", "junk"):
                    session.commands.get(name).handler(detail)
    """
    options = {"cwd": user.project, "env": user.env, "text": True}
    said = subprocess.check_output([sys.executable, "-c", program], **options)
    for words in (
        "1 lesson\n",
        'claude-code "fix parser": no luck; files: none',
        "best=claude-code success=50% checked=0/0",
        "claude-code,2,1,50%,0,0",
        "passed 0 of 0 checks, 1 only claimed",
        "time,action,target",
        "Use /status with overview, table or full.",
    ):
        assert words in said


def test_the_manuals_examples(user):
    library, plugin = blocks("docs/delegates.md")
    StandIn(user, "codex", codex_edits("CHANGELOG.md"))
    options = {"cwd": user.project, "env": user.env, "text": True}
    said = subprocess.check_output([sys.executable, "-c", library], **options)
    assert said.splitlines()[-1].startswith("succeeded ('CHANGELOG.md',)")
    user.write("~/.agents/plugins/jotter.py", plugin)
    assert user.run("code", "buy milk", "--agent", "jotter").returncode == 0
    assert (user.project / "TODO.md").read_text() == "- buy milk\n"
    user.write("~/.agents/plugins/jotter.py", plugin.replace('"jotter"', '"native"'))
    assert user.run("code", "buy tea", "--agent", "native").returncode == 0


def test_the_tool_leaves_the_check_to_a_turn_that_has_one(user, model):
    StandIn(user, "codex", codex_edits())
    user.write("~/.agents/elelem.toml", '[permissions]\nallow = ["code(codex)"]')
    server = model(call("code", task="x", agent="codex"), DONE)
    assert user.run("ask", "go", "--check", "cat a.txt").returncode == 0
    assert not {"checked", "verdict"} & json.loads(results(server)[0]).keys()


def test_outside_such_a_turn_the_tool_gives_a_verdict(user):
    StandIn(user, "codex", codex_edits())
    user.write("~/.agents/elelem.toml", '[permissions]\nallow = ["code(codex)"]')
    script = """if True:
        from elelem.host.host import Host

        with Host(check="cat a.txt").session() as session:
            print(session.toolbox.run("code", {"task": "x", "agent": "codex"}).text)"""
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=user.project, env=user.env
    )
    result = json.loads(printed)
    assert (result["ok"], result["verdict"]) == (True, "proven")
    assert result["report"][0].startswith("proven: ")
