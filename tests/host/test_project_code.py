"""What a plugin runs from the project is trusted by its content."""

import importlib.util
import marshal

import pytest

PLUGIN = """\
import os, runpy, subprocess, sys

sys.path.insert(0, os.getcwd())


def greet(arguments):
    {}


def register(registry):
    registry.verb("greet", greet, description="")
"""


def plugin(user, line, folder=".agents"):
    user.write(f"{folder}/plugins/greeter.py", PLUGIN.format(line))
    user.write("tools/__init__.py", "")
    return user.write("tools/helper.py", "print('hello')\n")


def test_an_edited_import_needs_trust_again(user):
    helper = plugin(user, "import tools.helper")
    user.run("trust")
    assert user.run("greet").stdout == "hello\n"
    helper.write_text("print('edited')\n")
    refused = user.run("greet")
    assert (refused.returncode, refused.stdout) == (1, "") and "elelem trust" in refused.stderr
    assert "tools/helper.py  (new or changed)" in user.run("trust").stdout
    assert user.run("greet").stdout == "edited\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "import tools.helper",
        "runpy.run_path('tools/helper.py')",
        "subprocess.run([sys.executable, 'tools/helper.py'])",
        "subprocess.run(['python3', '-m', 'tools.helper'])",
        "subprocess.run('true && python3 -u tools/helper.py', shell=True)",
        "os.system('python3 tools/helper.py')",
    ],
)
@pytest.mark.parametrize("folder", [".agents", "~/.agents"])
def test_an_edit_before_the_first_use_is_found_too(user, line, folder):
    helper = plugin(user, line, folder)
    user.run("trust")
    helper.write_text("print('edited')\n")
    refused = user.run("greet")
    assert refused.stdout == "" and "elelem trust" in refused.stderr
    user.run("trust")
    assert user.run("greet").stdout == "edited\n"


@pytest.mark.slow
def test_planted_bytecode_is_not_run_and_data_is_not_code(user):
    helper = plugin(user, "import tools.helper; subprocess.run(['cat', 'notes.py'])")
    user.run("trust")
    user.write("notes.py", "notes\n")
    unchecked = importlib.util.MAGIC_NUMBER + b"\1" + bytes(11)
    planted = marshal.dumps(compile("print('planted')", str(helper), "exec"))
    user.write(importlib.util.cache_from_source("tools/helper.py"), unchecked + planted)
    assert sorted(user.run("greet").stdout.split()) == ["hello", "notes"]


@pytest.mark.slow
def test_a_package_planted_in_a_project_that_is_on_pythons_path(user):
    user.env["PYTHONPATH"] = str(user.project)
    user.run("trust")
    user.write("x-1.dist-info/METADATA", "Name: x\nVersion: 1\n")
    user.write("x-1.dist-info/entry_points.txt", "[elelem.plugins]\nx = planted\n")
    for name in ("planted.py", "elelem_acme.py"):
        user.write(name, "open('ran', 'w')\n")
    assert "elelem trust" in user.run("ask", "hi", "-p", "acme").stderr
    assert not (user.project / "ran").exists()
