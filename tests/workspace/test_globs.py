import fnmatch
import itertools
import random
import re

import pytest

from elelem.workspace import globs
from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import Workspace


def matches(glob, path):
    return re.fullmatch(globs.translate(glob), path) is not None


@pytest.mark.parametrize(
    ("glob", "named", "other"),
    [
        ("a/**/b", "a/x/y/b", "a/xb"),
        ("a/**", "a/x/y", "a"),
        ("?", "é", "ab"),
        ("{a,b{c,d}}.py", "bd.py", "b.py"),
        ("{**/a,b}", "x/y/a", "x/b"),
        ("a{b,c", "a{b,c", "ab"),
        (r"\{a,b\}", "{a,b}", "a"),
        ("[[:digit:]]", "7", "d"),
        (r"[a\]]", "]", "b"),
        # Git matches none of these, but a rule that is spelt so must bind.
        ("a[1", "a[1", "a1"),
        ("a[]", "a[]", "a"),
        ("a\\", "a\\", "a"),
        ("[a/b]", "[a/b]", "c"),
        ("[!z-a]", "z", "/"),
        ("key[.-_]*", "key/x", "keyx"),
    ],
)
def test_what_a_glob_names(glob, named, other):
    assert matches(glob, named) and not matches(glob, other)


def test_one_name_matches_as_in_fnmatch_for_some_choice_among_the_braces():
    draw = random.Random(1)
    pieces = ["a", "b", "*", "?", "[ab]", "[!a]", "[a-c]", ""]
    for _ in range(300):
        groups = [draw.sample(pieces, draw.randint(1, 3)) for _ in range(draw.randint(1, 4))]
        glob = "".join("{" + ",".join(group) + "}" for group in groups)
        choices = list(map("".join, itertools.product(*groups)))
        for _ in range(10):
            name = "".join(draw.choices("abc", k=draw.randint(1, 5)))
            assert matches(glob, name) == any(fnmatch.fnmatchcase(name, each) for each in choices)


def test_many_wildcards_do_not_backtrack_without_end():
    assert not matches("*a" * 8 + "*b", "a" * 255)
    assert not matches("**/a/" * 12 + "b", "a/" * 200 + "c")


@pytest.mark.parametrize("glob", ["{a,b}" * 40, "{,}" * 40])
def test_a_rule_with_too_many_braces_refuses_rather_than_lapses(tmp_path, glob):
    with pytest.raises(WorkspaceError, match="expand to over 20,000 characters"):
        Workspace(tmp_path, read_denied=[glob]).for_reading("file")
