import os
import random
import re
import subprocess
import sys
import tracemalloc

import pytest

from elelem.workspace.errors import WorkspaceError
from elelem.workspace.files import Files, Picture
from elelem.workspace.paths import Workspace

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def files(user):
    return Files(Workspace(user.project))


@pytest.fixture
def edited(user, files):
    def edit(content, old, new, everywhere=False):
        file = user.write("f", content)
        try:
            files.apply(files.plan_edits("f", [(old, new, everywhere)]))
        except WorkspaceError:
            assert file.read_bytes() == content
            raise
        return file.read_bytes()

    return edit


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc", "a\nx\nb\nc", b"a\r\nx\r\nb\nc\r\nd\n"),
        (b"a\r\nb\nc\r\n", "b", "b\nx", b"a\r\nb\nx\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"a\nb\n", "a\r\nb", "a\r\nc", b"a\nc\n"),
        (b"x=1\n# caf\xe9\n", "x=1", "x=2", b"x=2\n# caf\xe9\n"),
        (BOM + b"a\nb", "a", "c", BOM + b"c\nb"),
        ('s = "hi"\ns = “hi”\n'.encode(), 's = "hi"', "t", "t\ns = “hi”\n".encode()),
        (b"a\n", "a", r"\1 $& \g<0>", rb"\1 $& \g<0>" + b"\n"),
        (b"a\nb\nc\n", "2|b\n3|c", "2|x\n3|c", b"a\nx\nc\n"),
        (b"1|a\n2|b\n", "2|b", "2|c", b"1|a\n2|c\n"),
        (
            b"f:\n  if a: \n    b\nz",
            "if a:\n  b",
            "if a:\n  c\n  d",
            b"f:\n  if a: \n    c\n    d\nz",
        ),
        (b"f:\n\ta\n\tb\nz", "a\nb\n", "", b"f:\nz"),
    ],
)
def test_an_edit_changes_only_what_was_asked(edited, before, old, new, after):
    assert edited(before, old, new) == after


@pytest.mark.parametrize(
    ("before", "old", "new", "message"),
    [
        (b"x=1\ny\nx=1\n", "x=1", "x=2", r"2 matches \(lines 1, 3\)"),
        (b"aaa", "aa", "b", "2 matches"),
        (b"if a:\n\tb\n", "if a:\n    b", "if a:\n    c", r"whitespace(?s:.*)2\|\tb"),
        (b"one\ntotal = a + b\n", "total = a - b", "x", r"similar(?s:.*)2\|total = a \+ b"),
        (b"a\n", "zzz", "x", "Read the file"),
        (b"a\n", "", "x", "empty"),
        (b"a\n", "a", "a", "the same"),
        (b"a\n", "\n\n", "x", "not found"),
        (b"caf\xe9\n", "caf\ufffd", "x", "not UTF-8"),
        (b"a\n", "a", "\udc80", "surrogate"),
        ("a\n".encode("utf-16"), "a", "b", "UTF-16"),
    ],
)
def test_a_refused_edit_says_why(edited, before, old, new, message):
    with pytest.raises(WorkspaceError, match=message):
        edited(before, old, new)


def test_replacing_everywhere(edited):
    assert edited(b"x\r\ny\nx\n", "x", "a\nb", everywhere=True) == b"a\r\nb\r\ny\na\nb\n"


def test_random_edits_keep_all_other_bytes_and_diffs_apply(user, files, tmp_path):
    rng = random.Random(1)

    def lines(count):
        words = [b"a", b"", b"\tb ", b"\x0c", "é\u2028".encode()]
        return b"".join(rng.choice(words) + rng.choice([b"\n", b"\r\n"]) for _ in range(count))

    expected, patch = {}, ""
    for number in range(150):
        head, tail = lines(rng.randrange(8)), lines(rng.randrange(8)) + rng.choice([b"", b"z"])
        old, new = b"<" + lines(rng.randrange(4)) + b">", b"(" + lines(rng.randrange(4)) + b")"
        file = user.write(f"{number}", head + old + tail)
        old_text, new_text = (each.replace(b"\r", b"").decode() for each in (old, new))
        change = files.plan_edits(file.name, [(old_text, new_text, False)])
        assert change.after.startswith(head + b"(") and change.after.endswith(b")" + tail)
        assert change.after.replace(b"\r", b"") == (head + new + tail).replace(b"\r", b"")
        expected[file], patch = change.after, patch + change.diff()
    subprocess.run(
        ["git", "apply"], input=patch.encode(), cwd=user.project, env=user.env, check=True
    )
    assert {file: file.read_bytes() for file in expected} == expected


