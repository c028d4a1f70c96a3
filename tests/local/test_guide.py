"""The guide with real tools, and a script in place of the model."""

import random

import pytest

from elelem import Message, Request, coding_tools
from elelem.drivers import TextTools
from elelem.host.recovery.endings import UNFINISHED
from elelem.local.guide import pieces, prompt
from elelem.local.guide.guided import Guided
from elelem.local.guide.merging import Unsound, merged
from elelem.local.guide.project import exact_edits
from elelem.local.guide.renaming import after_a_move
from elelem.proof import feedback
from elelem.repair.result_text import NO_LEAD, ExactEdit, write_found
from elelem.testing import ScriptedDriver

BROKEN, RIGHT = "def half(n):\n    return n * 2\n", "def half(n):\n    return n / 2\n"
TEST = "from maths import half\n\nassert half(4) == 2\n"
LONG = "".join(f"def f{n}():\n    return 0\n\n\n" for n in range(40))
FAILS = "[Note: the work is done only when the check `make` passes.\nIt fails now:\nno]"
PASSES = "[Note: the work is done only when the check `make` passes.\nIt passes now.]"


def block(text):
    return f"```\n{text}```"


class Run:
    def __init__(self, user, files, asked, *replies, note=None, tools=(), found=("* 2", "/ 2")):
        def repair(task: str, command: str = "") -> str:
            """Stands in for the search."""
            self.repairs.append(command)
            if not found:
                return f"No change was found: the check {NO_LEAD}."
            return write_found("Mended half.", [ExactEdit("maths.py", *found)])

        for name, text in files.items():
            (user.project / name).parent.mkdir(parents=True, exist_ok=True)
            (user.project / name).write_bytes(text.encode())
        self.model, self.root, self.repairs = ScriptedDriver(*replies), user.project, []
        tools = [*coding_tools(user.project), repair, *tools]
        driver = Guided(TextTools(self.model))
        self.request = Request(driver, tools=tools, auto_tools=True, max_rounds=50)
        history = [Message.user(text) for text in (asked, note) if text]
        self.response = self.request.run(history=history)

    def go_on(self, text):
        self.response = self.request.run(text, history=self.response.messages)

    def told(self, step):
        return self.model.requests[step].messages[-1].text

    def file(self, name):
        return (self.root / name).read_bytes().decode()

    @property
    def calls(self):
        return [call.name for message in self.response.messages for call in message.tool_calls]

    @property
    def gave_up(self):
        return self.response.text.startswith(f"{UNFINISHED}: ")


@pytest.fixture
def run(user, monkeypatch):
    monkeypatch.setenv("PATH", user.env["PATH"])
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return lambda *args, **options: Run(user, *args, **options)


def test_a_failing_check_goes_to_repair_before_anything_is_read(run):
    done = run({"maths.py": BROKEN}, "Ein Test schlägt fehl.", "fix: the tests", note=FAILS)
    assert (done.calls, done.repairs) == (["repair", "edit"], [""])
    assert (done.file("maths.py"), done.response.text) == (RIGHT, "Mended half.")
    assert len(done.model.requests) == 1
    done.go_on(feedback.write_feedback("make", "no"))
    assert done.gave_up


def test_other_work_comes_first_and_repair_only_if_the_check_objects(run):
    replies = "create: a.txt", block("hi\n")
    done = run({"maths.py": BROKEN}, "Crea a.txt", *replies, note=FAILS)
    assert (done.file("a.txt"), done.repairs) == ("hi\n", [])
    done.go_on(feedback.write_feedback("make", "no"))
    assert done.response.text == "Created a.txt.\nMended half."


def test_a_requested_change_is_mended_and_never_taken_back(run):
    replies = "change: half", block(RIGHT), block(RIGHT.replace("/", "//"))
    asked = "Halve in maths.py"
    done = run(
        {"maths.py": BROKEN}, asked, *replies, note=PASSES, found=("return n // 2", "return n * 2")
    )
    done.go_on(feedback.write_feedback("make", "want an int"))
    assert "want an int" in done.told(2)
    done.go_on(feedback.write_feedback("make", "want 8"))
    assert done.gave_up
    assert "n // 2" in done.file("maths.py")


