"""The copy is what its commands import, and the project is beyond their reach."""

import ast
import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from elelem.workspace.copies import python_hook
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import DEFAULT_READ_DENIED, Workspace
from elelem.workspace.shell import Grant
from elelem.workspace.worktrees import Worktree
from support.folders import git, put, repository, state
from support.shells import DECOY, LINUX_BACKENDS, site_fixture
from support.venvs import PROJECT, make_venv

site = site_fixture([*LINUX_BACKENDS, "none"])
REAL_ENV = dict(os.environ)  # installers need to know where their index is


@pytest.fixture
def copy_of(site):
    """Copies the project, changes `calc` there, and opens the site's shell in the copy."""
    with contextlib.ExitStack() as trees:

        def make(root=site.root, says="copy", **options):
            tree = trees.enter_context(Worktree.create(root))
            put(tree.path, {"src/calc/__init__.py": f"WHERE = '{says}'\n"})
            trees.callback(site.open(tree.path, **options).close)
            return tree

        yield make


@pytest.fixture
def project(site):
    repository(site.root, PROJECT | {".gitignore": ".env\n"})
    return site.root


def activate(monkeypatch, venv):
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")


def says(site, command):
    result = site.run(command)
    assert result.ok, f"{command}: {result.describe()}"
    return result.output.strip()


@pytest.mark.parametrize("pointer", ["pth", "relative pth", "egg-link", "finder", "link"])
@pytest.mark.slow
def test_every_kind_of_editable_install_leads_to_the_copy(site, project, copy_of, pointer):
    make_venv(project / ".venv", project, pointer)
    assert site.user_runs(".venv/bin/show") == "original"  # and leaves bytecode behind
    copy_of()
    assert site.out(".venv/bin/show && .venv/bin/python -I show.py") == "copy\ncopy"
    assert site.user_runs(".venv/bin/show") == "original"


@pytest.mark.parametrize("place", ["project/.venv", "project/env", "project/.envs/a/b", "envs/x"])
@pytest.mark.slow
def test_however_the_check_is_typed(site, project, copy_of, monkeypatch, place):
    venv = site.home / place
    make_venv(venv, project)
    activate(monkeypatch, venv)
    (site.home / "alias").symlink_to(project)
    tree = copy_of()
    for command in (
        "show",
        "python show.py",
        f"{venv}/bin/show",
        f"~/{place}/bin/show",
        f'"$HOME/{place}/bin/python" {project}/show.py',
        f"cd {site.home}/alias && python show.py",
        f". {venv}/bin/activate && show",
        "env -i $VIRTUAL_ENV/bin/show",
        "PYTHONPATH=tests show",
        [f"{venv}/bin/show"],
    ):
        assert says(site, command) == "copy"
    assert [change.path for change in tree.apply()] == ["src/calc/__init__.py"]


def test_pythonpath_leads_to_the_copy_and_the_users_start_up_file_still_runs(
    site, project, copy_of, monkeypatch
):
    put(project, {"src/helper.py": "", "src/sitecustomize.py": "print('hello')"})
    monkeypatch.setenv("PYTHONPATH", f"{project}/src")
    copy_of()
    assert site.out("python3 show.py") == "hello\ncopy"


def test_an_install_into_a_python_that_is_no_venv(site, project, copy_of):
    packages = site.user_runs("python3 -c 'import site; print(site.getusersitepackages())'")
    put(Path(packages), {"calc.pth": f"{project}/src\n", "helper.py": ""})
    assert site.user_runs("python3 show.py") == "original"
    copy_of()
    command = 'python3 "show.py" && A=b PYTHONPATH=tests python3 show.py'
    assert site.out(command) == "copy\ncopy"


def test_text_that_a_command_writes_out_stays_as_typed(site, project, copy_of):
    tree = copy_of()
    text = f"PYTHONPATH={project}/src\n"
    says(site, f"cat > {project}/a <<'END'\n{text}END\necho PYTHONPATH=src >> {project}/a")
    assert (tree.path / "a").read_text() == f"{text}PYTHONPATH=src\n"


