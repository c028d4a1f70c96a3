"""A program that follows the released manual keeps working.

The files in programs/ stand for users' code, which nobody updates. If one fails, mend elelem.
"""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from promises.stores.scenes import calls

PROGRAMS = Path(__file__).with_name("programs")
PLUGIN, TERMINAL = str(PROGRAMS / "plugin.py"), str(PROGRAMS / "terminal.py")
DOCUMENTED_MODULES = re.compile(
    r"""elelem(\.(errors|events|steps|drivers|testing|agentlang|delegates|plugins\.tracing
    |host\.(access|errors|events|flags|host|io|text)
    |workspace\.(change|paths|shell|snapshots|worktrees)))?""",
    re.VERBOSE,
)
BUILT_INS = """
    instructions progress providers local toolkit ask chat commands prices subagent history undo
    trust doctor completion web workflows durable delegation skills mcp acp tracing context
"""
VERBS = """
    ask approve deny chat history diff undo trust plugins doctor completion run check repl resume
    runs worker code agents lessons stats status mcp acp
"""
PROVIDERS = """
    anthropic openai openai-chat openai-responses openrouter gemini groq mistral deepseek cerebras
    azure ollama local stub
"""
SLASH_COMMANDS = """
    help clear resume compact context diff undo plan init shell provider model effort cost tools
    skills mcp reload exit agents lessons stats status
"""


