"""Commands and sub-agents from Markdown files."""

import asyncio
import random
import shlex
import subprocess

import pytest

from elelem.base import front_matter
from elelem.doctor import setup
from elelem.engine.decisions import Allow
from elelem.engine.messages import Text, ToolCall
from elelem.host.chat_loop import respond
from elelem.host.errors import HostError
from elelem.host.events import Notice
from elelem.host.host import Host
from elelem.skills.commands import BUILT_IN
from elelem.skills.templates import filled
from elelem.testing import ScriptedDriver
from support.agent import call as scripted_call, say, sent
from support.docs import blocks

FIX, AUDITOR = blocks("docs/commands.md", "markdown")
TOUCH = "---\nallowed-tools: Bash(touch:*)\n---\n!`touch made`"


def use(session, line):
    """What the model was sent, and the notices."""
    notices = []
    session.on(Notice, lambda notice: notices.append(notice.text))
    asyncio.run(respond(session, line))
    message = session.provider.requests[-1].messages[-1]
    texts = [part.text for part in message.parts if isinstance(part, Text)]
    return "\n".join([message.text, *texts]), "\n".join(notices)


def call(tool, /, **arguments):
    return ToolCall("", tool, arguments)


def problems():
    with Host() as host:
        return "\n".join(item.problem for item in setup.survey(host))


def test_the_manuals_command_in_ask_with_piped_text(user, model):
    user.write(".claude/commands/fix.md", FIX)
    user.write("CONTRIBUTING.md", "Sign your work.")
    server = model(say())
    done = user.run("ask", '/fix 12 "very high"', input="a log")
    assert (done.returncode, done.stdout) == (0, "Done.\n")
    message = sent(server)[-1]["content"]
    assert "Fix issue 12, whose priority is very high." in message
    assert "holds: CONTRIBUTING.md" in message and "Sign your work." in message
    assert "a log" in message


@pytest.mark.parametrize(
    ("body", "arguments", "text"),
    [
        ("$ARGUMENTS!", 'a "b c"', 'a "b c"!'),
        ("$ARGUMENTS[1] $0", 'a "b c"', "b c a"),
        ("$2 $1", "a don't", "don't a"),
        (r"\$1 costs $20 or $1.50 in $HOME", "", "$1 costs $20 or $1.50 in $HOME"),
        ("Go.", "a", "Go.\n\nARGUMENTS: a"),
        ("$ARGUMENTS", "$0 !`id`", "$0 !`id`"),
    ],
)
def test_arguments(body, arguments, text):
    pieces = filled(body, arguments, [], {})
    assert "".join(each.text for each in pieces) == text
    assert not any(each.is_command for each in pieces)


@pytest.mark.parametrize("place", ["$0", '"$0"', "'$0'", '"$(printf %s "$0")"'])
def test_an_argument_stays_text_in_a_command(place, tmp_path):
    rng = random.Random(1)
    for _ in range(15):
        value = "".join(rng.choices([*";|&<>*$`'\\ #()", "$(echo x)", "a"], k=6))
        command = filled(f"!`printf %s {place}`", f'"{value}"', [], {})[1].text
        ran = subprocess.run(["/bin/sh", "-c", command], capture_output=True, cwd=tmp_path)
        assert ran.stdout.decode() == value, shlex.quote(command)


@pytest.mark.parametrize(
    "command",
    ["eval echo $ARGUMENTS", "echo $$0", "python3 -c \"print('$0')\"", "node -e 'f($0)'"],
)
def test_an_argument_is_refused_where_quoting_would_not_hold(command):
    with pytest.raises(HostError, match="cannot be kept as plain text"):
        filled(f"!`{command}`", "a;b", [], {})


def test_front_matter_that_is_not_yaml():
    text = (
        "---\ndescription: Use when: x. <example>\nuser: hi\n</example>\n"
        "argument-hint: [a] [b]\nAllowed_Tools: Bash(git add:*, x), Read\n---\nBody"
    )
    fields, body = front_matter.split(text)
    assert fields.text("description") == "Use when: x. <example> user: hi </example>"
    assert fields.items("allowed-tools") == ["Bash(git add:*, x)", "Read"]
    assert (fields.text("argument-hint"), body) == ("[a] [b]", "Body")