@pytest.mark.parametrize(("found", "mended"), [("/ 2", True), ("* 3", False)])
def test_with_no_check_the_tests_are_found_and_run_again(run, found, mended):
    files = {"maths.py": BROKEN, "test_maths.py": TEST}
    done = run(files, "修复测试", "fix: the tests", found=("* 2", found))
    assert done.repairs == ["python3 test_maths.py"]
    assert done.gave_up != mended


@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_change_in_a_long_file_keeps_every_other_byte(run, mark, ending):
    text = mark + (LONG + "LAST = 1").replace("\n", ending)
    replies = "change: f17 to return 7", block("def f17():\n\n    return 7\n")
    done = run({"m.py": text}, "f17 debe devolver 7.", *replies)
    assert "f16" not in done.told(1)
    assert done.file("m.py") == text.replace(
        f"17():{ending}    return 0", f"17():{ending}    return 7"
    )


def test_bad_changes_never_reach_the_file(run):
    text = f"LIMIT = 1\n{BROKEN}"
    tries = [block(each) for each in (text, f"LIMIT = (\n{BROKEN}", "pip install limit\n")]
    done = run({"m.py": text}, "Set the limit in m.py to 2.", "change: limit", *tries)
    assert "changes nothing" in done.told(2)
    assert "syntax error" in done.told(3)
    assert done.file("m.py") == text
    assert done.gave_up


def test_a_command_is_never_made_a_file(run):
    done = run({}, "No module named rich", "create: pip install rich")
    assert done.gave_up
    assert "write" not in done.calls


def test_a_named_file_that_was_left_out_is_asked_about(run):
    replies = "change: port to 90", "a.ini", block("port = 90\n"), "b.md", block("Port 90.\n")
    done = run({"a.ini": "port = 80\n", "b.md": "Port 80.\n"}, "Port 90: a.ini, b.md", *replies)
    assert done.response.text == "Changed a.ini.\nChanged b.md."


@pytest.mark.parametrize(
    ("verb", "old", "written", "new"),
    [
        ("change", "a = 'x'\n\nb = 1", 'a = "x"\nb = 2', "a = 'x'\n\nb = 2"),
        ("change", "# why\na = 1\nb = 1", "b = 2", "# why\na = 1\nb = 2"),
        ("change", "x\ny\nz", "w", None),
        ("change", "# why\na = 1\nb = 1", "a = 1\nb = 2", "# why\na = 1\nb = 2"),
        ("change", "\tif x {\n\t\ty()\n\t}", "if z {\n    y()\n}", "\tif z {\n\t\ty()\n\t}"),
        ("add", "def a():\n  x", "def b():\n  y", "def a():\n  x\n\ndef b():\n  y"),
        ("change", "a = 1\nb = 1\nc = 1", "b = 2\nc = 1", "a = 1\nb = 2\nc = 1"),
        ("add", "dist", "logs", "dist\nlogs"),
        ("add", "a = 1\nc = 3", "a = 1\nb = 2\nc = 3", "a = 1\nb = 2\nc = 3"),
        ("remove", "a = 1\nb = 2\nc = 3", "a = 1\nc = 3", "a = 1\nc = 3"),
    ],
)
def test_only_what_was_meant_is_taken_from_a_rewrite(verb, old, written, new):
    piece = pieces.Piece("f", 0, tuple(old.split("\n")))
    try:
        assert "\n".join(merged(piece, written.split("\n"), {verb}, "b")) == new
    except Unsound:
        assert new is None


