import asyncio
import os
import shutil

import pytest

from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import DEFAULT_READ_DENIED, Workspace
from elelem.workspace.search import search
from support.repositories import shell


@pytest.fixture(params=["with rg", "without rg"])
def find(request, user, monkeypatch, programs):
    if request.param == "with rg" and not shutil.which("rg", path=programs):
        pytest.skip("needs ripgrep")
    monkeypatch.setenv("PATH", str(programs if request.param == "with rg" else user.home))
    workspace = Workspace(user.project, read_denied=(*DEFAULT_READ_DENIED, "private*"))
    return lambda *args, **options: asyncio.run(search(workspace, *args, **options)).splitlines()


def test_text_and_regexes(user, find):
    user.write("a.py", "\ufeffdef Load(x):\r\n    return a[0]\r\n-v a.b\r\naxb a0\r\n")
    user.write("b/latin", b"caf\xe9s\n")
    user.write("b/utf8", "ÉCOLE\n")
    first, second = "a.py:L1: def Load(x):", "a.py:L2: return a[0]"
    for pattern, rows in {
        "load(": [first],
        "a[0]": [second],
        "a.b": ["a.py:L3: -v a.b"],
        "-v": ["a.py:L3: -v a.b"],
        r"^def \w+\(.*:$": [first],
        "def|return": [first, second],
        r"(?<=def )load": [first],
        "(?-i)Load|RETURN": [first],
        "[[:space:]]{4}r": [second],
        "caf.s": ["b/latin:L1: caf\ufffds"],
        "école": ["b/utf8:L1: ÉCOLE"],
    }.items():
        assert find(pattern) == rows, pattern
    assert find("absent")[0] == "No matches."
    assert "invalid" in find("absent(")[1]


def test_ignored_denied_and_odd_files_are_left_out(user, find):
    user.write(".gitignore", "*.log\n!keep.log\nout/\n")
    kept = ["keep.log", "src/a"]
    skipped = ["a.log", "src/b.log", "out/a", ".github/a", "node_modules/a", "dist/a", "build/a"]
    for name in (*kept, *skipped, "private.txt", "private/a", "tls.key", "~/outside"):
        user.write(name, "word")
    user.write("binary", b"\0word")
    os.mkfifo(user.project / "pipe")
    for link, target in {"l1": "private.txt", "l2": user.home, "l3": user.home / "outside"}.items():
        (user.project / link).symlink_to(target)
    missed = "binary (binary, or UTF-16 with no byte order mark); 3 denied to reading"
    rows = [*(f"{name}:L1: word" for name in kept), f"[Not searched: {missed}.]"]
    assert find("word") == find("word", ".", "*") == rows
    assert find("absent")[1] == rows[-1]
    assert find("word", "src") == ["src/a:L1: word"]
    assert find("word", "out") == ["out/a:L1: word"]
    assert find("word", "a.log") == ["a.log:L1: word"]
    assert find("word", ".", ".github/**")[0] == ".github/a:L1: word"
    assert find("word", "pipe")[0] == "No matches."
    for path in ("private.txt", "private", "l1", "l2"):
        with pytest.raises(WorkspaceError):
            find("word", path)


def test_every_tracked_file_is_searched_or_named(user, find, programs):
    tracked = [".rc", "a.log", "a.py", ".github/ci.yml", "build/make.py", "node_modules/x/y"]
    tracked += ["out/deep/kept"]
    for name in tracked:
        user.write(name, "old_name")
    user.write("wide", "\nold_name\r\n".encode("utf-16"))
    user.write("blob", b"\0old_name")
    user.write(".env", "old_name")
    (user.project / "link").symlink_to("a.py")
    shell(user.project, "git init -q; git add -f .", PATH=str(programs))
    user.write("z/.inner", "old_name")
    shell(user.project / "z", "git init -q; git add .", PATH=str(programs))
    user.write(".gitignore", "*.log\nout/\n")
    for name in ("b.log", "out/deep/new", "node_modules/x/z", "dist/a", ".hidden", ".github/new"):
        user.write(name, "old_name")
    *rows, note = find("old_name")
    expected = {*tracked, "wide", "z/.inner", ".github/new"}
    assert {row.partition(":")[0] for row in rows} == expected and "wide:L2: old_name" in rows
    assert note == (
        "[Not searched: link (a link); blob (binary, or UTF-16 with no byte order mark); "
        "1 denied to reading.]"
    )
    assert set(find("", ".", "*")[:-1]) == {*expected, "blob"}
    assert find("old_name", ".", "*.yml") == [".github/ci.yml:L1: old_name"]
    assert find("old_name", "node_modules/x")[0] == "node_modules/x/y:L1: old_name"
    user.write(".git/index", "damaged")
    assert "git failed" in find("old_name")[-1]


def test_globs(user, find):
    for name in ("a.py", "b.md", "src/c.py", "src/deep/d.py"):
        user.write(name, "word")
    assert find("", ".", "*.py") == ["a.py", "src/c.py", "src/deep/d.py"]
    assert find("", ".", "src/*.{py,md}") == ["src/c.py"]
    assert find("", "src", "deep/*") == find("", "src", "src/deep/*") == ["src/deep/d.py"]
    assert find("word", ".", "!*.py") == ["b.md:L1: word"]
    with pytest.raises(WorkspaceError, match=r"^The braces .* over 20,000"):
        find("", ".", "{a,b}" * 40)
    with pytest.raises(WorkspaceError, match="blank"):
        find(" ")


def test_rows_are_limited_and_in_order(user, find):
    for number in range(600):
        user.write(f"{number:03}", "word\n" * (number % 2))
    assert find("word")[:-1] == [f"{number:03}:L1: word" for number in range(1, 100, 2)]
    assert "first 50" in find("word")[-1]
    assert len(find("word", limit=10_000)) == 300


def test_a_match_in_a_very_long_line_is_an_excerpt(user, find):
    user.write("min.js", "short\n" * 70_000 + "a" * 10**6 + " needle " + "b" * 10**6)
    [row] = find("needle")
    assert row.startswith("min.js:L70001: …a") and " needle " in row and row.endswith("[line cut]")
    assert len(row) < 260


def test_a_regex_that_never_ends_is_stopped(user, find):
    user.write("a", "a" * 80 + "!\nb")
    with pytest.raises(WorkspaceError, match="Simplify"):
        find("(a*)*c|^b", timeout=0.5)


def test_nothing_in_the_project_is_run(user, monkeypatch):
    marker = user.home / "ran"
    user.write("bin/rg", f"#!/bin/sh\n: > {marker}\n").chmod(0o755)
    user.write("json.py", f"open({str(marker)!r}, 'w')")
    monkeypatch.setenv("PATH", f"{user.project}/bin:bin")
    monkeypatch.setenv("PYTHONPATH", str(user.project))
    monkeypatch.chdir(user.project)
    assert asyncio.run(search(Workspace(user.project), "open(")).startswith("json.py:L1")
    assert not marker.exists()