def test_a_path_inside_a_script_never_runs_the_original(site, project, copy_of):
    make_venv(project / ".venv", project)
    late = f"import sys; sys.path.insert(0, '{project}/src'); import calc; print(calc.WHERE)"
    scripts = {"late.py": late, "venv.sh": f"{project}/.venv/bin/show"}
    put(project, scripts | {"file.sh": f"python3 {project}/src/calc/__init__.py"})
    copy_of()
    assert site.out("python3 late.py; sh venv.sh") == "copy\ncopy"
    refused = site.run("sh file.sh")
    assert not refused.ok
    assert "private copy" in refused.describe()
    assert refused.blocked is None


def test_an_edit_made_at_once_is_not_hidden_by_bytecode(site, project):
    make_venv(project / ".venv", project)
    with Worktree.create(project) as tree:
        site.open(tree.path)
        command = ".venv/bin/show; sed -i s/original/ORIGINAL/ src/calc/*.py; .venv/bin/show"
        assert site.out(command) == "original\nORIGINAL"


def test_what_a_build_left_in_a_package_is_there_and_is_never_merged(site, project, copy_of):
    put(project, {".gitignore": "_version.py\n", "src/calc/_version.py": "print(7)"})
    make_venv(project / ".venv", project)
    tree = copy_of()
    assert site.out(".venv/bin/python -m calc._version; echo >src/calc/_version.py") == "7"
    assert [change.path for change in tree.apply()] == ["src/calc/__init__.py"]


def test_the_hook_is_written_for_old_pythons():
    source = Path(python_hook.__file__).read_text()
    assert ast.parse(source, feature_version=(3, 6)).body


def test_a_copy_of_a_copy(site, project, copy_of, monkeypatch):
    make_venv(project / ".venv", project, "finder")
    activate(monkeypatch, project / ".venv")
    outer = copy_of(says="outer")
    copy_of(outer.path, says="inner")
    assert (
        says(site, f"show; {project}/.venv/bin/show; git log --format=%s") == "inner\ninner\nfirst"
    )


@pytest.mark.parametrize("layout", ["linked", "submodule", "subfolder"])
@pytest.mark.slow
def test_every_kind_of_checkout(site, copy_of, layout):
    main = site.home / "main"
    inner = "pkg/" * (layout == "subfolder")
    repository(main, {inner + name: text for name, text in PROJECT.items()} | {"lib.txt": "lib"})
    root = {"linked": site.home / "a b", "submodule": site.root / "sub"}.get(layout, main / "pkg")
    if layout == "linked":
        git(main, "worktree", "add", "--detach", root)
    elif layout == "submodule":
        repository(site.root, {"readme": ""})
        git(site.root, "-c", "protocol.file.allow=always", "submodule", "add", main, "sub")
    make_venv((main if inner else root) / ".venv", root)
    tree = copy_of(root)
    top = "../" if inner else "./"
    python = f'"$(cd {top} && pwd)/.venv/bin/python"'  # Python 3.15 warns of a `..` in its own path
    assert site.out(f"{python} show.py; cat {top}lib.txt") == "copy\nlib"
    commit = "git -c user.name=a -c user.email=a@b commit -qam second"
    assert site.out(f"{commit} && git log --format=%s && git status -suno") == "second\nfirst"
    git(root, "apply", "-", stdin=tree.patch())
    assert "copy" in (root / "src/calc/__init__.py").read_text()


def test_printed_paths_work_in_the_file_tools(site, project, copy_of):
    make_venv(project / ".venv", project)
    tree = copy_of()
    show = "import calc, helper; print(calc.__file__, helper.__file__)"
    own, shared = site.out(f".venv/bin/python -c '{show}'").split()
    workspace = site.shell.workspace
    assert workspace.for_writing(own) == tree.path / "src/calc/__init__.py"
    assert workspace.for_writing(f"{project}/show.py") == tree.path / "show.py"
    assert workspace.for_reading(shared).is_file()
    assert site.out(f"cat {shared}") == ""
    with pytest.raises(WorkspaceError, match="may only read"):
        workspace.for_writing(shared)