def test_pieces_cover_any_file_and_edits_have_one_match():
    rng = random.Random(3)
    rows = ["def f():", "    x = 1", "", "}", "x = 1", "\tx", "[s]", "# c", "  "]
    for _ in range(150):
        old = [*rng.choices(rows, k=rng.randrange(80)), "end"]
        covered = [line for piece in pieces.cut("f", old) for line in piece.lines if line.strip()]
        assert covered == [line for line in old if line.strip()]
        new = [*(rng.choice(rows) if rng.random() < 0.1 else line for line in old[1:]), "end"]
        text = "\n".join(old)
        for before, after in exact_edits(old, new):
            assert text.count(before) == 1
            text = text.replace(before, after)
        assert text == "\n".join(new)


def test_a_rename_leaves_what_is_only_spelt_the_same(run):
    template = "import json\nfrom db import {0}\nprint('load it', json.load, {0}(), loader)\n"
    files = {"db.py": "def load(): ...\n", "app.py": template.format("load")}
    done = run(files, "把load改名为fetch", "rename: load to fetch everywhere")
    assert done.file("app.py") == template.format("fetch")
    assert done.file("db.py") == "def fetch(): ...\n"


def test_a_function_moves_with_its_imports(run):
    files = {"a.py": "import os\n\n\ndef f():\n    return os.sep\n", "c.py": "from a import f\n"}
    done = run(files, "Move f from a.py to b.py", "move: f from a.py to b.py")
    assert done.file("b.py") == files["a.py"].replace("\n\n\n", "\n\n")
    assert (done.file("a.py"), done.file("c.py")) == ("import os\n", "from b import f\n")


def test_a_javascript_function_moves_and_is_required(run):
    function = "function f() {\n  return 1;\n}\n"
    done = run({"a.js": f"{function}\nf();\n"}, "Sposta f in lib/b.js", "move: f -> lib/b.js")
    assert done.file("a.js") == "const { f } = require('./lib/b.js');\nf();\n"
    assert done.file("lib/b.js") == f"{function}\nmodule.exports = {{ f }};\n"


def test_a_function_of_a_long_file_is_removed_without_the_model(run):
    done = run({"m.py": LONG}, "Entferne f9 aus m.py", "remove: function f9 from m.py")
    assert done.file("m.py") == LONG.replace("def f9():\n    return 0\n\n\n", "")


def test_a_file_moves_with_its_references(run):
    files = {"util.py": "X = 1\n", "main.py": "import util\nprint(util.X)\n"}
    done = run(files, "util.py → text.py", "rename: util.py -> text.py")
    assert (done.file("text.py"), done.file("main.py")) == (
        "X = 1\n",
        "import text\nprint(text.X)\n",
    )


@pytest.mark.parametrize(
    ("path", "line", "new"),
    [
        ("main.js", "require('./a')", "require('./lib/a')"),
        ("docs/x.md", "[a](../a.js), a cat", "[a](../lib/a.js), a cat"),
        ("lib/a.js", "import b from './b.js'", "import b from '../b.js'"),
    ],
)
def test_paths_follow_a_move(path, line, new):
    assert after_a_move(path, [line], "a.js", "lib/a.js") == [new]


def test_a_file_is_deleted_only_on_a_second_opinion(run):
    files, asked = {"a.txt": "one\ntwo\n"}, "Borra two de a.txt"
    done = run(files, asked, "delete: a.txt", "only something in it", block("one\n"))
    assert done.file("a.txt") == "one\n"
    assert not (run({}, "Borra a.txt", "delete: a.txt", "the whole file").root / "a.txt").exists()


def test_a_program_is_run_and_not_shown(run):
    done = run({"six.sh": "echo $((2 * 3))\n"}, "Lance six.sh", "run: six.sh", "$ sh six.sh", "6")
    assert "echo" not in done.told(1)
    assert "$ sh six.sh\n6" in done.told(2)
    assert all(r.messages[: len(prompt.OPENING)] == prompt.OPENING for r in done.model.requests)


def test_a_question_sees_no_secret(run):
    done = run({"a.ini": "x = 1\n", ".env": "KEY=hush\n"}, "What is in .env?", "answer: .env", "?")
    assert "hush" not in str(done.model.requests)


