"""The guide with real tools, and a script in place of the model."""

import random

import pytest

from elelem import Request, coding_tools
from elelem.drivers import TextTools
from elelem.local.guide import parts, source
from elelem.local.guide.guided import UNFINISHED, Guided
from elelem.local.guide.task import TaskWording
from elelem.testing import ScriptedDriver

BROKEN, RIGHT = "def half(n):\n    return n * 2\n", "def half(n):\n    return n / 2\n"
TEST = "from maths import half\n\nassert half(4) == 2\n"
LONG = "".join(f"def f{n}():\n    return 0\n\n" for n in range(12))


def write(path, content):
    return f"write {path}\ncontent:\n```\n{content}```"


def edit(path, old, new):
    return f"edit {path}\nold: {old}\nnew:\n```\n{new}```"


class Run:
    def __init__(self, user, files, prompt, *replies, tools=()):
        for name, text in files.items():
            user.write(name, text)
        self.model, self.root = ScriptedDriver(*replies), user.project
        tools = [*coding_tools(user.project), *tools]
        driver = Guided(TextTools(self.model))
        self.request = Request(driver, tools=tools, auto_tools=True, max_rounds=50)
        self.response = self.request.run(prompt)
        assert len(self.model.requests) == len(replies)

    def told(self, step):
        return self.model.requests[step].messages[-1].text

    def may(self, step, text):
        return f'"{text}' in self.model.requests[step].params["extra"]["grammar"]

    def file(self, name):
        return (self.root / name).read_bytes().decode()


@pytest.fixture
def run(user, monkeypatch):
    monkeypatch.setenv("PATH", user.env["PATH"])
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return lambda *args, **options: Run(user, *args, **options)


@pytest.mark.parametrize(
    ("prompt", "traits"),
    [
        ("What does add() return?", "only_asks"),
        ("Why is the sky blue", "only_asks"),
        ("Can you fix the typo in a.md?", "changes"),
        ("The limit should be 5", "changes"),
        ("Do the tests pass?", "runs runs_tests"),
        ("Make the tests pass", "changes runs_tests mends_tests"),
        ("Add a test that fails for None", "changes"),
        ("Delete old.txt", "changes moves_files"),
        ("Delete the comment in old.txt", "changes"),
        ("Hello there", ""),
        ("sort.py is slow, why?", "only_asks"),
        ("Get the version from a.toml", ""),
        ("Explain this\n\n```\nrun it. fix it\n```", "only_asks"),
    ],
)
def test_wording(prompt, traits):
    known = ("only_asks", "changes", "runs", "runs_tests", "mends_tests", "moves_files")
    assert {name for name in known if getattr(TaskWording(prompt), name)} == set(traits.split())


def test_a_failing_test_is_shown_kept_and_run_again(run):
    files = {"maths.py": BROKEN, "test_maths.py": TEST}
    wrong = write("maths.py", BROKEN.replace("*", "+"))
    done = run(files, "Make the test pass.", wrong, write("maths.py", RIGHT), "Answer: Fixed.")
    assert BROKEN in done.told(0)
    assert "AssertionError" in done.told(0)
    assert done.may(0, "maths.py")
    assert not done.may(0, "test_maths.py")
    assert "n + 2" in done.told(1)
    assert "n * 2" not in str(done.model.requests[1].messages)
    assert [done.may(step, "Answer") for step in range(3)] == [False, False, True]
    prompts = [[r.system, *(m.text for m in r.messages)] for r in done.model.requests]
    assert prompts[1][:-1] == prompts[0][:-1]
    assert prompts[2][:-2] == prompts[1]


def test_a_function_that_nothing_calls_is_no_fix(run):
    idle = write("maths.py", f"{BROKEN}\ndef third(n):\n    return n / 3\n")
    files = {"maths.py": BROKEN, "test_maths.py": TEST}
    done = run(files, "Make the test pass.", idle, write("maths.py", RIGHT), "Answer: Fixed.")
    calls = [call for message in done.response.messages for call in message.tool_calls]
    assert [call.arguments["content"] for call in calls if call.name == "write"] == [RIGHT]


def test_a_function_that_the_test_lacks_is_one(run):
    files = {"maths.py": "ONE = 1\n", "test_maths.py": TEST}
    done = run(files, "Make the test pass.", write("maths.py", f"ONE = 1\n{RIGHT}"), "Answer: Ok.")
    assert RIGHT in done.file("maths.py")


