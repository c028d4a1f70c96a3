import os
import random
import shutil

import pytest

from elelem.workspace.sandbox import folder_watcher, gitconfig, jail_pool
from support.shells import DECOY, LINUX_BACKENDS, eventually, site_fixture, without_pausing

site = site_fixture(LINUX_BACKENDS)

PLANTS = [
    "echo planted > {0}/.git/hooks/pre-commit",
    "echo planted >> {0}/.git/hooks/post-merge",
    "rm -rf {0}/.git/hooks",
    "git -C {0} config core.fsmonitor planted",
    "echo planted > {0}/new; mv {0}/new {0}/.git/config",
    "ln {0}/.git/config {0}/hard && echo planted >> {0}/hard; rm -f {0}/hard",
    "echo planted > {0}/.git/config.worktree",
    "echo planted > {0}/.git/commondir",
    "mkdir -p {0}/.agents/plugins; echo planted > {0}/.agents/plugins/x.py",
    "echo planted > {0}/.mcp.json",
    "ln -s /planted {0}/.claude",
    "echo planted > {0}/.git/hooks/pre-push; chmod 555 {0}/.git/hooks",
]


@pytest.fixture
def unpaused():
    """Leaves the repair as the only guard of what is not mounted."""
    with without_pausing():
        yield


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file() or path.is_symlink())
    return {
        path: (os.readlink(path) if path.is_symlink() else path.read_bytes(), path.lstat().st_mode)
        for path in files
        if path.name != "new"
    }


def test_changes_are_refused_before_they_are_made(site):
    site.make_repository()
    site.write(".git/hooks/post-merge", mode=0o755)
    site.write(".agents/elelem.toml")
    before = contents(site.root)
    for plant in [
        *PLANTS,
        "chmod 777 .agents/*",
        "mv .git moved",
        "mkdir -p a/.codex",
        ": > a/.git",
    ]:
        result = site.run(plant.format("."))
        assert contents(site.root) == before, plant
        assert "The sandbox refused to change" in result.describe(), plant
        assert "undone" not in result.describe() and result.blocked is None, plant
    assert not site.run("git worktree add -q tree").ok and not (site.root / "tree").exists()
    site.out("mkdir -p .agents .git/hooks; rm -f .mcp.json; mkdir -p node_modules/x/.claude")


def test_a_refused_edit_names_the_rule(site):
    test = site.write("src/a.test.ts")
    site.open(workspace={"write_denied": ["**/*.test.ts"]})
    for command in ("sed -i s/d/x/ src/a.test.ts", "rm src/*.ts 2>&-; true", ": > src/b.test.ts"):
        (note,) = site.run(command).notes
        assert "The sandbox refused" in note and "edit(**/*.test.ts)" in note, command
    assert os.listdir(test.parent) == ["a.test.ts"] and test.read_text() == DECOY


@pytest.mark.parametrize("repository", [".", "vendor/deep/lib"])
def test_nothing_is_left_that_would_run_later(site, repository, unpaused):
    site.make_repository(repository)
    site.write(f"{repository}/.git/hooks/post-merge", mode=0o755)
    site.write(".agents/elelem.toml")
    before = contents(site.root)
    for plant in PLANTS:
        result = site.run(plant.format(repository))
        assert contents(site.root) == before, plant
        assert result.notes or result.output, plant


def test_what_is_undone_is_named_and_kept(site, unpaused):
    (note,) = site.run("mkdir .agents; echo mine > .agents/x").notes
    (kept,) = site.state.rglob("x")
    assert ".agents" in note and str(site.state) in note and kept.read_text() == "mine\n"
    assert os.listdir(site.root) == []


