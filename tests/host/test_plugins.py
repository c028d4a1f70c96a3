import ast
import json
import subprocess
import sys
from importlib.util import resolve_name

import pytest

from elelem import PluginRegistry
from elelem.host.errors import HostError
from elelem.plugins import BUILT_IN
from elelem.testing import call as scripted
from support.agent import call, one_line, results, say
from support.docs import ROOT, blocks
from support.reference import reference


def verb(name, text):
    return f"def register(r): r.verb({name!r}, lambda rest: print({text!r}, *rest))"


def adds(name, result="ok"):
    add = f"s.toolbox.add(lambda: {result!r}, name={name!r}, read_only=True)"
    return f"def register(r): r.setup({name!r}, lambda s: {add})"


def install(user, module, source):
    """A package with an entry point, on the path of the user's elelem."""
    user.write(f"~/site/{module}.py", source)
    user.write(f"~/site/{module}-1.dist-info/METADATA", f"Name: {module}\nVersion: 1\n")
    user.write(
        f"~/site/{module}-1.dist-info/entry_points.txt", f"[elelem.plugins]\n{module} = {module}\n"
    )
    user.env["PYTHONPATH"] = str(user.home / "site")


def test_each_place_replaces_the_one_before(user):
    install(user, "pkg", verb("history", "package"))
    assert user.run("history").stdout == "package\n"
    user.write("~/.agents/plugins/a.py", verb("history", "first"))
    user.write("~/.agents/plugins/b.py", verb("history", "user"))
    assert user.run("history", "x", "--yes", "--flag").stdout == "user x --flag\n"
    user.write(".agents/plugins/p.py", verb("history", "project"))
    user.run("trust")
    assert user.run("history").stdout == "project\n"
    user.write("extra.py", verb("history", "flag"))
    assert user.run("history", "--plugin", "extra.py").stdout == "flag\n"
    assert user.run("history", "--plugin", "extra").stdout == "flag\n"
    listing = user.run("plugins").stdout
    assert "verb: history (replaces history's)" in listing and "(replaces b's)" in listing


def test_a_setup_is_replaced_in_its_place_and_methods_chain():
    registry = PluginRegistry().setup("a", print).setup("b", print).setup("a", repr)
    assert [(name, r.value) for name, r in registry.registered("setup").items()] == [
        ("a", repr),
        ("b", print),
    ]


def test_an_unknown_provider_is_looked_for_as_a_package(user):
    source = "from elelem.testing import ScriptedDriver\n"
    source += "def register(r): r.provider('acme', lambda model: ScriptedDriver('From acme.'))"
    user.write("~/site/elelem_acme.py", source)
    result = user.run("ask", "-p", "acme", "hi", env={"PYTHONPATH": str(user.home / "site")})
    assert result.stdout == "From acme.\n"


def test_a_projects_plugin_runs_only_while_trusted(user):
    plugin = user.write(".agents/plugins/p.py", "open('ran', 'w')\ndef register(r): pass")
    ran = user.project / "ran"
    result = user.run("history")
    assert result.returncode == 0 and "elelem trust" in result.stderr
    assert "p.py" in user.run("trust").stdout and not ran.exists()
    user.run("history")
    ran.unlink()
    for change in (
        lambda: plugin.write_text(plugin.read_text() + " "),
        lambda: user.write(".agents/plugins/q.py", ""),
    ):
        change()
        assert "elelem trust" in user.run("history").stderr and not ran.exists()
        user.run("trust")
    user.run("trust", "--revoke")
    ran.unlink()
    user.run("history")
    assert not ran.exists()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("\n\ndef register(:", "bad.py:3: SyntaxError"),
        ("def register(r):\n    r.verb('good', print)\n    1 / 0", "bad.py:3: ZeroDivisionError"),
        ("import sys\nsys.exit(5)", "bad.py:2: SystemExit"),
        ("x = 1", "bad.py: it defines no register"),
        ("x = 1".encode("utf-16"), "bad.py: it holds NUL bytes, as UTF-16 does; save it as UTF-8"),
    ],
)
def test_a_broken_plugin_is_named_with_its_line_and_the_rest_load(user, source, words):
    user.write("~/.agents/plugins/a.py", "\ufeff" + verb("good", "fine") + "\r\n")
    bad = user.write("~/.agents/plugins/bad.py", source)
    result = user.run("good")
    assert (result.returncode, result.stdout) == (0, "fine\n") and words in result.stderr
    bad.rename(user.project / "bad.py")
    assert words in one_line(user.run("good", "--plugin", "bad.py"))


