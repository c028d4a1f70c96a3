"""Whatever a command does to the project, undo takes back and redo does again."""

import os

import pytest

from support.shells import python
from support.undoing import EVERY_WAY, WATCHED, desk_fixture, listed

desk = desk_fixture(EVERY_WAY)
watched = desk_fixture(WATCHED)

PROJECT = """
printf 'data/\\n*.db\\n' > .gitignore
mkdir -p src/deep data/raw empty
echo one > src/a.py; echo two > src/deep/b.py; echo '#!/bin/sh' > run.sh; chmod 755 run.sh
echo rows > dev.db; echo 1 > data/raw/1.csv; head -c 1500000 /dev/urandom > data/big.bin
ln -s src/a.py link; echo shared > first; ln first second
"""
MAPPED = "import mmap; f = open('dev.db', 'r+b'); mmap.mmap(f.fileno(), 0)[:2] = b'xx'"
RELATIVE = "import os; os.unlink('1.csv', dir_fd=os.open('data/raw', os.O_RDONLY))"
EXCHANGED = "import ctypes; ctypes.CDLL(None).renameat2(-100, b'src', -100, b'data', 2)"
COMMANDS = [
    "rm -rf data dev.db",
    "rm -rf ./* .gitignore",
    "echo new > dev.db; echo more >> data/big.bin; sed -i s/one/1/ src/a.py",
    "mv data datasets; echo hi > datasets/README.md",
    "mv data datasets; echo x > datasets/big.bin; mv datasets/raw raw; rm raw/1.csv",
    "mv src/a.py src/deep/b.py; mv data/big.bin data/raw/1.csv",
    "mv src t; mv data src; mv t data",
    'mv data "$TMPDIR/" && echo lost > "$TMPDIR/data/big.bin"',
    "rm -r src; echo file > src; rm run.sh; mkdir -p run.sh/inner; rmdir empty",
    "rm -r src; ln -s data src; ln -sfn run.sh link",
    "chmod -R go-rwx . && chmod 500 src/deep; chmod 755 .",
    "echo through > link; echo through > second",
    'ln -s "$PWD/data" "$TMPDIR/d"; echo x > "$TMPDIR/d/../dev.db"; : > "$TMPDIR/d/big.bin"',
    "exec 3< dev.db; echo x > /dev/fd/3; cd data; echo y > /proc/self/cwd/big.bin",
    "ln data/big.bin twin; echo x > twin",
    "echo src/ >> .gitignore; rm src/a.py; echo x > $'odd\\xff\\nname'",
    "mkdir node_modules; mv dev.db node_modules/; rm -r node_modules",
    "; ".join(map(python, (MAPPED, RELATIVE, "import os; os.truncate('data/big.bin', 7)"))),
    python(EXCHANGED),
]