def test_the_diff_of_a_long_file_shows_only_what_changed(user, files):
    middle = "".join(f"line {number}\n" for number in range(5_000))
    user.write("long", f"first\n{middle}last\n")
    rows = files.plan_write("long", f"FIRST\n{middle}LAST\n").diff().splitlines()[2:]
    assert [row for row in rows if row[0] in "+-"] == ["-first", "+FIRST", "-last", "+LAST"]


def test_a_change_lands_in_the_very_file(user, files):
    real = user.write("real.sh", "echo 1\n")
    real.chmod(0o755)
    (user.project / "link.sh").symlink_to("real.sh")
    (user.project / "hard.sh").hardlink_to(real)
    inode = real.stat().st_ino
    files.apply(files.plan_edits("link.sh", [("1", "22", False)]))
    assert (user.project / "hard.sh").read_text() == "echo 22\n"
    files.apply(files.plan_write("link.sh", "a\n"))
    assert (user.project / "hard.sh").read_text() == "a\n"
    assert (user.project / "link.sh").is_symlink()
    assert (real.stat().st_mode & 0o777, real.stat().st_ino) == (0o755, inode)


def test_write_makes_folders_and_keeps_what_read_hides(user, files):
    files.apply(files.plan_write("a/b/new", "é\r\nx\n"))
    assert (user.project / "a/b/new").read_bytes() == "é\r\nx\n".encode()
    file = user.write("windows", BOM + b"a\r\nb\r\n")
    files.apply(files.plan_write("windows", "c\nd\n"))
    assert file.read_bytes() == BOM + b"c\r\nd\r\n"
    user.write("latin", b"caf\xe9")
    with pytest.raises(WorkspaceError, match="would lose"):
        files.plan_write("latin", "caf\ufffd!")


@pytest.mark.parametrize(
    "content",
    [
        "# 日本語のコメント\nx = 1\n".encode("shift_jis"),
        "# 日本語のコメント\nx = 1\n".encode("euc_jp"),
        "# 日本語のコメント\nx = 1\n".encode("iso2022_jp"),
        "# 一些中文注释\nx = 1\n".encode("gbk"),
        b"# caf\xe9\nx = 1\n",
        b"#!/bin/python\n# -*- coding: latin-1 -*-\nx = 1\n",
        b'<?xml version="1.0" encoding="Shift_JIS"?>\nx = 1\n',
    ],
)
def test_a_file_in_another_encoding_takes_only_ascii(user, files, edited, content):
    with pytest.raises(WorkspaceError, match=r"f is not UTF-8: .*'é'"):
        edited(content, "x = 1", "x = 1  # é")
    with pytest.raises(WorkspaceError, match="f is not UTF-8"):
        files.plan_write("f", content.decode("ascii", "ignore") + "# é\n")
    assert edited(content, "x = 1", "x = 2") == content.replace(b"x = 1", b"x = 2")


@pytest.mark.parametrize(
    "content",
    [b"# coding: utf-8\nx", b"open(f, encoding='latin-1')\nx", "é".encode() * 20 + b"\xffx"],
)
def test_a_utf_8_file_takes_any_text(edited, content):
    assert edited(content, "x", "é") == content[:-1] + "é".encode()


def test_a_file_changed_since_it_was_read_is_not_overwritten(user, files):
    user.write("f", "a\n")
    files.read("f")
    file = user.write("f", "a\nmine\n")
    later = Files(files.workspace, dict(files.seen))
    later.apply(later.plan_edits("f", [("a", "b", False)]))
    with pytest.raises(WorkspaceError, match="Read it again"):
        later.plan_write("f", "c\n")
    assert file.read_text() == "b\nmine\n"
    later.read("f")
    later.apply(later.plan_write("f", "c\n"))
    later.apply(later.plan_write("f", "d\n"))
    assert file.read_text() == "d\n"


@pytest.mark.parametrize("existed", [True, False])
def test_a_file_changed_since_the_preview_is_not_overwritten(user, files, existed):
    if existed:
        user.write("f", "a")
    previewed = files.plan_write("f", "b")
    file = user.write("f", "mine")
    for attempt in (lambda: files.apply(previewed), lambda: files.plan_write("f", "b")):
        with pytest.raises(WorkspaceError, match="has changed"):
            attempt()
    assert file.read_text() == "mine"


@pytest.mark.parametrize("swapped", ["sub", "sub/f"])
@pytest.mark.parametrize("action", ["read", "edit", "create"])
def test_a_link_swapped_in_after_the_check_is_not_followed(user, files, swapped, action):
    outside = user.write("~/f", "same")
    user.write("sub/f", "same")

    def swap():
        (user.project / swapped).rename(user.project / "moved")
        (user.project / swapped).symlink_to(user.home if swapped == "sub" else outside)

    if action == "read":
        judge = files.workspace.for_reading
        files.workspace.for_reading = lambda path: (judge(path), swap())[0]
        with pytest.raises(WorkspaceError):
            files.read("sub/f")
    else:
        if action == "create":
            (user.project / "sub/f").unlink()
            outside.unlink()
        change = files.plan_write("sub/f", "changed")
        (user.project / "sub/f").touch()
        swap()
        with pytest.raises(WorkspaceError):
            files.apply(change)
        assert [f.read_text() for f in user.home.iterdir()] == ["same"] * (action == "edit")