def test_a_setup_that_raises_stops_start_up(user, model):
    server = model(say())
    user.write("~/.agents/plugins/p.py", "def register(r):\n    r.setup('x', lambda s: 1 / 0)")
    assert "p.py:2: ZeroDivisionError" in one_line(user.run("ask", "hi"))
    assert not server.requests


def test_the_core_runs_a_third_partys_parts_with_every_built_in_off(user):
    user.write("~/.agents/elelem.toml", 'plugins.disable = ["built-ins"]')
    user.write(
        "~/.agents/plugins/own.py",
        """
from elelem.host.io import Input, Output
from elelem.testing import ScriptedDriver, call

class Lines(Input):
    lines = ["hello", "y"]
    def ask(self, prompt):
        return self.lines.pop(0) if self.lines else None

class Loud(Output):
    def print(self, text):
        print(text.upper(), end="")

def register(registry):
    echo = lambda request: f"{[t.name for t in request.tools]} {request.messages[-1].text}"
    registry.provider("own", lambda model: ScriptedDriver(call("ping"), echo))
    registry.setup("own", lambda session: session.toolbox.add(lambda: "pong", name="ping"))
    registry.input(lambda commands: Lines()).output(Loud)
""",
    )
    assert "['PING'] PONG" in user.run().stdout
    assert "no verb 'ask'" in one_line(user.run("ask", "hi"), 2)


def test_hooks_see_canonical_calls_and_can_veto_edit_and_rewrite(user, agent):
    user.write("a", "secret")
    reads = [scripted("READ_FILE", filepath=path) for path in ("vetoed", "elsewhere")]
    session, log = agent(reads, "Done."), []

    def narrow(call):
        log.append("narrow")
        if call.arguments["path"] == "vetoed":
            raise ValueError("not that one")
        call.arguments["path"] = "a"

    async def censor(call, result):
        result.text = result.text.replace("secret", "***")

    session.toolbox.before(narrow, tool="open").before(lambda call: log.append(call.name))
    session.toolbox.after(censor).before(lambda call: log.append("never"), tool="write")
    session.turn("go")
    vetoed, edited = session.conversation.messages[2:4]
    assert log == ["read", "narrow"] * 2
    assert vetoed.is_error and "not that one" in vetoed.text and "***" in edited.text


def test_tools_from_raw_schemas_take_and_return_mappings(agent):
    toolbox = agent(yes=True).toolbox
    params = {"n": {"type": "integer"}}
    toolbox.add(
        name="whole",
        params=params,
        required=["n"],
        aliases=["w"],
        handler=lambda args: {"twice": 2 * args["n"]},
    )
    toolbox.add(lambda n: {"error": "odd"}, name="named", params=params)
    toolbox.add(lambda: {}["hidden text"], name="crash")
    assert json.loads(toolbox.run("W", {"n": 2}).text) == {"twice": 4, "ok": True}
    assert "must be integer" in toolbox.run("whole", {"n": "two"}).text
    assert toolbox.run("named", {"n": 1}).is_error
    assert toolbox.run("crash").text == "The tool crash failed with KeyError."
    assert "whole" in toolbox.run("absent").text


def test_a_plugins_own_call_does_not_get_around_consent(user, agent):
    result = agent().toolbox.run("write", {"path": "a", "content": ""})
    assert result.metadata["needs_approval"] and not (user.project / "a").exists()