@pytest.mark.parametrize("at_once", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_undo_and_redo_are_exact(desk, at_once):
    """As one command, and with a call for each part of it."""
    desk.sh(PROJECT)
    before = desk.state()
    for command in COMMANDS:
        is_whole = at_once or "exec" in command or "-c" in command
        result = desk.turn(*[command] if is_whole else command.split("; "))
        after = desk.state()
        assert result.changes and after != before, (command, desk.outputs)
        assert not result.notes or "node_modules" in command
        for method, expected in (("undo", before), ("redo", after), ("undo", before)):
            notes = getattr(desk.changes, method)().notes
            assert not notes or "node_modules" in command, (command, method)
            assert desk.state() == expected, (command, method)
        assert os.path.samefile(desk.root / "first", desk.root / "second"), command


def test_git_clean_cannot_destroy_ignored_work(desk):
    desk.sh(f"{PROJECT}\ngit init -q; git add -A; git commit -qm one")
    before = desk.state()
    result = desk.turn("git clean -fdx")
    assert listed(result.changes) == dict.fromkeys(
        ["empty/", "data/big.bin", "data/raw/1.csv", "dev.db"], "deleted"
    )
    assert "Not shown: 'dev.db' was deleted" in desk.changes.diff()
    desk.changes.undo()
    assert desk.state() == before


def test_a_replaced_repository_comes_back_with_its_commits(desk):
    desk.sh("git init -q; echo 1 > a; git add a; git commit -qm unpushed; git branch idea")
    log = desk.sh("git log --all --format='%H %D'")
    assert desk.turn("rm -rf .git; git init -q").changes
    desk.changes.undo()
    assert desk.sh("git log --all --format='%H %D'") == log and desk.sh("git status -s") == ""


def test_a_file_that_is_hidden_from_the_model_is_covered(desk):
    desk.sh("echo .env > .gitignore; echo KEY=mine > .env; echo KEY= > .env.example")
    desk.turn("cp .env.example .env")
    desk.changes.undo()
    assert (desk.root / ".env").read_text() == "KEY=mine\n"


def test_a_large_file_is_kept_with_its_holes_and_time(desk):
    desk.sh("echo start > disk.img; truncate -s 5G disk.img; echo end >> disk.img; cp disk.img two")
    before = (desk.root / "disk.img").stat()
    desk.turn("rm disk.img; echo gone > two")
    desk.changes.undo()
    assert desk.sh("head -c 5 disk.img; tail -c 4 disk.img; tail -c 4 two") == "startend\nend"
    after = (desk.root / "disk.img").stat()
    assert (after.st_size, after.st_mtime_ns) == (before.st_size, before.st_mtime_ns)
    assert after.st_blocks < 1000 and desk.changes.usage().bytes < 1 << 20


def test_many_ignored_files_are_named_by_the_nearest_folder_that_holds_them(watched):
    watched.sh("echo data > .gitignore; mkdir -p data/raw; cd data/raw; touch $(seq 20)")
    assert listed(watched.turn("rm -r data/raw").changes) == {"data/raw/": "deleted"}


def test_a_moved_folder_is_not_copied(watched):
    watched.sh("echo 'data*' > .gitignore; mkdir data; head -c 3000000 /dev/urandom > data/big")
    watched.turn("mv data datasets")
    assert watched.changes.usage().bytes < 100_000
    watched.sh("mkdir data; echo new > data/big")
    notes = " ".join(watched.changes.undo().notes)
    assert "only copy: datasets/big" in notes and "changed since: data/big" in notes
    assert (watched.root / "datasets/big").stat().st_size == 3_000_000


def test_caches_are_no_change_and_packages_are_named(watched):
    watched.sh("echo 'x = 1' > m.py; mkdir -p node_modules/p; echo 1 > node_modules/p/index.js")
    tag = "echo 'Signature: 8a477f597d28d172789f06886806bc55' > target/CACHEDIR.TAG"
    result = watched.turn(python("import m"), f"mkdir target; {tag}; echo 1 > target/out")
    assert (watched.root / "__pycache__").is_dir() and not (result.changes or result.notes)
    result = watched.turn("rm -r node_modules")
    assert result.notes == ("Installed packages changed, which undo does not cover: node_modules/",)
    assert watched.changes.turns() == []


def test_a_cache_that_is_renamed_into_place_is_no_change(watched):
    filled = "mkdir -p new/v; echo 1 > new/v/ids; echo 1 > new/README.md"
    assert not watched.turn(f"{filled}; mv new .pytest_cache").changes
    tag = "echo 'Signature: 8a477f597d28d172789f06886806bc55' > new/CACHEDIR.TAG"
    as_cargo = f"touch target/early; mkdir new; {tag}; mv new target; echo 1 > target/out"
    assert not watched.turn(as_cargo).changes
    watched.sh("mkdir -p mine/deep; echo 1 > mine/deep/notes; ln -s deep mine/link")
    before = watched.state()
    watched.turn("mv mine .mypy_cache")
    watched.changes.undo()
    assert watched.state() == before


def test_running_installed_packages_does_not_change_them(watched):
    watched.sh("mkdir -p node_modules .venv/lib; touch .venv/pyvenv.cfg .venv/lib/m.py")
    cached = "mkdir -p node_modules/.cache/babel; echo 1 > node_modules/.cache/babel/x"
    result = watched.turn(f"cd .venv/lib; {python('import m')}", cached)
    assert (watched.root / ".venv/lib/__pycache__").is_dir()
    assert not (result.changes or result.notes)


@pytest.mark.parametrize("command", ["mkdir .venv; touch .venv/pyvenv.cfg", "rm -r old"])
def test_a_virtual_environment_is_neither_a_change_nor_called_restored(watched, command):
    watched.sh("printf '.venv\\nold\\n' > .gitignore; mkdir -p old/lib; touch old/pyvenv.cfg")
    result = watched.turn(f"{command}; mkdir .venv/lib; touch .venv/lib/m.py; echo 1 > lock")
    assert listed(result.changes) == {"lock": "added"}
    folder = "old/" if "old" in command else ".venv/"
    assert watched.changes.undo().notes == (
        f"Installed packages stay as the turn left them: {folder}",
    )


def test_what_git_tracks_is_never_taken_for_a_package(desk):
    desk.sh("mkdir node_modules; echo 1 > node_modules/ours.js; git init -q; git add -f .")
    assert listed(desk.turn("rm -r node_modules").changes) == {"node_modules/ours.js": "deleted"}
    desk.changes.undo()
    assert (desk.root / "node_modules/ours.js").read_text() == "1\n"


def test_a_new_folder_goes_with_its_cache_but_not_with_the_users_file(desk):
    desk.turn("mkdir a b; echo 1 > a/m.py; echo 1 > b/m.py")
    desk.sh("mkdir a/__pycache__; echo 1 > a/__pycache__/m.pyc; echo mine > b/notes")
    assert desk.changes.undo().notes == ("Left, for the other files in it: b/.",)
    assert set(desk.state()) == {"b", "b/notes"}


def test_a_granted_folder_is_covered(watched, tmp_path):
    (other := tmp_path / "other").mkdir()
    (other / "kept").write_text("mine")
    watched.open(add_dirs=[str(other)])
    assert listed(watched.turn(f"rm {other}/kept").changes) == {f"{other}/kept": "deleted"}
    watched.changes.undo()
    assert (other / "kept").read_text() == "mine"


def test_undo_follows_no_link_that_took_a_folders_place(desk, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "a").write_text("not the project's")
    desk.sh("mkdir d; echo mine > d/a")
    desk.turn(f"rm -r d; ln -s {outside} d")
    assert "project's" not in desk.changes.diff()
    desk.changes.undo()
    assert (outside / "a").read_text() == "not the project's"
    assert (desk.root / "d/a").read_text() == "mine\n" and not (desk.root / "d").is_symlink()


def test_what_cannot_be_kept_is_not_done_unasked(watched):
    watched.settings = "undo_limit = 0.001\n"
    watched.sh("head -c 3000000 /dev/urandom > big")
    before = watched.state()
    result = watched.turn('rm big; echo x > big; mv big "$TMPDIR"')
    assert watched.state() == before and not result.changes
    assert "could not be undone: no copy of big" in watched.outputs[-1]
    assert "--add-dir" not in watched.outputs[-1]
    asked = []

    async def approve(question):
        asked.append(question.warning)
        return "once"

    watched.open(yes=False).approver = approve
    result = watched.turn("rm big")
    assert "undo cannot take back" in asked[-1] and watched.state() == {}
    assert result.notes == ("No copy was kept, so undo cannot restore: big",)