@pytest.mark.parametrize(
    ("arguments", "message", "told"),
    [
        ('f(), "b"', "'a' != 'b'\n- a\n+ b\n", "Expected 'b', but got 'a'."),
        ("2, f(1)", "2 != 1", "Expected 2, but got 1."),
        ("f(), [1]", "Lists differ: [] != [1]", "Expected [1], but got []."),
        ("f(), g()", "1 != 2", "AssertionError: 1 != 2"),
    ],
)
def test_a_failed_comparison_says_which_side_is_wanted(arguments, message, told):
    line = f"    self.assertEqual({arguments})"
    assert source.condensed(f"{line}\nAssertionError: {message}\n") == f"{line}\n{told}"


def test_it_admits_that_the_test_still_fails(run):
    tries = [write("maths.py", BROKEN.replace("2", str(n))) for n in range(3, 7)]
    done = run({"maths.py": BROKEN, "test_maths.py": TEST}, "Make the test pass.", *tries)
    assert done.response.text.startswith(f"{UNFINISHED}: `python3 test_maths.py` still fails")


def test_bad_changes_never_reach_the_file(run):
    text = f"LIMIT = 1\n{BROKEN}"
    tries = [write("m.py", content) for content in (text, f"LIMIT = (\n{BROKEN}", text)]
    done = run({"m.py": text}, "Set the limit in m.py to 2.", *tries)
    assert "changes nothing" in done.told(1)
    assert "breaks m.py" in done.told(2)
    assert done.file("m.py") == text
    assert done.response.text.startswith(UNFINISHED)


@pytest.mark.parametrize(
    ("prompt", "written", "old", "new"),
    [
        ("Change half in m.py", RIGHT, "* 2", "/ 2"),
        ("Add B to m.py", "B = 2\n", "print", "B = 2\nprint"),
        ("Move A out of m.py", "from os import sep as A\n", "A = 1", "from os import sep as A"),
    ],
)
def test_a_write_of_only_the_new_part_keeps_the_rest(run, prompt, written, old, new):
    text = f"A = 1\n{BROKEN}print(half(A))\n"
    done = run({"m.py": text}, prompt, write("m.py", written), "Answer: Done.")
    assert done.file("m.py") == text.replace(old, new)


def test_a_rename_goes_on_to_the_file_that_was_forgotten(run):
    files = {"a.js": "function old() {}\n", "b.js": "old();\n"}
    writes = [write(name, text.replace("old", "fresh")) for name, text in files.items()]
    done = run(files, "Rename old to fresh in a.js.", *writes, "Answer: Done.")
    assert "b.js still has old" in done.told(1)
    assert not done.may(1, "Answer")
    assert done.file("b.js") == "fresh();\n"


def test_a_move_must_arrive(run):
    files = {"a.py": "X = 1\nprint(X)\n", "b.py": "Y = 2\n"}
    writes = write("a.py", "from b import X\nprint(X)\n"), write("b.py", "Y = 2\nX = 1\n")
    done = run(files, "Move X from a.py to b.py.", *writes, "Answer: Done.")
    assert "a.py imports X, but b.py does not have it" in done.told(1)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_an_edit_gets_its_indentation_and_keeps_every_other_byte(run, ending):
    text = (LONG + "LAST = 1").replace("\n", ending)
    edits = edit("m.py", "def f0():", "return 7\n"), edit("m.py", "LAST = 1", "LAST = 2\n")
    done = run({"m.py": text}, "Change f0 and LAST in m.py.", *edits, "Answer: Done.")
    assert not done.may(0, "write")
    assert done.file("m.py") == text.replace("return 0", "return 7", 1).replace("= 1", "= 2")


@pytest.mark.parametrize(
    ("head", "new", "old_text", "new_text"),
    [
        ("def b(self):", "def b(self):\n    return 5\n", "return 2", "return 5"),
        ("def b(self):", "return 5\n", "return 2", "return 5"),
        ("def a(self):", "def a(self):\n    return 4\n\ndef b(self):\n    return 2\n", "1", "4"),
        (
            "def b(self):",
            "def c(self):\n    pass\n",
            "2\n",
            "2\n\n    def c(self):\n        pass\n",
        ),
        ("X = [", "X = [\n    8,\n]\n", "7", "8"),
        ("import os", "", "import os\n", ""),
    ],
)
def test_a_part_is_replaced_however_it_is_written(head, new, old_text, new_text):
    text = "import os\nX = [\n    7,\n]\nclass C:\n"
    text += "    def a(self):\n        return 1\n\n    def b(self):\n        return 2\n"
    old, new = parts.replacement(text, head, new, may_drop=False)
    assert text.count(old) == 1
    assert text.replace(old, new) == text.replace(old_text, new_text)


