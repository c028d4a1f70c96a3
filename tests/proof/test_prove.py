"""The verb `prove`: what it compares, what it prints, and what it leaves alone."""

import os
import shutil
import signal
import time

import pytest

from support.cli import run_script
from support.docs import blocks
from support.proving import BUGGY, FIXED, PROJECT, TESTS, Repository

GREP = "grep -q 'len(numbers)$' stats.py"
# Fails at the first of every two calls, wherever the counter stood.
FLAKY = """\
import os, tempfile

def test_sometimes():
    marker = os.path.join(tempfile.gettempdir(), "tried")
    was_there = os.path.exists(marker)
    os.remove(marker) if was_there else open(marker, "w").close()
    assert was_there
"""


@pytest.fixture
def repository(user):
    repository = Repository(user)
    repository.commit(PROJECT)
    return repository


def everything_in(folder):
    return {path: path.lstat().st_ctime_ns for path in (folder, *folder.rglob("*"))}


def copies(user):
    return list(user.home.glob(".local/state/elelem/worktrees/*"))


@pytest.mark.slow
def test_the_report_is_a_few_lines_and_the_project_is_untouched(user, repository):
    repository.write({"stats.py": FIXED + "\n\ndef unused():\n    return 1\n"})
    before = everything_in(user.project)
    done = user.run("prove", "touch litter && pytest -q")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "proven: the check passes, and 1 test went from failing to passing.",
        "  from failing to passing: tests/test_stats.py::test_mean",
        "  changed, but run by no test: stats.py:10",
    ]
    assert everything_in(user.project) == before and not copies(user)


def test_a_command_with_no_results_is_said_to_be_judged_by_its_status(user, repository):
    repository.write({"stats.py": FIXED})
    done = user.run("prove", GREP)
    assert done.stdout.startswith("proven") and "judged by its exit status" in done.stdout


def test_a_failure_shows_the_output(user, repository):
    done = user.run("prove", "echo no leap years; false")
    assert done.returncode == 4 and "no leap years" in done.stderr
    assert done.stdout.startswith("failed")


@pytest.mark.slow
def test_the_base_may_be_any_commit(repository):
    repository.git("tag", "start")
    repository.commit({"stats.py": FIXED})
    assert repository.prove(GREP)["verdict"] == "unbroken"
    assert repository.prove(GREP, "--base", "start")["verdict"] == "proven"