@pytest.mark.parametrize("site", LINUX_BACKENDS, indirect=True)
class TestConfined:
    def test_nothing_of_the_project_can_be_written(self, site, project, copy_of):
        packages = make_venv(project / ".venv", project)
        put(project, {"node_modules/a/index.js": "1"})
        targets = [packages / "helper/__init__.py", project / "show.py", project / ".git/objects/x"]
        put(project, {"write.sh": "".join(f"echo x > {path}\n" for path in targets)})
        before = state(project)
        copy_of(workspace={"extra_dirs": [site.home]})
        site.run("sh write.sh; echo x > node_modules/a/index.js; .venv/bin/show; rm -r node_*/a/")
        assert state(project) == before
        with pytest.raises(WorkspaceError, match="cannot be granted"):
            site.run("sh write.sh", grant=Grant(paths=(project,)))

    @pytest.mark.parametrize("rule", ["node_modules/*/licence.txt", "licence.*", "~/*/n*/a"])
    def test_what_the_rules_hide_stays_hidden(self, site, project, copy_of, rule):
        make_venv(project / ".venv", project)
        hidden = [".env", ".venv/.env", "node_modules/a/licence.txt", "private/notes"]
        put(project, dict.fromkeys(hidden, DECOY))
        put(project, {"read.sh": "".join(f"cat {name} {project}/{name}\n" for name in hidden)})
        rules = (*DEFAULT_READ_DENIED, rule, f"{project}/private/**")
        copy_of(workspace={"read_denied": rules})
        assert DECOY not in site.run("sh read.sh").output
        assert site.out(".venv/bin/show") == "copy"
        for name in hidden:
            with pytest.raises(WorkspaceError, match="denied"):
                site.shell.workspace.for_reading(f"{project}/{name}")

    def test_links_among_the_dependencies_open_nothing(self, site, project, copy_of):
        put(site.home, {"documents/diary": DECOY, "documents/lib/diary": DECOY})
        make_venv(project / ".venv", project)
        (project / ".venv/share").symlink_to(site.home / "documents")
        (project / ".venv/bin/activate.more").symlink_to(site.home / "documents/diary")
        (project / "node_modules").symlink_to(site.home / "documents")
        copy_of()
        assert DECOY not in site.run("cat .venv/share/diary .venv/bin/act* node_*/diary").output

    def test_a_description_that_came_with_a_project_counts_for_nothing(self, site, project):
        put(site.home, {"documents/diary": DECOY})
        with Worktree.create(project) as tree:
            home = tree.path.parents[1]
            forged = shutil.copytree(home, project / home.name, symlinks=True)
        text = (forged / "copy.json").read_text().replace(str(home), str(forged))
        (forged / "copy.json").write_text(text.replace("project/.git/objects", "documents"))
        root = forged / "tree/project"
        site.open(root)
        assert DECOY not in site.run(f"cat {site.home}/documents/diary").output
        with pytest.raises(WorkspaceError, match="outside"):
            Workspace(root).for_reading(f"{site.home}/documents/diary")


BACKENDS = {
    "setuptools": "setuptools.build_meta",
    "hatchling": "hatchling.build",
    "poetry-core": "poetry.core.masonry.api",
    "flit_core": "flit_core.buildapi",
    "uv_build": "uv_build",
}
UV = Path(sys.executable).with_name("uv")


