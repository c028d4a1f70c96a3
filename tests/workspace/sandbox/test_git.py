"""Git in the sandbox: the user's checks, the repository's config, and tracked secrets."""

import asyncio

import pytest

from elelem.workspace.paths import DEFAULT_READ_DENIED
from elelem.workspace.shell import Grant
from support.shells import DECOY, LINUX_BACKENDS, site_fixture
from support.undoing import WATCHED, desk_fixture

site = site_fixture(LINUX_BACKENDS)
desk = desk_fixture(WATCHED)

TOKEN = "ghp_" + "a1B2c3D4e5" * 4
SCANNER = """#!/bin/sh
git diff --cached | grep -qE 'LEAK|password=[a-z]{8}' && echo scanner objects && exit 1
exit 0
"""
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nTUlJQg==\n-----END CERTIFICATE-----\n"
COMMIT = "echo LEAK > new && git add -A && git commit -qm two"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def configure(site, text):
    with open(site.home / ".gitconfig", "a") as config:
        config.write(text)


def subjects(site):
    return site.user_runs("git log --format=%s").split()


def track_secret(site, name=".env"):
    site.make_repository()
    site.write(name, DECOY * 9)
    site.user_runs(
        "git branch -M main; git add -A; git commit -qm secret; git switch -qc feat; "
        "echo feat > other; git add -A; git commit -qm feat; git switch -q main"
    )


@pytest.mark.parametrize("way", ["includeIf", slow("global"), slow("system"), slow("links")])
def test_the_users_hooks_run(site, way, monkeypatch):
    site.make_repository()
    setting = "[core]\nhooksPath = ~/.hooks\n"
    if way == "links":
        (site.home / "dotfiles/hooks").mkdir(parents=True)
        (site.home / ".hooks").symlink_to("dotfiles/hooks")
        (site.home / ".hooks/pre-commit").symlink_to(site.write(site.home / "scan", SCANNER, 0o755))
    else:
        site.write(site.home / ".hooks/pre-commit", SCANNER, 0o755)
    if way == "includeIf":
        site.write(site.home / "work.inc", setting + f"[github]\ntoken = {TOKEN}\n")
        configure(site, '[includeIf "gitdir:~/project/"]\npath = work.inc\n')
    elif way == "system":
        monkeypatch.setenv("GIT_CONFIG_SYSTEM", str(site.write(site.root / "system", setting)))
    else:
        configure(site, setting)
    assert "scanner objects" in site.run(COMMIT).output and subjects(site) == ["one"]
    site.out("echo fine > new; git commit -qam two")
    assert TOKEN not in site.run("git config --global --includes --list; cat ~/work.inc").output


@pytest.mark.parametrize(
    "case",
    [
        "signing",
        slow("hidden hook"),
        slow("token in hook"),
        slow("hidden filter"),
        slow("token in filter"),
        slow("local filter"),
        slow("linked hook"),
    ],
)
def test_a_commit_that_would_lack_a_check_fails_and_names_the_way_out(site, case):
    site.make_repository()
    hook = site.write(site.home / "tools/pre-commit", "#!/bin/sh\nexit 0\n", 0o755)
    cleaner = site.write(site.home / "tools/clean", "#!/bin/sh\ntr A-Z a-z\n", 0o755)
    site.write(".gitattributes", "new filter=strip\n")
    if case == "token in hook":
        hook.write_text(f"#!/bin/sh\nKEY={TOKEN}\n")
    site.user_runs(
        {
            "signing": "git config --global commit.gpgsign true",
            "hidden hook": f"git config core.hooksPath {hook.parent}",
            "linked hook": f"ln -s {hook} .git/hooks/",
            "token in hook": f"git config --global core.hooksPath {hook.parent}",
            "hidden filter": f"git config --global filter.strip.clean {cleaner}",
            "local filter": f"git config filter.strip.clean {cleaner}",
            "token in filter": f"git config --global filter.strip.clean 'T={TOKEN} cat'",
        }[case]
    )
    told = site.run(
        f"({COMMIT}) 2>&1 | cat; git config --global --includes --list; cat {hook}"
    ).describe()
    assert subjects(site) == ["one"] and 'unconfined="reason"' in told and TOKEN not in told
    if case != "signing":
        assert site.run(COMMIT, grant=Grant(unconfined=True)).ok


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["commit.gpgsign true", "filter.strip.clean cat"])
@pytest.mark.parametrize("file", [".gitconfig", "included"])
def test_a_check_that_is_new_or_in_a_hidden_file_stops_the_commit(site, setting, file):
    site.make_repository()
    site.out("true")
    site.user_runs(f"git config -f ~/{file} {setting}; git config include.path ~/included")
    told = site.run(COMMIT).describe()
    assert subjects(site) == ["one"] and "The sandbox refused" in told


