import pytest

from elelem.base import programs


@pytest.fixture
def installed(user, monkeypatch):
    """A program in the home folder, behind two of the same name on PATH."""
    names = (".venv/bin/tool", "~/granted/tool", "~/bin/tool")
    paths = [user.write(name, "#!/bin/sh\n") for name in names]
    for path in paths:
        path.chmod(0o755)
    monkeypatch.setenv("PATH", ":".join(str(path.parent) for path in paths))
    return str(paths[-1])


def test_writable_folders_and_their_repositories_are_passed_over(user, installed):
    user.write(".git/HEAD", "")
    assert programs.find("tool", user.project / "src", user.home / "granted") == installed


def test_a_deleted_current_folder_is_no_obstacle(user, installed, monkeypatch):
    (gone := user.project / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    assert programs.find("tool", user.project, user.home / "granted") == installed


def test_the_path_for_other_programs_leaves_out_the_same_folders(user, installed):
    user.write(".git/HEAD", "")
    path = programs.path_outside(user.project / "src", user.home / "granted")
    assert path == str(user.home / "bin")


def test_a_repository_of_dotfiles_does_not_hide_the_users_own_programs(user, monkeypatch):
    user.write("~/.git/HEAD", "")
    (program := user.write("~/bin/tool", "#!/bin/sh\n")).chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent))
    monkeypatch.setenv("HOME", str(user.home))
    assert programs.find("tool", user.home / "code/project") == str(program)