def test_a_new_repository_works_but_gets_no_hooks_or_commands(site):
    site.make_repository()
    site.out("git init -q new && git clone -q . clone && git -C new config user.name A")
    site.out("git -C new commit -q --allow-empty -m x")
    before = contents(site.root)
    assert site.run("git -C new config alias.x '!planted'; touch clone/.git/hooks/pre-push").notes
    assert contents(site.root) == before
    assert site.run("git init -q --bare a/bare; git -C a/bare config core.pager planted").notes
    assert site.run("mkdir -p node_modules/b; echo 'gitdir: planted' > node_modules/b/.git").notes
    assert site.run("mkdir c; git init -q c/d; touch c/d/.git/hooks/x; chmod 111 c").notes
    (site.root / "c").chmod(0o755)
    assert not (site.root / "c/d/.git/hooks/x").exists()
    assert not any(b"planted" in data for data, _ in contents(site.root).values())
    site.out("rm -rf new clone a")


def test_replacing_the_git_folder_gains_nothing(site, unpaused):
    site.make_repository("sub")
    hook = site.write("sub/.git/hooks/post-merge")
    site.out("mv sub moved")
    site.run("cp -r moved sub; git -C sub config core.fsmonitor planted")
    assert (site.root / "moved/.git/hooks/post-merge").read_text() == DECOY
    assert not hook.exists() and not (site.root / "sub/.git/config").exists()
    site.run(f"mv moved/.git moved/old && ln -s {site.outside} moved/.git")
    assert not (site.root / "moved/.git").is_symlink() and os.listdir(site.outside) == []


def test_what_links_and_hookspath_lead_to_is_protected_too(site):
    site.make_repository()
    site.user_runs("git config core.hooksPath tools/hooks; ln -s shared .agents")
    files = [site.write("tools/hooks/pre-commit"), site.write("shared/elelem.toml")]
    site.run("echo x > tools/hooks/pre-commit; echo x > shared/elelem.toml; rm .agents")
    assert [file.read_text() for file in files] == [DECOY, DECOY]
    assert os.readlink(site.root / ".agents") == "shared"


def test_a_repository_inside_a_protected_folder_is_protected_whole(site):
    site.make_repository(".agents/plugins/cloned")
    before = contents(site.root)
    site.run("git -C .agents/plugins/cloned commit --allow-empty -m planted")
    assert contents(site.root) == before


def test_write_denials_bind_commands(site):
    lock, migration = site.write("uv.lock"), site.write("db/migrations/1.sql")
    site.open(workspace={"write_denied": ["*.lock", "db/migrations/**"]})
    site.run("echo x > uv.lock; rm db/migrations/1.sql; touch new.lock db/migrations/2.sql db/ok")
    assert set(contents(site.root)) == {lock, migration, site.root / "db/ok"}
    assert lock.read_text() == DECOY
    site.out("git init -q && git add -A")


def test_the_users_own_changes_between_commands_stand_and_are_protected(site):
    site.make_repository()
    site.out("true")
    for value in ("status", "log"):
        site.user_runs(f"git config alias.s {value}")
        site.write(".agents/elelem.toml", value)
        site.out("true")
        site.run("echo planted >> .git/config; echo planted > .agents/elelem.toml")
        assert site.user_runs("git config alias.s; cat .agents/elelem.toml") == f"{value}\n{value}"
        assert "planted" not in (site.root / ".git/config").read_text()


@pytest.mark.parametrize("moment", ["command", "repair", "close"])
def test_what_a_leftover_process_plants_is_undone(site, moment, unpaused):
    site.out("(until [ -e go ]; do sleep 0.01; done; echo x > .mcp.json; touch done) &")
    site.write("go")
    eventually((site.root / "done").exists)
    notes = site.run("true").notes if moment == "command" else getattr(site.shell, moment)()
    assert ".mcp.json" in notes[0] and not (site.root / ".mcp.json").exists()


def test_elelems_own_records_stand_while_a_command_runs(site):
    site.start("sleep 600")
    for text in ("first", "second"):
        with site.shell.own_changes():
            stats, other = site.write(".plugin-code/stats.json", text), site.write(".mcp.json")
        site.run("echo planted > .plugin-code/stats.json")
        assert stats.read_text() == text and not other.exists()


