import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from elelem.workspace.paths import DEFAULT_READ_DENIED
from elelem.workspace.sandbox import backends, bubblewrap, seatbelt
from elelem.workspace.sandbox.policy import AccessLevel, Policy
from elelem.workspace.shell import Grant
from support.docs import ROOT, blocks
from support.folders import put
from support.shells import DECOY, LINUX_BACKENDS, eventually, python, site_fixture
from support.venvs import PROJECT, make_venv

site = site_fixture(LINUX_BACKENDS)
REAL_PATH = os.environ["PATH"]
NOBODY = 65534


def test_commits_carry_the_users_identity_and_their_git_tokens_stay_out(site):
    site.make_repository()
    assert "Test User" in site.out("cat ~/.gitconfig")
    site.open()
    site.write(site.home / "work.inc", '[user]\nname = "Zoë \\"Z\\" Test"\n')
    with open(site.home / ".gitconfig", "a") as config:
        config.write(f"[http]\nextraheader = {DECOY}\n")
        config.write(f'[includeIf "gitdir:{site.root}/"]\npath = work.inc\n')
    command = "echo two > tracked; git switch -qc b; git commit -qam two; git log -1 --format=%an"
    assert site.out(command) == 'Zoë "Z" Test'
    assert DECOY not in site.run("git config --list; cat ~/.gitconfig").output


@pytest.mark.parametrize("layout", ["worktree", "subfolder", "submodule"])
def test_commits_work_when_the_git_folder_is_outside_the_project(site, layout):
    site.make_repository("../library")
    site.make_repository()
    site.user_runs(
        {
            "worktree": "git worktree add -q ../worktree",
            "subfolder": "mkdir subfolder",
            "submodule": "git -c protocol.file.allow=always submodule -q add ../library submodule",
        }[layout]
    )
    root = (site.home if layout == "worktree" else site.root) / layout
    site.open(root=root)
    assert site.out("echo x > new; git add new; git commit -qm two; git status --short") == ""
    site.run("touch $(git rev-parse --git-path hooks)/pre-commit; git config core.pager planted")
    site.run(f"echo x > {site.root}/tracked; [ -f .git ] && echo planted > .git")
    assert site.user_runs("git log -1 --format=%s", root) == "two"
    assert "planted" not in site.user_runs("git config --list", root)
    assert (site.root / "tracked").read_text() == "one\n" and not [*site.root.rglob("pre-commit")]


def test_committing_everything_leaves_denied_files_as_they_are(site):
    site.make_repository()
    for name in ("a b/[test].key", "secrets/deep/token", ".env.test"):
        site.write(name, DECOY * 9)
    site.user_runs("git add -A && git commit -qm keys")
    site.write(site.home / ".config/git/ignore", "*.log")
    site.write("run.log")
    if site.backend == "bubblewrap":
        site.write(".env")
    site.open(workspace={"read_denied": (*DEFAULT_READ_DENIED, "secrets/**")})
    assert DECOY not in site.run("cat */*.key secrets/*/* .env.test").output
    assert site.out("echo two > tracked; git status --short") == "M tracked"
    site.out("git stash -q; git stash pop -q; cd 'a b'; git add -A && git commit -qam two")
    assert site.user_runs("git show --format= --name-only; git status -suno") == "tracked"


def test_a_stand_in_is_never_committed_through_another_filter(site):
    site.make_repository()
    site.write(".gitattributes", "*.key filter=crypt")
    site.write("a.key", DECOY * 9)
    site.user_runs("git config filter.crypt.clean cat; git add -A && git commit -qm key")
    site.run("git commit -qam two")
    assert site.user_runs("git show HEAD:a.key") == DECOY * 9


def test_toolchains_under_the_home_folder_run(site, monkeypatch):
    script = '#!/bin/sh\ncat "$(dirname "$0")/../lib/data"\n'
    site.write(site.home / "sdk/v1/bin/tool", script, 0o755)
    site.write(site.home / "sdk/v1/lib/data", "sdk ")
    site.write(site.home / "apps/linked", "#!/bin/sh\necho linked", 0o755)
    site.write(site.home / "apps/notes")
    (site.home / "current").symlink_to("sdk/v1")
    (site.home / "bin").mkdir()
    (site.home / "bin/linked").symlink_to(site.home / "apps/linked")
    monkeypatch.setenv("PATH", f"{site.home}/current/bin:{site.home}/bin:{os.environ['PATH']}")
    assert site.out("tool; linked") == "sdk linked"
    assert not site.run("cat ~/apps/notes || touch ~/bin/new").ok