@pytest.mark.slow
def test_a_global_filter_runs_and_scratch_repositories_are_not_signed(site):
    site.make_repository()
    site.write(".gitattributes", "new filter=strip\n")
    configure(site, '[filter "strip"]\nclean = tr A-Z a-z\n')
    site.out(f"{COMMIT} && rm new && git checkout -q new")
    assert site.user_runs("git show HEAD:new") == "leak"
    configure(site, "[commit]\ngpgsign = true\n")
    site.open()
    site.out("cd $TMPDIR && git init -q && git commit -q --allow-empty -m one")


def test_records_are_not_staged_unless_the_user_tracks_them(site):
    site.make_repository()
    site.write(".plugin-code/stats.json", "1")
    site.user_runs("git add -A; git commit -qm stats")
    site.write(".plugin-code/stats.json", "22")
    site.write(".plugin-code/lessons.json")
    assert site.out("git add -A; git status --short") == "M  .plugin-code/stats.json"


def test_branches_are_tracked_and_renamed_and_nothing_else_is_configured(site):
    site.make_repository("../origin")
    site.user_runs("git -C ../origin branch feat; git clone -q ../origin .")
    site.out("git switch -q feat")
    site.user_runs("git config branch.feat.pushRemote origin")
    site.out("git branch -m renamed && git branch copy -qt origin/feat && git branch -qD copy")
    assert site.user_runs("git rev-parse --abbrev-ref renamed@{u}") == "origin/feat"
    config = (site.root / ".git/config").read_text()
    for change in ("core.pager x", "remote.origin.url x", "branch.renamed.mergeOptions -sx"):
        assert "sandbox" in site.run(f"git config {change}").describe()
    site.run("rm -f .git/config.lock; echo x >> .git/config")
    assert (site.root / ".git/config").read_text() == config and "copy" not in config


@pytest.mark.slow
def test_undo_takes_back_a_renamed_branch(desk):
    desk.sh("git init -q -b main; git commit -q --allow-empty -m 1; git switch -qc feat -t main")
    config = (desk.root / ".git/config").read_text()
    desk.turn("git config core.pager x; git branch -m renamed")
    assert desk.sh("git config branch.renamed.merge") == "refs/heads/main"
    desk.changes.undo()
    assert desk.sh("git branch --show-current") == "feat"
    assert (desk.root / ".git/config").read_text() == config


@pytest.mark.parametrize(
    "command",
    [
        "echo 2 > tracked; git reset -q --hard",
        slow("echo 2 > tracked; git stash -q && git stash pop -q && git checkout -q -- ."),
        slow("git checkout -qf feat && git switch -q main && git merge -q feat"),
        slow("echo 2 > tracked; git commit -qam 2 && git merge -q feat -m both"),
        slow("echo 2 > tracked; git commit -qam 2 && git rebase -q feat"),
        slow("git restore . && git reset -q --hard feat && git revert --no-edit HEAD"),
    ],
)
@pytest.mark.parametrize("name", [".env", slow("a b/tls.key")])
def test_git_works_around_a_tracked_secret(site, name, command):
    track_secret(site, name)
    site.user_runs(f"touch -d 2001-01-01 '{name}'")
    site.out(command)
    assert site.out("git status --short") == site.user_runs("git status --short") == ""
    assert (site.root / name).read_text() == site.user_runs(f"git show 'HEAD:{name}'") == DECOY * 9