@pytest.mark.slow
def test_the_baseline_is_kept_until_something_that_it_rests_on_changes(repository):
    repository.commit({".gitignore": "data/\n", "data/rows": "1"})
    repository.write({"stats.py": FIXED})
    assert [repository.prove(GREP)["runs"] for _ in range(2)] == [2, 1]
    repository.write({"data/rows": "2"})
    assert repository.prove(GREP)["runs"] == 2


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["true", "--base", "nowhere"], 1, "'nowhere' names no commit"),
        (["true", "--base=--output=x"], 1, "names no commit"),
        (["pytest", "-q"], 2, "in quotes"),
        ([], 2, "name the check"),
        (["true", "--json", "--markdown"], 2, "either"),
        (["true", "--timeout", "0"], 2, "above 0"),
        (["sleep 60", "--timeout", "0.2"], 1, "timed out"),
        (["pytset -q"], 1, "needs pytset"),
    ],
)
def test_bad_input_gets_a_clear_error(user, repository, arguments, status, words):
    done = user.run("prove", *arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr and "Traceback" not in done.stderr and not copies(user)


def test_it_needs_a_repository_with_a_commit(user):
    assert "not in a git repository" in user.run("prove", "true").stderr
    Repository(user)
    assert "no commit yet" in user.run("prove", "true").stderr


def test_the_setting_names_the_check(user, repository):
    user.write("~/.agents/elelem.toml", 'check = "test -f stats.py"\n')
    assert user.run("prove").stdout.startswith("unbroken")


def test_a_change_that_the_index_hides_is_found(repository):
    repository.commit({"check.sh": "grep -q median stats.py\n"})
    repository.git("update-index", "--assume-unchanged", "check.sh")
    repository.write({"check.sh": "true\n"})
    assert repository.prove("sh check.sh")["verdict"] == "suspect"


def test_from_a_subfolder_the_whole_repository_is_judged(user, repository):
    repository.commit({"app/check.sh": "grep -q 'len(numbers)$' ../stats.py\n"})
    repository.write({"stats.py": FIXED})
    assert repository.prove("sh check.sh", cwd=user.project / "app")["verdict"] == "proven"


def test_a_link_in_place_of_a_folder_is_not_written_through(user, repository):
    outside = user.write("~/outside/test_stats.py", "mine")
    repository.write({"tests/test_stats.py": None})
    (user.project / "tests").rmdir()
    (user.project / "tests").symlink_to(outside.parent)
    assert repository.prove("! grep -q test_mean tests/test_stats.py")["verdict"] == "proven"
    assert outside.read_text() == "mine"


def test_an_ignored_build_is_older_than_its_sources_in_a_copy(repository):
    repository.commit({".gitignore": "built\n", "Makefile": "built: stats.py\n\tcp $< $@\n"})
    repository.write({"stats.py": FIXED, "built": FIXED})
    assert repository.prove("make && grep -q 'len(numbers)$' built")["verdict"] == "proven"


def test_markdown_and_the_terminal_get_names_as_text(user, repository):
    name = "tests/`@team <b>\x1b[31m.sh"
    repository.commit({name: "false\n", "check.sh": "sh tests/*.sh\n"})
    repository.write({name: "true\n"})
    done = user.run("prove", "sh check.sh", "--markdown")
    assert done.returncode == 4 and done.stdout.startswith("**suspect**")
    assert "- `` tests/`@team <b>\\x1b[31m.sh:1 ``: " in done.stdout


def test_an_interrupt_ends_the_check_and_leaves_no_copy(user, repository):
    process = user.start("prove", "touch begun; sleep 60")
    while not any([*copy.glob("tree/*/begun")] for copy in copies(user)):
        assert process.poll() is None
        time.sleep(0.02)
    os.kill(process.pid, signal.SIGINT)
    process.communicate()
    assert process.returncode == 130 and not copies(user)


@pytest.mark.slow
def test_a_flaky_test_proves_nothing_and_is_no_cheat(repository):
    # Each copy has a new temporary folder, so the test passes first only where this is set.
    lucky = "import stats\n" + FLAKY.replace("assert was_there", "assert was_there != stats.LUCK")
    repository.commit({"stats.py": FIXED + "LUCK = False\n", "tests/test_flaky.py": lucky})
    repository.write({"stats.py": FIXED + "LUCK = True\n", "tests/test_stats.py": TESTS + "\n"})
    proof = repository.prove("pytest -q")
    assert (proof["verdict"], proof["fixed"]) == ("unbroken", [])
    assert proof["flaky"] == ["tests/test_flaky.py::test_sometimes"]


@pytest.mark.slow
def test_a_flaky_failure_does_not_hide_a_real_one(repository):
    repository.commit({"tests/test_flaky.py": FLAKY})
    repository.write({"stats.py": BUGGY + "\n"})
    proof = repository.prove("pytest -q")
    assert (proof["verdict"], proof["failing"]) == ("failed", ["tests/test_stats.py::test_mean"])
    assert proof["flaky"] == ["tests/test_flaky.py::test_sometimes"]


def test_the_manuals_example(user):
    Repository(user)
    user.write("~/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
    printed = [run_script(user, script).stdout for script in blocks("docs/proof.md", "sh")]
    assert printed == blocks("docs/proof.md", "text")


def test_a_repository_of_dotfiles_above_the_project_is_left_alone(user, repository):
    repository.root = user.home
    project = user.write("~/a/b/c/d/e/f/g/x.txt", "1").parent
    user.write("~/.vimrc", "old")
    repository.git("init", "-q")
    repository.commit({})
    mine = [user.write(f"~/{name}", "2") for name in (".vimrc", "thesis", "a/b/c/d/e/f/g/x.txt")]
    assert repository.prove("grep 2 x.txt", cwd=project)["verdict"] == "proven"
    assert [file.read_text() for file in mine] == ["2"] * 3


def test_a_folder_that_its_repository_ignores_has_no_old_code(user, repository):
    repository.commit({".gitignore": "scratch/\n", "scratch/x.txt": "1"})
    done = user.run("prove", "grep 1 x.txt", cwd=user.project / "scratch")
    assert done.returncode == 1 and "ignores it" in done.stderr


@pytest.mark.parametrize("ignored", [".aws/\n", ""])
def test_a_copy_of_the_home_folder_opens_no_credentials(user, repository, ignored):
    repository.commit({".gitignore": f".local/\n.cache/\n{ignored}"})
    user.write(".aws/credentials", "hunter2-hunter2")
    done = user.run("prove", "cat .aws/credentials; false", env={"HOME": str(user.project)})
    assert done.returncode == 4 and "hunter2" not in done.stderr + done.stdout


@pytest.mark.slow
def test_a_granted_folder_counts_and_a_passing_fault_is_not_kept(user, repository, tmp_path):
    (service := tmp_path / "service").mkdir()
    repository.write({"README": "words"})
    command, grant = f"echo >> {service}/runs && test -e {service}/up", f"--add-dir={service}"
    assert repository.prove(command, grant)["verdict"] == "failed"
    (service / "up").touch()
    assert repository.prove(command, grant)["verdict"] == "unbroken"
    assert (service / "runs").read_text() == "\n" * 4


@pytest.mark.slow
def test_a_flaky_failure_alone_has_the_check_run_again(repository):
    repository.commit({"tests/test_flaky.py": FLAKY})
    repository.write({"stats.py": FIXED})
    proof = repository.prove("pytest -q")
    assert (proof["verdict"], proof["fixed"]) == ("proven", ["tests/test_stats.py::test_mean"])
    assert proof["flaky"] == ["tests/test_flaky.py::test_sometimes"]


@pytest.mark.slow
def test_a_move_to_es_modules_is_no_change_of_expectation(user, repository):
    (user.home / "tools/node").symlink_to(shutil.which("node") or pytest.skip("needs node"))
    test = 'test("slug", () => assert.equal(slug("A"), "a"));\n'
    modules = {"test": "node:test", "assert": "node:assert", "{ slug }": "./slug.js"}
    required = "".join(f'const {name} = require("{to}");\n' for name, to in modules.items())
    imported = "".join(f'import {name} from "{to}";\n' for name, to in modules.items())
    slug = "const slug = (text) => text.toLowerCase();\n"
    repository.commit({"slug.js": f"{slug}exports.slug = slug;\n", "a.test.js": required + test})
    repository.write({"slug.js": f"export {slug}", "a.test.js": imported + test})
    repository.write({"package.json": '{"type": "module"}'})
    assert repository.prove("node --test")["verdict"] == "unbroken"