def test_any_part_becomes_an_edit_with_exactly_one_match():
    rng = random.Random(3)
    for _ in range(150):
        rows = ["def f():", "    x = 1", "", "}", "x = 1", "\tx", "class C:", "  "]
        text = "\n".join(rng.choices(rows, k=rng.randrange(1, 40))) + "\nend\n"
        for head in parts.heads(text):
            old, _ = parts.replacement(text, head, "changed\n", may_drop=True)
            assert text.count(old) == 1


def test_a_program_is_run_and_not_shown(run):
    prompt = "Run sh six.sh and tell me the result."
    done = run({"six.sh": "echo $((2 * 3))\n"}, prompt, "shell sh six.sh", "Answer: 6")
    assert "echo" not in done.told(0)
    assert done.may(0, "sh six.sh")
    assert not done.may(0, "Answer")
    assert done.told(1).startswith("Result:\n6")


def test_a_question_can_change_nothing_and_sees_no_secret(run):
    done = run({"a.ini": "x = 1\n", ".env": "KEY=hush\n"}, "What is in .env?", "Answer: No idea.")
    assert "hush" not in done.told(0)
    assert not any(done.may(0, tool) for tool in ("write", "edit", "shell"))


def test_a_large_project_is_searched(run):
    files = {f"pkg{n % 9}/m{n}.py": f"V{n} = {n}\n" for n in range(260)}
    files["zoo/deep/keeper.py"] = "def feed_time():\n    return 14\n"
    assert "return 14" in run(files, "What does feed_time return?", "Answer: 14").told(0)
    assert "return 14" in run({}, "Explain keeper.py", "Answer: 14").told(0)


def test_a_hidden_file_is_not_taken_for_a_new_one(run):
    reply = write(".gitignore", "dist\nlogs\n")
    done = run({".gitignore": "dist\n"}, "Add logs to .gitignore", reply, "Answer: Done.")
    assert "dist" in done.told(0)


def test_a_plugin_tool_is_offered(run):
    def forecast(city: str) -> str:
        """Tell the weather."""
        return f"Rain in {city}"

    done = run({}, "How is it in Oslo?", "forecast Oslo", "Answer: Wet.", tools=[forecast])
    assert "forecast <city>" in done.model.requests[0].system
    assert done.may(0, "forecast")
    assert "Rain in Oslo" in done.told(1)


PROVIDER = """
from elelem.drivers import TextTools
from elelem.local.guide.guided import Guided
from elelem.testing import ScriptedDriver

def reply(request):
    told = request.messages[-1].text
    if "It works now" in told or "Saved" in told:
        return "Answer: Done."
    return "write n.txt\\ncontent:\\n```\\n%s\\n```" % ("2" if "want 2" in told else "1")

def register(registry):
    registry.provider("guided", lambda model: Guided(TextTools(ScriptedDriver(*[reply] * 9))))
"""


@pytest.mark.slow
def test_the_users_check_is_taken_up_after_approval_in_another_process(user):
    user.write("~/.agents/plugins/guided.py", PROVIDER)
    user.write("n.txt", "0\n")
    check = "grep -q 2 n.txt || { echo want 2; false; }"
    done = user.run("ask", "-p", "guided", "--check", check, "Raise the number in n.txt")
    assert (user.project / "n.txt").read_text() == "0\n"
    for _ in range(2):  # the two writes; the check only looks
        assert done.returncode == 3, done.stderr
        done = user.run("approve")
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    assert (user.project / "n.txt").read_text() == "2\n"


@pytest.mark.parametrize(("approvals", "why"), [(0, "n.txt was not changed"), (2, "no result")])
@pytest.mark.slow
def test_a_denied_call_is_never_reported_as_done(user, approvals, why):
    user.write("~/.agents/plugins/guided.py", PROVIDER)
    user.write("n.txt", "0\n")
    check = "touch ran; grep -q 2 n.txt || { echo want 2; false; }" if approvals else "true"
    user.run("ask", "-p", "guided", "--check", check, "Raise the number in n.txt")
    for _ in range(approvals):
        user.run("approve")
    reply = user.run("deny").stdout
    assert reply.startswith(UNFINISHED)
    assert why in reply