def test_reload_brings_back_everything_and_forgets_deleted_files(user, agent, monkeypatch):
    install(user, "reloaded_pkg", adds("packaged", "v1"))
    monkeypatch.syspath_prepend(user.home / "site")
    gone = user.write("~/.agents/plugins/gone.py", adds("gone"))
    session = agent("One.", scripted("write", path="a", content=""))
    session.turn("hi")
    gone.unlink()
    user.write("~/.agents/plugins/new.py", adds("new"))
    user.write("~/site/reloaded_pkg.py", adds("packaged", "v2"))
    session.reload()
    assert "gone" not in session.toolbox and "new" in session.toolbox and "read" in session.toolbox
    assert session.toolbox.run("packaged").text == "v2" and len(session.conversation.messages) == 2
    session.turn("write")
    assert session.waiting
    del sys.modules["reloaded_pkg"]


@pytest.mark.parametrize(
    "source", ["def register(:", "def register(r): r.setup('x', lambda s: 1 / 0)"]
)
def test_a_failed_reload_leaves_the_working_set(user, agent, source):
    plugin = user.write("~/.agents/plugins/p.py", adds("mine"))
    session = agent()
    session.commands.register("kept", print)
    registry = session.host.registry
    plugin.write_text(source)
    with pytest.raises(HostError, match=r"p\.py:1"):
        session.reload()
    assert session.toolbox.run("mine").text == "ok" and session.commands.get("kept")
    assert session.host.registry is registry


def undocumented_imports(source):
    """What a module in `plugins/` takes from the host or the engine that no plugin may rely on."""

    def is_core(module):
        return module == "elelem" or f"{module}.".startswith(("elelem.host.", "elelem.engine."))

    def is_allowed(module, name):
        if module in reference.MODULES:
            return name in reference.exports(module)
        if not module.startswith("elelem"):
            return True
        definition = reference.find(module, name)  # a feature may have imported it from the host
        return not is_core(module) and not (definition and is_core(definition.module))

    found = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.ImportFrom(module, names, level):
                module = resolve_name("." * level + (module or ""), "elelem.plugins")
                found += [f"{module}.{n.name}" for n in names if not is_allowed(module, n.name)]
            case ast.Import(names):
                found += [each.name for each in names if is_core(each.name)]
            case ast.Constant(str(text)) if text != "elelem" and is_core(text):
                found.append(text)  # as for `import_module`
    return found


def test_built_ins_import_only_documented_names():
    paths = list((ROOT / "src/elelem/plugins").rglob("*.py"))
    assert len(paths) > len(BUILT_IN)
    found = {path.name: undocumented_imports(path.read_text()) for path in paths}
    assert not {name: imports for name, imports in found.items() if imports}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from elelem import Session; from elelem.host.text import visible", []),
        ("from elelem.verbs.ask import ask", []),
        ("from elelem.host.text import one_line", ["elelem.host.text.one_line"]),
        ("from elelem.host.session import Session", ["elelem.host.session.Session"]),
        ("from elelem import host", ["elelem.host"]),
        ("from elelem.host import consent", ["elelem.host.consent"]),
        ("def f():\n from elelem.engine.state import new_id", ["elelem.engine.state.new_id"]),
        ("if TYPE_CHECKING:\n from ..host.consent import Mode", ["elelem.host.consent.Mode"]),
        ("from elelem.verbs.ask import Parser", ["elelem.verbs.ask.Parser"]),
        ("import elelem.engine.loop", ["elelem.engine.loop"]),
        ("import_module('elelem.host.consent')", ["elelem.host.consent"]),
    ],
)
def test_an_undocumented_import_is_found(source, expected):
    assert undocumented_imports(source) == expected


def test_built_ins_touch_nothing_private():
    """They may use their own underscored names, but no one else's."""
    for path in (ROOT / "src/elelem/plugins").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and "elelem" in (node.module or ""):
                assert not any(
                    alias.name[0] == "_" and alias.name[1] != "_" for alias in node.names
                ), path
            if isinstance(node, ast.Attribute) and node.attr[0] == "_" and node.attr[1] != "_":
                owner = ast.unparse(node.value).rpartition(".")[2].lstrip("_")
                assert owner not in ("session", "host", "registry", "toolbox", "consent"), path