def test_a_large_project_is_searched_by_the_plans_words(run):
    files = {f"pkg{n % 9}/m{n}.py": f"V{n} = {n}\n" for n in range(60)}
    files["zoo/deep/keeper.py"] = "FEEDING_HOUR = 14\n"
    done = run(files, "几点喂食？", "answer: feeding", "14")
    assert "FEEDING_HOUR = 14" in done.told(1)


def test_a_hidden_file_is_not_taken_for_a_new_one(run):
    replies = "create: .gitignore", block("logs\n")
    done = run({".gitignore": "dist\n"}, "Add logs to .gitignore", *replies)
    assert done.file(".gitignore") == "dist\nlogs\n"


def test_a_plugin_tool_is_offered(run):
    def forecast(city: str) -> str:
        """Tell the weather."""
        return f"Rain in {city}"

    replies = "use: forecast", "forecast Oslo", "Answer: Wet."
    done = run({}, "How is it in Oslo?", *replies, tools=[forecast])
    assert "forecast: Tell the weather." in done.told(0)
    assert "repair" not in done.told(0)
    assert "Rain in Oslo" in done.told(2)
    assert done.response.text == "Wet."


PROVIDER = """
from elelem.drivers import TextTools
from elelem.local.guide.guided import Guided
from elelem.testing import ScriptedDriver

def reply(request):
    told = request.messages[-1].text
    if told.endswith("Plan?"):
        return "change: the number"
    return "```\\n%s\\n```" % ("2" if "want 2" in told else "1")

def register(registry):
    registry.provider("guided", lambda model: Guided(TextTools(ScriptedDriver(*[reply] * 9))))
"""


@pytest.mark.slow
def test_the_users_check_is_taken_up_after_approval_in_another_process(user):
    user.write("~/.agents/plugins/guided.py", PROVIDER)
    user.write("n.txt", "0\n")
    check = "grep -q '[02]' n.txt || { echo want 2; false; }"
    done = user.run("ask", "-p", "guided", "--check", check, "Raise the number in n.txt")
    assert (user.project / "n.txt").read_text() == "0\n"
    for _ in range(2):  # the two edits; the check only looks
        assert done.returncode == 3, done.stderr
        done = user.run("approve")
    assert (done.returncode, done.stdout) == (0, "Changed n.txt.\n"), done.stderr
    assert (user.project / "n.txt").read_text() == "2\n"


@pytest.mark.slow
def test_a_denied_call_is_never_reported_as_done(user):
    user.write("~/.agents/plugins/guided.py", PROVIDER)
    user.write("n.txt", "0\n")
    user.run("ask", "-p", "guided", "Raise the number in n.txt")
    assert user.run("deny").stdout.startswith(f"{UNFINISHED}: n.txt was not changed")


@pytest.mark.parametrize(
    "more", ["add: a note to NEWS.md", "change: half in maths.py", "change: it"]
)
def test_after_a_repair_no_step_is_taken_that_was_not_asked_for_or_is_done(run, more):
    done = run({"maths.py": BROKEN}, "Mend maths.py", f"fix: the bug\n{more}", note=FAILS)
    assert (done.file("maths.py"), done.response.text) == (RIGHT, "Mended half.")
    assert len(done.model.requests) == 1


SERVICES = "services:\n" + "".join(
    f"  {name}:\n    image: {name}:1\n    restart: always\n    port: 1\n    user: app\n\n"
    for name in ("web", "api", "cache", "queue", "store")
)
CACHE = "  cache:\n    image: cache:1\n    restart: always\n    port: 1\n    user: app\n\n"


@pytest.mark.parametrize(
    ("plan", "written", "old", "new"),
    [
        ("change: image of cache", "image: cache:2\n", "cache:1", "cache:2"),
        ("change: image of cache", "services:\n  image: cache:2\n``\n", "cache:1", "cache:2"),
        ("remove: cache service", "", CACHE, ""),
        ("change: restart for all, as cache", "restart: never\n", "always", "never"),
    ],
)
def test_a_sloppy_rewrite_of_settings_is_understood(run, plan, written, old, new):
    done = run({"c.yml": SERVICES}, "c.yml", plan, block(written))
    assert done.file("c.yml") == SERVICES.replace(old, new)