@pytest.mark.parametrize(("before", "after"), [(50, 500), (300, 200), (None, 500)])
def test_a_write_that_runs_out_of_space_loses_nothing(user, before, after):
    if before:
        user.write("f", "a" * before)
    script = f"""if True:
        import resource
        from elelem.workspace.files import Files, Workspace
        files = Files(Workspace("."))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        files.apply(files.plan_write("f", "b" * {after}))
    """
    done = subprocess.run([sys.executable, "-Bc", script], cwd=user.project, capture_output=True)
    assert b"Free some space" in done.stderr
    assert [f.read_text() for f in user.project.iterdir()] == (["a" * before] if before else [])


def test_a_denied_file_shows_through_neither_edit_nor_write(user, files):
    user.write(".env", "KEY=1")
    for attempt in (
        lambda: files.plan_edits(".env", [("KEY", "K", False)]),
        lambda: files.plan_write(".env", ""),
    ):
        with pytest.raises(WorkspaceError, match="denied"):
            attempt()


def test_read_numbers_lines_and_hides_how_they_end(user, files):
    user.write("f", BOM + b"a\r\n\tb\n\n\xe9")
    assert files.read("f") == "1|a\n2|\tb\n3|\n4|\ufffd"
    assert files.read("f", 2, 2) == "2|\tb\n3|\n[Lines 2-3 of 4. Next: offset=4]"
    with pytest.raises(WorkspaceError, match="has 4 lines"):
        files.read("f", 5)
    user.write("empty", "")
    assert files.read("empty") == "(empty file)"


def test_following_the_pages_gives_every_line_once(user, files):
    rng = random.Random(2)
    lines = [rng.choice("aé") * rng.choice([0, 5, 80, 80, 1500]) for _ in range(3000)]
    lines[7] = lines[2000] = "é" * 100_000
    user.write("f", "\r\n".join(lines) + "\r\n")
    found, offset = [], 1
    while offset:
        page = files.read("f", offset, rng.choice([1, 50, 10**9]))
        assert len(page) < 45_000
        found += re.findall(r"(?m)^(\d+)\|(.*)", page)
        offset = int(more[1]) if (more := re.search(r"offset=(\d+)", page)) else 0
    lines[7] = lines[2000] = "é" * 2000 + "… [line cut]"
    assert found == [(str(number), line) for number, line in enumerate(lines, 1)]


def test_a_huge_file_is_read_in_bounded_memory_and_never_changed(user, files):
    file = user.write("huge", "first\n" + "x" * 10_000)
    os.truncate(file, 50 * 2**30)
    tracemalloc.start()
    try:
        assert files.read("huge").startswith("1|first\n2|xxx")
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()
    with pytest.raises(WorkspaceError, match="tail"):
        files.read("huge", 3)
    with pytest.raises(WorkspaceError, match="16 MiB"):
        files.plan_edits("huge", [("first", "x", False)])


def test_images_are_known_by_their_content(user, files):
    png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
    user.write("shot", png)
    assert files.read("shot") == Picture(png, "image/png")
    user.write("large.png", png + bytes(4_000_000))
    with pytest.raises(WorkspaceError, match="scaled-down"):
        files.read("large.png")


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("absent", "does not exist"),
        ("Main.py", "Did you mean main.py"),
        (".", "is a directory"),
        ("pipe", "pipe"),
        ("loop", "symbolic links"),
        ("binary", "binary"),
        ("main.py/x", "Not a directory"),
    ],
)
def test_what_cannot_be_read_says_why(user, files, path, message):
    os.mkfifo(user.project / "pipe")
    (user.project / "loop").symlink_to("loop")
    user.write("binary", b"\0")
    user.write("main.py", "")
    for attempt in (lambda: files.read(path), lambda: files.plan_edits(path, [("a", "b", False)])):
        with pytest.raises(WorkspaceError, match=message):
            attempt()


def test_list_and_change_directory(user, files):
    for name in ("b", "a/x", ".hidden", "c\nd"):
        user.write(name, name)
    assert files.list() == "a/\nb\n'c\\nd'"
    files.change_directory("a")
    assert (files.list(), files.read("x")) == ("x", "1|a/x")
    for path, message in (("x", "is a file"), ("y", "does not exist"), ("../..", "outside")):
        with pytest.raises(WorkspaceError, match=message):
            files.change_directory(path)
    assert files.workspace.cwd == user.project / "a"