def test_a_project_and_home_reached_through_a_link_work(site, monkeypatch):
    (site.outside / "home").symlink_to(site.home)
    monkeypatch.setenv("HOME", str(site.outside / "home"))
    site.open(root=site.outside / "home/project")
    assert site.out("echo x > ~/project/new; cat new") == "x"


def test_caches_last_between_conversations(site):
    for expected in ("x", "x\nx"):
        site.open(cache_dir=site.home / ".cache/elelem/tools/project")
        assert site.out("echo x >> $XDG_CACHE_HOME/a; cat $XDG_CACHE_HOME/a") == expected
        site.shell.close()


def test_a_project_inside_the_state_folder_works_and_opens_no_more_of_it(site):
    site.write(site.state / "conversations")
    site.open(root=site.write(site.state / "copies/1/file", "x").parent)
    assert site.out("cp file new; cat new") == "x"
    assert DECOY not in site.run("cat ../../conversations").output


def test_commands_share_their_loopback_servers(site):
    server = python(
        "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1])\n"
        "while True: s.accept()[0].send(b'hello')"
    )
    number = site.start(server)
    port = eventually(lambda: site.shell.read(number).output).strip()
    client = f"head -c 5 < /dev/tcp/127.0.0.1/{port}"
    assert site.out(client) == site.out(client, read_only=True) == "hello"
    site.write(".env")  # needs new mounts, and so a new jail
    assert site.out(client) == site.out(client, grant=Grant(paths=(site.outside,))) == "hello"
    site.open()
    assert not site.run(client).ok


def test_landlock_takes_over_when_bubblewrap_does_not_start(site, monkeypatch):
    broken = site.write("bwrap", "#!/bin/sh\necho 'bwrap: no uid map' >&2; exit 1", 0o755)
    monkeypatch.setattr(bubblewrap, "program", lambda: str(broken))
    backends.obstacle.cache_clear()
    try:
        shell = site.open(backend=None)
        assert (shell.backend, shell.problem) == ("landlock", "bubblewrap: bwrap: no uid map")
        assert not site.run("touch ../new").ok
    finally:
        backends.obstacle.cache_clear()


def test_the_seatbelt_profile_puts_holes_after_what_holds_them():
    areas = {"/": AccessLevel.READ, "/Users": AccessLevel.NONE, '/Users/a"b': AccessLevel.WRITE}
    policy = Policy(areas, {}, "/tmp", pinned=frozenset(['/Users/a"b/.agents']))
    _, _, profile, *parameters = seatbelt.arguments(policy)
    assert parameters[1:8:2] == ["P0=/", "P1=/Users", 'P2=/Users/a"b', 'P3=/Users/a"b/.agents']
    assert profile.index('(deny file-write* (subpath (param "P3")))') > profile.rindex('"P2"')
    assert parameters[9] == 'F2=/Users/a"b' and 'unlink (literal (param "F2"))' in profile
    assert "(allow sysctl-read (" in profile and "procargs" not in profile
    assert "(remote ip" not in profile and profile.count("(") == profile.count(")")


@pytest.mark.slow
def test_python_c_and_node_projects_build_and_test(site, monkeypatch):
    folders = [os.path.dirname(shutil.which(name, path=REAL_PATH)) for name in ("gcc", "node")]
    tools = site.home / "bin"
    tools.mkdir()
    for folder in folders:
        for name in ("gcc", "as", "ld", "node", "npm"):
            if os.path.exists(f"{folder}/{name}") and not (tools / name).exists():
                (tools / name).symlink_to(os.path.realpath(f"{folder}/{name}"))
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    site.write(site.home / ".npmrc", f"token={DECOY}")
    site.write("a.c", "int main(void) { return 0; }")
    site.write("package.json", '{"scripts": {"test": "node -p 6*7"}}')
    site.write(
        "test_pool.py",
        "import multiprocessing\ndef test_pool(tmp_path):\n"
        "    with multiprocessing.Pool(1) as pool: assert pool.map(abs, [-1]) == [1]",
    )
    site.out("gcc a.c && ./a.out")
    assert site.out("npm test --silent --no-update-notifier") == "42"
    site.out("python3 -m venv .venv")
    site.out(".venv/bin/python -c 'import pip._vendor.certifi as c; c.contents()'")
    assert "1 passed" in site.out([sys.executable, "-m", "pytest", "-q"])
    site.out(python("import multiprocessing; multiprocessing.Manager().dict()"))