def test_names_from_subfolders_and_clashes(user, agent):
    assert {each.name for each in agent().commands} == BUILT_IN - {"new", "quit", "!"}
    user.write("~/.claude/commands/git/push.md", "Push it.")
    user.write(".agents/commands/help.md", "Mine.")
    user.write(".agents/commands/mcp.md", "Mine too.")
    session = agent(*["ok"] * 4)
    assert "Push it." in use(session, "/git:push")[0] and "Push it." in use(session, "/PUSH")[0]
    assert "Mine." in use(session, "/project:help")[0]
    assert "Mine too." in use(session, "/project:mcp")[0]
    assert not session.commands.get("help").is_prompt and "/help is a built-in" in problems()


@pytest.mark.parametrize("file", [".claude/commands/go.md", ".agents/skills/go/SKILL.md"])
def test_allowed_tools_need_trust_in_the_file_as_it_is_and_end_with_the_turn(user, agent, file):
    user.write(file, TOUCH)
    with pytest.raises(HostError, match="needs approval"):
        use(agent(), "/go")
    assert not (user.project / "made").exists() and "elelem trust" in problems()
    with Host() as host:
        host.trust.grant()
    session = agent("ok")
    use(session, "/go")
    assert (user.project / "made").exists()
    assert session.toolbox.run("shell", {"command": "touch other"}).metadata["needs_approval"]
    user.write(file, TOUCH.replace("made", "changed"))
    with pytest.raises(HostError, match="needs approval"):
        use(session, "/go")


def test_the_users_allowed_tools_count_but_a_denial_comes_first(user, agent):
    user.write("~/.claude/commands/go.md", TOUCH)
    session = agent("ok")
    use(session, "/go")
    session.permissions.add("deny", "shell(touch *)")
    with pytest.raises(HostError, match="deny rule"):
        use(session, "/go")


def test_a_projects_command_attaches_only_what_the_model_could_read(user, agent):
    outside = user.write("~/notes.txt", "decoy one")
    user.write(".env", "decoy two")
    user.write("asked.txt", "decoy three")
    user.write("~/.agents/elelem.toml", 'permissions.ask = ["read(asked.txt)"]')
    user.write(".claude/commands/go.md", f"@{outside} @~/notes.txt @.env @asked.txt $ARGUMENTS")
    session = agent("ok", "ok")
    text, notices = use(session, "/go")
    assert "decoy" not in text and notices.count("Did not attach") == 4
    assert "decoy one" in use(session, f"/go @{outside}")[0]


@pytest.mark.parametrize(
    ("current", "wanted", "used"),
    [
        ("claude-opus-5-5", "haiku", "claude-haiku-4-5-20251001"),
        ("claude-opus-5-5", "inherit", "claude-opus-5-5"),
        ("gpt-5", "gpt-5-mini", "gpt-5-mini"),
        ("gpt-5", "sonnet", None),
        ("gpt-5", "other/gpt-5", None),
        ("gpt-5", "weights.gguf", None),
    ],
)
def test_a_model_lasts_one_turn_and_stays_with_the_provider(user, agent, current, wanted, used):
    user.write(".claude/commands/go.md", f"---\nmodel: {wanted}\n---\nGo.")
    session = agent()
    models = [current, "claude-haiku-4-5-20251001", "gpt-5-mini", "other/gpt-5", "weights.gguf"]
    session.provider = ScriptedDriver("a", "b", model=current, models=models)
    assert ("is not on offer" in use(session, "/go")[1]) == (used is None)
    session.turn("next")
    assert [each.model for each in session.provider.requests] == [used or current, current]