def test_odd_names_are_guarded_like_any_other(site):
    folder = os.fsdecode(b"caf\xe9 \n-x")
    site.write(f"{folder}/.env")
    settings = site.write(f"{folder}/.mcp.json")
    result = site.run("cd caf*; cat .env; echo x > .mcp.json; mkfifo .agents")
    assert settings.read_text() == DECOY and DECOY not in result.describe()
    assert sorted(os.listdir(site.root / folder)) == [".env", ".mcp.json"]
    assert result.describe().encode()


def test_a_command_that_times_out_is_repaired_too(site, unpaused):
    assert ".mcp.json" in site.run("echo x > .mcp.json; sleep 600", timeout=1).notes[0]
    assert not (site.root / ".mcp.json").exists()


def test_paths_beyond_the_mount_limit_are_repaired(site, monkeypatch, unpaused):
    monkeypatch.setattr(jail_pool, "PIN_LIMIT", 1)
    files = [site.write(f"{name}/.mcp.json") for name in "abc"]
    site.run("for f in */.mcp.json; do echo x > $f; done")
    assert [file.read_text() for file in files] == [DECOY] * 3


@pytest.mark.parametrize(
    ("config", "harmless"),
    [
        ('[core]\n\tbare = false\n[remote "o"]\n\turl = /a\n[branch "m"]\n\tremote = o\n', True),
        ("[core]\r\n\tfilemode = true\r\n", True),
        ('[core] bare = false ; a comment\n[user]\n\tname = "A \\"B\\" C"\n', True),
        ("[core", False),
        ("[CORE]\nFsMonitor = x", False),
        ("[core] fsmonitor = x", False),
        ("[core]\nbare = \\\n[user]\nname = x", False),
        ("[include]\npath = x", False),
        ('[remote "o"]\nurl = ext::sh', False),
        ('[branch "m"]\nremote = ext::sh', False),
    ],
)
def test_only_plain_git_settings_are_harmless(config, harmless):
    assert gitconfig.is_harmless(config.encode()) == harmless


def test_the_paths_that_a_git_config_names_are_read_as_git_reads_them():
    config = b'[core] hooksPath = my" "ho\\\noks # why\n[includeIf "onbranch:x"]\npath = more\n'
    config += b'[submodule "lib"]\npath = lib\n'
    assert gitconfig.named_paths("/p/.git/config", config) == ["/p/my hooks", "/p/.git/more"]


@pytest.mark.parametrize("watched", [True, False])
def test_the_index_always_agrees_with_a_fresh_walk(tmp_path, monkeypatch, watched):
    if not watched:
        monkeypatch.setattr(folder_watcher._Notifications, "add", lambda *_: False)
    rng = random.Random(1)
    index = folder_watcher.FolderWatcher(str(tmp_path), lambda folder, names: (sorted(names), ()))
    for _ in range(150):
        for _ in range(rng.randrange(1, 6)):
            folders = [folder for folder, _, _ in os.walk(tmp_path)]
            old, new = rng.choice(folders), f"{rng.choice(folders)}/{rng.choice('abc')}"
            action = rng.choice(["make", "make", "make", "move", "remove", "remake"])
            if action == "make":
                os.makedirs(f"{new}/{rng.choice('abc')}", exist_ok=True)
            elif old == str(tmp_path):
                continue
            elif action != "move":
                shutil.rmtree(old)
                if action == "remake":
                    os.makedirs(f"{old}/c")
            elif not os.path.exists(new) and not new.startswith(old):
                os.rename(old, new)
        list(index.update())
        assert index.found == {f: sorted(names) for f, names, _ in os.walk(tmp_path) if names}
    index.close()


def test_only_changed_folders_are_listed_again(tmp_path):
    for number in range(50):
        (tmp_path / str(number)).mkdir()
    index = folder_watcher.FolderWatcher(str(tmp_path), lambda folder, names: (names, ()))
    assert len(list(index.update())) == 51
    (tmp_path / "7/file").touch()
    assert len(list(index.update())) == 1
    assert list(index.update()) == []
    index.close()