@pytest.mark.slow
def test_root_can_work_in_another_users_project(site):
    if os.getuid() != 0:
        pytest.skip("needs root")
    os.chown(site.root, NOBODY, NOBODY)
    site.out("touch new")
    assert not site.run("touch ../new").ok


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_all_of_this_holds_for_an_ordinary_user_too():
    if os.getuid() != 0:
        pytest.skip("the other tests have just run as an ordinary user")
    # Python or the checkout may be under a folder that only root can enter: show them without it.
    needed = sorted({Path(sys.base_prefix), Path(sys.prefix), ROOT})
    closed = {p for path in needed for p in path.parents if not p.stat().st_mode & 0o001}
    view = ["bwrap", "--dev-bind", "/", "/"]
    for folder in sorted(closed):
        view += ["--tmpfs", folder]
    for folder in needed:
        view += ["--dir", folder, "--ro-bind", folder, folder]
    user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    tests = ["tests/workspace/sandbox", "tests/workspace/test_shell.py"]
    tests += ["tests/delegation/test_confinement.py", "tests/mcp_servers/test_project_code.py"]
    tests.append("tests/host/test_seams_of_the_guards.py")
    run = subprocess.run(
        [
            *view,
            *user,
            sys.executable,
            "-m",
            "pytest",
            "-pno:cacheprovider",
            "--fail-on-skip",
            *tests,
        ],
        cwd=ROOT,
        env={"PATH": os.defpath},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr


def test_the_manuals_example(site, monkeypatch, capsys):
    monkeypatch.chdir(site.root)
    (example,) = blocks("docs/security.md")
    exec(example, {})
    assert f"--add-dir {site.home}" in capsys.readouterr().out
    assert (site.root / "inside").exists() and not (site.home / "outside").exists()


def test_an_environment_that_imports_another_checkout_is_named(site, monkeypatch):
    other = site.home / "other-checkout"
    put(other, PROJECT)
    make_venv(other / ".venv", other)
    monkeypatch.setenv("PATH", f"{other}/.venv/bin:{os.environ['PATH']}")
    result = site.run("python -c 'import helper, calc'")
    [note] = result.notes
    assert not result.ok and f"--add-dir {other}/src" in note
    # Under Landlock the folder can be seen, so Python itself names the file that was refused.
    assert ("another checkout" in note) == (site.backend == "bubblewrap")
    granted = site.run("python -c 'import calc, absent'", grant=Grant(paths=(other / "src",)))
    assert "No module named 'absent'" in granted.output and not granted.notes


def test_another_repository_that_git_needs_is_named_and_its_grant_helps(site):
    site.make_repository()
    other = site.home / "other.git"
    subprocess.run(["git", "clone", "-q", "--bare", site.root, other], check=True)
    shutil.rmtree(site.root / ".git/objects")
    put(site.root, {".git/objects/info/alternates": f"{other}/objects\n"})
    for command, folder in (("git log", other / "objects"), (f"git ls-remote {other}", other)):
        refused = site.run(command)
        assert not refused.ok and f"--add-dir {folder}." in refused.describe()
        assert site.run(command, grant=refused.blocked).ok


def test_a_program_of_a_hidden_environment_is_granted_with_its_packages(site):
    environment = site.home / "environment"
    put(environment, {"pyvenv.cfg": "", "bin/tool": ""})
    assert f"--add-dir {environment}." in site.run(f"{environment}/bin/tool").describe()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm", path=REAL_PATH), reason="needs npm")
def test_npm_looks_for_no_update_of_its_own(site, monkeypatch):
    monkeypatch.setenv("PATH", REAL_PATH)
    put(site.root, {"package.json": '{"scripts": {"test": "sleep 1"}}'})
    result = site.run("npm test")
    assert result.ok and not result.notes


def test_a_refused_change_to_the_settings_of_git_names_the_way_out(site):
    site.make_repository()
    assert "unconfined=" in site.run("git worktree add $TMPDIR/other").describe()
