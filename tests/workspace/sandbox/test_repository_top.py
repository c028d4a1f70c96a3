from elelem.workspace.sandbox import policy


def test_a_broken_git_link_does_not_hide_the_repository_above(tmp_path):
    top, inner = tmp_path.resolve(), tmp_path.resolve() / "inner"
    (top / ".git").mkdir()
    inner.mkdir()
    (inner / ".git").symlink_to("absent")
    assert policy.repository(str(inner)) == (str(top), [f"{top}/.git"])


def test_a_repository_of_dotfiles_is_not_the_projects(tmp_path, monkeypatch):
    home = tmp_path.resolve()
    monkeypatch.setenv("HOME", str(home))
    (home / ".git").mkdir()
    (home / "project").mkdir()
    assert policy.repository(str(home / "project")) is None
    assert policy.repository(str(home)) == (str(home), [])