def install(*command, cwd):
    subprocess.run([*map(str, command)], cwd=cwd, env=REAL_ENV, check=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("builder", "settings", "options"),
    [
        *((builder, "", []) for builder in BACKENDS),
        ("setuptools", '[tool.setuptools]\npackage-dir = {calc = "src/calc"}', []),
        ("setuptools", "", ["--config-settings", "editable_mode=strict"]),
        ("hatchling", "[tool.hatch.build]\ndev-mode-exact = true", []),
    ],
)
def test_real_installers(site, project, copy_of, builder, settings, options):
    pyproject = f"""
        [build-system]
        requires = ["{builder}"]
        build-backend = "{BACKENDS[builder]}"
        [project]
        name = "calc"
        version = "1"
        description = "x"
        dependencies = ["pytest", "editables"]
        {settings}"""
    test = "import calc\ndef test_it():\n    assert calc.WHERE == 'copy'\n"
    put(project, {"pyproject.toml": pyproject, "tests/test_it.py": test})
    put(project, {".gitignore": "build/\n*.egg-info/\n"})
    install(UV, "venv", "-q", "--python", os.path.realpath(sys.executable), cwd=project)
    install(UV, "pip", "install", "-q", "-p", ".venv", "-e", ".", *options, cwd=project)
    copy_of()
    for command in (".venv/bin/pytest", ".venv/bin/python -m pytest", f"{UV} run pytest"):
        assert "1 passed" in says(site, command)


@pytest.mark.parametrize("site", ["none"], indirect=True)
class TestUnconfined:
    @pytest.mark.slow
    @pytest.mark.parametrize("place", ["project/.venv", "envs/x"])
    @pytest.mark.parametrize("installer", ["pip", f"{UV} pip"], ids=["pip", "uv"])
    def test_installing_leaves_the_users_packages_alone(
        self, site, project, copy_of, monkeypatch, place, installer
    ):
        venv, wheels = site.home / place, site.home / "wheels"
        install(os.path.realpath(sys.executable), "-m", "venv", venv, cwd=project)
        install(venv / "bin/pip", "install", "-q", "idna==3.6", cwd=project)
        install(venv / "bin/pip", "download", "-q", "idna==3.7", "-d", wheels, cwd=project)
        activate(monkeypatch, venv)
        before = state(venv, skip=["__pycache__"])
        copy_of()
        version = "python -c 'import idna; print(idna.__version__)'"
        says(site, f"{installer} install --no-index -f {wheels} idna==3.7")
        assert says(site, version) == "3.7"
        says(
            site, f"{installer} uninstall idna {'-y' * (installer == 'pip')}; pip uninstall -y idna"
        )
        assert says(site, version) == "3.6"
        assert state(venv, skip=["__pycache__"]) == before


@pytest.mark.slow
def test_npm_workspaces_lead_to_the_copy(site, project, copy_of, monkeypatch):
    node = Path(shutil.which("node", path=REAL_ENV["PATH"]))
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{node.parent}")
    show = "#!/usr/bin/env node\nconsole.log(require('@my/lib'))"
    for version in "12":
        tool = {
            "package.json": f'{{"name": "tool", "version": "{version}.0.0", "bin": "show.js"}}',
            "show.js": show,
            "show.mjs": "import where from '@my/lib'; console.log(where)",
        }
        put(site.home / "tool", tool)
        site.user_runs("npm pack -s", site.home / "tool")
    files = {
        "package.json": '{"workspaces": ["lib"], "scripts": {"test": "tool"}}',
        "lib/package.json": '{"name": "@my/lib", "version": "1.0.0"}',
        "lib/index.js": "module.exports = 'original'",
        "show.js": show,
    }
    put(project, files)
    npm = "npm -s --offline --no-audit --no-update-notifier"
    site.user_runs(f"{npm} install ~/tool/tool-1.0.0.tgz")
    before = state(project)
    tree = copy_of()
    put(tree.path, {"lib/index.js": "module.exports = 'copy'"})
    for command in ("node show.js", f"{npm} test", "node node_modules/tool/show.mjs"):
        assert site.out(command) == "copy"
    if site.backend == "none":
        assert says(site, f"{npm} install && {npm} install ~/tool/tool-2* && {npm} test") == "copy"
        says(site, f"{npm} uninstall tool && {npm} ci")
    assert state(project) == before