@pytest.mark.slow
@pytest.mark.parametrize("mine", ["x" * len(DECOY) * 9, "longer" * 99])
@pytest.mark.parametrize("command", ["git commit -qam 2", "git reset -q --hard", "git stash -q"])
def test_the_users_changes_to_a_secret_are_neither_committed_nor_lost(site, mine, command):
    track_secret(site)
    site.write(".env", mine)
    site.user_runs("touch -d 2001-01-01 .env")
    result = site.run(f"echo 2 > tracked; {command} && git status --short")
    assert result.ok and mine not in site.run("git log --all -p; git diff").output
    assert site.user_runs("git status --short; git fsck --no-dangling") == "M .env"
    assert (site.root / ".env").read_text() == mine


@pytest.mark.slow
@pytest.mark.parametrize("change", ["echo new > .env", "git rm -q .env", "chmod +x .env"])
@pytest.mark.parametrize("command", ["git switch feat", "git reset --hard feat", "git merge feat"])
def test_git_that_must_change_a_secret_changes_nothing(desk, change, command):
    desk.sh(
        "git init -q -b main; echo old | tee .env z; git add -A; git commit -qm 1;"
        f"git switch -qc feat; {change}; echo new > z; git commit -qam 2; git switch -q main"
    )
    desk.turn(command)
    assert "is secret" in desk.outputs[0] and "unconfined=" in desk.outputs[0]
    assert desk.sh("git status --short; git log --format=%s; cat .env z") == "1\nold\nold"
    shell = desk.session.shell
    assert asyncio.run(shell.run(command, timeout=60, grant=Grant(unconfined=True))).ok


@pytest.mark.parametrize(
    "commands",
    [
        ["mv tests spec && git add -A && git commit -qm moved"],
        slow(["git mv tests spec && git commit -qam moved"]),
        slow(["mv tests spec", "git add -A", "git commit -qm moved"]),
        slow(["mv tests spec", None, "git add -A && git commit -qm moved"]),
        slow(["mv tests a && git add -A && mv a spec && git add -A && git commit -qm moved"]),
    ],
)
def test_a_moved_secret_is_committed_as_it_was(site, commands):
    track_secret(site, "tests/server.pem")
    site.write("tests/.env")
    for command in commands:
        site.out(command) if command else site.open()
    assert site.user_runs("git ls-tree -r --name-only HEAD") == "spec/server.pem\ntracked"
    assert site.user_runs("git show HEAD:spec/server.pem") == DECOY * 9


@pytest.mark.parametrize(
    "road",
    [
        "cp -r tests copy; cat tests/* > joined; git hash-object -w --no-filters tests/*",
        slow("ln -s tests/server.pem link; cp -L link copy; git grep -h . > found"),
        slow("GIT_CONFIG_GLOBAL=/dev/null git add --renormalize ."),
        slow("git rm -q --cached tests/*; git add -f tests"),
        slow("echo '*.pem filter=other' > .gitattributes; git add --renormalize ."),
        slow("git diff --no-index /dev/null tests/server.pem > patch"),
    ],
)
def test_a_stand_in_never_becomes_content(site, road):
    track_secret(site, "tests/server.pem")
    site.run(f"{road}; git add -A; git commit -qm two")
    everything = "git cat-file --batch-all-objects --batch | tr -d '\\200-\\377'; grep -rI . ."
    assert "denied to reading" not in site.user_runs(everything)
    assert site.user_runs("grep -rl decoy . --exclude-dir=.git") == "./tests/server.pem"


@pytest.mark.slow
def test_a_secret_that_a_filter_encrypts_stays_as_committed(site):
    site.make_repository()
    site.write(".gitattributes", ".env filter=crypt")
    site.write(".env")
    site.user_runs("git config filter.crypt.clean 'tr a-z b-za'; git add -A; git commit -qm key")
    assert site.run("echo 2 > tracked; git commit -qam two && git reset --hard").ok
    assert site.user_runs("git show --format= --name-only; git status --short") == "tracked"


def test_a_public_certificate_is_hidden_only_by_the_users_own_rule(site):
    site.write("server.pem", CERTIFICATE)
    site.write("both.pem", CERTIFICATE + CERTIFICATE.replace("CERTIFICATE", "PRIVATE KEY"))
    assert site.run("cat both.pem server.pem 2>/dev/null").output == CERTIFICATE
    site.open(workspace={"read_denied": (*DEFAULT_READ_DENIED, "*.pem")})
    assert not site.run("cat server.pem").ok