@pytest.mark.parametrize(
    ("path", "text", "plan", "new"),
    [
        ("p.ini", "[p]\nname = a\n", "rename: name -> till", "[p]\nname = till\n"),
        ("i.html", "<title>A</title>\n", 'rename: title to "A B"', "<title>A B</title>\n"),
        ("s.py", "HOSTS = []\n", "add: example.com to the hosts", "HOSTS = ['example.com']\n"),
        (".gitignore", "dist\n", "add: keys.txt to .gitignore", "dist\nkeys.txt\n"),
        (".github/ci.yml", "python: 3\n", "change: python to 4", "python: 4\n"),
    ],
)
def test_a_step_that_only_looks_like_a_rename_or_a_new_file_is_an_edit(run, path, text, plan, new):
    done = run({path: text}, plan.partition(": ")[2].removesuffix(path), plan, block(new))
    assert (done.file(path), done.response.text) == (new, f"Changed {path}.")


def test_a_line_is_picked_if_the_model_will_not_leave_it_out(run):
    text = '{\n  "a": 1,\n  "b": 2\n}\n'
    done = run({"c.json": text}, "Drop b", "remove: b", *[block(text)] * 3, '"b": 2')
    assert done.file("c.json") == '{\n  "a": 1\n}\n'


def test_a_copy_is_changed_and_its_original_is_not(run):
    plan = "change: copy a.ini to b.ini and set x to 2"
    done = run({"a.ini": "x = 1\n"}, "a.ini → b.ini, x = 2", plan, block("x = 2\n"))
    assert (done.file("a.ini"), done.file("b.ini")) == ("x = 1\n", "x = 2\n")


def test_a_new_file_is_written_once_and_gets_its_imports(run):
    plan = "create: a script that uses half, in show.py\nadd: a call to show.py"
    done = run({"maths.py": RIGHT}, "Call half in a new show.py", plan, block("half(Path)\n"))
    assert (
        done.file("show.py") == "from pathlib import Path\nfrom maths import half\n\nhalf(Path)\n"
    )


def test_a_folder_is_renamed_with_its_imports(run):
    files = {"lib/a.py": "X = 1\n", "m.py": "from lib.a import X  # a lib\n"}
    done = run(files, "lib → core", "rename: lib -> core")
    assert done.file("m.py") == "from core.a import X  # a lib\n"
    assert done.file("core/a.py") == "X = 1\n"


@pytest.mark.parametrize(("tried", "left"), [(4, 4), (5, 0)])
def test_with_no_lead_the_editor_tries_and_takes_back_what_fails(run, tried, left):
    files = {"check.sh": "grep -q 4 a.ini || { echo a.ini: want 4; false; }\n", "a.ini": "n = 0\n"}
    note, reply = FAILS.replace("make", "sh check.sh"), block(f"n = {tried}\n")
    done = run(files, "Fix it", "fix: the tests", reply, note=note, found=None)
    assert "want 4" in done.told(1)
    assert done.file("a.ini") == f"n = {left}\n"
    assert done.gave_up == (left == 0)
    assert ("Changed" in done.response.text) == (left == 4)


def test_a_crash_on_broken_settings_is_mended_there(run):
    files = {"a.py": "import json\njson.load(open('c.json'))\n", "c.json": "[\n1\n2\n]\n"}
    done = run(files, "a.py crashes", "fix: the crash of a.py")
    assert (done.file("c.json"), done.repairs) == ("[\n1,\n2\n]\n", [])


@pytest.mark.parametrize(("command", "seen"), [("wc -l t.csv", "40 t.csv"), ("false", "40 lines")])
def test_a_long_table_is_counted_by_a_command_or_else_shown(run, command, seen):
    done = run({"t.csv": "a,1\n" * 40}, "Rows in t.csv?", "answer: rows", f"$ {command}", "40")
    assert seen in done.told(2)