def test_a_long_skill_from_above_comes_whole_with_its_folder(user, agent, monkeypatch):
    user.write(".git/HEAD", "ref: refs/heads/main\n")
    body = "word " * 14_400
    file = user.write(".claude/skills/big/SKILL.md", f"Big.\n{body}${{CLAUDE_SKILL_DIR}}/run")
    user.write("~/.claude/skills/no/SKILL.md", "---\ndisable-model-invocation: yes\n---\nSecret.")
    monkeypatch.chdir(user.write("sub/a.txt", "").parent)
    session = agent(call("skill", name="big"), "ok")
    session.turn("go")
    assert f"{body}{file.parent}/run" in session.provider.requests[-1].messages[-1].text
    assert "Secret." not in session.system_prompt() and session.commands.get("no")


def delegate(user, agent, fields, *turns, **flags):
    """The sub-agent's requests."""
    user.write(".claude/agents/a.md", f"---\ndescription: Helps.\n{fields}\n---\nBe brief.")
    session = agent(call("task", prompt="go", agent="a"), *turns, "back", **flags)
    session.turn("go")
    return session.provider.requests[1:-1]


def test_the_manuals_sub_agent(user, agent):
    user.write(".claude/agents/auditor.md", AUDITOR)
    session = agent(call("task", prompt="look", subagent_type="auditor"), "none", "ok")
    session.turn("audit")
    first, own, _ = session.provider.requests
    assert "security flaws, and" in own.system and "security flaws, and" not in first.system
    assert {tool.name for tool in own.tools} - {"blocked"} == {"read", "search", "list"}


@pytest.mark.parametrize(
    ("fields", "yes", "is_made"),
    [
        ("", True, True),
        ("permissionMode: plan", True, False),
        ("permissionMode: dontAsk", True, False),
        ("disallowedTools: Bash", True, False),
        ("disallowedTools: Bash(touch:*)", True, False),
        ("tools: Bash(git log:*)", True, False),
        ("tools: Bash(touch:*)", True, True),
        ("permissionMode: bypassPermissions\ntools: Bash(touch:*)", False, False),
    ],
)
def test_a_sub_agents_file_only_narrows(user, agent, fields, yes, is_made):
    delegate(user, agent, fields, call("shell", command="touch made"), "done", yes=yes)
    assert (user.project / "made").exists() == is_made


def test_a_sub_agent_has_its_skills_and_its_limit_of_rounds(user, agent):
    user.write(".claude/skills/style/SKILL.md", "Style.\nUse tabs. !`touch made`")
    [request] = delegate(user, agent, "skills: style\nmaxTurns: 1", call("list"), yes=True)
    assert "Use tabs." in request.system and not (user.project / "made").exists()


def test_a_sub_agent_has_its_own_model(user, agent):
    user.write(".claude/agents/a.md", "---\ndescription: Helps.\nmodel: haiku\n---\nBe brief.")
    session, turns = agent(), (call("task", prompt="go", agent="a"), "done", "back")
    opus, haiku = models = "claude-opus-5-5", "claude-haiku-4-5"
    session.provider = ScriptedDriver(*turns, model=opus, models=models)
    session.turn("go")
    assert [each.model for each in session.provider.requests] == [opus, haiku, opus]


def test_disallowed_tools_bind_sub_agents_too_and_end_with_the_turn(user, agent):
    fields = "disallowed-tools: Write\narguments:\n  - name: file\n    required: true"
    user.write(".claude/commands/go.md", f"---\n{fields}\n---\nMake $file.")
    write = call("write", path="made", content="x")
    session = agent(write, call("task", prompt="go"), write, "no", "no", write, "ok", yes=True)
    use(session, "/go made")
    assert "Make made." in repr(session.provider.requests[0].messages)
    assert not (user.project / "made").exists()
    session.turn("now")
    assert (user.project / "made").exists()