def run_program(user, name, *arguments):
    command = [sys.executable, "-P", PROGRAMS / name, *arguments]
    env = user.env | {"SOME_API_KEY": "a-dummy-key-0123456789"}
    done = subprocess.run(command, cwd=user.project, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("finished\n")


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def words_of(text):
    return set(re.findall(r"[\w-]+", text))


def test_the_programs_import_only_documented_modules():
    """A tool that rewrites imports after a move would otherwise hide the break."""
    files = [*PROGRAMS.glob("*.py"), *PROGRAMS.parent.glob("stores/*.py")]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    ours = {module for module in modules if module.startswith("elelem")}
    assert len(ours) >= 20
    assert [module for module in ours if not DOCUMENTED_MODULES.fullmatch(module)] == []


def test_a_program_that_uses_the_library(user, serve):
    server = serve({"text": "Hello.", "usage": [1000, 100], "repeat": 5})
    run_program(user, "library.py", server.url)


def test_a_program_that_uses_the_workspace(user):
    run_program(user, "workspace.py")


def test_a_program_that_drives_a_session(user):
    run_program(user, "session.py", PLUGIN)


def test_a_plugins_tools_and_setup_reach_the_model(user, model):
    user.write("two.txt", "one\ntwo\n")
    used = calls(
        ("wc", {"filepath": "two.txt"}),
        ("PARROT", {"text": "hi"}),
        ("cheer", {}),
        ("repeat", {"text": "never"}),
        ("complain", {"why": "cold"}),
        ("context", {"name": "WEATHER"}),
        ("context", {"name": "TIDES_FULL"}),
    )
    server = model(used, {"text": "Done."})
    done = user.run("ask", "--plugin", PLUGIN, "--model", "any-id", "Go")
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    assert "closed" in done.stderr

    body = server.requests[-1].body
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    assert json.loads(results[0]) == {"ok": True, "lines": 2}
    assert results[1] == "hi before after repeat" and results[2].startswith("hooray")
    assert "vetoed" in results[3]
    assert json.loads(results[4][results[4].index("{") :]) == {"ok": False, "error": "cold"}
    assert "sunny" in results[5] and "tides at full" in results[6]
    offered = {tool["function"]["name"] for tool in body["tools"]}
    assert offered >= {"wc", "deploy", "repeat", "read", "shell", "fetch", "task", "code"}
    assert not offered & {"complain", "parrot", "git"}
    system = body["messages"][0]["content"]
    assert "Mind the gap." in system and "Turn 1." in system
    assert body["temperature"] == 0.25


@pytest.mark.parametrize(
    ("arguments", "status", "stdout", "stderr"),
    [
        (["shout", "a\x1bb"], 7, "A\\x1bB\n", ""),
        (["shout", "host"], 1, "", "the host objects"),
        (["shout", "usage"], 2, "", "not like that"),
        (["later", "--yes", "a", "--", "b"], 0, "42 a -- b\n", ""),
        (["ask", "-p", "echo", "Anyone?"], 0, "Anyone?\n", ""),
        (["code", "buy milk", "--agent", "jotter"], 0, "Noted for later.\n", "around buy milk"),
        (["run", "count.agent", "main"], 0, '{\n  "result": 3\n}\n', "our runner"),
    ],
)
def test_a_plugins_verbs_provider_and_services(user, arguments, status, stdout, stderr):
    user.write("~/.agents/plugins/ours.py", Path(PLUGIN).read_text())
    user.write(
        "count.agent",
        """task count_words(text: String) -> Number {}
        pipeline main() -> Number { let n = count_words("a b c"); return n; }""",
    )
    done = user.run(*arguments, env={"ELELEM_PROVIDER": "stub"})
    assert (done.returncode, done.stdout) == (status, stdout), done.stderr
    assert stderr in done.stderr


def test_a_plugins_input_and_output(user, model):
    writes = [("write", {"path": name, "content": "new\n"}) for name in ("a.txt", "b.txt")]
    model(calls(*writes, ("deploy", {"target": "moon"})), {"text": "Done."}, {"text": "More."})
    plugins = "--plugin", PLUGIN, "--plugin", TERMINAL
    done = user.run(*plugins, input="/hi you\n/show a.txt\n/help\nWrite\n")
    assert done.returncode == 0, done.stderr
    notes = json_lines(done.stdout)
    for wanted in (
        *(["output attached"], ["input attached"], ["output closed"], ["input closed"]),
        *(["print", "HELLO, YOU"], ["print", "A FILE"], ["print", "DONE."]),
        *(["during"], ["waiting"], ["doing", *writes[1]]),
    ):
        assert wanted in notes
    write, deploy = (note[1:] for note in notes if note[0] == "approve")  # "always" covers b.txt
    assert write[:2] == ["write", "write"] and "+new" in write[2] and write[3:] == ["", True]
    assert deploy[:4] == ["deploy", "other", "to moon", "For real."]
    assert words_of(done.stdout.replace("\\n", " ").lower()) >= {"f13", *SLASH_COMMANDS.split()}

    notes = json_lines(user.run(*plugins, "-c", input="/undo\n").stdout)
    assert ["recap", "Done."] in notes and ["suggest", "Write"] in notes
    assert not (user.project / "a.txt").exists()
    done = user.run("ask", *plugins, "More")  # the `progress` service
    assert '["print", "MORE."]' in done.stdout + done.stderr, done.stderr


def test_the_names_of_verbs_providers_and_built_in_plugins(user):
    def offered(kind, listing):
        return words_of(" ".join(re.findall(rf"^ +{kind}: (.*)", listing, re.MULTILINE)))

    listing = user.run("plugins").stdout
    assert set(re.findall(r"^[\w-]+", listing, re.MULTILINE)) >= set(BUILT_INS.split())
    assert offered("verb", listing) >= set(VERBS.split())
    assert offered("provider", listing) >= set(PROVIDERS.split())

    # `trust` stays, as it has the verb that lists the rest.
    disabled = [name for name in BUILT_INS.split() if name != "trust"]
    user.write("~/.agents/elelem.toml", f"[plugins]\ndisable = {json.dumps(disabled)}\n")
    done = user.run("plugins")
    assert (done.returncode, done.stderr) == (0, "")
    assert offered("verb", done.stdout) & set(VERBS.split()) == {"trust", "plugins"}
    assert not offered("provider", done.stdout) & set(PROVIDERS.split())


def test_global_flags_and_json_events(user, model):
    server = model(
        calls(("shell", {"command": "echo hi | tee note.txt"})),
        {"text": "Noted.", "usage": [30, 4]},
        calls(("write", {"path": "more.txt", "content": "more"})),
        {"text": "Left alone."},
    )
    flags = (
        *("--provider", "openai", "--model", "any-id", "--effort", "high", "--plugin", PLUGIN),
        *("--context-window", "50000", "--system-prompt", "Be kind.", "--max-rounds", "5"),
        *("--max-cost", "9", "--network", "--add-dir", str(user.home), "--no-sandbox", "--json"),
    )
    done = user.run("ask", *flags, "--yes", "--check", "test -s note.txt", "--", "Make a note")
    assert done.returncode == 0, done.stderr
    body = server.requests[0].body
    assert (body["model"], body["reasoning_effort"]) == ("any-id", "high")
    assert body["messages"][0]["content"].startswith("Be kind.")

    events = json_lines(done.stdout)
    last = {event["type"]: event for event in events}
    assert events[-1]["type"] == "turn_finished"
    assert last.keys() >= {"turn_started", "tool_output", "check_started", "check_finished"}
    assert last["greeted"]["whom"] == "world"
    assert (last["round_started"]["round"], last["round_started"]["model"]) == (1, "any-id")
    assert last["text_delta"]["text"] == last["assistant_message"]["message"]["text"] == "Noted."
    finished = last["round_finished"]
    assert finished.keys() >= {"round", "model", "total_usage", "cost", "call_count"}
    assert (finished["usage"]["input_tokens"], finished["finish_reason"]) == (30, "stop")
    assert last["tool_started"]["call"] == last["tool_finished"]["call"]
    assert last["tool_finished"]["call"].keys() >= {"id", "name", "arguments"}
    assert "hi" in last["tool_finished"]["result"]["text"]
    result = events[-1]["result"]
    assert (result["status"], result["text"], result["waiting"]) == ("done", "Noted.", [])
    assert [change["path"] for change in result["changes"]] == ["note.txt"]
    assert result["usage"] == finished["total_usage"]

    done = user.run("ask", "--continue", "--json", "More")
    [waiting] = json_lines(done.stdout)[-1]["result"]["waiting"]
    assert (done.returncode, waiting["call"]["name"]) == (3, "write")
    assert user.run("deny", "--reason", "enough").stdout == "Left alone.\n"
    exported = json.loads(user.run("history", "export").stdout)
    done = user.run("ask", "-p", "stub", "--resume", exported["id"][:6], "--plan", "rm note.txt")
    assert done.returncode == 0 and (user.project / "note.txt").exists()