def test_the_manuals_first_plugin_works(user, model):
    user.write("~/.agents/plugins/hello.py", blocks("docs/plugins.md")[0])
    user.write("a.txt", "1\n2\n")
    server = model(call("wc", path="a.txt"), say())
    assert user.run("ask", "count").returncode == 0
    assert json.loads(results(server)[0]) == {"lines": 2, "ok": True}
    assert "hello, Ada" in user.run("-p", "stub", input="/hello Ada\n").stdout


def test_the_manuals_other_examples_work(user):
    _, provider, embedding, *_ = blocks("docs/plugins.md")
    user.write("~/.agents/plugins/echo.py", provider)
    assert user.run("ask", "-p", "echo", "hello").stdout == "hello\n"
    assert user.run("shout", "a", "b").stdout == "A B\n"
    run = subprocess.run(
        [sys.executable, "-c", embedding],
        env=user.env,
        cwd=user.project,
        capture_output=True,
        text=True,
    )
    assert run.stdout.startswith("done [FileChange(path='note.txt'"), run.stderr


def test_the_audit_example_records_every_call(user, model):
    model(call("bash", command="echo hi"), call("read", path="absent"), say())
    user.run("ask", "--yes", "--plugin", str(ROOT / "examples/audit.py"), "go")
    [log] = user.home.rglob("audit.jsonl")
    records = [json.loads(line) for line in log.read_text().splitlines()]
    assert [(r["event"], r["tool"], r.get("failed")) for r in records] == [
        ("asked", "shell", None), ("finished", "shell", False),
        ("asked", "read", None), ("finished", "read", True),
    ]  # fmt: skip


@pytest.mark.slow
def test_the_example_package_installs_and_works(user, model):
    site = user.home / "site"
    install = [sys.executable, "-m", "uv", "pip", "install", "--offline", "--no-cache", "--no-deps"]
    options = ["--no-build-isolation", "--python", sys.executable, "--target", site]
    subprocess.run([*install, *options, ROOT / "examples/plugin-package"], check=True)
    user.env["PYTHONPATH"] = str(site)
    user.write("a.py", "x = 1  # TODO: name this\n")
    server = model(call("todos"), say())
    assert user.run("ask", "what is left?").returncode == 0
    assert "a.py:L1" in results(server)[0] and "name this" in user.run("todos").stdout
    assert "todos  [package" in user.run("plugins").stdout


@pytest.mark.parametrize(
    "setup", ["async def setup(session): pass", "def setup(session): json.loads('')"]
)
def test_a_setup_that_cannot_work_is_named_at_its_own_line(user, agent, setup):
    source = f"import json\n{setup}\ndef register(r): r.setup('mine', setup)"
    user.write("~/.agents/plugins/mine.py", source)
    with pytest.raises(HostError, match=r"mine\.py:2"):
        agent()


def test_links_neither_get_around_trust_nor_stop_start_up(user, agent):
    folder = user.project / ".agents/plugins"
    folder.mkdir(parents=True)
    (folder / "piped.py").symlink_to("/dev/null")
    assert agent().host.skipped == ["plugins/piped.py"]
    for name in "ab":
        (folder / name).symlink_to(".")
    assert not agent().host.trusted


def test_an_async_verb_may_exit(user):
    source = "async def leave(rest):\n    raise SystemExit(7)\ndef register(r): r.verb('x', leave)"
    user.write("~/.agents/plugins/p.py", source)
    result = user.run("x")
    assert (result.returncode, result.stderr) == (7, "")


def test_trust_does_not_advise_running_itself(user):
    user.write(".claude/settings.json", '{"permissions": {"allow": ["Bash(make)"]}}')
    done = user.run("trust")
    assert "allow rules" in done.stderr and "elelem trust" not in done.stderr
    assert "Trusted" in done.stdout