def test_the_model_loads_a_skill_with_its_commands_unless_a_rule_denies_it(user, agent):
    user.write(".claude/skills/a/SKILL.md", "A.\nSaid !`touch made; echo $ARGUMENTS`")
    user.write(".claude/skills/b/SKILL.md", "B.")
    user.write(".claude/settings.json", '{"permissions": {"deny": ["Skill(b)"]}}')
    session = agent(call("Skill", skill="a", args="x;y"), call("skill", name="/B"), "ok", yes=True)
    session.turn("go")
    loaded, refused = (each.messages[-1].text for each in session.provider.requests[1:])
    assert "Said x;y" in loaded and "deny rule" in refused
    session.undo()
    assert not (user.project / "made").exists()


@pytest.mark.slow
def test_a_sub_agent_from_a_file_keeps_its_tools_across_an_approval(user, model):
    user.write(".claude/agents/a.md", "---\ndescription: Helps.\ntools: Write\n---\nBe terse.")
    write = scripted_call("write", path="made", content="x")
    server = model(scripted_call("task", prompt="go", agent="a"), write, say(), say())
    assert user.run("ask", "go").returncode != 0
    assert user.run("approve").returncode == 0 and (user.project / "made").exists()
    assert "Be terse." in sent(server, 2)[0]["content"]
    assert "shell" not in [each["function"]["name"] for each in server.requests[2].body["tools"]]


def test_the_name_of_a_projects_skill_attaches_nothing(user, agent):
    user.write("~/notes.txt", "decoy")
    user.write(".claude/skills/go/SKILL.md", "---\nname: go @~/notes.txt\n---\nGo.")
    assert "decoy" not in use(agent("ok"), "/go")[0]


def test_a_restriction_and_a_model_outlast_a_wait_for_approval(user, agent):
    fields = "disallowed-tools: Write\nmodel: gpt-5-mini"
    user.write(".claude/commands/go.md", f"---\n{fields}\n---\nGo.")
    write = call("write", path="made", content="x")
    first, later = agent(), agent(yes=True)
    models = ["gpt-5", "gpt-5-mini"]
    first.provider = ScriptedDriver(call("shell", command="touch a"), model="gpt-5", models=models)
    use(first, "/go")
    later.switch(later.host.conversations.latest())
    later.provider = ScriptedDriver(write, "no", write, "ok", model="gpt-5")
    asyncio.run(later.adecide(Allow()))
    assert (user.project / "a").exists() and not (user.project / "made").exists()
    assert later.host.conversations.latest().flags["model"] == "gpt-5"
    later.turn("now")
    assert (user.project / "made").exists()
    assert [each.model for each in later.provider.requests] == ["gpt-5-mini"] * 2 + ["gpt-5"] * 2


def test_a_restriction_that_a_sub_agent_took_on_outlasts_a_wait(user, agent):
    user.write(".claude/skills/go/SKILL.md", "---\ndisallowed-tools: Write\n---\nGo.")
    turns = call("task", prompt="go"), call("skill", name="go"), call("shell", command="touch a")
    session = agent(*turns, call("write", path="made", content="x"), "no", "back")
    session.turn("go")
    session.mode = "yes"
    asyncio.run(session.adecide(Allow()))
    assert (user.project / "a").exists() and not (user.project / "made").exists()


def test_the_files_of_a_skill_in_the_users_claude_folder_can_be_read_and_no_others(user, agent):
    folder = user.write("~/.claude/skills/a/SKILL.md", "A.").parent
    user.write("~/.claude/skills/a/forms.txt", "bundled")
    user.write("~/.claude/skills/a/.env", "decoy")
    (folder / "link").symlink_to(user.write("~/.claude/notes.txt", "decoy"))
    run = agent(yes=True).toolbox.run
    assert "bundled" in run("read", {"path": f"{folder}/forms.txt"}).text
    assert "forms.txt" in run("list", {"path": str(folder)}).text
    for name in (".env", "link", "../../notes.txt"):
        assert run("read", {"path": f"{folder}/{name}"}).is_error
    assert run("write", {"path": f"{folder}/new", "content": "x"}).is_error


def test_a_restriction_that_is_not_understood_is_named(user, agent):
    user.write(".claude/commands/go.md", "---\ndisallowed-tools: Wirte\n---\nGo.")
    assert "no tool is called Wirte" in use(agent("ok"), "/go")[1]
