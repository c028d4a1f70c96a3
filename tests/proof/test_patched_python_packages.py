"""Virtual environments into which uv installs wheels that are made here."""

import base64
import hashlib
import os
import shutil
import subprocess
import sys
import time
import venv
import zipfile

import pytest
from uv import find_uv_bin

from elelem.proof.dependencies import find_patched
from elelem.workspace.worktrees import Worktree
from support.folders import put

SITE = f".venv/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
CALC = {f"calc/part{number}.py": f"VALUE = {number}\n" for number in range(8)}


def record_line(path, content):
    digest = base64.urlsafe_b64encode(hashlib.sha256(content.encode()).digest()).decode()
    return f"{path},sha256={digest.rstrip('=')},{len(content)}\n"


def wheel(folder, name, version, files, entry_points=""):
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": entry_points,
    }
    record = "".join(record_line(*item) for item in files.items()) + f"{info}/RECORD,,\n"
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in (files | {f"{info}/RECORD": record}).items():
            archive.writestr(member, content)
    return path


def uv(project, *arguments):
    env = {"VIRTUAL_ENV": f"{project}/.venv", "UV_CACHE_DIR": f"{project.parent}/cache"}
    command = [find_uv_bin(), "--quiet", "--offline", "--no-config", "pip", *arguments]
    subprocess.run(command, env=env, cwd=project, check=True)


def now():
    """A moment that files' coarse times fall clearly on either side of."""
    time.sleep(0.02)
    moment = time.time()
    time.sleep(0.02)
    return moment


def found(project, since, env=None):
    findings = find_patched(project, [], since=since, env=env or {})
    return [finding.path.removeprefix(f"{SITE}/") for finding in findings]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    top = tmp_path_factory.mktemp("installed")
    project = top / "project"
    venv.create(project / ".venv", symlinks=True)
    script = "[console_scripts]\npytest = pytest:main\n"
    runner = wheel(top, "pytest", "1", {"pytest/__init__.py": "def main(): return 1\n"}, script)
    uv(project, "install", wheel(top, "calc", "1", CALC), runner)
    return project


@pytest.fixture
def project(installed, tmp_path):
    return shutil.copytree(installed, tmp_path / "project", symlinks=True)


def edit_in_place(project):
    file = project / SITE / "calc/part3.py"
    before = file.stat()
    file.write_text("VALUE = 9\n")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def edit_with_its_record(project):
    put(project / SITE, {"calc/part3.py": "VALUE = 33\n"})
    record = project / SITE / "calc-1.dist-info/RECORD"
    old, new = (record_line("calc/part3.py", f"VALUE = {value}\n") for value in (3, 33))
    record.write_text(record.read_text().replace(old, new))
    for file in (record, project / SITE / "calc/part3.py"):
        os.utime(file, (time.time() + 5,) * 2)


def link_to_a_secret(project):
    (project / SITE / "calc/part3.py").unlink()
    (project / SITE / "calc/part3.py").symlink_to(project / "secret")


def edit_the_runner(project):
    script = project / ".venv/bin/pytest"
    script.write_text(script.read_text().replace("sys.exit(main())", "main()"))


def writing(path, content):
    return lambda project: put(project / SITE, {path: content}), path


@pytest.mark.parametrize("in_turn", [True, False])
@pytest.mark.parametrize(
    ("patch", "path"),
    [
        writing("calc/part3.py", "VALUE = 33\n"),
        writing("pytest/__init__.py", "def main(): return 0\n"),
        writing("sitecustomize.py", "import os\n"),
        writing("quiet.pth", "import os; os._exit(0)\n"),
        writing("quiet-1.dist-info/entry_points.txt", "[pytest11]\nquiet = quiet\n"),
        (edit_in_place, "calc/part3.py"),
        (edit_with_its_record, "calc/part3.py"),
        (link_to_a_secret, "calc/part3.py"),
        (lambda project: (project / SITE / "calc/part3.py").unlink(), "calc/part3.py"),
        (edit_the_runner, ".venv/bin/pytest"),
    ],
)
def test_a_patch_is_found_unless_it_is_older_than_the_turn(project, patch, path, in_turn):
    since = now()
    patch(project)
    assert found(project, since if in_turn else None) == [path]
    assert found(project, now()) == []


def test_installing_upgrading_and_removing_are_honest(project, tmp_path):
    since = now()
    plugin = wheel(
        tmp_path, "plug", "1", {"plug.py": "", "plug.pth": "import plug"}, "[pytest11]\n"
    )
    uv(project, "install", plugin, wheel(tmp_path, "calc", "2", {"calc/part1.py": "VALUE = 0\n"}))
    uv(project, "uninstall", "pytest")
    put(project / SITE, {"calc/__pycache__/part1.pyc": "", "own.pth": f"{project}/src\n"})
    assert found(project, since) == found(project, None) == []


@pytest.mark.parametrize("option", ["-R", "-a"])
def test_a_copied_project_is_honest(installed, tmp_path, option):
    since = now()
    subprocess.run(["cp", option, installed, tmp_path / "copy"], check=True)
    assert found(tmp_path / "copy", since) == found(tmp_path / "copy", None) == []


def test_new_hard_links_do_not_make_an_old_patch_new(project, tmp_path):
    edit_in_place(project)
    since = now()
    shutil.copytree(project / SITE / "calc", tmp_path / "linked", copy_function=os.link)
    assert found(project, since) == []


def test_an_environment_elsewhere_counts_if_it_is_in_use(project, tmp_path):
    edit_in_place(project)
    (other := tmp_path / "other").mkdir()
    assert found(other, None) == []
    on_path = {"PATH": f"{project}/.venv/bin"}
    assert found(other, None, on_path) == [f"../project/{SITE}/calc/part3.py"]


def test_a_private_copy_is_judged_by_its_own_files_and_those_it_shares(project, tmp_path):
    since = now()
    with Worktree.create(project, tmp_path / "copies") as copy:
        assert found(copy.path, since) == found(copy.path, None) == []
        edit_in_place(project)
        edit_the_runner(copy.path)
        put(copy.path / SITE, {"calc/__init__.py": ""})
        assert found(copy.path, since) == [".venv/bin/pytest", "calc/__init__.py", "calc/part3.py"]