def test_a_silent_command_is_reported_without_the_model(run):
    done = run({"a.sh": "true\n"}, "a.sh +x", "run: chmod", "$ chmod +x a.sh")
    assert done.response.text == "Ran `chmod +x a.sh`."


def test_an_entry_that_is_dropped_beside_a_replaced_one_stays(run):
    replies = "remove: flask\nadd: fastapi", block("click\nfastapi\n")
    done = run({"r.txt": "click\nflask\nrich\n"}, "flask → fastapi", *replies)
    assert done.file("r.txt") == "click\nfastapi\nrich\n"


def test_callers_are_asked_about_when_parameters_change(run):
    files = {"a.py": "def f(x):\n    return x\n", "b.py": "from a import f\nf(1)\n"}
    new = "def f(x, y):\n    SCALE = 2\n    return x * y * SCALE\n", "from a import f\nf(1, 5)\n"
    replies = "change: f in a.py", block(new[0]), "b.py", block(new[1])
    done = run(files, "Give f in a.py a factor", *replies)
    assert done.file("a.py") == "SCALE = 2\n\ndef f(x, y):\n    return x * y * SCALE\n"
    assert done.file("b.py") == new[1]


def test_files_are_counted_for_the_model(run):
    files = dict.fromkeys(["a.py", "src/b.py", "src/c/d.py", "src/e.txt"], "")
    done = run(files, "¿Cuántos hay?", "answer: how many Python files are in src", "2")
    assert "src/ has 3 files in all: 2 .py files, 1 .txt files." in done.told(1)


def test_the_model_may_write_just_the_line_that_is_to_go(run):
    replies = "remove: unused import", block("import os\n")
    done = run({"t.py": "import os\nimport sys\n\nsys.exit()\n"}, "Tidy t.py", *replies)
    assert done.file("t.py") == "import sys\n\nsys.exit()\n"


def test_records_that_open_alike_are_told_apart(run):
    rows = "".join(
        f"  {{\n    land: 'Ort{chr(97 + n)}x',\n    preis: 4,\n  }},\n" for n in range(20)
    )
    text = f"// Preise in Euro.\nconst P = [\n{rows}];\n".replace("Ortkx", "Ungarn")
    labels = [piece.label for piece in pieces.cut("p.js", text.split("\n"))]
    assert len(labels) == len(set(labels))
    [chosen] = [label for label in labels if "Ungarn" in label]
    reply = block("{\n  land: 'Ungarn',\n  preis: 7,\n}\n")
    done = run(
        {"p.js": text}, "Ungarn kostet jetzt 7 Euro", "change: Hungary to 7 euro", chosen, reply
    )
    assert chosen in done.told(1)
    assert done.file("p.js") == text.replace("Ungarn',\n    preis: 4", "Ungarn',\n    preis: 7")


def test_the_model_may_write_only_the_function_that_it_changes(run):
    other = "\n\ndef twice(n):\n    return n + n\n"
    done = run({"maths.py": BROKEN + other}, "Mend maths.py", "change: it", block(RIGHT))
    assert done.file("maths.py") == RIGHT + other


def test_prose_is_shown_with_the_code_that_it_must_agree_with_and_a_diff_is_refused(run):
    files = {"README.md": "It waits 5 s (`WAIT_S`).\n", "run.sh": "WAIT_S=9\n"}
    replies = "```diff\n- It waits 5 s (`WAIT_S`).\n```", block("It waits 9 s (`WAIT_S`).\n")
    done = run(files, "Bring the README up to date", "change: README", *replies)
    assert "WAIT_S=9" in done.told(1)
    assert done.file("README.md") == "It waits 9 s (`WAIT_S`).\n"


def test_a_test_is_not_offered_for_a_change_that_is_not_about_tests(run):
    files = {"maths.py": BROKEN, "test_maths.py": f"# half should halve\n{TEST}"}
    done = run(files, "half should halve", "change: half should halve", block(RIGHT))
    assert (done.file("maths.py"), done.file("test_maths.py")) == (RIGHT, files["test_maths.py"])
